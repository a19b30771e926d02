"""Conjunctions over contrasts and studies."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError, blame, listing
from latentbold.geometry.images import open_image
from latentbold.stages.group import maps
from latentbold.stages.group.model import require_same_space, stem
from latentbold.stages.group.roi_masks import atlas_names, other_template
from latentbold.stages.group.rules import Selection
from latentbold.stages.group.study import Study, ThisStudy, same_people
from latentbold.stats.group_design import INTERCEPT
from latentbold.tables.files import read_table


@dataclass
class Term:
    """One map of a conjunction: a finished test's t map, or else the plain mean of a contrast."""

    title: str
    study: Study
    contrast: str
    saved: dict[str, Any] | None

    @property
    def rows(self) -> pd.DataFrame | None:
        """The participants' maps, unless the study's folder was copied without them."""
        if self.saved is None:
            return self.study.rows(self.contrast)
        with suppress(InputError):
            rows = self.study.rows(self.contrast)
            rows = rows[rows.index.isin(read_table(self.file("design"))["participant_id"])]
            return rows if all(Path(path).exists() for path in rows["path"]) else None
        return None

    @property
    def files(self) -> list[Any]:
        """What the t map is read or made from."""
        if self.saved:
            return [self.file("t_map"), self.file("mask"), self.saved["dof"]]
        return _images(self.rows)

    def file(self, column: str) -> Path:
        """One of the saved test's files."""
        return self.study.root / (self.saved or {})[column]


def check(this: ThisStudy, name: str) -> None:
    """Refuse what can be seen before this study's maps exist."""
    spec = this.plan.conjunction[name]
    with blame(f"conjunction.{name}"):
        for other, contrast, test in spec.terms(this.plan.studies):
            if other is not None:
                study = this.others[other]
                term = _term(other, study, contrast, test, study.tests)
                space = term.saved["space"] if term.saved else maps.single_space(study.maps)
                require_same_space(this, study, space if isinstance(space, str) else None)
                this.require_grid_of(term.files[0] if term.saved else term.files[0][0])
        for image in [*spec.overlap.values(), *([spec.atlas.image] if spec.atlas else [])]:
            open_image(image)
            other_template(this, image)
        if spec.atlas:
            atlas_names(this, spec.atlas)


def selections(this: ThisStudy, name: str) -> list[Selection]:
    """The effects for which a conjunction's result is selected."""
    found = []
    for other, contrast, test in this.plan.conjunction[name].terms(this.plan.studies):
        effect, study = INTERCEPT, this.named(other)
        if test and other:
            effect = (_term(other, study, contrast, test, study.tests).saved or {})["effect"]
        elif test:
            effect = str(this.plan.group_tests[test].effect)
        found.append(Selection(contrast, effect, study.people))
    return found


def run(this: ThisStudy, name: str, finished: pd.DataFrame, threads: int) -> dict[str, Any]:
    """Bring a conjunction up to date, given the index of this study's tests so far."""
    spec, start = this.plan.conjunction[name], stem(this, ("conjunction", name))
    with blame(f"conjunction.{name}"):
        terms = [
            _term(
                title,
                this.named(other),
                contrast,
                test,
                this.others[other].tests if other else finished,
            )
            for title, (other, contrast, test) in zip(
                spec.of, spec.terms(this.plan.studies), strict=True
            )
        ]
        pairs = _possibly_dependent(terms) if spec.null == "global" else []
        with this.results.step(
            f"conjunction {name}",
            spec=spec,
            start=start,
            terms=[term.files for term in terms],
            pairs=[[_images(a.rows), _images(b.rows), people] for a, b, people in pairs],
        ) as step:
            if not step.current:
                from latentbold.stages.group import conjunction_outputs

                conjunction_outputs.require_independent(pairs, step, threads)
                step.facts.update(
                    conjunction_outputs.write(this, name, terms, start, step, threads)
                )
    return step.facts


def _term(title: str, study: Study, contrast: str, test: str | None, tests: pd.DataFrame) -> Term:
    tests = tests[(tests["contrast"] == contrast) & (tests["statistic"] == "t")]
    plain = (tests["sample"] == "plain") & tests["covariates"].isna()
    found = tests[tests["test"] == test if test else plain]
    if test and found.empty:
        raise InputError(
            f"the study '{study.name}' has no t test '{test}' of {contrast}. "
            f"Its tests of that contrast: {listing(tests['test'])}."
        )
    saved = {str(key): value for key, value in found.iloc[0].items()} if len(found) else None
    return Term(title, study, contrast, saved)


def _images(rows: pd.DataFrame | None) -> list[Any]:
    return [] if rows is None else [maps.files(rows, "path"), maps.files(rows, "mask")]


def _possibly_dependent(terms: list[Term]) -> list[tuple[Term, Term, list[tuple[str, str]]]]:
    """Pairs of maps that share participants, or might: equal labels are for the data to settle."""
    pairs = []
    for first, second in combinations(terms, 2):
        shared = same_people(first.study.people, second.study.people)
        left, right = first.rows, second.rows
        if left is None or right is None:
            if shared:
                raise InputError(
                    f"the global null assumes independent maps, but {first.title} and "
                    f'{second.title} come from the same participants. Use null = "conjunction".'
                )
            continue
        if first.study is second.study or not shared:
            shared = [(who, who) for who in left.index]
        if shared := [(a, b) for a, b in shared if a in left.index and b in right.index]:
            pairs.append((first, second, shared))
    return pairs
