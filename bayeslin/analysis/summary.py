"""The table of estimates."""

from __future__ import annotations

from itertools import compress, product

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from bayeslin.engines.sample.mixing import arviz_diagnostics, quick_diagnostics, worst_diagnostics
from bayeslin.errors import OptionError, listing, warn
from bayeslin.fit import Fit, effect_names
from bayeslin.generative.model import GenerativeModel
from bayeslin.model import Model
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.priors import is_at_bound, ranges_of
from bayeslin.regression.classical import point_intervals
from bayeslin.regression.record import Regression

COLUMNS = ["estimate", "sd", "lower", "upper"]
ENDS = ["estimate", "lower", "upper"]
CORRECTED = ["corrected_sd", "corrected_lower", "corrected_upper"]
_DIAGNOSTICS = ["r_hat", "ess_bulk", "ess_tail"]
_ALL = slice(None)
_BLOCK_CELLS = 2**20
_MOST_STRETCH = 10  # of an interval on a log or like scale, over the symmetric one


def summarise(
    fit: Fit,
    prob: float = 0.95,
    exponentiate: bool = False,
    *,
    groups: bool = False,
    rows: slice | np.ndarray = _ALL,
    diagnostics: bool = True,
    corrected: bool = False,
) -> pd.DataFrame:
    """`rows` keeps only those labels, which spares the others' diagnostics."""
    model = fit.model
    if exponentiate and not model.coefficient_rows.any():
        raise OptionError(f"{model.title} has no regression coefficients to exponentiate.")
    logs = (model.coefficient_rows & exponentiate)[rows]
    labels = np.array(model.labels, dtype=object)[rows].tolist()
    # The chains of different imputations are meant to disagree, and were judged on their own.
    diagnostics &= fit.posterior.method == "sample" and fit.posterior.imputations == 1
    if fit.posterior.is_point:
        table = _of_point(fit, prob, rows, logs)
    else:
        table = _of_posterior(fit, prob, rows, logs, diagnostics)
    if corrected and fit.corrected and fit.corrected.spread is not None:
        table[CORRECTED] = _corrected(fit, fit.corrected.spread, prob, rows, logs)
    table.index = pd.Index(labels, name="term")
    if groups:
        table = pd.concat([table, _of_group_effects(fit, prob, diagnostics)])
    return table


def _corrected(
    fit: Fit, spread: np.ndarray, prob: float, rows: slice | np.ndarray, logs: np.ndarray
) -> np.ndarray:
    """The jackknife's t intervals around the estimates."""
    estimate, (sd, dof) = fit.model.tabulate(fit.point)[0, rows], spread[:, rows]
    reach = sd * stdtrit(dof, (1 + prob) / 2)
    table = np.column_stack([sd, estimate - reach, estimate + reach])
    with np.errstate(over="ignore", invalid="ignore"):
        table[logs, 0] *= np.exp(estimate[logs])
        table[logs, 1:] = np.exp(table[logs, 1:])
    return table


def describe_draws(draws: np.ndarray, prob: float) -> pd.DataFrame:
    """The four columns, from (draws, quantities)."""
    lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    sd = draws.std(axis=0, ddof=1) if len(draws) > 1 else np.full(len(lower), np.nan)
    return pd.DataFrame(np.column_stack([draws.mean(axis=0), sd, lower, upper]), columns=COLUMNS)


