"""Bayesian linear models: the MLE and the full posterior from one tool.

The names in `__all__` and in `bayeslin.engines.__all__` are the public API. Each is imported on
first use, so that the command line starts at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

from bayeslin.errors import (
    BayeslinError,
    BayeslinWarning,
    CalibrationWarning,
    CollinearityError,
    ConvergenceError,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FormulaError,
    LimitError,
    NarrowIntervalWarning,
    OptionError,
    PriorError,
    SeparationError,
    StorageError,
)

if TYPE_CHECKING:
    from bayeslin import engines
    from bayeslin.data.reading.files import read_table
    from bayeslin.estimators.base import Estimator
    from bayeslin.estimators.comparing import anova, compare, pool, table
    from bayeslin.estimators.generative import FisherDiscriminant, GaussianDiscriminant, NaiveBayes
    from bayeslin.estimators.regression import (
        GeneralizedLinearModel,
        LinearRegression,
        LogisticRegression,
        OrdinalRegression,
        Perceptron,
    )
    from bayeslin.estimators.storing import load
    from bayeslin.estimators.wrapped import predict_interval
    from bayeslin.families.base import Family
    from bayeslin.families.conditional import ConditionalFamily
    from bayeslin.families.parameters import Parameter
    from bayeslin.priors import Prior

__version__ = "0.3.0"

_HOMES = {
    "Estimator": "estimators.base",
    "ConditionalFamily": "families.conditional",
    "Family": "families.base",
    "FisherDiscriminant": "estimators.generative",
    "GaussianDiscriminant": "estimators.generative",
    "GeneralizedLinearModel": "estimators.regression",
    "LinearRegression": "estimators.regression",
    "LogisticRegression": "estimators.regression",
    "NaiveBayes": "estimators.generative",
    "OrdinalRegression": "estimators.regression",
    "Parameter": "families.parameters",
    "Perceptron": "estimators.regression",
    "Prior": "priors",
    "anova": "estimators.comparing",
    "table": "estimators.comparing",
    "compare": "estimators.comparing",
    "pool": "estimators.comparing",
    "load": "estimators.storing",
    "predict_interval": "estimators.wrapped",
    "read_table": "data.reading.files",
}

__all__ = [
    "BayeslinError",
    "BayeslinWarning",
    "CalibrationWarning",
    "CollinearityError",
    "ConditionalFamily",
    "ConvergenceError",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "Estimator",
    "Family",
    "FisherDiscriminant",
    "FormulaError",
    "GaussianDiscriminant",
    "GeneralizedLinearModel",
    "LimitError",
    "LinearRegression",
    "LogisticRegression",
    "NaiveBayes",
    "NarrowIntervalWarning",
    "OptionError",
    "OrdinalRegression",
    "Parameter",
    "Perceptron",
    "Prior",
    "PriorError",
    "SeparationError",
    "StorageError",
    "anova",
    "compare",
    "engines",
    "load",
    "pool",
    "predict_interval",
    "read_table",
    "table",
]


def __getattr__(name: str) -> Any:
    if name == "engines":
        return importlib.import_module("bayeslin.engines")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayeslin' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayeslin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
