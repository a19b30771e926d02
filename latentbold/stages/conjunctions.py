"""Conjunctions over contrasts and studies."""

from contextlib import suppress

import pandas as pd

from latentbold.core.errors import InputError, blame, listing
from latentbold.geometry.maps import values_at
from latentbold.group.circularity import Selection
from latentbold.group.settings import Conjunction
from latentbold.group.study import THIS, MapFiles, Study
from latentbold.group.terms import Pair, Term, TMap, possibly_dependent
from latentbold.stages.sample import Imaging, studies_of
from latentbold.stats.group_design import INTERCEPT
from latentbold.store import names
from latentbold.store.group import ConjunctionMap, Conjunctions, GroupMap, SavedSample
from latentbold.store.group_files import write_result
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.selections import source_of, stamped
from latentbold.store.studies import SavedStudy, tested_in


def run(analysis: Imaging, sample: SavedSample, tests: list[GroupMap] | None) -> Conjunctions:
    """Bring each conjunction, and the tables that list them, up to date."""
    plan, studies, found = analysis.plan, studies_of(analysis, sample), {}
    for name, spec in plan.conjunction.items():
        with blame(f"conjunction.{name}"):
            terms = []
            for title, (other, contrast, test) in zip(
                spec.of, spec.terms(plan.studies), strict=True
            ):
                study = studies[other or THIS]
                own = study.tests if other and isinstance(study, SavedStudy) else tests or []
                finished = finished_test(study.name, own, contrast, test)
                terms.append(_term(title, study, contrast, finished, spec))
            pairs = possibly_dependent(terms) if spec.null == "global" else []
            sources = [source for term in terms if (source := term.finished or term.maps)]
            key = ConjunctionMap.key(name)
            ours = [c for other, c, _ in spec.terms(plan.studies) if other is None]
            maps = [
                MapFiles.of(studies[THIS].rows(c)) for c in ours if c in studies[THIS].contrasts
            ]
            origin = source_of(analysis.store, sample, ", ".join(spec.of), INTERCEPT, maps)
            inputs = name, spec, sources, pairs, sample.space, origin
            found[name] = analysis.store.make(key, _write, *inputs)
    tables = {names.CONJUNCTIONS: pd.DataFrame([each.row for each in found.values()])}
    if overlaps := [row for each in found.values() for row in each.overlaps]:
        tables["overlap.tsv"] = pd.DataFrame(overlaps)
    analysis.store.make(Tables.key(names.CONJUNCTIONS), Work.tables, tables)
    return Conjunctions(maps=found)


def finished_test(
    study: str, tests: list[GroupMap], contrast: str, name: str | None
) -> GroupMap | None:
    """Find the t test of a contrast that has this name or, without one, that of its plain mean."""
    tests = [test for test in tests if test.contrast == contrast and test.statistic == "t"]
    found = [test for test in tests if (test.test == name if name else test.is_plain_mean)]
    if name and not found:
        raise InputError(
            f"the study '{study}' has no t test '{name}' of {contrast}. "
            f"Its tests of that contrast: {listing(test.test for test in tests)}."
        )
    return found[0] if found else None


def _term(
    title: str, study: Study, contrast: str, test: GroupMap | None, spec: Conjunction
) -> Term:
    if test is None:
        return Term(title, study, None, MapFiles.of(study.rows(contrast), spec.mixed_effects))
    maps = None
    if spec.null == "global" and (people := tested_in(test)):
        with suppress(InputError):  # the study's folder may have been copied without its maps
            rows = study.rows(contrast)
            files = MapFiles.of(rows[rows.index.isin(people)])
            maps = files if all(path.exists() for path in files.paths) else None
    z = test.z_map if test.n_partial else None
    return Term(title, study, TMap(test.t_map, test.mask, test.dof, z), maps)


def _write(
    work: Work,
    name: str,
    spec: Conjunction,
    sources: list[TMap | MapFiles],
    pairs: list[Pair],
    space: str | None,
    origin: Selection,
) -> ConjunctionMap:
    from latentbold.group.conjunctions import conjoin, overlap, require_independent

    for pair in pairs:
        work.notes(require_independent(pair, work.threads))
    start = names.group_stem(space, conjunction=name)
    result, strict, dofs = conjoin(sources, spec, work.threads)
    surviving = result.values["clusters"] > 0
    row = {
        "conjunction": name,
        "of": ", ".join(spec.of),
        "dof": ", ".join(f"{dof:g}" for dof in dofs),
        "null": f"{spec.null} null",
        "p_uncorrected": spec.p,
        "min_voxels": spec.min_voxels,
        "tail": spec.tail,
        "space": space,
        "n_voxels": int(surviving.sum()),
    }
    if strict:
        file = f"{start}_desc-allpresent_dseg.nii.gz"
        path = work.image(file, stamped(strict.image("clusters"), origin))
        row["n_voxels_conjunction_null"] = int((strict.values["clusters"] > 0).sum())
        row["conjunction_null_map"] = str(path.relative_to(work.root))
    overlaps = []
    for title, image in spec.overlap.items():
        theirs = values_at(image, result.geometry.coordinates(result.mask)) > 0
        shared, dice = overlap(surviving, theirs)
        sizes = {"n_conjunction": row["n_voxels"], "n_map": int(theirs.sum()), "n_shared": shared}
        overlaps.append({"conjunction": name, "map": title, **sizes, "dice": dice})
    files = write_result(work, result, start, "none", spec.atlas, origin)
    row |= {column: str(path.relative_to(work.root)) for column, path in files.items()}
    row["n_significant"] = len(result.clusters)
    return ConjunctionMap(row=row, overlaps=overlaps, clusters=files["cluster_labels"])
