"""The plan's behavioural sections."""

from typing import Any, Literal

from pydantic import model_validator

from latentbold.plan.base import File, Many, Section, Where


class ColumnOfRow(Section):
    """A model input taken from another row of the trial."""

    column: str
    """The column to read."""
    where: Where = {}
    """The row of the trial to read it from."""


class Fit(Section):
    """One learning model and how to fit it."""

    model: str
    """A built-in model's name, or `my_models.py:name`."""
    file: File | None = None
    """The Python file that defines the model; filled in from `my_models.py:name`."""
    method: Literal["hierarchical", "individual", "pooled"] = "hierarchical"
    """How participants share information."""
    prior_by: str | None = None
    """A participants.tsv column: one prior for each of its levels. Or "none"."""
    where: Where = {}
    """The rows that are trials."""
    columns: dict[str, str | ColumnOfRow] = {}
    """The model's inputs, where the events name them otherwise."""
    missing: dict[str, Many[str | float]] = {}
    """Codes that mean no response, besides n/a."""
    reset: str | None = None
    """Learning starts afresh when this column changes. Default: the model's own rule."""
    set: dict[str, float] = {}
    """Parameters held fixed."""
    split: dict[str, str] = {}
    """Parameters with one value for each level of a column."""

    @model_validator(mode="before")
    @classmethod
    def _split_file(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and isinstance(keys.get("model"), str) and ":" in keys["model"]:
            file, _, name = keys["model"].rpartition(":")
            return keys | {"model": name, "file": file}
        return keys
