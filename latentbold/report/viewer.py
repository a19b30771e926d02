"""Pack maps for the page's slice viewer."""

import base64
import gzip
from typing import Any

import nibabel as nib
import numpy as np

from latentbold.report.blocks import Viewer
from latentbold.report.brains import read_beyond, template

LEVELS = 127


def viewer_data(block: Viewer) -> dict[str, Any]:
    """Return what `viewer.js` draws: volumes as bytes, with the matrices that place them."""
    maps = []
    for title, path in block.maps.items():
        volume, grid = read_beyond(path, block.floor)
        maps.append({"title": title, **_pack(volume, grid.affine)})
    return {"maps": maps, "background": _pack(*template()) if block.mni else None}


def _pack(volume: np.ndarray, affine: np.ndarray) -> dict[str, Any]:
    size = np.abs(volume)
    top = float(size.max()) or 1.0
    steps = np.sign(volume) * np.maximum(1, np.rint(size / top * LEVELS))
    corners = nib.affines.apply_affine(affine, [(-0.5,) * 3, np.array(volume.shape) - 0.5])
    peak = nib.affines.apply_affine(affine, np.unravel_index(size.argmax(), volume.shape))
    packed = gzip.compress(steps.astype(np.int8).tobytes(), compresslevel=4, mtime=0)
    return {
        "shape": volume.shape,
        "toVoxel": np.linalg.inv(affine)[:3].tolist(),
        "bounds": np.sort(corners, axis=0).T.tolist(),
        "peak": peak.tolist(),
        "top": top,
        "data": base64.b64encode(packed).decode(),
    }
