"""The PyMC declaration defines each model. These tests tie every shortcut to it."""

import numpy as np
import pytest
from scipy import linalg, optimize, stats

import bayeslin as bl
from bayeslin.declare.model import declare
from bayeslin.engines.declared import DeclaredTarget, rough_draws
from bayeslin.engines.problem import Problem, approximate
from bayeslin.engines.targets import complete, target_of
from bayeslin.errors import Unsupported, recording
from bayeslin.posterior import take_draws
from tests.declared import Declaration
from tests.models import CASES, WITH_EFFECTS, each

P = bl.Prior
REGRESSIONS = {n: c for n, c in CASES.items() if "tree" in c.formula and n != "naive-bayes"}
HEAVY = {"coef": P("StudentT", nu=3, mu=0, sigma=0.4), "u": P("Normal", mu=0, sigma=0.2)}


def fitted(case, prior, method="sample", weighted=True, formula=None):
    data = case.data(150)
    weights = np.random.default_rng(1).integers(1, 4, len(data)) if weighted else None
    estimator = case.make(formula, method=method, prior=prior)
    return estimator.fit(data, sample_weight=weights)._fit


def mode_or_sample(case, prior, **options):
    return fitted(case, prior, "map" if case.has_mle else "sample", **options)


def log_posterior(fit, params):
    model, rows = fit.model, fit.rows
    return model.log_prior(params, rows) + model.log_likelihood(params, rows) @ rows.frequencies


def assert_constant(differences):
    assert np.isfinite(differences).all()
    assert np.ptp(differences) < 1e-6


def declared_points(fit, rows, count=5):
    declaration = Declaration(declare(fit.model, rows), fit.model.dims)
    return declaration, declaration.points(rough_draws(fit.model, fit.rows, approximate), count)


def assert_tied(fit):
    for rows in [fit.rows, None] if fit.model.sufficient else [fit.rows]:
        declaration, points = declared_points(fit, rows)
        found = [declaration.at(point) for point in points]
        assert np.ptp([density for density, _, _ in found]) > 0.1
        assert_constant([density - log_posterior(fit, params) for density, _, params in found])


@each(without=[*WITH_EFFECTS, "perceptron"], with_relatives=True)
@pytest.mark.parametrize(("prior", "weighted"), [("weak", True), ("flat", False)])
def test_prior_and_likelihood_are_the_declarations(case, prior, weighted):
    assert_tied(mode_or_sample(case, prior, weighted=weighted))


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("linear", "jeffreys"),
        ("logistic", "jeffreys"),
        ("linear", HEAVY | {"Intercept": P("Cauchy", alpha=1, beta=2), "sigma": P("LogNormal")}),
        ("softmax", HEAVY | {"Intercept": P("Normal", sigma=2)}),
        ("softmax", "weak"),
        ("softmax", {"coef": P("Laplace", mu=0, b=0.3), "Intercept": P("Laplace", mu=0, b=1)}),
        ("ovr", {"tree": P("Laplace", mu=0.1, b=0.3)}),
        ("ordinal", {"cutpoints": P("Normal", mu=-1, sigma=2)}),
    ],
)
def test_other_priors_are_the_declarations(name, prior):
    fit = mode_or_sample(CASES[name], prior)
    assert_tied(fit)
    assert_target_is_the_posterior(fit)


def assert_target_is_the_posterior(fit):
    target = target_of(fit.model, fit.rows, jacobian=False)
    thetas = target.start + 0.1 * np.random.default_rng(0).standard_normal((6, len(target.start)))
    assert_constant(target.log_density(thetas) - log_posterior(fit, target.constrain(thetas)))


@each(REGRESSIONS, without=[*WITH_EFFECTS, "perceptron", "softmax", "ovr"], ties=True)
def test_batched_density_is_the_posterior_with_an_offset(case):
    formula = case.plus("offset(u / 3)")
    fit = mode_or_sample(case, "weak", formula=formula)
    assert_target_is_the_posterior(fit)
    assert_tied(fit)


def jacobian_of(function, theta, step=1e-5):
    moves = step * np.eye(len(theta))
    return (function(theta + moves) - function(theta - moves)) / (2 * step)


def as_reported(model, params):
    """What `log_prior` lacks of being the density of the reported sds and correlations."""
    effects = model.effects
    if all(term.prior.basis is None for term in effects.terms):
        return 0.0
    free = effects.unconstrain(params)
    slopes = jacobian_of(lambda at: effects.tabulate(effects.constrain(at)), free[0])
    density = effects.log_density(free, jacobian=True) - np.linalg.slogdet(slopes)[1]
    return (density - effects.log_prior(params)).item()


