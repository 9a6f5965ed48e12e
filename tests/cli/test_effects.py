import json

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl


@pytest.fixture
def saved(cli):
    formula = "y ~ u * tree + C(trials) + v"
    assert cli("fit", "logistic.csv", formula, "--method", "map", "--out", "fit.nc").status == 0
    return bl.load("fit.nc")


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("u", {}),
        ("tree --pairwise --kind ratio", {"pairwise": True, "kind": "ratio"}),
        ("tree --between oak elm --prob 0.5", {"between": ("oak", "elm"), "prob": 0.5}),
        ("trials --between 2 5", {"between": (2, 5)}),
        ("u --between -1 0.5 --scale link", {"between": (-1, 0.5), "scale": "link"}),
        ("u --by tree --by trials", {"by": ["tree", "trials"]}),
    ],
)
def test_effects_are_those_of_the_library(cli, saved, flags, arguments):
    found = cli("effects", "fit.nc", *flags.split(), "--format", "csv").table()
    expected = saved.effects(flags.split()[0], **arguments).rename_axis(columns=None)
    pd.testing.assert_frame_equal(expected.reset_index(), found)


def test_other_rows_and_their_columns(cli, saved):
    rows = pd.read_csv("logistic.csv")[:50].assign(sd=["=1+1", "b"] * 25)
    rows.to_csv("new.csv", index=False)
    found = cli(
        "effects", "fit.nc", "u", "--data", "new.csv", "--by", "sd", "--format", "csv"
    ).table()
    assert found["`sd`"].tolist() == ["'=1+1", "b"]
    np.testing.assert_allclose(found.sd, saved.effects("u", by="sd", data=rows).sd)


def test_the_output_says_which_group_effects_it_used(cli):
    cli("fit", "linear.csv", "y ~ u + (1|trials)", "--method", "map", "--out", "fit.nc")
    assert "distribution of the group effects of 'trials'" in cli("effects", "fit.nc", "u").out
    assert "own groups' effects" in cli("effects", "fit.nc", "u", "--by", "trials").out
    found = json.loads(cli("effects", "fit.nc", "u", "--groups", "zero", "--format", "json").out)
    assert (found["groups"], found["scale"]) == ("zero", "formula")
    assert found["quantity"] == "Difference in the mean of 'y' per unit of 'u'"
    assert found["averaged_over"].endswith("group effects of 'trials' at zero")
    assert found["effects"][0]["estimate"] == pytest.approx(bl.load("fit.nc").coef_[0])


def test_refusals(cli, saved):
    cli("effects", "fit.nc", "U").refused("Did you mean 'u'")
    cli("effects", "fit.nc", "tree", "--between", "oak", "fir").refused("'fir'", "not a level")
    cli("effects", "fit.nc", "u", "--between", "1", "inf").refused("finite numbers")
    cli("effects", "fit.nc", "u", "--prob", "95").refused("--prob")
    saved.save("bare.nc", include_data=False)
    cli("effects", "bare.nc", "u").refused("--data")
    assert cli("effects", "bare.nc", "u", "--data", "logistic.csv").out == cli(
        "effects", "fit.nc", "u"
    ).out.replace("training", "given")
