"""Draft a commented plan from what a dataset holds."""

import json
import logging
from collections.abc import Iterator
from typing import Any

import pandas as pd
import tomlkit

from latentbold.bids_templates.catalog import PLAN, Template
from latentbold.core import limits
from latentbold.core.errors import InputError, listing
from latentbold.core.files import label, natural
from latentbold.dataset import Run
from latentbold.dataset.survey import Survey
from latentbold.geometry.maps import read_geometry
from latentbold.plan.write import comment, name, pair
from latentbold.regressors.response_times import response_time_column
from latentbold.tables.columns import as_text, find_column
from latentbold.tables.syntax import quote

log = logging.getLogger("latentbold")

MOST_CONDITIONS = 24
MOTION = {f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"}
NOT_MODULATORS = {"onset", "duration", "run", "trial", "_trial", "trial_type"}
LEARNING = """
# To use a learning model, name its inputs here, add `behavior = "rl"` under [glm.main], and list
# its latents (rpe, chosen_value) as modulators. If a trial has several rows, set data.trial too.
# [behavior.rl]
# model = "rescorla_wagner"
# columns = { choice = "choice", outcome = "reward" }   # put your own columns' names
# missing = { choice = [0] }                            # any code for no response"""
HYPOTHESIS = """
# The group level tests each contrast's mean over the brain. For a verdict in a region, add:
# [roi]
# striatum = {{ spheres = [[9, 9, -8], [-9, 9, -8]], radius = 5 }}
# atlas_region = {{ image = "atlas.nii.gz", labels = [1] }}   # paths are relative to this file
#
# [[hypothesis]]
# {contrast}
# roi = "striatum"
# sign = "positive\""""


def from_dataset(survey: Survey) -> str:
    """Write a plan with the dataset's conditions, and its other columns as suggestions."""
    runs = survey.choose()
    events = survey.events
    conditions = _conditions(events)
    shared = [
        key
        for key, (_, rows) in conditions.items()
        if rows["participant_id"].nunique() == events["participant_id"].nunique()
    ]
    contrasts = {key: quote(key) for key in shared}
    if len(shared) > 1:
        first, second = shared[:2]
        contrasts[_unused(f"{first}_minus_{second}", contrasts)] = (
            f"{quote(first)} - {quote(second)}"
        )
    lines = [
        comment("A starting plan. Save it as code/latentbold.toml in the dataset, and edit it."),
        "\n[data]",
        *_data(survey),
        LEARNING,
        "\n[first_level]",
        *_first_level(runs),
        "\n[glm.main]",
        *(line for key, found in conditions.items() for line in _event(key, *found)),
        *_time_on_task(events, conditions),
        "\n[glm.main.contrasts]",
        comment("Weighted sums of regressors. A modulator's is named <event>_x_<modulator>."),
        *(pair(key, value) for key, value in contrasts.items()),
        HYPOTHESIS.format(contrast=pair("contrast", f"main.{next(iter(contrasts), 'name')}")),
    ]
    return "\n".join(lines) + "\n"


def from_template(survey: Survey, template: Template) -> str:
    """Fit a template's plan to the dataset, and say what the dataset still lacks."""
    runs = survey.choose()
    document: Any = tomlkit.parse(template.text(PLAN))
    document["data"].pop("task", None)
    document["data"].update(survey.data)
    remarks = list(survey.remarks.values())
    if runs and not _has_motion(runs):
        document["first_level"]["confounds"] = []
        remarks.append("Not every run has motion confounds, so none are modelled.")
    for column, entry in json.loads(template.text("events.json")).items():
        if not find_column(survey.events, column):
            remarks.append(f"The events lack the column '{column}': {entry['Description']}")
    if images := template.simulation.get("stand_ins"):
        remarks.append(f"Put these images beside the plan (see below): {listing(images)}.")
    for remark in remarks:
        log.warning("%s", remark)
    return "".join(comment(remark) + "\n" for remark in remarks) + tomlkit.dumps(document)


def _data(survey: Survey) -> Iterator[str]:
    for key, value in survey.data.items():
        if key in survey.remarks:
            log.warning("data.%s: %s", key, survey.remarks[key])
            yield comment(survey.remarks[key])
        yield pair(key, value)


def _has_motion(runs: list[Run]) -> bool:
    return all(run.confounds and set(run.read_confounds()) >= MOTION for run in runs)


def _holds_regions(run: Run) -> bool:
    try:
        return not read_geometry(run.bold).is_anatomical
    except InputError:  # a plan can be drafted before the images are fetched
        return False


def _first_level(runs: list[Run]) -> Iterator[str]:
    if runs and _holds_regions(runs[0]):
        yield "smoothing_fwhm = 0   # these images are lists of regions"
    else:
        yield "smoothing_fwhm = 6   # mm"
    if runs and _has_motion(runs):
        yield 'confounds = ["trans_?", "rot_?"]'
    else:
        yield '# confounds = ["trans_?", "rot_?"]   # not every run has these'
    yield '# The defaults: hrf = "spm", high_pass_seconds = 128, noise_model = "ar1+white"'


def _conditions(events: pd.DataFrame) -> dict[str, tuple[dict[str, Any], pd.DataFrame]]:
    """Name each kind of event, with its `where` and its rows."""
    if "trial_type" not in events or not 0 < events["trial_type"].nunique() <= MOST_CONDITIONS:
        return {"trial": ({}, events)}
    kinds = as_text(events["trial_type"])
    found: dict[str, tuple[dict[str, Any], pd.DataFrame]] = {}
    for kind in sorted(kinds.dropna().unique(), key=natural):
        found[_unused(kind, found)] = {"trial_type": kind}, events[kinds == kind]
    if kinds.isna().any():
        found[_unused("untyped", found)] = {"trial_type": "n/a"}, events[kinds.isna()]
    return {key: entry for key, entry in found.items() if entry[1]["onset"].notna().any()}


def _time_on_task(events: pd.DataFrame, taken: dict[str, Any]) -> Iterator[str]:
    """Draft one regressor for the response times of all conditions.

    It is centred on one number for everyone. So the conditions' effects are those at a typical
    response time, and neither conditions nor participants differ just by being slower.
    """
    found = response_time_column(events)
    if found is None:
        return
    if not pd.api.types.is_numeric_dtype(events[found]):
        yield "\n" + comment(f"Write n/a for the text in '{found}' to model time on task.")
        return
    rows = events[(events[found] > 0) & events["onset"].notna()]
    if rows[found].nunique() < 2:
        return
    where: dict[str, Any] = {found: {"min": 0.001}}
    if events["onset"].isna().any():
        where["onset"] = {"missing": False}
    if "trial_type" in rows and (rows[found].diff() == 0).mean() > 0.3:  # on each screen of a trial
        timed = rows[(rows["duration"] - rows[found]).abs() < 0.01]
        responding = timed if len(timed) > len(rows) / 10 else rows[rows[found].diff() != 0]
        where["trial_type"] = sorted(as_text(responding["trial_type"]).fillna("n/a").unique())
    yield "\n# Time on task, which otherwise passes for any effect that goes with slower responses."
    yield "[columns]"
    yield (
        pair("centred_response_time", f"{quote(found)} - {round(rows[found].median(), 2):g}")
        + "   # less its median"
    )
    yield f"\n[glm.main.events.{name(_unused('response_time', taken))}]"
    yield pair("where", where)
    yield 'duration = 0\namplitude = "centred_response_time"'


def _unused(wanted: str, taken: dict[str, Any]) -> str:
    """Make a name that is fit for a regressor and gives a file label of its own."""
    wanted = wanted.replace("`", "'")[: limits.NAME_CHARACTERS - 5]
    labels = {label(other).casefold() for other in [*taken, "constant"]}
    options = [wanted, *(f"{wanted}_{number}" for number in range(2, len(labels) + 3))]
    return next(option for option in options if label(option).casefold() not in labels)


def _event(key: str, where: dict[str, Any], rows: pd.DataFrame) -> Iterator[str]:
    if "duration" not in rows:
        raise InputError("The events have no `duration` column, which BIDS requires. Add it.")
    each = len(rows) / rows["participant_id"].nunique()
    yield f"\n[glm.main.events.{name(key)}]   # about {each:.0f} a participant"
    if untimed := int(rows["onset"].isna().sum()):
        yield comment(f"{untimed} rows have no onset, and are left out.")
        where = where | {"onset": {"missing": False}}
    if where != {"trial_type": key}:
        yield pair("where", where)
    if unknown := int(rows["duration"].isna().sum()):
        yield f"duration = 0   # {unknown} rows have no duration, so all are sticks"
    numeric = rows.select_dtypes("number")
    varying = [
        c
        for c in numeric
        if c not in {*NOT_MODULATORS, response_time_column(rows)} and numeric[c].nunique() > 1
    ]
    screens = [column for column in varying if "onset" in column.casefold()]
    varying = [column for column in varying if column not in screens]
    if varying:
        yield "# " + pair("modulators", varying) + "   # candidates"
    for column in screens:
        yield f"\n# Another screen of these trials:\n# [glm.main.events.{name(f'{key}_{column}')}]"
        keys = {"where": where, "onset": column, "duration": 0}
        yield from (f"# {pair(*item)}" for item in keys.items())
