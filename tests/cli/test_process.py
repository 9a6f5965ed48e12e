"""What only a real process shows: imports, signals, pipes and a memory cap."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.models import CASES

COMMAND = [sys.executable, "-m", "bayeslin"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def imports(*arguments):
    script = (
        "import sys; from bayeslin.cli import main; assert not main(sys.argv[1:]);"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script, *arguments], check=True, **PIPES)
    return set(done.stderr.split())


def test_help_imports_nothing_heavy():
    assert not {"numpy", "pandas", "rich"} & imports("fit", "--help")


@pytest.mark.slow
def test_a_fit_imports_no_compiler_or_plotting(cli):
    heavy = {
        "pymc",
        "pytensor",
        "nutpie",
        "numba",
        "matplotlib",
        "dask",
        "h5py",
        "arviz_stats",
        "xarray",
        "scipy.optimize",
    }
    assert not heavy & imports("fit", "logistic.csv", "y ~ u + tree", "--seed", "0")


@posix
@pytest.mark.slow
def test_a_closed_pipe_is_quiet(cli):
    CASES["linear"].make(method="map").fit(CASES["linear"].data()).save("fit.nc")
    with subprocess.Popen([*COMMAND, "predict", "fit.nc", "linear.csv"], **PIPES) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@posix
@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_fit(cli, number):
    arguments = ["fit", "logistic.csv", "y ~ u", "--draws", "1000000", "--engine", "hmc"]
    with subprocess.Popen([*COMMAND, *arguments, "--out", "fit.nc"], **PIPES) as process:
        assert process.stderr.readline().startswith("Using")
        process.send_signal(number)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 128 + number)
    assert sorted(os.listdir()) == ["linear.csv", "logistic.csv"]


@posix
@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_partial_predictions(cli, number):
    CASES["linear"].make(method="map").fit(CASES["linear"].data()).save("fit.nc")
    os.mkfifo("pipe")
    before = set(os.listdir())
    command = [*COMMAND, "predict", "fit.nc", "pipe", "--out", "p.csv"]
    with subprocess.Popen(command, **PIPES) as process, open("pipe", "w"):
        assert set(os.listdir()) > before  # it has begun to write, and now waits for rows
        process.send_signal(number)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 128 + number)
    assert set(os.listdir()) == before


def capped(*arguments):
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31));"
        "from bayeslin.cli import main; sys.exit(main())"
    )
    return subprocess.run([sys.executable, "-c", script, *arguments], timeout=120, **PIPES)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    rng, rows = np.random.default_rng(0), np.arange(50_000)
    table = pd.DataFrame(rng.normal(size=(len(rows), 20)).round(2)).add_prefix("x")
    table = table.assign(id=[f"p{n}" for n in rows], y=rng.integers(0, 2, len(rows)))
    table = table.assign(a=[f"a{n % 307}" for n in rows], b=[f"b{n % 293}" for n in rows])
    path = Path(tmp_path_factory.mktemp("large"), "large.csv")
    table.to_csv(path, index=False)
    return str(path)


@posix
@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["y ~ x0 + id"], "50,000 levels"),
        (["id ~ x0"], "50,000 classes"),
        (["y ~ " + " * ".join(f"x{n}" for n in range(20))], "5,000"),
        (["y ~ a * b"], "GB of memory"),
        (["y ~ x0", "--draws", "100000000"], "GB of memory"),
    ],
)
def test_limits_hold_under_a_2_gb_cap(large, arguments, phrase):
    done = capped("fit", large, *arguments)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert phrase in done.stderr.splitlines()[-1]


@posix
@pytest.mark.slow
def test_ordinary_work_succeeds_under_the_cap(large, tmp_path):
    done = capped("fit", large, "y ~ x0 + x1 + x2", "--out", tmp_path / "fit.nc")
    assert done.returncode == 0, done.stderr
    done = capped("predict", tmp_path / "fit.nc", large)
    assert (done.returncode, done.stdout.count("\n")) == (0, 50_001), done.stderr
