"""--errors, and its key in a spec."""

from pathlib import Path

import pandas as pd
import pytest

import bayeslin as bl


def test_a_flag_a_stream_and_a_spec_give_the_librarys_errors(cli):
    model = bl.LinearRegression("y ~ u", errors="cluster(site)", method="map")
    expected = model.fit(pd.read_csv("linear.csv")).summary()["sd"].tolist()
    command = "fit", "linear.csv", "y ~ u", "--method", "map", "--errors", "cluster(site)"
    Path("spec.toml").write_text(
        'formula = "y ~ u"\nmethod = "map"\nerrors = "cluster(site)"\n[data]\nfile = "linear.csv"\n'
    )
    for arguments in command, (*command, "--stream"), ("run", "spec.toml"):
        assert cli(*arguments, "--format", "csv").table()["sd"].tolist() == pytest.approx(expected)
    cli(*command[:-1], "cluster(site").refused("is not valid")
