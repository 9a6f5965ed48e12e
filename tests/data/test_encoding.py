"""Tables with a formula: missing values, weights, dtypes, levels, classes and saving."""

import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayeslin.data.schema import Recipe, Variable
from bayeslin.data.survey import encoding_from_json, learn
from bayeslin.errors import (
    DataError,
    DataWarning,
    FormulaError,
    LimitError,
    StorageError,
)
from tests.refusals import or_refused

L = pd.DataFrame(
    {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4], "tree": ["elm", "ash", "elm", "ash", "elm"]}
)


def fit(formula, table=L, response="number", y=None, sample_weight=None, **options):
    return learn(Recipe(formula, response, **options), table, y, sample_weight)


def reloaded(encoding):
    return encoding_from_json(json.loads(json.dumps(encoding.to_json(), allow_nan=False)))


def test_missing_rows_go_with_their_weights_before_transforms_are_learnt():
    table = L.assign(x=[0, 1, None, 3, 4], unused=np.nan).set_axis([9, 7, 5, 3, 1])
    with pytest.warns(DataWarning, match="Dropped 1 of 5 rows .* 'x'"):
        encoding, training = fit("y ~ center(x)", table, sample_weight=[1, 2, 3, 4, 5])
    assert training.index.tolist() == [9, 7, 3, 1] and training.dropped == 1
    assert training.design.weights.tolist() == [1, 2, 4, 5]
    assert_allclose(training.design.X[:, 0], np.array([0, 1, 3, 4]) - 34 / 12)
    again = encoding.encode_labelled(training.table, sample_weight=training.design.weights)
    assert_array_equal(again.design.X, training.design.X)
    with pytest.warns(DataWarning, match="1 of 5 rows"):
        encoded = encoding.encode(table)
    assert encoded.index.equals(table.index)
    assert encoded.complete.tolist() == [True, True, False, True, True]
    assert_array_equal(encoded.design.X, training.design.X)


def test_later_rows_may_all_be_incomplete():
    encoding, _ = fit("y ~ poly(x, 2) * tree + (1 | tree)")
    with pytest.warns(DataWarning, match="Dropped 5"):
        assert encoding.encode_labelled(L.assign(tree=None)).design.X.shape == (0, 5)
    assert len(encoding.encode(L.iloc[:0]).design) == 0
    with pytest.raises(DataError, match="Every row has a missing value in 'x'"):
        fit("y ~ x", L.assign(x=None))


def test_generative_models_keep_missing_cells():
    encoding, _ = fit("y ~ 0 + tree + scale(x) + I(x > 1)", generative=True)
    with pytest.warns(DataWarning, match="2 of 2 rows"):
        encoded = encoding.encode({"x": [None, 2], "tree": ["elm", None]})
    assert encoded.complete.all()
    assert_array_equal(encoded.design.X, [[1, np.nan, np.nan], [np.nan, 0, 1]])
    for term in ("offset(x)", "(1 | tree)"):
        with pytest.raises(FormulaError, match="no offset or group"):
            fit(f"y ~ {term}", generative=True)


