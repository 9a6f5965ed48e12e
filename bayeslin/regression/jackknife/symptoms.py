"""Quick tests of whether the rows pull on the slopes harder than the model expects.

A row's pull on a slope is its score times that slope's column of the fit's covariance. The model
expects the pulls to be independent, and their squares to add up to the slope's variance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtri

from bayeslin.data.design import BOUNDS, Design
from bayeslin.families.base import ClassFamily, Family, Given
from bayeslin.families.parameters import NOISE
from bayeslin.posterior import Params, Posterior, take_draws
from bayeslin.regression.absorbed.conditional import unit_sd
from bayeslin.regression.absorbed.profile import profiled
from bayeslin.regression.jackknife.steps import sums_by
from bayeslin.regression.record import Regression
from bayeslin.streams import stream

NOTABLE = 1.2**2  # a variance, over the model's. Its 95% intervals then cover 90%.
LEAST_CLUSTERS = 8
# Of the tests, each over all the slopes. That of neighbours is powerful, and is run most often.
_LEVEL, _LEVEL_OF_NEIGHBOURS = 0.01, 0.002
_RUN = 16  # rows
_LEAST_LEFT = 0.6  # an absorbed effect gives a level's two rows the same pull
_MOST_SLOPES = 40
_MOST_DRAWS = 1000
_REPLICATES = 60
_BATCH_CELLS = 2**14
_SURE, _SURE_IF_CENSORED = 4.0, 3.0  # standard errors of the excess, by the rows' own scatter


@dataclass(frozen=True)
class Pulls:
    rows: Design
    eta: np.ndarray  # (channels, 1, rows)
    reach: np.ndarray  # (channels, slopes, rows): how far a unit of score moves each slope
    slope: np.ndarray  # (channels, rows)
    curvature: np.ndarray  # (channels, channels, rows)
    values: np.ndarray  # (slopes, rows)
    retained: np.ndarray | None = None  # (rows,): the variance that absorbed effects leave to each

    @property
    def left(self) -> np.ndarray:
        """(slopes,): the share of each one's variance that the squared pulls are left with."""
        if self.retained is None:
            return np.ones(len(self.values))
        expected = self.reach[0] ** 2 * self.curvature[0, 0] * self.rows.frequencies
        return expected @ self.retained / expected.sum(axis=1)


