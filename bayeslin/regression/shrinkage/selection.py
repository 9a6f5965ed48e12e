"""Which slopes are far too large for the sd that the others share.

Forward selection of fixed effects in a linear mixed model, whose random effects are the slopes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from bayeslin.regression.shrinkage.projection import Projection

# Each is a p-value times the number of tests. Strong columns hide each other, so the search
# goes on through doubtful steps, and keeps them if a later one is clear.
_CLEAR, _DOUBTFUL = 0.01, 0.5
_CLOSE = 20  # a column whose p-value is within this factor of the least could be the true one
_SHORTLIST, _MOST_STEPS = 24, 24
_LEAST_P_VALUE = 1e-300
_LEAST_SCALE = 2  # a slope nearer the shared sd than this is already at home under it
_WIDEST_SCALE = 1e5  # past this, rounding would hide the other columns
_SIGNALS = np.exp(np.arange(-5, 12, 0.25))  # the sd of the slopes' part of eta, over the noise's


@dataclass(frozen=True)
class Candidates:
    """Each column alone, and the columns of each small term together."""

    squares: np.ndarray  # each column's sum of squares, or 0 if it is not to be tested alone
    terms: Sequence[np.ndarray]
    inflation: np.ndarray  # of each column's score variance, by outlying rows
    dof: float  # of the residuals, before any column is chosen
    # How much of a column's effect the others may cancel, in sds of the response.
    most_cancelled: float = np.inf

    def __len__(self) -> int:
        return len(self.squares) + len(self.terms)

    def best(self, products: np.ndarray, ratio: float, chosen: np.ndarray) -> list[np.ndarray]:
        """Going by their products with the residuals, as if the columns were orthogonal."""
        with np.errstate(all="ignore"):
            scores = np.vecdot(products, products) * (1 / self.squares + ratio**2) / self.inflation
        scores[chosen] = scores[self.squares == 0] = 0
        top = np.argpartition(-scores, min(_SHORTLIST, len(scores) - 1))[:_SHORTLIST]
        terms = [at for at in self.terms if scores[at].any()]
        terms.sort(key=lambda at: -scores[at].mean())
        return [*top[scores[top] > 0, None], *terms[: _SHORTLIST // 4]]


@dataclass(frozen=True)
class Selection:
    scales: dict[int, float]  # for each chosen column, its prior sd over the shared one
    unexplained: float  # the share of the response's sd that those columns leave
    next_best: list[np.ndarray]


class _MixedModel:
    """With the `chosen` columns fixed, at the most probable ratio of the slopes' sd to the noise's.

    The likelihood is the restricted one, and the signal has a half-Cauchy prior.
    """

    def __init__(self, projection: Projection, dof: float, chosen: np.ndarray) -> None:
        self.projection, self.chosen = projection, chosen
        fixed, count = _basis(projection.coordinates(chosen)), projection.responses.shape[1]
        self.dof = dof - fixed.shape[1]
        ratios = _SIGNALS * np.sqrt(dof / (projection.counts @ projection.space.singular**2))
        weights = 1 / (1 + np.outer(ratios**2, projection.space.singular**2))
        residuals = projection.responses - fixed @ (fixed.T @ projection.responses)
        self.unexplained = float(np.sqrt((projection.outside + (residuals**2).sum()) / count))

        weighted = fixed.T * weights[:, None]
        grams, products = weighted @ fixed, weighted @ residuals
        explained = (products * np.linalg.solve(grams, products)).sum(axis=(1, 2))
        rss = projection.outside + weights @ np.vecdot(residuals, residuals) - explained
        rss = np.maximum(rss, 1e-20)
        fit = np.log(weights) @ projection.counts - np.linalg.slogdet(grams)[1]
        best = np.argmax(
            count * (fit - self.dof * np.log(rss)) / 2 - np.log(_SIGNALS + 1 / _SIGNALS)
        )
        self.ratio, self.rss, self._roots = ratios[best], rss[best], np.sqrt(weights[best, :, None])
        self.sd = self.ratio * np.sqrt(self.rss / self.dof / count)
        self.fixed = fixed

    def _whitened(self, values: np.ndarray, base: _MixedModel) -> np.ndarray:
        """At this ratio, less their part along the columns that `base` has chosen."""
        values, fixed = self._roots * values, self._roots * base.fixed
        if not fixed.size:
            return values
        return values - fixed @ np.linalg.solve(fixed.T @ fixed, fixed.T @ values)

    def products(self) -> np.ndarray:
        """Of every column with the residuals."""
        return self.projection.products(
            self._roots * self._whitened(self.projection.responses, self)
        )

    def tests(self, sets: _Sets, base: _MixedModel) -> tuple[np.ndarray, np.ndarray]:
        """For each set added to `base`, at this ratio: its p-value, and the size of its slopes."""
        count, starts = self.projection.responses.shape[1], sets.starts
        residuals = self._whitened(self.projection.responses, base)
        columns = self._whitened(sets.coordinates, base)
        squares, products = np.vecdot(columns.T, columns.T), columns.T @ residuals
        # What is left of a copy of a chosen column is rounding.
        is_new = squares > 1e-12 * (self._roots.T**2 @ sets.coordinates**2)[0]
        slopes = products / np.where(is_new, squares, np.inf)[:, None]
        ranks = np.ones(len(starts))
        for place in np.flatnonzero(sets.sizes > 1):
            at = slice(starts[place], starts[place] + sets.sizes[place])
            own = columns[:, at] * is_new[at]
            slopes[at], _, ranks[place], _ = np.linalg.lstsq(own, residuals, 1e-6)
        rss, left = self.projection.outside + np.vdot(residuals, residuals), base.dof - ranks
        # With few columns, the shared sd is known less well than the noise is.
        dof = np.minimum(left, self.projection.space.width - len(base.chosen) - ranks)
        if count > 1:  # the chosen columns leave more of some responses than of others
            responses = self.projection.responses
            scatter = np.eye(count) - responses.T @ responses + residuals.T @ residuals
            products = products @ np.linalg.pinv(scatter, 1e-9, hermitian=True) * rss / count
        gains = np.add.reduceat(np.vecdot(slopes, products), starts) / sets.inflation
        with np.errstate(all="ignore"):
            p_values = fdtrc(count * ranks, count * dof, gains / ranks * left / abs(rss - gains))
        squares = np.add.reduceat(np.vecdot(slopes, slopes), starts) / sets.sizes / count
        is_void = np.isnan(p_values) | sets.are_cancelled(slopes)
        return np.where(is_void, 1, p_values + _LEAST_P_VALUE), np.sqrt(squares)


class _Sets:
    """Sets of columns, laid end to end."""

    def __init__(
        self, sets: list[np.ndarray], projection: Projection, candidates: Candidates
    ) -> None:
        every, self.sizes = np.concatenate(sets), np.array([len(at) for at in sets])
        self.starts, self.coordinates = (
            self.sizes.cumsum() - self.sizes,
            projection.coordinates(every),
        )
        self.inflation = np.add.reduceat(candidates.inflation[every], self.starts) / self.sizes
        self._responses, self._most_cancelled = projection.responses, candidates.most_cancelled

    def are_cancelled(self, slopes: np.ndarray) -> np.ndarray:
        """Whether a lone column's slope is too far from the one it has with no other columns."""
        squares = np.vecdot(self.coordinates.T, self.coordinates.T)
        gaps = slopes * squares[:, None] - self.coordinates.T @ self._responses
        is_far = np.sqrt(np.vecdot(gaps, gaps)) / self._most_cancelled > np.sqrt(squares)
        return is_far[self.starts] & (self.sizes == 1)


