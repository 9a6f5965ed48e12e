"""Turning a saved fit back into its estimator."""

from __future__ import annotations

import os
from typing import Any

from bayeslin.errors import StorageError
from bayeslin.estimators.base import ESTIMATORS, Estimator, restored


def estimator_classes() -> dict[str, type[Estimator]]:
    """By the name under which each is saved."""
    from bayeslin.estimators import generative, regression  # noqa: F401  (they register)

    return dict(ESTIMATORS)


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that `save` or `bayeslin fit --out` wrote. Loading runs no code.

    Examples
    --------
    >>> odds.save("odds.nc")
    >>> bl.load("odds.nc").predict_proba(trial.head(1)).round(2)
    array([[0.8, 0.2]])
    """
    from bayeslin.storage.container import opened

    with opened(path) as reader:
        if (name := reader.header["estimator"]) not in estimator_classes():
            raise StorageError(f"This release has no estimator {name!r:.60}. Upgrade bayeslin.")
        return restored(ESTIMATORS[name], reader)
