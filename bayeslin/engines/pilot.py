"""Revising the weak prior by a first fit, where it would otherwise outweigh the data.

The statistics alone cannot show that a few rows lie far out on a skewed column and say nothing,
nor how near a classifier is to separation. The mode of the fixed coefficients shows both.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Moments
from bayeslin.engines.optimise.mode import find_mode
from bayeslin.errors import ConvergenceError, Unsupported
from bayeslin.families.parameters import NOISE
from bayeslin.parallel import spans
from bayeslin.posterior import Params
from bayeslin.priors import WEAK_WIDTH, Prior
from bayeslin.protocols import Target
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import WIDEST_SPARSE_HESSIAN, RowTarget
from bayeslin.terms.fixed import Fixed
from bayeslin.terms.weak_prior import level_sd, ramp

_MOST_REVISIONS = 6
# A prior needs no revision if it moves the mode less than this many standard errors, and gives
# less than this share of the precision. One that a revision has moved less than that is final.
_PULL, _SHARE, _MOVE = 0.05, 0.02, 0.1
_FAR = 4  # a row counts half if its eta is this many units from the prior's centre
# Rows at even odds for each coefficient: with fewer a classifier is near separation.
_SCARCE, _AMPLE = 2, 6


def settle(model: Regression, rows: Rows) -> tuple[Regression, np.ndarray | None]:
    """The model under its final weak prior; and if that is the pilot itself, the mode."""
    uses_weak = any(fixed.weak.is_used for fixed in model.fixed) or model.prior == "weak"
    if not uses_weak or model.main.weak.names[0] in model.specification.settled:
        return model, None
    model = _with_cross_products(model, rows)
    # With normal noise eta stays among the responses, which the statistics show.
    if model.is_normal or model.main.is_wide or model.main.weak.rule.is_crowded:
        return model, None
    pilot, mode = model if model.prior == "weak" else model.with_prior("weak"), None
    try:
        target = RowTarget(pilot, rows, jacobian=True)
        mode, root = _climb(target, target.start)
        trust = np.zeros(len(model.fixed))
        for _ in range(0 if _needs_no_revision(target, mode, root) else _MOST_REVISIONS):
            params = target.constrain(mode[None])
            trust = np.maximum(trust, _trust(pilot, rows, params))
            if not (trust.any() or model.main.weak.rule.whitening):
                break
            target = RowTarget(_revised(pilot, rows, params, trust), rows, jacobian=True)
            start = target.vector.unconstrain(params)[0]
            (mode, root), pilot = _climb(target, start), target.model
            if np.linalg.norm(np.linalg.solve(root, mode - start)) < _MOVE:
                break
    except (ConvergenceError, Unsupported):  # the fit itself will meet this, and say so
        pass
    if model.prior == "weak":
        return pilot, None if model.effects.terms else mode
    return pilot.with_prior(model.prior), None


def _climb(target: Target, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mode, and a root of the covariance there."""
    mode = find_mode(target, tolerance=0.01, start=start)
    return mode.theta, mode.root


def _with_cross_products(model: Regression, rows: Rows) -> Regression:
    """Sparse columns get the statistics, and so the prior, that they would have if dense."""
    main, rule = model.main, model.main.weak.rule
    wanted = rule.is_joint or main.width <= WIDEST_SPARSE_HESSIAN
    if not main.is_wide or rule.is_crowded or main.shared or not wanted:
        return model
    rule.require_memory()
    summarise = model.specification.summarise
    moments = rows.reduce(partial(_by_slabs, lambda some: summarise(some)["moments"]), add)
    return model.with_statistics(moments=moments)


def _by_slabs(summarise: Callable[[Design], Moments], rows: Design) -> Moments:
    """Of sparse rows made dense, a few at a time."""
    slabs = (rows[at] for at in spans(len(rows), max(4 * rows.X.shape[1], 4096)))
    first, *others = (summarise(replace(each, X=each.X.toarray())) for each in slabs)
    return sum(others, first)


