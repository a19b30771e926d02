"""Translate a BIDS Stats Model into a plan, faithfully or not at all."""

from dataclasses import dataclass, field
from fractions import Fraction
from itertools import product as combinations
from typing import Any

from latentbold.authoring.transformations import (
    Levels,
    Variable,
    Variables,
    indicator,
    product,
    unsupported,
)
from latentbold.core.errors import InputError
from latentbold.core.files import participant_id
from latentbold.plan.data import SHORT_ENTITIES
from latentbold.tables.syntax import quote

GLM = "main"
INTERCEPT = ("1", "intercept")
Node = dict[str, Any]
Rows = list[dict[str, float]]


@dataclass
class Translation:
    """A plan's keys, and remarks on what the model left to us."""

    keys: dict[str, Any]
    remarks: list[str] = field(default_factory=list)


def selection(model: Node, participants: list[str]) -> dict[str, Any]:
    """Translate the model's `Input` into the `[data]` section."""
    data: dict[str, Any] = {}
    for key, given in model.get("Input", {}).items():
        values = given if isinstance(given, list) else [given]
        if key == "subject":
            wanted = {participant_id(str(value)) for value in values}
            if absent := wanted - set(participants):
                raise InputError(f"Input.subject names {min(absent)}, who is not in the dataset.")
            data["exclude"] = [name for name in participants if name not in wanted]
        elif key in ("task", "space"):
            if len(values) != 1:
                raise unsupported(f"More than one {key} in Input")
            data[key] = values[0]
        elif key == "session":
            data[key] = values
        else:
            data.setdefault("filter", {})[SHORT_ENTITIES.get(key, key)] = values
    return data


def translate(model: Node, events: Levels, participants: Levels) -> Translation:
    """Translate a model's nodes, given the columns of the events and of `participants.tsv`."""
    nodes = model["Nodes"]
    chain = zip(nodes, nodes[1:], strict=False)
    edges = model.get("Edges") or [
        {"Source": a["Name"], "Destination": b["Name"]} for a, b in chain
    ]
    levels = [node["Level"].lower() for node in nodes]
    if levels[0] != "run" or levels.count("run") > 1:
        raise unsupported("Anything but one Run node, listed first,")
    state = _State(events, participants)
    last = nodes[0]["Name"]
    for node, level in zip(nodes, levels, strict=True):
        incoming = [edge for edge in edges if edge["Destination"] == node["Name"]]
        try:
            if level != "run" and [edge["Source"] for edge in incoming] != [last]:
                raise unsupported("An edge that does not come from the last node below Dataset")
            if level == "run":
                state.run(node)
            elif level == "dataset":
                state.dataset(node, incoming[0].get("Filter", {}))
            elif incoming[0].get("Filter") or state.groups:
                raise unsupported("A Filter or a branch below the Dataset level")
            else:
                state.within_participant(node)
                last = node["Name"]
        except InputError as error:
            raise InputError(f"node '{node['Name']}': {error}") from None
    return state.finish()


def _contrasts(node: Node, columns: list[str]) -> dict[str, tuple[Rows, bool]]:
    """List a node's contrasts by name: their rows of weights, and whether each is an F test."""
    found: dict[str, tuple[Rows, bool]] = {}
    if "DummyContrasts" in node:
        dummy = node["DummyContrasts"]
        for name in map(str, dummy.get("Contrasts") or columns):
            found[name] = [{name: 1.0}], dummy.get("Test") == "F"
    for contrast in node.get("Contrasts", []):
        given = contrast["Weights"]
        names = list(map(str, contrast["ConditionList"]))
        rows = [
            dict(zip(names, (float(Fraction(str(weight))) for weight in row), strict=True))
            for row in (given if isinstance(given[0], list) else [given])
        ]
        found[contrast["Name"]] = rows, contrast.get("Test") == "F" or len(rows) > 1
    return found


def _written(rows: Rows, is_f: bool, intercept: str) -> str | list[str]:
    def term(name: str, weight: float) -> str:
        size = "" if abs(weight) == 1 else f"{abs(weight)!r} * "
        return (
            f"{'-' if weight < 0 else '+'} {size}{intercept if name in INTERCEPT else quote(name)}"
        )

    sums = [
        " ".join(term(*item) for item in row.items() if item[1]).removeprefix("+ ") for row in rows
    ]
    return sums if is_f else sums[0]


