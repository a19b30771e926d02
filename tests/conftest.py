import os
from pathlib import Path

import pytest

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


def pytest_collection_modifyitems(items):
    """Start the long tutorials first, so that no process is left alone with one at the end."""
    items.sort(key=lambda item: not item.name.endswith("_tutorial"))


@pytest.fixture(scope="session")
def reference():
    """The folder of other programs' results on simulated inputs."""
    return Path(__file__).with_name("reference")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which may not be redistributed."""
    default = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("LATENTBOLD_SHARED", default))
    if not (folder / "data").is_dir():
        pytest.skip(f"no real data in {folder}; set LATENTBOLD_SHARED to their folder")
    return folder
