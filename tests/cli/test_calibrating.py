from pathlib import Path

import numpy as np
import pytest

import bayeslin as bl
from tests.models import CASES, FORMULA
from tests.prediction.test_calibrated import fan

OPTIONS = "--method", "map", "--seed", 0, "--out", "fit.nc"


@pytest.mark.slow
def test_intervals_warn_until_they_are_calibrated(cli):
    fan(2000).to_csv("fan.csv", index=False)
    fan(300, 1).to_csv("other.csv", index=False)
    fit = bl.LinearRegression("y ~ x", method="map", random_state=0).fit(fan(2000))
    cli("fit", "fan.csv", "y ~ x", *OPTIONS)
    assert cli("predict", "fit.nc", "other.csv").err.count("left-out rows") == 1
    for flags, data in (["--calibrate"], None), (["--calibrate-on", "other.csv"], fan(300, 1)):
        cli("fit", "fan.csv", "y ~ x", *OPTIONS, *flags)
        found = cli("predict", "fit.nc", "other.csv")
        assert not found.err
        np.testing.assert_allclose(
            found.table(), fit.with_calibration(data).predict_interval(fan(300, 1))
        )
    cli("predict", "fit.nc", "other.csv", "--sets").refused("--sets", "numbers")


@pytest.mark.slow
def test_sets_from_flags_and_from_a_spec(cli):
    cli("fit", "logistic.csv", FORMULA, *OPTIONS, "--calibrate")
    found = cli("predict", "fit.nc", "logistic.csv", "--sets", "--prob", 0.7).table()
    expected = bl.load("fit.nc").predict_set(CASES["logistic"].data(), 0.7)
    np.testing.assert_array_equal(found[["in_set_no", "in_set_yes"]], expected)
    spec = f'formula = "{FORMULA}"\nmethod = "map"\ncalibrate = true\n[data]\nfile = "logistic.csv"'
    Path("spec.toml").write_text(spec)
    shown = cli("run", "spec.toml").out
    assert "300 left-out rows" in shown
    assert "in_set_yes" in shown
