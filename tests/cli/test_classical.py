import json
from pathlib import Path

import pandas as pd
import pytest

import bayeslin as bl


@pytest.mark.slow
def test_saved_fits_answer_as_in_python(cli):
    for name, formula in {"small.nc": "y ~ u", "large.nc": "y ~ u + tree"}.items():
        printed = cli("fit", "linear.csv", formula, "--method", "map", "--out", name).out
    small, large = bl.load("small.nc"), bl.load("large.nc")
    assert f"AIC {large.aic_:.2f}" in printed
    terms = cli("anova", "large.nc", "--format", "csv").table(index_col="term")
    pd.testing.assert_frame_equal(terms, pd.DataFrame(large.anova()))
    nested = json.loads(cli("anova", "large.nc", "small.nc", "--format", "json").out)["anova"]
    assert nested[1]["p_value"] == pytest.approx(terms.loc["tree", "p_value"])
    assert "Type II F tests" in cli("anova", "large.nc").out
    found = cli("table", "small.nc", "large.nc", "--format", "latex", "--stars").out
    assert found == bl.table([small, large], stars=True).to_latex() + "\n"
    cli("table", "small.nc", "large.nc", "--name", "only").refused("--name")
    for flags in (), ("--data", "linear.csv"):
        found = cli("residuals", "large.nc", "--kind", "quantile", *flags).table(index_col="row")
        assert found.index[0] == 2  # the file's line
        assert found["quantile"].tolist() == pytest.approx(large.residuals("quantile").tolist())
    large.report("large.html")
    page = Path("large.html").read_text(encoding="utf-8")
    assert f"AIC {large.aic_:.2f}" in page
    assert f"<td>{terms.loc['tree', 'p_value']:.3g}</td>" in page
