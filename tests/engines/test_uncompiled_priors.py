"""The horseshoe, and any fixed prior on a coefficient, against the declaration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.data.survey import learn
from bayeslin.declare.model import as_reported, declare
from bayeslin.engines.problem import Problem
from bayeslin.mixed.approximation import Approximation, Transport
from bayeslin.mixed.joint import Joint
from tests.agreement import assert_same_draws, with_effects
from tests.declared import Declaration
from tests.models import CASES
from tests.test_declarations import assert_constant, jacobian_of

P = bl.Prior
HORSESHOE = {"coef": P("Horseshoe", expected_nonzero=1)}
BOUNDED = {
    "u": P("Uniform", lower=0, upper=0.7),
    "v": P("TruncatedNormal", mu=0, sigma=0.1, upper=0),
    "tree": P("Gamma", alpha=0.8, beta=1),
}
GROUPS = "y ~ u + v + tree + (1 | site)"


def problem_of(name, formula, prior):
    estimator = CASES[name].make(formula, prior=prior)
    encoding, rows = learn(estimator._recipe(), CASES[name].data(60))
    specification = estimator._specification(encoding, prior)
    model = specification.build(specification.summarise(rows.design))
    return Problem(model, rows.design, "sample", 4, 1000, 0)


def declared_density(problem, draws):
    """With no Jacobian."""
    declaration = Declaration(declare(problem.model, problem.rows), problem.model.dims)
    points = declaration.points(draws, len(draws["coef"]))
    return np.array([declaration.at(point)[0] for point in points])


def around(start, count=4):
    return start + 0.3 * np.random.default_rng(0).standard_normal((count, len(start)))


def log_volumes(model, constrain, thetas):
    slopes = (jacobian_of(lambda at: model.tabulate(constrain(at)), theta) for theta in thetas)
    return np.array([np.linalg.slogdet(each)[1] for each in slopes])


@pytest.mark.parametrize(
    ("name", "formula", "more"),
    [
        ("logistic", None, {"Intercept": P("Logistic", mu=1, s=2)}),
        (
            "linear",
            None,
            {"sigma": P("Uniform", lower=0.5, upper=0.9), "v": P("Laplace", mu=0, b=1)},
        ),
        ("linear", "y ~ u + v + tree; sigma ~ u", {"sigma: u": P("HalfNormal")}),
    ],
)
def test_a_target_with_bounds_is_the_declaration_and_has_its_derivatives(name, formula, more):
    problem = problem_of(name, formula, BOUNDED | more)
    target = problem.target
    thetas = around(target.start)
    declared = declared_density(problem, target.constrain(thetas))
    volumes = log_volumes(problem.model, target.constrain, thetas)
    assert_constant(target.log_density(thetas) - declared - volumes)
    gradient = target.gradient(thetas[:1])[0]
    assert_allclose(gradient, jacobian_of(target.log_density, thetas[0]), rtol=1e-4, atol=1e-4)
    if target.l1_penalty is None:
        curvature = -jacobian_of(target.gradient, thetas[0], 1e-4)
        assert_allclose(target.expand(thetas[0]).precision, curvature, rtol=1e-3, atol=1e-2)


def joint_points(problem):
    joint = Joint(problem.mixed_model)
    hyper = around(joint.model.start[len(joint.fixed) :])
    vectors = around(np.zeros(joint.arrangement.size))
    return joint, vectors, hyper, joint.log_density(vectors, hyper, joint.normals(hyper))


def test_so_is_a_mixed_model_with_bounds():
    problem = problem_of("poisson-log", GROUPS, BOUNDED | {"Intercept": P("Uniform", lower=-1)})
    joint, vectors, hyper, density = joint_points(problem)
    volumes = log_volumes(problem.model, joint.model.constrain, joint.thetas(vectors, hyper))
    declared = declared_density(problem, joint.constrain(vectors, hyper))
    assert_constant(density - declared - volumes)


@pytest.mark.parametrize(
    ("name", "formula", "more"),
    [
        ("linear", GROUPS, {"u": P("Normal")}),
        ("poisson-log", GROUPS, {"Intercept": P("Normal")}),
        ("softmax", None, {}),
    ],
)
def test_the_horseshoes_density_is_the_declarations(name, formula, more):
    problem = problem_of(name, formula, HORSESHOE | more)
    (joint, vectors, hyper, density), model = joint_points(problem), problem.model
    mixed, fixed, draws = joint.model, model.main, dict(joint.constrain(vectors, hyper))
    stem, shape = "coef_1" if "u" in more else "coef", (4, *draws["coef"].shape[1:-1], -1)
    overall, slab, local = mixed._scales(hyper)
    overall = overall - mixed._log_noise(joint.thetas(vectors, hyper)) - mixed.prior.log_guess
    logs = {"global": overall[:, 0], "slab": 2 * (slab[:, 0] - mixed.prior.log_slab)}
    logs["local"] = local.reshape(shape)
    draws |= {f"{stem}_{role}": np.exp(each) for role, each in logs.items()}
    if fixed.scores.several:  # the declaration's slopes do not sum to zero
        slopes = [joint.arrangement.part(vectors, at)[..., 0] for at in range(3)]
        slopes = np.concatenate(slopes, axis=1) / mixed.units
        assert_allclose(as_reported(model, {"coef": slopes})["coef"], draws["coef"])
        draws["coef"] = slopes
    volumes = sum(each.reshape(4, -1).sum(axis=1) for each in logs.values())
    volumes += sum(np.log(draws[k]).reshape(4) for k in ("sigma", "group_sd") if k in draws)
    assert_constant(density - declared_density(problem, draws) - volumes)


@pytest.mark.parametrize("dense_work", [1e7, 100], ids=["dense", "wide"])
@pytest.mark.parametrize("name", ["linear", "softmax"])
def test_whitening_can_be_undone(name, dense_work):
    joint = Joint(problem_of(name, GROUPS, HORSESHOE).mixed_model, dense_work)
    assert bool(joint.arrangement.wide) == (dense_work < 1e7)
    hyper, z = (
        around(joint.model.start[len(joint.fixed) :]),
        around(np.zeros(joint.arrangement.size)),
    )
    transport = Transport(Approximation(joint, z, hyper), hyper)
    assert_allclose(transport.locate(transport.coefficients(z)), z, atol=1e-9)


@pytest.mark.slow
def test_the_horseshoes_draws_agree_with_nuts():
    case = CASES["logistic"]
    ours, nuts = (
        case.make(GROUPS, prior=HORSESHOE, engine=e).fit(case.data(200)) for e in ("auto", "nuts")
    )
    assert ours.engine_ == "gibbs"
    assert_same_draws(with_effects(ours), with_effects(nuts))


@pytest.mark.slow
def test_bounded_slopes_beside_groups_agree_with_the_exact_marginal():
    case = CASES["linear"]
    fits = (
        case.make(GROUPS, prior=BOUNDED, engine=e).fit(case.data(60)) for e in ("latent", "hmc")
    )
    assert_same_draws(*map(with_effects, fits))
