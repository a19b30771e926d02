"""The simulated brain: a grid in MNI space, its mask, and regions on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import nibabel as nib
import numpy as np
from nilearn import datasets
from scipy.ndimage import map_coordinates

# The box, in mm, in which fMRIPrep writes MNI152NLin2009cAsym, and one just around the brain.
FULL_BOX = ((-96.0, -132.0, -78.0), (96.5, 96.0, 114.5))
TIGHT_BOX = ((-75.0, -110.0, -70.0), (75.0, 75.0, 85.0))
CORE_MM, EDGE_MM = 9.0, 15.0


@dataclass(frozen=True)
class Brain:
    """A grid and the share of each voxel that is brain and grey matter."""

    affine: np.ndarray
    millimetres: np.ndarray
    mask: np.ndarray
    grey: np.ndarray

    @classmethod
    def of(cls, voxel_mm: float, full_box: bool) -> "Brain":
        """Sample nilearn's MNI152 template at this voxel size."""
        low, high = np.array(FULL_BOX if full_box else TIGHT_BOX)
        shape = ((high - low) // voxel_mm).astype(int) + 1
        affine = nib.affines.from_matvec(np.eye(3) * voxel_mm, low)
        millimetres = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))

        def sampled(image: nib.Nifti1Image) -> np.ndarray:
            voxels = nib.affines.apply_affine(np.linalg.inv(image.affine), millimetres)
            return map_coordinates(image.get_fdata(), np.moveaxis(voxels, -1, 0), order=1)

        mask = sampled(datasets.load_mni152_template()) > 0.2
        return cls(affine, millimetres, mask, sampled(datasets.load_mni152_gm_template()))

    def distance(self, centres: Sequence[Sequence[float]]) -> np.ndarray:
        """Return each voxel's distance, in mm, from the nearest centre."""
        return np.min([np.linalg.norm(self.millimetres - c, axis=-1) for c in centres], axis=0)

    def blob(self, centres: Sequence[Sequence[float]]) -> np.ndarray:
        """Return a pattern that is 1 near the centres and falls smoothly to 0."""
        fall = np.clip((self.distance(centres) - CORE_MM) / (EDGE_MM - CORE_MM), 0, 1)
        return (1 + np.cos(np.pi * fall)) / 2 * self.mask

    def image(self, volume: np.ndarray) -> nib.Nifti1Image:
        """Wrap a volume, or volumes, as an image."""
        image = nib.Nifti1Image(volume, self.affine)
        image.header.set_xyzt_units("mm", "sec")
        return image
