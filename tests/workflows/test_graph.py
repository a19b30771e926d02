"""The table of steps, and the Nipype workflow that is read from it."""

import json
import types
from pathlib import Path
from typing import get_args, get_type_hints

import nipype
import pytest
from running import differing, edit, latentbold, read_tsv, visible

from latentbold.stages.table import STEPS
from latentbold.workflows import init_latentbold_wf
from latentbold.workflows.drawing import step_edges


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.function.__qualname__)
def test_a_step_takes_what_its_row_gives_it_from_the_rows_above(step):
    def product(hint):
        while isinstance(hint, types.UnionType | types.GenericAlias):
            hint = get_args(hint)[0]
        return hint

    hints = get_type_hints(step.function)
    assert {name: product(hints[name]) for name in step.needs} == dict(step.needs)
    above = {other.makes for other in STEPS[: STEPS.index(step)]}
    assert {*step.needs.values(), *step.after} <= above


def own_analysis(maps, values):
    import nibabel as nib
    import pandas as pd

    return [nib.load(path).shape for path in maps], len(pd.read_csv(values, sep="\t"))


def test_a_lab_connects_its_own_node_and_gets_the_same_results(study, tmp_path):
    ours = init_latentbold_wf(study / "bids", tmp_path / "out", report=False)
    assert not (tmp_path / "out").exists()
    function = nipype.Function(["maps", "values"], ["shapes", "rows"], own_analysis)
    theirs, lab = nipype.Node(function, "theirs"), nipype.Workflow("lab", str(tmp_path / "work"))
    links = [("outputnode.contrast_maps", "maps"), ("outputnode.roi_values", "values")]
    lab.connect([(ours, theirs, links)])
    graph = lab.run()
    nodes = {node.name: node for node in graph}
    found = nodes["theirs"].result.outputs
    assert len(found.shapes) == 6 * 2 and found.rows == len(read_tsv(study / "out/roi_values.tsv"))
    assert not differing(tmp_path / "out", study / "out")

    drawn = set()
    for source, target, edge in graph.edges(data=True):
        for output, _ in edge["connect"]:
            if output == "records":
                continue
            files = getattr(source.result.outputs, output)
            assert all(Path(f).is_file() for f in (files if isinstance(files, list) else [files]))
            if target.name != "theirs":
                drawn.add((source.interface.task.step.title, target.interface.task.step.title))
    assert len(drawn) > 15 and drawn <= {(first, second) for first, second, _ in step_edges()}


def test_a_failure_under_another_plugin_is_told_as_under_ours(bids, tmp_path):
    edit(bids / "code/latentbold.toml", '["rpe"]', '{ rpe = "rep" }')
    words = bids, tmp_path / "out", "group", "--plugin"
    assert "no column 'rep'" in latentbold(*words, "Linear", status=2).stderr
    assert "Did you mean 'SLURM'" in latentbold(*words, "slurn", status=2).stderr
    assert "Available: Linear" in latentbold(*words, "SLURMGraph", status=2).stderr
    edit(bids / "code/latentbold.toml", '{ rpe = "rep" }', '["rpe"]')
    edit(bids / "code/latentbold.toml", "smoothing_fwhm = 6", "max_vif = 1")  # only a step finds it
    assert "over max_vif" in latentbold(*words, "Linear", status=2).stderr


def test_a_labs_workflow_that_fails_keeps_the_finished_results(bids, out, study, tmp_path):
    edit(bids / "code/latentbold.toml", "smoothing_fwhm = 6", "high_pass_seconds = 99\nmax_vif = 1")
    workflow = init_latentbold_wf(bids, out, report=False)
    workflow.base_dir = str(tmp_path / "work")
    workflow.config["execution"] = {"crashdump_dir": workflow.base_dir}
    with pytest.raises(RuntimeError, match="over max_vif"):
        workflow.run()
    assert not differing(out, study / "out")


def test_a_labs_node_gets_the_published_files_of_a_rerun(bids, out, tmp_path):
    edit(bids / "code/latentbold.toml", "smoothing_fwhm = 6", "smoothing_fwhm = 8")
    workflow = init_latentbold_wf(bids, out, report=False)
    workflow.base_dir = str(tmp_path / "work")
    (last,) = (node for node in workflow.run() if node.name == "publish")
    maps = [Path(name) for name in last.result.outputs.contrast_maps]
    assert all(path.parents[1] == out and path.is_file() for path in maps) and len(maps) == 12
    assert json.loads(visible(out)["dataset_description.json"])["Finished"]
