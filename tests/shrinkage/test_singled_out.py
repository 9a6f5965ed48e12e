"""The adaptive prior keeps a column that the data single out, and counts distinct rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.regression.shrinkage import projection
from bayeslin.regression.shrinkage.singling import tuned
from tests.agreement import assert_same_posterior
from tests.shrinkage.test_combinations import built

pytestmark = pytest.mark.filterwarnings("ignore:.*the default prior is 'adaptive'")

ADAPTIVE = {"prior": "adaptive", "random_state": 0}


def trial(seed=0, rows=100, columns=300):
    """The first column is a 0/1 treatment, and the others are noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns + 1))
    X[:, 0] = rng.integers(2, size=rows)
    return X, 3 * X[:, 0] + rng.standard_normal(rows)


def shared(estimator, X, y=None):
    """The prior alone, with no sampling."""
    return tuned(*built(estimator, X, y, None)).main.shared


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (1, 2), (-1, 1), (2020, 2015)])
def test_a_treatment_keeps_its_effect_however_it_is_coded_and_stored(low, high, store):
    X, y = trial()
    alone = sm.OLS(y, sm.add_constant(X[:, 0])).fit()
    plain = shared(bl.LinearRegression(**ADAPTIVE), X, y).widened
    X[:, 0] = low + (high - low) * X[:, 0]
    fit = bl.LinearRegression(random_state=0, draws=250).fit(store(X), y)
    assert fit.coef_[0] * (high - low) == pytest.approx(alone.params[1], abs=alone.bse[1] / 2)
    assert fit.prior_["x0"] == bl.Prior("Adaptive", scale=plain["x0"])


@pytest.mark.calibration
def test_its_intervals_cover_and_noise_frees_nothing():
    covered, freed = 0, 0
    for seed in range(100):
        X, y = trial(seed)
        fit = bl.LinearRegression(random_state=0, draws=250).fit(X, y)
        effect = np.diff(fit.predict_draws(np.outer([0, 1], np.eye(301)[0]), kind="mean"))
        low, high = np.quantile(effect, [0.025, 0.975])
        covered += low < 3 < high
        freed += len(shared(bl.LinearRegression(**ADAPTIVE), X, y - 3 * X[:, 0]).widened)
    assert covered >= 88  # at 95%, fewer has a chance of 0.001
    assert freed <= 5


def test_a_factor_is_kept_whole_when_its_reference_level_stands_out():
    X, y = trial(columns=120)
    table = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(arm=np.tile(list("abcde"), 20))
    table["y"] = y - 3 * X[:, 0] + 3 * (table.arm == "a")
    fit = bl.LinearRegression("y ~ .", random_state=0).fit(table)
    assert_allclose(fit.summary().filter(like="arm", axis=0).iloc[:, 0], [-3] * 4, atol=0.9)


def test_many_strong_columns_do_not_hide_each_other():
    X, y = trial()
    found = shared(bl.LinearRegression(**ADAPTIVE), X, y + X[:, 1:10].sum(axis=1))
    assert found.widened.keys() == {f"x{j}" for j in range(10)}


def test_twin_columns_share_the_effect_and_the_doubt():
    X, y = trial()
    X[:, 1] = X[:, 0]
    summary = bl.LinearRegression(random_state=0).fit(X, y).summary().loc[["x0", "x1"]]
    assert_allclose(summary.iloc[:, 0], 1.5, atol=0.4)
    assert (summary["sd"] > 1).all()


def test_a_huge_effect_does_not_inflate_the_noise():
    X, y = trial()
    plain, huge = (bl.LinearRegression(random_state=0).fit(X, y + e * X[:, 0]) for e in (0, 300))
    assert huge.sigma_ == pytest.approx(plain.sigma_, rel=0.05)


def test_a_count_model_agrees_with_the_treatment_s_own_fit():
    X, _ = trial(columns=120)
    y = np.random.default_rng(1).poisson(np.exp(1.5 * X[:, 0]))
    alone = sm.Poisson(y, sm.add_constant(X[:, 0])).fit(disp=False)
    fit = bl.GeneralizedLinearModel(family="poisson", random_state=0).fit(X, y)
    assert fit.coef_[0] == pytest.approx(alone.params[1], abs=alone.bse[1])


