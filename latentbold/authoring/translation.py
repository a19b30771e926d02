"""Turn a BIDS Stats Model into a plan for a given dataset."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from latentbold.authoring import stats_model
from latentbold.core.errors import InputError, blame
from latentbold.core.files import read_json
from latentbold.dataset.survey import Survey, levels
from latentbold.plan import Plan, make_plan
from latentbold.plan.load import override
from latentbold.plan.write import to_toml

log = logging.getLogger("latentbold")


def translated_plan(
    path: Path, bids: Path, derivatives: Path | None, overrides: dict[str, Any]
) -> Plan:
    """Return the plan to run. What the model leaves open in the dataset must come from flags."""
    translation = _translate(path, Survey(bids, derivatives, {}), overrides, choose=False)
    for remark in translation.remarks:
        log.info("%s", remark)
    return make_plan(override(translation.keys, overrides), path.parent, str(path))


def translated_text(path: Path, survey: Survey) -> str:
    """Return the plan as TOML, with what the model leaves open chosen and remarked on."""
    given = {f"data.{key}": value for key, value in survey.data.items()}
    translation = _translate(path, survey, given, choose=True)
    make_plan(translation.keys, path.parent, str(path))
    remarks = [f"Translated from {path.name}.", *translation.remarks, *survey.remarks.values()]
    return to_toml(translation.keys, remarks)


def _translate(
    path: Path, survey: Survey, overrides: dict[str, Any], choose: bool
) -> stats_model.Translation:
    model = read_json(path)
    dataset = survey.dataset
    listed = (survey.root / "participants.tsv").exists()
    people = levels(dataset.participant_table) if listed else {}
    with _naming(path):
        data = stats_model.selection(model, dataset.participants)
    survey.data = override({"data": data}, overrides)["data"]
    if choose:
        survey.choose()
    events = levels(survey.events)
    with _naming(path):
        translation = stats_model.translate(model, events, people)
    translation.keys = {"data": survey.data, **translation.keys}
    return translation


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        with blame(path):
            yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is not a valid BIDS Stats Model: {cause}. Check it against the specification."
        ) from None
