"""Starting points for Student-t noise, from fits that ignore some of the rows.

An exact fit to a few random rows is often free of every outlier, however far out it lies
(Rousseeuw's elemental sets). Reweighted least squares then takes it to the nearest mode.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.terms.fixed import Fixed

MEANING = (
    "Student-t noise has a mode for each set of rows that it can treat as outliers. Look for "
    "wrong values among the predictors, or for two populations among the rows."
)

MOST_COLUMNS = 300
_SAMPLE_ROWS = 2000
_SUBSETS, _REFINED, _KEPT = 500, 30, 5
_REFINEMENTS = 20
_WORK = 2e7  # multiplications in one pass over the subsets, or over the fits that are refined
_NU, _NEARLY_NORMAL = 2.0, 30.0
# With this share of the rows fitted exactly, the density has no bound once nu is under 1/2.
_TIED_SHARE, _TIED_NU = 1 / 3, 0.25


@dataclass(frozen=True)
class Fits:
    coefficients: np.ndarray  # (fits, columns)
    sigma: np.ndarray
    nu: np.ndarray


def sample_of(rows: Rows, fixed: Fixed) -> tuple[np.ndarray, ...]:
    """The standardised X, y, weights and any known standard errors of some random rows.

    It takes one pass, and the same blocks give the same sample.
    """

    def lowest_keys(keyed: np.ndarray) -> np.ndarray:
        return keyed[np.argsort(keyed[:, 0])[:_SAMPLE_ROWS]]

    def of_block(block: Design) -> np.ndarray:
        keys = np.random.default_rng(zlib.crc32(block.response.tobytes())).random(len(block))
        chosen = np.argsort(keys)[:_SAMPLE_ROWS]
        some = block[chosen]
        X = fixed.matrix(some).apply(np.diag(fixed.units)).T
        y = some.response - fixed.origin.sum() - (0 if some.offset is None else some.offset)
        se = some.extras.get("se", np.zeros(len(y)))
        return np.column_stack([keys[chosen], X, y, some.frequencies, se])

    table = rows.reduce(of_block, lambda left, right: lowest_keys(np.vstack([left, right])))
    return table[:, 1:-3], *table[:, -3:].T


def outlier_fits(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fits:
    """Distinct fits that treat some rows as outliers, and one that treats none so.

    X has any column of ones, and its columns are of similar size.
    """
    rng = np.random.default_rng(0)
    count, width = X.shape
    subsets = int(np.clip(_WORK // max(width, 1) ** 3, 5, _SUBSETS))
    chosen = rng.choice(count, (subsets, width), p=weights / weights.sum())
    # With many columns few subsets are clean, so also fit the rows that look most ordinary.
    everything, *trimmed = _least_squares(X, y, weights * _central_rows(X, y))
    candidates = np.vstack([trimmed, _solve(X[chosen], y[chosen])])
    sigma, scores = _score(y - candidates @ X.T, weights)

    # The best tend to share one mode, so a spread of the others is refined too.
    half = int(np.clip(_WORK // (count * max(width, 1) ** 2), 4, _REFINED)) // 2
    spread = np.geomspace(half, len(candidates) / 2 + half, half).astype(int)
    best = np.argsort(-scores).take(np.r_[:half, spread], mode="clip")
    fits, sigma = _refined(X, y, weights, candidates[best], sigma[best])

    residuals, kept = y - fits @ X.T, list[int]()
    for at in np.argsort(-_log_likelihood(residuals, sigma, weights)):
        gaps = np.abs(residuals[kept] - residuals[at]).max(axis=1)
        if len(kept) < _KEPT and (gaps > sigma[at]).all():
            kept.append(at)
    plain_sd = np.sqrt(np.average((y - X @ everything) ** 2, weights=weights))
    tied = _through_ties(X, y, weights, candidates, 1e-7 * plain_sd)
    return Fits(
        np.vstack([fits[kept], everything, tied]),
        np.r_[sigma[kept], plain_sd, np.full(len(tied), 1e-5 * plain_sd)],
        np.r_[np.full(len(kept), _NU), _NEARLY_NORMAL, np.full(len(tied), _TIED_NU)],
    )


def _through_ties(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, fits: np.ndarray, rounding: float
) -> np.ndarray:
    """One fit or none: it passes through many more rows than any fit can."""
    exact = np.abs(y - fits @ X.T) <= rounding
    shares = exact @ weights / weights.sum() * (exact.sum(axis=1) > 2 * X.shape[1])
    return fits[[shares.argmax()]] if shares.max() > _TIED_SHARE else fits[:0]


def _central_rows(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(4, rows): all; the most central by the predictors, by the response, and by both."""
    gaps = np.abs((table := np.column_stack([X, y])) - np.median(table, axis=0))
    typical = np.median(gaps, axis=0)
    gaps /= np.where(typical > 0, typical, np.inf)  # indicators have no outliers
    far = np.array([gaps[:, :-1].max(axis=1, initial=0), gaps[:, -1], gaps.max(axis=1)])
    return np.vstack([np.ones(len(y)), far <= np.quantile(far, 0.6, axis=1, keepdims=True)])


def _solve(A: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Stacked least squares. A slight ridge gives zero to what the rows leave open."""
    gram = A.mT @ A
    ridge = 1e-10 * np.diagonal(gram, axis1=1, axis2=2) + 1e-100
    return np.linalg.solve(gram + ridge[:, None] * np.eye(A.shape[2]), A.mT @ b[..., None])[..., 0]


def _least_squares(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One fit for each row of `weights`."""
    roots = np.sqrt(weights)
    return _solve(roots[..., None] * X, roots * y)


def _score(residuals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.abs(residuals)
    middle = 3 * sizes.shape[1] // 5
    sigma = np.partition(sizes, middle, axis=1)[:, middle] + 1e-9 * sizes.max() + 1e-100
    return sigma, _log_likelihood(residuals, sigma, weights)


def _log_likelihood(residuals: np.ndarray, sigma: np.ndarray, weights: np.ndarray) -> np.ndarray:
    squares = (residuals / sigma[:, None]) ** 2
    return -(_NU + 1) / 2 * np.log1p(squares / _NU) @ weights - weights.sum() * np.log(sigma)


def _refined(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, fits: np.ndarray, sigma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The EM algorithm at fixed degrees of freedom."""
    floor = 1e-6 * sigma
    squares = (y - fits @ X.T) ** 2
    for _ in range(_REFINEMENTS):
        trust = weights / (_NU + squares / sigma[:, None] ** 2)
        fits = _least_squares(X, y, trust)
        squares = (y - fits @ X.T) ** 2
        sigma = np.sqrt((trust * squares).sum(axis=1) / trust.sum(axis=1)) + floor
    return fits, sigma