def test_coded_factors_take_one_column():
    encoding, training = fit("y ~ I(x > 1) + tree", coded=True)
    assert encoding.columns == ("I(x > 1)", "tree") and encoding.levels == {1: ("ash", "elm")}
    assert training.design.X.T.tolist() == [[0, 0, 1, 1, 1], [1, 0, 1, 0, 1]]
    with pytest.raises(FormulaError, match="'x:tree'"):
        fit("y ~ x * tree", coded=True)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, -1, 1, 1], "-1 in row 2"),
        ([1, np.nan, 1, 1, 1], "NaN in row 1"),
        ([1, np.inf, 1, 1, 1], "infinity in row 1"),
        ([0] * 5, "weight is zero"),
        ([1, 2], "5 rows and sample_weight has 2"),
        (np.ones((5, 2)), "not a vector"),
        (pd.Series([1, 2, 3, 4, 5], index=[4, 3, 2, 1, 0]), "index of sample_weight differs"),
        ("tree", "must hold numbers"),
        ("w", "no column 'w'"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(DataError, match=message):
        fit("y ~ x", sample_weight=weights)


def test_rows_of_no_weight_teach_nothing():
    table = L.assign(tree=["elm", "ash", "oak", "ash", "elm"], y=list("abcab"))
    with pytest.warns(DataWarning, match="'y' is 'c'"):
        encoding, training = fit("y ~ tree", table, "class", sample_weight=[2, 1, 0, 1, 3])
    assert encoding.columns == ("tree[T.elm]",) and encoding.classes.tolist() == ["a", "b"]
    assert training.index.tolist() == [0, 1, 3, 4] and training.dropped == 0


@pytest.mark.parametrize(
    ("formula", "x", "message"),
    [
        ("y ~ x", [0, 1, np.inf, 3, 4], "'x' contains infinity in row 2"),
        ("y ~ scale(x)", [0, 1, 1e200, 3, 4], "'x' contains a value too large .* row 2"),
        ("y ~ log(x)", [1, 0, 2, 3, 4], "infinity in row 1, where 'x' is 0"),
        ("y ~ I(sqrt(x) > 1)", [1, 2, 3, -1, 4], "NaN in row 3, where 'x' is -1"),
        ("y ~ x:abs(x)", [1, 1e100, 2, 3, 4], "too large .* row 1"),
        ("y ~ scale(x)", [0.1] * 5, "constant"),
        ("y ~ poly(x, 2)", [0, 1, 0, 1, 0], "only 2 distinct"),
        ("y ~ x", pd.date_range("2020", periods=5), "'x' holds dates"),
        ("y ~ x", pd.date_range("2020", periods=5).date, "'x' holds dates"),
        ("y ~ x", ["1.5", "2", "n/a", "3", "4"], "'x' is mostly numbers.* 'n/a' in row 2"),
        ("y ~ x", [1.5, 2, "?", 3, 4], r"'\?' in row 2"),
        ("y ~ x", [[1], [2], [3], [4], [5]], "holds a list"),
        ("y ~ x", np.arange(5) * 1j, "Complex"),
        ("y ~ log(tree)", range(5), "'tree' must hold numbers"),
        ("tree ~ x", range(5), "response 'tree' must hold numbers"),
        ("y ~ C(tree, Treatment('oak'))", range(5), "'oak' .* not among the levels"),
    ],
)
def test_bad_cells_are_named(formula, x, message):
    with pytest.raises(DataError, match=message):
        fit(formula, L.assign(x=x))


def test_numbers_with_a_word_can_be_declared_categories():
    table = L.assign(x=["0", "1", "2+", "1", "0"])
    assert fit("y ~ C(x)", table)[0].columns == ("C(x)[T.1]", "C(x)[T.2+]")
    assert fit("y ~ x", table.astype({"x": "category"}))[0].columns == ("x[T.1]", "x[T.2+]")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "int8[pyarrow]", "float16", object])
def test_integers_do_not_overflow(dtype):
    table = L.assign(x=(L.x * 30).astype(dtype))
    assert fit("y ~ I(-x**2)", table)[1].design.X[-1, 0] == -14400


CELLS = {
    "y": [1.0, 3, 2, 5, 4, 6, 7, 8],
    "x": [0, None, 2, 3, 4, 5, 6, 7],
    "g": ["b", "a", None, "a", "b", "a", "b", "a"],
    "flag": [True, False, True, None, False, True, True, False],
}
DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(CELLS),
        pd.DataFrame(CELLS, index=[0] * 8, dtype=object),
        pd.DataFrame(CELLS).convert_dtypes(),
        pd.DataFrame(CELLS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(CELLS).astype({"g": DICTIONARY}),
        pd.DataFrame(CELLS).assign(y=[Decimal(y) for y in CELLS["y"]]),
        pl.DataFrame(CELLS, strict=False),
        pl.DataFrame(CELLS, strict=False).cast({"g": pl.Categorical}),
        pa.table(CELLS),
    ],
)
def test_every_kind_of_table_gives_the_same_design(table):
    with pytest.warns(DataWarning, match="Dropped 3 of 8"):
        encoding, training = fit("y ~ .", table)
    assert encoding.columns == ("x", "g[T.b]", "flag")
    assert list(encoding.variables.values()) == [
        Variable("number"),
        Variable("category", ("a", "b")),
        Variable("boolean"),
    ]
    assert training.design.X.T.tolist() == [[0, 4, 5, 6, 7], [1, 1, 0, 1, 0], [1, 0, 1, 1, 0]]
    assert training.design.y.tolist() == [1, 4, 6, 7, 8]


def test_duplicate_names_matter_only_when_used():
    table = pd.concat([L, L.tree], axis="columns")
    assert fit("y ~ x", table)[0].columns == ("x",)
    with pytest.raises(DataError, match="2 columns are named 'tree'"):
        fit("y ~ .", table)


