import io
from dataclasses import dataclass

import pandas as pd
import pytest

from bayeslin.cli import main
from tests.models import CASES


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def table(self, **options):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), **options)

    def refused(self, *phrases):
        *others, line = self.err.splitlines()
        assert (self.status, self.out) == (2, "")
        assert line.startswith("Error: ")
        assert all(other.startswith(("Using", "Warning")) for other in others)
        assert all(phrase in line for phrase in phrases), line


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in a folder that holds linear.csv and logistic.csv."""
    monkeypatch.chdir(tmp_path)
    for name in ("linear", "logistic"):
        CASES[name].data().to_csv(f"{name}.csv", index=False)

    def run(*arguments):
        status = main([str(each) for each in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
