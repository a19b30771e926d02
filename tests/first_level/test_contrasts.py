import numpy as np
import pandas as pd
import pytest
from first_level.building import planted, response, trials

from latentbold.core.errors import InputError

PLAN = '[glm.m]\nevents = { win = {}, loss = {} }\ncontrasts.d = "win - loss"\n'


def add(study, *kinds, seed=0, **options):
    events = trials(kinds, seed=seed)
    return study.add(events, planted(events, win=3.0, loss=1.0), **options)


@pytest.mark.parametrize("runs", ["separate", "concatenate"])
def test_a_condition_absent_from_a_run_is_never_a_zero(study, runs):
    add(study, "win", "loss")
    add(study, "win", seed=1)
    study.fit(PLAN + f'contrasts.loss = "loss"\nruns = "{runs}"')
    assert [study.effect("d"), study.effect("loss")] == pytest.approx([2, 1], rel=0.03)
    assert "run-2 (GLM m): there is no trial of the event 'loss'" in study.notes()
    assert ("run-2 (GLM m): adds nothing to the contrast(s) d" in study.notes()) == (
        runs == "separate"
    )


def test_a_condition_in_no_run_lists_those_there_are(study):
    add(study, "win", "lost")
    with pytest.raises(InputError, match="needs 'loss'.*Available: trial_type: lost, win"):
        study.check(PLAN)


def test_an_event_may_be_absent_for_someone_but_not_for_everyone(study):
    plan = PLAN.replace("loss = {}", 'loss = {}, slip.where.trial_type = ["slip", "trip"]')
    add(study, "win", "loss")
    add(study, "win", "loss", "slip", sub="02")
    with pytest.raises(InputError, match='events.slip: no row has trial_type = "trip"'):
        study.check(plan)
    assert study.check(plan.replace("slip.where", "slip.optional = true, slip.where"))
    add(study, "win", "loss", "trip", sub="03")
    assert study.check(plan, ["sub-01"]) == ["sub-01"]


def test_weights_follow_names_when_columns_differ_between_runs(study):
    for count in (3, 4):
        cosines = {
            f"cosine0{k}": np.cos(np.pi * (k + 1) * (np.arange(100) + 0.5) / 100)
            for k in range(count)
        }
        add(study, "win", "loss", seed=count, confounds=cosines)
    plan = PLAN.replace("win = {}", 'win.modulators = ["value"]').replace("win - loss", "loss")
    study.fit(plan + 'hrf = "spm + derivative"\nconfounds = ["cosine*"]')
    assert study.effect("d") == pytest.approx(1, rel=0.03)
    assert "loss_derivative" in study.design() and "drift_1" not in study.design()
    assert "cosines model the drift, so no high-pass was added" in study.notes()


@pytest.mark.parametrize("runs", ["separate", "concatenate"])
def test_awkward_names_each_get_their_own_effect(study, runs):
    names = ["big win", "go/left", "no-go", "2", "../x", "=1+1", "loss_small", "loss_large"]
    effects = {name: index + 1.0 for index, name in enumerate(names)}
    for seed in range(2):
        events = trials(names, n=24, seed=seed)
        study.add(events, planted(events, **effects))
    lines = [f'events."{n}" = {{}}\ncontrasts.c{i} = "1 * `{n}`"' for i, n in enumerate(names)]
    study.fit("\n".join(["[glm.m]", f'runs = "{runs}"', *lines]))
    assert [study.effect(f"c{i}") for i in range(8)] == pytest.approx([*effects.values()], rel=0.03)


def test_events_need_no_trial_type(study):
    study.add(pd.DataFrame({"onset": [8, 14], "duration": [2, 1], "phase": ["choice", "outcome"]}))
    plan = '[glm.m]\ncontrasts.c = "choice"\n[glm.m.events.choice]\n'
    with pytest.raises(InputError, match="events.tsv: there is no column 'trial_type'.*phase"):
        study.check(plan)
    study.check(plan + 'where = { phase = "choice" }')
    np.testing.assert_allclose(study.design()["choice"], response([8], 1, 2), atol=3e-4)


def test_halves_of_the_task_are_contrasted_across_runs(study):
    for seed, effect in enumerate([1.0, 1.0, 2.5, 2.5]):
        events = trials(["win"], seed=seed)
        study.add(events, planted(events, win=effect))
    study.fit(
        '[glm.m]\ncontrasts.d = "late - early"\n'
        "events = { early.where.run.max = 2, late.where.run.min = 3 }"
    )
    assert study.effect("d") == pytest.approx(1.5, rel=0.02)
    assert study.table("vif.tsv").query("kind == 'contrast'")["vif"].item() < 1.2


def test_f_contrasts_and_contrasts_of_confounds(study):
    motion = np.sin(np.arange(100.0))
    study.add(trials(), 0.7 * motion, {"trans_x": motion})
    study.fit(
        PLAN + 'confounds = ["trans_?"]\ncontrasts.x = "trans_x"\n'
        'contrasts.one = ["win - loss"]\ncontrasts.all = ["win", "trans_x"]'
    )
    assert study.effect("x") == pytest.approx(0.7, rel=0.01)
    np.testing.assert_allclose(study.map("one", "F"), study.map("d", "t") ** 2, rtol=1e-4)
    assert study.map("all", "z").min() > 10
    assert list(study.table("contrast_maps.tsv")["contrast"]) == ["m.d", "m.x"]


def test_twins_cannot_be_estimated_and_are_named(study):
    add(study, "win", "loss")
    with pytest.raises(InputError, match="'d' cannot be estimated.*win, twin"):
        study.check(PLAN.replace("loss = {}", 'loss = {}, twin.where.trial_type = "win"'))


def test_max_vif_stops_the_run_and_names_the_culprit(study):
    add(study, "win", "loss")
    press = 'loss = {}, press = { where.trial_type = "win", onset = "later" }'
    plan = 'columns.later = "onset + 0.4"\n' + PLAN.replace("loss = {}", press)
    with pytest.raises(InputError, match="regressor 'press' has a VIF of .* because of win"):
        study.check(plan + "max_vif = 10")
    design = study.design()
    expected = np.linalg.inv(design.drop(columns="constant").corr())[0, 0]
    assert study.table("vif.tsv")["vif"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('contrasts.e = "wim"', "contrasts.e.*no regressor 'wim'. Did you mean 'win'"),
        ('hrf = "fir"', "fir_delays"),
        (f'hrf = "fir"\nfir_delays = {list(range(1001))}', "limit of 2,000"),
        ("high_pass_seconds = 0.008", "not a rate"),
        ("sweep.alpha = [0.1]", "needs a fit"),
        (
            '[glm.n]\nevents.win = {}\nsmoothing_fwhm = 4\n[model_selection.s]\nglms = ["m", "n"]',
            "differ in smoothing",
        ),
    ],
)
def test_faults_of_the_plan_need_no_data(study, keys, message):
    study.bids.mkdir()
    with pytest.raises(InputError, match=message):
        study.check(PLAN + keys)
