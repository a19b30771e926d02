import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from latentbold.group import Maps

SHAPE = (14, 15, 13)
AFFINE = nib.affines.from_matvec(3 * np.eye(3), [-21, -21, -18])


@pytest.fixture
def noise():
    """Make smooth, unit-variance noise maps in an ellipsoid."""

    def make(count, seed=0, shape=SHAPE):
        white = np.random.default_rng(seed).normal(size=(count, *shape))
        smooth = ndimage.gaussian_filter(white, (0, 1, 1, 1), mode="wrap")
        mask = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, n) for n in shape))) < 1.3
        return Maps(smooth[:, mask] / smooth.std(), mask, AFFINE)

    return make
