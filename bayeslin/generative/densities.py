"""Normal and Student-t log densities of many rows under many draws and classes at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy import linalg, sparse, special

from bayeslin.errors import CollinearityError
from bayeslin.generative import cells
from bayeslin.parallel import spans

_LOG_2PI = float(np.log(2 * np.pi))
# Expanding (x - μ)² loses the digits of μ², so it serves only below this μ² / σ².
_EXPANDABLE = 1e6
_CACHE_CELLS = 2**17


def cholesky(covariance: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise CollinearityError(
            "A covariance is singular to working precision, because the rows and the prior leave "
            "some combination of the columns almost free. Use prior='weak', or drop columns."
        ) from None


def invert_lower(factors: np.ndarray) -> np.ndarray:
    """The inverses of a stack of lower triangular matrices."""
    # Scaling the rows keeps units out of SciPy's estimate of the condition number.
    pivots = np.diagonal(factors, axis1=-2, axis2=-1)
    unit = factors / pivots[..., None]
    return linalg.inv(unit, assume_a="lower triangular", check_finite=False) / pivots[..., None, :]


def inverse_wishart_roots(
    nu: np.ndarray, root: np.ndarray, batch: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Matrices F with FᵀF ~ InverseWishart(nu, rootᵀ root), by Bartlett's decomposition."""
    width = root.shape[-1]
    bartlett = np.zeros((*batch, width, width))
    below, diagonal = np.tril_indices(width, -1), np.arange(width)
    bartlett[..., *below] = rng.standard_normal((*batch, len(below[0])))
    dof = np.asarray(nu)[..., None] - diagonal
    bartlett[..., diagonal, diagonal] = np.sqrt(rng.chisquare(dof, (*batch, width)))
    return invert_lower(bartlett) @ root


def gram_root(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """A square, upper triangular matrix with the Gram matrix of these rows."""
    root = np.linalg.qr(np.vstack(blocks), mode="r")
    # With signs fixed, a seed gives the same draws however the rows were split.
    root *= np.where(np.diag(root) < 0, -1, 1)[:, None]
    return np.pad(root, ((0, root.shape[1] - len(root)), (0, 0)))


def log_pivots(factors: np.ndarray) -> np.ndarray:
    return np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)


