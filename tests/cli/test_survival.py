import numpy as np

import bayeslin as bl
from tests.analysis.test_survival import trial


def test_a_time_to_an_event_is_fitted_and_predicted(cli):
    (table := trial(100)).to_csv("trial.csv", index=False)
    fitted = cli("fit", "trial.csv", "Surv(time, died) ~ x", "--method", "map", "--out", "fit.nc")
    assert "--model cox" in fitted.err and f"{table.died.sum()} events" in fitted.out
    found = cli("predict", "fit.nc", "trial.csv", "--times", "2, 7.5").table()
    assert list(found)[2:4] == ["upper_2", "survival_7.5"]
    expected = bl.load("fit.nc").predict_survival(table, [2, 7.5])
    np.testing.assert_allclose(found.to_numpy().reshape(-1, 3), expected)
    cli("predict", "fit.nc", "trial.csv", "--times", "soon").refused("must be numbers")
    assert "after follow-up ends" in cli("effects", "fit.nc", "x").out
    assert "after follow-up" not in cli("effects", "fit.nc", "x", "--scale", "link").out


def test_a_mean_far_past_follow_up_warns_once(cli):
    trial(100).assign(died=np.resize([1, 0, 0], 100)).to_csv("trial.csv", index=False)
    cli("fit", "trial.csv", "Surv(time, died) ~ x", "--method", "map", "--out", "fit.nc")
    assert cli("predict", "fit.nc", "trial.csv").err.count("right-censored") == 1
    assert "right-censored" not in cli("predict", "fit.nc", "trial.csv", "--times", "2").err