class Probe:
    """Of a fit's slopes; of the intercept, if there is none."""

    def __init__(self, model: Regression, posterior: Posterior) -> None:
        self.model, main, draws = model, model.main, posterior.draws
        names = [name for fixed in model.fixed for name in fixed.dims]
        root = posterior.deviations
        if root is None:
            draws = take_draws(draws, slice(None, None, max(posterior.size // _MOST_DRAWS, 1)))
        self.point = {name: draws[name].mean(0)[None] for name in (*names, *model.constants.dims)}
        if root is None:
            count = len(draws[main.coef])
            root = {name: (draws[name] - self.point[name]) / np.sqrt(count - 1) for name in names}
        if model.absorbed and model.is_normal and posterior.is_point:
            self.point[NOISE] = unit_sd(model, self.point)
        terms = sorted(model.encoding.terms.values(), key=len)
        columns = np.array([main.first + at for term in terms for at in term] or [0])
        self.tested = (columns[:, None] + main.width * np.arange(main.scores.count)).ravel()
        self.tested = self.tested[:_MOST_SLOPES]
        # The levels of a large factor come last, and would only slow the tests of dependence.
        plain = sum(len(term) for term in terms if len(term) < LEAST_CLUSTERS - 1)
        self._leading = plain * main.scores.count or _MOST_SLOPES
        along = main.tabulate(root)[:, self.tested]
        self.variances = (along * along).sum(axis=0)
        self._covariances: Params = {name: (root[name].T @ along).T for name in names}

    def pulls(self, rows: Design) -> Pulls:
        model, given, rows = self.model, rows, profiled(self.model, rows)
        eta, own = model.eta(self.point, rows), model.constants.given(self.point)
        slope = model.response.slope(rows, eta, own)[:, 0]
        curvature = model.response.curvature(rows, eta, own)[:, :, 0]
        parts = [fixed.apply(self._covariances, rows) for fixed in model.fixed]
        reach = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if model.constants.level:  # which follows the slopes, as an intercept would
            weights = curvature[0, 0] * rows.frequencies
            reach[0] -= (reach[0] @ weights / weights.sum())[:, None]
        values = reach[0] * slope[0] if len(slope) == 1 else np.einsum("csr,cr->sr", reach, slope)
        retained = None
        if model.absorbed:
            unit = self.point[NOISE].item() ** 2 if model.is_normal else 1
            retained = model.absorbed.retained(given, unit * curvature[0, 0])
        return Pulls(rows, eta, reach, slope, curvature, values, retained)

    def scatters_more(self, pulls: Pulls) -> bool:
        """Than the model has it, on some slope. The rows' weights must be equal."""
        model, variances, curvature = self.model, self.variances, pulls.curvature
        sampled = min(len(pulls.rows) / model.count, 1)
        if not model.is_normal:
            # Overdispersion shows most clearly in the level of eta, on which all rows pull alike.
            level = np.zeros_like(pulls.reach[:, :1])
            level[0] = variance = sampled / curvature[0, 0].sum()
            values = np.vstack([pulls.values, level[0] * pulls.slope[0]])
            pulls = replace(pulls, reach=np.hstack([pulls.reach, level]), values=values)
            variances = np.append(variances, variance)
        if len(reach := pulls.reach) == 1:
            expected = reach[0] * reach[0] * curvature[0, 0]
        else:
            expected = (np.einsum("csr,cdr->dsr", reach, curvature) * reach).sum(axis=0)
        # The fit has moved towards each row, by a leverage that is at least this.
        leverage = np.minimum((expected / variances[:, None]).max(axis=0), 0.9)
        squares, base = pulls.values * pulls.values, expected.sum(axis=1)
        # The estimate of a normal's sigma has shrunk with the residuals.
        shrinkage = 1 - len(model.labels) / model.count if model.is_normal else 1
        excess = squares @ (shrinkage / (1 - leverage)) / (left := pulls.left) - base
        if not (is_notable := excess > (NOTABLE - 1) * np.maximum(base, sampled * variances)).any():
            return False
        scale = np.linalg.norm(expected, axis=1)
        # Of the χ² that has the same three moments as the squares' sum.
        dof = scale**6 / np.vecdot(expected * expected, abs(expected)) ** 2
        dof, scale = dof * left, scale / np.sqrt(left)  # the residuals of a level are tied together
        chance = len(base) * chdtrc(dof, dof + np.sqrt(dof) * excess / scale)[is_notable].min()
        if model.is_normal or not chance < 5 * _LEVEL:
            return bool(chance < _LEVEL)
        sure = (excess / np.linalg.norm(squares - expected, axis=1))[is_notable].max()
        if BOUNDS[0] in pulls.rows.extras:  # there is no simulating how rows come to be censored
            return bool(sure > _SURE_IF_CENSORED)
        observed = (excess / scale)[is_notable].max()
        return bool(sure > _SURE) or self._beats_replicates(pulls, base, scale, observed)

    def _beats_replicates(
        self, pulls: Pulls, base: np.ndarray, scale: np.ndarray, observed: float
    ) -> bool:
        """Rare events give the squares a longer tail than χ²'s, which only simulation shows."""
        model, rng, count = self.model, stream(0), len(pulls.rows)
        order = np.lexsort([pulls.reach[0, 0], pulls.eta[0, 0]])  # so the rows' own is immaterial
        own, reach = model.constants.given(self.point), pulls.reach[..., order]
        batches = min(-(-_REPLICATES * count // _BATCH_CELLS), _REPLICATES)
        taken = np.tile(order, -(-_REPLICATES // batches))
        rows = replace(pulls.rows, X=np.zeros((count, 0)), blocks=()).take_rows(taken)
        eta = pulls.eta[..., taken]
        for _ in range(batches):
            y = _simulate(model.family, *model.response.arguments(rows, eta, own), rng)
            slope = model.response.slope(replace(rows, y=y), eta, own)
            values = np.einsum("csr,cbr->bsr", reach, slope.reshape(len(slope), -1, count))
            if (((values * values).sum(axis=2) - base) / scale >= observed).any():
                return False
        return True

    def within(self, pulls: Pulls, share: float, codes: np.ndarray) -> float:
        """If the rows of a cluster pull together, how many times the model's variance that gives.

        Else 0. The rows are this `share` of them all.
        """
        count, values = codes.max() + 1, pulls.values[: self._leading]
        weighted = values if pulls.rows.weights is None else values * pulls.rows.weights
        together = (sums_by(codes, weighted.T, count) ** 2).sum(axis=0)
        left = pulls.left[: len(values)]
        apart = np.vecdot(weighted, values) / left
        ratios = together / np.maximum(apart, share * self.variances[: len(values)])
        if not (is_notable := ratios > NOTABLE).any():
            return 0.0
        # If the rows are independent, the clusters' totals are about normal with these variances.
        variances = sums_by(codes, (weighted * values)[is_notable].T, count) / left[is_notable]
        dof = apart[is_notable] ** 2 / (variances**2).sum(axis=0)
        chances = chdtrc(dof, dof * (together / apart)[is_notable])
        return float(ratios[is_notable][chances < _LEVEL / len(ratios)].max(initial=0))

    def along(self, pulls: Pulls, share: float, cells: np.ndarray | None = None) -> float:
        """The same if each row pulls with the one before it, or each cell with the one 1 less."""
        values, follows = pulls.values[: self._leading], 1.0
        if cells is not None:
            cells, codes = np.unique_inverse(cells)
            values = sums_by(codes, (values * pulls.rows.frequencies).T, len(cells)).T
            follows = np.diff(cells) == 1
        products, squares = values[:, 1:] * values[:, :-1] * follows, np.vecdot(values, values)
        total = products.sum(axis=1)
        limit = -ndtri(_LEVEL_OF_NEIGHBOURS / len(total))
        is_real = total > limit * np.sqrt(np.vecdot(products, products))
        is_real &= pulls.left[: len(total)] > _LEAST_LEFT
        if not is_real.any():
            return 0.0
        # As if the correlation fell off geometrically, unless runs of rows show that it lasts.
        correlation = (total / squares).clip(None, 0.99)
        runs = np.add.reduceat(values, np.arange(0, values.shape[1], _RUN), axis=1)
        ratios = np.maximum((1 + correlation) / (1 - correlation), np.vecdot(runs, runs) / squares)
        ratios *= np.minimum(squares / (share * self.variances[: len(values)]), 1)
        return float(ratios[is_real & (ratios > NOTABLE)].max(initial=0))


def _simulate(
    family: Family, eta: np.ndarray, given: Given, rng: np.random.Generator
) -> np.ndarray:
    if not isinstance(family, ClassFamily):
        return family.simulate(eta, given, rng)[0]
    below = np.exp(family.log_proba(eta, given)[0, :, :-1]).cumsum(axis=1)
    return (below < rng.random((len(below), 1))).sum(axis=1)
