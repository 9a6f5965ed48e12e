"""New rows with levels that training never saw, or without their grouping columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayeslin.data.schema import Leniency, Recipe
from bayeslin.data.survey import learn
from bayeslin.errors import DataError

TABLE = pd.DataFrame(
    {"y": [0, 1] * 6, "x": np.arange(12.0), "g": list("aabc") * 3, "s": list("uvw") * 4}
)
UNSEEN = Leniency(unseen=True)


@pytest.mark.parametrize(
    "terms", ["g * x", "0 + g", "C(g, Sum)", "C(g, Treatment('b')):x + (g | s)", "x; sigma ~ g"]
)
def test_a_new_level_is_the_mean_of_the_known_ones(terms):
    encoding = learn(Recipe(f"y ~ {terms}", "number"), TABLE)[0]
    new = pd.DataFrame({"y": 0, "x": 2.0, "g": ["a", "b", "c", "new"], "s": "u"})
    for read in (encoding.encode, encoding.encode_labelled):
        rows = read(new, leniency=UNSEEN).design
        cells = np.hstack([rows.X, *(block.values for block in rows.blocks)])
        assert_allclose(cells[3], cells[:3].mean(axis=0))
        with pytest.raises(DataError, match="unseen='average'"):
            read(new)
    with pytest.raises(DataError, match="holds numbers"):
        encoding.encode(new.assign(g=1), leniency=UNSEEN)


@pytest.mark.parametrize(
    ("formula", "coded"), [(None, True), ("y ~ x + g", True), ("y ~ x * g", False)]
)
def test_a_generative_model_gets_a_missing_value(formula, coded):
    X = TABLE if formula else TABLE[["x", "g"]]
    encoding = learn(Recipe(formula, "class", generative=True, coded=coded), X, TABLE.y)[0]
    cells = encoding.encode(X[:2].assign(g=["b", "new"]), leniency=UNSEEN).design.X
    assert np.isfinite(cells[0]).all() and cells[1, 0] == 1 and np.isnan(cells[1, 1:]).all()


@pytest.mark.parametrize("terms", ["x + (x | s)", "(1 | s)"])
def test_grouping_columns_can_be_left_out(terms):
    encoding, training = learn(Recipe(f"y ~ {terms}", "number"), TABLE)
    for read in (encoding.encode, encoding.encode_labelled):
        (block,) = read(TABLE[["x", "y"]], leniency=Leniency(ungrouped=True)).design.blocks
        assert_array_equal(block.values, training.design.blocks[0].values)
        assert_array_equal(block.codes, np.zeros(12))
