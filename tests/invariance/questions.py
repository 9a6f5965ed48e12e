"""A question for every model and kind of term, on rows that a careless prior would get wrong."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

import bayeslin as bl
from bayeslin.data.basis import BASES
from tests.models import CASES, GROUP_CASES

# Shifting either column leaves the span of these the same.
FIXED = "tree + dose + u + year + u:year + I(year**2)"
_REGRESSIONS = (
    bl.LinearRegression | bl.LogisticRegression | bl.GeneralizedLinearModel | bl.OrdinalRegression
)


def fit_frame(estimator, question):
    return estimator.fit(question.rows, sample_weight=question.weights)


@dataclass(frozen=True, eq=False)
class Question:
    """A model and its rows, and how to turn its answers back to the first units."""

    estimator: Callable
    formula: str | None
    rows: pd.DataFrame
    new: object  # rows to predict
    weights: str | None = None
    fit: Callable = fit_frame
    averaged: object = None  # the rows that effects average over, if not the fitted ones
    # The columns whose effects are asked for, and what the fit calls them.
    names: Mapping[str, str] = field(default_factory=lambda: {"u": "u"})
    u_unit: float = 1.0
    y_unit: float = 1.0
    y_zero: float = 0.0

    @property
    def compares_rows(self):
        """So that only differences on the link scale have a meaning."""
        return "strata(" in (self.formula or "")

    def fitted(self, **options):
        return self.fit(self.estimator(self.formula, random_state=0, **options), self)


def _table(case):
    """About 130 rows, in which predictors repeat and so do some whole rows."""
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(
        {
            "u": rng.standard_normal(60),
            "year": rng.integers(2015, 2021, 60),
            "dose": rng.lognormal(0, 0.8, 60),
            "tree": rng.choice(["ash", "elm", "oak"], 60),
            "site": [f"s{k % 10}" for k in range(60)],
            "trials": rng.integers(1, 9, 60),
        }
    )
    table = cells.loc[cells.index.repeat(rng.integers(1, 4, 60))].reset_index(drop=True)
    u, t, site = table["u"], (table["year"] - 2017.5) / 1.7, pd.factorize(table["site"])[0]
    eta = 0.5 * u - 0.3 * t + 0.5 * u * t - 0.3 * t**2 + 0.6 * (table["tree"] == "elm")
    eta += 0.3 * table["dose"]
    if "|" in case.formula:
        eta += rng.normal(0, 0.8, 10)[site] + rng.normal(0, 0.6, 10)[site] * u
    table = case.record(table.assign(y=case.respond(table, eta.to_numpy(), rng)))
    return pd.concat([table, table[::10]], ignore_index=True)


def _question(case):
    # A product or a power is a new variable to a model of the columns, or of the angles between
    # them, so a shift would change those models.
    is_regression = isinstance(case.make(), _REGRESSIONS)
    fixed = FIXED if is_regression else "dose + u + year" + " + tree" * ("tree" in case.formula)
    formula = case.formula.replace("u + v + tree", "u + v").replace("u + v", fixed)
    rows = _table(case)
    corners = [rows["u"].idxmin(), rows["u"].idxmax(), rows["dose"].idxmax(), 0]
    new = rows.loc[corners].assign(year=[2015, 2020, 2018, 2020]).reset_index(drop=True)
    return Question(case.estimator, formula, rows, new)


def _with_term(term):
    return replace(CASES["linear"], formula=f"{CASES['linear'].formula} + {term}")


def _with_prior(name, **parameters):
    prior = {"coef": bl.Prior(name, **parameters)}
    return replace(CASES["linear"], estimator=partial(bl.LinearRegression, prior=prior))


_BASES = [name for name, basis in BASES.items() if basis.__module__.startswith("bayeslin.")]
_TERMS = [
    *(f"{name}(u{by})" for name in _BASES for by in ("", ", by=tree")),
    *("s(u, dose, k=16)", "s(u, period=3)"),
    *(f"({effects} site)" for effects in ("year |", "u ||", "0 + u |", "tree |")),
    "ar1(year | site)",
    "unstructured(tree | site)",
]
_TIMES = CASES["censored-weibull"]
_ALL = {
    **{name: case for name, case in CASES.items() if name != "smooth"},  # _TERMS has each basis
    **GROUP_CASES,
    "cox": replace(
        _TIMES,
        estimator=partial(bl.GeneralizedLinearModel, family="cox", link="log"),
        formula=_TIMES.plus("strata(trials)"),
    ),
    "matched-sets": replace(CASES["logistic"], formula=CASES["logistic"].plus("strata(trials)")),
    **{term: _with_term(term) for term in _TERMS},
    "sigma-formula": replace(CASES["sigma-formula"], formula="y ~ u + v; sigma ~ u * year"),
    "naive-bayes-numbers": replace(CASES["naive-bayes"], formula="y ~ u + v"),
    "adaptive": _with_prior("Adaptive"),
    "lasso": _with_prior("Laplace", mu=0, b=0.2),
}
QUESTIONS = {name: _question(case) for name, case in _ALL.items()}
WITHOUT_MLE = {name for name, case in _ALL.items() if not case.has_mle}
