"""Other ways to put a question. Each gives None where it has no meaning, or is not offered."""

import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import get_tags

import bayeslin as bl
from bayeslin.data.partitions.batches import Batches

_RESPONSE = ("y", "least")


def _assign(q, **columns):
    return replace(q, rows=q.rows.assign(**columns), new=q.new.assign(**columns))


def _option(q, name):
    return q.estimator().get_params().get(name)


def _link(q):
    """None for classes."""
    if get_tags(q.estimator()).estimator_type == "classifier":
        return None
    return _option(q, "link") or "identity"


def _is_regression(q):
    return "I(year**2)" in q.formula


def has_only_fixed_terms(q):
    main = q.formula.split("~")[1].split(";")[0]
    return not re.search(r"\||\b(?![IC]\()\w+\(", main)


def shift(q):
    return _assign(q, u=lambda t: t["u"] + 300)


def centred_year(q):
    return _assign(q, year=lambda t: t["year"] - 2017)


def units(q):
    q = _assign(q, u=lambda t: t["u"] * 1e-4, year=lambda t: t["year"] * 365.25)
    return replace(q, u_unit=1e-4, formula=q.formula.replace("period=3", "period=3e-4"))


def response_shift(q):
    if _link(q) != "identity":
        return None
    moved = {name: lambda t, name=name: t[name] + 5000 for name in _RESPONSE if name in q.rows}
    return replace(_assign(q, **moved), y_zero=q.y_zero + 5000)


def response_units(q):
    is_measured = _link(q) == "identity" or (_link(q) == "log" and (q.rows["y"] % 1).any())
    if not is_measured:
        return None
    scaled = {n: lambda t, n=n: t[n] * 1000 for n in (*_RESPONSE, "se") if n in q.rows}
    unit = 1.0 if q.compares_rows else 1000.0
    return replace(_assign(q, **scaled), y_unit=unit, y_zero=q.y_zero * 1000)


def row_order(q):
    return replace(q, rows=q.rows.sort_values(["y", "u"], ascending=False))


def column_order(q):
    formula = q.formula.replace("dose + u + year", "year + u + dose").replace("u:year", "year:u")
    return replace(q, formula=formula, rows=q.rows.iloc[:, ::-1])


def counts(q):
    if q.compares_rows and not _link(q):  # a weight repeats a whole matched set
        return None
    rows = q.rows.groupby(list(q.rows), dropna=False, observed=True, as_index=False).size()
    assert len(rows) < len(q.rows)
    return replace(q, rows=rows, weights="size")


def cbind(q):
    """Binary rows as a binomial's cells, and `trials=` as successes and failures."""
    if _option(q, "trials"):
        formula = q.formula.replace("y ~", "cbind(y, trials - y) ~")
        return replace(q, estimator=partial(q.estimator, trials=None), formula=formula)
    if not _is_regression(q) or q.compares_rows or _link(q) or q.rows["y"].nunique() > 2:
        return None
    event = q.rows["y"] == q.rows["y"].max()
    cells = q.rows.drop(columns="y").assign(yes=event, no=~event)
    cells = cells.groupby(list(q.rows.columns.drop("y")), as_index=False).sum()
    binomial = partial(bl.GeneralizedLinearModel, family="binomial", link=_option(q, "link"))
    return replace(
        q,
        estimator=binomial,
        formula=q.formula.replace("y ~", "cbind(yes, no) ~"),
        rows=cells,
        new=q.new.assign(yes=1, no=0),
        averaged=q.rows.assign(yes=1, no=0),
    )


def reference_level(q):
    if "tree" not in q.formula:
        return None
    return _assign(q, tree=lambda t: pd.Categorical(t["tree"], ["oak", "elm", "ash"]))


def sum_coding(q):
    if "tree" not in q.formula:
        return None
    # A column of visits has no contrasts to change.
    return replace(q, formula=re.sub(r"(?<!unstructured\()tree", "C(tree, Sum)", q.formula))


def no_intercept(q):
    # An ordinal model's cutpoints are its intercept, and always there.
    if not _is_regression(q) or isinstance(q.estimator(), bl.OrdinalRegression):
        return None
    return replace(q, formula=q.formula.replace("~", "~ 0 +", 1))


def _as_matrix(q, store):
    """The formula's columns, made without bayeslin."""
    names_a_column = _option(q, "trials") or _option(q, "se")
    is_plain = q.formula.startswith("y ~") and ";" not in q.formula and has_only_fixed_terms(q)
    # To a model of the columns, a factor is not the same as its dummies.
    has_dummies = "tree" in q.formula and not _is_regression(q)
    if names_a_column or has_dummies or not is_plain:
        return None
    X = formulaic.model_matrix(q.formula.split("~")[1], q.rows)
    new = store(X.model_spec.get_model_matrix(q.new).to_numpy(float)[:, 1:])
    dose, X = f"x{list(X.columns).index('dose') - 1}", store(X.to_numpy(float)[:, 1:])
    fit = lambda estimator, q: estimator.fit(X, q.rows["y"])  # noqa: E731
    return replace(q, formula=None, new=new, fit=fit, names={"dose": dose})


def array(q):
    return _as_matrix(q, np.asarray)


def sparse_matrix(q):
    return _as_matrix(q, sparse.csr_array) if get_tags(q.estimator()).input_tags.sparse else None


def file(q):
    with tempfile.TemporaryDirectory() as folder:
        q.rows.to_csv(path := Path(folder, "rows.csv"), index=False)
        return replace(q, rows=bl.read_table(path))


def _parts(q):
    """Sorted, so that no part is like the whole."""
    rows = q.rows.sort_values("year")
    return [rows[:7], rows[7:60], rows[60:]]


def partial_fit(q):
    is_plain = q.formula.startswith("y ~") and ";" not in q.formula and not _option(q, "se")
    if not (hasattr(q.estimator(), "partial_fit") and is_plain and has_only_fixed_terms(q)):
        return None

    def fit(estimator, q):
        classes = {} if _link(q) else {"classes": sorted(set(q.rows["y"]))}
        for part in _parts(_assign(q, tree=lambda t: t["tree"].astype("category"))):
            estimator.partial_fit(part, sample_weight=q.weights, **classes)
        return estimator

    return replace(q, fit=fit, averaged=q.rows)


def _out_of_memory(q, source):
    if not has_only_fixed_terms(q):
        return None
    averaged = q.rows if q.averaged is None else q.averaged
    return replace(q, fit=lambda estimator, q: estimator.fit(source(_parts(q))), averaged=averaged)


def stream(q):
    """As the command line's --stream reads a file."""
    return _out_of_memory(q, lambda parts: Batches(lambda: iter(parts)))


def dask(q):
    def source(parts):
        import dask.dataframe as dd

        return dd.from_map(parts.__getitem__, range(len(parts)))

    return _out_of_memory(q, source)


# What a term or a prior must name in `changes_with` to be excused from a change, and the column
# that a term must also use.
EXCUSES = {
    shift: ("shift", "u"),
    centred_year: ("shift", "year"),
    units: ("units", "u|year"),
    response_units: ("units", "y"),
    reference_level: ("coding", "tree"),
    sum_coding: ("coding", "tree"),
    no_intercept: ("coding", "Intercept"),
}
