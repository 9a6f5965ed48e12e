"""Columns of counts that together are one multinomial draw, given the row's total."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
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


def _as_csr(X: Any) -> sparse.csr_array:
    return X if isinstance(X, sparse.csr_array) else sparse.csr_array(X)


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
                "Pass whole counts if the uncertainty matters. Column "
                f"{quoted(self.names[self.fractional[0]])} holds fractions, which the multinomial "
                "model weighs as counts, so its uncertainty depends on their scale.",
                DataWarning,
            )

    def _read(self, X: Any) -> tuple[Any, Any, np.ndarray]:
        """The counts, where they are missing, and each row's total."""
        X, missing = cells.split_missing(X)
        refuse_negative(X, self.names)
        return X, missing, X.sum(axis=1)[:, None]

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        X, missing, totals = self._read(X)
        scores = self.log_table(params).sums(X)
        if missing is not None:
            left = 1 - cells.apply_table(missing, cells.as_table(params[self.name]))
            scores -= totals * np.log(np.where(left > 0, left, 1))
        return scores + gammaln(totals + 1) - cells.log_factorials(X)

    @cached_property
    def _posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(columns, classes) concentrations, their logs, and their sum for each class."""
        a = np.ascontiguousarray((self.counts + self.a).T)
        return a, np.log(a), a.sum(axis=0)

    def _sum_over_cells(
        self, X: Any, of_ones: np.ndarray, of_any: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Each row's sum of `of_any(columns, counts)`, whose rows for a count of 1 are `of_ones`.

        That count is the commonest, and the rest repeat across rows.
        """
        is_one = X.data == 1
        rest = np.flatnonzero(~is_one)
        codes, counts = pd.factorize(X.data[rest])
        codes, pairs = pd.factorize(codes * X.shape[1] + X.indices[rest])
        which, columns = np.divmod(pairs, X.shape[1])
        cells_left = np.ones(len(rest)), codes, np.searchsorted(rest, X.indptr)
        of_pair = sparse.csr_array(cells_left, (X.shape[0], len(pairs)))
        return cells.with_values(X, is_one) @ of_ones + of_pair @ of_any(
            columns, counts[which, None]
        )

    def _mass_and_totals(self, missing: Any, totals: np.ndarray) -> tuple[Any, ...]:
        """The classes' concentrations summed over the known columns, the rows' totals, and where
        each row is among those."""
        a, _, mass = self._posterior
        if missing is not None:
            return np.where(totals > 0, mass - missing @ a, 1), totals, slice(None)
        distinct, back = np.unique(totals[:, 0], return_inverse=True)
        return mass, distinct[:, None], back

    def predictive(self, X: Any) -> np.ndarray:
        (X, missing, totals), (a, log_a, _) = self._read(_as_csr(X)), self._posterior

        def of_any(columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
            own = a[columns]
            return gammaln(own + counts) - gammaln(own) - gammaln(counts + 1)

        scores = self._sum_over_cells(X, log_a, of_any)
        mass, totals, back = self._mass_and_totals(missing, totals)
        scores += (gammaln(totals + 1) + gammaln(mass) - gammaln(mass + totals))[back]
        return scores

    def cell_cumulants(self, values: np.ndarray, columns: np.ndarray, seen: int) -> np.ndarray:
        a = self._posterior[0][columns].T
        return log_gamma_cumulants(a + seen * values) * values**_ORDERS

    def cumulants(self, X: Any, seen: int) -> np.ndarray:
        """A Dirichlet is independent gammas over their sum, of which it is independent."""
        X, missing, totals = self._read(_as_csr(X))

        def of_any(columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
            return np.vstack([*self.cell_cumulants(counts[:, 0], columns, seen)]).T

        used, places = np.unique(X.indices, return_inverse=True)
        of_ones = of_any(used, np.ones((len(used), 1)))
        X = sparse.csr_array((X.data, places, X.indptr), (X.shape[0], len(used)))
        sums = self._sum_over_cells(X, of_ones, lambda at, counts: of_any(used[at], counts))
        mass, totals, back = self._mass_and_totals(missing, totals)
        of_sum = log_gamma_cumulants((mass + seen * totals).T) * totals.T**_ORDERS
        return sums.T.reshape(3, len(self.counts), -1) - of_sum[..., back]

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The model leaves the total open, so it is Poisson with the class's mean total."""
        rows, sums = self.setting.statistics["class_counts"], self.counts.sum(axis=1)
        typical = np.full(len(rows), sums.sum() / rows.sum())
        np.divide(sums, rows, out=typical, where=rows > 0)
        shares = params[self.name][np.arange(len(y)), y]
        return rng.multinomial(rng.poisson(typical[y]), shares).astype(float)
