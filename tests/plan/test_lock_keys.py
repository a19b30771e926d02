"""Every key of the plan, both ways: what decides a verdict demotes it, and nothing else does."""

import copy
import json

import pytest
import tomlkit

from latentbold.plan import deviations, load_plan, reference
from latentbold.plan.load import override
from latentbold.plan.lock import freeze

SPHERE = {"spheres": [[0, 0, 0]], "radius": 5}
EVENT = {"modulators": ["rpe"], "parts": [{"onset": "onset"}]}
PLAN = {
    "exclusions": {"run": {"high_motion": 0.2, "missed": 0.3}},
    "columns": {"outcome": "reward", "unused": "onset"},
    "behavior": {"rl": {"model": "rescorla_wagner"}, "other": {"model": "pearce_hall"}},
    "parameter_test": {"t": {"fit": "other", "by": "arm"}},
    "summary": {"s": {"value": "correct"}},
    "glm": {
        "m": {
            "behavior": "rl",
            "events": {"e": EVENT},
            "contrasts": {"c": "e_x_rpe", "d": "e"},
            "hrf": "spm",
        },
        "n": {"events": {"e": {}}, "contrasts": {"d": "e"}},
    },
    "roi": {"r": {"image": "a.nii"}, "ball": SPHERE},
    "group": {"g": {"covariates": ["s", "arm"], "effect": "arm"}, "h": {}},
    "hypothesis": {"contrast": "m.c", "roi": "r", "sign": "positive", "group": "g"},
    "conjunction": {"j": {"of": ["m.c", "m.d"]}},
    "model_selection": {"w": {"glms": ["m", "n"]}},
}
WITH_FIR = {"glm.m.hrf": "fir", "glm.m.contrasts": {"c": "e_x_rpe_delay_0", "d": "e_delay_0"}}
AS_SPHERE = {"hypothesis.roi": "ball"}
# By place, each key's new value, or its new value and keys to set before locking.
DECIDE = {
    "": {"seed": 1},
    "columns": {"outcome": "reward / 2"},
    "data": {
        **{"task": "t", "space": "T1w", "session": "1", "filter": {"acq": "a"}},
        **{"order": ["dir-AP"], "exclude": "sub-01", "trial": "trial"},
    },
    "exclusions": {
        "min_runs": 2,
        "fd_threshold": 0.3,
        "behavior": "other",
        "participant": {"max_fd": 3},
    },
    "exclusions.run": {"mean_fd": 1, "max_fd": 1, "high_motion": 0.1, "missed": 0.1},
    "behavior.rl": {
        **{"model": "model_free", "file": "m.py", "method": "pooled", "prior_by": "arm"},
        **{"where": {"a": 1}, "missing": {"choice": 0}, "recode": {"choice": {"a": 1}}},
        **{"options": [1, 2], "reset": "run", "set": {"initial_value": 0}, "free": "initial_value"},
        **{"split": {"alpha": "a"}, "columns": {"choice": {"column": "key"}}},
    },
    "summary.s": {"value": "x", "where": {"a": 1}, "minus": {"a": 2}, "by": "a"},
    "first_level": {"smoothing_fwhm": 4},
    "glm.m": {
        **{"hrf": "glover", "high_pass_seconds": 100, "confounds": "csf", "censor_fd": 1},
        **{"runs": "concatenate", "zscore": True, "orthogonalize": True, "late_events": "drop"},
        **{"noise_model": "ar1", "smoothing_fwhm": 4, "scaling": "none", "combine": "equal"},
        **{"behavior": "other", "optional_contrasts": "c", "contrasts.c": "2 * e_x_rpe"},
        "fir_delays": ([0, 1], WITH_FIR | {"glm.m.fir_delays": [0]}),
    },
    "glm.m.events.e": {
        **{"where": {"a": 1}, "onset": "a", "duration": 1, "modulators": ["rpe", "a"]},
        **{"center": False, "amplitude": "a", "parts": [{"duration": 2}]},
    },
    "roi.r": {
        **{"image": "b.nii", "labels": [2], "threshold": 0.5},
        "selected_by": {"contrast": "m.d", "sample": "b.nii"},
    },
    "roi.ball": {"spheres": ([[1, 0, 0]], AS_SPHERE), "radius": (6, AS_SPHERE)},
    "roi_tests": {
        **{"mixed_effects": False, "pool_variances": True},
        "permutations": (99, {"hypothesis.test": "permutation"}),
    },
    "group.g": {
        **{"where": {"a": 1}, "covariates": "arm", "uncentered": "s", "categorical": "arm"},
        **{"effect": "s", "variance_by": "none", "studies": ("old", {"studies.old": "old"})},
    },
    "group.h": {
        "design": ({"intercept": "1", "a": "age"}, {"hypothesis.group": "h"}),
    },
    "hypothesis": {
        **{"contrast": "m.d", "roi": "ball", "sign": "negative", "level": 0.1, "group": "h"},
        **{
            "test": "permutation",
            "family": "f",
            "rivals": ([], {"hypothesis.rivals": "a"}),
            "equivalence": (2, {"hypothesis.equivalence": 1}),
        },
    },
}
DO_NOT = {
    "": {"format": 1, "studies": {"old": "old"}, "replication": {"group": {"x": {}}}},
    "columns": {"unused": "duration"},
    "exclusions": {"fd_threshold": (0.3, {"exclusions.run": {}})},
    "behavior.rl": {"payoffs": {"1": "unused"}, "prior_by": "none"},
    "behavior.other": {"method": "pooled"},
    "behavior_checks": {
        **dict.fromkeys(["cross_validation", "recovery", "confusion", "predictive"], True),
        **{"studies": 2, "simulations": 50, "signature": "bandit", "study_tests": "bandit"},
        **{"held_out": "trials", "conditions": "a"},
    },
    "summary.s": {"against": 0.5},
    "glm.m": {"max_vif": 9, "sweep": {"alpha": [0.1]}, "contrasts.d": "-e"},
    "glm.m.events.e": {"optional": True},
    "glm.n": {"smoothing_fwhm": 4},
    "roi.ball": {"radius": 6},
    "roi_tests": {"contrasts": "m.c", "holm": True, "equivalence": 1, "permutations": 99},
    "group.g": {
        **{"correction": "tfce", "tail": "positive", "cluster_p": 0.01, "level": 0.01},
        **{"min_voxels": 5, "permutations": 99, "acf": "gaussian", "contrasts": "m.c"},
        **{"mask": "ball", "atlas": {"image": "a.nii", "names": "b.nii"}},
        **{"mixed_effects": False, "min_coverage": 1, "variance_by": "arm"},
    },
    "group.h": {"paired": ["m.c", "m.d"]},
    "conjunction.j": {"of": ["m.c", "n.d"], "null": "global", "p": 0.01, "overlap": {"a": "a.nii"}},
    "model_selection.w": {"glms": ["n", "m"]},
    "hypothesis": {
        "name": "H1",
        "rivals": "a",
        "earlier": {"mean": 1, "low": 0, "high": 2, "n": 9},
    },
}