@pytest.mark.parametrize("family", ["logistic", "softmax", "ordinal", "student-t", "gamma"])
def test_other_families_free_it_too(family):
    X, y = trial()
    classes = {"logistic": y > 1.5, "softmax": np.digitize(y, [0, 2]), "ordinal": y.round() // 2}
    kind = bl.OrdinalRegression if family == "ordinal" else bl.LogisticRegression
    model = (
        kind(**ADAPTIVE)
        if family in classes
        else bl.GeneralizedLinearModel(family=family, **ADAPTIVE)
    )
    response = classes.get(family, np.exp(y / 2) if family == "gamma" else y)
    dense, as_sparse = (shared(model, each, response) for each in (X, sparse.csr_array(X)))
    assert list(dense.widened) == ["x0"]
    assert as_sparse.widened == dense.widened


def test_large_group_effects_do_not_hide_it():
    X, y = trial(columns=40)
    table = pd.DataFrame(X).add_prefix("x").assign(g=np.arange(100) // 4)
    table["y"] = y + 10 * np.random.default_rng(1).standard_normal(25)[table.g]
    assert list(shared(bl.LinearRegression("y ~ . + (1 | g)", **ADAPTIVE), table).widened) == ["x0"]


def test_a_rare_word_in_a_few_rare_events_is_not_singled_out():
    X = 1.0 * (np.random.default_rng(0).random((400, 300)) < 0.02)
    X[:, 0] = np.isin(np.arange(400), [0, 1, 399])
    assert not shared(bl.LogisticRegression(**ADAPTIVE), X, np.arange(400) < 8).widened


def test_the_search_of_large_tables_agrees_with_the_exact_one(monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((500, 900), density=0.03, rng=rng).toarray()
    X[:, :2] = trial(rows=500, columns=1)[0]
    y = X @ np.r_[1.5, 20, rng.normal(0, 0.2, 898)] + rng.standard_normal(500)
    exact = shared(bl.LinearRegression(**ADAPTIVE), X, y).widened
    monkeypatch.setattr(projection, "EXACT_SIZE", 0)
    assert list(exact) == ["x0", "x1"]
    found = shared(bl.LinearRegression(**ADAPTIVE), sparse.csr_array(X), y).widened
    assert found == pytest.approx(exact, rel=0.25)


@pytest.mark.parametrize("kind", [bl.LinearRegression, bl.LogisticRegression])
def test_units_are_free_of_storage_and_of_a_two_valued_column_s_coding(kind):
    X = np.random.default_rng(0).standard_normal((60, 4))
    X[2:, 0], X[:2, 0] = 0, (300, 400)
    X[:, 1], X[:, 2] = 7 + 2 * (X[:, 1] > 1), -3 * (X[:, 2] > -1)
    for store in (np.asarray, sparse.csr_array):
        units = shared(kind(**ADAPTIVE), store(X), np.arange(60) % 2).units
        assert_allclose(units, [np.sqrt(125_000), 2, 3, X[:, 3].std()])


def test_the_prior_is_stated_saved_and_the_same_in_batches(tmp_path):
    X, y = trial(columns=120)
    X[:, 0] += 1
    fit = bl.LinearRegression(random_state=0).fit(X, y)
    bl.LinearRegression(random_state=0).partial_fit(X[:70], y[:70]).save(tmp_path / "part.nc")
    batched = bl.load(tmp_path / "part.nc").partial_fit(X[70:], y[70:])
    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").prior_ == fit.prior_
    assert batched.prior_["x0"] == fit.prior_["x0"]
    restated = bl.LinearRegression(prior=dict(fit.prior_), random_state=0).fit(X, y)
    assert_allclose(restated.coef_, fit.coef_, atol=1e-8)


@pytest.mark.parametrize("arguments", [{"scale": 0}, {"scale": [1, 2]}, {"sigma": 1}])
def test_a_bad_scale_is_refused(arguments):
    with pytest.raises(bl.PriorError, match="positive number"):
        bl.LinearRegression(prior={"coef": bl.Prior("Adaptive", **arguments)}).fit(*trial(0, 9, 2))


def few_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 100))
    return X, X @ rng.normal(0, 0.05, 100) + rng.normal(0, 0.5, 30)


@pytest.mark.parametrize("times", [2, 4])
def test_copies_of_wide_rows_do_not_remove_the_noise(times):
    X, y = few_rows()
    once = bl.LinearRegression(random_state=0).fit(X, y).summary().loc["sigma"]
    with pytest.warns(bl.DataWarning, match="copies of 30 distinct rows"):
        weighted = bl.LinearRegression(random_state=0).fit(X, y, np.full(30, times))
    with pytest.warns(bl.DataWarning, match="copies of 30 distinct rows"):
        repeated = bl.LinearRegression(random_state=0).fit(X.repeat(times, 0), y.repeat(times))
    assert weighted.sigma_ == pytest.approx(once.iloc[0], abs=once["sd"])
    assert_same_posterior(weighted, repeated)


@pytest.mark.parametrize(
    ("estimator", "times"),
    [
        (bl.LinearRegression(weight_kind="frequency"), 50),
        (bl.GeneralizedLinearModel(family="student-t"), 2),
    ],
)
def test_copies_that_cannot_be_allowed_for_are_refused(estimator, times):
    X, y = few_rows()
    for data in ((X, y, np.full(30, times)), (np.tile(X, (times, 1)), np.tile(y, times))):
        with pytest.raises(bl.DataError, match="imply that there is no noise"):
            estimator.fit(*data)


def test_true_replicates_show_the_noise():
    X, y = few_rows()
    y = y.repeat(3) + np.random.default_rng(1).normal(0, 0.1, 90)
    fit = bl.LinearRegression(random_state=0).fit(X.repeat(3, 0), y)
    assert fit.sigma_ == pytest.approx(0.1, rel=0.3)


@pytest.mark.slow
def test_a_column_that_separates_the_classes_keeps_a_bounded_slope():
    X, _ = trial(rows=60, columns=60)
    fit = bl.LogisticRegression(random_state=0).fit(X, X[:, 0])
    assert 5 < fit.coef_[0, 0] < 40
    new, _ = trial(1, 200, 60)
    assert fit.score(new, new[:, 0]) > 0.99


def test_a_hazard_ratio_is_kept_among_few_columns():
    X, _ = trial(rows=120, columns=30)
    table = pd.DataFrame(X).add_prefix("x")
    table["time"] = np.random.default_rng(1).exponential(np.exp(2.5 * X[:, 0]))
    model = bl.GeneralizedLinearModel("time ~ .", family="spline-hazard", **ADAPTIVE)
    assert list(shared(model, table).widened) == ["x0"]
