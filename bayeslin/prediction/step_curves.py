"""Survival under Cox's step baseline, and the uncertainty that the baseline adds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import digamma, gammaincinv, ndtri, polygamma

from bayeslin.data.design import STRATA, Design, NoRows
from bayeslin.data.schema import STRATA_KEY
from bayeslin.errors import DataError, OptionError, listing
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.parallel import spans
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.prediction.blocks import by_blocks, equal_tails
from bayeslin.prediction.groups import averaged_params, spread_for, with_groups
from bayeslin.regression.group_average import is_averaged
from bayeslin.regression.step_baseline import StepBaseline, has_step_baseline, moving
from bayeslin.streams import stream

NOISE = "baseline_noise"  # beside the parameters: each node's error in the log cumulative hazard
_NODES = 48  # that stand for a stratum's steps in a restricted mean
_DIRECTIONS = 8  # of the baseline's noise that hold nearly all of a restricted mean's variance
_KEPT_DRAWS = 1000
_EXACT_CELLS = 2**24  # draws × rows × times; with more, three cumulants stand for the draws
_MOST_SKEW = 1.2  # for which they do
_CACHED_CELLS = 2**15
_LEAST_LOG = -300  # of a chance; exp is far slower where it underflows


def baseline_to_keep(fit: Fit) -> StepBaseline | None:
    """All that a Cox fit's curves will need once it has lost its rows."""
    if not has_step_baseline(fit.model) or isinstance(fit.rows, NoRows):
        return fit.baseline
    if fit.baseline or not (fit.posterior.deviations and fit.regression.effects.terms):
        return fit.step_baseline
    row = with_groups(fit.model.encoding, fit.rows.in_memory()[:1], "average")
    spread = spread_for(fit, row)
    kept = np.linspace(0, count_draws(spread) - 1, _KEPT_DRAWS).astype(int)
    return replace(fit.step_baseline, spread=take_draws(spread, kept))


def uncertain_params(fit: Fit, rows: Design) -> Params:
    """The baseline moves with every effect, whichever of them the rows have."""
    return fit.step_baseline.spread or spread_for(fit, rows)


def strata_of(fit: Fit, rows: Design) -> np.ndarray:
    strata = rows.extras.get(STRATA, np.zeros(len(rows), np.intp))
    if (strata >= len(fit.step_baseline.ends)).any():
        raise DataError(
            f"Some rows are in a stratum of {listing(fit.model.encoding.strata)} that the fit "
            "never saw, so they have no baseline hazard. scale='link' needs none."
        )
    return strata


def stratum_name(fit: Fit, code: int) -> str:
    """With a leading space, or nothing if there are no strata."""
    encoding = fit.model.encoding
    if not encoding.strata:
        return ""
    labels = zip(encoding.strata, encoding.learnt.groups[STRATA_KEY][code], strict=True)
    return " where " + " and ".join(f"{name!r} is {label!r}" for name, label in labels)


def _survival(log_hazard: np.ndarray) -> np.ndarray:
    """From the log of a cumulative hazard, which it overwrites."""
    hazard = np.exp(np.minimum(log_hazard, np.log(-_LEAST_LOG), out=log_hazard), out=log_hazard)
    return np.exp(np.negative(hazard, out=hazard), out=hazard)


