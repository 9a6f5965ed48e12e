"""One case for every model, so that shared tests cover a family as soon as it is registered."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bayeslin as bl
from bayeslin.families import FAMILIES
from bayeslin.families.base import ClassFamily, is_shipped

FORMULA = "y ~ u + v + tree"


@dataclass(frozen=True)
class Case:
    estimator: Callable
    respond: Callable  # (predictors, eta, rng) -> y
    formula: str = FORMULA
    has_mle: bool = True
    record: Callable = lambda table: table  # from the true `y`, the columns that a study would hold

    def make(self, formula=None, **options):
        return self.estimator(formula or self.formula, **{"random_state": 0} | options)

    @property
    def has_effects(self):
        return "|" in self.formula or "s(" in self.formula

    @property
    def is_censored(self):
        return self.formula.startswith(("Surv(", "censored("))

    def plus(self, terms):
        """The formula, with more terms in its main part."""
        main, *others = self.formula.partition(";")
        return "".join([f"{main} + {terms}", *others])

    def data(self, rows=300, seed=0):
        """Columns on different scales, a factor, a grouping column and binomial trials."""
        rng = np.random.default_rng(seed)
        u, v = rng.standard_normal((2, rows))
        tree, site = rng.choice(["ash", "elm", "oak"], rows), np.arange(rows) % 12
        eta = 0.3 + 0.8 * u - 0.5 * v + 0.6 * (tree == "elm")
        if "|" in self.formula:
            eta += rng.normal(0, 0.8, 12)[site] + rng.normal(0, 0.5, 12)[site] * u
        table = pd.DataFrame({"u": u, "v": 50 + 20 * v, "tree": tree})
        table["site"], table["trials"] = [f"s{k}" for k in site], rng.integers(1, 9, rows)
        return self.record(table.assign(y=self.respond(table, eta, rng)))


def _choose(proba, rng):
    return (rng.random((len(proba), 1)) > proba.cumsum(axis=1)).sum(axis=1)


def _classes(*labels):
    def respond(table, eta, rng):
        scores = np.column_stack([0 * eta, eta, -0.7 * table["u"]])[:, : len(labels)]
        return np.array(labels)[_choose(softmax(scores, axis=1), rng)]

    return respond


def _from_family(kind):
    """The family's own distribution, with its parameters at their starting values."""

    def respond(table, eta, rng):
        family = kind({"number": 0, "class": 2, "ordered": 4}[kind.response])
        even = {"class_counts": np.ones(family.classes)}
        given = {
            p.name: p.constrain(p.first_guess(even, 1.0)[None]) for p in family.parameters(1.0)
        }
        given["trials"] = table["trials"].to_numpy(float)
        if isinstance(family, ClassFamily):
            return _choose(np.exp(family.log_proba(eta[None], given)[0]), rng)
        return family.simulate(eta[None], given, rng)[0]

    return respond


def family_case(kind, formula=FORMULA, **more):
    options = {
        "family": kind.name,
        "link": kind.link,
        "trials": "trials" if kind.takes_trials else None,
    }
    return Case(partial(bl.GeneralizedLinearModel, **options), _from_family(kind), formula, **more)


_noisy, _ordered = (
    _from_family(FAMILIES["gaussian"]["identity"]),
    _from_family(FAMILIES["ordinal"]["logit"]),
)
_two, _three = _classes("no", "yes"), _classes("a", "b", "c")


def _curved(table, eta, rng):
    return _noisy(table, eta + np.sin(2 * table["u"].to_numpy()), rng)


def _unequally_noisy(table, eta, rng):
    return rng.normal(eta, np.exp(0.4 * table["u"]))


def _measured(table, eta, rng):
    return rng.normal(eta, np.hypot(1, _with_errors(table)["se"]))


def _with_errors(table):
    return table.assign(se=1.5 / np.sqrt(table["trials"]))


