"""Fit each participant's GLMs and model evidence from one read, and list the maps."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pandas as pd

from latentbold.core.files import label
from latentbold.dataset import Dataset
from latentbold.plan.first_level import Variant
from latentbold.stages.analysis import Analysis
from latentbold.stages.locks import remember
from latentbold.store import names
from latentbold.store.designs import ParticipantDesigns
from latentbold.store.first_level import (
    ComparisonInputs,
    EvidenceJob,
    Job,
    MapsJob,
    ModelInputs,
    SeriesJob,
    fit_jobs,
)
from latentbold.store.maps import (
    EvidenceMaps,
    GlmMaps,
    ImageHashes,
    MapIndex,
    ParticipantMaps,
    RegionSeries,
)
from latentbold.store.products import Key, Product, Tables
from latentbold.store.records import Work

MAP_COLUMNS = [
    *("participant_id", "contrast", "path", "variance", "mask", "dof", "space"),
    *("sweep_parameter", "sweep_value", "modulator_sd"),
]
EVIDENCE_COLUMNS = ["participant_id", "selection", "glm", "path", "mask"]


def hash_images(analysis: Analysis[Dataset], participant: str) -> ImageHashes:
    """Hash a participant's images, which an idle processor can do while designs are built."""
    store, images = analysis.store, [run.bold for run in analysis.source.runs(participant)]
    store.recall_hashes(participant)
    with ThreadPoolExecutor(store.threads) as pool:
        list(pool.map(store.hash, images))
    return store.make(ImageHashes.key("", participant), lambda work, _: ImageHashes(), images)


def fit(
    analysis: Analysis[Dataset], participant: str, designs: ParticipantDesigns
) -> ParticipantMaps:
    """Bring a participant's GLMs, sweeps, model evidence and regional means up to date."""
    plan, dataset = analysis.plan, analysis.source
    runs = [run for run in dataset.runs(participant) if run.number in designs.screening.kept]
    if not runs:
        return ParticipantMaps(participant=participant)
    hash_images(analysis, participant)
    images = [(run.bold, run.mask) for run in runs]
    jobs: dict[Key[Any], Job] = {}
    for variant in (variant for variant in plan.variants if plan.glm[variant.glm].contrasts):
        start, model = names.variant_stem(variant, runs), ModelInputs.of(plan, designs, variant)
        jobs[GlmMaps.key(str(variant), participant)] = MapsJob(start, images, variant, model)
    for name in plan.model_selection:
        start = f"{names.participant_stem(runs)}_selection-{label(name)}"
        comparison = ComparisonInputs.of(plan, designs, name)
        jobs[EvidenceMaps.key(name, participant)] = EvidenceJob(start, images, name, comparison)
    for name, glm in plan.glm.items() if analysis.has_group_level else ():
        whole = any(name == selection.glms[0] for selection in plan.model_selection.values())
        if whole or (plan.roi and glm.contrasts):
            model = ModelInputs.of(plan, designs, Variant(name), with_contrasts=False)
            jobs[RegionSeries.key(name, participant)] = SeriesJob(
                "", images, model, plan.roi, whole
            )
    made = analysis.store.make_together(jobs, partial(fit_jobs, participant))
    remember(analysis, participant)

    def of_kind(kind: type[Product]) -> dict[str, Any]:
        pairs = zip(jobs, made, strict=True)
        return {
            key.name.removeprefix(f"{kind.KIND} "): own for key, own in pairs if key.kind is kind
        }

    return ParticipantMaps(
        participant=participant,
        glms=of_kind(GlmMaps),
        evidence=of_kind(EvidenceMaps),
        series=of_kind(RegionSeries),
    )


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
