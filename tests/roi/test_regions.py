import nibabel as nib
import numpy as np
import pytest
from nilearn.image import resample_to_img

from latentbold import roi
from latentbold.core.errors import InputError

AFFINE = nib.affines.from_matvec(np.diag([-3.0, 3, 3]), [30, -30, -30])
GRID = roi.Grid((21, 21, 21), AFFINE)


def test_spheres_hold_the_voxels_within_their_radius():
    assert roi.spheres([[0, 0, 0]], 6, GRID).size == 33
    assert roi.spheres([[0, 0, 0], [0, 0, 0], [15, 0, 0]], 6, GRID).mask.sum() == 66
    assert np.argwhere(roi.spheres([[9, -3, 6]], 1, GRID).mask).tolist() == [[7, 9, 12]]


def test_size_counts_voxels_beyond_the_field_of_view():
    region = roi.spheres([[30, 0, 0]], 6, GRID)
    assert (region.size, region.mask.sum()) == (33, 23)


def test_missing_voxels_are_not_zeros():
    values = np.full(GRID.shape, 2.0, np.float32)
    values[10], values[11] = 0, np.nan
    region = roi.spheres([[0, 0, 0]], 3, GRID)
    image, everywhere = (nib.Nifti1Image(v, AFFINE) for v in (values, np.ones_like(values)))
    assert region.mean(roi.load_map(image)[0]) == (2, 1)
    assert region.mean(roi.load_map(image, everywhere)[0]) == (pytest.approx(2 / 6), 6)
    mean, count = roi.spheres([[200, 0, 0]], 6, GRID).mean(values)
    assert np.isnan(mean) and count == 0


def test_atlas_labels_are_resampled_as_nilearn_does(shared):
    atlas = nib.load(next((shared / "data/atlases").glob("*2009cAsym*.nii.gz")))
    target = nib.Nifti1Image(np.zeros(GRID.shape), AFFINE)
    expected = resample_to_img(atlas, target, "nearest").get_fdata()
    assert (roi.from_image(atlas, GRID, [3, 4]).mask == np.isin(expected, [3, 4])).all()
    with pytest.raises(InputError, match="no voxel with the label 71. Its labels are: 1, 2"):
        roi.from_image(atlas, GRID, [3, 71])


def test_probabilities_need_a_threshold():
    ramp = np.linspace(0, 1, 11)[:, None, None] * np.ones((11, 3, 3))
    image = nib.Nifti1Image(ramp, np.diag([2.0, 2, 2, 1]))
    with pytest.raises(InputError, match="threshold"):
        roi.from_image(image, GRID)
    inside = np.argwhere(roi.from_image(image, GRID, threshold=0.45).mask)
    assert set(nib.affines.apply_affine(AFFINE, inside)[:, 0]) == {9, 12, 15, 18}
