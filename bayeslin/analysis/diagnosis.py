"""Whether a fit can be trusted: convergence, influential rows, the prior's say, and misfit."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtri, softmax

from bayeslin.analysis.influence import influential_rows
from bayeslin.analysis.misfit.classes import misfits_of_classes
from bayeslin.analysis.misfit.numbers import misfits_of_numbers
from bayeslin.analysis.misfit.proportional_hazards import drifting_hazards
from bayeslin.analysis.misfit.replicates import Replicates
from bayeslin.analysis.misfit.within_between import unequal_slopes
from bayeslin.analysis.summary import summarise
from bayeslin.errors import BayeslinError, Unsupported, listing
from bayeslin.fit import Fit
from bayeslin.generative.model import GenerativeModel
from bayeslin.regression.jackknife.check import why_unchecked
from bayeslin.regression.record import Regression

type Finding = tuple[list[str], str]  # the problems, and what was checked

_SUSPECT_LABELS = 20
_SENSITIVE, _SENSITIVE_TO_DEFAULT = 0.05, 0.15
_SDS_MOVED, _SDS_MOVED_BY_DEFAULT = 0.5, 0.9
_POWERS = 0.99, 1.01
_CAUSES_OF_NARROWNESS = "Unequal spread", "Overdispersion", "Curvature", "Heavy tails", "Outlier"


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `diagnose` returns.

    Attributes
    ----------
    problems
        Plain sentences, each with a remedy.
    notes
        What was checked, on which rows, and what was skipped and why.

    Examples
    --------
    >>> line.diagnose().problems
    []
    """

    problems: list[str]
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Whether the checks that could run found nothing.

        Examples
        --------
        >>> line.diagnose().ok
        True
        """
        return not self.problems

    def __repr__(self) -> str:
        def items(sentences: list[str]) -> list[str]:
            return [textwrap.fill(f"- {each}", 100, subsequent_indent="  ") for each in sentences]

        count = len(self.problems)
        verdict = f"{count or 'No'} problem{'s' * (count != 1)} found."
        return "\n".join([verdict, *items(self.problems), "", "Checks:", *items(self.notes)])


def diagnose(fit: Fit) -> Diagnosis:
    problems, notes = list(fit.data_warnings), []
    checks = {
        "Convergence": _convergence,
        "Influential rows": influential_rows,
        "Prior": _prior,
        "Predictive checks": _misfit,
    }
    if isinstance(fit.model, Regression):
        checks["Width of the intervals"] = _width
    if fit.model.encoding.groups:
        checks["Within and between groups"] = _group_slopes
    if isinstance(fit.model, Regression) and fit.model.has_proportional_hazards:
        checks["Proportional hazards"] = drifting_hazards
    for title, check in checks.items():
        try:
            if check is not _convergence:
                fit.model.require_likelihood()
            # Those checks reweight or simulate the model's own posterior.
            found, note = check(fit.as_modelled if check in (influential_rows, _prior) else fit)
        except Unsupported as why:
            found, note = [], f"skipped, as {why}"
        problems += found
        notes.append(f"{title}: {note}.")
    return Diagnosis(_with_correction(fit, problems), notes)


def _with_correction(fit: Fit, problems: list[str]) -> list[str]:
    """Where the predictive checks have found the same cause, the two make one problem."""
    if (correction := fit.corrected) is None:
        return problems
    causes = _CAUSES_OF_NARROWNESS if correction.errors == "robust" else ()
    for cause, (at, problem) in product(causes, enumerate(problems)):
        if problem.startswith(f"{cause}:"):
            return [*problems[:at], f"{problem} {correction.remedy}", *problems[at + 1 :]]
    return [f"{correction.cause} {correction.remedy}", *problems]  # findings lead with a title


def _width(fit: Fit) -> Finding:
    """The fit made that check itself."""
    if why := why_unchecked(fit.regression, fit.posterior):
        raise Unsupported(why)
    return [], "a fit warns if the rows scatter more than the model allows, or pull together"


def _convergence(fit: Fit) -> Finding:
    posterior = fit.posterior
    if posterior.is_point:
        note = "a point estimate, so there are no chains"
    elif posterior.imputations > 1:
        note = "judged in the fit of each imputation"
    elif posterior.method == "laplace":
        note = "a normal approximation, whose accuracy only method='sample' can show"
    elif posterior.sample_stats:
        note = "judged by R-hat, effective sample sizes and divergences"
    else:
        note = "the draws are exact and independent"
    return list(posterior.convergence_warnings), note


def _prior(fit: Fit) -> Finding:
    model = fit.model
    fit.posterior.require_our_priors()
    if model.prior == "flat":
        raise Unsupported("it is flat")
    labels, default = np.array(model.labels, dtype=object), isinstance(model.prior, str)
    conflict = np.zeros(len(labels), dtype=bool) if default else _conflicts(fit)
    notes = [] if default else ["compared with a fit under weak priors"]
    try:
        if isinstance(model, GenerativeModel) and model.conjugate:
            least = _SDS_MOVED_BY_DEFAULT if default else _SDS_MOVED
            sensitive = model.prior_influence() > least
            notes.append("its weight was doubled to see what depends on it")
        else:
            sensitive = _sensitivities(fit) > (_SENSITIVE_TO_DEFAULT if default else _SENSITIVE)
            notes.append("power-scaled to see what depends on it")
        conflict &= sensitive.any()
    except Unsupported as why:
        sensitive = np.zeros_like(conflict)
        notes.append(f"not power-scaled, as {why}")
    if (conflict & model.coefficient_rows).any():
        conflict &= model.coefficient_rows  # the noise then grows to absorb the misfit
    if conflict.any():
        problems = [
            f"Prior in conflict with the data: it holds {listing(labels[conflict])} far from where "
            "the data point. Check the prior's centre and units, or widen it."
        ]
    elif sensitive.any():
        problems = [
            f"Sensitive to the prior: the results for {listing(labels[sensitive])} change with its "
            "strength. Make sure that it states what you know, and report a fit under another."
        ]
    else:
        problems = []
    return problems, "; ".join(notes)


def _conflicts(fit: Fit) -> np.ndarray:
    """Which estimates the data would reject, going by the mode under weak priors."""
    try:
        free = summarise(fit.refitted("map", "weak"))
    except BayeslinError:  # there is no mode
        free = summarise(fit.refitted("sample", "weak"), diagnostics=False)
    free = free.reindex(fit.model.labels)  # a prior may have a scale of its own
    gap = (summarise(fit, diagnostics=False)["estimate"] - free["estimate"]).abs()
    limit = max(3, ndtri(1 - 0.005 / len(gap)))
    return np.array((gap > limit * free["sd"]) & (free["sd"] > 0))


def _sensitivities(fit: Fit) -> np.ndarray:
    """ArviZ's power-scaling sensitivity, for the labels that follow the prior most closely."""
    from arviz_stats.base import array_stats

    model, posterior = fit.model, fit.posterior
    if not fit.affords_draws:
        raise Unsupported("that needs all the draws, which this fit makes only on demand")
    if posterior.size < 400:
        raise Unsupported("that needs at least 400 stored draws")
    log_prior, draws = model.log_prior(fit.params, fit.rows), model.tabulate(fit.params)
    result, judged = np.zeros(draws.shape[1]), np.ptp(draws, axis=0) > 0
    if not np.isfinite(log_prior).all():
        raise Unsupported("its density is not finite at every draw")
    if isinstance(model.prior, str):
        judged &= model.coefficient_rows  # data seldom pin down a tail weight or a group sd
    if np.ptp(log_prior) < 1e-6 or not judged.any():
        return result
    standard = (draws[:, judged] - draws[:, judged].mean(axis=0)) / draws[:, judged].std(axis=0)
    centred = log_prior - log_prior.mean()
    suspects = np.argsort(-np.hypot(centred @ standard, centred @ standard**2 / 2))
    # Powers this near 1 leave the weights so even that they need no smoothing.
    lower, upper = (softmax((power - 1) * centred)[None] for power in _POWERS)
    for at in suspects[:_SUSPECT_LABELS]:
        found = array_stats.power_scale_sense(standard[None, :, at], lower, upper, *_POWERS)
        result[np.flatnonzero(judged)[at]] = found
    return result


def _misfit(fit: Fit) -> Finding:
    model = fit.model
    if model.coefficient_rows.sum() >= model.count and not model.hierarchical:
        raise Unsupported("with a coefficient for every row, the model could match any response")
    if len((replicates := Replicates.of(fit)).rows) < 3:
        raise Unsupported("there are fewer than 3 rows")
    with np.errstate(all="ignore"):
        problems = (misfits_of_classes if fit.is_classifier else misfits_of_numbers)(replicates)
    scope = "; the features' own distribution is not checked" * fit.model.generative
    if replicates.rows.censored.any():
        scope += "; a censored row counts only as lying within its bounds"
    return problems, f"the response against its replicates, over {replicates.note}{scope}"


def _group_slopes(fit: Fit) -> Finding:
    problems, which = unequal_slopes(fit)
    return problems, f"each column's two slopes, over {which}"
