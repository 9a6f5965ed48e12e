import numpy as np
import pytest
from scipy.special import expit

import bayeslin as bl
from tests.analysis.support import (
    FORMULA,
    events,
    linear,
    logistic,
    normal,
    numbers,
    predictors,
    streamed,
    titles,
)
from tests.models import CASES, each


def well_specified(case, rows, seed):
    """A generative model's rows must come from a model of its own kind."""
    data = case.data(rows, seed)
    if not hasattr(case.make(), "score_samples"):
        return data
    X, y = case.make(method="map").fit(case.data(3000)).sample(rows, random_state=seed)
    return X.assign(y=y)


@each(without=("perceptron", "mixed"))
def test_every_model_is_quiet_on_its_own_data(case):
    assert case.make().fit(well_specified(case, 300, 0)).diagnose().problems == []


@pytest.mark.calibration
@each(without=("perceptron",))
def test_quiet_on_nine_in_ten_simulations(case):
    found = [case.make().fit(well_specified(case, 300, s)).diagnose() for s in range(20)]
    assert sum(each.ok for each in found) >= 18, [each.problems for each in found]


def with_outlier(table, rng):
    return table.a + rng.standard_normal(len(table)) + 25 * (table.index == 3)


FAULTS = {
    "Outlier": with_outlier,
    "Heavy tails": lambda t, rng: t.a + rng.standard_t(3, len(t)),
    "Skewed residuals": lambda t, rng: t.a + rng.exponential(1, len(t)),
    "Unequal spread": lambda t, rng: t.a + np.exp(t.a / 3) * rng.standard_normal(len(t)),
    "Curvature": lambda t, rng: t.a + 0.3 * t.b**2 + rng.standard_normal(len(t)),
}


@pytest.mark.parametrize("method", ["sample", "map"])
@pytest.mark.parametrize("fault", FAULTS)
def test_misfit_is_named(fault, method):
    table, rng = predictors(300)
    diagnosis = linear(table.assign(y=FAULTS[fault](table, rng)), method=method).diagnose()
    assert not diagnosis.ok
    assert fault in titles(diagnosis.problems)


def test_an_influential_row_is_named_by_its_label():
    table, rng = predictors(100)
    data = table.assign(y=with_outlier(table, rng)).rename(index="r{}".format)
    problems = linear(data).diagnose().problems
    assert titles(problems) == ["Influential rows", "Outlier"]
    assert "row 'r3' would" in problems[0]
    assert "row 'r3' has" in problems[1]


def test_the_remedies_for_heavy_tails_and_overdispersion_work():
    table, rng = predictors(300)
    heavy = table.assign(y=FAULTS["Heavy tails"](table, rng))
    counts = table.assign(y=rng.poisson(np.exp(1 + table.a / 2) * rng.gamma(2, 0.5, 300)))

    def problems(family, data):
        model = bl.GeneralizedLinearModel(FORMULA, family=family, random_state=0)
        return titles(model.fit(data).diagnose().problems)

    assert "Overdispersion" in problems("poisson", counts)
    assert problems("negative-binomial", counts) == problems("student-t", heavy) == []


def test_a_classifier_that_misses_a_curve():
    table, rng = predictors(500)
    data = table.assign(y=rng.random(500) < expit(table.a + 0.8 * table.b**2))
    assert any("bend with 'b'" in each for each in logistic(data).diagnose().problems)
    assert logistic(data, "y ~ a + poly(b, 2)").diagnose().ok


def test_naive_bayes_that_counts_evidence_twice_is_miscalibrated():
    with pytest.warns(UserWarning, match="overconfident"):
        model = bl.NaiveBayes(FORMULA, random_state=0).fit(events(1000, correlation=0.98))
    assert "Miscalibration" in titles(model.diagnose().problems)


@pytest.mark.parametrize("method", ["sample", "map"])
@pytest.mark.parametrize("sigma", [0.1, 1e-4])
def test_a_prior_in_conflict_with_the_data(sigma, method):
    model = linear(numbers(200), prior={"a": normal(-0.5, sigma)}, method=method)
    assert model.diagnose().problems[0].startswith("Prior in conflict with the data: it holds 'a'")


def test_a_prior_that_matters_without_conflict():
    model = linear(numbers(100), prior={"a": normal(1, 0.05)})
    assert titles(model.diagnose().problems) == ["Sensitive to the prior"]
    assert linear(numbers(100), prior={"a": normal(1, 2)}).diagnose().ok


def test_doubts_and_cautions_are_problems():
    with pytest.warns(bl.ConvergenceWarning):
        short = logistic(events(200), draws=20)
    with pytest.warns(bl.DataWarning):
        tied = linear(numbers(100, correlation=1.0))
    assert "effective sample size" in short.diagnose().problems[0]
    assert "linearly dependent" in tied.diagnose().problems[0]


def test_notes_say_which_rows_and_what_was_skipped():
    assert "a random 2,000 of the 3,000 rows" in linear(numbers(3000)).diagnose().notes[3]
    notes = streamed(linear(numbers(100))).diagnose().notes
    assert ["skipped" in note for note in notes] == [False, True, False, True, False]


def test_a_frequency_table_is_checked_as_its_rows():
    case = CASES["logistic"]
    data = case.data(3000).assign(u=lambda t: t.u.round())
    counts = data.groupby(["u", "tree", "y"]).size().reset_index(name="w")
    assert logistic(counts, "y ~ u + tree", "w").diagnose().problems == []
