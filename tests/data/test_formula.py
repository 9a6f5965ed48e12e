"""What formulas mean, against formulaic's own model matrices, and what they may not hold."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayeslin.data.schema import Recipe
from bayeslin.data.survey import encoding_from_json, learn
from bayeslin.errors import DataError, FormulaError, LimitError, OptionError
from tests.refusals import or_refused

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.random(60) + 1,
        "x": rng.random(60) + 0.1,
        "z": rng.random(60) + 0.1,
        "g": rng.choice(list("abc"), 60),
        "h": rng.choice(list("uv"), 60),
        "k": rng.integers(1, 4, 60),
        "flag": rng.random(60) > 0.5,
    }
)


def fit(formula, table=TABLE, sample_weight=None, **options):
    return learn(Recipe(formula, "number", **options), table, sample_weight=sample_weight)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ .",
        "y ~ . - g - 1",
        "y ~ .^2",
        "y ~ x * g * h",
        "y ~ g:h + x",
        "y ~ 0 + g:h + x:g",
        "y ~ -1 + h + g",
        "y ~ (x + z + g + h)**3",
        "y ~ g/x + h + z %in% h",
        "log(y) ~ scale(x) + center(z):g + scale(log(k), ddof=0)",
        "y ~ poly(x, 3) * h + poly(z, 2, raw=True)",
        "y ~ bs(x, df=6):h + bs(z, knots=[0.5], degree=2)",
        "y ~ cr(x, df=4) + cr(z, df=3, constraints='center')",
        "y ~ C(k) * flag + C(g, Treatment('b')) + C(h, levels=['v', 'u'])",
        "y ~ C(g, Sum) * C(k, contr.sum) + C(h, contr.treatment(base='v'))",
        "y ~ I(x**2 / 10 - z) + {x % 0.3} + np.log1p(z) + abs(x - 1) + Q('k')",
        "y ~ I((x > 0.5) & (z <= 0.7)) + I(g == 'a') + C(x > 0.4) + np.sin(np.pi * x)",
    ],
)
def test_design_equals_formulaics_in_training_and_on_replay(formula):
    expected = formulaic.model_matrix(formula, TABLE)
    X = expected.rhs.drop(columns="Intercept", errors="ignore")
    encoding, training = fit(formula)
    assert encoding.columns == tuple(X.columns)
    assert encoding.intercept == ("Intercept" in expected.rhs)
    assert_allclose(training.design.X, X.to_numpy(float), atol=1e-12)
    assert_allclose(training.design.y, expected.lhs.iloc[:, 0])
    for term, columns in expected.rhs.model_spec.term_indices.items():
        if term != "1":
            assert encoding.terms[str(term)] == tuple(c - encoding.intercept for c in columns)
    replayed = encoding_from_json(encoding.to_json()).encode(TABLE.iloc[[7], :0:-1])
    assert_allclose(replayed.design.X, X.to_numpy(float)[[7]], atol=1e-12)


@pytest.mark.parametrize(
    "term",
    ["scale(x)", "center(x)", "poly(x, 3)", "bs(x, df=7)", "cr(x, df=4, constraints='center')"],
)
def test_a_weight_equals_repetition(term):
    weights = np.arange(60) % 4
    repeated = formulaic.model_matrix(f"0 + {term}", TABLE.loc[TABLE.index.repeat(weights)].copy())
    design = fit(f"y ~ {term}", sample_weight=weights)[1].design
    assert_allclose(design.X.repeat(design.weights.astype(int), axis=0), repeated, atol=1e-12)


@pytest.mark.parametrize(
    "term",
    [
        "I(__import__('pathlib').Path({path!r}).touch())",
        "open({path!r}, 'w')",
        "np.save({path!r}, x)",
        "x.to_csv({path!r})",
        "scale(x, center=open({path!r}, 'w'))",
        "C(g, open({path!r}, 'w'))",
        "(open({path!r}, 'w') | g)",
        "offset(open({path!r}, 'w'))",
        "I(x.__class__)",
        "I([a for a in x])",
        "I((lambda: x)())",
        "I(x[0])",
        "I(x + 'a' * 10**10)",
        "I(f'{{x}}')",
        "I(x << 10)",
        "log(x, out=z)",
        "poly(x, 100000)",
        "bs(x, df=10**9)",
        "bs(x, df=1000000)",
        "scale(x, _state={{}})",
    ],
)
def test_only_listed_expressions_pass_even_from_a_saved_fit(term, tmp_path):
    formula = "y ~ " + term.format(path=str(tmp_path / "made"))
    with pytest.raises(FormulaError, match="not allowed"):
        fit(formula)
    state = fit("y ~ x")[0].to_json()
    state["recipe"]["formula"] = formula
    with pytest.raises(FormulaError, match="not allowed"):
        encoding_from_json(state)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ z + x**2", r"I\(x\*\*2\)"),
        ("y ~ I(x^2)", r"powers with \*\*"),
        ("y ~ x|log(g)", "group term"),
        ("y ~ x:(1|g)", "group term"),
        ("y ~ (1|g) + (x|g)", "two group terms"),
        ("y + z ~ x", "one response"),
        ("y ~ cbind(x, z)", "before the"),
        ("x + z", "needs a response"),
        ("~ x", "needs a response"),
        ("y ~", "nothing after"),
        ("y ~ x + log(y)", "'y' is also among the predictors"),
        ("y ~ x z", "malformed"),
        ("y ~ x +", "malformed"),
        ("y ~ (x + z", "brackets"),
        ("y ~ 2*x", "inside I"),
        ("y ~ x - offset(z)", "offset"),
        ("y ~ x * offset(z)", "offset"),
        ("y ~ logg(x)", "Did you mean 'log'"),
        ("y ~ factor(k)", r"Use C\(\)"),
        ("y ~ log(poly(x, 2))", "inside another call"),
        ("y ~ I(x > 1 & z < 2)", "brackets"),
        ("C(k) ~ x", "needs numbers"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(FormulaError, match=message):
        fit(formula)


@pytest.mark.parametrize("formula", ["y ~ Flag", "y ~ . - flagg", "y ~ (1 | flags)"])
def test_an_unknown_column_gets_a_suggestion(formula):
    with pytest.raises(DataError, match="Did you mean 'flag'"):
        fit(formula)


NAMES = [f"v{number}" for number in range(40)]


@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ ({'+'.join(NAMES)})**10",
        f"y ~ {'*'.join(NAMES)}",
        "y ~ .:.:.:.:.:.",
        "y ~ " + "+".join(":".join(f"C({n} > 0.5)" for n in NAMES[k : k + 6]) for k in range(30)),
        "y ~ " + ":".join(f"C({name})" for name in NAMES[:20]),
        "y ~ " + ":".join(f"poly({name}, 10)" for name in NAMES[:8]),
        "y ~ " + "v0 + " * 30_000 + "v1",
        f"y ~ I({'-' * 500}v0)",
    ],
    ids=lambda formula: formula[:20],
)
def test_expansion_is_limited(formula):
    wide = pd.DataFrame(np.random.default_rng(1).random((20, 41)), columns=["y", *NAMES])
    with pytest.raises(LimitError):
        fit(formula, wide)


def test_huge_powers_are_floats_that_overflow():
    with pytest.raises(DataError, match="infinity"):
        fit("y ~ I(x + 9**9**9**9)")
    assert fit("y ~ (x + z)**999999999")[0].columns == ("x", "z", "x:z")


def test_memory_is_checked_before_allocating(monkeypatch):
    monkeypatch.setattr("bayeslin.limits.memory_budget", lambda: 10**8)
    rows = np.arange(30_000)
    with pytest.raises(LimitError, match="ID column"):
        fit("y ~ C(a)", pd.DataFrame({"y": rows, "a": rows % 1500}))


@pytest.mark.parametrize(
    "name",
    ["C", "I", "scale", "log", "np", "class", "身高", "Sepal.Length", "µ", "_0", "f1", "Sum"],
)
def test_any_word_can_name_a_column(name):
    table = TABLE.rename(columns={"x": name})
    encoding, training = fit(f"y ~ {name} + log({name}) + I({name} * z) + C(h)", table)
    assert encoding.columns[:2] == (name, f"log({name})")
    assert_allclose(training.design.X[:, :3].T, [TABLE.x, np.log(TABLE.x), TABLE.x * TABLE.z])


@pytest.mark.parametrize("name", ["body mass", "a~b|c", "it's (kg", "<script>", 3, "log(z)"])
def test_back_quotes_hold_any_other_name(name):
    table = TABLE.rename(columns={"x": name})
    encoding, training = fit(f"y ~ `{name}` + sqrt(`{name}`)", table)
    assert encoding.columns == (str(name), f"sqrt(`{name}`)")
    assert_allclose(training.design.X.T, [TABLE.x, np.sqrt(TABLE.x)])
    assert_array_equal(encoding.encode(table).design.X, training.design.X)


def test_a_name_with_a_back_quote_is_reached_by_dot_and_q():
    table = TABLE[["y", "x"]].rename(columns={"x": "a`b"})
    for formula in ("y ~ .", "y ~ Q('a`b')"):
        assert_array_equal(fit(formula, table)[1].design.X[:, 0], TABLE.x)


def test_dot_leaves_out_weights_trials_and_groups():
    encoding, training = fit("y ~ . + (1 | g)", sample_weight="z", extras={"trials": "k"})
    assert encoding.columns == ("x", "h[T.v]", "flag")
    assert_array_equal(training.design.weights, TABLE.z)
    assert_array_equal(encoding.encode(TABLE).design.extras["trials"], TABLE.k)


def test_offsets_are_summed_and_replayed():
    encoding, training = fit("y ~ offset(log(z)) + x + offset(k)")
    assert encoding.columns == ("x",) and encoding.has_offset
    assert_allclose(training.design.offset, np.log(TABLE.z) + TABLE.k)
    assert_allclose(encoding.encode({"x": [0], "z": [np.e], "k": [2]}).design.offset, [3])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("(1 | g)", [("g", ("Intercept",))]),
        ("(x | g)", [("g", ("Intercept", "x"))]),
        ("(0 + x | g) + (1 | k)", [("g", ("x",)), ("k", ("Intercept",))]),
        ("(1 + x || g)", [("g", ("Intercept",)), ("g", ("x",))]),
        ("(h | g:k)", [("g:k", ("Intercept", "h[T.v]"))]),
        ("(1 | g/h)", [("g", ("Intercept",)), ("g:h", ("Intercept",))]),
    ],
)
def test_group_terms(term, expected):
    encoding, training = fit(f"y ~ {term} + z")
    assert encoding.columns == ("z",) and encoding.intercept
    assert [(group.label, group.effects) for group in encoding.groups] == expected
    effects = {"Intercept": np.ones(60), "x": TABLE.x, "h[T.v]": TABLE.h == "v"}
    for group, rows in zip(encoding.groups, training.design.blocks, strict=True):
        assert_array_equal(rows.codes, TABLE.groupby(group.label.split(":")).ngroup())
        assert_array_equal(rows.values.T, [effects[name] for name in group.effects])


def test_new_groups_count_on_past_the_known_ones():
    encoding, _ = fit("y ~ (1 | g)")
    codes = encoding.encode({"g": ["new", "c", "other", "new"]}).design.blocks[0].codes
    assert codes.tolist() == [3, 2, 4, 3]
    with pytest.raises(DataError, match="'g' holds numbers"):
        encoding.encode({"g": [1]})


def test_groups_have_no_level_limit():
    table = pd.DataFrame({"y": np.arange(6000), "id": np.arange(6000) // 2})
    assert fit("y ~ (1 | id)", table)[0].groups[0].levels == tuple(range(3000))


@pytest.mark.parametrize(
    "response", ["y", "log(y)", "np.log2(y)", "log10(y)", "log1p(y)", "sqrt(y)"]
)
def test_responses_invert(response):
    encoding, training = fit(f"{response} ~ x")
    assert encoding.response == response
    assert_allclose(encoding.invert_response(training.design.y), TABLE.y)


def test_other_responses_do_not_invert():
    with pytest.raises(OptionError, match="no known inverse"):
        fit("log(y + 1) ~ x")[0].invert_response(np.ones(1))


def test_a_spline_refuses_to_extrapolate_unless_asked():
    with pytest.raises(DataError, match="5 is outside"):
        fit("y ~ bs(x, df=4)")[0].encode({"x": [5]})
    formula = "y ~ bs(x, df=4, extrapolation='extend')"
    spec = formulaic.model_matrix(formula, TABLE).rhs.model_spec
    expected = spec.get_model_matrix(pd.DataFrame({"x": [5.0]})).iloc[:, 1:]
    assert_allclose(fit(formula)[0].encode({"x": [5]}).design.X, expected)


PIECES = [*"xzgk.012+-*/:^|(),`'~", "log(", "C(", "I(", "offset(", "poly(", "==", "(1|g)", "%in%"]
REFUSALS = {
    DataError: ["The data have no column"],
    FormulaError: [
        "is not allowed (there|in a formula)",
        "is never closed|do not pair up|is malformed",
        "needs a response|has nothing after",
        "is not a term|belongs in a group term|factors to absorb",
    ],
}


@pytest.mark.filterwarnings("ignore::bayeslin.errors.DataWarning")
@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_any_text_gives_a_finite_design_or_our_error(pieces):
    with or_refused(REFUSALS):
        assert np.isfinite(fit("y ~ " + " ".join(pieces))[1].design.X).all()
