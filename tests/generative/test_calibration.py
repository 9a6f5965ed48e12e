"""Simulation-based calibration: the truth's rank among exact draws is uniform."""

import numpy as np
import pytest

from bayeslin.data.design import Design
from bayeslin.declare.model import declare
from bayeslin.priors import Prior, interpreter
from tests.calibration import assert_uniform_ranks
from tests.generative.support import COUNTS, KINDS, build

REPLICATIONS, DRAWS = 500, 99
COMMON = {
    "class_prior": Prior("Dirichlet", a=[2, 3, 4]),
    "means": Prior("ConjugateNormal", mu=1, kappa=0.5),
}
PSI = [[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 4]]
JOINT = COMMON | {"covariance": Prior("InverseWishart", nu=5.5, psi=PSI)}
NAIVE = COMMON | {
    "sigma": Prior("InverseChi", nu=4.5, psi=[2, 0.5]),
    "probabilities": Prior("Dirichlet", a=1.5),
    "rates": Prior("Gamma", alpha=3, beta=2),
    "b1": Prior("Beta", alpha=2, beta=5),
}
# The declaration's observed variables, in the order of the columns.
OBSERVED = ["x", "x_binary", "x_level_0", "x_level_1", "x_count", "x_poisson"]


@pytest.mark.calibration
@pytest.mark.parametrize(("kind", "prior"), [("shared", JOINT), ("class", JOINT), ("naive", NAIVE)])
def test_exact_draws_are_calibrated(kind, prior):
    import pymc as pm

    options = {}
    if kind == "naive":
        kinds = {"b1": "bernoulli", "b2": "bernoulli"}
        options = {"distribution": kinds | COUNTS}
    model, rows = build(kind, prior, KINDS[kind][1](rows=20), **options)
    declared = declare(model, rows)
    observed = [name for name in OBSERVED if name in declared.named_vars]
    names = ["y", *observed, *model.dims]
    values = pm.draw([declared[n] for n in names], REPLICATIONS, random_seed=0, mode=interpreter())
    simulated = dict(zip(names, values, strict=True))
    truths = model.tabulate(simulated)
    rng = np.random.default_rng(1)
    ranks = []
    for i, truth in enumerate(truths):
        new = Design(np.column_stack([simulated[n][i] for n in observed]), simulated["y"][i])
        draws = model.specification.build(model.specification.summarise(new)).exact_draws(
            DRAWS, rng
        )
        ranks.append((model.tabulate(draws) < truth).sum(axis=0))
    assert_uniform_ranks(np.array(ranks), DRAWS)
