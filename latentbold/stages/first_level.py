"""Fit each participant's GLMs and model evidence from one read, and list the maps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold import glm
from latentbold.core import limits
from latentbold.core.errors import InputError, listing
from latentbold.core.files import label
from latentbold.dataset import Dataset
from latentbold.geometry.base import Geometry
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import read_geometry, read_mask
from latentbold.glm.coverage import Coverage, common_mask
from latentbold.glm.model import Estimate, Model
from latentbold.glm.settings import Estimation
from latentbold.plan.first_level import Variant
from latentbold.stages.analysis import Analysis
from latentbold.store import names
from latentbold.store.designs import Matrices, ParticipantDesigns
from latentbold.store.maps import (
    ContrastMap,
    EvidenceMaps,
    GlmMaps,
    ImageHashes,
    MapIndex,
    ParticipantMaps,
)
from latentbold.store.products import Key, Tables
from latentbold.store.records import Work

MAP_COLUMNS = [
    *("participant_id", "contrast", "path", "variance", "mask", "dof", "space"),
    *("sweep_parameter", "sweep_value", "modulator_sd"),
]
EVIDENCE_COLUMNS = ["participant_id", "selection", "glm", "path", "mask"]


@dataclass(frozen=True)
class ModelInputs:
    """A saved design, and how it is to be fitted."""

    matrices: Matrices
    estimation: Estimation
    contrasts: dict[str, list[dict[str, float]]]

    def read(self) -> Model:
        """Read the design."""
        matrices = self.matrices
        return Model(matrices.read(), self.contrasts, matrices.task, **dict(self.estimation))


@dataclass(frozen=True)
class MapsJob:
    """The maps of one variant of a GLM or, by its name, of a model selection.

    `start` begins their file names, and `images` are each run's BOLD and mask.
    """

    of: Variant | str
    start: str
    models: dict[str, ModelInputs]
    images: list[tuple[Path, Path]]

    @cached_property
    def geometry(self) -> Geometry:
        """The geometry of the images."""
        return read_geometry(self.images[0][0])


def hash_images(analysis: Analysis[Dataset], participant: str) -> ImageHashes:
    """Hash a participant's images, which an idle processor can do while designs are built."""
    store, images = analysis.store, [run.bold for run in analysis.source.runs(participant)]
    store.records(participant)  # recalls the hashes of images that have not changed
    with ThreadPoolExecutor(store.threads) as pool:
        list(pool.map(store.hash, images))
    return store.make(ImageHashes.key("", participant), lambda work, _: ImageHashes(), images)


def fit(
    analysis: Analysis[Dataset], participant: str, designs: ParticipantDesigns
) -> ParticipantMaps:
    """Bring a participant's GLMs, sweeps and model evidence up to date."""
    plan, saved = analysis.plan, designs.designs
    runs = [
        run for run in analysis.source.runs(participant) if run.number in designs.screening.kept
    ]
    if not runs:
        return ParticipantMaps(participant=participant)
    hash_images(analysis, participant)
    images = [(run.bold, run.mask) for run in runs]

    def inputs(variant: Variant, with_contrasts: bool) -> ModelInputs:
        design, estimation = saved[str(variant)], plan.glm[variant.glm].part(Estimation)
        return ModelInputs(design.matrices, estimation, design.contrasts if with_contrasts else {})

    jobs: dict[Key[Any], MapsJob] = {}
    for variant in plan.variants:
        if plan.glm[variant.glm].contrasts:
            start, models = names.variant_stem(variant, runs), {variant.glm: inputs(variant, True)}
            jobs[GlmMaps.key(str(variant), participant)] = MapsJob(variant, start, models, images)
    for name, selection in plan.model_selection.items():
        start = f"{names.participant_stem(runs)}_selection-{label(name)}"
        models = {each: inputs(Variant(each), False) for each in selection.glms}
        jobs[EvidenceMaps.key(name, participant)] = MapsJob(name, start, models, images)
    made = analysis.store.make_together(jobs, lambda due: _fit(participant, due))
    by_name = [(str(job.of), product) for job, product in zip(jobs.values(), made, strict=True)]
    return ParticipantMaps(
        participant=participant,
        glms={name: maps for name, maps in by_name if isinstance(maps, GlmMaps)},
        evidence={name: maps for name, maps in by_name if isinstance(maps, EvidenceMaps)},
    )


def memory_gb(analysis: Analysis[Dataset], participant: str, threads: int) -> float:
    """Estimate the peak memory of `fit`, with a margin."""
    runs = analysis.source.runs(participant)
    voxels = int(read_mask(runs[0].mask).sum())
    volumes = max(open_image(run.bold).shape[-1] for run in runs)
    glms = [analysis.plan.glm[variant.glm] for variant in analysis.plan.variants]
    copies = min(len({(glm.smoothing_fwhm, glm.scaling == "none") for glm in glms}), 2)
    kept = sum(len(glm.regressors()) + 2 * len(glm.contrasts) + 2 for glm in glms)
    at_once = min(threads, len(runs), limits.RUNS_AT_ONCE)
    numbers = at_once * (copies * volumes + 2 * kept + 100) + 3 * kept
    return 0.35 + 1.2 * 4 * voxels * numbers / 2**30


