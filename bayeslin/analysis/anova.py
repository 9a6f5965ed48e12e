"""Tests of a regression's terms, and of nested regressions against each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy
from scipy.special import chdtrc, fdtrc

from bayeslin import progress
from bayeslin.analysis.answer import CaptionedFrame
from bayeslin.analysis.covariance import covariance_root
from bayeslin.analysis.criteria import criteria_to_show
from bayeslin.analysis.labels import trend_columns
from bayeslin.analysis.mle_check import find_mle
from bayeslin.analysis.nesting import Nesting, nesting
from bayeslin.data.design import NoRows, within_strata
from bayeslin.engines.optimise.constrained import Constrained
from bayeslin.engines.optimise.search import search
from bayeslin.engines.problem import Problem
from bayeslin.errors import ConvergenceError, Unsupported, listing, prefaced, warn
from bayeslin.fit import Fit
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.record import Regression
from bayeslin.regression.restricted import has_variance_components
from bayeslin.terms.fixed import Fixed

TESTS = WALD, LIKELIHOOD_RATIO = "wald", "likelihood-ratio"
_COLUMNS = ["sum_sq", "statistic", "df", "df_denominator", "p_value"]
_SINGULAR = 1e-10  # the share of a contrast's sd that the others leave unexplained
_ROUNDING = 1e-6  # in twice a log likelihood
_SHORTFALL = 0.01  # of the same, which shows that a fit missed its maximum
_OF_MLE = "They are of the MLE on the same rows, so the priors play no part."
_OF_ML = "REML fits were refitted by ML, as REML's likelihood changes with the fixed terms."
_TOO_SMALL = (
    "The data show that the model's errors are too small, so the p-values may be too. The "
    "fit's warning gives the remedy."
)

type _Test = dict[str, float]


@dataclass(frozen=True)
class _Term:
    label: str
    rows: np.ndarray  # of the summary
    containing: np.ndarray  # those of the interactions that contain it


def anova(fit: Fit, test: str | None) -> pd.DataFrame:
    """Type II: each term is tested after all the others, except those that contain it."""
    mle = _mle(fit, by_ml=test == LIKELIHOOD_RATIO)
    model, terms = mle.regression, list(_terms(mle.regression))
    if not terms:
        raise Unsupported("the formula has no fixed term to test")
    by_wald = model.is_classical or model.is_restricted or has_variance_components(model)
    test = test or (WALD if by_wald or _why_no_ratio(mle) else LIKELIHOOD_RATIO)
    if test == WALD and model.is_normal and model.encoding.groups:
        estimate, root = model.tabulate(mle.point)[0], covariance_root(mle)
        contrasts = [_by_least_squares(model, term) for term in terms]
        tests = [_wald(mle, each @ estimate, root @ each.T) for each in contrasts]
    elif test == WALD:
        estimate, root = model.tabulate(mle.point)[0], covariance_root(mle)
        both = [np.r_[term.containing, term.rows] for term in terms]
        tests = [
            _wald(mle, estimate[at], root[:, at], len(term.containing))
            for term, at in zip(terms, both, strict=True)
        ]
    else:
        tests = _ratios_of_terms(mle, terms)
    table = pd.DataFrame(tests, pd.Index([term.label for term in terms], name="term"))
    notes = [f"Type II {_name(table, test)} tests.", *[_why_refitted(fit)] * (mle is not fit)]
    if trend_columns(model.encoding):
        notes.append("A trend is only the straight part of a curve. bl.anova tests the whole.")
    notes += [_TOO_SMALL] * (fit.correction is not None)
    return _captioned(table, test, notes, mle)


def anova_of_nested(fits: Mapping[str, Fit], test: str | None) -> pd.DataFrame:
    """The smallest comes first, and each other is tested against the one before it."""
    by_size = sorted(fits, key=lambda name: fits[name].model.parameter_count)
    mles = {name: _mle(fits[name], by_ml=True) for name in by_size}
    nestings = [nesting(dict(pair)) for pair in pairwise(mles.items())]
    ordered = list(mles.values())
    if len({str(each.model.encoding.recipe.jackknife) for each in ordered}) > 1:
        raise Unsupported("the fits have different errors=, so give them all the same")
    why_no_ratio = next(filter(None, map(_why_no_ratio, ordered)), None)
    is_least_squares = all(each.regression.is_classical for each in ordered) and not why_no_ratio
    test = test or (WALD if is_least_squares or why_no_ratio else LIKELIHOOD_RATIO)
    if test == LIKELIHOOD_RATIO and why_no_ratio:
        raise Unsupported(f"{why_no_ratio}; use test='wald'")

    tests: list[_Test] = [{}]
    for (small, large), nested in zip(pairwise(ordered), nestings, strict=True):
        added = large.model.parameter_count - small.model.parameter_count
        if test == LIKELIHOOD_RATIO:
            tests.append(_ratio(large.log_likelihood - small.log_likelihood, added, nested.edges))
        elif is_least_squares:
            tests.append(_f_test(small.regression, large.regression, ordered[-1].regression))
        else:
            tests.append(_wald_of_nested(large, nested, added, why_no_ratio))
    lines = [
        {"parameters": fit.model.parameter_count} | criteria_to_show(fit) | found
        for fit, found in zip(ordered, tests, strict=True)
    ]
    table = pd.DataFrame(lines, pd.Index(by_size, name="model"))
    notes = [f"{name}: {_described(fit)}." for name, fit in mles.items()]
    notes.append(f"Each is tested against the one above it, by {_name(table, test)} tests.")
    notes += dict.fromkeys(_why_refitted(f) for name, f in fits.items() if mles[name] is not f)
    for name, nested in zip(by_size[1:], nestings, strict=True):
        notes += [_boundary_note(name, nested.edges)] * bool(nested.edges)
    notes += [_TOO_SMALL] * (fits[by_size[-1]].correction is not None)
    return _captioned(table, test, notes, ordered[-1])


def _why_refitted(fit: Fit) -> str:
    return _OF_ML if fit.model.is_restricted else _OF_MLE


def _mle(fit: Fit, *, by_ml: bool) -> Fit:
    """Restricted likelihoods with different fixed terms are of different data, hence `by_ml`."""
    if not isinstance(fit.model, Regression):
        raise Unsupported(f"{fit.model.title} is not a regression, and has no terms to test")
    if not fit.is_mle:
        fit.require_unpooled()
    mle, reasons = find_mle(fit)
    if mle is None:
        raise Unsupported(f"its tests are of the MLE. {reasons[0].rstrip('.')}")
    if by_ml and mle.model.is_restricted:
        if isinstance(mle.rows, NoRows) and not mle.model.sufficient:
            raise Unsupported(
                "a REML fit must be refitted by ML, which needs the training rows, and "
                + mle.rows.why
            )
        mle = mle.unrestricted()
    for doubt in mle.warnings:
        if doubt not in fit.warnings:
            warn(prefaced(doubt, "Of the MLE"))
    return mle


def _why_no_ratio(fit: Fit) -> str | None:
    if fit.has_own_errors and not fit.why_no_maximum:
        return "a likelihood ratio rests on the model's own errors, which errors= replaces"
    return fit.why_no_maximum


def _terms(model: Regression) -> Iterator[_Term]:
    start, trends = 0, trend_columns(model.encoding)
    for fixed in model.fixed:
        scores, terms = fixed.scores, _columns_and_factors(model, fixed)
        firsts = start + fixed.first + fixed.width * np.arange(scores.count)[:, None]
        owners = {fixed.scale.prefix: firsts}
        if scores.are_separate:
            owners = {f"{name}: ": first for name, first in zip(scores.names, firsts, strict=True)}
        for prefix, first in owners.items():
            for label, (columns, factors) in terms.items():
                wider = [at for own, others in terms.values() if factors < others for at in own]
                is_trend = fixed is model.main and not trends.isdisjoint(columns)
                rows, containing = ((first + np.array(at, int)).ravel() for at in (columns, wider))
                if len(rows):
                    yield _Term(prefix + label + " (trend)" * is_trend, rows, containing)
        start += scores.count * fixed.width


def _columns_and_factors(
    model: Regression, fixed: Fixed
) -> dict[str, tuple[Sequence[int], set[str]]]:
    encoding = model.encoding
    if encoding.formula is None:
        return {label: (columns, {label}) for label, columns in encoding.terms.items()}
    from bayeslin.data.formulas.matrix import ModelMatrix

    side = next(each for each in encoding.parsed.sides if each.parameter == fixed.scale.parameter)
    is_main = fixed is model.main
    terms = encoding.terms if is_main else ModelMatrix(side.fixed, encoding.learnt.levels).terms
    pairs = zip(terms.items(), side.fixed.terms, strict=True)
    return {label: (columns, {each.key for each in term}) for (label, columns), term in pairs}


def _by_least_squares(model: Regression, term: _Term) -> np.ndarray:
    """(contrasts, labels) that least squares would test for the term, which lmerTest takes too.

    So the hypothesis depends on the design alone, and not on the estimated variances.
    """
    if not len(term.containing):
        return 1.0 * (term.rows[:, None] == np.arange(len(model.labels)))
    fixed, both = model.main, np.r_[term.rows, term.containing]
    order = np.r_[np.delete(np.arange(fixed.width), both), both]
    columns = fixed.moments.uncentred_root()[:, 1 - fixed.first : -1]
    triangle = np.linalg.qr(columns[:, order], mode="r")
    contrasts = np.zeros((fixed.width, len(model.labels)))
    contrasts[:, order] = triangle / np.diag(triangle)[:, None]
    return contrasts[-len(both) :][: len(term.rows)]


def _wald(fit: Fit, estimate: np.ndarray, root: np.ndarray, given: int = 0) -> _Test:
    """That contrasts are zero, given that the first few are. `root` is (directions, contrasts)."""
    model, count = fit.regression, len(estimate) - given
    axes, triangle = np.linalg.qr(root)
    jackknife = fit.posterior.satterthwaite if fit.has_own_errors else None
    rank = np.inf if jackknife is None else jackknife.most
    if min(len(root), rank) < len(estimate) or not all(
        abs(np.diag(triangle)) > _SINGULAR * np.linalg.norm(root, axis=0)
    ):
        return {"statistic": np.nan, "df": count, "p_value": np.nan}
    scores = scipy.linalg.solve_triangular(triangle, estimate, trans="T")[given:]
    squares = float(scores @ scores)
    dof = model.joint_dof(axes[:, given:] @ triangle[given:, given:], fit.posterior)
    if np.isinf(dof):
        return {"statistic": squares, "df": count, "p_value": chdtrc(count, squares)}
    # Hotelling's correction, for inverting a covariance that rests on few units.
    found = _f(squares / count * (1 - (count - 1) / rank), count, min(dof, rank - count + 1))
    if model.is_classical and not _why_no_ratio(fit):
        found["sum_sq"] = squares * least_squares_of(model).rss / dof
    return found


def _f(ratio: float, count: int, dof: float) -> _Test:
    p_value = fdtrc(count, dof, ratio)
    return {"statistic": ratio, "df": count, "df_denominator": dof, "p_value": p_value}


def _f_test(small: Regression, large: Regression, largest: Regression) -> _Test:
    """As in R, the noise is that of the largest model of all."""
    before, after, least = (least_squares_of(each).rss for each in (small, large, largest))
    count, dof = large.parameter_count - small.parameter_count, largest.residual_dof
    gain = max(before - after, 0)
    return {"sum_sq": gain} | _f(gain / count * dof / (least or np.nan), count, dof)


def _wald_of_nested(large: Fit, nested: Nesting, added: int, why: str | None) -> _Test:
    if large.regression.main.scores.are_separate and not large.has_own_errors:
        raise Unsupported(f"{why}; anova() tests each class's terms")
    if nested.edges or len(nested.contrasts) != added:
        only = "a Wald test is only of coefficients, and these fits differ in other parameters"
        raise Unsupported(f"{why}, and {only}" if why else f"{only}; leave test= out")
    rows = large.model.coefficient_rows
    estimate = nested.contrasts @ large.model.tabulate(large.point)[0, rows] - nested.values
    return _wald(large, estimate, covariance_root(large)[:, rows] @ nested.contrasts.T)


def _ratio(gain: float, count: int, edges: int = 0) -> _Test:
    """At an edge, the statistic is an even mixture of two χ² (Self and Liang, 1987).

    At several, that mixture's tail is an upper bound (Kodde and Palm, 1986).
    """
    if 2 * gain < -_SHORTFALL:
        raise ConvergenceError(
            f"The larger model's log likelihood is {-gain:.3g} below the smaller one's, so its fit "
            "is not at the highest maximum. Use a simpler model, or bl.compare."
        )
    statistic = 2 * gain if 2 * gain > _ROUNDING else 0.0
    p_value = chdtrc(count, statistic)
    if edges and statistic:
        p_value = (p_value + (chdtrc(count - 1, statistic) if count > 1 else 0)) / 2
    return {"statistic": statistic, "df": count, "p_value": p_value}


def _ratios_of_terms(fit: Fit, terms: Sequence[_Term]) -> list[_Test]:
    if why := _why_no_ratio(fit):
        raise Unsupported(f"{why}; use test='wald'")
    model = fit.regression
    covariance_root(fit)  # a model too wide for a Hessian has no tests
    try:
        problem = Problem(model, within_strata(fit.rows), "map", 1, 1, 0)
        target, mode = problem.any_target, problem.mode()
    except Unsupported as obstacle:
        raise Unsupported(f"{obstacle}; test='wald' needs no refits") from None
    free = len(target.start) - target.transformed_count
    probes = np.tile(target.start, (free + 1, 1))
    probes[:, :free] = np.eye(free + 1, free)
    table = model.tabulate(target.constrain(probes))
    coefficients = np.vstack([table[:-1] - table[-1], table[-1]]).T

    @cache
    def height(*zeros: int) -> float:
        if not zeros:
            return mode.height
        progress.stage(f"Refit without {listing([model.labels[at] for at in zeros], 2)}")
        constrained = Constrained(target, mode, coefficients, np.array(zeros))
        if not len(constrained.start):
            return float(constrained.log_density(constrained.start[None])[0])
        return search(constrained, by_mass=False).best.height

    return [
        _ratio(
            height(*sorted(term.containing)) - height(*sorted([*term.containing, *term.rows])),
            len(term.rows),
        )
        for term in terms
    ]


def _described(fit: Fit) -> str:
    return ", ".join(filter(None, [fit.model.title, fit.model.encoding.formula]))


def _name(table: pd.DataFrame, test: str) -> str:
    if test == LIKELIHOOD_RATIO:
        return "likelihood-ratio χ²"
    return "F" if "sum_sq" in table else "Wald F" if "df_denominator" in table else "Wald χ²"


def _boundary_note(name: str, edges: int) -> str:
    if edges == 1:
        return (
            f"Under the null, a parameter of {name!r} is at the edge of its range, so p is the "
            "mean of the χ² tails with df and df - 1."
        )
    return (
        f"Under the null, {edges} parameters of {name!r} are at the edge of their range, so p is "
        "an upper bound: the mean of the χ² tails with df and df - 1."
    )


def _captioned(table: pd.DataFrame, test: str, notes: list[str], fit: Fit) -> pd.DataFrame:
    if (table["statistic"].isna() & table["df"].notna()).any():
        notes.append(
            "A test is missing where its covariance is singular, as with too few clusters."
        )
    if fit.has_own_errors:
        notes.append(f"The errors are {fit.model.encoding.recipe.jackknife}.")
    order = [*table.columns.difference(_COLUMNS, sort=False), *(c for c in _COLUMNS if c in table)]
    found = CaptionedFrame(table[order])
    found.attrs = {"test": test, "caption": " ".join(notes)}
    return found
