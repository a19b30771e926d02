"""A change to our code or to a user's model redoes what it can affect, and nothing else."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from running import COMMAND, edit, latentbold, read_tsv
from store.tiny import PLAN, write_plan

import latentbold as package
from latentbold.store import code, folder

MODEL = '''
from enum import IntEnum
from latentbold.behavior import Choice, Number, Rate, model

class Size(IntEnum):
    STEP = 2

@model(parameters={"alpha": Rate()}, inputs={"choice": Choice(), "outcome": Number()},
       latents=["rpe"])
def mine(p, trial, state, out):
    """A first account."""
    out.rpe = trial.outcome * Size.STEP.value
    return 0.1 + 0.8 * p.alpha if trial.choice else 0.9 - 0.8 * p.alpha
'''


def test_an_upgrade_redoes_only_the_steps_whose_computation_changed(bids, out, tiny, tmp_path):
    source = tmp_path / "upgrade/latentbold"
    shutil.copytree(Path(package.__file__).parent, source)

    def redone():
        words = [*COMMAND, bids, out, "group", "--no-report", "--nprocs", "1"]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        done = subprocess.run(
            words, cwd=source.parent, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return set(re.findall(r"\] ([\w -]+?)(?: \(.*\))?: done", done.stderr)) - {
            "Clean-up",
            "Publish",
        }

    for path in (next(source.rglob("*.css")), source / "cli/main.py"):
        path.write_text(path.read_text() + "\n\n")
    edit(source / "core/version.py", '= "', '= "1')
    edit(source / "glm/fitting.py", "\n\n\n", "\n\ndef unused():\n    pass\n\n# Why.\n")
    edit(source / "behavior/estimation/likelihood.py", '"""', '"""Reworded. ')
    edit(source / "plan/schema.py", "    _path:", "    new_key: int = 0\n    _path:")
    assert redone() == set()
    edit(source / "group/clusters.py", "\nclass Neighbourhood:", "\nclass Neighbourhood(object):")
    assert redone() == {"Group tests"}
    edit(source / "glm/combine.py", '{"effect": effect,', '{"effect": 2 * effect,')
    assert {"First level", "Hypotheses"} <= (steps := redone()) and not steps & {
        "Behaviour",
        "Designs",
    }
    doubled, old = (read_tsv(each / "roi_values.tsv")["value"] for each in (out, tiny / "out"))
    assert list(doubled) == pytest.approx(list(2 * old), rel=1e-4)


def test_all_that_a_computation_runs_is_among_what_is_hashed(
    bids, tmp_path, no_workers, monkeypatch
):
    missed, seen, start = set(), set(), len(str(code.PACKAGE.parent)) + 1

    def make(store, inputs, compute, function, original=folder.Store._make):
        hashed = code.reachable(code.definition_of(function))

        def watch(frame, event, _):
            place = frame.f_code
            if event == "call" and place.co_filename.startswith(str(code.PACKAGE)):
                module = place.co_filename[start:-3].replace(os.sep, ".").removesuffix(".__init__")
                found = code.Definition(module, place.co_qualname.partition(".")[0])
                seen.add(found)
                if (
                    found not in hashed
                    and found.name[0] != "<"
                    and frame.f_back.f_code.co_name != "<module>"
                ):
                    missed.add(found)

        def watched(due):
            sys.setprofile(watch)
            try:
                return list(compute(due))
            finally:
                sys.setprofile(None)

        return original(store, inputs, watched, function)

    monkeypatch.setattr(folder.Store, "_make", make)
    other = {"events": {"e": {}}, "contrasts": {"d": "e"}, "noise_model": "ols"}
    more = {"glm": {"m": PLAN["glm"]["m"] | {"sweep": {"alpha": 0.5}}, "n": other}}
    more |= {"conjunction": {"j": {"of": ["m.c", "n.d"], "null": "global"}}}
    more |= {"model_selection": {"w": {"glms": ["m", "n"]}}, "summary": {"s": {"value": "rpe"}}}
    more |= {
        "behavior_checks": {"recovery": True, "predictive": True, "studies": 1, "simulations": 20}
    }
    write_plan(bids, PLAN | more)
    package.run(bids, tmp_path / "new", report=False)
    package.export(bids, tmp_path / "new")
    wiring = {("latentbold.store.folder", "Store"), ("latentbold.core.lazy", "exports")}
    assert len(seen) > 300 and missed - wiring == set()


def test_a_models_enumeration_and_docstring_count(bids, out):
    path = bids / "code/mine.py"
    path.write_text(MODEL)
    plan = {"columns": PLAN["columns"], "data": PLAN["data"]}
    write_plan(bids, plan | {"behavior": {"rl": {"model": "mine.py:mine", "method": "pooled"}}})
    words = "fit", bids, out.with_name("fitted"), "--plan", bids / "code/latentbold.toml"
    latentbold(*words)
    assert read_tsv(words[2] / "latents.tsv")["rpe"].max() == 2
    edit(path, "A first account", "A second account")
    assert "Behaviour: up to date" in latentbold(*words).stderr
    assert "A second account" in (words[2] / "methods.md").read_text()
    edit(path, "STEP = 2", "STEP = 3")
    latentbold(*words, "--no-report")
    assert read_tsv(words[2] / "latents.tsv")["rpe"].max() == 3
