"""Dask collections and batches against the same rows in memory."""

import pickle
import subprocess
import sys
from operator import add

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import r2_score

import bayeslin as bl
from bayeslin.data.partitioned import PartitionedRows
from bayeslin.data.partitions import batches, dask_source
from bayeslin.data.partitions.batches import Batches
from bayeslin.data.partitions.source import merge_tree
from bayeslin.errors import DataError, DataWarning, FormulaError, LimitError, OptionError
from tests.models import CASES, each
from tests.scale.common import as_batches, as_dask, assert_same, awkward, split

MODELS = ("linear", "logistic", "softmax", "gda-shared", "gda-class", "fisher", "naive-bayes")
PARTITIONED = {name: CASES[name] for name in MODELS}
LINEAR, LOGISTIC, BAYES = CASES["linear"], CASES["logistic"], CASES["naive-bayes"]
both = pytest.mark.parametrize("wrap", [as_dask, as_batches])


def counted(table, reads):
    """A Dask frame that notes each read of a part."""
    parts = split(table)
    return dd.from_map(lambda at: reads.append(at) or parts[at], range(len(parts)), meta=table[:0])


@both
@each(PARTITIONED)
def test_the_map_agrees(case, wrap):
    table = awkward(case)
    ours, theirs = (
        case.make(method="map", prior="weak").fit(X, sample_weight="trials")
        for X in (wrap(table), table)
    )
    assert_same(ours, theirs)
    assert ours.score(wrap(table)) == pytest.approx(theirs.score(table))


@both
@pytest.mark.parametrize(
    ("name", "method"),
    [*((name, "sample") for name in MODELS), ("logistic", "laplace"), ("softmax", "laplace")],
)
def test_the_posterior_agrees(name, method, wrap):
    case, table = CASES[name], awkward(CASES[name])
    # The last level has one class alone, a skew that only HMC's many passes would follow.
    formula = "y ~ u + v" if name in ("logistic", "softmax") else None
    ours = case.make(formula, method=method, random_state=1).fit(wrap(table)).summary()
    theirs = case.make(formula, method=method).fit(table).summary()
    error = theirs["sd"] * np.sqrt(2 / theirs.get("ess_bulk", 4000))
    assert ((ours["estimate"] - theirs["estimate"]).abs() <= 4.5 * error).all()


