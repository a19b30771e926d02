"""One read of a participant's images: the jobs that share it, and the files that each leaves."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold import glm
from latentbold.core.errors import InputError, Note, listing
from latentbold.core.files import label
from latentbold.geometry.base import Geometry
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import read_geometry
from latentbold.glm.blanks import stretches
from latentbold.glm.coverage import Coverage, common_mask
from latentbold.glm.model import Estimate, Model
from latentbold.glm.settings import Estimation
from latentbold.plan import Plan
from latentbold.plan.first_level import Variant
from latentbold.roi.regions import WHOLE, from_spec
from latentbold.roi.settings import Roi
from latentbold.store import names
from latentbold.store.designs import Matrices, ParticipantDesigns
from latentbold.store.maps import ContrastMap, EvidenceMaps, GlmMaps, RegionSeries
from latentbold.store.records import Work

Images = list[tuple[Path, Path]]
"""Each run's BOLD and mask."""
_DRAWN: dict[str, tuple[np.ndarray, ...]] = {}


@dataclass(frozen=True)
class ModelInputs:
    """A saved design, and how it is to be fitted."""

    matrices: Matrices
    estimation: Estimation
    contrasts: dict[str, list[dict[str, float]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, plan: Plan, designs: ParticipantDesigns, variant: Variant, with_contrasts: bool = True
    ) -> "ModelInputs":
        """Take one of a participant's designs."""
        design, estimation = designs.designs[str(variant)], plan.glm[variant.glm].part(Estimation)
        return cls(design.matrices, estimation, design.contrasts if with_contrasts else {})

    def read(self) -> Model:
        """Read the design."""
        matrices = self.matrices
        return Model(matrices.read(), self.contrasts, matrices.task, **dict(self.estimation))


@dataclass(frozen=True)
class ComparisonInputs:
    """The GLMs of a model selection, their modulators' regressors, and its baseline's name."""

    models: dict[str, ModelInputs]
    modulators: list[str]
    baseline: str

    @classmethod
    def of(cls, plan: Plan, designs: ParticipantDesigns, selection: str) -> "ComparisonInputs":
        """Take the designs that one of the plan's selections compares."""
        glms = plan.model_selection[selection].glms
        models = {name: ModelInputs.of(plan, designs, Variant(name), False) for name in glms}
        modulators = [each for name in glms for each in plan.glm[name].modulator_regressors()]
        return cls(models, modulators, plan.baseline(selection))

    def read(self) -> dict[str, Model]:
        """Read the designs, and add the baseline unless it is one of them."""
        from latentbold.glm.evidence import baseline_of

        models = {name: own.read() for name, own in self.models.items()}
        if self.baseline not in models:
            models[self.baseline] = baseline_of(models, self.modulators)
        return models


@dataclass(frozen=True)
class Job:
    """Work on a participant's images. `start` begins the names of its files."""

    start: str
    images: Images

    @cached_property
    def geometry(self) -> Geometry:
        """The geometry of the images."""
        return read_geometry(self.images[0][0])


@dataclass(frozen=True)
class MapsJob(Job):
    """The maps of one variant of a GLM."""

    variant: Variant
    model: ModelInputs


@dataclass(frozen=True)
class EvidenceJob(Job):
    """The maps of evidence for one model selection."""

    selection: str
    comparison: ComparisonInputs


@dataclass(frozen=True)
class SeriesJob(Job):
    """Regions' mean series as one GLM sees them and, with `whole`, that of the whole mask."""

    model: ModelInputs
    regions: dict[str, Roi]
    whole: bool


def fit_jobs(
    participant: str, due: list[tuple[Work, Job]]
) -> list[GlmMaps | EvidenceMaps | RegionSeries]:
    """Do the jobs from one read of each image, and write each one's files through its work."""
    from latentbold.glm.evidence import comparison_notes

    jobs, (first_work, first) = dict(enumerate(job for _, job in due)), due[0]
    mask, in_any = common_mask([mask for _, mask in first.images])
    compared = {n: job.comparison.read() for n, job in jobs.items() if isinstance(job, EvidenceJob)}
    averaging = {n: job for n, job in jobs.items() if isinstance(job, SeriesJob)}
    specs = {name: spec for job in averaging.values() for name, spec in job.regions.items()}
    regions = {name: _mask_of(spec, first.geometry) for name, spec in specs.items()}
    fitted = glm.fit_glms(
        [open_image(bold) for bold, _ in first.images],
        mask,
        {n: job.model.read() for n, job in jobs.items() if isinstance(job, MapsJob)},
        compared,
        averaged={
            n: (job.model.read(), {WHOLE: mask, **regions} if job.whole else regions)
            for n, job in averaging.items()
        },
        threads=first_work.threads,
        scratch=first_work.root,
    )
    made: list[GlmMaps | EvidenceMaps | RegionSeries] = []
    told: set[Note] = set()
    for n, (work, job) in enumerate(due):
        if isinstance(job, EvidenceJob):
            about = f"{participant} (model selection {job.selection})"
            work.notes(comparison_notes(about, compared[n]))
            made.append(_save_evidence(work, job, fitted.evidence[n]))
        elif isinstance(job, MapsJob):
            found = fitted.contrasts.pop(n)
            analysed = min((each.mask.sum() for each in found.values()), default=mask.sum())
            coverage = Coverage(in_any, int(mask.sum()), int(analysed))
            contrasts = {name: _save_contrast(work, job, name, own) for name, own in found.items()}
            made.append(GlmMaps(contrasts=contrasts, coverage=coverage))
            if found and job.variant.parameter is None:
                work.notes(coverage.notes(f"{participant} (GLM {job.variant})"))
                for note in _run_notes(job, fitted.blank, fitted.pass_bands[n]):
                    work.note(*note, quiet=note in told)
                    told.add(note)
        else:
            runs = fitted.means[n]
            table = pd.concat(run.series for run in runs)
            facts = [(len(run.series), run.pass_band, run.blank) for run in runs]
            file = work.array(np.asarray(table))
            made.append(RegionSeries(file=file, regions=list(table), runs=facts))
    return made


def _mask_of(spec: Roi, geometry: Geometry) -> np.ndarray:
    """Draw a region, once for all the participants of a process: an atlas is slow to resample."""
    changed = spec.image.stat().st_ctime_ns if spec.image else None
    key = repr((spec, changed, geometry.shape, geometry.affine.tolist()))
    if key not in _DRAWN:
        _DRAWN[key] = np.nonzero(from_spec(spec, geometry).mask)
    mask = np.zeros(geometry.shape, bool)
    mask[_DRAWN[key]] = True
    return mask


def _run_notes(job: MapsJob, blank: list[list[int]], bands: dict[int, float]) -> Iterator[Note]:
    for index, ((bold, _), run) in enumerate(zip(job.images, job.model.matrices.runs, strict=True)):
        if blank[index]:
            yield Note(
                f"{bold.name}: {len(blank[index])} of its {run.n_volumes} volumes are blank "
                f"({listing(stretches(blank[index]), 8)}), and were left out of the fit.",
                warn=True,
            )
        if index in bands:
            yield Note(
                f"{bold.name} was low-pass filtered, so only its frequencies below "
                f"{bands[index] / (2 * run.t_r):.2g} Hz were fitted."
            )


def _save_contrast(work: Work, job: MapsJob, name: str, found: Estimate) -> ContrastMap:
    start = f"{job.start}_contrast-{label(name)}"
    mask = _save_mask(work, job, start, found)
    maps = {
        statistic: work.image(
            names.statmap(start, statistic), job.geometry.image(values, found.mask)
        )
        for statistic, values in found.maps.items()
        if job.variant.parameter is None or statistic in ("effect", "variance", "F")
    }
    return ContrastMap(maps=maps, mask=mask, dof=found.dof)


def _save_evidence(work: Work, job: Job, found: dict[str, Estimate]) -> EvidenceMaps:
    mask = _save_mask(work, job, job.start, next(iter(found.values())))
    maps = {}
    for name, own in found.items():
        file = names.statmap(f"{job.start}_model-{label(name)}", "cvlme")
        maps[name] = work.image(file, job.geometry.image(own.maps["cvlme"], own.mask))
    return EvidenceMaps(maps=maps, mask=mask)


def _save_mask(work: Work, job: Job, start: str, found: Estimate) -> Path:
    if not found.mask.any():
        raise InputError(
            f"No voxel has usable data in all of {listing(bold for bold, _ in job.images)}. "
            "Look at the images, and add the run at fault to data.exclude."
        )
    return work.image(f"{start}_mask.nii.gz", job.geometry.mask_image(found.mask))
