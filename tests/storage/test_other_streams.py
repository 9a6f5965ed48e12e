"""What a saved fit reports does not change if NumPy changes the stream of its generators."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.errors import recording
from tests.models import CASES
from tests.storage.released.generate import as_matrix

WIDE = {"formula": None}
FITS = {
    "wide posterior": ("linear", WIDE),
    "wide generative": ("naive-bayes", WIDE),
    "mixed MLE": ("poisson-log", {"formula": "y ~ u + (1 | site)", "method": "map"}),
    "MLE": ("gamma-log", {"method": "map"}),
    "mixed posterior": ("mixed", {}),
    "counts": ("negative-binomial-log", {}),
    "classes": ("softmax", {}),
}


def reported(path, rows):
    fit = bl.load(path)
    found = [fit.predict_interval(rows), fit.predict_draws(rows)]
    if fit.formula:
        found.append(fit.effects("u"))
    found.append(fit.predict_proba(rows) if hasattr(fit, "classes_") else fit.predict(rows))
    found.append(fit.sample(3)[0] if hasattr(fit, "sample") else fit.summary())
    return [np.asarray(each).tolist() for each in found]


@pytest.mark.parametrize(("case", "options"), FITS.values(), ids=list(FITS))
@pytest.mark.slow
def test_another_stream_changes_nothing(case, options, tmp_path, monkeypatch):
    data, path = CASES[case].data(60), tmp_path / "fit.nc"
    rows = data.head(3).assign(site=[data["site"][0], "unseen", "another"])
    with recording(show=False):
        model = CASES[case].make(draws=50, chains=2).set_params(**options)
        if model.formula:
            model.fit(data).save(path)
        else:
            model.fit(as_matrix(data, 260), data["y"]).save(path)
            rows = as_matrix(rows, 260)
        before = reported(path, rows)
        monkeypatch.setattr(
            np.random, "default_rng", lambda seed: np.random.Generator(np.random.SFC64(seed))
        )
        np.testing.assert_equal(reported(path, rows), before)
