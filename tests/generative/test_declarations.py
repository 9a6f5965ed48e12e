"""Unusual priors and columns reach the PyMC declaration as the shortcuts understand them."""

import numpy as np
import pytest

from bayeslin.declare.model import declare
from bayeslin.engines.declared import rough_draws
from bayeslin.engines.exact import why_inexact
from bayeslin.priors import Prior
from tests.declared import Declaration
from tests.generative.support import KINDS, build

FIXED = {
    "class_prior": Prior("Dirichlet", a=[2, 3, 4]),
    "means": Prior("ConjugateNormal", mu=1, kappa=0.5),
}
CASES = {
    "shared-flat": ("shared", "flat"),
    "class-weak": ("class", "weak"),
    "shared-fixed": ("shared", FIXED | {"covariance": Prior("InverseWishart", nu=7.5, psi=2)}),
    "class-wishart": (
        "class",
        {"x1": Prior("Normal", mu=0, sigma=3), "covariance": Prior("Wishart", nu=6, V=2)},
    ),
    "naive-flat": ("naive", "flat"),
    "naive-fixed": (
        "naive",
        FIXED
        | {
            "sigma": Prior("InverseChi", nu=4.5, psi=2),
            "probabilities": Prior("Dirichlet", a=2),
            "b1": Prior("Beta", alpha=2, beta=5),
            "rates": Prior("Gamma", alpha=2, beta=3),
            "tree": Prior("Dirichlet", a=[1, 2, 3]),
        },
    ),
    "shared-by-class": ("shared", {"means": Prior("ConjugateNormal", kappa=[1, 5, 9])}),
    "class-borrowed": (
        "class",
        {
            "means": Prior("ConjugateNormal", kappa=[1, 5, 9]),
            "covariance": Prior("InverseWishart", nu=40, psi=2, borrowed=0.5),
        },
    ),
    "naive-tables": (
        "naive",
        {
            "means": Prior("ConjugateNormal", kappa=np.arange(1, 10).reshape(3, 3)),
            "level_probabilities": Prior("Dirichlet", a=np.arange(1, 16).reshape(3, 5)),
        },
    ),
    "naive-lognormal-rates": ("naive", {"events": Prior("LogNormal", mu=1, sigma=0.5)}),
    "naive-other": (
        "naive",
        {"sigma": Prior("HalfNormal", sigma=2), "x0": Prior("StudentT", nu=3, mu=0, sigma=2)},
    ),
}


@pytest.mark.parametrize(("kind", "prior"), CASES.values(), ids=CASES)
@pytest.mark.parametrize(
    "form",
    ["statistics", *(pytest.param(f, marks=pytest.mark.slow) for f in ("rows", "weighted rows"))],
)
def test_shortcuts_differ_from_the_declaration_by_a_constant(kind, prior, form):
    X, y = KINDS[kind][1]()
    X.insert(1, "constant", 4.0)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if "weighted" in form else None
    model, rows = build(kind, prior, (X, y), weights)
    declaration = Declaration(declare(model, None if form == "statistics" else rows), model.dims)
    gaps = []
    for point in declaration.points(rough_draws(model, rows, None), 3):
        logp, _, params = declaration.at(point)
        ours = model.log_prior(params, rows) + model.log_likelihood(params, rows) @ rows.frequencies
        gaps.append(logp - ours[0])
    assert np.ptp(gaps) < 1e-7


@pytest.mark.parametrize("case", ["class-wishart", "naive-other"])
def test_other_priors_have_no_closed_form(case):
    model, _ = build(*CASES[case])
    assert not model.conjugate
    assert "not conjugate" in why_inexact(model)