class _State:
    def __init__(self, events: Levels, participants: Levels) -> None:
        self.events, self.participants = events, participants
        self.columns: dict[str, str] = {}
        self.settings: dict[str, Any] = {}
        self.regressors: dict[str, dict[str, Any]] = {}
        self.contrasts: dict[str, tuple[Rows, bool]] = {}
        self.groups: dict[str, Any] = {}
        self.remarks: list[str] = []

    def run(self, node: Node) -> None:
        model = node["Model"]
        variables = Variables(self.events, node.get("Transformations"))
        if hrf := model.get("HRF"):
            options = {"Model": hrf["Model"], **hrf.get("Parameters", {})}
            variables.apply({"Name": "Convolve", "Input": hrf["Variables"], **options})
        options = {k: v for k, v in model.get("Options", {}).items() if k != "Description"}
        cutoff = options.pop("HighPassFilterCutoffHz", 0)
        if options or "Formula" in model:
            raise unsupported(f"'{next(iter(options), 'Formula')}' at the Run level")
        confounds = []
        for name in variables.expand(model["X"]):
            variable = variables[name]
            if variable.hrf:
                self._event(name, variable)
            elif variable != Variable(quote(name)) or name in self.events:
                raise unsupported(f"'{name}' in X without 'Convolve'")
            elif name not in INTERCEPT:
                confounds.append(name)
        if not self.regressors:
            raise unsupported("A model with no convolved event")
        self.settings |= {"high_pass_seconds": 1 / cutoff if cutoff else 0, "confounds": confounds}
        if "run" not in node.get("GroupBy", ["run"]):
            self.settings["runs"] = "concatenate"
        self.contrasts = _contrasts(node, list(self.regressors))
        if "Software" in model:
            self.remarks.append("The Software options are for other programs, and are not used.")

    def _event(self, name: str, variable: Variable) -> None:
        if self.settings.setdefault("hrf", variable.hrf) != variable.hrf:
            raise unsupported("'Convolve' with more than one HRF model")
        if variable.level:
            self.regressors[name] = {"where": dict([variable.level])}
        else:
            height = self._column(f"{name}_height", variable)
            self.regressors[name] = {"where": {height: {"not": 0}}, "amplitude": height}

    def _column(self, name: str, variable: Variable) -> str:
        self.columns[name] = variable.everywhere
        return name

    def within_participant(self, node: Node) -> None:
        model = node["Model"]
        names = list(map(str, model["X"]))
        self._require_one_contrast_at_a_time(node)
        if extra := set(node["GroupBy"]) - {"subject", "session", "contrast"}:
            raise unsupported(f"GroupBy '{min(extra)}' below the Dataset level")
        self.settings["combine"] = "precision" if model.get("Type") == "meta" else "equal"
        own = _contrasts(node, names)
        if all(name in INTERCEPT for name in names):
            if any(list(row.values()) != [1] for rows, _ in own.values() for row in rows):
                raise unsupported("A weighted intercept below the Dataset level")
            return
        # Sets of runs: each gets its own copy of every regressor, and those are contrasted.
        variables = Variables(self.events, node.get("Transformations"))
        for name in names:
            if variables[name].value != "1" or name in INTERCEPT:
                raise unsupported(f"'{name}' in X, which does not mark a set of runs,")
        sets = {name: self._column(f"in_{name}", variables[name]) for name in names}
        self.regressors = {
            f"{regressor}_{name}": event | {"where": event["where"] | {column: 1}}
            for name, column in sets.items()
            for regressor, event in self.regressors.items()
        }
        self.contrasts = {
            f"{lower} {upper}"[:60]: (
                [
                    {f"{r}_{name}": a * b for r, a in first.items() for name, b in second.items()}
                    for first, second in combinations(below, above)
                ],
                is_f or also_f,
            )
            for lower, (below, is_f) in self.contrasts.items()
            for upper, (above, also_f) in own.items()
        }

    def _require_one_contrast_at_a_time(self, node: Node) -> None:
        if "contrast" not in node["GroupBy"] and len(self.contrasts) > 1:
            raise unsupported("GroupBy without 'contrast', which pools different contrasts' maps,")

    def dataset(self, node: Node, filters: dict[str, Any]) -> None:
        self._require_one_contrast_at_a_time(node)
        where = dict(filters)
        chosen = where.pop("contrast", [name for name, (_, f) in self.contrasts.items() if not f])
        design = self._design(node)
        splits = [name for name in node["GroupBy"] if name != "contrast"]
        for name in splits:
            if name not in self.participants:
                raise unsupported(f"GroupBy '{name}', which is no column of participants.tsv,")
        for cell in combinations(*(self.participants[name] for name in splits)):
            for title, (rows, is_f) in _contrasts(node, list(design)).items():
                words = [node["Name"], *cell, *([] if title in INTERCEPT else [title])]
                name = " ".join(words)
                self.groups[name if len(name) <= 60 else f"{len(self.groups) + 1} {name[-55:]}"] = {
                    "contrasts": [f"{GLM}.{contrast}" for contrast in chosen],
                    "where": where | dict(zip(splits, cell, strict=True)),
                    "design": design,
                    "effect": _written(rows, is_f, "intercept"),
                    "mixed_effects": node["Model"].get("Type") == "meta",
                    "tail": "two" if is_f else "positive",
                }

    def _design(self, node: Node) -> dict[str, str]:
        variables = Variables(self.participants, node.get("Transformations"))
        formula = node["Model"].get("Formula")
        if formula is None:
            terms = variables.expand(node["Model"]["X"])
        else:
            terms = [term.strip() for term in formula.removeprefix("~").split("+")]
            terms = [t for t in terms if t != "0"] if "0" in terms else ["1", *terms]
        design = {}
        for term in terms:
            factor = term[2:-1] if term.startswith("C(") and term.endswith(")") else ""
            if term in INTERCEPT:
                design["intercept"] = "1"
            elif factor in self.participants and len(terms) == 1:
                for level in self.participants[factor]:
                    design[f"{term}[T.{level}]"] = indicator(factor, level).everywhere
            elif formula and set(term) & set("()*-/^|~"):
                raise unsupported(f"The Formula term '{term}'")
            else:
                parts = term.split(":") if formula else [term]
                design[term] = product([variables[part] for part in parts]).everywhere
        return design

    def finish(self) -> Translation:
        if not self.contrasts:
            raise unsupported("A model with no contrast")
        written = {name: _written(*each, "constant") for name, each in self.contrasts.items()}
        self.remarks.append(
            "A model names no noise model, smoothing or correction, so latentbold's defaults hold. "
            "Every run has an intercept, and each participant's runs are combined into one map."
        )
        if not self.groups:
            self.remarks.append("With no Dataset node, the group level tests each contrast's mean.")
        keys = {
            "columns": self.columns,
            "first_level": self.settings,
            "glm": {GLM: {"events": self.regressors, "contrasts": written}},
            "group": self.groups,
        }
        return Translation(keys, self.remarks)
