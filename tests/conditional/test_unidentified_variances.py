"""Sds and correlations that no amount of such data could tell apart are named."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl


def trial(people=40):
    rng, rows = np.random.default_rng(0), 2 * people
    person, t = np.divmod(np.arange(rows), 2)
    y = rng.standard_normal(people)[person] + t + rng.standard_normal(rows)
    columns = {"id": person, "t": t, "g": person // 4, "arm": person // 4 % 2, "y": y}
    return pd.DataFrame(columns).assign(
        row=np.arange(rows), when=t + rng.random(rows), year=2000 + t, se=0.5, time=np.exp(y)
    )


TIED = {
    "y ~ t + (1 | g/arm)": r"'sd\(1\|g\)'.*'sd\(1\|g:arm\)' are",
    "y ~ t + (t | id)": r"'sd\(1\|id\)', 'sd\(t\|id\)'.*'sigma' are",
    "y ~ t + (year | id)": r"'sd\(year\|id\)'.*'sigma' are",
    "y ~ t + (0 + C(arm) | id)": r"^'cor\([^']*' is",
    "y ~ C(g) + (1 | g) + (1 | id)": r"^'sd\(1\|g\)' is",
}


@pytest.mark.parametrize("formula", TIED)
def test_the_mle_is_refused(formula):
    with pytest.raises(bl.DataError, match=f"{TIED[formula]} not identified"):
        bl.LinearRegression(formula, method="map").fit(trial())


@pytest.mark.parametrize("formula", list(TIED)[:2])
@pytest.mark.slow
def test_the_posterior_says_that_the_prior_decides(formula):
    with pytest.warns(bl.DataWarning, match=f"{TIED[formula]} not identified.*prior decides"):
        bl.LinearRegression(formula, random_state=0).fit(trial())


@pytest.mark.parametrize(
    "model",
    [
        bl.LogisticRegression("I(y > 0) ~ t + (1 | row)"),
        bl.GeneralizedLinearModel("time ~ t + (1 | row)", family="lognormal"),
        bl.LinearRegression("y ~ t + (t | id)", se="se"),
        bl.LinearRegression("y ~ t + (1 | id); sigma ~ (1 | g/arm)"),
    ],
)
def test_so_in_other_families_and_formulas(model):
    with pytest.raises(bl.DataError, match="are not identified"):
        model.set_params(method="map").fit(trial())


@pytest.mark.filterwarnings("ignore:.*edge of its range", "ignore:.*A second mode")
def test_what_tells_them_apart_is_seen():
    model = bl.LinearRegression("y ~ t + (t | id)", method="map")
    assert model.fit(pd.concat([trial(), trial()[:9].assign(y=0.0)])).sigma_ > 0
    assert model.set_params(formula="y ~ t + (when | id)").fit(trial()).sigma_ > 0
    late = trial(1100)
    late.loc[len(late) - 2 :, "arm"] += 1  # only the last group has two arms
    assert model.set_params(formula="y ~ t + (1 | g/arm)").fit(late).sigma_ > 0
