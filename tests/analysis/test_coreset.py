"""Large averages are taken over a few weighted rows, and stay within the stated bound."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.analysis import averaging, coreset
from bayeslin.analysis.coreset import TOLERANCE
from tests.analysis.support import events, logistic
from tests.models import CASES


@pytest.fixture
def both_ways(monkeypatch):
    """The draws over a coreset and over all the rows, and its size."""

    def run(call):
        kept, search = [], coreset.CoresetSearch.weights_within

        def noted(*arguments):
            kept.append(search(*arguments))
            return kept[-1]

        monkeypatch.setattr(coreset.CoresetSearch, "weights_within", noted)
        monkeypatch.setattr(averaging, "_EXACT_WORK", 0)
        quick = call()
        monkeypatch.setattr(averaging, "_EXACT_WORK", np.inf)
        return quick, call(), sum(map(np.count_nonzero, kept))

    return run


def assert_close(quick, exact):
    draws = ["chain", "draw"]
    error = (quick - exact) / exact.std(draws)
    assert np.sqrt((error**2).mean(draws)).max() < TOLERANCE


@pytest.mark.filterwarnings("ignore:.*The Laplace approximation")
@pytest.mark.parametrize("name", ["logistic", "ordinal", "softmax", "poisson-log", "naive-bayes"])
@pytest.mark.parametrize("arguments", [("u", "ratio"), ("tree",)])
def test_effects_keep_their_draws(both_ways, name, arguments):
    rows = CASES[name].data(1500)
    method = "sample" if name == "naive-bayes" else "laplace"
    fit = CASES[name].make(method=method, draws=150).fit(rows)
    quick, exact, used = both_ways(lambda: fit.effects(*arguments, draws=True))
    assert used < 300
    assert_close(quick, exact)


@pytest.fixture(scope="module")
def weighted():
    rows = events(3000).assign(g=np.resize(list("pqr"), 3000), w=np.resize([1, 2, 3, 50], 3000))
    return logistic(
        rows.assign(b=1 * (rows.b > 0)), "y ~ a + b + g", "w", draws=300, weight_kind="frequency"
    )


def test_each_subset_has_its_own_coreset(both_ways, weighted):
    quick, exact, used = both_ways(lambda: weighted.effects("a", by="g", draws=True))
    assert used < 300
    assert_close(quick, exact)


def test_small_differences_between_means_keep_their_precision(both_ways, weighted):
    quick, exact, used = both_ways(lambda: weighted.means(["g", "b"], draws=True))
    assert used < 300
    assert_close(quick.diff("g").diff("b"), exact.diff("g").diff("b"))


@pytest.mark.parametrize("sampled", [30, 20_000])
@pytest.mark.slow
def test_a_sample_of_the_rows_may_guide_the_search_but_not_bias_it(both_ways, monkeypatch, sampled):
    monkeypatch.setattr(coreset, "_SAMPLED_ROWS", sampled)
    fit = logistic(events(50_000), method="laplace", draws=25)
    quick, exact, used = both_ways(lambda: fit.effects("a", draws=True))
    assert used < 300
    assert_close(quick, exact)


def test_all_the_rows_are_used_where_no_coreset_serves(both_ways):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 200))
    with pytest.warns(bl.DataWarning, match="likely to overfit"):
        fit = bl.LinearRegression(draws=100, random_state=0).fit(X, rng.standard_normal(600))
    quick, exact, used = both_ways(lambda: fit.means(draws=True))
    assert used == 600
    np.testing.assert_array_equal(quick, exact)
