import shutil

import pytest
from store.tiny import in_this_process, write_study

import latentbold
from latentbold.workflows import run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A tiny study in `bids`, and its finished results, with a report, in `out`."""
    folder = tmp_path_factory.mktemp("tiny")
    latentbold.run(write_study(folder, participants=4), folder / "out", nprocs=1)
    return folder


@pytest.fixture
def bids(tiny, tmp_path):
    return shutil.copytree(tiny / "bids", tmp_path / "bids")


@pytest.fixture
def out(tiny, tmp_path):
    """A copy of the finished results."""
    return shutil.copytree(tiny / "out", tmp_path / "out")


@pytest.fixture
def no_workers(monkeypatch):
    monkeypatch.setattr(run, "_run", in_this_process)
