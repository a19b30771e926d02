"""Which result a region was drawn from, and which of this study's contrasts would repeat it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import nibabel as nib

from latentbold.core.errors import InputError
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import read_geometry, read_mask, read_volume
from latentbold.group.circularity import Selection
from latentbold.group.study import MapFiles, People, Study, same_people
from latentbold.group.terms import Pair
from latentbold.roi.settings import Roi
from latentbold.stats.group_design import INTERCEPT
from latentbold.store import names
from latentbold.store.folder import Store
from latentbold.store.group import GroupMap, SavedSample, TableRows
from latentbold.store.records import Work
from latentbold.store.studies import SavedStudy, read_sample, tested_in
from latentbold.tables.files import read_table

_STAMP = b"latentbold selection "


def source_of(
    store: Store, sample: SavedSample, contrast: str, effect: str, maps: Sequence[MapFiles]
) -> Selection:
    """Describe a result by its participants' scans or, where it has only their maps, by those."""
    people: People = {}
    for each in maps:
        for who, path in zip(each.participants, each.paths, strict=True):
            people.setdefault(who, set()).update(sample.scans.get(who) or [store.hash(path)[:16]])
    return Selection(contrast, effect, people)


def stamped(image: nib.Nifti1Image, selection: Selection) -> nib.Nifti1Image:
    """Write into an image's header what it was made from, so that a copy of it still says so."""
    marks = sorted(sorted(own) for own in selection.people.values())
    content = _STAMP + json.dumps([selection.contrast, selection.effect, marks]).encode()
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", content))
    return image


def selection_of(roi: Roi) -> Selection | None:
    """Find what selected an ROI: as the plan says, or as its results folder or its header shows."""
    if given := roi.selected_by:
        study = SavedStudy(given.sample.name, given.sample.parent)
        return Selection(given.contrast, given.effect, read_sample(given.sample), study)
    return (_in_folder(roi.image) or _in_header(roi.image)) if roi.image else None


def selection_by(test: GroupMap, study: Study) -> Selection:
    """Describe one of a study's finished tests as the source of a region."""
    people = {who: study.people.get(who, set()) for who in tested_in(test) or study.people}
    return Selection(test.contrast, test.effect, people, study)


def copied_from(store: Store, name: str, region: Path, tests: list[GroupMap]) -> list[GroupMap]:
    """List the whole-brain tests whose significant clusters a region merely copies."""
    tests = [test for test in tests if test.n_significant and not test.search]
    maps = [(test.cluster_labels, test.z_map) for test in tests]
    rows = store.make(TableRows.key(f"copies {name!r}"), _copies, name, region, maps).rows
    return [tests[row["test"]] for row in rows]


def with_alike(store: Store, selection: Selection, this: Study) -> Selection:
    """Compare the maps behind a selection with this study's, in the participants whom both have.

    If those maps are nowhere to be found, no contrast can be shown to differ from them.
    """
    from latentbold.group.resemblance import ALIKE

    if not same_people(this.people, selection.people):
        return selection
    alike = []
    for part in selection.parts:
        found = next(_holders(selection, this, part), None)
        for contrast in this.contrasts if found or ":" not in part else ():
            pair = found and _pair(found, part, this, contrast)
            key = TableRows.key(f"likeness {found and found.name} {part!r} {contrast!r}")
            if not pair or abs(store.make(key, _correlate, pair).rows[0]["r"]) > ALIKE:
                alike.append(contrast)
    return replace(selection, alike=alike)


def _holders(selection: Selection, this: Study, contrast: str) -> Iterator[Study]:
    """Yield the studies that still have this contrast's maps, on this study's grid."""
    for study in filter(None, [selection.study, this]):
        with suppress(InputError):
            maps = MapFiles.of(study.rows(contrast))
            grids = read_geometry(maps.paths[0]), read_geometry(this.maps["path"].iloc[0])
            if grids[0].matches(grids[1]) and all(path.exists() for path in maps.paths):
                yield study


def _pair(study: Study, contrast_there: str, this: Study, contrast: str) -> Pair:
    """Take both contrasts' maps of those whom both studies have, in one order."""
    theirs, ours = study.rows(contrast_there), this.rows(contrast)
    pairs = same_people(study.people, this.people)
    shared = [(a, b) for a, b in pairs if a in theirs.index and b in ours.index]
    first, second = (
        MapFiles.of(rows.loc[[pair[side] for pair in shared]])
        for side, rows in enumerate([theirs, ours])
    )
    return Pair(("", ""), (first, second), [(n, n) for n in range(len(shared))], study is this)


def _correlate(work: Work, pair: Pair) -> TableRows:
    from latentbold.group.resemblance import pair_correlation

    r = pair_correlation(pair, work.threads)[0] if len(pair.rows) > 1 else 0.0
    return TableRows(rows=[{"r": r}])


def _copies(work: Work, name: str, region: Path, maps: list[tuple[Path, Path]]) -> TableRows:
    from latentbold.group.resemblance import equals_clusters, has_close_calls

    mask = read_mask(region)
    equal = [
        n for n, (labels, _) in enumerate(maps) if equals_clusters(mask, read_volume(labels)[0])
    ]
    copied = [n for n in equal if has_close_calls(mask, *read_volume(maps[n][1]))]
    if equal and not copied:
        work.note(
            f"The ROI {name} equals a sharply bounded cluster of this study's own. It is tested as "
            "an independent region. If it was drawn from these results, state `selected_by`.",
            warn=True,
        )
    return TableRows(rows=[{"test": n} for n in copied])


def _in_folder(image: Path) -> Selection | None:
    if not (image.parent.parent / names.TESTS).is_file():
        return None
    study = SavedStudy(image.name, image.parent.parent)
    for test in study.tests:
        if image in dict(test).values() and image != test.count_map:
            return selection_by(test, study)
    if (study.root / names.CONJUNCTIONS).is_file():
        joint = read_table(study.root / names.CONJUNCTIONS)
        own = joint[(joint == image.relative_to(study.root).as_posix()).any(axis=1)]
        if len(own):
            return Selection(str(own["of"].iloc[0]), INTERCEPT, study.people, study)
    return None


def _in_header(image: Path) -> Selection | None:
    for extension in getattr(open_image(image).header, "extensions", ()):
        if extension.content.startswith(_STAMP):
            contrast, effect, marks = json.loads(extension.content.removeprefix(_STAMP))
            return Selection(contrast, effect, {str(n): set(own) for n, own in enumerate(marks)})
    return None
