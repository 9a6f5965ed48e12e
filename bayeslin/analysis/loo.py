"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, in chunks of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.analysis import psis
from bayeslin.analysis.kfold import refitted_scores, warn_if_flattered
from bayeslin.analysis.predictive_check import some_draws
from bayeslin.analysis.scoring import by_units, densities, log_density, total
from bayeslin.analysis.subsample import Subsample, sample_units, scored, unit_count, unit_labels
from bayeslin.analysis.summary import effective_sizes
from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import Design
from bayeslin.errors import LimitError, Unsupported, warn
from bayeslin.fit import Fit
from bayeslin.model import log_sum_exp
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.regression.absorbed.checks import require_spare_rows

MOST_ROWS = 20_000
_LEAST_DRAWS = 100
_MOST_REFITS = 500
# A ratio may have a heavy tail and still never matter, as for a row that is classified surely.
_HARMLESS_RATIO = 10


@dataclass(frozen=True)
class Pointwise:
    """For one replicate of each unit: a row, a matched set, or under Cox an event."""

    elpd: np.ndarray
    fitted: np.ndarray  # the same score with the row left in
    pareto_k: np.ndarray
    unreliable: np.ndarray
    draws: int
    good_k: float


def require_draws(fit: Fit) -> None:
    fit.model.require_likelihood()
    if fit.is_design_based:
        raise Unsupported("a pseudo-posterior cannot be reweighted to drop a row; use kfold()")
    unit_count(fit)
    if fit.posterior.shape[1] < 4 or fit.posterior.size < _LEAST_DRAWS:
        raise Unsupported(f"it needs at least {_LEAST_DRAWS} draws, from method='sample'")


def pointwise(fit: Fit, rows: Design, nodes: int = 0) -> Pointwise:
    """Classifiers are scored on p(y | x), whatever likelihood they were fitted by."""
    require_draws(fit)
    if (reduced := fit.row_space_draws) is None:
        params = some_draws(fit, fit.posterior.size)
    else:
        params, rows = reduced.params, reduced.rows(rows)
    draws = count_draws(params)
    effective = np.median(effective_sizes(fit)) if fit.model.labels else fit.posterior.size
    efficiency = float(np.clip(effective / fit.posterior.size, 0.05, 1))
    of_units = densities(fit, params, rows)
    rescored = fit.is_classifier and not _fitted_on_class_probabilities(fit, params, rows)

    def of_block(span: slice) -> np.ndarray:
        block = rows.take_units(span)
        density = np.ascontiguousarray(of_units(span).T)
        share = np.minimum(block.unit_weights, 1)[:, None]  # of a replicate that is left out
        log_weights = share * (density.min(axis=1, keepdims=True) - density)
        shapes = psis.smooth(log_weights, psis.tail_size(draws, efficiency))
        log_weights -= np.log(np.exp(log_weights).sum(axis=1, keepdims=True))
        if rescored:
            scores = fit.classifier.log_scores(params, block).swapaxes(0, 1)
        else:
            scores = (log_density(fit, params, block, nodes).T if nodes else density)[..., None]
        both = [
            log_sum_exp(scores + log_weights[..., None], axis=1),
            log_sum_exp(scores, axis=1) - np.log(draws),
        ]
        if rescored:
            own = np.arange(len(block)), block.response
            both = [each[own] - log_sum_exp(each, axis=1) for each in both]
        return np.column_stack([*both, shapes, np.exp(log_weights.max(axis=1)) * draws])

    with np.errstate(divide="ignore", invalid="ignore"):
        elpd, fitted, pareto_k, largest = by_units(of_block, rows, draws).T
    harmless, good_k = largest <= _HARMLESS_RATIO, min(1 - 1 / np.log10(draws), 0.7)
    pareto_k = np.where(np.isnan(pareto_k), np.where(harmless, 0, np.inf), pareto_k)
    return Pointwise(elpd, fitted, pareto_k, (pareto_k > good_k) & ~harmless, draws, good_k)


def _fitted_on_class_probabilities(fit: Fit, params: Params, rows: Design) -> bool:
    """If so the likelihood is the score too, and the other classes need not be worked out."""
    params, rows = take_draws(params, slice(2)), rows[:50]
    scores = fit.classifier.log_scores(params, rows)
    own = scores[:, np.arange(len(rows)), rows.response] - log_sum_exp(scores, axis=2)
    return not fit.model.generative and np.allclose(own, fit.model.log_likelihood(params, rows))


