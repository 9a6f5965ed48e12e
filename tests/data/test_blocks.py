"""Bases, independent group effects and the formulas of other parameters, as blocks of a design."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayeslin.data import partitioned
from bayeslin.data.basis import BASES, Basis
from bayeslin.data.partitions.batches import Batches
from bayeslin.data.schema import BlockSchema, Recipe
from bayeslin.data.survey import encoding_from_json, learn
from bayeslin.errors import DataError, FormulaError

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {name: RNG.uniform(1, 9, 60) for name in ("y", "x", "z", "body mass")}
    | {"g": list("abc") * 20, "h": list("uv") * 30, "w": RNG.integers(1, 4, 60)}
)


@pytest.fixture(autouse=True)
def bases():
    class Hinges(Basis):
        name, unpenalised = "bends", ("{x}",)

        def learn(self, x, weights, k=2):
            if k < 1:
                raise ValueError("k must be positive")
            return {"knots": np.average(x, weights=weights) + np.arange(k)}

        def columns(self, x, state):
            return np.maximum(x[:, None] - state["knots"], 0)

    class Waves(Basis):
        name = "ripples"

        def columns(self, x, state):
            return {"sin": np.sin(x), "cos": np.cos(x)}

    yield
    del BASES[Hinges.name], BASES[Waves.name]


def fit(formula, table=TABLE, sample_weight=None, **options):
    encoding, training = learn(Recipe(formula, "number", **options), table, None, sample_weight)
    return encoding, training.design


def hinges(x):
    return np.maximum(x.to_numpy()[:, None] - x.mean() - [0, 1], 0)


def test_a_basis_gives_a_block_and_its_unpenalised_terms():
    encoding, rows = fit("y ~ bends(log(x)) + ripples(`body mass`) + z")
    assert encoding.columns == ("z", "log(x)") and not encoding.groups
    assert encoding.blocks == (
        BlockSchema("bends", "bends(log(x))", ("1", "2")),
        BlockSchema("ripples", "ripples(`body mass`)", ("sin", "cos")),
    )
    assert_allclose(rows.blocks[0].values, hinges(np.log(TABLE.x)), atol=1e-14)
    assert_allclose(rows.blocks[1].values[:, 1], np.cos(TABLE["body mass"]))
    assert rows.blocks[0].codes is None


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("x + bends(x)", ["x"]),
        ("bends(x, by=h)", ["h[T.v]", "x:h[u]", "x:h[v]"]),
        ("h + bends(x, by=h)", ["h[T.v]", "x:h[u]", "x:h[v]"]),
        ("bends(x) + bends(x, by=h)", ["x", "h[T.v]", "x:h[T.v]"]),
        ("bends(x, by=h) + (1 | h)", ["x:h[u]", "x:h[v]"]),
        ("bends(x, by=z)", ["z", "x:z"]),
        ("scale(z) + bends(x, by=z)", ["scale(z)", "x:z"]),
    ],
)
def test_unpenalised_terms_are_never_repeated(terms, columns):
    assert list(fit(f"y ~ {terms}")[0].columns) == columns


def test_by_splits_on_a_factor_and_multiplies_by_a_number():
    encoding, rows = fit("y ~ bends(x, by=h) + bends(x, by=z) + ripples(x, by=C(w))")
    labels = [block.label for block in encoding.blocks]
    assert labels[:3] == ["bends(x, by=h)[u]", "bends(x, by=h)[v]", "bends(x, by=z)"]
    assert labels[3:] == [f"ripples(x, by=C(w))[{level}]" for level in (1, 2, 3)]
    for block, by in zip(rows.blocks, [TABLE.h == "u", TABLE.h == "v", TABLE.z], strict=False):
        assert_allclose(block.values, hinges(TABLE.x) * by.to_numpy()[:, None], atol=1e-13)


def test_a_basis_learns_weights_as_repeated_rows():
    weighted = fit("y ~ bends(x)", sample_weight="w")[1]
    repeated = fit("y ~ bends(x)", TABLE.loc[TABLE.index.repeat(TABLE.w)])[0]
    assert_allclose(weighted.blocks[0].values, repeated.encode(TABLE).design.blocks[0].values)


def test_blocks_are_replayed_after_saving():
    encoding, rows = fit("y ~ bends(scale(x), k=3, by=g); sigma ~ h + ripples(z) + (x || g)")
    saved = encoding_from_json(json.loads(json.dumps(encoding.to_json())))
    for copy in (saved, pickle.loads(pickle.dumps(encoding))):
        assert copy.blocks == encoding.blocks
        new = copy.encode(TABLE.drop(columns="y")[5:7]).design
        for ours, theirs in zip(new.blocks, rows[5:7].blocks, strict=True):
            assert_array_equal(ours.values, theirs.values)
        none = copy.encode(TABLE[:0]).design
        assert [b.values.shape for b in none.blocks] == [(0, len(b.effects)) for b in copy.blocks]


def test_a_parameter_has_its_own_blocks():
    encoding, rows = fit("y ~ x + (1 | h); sigma ~ h + bends(z) + (1 | g); nu ~ 0 + (1 | g);")
    assert encoding.columns == ("x",) and set(encoding.variables) == {"x", "z", "g", "h"}
    assert [(each.kind, each.label, each.parameter) for each in encoding.blocks] == [
        ("group", "h", None),
        ("fixed", "sigma", "sigma"),
        ("group", "g", "sigma"),
        ("bends", "bends(z)", "sigma"),
        ("group", "g", "nu"),
    ]
    assert encoding.blocks[1].effects == ("Intercept", "h[T.v]", "z")
    assert_array_equal(rows.blocks[1].values.T, [np.ones(60), TABLE.h == "v", TABLE.z])


def test_partitions_stream_a_parameters_columns_and_refuse_a_basis():
    def streamed(formula):
        source = Batches(lambda: iter([TABLE[:1], TABLE[1:]]))

        def first_pass(encoding):
            return partitioned.read(encoding, source, lambda r: r.blocks[0].values.sum(0), np.add)

        return partitioned.learn(Recipe(formula, "number"), source, first_pass)

    formula = "y ~ x; sigma ~ g + scale(z)"
    assert_allclose(streamed(formula)[2], fit(formula)[1].blocks[0].values.sum(0), atol=1e-12)
    with pytest.raises(FormulaError, match=r"'ripples\(x\)' needs all the rows in memory"):
        streamed("y ~ 1; sigma ~ ripples(x)")
    with pytest.raises(FormulaError, match="all the rows at once"):
        fit("y ~ bends(x)", partial=True)


@pytest.mark.parametrize(
    ("term", "effects"),
    [
        ("(h || g)", ["Intercept", "h[T.v]"]),
        ("(0 + h || g)", ["h[u]", "h[v]"]),
        ("(g || w)", ["Intercept", "g[T.b]", "g[T.c]"]),
        ("(x * h || g)", ["Intercept", "x", "h[T.v]", "x:h[T.v]"]),
        ("(poly(x, 2) || g)", ["Intercept", "poly(x, 2)[1]", "poly(x, 2)[2]"]),
    ],
)
def test_independent_effects_are_the_correlated_ones_set_apart(term, effects):
    encoding, rows = fit(f"y ~ {term}")
    assert [block.effects for block in encoding.blocks] == [(name,) for name in effects]
    together = fit(f"y ~ {term}".replace("||", "|"))[1].blocks[0]
    assert_array_equal(np.hstack([block.values for block in rows.blocks]), together.values)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ bends(x):g", FormulaError, "by=g"),
        ("y ~ bends(x) * z", FormulaError, "on its own"),
        ("y ~ (bends(x) | g)", FormulaError, "group term"),
        ("y ~ log(bends(x))", FormulaError, "inside another call"),
        ("y ~ bends(poly(x, 2))", FormulaError, "inside another call"),
        ("y ~ bends(x, by=bends(z))", FormulaError, "inside another call"),
        ("bends(y) ~ x", FormulaError, "one response"),
        ("y ~ bends(x, z)", FormulaError, "one column"),
        ("y ~ bends(x, bs='cr')", FormulaError, "no option 'bs'. It takes 'k', 'by'"),
        ("y ~ bends(x, k=0)", DataError, "k must be positive"),
        ("y ~ bends(g)", DataError, "'g' must hold numbers"),
        ("y ~ bends(x, by=gg)", DataError, "Did you mean 'g'"),
        ("y ~ x; z", FormulaError, "After ';'"),
        ("y ~ x; log(sigma) ~ z", FormulaError, "After ';'"),
        ("y ~ x; sigma ~", FormulaError, "nothing after"),
        ("y ~ x; sigma ~ z; sigma ~ x", FormulaError, "two formulas"),
        ("y ~ x; sigma ~ offset(z)", FormulaError, "response's formula"),
        ("y ~ x; sigma ~ y", FormulaError, "among the predictors"),
    ],
)
def test_mistakes_are_explained(formula, error, message):
    with pytest.raises(error, match=message):
        fit(formula)


@pytest.mark.parametrize("formula", ["h ~ bends(x)", "h ~ x; sigma ~ z"])
def test_generative_models_take_no_blocks(formula):
    with pytest.raises(FormulaError, match="within each class"):
        learn(Recipe(formula, "class", generative=True), TABLE)


@pytest.mark.parametrize(
    ("term", "name", "level"),
    [("g", "g", "a"), ("x:g + C(g, Treatment('c'))", "g", "c"), ("C(w, levels=[3, 1, 2])", "w", 3)],
)
def test_the_reference_level(term, name, level):
    assert fit(f"y ~ {term}")[0].reference(name) == level
