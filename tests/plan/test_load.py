import subprocess
import sys
import tomllib

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentbold.bids_templates.catalog import PLAN, Template
from latentbold.core.errors import InputError
from latentbold.plan import load_plan, make_plan
from latentbold.plan.reference import json_schema
from latentbold.plan.write import to_toml

TEMPLATES = ["bandit", "charpentier2020", "dunne2016"]
GLM = '[glm.main.events.cue]\n[glm.main.contrasts]\ncue = "cue"\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "plan.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_plan(path)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[first_level]\nsmoothing = 6\n" + GLM, "first_level: .*Did you mean 'smoothing_fwhm'"),
        ("[glms.main]", "Did you mean 'glm'"),
        ('[[hypothesis]]\ncontrast = "a"\nsign = "positive"', r"hypothesis\[1\] needs .*'roi'"),
        ('[first_level]\nscaling = "z"\n' + GLM, "scaling is 'z', but should be 'percent'"),
        (GLM + 'bad = "cue - outcom"', "no regressor 'outcom'.*Available: cue"),
        (GLM + 'a_b = "cue"\n"a b" = "cue"', "would both be 'aB'"),
        ('[glm.main]\nbehavior = "rl"\n' + GLM, "no fit 'rl'"),
        ("[data]\ntask = “bandit”", "line 2.*\nUse straight quotes"),
        ('[roi.a]\nimage = "C:\\Users\\x.nii"', "\nWrite paths with /"),
        ("[group.mean]\npermutations = 100_000_000", "less than or equal to 1000000"),
        ('[columns]\nx = "onset +"', "columns.x: .* cannot be read"),
        ("format = 2", "format is '2', but should be 1"),
    ],
)
def test_a_fault_gets_one_message_that_names_it(load, text, message):
    with pytest.raises(InputError, match="plan.toml.*" + message) as caught:
        load(text)
    assert "problems" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_plan_saved_on_windows(load, encoding):
    text = '# données\n[columns]\n"é" = "onset"\n' + GLM
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


def test_glms_inherit_and_paths_follow_the_plan(load, tmp_path):
    plan = load(
        '[first_level]\nsmoothing_fwhm = 6\nscaling = "none"\n[glm.main]\nsmoothing_fwhm = 0\n'
        + GLM
        + "[roi.a]\nimage = 'masks\\a.nii'"
    )
    assert (plan.glm["main"].smoothing_fwhm, plan.glm["main"].scaling) == (0, "none")
    assert plan.files == [tmp_path / "masks" / "a.nii"]


@pytest.mark.parametrize("name", TEMPLATES)
def test_templates_fit_the_schema_and_survive_being_written(name, tmp_path):
    keys = tomllib.loads(Template(name).text(PLAN))
    jsonschema.validate(keys, json_schema())
    plan = make_plan(keys, tmp_path)
    assert make_plan(tomllib.loads(to_toml(plan.resolved(tmp_path))), tmp_path) == plan


def test_a_plan_error_loads_nothing_heavy(tmp_path):
    (tmp_path / "plan.toml").write_text("sed = 1")
    words = [tmp_path, tmp_path / "out", "group", "--plan", tmp_path / "plan.toml"]
    command = [sys.executable, "-X", "importtime", "-m", "latentbold", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "Did you mean 'seed'" in done.stderr
    assert "numpy" not in done.stderr and not (tmp_path / "out").exists()


def _places(keys, path=()):
    for key, value in keys.items() if isinstance(keys, dict) else enumerate(keys):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from _places(value, (*path, key))


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(TEMPLATES), st.data(), VALUES)
def test_any_value_anywhere_gives_a_plan_or_our_error(name, data, value):
    table = keys = tomllib.loads(Template(name).text(PLAN))
    *path, last = data.draw(st.sampled_from(list(_places(keys))))
    for key in path:
        table = table[key]
    table[last] = value
    try:
        assert make_plan(keys).format == 1
    except InputError as error:
        assert "The plan" in str(error)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.binary(max_size=30) | st.text('[]=."glm seed1\n{}', max_size=30).map(str.encode))
def test_any_file_gives_a_plan_or_our_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_bytes(content)
    try:
        assert load_plan(path).path == path
    except InputError as error:
        assert "any.toml" in str(error)
