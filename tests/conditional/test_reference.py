"""Published answers: NIST, posteriordb and textbooks."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.errors import recording

NIST = "norris pontius noint1 noint2 filip longley wampler1 wampler2 wampler3 wampler4 wampler5"
POSTERIORS = (
    "sblrc kilpisjarvi kidiq_kidscore_interaction earnings_earn_height mesquite_logmesquite"
)


def load(path):
    case = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    return case, bl.read_table(path.with_suffix(".csv"))


@pytest.mark.parametrize("name", NIST.split())
def test_nist_digits(reference, name):
    case, data = load(reference / "nist" / name)
    with recording(show=False) as said:
        table = bl.LinearRegression(case["formula"], method="map").fit(data).summary()[:-1]
    published = case["published"]
    assert_allclose(table["estimate"], published["coef"], rtol=1e-7 if name == "filip" else 1e-9)
    assert_allclose(table["sd"], published["std_error"], rtol=1e-6, atol=1e-12)
    assert bool(said) == (published["residual_sd"] == 0)


def prior_from(stated):
    match stated:
        case {"dist": "flat"}:
            return bl.Prior("Flat")
        case {"dist": "normal", "loc": mu, "scale": sigma}:
            return bl.Prior("Normal", mu=mu, sigma=sigma)
        case {"dist": "cauchy", "loc": 0, "scale": beta, "lower": 0}:
            return bl.Prior("HalfCauchy", beta=beta)
    raise AssertionError(stated)


@pytest.mark.parametrize("engine", ["auto", pytest.param("nuts", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", POSTERIORS.split())
def test_posteriordb(reference, name, engine):
    case, data = load(reference / "posteriordb" / name)
    prior = {key: prior_from(stated) for key, stated in case["priors"].items()}
    table = (
        bl.LinearRegression(case["formula"], prior=prior, engine=engine, random_state=0)
        .fit(data)
        .summary()
    )
    published = pd.DataFrame(case["published"]["parameters"]).T.loc[table.index]
    assert (abs(table["estimate"] - published["mean"]) < 0.1 * published["sd"]).all()
    assert_allclose(table["sd"], published["sd"].astype(float), rtol=0.07)


def test_wells(reference):
    case, data = load(reference / "posteriordb" / "wells")
    table = bl.LogisticRegression(case["formula"], method="map").fit(data).summary()
    assert_allclose(table["estimate"], case["computed"]["coef"], rtol=1e-6)
    assert_allclose(table["sd"], case["computed"]["std_error"], rtol=1e-6)


@pytest.mark.parametrize("name", ["table_4_2", "table_4_3"])
def test_south_african_heart(reference, name):
    case, data = load(reference / "textbook" / "saheart")
    published = case["published"][name]
    table = bl.LogisticRegression(published["formula"], method="map").fit(data).summary()
    assert_allclose(table["estimate"], published["coef"], atol=5e-4)
    assert_allclose(table["sd"], published["std_error"], atol=5e-4)


def test_vowel_error_rates(reference):
    folder = reference / "textbook"
    case = json.loads((folder / "vowel.json").read_text(encoding="utf-8"))
    parts = {part: bl.read_table(folder / f"vowel_{part}.csv") for part in ("train", "test")}
    train, rates = parts["train"], case["published"]["error_rate"]
    softmax = bl.LogisticRegression(case["formula"], method="map").fit(train)
    indicators = [
        bl.LinearRegression(case["formula"], method="map").fit(
            train.assign(y=1.0 * (train["y"] == k))
        )
        for k in range(1, 12)
    ]
    for part, data in parts.items():
        assert round(1 - softmax.score(data), 2) == rates["logistic"][part]
        chosen = 1 + np.argmax([fit.predict(data) for fit in indicators], axis=0)
        assert round(np.mean(chosen != data["y"]), 2) == rates["indicator_regression"][part]


def test_pokemon_logistic(reference):
    train, test = (
        pd.read_csv(reference / "textbook" / f"pokemon_{p}.csv") for p in ("train", "test")
    )
    formula = "type1 ~ hp + attack + defense + sp_atk + sp_def + speed"
    assert bl.LogisticRegression(formula, method="map").fit(train).score(test) == 55 / 70
    with pytest.raises(bl.CollinearityError, match="total"):
        bl.LogisticRegression(formula + " + total", method="map").fit(train)
