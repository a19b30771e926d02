import json

import pytest
from running import latentbold

from latentbold.authoring.preregister import latents_of, lock
from latentbold.core.errors import InputError
from latentbold.plan import deviations, load_plan
from latentbold.plan.lock import freeze

PLAN = """
[columns]
outcome = "reward / 100"
speed = "1 / response_time"

[behavior.rl]
model = "rescorla_wagner"

[first_level]
smoothing_fwhm = 6

[glm.main]
behavior = "rl"
events.outcome = { modulators = ["rpe"] }
contrasts = { rpe = "outcome_x_rpe" }

[glm.plain]
events.cue = { modulators = ["speed"] }
contrasts = { cue = "cue" }

[roi]
ball = { spheres = [[9, 9, -8]], radius = 5 }
drawn = { image = "mask.nii" }

[[hypothesis]]
contrast = "main.rpe"
roi = "ball"
sign = "positive"

[[hypothesis]]
contrast = "plain.cue"
roi = "drawn"
sign = "negative"
"""
THROUGH = "[group.g]\ncovariates = 's'\neffect = 's'"
C, E = "confirmatory", "exploratory"


def compare(plan):
    return deviations.compare(plan, latents_of(plan))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "mask.nii").write_text("a mask")
    path = tmp_path / "plan.toml"
    path.write_text(PLAN)
    lock(load_plan(path), path)
    return path


@pytest.mark.parametrize(
    ("old", "new", "statuses", "key"),
    [
        ("smoothing_fwhm = 6", "# why\nhrf = 'spm'\nsmoothing_fwhm = 6.0", [C, C], None),
        ("fwhm = 6", "fwhm = 8", [E, E], "glm.main.smoothing_fwhm"),
        ("radius = 5", "radius = 6", [E, C], "roi.ball.radius"),
        ('"negative"', '"positive"', [C, E], "hypothesis.plain.cue in drawn.sign"),
        ('wagner"', 'wagner"\nmethod = "pooled"', [E, C], "behavior.rl.method"),
        ("/ 100", "/ 10", [E, C], "columns.outcome"),
        ("1 / response_time", "response_time", [C, E], "columns.speed"),
        ("[columns]", "[data]\nexclude = ['sub-03']\n[columns]", [E, E], "data.exclude"),
        ("[columns]", "seed = 1\n[columns]", [E, E], "seed"),
        ('rpe = "outcome_x_rpe"', 'rpe = "-outcome_x_rpe"', [E, C], "glm.main.contrasts.rpe"),
        (
            '{ cue = "cue"',
            '{ more = "cue_x_speed", cue = "cue"',
            [C, C],
            "glm.plain.contrasts.more",
        ),
        (
            "[roi]",
            "[glm.new]\nevents.a = {}\ncontrasts.a = 'a'\n[group.x]\n[roi]",
            [C, C],
            "glm.new",
        ),
        (
            "[first_level]",
            "[behavior.b]\nmodel = 'pearce_hall'\n[first_level]",
            [C, C],
            "behavior.b",
        ),
    ],
)
def test_only_what_a_hypothesis_rests_on_demotes_it(path, old, new, statuses, key):
    path.write_text(PLAN.replace(old, new))
    found = compare(load_plan(path))
    assert found.statuses == statuses
    by_key = {deviation.key: deviation for deviation in found.deviations}
    if key is None:
        assert not by_key
    else:
        assert bool(by_key[key].demotes) == (E in statuses)


def test_each_deviation_is_blamed_for_its_own_effects_alone(path):
    changed = PLAN.replace("fwhm = 6", "fwhm = 8").replace("[roi]", "[group.other]\n[roi]")
    path.write_text(changed.replace('wagner"', 'wagner"\nprior_by = "none"'))
    blamed = {d.key: len(d.demotes) for d in compare(load_plan(path)).deviations}
    assert blamed == {
        "first_level.smoothing_fwhm": 2,
        "glm.main.smoothing_fwhm": 1,
        "glm.plain.smoothing_fwhm": 1,
        "group.mean": 0,
        "group.other": 0,
    }


