"""NUTS reuses a compiled model only for the same graph, and names its statistics for ArviZ."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytensor.tensor as pt
import pytest

import bayeslin as bl
from bayeslin.engines.declared import DeclaredTarget
from bayeslin.engines.sample.nuts import _structure, _whiten
from bayeslin.errors import recording
from tests.declared import Declaration, function
from tests.models import CASES
from tests.test_declarations import jacobian_of

P = bl.Prior
HORSESHOE = {"coef": P("Horseshoe", expected_nonzero=1)}
MODELS = {
    **{name: (CASES[name], "weak") for name in ("linear", "softmax", "ordinal", "mixed")},
    **{name: (CASES[name], "weak") for name in ("perceptron", "gda-class", "naive-bayes")},
    "firth": (CASES["logistic"], "jeffreys"),
    "horseshoe": (CASES["poisson-log"], HORSESHOE),
    "one-horseshoe": (CASES["logistic"], {"tree": P("Horseshoe", expected_nonzero=1)}),
    "bounded": (CASES["logistic"], {"Intercept at the means": P("Uniform", lower=-2, upper=2)}),
    "three-slopes": (replace(CASES["mixed"], formula="y ~ u + (1 + u + v | site)"), "weak"),
    "by-class": (replace(CASES["softmax"], formula="y ~ u + s(v, k=4) + (u | site)"), "weak"),
}


class HandedOver(Exception):
    pass


class Unrun(bl.engines.NUTS):
    """Stops where NUTS would compile."""

    def run(self, problem):
        raise HandedOver(problem.declaration)


def flat_model(case, prior, data, weights=None):
    with pytest.raises(HandedOver) as handed, recording(show=False):
        case.make(prior=prior, engine=Unrun()).fit(data, sample_weight=weights)
    return handed.value.args[0]


def key_of(case, rows, seed, prior="weak"):
    weights = 1 + np.arange(rows) % 2
    return _whiten(flat_model(case, prior, case.data(rows, seed), weights))[2]


def each_model(quick):
    marked = [pytest.param(n, marks=[pytest.mark.slow] * (n not in quick)) for n in MODELS]
    return pytest.mark.parametrize("name", marked)


@each_model(quick=["linear", "softmax", "ordinal", "mixed"])
@pytest.mark.slow
def test_other_rows_give_the_same_key(name):
    case, prior = MODELS[name]
    assert key_of(case, 200, 0, prior) in {key_of(case, 230, 1, prior)}


def test_other_numbers_in_a_prior_give_the_same_key():
    priors = [{"coef": P("Normal", mu=0, sigma=sigma)} for sigma in (1, 0.3)]
    assert len({key_of(CASES["logistic"], 100, 0, prior) for prior in priors}) == 1


@each_model(quick=["horseshoe"])
def test_the_engine_samples_the_declared_density(name):
    """Its density is PyMC's own, times the volume of the map between their coordinates."""
    case, prior = MODELS[name]
    flat, z = flat_model(case, prior, case.data(120)), pt.dvector()
    model = flat.declared
    flat.reported = [variable.name for variable in model.free_RVs]
    evaluate, declaration = function([z], flat.graphs(z, jacobian=True)), Declaration(model, [])

    def as_pymc_has_them(zs):
        draws = map(np.array, zip(*(evaluate(each)[1:] for each in zs), strict=True))
        return declaration.points(dict(zip(flat.reported, draws, strict=True)), len(zs))

    def end_to_end(zs):
        return np.array([np.hstack([*map(np.ravel, point)]) for point in as_pymc_has_them(zs)])

    zs, gaps = np.random.default_rng(0).standard_normal((3, len(flat.centre))), []
    for each, point in zip(zs, as_pymc_has_them(zs), strict=True):
        volume = np.linalg.slogdet(jacobian_of(end_to_end, each, 1e-4))[1]
        gaps.append(evaluate(each)[0] - declaration.at(point)[1] - volume)
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("name", ["softmax", "mixed"])
@pytest.mark.slow
def test_raw_years_leave_the_posterior_near_a_standard_normal(name):
    case = replace(CASES[name], formula=CASES[name].plus("year + I(year**2)"))
    data = case.data().assign(year=1990.0 + np.arange(300) % 31)
    flat = flat_model(case, "weak", data)
    target = DeclaredTarget(flat, jacobian=True)
    curvatures = np.linalg.eigvalsh(target.expand(target.start).precision)
    assert 0.2 < curvatures.min() < curvatures.max() < 20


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
    assert {"lp", "tree_depth"} <= set(stats) and not {"logp", "depth"} & set(stats)
    assert 0.7 < stats["acceptance_rate"].mean() < 0.95
    _, found = az.diagnose(tree, return_diagnostics=True)
    assert found["treedepth"]["n_max"] == 0