# The same for the plan's parameter test, which is of the fit `other`.
WITHOUT_BY = {"parameter_test.t": {"fit": "other", "between": ["kappa", "eta"]}}
DECIDE_A_TEST = {
    "": {"seed": 1, "data": {"exclude": "sub-01"}, "columns.outcome": "reward / 2"},
    "behavior.other": {"reset": "run"},
    "parameter_test.t": {
        **{"fit": "rl", "by": "age", "parameters": "eta", "covariates": "age", "where": {"a": 1}},
        **{"sign": "positive", "level": 0.1, "between": (["eta", "kappa"], WITHOUT_BY)},
        **{"levels": ["b", "a"], "categorical": "arm"},
        "against": ({"eta": 0.2}, {"parameter_test.t": {"fit": "other", "against": {"eta": 0.1}}}),
    },
}
DO_NOT_A_TEST = {
    "": {"behavior.rl.reset": "run", "exclusions.min_runs": 2, "columns.unused": "duration"},
    "parameter_test": {"added": {"fit": "rl", "by": "age"}},
}


def cases(table):
    return [(f"{place}.{key}".lstrip("."), v) for place in table for key, v in table[place].items()]


def compared(folder, key, value):
    value, before = value if isinstance(value, tuple) else (value, {})
    for name in ("a.nii", "b.nii", "m.py"):
        (folder / name).write_text(f"{name[0]} = 1")
    (folder / "old").mkdir()
    path, keys = folder / "plan.toml", override(copy.deepcopy(PLAN), copy.deepcopy(before))
    if not key.startswith("model_selection"):
        del keys["model_selection"]  # its GLMs would have to change together
    path.write_text(tomlkit.dumps(keys))
    lock = freeze(load_plan(path), folder, dict.fromkeys(["rl", "other"], ["choice", "outcome"]))
    path.with_suffix(".lock").write_text(json.dumps(lock))
    path.write_text(tomlkit.dumps(override(keys, {key: value})))
    return deviations.compare(load_plan(path), {})


@pytest.mark.parametrize(("key", "value"), cases(DECIDE), ids=dict(cases(DECIDE)).keys())
def test_a_key_that_decides_the_verdict_demotes_it(tmp_path, key, value):
    assert compared(tmp_path, key, value).statuses[0] == "exploratory"


@pytest.mark.parametrize(("key", "value"), cases(DO_NOT), ids=dict(cases(DO_NOT)).keys())
def test_any_other_leaves_it_confirmatory(tmp_path, key, value):
    assert compared(tmp_path, key, value).statuses[0] == "confirmatory"


@pytest.mark.parametrize(("key", "value"), cases(DECIDE_A_TEST) + cases(DO_NOT_A_TEST))
def test_a_parameter_test_is_demoted_by_its_own_keys_and_its_fits(tmp_path, key, value):
    found, decides = compared(tmp_path, key, value), key in dict(cases(DECIDE_A_TEST))
    assert found.parameter_tests["t"] == ("exploratory" if decides else "confirmatory")
    assert any("parameter_test.t" in each.demotes for each in found.deviations) == decides


def test_no_key_is_left_untried():
    tried = json.dumps([cases(DECIDE), cases(DO_NOT), cases(DECIDE_A_TEST)]).replace(".", '"')
    schema = reference.json_schema()
    keys = {key for table in [schema, *schema["$defs"].values()] for key in table["properties"]}
    assert {key for key in keys if f'"{key}"' not in tried} <= {"min", "max", "not"}
