"""Models of learning and choice: define, fit, compare and check them."""

from latentbold.core.lazy import exports

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        ".modeling.definition": "Choice Label Model Number Positive Rate Rating Real "
        "ResponseTime State model",
        ".modeling.rules": "binary logistic normal softmax unchosen",
        ".modeling.diffusion": "wiener",
        ".registry": "builtin_models find_model",
        ".estimation.result": "Fit compare fit",
        ".estimation.testing": "ParameterTestResult parameter_test",
        ".checks.prediction": "predictive_check",
        ".checks.signatures": "Played choice_signature usual_signature",
        ".checks.held_out": "cross_validate held_out",
        ".checks.recovery": "Recovery confusion recover",
        ".checks.agents": "simulate",
        ".summaries": "average repeated_anova",
    },
)