def select(
    projection: Projection, candidates: Candidates, among: list[np.ndarray] | None = None
) -> Selection:
    """`among` limits the search, where the projection has the coordinates of only those columns."""
    most = min(candidates.dof / 3, len(candidates.squares) / 2)
    model = kept = _MixedModel(projection, candidates.dof, np.zeros(0, dtype=int))
    sizes: dict[int, float] = {}
    for _ in range(_MOST_STEPS):
        sets = among or candidates.best(model.products(), model.ratio, model.chosen)
        if not (sets := [at for at in sets if len(model.chosen) + len(at) <= most]):
            break
        # The best set has inflated the ratio, so the tests that count use the ratio without it.
        laid_out = _Sets(sets, projection, candidates)
        p_values, _ = model.tests(laid_out, model)
        trial = np.union1d(model.chosen, sets[p_values.argmin()])
        following = _MixedModel(projection, candidates.dof, trial)
        p_values, found = following.tests(laid_out, model)
        p_values *= len(candidates)
        if (least := p_values.min()) > _DOUBTFUL:
            break
        taken = np.flatnonzero(p_values <= max(least, min(_CLOSE * least, _CLEAR)))
        for place in taken:
            sizes |= {at: max(found[place], sizes.get(at, 0)) for at in sets[place].tolist()}
        if sizes.keys() != set(trial):
            following = _MixedModel(projection, candidates.dof, np.array(sorted(sizes)))
        if following.dof < candidates.dof / 2:
            break
        model = following
        kept = model if least < _CLEAR else kept
    # Two digits, so that rounding errors do not reach the prior.
    scales = {at: float(f"{min(sizes[at] / kept.sd, _WIDEST_SCALE):.2g}") for at in kept.chosen}
    scales = {at: scale for at, scale in scales.items() if scale >= _LEAST_SCALE}
    next_best = candidates.best(kept.products(), kept.ratio, kept.chosen) if among else []
    return Selection(scales, max(kept.unexplained, 1 / _WIDEST_SCALE), next_best)


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal, of their span."""
    if not columns.size:
        return columns
    left, singular, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0), False)
    return left[:, singular > 1e-7]
