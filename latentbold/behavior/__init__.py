"""Models of learning and choice: define, fit, compare and check them.

Names are imported on first use, so that reading a model's definition does not load numba.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "definition": "Choice Label Model Number Positive Rate Real State model",
    "rules": "binary logistic softmax",
    "registry": "builtin_models find_model",
    "result": "Fit compare fit",
    "prediction": "Played choice_signature cross_validate predictive_check",
    "recovery": "Recovery confusion recover",
    "summaries": "average repeated_anova",
    "agents": "simulate",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
