import shutil

import pytest
from running import latentbold


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A small simulated study in `bids`, and in `out` the results of one undisturbed run."""
    folder = tmp_path_factory.mktemp("study")
    latentbold("simulate", "bandit", folder / "bids", "--participants", 6, "--runs", 1)
    latentbold(folder / "bids", folder / "out", "group", "--no-report", "--nprocs", 2)
    return folder


@pytest.fixture
def bids(study, tmp_path):
    return shutil.copytree(study / "bids", tmp_path / "bids")


@pytest.fixture
def out(study, tmp_path):
    """A copy of the finished results."""
    return shutil.copytree(study / "out", tmp_path / "out")
