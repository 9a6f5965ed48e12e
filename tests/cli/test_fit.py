import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bayeslin as bl
from bayeslin.errors import recording
from tests.analysis.support import FORMULA, events
from tests.models import CASES, FAMILY_CASES

MLE = ("--method", "map", "--format", "csv")
NAMED = {
    "logistic --multiclass ovr": CASES["ovr"],
    "probit": CASES["bernoulli-probit"],
    "ordinal": CASES["ordinal"],
    "perceptron --temperature 1": CASES["perceptron"],
    "fisher --n-components 2": CASES["fisher"],
    "gda --covariance class": CASES["gda-class"],
    "naive-bayes --distribution u=gaussian --distribution tree=categorical": CASES["naive-bayes"],
}
for case in FAMILY_CASES.values():
    made = case.make()
    trials = " --trials trials" * (made.trials is not None)
    if made.family != "ordinal":
        NAMED[f"{made.family} --link {made.link}{trials}"] = case


@pytest.mark.parametrize(("name", "peer"), [("linear", smf.ols), ("logistic", smf.logit)])
def test_the_response_decides_and_the_mle_is_statsmodels(cli, name, peer):
    outcome = cli("fit", f"{name}.csv", "y ~ u + v", *MLE)
    theirs = peer(
        "y ~ u + v", CASES[name].data().replace({"no": 0, "yes": 1}).infer_objects()
    ).fit()
    assert outcome.err.startswith(f"Using --model {name}")
    np.testing.assert_allclose(outcome.table()["estimate"][:3], theirs.params, rtol=1e-6)
    np.testing.assert_allclose(outcome.table()["sd"][:3], theirs.bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "name"),
    [("I(u > 0)", "logistic"), ("b", "logistic"), ("trials", "linear"), ("log(v + 99)", "linear")],
)
def test_the_choice_for_other_responses(cli, response, name):
    data = CASES["linear"].data()
    data.assign(b=1 + (data["u"] > 0)).to_csv("data.csv", index=False)
    assert f"--model {name}" in cli("fit", "data.csv", f"{response} ~ y", *MLE).err


@pytest.mark.parametrize("options", NAMED)
def test_every_model_fits_saves_and_predicts_as_in_python(cli, options):
    case = NAMED[options]
    (data := case.data()).to_csv("data.csv", index=False)
    with recording(show=False):  # the perceptron cannot separate these
        fit = case.make(method="map").fit(data)
    arguments = ["--model", *options.split(), "--seed", 0, "--out", "fit.nc", *MLE]
    table = cli("fit", "data.csv", case.formula, *arguments).table(index_col=0)
    pd.testing.assert_frame_equal(table, fit.summary(), check_dtype=False)
    predicted = cli("predict", "fit.nc", "data.csv").table()
    pd.testing.assert_series_equal(
        predicted.iloc[:, 0], pd.Series(fit.predict(data)), check_names=False
    )


def test_the_options_reach_the_estimator(cli):
    Path("priors.toml").write_text('[u]\ndistribution = "Normal"\nmu = 5\nsigma = 0.01\n')
    options = "--seed 3 --draws 300 --chains 2 --engine hmc --weights trials --prior priors.toml"
    shown = "--prob 0.5 --exponentiate --format csv --out fit.nc --no-data"
    table = cli("fit", "linear.csv", "y ~ u", *options.split(), *shown.split()).table(index_col=0)
    prior = {"u": bl.Prior("Normal", mu=5, sigma=0.01)}
    model = bl.LinearRegression("y ~ u", prior=prior, engine="hmc", draws=300, chains=2)
    model.set_params(random_state=3).fit(CASES["linear"].data(), sample_weight="trials")
    pd.testing.assert_frame_equal(table, pd.DataFrame(model.summary(0.5, exponentiate=True)))
    with pytest.raises(bl.OptionError, match="saved without"):
        bl.load("fit.nc").loo()


def test_json_has_null_for_what_is_not_a_number(cli):
    outcome = cli("fit", "linear.csv", "y ~ u", "--method", "map", "--format", "json")
    result = json.loads(outcome.out, parse_constant=pytest.fail)
    assert result["rows"] == 300
    assert [row["p_value"] is None for row in result["summary"]] == [False, False, True]


