"""Work that would not fit is refused at once, with a remedy that works."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin import limits
from bayeslin.cli import main

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "f": pd.Categorical(RNG.integers(30, size=3000)),
        "g": RNG.integers(50, size=3000),
        "x": RNG.normal(size=3000),
        "label": pd.Categorical(np.arange(3000) % 368),
    }
)
TABLE["y"] = RNG.normal(size=(30, 50))[TABLE.f, TABLE.g] + TABLE.g % 3 + RNG.normal(size=3000)
pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")


@pytest.mark.parametrize("method", ["sample", "map"])
def test_a_factor_that_varies_by_group_has_too_many_correlations(method):
    for model in (
        bl.LinearRegression("y ~ f + (f | g)", method=method),
        bl.LogisticRegression("I(y > 1) ~ f + (f | g)", method=method),
    ):
        with pytest.raises(bl.LimitError, match=r"46\d sds.*\(1 \| g\) \+ \(1 \| g:f\)"):
            model.fit(TABLE)


def test_the_remedy_for_that_factor_fits():
    fit = bl.LinearRegression("y ~ (1 | g) + (1 | g:f)", method="map").fit(TABLE)
    assert fit.summary().loc["sd(1|g:f)", "estimate"] == pytest.approx(1, abs=0.12)


def test_hundreds_of_classes_are_refused_where_memory_is_short(monkeypatch):
    monkeypatch.setattr(limits, "memory_budget", lambda: 4 * 10**9)
    with pytest.raises(bl.LimitError, match=r"367 linear predictors.*GaussianDiscriminant"):
        bl.LogisticRegression("label ~ x", prior="adaptive").fit(TABLE)
    assert len(bl.GaussianDiscriminant("label ~ x", method="map").fit(TABLE).classes_) == 368


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "1000000"}),
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": "1000000"}),
        ("5:cpu:/other\n4:memory:/docker/job", {"memory/memory.limit_in_bytes": "1000000"}),
    ],
)
def test_a_container_s_limit_is_obeyed(membership, files, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "container_limits", partial(limits.container_limits, tmp_path))
    assert limits.memory_budget() == 800_000


@pytest.mark.parametrize(
    ("step", "helps"),
    [("bayeslin.cli.sources.DataFiles.table", True), ("bayeslin.fit.solve", False)],
)
def test_streaming_is_advised_only_for_reading(step, helps, tmp_path, monkeypatch, capsys):
    def run_out(*arguments):
        raise MemoryError

    TABLE.head(20).to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(step, run_out)
    assert main(["fit", str(tmp_path / "rows.csv"), "y ~ x"]) == 2
    message = capsys.readouterr().err
    assert "memory ran out" in message
    assert ("--stream" in message) == helps
