"""A compact fit is small, and predicts as the full one does."""

import numpy as np
import pytest
from scipy.special import expit

import bayeslin as bl
from tests.models import CASES


def test_a_logistic_model_of_30_columns(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (6000, 30))
    y = rng.random(6000) < expit((X - 3) @ rng.normal(0, 0.3, 30))
    full = (
        bl.LogisticRegression(random_state=0).fit(X[:1000], y[:1000]).with_decision(threshold=0.2)
    )
    full.compact().save(tmp_path / "small.nc")
    small, expected = bl.load(tmp_path / "small.nc"), full.predict_proba(X[1000:])
    assert (tmp_path / "small.nc").stat().st_size < 200_000
    proba = small.predict_proba(X[1000:])
    assert np.abs(proba - expected).max() < 0.005
    np.testing.assert_array_equal(small.predict(X[1000:]), proba[:, 1] > 0.2)
    assert "kept 200 of 4,000 draws" in " ".join(str(small).split())
    assert full.predict_draws(X[:1]).shape == (4, 1000, 1)


@pytest.mark.parametrize(
    "case", ["linear", "mixed", "ordinal", "gda-class", "naive-bayes", "fisher"]
)
def test_estimates_and_their_spread_are_kept(case, tmp_path):
    rows = CASES[case].data(150)
    full = CASES[case].make().fit(rows)
    full.compact().save(tmp_path / "small.nc")
    small = bl.load(tmp_path / "small.nc")
    before, after = full.summary(), small.summary()
    # Evenly spaced draws would miss by 0.07 sd in the mean, and by 5% in the sd, on average.
    assert ((after.estimate - before.estimate).abs() / before.sd).mean() < 0.04
    assert (after.sd / before.sd - 1).abs().mean() < 0.04
    assert small.predict_draws(rows[:3]).shape == (1, 200, 3)
    with pytest.raises(bl.OptionError, match="compact"):
        full.compact().loo()


@pytest.mark.filterwarnings("ignore:.*The probabilities are overconfident")
def test_fits_with_few_or_no_stored_draws():
    rng = np.random.default_rng(0)
    counts, y = rng.poisson(1, (40, 4000)), np.arange(40) % 2
    for model in (
        bl.NaiveBayes(distribution="multinomial", random_state=0),
        bl.NaiveBayes(distribution="multinomial", method="map", prior="weak"),
    ):
        small = model.fit(counts, y).compact(50)
        np.testing.assert_array_equal(
            small.predict_log_proba(counts), model.predict_log_proba(counts)
        )
        assert small.idata_.posterior.sizes["draw"] == (1 if model.method == "map" else 50)
    with pytest.raises(bl.OptionError, match="draws=0"):
        model.compact(0)


def test_the_spread_is_kept_with_more_parameters_than_draws():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(140, 150))
    y = X[:40, :10].sum(axis=1) / 2 + rng.normal(size=40)
    full = bl.LinearRegression(prior="adaptive", random_state=0).fit(X[:40], y)
    before, after = (fit.predict_uncertainty(X[40:]).mean()[:3] for fit in (full, full.compact(50)))
    # Fifty draws taken at random would miss each by about 10%.
    np.testing.assert_allclose(after, before, rtol=0.2)
