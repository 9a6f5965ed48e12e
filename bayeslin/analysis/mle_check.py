"""The maximum-likelihood estimate beside the posterior, and why they differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslin.analysis.labels import Label, by_label, wording
from bayeslin.analysis.mle_reasons import (
    SHIFT_LIMIT,
    WIDTH_LIMIT,
    explain,
    explain_boundary,
    gaps,
    hidden_skew,
)
from bayeslin.analysis.subsample import require_means, sample_rows
from bayeslin.analysis.summary import COLUMNS, at_boundary, effective_sizes, summarise
from bayeslin.data.design import NoRows
from bayeslin.decision import Decision
from bayeslin.engines.sample.checks import LEAST_ESS
from bayeslin.errors import BayeslinError, CollinearityError, SeparationError, Unsupported
from bayeslin.fit import Fit
from bayeslin.prediction import classes, numbers

_PREDICTED_ROWS = 2000
_LARGEST_DIVISOR_GAP = 0.05


@dataclass(frozen=True, eq=False)
class MleFindings:
    table: pd.DataFrame
    agrees: bool
    reasons: list[str]
    predictions: pd.Series  # the `mean` and `max` absolute difference; NaN if there is none
    notes: list[str]
    _labels: Mapping[str, Label]  # the table's labels as a plot shows them

    @property
    def verdict(self) -> str:
        """The result in one sentence.

        Examples
        --------
        >>> line.compare_mle().verdict
        'The MLE and the posterior disagree.'
        """
        if self.table["mle"].isna().all():
            return "There is no MLE to compare; the posterior stands alone."
        return f"The MLE and the posterior {'agree' if self.agrees else 'disagree'}."


def compare_mle(fit: Fit, prob: float = 0.95) -> MleFindings:
    if not fit.model.probabilistic:
        raise Unsupported(f"{fit.model.title} has no likelihood, and so no MLE")
    if not fit.model.labels:
        raise Unsupported("the model has no coefficients")
    fit.require_unpooled()
    fit.posterior.require_our_likelihood()
    fit = replace(fit, decision=Decision())
    sampled, notes = _sampled(fit)
    mle, reasons = find_mle(fit)
    theirs = summarise(sampled, prob, diagnostics=False)[COLUMNS]
    ours = theirs * np.nan if mle is None else summarise(mle, prob)[COLUMNS]
    ours = ours.reindex(theirs.index)  # a prior may have a scale of its own
    shift, width_ratio = gaps(ours, theirs, theirs["sd"])
    table = pd.concat(
        [
            ours.set_axis(["mle", "mle_se", "mle_lower", "mle_upper"], axis=1),
            theirs.add_prefix("posterior_").rename(columns={"posterior_estimate": "posterior"}),
        ],
        axis=1,
    ).assign(shift=shift, width_ratio=width_ratio)
    predictions = pd.Series(np.nan, ["mean", "max"])
    if mle is not None:
        own_edge = at_boundary(mle)
        edge = theirs.index.isin(np.array(mle.model.labels)[own_edge])
        if ours["sd"].isna().all() and fit.model.coefficient_rows.any():
            reasons = [
                "No standard errors: the MLE has none here, as when it has a coefficient for "
                "every row and fits them exactly. Report the posterior."
            ]
        elif (apart := _apart(sampled, shift, width_ratio) & ~edge).any():
            reasons = explain(sampled, mle, theirs, ours, apart, prob)
        reasons = explain_boundary(mle, own_edge) + reasons
        predictions[:], note = _prediction_gap(sampled, mle)
        own = [each for each in mle.data_warnings if each not in sampled.data_warnings]
        notes += [note, *sampled.data_warnings, *(f"Of the MLE alone: {each}" for each in own)]
        explained = [repr(label) for label in theirs.index[edge]]
        reasons += [
            f"Of the MLE alone: {each.partition('. ')[2] or each}"
            for each in mle.posterior.convergence_warnings
            if not any(label in each for label in explained)
        ]
    reasons += sampled.posterior.convergence_warnings
    notes += _of_errors(fit)
    labels = by_label(sampled.model)
    if reasons:
        return MleFindings(table, False, reasons, predictions, notes, labels)
    if (np.abs(shift) > SHIFT_LIMIT).any():
        notes.append(
            f"A shift a little over {SHIFT_LIMIT} can be Monte Carlo error. A scale's may be "
            "larger, since its MLE divides by the rows and not by the degrees of freedom."
        )
    return MleFindings(
        table, True, hidden_skew(sampled, theirs, ours, prob), predictions, notes, labels
    )


def _of_errors(fit: Fit) -> list[str]:
    """Agreement says nothing of what both assume."""
    if fit.has_own_errors:
        errors = str(fit.model.encoding.recipe.jackknife)
        return [
            f"Both have the jackknife's spread, errors={errors!r}. The posterior's sd includes the "
            "widening that the MLE's interval gets from t, so compare their intervals."
        ]
    if fit.correction is None:
        return []
    return [
        "Both take the model's word for how the rows vary, so their agreement does not vouch for "
        f"their intervals; the jackknife asks the rows themselves. {fit.correction.warning}"
    ]


def find_mle(fit: Fit) -> tuple[Fit | None, list[str]]:
    """The MLE on the same rows, or the reason that there is none."""
    if fit.is_mle and not fit.posterior.stopped_short:
        return fit, []
    if why := _why_no_refit(fit):
        return None, [f"No MLE was found: {why}."]
    if fit.model.coefficient_rows.sum() > (count := fit.model.count):
        return None, [
            f"More coefficients than rows: {fit.model.coefficient_rows.sum():,} cannot all be "
            f"determined by {count:,.15g} rows, so no unique MLE exists and the posterior rests on "
            "the prior."
        ]
    try:
        return fit.refitted("map", "flat"), []
    except SeparationError as error:
        return None, [f"{_cause(error)} Only the prior bounds them."]
    except CollinearityError as error:
        return None, [f"Collinearity: no unique MLE exists. {_cause(error)}"]
    except (BayeslinError, Unsupported) as error:
        return None, [f"No MLE was found: {_cause(error)}"]


def _cause(message: object) -> str:
    """Without the closing advice, which is about a refit whose options the user did not choose."""
    cause, _, advice = str(message).rpartition(". ")
    return f"{cause or advice.rstrip('.')}."


def _why_no_refit(fit: Fit) -> str:
    if isinstance(fit.rows, NoRows) and not fit.model.sufficient:
        return f"a refit needs the training rows, and {fit.rows.why}"
    return ""


def _sampled(fit: Fit) -> tuple[Fit, list[str]]:
    """A normal approximation would hide skew, and a few draws would hide everything."""
    posterior = fit.posterior
    if posterior.method == "sample" and posterior.size >= LEAST_ESS and posterior.shape[1] >= 50:
        return fit, []
    if why := _why_no_refit(fit):
        raise Unsupported(why)
    posterior.require_our_priors()
    prior = fit.model.default_prior if fit.is_mle else fit.model.prior
    which = f"the {prior} priors" if fit.is_mle else "the fit's priors"
    return fit.refitted("sample", prior), [f"The posterior was sampled afresh, under {which}."]


def _apart(fit: Fit, shift: np.ndarray, width_ratio: np.ndarray) -> np.ndarray:
    """Which labels pass the limits by more than chance, among this many, would explain."""
    limit, least = ndtri(1 - 0.005 / len(shift)), effective_sizes(fit)
    # A mean is known better than a width where the draws are antithetic.
    bulk = np.fmax(least, np.minimum(summarise(fit)["ess_bulk"].to_numpy(), fit.posterior.size))
    # A scale's MLE divides by n and not n - p: a small fraction, but many sds when n is large.
    count, coefficients = fit.model.count, fit.model.coefficient_rows
    fitted = coefficients.sum() + (
        count - fit.regression.free_count if fit.model.encoding.absorbed else 0
    )
    divisor = min(fitted / (2 * count), _LARGEST_DIVISOR_GAP) * np.sqrt(2 * count)
    with np.errstate(divide="ignore"):
        stretched = np.abs(np.log(width_ratio)) > np.log(WIDTH_LIMIT) + limit / np.sqrt(least)
    return stretched | (
        np.abs(shift) > SHIFT_LIMIT + limit / np.sqrt(bulk) + divisor * ~coefficients
    )


def _prediction_gap(sampled: Fit, mle: Fit) -> tuple[list[float], str]:
    try:
        require_means(sampled)
        sample = sample_rows(sampled, _PREDICTED_ROWS)
    except Unsupported as why:
        return [np.nan, np.nan], f"Predictions were not compared: {why}."
    rule, rows = classes if mle.is_classifier else numbers, sample.rows
    gap = np.abs(rule.estimate(sampled, rows) - rule.estimate(mle, rows))
    gap = gap.reshape(len(rows), -1).max(axis=1)
    mean, largest = float(np.average(gap, weights=rows.weights)), float(gap.max())
    what = "probabilities" if mle.is_classifier else f"means of {wording(mle.model).response!r}"
    usual, most = (f"{float(f'{each:.2g}'):,g}" for each in (mean, largest))  # 200, not 2e+02
    note = f"Predicted {what} differ by {usual} on average and {most} at most"
    return [mean, largest], f"{note}, over {sample.note}."
