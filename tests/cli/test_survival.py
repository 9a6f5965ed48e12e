from pathlib import Path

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
    assert "restricted mean" in cli("effects", "fit.nc", "x").out
    assert "restricted mean" not in cli("effects", "fit.nc", "x", "--scale", "link").out


def test_effects_and_means_take_a_time_in_flags_and_in_specs(cli):
    trial(100).to_csv("trial.csv", index=False)
    formula = "Surv(time, died) ~ x + arm"
    fitted = cli(
        "fit", "trial.csv", formula, "--method", "map", "--out", "fit.nc", "--exponentiate"
    )
    assert "gives the hazard ratio" in fitted.out
    fit, times = bl.load("fit.nc"), ["--at-time", "2", "--at-time", "5"]
    means = cli("means", "fit.nc", "--by", "arm", *times, "--format", "csv").table()
    assert list(means)[:3] == ["arm", "time", "estimate"]
    np.testing.assert_allclose(means.iloc[:, 2:], fit.means("arm", at_time=[2, 5]))
    gain = fit.effects("arm", up_to=8)["estimate"].item()
    assert f"{gain:#.4g}" in cli("effects", "fit.nc", "arm", "--up-to", "8").out
    cli("means", "fit.nc", "--at-time", "99").refused("Follow-up ends at")

    spec = f'formula = "{formula}"\nmethod = "map"\n[data]\nfile = "trial.csv"\n'
    asked = '[[effects]]\ncolumn = "arm"\nup_to = 8\n[[means]]\nby = "arm"\nat_time = [2, 5]'
    Path("spec.toml").write_text(spec + asked)
    shown = cli("run", "spec.toml").out
    assert f"{gain:#.4g}" in shown and f"{means['estimate'][3]:#.4g}" in shown
    Path("spec.toml").write_text(spec + "[[effects]]\nup_to = 8")
    cli("run", "spec.toml").refused("no 'column'")


def test_a_mean_far_past_follow_up_warns_once(cli):
    trial(100).assign(died=np.resize([1, 0, 0], 100)).to_csv("trial.csv", index=False)
    cli("fit", "trial.csv", "Surv(time, died) ~ x", "--method", "map", "--out", "fit.nc")
    assert cli("predict", "fit.nc", "trial.csv").err.count("follow-up") == 1
    assert "follow-up" not in cli("predict", "fit.nc", "trial.csv", "--times", "2").err
