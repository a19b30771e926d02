import nibabel as nib
import numpy as np
import pytest

from latentbold.core.errors import InputError
from latentbold.geometry.streaming import stream_voxels

INDEX = np.array([0, 17, 200, 503])


def saved(path, dtype="f4", kind=nib.Nifti1Image):
    data = np.random.default_rng(0).normal(1000, 50, (9, 8, 7, 40))
    header = kind.header_class(endianness=">" if dtype.startswith(">") else "<")
    header.set_data_dtype(dtype)
    header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a comment moves the data"))
    kind(data, np.eye(4), header).to_filename(path)
    return path


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", ">i2", "u1"])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_values_equal_nibabels(tmp_path, name, dtype, kind):
    image = nib.load(saved(tmp_path / name, dtype, kind))
    expected = image.get_fdata().reshape(-1, 40, order="F")[INDEX].T
    np.testing.assert_allclose(list(stream_voxels(image, INDEX)), expected)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("a.nii", lambda content: content[:-10]),
        ("a.nii.gz", lambda content: content[:40_000]),
        ("a.nii.gz", lambda content: content[:-4]),
        ("a.nii.gz", lambda content: content[:-8] + bytes(4) + content[-4:]),
        ("a.nii.gz", lambda content: content[:40_000] + bytes(20) + content[40_020:]),
    ],
)
def test_damage_names_the_file(tmp_path, name, damage):
    path = saved(tmp_path / name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name} is truncated or corrupt"):
        list(stream_voxels(nib.load(path), INDEX))
