import numpy as np
import pytest
from group.maps_study import AFFINE, SHAPE
from scipy import ndimage

from latentbold.group import Maps


@pytest.fixture
def noise():
    """Make smooth, unit-variance noise maps in an ellipsoid."""

    def make(count, seed=0, shape=SHAPE):
        white = np.random.default_rng(seed).normal(size=(count, *shape))
        smooth = ndimage.gaussian_filter(white, (0, 1, 1, 1), mode="wrap")
        mask = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, n) for n in shape))) < 1.3
        return Maps(smooth[:, mask] / smooth.std(), mask, AFFINE)

    return make
