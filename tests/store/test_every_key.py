"""Change each key of the plan in turn: a rerun must give the files of a fresh run."""

import copy
import shutil

import pytest
from running import differing, visible
from store.tiny import PLAN, write_plan, write_study

import latentbold
from latentbold.plan import load_plan
from latentbold.plan.load import override
from latentbold.plan.schema import Plan

MODEL = """
from latentbold.behavior import Choice, Number, Rate, State, model

@model(parameters={"alpha": Rate()}, inputs={"choice": Choice(), "outcome": Number()},
       state={"value": State()}, latents=["rpe"], reset="block")
def mine(p, trial, state, out):
    out.rpe = trial.outcome - state.value
    state.value += p.alpha * out.rpe
    return 0.3 + 0.4 * p.alpha if trial.choice else 0.7 - 0.4 * p.alpha
"""
LEVELS = {"left": list(range(100, 105)), "right": list(range(105, 114))}
OTHER_GLM = {"noise_model": "ols", "events": {"e": {}}, "contrasts": {"d": "e"}}


class Idle(dict):
    """An edit that changes no result in this study, or none but the pages."""


def each(place, **keys):
    """Make an edit of each key of one table."""
    return [{f"{place}.{key}": value} for key, value in keys.items()]


# Each walk starts from PLAN. Its edits add up, and each is one key unless several must go together.
WALKS = {
    "data": [
        Idle({"format": 1, "data.task": "t", "data.space": "MNI", "data.filter": {"run": "1"}}),
        {"seed": 1},
        *each("data", trial="number", order=["ses-2", "ses-1"], exclude="sub-04_ses-2"),
        {"exclusions.run.mean_fd": 0.15},
        {"exclusions.run": {"max_fd": 0.55}},
        {"exclusions.run": {"high_motion": 0.1}, "exclusions.fd_threshold": 0.3},
        {"exclusions.fd_threshold": 0.35},
        {"exclusions.min_runs": 2},
        {"exclusions": {"participant": {"mean_fd": 0.13}}},
        {"exclusions": {"run": {"missed": 0.3}}, "columns.missed": "(points == 0) * half"},
        {"exclusions.behavior": "rl"},
        {"data": {"session": "1"}},
        {"columns.outcome": "points / 5"},
    ],
    "behavior": [
        {"behavior.rl.method": "individual"},
        {"behavior.rl.method": "hierarchical"},
        {"behavior.rl.prior_by": "site"},
        {"behavior.rl": {"model": "rescorla_wagner", "method": "pooled", "reset": "half"}},
        *each("behavior.rl", set={"beta": 2}, free="initial_value", split={"alpha": "half"}),
        {"behavior.rl.where": {"number": {"min": 101}}},
        {"behavior.rl.where": {"number": {"min": 101, "max": 112}}},
        {"behavior.rl.where": {"number": {"not": 105}}},
        {"behavior.rl.columns": {"choice": {"column": "key"}}},
        {"behavior.rl.columns.choice.where": {"half": 0}},
        {"behavior.rl.columns": {"outcome": "net gain"}, "columns.net_gain": "points - 3"},
        {"columns.net_gain": "points - 6"},
        {"behavior.rl.options": [0, 1, 2]},
        {"behavior.rl": {"model": "rescorla_wagner", "method": "pooled"}},
        {"behavior.rl.columns": {"choice": "number"}, "behavior.rl.recode": {"choice": LEVELS}},
        {"behavior.rl.recode.choice": {"left": [100], "right": list(range(101, 114))}},
        {"behavior.rl.recode": {}, "behavior.rl.columns": {}},
        {"behavior.rl.columns": {"outcome": "number"}, "behavior.rl.missing": {"outcome": 999}},
        {"behavior.rl": {"model": "mine", "file": "mine.py", "method": "pooled"}}
        | {"columns.block": "half"},
        {"columns.block": "number > 103"},
    ],
    "checks": [
        {"behavior_checks": {"recovery": True, "studies": 1}},
        {"behavior.rl.payoffs": {"0": "pay0", "1": "pay1"}},
        {"behavior_checks.studies": 2},
        {"behavior_checks": {"cross_validation": True, "simulations": 20, "studies": 1}},
        *each("behavior_checks", held_out="participants", predictive=True, simulations=21),
        {"behavior.other": {"model": "rescorla_wagner", "method": "pooled", "set": {"alpha": 1}}},
        {"glm.m.behavior": "other"},
        {"behavior_checks.confusion": True},
        {"behavior_checks": {}, "summary.s": {"value": "points"}},
        *each("summary.s", value="rl.rpe", against=0.5, where={"key": 1}, minus={"key": 0}),
        {"summary.s": {"value": "rl.rpe", "by": "half"}},
    ],
    "parameters": [
        {"behavior.rl": {"model": "delta_rule", "method": "pooled", "set": {"initial_value": 1}}}
        | {"behavior.rl.columns": {"prediction": "stake"}}
        | {"behavior_checks": {"predictive": True, "simulations": 20}},
        {"behavior_checks.conditions": "part", "columns.part": "half"},
        {"columns.part": "number > 103"},
        {"behavior_checks": {}, "parameter_test.t": {"fit": "rl", "by": "arm"}},
        {"parameter_test.t.levels": ["b", "a"]},
        Idle({"parameter_test.t.categorical": "arm"}),
        {"parameter_test.t": {"fit": "rl", "by": "dose"}},
        *each("parameter_test.t", by="age", parameters="noise", covariates="dose", sign="either"),
        {"parameter_test.t.level": 0.999},
        {"parameter_test.t.where": {"participant_id": {"not": "sub-02"}}},
        {"parameter_test.t": {"fit": "rl", "against": {"alpha": 0.5}}},
        {"behavior.rl.split": {"noise": "half"}},
        {"parameter_test.t": {"fit": "rl", "between": ["noise_0", "noise_1"]}},
    ],
    "design": [
        {"first_level.smoothing_fwhm": 4},
        {"glm.m.smoothing_fwhm": 0},
        *each("glm.m", hrf="glover", high_pass_seconds=40, confounds="csf", censor_fd=0.4),
        *each("glm.m", zscore=True, runs="concatenate", combine="equal", scaling="none"),
        *each("glm.m.events.e", modulators=["stake", "rpe"], center=False, amplitude="stake"),
        *each("glm.m.events.e", where={"number": {"min": 101}}, onset="later", duration=1),
        {"glm.m.orthogonalize": True},
        {"glm.m.contrasts.c": "2 * e_x_rpe"},
        Idle({"glm.m.optional_contrasts": "c", "glm.m.events.e.optional": True}),
        Idle({"glm.m.max_vif": 1e6, "glm.m.late_events": "drop"}),
        {"glm.m.events.e": {"modulators": "rpe", "parts": [{"where": {"half": 0}}]}},
        {"glm.m.events.e.parts": [{"where": {"half": 0}, "onset": "later"}]},
        {"glm.m.events.e.parts": [{"duration": 2}]},
        {"glm.m.events.e.parts": [{"duration": 2, "modulators": {"rpe": "stake"}}]},
        {"glm.m.events.e.parts": [], "glm.m.sweep": {"alpha": [0.5]}},
        {"glm.m.sweep": {}, "glm.m.noise_model": "ar1"},
        {"glm.m.hrf": "fir", "glm.m.fir_delays": [2], "glm.m.contrasts.c": "e_x_rpe_delay_2"},
        {"glm.m.fir_delays": [1, 2], "glm.m.noise_model": "ols"},
    ],
    "group": [
        *each("group.g", tail="positive", cluster_p=0.01, permutations=64, level=0.01),
        *each("group.g", min_voxels=50, mixed_effects=False, min_coverage=1, mask="r"),
        {"group.g": {"correction": "cluster_simulation", "permutations": 20, "cluster_p": 0.05}},
        *each("group.g", acf="gaussian", correction="fdr", atlas={"image": "a.nii"}),
        {"group.g.atlas.names": "names.tsv"},
        *each("group.g", covariates=["dose"], uncentered="dose"),
        {"group.g.uncentered": [], "group.g.categorical": "dose"},
        {"group.g.categorical": [], "group.g.covariates": "arm", "hypothesis.group": "g"},
        Idle({"behavior.rl.prior_by": "none"}),
        *each("group.g", effect="arm", variance_by="none"),
        {"group.g.variance_by": "arm"},
        {"roi_tests.pool_variances": True},
        {"group.g": {"correction": "fdr", "design": {"one": "1", "a": "age"}, "effect": "a"}},
        {"group.g.where": {"participant_id": {"not": "sub-02"}}},
        {"group.g": {"correction": "fdr", "studies": "old"}, "studies.old": "../../old/out"},
        {"glm.n": OTHER_GLM, "group.g": {"correction": "fdr"}},
        {"group.g.contrasts": "m.c"},
        {"group.h": {"correction": "fdr", "paired": ["m.c", "n.d"]}},
    ],
    "regions": [
        *each("roi.r", radius=5, spheres=[[6, 3, 3]]),
        {"roi.r": {"image": "a.nii"}},
        *each("roi.r", labels=[2], image="b.nii"),
        {"roi.r": {"image": "a.nii", "threshold": 2}},
        Idle({"roi.r.selected_by": {"contrast": "m.c", "sample": "../../old/out/sample.tsv"}}),
        Idle({"roi.r.selected_by.effect": "age"}),
        *each("roi_tests", holm=True, equivalence=1, mixed_effects=False, permutations=32),
        *each("hypothesis", sign="negative", level=0.1, test="permutation", family="f"),
        *each("hypothesis", equivalence=1, name="H1", rivals="stake"),
        {"hypothesis.earlier": {"mean": 1, "low": 0, "high": 2, "n": 9}},
        {"roi.s": {"image": "b.nii"}, "hypothesis.roi": "s"},
        {"glm.n": OTHER_GLM, "hypothesis.contrast": "n.d", "hypothesis.rivals": []},
        {"roi_tests.contrasts": "m.c"},
    ],
    "joint": [
        {"glm.n": OTHER_GLM, "conjunction.j": {"of": ["m.c", "n.d"]}, "group.g.covariates": "age"},
        *each("conjunction.j", p=0.6, mixed_effects=False, null="global", tail="negative"),
        *each("conjunction.j", overlap={"a": "a.nii"}, atlas={"image": "a.nii"}, min_voxels=30),
        {
            "conjunction.j.group": "g",
            "conjunction.j.min_voxels": 1,
            "conjunction.j.tail": "positive",
        },
        {"conjunction.j.atlas.names": "names.tsv"},
        Idle({"replication": {"group": {"x": {}}, "conjunction": {}}}),
        {"conjunction": {}, "model_selection.w": {"glms": ["m", "n"]}},
        *each("model_selection.w", mask="r", glms=["n", "m"]),
    ],
}
SIZES = {
    "data": (5, 2),
    "behavior": (5, 1),
    "parameters": (6, 1),
    "design": (3, 2),
    "group": (6, 1),
    "joint": (4, 1),
    "regions": (5, 1),
}
# These name a template, and need its own task.
ON_THE_TEMPLATES = [
    {"behavior_checks": {"predictive": True, "simulations": 20}},
    {"behavior_checks.signature": "dunne2016"},
    {"behavior_checks.study_tests": "dunne2016"},
]


