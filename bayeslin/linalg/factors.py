"""Weighted least squares on the indicator columns of crossed factors, which are never formed.

The largest factor's cross-products are diagonal, so it is eliminated first. What is left for the
other factors' levels, the Schur complement, is factorised, or if they are many solved by conjugate
gradients. Unlike `cholesky.py`, this needs no prior to make the system definite.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from bayeslin.errors import ConvergenceError
from bayeslin.linalg.design import as_array
from bayeslin.parallel import spans
from bayeslin.streams import stream

MOST_FACTORISED = 2000  # levels, outside the largest factor
_PROBES = 256  # random solutions, which stand in for the root of a covariance too large to form
_MOST_ITERATIONS = 20_000
_BLOCK_CELLS = 2**20


def free_levels(codes: Sequence[np.ndarray], sizes: Sequence[int]) -> list[np.ndarray]:
    """For each factor, the levels whose columns are independent. The others are references.

    With three factors or more, and too many levels to factorise, some may yet be dependent.
    """
    order = np.argsort(np.negative(sizes), kind="stable").tolist()
    free = [np.ones(size, dtype=bool) for size in sizes]
    for done, at in enumerate(order[1:], 1):
        sets = (_first_of_each_set(codes[at], sizes[at], codes[j], sizes[j]) for j in order[:done])
        free[at][max(sets, key=len)] = False
    factors = Factors(codes, free)
    if len(sizes) > 2 and 0 < factors.rest <= MOST_FACTORISED:
        system = FactorSystem(factors, np.ones(len(codes[0])))
        units = system.among.diagonal() ** -0.5
        schur = system.schur * np.outer(units, units)
        _, pivots, rank, _ = scipy.linalg.lapack.dpstrf(schur, tol=1e-11)
        rank *= schur.diagonal().max() > 1e-11  # LAPACK takes any positive first pivot
        dependent = factors.leading + pivots[rank:] - 1
        for own, places in zip(free, factors.places, strict=True):
            own[np.isin(places, dependent)] = False
    return free


def _first_of_each_set(codes: np.ndarray, size: int, other: np.ndarray, others: int) -> np.ndarray:
    """Two levels are in one set if they share a level of the other factor."""
    from scipy.sparse.csgraph import connected_components

    met = np.zeros(others, dtype=np.intp)
    met[other] = codes
    links = _cross_table(codes, met[other], np.ones(len(codes)), (size, size))
    return np.unique(connected_components(links, directed=False)[1], return_index=True)[1]


def _cross_table(down: np.ndarray, across: np.ndarray, weights: np.ndarray, shape: Any) -> Any:
    """Dense unless it is mostly empty."""
    if shape[0] * shape[1] > 4 * len(down):
        return sparse.csr_array((weights, (down, across)), shape)
    return np.bincount(down * shape[1] + across, weights, shape[0] * shape[1]).reshape(shape)


class Factors:
    """A vector of effects holds the free levels': the largest factor's, and then the rest."""

    def __init__(self, codes: Sequence[np.ndarray], free: Sequence[np.ndarray]) -> None:
        self.codes, self.free = codes, free
        self.order = np.argsort([-len(each) for each in free], kind="stable").tolist()
        self.first, *self.others = self.order
        self.rank = sum(int(each.sum()) for each in free)
        self.leading = len(free[self.first])
        self.rest = self.rank - self.leading
        # Each level's place in the vector. That of a reference, whose effect is 0, is `rank`.
        self.places, start = [np.zeros(0, dtype=np.intp)] * len(free), 0
        for at in self.order:
            self.places[at] = np.where(free[at], start + np.cumsum(free[at]) - 1, self.rank)
            start += int(free[at].sum())

    def by_level(self, effects: np.ndarray, at: int) -> np.ndarray:
        """(..., levels) of one factor, from (..., rank)."""
        return effects.take(self.places[at], axis=-1, mode="clip") * self.free[at]

    def apply(self, effects: np.ndarray) -> np.ndarray:
        """(..., rows)"""
        total = effects.take(self.codes[self.first], axis=-1)
        for at in self.others:
            total += self.by_level(effects, at).take(self.codes[at], axis=-1)
        return total

    def sums(self, by_row: np.ndarray) -> np.ndarray:
        """The transpose of `apply`, for one vector."""
        each = (np.bincount(self.codes[at], by_row)[self.free[at]] for at in self.order)
        return np.concatenate([*each])


class FactorSystem:
    """DᵀWD, where D holds the free levels' indicators and W the rows' weights."""

    def __init__(self, factors: Factors, weights: np.ndarray) -> None:
        self.factors, self.weights = factors, weights
        codes, free, others = factors.codes, factors.free, factors.others
        self.totals = np.bincount(codes[factors.first], weights)
        self.is_factorised = factors.rest <= MOST_FACTORISED

        def table(down: int, across: int) -> Any:
            if down == across:
                return sparse.diags_array(np.bincount(codes[down], weights)[free[down]])
            shape = len(free[down]), len(free[across])
            whole = _cross_table(codes[down], codes[across], weights, shape)[:, free[across]]
            return whole if down == factors.first else sparse.csr_array(whole[free[down]])

        self.cross, self.among = np.zeros((factors.leading, 0)), sparse.csr_array((0, 0))
        if others:
            tables = [table(factors.first, at) for at in others]
            if any(map(sparse.issparse, tables)):
                self.cross = sparse.hstack([*map(sparse.csr_array, tables)], format="csr")
            else:
                self.cross = np.hstack(tables)
            self.among = sparse.block_array([[table(a, b) for b in others] for a in others]).tocsr()
        # How far each of the largest factor's effects falls when one of the rest rises by 1.
        self.shares = sparse.diags_array(1 / self.totals) @ self.cross

    @cached_property
    def schur(self) -> np.ndarray:
        return self.among.toarray() - as_array(self.cross.T @ self.shares)

    @cached_property
    def _upper(self) -> np.ndarray:
        return np.linalg.cholesky(self.schur, upper=True)

    def solve(self, sums: np.ndarray, tolerance: float = 1e-12) -> np.ndarray:
        """The effects whose weighted fitted values have these `Factors.sums`."""
        own, rest = np.split(sums, [self.factors.leading])
        if len(rest):
            explained = own @ self.shares
            rounding = 1e-14 * (np.linalg.norm(rest) + np.linalg.norm(explained))
            rest = self._solve_rest(rest - explained, tolerance, rounding)
        return np.r_[own / self.totals - self.shares @ rest, rest]

    def fit(self, values: np.ndarray) -> np.ndarray:
        """The effects nearest to these values of the rows."""
        origin = values[0]  # so that a column far from zero keeps its digits
        effects = self.solve(self.factors.sums(self.weights * (values - origin)))
        effects[: self.factors.leading] += origin
        return effects

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        """(rows, columns), each less its fit."""
        fits = np.reshape([self.fit(each) for each in columns.T], (-1, self.factors.rank))
        return columns - self.factors.apply(fits).T

    def _solve_rest(self, right: np.ndarray, tolerance: float, rounding: float) -> np.ndarray:
        if self.is_factorised:
            return scipy.linalg.cho_solve((self._upper, False), right, check_finite=False)
        schur, preconditioner = self._operators
        found, failed = scipy.sparse.linalg.cg(
            schur, right, rtol=tolerance, atol=rounding, maxiter=_MOST_ITERATIONS, M=preconditioner
        )
        if failed:
            raise ConvergenceError(
                "The absorbed effects did not converge, because very few rows link the levels of "
                "one factor through those of another. Absorb fewer factors, or coarser ones."
            )
        return found

    @cached_property
    def _operators(self) -> tuple[Any, Any]:
        back, whole = sparse.csr_array(self.cross.T), self.among.diagonal()
        schur = scipy.sparse.linalg.LinearOperator(
            self.among.shape, lambda x: self.among @ x - back @ (self.shares @ x), dtype=float
        )
        diagonal = whole - (self.cross * self.shares).sum(axis=0)
        return schur, sparse.diags_array(1 / np.maximum(diagonal, 1e-10 * whole))

    @cached_property
    def root(self) -> np.ndarray:
        """(rest, directions): of the covariance of the effects outside the largest factor.

        Given those, the largest factor's are independent, with the variances 1 / `totals`.
        """
        if self.is_factorised:
            return scipy.linalg.solve_triangular(self._upper, np.eye(self.factors.rest))
        rng, factors, roots = stream(0), self.factors, np.sqrt(self.weights / _PROBES)
        probes = (factors.sums(roots * rng.standard_normal(len(roots))) for _ in range(_PROBES))
        return np.array([self.solve(each, 1e-4)[factors.leading :] for each in probes]).T

    def variances(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        """Of rows' sums of effects. A code past a factor's levels stands for their average."""
        factors, (own, shares, of_others) = self.factors, self._with_averages
        first = np.minimum(codes[factors.first], factors.leading)
        variances = own[first]
        for some in spans(len(first), _BLOCK_CELLS // max(factors.rest, 1)):
            loadings = -(shares[first[some]] @ self.root)
            for at, table in zip(factors.others, of_others, strict=True):
                loadings += table.take(codes[at][some], axis=0, mode="clip")
            variances[some] += np.vecdot(loadings, loadings)
        return variances

    @cached_property
    def _with_averages(self) -> tuple[np.ndarray, Any, list[np.ndarray]]:
        factors, own, shares = self.factors, 1 / self.totals, sparse.csr_array(self.shares)
        padded = np.pad(self.root, ((0, 1), (0, 0)))
        tables = [padded[factors.places[at] - factors.leading] for at in factors.others]
        return (
            np.r_[own, own.mean() / len(own)],
            sparse.vstack([shares, sparse.csr_array(shares.mean(axis=0)[None])], format="csr"),
            [np.vstack([each, each.mean(axis=0)]) for each in tables],
        )
