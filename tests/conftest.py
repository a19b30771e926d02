import os
from pathlib import Path

import pytest

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference numbers, which may not be redistributed."""
    default = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("LATENTBOLD_SHARED", default))
    if not (folder / "reference").is_dir():
        pytest.skip(f"no reference data in {folder}; set LATENTBOLD_SHARED to their folder")
    return folder
