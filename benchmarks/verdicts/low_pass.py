"""Effects and false positives at the first level, on simulated data that were low-pass filtered.

python -m benchmarks.verdicts.low_pass [SEEDS]   (default 5)
"""

import sys

import nibabel as nib
import numpy as np
from scipy import fft, ndimage, signal, stats

from benchmarks.noise import KINDS, design, null_image
from latentbold.glm import Model, fit_glms

CUT_HZ, VOXELS = 0.1, 4000
RUNS = [(2.0, 200, 0.3, 0.0), (0.8, 500, 0.8, 0.4)]  # TR, volumes, rho, share of white noise


def butterworth(order, band=CUT_HZ, kind="lowpass"):
    def apply(values, tr):
        return signal.sosfiltfilt(signal.butter(order, band, kind, fs=1 / tr, output="sos"), values)

    return apply


def ideal(values, tr):
    kept = fft.rfftfreq(values.shape[-1], tr) <= CUT_HZ
    return fft.irfft(fft.rfft(values) * kept, values.shape[-1])


FILTERS = {
    "none": lambda values, tr: values,
    "Butterworth, order 5 (nilearn)": butterworth(5),
    "Butterworth, order 2": butterworth(2),
    "band-pass from 0.01 Hz, order 5": butterworth(5, (0.01, CUT_HZ), "bandpass"),
    "ideal (AFNI)": ideal,
    "Gaussian, SD 2 s (FSL)": lambda values, tr: ndimage.gaussian_filter1d(values, 2 / tr),
}


def one_run(rng, apply, kind, tr, n_volumes, rho, white):
    """Give the effects where 1 was planted, the p values elsewhere, and the band fitted in Hz."""
    matrix = design(kind, rng, n_volumes, tr)
    values = null_image(rng, VOXELS, n_volumes, rho, white).get_fdata() - 100
    values[: VOXELS // 4] += matrix["task"].to_numpy()
    stored = np.rint(10 * apply(values, tr) + 1000)  # whole numbers, as in int16 images
    model = Model([matrix], {"task": [{"task": 1}]})
    fit = fit_glms([nib.Nifti1Image(stored, np.eye(4))], np.ones((VOXELS, 1, 1), bool), {0: model})
    maps = fit.contrasts[0]["task"].maps
    p = 2 * stats.norm.sf(np.abs(maps["z"][VOXELS // 4 :]))
    band = fit.pass_bands[0].get(0, 1) / (2 * tr)
    return maps["effect"][: VOXELS // 4].mean(), p, band


def main(seeds=5):
    print("filter | TR | design | Hz fitted | effect | false positives over nominal at .05, .001")
    for name, apply in FILTERS.items():
        for run in RUNS:
            for kind in list(KINDS)[:2]:
                rngs = map(np.random.default_rng, range(int(seeds)))
                effects, p, bands = zip(*(one_run(r, apply, kind, *run) for r in rngs), strict=True)
                rates = ", ".join(f"{np.mean(np.less(p, a)) / a:.2f}" for a in (0.05, 0.001))
                found = f"{np.mean(bands):.3f} | {np.mean(effects):.2f} | {rates}"
                print(f"{name} | {run[0]} | {kind} | {found}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
