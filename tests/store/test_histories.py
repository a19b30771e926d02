"""Random histories of commands, edits of the plan and kills, in one OUT.

`python -m pytest tests/store/test_histories.py` tries the seeds below LATENTBOLD_HISTORIES.
"""

import json
import os
import random
import signal
from functools import cache, partial

import pytest
from running import latentbold, visible
from store import faults
from store.tiny import plan_with, write_plan, write_study

SOUND = [
    {},
    {"first_level.smoothing_fwhm": 6},
    {"columns.outcome": "points / 5", "glm.m.confounds": "csf"},
    {"data.exclude": "sub-04", "glm.m.contrasts": {"d": "e"}, "hypothesis.contrast": "m.d"},
]
FAULTY = [
    {"glm.m.confounds": "csf", "glm.m.max_vif": 1},
    {"glm.m.confounds": "csf", "group.g.covariates": "agee"},
]
LOOKING = [["check"], ["check", "--participant-label", "01"], ["export"]]
CHANGING = [["group"]] * 3 + [["participant"], ["participant", "--participant-label", "02"]]
CHANGING += [["participant", "--draft"]]


def results(out):
    return {name: data for name, data in visible(out).items() if not name.startswith("export/")}


def is_finished(files):
    return json.loads(files.get("dataset_description.json", "{}")).get("Finished", False)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    @cache
    def files(index):
        bids = write_study(tmp_path_factory.mktemp("fresh"), participants=4)
        write_plan(bids, plan_with(SOUND[index]))
        latentbold(bids, bids.parent / "out", "group", "--no-report")
        return results(bids.parent / "out")

    return files


@pytest.mark.parametrize("seed", range(int(os.environ.get("LATENTBOLD_HISTORIES", 2))))
def test_finished_means_fresh_and_failure_loses_nothing(tmp_path, fresh, seed):
    rng, bids, out = random.Random(seed), write_study(tmp_path, participants=4), tmp_path / "out"
    story, before, last_whole = [], {}, None
    for step in range(14):
        index = rng.randrange(len(SOUND) + (len(FAULTY) if 0 < step < 13 else 0))
        name, *flags = rng.choice(LOOKING + CHANGING) if 0 < step < 13 else ["group"]
        stop = None
        if step < 13 and rng.random() < 0.4:
            publishing = rng.random() < 0.6
            count = rng.randint(1, 150 if publishing else 400)
            stop = count, rng.choice([signal.SIGKILL, signal.SIGTERM]), publishing
        story.append((index, name, flags, stop))
        write_plan(bids, plan_with([*SOUND, *FAULTY][index]))
        looks = name in ("check", "export")
        words = [name, bids, out] if looks else [bids, out, name, "--no-report"]
        fault = stop and partial(faults.stop_at_change, *stop)
        status = latentbold(*words, *flags, before=fault, status=None).returncode
        after = results(out) if out.exists() else {}
        assert stop or index >= len(SOUND) or status == 0, story
        if name == "group" and status == 0:
            assert after == fresh(index), story
        elif is_finished(after) and after != before:  # killed once all was in place
            assert name == "group" and stop and after == fresh(index), story
        elif last_whole and (looks or status == 2 or "--draft" in flags):
            assert after == before, story
        elif last_whole and after != before:
            # Between two states, a file has gone only if the new plan does not make it.
            assert not is_finished(after), story
            wanted = fresh(index) if index < len(SOUND) else fresh(0)
            assert not (before.keys() - after.keys()) & wanted.keys(), story
        before, last_whole = after, after if is_finished(after) else last_whole
    assert is_finished(before) and not (out / ".draft").exists()
