"""Predictions of a class.

A generative model averages p(x, y) over the posterior before it normalises, so each draw counts
in proportion to p(x | draw). For a conditional model that weight is the same for every draw.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from bayeslin.data.design import Design
from bayeslin.errors import DataError, warn
from bayeslin.fit import Fit
from bayeslin.generative.model import GenerativeModel
from bayeslin.model import log_sum_exp
from bayeslin.posterior import Params, count_draws
from bayeslin.prediction.blocks import by_blocks, classical_ends, equal_tails
from bayeslin.prediction.groups import averaged_params, spread_for
from bayeslin.streams import stream

_FEW_DRAWS = 40
_STRAY_SDS = 5


def log_joint(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, classes): the log of `log_scores` averaged over the posterior."""
    model, tilt = fit.model, _tilt(fit)
    posterior = fit.posterior
    single = posterior.method == "sample" and posterior.imputations == 1 and not posterior.by_hand
    if single and isinstance(model, GenerativeModel) and model.conjugate:
        closed = lambda span: model.predictive_log_scores(rows[span])  # noqa: E731
        return by_blocks(closed, len(rows), len(tilt) * min(rows.X.shape[1] + 1, 8)) + tilt
    params = averaged_params(fit, rows)

    def of_block(span: slice) -> np.ndarray:
        if model.generative or not tilt.any():
            return fit.classifier.average_log_scores(params, rows[span]) + tilt
        scores = fit.classifier.log_scores(params, rows[span]) + tilt
        scores -= log_sum_exp(scores, axis=2)[..., None]
        return log_sum_exp(scores, axis=0) - np.log(len(scores))

    return by_blocks(of_block, len(rows), count_draws(params) * len(tilt))


def log_proba(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, classes)"""
    joint = log_joint(fit, rows)
    evidence = log_sum_exp(joint, axis=1)
    if len(impossible := np.flatnonzero(~np.isfinite(evidence))):
        raise DataError(
            f"Row {impossible[0]} (counting from 0) is impossible under every class, because each "
            "class lacked one of its values in training. Use prior='weak' with method='sample', "
            "which gives unseen combinations a chance."
        )
    return joint - evidence[:, None]


def estimate(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, classes)"""
    return np.exp(log_proba(fit, rows))


def _tilt(fit: Fit) -> np.ndarray:
    """What moves the log scores from the training rows' class shares to another prevalence."""
    counts = fit.model.statistics["class_counts"]
    if fit.decision.prevalence is None:
        return np.zeros(len(counts))
    shares = fit.point["class_prior"][0] if fit.model.generative else counts / counts.sum()
    return np.log(np.array(fit.decision.prevalence) / shares)


def proba_draws(fit: Fit, params: Params, rows: Design) -> tuple[np.ndarray, np.ndarray]:
    """Equally weighted (draws, rows, classes), and how many draws each row effectively has."""
    scores = fit.classifier.log_scores(params, rows) + _tilt(fit)
    evidence, count = log_sum_exp(scores, axis=2), len(scores)
    with np.errstate(invalid="ignore"):
        proba = np.exp(scores - evidence[..., None])
    if not fit.model.generative or count == 1:
        return proba, np.full(len(rows), float(count))
    weights = np.exp(evidence - log_sum_exp(evidence, axis=0))
    # Systematic resampling, shuffled so that copies of one draw do not sit together.
    marks = (stream(fit.posterior.seed).permutation(count) + 0.5) / count
    for row, cumulative in enumerate(np.cumsum(weights, axis=0).T):
        proba[:, row] = proba[np.minimum(np.searchsorted(cumulative, marks), count - 1), row]
    return proba, 1 / (weights**2).sum(axis=0)


