"""The textbook uncertainty of a regression's point estimate."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtri, expit, logit

from bayeslin.data.design import PRECISION, Design
from bayeslin.families.base import ClassFamily
from bayeslin.families.parameters import NOISE
from bayeslin.posterior import Params, Posterior
from bayeslin.priors import ranges_of
from bayeslin.regression.absorbed.conditional import noise_inflation, unit_sd
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.record import Regression
from bayeslin.terms.absorbed import ABSORBED

# For each bounded support: a map to the whole line, its inverse, and one over its derivative.
TRANSFORMS: dict[str, tuple[Callable[[Any], Any], ...]] = {
    "positive": (np.log, np.exp, lambda x: x),
    "unit": (logit, expit, lambda x: x * (1 - x)),
    "correlation": (np.arctanh, np.tanh, lambda x: 1 - x**2),
}


def point_intervals(
    model: Regression, estimate: np.ndarray, sd: np.ndarray, prob: float
) -> np.ndarray:
    """A bounded parameter gets its interval on a scale that has no bounds."""
    ends = estimate + model.wald_reach(sd, prob)
    for support, (forward, inverse, stretch) in TRANSFORMS.items():
        at = model.supports == support
        reach = model.wald_reach(sd[at] / stretch(estimate[at]), prob)
        ends[:, at] = inverse(forward(estimate[at]) + reach)
    if model.is_classical:
        # A standard error other than the textbook's, as the jackknife's is, counts as other rows.
        variance = least_squares_of(model).noise_variance(estimate[-1])
        dof = model.residual_dof * np.nan_to_num(variance / (2 * model.count * sd[-1] ** 2), nan=1)
        ends[:, -1] = np.sqrt(variance * dof / chdtri(dof, [(1 - prob) / 2, (1 + prob) / 2]))
    if not isinstance(model.prior, str):
        ends = ends.clip(*ranges_of(model.priors, model.labels))
    return ends


def normal_draws(model: Regression, point: Params, deviations: Params, noise: np.ndarray) -> Params:
    """Valid parameters from the normal around a point estimate; one for each row of noise."""
    draws = {name: np.repeat(value, len(noise), axis=0) for name, value in point.items()}
    for name in (name for fixed in model.fixed for name in fixed.dims):
        draws[name] += np.tensordot(noise, deviations[name], 1)
    for each in model.constants.parameters:
        move = np.tensordot(noise, deviations[each.name], 1)
        draws[each.name] = each.moved(point[each.name], move)
    return draws


def absorbing_draws(
    model: Regression,
    point: Params,
    deviations: Params,
    noise: np.ndarray,
    rng: np.random.Generator,
) -> Params:
    """The same with absorbed effects, and with sigma freed of the bias from fitting them."""
    assert model.absorbed is not None
    others = {name: value for name, value in point.items() if name != ABSORBED}
    draws = dict(normal_draws(model, others, deviations, noise))
    if model.is_normal:
        draws[NOISE] = draws[NOISE] * noise_inflation(model)
    moves, sd = model.absorbed.moves(deviations), unit_sd(model, point)
    return draws | {ABSORBED: model.absorbed.draws(point[ABSORBED][0], noise, moves, sd, rng)}


def has_classical_interval(model: Regression, kind: str) -> bool:
    """For a "mean" or an "observation". If not, `normal_draws` give the interval."""
    others = any(each.is_level or each.shapes_mean for each in model.constants.parameters)
    one_score = model.response.channels == 1 and not others
    return (model.is_normal and not model.noise) or (kind == "mean" and one_score)


def link_interval(
    model: Regression, posterior: Posterior, rows: Design, prob: float, kind: str = "mean"
) -> np.ndarray:
    """(2, ...): for the linear predictor, with any normal noise. No term may have a part."""
    assert posterior.deviations is not None
    eta = model.linear_predictor(posterior.draws, rows)[..., 0, :]
    deviations = model.main.scores.squeezed(model.main.apply(posterior.deviations, rows))
    deviations = np.moveaxis(deviations, -2, 0)
    if absorbed := model.absorbed:
        codes = absorbed.codes(rows)
        deviations += absorbed.summed(absorbed.moves(posterior.deviations), codes)
        own = unit_sd(model, posterior.draws) * np.sqrt(absorbed.system.variances(codes))
        deviations = np.vstack([deviations, own])
    dof = model.interval_dof(deviations, posterior)
    reach = model.wald_reach(np.linalg.norm(deviations, axis=0), prob, dof)
    if kind == "observation":
        sigma = posterior.draws[NOISE]
        noise = least_squares_of(model).noise_variance(sigma) if model.is_classical else sigma**2
        # Each part keeps its own degrees of freedom, as in Banerjee's interval. Pooling them could
        # make it narrower than the mean's, if that rests on few clusters.
        sd = np.sqrt(noise / rows.extras.get(PRECISION, 1)) * np.ones(len(rows))
        of_noise = model.wald_reach(sd, prob)
        reach = np.copysign(np.hypot(reach, of_noise), of_noise)
    return eta + reach


def classical_interval(
    model: Regression, posterior: Posterior, rows: Design, prob: float, kind: str
) -> np.ndarray:
    """(2, rows) or (2, rows, classes): that interval, through the link."""
    ends = link_interval(model, posterior, rows, prob, kind)
    given = model.arguments(posterior.draws, rows)[1]
    if isinstance(model.family, ClassFamily):
        return np.sort(np.exp(model.family.log_proba(ends, given)), axis=0)
    return np.sort(model.family.mean(ends, given), axis=0)
