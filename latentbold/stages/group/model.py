"""One group test on one contrast: whose maps it takes, and its design."""

import re
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError, blame, listing
from latentbold.core.files import label
from latentbold.core.settings import Kind
from latentbold.geometry.spaces import is_mni
from latentbold.group.settings import GroupTest
from latentbold.stages.group import maps
from latentbold.stages.group.covariates import STUDY, build_design
from latentbold.stages.group.study import People, Study, Sweep, ThisStudy, same_people
from latentbold.stats.group_design import GroupDesign
from latentbold.tables.columns import stack
from latentbold.tables.selection import select_rows


@dataclass
class Model:
    """A test's inputs. Tables are indexed by label, with `study:` in front for other studies.

    Attributes
    ----------
    contrasts, parts
        One contrast and its rows of the maps table; or two, whose difference is tested.
    """

    name: str
    test: GroupTest
    subject: str
    contrasts: tuple[str, ...]
    studies: list[Study]
    parts: list[pd.DataFrame]
    covariates: pd.DataFrame
    design: GroupDesign
    notes: list[str]

    @property
    def effect(self) -> str:
        """The tested effect, as the plan names it."""
        return (
            self.test.effect if isinstance(self.test.effect, str) else "; ".join(self.test.effect)
        )

    @property
    def files(self) -> list[list[Path | None]]:
        """Every image that the test reads."""
        names = ["path", "mask", *(["variance"] if self.test.mixed_effects else [])]
        return [maps.files(part, name) for part in self.parts for name in names]

    @property
    def people(self) -> People:
        """The fingerprints of those tested."""
        everyone = {_label(s, who): marks for s in self.studies for who, marks in s.people.items()}
        return {who: everyone.get(who, set()) for who in self.covariates.index}


def build_model(this: ThisStudy, name: str, subject: str, sweep: Sweep | None = None) -> Model:
    """Gather and check what the plan's test `name` needs for one of its contrasts."""
    test = this.plan.group_tests[name]
    contrasts = test.paired or (subject,)
    studies = [this, *(this.others[other] for other in test.studies)]
    with blame(f"group.{name}, {subject}"):
        _require_poolable(this, studies)
        parts = [pooled({s: s.rows(contrast, sweep) for s in studies}) for contrast in contrasts]
        table = _covariates(test, studies)
        chosen = table.index[select_rows(table, test.where)]
        present = [chosen.isin(part.index) for part in parts]
        if (halves := chosen[present[0] != present[-1]]).size:
            raise InputError(
                f"{listing(halves)} lack one of the two maps. Add it, or exclude them."
            )
        notes = []
        if test.where:
            notes.append(f"group.{name} leaves out {listing(table.index.drop(chosen))} by `where`.")
        if not present[0].all():
            notes.append(f"{subject} is tested without {listing(chosen[~present[0]])}: no map.")
        table = table.loc[chosen[present[0]]]
        parts = [part.loc[table.index] for part in parts]
        lacking = parts[0]["variance"].isna() & parts[0]["path"].notna()
        if test.mixed_effects and lacking.any():
            raise InputError(
                f"mixed effects need variance maps, and {listing(table.index[lacking])} have none. "
                "Give their paths in a `variance` column of the maps table."
            )
        design = build_design(test, table)
        design.require_dof(test.correction)
        if design.is_f and test.tail != "two":
            raise InputError("the effect is an F test, which has no direction. Remove `tail`.")
    return Model(name, test, subject, contrasts, studies, parts, table, design, notes)


def units(this: ThisStudy) -> list[tuple[str, str]]:
    """Each of the plan's tests with each contrast that it takes."""
    if this.is_native:
        return []
    available = this.contrasts if this.analysis.maps else this.plan.t_contrasts
    tests = this.plan.group_tests
    return [(name, subject) for name, test in tests.items() for subject in test.tested(available)]


def stem(this: ThisStudy, *entities: tuple[str, str]) -> str:
    """The start of a group-level file's name."""
    pairs = [("space", this.space or "MNI"), *entities]
    return "group/" + "_".join(f"{key}-{label(value)}" for key, value in pairs)


def model_stem(this: ThisStudy, model: Model) -> str:
    """The start of the names of a test's files."""
    (glm, contrast), *second = (_split(this, name) for name in model.contrasts)
    for other, name in second:
        contrast += f" minus {name}" if other == glm else f" minus {other} {name}"
    return stem(
        this, *([("model", glm)] if glm else []), ("contrast", contrast), ("test", model.name)
    )


def require_same_space(this: ThisStudy, study: Study, space: str | None) -> None:
    """Refuse another study whose maps are in a different space. "MNI" matches any of its kinds."""
    names = {this.space or "MNI", space or "MNI"}
    if len(names) > 1 and not ("MNI" in names and all(map(is_mni, names))):
        raise InputError(
            f"the study '{study.name}' is in the space {space}, and this one in {this.space}. "
            "Analyse both in one space."
        )


def _split(this: ThisStudy, contrast: str) -> tuple[str, str]:
    for glm, settings in this.plan.glm.items():
        if contrast.startswith(f"{glm}.") and contrast[len(glm) + 1 :] in settings.contrasts:
            return glm, contrast[len(glm) + 1 :]
    dotted = re.fullmatch(r"([A-Za-z]\w*)\.([A-Za-z].*)", contrast)
    return (dotted[1], dotted[2]) if dotted else ("", contrast)


def _label(study: Study, participant: str) -> str:
    return participant if isinstance(study, ThisStudy) else f"{study.name}:{participant}"


def pooled(tables: dict[Study, pd.DataFrame]) -> pd.DataFrame:
    """Join tables that are indexed by participant, marking the labels of other studies."""
    renamed = [t.set_axis([_label(s, who) for who in t.index]) for s, t in tables.items()]
    return stack(renamed) if len(renamed) > 1 else renamed[0]


def _covariates(test: GroupTest, studies: list[Study]) -> pd.DataFrame:
    tables = {study: study.covariates for study in studies}
    used = {name.casefold() for name in test.named(Kind.COVARIATE)}
    for name, reason in studies[0].unusable.items():
        if name.casefold() in used:
            raise InputError(f"'{name}' cannot be a covariate, because {reason}.")
    if test.studies:
        tables = {study: table.assign(**{STUDY: study.name}) for study, table in tables.items()}
    table = pooled(tables)
    table = table.assign(participant_id=table.index)
    table.attrs["source"] = "the participants' covariates"
    return table


def _require_poolable(this: ThisStudy, studies: list[Study]) -> None:
    for study in studies[1:]:
        require_same_space(this, study, maps.single_space(study.maps))
    for first, second in combinations(studies, 2):
        if shared := same_people(first.people, second.people):
            raise InputError(
                f"the studies '{first.name}' and '{second.name}' hold the same participants "
                f"({listing(who for who, _ in shared)}), who would be counted twice."
            )