def checked_pointwise(
    fit: Fit, most: int, name: str = "this fit", *, refit: bool = False, nodes: int = 0
) -> tuple[Pointwise, Subsample]:
    """With the rows that were scored. It is kept beside the fit's cached properties."""
    kept = vars(fit).setdefault("loo", {})
    if fit.model.encoding.absorbed and not kept:
        require_draws(fit)
        require_spare_rows(fit.regression, fit.rows.in_memory())
    if (most, nodes, False) not in kept:
        sample = sample_units(fit, most)
        kept[most, nodes, False] = pointwise(fit, sample.rows, nodes), sample
    if refit and (most, nodes, True) not in kept:
        found, sample = kept[most, nodes, False]
        kept[most, nodes, True] = _refitted(fit, found, sample.positions, nodes), sample
    found, sample = kept[most, nodes, refit]
    if fit.posterior.method != "sample":
        warn(f"Use method='sample'. LOO for {name} takes a normal approximation as exact.")
    if bad := int(found.unreliable.sum()):
        warn(
            f"{refit_offer(fit, bad)} LOO for {name} may be too optimistic: {bad:,} of "
            f"{len(found.elpd):,} {sample.rows.units.plural} sway the fit too much for its "
            f"shortcut, with a Pareto k above {found.good_k:.2g}."
        )
    return found, sample


def holds_rows(fit: Fit) -> bool:
    """Whether they are in memory, as a refit without some of them needs."""
    return isinstance(fit.rows, Design | BorrowedRows)


def refit_offer(fit: Fit, unreliable: int) -> str:
    """How to get a score that does not rest on importance sampling."""
    if not holds_rows(fit) or fit.posterior.by_hand:
        return "Score held-out rows with bl.compare(fits, data)."
    exact = "loo(refit=True), " * (unreliable <= _MOST_REFITS)
    ahead = "; to score forecasts, pass time=" * bool(fit.model.encoding.series)
    return f"For a sound score, refit with {exact}kfold() or bl.compare(folds=10){ahead}."


def _refitted(fit: Fit, found: Pointwise, positions: np.ndarray, nodes: int) -> Pointwise:
    """With each unreliable unit scored by a fit that has one replicate of it less."""
    bad = np.flatnonzero(found.unreliable)
    if not len(bad):
        return found
    if len(bad) > _MOST_REFITS:
        raise LimitError(
            f"refit=True would refit {len(bad):,} times, over the limit of {_MOST_REFITS}. Use "
            "kfold(), or a smaller max_rows."
        )
    weights = np.minimum(scored(fit, fit.rows.in_memory()).unit_weights, 1)
    at = positions[bad]
    held_out = (weights * (np.arange(len(weights)) == row) for row in at)
    elpd, pareto_k = found.elpd.copy(), found.pareto_k.copy()
    elpd[bad], pareto_k[bad] = refitted_scores(fit, held_out, nodes)[at], 0
    return replace(found, elpd=elpd, pareto_k=pareto_k, unreliable=np.zeros_like(found.unreliable))


def loo(fit: Fit, most: int = MOST_ROWS, refit: bool = False) -> Any:
    """ArviZ's `ELPDData`."""
    import xarray as xr
    from arviz_stats import ELPDDataLOO, ELPDDataLOOSubsample

    found, sample = checked_pointwise(fit.as_modelled, most, refit=refit)
    warn_if_flattered(fit, "Leaving out one row")
    count, weights = unit_count(fit), sample.rows.unit_weights
    elpd, se, sampling_se = total(found.elpd, weights, count)
    coords = {sample.rows.units.noun: unit_labels(fit, sample.positions)}
    result: dict[str, Any] = {
        "elpd": elpd,
        "se": se,
        "p": total(found.fitted - found.elpd, weights, count)[0],
        "n_samples": found.draws,
        "n_data_points": round(count),
        "scale": "log",
        "warning": bool(found.unreliable.any()),
        "good_k": found.good_k,
        "elpd_i": xr.DataArray(found.elpd.copy(), coords, name="elpd_i"),
        "pareto_k": xr.DataArray(found.pareto_k.copy(), coords, name="pareto_k"),
    }
    if sample.is_all:
        return ELPDDataLOO(**result)
    # ArviZ pairs the rows of two fits only if it has their places in `elpd_i`, and a first guess
    # at each score. A guess of zero gives the estimator of a simple random sample.
    return ELPDDataLOOSubsample(
        **result,
        subsample_size=len(weights),
        subsampling_se=sampling_se,
        elpd_loo_approx=xr.zeros_like(result["elpd_i"]),
        loo_subsample_observations=np.arange(len(weights)),
    )
