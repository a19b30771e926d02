"""The manual's examples run as written, and its generated parts are current."""

import json
import os
import re
import tomllib

import jsonschema
import pytest
from documents import PAGES, ROOT, blocks, follow
from running import read_tsv

from latentbold.plan import reference
from latentbold.workflows.drawing import mermaid

RUN_BELOW = {"README.md", "tutorial-charpentier2020.md", "tutorial-dunne2016.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_plans_fit_the_schema(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    for language, _, text in blocks(page):
        if language == "toml":
            faults = jsonschema.Draft202012Validator(reference.json_schema()).iter_errors(
                tomllib.loads(text)
            )
            assert not [fault.message for fault in faults if fault.validator != "required"]


def has_commands(page):
    return any(language in ("sh", "python") for language, _, _ in blocks(page))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if has_commands(p) and p.name not in RUN_BELOW], ids=lambda p: p.name
)
def test_a_page_can_be_followed(page, tmp_path):
    assert follow(page, tmp_path).strip()


def test_the_plan_reference_the_schema_and_the_graph_are_current():
    assert mermaid() in (ROOT / "docs/python-api.md").read_text()
    assert reference.markdown() in (ROOT / "docs/plan.md").read_text()
    saved = json.loads((ROOT / "docs/plan.schema.json").read_text())
    for name, table in reference.json_schema()["$defs"].items():
        assert saved["$defs"][name]["properties"].keys() == table["properties"].keys()


def test_the_charpentier_tutorial(tmp_path):
    page = ROOT / "docs/tutorial-charpentier2020.md"
    follow(page, tmp_path, slice(2))
    first = read_tsv(tmp_path / "results1/hypotheses.tsv")
    planted = first[first["contrast"].str.startswith("glm3")]
    assert list(planted["verdict"]) == ["supported"] * 8
    selection = read_tsv(tmp_path / "results1/model_selection.tsv")
    winners = selection.query("winner").set_index("region")["glm"]
    assert set(winners) == {"glm3"} and "presma" in winners
    assert not {"mofc", "left_vlpfc"} & set(winners.index)
    assert read_tsv(tmp_path / "results1/parameter_tests.tsv")["parameter"].tolist() == ["bias"]
    assert (tmp_path / "replication/latentbold.lock").exists()
    if os.environ.get("LATENTBOLD_LONG"):
        follow(page, tmp_path, slice(2, None))
        check_the_second_study(tmp_path, planted)


def check_the_second_study(tmp_path, planted):
    second = read_tsv(tmp_path / "results2/hypotheses.tsv")
    again = second.merge(planted[["contrast", "roi"]])
    assert list(again["verdict"]) == ["supported"] * 8
    assert set(second["status"]) == {"confirmatory"} and second["earlier_mean"].notna().all()
    joint = read_tsv(tmp_path / "results2/conjunctions.tsv").set_index("conjunction")
    found = set(joint.index[joint["n_significant"] > 0])
    assert found == {"reliability_emulation", "kl_divergence", "action_change"}
    pooled = read_tsv(tmp_path / "results2/group_tests.tsv").query("test != 'mean'")
    assert list(pooled["n"]) == [16] * 4


def test_the_dunne_tutorial(tmp_path):
    said = follow(ROOT / "docs/tutorial-dunne2016.md", tmp_path)
    assert list(read_tsv(tmp_path / "results/hypotheses.tsv")["verdict"]) == ["supported"] * 4
    tests = read_tsv(tmp_path / "results/roi_tests.tsv").set_index(["contrast", "roi"])
    striatal = tests.xs("ventral_striatum", level="roi")
    assert striatal.loc["main.observational_rpe", "p"] > 0.05
    controls = read_tsv(tmp_path / "results/hypotheses.tsv")["controls"]
    assert list(controls) == ["passed", "not passed", "passed", "passed"]
    assert re.search("'decision' has a VIF .* because of experiential_free_cue", said)
