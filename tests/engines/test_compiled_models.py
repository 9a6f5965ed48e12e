"""NUTS reuses a compiled model only for the same graph, and names its statistics for ArviZ."""

import arviz as az
import numpy as np
import pytensor.tensor as pt
import pytest

import bayeslin as bl
from bayeslin.engines.problem import Problem
from bayeslin.engines.sample.nuts import _structure, _whiten
from tests.models import CASES, each


def key_of(case, rows, seed, **options):
    fit = case.make(method="map", **{"prior": "weak"} | options).fit(case.data(rows, seed))._fit
    return _whiten(Problem(fit.model, fit.rows, "sample", 4, 1000, 0).declaration)[2]


@each({name: CASES[name] for name in ("linear", "softmax", "ordinal", "mixed")})
def test_other_rows_give_the_same_key(case):
    assert key_of(case, 200, 0) in {key_of(case, 230, 1)}


def test_another_prior_gives_another_key():
    heavy = {"coef": bl.Prior("StudentT", nu=3, mu=0, sigma=1)}
    assert key_of(CASES["logistic"], 100, 0) != key_of(CASES["logistic"], 100, 0, prior=heavy)


def test_the_key_sees_every_constant_and_connection():
    x, y, long = pt.dvector("x"), pt.dvector("y"), np.zeros(5000)
    changed = np.where(np.arange(5000) == 2500, 1e-12, long)
    graphs = [x + long, x + changed, x - long, y + long, (x - y) * x, (x - y) * y, x[1:], x[:1]]
    assert len({_structure([graph]) for graph in graphs}) == len(graphs)
    assert _structure([x + long]) == _structure([pt.dvector("x") + long.copy()])


@pytest.mark.slow
def test_arviz_finds_the_statistics():
    case = CASES["student-t-identity"]
    tree = case.make("y ~ u", engine="nuts").fit(case.data()).idata_
    stats = tree["sample_stats"]
    assert (stats["lp"] == stats["logp"]).all()
    assert (stats["tree_depth"] == stats["depth"]).all()
    assert 0.7 < stats["acceptance_rate"].mean() < 0.95
    _, found = az.diagnose(tree, return_diagnostics=True)
    assert found["treedepth"]["n_max"] == 0
