"""The first level, in the words of a methods section."""

from __future__ import annotations

from latentbold.core.errors import listing
from latentbold.plan import Plan
from latentbold.plan.first_level import Glm
from latentbold.plan.write import pair
from latentbold.regressors.settings import EventSection
from latentbold.report.blocks import Methods

NOISE = {
    "ar1+white": "Noise is modelled, for each run and voxel, as an autoregressive process (AR(1), "
    "or one whose spectrum falls more steeply) plus white noise",
    "ar1": "Noise is modelled, for each run and voxel, as an AR(1) process",
}
SCALING = {
    "percent": "scaled to percent of each voxel's mean",
    "grand_mean": "scaled to a mean of 100 over the brain in each run",
    "none": "not scaled",
}
COMBINING = {
    ("separate", "precision"): "Runs are fitted separately and combined by precision.",
    ("separate", "equal"): "Runs are fitted separately and averaged.",
    ("concatenate", "precision"): "Runs share their task regressors, and each has its own "
    "intercept, nuisance regressors and noise.",
    ("concatenate", "equal"): "Runs share their task regressors and one noise variance, and each "
    "has its own intercept, nuisance regressors and autocorrelation.",
}
REFERENCES = [
    "Abraham, A. et al. (2014). Machine learning for neuroimaging with scikit-learn. "
    "Frontiers in Neuroinformatics, 8, 14."
]


def describe(plan: Plan) -> Methods:
    """Describe each GLM, then the settings, once for all the GLMs that share them."""
    if not plan.glm:
        return Methods()
    settings: dict[str, list[str]] = {}
    for name, glm in plan.glm.items():
        settings.setdefault(_settings(glm), []).append(name)
    shared = [f"For GLM {listing(names)}: {text}" for text, names in settings.items()]
    return Methods([*(_model(name, glm) for name, glm in plan.glm.items()), *shared], REFERENCES)


def _event(name: str, event: EventSection) -> str:
    durations = {duration for _, _, duration, _ in event.selections(name)}
    lengths = sorted(
        f"lasting as the column {d} says" if isinstance(d, str) else f"{d:g} s" if d else "a stick"
        for d in durations
    )
    details = [" or ".join(lengths)]
    for wheres, onset, *_ in event.selections(name):
        details += [
            pair("where", where) for where in wheres if where not in ({}, {"trial_type": name})
        ]
        if onset != "onset":
            details.append(f"at {onset}")
    if event.amplitude:
        details.append(f"of height {event.amplitude}")
    if modulators := event.modulator_names():
        details.append(f"modulated by {listing(modulators)}{'' if event.center else ', uncentred'}")
    return f"{name} ({'; '.join(dict.fromkeys(details))})"


def _model(name: str, glm: Glm) -> str:
    text = f"GLM {name} has the events {', '.join(_event(*item) for item in glm.events.items())}."
    if glm.behavior:
        text += f" Latent variables come from the fit {listing(glm.behavior)}."
    contrasts = [
        f"{key} ({rows.strip() if isinstance(rows, str) else 'an F test of ' + ', '.join(rows)})"
        for key, rows in glm.contrasts.items()
    ]
    if contrasts:
        text += f" Its contrasts are {', '.join(contrasts)}."
    for parameter, values in glm.sweep.items():
        text += f" It is fitted again with {parameter} at {listing(f'{v:g}' for v in values)}."
    return text


def _basis(glm: Glm) -> str:
    if glm.hrf == "fir":
        return f"a finite impulse response basis (delays of {listing(glm.fir_delays)} volumes)"
    family, *terms = glm.hrf.split(" + ")
    derivatives = ["", " and its time derivative", " and its time and dispersion derivatives"]
    owner = "SPM's canonical" if family == "spm" else "Glover's"
    return f"{owner} haemodynamic response{derivatives[len(terms)]}"


def _settings(glm: Glm) -> str:
    smoothing = f"smoothed within the brain mask ({glm.smoothing_fwhm:g} mm FWHM)"
    sentences = [
        f"images are {smoothing if glm.smoothing_fwhm else 'not smoothed'} and "
        f"{SCALING[glm.scaling]}. Events are convolved with {_basis(glm)}."
    ]
    if any(event.modulator_names() for event in glm.events.values()):
        sentences.append(
            f"Modulators are centred {'within runs' if glm.runs == 'separate' else 'over all runs'}"
            f"{', divided by their SD' if glm.zscore else ''} and "
            f"{'serially' if glm.orthogonalize else 'not'} orthogonalised."
        )
    nuisance = [f"the confounds {listing(glm.confounds)}"] if glm.confounds else []
    if glm.high_pass_seconds:
        nuisance.append(f"one cosine drift basis (cut-off {glm.high_pass_seconds:g} s)")
    moved = f" or with a framewise displacement over {glm.censor_fd:g} mm" if glm.censor_fd else ""
    nuisance.append(f"an indicator for any volume before the steady state{moved}")
    sentences.append(f"Nuisance regressors are {'; '.join(nuisance)}.")
    if glm.noise_model in NOISE:
        sentences.append(
            f"{NOISE[glm.noise_model]}, estimated from the residuals with a correction for the fit "
            "and an empirical prior from all voxels."
        )
    kind = "ordinary" if glm.noise_model == "ols" else "generalised"
    sentences.append(
        f"Effects are estimated by {kind} least squares with nilearn (Abraham et al., 2014)."
    )
    return " ".join([*sentences, COMBINING[glm.runs, glm.combine]])