def collect(
    analysis: Analysis[Dataset], designs: list[ParticipantDesigns], maps: list[ParticipantMaps]
) -> MapIndex:
    """Write `contrast_maps.tsv` and `evidence_maps.tsv`."""
    plan, root, space = analysis.plan, analysis.store.root, analysis.source.space
    rows, evidence = [], []
    for own, built in zip(maps, designs, strict=True):
        who = own.participant
        for variant in (variant for variant in plan.variants if str(variant) in own.glms):
            spreads = built.designs[str(variant)].modulator_sd
            for name, found in own.glms[str(variant)].contrasts.items():
                if "effect" in found.maps:
                    paths = found.maps["effect"], found.maps["variance"], found.mask
                    files = [str(path.relative_to(root)) for path in paths]
                    sweep = variant.parameter, variant.value, spreads[name]
                    rows.append([who, f"{variant.glm}.{name}", *files, found.dof, space, *sweep])
        for name, each in own.evidence.items():
            saved = each.saved(root)
            evidence += [[who, name, *pair, saved["mask"]] for pair in saved["maps"].items()]
    table = pd.DataFrame(rows, columns=MAP_COLUMNS)
    tables = {names.FIRST_LEVEL_MAPS: table}
    if plan.model_selection:
        tables["evidence_maps.tsv"] = pd.DataFrame(evidence, columns=EVIDENCE_COLUMNS)
    written = analysis.store.make(Tables.key("first-level maps"), Work.tables, tables)
    fitted = table[table["sweep_parameter"].isna()]
    return MapIndex(
        maps_table=written.files[names.FIRST_LEVEL_MAPS],
        contrast_maps=[root / name for name in fitted["path"]],
        variance_maps=[root / name for name in fitted["variance"]],
    )


def _fit(participant: str, due: list[tuple[Work, MapsJob]]) -> list[GlmMaps | EvidenceMaps]:
    from latentbold.glm.evidence import comparison_notes

    first, bolds = due[0][0], [bold for bold, _ in due[0][1].images]
    mask, in_any = common_mask([mask for _, mask in due[0][1].images])
    models = {job.of: {name: own.read() for name, own in job.models.items()} for _, job in due}
    fitted = glm.fit_glms(
        [open_image(bold) for bold in bolds],
        mask,
        {of: own[of.glm] for of, own in models.items() if isinstance(of, Variant)},
        {of: own for of, own in models.items() if not isinstance(of, Variant)},
        threads=first.threads,
        scratch=first.root,
    )
    made: list[GlmMaps | EvidenceMaps] = []
    for work, job in due:
        if not isinstance(job.of, Variant):
            work.notes(
                comparison_notes(f"{participant} (model selection {job.of})", models[job.of])
            )
            made.append(_save_evidence(work, job, fitted.evidence[job.of]))
            continue
        found = fitted.contrasts.pop(job.of)
        analysed = min((int(each.mask.sum()) for each in found.values()), default=int(mask.sum()))
        coverage = Coverage(in_any, int(mask.sum()), analysed)
        swept = job.of.parameter is not None
        contrasts = {
            name: _save_contrast(work, job, name, own, swept) for name, own in found.items()
        }
        made.append(GlmMaps(contrasts=contrasts, coverage=coverage))
        if found and not swept:
            work.notes(coverage.notes(f"{participant} (GLM {job.of})"))
            for run in fitted.low_passed[job.of]:
                work.note(
                    f"{bolds[run].name} has almost no noise at high frequencies. If it was "
                    "low-pass filtered, its t values are too large and its effects may be too "
                    "small: analyse the unfiltered images.",
                    warn=True,
                )
    return made


def _save_contrast(
    work: Work, job: MapsJob, name: str, found: Estimate, swept: bool
) -> ContrastMap:
    start = f"{job.start}_contrast-{label(name)}"
    mask = _save_mask(work, job, start, found)
    maps = {
        statistic: work.image(
            names.statmap(start, statistic), job.geometry.image(values, found.mask)
        )
        for statistic, values in found.maps.items()
        if not swept or statistic in ("effect", "variance", "F")
    }
    return ContrastMap(maps=maps, mask=mask, dof=found.dof)


def _save_evidence(work: Work, job: MapsJob, found: dict[str, Estimate]) -> EvidenceMaps:
    mask = _save_mask(work, job, job.start, next(iter(found.values())))
    maps = {}
    for name, own in found.items():
        file = names.statmap(f"{job.start}_model-{label(name)}", "cvlme")
        maps[name] = work.image(file, job.geometry.image(own.maps["cvlme"], own.mask))
    return EvidenceMaps(maps=maps, mask=mask)


def _save_mask(work: Work, job: MapsJob, start: str, found: Estimate) -> Path:
    if not found.mask.any():
        raise InputError(
            f"No voxel has usable data in all of {listing(bold for bold, _ in job.images)}. "
            "Look at the images, and add the run at fault to data.exclude."
        )
    return work.image(f"{start}_mask.nii.gz", job.geometry.mask_image(found.mask))
