"""Files from each released format load, and give what they gave when they were written."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.estimators.storing import estimator_classes
from bayeslin.families.base import FAMILIES
from bayeslin.storage.container import FORMAT
from tests.models import CASES
from tests.storage.released.generate import as_input, intervals, results

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
@pytest.mark.filterwarnings("ignore:.*These are means of the time lived")
def test_a_released_file_gives_its_results(path, monkeypatch):
    expected = json.loads(path.with_name("expected.json").read_text())
    fit, rows, then = bl.load(path), pd.DataFrame(expected["rows"]), expected["fits"][path.stem]
    quick = results(fit, rows)
    if ends := then.pop("interval", None):
        # Formats 1 and 2 had another stream. A decile of 4,000 draws has an error of 1% of this.
        widths = np.ptp(np.reshape(ends, (-1, 3)), axis=1).repeat(3)
        assert (abs(np.subtract(intervals(fit, rows), ends)) < 0.08 * widths).all()
    if fit._fit.axes is not None and not fit._fit.posterior.is_point:
        name = "predict_proba" if "predict_proba" in then else "predict"
        drawn = fit.predict_draws(as_input(fit, rows), kind="mean")
        errors = drawn.std(["chain", "draw"]).to_numpy() / np.sqrt(fit._fit.posterior.size)
        if name == "predict_proba":
            errors = errors[:, fit._fit.model.encoding.class_order]
        assert (abs(np.subtract(quick[name], then[name])) < errors.ravel() / 2).all()
    # Without the shortcuts, the average over the file's draws is just what it was.
    monkeypatch.setitem(vars(fit._fit), "axes", None)
    found = results(fit, rows)
    for name, values in then.items():
        labels = name == "predict" and isinstance(values[0], str)
        assert found[name] == (values if labels else pytest.approx(values, rel=1e-9)), name


def test_an_old_file_keeps_its_link_beside_a_users_own(monkeypatch):
    path = RELEASED.with_name("default-link-format-2.nc")  # Poisson means of 2 and 8
    assert bl.load(path).link is None
    monkeypatch.setitem(FAMILIES, "poisson", dict(FAMILIES["poisson"]))
    type("Mine", (bl.Family,), {"name": "poisson", "link": "sqrt", "__module__": "mine"})
    assert bl.load(path).predict(pd.DataFrame({"x": [0, 1]})) == pytest.approx([2, 8])


def test_every_estimator_has_a_file_in_the_present_format():
    kinds = {type(bl.load(path)) for path in RELEASED.glob(f"format-{FORMAT}/*.nc")}
    exported = [getattr(bl, name) for name in bl.__all__ if name != "Estimator"]
    estimators = {
        kind for kind in exported if isinstance(kind, type) and issubclass(kind, bl.Estimator)
    }
    assert kinds == estimators == set(estimator_classes().values())


def test_released_rows_and_statistics_still_serve():
    fit = bl.load(RELEASED / "format-1" / "linear-map.nc")
    old, new = fit._fit.table, CASES["linear"].data(20, seed=2)
    assert fit.effects("u")["estimate"].item() == pytest.approx(fit.summary()["estimate"]["u"])
    whole = bl.LinearRegression(fit.formula, method="map").fit(pd.concat([old, new]))
    pd.testing.assert_frame_equal(fit.partial_fit(new).summary(), whole.summary())