def fit(bids, out, report):
    return latentbold.fit(bids, out, bids / "code/latentbold.toml", report=report)


def walk(edits, keys, folder, analyse):
    keys, out, before = copy.deepcopy(keys), folder / "out", None
    for edit in [{}, *edits]:
        keys = override(keys, copy.deepcopy(edit))
        write_plan(folder / "bids", keys)
        shutil.rmtree(folder / "fresh", ignore_errors=True)
        for each_out in (out, folder / "fresh"):
            assert analyse(folder / "bids", each_out, report=False).finished
        assert not differing(out, folder / "fresh"), edit
        found = visible(out) | {"dataset_description.json": None}
        assert (found == before) == isinstance(edit, Idle), edit
        before = found


@pytest.mark.parametrize("name", WALKS)
def test_a_rerun_equals_a_fresh_run(tmp_path, no_workers, name):
    bids = write_study(tmp_path, *SIZES.get(name, ()))
    (bids / "code/mine.py").write_text(MODEL)
    if name in ("group", "regions"):
        old = write_study(bids.parent / "old", seed=1)
        latentbold.run(old, old.parent / "out", report=False)
    walk(WALKS[name], PLAN, bids.parent, fit if name == "parameters" else latentbold.run)


def test_the_keys_that_name_a_template(tmp_path, no_workers):
    from latentbold.simulation.study import Simulation, simulate

    simulate(Simulation("dunne2016", participants=3, runs=1), tmp_path / "bids", 1)
    plan = load_plan(tmp_path / "bids/code/latentbold.toml")
    keys = plan.model_dump(
        mode="json", exclude_defaults=True, include={"data", "columns", "behavior"}
    )
    keys["behavior"] = {k: v | {"method": "pooled"} for k, v in list(keys["behavior"].items())[:1]}
    walk(ON_THE_TEMPLATES, keys, tmp_path, fit)


