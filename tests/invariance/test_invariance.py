"""The same question gets the same predictions and effects, however it is put.

The quick tests make several changes at once, and the longer ones make each alone. Besides the MLE
and the default posterior they compare the weak prior's mode, which has no Monte Carlo error.

Answers must stay within 0.01 posterior sds for the MLE, 0.1 for the weak prior's mode, and Monte
Carlo error for the default posterior.
"""

import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from bayeslin.errors import recording
from bayeslin.terms.base import Term
from tests.invariance import changes as c
from tests.invariance.questions import QUESTIONS, WITHOUT_MLE

TOGETHER = {
    "rewritten": (
        *(c.shift, c.centred_year, c.units, c.response_shift, c.response_units, c.file),
        *(c.reference_level, c.no_intercept, c.counts, c.row_order, c.column_order),
    ),
    "recoded": (c.sum_coding, c.cbind, c.stream),
    "sparse_matrix": (c.sparse_matrix,),
    "array": (c.array,),
    "partial_fit": (c.partial_fit,),
}
ALONE = {each.__name__: (each,) for each in (*TOGETHER["rewritten"], *TOGETHER["recoded"], c.dask)}
OPTIONS = {"mle": {"method": "map"}, "mode": {"method": "map", "prior": "weak"}, "posterior": {}}
# Storage reaches every family by the same code, so only these are quick in every form.
CORE = {"linear", "logistic", "gda-shared", "naive-bayes-numbers"}
# Another question has the same family, and another the same term.
REPEATS = {"mixed", "poisson-groups", "censored-spline-hazard", "tobit", "s(u)"}
REPEATS |= {"s(u, dose, k=16)", "s(u, period=3)", "hurdle-gamma-log", "hurdle-lognormal-log"}
REPEATS |= {"ordered-beta-logit"}
# Without an intercept nothing centres the years, and rounding harms these most.
LEAST_DIGITS = {("softmax", "mle"), ("unstructured(tree | site)", "posterior")}


@pytest.fixture(autouse=True)
def quiet():
    with recording(show=False):
        yield


def predictions(fit, q, sampled):
    if q.compares_rows:
        draws = partial(fit.predict_draws, kind="mean") if sampled else fit.predict
        return np.diff(np.reshape(np.asarray(draws(q.new, scale="link")), (-1, len(q.new))))
    if sampled:
        draws = fit.predict_draws(q.new, kind="mean").to_numpy()
        found = draws.reshape(-1, *draws.shape[2:])
    else:
        found = getattr(fit, "predict_proba", fit.predict)(q.new)[None]
    if hasattr(fit, "classes_"):  # the first class has what the others leave
        found = found[..., 1:].reshape(len(found), -1)
    return (found - q.y_zero) / q.y_unit


def answers(fit, q, method):
    """By name: (draws, quantities) for a posterior, and otherwise (1, quantities)."""
    sampled = method == "posterior"
    found = {"predictions": predictions(fit, q, sampled)}
    if hasattr(fit, "classes_") and not hasattr(fit, "predict_proba"):
        return found  # there is no mean to have an effect on
    scale = {"scale": "link"} if q.compares_rows else {}
    for name, column in q.names.items():
        effect = fit.effects(column, data=q.averaged, draws=sampled, **scale)
        unit = q.y_unit / (q.u_unit if name == "u" else 1)
        if sampled:
            found[name] = effect.to_numpy().reshape(len(found["predictions"]), -1) / unit
        else:
            found[name] = effect[["estimate"]].to_numpy().T / unit
            found[f"sd of {name}"] = effect[["sd"]].to_numpy().T / unit
    return found


@cache
def first_fit(name, method):
    return QUESTIONS[name].fitted(**OPTIONS[method])


@cache
def first_answers(name, method, column):
    q = replace(QUESTIONS[name], names={column: column})
    return answers(first_fit(name, method), q, method)


def own_prior(name):
    return QUESTIONS[name].estimator().prior


def terms(name):
    model = first_fit(name, "posterior")._fit.model
    return model.effects.terms if hasattr(model, "predictors") else []


def is_excused(name, change):
    """Whether the model, a term or a prior itself says that this makes it another model."""
    if change not in c.EXCUSES:
        return False
    what, column = c.EXCUSES[change]
    parts = [term for term in terms(name) if re.search(rf"\b({column})\b", term.title)]
    for prior in (own_prior(name) or {}).values():
        # A prior is on the coefficients as they are written. Only these two standardise them.
        if what != "units" or prior.distribution not in ("Adaptive", "Horseshoe"):
            return True
    model = first_fit(name, "posterior")._fit.model
    return any(what in getattr(part, "changes_with", ()) for part in (model, *parts))


