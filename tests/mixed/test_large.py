"""What the samplers do only for large mixed models, on small ones."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import bayeslin as bl
from bayeslin.engines.sample.driver import warm_up
from bayeslin.engines.sample.mixed.blocked import BlockedKernel
from bayeslin.engines.sample.mixed.start import highest_peak
from bayeslin.mixed.approximation import Transport
from bayeslin.regression import mixed
from tests.agreement import assert_same_draws, with_effects
from tests.mixed.problems import problem_of
from tests.mixed.quadrature import binary_groups
from tests.mixed.test_sampler import assert_matches_quadrature
from tests.models import CASES


@pytest.mark.parametrize("term", ["(u | rater)", "ar1(time)"])
def test_halves_of_the_chains_keep_one_state_on_any_number_of_cores(monkeypatch, term):
    monkeypatch.setattr("bayeslin.mixed.joint._DENSE_WORK", 100)  # so that some blocks are wide
    case, rows = replace(CASES["linear"], formula=f"y ~ u + (1 | site) + {term}"), np.arange(90)
    problem = problem_of(case.make(), case.data(90).assign(rater=rows % 7, time=rows // 3))
    peak, positions = highest_peak(problem), []
    for cores in (1, 2):
        kernel = BlockedKernel(peak, 6, np.random.default_rng(0))
        kernel.halve()
        kernel.hyper_moves = 2
        with threadpool_limits(cores), np.errstate(all="ignore"):
            for _ in range(3):
                kernel.step(0)
        positions.append(kernel.position)
    np.testing.assert_array_equal(*positions)
    assert len(np.unique(kernel.density.hyper[:, 0])) > 3
    value, vectors = Transport(peak.approximation, kernel.density.hyper).evaluate(kernel.z)
    np.testing.assert_allclose(kernel.value, value)
    np.testing.assert_allclose(kernel.coefficients, vectors)


def test_polynomials_by_level_give_most_of_the_force():
    model = bl.LogisticRegression("y ~ x + (1 | g)")
    data = binary_groups(30, 40, 1).assign(x=np.sin(np.arange(1200)))
    kernel = BlockedKernel(highest_peak(problem_of(model, data)), 16, np.random.default_rng(0))
    warm_up(kernel, 4)
    rough = kernel.density.force(kernel.z)
    kernel.density.approximation.level_slopes = None
    exact = kernel.density.force(kernel.z)
    assert 0 < np.linalg.norm(rough - exact) < np.linalg.norm(exact) / 4


@pytest.mark.slow
def test_draws_that_they_steer_match_quadrature():
    assert_matches_quadrature(binary_groups(30, 40, 1), 3)


def test_effects_drawn_in_batches_have_the_same_posterior(monkeypatch):
    case = CASES["mixed"]
    model, data = case.make("y ~ u + (1 | site)"), case.data(120)
    whole = with_effects(model.fit(data))
    monkeypatch.setattr(mixed, "_BATCH_CELLS", 2000)
    batched = with_effects(model.fit(data))
    assert not np.array_equal(whole, batched)
    assert_same_draws(whole, batched)
