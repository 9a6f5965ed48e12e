"""Columns of counts that together are one multinomial draw, given the row's total."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from bayeslin.errors import DataWarning, PriorError, warn
from bayeslin.generative import cells
from bayeslin.generative.cumulants import log_gamma_cumulants
from bayeslin.generative.part import Setting, quoted
from bayeslin.generative.shares import ColumnShares, concentration, probability_prior
from bayeslin.posterior import Params

_ORDERS = np.arange(1, 4)[:, None, None]


def refuse_negative(X: Any, names: Iterable[str]) -> None:
    cells.refuse_values(
        X,
        cells.stored(X) < 0,
        names,
        "a multinomial count cannot be negative. Give it another distribution, such as 'gaussian'.",
    )


class Multinomial(ColumnShares):
    """The counts in the columns that are not missing are multinomial given their own total."""

    name, distribution, by_column = "count_probabilities", "Multinomial", False

    def __init__(
        self, setting: Setting, positions: np.ndarray, counts: np.ndarray, fractions: np.ndarray
    ) -> None:
        super().__init__(setting, positions)
        self.set_axes(count_feature=self.names)
        self.fractional = np.flatnonzero(fractions)
        for position in positions[np.isin(positions, list(setting.column_keys))]:
            raise PriorError(
                f"The multinomial columns share one prior, so {setting.column_keys[position]!r} "
                f"cannot have its own. Give {self.name!r} a Dirichlet with one a for each column."
            )
        key, self.prior = probability_prior(setting, self.name, None)
        self.priors = {key: self.prior}
        self.set_counts(counts, concentration(key, self.prior, counts.shape), [len(positions)])

    def check(self, method: str) -> None:
        super().check(method)
        if len(self.fractional):
            warn(
                f"Column {quoted(self.names[self.fractional[0]])} holds fractions, which the "
                "multinomial model weighs as counts, so its uncertainty depends on their scale. "
                "Pass whole counts if the uncertainty matters.",
                DataWarning,
            )

    def _read(self, X: Any) -> tuple[Any, Any, np.ndarray, np.ndarray]:
        """The counts, where they are missing, and each row's total and log coefficient."""
        X, missing = cells.split_missing(X)
        refuse_negative(X, self.names)
        totals = X.sum(axis=1)[:, None]
        return X, missing, totals, gammaln(totals + 1) - cells.log_factorials(X)

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        X, missing, totals, coefficients = self._read(X)
        scores = self.log_table(params).sums(X)
        if missing is not None:
            left = 1 - cells.apply_table(missing, cells.as_table(params[self.name]))
            scores -= totals * np.log(np.where(left > 0, left, 1))
        return scores + coefficients

    @cached_property
    def _posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(columns, classes) concentrations, their logs, and their sum for each class."""
        a = np.ascontiguousarray((self.counts + self.a).T)
        return a, np.log(a), a.sum(axis=0)

    def predictive(self, X: Any) -> np.ndarray:
        X, missing, totals, coefficients = self._read(sparse.csr_array(X))
        a, log_a, mass = self._posterior
        # Γ(a + x) / Γ(a) is just a for the commonest count, 1. The rest repeat across rows.
        scores = cells.with_values(X, X.data == 1) @ log_a
        rest = cells.with_values(X, np.where(X.data == 1, 0, X.data)).copy()
        rest.eliminate_zeros()
        pairs, back = np.unique(rest.indices + 1j * rest.data, return_inverse=True)
        own = a[pairs.real.astype(np.intp)]
        of_pair = sparse.csr_array((np.ones(rest.nnz), back, rest.indptr), (len(totals), len(own)))
        scores += of_pair @ (gammaln(own + pairs.imag[:, None]) - gammaln(own))
        if missing is not None:
            mass = np.where(totals > 0, mass - missing @ a, 1)
        return scores + coefficients + gammaln(mass) - gammaln(mass + totals)

    def cell_cumulants(self, values: np.ndarray, columns: np.ndarray, seen: int) -> np.ndarray:
        a = self._posterior[0][columns].T
        return log_gamma_cumulants(a + seen * values) * values**_ORDERS

    def cumulants(self, X: Any, seen: int) -> np.ndarray:
        """A Dirichlet is independent gammas over their sum, of which it is independent."""
        counts, missing, totals, _ = self._read(X)
        a, _, mass = self._posterior
        if missing is not None:
            mass = np.where(totals > 0, mass - missing @ a, 1)
        of_sum = log_gamma_cumulants((mass + seen * totals).T) * totals.T**_ORDERS
        return super().cumulants(counts, seen) - of_sum

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The model leaves the total open, so it is Poisson with the class's mean total."""
        rows, sums = self.setting.statistics["class_counts"], self.counts.sum(axis=1)
        typical = np.full(len(rows), sums.sum() / rows.sum())
        np.divide(sums, rows, out=typical, where=rows > 0)
        shares = params[self.name][np.arange(len(y)), y]
        return rng.multinomial(rng.poisson(typical[y]), shares).astype(float)
