"""Exact draws for a linear model on sparse columns, about as many as the rows or more."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.errors import Unsupported
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage.centred import CentredRegression
from bayeslin.regression.shrinkage.ridge import Ridge
from bayeslin.terms.shared_scale import standardised

_MOST_ROWS = 8000  # the cost grows with their cube
_LEAST_ACCEPTANCE = 0.2


class _SparseRegression(CentredRegression):
    """With a flat prior on the intercept, since the true one is not at the columns' means."""

    def __init__(self, model: Regression, rows: Design) -> None:
        super().__init__(model)
        self._rows, self._roots = rows, np.sqrt(rows.precisions)
        self._true_precision, self.precision = self.precision, 0.0
        if self.fixed.first:
            self.centre = self.fixed.moments.mean[:-1]
            self.constant = self._roots / np.linalg.norm(self._roots)

    def rows(self, units: np.ndarray) -> tuple[Any, np.ndarray]:
        rows, fixed = self._rows, self.fixed
        y = rows.response - (0 if rows.offset is None else rows.offset) - self.mean * fixed.first
        X = sparse.diags_array(self._roots) @ standardised(rows.X, fixed.centre, units)
        return X, self._roots * y

    def chances(self, params: Params) -> np.ndarray:
        """The true prior's density at each draw's intercept, over its peak."""
        fixed = self.fixed
        level = params.get(fixed.intercept, 0) + params[fixed.coef] @ fixed.centre
        return np.exp(-self._true_precision * (level - self.mu) ** 2 / 2)


def applies_to(model: Regression) -> bool:
    return model.main.is_wide and model.has_shrunk_slopes and CentredRegression.applies_to(model)


def draws(model: Regression, rows: Rows, count: int, rng: np.random.Generator) -> Params:
    """Rejection sampling then brings in the intercept's prior."""
    every = rows.in_memory()
    if len(every) > min(_MOST_ROWS, 2 * model.main.width):
        raise Unsupported("the sparse rows are too many to factorise")
    centred = _SparseRegression(model, every)
    ridge = Ridge(model, centred)
    params = ridge.exact_draws(count, rng)
    chances = centred.chances(params)
    if chances.mean() < _LEAST_ACCEPTANCE:
        raise Unsupported("the intercept's prior is too narrow to apply by rejection")
    rejected = np.flatnonzero(rng.random(count) > chances)
    while len(rejected):
        fresh = ridge.exact_draws(len(rejected), rng)
        for name, values in fresh.items():
            params[name][rejected] = values
        rejected = rejected[rng.random(len(rejected)) > centred.chances(fresh)]
    return params
