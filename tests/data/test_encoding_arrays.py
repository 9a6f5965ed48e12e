"""Arrays and frames without a formula, by scikit-learn's conventions."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

from bayeslin.data.schema import Recipe
from bayeslin.data.survey import encoding_from_json, learn
from bayeslin.errors import DataError, DataWarning

NUMBER = Recipe(None, "number")
FRAME = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [1.0, 0, 4, 2]}, index=[7, 5, 3, 1])
Y = np.array([1.0, 3, 2, 5])


class LeastSquares(BaseEstimator):
    """The least model that lets scikit-learn's own checks reach the encoding."""

    def fit(self, X, y, sample_weight=None):
        self.encoding_, training = learn(Recipe(None, self.response), X, y, sample_weight)
        self.n_features_in_ = self.encoding_.n_features
        design, target = training.design, training.design.y
        if self.encoding_.classes is not None:
            self.classes_ = self.encoding_.classes
            target = np.eye(len(self.classes_))[target]
        root = np.sqrt(design.frequencies)
        A = np.insert(design.X, 0, 1, axis=1) * root[:, None]
        self.coef_ = np.linalg.lstsq(A, (target.T * root).T)[0]
        return self

    def predict(self, X):
        check_is_fitted(self)
        scores = self.encoding_.encode(X).design.X @ self.coef_[1:] + self.coef_[0]
        return scores if scores.ndim == 1 else self.classes_[scores.argmax(axis=1)]


class Regressor(RegressorMixin, LeastSquares):
    response = "number"


class Classifier(ClassifierMixin, LeastSquares):
    response = "class"


@parametrize_with_checks([Regressor(), Classifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
def test_training_rows_are_our_own_and_copied_once(wrap):
    X, y, weights = np.ones((20_000, 50)), np.ones(20_000), np.ones(20_000)
    tracemalloc.start()
    design = learn(NUMBER, wrap(X), y, weights)[1].design
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    X[:] = y[:] = weights[:] = 9
    assert design.X.max() == design.y.max() == design.weights.max() == 1
    assert peak < 1.2 * X.nbytes


@pytest.mark.parametrize("names", [["a", "b"], [0, 1], [10, "b"]])
def test_reordered_frames_are_refused_also_after_loading(names):
    frame = FRAME.set_axis(names, axis="columns")
    encoding = encoding_from_json(learn(NUMBER, frame, Y)[0].to_json())
    assert_array_equal(encoding.encode(frame).design.X, FRAME)
    with pytest.raises(DataError, match="same order"):
        encoding.encode(frame[names[::-1]])


def test_names():
    encoding, training = learn(NUMBER, FRAME, pd.Series(Y, FRAME.index, name="mass"))
    assert encoding.columns == encoding.feature_names == ("a", "b")
    assert encoding.response == "mass" and training.index.equals(FRAME.index)
    with pytest.raises(DataError, match=r"unseen at fit time: 'c'.*now missing: 'b'"):
        encoding.encode(FRAME.rename(columns={"b": "c"}))
    with pytest.warns(DataWarning, match="by position"):
        encoding.encode(FRAME.to_numpy())
    encoding, _ = learn(NUMBER, FRAME.to_numpy(), Y)
    assert (encoding.columns, encoding.feature_names, encoding.response) == (
        ("x0", "x1"),
        None,
        "y",
    )


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (FRAME.assign(b=[1, np.nan, 2, 3]), Y, "NaN in column 'b', row 5"),
        (FRAME.assign(b=pd.array([1, None, 2, 3])), Y, "NaN in column 'b', row 5"),
        ([[1], [None], [2], [3]], Y, "NaN in column 'x0', row 1"),
        (FRAME.to_numpy() * [1, 1e200], Y, "too large .* 'x1', row 0"),
        (np.ma.masked_equal(FRAME.to_numpy(), 4), Y, "masked"),
        (FRAME.assign(b=list("uvuv")), Y, "'b' has the text 'u'.*formula"),
        (FRAME.assign(b=["1", "2", "-", "3"]), Y, "'-' in row 3"),
        (FRAME.assign(b=pd.date_range("2020", periods=4)), Y, "'b' holds dates"),
        (np.zeros((4, 1), "datetime64[D]"), Y, "datetime64"),
        (FRAME.set_axis(["a", "a"], axis="columns"), Y, "2 columns are named 'a'"),
        (FRAME, pd.Series(Y), "index of y differs"),
        (FRAME, [1, 2, np.nan, 3], "Input y contains NaN"),
        (FRAME, list("abab"), "must hold numbers"),
        (Y, Y, r"^Expected 2D array, got 1D array instead\. Reshape your data[^\n]*$"),
        (sparse.csr_array(FRAME.to_numpy()), Y, "sparse"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(DataError, match=message):
        learn(NUMBER, X, y)


def test_nan_among_text_labels_is_not_a_class():
    with pytest.raises(DataError, match="NaN"):
        learn(Recipe(None, "class"), FRAME, ["a", "b", np.nan, "a"])


def test_sparse_stays_sparse():
    recipe = Recipe(None, "number", sparse=True)
    X = sparse.coo_matrix(([1, 2, 3], ([0, 2, 2], [5, 99_999, 99_999])), shape=(4, 100_000))
    design = learn(recipe, X, Y, [1, 0, 1, 1])[1].design
    assert isinstance(design.X, sparse.csr_array) and design.X.dtype == np.float64
    assert design.X.shape == (3, 100_000) and design.X[1, 99_999] == 5
    with pytest.raises(DataError, match="infinity in column 'x5', row 0"):
        learn(recipe, X * np.inf, Y)


def test_weights_and_trials_can_be_columns():
    frame = FRAME.assign(n=[5, 6, 7, 8], w=[1, 2, 0, 3])
    recipe = Recipe(None, "number", extras={"trials": "n"}, counts=("trials",))
    encoding, training = learn(recipe, frame, Y, "w")
    assert encoding.columns == ("a", "b")
    assert training.design.extras["trials"].tolist() == [5, 6, 8]
    assert training.design.weights.tolist() == [1, 2, 3]
    for new in (frame, frame.drop(columns="w")):
        assert_array_equal(encoding.encode(new).design.X, FRAME)
    with pytest.raises(DataError, match=r"1\.5 in row 7"):
        encoding.encode(frame.assign(n=1.5))


def test_coded_frames():
    frame = pl.DataFrame({"x": [1.5, 2, 3], "g": ["v", "u", "v"], "flag": [True, False, False]})
    encoding, training = learn(Recipe(None, "class", coded=True), frame, pl.Series("k", [2, 1, 2]))
    assert encoding.levels == {1: ("u", "v")} and encoding.variables["flag"].kind == "boolean"
    assert training.design.X.tolist() == [[1.5, 1, 1], [2, 0, 0], [3, 1, 0]]
    with pytest.raises(DataError, match="'g' has the level 'w'"):
        encoding.encode(frame.with_columns(g=pl.lit("w")))


def test_arrays_do_not_import_formulaic():
    script = (
        "import sys; from bayeslin.data.schema import Recipe;"
        "from bayeslin.data.survey import learn;"
        "learn(Recipe(None, 'number'), [[1], [2]], [1, 2]); sys.exit('formulaic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
