import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from running import visible

from latentbold.core.errors import InputError
from latentbold.glm.settings import Estimation
from latentbold.regressors.exclusions import BrokenRule
from latentbold.store.designs import Screening
from latentbold.store.folder import Store
from latentbold.store.products import Tables
from latentbold.store.publish import Publication


def write(root, files, key="step", store=None, **inputs):
    """Make a product as a new process would, and say whether there was work to do."""

    def compute(work, **_):
        return Tables(files={name: work.file(name, content) for name, content in files.items()})

    store = store or Store(root)
    store.make(Tables.key(key), compute, **inputs)
    return store.changed


def test_reuse_goes_by_content_and_never_by_time(tmp_path):
    source, out = tmp_path / "image", tmp_path / "out"
    source.write_bytes(bytes(2**20))
    assert write(out, {"a": "1"}, source=source)
    os.utime(source, (1, 1))
    assert not write(out, {"a": "1"}, source=source)
    source.write_bytes(bytes(2**20 - 1) + b"x")
    os.utime(source, (1, 1))
    assert write(out, {"a": "2"}, source=source)
    assert not write(out, {"a": "2"}, source=source.rename(tmp_path / "moved"))


def test_a_large_input_is_not_read_again(tmp_path, monkeypatch):
    source = tmp_path / "image"
    source.write_bytes(bytes(2**20))
    write(tmp_path / "out", {}, source=source)
    monkeypatch.delattr(hashlib, "file_digest")
    assert not write(tmp_path / "out", {}, source=source)


def test_a_failed_step_leaves_the_old_outputs(tmp_path):
    write(tmp_path, {"a": "old"}, value=1)

    def fail(work, value):
        work.file("a", "new")
        raise KeyError

    with pytest.raises(KeyError):
        Store(tmp_path).make(Tables.key("step"), fail, value=2)
    assert (tmp_path / "a").read_text() == "old" and not write(tmp_path, {}, value=1)


def test_outputs_are_restored_and_users_work_is_kept(tmp_path):
    write(tmp_path, {"a": "ours", "b": "ours", "c": "ours"})
    (tmp_path / "a").write_text("my edits")
    (tmp_path / "b").unlink()
    assert write(tmp_path, {"a": "ours", "b": "ours"})
    assert [path.read_text() for path in sorted(tmp_path.glob("[abc]*"))] == [
        "ours",
        "my edits",
        "ours",
    ]
    (tmp_path / "mine").write_text("mine")
    with pytest.raises(InputError, match="not written by latentbold"):
        write(tmp_path, {"mine": "ours"}, key="other")
    assert (tmp_path / "mine").read_text() == "mine"


def test_a_renamed_step_takes_over_its_files(tmp_path):
    write(tmp_path, {"a": "1", "b": "1"}, key="old name")
    write(tmp_path, {"a": "2"}, key="new name")
    assert [path.read_text() for path in sorted(tmp_path.glob("[ab]*"))] == ["2", "1"]
    Store(tmp_path).retire(Tables.key("old name"))
    assert [path.read_text() for path in tmp_path.glob("[ab]*")] == ["2"]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_draft_borrows_what_holds_and_changes_nothing(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(Path, "symlink_to", refuse)
    write(tmp_path, {"a": "old"}, key="a", value=1)
    write(tmp_path, {"b": "old"}, key="b", value=1)
    store = Store(tmp_path, draft=True)
    assert not write(tmp_path, {}, key="a", store=store, value=1)
    assert write(tmp_path, {"b": "new"}, key="b", store=store, value=2)
    assert [(store.root / name).read_text() for name in "ab"] == ["old", "new"]
    assert visible(tmp_path) == {"a": b"old", "b": b"old"}
    marks = []
    Publication(store, None).carry_out(lambda: marks.append(visible(tmp_path)))
    assert marks == [{"a": b"old", "b": b"old"}] and visible(tmp_path) == {"a": b"old", "b": b"new"}


def test_users_files_stop_a_publication_before_it_changes_anything(tmp_path):
    write(tmp_path, {"a": "old"}, key="a", value=1)
    store = Store(tmp_path, draft=True)
    for name in "abc":
        write(tmp_path, {name: "new"}, key=name, store=store, value=2)
    for name in "bc":
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="/b, .*/c were not written by latentbold"):
        Publication(store, None).carry_out(pytest.fail)
    assert visible(tmp_path) == {"a": b"old", "b": b"mine", "c": b"mine"}


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x"])
def test_nothing_is_written_outside(tmp_path, name):
    with pytest.raises(ValueError, match="inside the output folder"):
        write(tmp_path / "out", {name: "x"})


def test_every_field_of_an_input_counts_unless_it_is_marked(tmp_path):
    @dataclass
    class Inputs:
        settings: Estimation
        reader: object = field(compare=False)

    assert write(tmp_path, {}, inputs=Inputs(Estimation(), print))
    assert not write(tmp_path, {}, inputs=Inputs(Estimation(), repr))
    assert write(tmp_path, {}, inputs=Inputs(Estimation(combine="equal"), repr))


def test_a_product_comes_back_typed_from_a_folder_that_has_moved(tmp_path):
    def compute(work):
        broken = [BrokenRule(None, "max_fd", float("inf"), 3.0)]
        return Screening(kept=[], broken=broken, motion=work.file("sub-01/motion.tsv", "x"))

    made = Store(tmp_path / "first").make(Screening.key("", "sub-01"), compute)
    moved = Store((tmp_path / "first").rename(tmp_path / "second"))
    found = moved.make(Screening.key("", "sub-01"), compute)
    assert not moved.changed and found.broken[0].value == made.broken[0].value
    assert found.motion == tmp_path / "second/sub-01/motion.tsv"