def test_warnings_are_plain_lines_on_stderr(cli):
    Path("data.txt").write_bytes("标题\n\n身高;y\n1,5;1\n2,5;3\n;2\n4,5;2\n".encode("gbk"))
    outcome = cli("fit", "data.txt", "y ~ 身高", "--encoding", "gbk", "--model", "linear", *MLE)
    assert outcome.table()["term"].tolist() == ["Intercept", "身高", "sigma"]
    assert outcome.err == (
        "Warning: Fill in the missing values to use every row. "
        "Dropped 1 of 4 rows with missing values in '身高'.\n"
    )


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        (["y ~ tre"], ["'tre'", "Did you mean 'tree'"]),
        (["yy ~ u"], ["'yy'"]),
        (["y ~ I(__import__('os'))"], ["__import__"]),
        (["y ~ u", "--model", "poison"], ["Did you mean 'poisson'", "'gamma'"]),
        (["y ~ u", "--covariance", "class"], ["--covariance", "'gda'"]),
        (["y ~ u", "--method", "mle"], ["'mle'"]),
        (["y ~ u", "--prior", "vague"], ["'vague'"]),
        (["y ~ u", "--draws", "many"], ["--draws"]),
        (["y ~ u", "--seed", "-1"], ["-1"]),
        (["y ~ u", "--prob", "95"], ["--prob"]),
        (["y ~ u", "--colour"], ["--colour"]),
        (["y ~ u", "--out", "linear.csv"], ["overwrite an input"]),
        (["y ~ u", "--report", "link"], ["overwrite an input"]),
        (["y ~ u", "--out", "a", "--report", "./a"], ["overwrite the file of --out"]),
        (["y ~ u", "--out", "summary.csv"], ["netCDF"]),
        (["y ~ u", "--out", "."], ["not a file"]),
        (["y ~ nonsense", "--out", "absent/fit.nc"], ["folder that exists"]),
        ([], ["Missing argument"]),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, arguments, phrases):
    os.link("linear.csv", "link")
    cli("fit", "linear.csv", *arguments).refused(*phrases)


def test_errors_count_rows_as_the_file_does(cli):
    Path("data.csv").write_text("Title\n\nx,y\n1,2\n2,3\n\ninf,5\n3,4\n")
    cli("fit", "data.csv", "y ~ x").refused("'x'", "row 7")


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_labels_send_no_codes_to_the_terminal(cli, format):
    data = CASES["logistic"].data().replace({"elm": "e[bold]\x1b[2J", "yes": "y\x9b1mes"})
    data.to_csv("data.csv", index=False)
    outcome = cli("fit", "data.csv", "y ~ tree", "--method", "map", "--format", format)
    assert "e[bold]" in outcome.out
    assert outcome.status == 0 and not {"\x1b", "\x9b"} & set(outcome.out + outcome.err)


def test_check_gives_the_verdict(cli):
    Path("apart.csv").write_text("x,y\n1,a\n2,a\n3,a\n4,b\n5,b\n6,b\n")
    assert "agree" in cli("check", "linear.csv", "y ~ u", "--seed", 0).out
    outcome = cli("check", "apart.csv", "y ~ x", "--seed", 0, "--format", "json")
    result = json.loads(outcome.out, parse_constant=pytest.fail)
    assert not result["agrees"] and "separat" in " ".join(result["reasons"]).lower()
    assert result["table"][0]["mle"] is None


@pytest.mark.slow
def test_a_report_is_written(cli):
    assert cli("fit", "linear.csv", "y ~ u", "--report", "r.html").status == 0
    assert "Linear regression" in Path("r.html").read_text()


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_check_gives_the_reason_for_agreement_by_luck(cli, format):
    events(2000, intercept=-6, slope=0.5).to_csv("rare.csv", index=False)
    outcome = cli("check", "rare.csv", FORMULA, "--seed", 0, "--format", format)
    assert "agree only because" in " ".join((outcome.out + outcome.err).split())


@pytest.mark.parametrize("response", [("cbind(k, n - k) ~ 1",), ("k ~ 1", "--trials", "n")])
@pytest.mark.parametrize(
    ("model", "intercept"),
    [((), -0.847298), (("--model", "probit"), -0.524401), (("--model", "cloglog"), -1.030930)],
)
def test_successes_out_of_trials_take_any_binary_link(cli, response, model, intercept):
    Path("t.csv").write_text("k,n\n1,10\n5,10\n")  # each link's value at 0.3
    found = cli("fit", "t.csv", *response, *model, "--method", "map", "--format", "csv").table()
    assert found["estimate"].tolist() == pytest.approx([intercept], abs=1e-5)


def test_trials_are_offered_only_to_the_models_that_take_them(cli):
    Path("t.csv").write_text("k,n\n1,10\n5,10\n")
    refusal = cli("fit", "t.csv", "k ~ 1", "--trials", "n", "--model", "linear")
    refusal.refused("goes with 'binomial', 'beta-binomial'.")
