"""Each family's fast kernels, and each coefficient prior's, against PyMC's own logp."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph import rewrite_graph

import bayeslin as bl
from bayeslin.families import FAMILIES
from bayeslin.families.abilities import QuickTotal, SeveralScores
from bayeslin.families.base import ClassFamily
from bayeslin.families.conditional import ConditionalFamily
from bayeslin.families.multiclass import OneVsRest, Softmax
from bayeslin.terms.priors.independent import LocationScalePrior
from tests.declared import function

SHIPPED = [kind for links in FAMILIES.values() for kind in links.values()]
# Those whose units are not rows have tests/strata.
OF_ROWS = [k for k in SHIPPED if not issubclass(k, ConditionalFamily)]
KINDS = [k for k in OF_ROWS if k.__module__.startswith("bayeslin")] + [Softmax, OneVsRest]


def inputs(kind, rows, spread, rng):
    classes = {"number": 0, "class": 2, "ordered": 4}[kind.response]
    family = kind(3 if kind in (Softmax, OneVsRest) else classes)
    scores = SeveralScores.of(family).scores(range(family.classes))
    eta = scores.squeezed(spread * rng.uniform(-1, 1, (scores.count, 3, rows)))
    even = {"class_counts": np.ones(family.classes)}
    given = {
        p.name: p.constrain(p.first_guess(even, 1.0) + rng.uniform(0.2, 0.6, (3, p.size)))
        for p in family.parameters(1.0)
    }
    if family.takes_trials:
        given["trials"] = rng.integers(1, 9, rows).astype(float)
    if "se" in family.extras:
        given["se"] = rng.uniform(0.5, 2, rows)
    if isinstance(family, ClassFamily):
        return family, rng.integers(family.classes, size=rows), eta, given
    return family, family.simulate(eta / spread, given, rng)[0], eta, given


def declared(family, y, eta, given):
    """(draws, rows) log densities by PyMC."""
    scores, found = SeveralScores.of(family).scores(range(family.classes)), []
    for draw in range(3):
        own = {k: pt.as_tensor(v if v.ndim == 1 else v[draw].squeeze()) for k, v in given.items()}
        variable = pt.tensor(shape=(None,) * (eta.ndim - 1))
        by_class = (scores.to_classes @ variable).T if scores.several else variable
        distribution, arguments = family.declare(by_class, own)
        density = pm.logp(distribution.dist(**arguments), SeveralScores.of(family).observed(y))
        density = density.sum(axis=1) if density.ndim == 2 else density
        if getattr(family, "link", "") == "cloglog":  # as when compiled, or 1 - p rounds to 0
            density = rewrite_graph(density, include=("canonicalize", "stabilize"))
        found.append(function([variable], density)(eta[..., draw, :]))
    return np.array(found)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
@pytest.mark.parametrize(("rows", "spread"), [(30, 2), (203, 2), (203, 5)])
def test_row_and_summed_densities_are_pymcs(kind, rows, spread):
    """The sums have other code for few rows and for weights."""
    rng = np.random.default_rng(0)
    family, y, eta, given = inputs(kind, rows, spread, rng)
    expected = declared(family, y, eta, given)
    np.testing.assert_allclose(family.log_density(y, eta, given), expected, rtol=1e-7, atol=1e-9)
    for weights in None, rng.uniform(0.5, 3, rows):
        total = expected @ (np.ones(rows) if weights is None else weights)
        found = QuickTotal.of(family).total(y, eta.copy(), given, weights)
        np.testing.assert_allclose(np.diff(found), np.diff(total), atol=1e-8 * abs(total).max())


@pytest.mark.parametrize("kind", [k for k in KINDS if k.response != "number"])
def test_probabilities_are_those_of_their_logs(kind):
    family, _, eta, given = inputs(kind, 30, 20, np.random.default_rng(0))
    expected = np.exp(np.moveaxis(family.log_proba(eta, given), -1, 0))
    for first in 0, 1:
        np.testing.assert_allclose(family.proba(eta, given, first), expected[first:], 1e-10)


def test_softmax_is_pymcs_where_its_odds_would_overflow():
    for spread in 12, 100:
        family, y, eta, given = inputs(Softmax, 203, spread, np.random.default_rng(0))
        total = declared(family, y, eta, given).sum(axis=1)
        np.testing.assert_allclose(QuickTotal.of(family).total(y, eta.copy(), given, None), total)


@pytest.mark.parametrize(
    "prior",
    [
        bl.Prior("Normal", mu=0.4, sigma=1.7),
        bl.Prior("StudentT", nu=3.5, mu=-0.3, sigma=0.6),
        bl.Prior("Cauchy", alpha=0.7, beta=2.2),
        bl.Prior("Laplace", mu=0.2, b=0.4),
    ],
    ids=str,
)
def test_coefficient_priors_and_their_derivatives_are_pymcs(prior):
    x, variable = np.linspace(-3, 3, 12), pt.dvector()
    density = pm.logp(getattr(pm, prior.distribution).dist(**prior.parameters), variable)
    slope = pt.grad(density.sum(), variable)
    bend = pt.grad(slope.sum(), variable, disconnected_inputs="ignore")
    density, slope, bend = function([variable], [density, slope, bend])(x)
    quick = LocationScalePrior.of([prior] * len(x))
    kink = quick.rate * (x - quick.mu)
    np.testing.assert_allclose(np.diff(quick.log_density(x) - abs(kink)), np.diff(density))
    np.testing.assert_allclose(quick.slope(x) - quick.rate * np.sign(kink), slope)
    np.testing.assert_allclose(quick.curvature(x), -bend, atol=1e-12)
