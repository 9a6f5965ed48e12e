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
from bayeslin.families.base import ClassFamily
from bayeslin.fit import Fit
from bayeslin.generative.model import GenerativeModel
from bayeslin.generative.odds import probability_ends
from bayeslin.model import log_sum_exp
from bayeslin.posterior import Params, count_draws
from bayeslin.prediction.blocks import by_blocks, classical_ends, equal_tails
from bayeslin.prediction.groups import averaged_params, by_new_groups, each_alone, spread_for
from bayeslin.prediction.links import interval_through_link
from bayeslin.prediction.quadrature import average, completed
from bayeslin.regression.group_average import Quantity
from bayeslin.regression.record import Regression
from bayeslin.streams import stream

_FEW_DRAWS = 40
_STRAY_SDS = 5


def log_joint(
    fit: Fit, rows: Design, then: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """(rows, classes): the log of `log_scores` averaged over the posterior.

    `then` is applied to each block of it, while that is still in the cache.
    """
    model, tilt = fit.model, _tilt(fit)
    if _is_conjugate(fit):
        assert isinstance(model, GenerativeModel)
        closed = lambda span: then(model.predictive_log_scores(rows[span]) + tilt)  # noqa: E731
        return by_blocks(closed, len(rows), model.cells_per_row(rows))

    def by_draws(some: Design) -> np.ndarray:
        params = averaged_params(fit, some)

        def of_block(span: slice) -> np.ndarray:
            if model.generative or not tilt.any():
                return then(fit.classifier.average_log_scores(params, some[span]) + tilt)
            scores = _tilted(fit.classifier.log_scores(params, some[span]), tilt)
            return then(log_sum_exp(scores, axis=0) - np.log(len(scores)))

        return by_blocks(of_block, len(some), count_draws(params) * len(tilt))

    if not isinstance(model, Regression):
        return by_draws(rows)
    if tilt.any():  # which applies within each new group, and so before any average over them
        return average(fit, each_alone(model.encoding, rows), _log_of(fit), by_draws, then)
    return by_new_groups(fit, rows, lambda some: average(fit, some, _log_of(fit), by_draws, then))


def _is_conjugate(fit: Fit) -> bool:
    """Whether it is a generative model's closed-form posterior."""
    model, posterior = fit.model, fit.posterior
    single = posterior.method == "sample" and posterior.imputations == 1 and not posterior.by_hand
    return single and isinstance(model, GenerativeModel) and model.conjugate


def _log_of(fit: Fit) -> Quantity:
    """A regression's log probabilities, at the prevalence that it decides for."""
    family = fit.regression.family
    assert isinstance(family, ClassFamily)
    if fit.decision.prevalence is None:
        return family.log_proba
    return lambda eta, given: _tilted(family.log_proba(eta, given), _tilt(fit))


def _tilted(scores: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    return _log_shares(scores + tilt)


def _log_shares(scores: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return scores - log_sum_exp(scores, axis=-1)[..., None]


def _shares(scores: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        shares = scores - scores.max(axis=-1, keepdims=True)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares


def log_proba(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, classes)"""
    return _possible(log_joint(fit, rows, _log_shares))


def estimate(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, classes)"""
    return _possible(log_joint(fit, rows, _shares))


def _possible(shares: np.ndarray) -> np.ndarray:
    if len(impossible := np.flatnonzero(np.isnan(shares[:, 0]))):
        raise DataError(
            f"Row {impossible[0]} (counting from 0) is impossible under every class, because each "
            "class lacked one of its values in training. Use prior='weak' with method='sample', "
            "which gives unseen combinations a chance."
        )
    return shares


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
    proba, count = _shares(scores), len(scores)
    if not fit.model.generative or count == 1:
        return proba, np.full(len(rows), float(count))
    with np.errstate(invalid="ignore"):
        evidence = scores.max(axis=2) - np.log(proba.max(axis=2))
    evidence[np.isnan(evidence)] = -np.inf
    weights = np.exp(evidence - log_sum_exp(evidence, axis=0))
    # Systematic resampling, shuffled so that copies of one draw do not sit together.
    marks = (stream(fit.posterior.seed).permutation(count) + 0.5) / count
    for row, cumulative in enumerate(np.cumsum(weights, axis=0).T):
        proba[:, row] = proba[np.minimum(np.searchsorted(cumulative, marks), count - 1), row]
    return proba, 1 / (weights**2).sum(axis=0)


def over_draws(
    fit: Fit,
    params: Params,
    rows: Design,
    work: Callable[[np.ndarray, slice], np.ndarray],
    among: np.ndarray | None = None,
) -> np.ndarray:
    """Stack `work(probabilities, span)` over blocks of rows, and warn if the draws fail.

    If these are only some of the user's rows, `among` marks them.
    """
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
        among = np.ones(len(rows), bool) if among is None else among
        first = np.flatnonzero(among)[thin[0]]
        warn(
            f"Rely on predict_proba alone for unusual rows. For {len(thin):,} of {len(among):,} "
            f"rows (the first is row {first}, counting from 0), too few draws explain the row, "
            "because it is unlike the training data or has many columns. Their draws, intervals, "
            "entropies and confidences are unreliable."
        )
    return result


def over_spread(
    fit: Fit,
    rows: Design,
    work: Callable[[np.ndarray, slice], np.ndarray],
    among: np.ndarray | None = None,
) -> np.ndarray:
    """`over_draws` of the fit's uncertainty, for work that summarises each row on its own."""
    model, posterior = fit.model, fit.posterior
    exact = posterior.independent and _is_conjugate(fit)
    if not (exact and isinstance(model, GenerativeModel) and model.draws_scores):
        alone = each_alone(model.encoding, rows)
        return over_draws(fit, spread_for(fit, rows), alone, work, among)
    proba, tilt = estimate(fit, rows), _tilt(fit)

    def of_block(span: slice) -> np.ndarray:
        scores = model.score_draws(rows[span], proba[span], posterior.size, posterior.seed)
        return work(_shares(scores + tilt if tilt.any() else scores), span)

    return by_blocks(of_block, len(rows), max(posterior.size * len(tilt), rows.X.shape[1]))


def interval(fit: Fit, rows: Design, prob: float, kind: str) -> np.ndarray:
    """(rows, classes, 2). An observed class has no interval, so each kind gives the mean's."""
    model, untilted = fit.model, fit.decision.prevalence is None
    if untilted and (classical := classical_ends(fit, rows, prob, "mean")) is not None:
        return classical
    found = None
    if isinstance(model, Regression):
        found = interval_through_link(fit, rows, prob, lambda *at: np.exp(_log_of(fit)(*at)))
    elif _is_conjugate(fit):
        found = _closed_ends(fit, rows, prob)

    def by_draws(rest: Design) -> np.ndarray:
        among = None if found is None else np.isnan(found).any(axis=(1, 2))
        return over_spread(fit, rest, lambda proba, _: equal_tails(proba, prob), among)

    return completed(found, rows, by_draws)


def _closed_ends(fit: Fit, rows: Design, prob: float) -> np.ndarray | None:
    model, tilt = fit.model, _tilt(fit)
    assert isinstance(model, GenerativeModel)
    if not (len(rows) and len(tilt) > 1 and model.has_score_spread):
        return None

    def of_block(span: slice) -> np.ndarray:
        proba = _shares(model.predictive_log_scores(block := rows[span]) + tilt)
        return probability_ends(proba, model.score_spread(block), prob)

    return by_blocks(of_block, len(rows), model.cells_per_row(rows, with_spread=True))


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