@dataclass(frozen=True)
class StepCurve:
    """The baselines of some strata at a few nodes, which are in the order of time."""

    fit: Fit
    strata: np.ndarray  # ascending
    steps: np.ndarray  # (strata, nodes)
    logs: np.ndarray  # of the cumulative hazard there
    # (strata, nodes, outputs), if the outputs are weighted sums of the survival at the nodes.
    weights: np.ndarray | None = None
    needed: float = -np.inf  # the time to which a row's stratum must have been followed
    _recent: list[tuple[Params, Any]] = field(default_factory=list, init=False)

    @classmethod
    def at(cls, fit: Fit, times: np.ndarray, strata: np.ndarray | None = None) -> StepCurve:
        """Survival past each of these ascending times. It stays level once follow-up ends."""
        baseline = fit.step_baseline
        strata = np.arange(len(baseline.ends)) if strata is None else strata
        steps = baseline.steps_at(strata, times)
        return cls(fit, strata, steps, baseline.logs(steps))

    @classmethod
    def up_to(cls, fit: Fit, limits: np.ndarray, powers: Any = 1) -> StepCurve:
        """The mean of min(time, limit) to a power, for each of the limits.

        Steps of nearly the same height share a node, which has their average hazard.
        """
        baseline, found = fit.step_baseline, []
        strata = np.arange(len(baseline.ends))
        for first, last in baseline.steps_at(strata, np.array([0, limits.max()])):
            starts = np.union1d(baseline.times[first : last + 1].clip(0), limits)
            starts, stops = starts[:-1], starts[1:]
            steps = first + np.searchsorted(baseline.times[first + 1 : last + 1], starts, "right")
            hazard, key = baseline.cumulative[steps], np.arange(len(steps))
            if len(steps) > _NODES:
                key = np.ceil(_NODES * np.cbrt(hazard / (hazard[-1] or 1)))
                key += np.searchsorted(np.sort(limits), starts, "right")
            node = np.unique(key, return_inverse=True)[1]
            mean = np.bincount(node, hazard * (stops - starts)) / np.bincount(node, stops - starts)
            nearest = steps[np.searchsorted(hazard, mean * (1 - 1e-12))]
            areas = (stops[:, None] ** powers - starts[:, None] ** powers) * (
                stops[:, None] <= limits
            )
            found.append((nearest, mean, np.array([np.bincount(node, each) for each in areas.T]).T))
        size = max(len(mean) for _, mean, _ in found)
        steps = np.array([np.pad(each, (0, size - len(each)), "edge") for each, _, _ in found])
        means = np.array([np.pad(each, (0, size - len(each)), "edge") for _, each, _ in found])
        weights = np.array([np.pad(each, ((0, size - len(each)), (0, 0))) for _, _, each in found])
        with np.errstate(divide="ignore"):
            return cls(fit, strata, steps, np.log(means) + baseline.levels[:, None], weights)

    @property
    def cost(self) -> int:
        return self.steps.shape[1]

    def _increments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cumulative hazard, and each node's rise in it and in its variance."""
        baseline = self.fit.step_baseline
        hazard = baseline.cumulative[self.steps]
        rise, variance = np.diff([hazard, baseline.variance[self.steps]], prepend=0).clip(0)
        return np.where(hazard > 0, hazard, 1), rise, variance

    def with_noise(self, params: Params) -> Params:
        """Given the rest, each rise in the baseline is an independent gamma variable."""
        count, (hazard, rise, variance) = count_draws(params), self._increments()
        require_memory(
            4 * count * self.steps.size,
            f"The baselines of {len(self.strata):,} strata at {self.cost:,} times",
            "Ask for fewer times, or use method='map'.",
        )
        varies = (rise > 0) & (variance > 0)
        shape = np.divide(rise**2, variance, out=np.ones_like(rise), where=varies)
        gammas = stream([self.fit.posterior.seed, 7]).standard_gamma(shape, (count, *shape.shape))
        drawn = np.cumsum(rise * np.where(varies, gammas / shape, 1), axis=-1)
        return {**params, NOISE: np.log(np.maximum(drawn / hazard, 1e-300))}

    def noise_directions(self) -> Iterator[np.ndarray]:
        """For each stratum, a root of that noise's covariance: (directions, strata, nodes)."""
        hazard, _, variance = self._increments()
        roots = np.triu(np.sqrt(variance)[:, :, None] / hazard[:, None, :])
        for at, root in enumerate(roots):
            if self.weights is not None:
                turn = np.linalg.svd(root * hazard[at] * self.weights[at].sum(axis=1)).U
                root = turn[:, : _DIRECTIONS * self.weights.shape[2]].T @ root
            yield root[:, None] * (np.arange(len(roots)) == at)[:, None]

    def log_hazards(self, params: Params) -> np.ndarray:
        """(draws, strata, nodes), where eta is 0."""
        baseline = self.fit.step_baseline
        moves = moving(self.fit.regression, params) - baseline.centre
        return self.logs + baseline.shifts(moves, self.steps) + params.get(NOISE, 0)

    def _falls(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """The last node's log hazard, and (nodes, strata, draws): minus each one's share of it.

        Block after block of rows asks for the same.
        """
        for known, found in (recent := self._recent[:]):
            if known is params:
                return found
        logs = self.log_hazards(params)
        last = np.nan_to_num(logs[..., -1], neginf=0)
        found = last, -np.exp(logs - last[..., None]).T.copy()
        self._recent[:] = [(params, found), *recent[:1]]
        return found

    def __call__(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, outputs, rows)"""
        strata = strata_of(self.fit, rows) if len(self.strata) > 1 else self.strata
        self._require_followed(strata)
        at, (last, falls) = np.searchsorted(self.strata, strata), self._falls(params)
        at = at[:1] if (at == at[:1]).all() else at

        def outputs(eta: np.ndarray, _: object) -> np.ndarray:
            # Draws run along the last axis, where NumPy's loops are long, and rows go a few at a
            # time, so that the passes over them stay in the cache.
            hazards = np.exp(np.minimum(eta + last[:, at], 100)).T.copy()
            size = self.cost if self.weights is None else self.weights.shape[2]
            found = np.zeros((size, *hazards.shape))
            for some in spans(len(hazards), _CACHED_CELLS // len(eta)):
                hazard, own = hazards[some], at if len(at) == 1 else at[some]
                underflows, survival = hazard.max(initial=0) > -_LEAST_LOG, np.empty_like(hazard)
                for node, fall in enumerate(falls):
                    np.multiply(hazard, fall[own], out=survival)
                    if underflows:
                        np.maximum(survival, _LEAST_LOG, out=survival)
                    np.exp(survival, out=survival)
                    if self.weights is None:
                        found[node, some] = survival
                    else:
                        found[:, some] += survival * self.weights[own, node].T[..., None]
            return found.transpose(2, 0, 1)

        return self.fit.regression.expected(params, rows, outputs)

    def _require_followed(self, strata: np.ndarray) -> None:
        ends = self.fit.step_baseline.ends[strata]
        if (ends < self.needed).any():
            name = stratum_name(self.fit, strata[ends.argmin()])
            raise OptionError(
                f"Follow-up ends at {ends.min():.6g}{name}, and Cox's baseline says nothing of a "
                f"later time such as {self.needed:.6g}. Ask about an earlier one"
                f"{', pass the other strata as data=' * bool(name)}, or extrapolate with "
                "family='spline-hazard'."
            )


def step_curves(fit: Fit, rows: Design, times: np.ndarray, prob: float) -> np.ndarray:
    """(rows, times, 3): the estimate and its interval."""
    distinct, back = np.unique(times, return_inverse=True)
    strata, found = strata_of(fit, rows), np.empty((len(rows), len(distinct), 3))
    is_classical = fit.posterior.deviations is not None and not fit.regression.effects.terms
    cells = fit.posterior.size if not fit.posterior.is_point else 4000
    is_many = len(rows) * len(distinct) * cells > _EXACT_CELLS and not is_averaged(rows)
    way = _as_survfit if is_classical else _by_cumulants if is_many else _by_draws
    bare = replace(rows, extras={})  # which is quicker to cut into blocks
    for code in np.unique(strata):
        at = np.flatnonzero(strata == code)
        found[at] = way(StepCurve.at(fit, distinct, np.array([code])), bare[at], prob)
    return found[:, back]


def _as_survfit(curve: StepCurve, rows: Design, prob: float) -> np.ndarray:
    """The delta method for the cumulative hazard."""
    fit, baseline = curve.fit, curve.fit.step_baseline
    model, deviations = fit.regression, fit.posterior.deviations
    assert deviations is not None
    moves = moving(model, deviations)
    shifts, logs = baseline.shifts(moves, curve.steps[0]), curve.log_hazards(fit.point)[0]
    common = (shifts**2).sum(axis=0) + baseline.relative_variance(curve.steps[0])

    def of_block(span: slice) -> np.ndarray:
        hazard = np.exp(np.minimum(model.linear_predictor(fit.point, rows[span]).T + logs, 50))
        own = rows.X[span] @ moves.T
        variance = (own**2).sum(axis=1, keepdims=True) + 2 * own @ shifts + common
        reach = ndtri((1 + prob) / 2) * np.sqrt(variance.clip(0))
        return np.exp(-np.dstack([hazard, hazard * (1 + reach), hazard * (1 - reach).clip(0)]))

    return by_blocks(of_block, len(rows), curve.cost + len(moves))


def _by_draws(curve: StepCurve, rows: Design, prob: float) -> np.ndarray:
    fit = curve.fit
    spread, params = curve.with_noise(uncertain_params(fit, rows)), averaged_params(fit, rows)

    def of_block(span: slice) -> np.ndarray:
        draws = curve(spread, rows[span])
        ends = equal_tails(draws, prob)
        if fit.posterior.is_point:
            draws = curve(params, rows[span])
        return np.dstack([draws.mean(axis=0), ends]).swapaxes(0, 1)

    return by_blocks(of_block, len(rows), count_draws(spread) * curve.cost)


def _by_cumulants(curve: StepCurve, rows: Design, prob: float) -> np.ndarray:
    """The log cumulative hazard is a row's part plus a time's, so products of matrices give its
    first three cumulants. The log of a gamma variable with the same ones gives the quantiles."""
    fit, baseline = curve.fit, curve.fit.step_baseline
    model, params = fit.regression, uncertain_params(fit, rows)
    moves = moving(model, params) - baseline.centre
    mean_move, count = moves.mean(axis=0), len(moves)
    few = take_draws(params, slice(None, None, max(count // 1000, 1)))  # enough for a skewness
    # Without terms, a few directions have the covariance of all the draws.
    root = moves - mean_move if model.effects.terms else np.linalg.qr(moves - mean_move, mode="r")
    steps, relative = curve.steps[0], baseline.relative_variance(curve.steps[0])
    shape, shifts = 1 / relative.clip(1e-100), baseline.shifts(root, steps)
    level = (
        curve.logs[0] + baseline.shifts(mean_move[None], steps)[0] + digamma(shape) - np.log(shape)
    )
    second = (shifts**2).sum(axis=0) / count + polygamma(1, shape)
    late = baseline.shifts(moving(model, few) - moving(model, few).mean(axis=0), steps)
    common = late[:, -1:]  # it cancels most of what a column far from 0 gives each row
    late, squared = late - common, (late - common) ** 2
    third = (late * squared).mean(axis=0) + polygamma(2, shape)

    tables = [_quantiles_by_skew(share) for share in ((1 + prob) / 2, (1 - prob) / 2)]

    def of_block(span: slice) -> np.ndarray:
        if model.effects.terms:
            own = model.linear_predictor(params, rows[span])
            own -= (mean := own.mean(axis=0))
        else:
            own, mean = root @ rows.X[span].T, model.linear_predictor(fit.point, rows[span])[0]
        variance = (np.einsum("dr,dr->r", own, own)[:, None] + 2 * own.T @ shifts) / count + second
        some = model.linear_predictor(few, rows[span])
        some += common - some.mean(axis=0)
        squares = some * some
        cubes = np.einsum("dr,dr->r", squares, some)[:, None]
        cubes = (cubes + 3 * (squares.T @ late + some.T @ squared)) / len(late) + third
        sd = np.sqrt(variance.clip(1e-100))
        skew = np.where(np.isfinite(level), cubes / (sd * sd * sd), 0)
        centre = mean[:, None] + level

        def survival(z: float) -> np.ndarray:  # by Cornish and Fisher's expansion
            return _survival(centre + sd * (z + skew * ((z * z - 1) / 6)))

        if fit.posterior.is_point:
            estimate = curve(averaged_params(fit, rows), rows[span]).mean(axis=0).T
        else:
            places, weights = np.polynomial.hermite_e.hermegauss(4 if sd.max() < 0.3 else 10)
            estimate = np.average([survival(z) for z in places], axis=0, weights=weights)
        ends = (_survival(centre + sd * np.interp(skew, *table)) for table in tables)
        found = np.dstack([estimate, *ends])
        if len(hard := np.flatnonzero((abs(skew) > _MOST_SKEW).any(axis=1))):
            found[hard] = _by_draws(curve, rows[span][hard], prob)
        return found

    return by_blocks(of_block, len(rows), len(late))


def _quantiles_by_skew(share: float) -> tuple[np.ndarray, np.ndarray]:
    """Rising skewnesses, and this quantile of the standardised ± log gamma that has each."""
    shapes = np.geomspace(0.7, 1e4, 40)
    sd = np.sqrt(polygamma(1, shapes))
    skews, logs = polygamma(2, shapes) / sd**3, np.log(gammaincinv(shapes, [[share], [1 - share]]))
    own, mirrored = (logs - digamma(shapes)) / sd
    return np.r_[skews, -skews[::-1]], np.r_[own, -mirrored[::-1]]
