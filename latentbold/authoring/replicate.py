"""Draft the next study's plan, in a folder that holds all it needs."""

from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.authoring.findings import POWER_COLUMNS, Finding, findings
from latentbold.core.errors import InputError, listing
from latentbold.core.files import label, new_folder, require, with_neighbours, write_atomic
from latentbold.core.settings import Kind
from latentbold.dataset import maps
from latentbold.plan import Plan, make_plan
from latentbold.plan.first_level import FirstLevel
from latentbold.plan.migrations import as_drafted
from latentbold.plan.write import to_toml
from latentbold.store.description import Description
from latentbold.store.names import COVARIATES, FIRST_LEVEL_MAPS, SAMPLE, TESTS
from latentbold.store.studies import SavedStudy
from latentbold.tables.files import read_table, table_bytes
from latentbold.tables.syntax import fold

FIRST = "first"
POWER = "power.tsv"
OPENING = [
    "A replication plan, drafted from a finished study. Its hypotheses are the significant "
    "ROI effects and clusters. Delete those that you do not mean to test, then freeze the plan "
    "with `latentbold lock`.",
    f"{POWER} gives the sample size that each hypothesis needs for 80% and 90% power, allowing "
    "for the fact that effects which were selected for their significance run high.",
]


def replicate(out: Path, target: Path, smallest_effect: float) -> pd.DataFrame:
    """Write the plan and its files into a new folder, and return the sample sizes."""
    description = Description.read(out)
    if not description.finished:
        raise InputError(f"The analysis in {out} is not finished. Run its group level first.")
    plan = make_plan(as_drafted(description.plan, description.format_version), out)
    study = SavedStudy(FIRST, out)
    if not (out / TESTS).exists():
        raise InputError(f"{out} has no group results to replicate. Run `group` or `infer` first.")
    keys, dropped = _carried_over(plan)
    tests = {name: test for name, test in plan.group_tests.items() if name not in dropped}
    found = findings(study, plan, tests)
    keys["roi"] = keys.get("roi", {}) | {f.hypothesis.roi: f.region for f in found if f.region}
    keys["hypothesis"] = [finding.keys for finding in found]
    later = plan.replication.model_dump(exclude_defaults=True)
    if "group" in later:
        keys["group"] = keys.get("group", {"mean": {}}) | later["group"]
    joint = later.get("conjunction") or _conjunctions(found, study)
    keys["conjunction"] = keys.get("conjunction", {}) | joint
    remarks = (
        [f"Left out, since they rest on other studies: {listing(dropped)}."] if dropped else []
    )
    power = pd.DataFrame([each.power(smallest_effect) for each in found], columns=POWER_COLUMNS)
    power = power.astype({"n_80": "Int64", "n_90": "Int64"})
    with new_folder(target) as folder:
        keys = _with_files(keys, out, folder, {}) | {"studies": {FIRST: FIRST}}
        _copy_results(study, make_plan(keys, folder), folder / FIRST)
        write_atomic(folder / "latentbold.toml", to_toml(keys, OPENING + remarks))
        if found:
            write_atomic(folder / POWER, table_bytes(power))
    return power


def _carried_over(plan: Plan) -> tuple[dict[str, Any], list[str]]:
    """Keep the models, GLMs and tests, less what belongs to the first sample or other studies."""
    keys = plan.model_dump(exclude_defaults=True, exclude={"studies", "replication", "hypothesis"})
    keys.get("data", {}).pop("exclude", None)
    for name, glm in plan.glm.items():
        own = {k: v for k, v in keys["glm"][name].items() if k not in FirstLevel.model_fields}
        settings = glm.model_dump(include=set(FirstLevel.model_fields)).items()
        differing = {k: v for k, v in settings if v != getattr(plan.first_level, k)}
        keys["glm"][name] = differing | own
    joint = [
        name
        for name, conjunction in plan.conjunction.items()
        if any(study for study, _, _ in conjunction.terms(plan.studies))
    ]
    pooled = [name for name, test in plan.group.items() if test.studies or test.mask in joint]
    for section, names in (("conjunction", joint), ("group", pooled)):
        for name in names:
            del keys[section][name]
    return keys, joint + pooled


def _conjunctions(found: list[Finding], study: SavedStudy) -> dict[str, Any]:
    """Ask where both studies show each contrast: in the directions found, or else positive."""
    means = [finding.hypothesis for finding in found if finding.hypothesis.group is None]
    signed = dict.fromkeys((hypothesis.contrast, hypothesis.sign) for hypothesis in means)
    return {
        f"both_{label(contrast)[:45]}_{sign}": {
            "of": [contrast, f"{FIRST}:{contrast}"],
            "tail": sign,
        }
        for contrast, sign in signed or [(contrast, "positive") for contrast in study.contrasts]
    }


def _with_files(keys: Any, out: Path, folder: Path, copied: dict[Path, str]) -> Any:
    """Copy each file that the keys name into the folder, and name the copy in its place."""
    if isinstance(keys, dict):
        return {key: _with_files(value, out, folder, copied) for key, value in keys.items()}
    if isinstance(keys, list):
        return [_with_files(value, out, folder, copied) for value in keys]
    if not isinstance(keys, Path):
        return keys
    if keys not in copied:
        name = f"{FIRST}/{SAMPLE}" if keys == out / SAMPLE else f"files/{keys.name}"
        copied[keys] = f"files/{len(copied)}/{keys.name}" if name in copied.values() else name
        for file in with_neighbours(keys):
            _copy(file, (folder / copied[keys]).with_name(file.name))
    return copied[keys]


def _copy(source: Path, target: Path) -> None:
    write_atomic(target, require(source).read_bytes())


def _copy_results(study: SavedStudy, plan: Plan, folder: Path) -> None:
    """Copy group maps for conjunctions; participants' data only where a test cannot do without."""
    _copy(study.root / SAMPLE, folder / SAMPLE)
    terms = [term for c in plan.conjunction.values() for term in c.terms(plan.studies)]
    conjoined = {contrast for other, contrast, _ in terms if other}
    index = read_table(study.file(TESTS), ["test", "effect", "space"])
    index = index[index["contrast"].isin(conjoined)]
    write_atomic(folder / TESTS, table_bytes(index))
    for name in [*index["t_map"], *index["z_map"], *index["mask"]]:
        _copy(study.root / name, folder / name)
    pooled = [test for test in plan.group.values() if test.studies]
    needed = conjoined - {test.contrast for test in study.tests if test.is_plain_mean}
    needed.update(*(c for test in pooled for c in test.tested(study.contrasts).values()))
    if not needed:
        return
    table = study.maps[study.maps["contrast"].isin(needed) & study.maps["sweep_value"].isna()]
    table = table[maps.COLUMNS].copy()
    for column in maps.FILES:
        names = [
            f"maps/{n}_{column}_{Path(str(p)).name[-230:]}" for n, p in enumerate(table[column])
        ]
        for source, name in zip(table[column], names, strict=True):
            if isinstance(source, str):
                _copy(Path(source), folder / name)
        table[column] = pd.Series(names, table.index).where(table[column].notna())
    write_atomic(folder / FIRST_LEVEL_MAPS, table_bytes(table))
    used = {fold(name) for test in pooled for name in test.named(Kind.COVARIATE)}
    covariates = study.covariates.loc[:, study.covariates.columns.map(fold).isin(used)]
    write_atomic(folder / COVARIATES, table_bytes(covariates.reset_index()))
