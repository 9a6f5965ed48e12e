"""Split HMC on many scales at once, against the joint density and the other kernel."""

from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from bayeslin.engines import targets
from bayeslin.engines.sample.mixed.rescaled import RescaledKernel
from bayeslin.protocols import difference_gradient
from tests.agreement import assert_same_draws, with_effects
from tests.models import CASES
from tests.test_declarations import assert_constant


def mixed_model(estimator, data):
    """As the engines would get it, with no time spent on a fit."""
    with (
        patch("bayeslin.fit.solve", side_effect=InterruptedError) as solve,
        suppress(InterruptedError),
    ):
        estimator.fit(data)
    return solve.call_args.args[0].mixed_model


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
    kernel = RescaledKernel(mixed_model(case.make(prior=prior), case.data(120)), 3, rng)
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
