"""Fit a participant's GLMs, controls and model selections to their regions' mean series."""

from latentbold.dataset import Dataset
from latentbold.stages.analysis import Analysis
from latentbold.store.designs import ParticipantDesigns
from latentbold.store.first_level import ComparisonInputs, ModelInputs
from latentbold.store.maps import ParticipantMaps, ParticipantRegions, RegionRows, RegionSeries
from latentbold.store.records import Work
from latentbold.store.rivals import SavedControl


def fit(
    analysis: Analysis[Dataset],
    participant: str,
    designs: ParticipantDesigns,
    maps: ParticipantMaps,
) -> ParticipantRegions:
    """Bring a participant's regional variances, controls and evidence up to date."""
    plan, store = analysis.plan, analysis.store
    found = ParticipantRegions(participant=participant)
    for variant in plan.variants if plan.roi else ():
        if str(variant) in maps.glms and variant.glm in maps.series:
            rivals = designs.rivals.get(variant.glm) if variant.parameter is None else None
            rows = store.make(
                RegionRows.key(f"GLM {variant}", participant),
                _estimate,
                maps.series[variant.glm],
                ModelInputs.of(plan, designs, variant),
                rivals.controls if rivals else [],
                sorted({hypothesis.roi for hypothesis in plan.hypothesis}) if rivals else [],
            ).rows
            sweep = {"parameter": variant.parameter, "parameter_value": variant.value}
            for row in rows:
                row = row | {"contrast": f"{variant.glm}.{row['contrast']}", **sweep}
                (found.controls if "control" in row else found.estimates).append(row)
    for name, selection in plan.model_selection.items() if maps.series else ():
        inputs = maps.series[selection.glms[0]], ComparisonInputs.of(plan, designs, name)
        rows = store.make(RegionRows.key(f"selection {name}", participant), _compare, *inputs).rows
        found.evidence.extend(row | {"selection": name} for row in rows)
    return found


def _estimate(
    work: Work,
    series: RegionSeries,
    inputs: ModelInputs,
    controls: list[SavedControl],
    controlled: list[str],
) -> RegionRows:
    """`controlled` are the regions in which the controls are needed."""
    from latentbold.glm.regional import fit_control, fit_means

    runs, model = series.read(), inputs.read()
    tables = [usual := fit_means(runs, model, series.regions)]
    for control in controls:
        own = usual[usual["contrast"].isin(control.contrasts) & usual["roi"].isin(controlled)]
        if added := control.regressors([len(run.series) for run in runs]):
            own = fit_control(runs, model, added, own)
        tables.append(
            own.assign(control=control.rival, **control.model_dump(include={"automatic", "state"}))
        )
    return RegionRows(rows=[row for table in tables for row in table.to_dict("records")])


def _compare(work: Work, series: RegionSeries, inputs: ComparisonInputs) -> RegionRows:
    from latentbold.glm.regional import compare_means

    return RegionRows(rows=compare_means(series.read(), inputs.read()).to_dict("records"))