@each(REGRESSIONS, without=["perceptron"], ties=True)
def test_sampling_density_adds_the_jacobian(case):
    fit = mode_or_sample(case, "weak")
    plain, sampled = (target_of(fit.model, fit.rows, jacobian=j) for j in (False, True))
    thetas = plain.start + 0.3 * np.random.default_rng(0).standard_normal((4, len(plain.start)))
    reported = lambda at: fit.model.tabulate(plain.constrain(at))  # noqa: E731
    volumes = [np.linalg.slogdet(jacobian_of(reported, theta))[1] for theta in thetas]
    volumes = np.add(volumes, [as_reported(fit.model, plain.constrain(t[None])) for t in thetas])
    assert_constant(sampled.log_density(thetas) - plain.log_density(thetas) - volumes)


@pytest.mark.parametrize(
    ("name", "prior"),
    [(name, "weak") for name in REGRESSIONS]
    + [
        ("logistic", "jeffreys"),
        ("softmax", HEAVY | {"Intercept": P("Normal")}),
        ("linear", HEAVY),
    ],
)
def test_derivatives_are_those_of_the_density(name, prior):
    fit = mode_or_sample(CASES[name], prior)
    target = target_of(fit.model, fit.rows, jacobian=True)
    theta = target.start + 0.1 * np.random.default_rng(0).standard_normal(len(target.start))
    gradient = jacobian_of(target.log_density, theta, 1e-6)
    np.testing.assert_allclose(target.gradient(theta[None])[0], gradient, rtol=1e-5, atol=1e-4)
    if name == "perceptron":
        with pytest.raises(Unsupported):
            target.expand(theta)
        return
    near = target.expand(theta)
    hessian = jacobian_of(target.gradient, theta, 1e-3)
    np.testing.assert_allclose(near.value, target.log_density(theta[None])[0])
    np.testing.assert_allclose(near.gradient, gradient, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(near.precision, -hessian, rtol=1e-4, atol=1e-2)


@each(without=[*WITH_EFFECTS, "perceptron"], ties=True)
@pytest.mark.parametrize("prior", ["flat", "weak"])
@pytest.mark.slow
def test_map_is_the_optimum_of_the_declaration(case, prior):
    """Newton's method on PyMC's own log density, from a start of its own, ends at our MAP."""
    fit = fitted(case, prior, "map")
    problem = Problem(fit.model, fit.rows, "map", 1, 1, 0)
    declared = DeclaredTarget(problem.declaration, jacobian=False)
    best = optimize.minimize(
        lambda z: -declared.log_density(z[None])[0],
        declared.start + 1,
        jac=lambda z: -declared.gradient(z[None])[0],
        options={"gtol": 1e-5},
    )
    found, ours = (
        fit.model.tabulate(declared.constrain(best.x[None])),
        fit.model.tabulate(fit.point),
    )
    spread = fit.model.tabulate(declared.constrain(np.eye(len(best.x)))).std(axis=0)
    assert (np.abs(found - ours) < 1e-3 * spread * np.sqrt(len(best.x))).all()


def test_perceptron_density_is_the_declaration():
    fit = fitted(CASES["perceptron"], "weak")
    declaration, points = declared_points(fit, fit.rows)
    target = target_of(fit.model, fit.rows, jacobian=True)
    differences, lengths = [], []
    for point in points:
        theta = np.r_[*point][None]
        density, _, params = declaration.at(point)
        differences.append(density - target.log_density(theta))
        for name, values in target.constrain(theta).items():
            np.testing.assert_allclose(params[name], values)
        length = np.linalg.norm(point[0])
        lengths.append(density - log_posterior(fit, params) - 16 * np.log(length) + 10 * length**2)
    assert_constant(differences)
    assert_constant(lengths)


@pytest.mark.parametrize(
    "terms",
    [
        "(1 + u | site)",
        "(1 | site) + (1 + u | tree)",
        "(1 | tree) + (1 + u + v | site)",
        "(0 + u + v | site)",
        "s(u, k=6) + (1 | tree)",
    ],
)
@pytest.mark.slow
def test_integrated_effects_are_the_declarations(terms):
    """p(θ | y) = p(θ, b | y) / p(b | θ, y), with the last from dense algebra."""
    case = CASES["mixed"]
    data = case.data(120).assign(v=lambda table: table["v"] / 20 - 2)
    weights = np.random.default_rng(1).integers(1, 3, len(data))
    with recording(show=False):
        fit = (
            case.make(f"y ~ u + {terms}", method="map", prior="weak").fit(data, None, weights)._fit
        )
    model, rows = fit.model, fit.rows
    Z = np.hstack(
        [
            (np.eye(term.levels)[group.codes][..., None] * group.values[:, None]).reshape(
                len(rows), -1
            )
            for term, group in zip(model.effects.terms, rows.blocks, strict=True)
        ]
    )

    def effects_of(params):
        return np.hstack([model.effects.share(t, params)["effects"] for t in model.effects.terms])

    def conditional(params):
        blocks = []
        for term in model.effects.terms:
            own, lower = model.effects.share(term, params), np.tril_indices(term.size, -1)
            sd, correlation = own["sd"][0], np.eye(term.size)
            if "correlation" in own:
                correlation[lower] = correlation.T[lower] = own["correlation"][0]
            blocks += [correlation * np.outer(sd, sd)] * term.levels
        prior = linalg.block_diag(*blocks)
        weighted = Z.T * weights / params["sigma"] ** 2
        covariance = np.linalg.inv(np.linalg.inv(prior) + weighted @ Z)
        residual = rows.response - params["intercept"] - rows.X @ params["coef"][0]
        return stats.multivariate_normal(cov=prior), stats.multivariate_normal(
            covariance @ weighted @ residual, covariance
        )

    target, rng = target_of(model, rows, jacobian=False), np.random.default_rng(0)
    thetas = target.start + 0.3 * rng.standard_normal((4, len(target.start)))
    differences = []
    for theta in thetas:
        params = complete(model, target.constrain(theta[None]), rows, None)
        (prior, posterior), effects = conditional(params), effects_of(params)[0]
        np.testing.assert_allclose(effects, posterior.mean, atol=1e-8)
        joint = log_posterior(fit, params) + prior.logpdf(effects)
        differences.append(target.log_density(theta[None]) - joint + posterior.logpdf(effects))
    assert_constant(differences)

    repeated = take_draws(target.constrain(theta[None]), np.zeros(20_000, dtype=int))
    drawn = effects_of(complete(model, repeated, rows, rng))
    white = (drawn - posterior.mean) @ np.linalg.inv(np.linalg.cholesky(posterior.cov)).T
    assert np.abs(np.cov(white.T) - np.eye(white.shape[1])).max() < 5 * np.sqrt(2 / 20_000)

    # The declaration's density is that joint one, in coordinates whose volume is measured here.
    declaration, points = declared_points(fit, rows, 3)
    differences = []
    for point in points:
        _, density, params = declaration.at(point)
        cuts = np.cumsum([value.size for value in point])[:-1]

        def reported(flats, point=point, cuts=cuts):
            moved = (
                [v.reshape(p.shape) for v, p in zip(np.split(flat, cuts), point, strict=True)]
                for flat in flats
            )
            return np.array(
                [np.hstack([*map(np.ravel, declaration.at(m)[2].values())]) for m in moved]
            )

        volume = np.linalg.slogdet(jacobian_of(reported, np.hstack([*map(np.ravel, point)])))[1]
        effects = conditional(params)[0].logpdf(effects_of(params)) + as_reported(model, params)
        differences.append(density - volume - log_posterior(fit, params) - effects)
    assert_constant(differences)


@each(REGRESSIONS, without=["perceptron", "mixed"], with_relatives=True)
def test_simulation_mean_and_variance_follow_the_density(case):
    fit = fitted(case, "flat", "map", weighted=False)
    model, rows = fit.model, fit.rows[:5]
    if fit.is_classifier:
        proba = np.exp(model.log_scores(fit.point, rows))
        np.testing.assert_allclose(proba.sum(axis=2), 1)
        np.testing.assert_allclose(np.exp(model.average_log_scores(fit.point, rows)), proba[0])
        return
    repeated = take_draws(fit.point, np.zeros(4000, dtype=int))
    draws = model.simulate(repeated, rows, np.random.default_rng(0))
    eta, given = model.arguments(fit.point, rows)
    frozen = model.family.distribution(eta, given)
    np.testing.assert_allclose(model.mean(fit.point, rows), frozen.mean())
    np.testing.assert_allclose(model.variance(fit.point, rows), frozen.var())
    scipy_density = bl.Family.log_density(model.family, rows.response, eta, given)
    if case.is_censored:
        chances = frozen.cdf(rows.response)
        chances = np.where(np.isinf(rows.bounds[1]), 1 - chances, chances)
        scipy_density = np.where(rows.censored, np.log(chances), scipy_density)
    np.testing.assert_allclose(model.log_likelihood(fit.point, rows), scipy_density)
    for share in (0.1, 0.5, 0.9):
        cut = frozen.ppf(share)
        assert np.abs((draws <= cut).mean(axis=0) - frozen.cdf(cut)).max() < 4 * np.sqrt(
            0.25 / 4000
        )
