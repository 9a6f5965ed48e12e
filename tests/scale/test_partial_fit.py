import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils import estimator_checks

import bayeslin as bl
from bayeslin.errors import DataError, DataWarning, FormulaError, OptionError, PriorError
from tests.models import CASES, each
from tests.scale.common import as_batches, as_dask, assert_same, awkward, split

STREAMED = {
    name: CASES[name] for name in ("linear", "gda-shared", "gda-class", "fisher", "naive-bayes")
}
LINEAR, BAYES = CASES["linear"], CASES["naive-bayes"]


def stream(model, batches, **arguments):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for batch in batches:
            model.partial_fit(batch, **arguments)
    return model


@each(STREAMED)
@pytest.mark.parametrize("method", ["map", "sample"])
@pytest.mark.filterwarnings("ignore:.*With .* the default prior is 'adaptive'")
def test_any_split_gives_the_one_fit_and_its_draws(case, method):
    table = awkward(case).astype({"tree": "category"})
    whole = case.make(method=method).fit(table, sample_weight="trials")
    classes = getattr(whole, "classes_", None)
    streamed = stream(
        case.make(method=method), split(table), sample_weight="trials", classes=classes
    )
    assert_same(streamed, whole, 1e-8 if method == "map" else 1e-6)
    assert streamed.score(table) == pytest.approx(whole.score(table))


def test_row_by_row_gives_least_squares():
    table = LINEAR.data(25)
    model = stream(bl.LinearRegression("y ~ u + v", method="map"), split(table, range(26)))
    theirs = smf.ols("y ~ u + v", table).fit()
    np.testing.assert_allclose(model.summary()["estimate"][:3], theirs.params, rtol=1e-10)
    np.testing.assert_allclose(model.summary()["sd"][:3], theirs.bse, rtol=1e-10)


def test_sparse_counts_stream_as_in_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.poisson(0.3, (90, 40))), np.arange(90) % 3
    prior = {"probabilities": bl.Prior("Dirichlet", a=2), "class_prior": bl.Prior("Dirichlet", a=1)}
    model = bl.NaiveBayes(distribution="multinomial", method="map", prior=prior)
    model.partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    np.testing.assert_allclose(model.predict_proba(X), MultinomialNB().fit(X, y).predict_proba(X))


@each(STREAMED)
def test_it_continues_after_fit_and_after_loading(case, tmp_path):
    table = case.data()
    case.make().fit(table[:100]).partial_fit(table[100:200]).save(tmp_path / "fit.nc")
    assert_same(bl.load(tmp_path / "fit.nc").partial_fit(table[200:]), case.make().fit(table), 1e-6)


@pytest.mark.parametrize("wrap", [as_dask, as_batches])
def test_a_batch_may_be_in_parts(wrap):
    table = BAYES.data(800)
    model = BAYES.make().partial_fit(wrap(table[:400])).partial_fit(wrap(table[400:]))
    assert_same(model, BAYES.make().fit(table))


@pytest.mark.parametrize("column", ["tree", "y"])
def test_a_bad_batch_changes_nothing(column):
    table = BAYES.data()
    model = BAYES.make().partial_fit(table[:200])
    before = model.summary()
    with pytest.raises(DataError, match=f"'{column}'.*'new'"):
        model.partial_fit(table[200:].assign(**{column: [*table[column][201:], "new"]}))
    pd.testing.assert_frame_equal(model.summary(), before)
    assert_same(model.partial_fit(table[200:]), BAYES.make().fit(table))


@pytest.mark.parametrize(
    ("case", "change", "why"),
    [
        (LINEAR, lambda first: first[:1], "1 sample"),
        (LINEAR, lambda first: first.assign(y=1.0), "constant"),
        (LINEAR, lambda first: first.assign(v=first["u"]), "linearly dependent"),
        (CASES["gda-shared"], lambda first: first.assign(y="no"), "one class"),
    ],
)
def test_rows_that_define_no_fit_yet_are_kept(case, change, why):
    table = case.data().astype({"tree": "category"})
    first, model = change(table[:50]), case.make(method="map")
    with pytest.warns(DataWarning, match=why):
        model.partial_fit(first, classes=None if case is LINEAR else ["no", "yes"])
    with pytest.raises(DataError, match=why):
        model.predict(table)
    model = pickle.loads(pickle.dumps(model)).partial_fit(table)
    assert_same(model, case.make(method="map").fit(pd.concat([first, table])))


def test_fit_starts_afresh():
    table = LINEAR.data().astype({"tree": "category"})
    model = stream(LINEAR.make(), [table[:1]]).fit(table[100:200]).partial_fit(table[200:])
    assert_same(model, LINEAR.make().fit(table[100:]), 1e-6)


def test_refusals():
    table, X = BAYES.data(), np.eye(4)
    offered = [name for name, case in CASES.items() if hasattr(case.make(), "partial_fit")]
    refused = ["mixed", "smooth", "sigma-formula", "known-errors", "tobit"]
    assert set(offered) == {*STREAMED, *refused}
    for name in refused:
        with pytest.raises(
            bl.BayeslinError, match="Group effects" if name == "mixed" else "Use fit"
        ):
            CASES[name].make().partial_fit(CASES[name].data())
    with pytest.raises(OptionError, match="sparse"):
        bl.LinearRegression(method="map").partial_fit(sparse.csr_array(X), X[0])
    with pytest.raises(FormulaError, match=r"scale\(u\)"):
        BAYES.make("y ~ scale(u)").partial_fit(table)
    with pytest.raises(DataError, match="classes="):
        BAYES.make().partial_fit(table.assign(y="a"))
    with pytest.raises(PriorError, match="typo"):
        BAYES.make(prior={"typo": bl.Prior("Normal", mu=0, sigma=1)}).partial_fit(table)
    with pytest.raises(OptionError, match="not the same"):
        BAYES.make().partial_fit(table).partial_fit(table, classes=["a", "b"])
    for change in ({"formula": "y ~ u"}, {"distribution": {"u": "gaussian"}}):
        with pytest.raises(OptionError, match="changed"):
            BAYES.make().partial_fit(table).set_params(**change).partial_fit(table)


@each(STREAMED)
@pytest.mark.filterwarnings("ignore::bayeslin.errors.BayeslinWarning")
def test_scikit_learns_checks(case):
    model = case.estimator(draws=50)
    estimator_checks.check_estimators_partial_fit_n_features("model", model)
    estimator_checks.check_fit_score_takes_y("model", model)