def test_an_added_hypothesis_is_exploratory_wherever_it_stands(path):
    added = '[[hypothesis]]\ncontrast = "main.rpe"\nroi = "drawn"\nsign = "positive"\n'
    path.write_text(PLAN.replace("[[hypothesis]]", added + "[[hypothesis]]", 1))
    assert compare(load_plan(path)).statuses == [E, C, C]


def test_files_count_by_content_and_the_folder_may_move(path, tmp_path_factory):
    moved = path.parent.rename(tmp_path_factory.mktemp("moved") / "here")
    assert compare(load_plan(moved / path.name)).statuses == [C, C]
    (moved / "mask.nii").write_text("another")
    found = compare(load_plan(moved / path.name))
    assert found.statuses == [C, E]
    assert [deviation.key for deviation in found.deviations] == ["roi.drawn.image"]


def test_a_model_file_is_frozen_with_the_files_that_it_imports(path):
    for name, text in {
        "mine": "from rules import rule",
        "rules": "import rates",
        "rates": "",
    }.items():
        path.with_name(f"{name}.py").write_text(text + "\n")
    path.write_text(PLAN.replace("rescorla_wagner", "mine.py:model"))
    path.with_suffix(".lock").write_text(json.dumps(freeze(load_plan(path), path.parent, {})))
    assert compare(load_plan(path)).statuses == [C, C]
    path.with_name("mine.py").write_text('"""My model."""\n\nfrom rules import (rule)  # why\n')
    assert compare(load_plan(path)).statuses == [C, C]
    path.with_name("rates.py").write_text("ALPHA = 0.3")
    assert compare(load_plan(path)).statuses == [E, C]


def test_an_edited_lock_is_refused(path):
    locked = path.with_suffix(".lock")
    locked.write_text(locked.read_text().replace('"radius": 5.0', '"radius": 6.0'))
    with pytest.raises(InputError, match="does not match its digest"):
        compare(load_plan(path))


def test_the_command_prints_the_digest_and_never_replaces_a_lock(path):
    digest = latentbold("lock", path).stdout.strip()
    prose = path.with_suffix(".preregistration.md").read_text()
    assert len(digest) == 64 and digest in prose and "main.rpe" in prose
    assert "outcome = reward / 100" in prose
    path.write_text(PLAN.replace("radius = 5", "radius = 6"))
    assert "already locks another version" in latentbold("lock", path, status=2).stderr
    assert compare(load_plan(path)).digest == digest


@pytest.mark.parametrize(
    ("added", "old", "new", "statuses"),
    [
        ("[summary.s]\nvalue = 'rl.rpe'\n" + THROUGH, 'wagner"', 'wagner"\nreset = "run"', [E, E]),
        ("[summary.s]\nvalue = 'reward'\n" + THROUGH, 'wagner"', 'wagner"\nreset = "run"', [E, C]),
        ("[summary.s]\nvalue = 'outcome'\n" + THROUGH, "/ 100", "/ 10", [E, E]),
        ("[summary.s]\nvalue = 'x'\n[summary.e]\nvalue = 'y'\n" + THROUGH, "'y'", "'z'", [C, C]),
        ("[exclusions]\nrun.missed = 0.2\nbehavior = 'rl'", "/ 100", "/ 10", [E, E]),
        (
            "[summary.s]\nvalue = 'abs(rpe)'\n" + THROUGH,
            'wagner"',
            'wagner"\nreset = "run"',
            [E, E],
        ),
        ("[exclusions]\nrun.missed = 0.2", 'wagner"', 'wagner"\nmissing.choice = 0', [E, E]),
        ("", "[columns]", "[columns]\ncenter = 'onset'", [C, C]),
    ],
    ids=[
        "a summary's fit",
        "another fit",
        "its column",
        "another summary",
        "a rule",
        "a latent's plain name",
        "a rule's implicit fit",
        "a key's name",
    ],
)
def test_the_lock_follows_references_and_not_words(path, added, old, new, statuses):
    text = PLAN + ("group = 'g'\n" if THROUGH in added else "") + added
    path = path.with_name("other.toml")
    path.write_text(text)
    lock(load_plan(path), path)
    path.write_text(text.replace(old, new))
    assert compare(load_plan(path)).statuses == statuses
