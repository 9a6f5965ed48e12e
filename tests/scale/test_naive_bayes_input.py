"""Numbers as levels, and sparse counts that are never copied."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.naive_bayes import CategoricalNB

import bayeslin as bl
from bayeslin.data import design
from bayeslin.errors import DataError, OptionError

rng = np.random.default_rng(0)
CODES, Y = rng.integers(4, size=(200, 3)), rng.integers(2, size=200)
TABLE = pd.DataFrame(10 * CODES, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("formula", "X", "distribution"),
    [
        (None, CODES, "categorical"),
        (None, da.from_array(CODES, (50, 3)), "categorical"),
        (None, CODES / 2, dict.fromkeys(["x0", "x1", "x2"], "categorical")),
        (None, TABLE, "categorical"),
        ("y ~ .", TABLE.assign(y=Y), "categorical"),
        ("y ~ a + C(b) + abs(c)", TABLE.assign(y=Y), {"a": "categorical", "abs(c)": "categorical"}),
    ],
)
def test_numbers_can_be_categorical(formula, X, distribution, tmp_path):
    bl.NaiveBayes(formula, distribution=distribution).fit(X, Y).save(tmp_path / "fit.nc")
    shares = (np.bincount(Y) + 1) / (len(Y) + 2)
    theirs = CategoricalNB(class_prior=shares).fit(CODES, Y).predict_proba(CODES)
    np.testing.assert_allclose(bl.load(tmp_path / "fit.nc").predict_proba(X), theirs)


def test_only_the_named_columns_become_levels():
    model = bl.NaiveBayes(distribution={"x1": "categorical"}).fit(CODES, Y)
    assert model.distribution_ == {"x0": "gaussian", "x1": "categorical", "x2": "gaussian"}
    assert model.predict_proba([[0.5, 1, 9]]).shape == (1, 2)
    with pytest.raises(DataError, match="'x1' has the level 7"):
        model.predict([[0, 7, 0]])
    with pytest.raises(DataError, match="sparse"):
        model.fit(sparse.csr_array(CODES), Y)


@pytest.mark.parametrize("distribution", ["multinomial", "gaussian"])
def test_sparse_rows_are_shared_but_never_stale(distribution, monkeypatch, tmp_path):
    monkeypatch.setattr(design, "_SPARSE_BLOCK_CELLS", 50)
    X = sparse.csr_array(CODES.astype(float))
    model = bl.NaiveBayes(distribution=distribution, random_state=0).fit(X, Y)
    dense = bl.NaiveBayes(distribution=distribution, random_state=0).fit(CODES, Y)
    pd.testing.assert_frame_equal(model.summary(), dense.summary())
    model.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").loo().elpd == pytest.approx(dense.loo().elpd)
    X.data[0] += 1
    with pytest.raises(OptionError, match="changed in place"):
        model.loo()