def over_draws(
    fit: Fit, params: Params, rows: Design, work: Callable[[np.ndarray, slice], np.ndarray]
) -> np.ndarray:
    """Stack `work(probabilities, span)` over blocks of rows, and warn if the draws fail."""
    count, effective = count_draws(params), np.empty(len(rows))
    means = np.empty((len(rows), len(_tilt(fit))))

    def of_block(span: slice) -> np.ndarray:
        proba, effective[span] = proba_draws(fit, params, rows[span])
        if fit.model.generative:
            means[span] = proba.mean(axis=0)
        return work(proba, span)

    result = by_blocks(of_block, len(rows), count * len(_tilt(fit)))
    is_thin = effective < min(_FEW_DRAWS, count / 10)
    if fit.model.generative and fit.posterior.method == "sample":
        # A class's density may come from a tail that no draw reached, which the weights hide.
        gaps = np.abs(means - estimate(fit, rows)).max(axis=1, initial=0)
        is_thin |= gaps > _STRAY_SDS * 0.5 / np.sqrt(effective)
    if len(thin := np.flatnonzero(is_thin)):
        warn(
            f"For {len(thin):,} of {len(rows):,} rows (the first is row {thin[0]}, counting from "
            "0), too few draws explain the row, because it is unlike the training data or has "
            "many columns. Their draws, intervals, entropies and confidences are unreliable; "
            "predict_proba is unaffected."
        )
    return result


def over_spread(
    fit: Fit, rows: Design, work: Callable[[np.ndarray, slice], np.ndarray]
) -> np.ndarray:
    """`over_draws` of the fit's uncertainty, for work that summarises each row on its own."""
    model, posterior = fit.model, fit.posterior
    exact = posterior.independent and posterior.method == "sample"
    exact &= posterior.imputations == 1 and not posterior.by_hand
    if not (exact and isinstance(model, GenerativeModel) and model.draws_scores):
        return over_draws(fit, spread_for(fit, rows), rows, work)
    proba, tilt = estimate(fit, rows), _tilt(fit)

    def of_block(span: slice) -> np.ndarray:
        scores = model.score_draws(rows[span], proba[span], posterior.size, posterior.seed) + tilt
        return work(np.exp(scores - log_sum_exp(scores, axis=2)[..., None]), span)

    return by_blocks(of_block, len(rows), max(posterior.size * len(tilt), rows.X.shape[1]))


def interval(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray:
    """(rows, classes, 2). An observed class has no interval, so each kind gives the mean's."""
    untilted = fit.decision.prevalence is None
    if untilted and (classical := classical_ends(fit, rows, prob, "mean")) is not None:
        return classical
    return over_spread(fit, rows, lambda proba, _: equal_tails(proba, prob))


def draws(fit: Fit, rows: Design, kind: str, seed: int) -> np.ndarray:
    """(rows, draws, classes) probabilities, or (rows, draws) positions among the classes."""
    if fit.posterior.is_point:
        log_proba(fit, rows)  # refuses impossible rows

    def of_block(proba: np.ndarray, span: slice) -> np.ndarray:
        if kind == "mean":
            return proba.swapaxes(0, 1)
        return draw_classes(proba, stream([seed, 1, span.start])).T

    return over_draws(fit, fit.params, rows, of_block)


def draw_classes(proba: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One class for each vector of probabilities along the last axis."""
    return (rng.random((*proba.shape[:-1], 1)) >= np.cumsum(proba[..., :-1], axis=-1)).sum(axis=-1)


def uncertainty(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, 2): the aleatoric and the epistemic entropy, in nats."""

    def disagreement(proba: np.ndarray, _: slice) -> np.ndarray:
        return entr(proba.mean(axis=0)).sum(axis=-1) - entr(proba).sum(axis=-1).mean(axis=0)

    total = entr(estimate(fit, rows)).sum(axis=1)
    epistemic = np.clip(over_spread(fit, rows, disagreement), 0, total)
    return np.column_stack([total - epistemic, epistemic])


def confidence(fit: Fit, rows: Design, chosen: np.ndarray) -> np.ndarray:
    """(rows,): the share of draws under which each row's decision is the best one."""

    def agreement(proba: np.ndarray, span: slice) -> np.ndarray:
        return (fit.decision.choose(proba) == chosen[span]).mean(axis=0)

    if not fit.has_spread:
        return np.full(len(rows), np.nan)
    return over_spread(fit, rows, agreement)
