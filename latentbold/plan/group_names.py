"""Check that the group-level sections name things that exist."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from latentbold.core.errors import InputError, unknown
from latentbold.core.files import label

if TYPE_CHECKING:
    from latentbold.plan.schema import Plan


def check_group_names(plan: "Plan") -> None:
    """Check the regions, tests, studies and GLMs that the sections refer to."""
    if "this" in plan.studies:
        raise InputError("studies: 'this' stands for the present study. Choose another name.")
    for name, test in plan.group.items():
        _require("study", test.studies, plan.studies, f"group.{name}.studies")
        masks = [*plan.roi, *plan.conjunction]
        _require("ROI or conjunction", [test.mask], masks, f"group.{name}.mask")
        if test.mask and masks.count(test.mask) > 1:
            raise InputError(f"'{test.mask}' is both an ROI and a conjunction. Rename one.")
    for number, hypothesis in enumerate(plan.hypothesis, 1):
        _require("ROI", [hypothesis.roi], plan.roi, f"hypothesis {number}")
        _require("group test", [hypothesis.group], plan.group_tests, f"hypothesis {number}")
    for name, conjunction in plan.conjunction.items():
        own = [test for study, _, test in conjunction.terms(plan.studies) if study is None]
        usable = [
            key for key, test in plan.group_tests.items() if test.mask not in plan.conjunction
        ]
        _require("group test, not masked by a conjunction,", own, usable, f"conjunction.{name}")
    for name, selection in plan.model_selection.items():
        _require("GLM", selection.glms, plan.glm, f"model_selection.{name}.glms")
        _require("ROI", [selection.mask], plan.roi, f"model_selection.{name}.mask")
        if len({label(glm) for glm in selection.glms}) < len(selection.glms):
            raise InputError(f"model_selection.{name}.glms names a GLM twice.")
    if plan.glm:
        check_contrasts(plan, plan.t_contrasts)


def check_contrasts(plan: "Plan", available: list[str]) -> None:
    """Check the contrasts that the sections name against those that have effect maps."""
    kind = "t contrast"

    def require_in(test: str | None, contrast: str, where: str) -> None:
        tested = plan.group_tests[test].subjects(available) if test else available
        _require(kind, [contrast], tested, f"{where} (group.{test})" if test else where)

    for name, test in plan.group.items():
        _require(kind, test.paired or test.contrasts or [], available, f"group.{name}")
    _require(kind, plan.roi_tests.contrasts or [], available, "roi_tests.contrasts")
    for number, hypothesis in enumerate(plan.hypothesis, 1):
        require_in(hypothesis.group, hypothesis.contrast, f"hypothesis {number}")
    for name, conjunction in plan.conjunction.items():
        for study, contrast, group in conjunction.terms(plan.studies):
            if study is None and ":" in contrast and contrast not in available:
                raise unknown("study", contrast.split(":")[0], plan.studies, f"conjunction.{name}")
            if study is None:
                require_in(group, contrast, f"conjunction.{name}")


def _require(kind: str, names: Iterable[str | None], known: Collection[str], where: str) -> None:
    for name in names:
        if name is not None and name not in known:
            raise unknown(kind, name, known, where)