def test_no_key_is_left_untried():
    def keys_in(value, start=""):
        if isinstance(value, list):
            return {key for item in value for key in keys_in(item, start)}
        items = value.items() if isinstance(value, dict) else ()
        return {start, *(key for name, item in items for key in keys_in(item, f"{start}.{name}"))}

    def declared(schema, start):
        if "$ref" in schema:
            yield from declared(definitions[schema["$ref"].rpartition("/")[2]], start)
        for inner in [*schema.get("anyOf", []), schema.get("items")]:
            yield from declared(inner, start) if inner else ()
        if isinstance(schema.get("additionalProperties"), dict):
            yield from declared(schema["additionalProperties"], start)
        for name, inner in schema.get("properties", {}).items():
            yield start or name, name
            yield from declared(inner, start or name)

    schema = Plan.model_json_schema()
    definitions = schema["$defs"]
    edits = [edit for walk in [*WALKS.values(), ON_THE_TEMPLATES] for edit in walk]
    tried = {(key.split(".")[1], part) for key in keys_in(edits) if key for part in key.split(".")}
    tried |= {("first_level", name) for section, name in tried if section == "glm"}
    # Selections are alike in every section, and a replication's tables act only in a later plan.
    untried = {pair for pair in declared(schema, "") if pair[0] != "replication"} - tried
    assert {name for _, name in untried} <= {"min", "max", "not", "missing"}, untried