@pytest.mark.parametrize(
    ("formula", "row", "message"),
    [
        ("y ~ tree", {"tree": ["oak"]}, "'tree' has the level 'oak' in row 0"),
        ("y ~ tree", {"tree": ["Elm"]}, "Did you mean 'elm'"),
        ("y ~ I(tree == 'elm')", {"tree": ["Elm"]}, "level 'Elm'"),
        ("y ~ tree", {"tree": [1]}, "'tree' holds numbers"),
        ("y ~ C(x)", {"x": ["1"]}, "'x' holds text"),
        ("y ~ C(x)", {"x": [1.5]}, "level 1.5"),
        ("y ~ x", {"x": ["1"]}, "'x' must hold numbers"),
        ("y ~ x", {"X": [1]}, "no column 'x'"),
    ],
)
def test_prediction_refuses_what_training_did_not_see(formula, row, message):
    with pytest.raises(DataError, match=message):
        fit(formula)[0].encode(row)


def test_levels_are_matched_by_value_not_by_code():
    encoding, _ = fit("y ~ tree", L.assign(tree=pd.Categorical(L.tree, ["oak", "elm", "ash"])))
    assert encoding.columns == ("tree[T.ash]",)
    new = {"tree": pd.Categorical(["ash", "elm"], ["ash", "fir", "elm"])}
    assert encoding.encode(new).design.X.tolist() == [[1], [0]]


def test_large_integer_labels_stay_distinct():
    encoding, _ = fit("y ~ (1 | x)", L.assign(x=2**60 + L.x))
    assert reloaded(encoding).groups[0].levels == tuple(2**60 + x for x in range(5))


def test_doubtful_factors_warn():
    with pytest.warns(DataWarning, match="case or padding.*'Elm ', 'elm'"):
        fit("y ~ tree", L.assign(tree=["elm", "Elm ", "ash", "ash", "elm"]))
    with pytest.warns(DataWarning, match="case or padding"):
        fit("tree ~ x", L.assign(tree=["no", "No", "yes", "yes", "no"]), "class")
    with pytest.warns(DataWarning, match="'tree' has only one level"):
        assert fit("y ~ x + tree", L.assign(tree="elm"))[0].columns == ("x",)
    with pytest.warns(DataWarning, match="no row has it. Did you mean 'elm'"):
        fit("y ~ I(tree == 'Elm')")
    with pytest.warns(DataWarning, match="numbers stored as text"):
        fit("y ~ x", pd.DataFrame({"y": range(24), "x": [str(n % 12) for n in range(24)]}))


@pytest.mark.parametrize(("rows", "levels"), [(100, 100), (9000, 3000)])
def test_id_columns_are_refused(rows, levels):
    table = pd.DataFrame({"y": range(rows), "id": [f"p{n % levels}" for n in range(rows)]})
    with pytest.raises(LimitError, match=r"'id'.*ID column"):
        fit("y ~ id", table)
    with pytest.raises(LimitError, match=r"'id'.*ID column"):
        fit("id ~ y", table, "class")


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([False, True], bool),
        ([False, True], "boolean"),
        ([-1, 1], "int8"),
        ([1, 2], "Int64"),
        ([0.0, 1.0], float),
        (["no", "yes"], "str"),
        (["1", "2"], object),
        (["low", "high"], pd.CategoricalDtype(["low", "mid", "high"])),
        ([0.5, 1.5], "category"),
    ],
)
def test_classes_keep_their_type_and_order(labels, dtype):
    codes = [1, 0, 0, 1, 1]
    table = L.assign(y=pd.Series([labels[code] for code in codes], dtype=dtype))
    encoding, training = fit("y ~ x", table, "class")
    assert training.design.y.tolist() == codes
    for copy in (encoding, reloaded(encoding), pickle.loads(pickle.dumps(encoding))):
        assert repr(copy.classes.tolist()) == repr(labels)
        assert copy.classes.dtype == encoding.classes.dtype and copy == encoding


def test_degenerate_responses():
    with pytest.raises(DataError, match="'y' has only 1 class"):
        fit("y ~ x", L.assign(y="a"), "class")
    with pytest.raises(DataError, match="Unknown label type: continuous"):
        fit("y ~ x", L.assign(y=L.y / 2), "class")
    with pytest.raises(DataError, match="only 1 sample"):
        fit("y ~ x", L.iloc[:1])


def test_a_comparison_is_a_boolean_response():
    encoding, training = fit("I(y > 2) ~ x", response="class")
    assert encoding.classes.dtype == bool and training.design.y.tolist() == [0, 1, 0, 1, 1]


