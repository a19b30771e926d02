"""Cluster sizes in simulated smooth noise, as AFNI's 3dClustSim finds them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import fft, special

from latentbold.geometry.volumes import Grid
from latentbold.group.clusters import Neighbourhood
from latentbold.group.smoothness import MixedAcf, distances

# A weighted sum of independent Gaussian fields is another such field, and costs far less
# than a Fourier transform. Each pool of fields therefore yields several times as many maps.
_POOL = 32
_MAPS = 200


def largest_clusters(
    mask: np.ndarray,
    voxel_mm: np.ndarray,
    smoothness: MixedAcf | np.ndarray,
    p: float,
    two_tailed: bool = False,
    iterations: int = 10000,
    seed: int = 0,
    threads: int = 1,
) -> np.ndarray:
    """The size in voxels of the largest cluster in each of many maps of pure noise.

    Parameters
    ----------
    smoothness : MixedAcf or ndarray
        An autocorrelation, or a Gaussian kernel's FWHM in voxels along each axis.
    p : float
        The cluster-forming p value, shared between the tails if there are two.
    """
    gain, image = _gain(mask.shape, voxel_mm, smoothness), tuple(map(slice, mask.shape))
    neighbourhood = Neighbourhood(Grid(mask.shape, np.diag([*voxel_mm, 1])), mask)
    threshold = float(-special.ndtri(p / (1 + two_tailed)))

    def batch(first: int) -> np.ndarray:
        random = np.random.default_rng([seed, first])
        fields = np.empty((_POOL, mask.size), np.float32)
        for row in range(0, _POOL, 2):
            white = random.standard_normal(2 * gain.size, np.float32).view(np.complex64)
            field = fft.fftn(white.reshape(gain.shape) * gain, overwrite_x=True)[image].ravel()
            fields[row], fields[row + 1] = field.real, field.imag
        weights = random.standard_normal((min(_MAPS, iterations - first), _POOL), np.float32)
        # As in AFNI, each map has a mean square of one over the whole image.
        squares = (weights @ (fields @ fields.T) * weights).sum(axis=1, keepdims=True)
        weights /= np.sqrt(squares / mask.size)
        pool = fields.compress(mask.ravel(), axis=1)
        parts = [weights[row : row + 50] for row in range(0, len(weights), 50)]
        return np.concatenate(
            [neighbourhood.largest_cluster(w @ pool, threshold, two_tailed) for w in parts]
        )

    with ThreadPoolExecutor(threads) as workers:
        return np.concatenate(list(workers.map(batch, range(0, iterations, _MAPS))))


def _gain(
    shape: tuple[int, ...], voxel_mm: np.ndarray, smoothness: MixedAcf | np.ndarray
) -> np.ndarray:
    """The amplitude spectrum of unit-variance noise, on a grid padded against wrapping round."""
    reach = (
        smoothness.radius(0.02) / voxel_mm if isinstance(smoothness, MixedAcf) else 2 * smoothness
    )
    padded = tuple(fft.next_fast_len(int(n)) for n in shape + np.ceil(np.minimum(reach, 64)))
    if isinstance(smoothness, MixedAcf):
        power = fft.fftn(smoothness(distances(padded, voxel_mm))).real.clip(0)
    else:
        x, y, z = np.ix_(*(_kernel_power(n, w) for n, w in zip(padded, smoothness, strict=True)))
        power = x * y * z
    return np.asarray(np.sqrt(power / power.sum()), np.float32)


def _kernel_power(length: int, fwhm: float) -> np.ndarray:
    """The power spectrum of AFNI's Gaussian kernel, whose weights are integrals over voxels."""
    sigma, steps = fwhm / np.sqrt(8 * np.log(2)), fft.fftfreq(length, 1 / length)
    weights = special.ndtr((steps + 0.5) / sigma) - special.ndtr((steps - 0.5) / sigma)
    return np.asarray(np.abs(fft.fft(weights * (np.abs(steps) <= np.ceil(2.5 * sigma)))) ** 2)