def missing_patterns(X: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Groups of rows that miss the same values, with the columns that they have."""
    missing = np.isnan(X)
    if not missing.any():
        yield slice(None), np.arange(X.shape[1])
        return
    patterns, pattern_of = np.unique(missing, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        yield np.flatnonzero(pattern_of == number), np.flatnonzero(~pattern)


class JointNormals:
    """Factorised once. `means` is (draws, classes, d), `covariance` (draws, 1 or classes, d, d)."""

    def __init__(self, means: np.ndarray, covariance: np.ndarray) -> None:
        factors = cholesky(covariance)
        self.whiten = invert_lower(factors)
        self.log_root_det = log_pivots(factors)
        self.means = (self.whiten @ means[..., None])[..., 0]

    def distances(self, X: np.ndarray) -> np.ndarray:
        """(draws, classes, rows): squared Mahalanobis distances."""
        draws, groups, width, _ = self.whiten.shape
        classes = self.means.shape[1]
        if draws == groups == 1 and np.vecdot(self.means, self.means).max() < _EXPANDABLE:
            white = X @ self.whiten[0, 0].T
            found = white @ (-2 * self.means[0].T)
            found += np.vecdot(white, white)[:, None]
            found += np.vecdot(self.means[0], self.means[0])
            return np.maximum(found, 0, out=found).T[None]
        distances = np.empty((draws, classes, len(X)))
        for span in spans(draws, _CACHE_CELLS // max(classes * width * len(X), 1)):
            whiten, means = self.whiten[span], self.means[span]
            stacked = whiten.reshape(len(whiten) * groups * width, width)
            white = (stacked @ X.T).reshape(len(whiten), groups, width, len(X))
            gaps = white - means[..., None]
            distances[span] = np.einsum("skjr,skjr->skr", gaps, gaps)
        return distances

    @cached_property
    def between_classes(self) -> np.ndarray:
        """(classes, classes): the first draw's squared distances, under a shared covariance."""
        return scipy.spatial.distance.cdist(self.means[0], self.means[0], "sqeuclidean")

    def log_density(self, X: np.ndarray) -> np.ndarray:
        """(draws, rows, classes)"""
        scores = self.distances(X)
        scores *= -0.5
        scores -= self.log_root_det[..., None] + X.shape[1] / 2 * _LOG_2PI
        return scores.transpose(0, 2, 1)

    def log_student(self, X: np.ndarray, dof: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """(rows, classes): Student-t, with the one draw's covariance × stretch / dof as shape."""
        width = X.shape[1]
        constant = _log_gamma_ratio(dof / 2, width / 2) - width / 2 * np.log(np.pi * stretch)
        tails = (dof + width) / 2 * np.log1p(self.distances(X)[0].T / stretch)
        return constant - self.log_root_det[0] - tails


class IndependentNormals:
    """`means` and `sigma` are (draws, classes, columns). Sparse rows take no `centre`."""

    def __init__(self, means: np.ndarray, sigma: np.ndarray, centre: np.ndarray | None) -> None:
        self.centre = centre
        means = means if centre is None else means - centre
        squares = (means / sigma) ** 2
        expandable = squares.max(axis=(0, 1)) < _EXPANDABLE
        self.quick, self.careful = np.flatnonzero(expandable), np.flatnonzero(~expandable)
        self.means, self.sigma = means[..., self.careful], sigma[..., self.careful]
        precision = sigma[..., self.quick] ** -2.0
        self.linear = cells.as_table(means[..., self.quick] * precision)
        self.quadratic = cells.as_table(-0.5 * precision)
        at_zero = -np.log(sigma) - 0.5 * (_LOG_2PI + np.where(expandable, squares, 0))
        self.constants = cells.as_table(at_zero)
        self.constant = at_zero.sum(axis=-1)[:, None]

    def log_density(self, X: Any) -> np.ndarray:
        """(draws, rows, classes)"""
        X = X if self.centre is None else X - self.centre
        filled, missing = cells.split_missing(X)
        quick = cells.columns_of(filled, self.quick)
        scores = cells.apply_table(quick, self.linear)
        scores += cells.apply_table(quick * quick, self.quadratic)
        scores += self.constant
        if missing is not None:
            scores -= cells.apply_table(missing, self.constants)
        if len(self.careful):
            for span in spans(X.shape[0], _CACHE_CELLS // self.means.size):
                values = cells.dense(X[span][:, self.careful])[:, None]
                gaps = (values - self.means[:, None]) / self.sigma[:, None]
                scores[:, span] -= 0.5 * np.nansum(gaps**2, axis=-1)
        return scores


def independent_students(
    X: Any, dof: np.ndarray, centre: np.ndarray, shifts: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """(rows, classes). Each column is centre + shift + spread × t(dof) / √dof."""
    scores = np.empty((X.shape[0], len(dof)))
    columns = X.indices if sparse.issparse(X) else slice(None)
    centred = cells.stored(X) - centre[columns]
    missing = np.isnan(centred)
    for k, nu in enumerate(dof):
        peak = _log_gamma_ratio(nu / 2, 0.5) - np.log(np.sqrt(np.pi) * spread[k])
        gaps = (centred - shifts[k, columns]) / spread[k, columns]
        densities = peak[columns] - (nu + 1) / 2 * np.log1p(gaps**2)
        densities[missing] = 0
        if sparse.issparse(X):
            at_zero = peak - (nu + 1) / 2 * np.log1p(((centre + shifts[k]) / spread[k]) ** 2)
            changes = cells.with_values(X, densities - at_zero[columns])
            scores[:, k] = at_zero.sum() + changes.sum(axis=1)
        else:
            scores[:, k] = densities.sum(axis=1)
    return scores


def _log_gamma_ratio(a: Any, step: float) -> Any:
    """log Γ(a + step) - log Γ(a), which keeps its digits when `a` counts millions of rows."""
    return special.gammaln(step) - special.betaln(a, step) if step else 0 * a
