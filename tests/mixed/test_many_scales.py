"""Split HMC on many scales at once, against the joint density and the other kernel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.engines import targets
from bayeslin.engines.sample.mixed.rescaled import RescaledKernel
from bayeslin.protocols import difference_gradient
from tests.agreement import assert_same_draws, with_effects
from tests.mixed.problems import problem_of
from tests.mixed.quadrature import binary_groups
from tests.mixed.test_sampler import assert_matches_quadrature
from tests.models import CASES
from tests.test_declarations import assert_constant


@pytest.mark.parametrize(
    ("name", "formula", "prior"),
    [
        ("linear", "y ~ u + (u + I(u**2) | site) + s(u, k=4)", "weak"),
        ("ordinal", "y ~ (0 + u + I(u**2) | site) + (1 | tree)", "weak"),
        ("softmax", "y ~ u + (u | site)", "adaptive"),
    ],
)
def test_the_density_is_the_joints_and_the_force_is_its_gradient(name, formula, prior):
    case, rng = replace(CASES[name], formula=formula), np.random.default_rng(0)
    kernel = RescaledKernel(problem_of(case.make(prior=prior), case.data(120)).mixed_model, 3, rng)
    density, joint, z = kernel.density, kernel.joint, kernel.z + rng.normal(0, 0.5, kernel.z.shape)
    (value, vectors), hyper = density.evaluate(z), density.hyper(z)

    def mapped(at):
        return np.hstack([density.evaluate(at)[1], density.hyper(at)])

    np.testing.assert_allclose(density.with_hyper(z, hyper), z, atol=1e-8)
    volume = np.linalg.slogdet(difference_gradient(mapped, z, 0, together=True))[1]
    assert_constant(joint.log_density(vectors, hyper, joint.normals(hyper)) + volume - value)
    gradient = difference_gradient(lambda at: density.evaluate(at)[0], z, 0, together=True)
    np.testing.assert_allclose(density.force(z) - z, gradient, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear", "logistic"])
def test_its_draws_match_those_of_metropolis_on_the_scales(monkeypatch, name):
    case = replace(CASES[name], formula="y ~ (u + I(u**2) | site) + s(u, k=5)")
    blocked = case.make(engine="latent").fit(data := case.data(240))
    monkeypatch.setattr(targets, "_MANY_SCALES", 1)
    assert_same_draws(with_effects(blocked), with_effects(case.make(random_state=1).fit(data)))


@pytest.mark.slow
@pytest.mark.parametrize(("levels", "rows", "sd", "reach"), [(3, 20, 2, 14), (20, 10, 0, 2.5)])
def test_hard_binary_posteriors_match_quadrature(monkeypatch, levels, rows, sd, reach):
    monkeypatch.setattr(targets, "_MANY_SCALES", 1)
    assert_matches_quadrature(binary_groups(levels, rows, sd), reach)


@pytest.mark.slow
def test_two_modes_among_many_scales_are_warned_of():
    """Every group has the same counts, which rise with x within it."""
    g, within = np.arange(12).repeat(8), np.tile(np.linspace(-1, 1, 8), 12)
    data = pd.DataFrame({"g": g, "x": 3 * g + within, "y": np.round(np.exp(2 + within / 2))})
    weak = {"x": bl.Prior("Normal", mu=0, sigma=2), "sd": bl.Prior("HalfNormal", sigma=5)}
    model = bl.GeneralizedLinearModel(
        "y ~ x + (1 | g)", family="poisson", prior=weak, engine="latent", random_state=0
    )
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.warns(bl.ConvergenceWarning, match="2 modes"),
    ):
        patch.setattr(targets, "_MANY_SCALES", 1)
        model.fit(data)