def monte_carlo_gaps(left, right):
    """How far the shares of draws under three quantiles differ, in their standard errors.

    Shares need no finite variance, and 40 batch means allow for the chains' autocorrelation.
    """
    cuts = np.quantile(np.vstack([left, right]), [0.1, 0.5, 0.9], axis=0, method="lower")[:, None]
    shares = [(x <= cuts).reshape(3, 40, -1, x.shape[1]).mean(axis=2) for x in (left, right)]
    variance = sum(each.var(axis=1, ddof=1) / 40 for each in shares) + len(left) ** -2.0
    return np.abs(shares[0].mean(axis=1) - shares[1].mean(axis=1)) / np.sqrt(variance)


def differences(name, q, method):
    """The worst gap in each answer, as a multiple of what is allowed."""
    [column] = q.names
    first, worst = first_answers(name, method, column), {}
    for key, found in answers(q.fitted(**OPTIONS[method]), q, method).items():
        if method == "posterior":
            gaps = monte_carlo_gaps(first[key], found) / 5
        elif key.startswith("sd"):
            # A generative model's MLE has no sds, and those of a model with terms are simulated.
            gaps = np.where(np.isnan(found) & np.isnan(first[key]), 0, found / first[key] - 1)
            gaps /= 0.01 if method == "mle" and not terms(name) else 0.1
        else:
            low, high = np.quantile(first_answers(name, "posterior", column)[key], [0.16, 0.84], 0)
            gaps = (found - first[key]) / ((high - low) / 2) / (0.01 if method == "mle" else 0.1)
        worst[key] = np.abs(gaps).max()
    return pd.Series(worst)


def methods(name):
    if name in WITHOUT_MLE:
        return ["posterior"]
    # A mode depends on how a term's sds and correlations are written, and a shift rewrites them.
    has_mode = not own_prior(name) and c.has_only_fixed_terms(QUESTIONS[name])
    return list(OPTIONS) if has_mode else ["mle", "posterior"]


def marks(name, label, method):
    if label == "no_intercept" and (name, method) in LEAST_DIGITS:
        return ()
    if label in ALONE:
        return pytest.mark.calibration
    if name in CORE:
        return ()
    is_quick = (label, method) == ("rewritten", "mode")
    return () if is_quick and name not in REPEATS else pytest.mark.slow


def cases():
    for name, q in QUESTIONS.items():
        for label, changes in (TOGETHER | ALONE).items():
            for method in methods(name) if any(change(q) for change in changes) else ():
                key = name, label, method
                yield pytest.param(name, changes, method, id="-".join(key), marks=marks(*key))


@pytest.mark.parametrize(("name", "changes", "method"), list(cases()))
def test_the_answer_stays(name, changes, method):
    q = QUESTIONS[name]
    for change in changes:
        if not is_excused(name, change):
            q = change(q) or q
    if q is QUESTIONS[name]:
        pytest.skip("it says that this makes it another model")
    worst = differences(name, q, method)
    assert (worst <= 1).all(), worst.round(1).to_dict()


@pytest.mark.parametrize(
    ("name", "change", "method"),
    [
        ("(u || site)", c.shift, "mle"),
        ("(0 + u | site)", c.shift, "mle"),
        pytest.param("perceptron", c.reference_level, "posterior", marks=pytest.mark.slow),
        ("adaptive", c.centred_year, "posterior"),
        ("lasso", c.centred_year, "mle"),
        ("lasso", c.response_units, "mle"),
        ("lasso", c.reference_level, "mle"),
    ],
)
def test_what_says_that_it_changes_does(name, change, method):
    assert is_excused(name, change)
    assert differences(name, change(QUESTIONS[name]), method).max() > 1


def test_only_some_terms_are_excused():
    names = ("linear", "(year | site)", "(tree | site)", "s(u, by=tree)")
    assert not any(is_excused(name, change) for name in names for change in c.EXCUSES)


def test_every_kind_of_term_is_asked():
    shipped = {kind for kind in Term.kinds.values() if kind.__module__.startswith("bayeslin.")}
    assert shipped <= {type(term) for name in QUESTIONS.keys() - REPEATS for term in terms(name)}