def test_hmc_runs_on_batches():
    table, model = LOGISTIC.data(400), LOGISTIC.make(engine="hmc")
    ours = model.fit(as_batches(table, [0, 150, 400])).summary()
    theirs = LOGISTIC.make(random_state=1).fit(table).summary()
    error = theirs["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / theirs["ess_bulk"])
    assert ((ours["estimate"] - theirs["estimate"]).abs() < 4 * error).all()


def test_parquet_files_give_the_mle(tmp_path):
    table = LOGISTIC.data(400).assign(y=lambda table: (table["y"] == "yes").astype(int))
    for number, part in enumerate(split(table)):
        part.to_parquet(tmp_path / f"{number}.parquet", index=False)
    files = dd.read_parquet(tmp_path)
    for formula, arguments in (
        ("y ~ u + v + tree", [files]),
        ("y ~ v", [files, files["y"], files["trials"] * 0 + 1]),
        (None, [files[["u"]], files["y"]]),
    ):
        model = bl.LogisticRegression(formula, method="map").fit(*arguments)
        theirs = smf.logit(formula or "y ~ u", table).fit(disp=False, tol=1e-12).params
        np.testing.assert_allclose(model.summary()["estimate"][theirs.index], theirs, rtol=1e-8)


@each(PARTITIONED)
@pytest.mark.parametrize("kind", ["frame", "array", "unknown chunks", "mixed"])
def test_without_a_formula(case, kind):
    table = awkward(case)
    table.loc[::7, "trials"] = 0
    frame, columns = as_dask(table), ["u", "v"]
    given = {
        "frame": lambda: (frame[columns], frame["y"], frame["trials"]),
        "mixed": lambda: (frame[columns], frame["y"], frame["trials"].values),
        "unknown chunks": lambda: (frame[columns].values, frame["y"], frame["trials"].values),
        "array": lambda: (
            da.from_array(table[columns].to_numpy(), ((1, 0, 399), 1)),
            da.from_array(table["y"].to_numpy(), 150),
            table["trials"].to_numpy(),
        ),
    }[kind]()
    X = table[columns] if isinstance(given[0], dd.DataFrame) else table[columns].to_numpy()
    ours = case.estimator(method="map").fit(*given)
    theirs = case.estimator(method="map").fit(X, table["y"], table["trials"])
    assert_same(ours, theirs)
    assert ours.score(*given) == pytest.approx(theirs.score(X, table["y"], table["trials"]))


@both
@pytest.mark.parametrize(
    "formula",
    [
        "scale(y) ~ center(u) * tree + scale(log(v + 99), center=1)",
        "y ~ scale(center(u) ** 2) + C(scale(v) > 0) + I(tree == 'yew') + C(trials, Sum)",
        "y ~ poly(v, 2, raw=True) + C(tree, levels=['yew', 'oak', 'elm', 'ash'])",
        "y ~ . - site",
    ],
)
def test_levels_and_scales_are_learnt_from_all_parts(formula, wrap):
    table = awkward(LINEAR, offset=1e3)
    ours, theirs = (
        LINEAR.make(formula, method="map").fit(X, sample_weight=weights)
        for X, weights in ((wrap(table.assign(w=table["trials"])), "w"), (table, table["trials"]))
    )
    assert_same(ours, theirs)


def test_categories_that_differ_between_parts_are_united():
    table = awkward(BAYES)
    ours = BAYES.make().fit(as_dask(table).astype({"tree": "category", "y": "category"}))
    assert_same(ours, BAYES.make().fit(table), 1e-6)


@both
def test_dropped_rows_warn_once_and_bring_no_level(wrap):
    table = LINEAR.data(400)
    table.loc[[0, 100, 399], ["u", "tree"]] = np.nan, "yew"
    fits = []
    for X in (wrap(table), table):
        with pytest.warns(DataWarning, match="Dropped 3 of 400 rows.*'u'") as caught:
            fits.append(LINEAR.make(method="map").fit(X))
        assert len(caught) == 1
    assert_same(*fits)


def test_passes(monkeypatch):
    monkeypatch.setattr(dask_source, "KEPT_BYTES", 0)
    reads, parts = [], len(split(LINEAR.data(400)))
    LINEAR.make("y ~ u + v").fit(counted(LINEAR.data(400), reads))
    assert len(reads) == parts
    reads.clear()
    with pytest.raises(OptionError, match="in memory"):
        LOGISTIC.make("y ~ u + v", engine="nuts").fit(counted(LOGISTIC.data(400), reads))
    assert len(reads) == 2 * parts


def test_rows_neither_travel_nor_get_saved(monkeypatch, tmp_path):
    sizes, reduce = [], PartitionedRows.reduce

    def measuring(self, *functions):
        sizes.append(len(cloudpickle.dumps(functions)))
        return reduce(self, *functions)

    monkeypatch.setattr(PartitionedRows, "reduce", measuring)
    table = LOGISTIC.data(20_000)
    X = dd.from_pandas(table, npartitions=3)
    model = LOGISTIC.make(method="map").fit(X)
    with pytest.raises(bl.SeparationError):
        LOGISTIC.make("y ~ u", method="map").fit(X.assign(y=X["u"] > 0))
    model.save(tmp_path / "fit.nc")
    assert max(*sizes, len(pickle.dumps(model))) < 20_000
    for copy in (pickle.loads(pickle.dumps(model)), bl.load(tmp_path / "fit.nc")):
        assert_same(copy, model)


def test_scheduling_does_not_change_a_digit():
    X, fits = as_dask(LOGISTIC.data(400)), []
    for options in ({"scheduler": "sync"}, {"num_workers": 4}):
        with dask.config.set(options):
            fits.append(LOGISTIC.make(method="map").fit(X).coef_)
    np.testing.assert_array_equal(*fits)
    assert merge_tree("abcde", lambda *pair: f"({add(*pair)})") == "(((ab)(cd))e)"


@each({name: CASES[name] for name in ("linear", "softmax", "naive-bayes")})
@pytest.mark.parametrize("arrays", [False, True])
def test_predictions_are_lazy_and_equal(case, arrays):
    table, reads = case.data(400), []
    if arrays:
        X = table[["u", "v"]].to_numpy()
        model, lazy = case.estimator().fit(X, table["y"]), da.from_array(X, ((1, 0, 399), 1))
    else:
        X, model, lazy = table, case.make().fit(table), counted(table, reads)
    methods = [m for m in ("predict", "predict_proba", "predict_interval") if hasattr(model, m)]
    results = [getattr(model, method)(lazy) for method in methods]
    assert not reads
    for method, result in zip(methods, results, strict=True):
        ours, theirs = result.compute(), getattr(model, method)(X)
        pd.testing.assert_frame_equal(
            pd.DataFrame(ours), pd.DataFrame(theirs), check_dtype=False, check_index_type=False
        )
    if case is LINEAR:
        given = (lazy, table["y"].to_numpy()) if arrays else (lazy,)
        assert model.score(*given) == pytest.approx(r2_score(table["y"], model.predict(X)))


def test_a_missing_label_in_a_late_part_stays_missing():
    table = LOGISTIC.data(400).assign(y=lambda table: table["y"] == "yes")
    model = LOGISTIC.make(method="map").fit(table)
    table.loc[399, "u"] = np.nan
    with pytest.warns(DataWarning, match="missing"):
        predicted = model.predict(as_dask(table)).compute()
    assert predicted.isna().tolist() == [False] * 399 + [True]


@both
def test_refusals(wrap):
    table = LINEAR.data(400)
    with pytest.raises(FormulaError, match=r"poly\(u, 2\)"):
        LINEAR.make("y ~ poly(u, 2)").fit(wrap(table))
    with pytest.raises(FormulaError, match="Group effects"):
        CASES["mixed"].make().fit(wrap(table))
    with pytest.raises(DataError, match=r"infinity in row 300.*(batch|partition) 4"):
        LINEAR.make().fit(wrap(table.assign(u=table["u"].mask(table.index == 300, np.inf))))
    for formula in ("y ~ u", "y ~ u + tree"):
        with pytest.raises(DataError, match="Every row has a missing value"):
            LINEAR.make(formula).fit(wrap(table.assign(u=np.nan)))
        with pytest.raises(DataError, match="0 samples"):
            LINEAR.make(formula).fit(wrap(table[:0]))
    with pytest.raises(LimitError, match=r"'y'.*distinct"):
        LOGISTIC.make().fit(wrap(LINEAR.data(3000), [0, 1500, 3000]))
    with pytest.raises(DataError, match=r"same partitions|their own response"):
        bl.LinearRegression().fit(wrap(table[["u"]]), table["y"])


def test_rows_that_do_not_match_are_refused(monkeypatch):
    monkeypatch.setattr(batches, "KEPT_BYTES", 0)
    table = LOGISTIC.data(400)
    X = as_dask(table)[["u"]]
    with pytest.raises(DataError, match="5 partitions and y has 2"):
        bl.LogisticRegression().fit(X, as_dask(table, [0, 9, 400])["y"])
    with pytest.raises(DataError, match="index of y"):
        bl.LogisticRegression().fit(X, as_dask(table[::-1])["y"])
    lengths = iter(range(400, 0, -1))
    with pytest.raises(DataError, match="on another"):
        LOGISTIC.make().fit(Batches(lambda: iter([table[:9], table[9 : next(lengths)]])))
    parts = iter(split(table))
    with pytest.raises(DataError, match="same frames"):
        LINEAR.make("u ~ v").fit(Batches(lambda: parts))


def test_dask_is_imported_only_for_its_own_collections():
    code = """if True:
        import sys, pandas as pd, bayeslin as bl
        from bayeslin.data.partitions.batches import Batches
        table = pd.DataFrame({"x": [1, 2, 4], "y": [1, 3, 2]})
        bl.LinearRegression("y ~ x").fit(Batches(lambda: iter([table]))).predict(table)
        assert "dask" not in sys.modules
        import dask.array as da
        sys.modules["dask.dataframe"] = None
        bl.LinearRegression().fit(da.ones((3, 1)), da.ones(3))
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'bayeslin[dask]'" in result.stderr
