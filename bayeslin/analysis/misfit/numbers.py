"""Predictive checks of a numeric response."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri_exp

from bayeslin.analysis.censoring import log_ranks
from bayeslin.analysis.misfit.curvature import curvature
from bayeslin.analysis.misfit.limits import piles_at_limits
from bayeslin.analysis.misfit.remedies import for_distribution
from bayeslin.analysis.misfit.replicates import Pair, Replicates, exceeds
from bayeslin.analysis.misfit.spread import unequal_spread
from bayeslin.errors import Unsupported
from bayeslin.prediction.survival import has_curve, survival_model
from bayeslin.regression.censoring import log_survival
from bayeslin.regression.record import Regression
from bayeslin.streams import stream

type Statistic = Callable[[np.ndarray], np.ndarray]  # (draws, rows) -> (draws,)

_FURTHEST = 40  # in sds, beyond which a probability underflows
_SYMPTOMS = {
    "tails": "Heavy tails: large residuals are more common than in the model's replicates, so its "
    "prediction intervals are wrong.",
    "skew": "Skewed residuals: they lean to one side more than the model allows.",
    "overdispersion": "Overdispersion: the response varies more than the model allows, so its "
    "prediction intervals are too narrow.",
    "underdispersion": "Underdispersion: the response varies less than the model expects, so its "
    "intervals are too wide.",
    "zeros": "Excess zeros: the response is 0 more often than in the model's replicates.",
}


def misfits_of_numbers(replicates: Replicates) -> list[str]:
    judge = _by_quantiles if has_curve(replicates.fit.model) else _by_moments
    residuals, zeros, fitted, expected = judge(replicates)
    # Without its most extreme row, so that one outlier is reported as that and nothing else.
    trimmed = [np.where(abs(r) == abs(r).max(axis=1, keepdims=True), 0, r) for r in residuals]
    found = {
        "overdispersion": _above(lambda r: (r * r).mean(axis=1), trimmed),
        "underdispersion": _above(lambda r: -(r * r).mean(axis=1), residuals),
        "zeros": replicates.responses[1].min() == 0 and _above(lambda z: z.sum(axis=1), zeros),
    }
    problems = []
    if not found["overdispersion"]:  # which would bring all of these with it
        shapes = [(r - r.mean(1, keepdims=True)) / r.std(1, keepdims=True) for r in trimmed]
        found["skew"] = _either(_lean, shapes)
        if spread := unequal_spread(replicates, fitted, trimmed):
            # A mixture of spreads has heavy tails, and a row is far out only for its own spread.
            predictor, problem = spread
            problems.append(problem)
            sds = [predictor.band_sds(r)[:, predictor.bands] for r in trimmed]
            trimmed[1] = trimmed[1] * sds[0]  # noisy rows bend more by chance
            residuals = [r / np.where(s > 0, s, 1) for r, s in zip(residuals, sds, strict=True)]
        else:
            found["tails"] = _above(lambda z: -abs(z).mean(axis=1), shapes)
        problems += _outlier(replicates, expected, residuals)
    problems += [
        f"{symptom} {for_distribution(replicates, misfit)}"
        for misfit, symptom in _SYMPTOMS.items()
        if found.get(misfit)
    ]
    # A limit and a wrong mean come first, since mending them may mend the rest.
    bends = curvature(replicates, fitted[:, None], [r[..., None] for r in trimmed])
    return piles_at_limits(replicates) + bends + problems


def _by_moments(replicates: Replicates) -> tuple[Pair, Pair, np.ndarray, np.ndarray]:
    """Residuals, which responses are 0, a prediction to set them against, and one to show."""
    fit, params, rows = replicates.fit, replicates.params, replicates.rows
    mean, sd = fit.regression.mean(params, rows), np.sqrt(fit.regression.variance(params, rows))
    if fit.regression.absorbed and not fit.regression.is_normal:
        sd = np.sqrt((sd**2).mean(axis=0))  # a level with one event has draws of almost no sd
    if not sd.any():
        raise Unsupported("the fit leaves no noise")
    responses, fitted = replicates.responses, mean.mean(axis=0)
    residuals = [(y - mean) / np.where(np.isfinite(sd) & (sd > 0), sd, 1) for y in responses]
    return residuals, [y == 0 for y in responses], fitted, fitted


def _by_quantiles(replicates: Replicates) -> tuple[Pair, Pair, np.ndarray, np.ndarray]:
    """The same from each row's rank, which needs neither an exact response nor a variance."""
    fit, params, rows = replicates.fit, replicates.params, replicates.rows
    assert isinstance(fit.model, Regression)
    ranks, simulated = log_ranks(fit, params, rows), replicates.responses[1]
    chance = stream([fit.posterior.seed, 6]).standard_normal(ranks.shape)
    is_zero = ranks >= log_survival(survival_model(fit), params, rows, np.zeros(1))[..., 0]
    return (
        [np.clip(-ndtri_exp(ranks), -_FURTHEST, _FURTHEST), chance],
        [is_zero, simulated == 0],
        fit.model.linear_predictor(fit.point, rows)[0],
        np.median(simulated, axis=0),
    )


def _outlier(replicates: Replicates, expected: np.ndarray, residuals: Pair) -> list[str]:
    if not _above(lambda r: abs(r).max(axis=1), residuals):
        return []
    worst = int(abs(residuals[0]).mean(axis=0).argmax())
    lower, upper = (each[worst] for each in replicates.rows.bounds)
    value = f"= {lower:.6g}" if lower == upper else f"between {lower:.6g} and {upper:.6g}"
    return [
        f"Outlier: {replicates.row_name(worst)} has {replicates.fit.model.encoding.response!r} "
        f"{value} where {expected[worst]:.4g} was expected, which is "
        f"further out than the model allows. {for_distribution(replicates, 'outlier')}"
    ]


def _lean(residuals: np.ndarray) -> np.ndarray:
    """Skewness by quantiles, since heavy tails alone can move the third moment."""
    low, middle, high = np.quantile(residuals, [0.05, 0.5, 0.95], axis=1)
    return (high + low - 2 * middle) / (high - low)


def _above(statistic: Statistic, pair: Pair) -> bool:
    return exceeds(*map(statistic, pair))


def _either(statistic: Statistic, pair: Pair) -> bool:
    observed, replicated = map(statistic, pair)
    return exceeds(observed, replicated) or exceeds(-observed, -replicated)