def test_ordered_responses_need_an_order():
    order = ["low", "mid", "high"]
    text = L.assign(y=["mid", "low", "high", "low", "mid"])
    for table in (text, text.astype({"y": "category"})):
        with pytest.raises(DataError, match="ordered=True"):
            fit("y ~ x", table, "ordered")
    for formula, table in [
        ("y ~ x", text.assign(y=pd.Categorical(text.y, order))),
        (f"C(y, levels={order}) ~ x", text),
    ]:
        encoding, training = fit(formula, table, "ordered")
        assert encoding.classes.tolist() == order
        assert training.design.y.tolist() == [1, 0, 2, 0, 1]


def test_a_y_beside_a_formula_must_agree():
    encoding, _ = fit("log(y) ~ x", y=np.log(L.y))
    assert_allclose(encoding.encode_labelled(L, np.log(L.y)).design.y, np.log(L.y))
    with pytest.raises(DataError, match=r"y has 9\.0 in row 4"):
        encoding.encode_labelled(L, [*np.log(L.y[:4]), 9])
    with pytest.raises(DataError, match="leave y out"):
        fit("tree ~ x", response="class", y=L.tree.to_numpy()[[1, 0, 2, 3, 4]])


def test_a_first_batch_keeps_what_was_declared():
    table = L.assign(tree=pd.Categorical(L.tree, ["ash", "elm", "oak"]))
    encoding, training = fit("y ~ tree", table[:1], "class", partial=True, classes=(5, 3, 1))
    assert encoding.classes.tolist() == [1, 3, 5]
    assert training.design.X.tolist() == [[1, 0]]
    with pytest.raises(DataError, match="class 2 in row 2"):
        encoding.encode_labelled(table)


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "poly(x, 2)", "bs(x)", "cr(x, df=3)"])
def test_a_first_batch_cannot_fix_a_transform(term):
    with pytest.raises(FormulaError, match=term[:2] + ".* learns from all the rows"):
        fit(f"y ~ {term}", partial=True)


def test_a_first_batch_takes_transforms_with_given_constants():
    formula = "y ~ scale(x, 2, 4) + poly(x, 2, raw=True) + bs(x, lower_bound=0, upper_bound=4)"
    encoding, _ = fit(formula, L[:1], partial=True)
    assert_array_equal(encoding.encode(L).design.X, fit(formula)[1].design.X)


@pytest.mark.parametrize("key", ["states", "levels", "groups", "variables", "columns"])
def test_a_damaged_encoding_is_refused(key):
    state = fit("y ~ scale(x) + tree + (1 | x)")[0].to_json()
    state[key].clear()
    with pytest.raises(StorageError, match="damaged"):
        encoding_from_json(state)


CELL = st.sampled_from([None, np.nan, np.inf, 1e300, 10**400, True, 0, 1, -2.5, "a", "b", "1", ""])
COLUMN = st.lists(CELL, min_size=1, max_size=3).flatmap(
    lambda cells: st.lists(st.sampled_from(cells), min_size=5, max_size=5)
)
REFUSALS = {
    DataError: [
        "infinity|too large to square|a huge integer|contains NaN",
        "has the text|is text with no order",
        "Every row has a missing value|only 1 sample",
        "has only one level|has only 1 class|Unknown label type: continuous",
        "cannot be computed: (it needs a range|the values are constant)",
    ],
    FormulaError: ["takes each categorical column on its own"],
}


@pytest.mark.filterwarnings("ignore::bayeslin.errors.DataWarning")
@settings(max_examples=500, deadline=None, derandomize=True)
@given(
    st.fixed_dictionaries({"y": COLUMN | st.just([0, 1, 0, 1, 1]), "a": COLUMN, "b": COLUMN}),
    st.sampled_from([None, "y ~ a * b", "y ~ C(a) + scale(b)", "y ~ (a | b)", "y ~ bs(a, df=4)"]),
    st.sampled_from(["number", "class", "ordered"]),
    st.sampled_from([object, "category", None]),
    st.booleans(),
)
def test_any_table_gives_a_finite_design_or_our_error(cells, formula, response, dtype, coded):
    table = pd.DataFrame(cells, dtype=object)
    if not (table == 10**400).any(axis=None):
        table = table.astype(dtype) if dtype else table.infer_objects()
    X = table if formula else table[["a", "b"]]
    with or_refused(REFUSALS):
        encoding, training = fit(formula, X, response, None if formula else table.y, coded=coded)
        assert np.isfinite(training.design.X).all() and np.isfinite(training.design.y).all()
        again = reloaded(encoding).encode(X.loc[training.index])
        assert_array_equal(again.design.X, training.design.X)
