"""Many files, streaming, a cluster and updates all give the fit of one file in memory."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.cli import sources
from tests.models import CASES, FORMULA

MLE = ("--method", "map", "--format", "csv")


def split(name="linear"):
    """Sorted by the response, in three formats, with the columns in another order in one."""
    data = CASES[name].data().sort_values("y")
    Path("parts").mkdir()
    data[:100].to_csv("parts/a.csv", index=False)
    data[100:200].iloc[:, ::-1].to_csv("parts/b.csv.gz", index=False)
    data[200:].to_parquet("parts/c.parquet")
    Path("parts/README.md").write_text("Not data.")
    return CASES[name].make(method="map").fit(data).summary()


def assert_matches(outcome, expected):
    pd.testing.assert_frame_equal(outcome.table(index_col=0), expected, rtol=1e-7)


@pytest.mark.parametrize("name", ["linear", "logistic"])
@pytest.mark.parametrize(
    "data", ["parts", "parts/[abc].*", "parts/a.csv parts/b.* parts/c.*", "parts --stream"]
)
def test_folders_globs_and_streaming(cli, monkeypatch, data, name):
    monkeypatch.setattr(sources, "BATCH_ROWS", 40)
    expected = split(name)
    assert_matches(cli("fit", *data.split(), FORMULA, *MLE), expected)


def test_large_input_is_streamed_unasked(cli, monkeypatch):
    expected = split()
    monkeypatch.setattr(sources, "estimated_bytes", lambda path: 10**12)
    monkeypatch.setattr(sources.DataFiles, "table", None)
    outcome = cli("fit", "parts", FORMULA, *MLE, "--out", "fit.nc")
    assert_matches(outcome, expected)
    assert "in batches" in outcome.err
    pd.testing.assert_frame_equal(bl.load("fit.nc").summary(), expected, rtol=1e-7)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_standard_input(cli, monkeypatch, flags):
    expected = split("logistic")
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(Path("logistic.csv").read_bytes()))
    )
    assert_matches(cli("fit", "-", FORMULA, *MLE, *flags), expected)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_files_that_disagree(cli, flags):
    Path("a.csv").write_text("g,y\n007,1\n012,2\n007,4\n")
    Path("b.csv").write_text("g,y\n007,2\nx12,3\n012,7\n")
    Path("c.csv").write_text("h,y\n1,2\n")
    cli("fit", "a.csv", "b.csv", "y ~ g", *flags).refused("'b.csv'", "--text 'g'")
    cli("fit", "a.csv", "c.csv", "y ~ g", *flags).refused("'c.csv'", "'g', 'h'")
    cli("fit", "a.csv", "./a.csv", "y ~ g", *flags).refused("twice")
    cli("fit", "*.tsv", "y ~ g", *flags).refused("'*.tsv'")
    table = cli("fit", "[ab].csv", "y ~ C(g)", "--text", "g", *MLE, *flags).table()
    assert table["term"].tolist() == ["Intercept", "C(g)[T.012]", "C(g)[T.x12]", "sigma"]


@pytest.mark.parametrize("name", ["linear", "gda-class", "naive-bayes"])
@pytest.mark.slow
def test_updates_equal_one_fit(cli, name):
    case, data = CASES[name], CASES[name].data()
    case.make(method="map").fit(data[:100], sample_weight="trials").save("fit.nc", False)
    data[100:200].to_csv("second.csv", index=False)
    data[200:].to_parquet("third.parquet")
    assert cli("update", "fit.nc", "second.csv").status == 0
    outcome = cli("update", "fit.nc", "third.parquet", "--out", "new.nc", "--format", "csv")
    whole = case.make(method="map").fit(data, sample_weight="trials")
    assert_matches(outcome, whole.summary())
    assert f"{data['trials'][:200].sum():,}" in str(bl.load("fit.nc"))
    np.testing.assert_allclose(bl.load("new.nc").score(data), whole.score(data))


def test_a_refused_update_leaves_the_file(cli):
    for name, phrase in (("linear", "'fir'"), ("logistic", "cannot be updated")):
        CASES[name].make(method="map").fit(CASES[name].data()).save("fit.nc")
        before = Path("fit.nc").read_bytes()
        CASES[name].data().replace({"oak": "fir"}).to_csv("new.csv", index=False)
        cli("update", "fit.nc", "new.csv").refused(phrase)
        assert Path("fit.nc").read_bytes() == before


@pytest.mark.slow
def test_a_cluster(cli):
    from distributed import LocalCluster

    expected = split("logistic")
    Path("parts/d.csv").write_text("u,v,tree,site,trials,y\n1,#REF!,ash,s1,1,no\n1,2.5,,s1,1,no\n")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        outcome = cli("fit", "parts", FORMULA, *MLE, "--scheduler", cluster.scheduler_address)
    assert_matches(outcome, expected)
    assert "Column 'v' has '#REF!'" in outcome.err
