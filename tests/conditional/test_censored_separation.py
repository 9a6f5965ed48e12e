"""An MLE is refused when no censored row holds a coefficient back, and only then."""

from dataclasses import replace

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.regression.separation import refuse_separation
from tests.models import FAMILY_CASES

ZEROS = ["zero-inflated-poisson-log", "hurdle-poisson-log"]
OPEN = np.nan


def fitted(name, terms, bounds, prior="flat"):
    """The oaks' rows take turns at having each of `bounds`. All other rows are exact."""
    case = FAMILY_CASES[name]
    table = case.data(90).eval("lo = y * 1.0\nhi = y * 1.0").assign(trials=8)
    oaks = table["tree"] == "oak"
    table.loc[oaks, ["lo", "hi"]] = np.resize(np.array(bounds, float), (oaks.sum(), 2))
    return case.make(f"censored(lo, hi) ~ {terms}", method="map", prior=prior).fit(table)


def look_for_separation(name, terms, bounds):
    """Without the optimiser's long climb towards infinity, which a fit makes first."""
    fit = fitted(name, terms, bounds, "weak")._fit
    flat = replace(fit.model.specification, prior="flat").build(fit.model.statistics)
    refuse_separation(flat, fit.rows)


@pytest.mark.parametrize("terms", ["u; zero ~ tree", "tree"])
def test_a_fit_is_refused(terms):
    with pytest.raises(bl.SeparationError, match="oak"):
        fitted("hurdle-poisson-log", terms, [(OPEN, 0)])


@pytest.mark.parametrize("name", ZEROS)
@pytest.mark.parametrize(
    "bounds",
    [
        [(0, 0)],
        [(0, 0), (OPEN, 2), (0, 1)],
        [(1, 1), (3, OPEN), (2, 4)],
        [(1, 1), (3, OPEN), (0, OPEN)],  # the last holds for any count
    ],
    ids=str,
)
def test_a_level_that_may_be_all_zeros_or_has_none(name, bounds):
    with pytest.raises(bl.SeparationError, match=r"formula for 'zero'.*'zero: tree\[T.oak\]'"):
        look_for_separation(name, "u; zero ~ tree", bounds)


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("poisson-log", [(0, 0), (0, 2), (0, OPEN)]),
        ("poisson-log", [(3, OPEN), (0, OPEN)]),
        ("hurdle-poisson-log", [(0, 0), (1, 1), (1, 3)]),
        ("hurdle-poisson-log", [(OPEN, 0), (3, OPEN)]),
        ("hurdle-poisson-log", [(OPEN, 0), (1, OPEN)]),  # which say nothing of the positive counts
        ("binomial-logit", [(8, 8), (5, 8)]),
        ("beta-logit", [(0.7, 1)]),
        ("spline-hazard-log", [(0, 1)]),
        ("spline-hazard-log", [(1, OPEN)]),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*The data say little")
def test_a_level_that_is_bounded_on_one_side_at_most(name, bounds):
    with pytest.raises(bl.SeparationError, match=r"'tree\[T.oak\]'"):
        look_for_separation(name, "tree", bounds)


@pytest.mark.parametrize(
    ("name", "terms", "bounds"),
    [
        ("zero-inflated-poisson-log", "u; zero ~ tree", [(OPEN, 0), (OPEN, 1), (2, OPEN)]),
        ("hurdle-poisson-log", "u; zero ~ tree", [(0, 1), (2, OPEN), (0, OPEN)]),
        ("hurdle-poisson-log", "tree", [(OPEN, 0), (2, 3)]),
        ("poisson-log", "tree", [(0, 0), (1, OPEN)]),
        ("binomial-logit", "tree", [(8, 8), (5, 7)]),
        ("spline-hazard-log", "tree", [(0, 1), (1, OPEN)]),
    ],
    ids=str,
)
def test_a_level_that_is_bounded_on_both_sides_has_an_mle(name, terms, bounds):
    look_for_separation(name, terms, bounds)
    assert fitted(name, terms, bounds).summary()["sd"].filter(like="oak").item() < 2


@pytest.mark.parametrize("name", ZEROS)
def test_a_level_that_says_nothing_of_its_zeros(name):
    with pytest.raises(bl.SeparationError, match=r"cannot determine 'zero: tree\[T.oak\]'"):
        fitted(name, "u; zero ~ tree", [(0, OPEN)])