def _of_posterior(
    fit: Fit, prob: float, rows: slice | np.ndarray, logs: np.ndarray, diagnostics: bool
) -> pd.DataFrame:
    model = fit.model
    if not fit.posterior.draws and isinstance(model, GenerativeModel) and model.summarises_exactly:
        table = pd.DataFrame(model.marginals(prob)[rows], columns=COLUMNS)
        return table.reindex(columns=COLUMNS + _DIAGNOSTICS * diagnostics)
    labels, reduced = np.arange(len(model.labels))[rows], fit.row_space_draws
    stored = _tabulated(fit, labels) if reduced is None else np.zeros(0)
    # Those draws are independent, and checking very many of them would take minutes.
    checked = diagnostics and (reduced is None or fit.affords_draws)

    def of_block(at: slice) -> pd.DataFrame:
        draws = stored[:, at] if reduced is None else reduced.tabulate(labels[at])
        return _of_draws(fit, draws, prob, logs[at], checked)

    blocks = spans(len(labels), _BLOCK_CELLS // fit.posterior.size)
    table = pd.concat(parallel_map(of_block, blocks), ignore_index=True)
    if reduced is not None:
        table.loc[~logs, "estimate"] = model.tabulate(fit.point)[0, labels[~logs]]
    return table.reindex(columns=COLUMNS + _DIAGNOSTICS * diagnostics)


def _tabulated(fit: Fit, labels: np.ndarray) -> np.ndarray:
    """(draws, labels), made a few draws at a time so that no other copy of them all is."""
    table = np.empty((count_draws(fit.params), len(labels)), order="F")
    for some in spans(len(table), _BLOCK_CELLS // max(len(fit.model.labels), 1)):
        table[some] = fit.model.tabulate(take_draws(fit.params, some))[:, labels]
    return table


def _of_draws(
    fit: Fit, draws: np.ndarray, prob: float, logs: np.ndarray, diagnostics: bool
) -> pd.DataFrame:
    shown = draws.copy(order="K")
    with np.errstate(over="ignore", invalid="ignore"):
        shown[:, logs] = np.exp(draws[:, logs])
        table = describe_draws(shown, prob)
    table.loc[logs, "estimate"] = np.median(shown[:, logs], axis=0)
    return _with_diagnostics(fit, table, draws) if diagnostics else table


def _with_diagnostics(fit: Fit, table: pd.DataFrame, draws: np.ndarray) -> pd.DataFrame:
    series = np.moveaxis(fit.posterior.by_chain(draws), -1, 0)
    found = np.full((3, len(series)), np.nan)
    # Importing ArviZ takes longer than most fits, so it is kept for the awkward cases.
    chains, length = fit.posterior.shape
    if chains > 1 and length >= 100 and length % 2 == 0 and draws.size and np.isfinite(draws).all():
        found = quick_diagnostics(series)
    if (awkward := ~np.isfinite(found).all(axis=0)).any():
        found[:, awkward] = arviz_diagnostics(series[awkward])
    return table.assign(**dict(zip(_DIAGNOSTICS, found, strict=True)))


def effective_sizes(fit: Fit, first: int | None = None) -> np.ndarray:
    """Of each label's draws: the least of the bulk, tail and sd ESS."""
    posterior = fit.posterior
    if posterior.independent or not posterior.sample_stats:
        return np.full(len(fit.model.labels[:first]), float(posterior.size))
    table = _tabulated(fit, np.arange(len(fit.model.labels))[:first]).T.reshape(
        -1, *posterior.shape
    )
    return np.nan_to_num(worst_diagnostics(table)[1], nan=posterior.size)


def _deviations(fit: Fit) -> np.ndarray:
    """(directions, labels), whose norms are a point estimate's standard errors, or NaN."""
    root = fit.posterior.deviations or fit.posterior.errors
    return fit.model.tabulate(root) if root else np.full((1, len(fit.model.labels)), np.nan)


def at_boundary(fit: Fit) -> np.ndarray:
    """Which labels of a point estimate lie at the edge of their range, such as an sd of zero.

    The likelihood levels off there, so its curvature gives no standard error. The sign of that
    is an interval that explodes on its way back from the scale on which it is symmetric.
    """
    model = fit.model
    # A model with t intervals has exact ones for its scale too.
    if not (
        fit.posterior.is_point and isinstance(model, Regression) and np.isinf(model.residual_dof)
    ):
        return np.zeros(len(model.labels), dtype=bool)
    estimate, sd = model.tabulate(fit.point)[0], np.linalg.norm(_deviations(fit), axis=0)
    with np.errstate(all="ignore"):
        reach = abs(point_intervals(model, estimate, sd, 0.95) - estimate).max(axis=0)
    found = (sd > 0) & ~(reach <= _MOST_STRETCH * model.wald_reach(sd, 0.95)[1])
    if isinstance(model.prior, str):
        return found
    return found | is_at_bound(ranges_of(model.priors, model.labels), estimate, sd)


def warn_of_boundary(fit: Fit) -> None:
    """Say why intervals are missing, unless the fit has already warned of that label or group."""
    edge = compress(fit.model.labels, at_boundary(fit))
    said = " ".join(fit.posterior.convergence_warnings)
    if labels := [
        each
        for each in edge
        if repr(each) not in said and not ("|" in each and f"|{each.rpartition('|')[2]}'" in said)
    ]:
        warn(
            f"Use method='sample' for an interval. The estimate of {listing(labels)} is near the "
            "boundary of its range, where it has no standard error or interval."
        )


def _of_point(fit: Fit, prob: float, rows: slice | np.ndarray, logs: np.ndarray) -> pd.DataFrame:
    model, deviations = fit.model, _deviations(fit)
    estimate, sd = model.tabulate(fit.point)[0], np.linalg.norm(deviations, axis=0)
    with np.errstate(all="ignore"):
        table = pd.DataFrame({"estimate": estimate, "sd": sd, "lower": np.nan, "upper": np.nan})
        if isinstance(model, Regression | GenerativeModel) and not fit.posterior.stopped_short:
            dof = model.interval_dof(deviations, fit.posterior)
            widening = stdtrit(dof, (1 + prob) / 2) / stdtrit(model.residual_dof, (1 + prob) / 2)
            if isinstance(model, Regression):
                table[["lower", "upper"]] = point_intervals(model, estimate, sd * widening, prob).T
            else:
                table[["lower", "upper"]] = model.point_intervals(estimate, sd * widening, prob).T
            table.loc[at_boundary(fit), ["sd", "lower", "upper"]] = np.nan
            if fit.is_mle and model.coefficient_rows.any():
                if fit.posterior.satterthwaite is not None:
                    shown = np.where(dof > 1e9, np.inf, dof)  # past that it is only rounding
                    table["dof"] = np.where(model.coefficient_rows, shown, np.nan)
                p_value = 2 * stdtr(dof, -np.abs(estimate / sd))
                table["p_value"] = np.where(model.coefficient_rows, p_value, np.nan)
        table = table.iloc[rows]
        table.loc[logs, ENDS] = np.exp(table.loc[logs, ENDS])
        table.loc[logs, "sd"] *= table.loc[logs, "estimate"]
    return table


def effect_labels(model: Model) -> list[str]:
    """Of those effects; where each class has its own, the class comes first."""
    axes = ([model.coords[dim] for dim in model.dims[name]] for name in effect_names(model))
    return [": ".join(map(str, labels)) for each in axes for labels in product(*each)]


def tabulate_effects(model: Model, params: Params) -> np.ndarray:
    """(draws, `effect_labels`)"""
    return np.hstack(
        [params[name].reshape(count_draws(params), -1) for name in effect_names(model)]
    )


def _of_group_effects(fit: Fit, prob: float, diagnostics: bool) -> pd.DataFrame:
    if not effect_names(fit.model):
        raise OptionError("groups=True needs a formula with group-level terms such as (1 | g).")
    draws = tabulate_effects(fit.model, fit.params)
    table = describe_draws(draws, prob)
    if fit.posterior.is_point:
        table[["lower", "upper"]] = np.nan
    if diagnostics:
        table = _with_diagnostics(fit, table, draws)
    return table.set_axis(pd.Index(effect_labels(fit.model), name="term"))
