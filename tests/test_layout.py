"""The rules of the architecture that import-linter cannot hold."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import latentbold

PACKAGE = Path(latentbold.__file__).parent


def test_no_two_classes_share_a_name_but_those_that_the_manual_published():
    trees = (ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py"))
    classes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    counts = Counter(node.name for node in classes)
    assert {name: count for name, count in counts.items() if count > 1} == {"Fit": 2, "Model": 2}


def test_a_plan_is_checked_before_any_numerical_library_is_imported():
    script = """
import sys, latentbold
try:
    latentbold.infer("maps.tsv", "out", {"group": {"a": {"correction": "holm"}}})
except latentbold.InputError as error:
    print(error, {"numpy", "nipype"} & set(sys.modules))
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "'tfce'" in said and said.endswith("set()\n")
