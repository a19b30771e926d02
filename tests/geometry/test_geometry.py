"""Statistics ask a geometry which elements touch, and know nothing else of it."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from latentbold import glm, group
from latentbold.core.errors import InputError
from latentbold.geometry.volumes import Grid, RegionList, geometry_for
from latentbold.group.clusters import Neighbourhood


@pytest.mark.parametrize("seed", range(10))
def test_clusters_in_a_volume_are_scipys_with_18_neighbours(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(2, 9, 3)) < 0.8
    volume = rng.normal(size=mask.shape) * mask
    values = volume[mask]
    labels = Neighbourhood(Grid(mask.shape, np.eye(4)), mask).label(values, np.abs(values) > 1)
    touching = ndimage.generate_binary_structure(3, 2)
    above, below = (ndimage.label(side > 1, touching)[0][mask] for side in (volume, -volume))
    np.testing.assert_array_equal(pd.factorize(labels)[0], pd.factorize(above - below)[0])
    peaks = [np.abs(values[labels == number]).max() for number in range(1, labels.max() + 1)]
    assert peaks == sorted(peaks, reverse=True)


class Ring(RegionList):
    """A third geometry, in which each element touches the next and the last touches the first."""

    is_anatomical = True

    def neighbours(self, mask):
        order = np.arange(mask.sum(), dtype=np.int32)
        return np.column_stack([np.roll(order, 1), np.roll(order, -1)])


@pytest.mark.parametrize("correction", ["cluster_permutation", "tfce"])
def test_another_geometry_needs_no_new_statistic(correction):
    values = np.random.default_rng(0).normal(size=(12, 60))
    values[:, [57, 58, 59, 0, 1, 2]] += 4
    ring = Ring((60, 1, 1), np.eye(4))
    maps = group.Maps(values, np.ones(ring.shape, bool), ring.affine, geometry=ring)
    clusters = group.infer(maps, settings=group.Settings(correction, permutations=200)).clusters
    assert list(clusters.query("significant")["n_voxels"]) == [6]


def test_only_a_single_row_is_a_list_of_regions_and_it_is_never_smoothed():
    kinds = [
        type(geometry_for(shape, np.eye(4))) for shape in [(9, 1, 1), (1, 1, 9, 50), (9, 2, 1)]
    ]
    assert kinds == [RegionList, RegionList, Grid]
    image = nib.Nifti1Image(np.random.default_rng(0).normal(100, 1, (9, 1, 1, 20)), np.eye(4))
    design = pd.DataFrame({"constant": np.ones(20)})
    model = glm.Model([design], {"mean": [{"constant": 1}]}, smoothing_fwhm=6)
    with pytest.raises(InputError, match="list of regions.*smoothing_fwhm = 0"):
        glm.fit_glms([image], np.ones((9, 1, 1), bool), {"m": model})