def _needs_no_revision(target: RowTarget, mode: np.ndarray, root: np.ndarray) -> bool:
    """The scales' priors are left out of this, since no revision changes them."""
    vector, model = target.vector, target.model
    prior = vector.expand_prior(mode)
    judged = np.arange(len(mode)) < (len(mode) if model.constants.level else vector.split)
    precision, gradient = prior.precision, prior.gradient
    if model.constants.level:  # its Jacobian is no part of the prior
        plain = RowTarget(model, target.rows, jacobian=False).vector.expand_prior(mode)
        precision, gradient = plain.precision, plain.gradient
    assert precision is not None
    shares = np.linalg.eigvalsh(root.T @ (precision * np.outer(judged, judged)) @ root)
    pull = np.linalg.norm(root.T @ (gradient * judged))
    return model.main.weak.rule.whitening == 1 and pull < _PULL and shares.max(initial=0) < _SHARE


def _trust(model: Regression, rows: Rows, params: Params) -> np.ndarray:
    """For each predictor: 0 if the rows are nearly separated, and 1 if they determine it well."""

    def information(block: Design) -> np.ndarray:
        etas = [fixed.apply(params, block) for fixed in model.fixed]
        etas[0] = etas[0] + (0 if block.offset is None else block.offset)
        own = model.constants.given(params)
        diagonal, _ = model.response.curvature_parts(block, np.concatenate(etas), own)
        return diagonal[:, 0] @ block.frequencies

    by_channel, trust = rows.reduce(information, add), []
    for each in model.predictors:
        rows_worth = 4 * each.fixed.scale.unit**2 * by_channel[each.channels].mean()
        trust.append(ramp(rows_worth / max(each.fixed.width, 1), _SCARCE, _AMPLE))
    if NOISE in model.constants.dims:  # large noise gives little information, but no separation
        trust[0] = 1
    return np.array(trust)


def _revised(model: Regression, rows: Rows, params: Params, trusts: np.ndarray) -> Regression:
    settled: dict[str, Any] = {}
    for fixed, trust in zip(model.fixed, trusts.tolist(), strict=True):
        rule, share = fixed.weak.rule, fixed.scores.prior_share
        whitening = max(rule.whitening, trust)
        moments = rows.reduce(partial(_near_moments, model, fixed, params, whitening), add)
        # Unless the rows could be separated, the prior must reach as far as eta does.
        reach = max(rule.reach, 2 * trust * share * moments.sd[-1])
        if fixed is model.main and NOISE in model.constants.dims:
            reach = max(reach, WEAK_WIDTH * params[NOISE].item())
        level = max(rule.level_sd, level_sd(reach, share * trust * moments.mean[-1]))
        rule = replace(rule, moments=moments, reach=reach, level_sd=level, whitening=whitening)
        settled |= fixed.weak.numbers(rule)
        settled |= dict.fromkeys(fixed.prior_labels[: fixed.first], rule.level_prior)
        if fixed is model.main and (cutpoints := model.constants.level):
            centred = params[cutpoints.name][0] - params[fixed.coef][0] @ moments.mean[:-1]
            sd = max(level_sd(WEAK_WIDTH, trust * centred), cutpoints.weak.parameters["sigma"])
            settled[cutpoints.name] = Prior("Normal", mu=0, sigma=sd)
    return model.with_settled(settled)


def _near_moments(
    model: Regression, fixed: Fixed, params: Params, strength: float, rows: Design
) -> Moments:
    """Of the columns and of eta's distance from the prior's centre. Far rows count less."""

    def of_dense(some: Design) -> Moments:
        distance = _distance(model, fixed, params, fixed.apply(params, some))
        weights = some.precisions * some.trials
        weights = weights / (1 + (strength * distance / (_FAR * fixed.scale.unit)) ** 2)
        return Moments.beside(fixed.columns.of(some), distance, weights)

    return _by_slabs(of_dense, rows) if sparse.issparse(rows.X) else of_dense(rows)


def _distance(model: Regression, fixed: Fixed, params: Params, eta: np.ndarray) -> np.ndarray:
    """(rows,), from eta as (scores, 1, rows). With several scores it has no sign."""
    if fixed.scores.several:
        by_class = fixed.scores.by_class(eta)[:, 0] / fixed.scores.prior_share
        return np.sqrt((by_class**2).mean(axis=0))
    if fixed is model.main and (cutpoints := model.constants.level):
        return eta[0, 0] - params[cutpoints.name].mean()
    return eta[0, 0] - fixed.scale.location
