"""Times predicted by a Cox fit, which knows nothing of what follows the end of follow-up.

A mean is that of the time lived up to then, and a later outcome is infinite.
"""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Design
from bayeslin.fit import Fit
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.prediction.blocks import by_blocks, equal_tails
from bayeslin.prediction.groups import averaged_params
from bayeslin.prediction.horizons import Horizon
from bayeslin.prediction.step_curves import StepCurve, strata_of, uncertain_params
from bayeslin.regression import group_average
from bayeslin.streams import stream

_MOST_DRAWS = 1000
_SEARCHES = 32  # the steps at which the baseline's slopes and variance are read for outcomes


def _moments(fit: Fit, powers: list[int]) -> StepCurve:
    return StepCurve.up_to(fit, Horizon.of_follow_up(fit).times.repeat(len(powers)), powers)


def _fewer(params: Params) -> Params:
    return take_draws(params, slice(None, None, max(count_draws(params) // _MOST_DRAWS, 1)))


def estimate(fit: Fit, rows: Design) -> np.ndarray:
    """(rows,)"""
    curve, params = _moments(fit, [1]), _fewer(averaged_params(fit, rows))
    if not fit.posterior.is_point:
        params = curve.with_noise(params)
    return by_blocks(lambda at: curve(params, rows[at]).mean(0)[0], len(rows), count_draws(params))


def interval(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray:
    """(rows, 2)"""
    curve, params = _moments(fit, [1]), _fewer(uncertain_params(fit, rows))
    if kind == "observation":
        outcomes = _Outcomes(fit, params, fit.posterior.seed)
        return by_blocks(lambda at: equal_tails(outcomes(rows[at]), prob), len(rows), _MOST_DRAWS)
    params = curve.with_noise(params)
    return by_blocks(
        lambda at: equal_tails(curve(params, rows[at])[:, 0], prob), len(rows), _MOST_DRAWS
    )


def draws(fit: Fit, rows: Design, kind: str, seed: int) -> np.ndarray:
    """(rows, draws)"""
    params, size = fit.params, fit.posterior.size
    if kind == "observation":
        outcomes = _Outcomes(fit, params, seed)
        return by_blocks(lambda at: outcomes(rows[at], [seed, 1, at.start]).T, len(rows), size)
    curve = _moments(fit, [1])
    params = params if fit.posterior.is_point else curve.with_noise(params)
    return by_blocks(lambda at: curve(params, rows[at])[:, 0].T, len(rows), size)


def uncertainty(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, 2): the aleatoric and the epistemic variance."""
    curve = _moments(fit, [1, 2])
    params = curve.with_noise(_fewer(uncertain_params(fit, rows)))

    def of_block(span: slice) -> np.ndarray:
        mean, square = curve(params, rows[span]).swapaxes(0, 1)
        return np.column_stack([(square - mean**2).mean(axis=0).clip(0), mean.var(axis=0)])

    return by_blocks(of_block, len(rows), count_draws(params))


class _Outcomes:
    """An outcome is the first step at which a row's cumulative hazard passes an exponential."""

    def __init__(self, fit: Fit, params: Params, seed: int) -> None:
        self.fit, self.params, self.seed = fit, params, seed
        self._by_stratum: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def __call__(self, rows: Design, seed: list[int] | None = None) -> np.ndarray:
        """(draws, rows). With no seed, all the rows share evenly spread noise."""
        model, baseline, count = (
            self.fit.regression,
            self.fit.step_baseline,
            count_draws(self.params),
        )
        eta, rng = model.linear_predictor(self.params, rows), stream(seed or self.seed)
        shape = eta.shape if seed else (count, 1)
        shares = rng.random(shape) if seed else (rng.permutation(count)[:, None] + 0.5) / count
        if group_average.is_averaged(rows):
            (sd,) = group_average.axes_of(model.predictors, model.effects, self.params, rows)
            eta = eta + sd[0] * rng.standard_normal(shape)
        needed, strata = np.log(-np.log1p(-shares)) - eta, strata_of(self.fit, rows)
        found = np.empty_like(needed)
        for code in np.unique(strata).tolist():
            at, (steps, central, drawn) = strata == code, self._baselines(code)
            # From each draw's baseline to the estimated one, which has all the steps.
            same = [
                np.interp(need[at], own, central) for need, own in zip(needed, drawn, strict=True)
            ]
            passed = np.searchsorted(baseline.logs(steps), same).clip(1, len(steps) - 1)
            found[:, at] = np.where(
                needed[:, at] > drawn[:, -1:], np.inf, baseline.times[steps[passed]]
            )
        return found

    def _baselines(self, code: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stratum's steps; and at a few of them its log hazard, then that under each draw."""
        if code not in self._by_stratum:
            baseline = self.fit.step_baseline
            steps = np.flatnonzero(baseline.strata == code)
            few = steps[np.unique(np.geomspace(1, len(steps), _SEARCHES).round().astype(int)) - 1]
            curve = StepCurve.at(
                self.fit, baseline.times[few[1:] if len(few) > 1 else few], np.array([code])
            )
            params = curve.with_noise(self.params) if count_draws(self.params) > 1 else self.params
            drawn = np.maximum.accumulate(curve.log_hazards(params)[:, 0], axis=1)
            self._by_stratum[code] = steps, curve.logs[0], drawn
        return self._by_stratum[code]
