"""What must not change a fit, and what any small table may do to one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.engines import choice
from bayeslin.errors import recording
from tests.models import CASES, each
from tests.refusals import or_refused

seeds = st.integers(0, 1000)
priors = st.sampled_from(["flat", "weak"])


def quick(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@pytest.fixture(autouse=True)
def quiet():
    with recording(show=False):
        yield


def predictions(fit, rows):
    if hasattr(fit, "predict_proba"):
        return fit.predict_proba(rows)
    return fit.predict(rows) == fit.classes_[1] if hasattr(fit, "classes_") else fit.predict(rows)


def at_mode(case, prior, data, new=None, weights=None):
    fit = case.make(method="map", prior=prior).fit(data, sample_weight=weights)
    return predictions(fit, data if new is None else new)


def assert_same(left, right):
    assert_allclose(left, right, rtol=1e-4, atol=1e-5)


@each()
@quick(4)
@given(seed=seeds, prior=priors, power=st.integers(-9, 9), shift=st.sampled_from([0, -1e3, 1e7]))
@pytest.mark.slow
def test_units_do_not_matter(case, seed, prior, power, shift):
    data = case.data(150, seed)
    rescaled = data.assign(u=data["u"] / 10.0**power, v=(data["v"] + shift) * 10.0**power)
    assert_same(at_mode(case, prior, data), at_mode(case, prior, rescaled))


@each({name: CASES[name] for name in ("linear", "student-t-identity", "gamma-log", "mixed")})
@quick(3)
@given(seed=seeds, power=st.integers(-9, 9))
def test_the_responses_units_do_not_matter(case, seed, power):
    data = case.data(150, seed)
    rescaled = at_mode(case, "weak", data.assign(y=data["y"] * 10.0**power))
    assert_same(at_mode(case, "weak", data), rescaled / 10.0**power)


@each({name: case for name, case in CASES.items() if case.data(9)["y"].dtype == "str"})
@quick(4)
@given(seed=seeds, prior=priors, names=st.permutations(["甲", "x y", "-z"]))
def test_class_names_do_not_matter(case, seed, prior, names):
    data = case.data(150, seed)
    renaming = dict(zip(sorted(set(data["y"])), names, strict=False))
    plain, renamed = (
        case.make(method="map", prior=prior).fit(table)
        for table in (data, data.assign(y=data["y"].map(renaming)))
    )
    assert [renaming[label] for label in plain.predict(data)] == renamed.predict(data).tolist()
    if hasattr(plain, "predict_proba"):
        order = [renamed.classes_.tolist().index(renaming[label]) for label in plain.classes_]
        assert_same(plain.predict_proba(data), renamed.predict_proba(data)[:, order])


@each()
@quick(4)
@given(seed=seeds, prior=priors)
@pytest.mark.slow
def test_a_weight_equals_repetition(case, seed, prior):
    data, weights = case.data(150, seed), np.random.default_rng(seed).integers(0, 4, 150)
    repeated = data.loc[data.index.repeat(weights)]
    assert_same(at_mode(case, prior, data, weights=weights), at_mode(case, prior, repeated, data))


@each()
@quick(2)
@given(seed=seeds, method=st.sampled_from(["map", "sample"]))
@pytest.mark.slow
def test_save_then_load_is_the_identity(case, tmp_path, seed, method):
    data = case.data(150, seed)
    fit = case.make(method=method, draws=100, random_state=seed).fit(data)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(predictions(loaded, data), predictions(fit, data))
    assert str(loaded) == str(fit)


NUMBERS = st.sampled_from([0, 0, 1, 1, 2, 3, -1, 0.5, 7, 1e-8, 1e9, -1e12])
COLUMNS = [
    st.integers(0, 1),
    st.integers(0, 3),
    NUMBERS,
    st.floats(-100, 100),
    NUMBERS | st.sampled_from([np.nan, np.inf, 1e200, 1e-200, 2**62]),
    st.sampled_from(["a", "b", "c", None]),
    st.booleans(),
]


@st.composite
def tables(draw):
    rows = draw(st.integers(0, 12))
    column = lambda cells: draw(st.lists(cells, min_size=rows, max_size=rows))  # noqa: E731
    table = {name: column(draw(st.sampled_from(COLUMNS))) for name in ("y", "u", "v")}
    table = pd.DataFrame(table | {"site": column(COLUMNS[1]), "trials": [3] * rows})
    seen = table["site"] > 0
    return table.assign(event=seen, least=table["y"].where(seen), se=table["site"] + 0.5)


REFUSALS = {
    bl.DataError: [
        "contains (infinity|a value too large to square)",
        "Every row has a missing value",
        "The data have (0 samples|only 1 sample)",
        "(has|have) only 1 class",
        "needs two classes|Only binary classification|Unknown label type: continuous",
        "is constant|is text with no order|must hold numbers",
        "holds .* in row .* family needs",
        "has only one level|Each level of 'site' has one row",
        "does not vary within class",
        "(is|are) not identified",
        "a curve needs at least 3 distinct values|a few values lie so far from the rest",
        "This bound must be a number of ordinary size",
        "No row has both successes and failures|No count is 0|Every response is exactly 0",
    ],
    bl.CollinearityError: ["is constant", "are linearly dependent", "covariance .* is singular"],
    bl.SeparationError: ["predicted perfectly", "only the positive (counts|amounts) inform"],
    bl.PriorError: ["improper", "needs more than .* rows", "not defined for the perceptron"],
    bl.ConvergenceError: ["grows without limit as a scale shrinks", "^Newton's method"],
}


def assert_finite(estimator, table):
    fit = estimator.fit(table)
    assert np.isfinite(fit.summary()["estimate"]).all()
    with recording(show=False) as said:
        predicted = predictions(fit, table[["y", "u", "v", "site", "trials"]].dropna())
    has_no_mean = any("mean is infinite" in message for message in said)
    overflows = any("overflows to infinity" in message for message in said)
    is_infinite = np.isposinf(predicted)
    assert (is_infinite if has_no_mean else np.isfinite(predicted) | is_infinite & overflows).all()
    assert str(fit)


def small_formula(case):
    return case.formula.replace(" + tree", "").replace("1 + u |", "1 |")


@each()
@pytest.mark.parametrize("method", ["map", "sample"])
def test_a_small_sound_table_is_not_refused(case, method):
    assert_finite(case.make(small_formula(case), method=method, prior="weak"), case.data(36))


def test_a_mean_that_overflows_is_said_to():
    table = pd.DataFrame({"x": range(6), "y": [1, 3, 8, 20, 50, 150]})
    fit = bl.GeneralizedLinearModel("y ~ x", family="poisson", random_state=0).fit(table)
    with recording(show=False) as said:
        near, far = fit.predict(pd.DataFrame({"x": [2, 1000]}))
    assert np.isfinite(near) and np.isposinf(far)
    assert sum("overflows to infinity in 1 of 2 rows" in message for message in said) == 1


@each()
@quick(60)
@given(table=tables(), prior=priors)
@pytest.mark.slow
def test_any_small_table_gives_a_finite_mode_or_a_clear_error(case, table, prior):
    with or_refused(REFUSALS):
        assert_finite(case.make(small_formula(case), method="map", prior=prior), table)


@each(long=["mixed", "student-t-identity"])
@quick(12)
@given(table=tables(), prior=priors)
@pytest.mark.slow
def test_any_small_table_gives_a_finite_posterior_or_a_clear_error(case, table, prior):
    with pytest.MonkeyPatch.context() as patch, or_refused(REFUSALS):
        # Degenerate tables would climb to NUTS, and each shape is a compile.
        patch.setattr(
            choice, "_AUTO", [candidate for candidate in choice._AUTO if candidate.name != "nuts"]
        )
        assert_finite(case.make(small_formula(case), prior=prior, draws=100), table)