def _floored(table):
    return table.assign(least=table["y"].where(table["y"] > 0), y=table["y"].clip(lower=0))


def _followed_up(table):
    end = table["trials"] / 2
    return table.assign(event=table["y"] < end, y=table["y"].clip(upper=end))


FAMILY_CASES = {
    f"{name}-{link}": family_case(kind)
    for name, links in FAMILIES.items()
    for link, kind in links.items()
    if is_shipped(kind) and not issubclass(kind, bl.ConditionalFamily)  # see tests/strata
}
_SURVIVAL = FORMULA.replace("y", "Surv(y, event)")
# What a formula or an option adds to a family.
FEATURE_CASES = {
    "smooth": Case(bl.LinearRegression, _curved, "y ~ s(u, k=6) + v + tree"),
    "sigma-formula": Case(bl.LinearRegression, _unequally_noisy, FORMULA + "; sigma ~ u"),
    "known-errors": Case(partial(bl.LinearRegression, se="se"), _measured, record=_with_errors),
    "tobit": Case(
        bl.LinearRegression, _noisy, FORMULA.replace("y", "censored(least, y)"), record=_floored
    ),
    "censored-weibull": family_case(FAMILIES["weibull"]["log"], _SURVIVAL, record=_followed_up),
    "censored-spline-hazard": family_case(
        FAMILIES["spline-hazard"]["log"], _SURVIVAL, record=_followed_up
    ),
}
CASES = {
    "linear": Case(bl.LinearRegression, _noisy),
    "logistic": Case(bl.LogisticRegression, _two),
    "softmax": Case(bl.LogisticRegression, _three),
    "ovr": Case(partial(bl.LogisticRegression, multiclass="ovr"), _three),
    "ordinal": Case(bl.OrdinalRegression, _ordered),
    "perceptron": Case(bl.Perceptron, _two, has_mle=False),
    "fisher": Case(bl.FisherDiscriminant, _three, "y ~ u + v"),
    "gda-shared": Case(bl.GaussianDiscriminant, _two, "y ~ u + v"),
    "gda-class": Case(partial(bl.GaussianDiscriminant, covariance="class"), _three, "y ~ u + v"),
    "naive-bayes": Case(bl.NaiveBayes, _three),
    "mixed": Case(bl.LinearRegression, _noisy, FORMULA + " + (1 + u | site)"),
    **FEATURE_CASES,
} | {
    name: case
    for name, case in FAMILY_CASES.items()
    if name not in ("gaussian-identity", "bernoulli-logit", "ordinal-logit")  # those above
}
WITH_EFFECTS = [name for name, case in CASES.items() if case.has_effects]
GROUP_CASES = {
    "logistic-groups": Case(bl.LogisticRegression, _two, FORMULA + " + (1 | site)"),
    "poisson-groups": family_case(FAMILIES["poisson"]["log"], FORMULA + " + (1 + u | site)"),
}


# These share most of their code with another case, so most tests leave them to the sweep.
RELATIVES = {
    "bernoulli-cloglog",
    "binomial-cloglog",
    "beta-logit",
    "lognormal-log",
    "log-logistic-log",
    "spline-hazard-log",
    "beta-binomial-logit",
    "zero-inflated-negative-binomial-log",
    "hurdle-poisson-log",
    "hurdle-negative-binomial-log",
    "hurdle-gamma-log",
    "hurdle-lognormal-log",
    "ordered-beta-logit",
    *FEATURE_CASES,
}


def each(cases=CASES, without=(), with_relatives=False, ties=False, long=()):
    """Parametrise a test by `case`. One that `ties` a shortcut to PyMC runs them all in CI."""
    swept = () if with_relatives else RELATIVES
    later = pytest.mark.slow if ties else pytest.mark.calibration
    chosen = [
        pytest.param(case, id=name, marks=[later] * (name in swept or name in long))
        for name, case in cases.items()
        if name not in without
    ]
    return pytest.mark.parametrize("case", chosen)
