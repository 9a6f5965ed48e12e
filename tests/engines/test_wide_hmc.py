"""The candidate for many parameters, on posteriors with walls that quadrature can still solve."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from bayeslin.engines.sample.wide_hmc import Moments, WideHMC, WideLanes
from scipy import special, stats

import bayeslin as bl
from bayeslin.engines.optimise.mode import Mode
from bayeslin.engines.sample import wide_hmc
from bayeslin.engines.sample.hmc import Lanes
from bayeslin.engines.targets import target_of
from bayeslin.families.multiclass import Softmax
from bayeslin.linalg.design import ColumnBlock

LEVELS, TRIALS, SD = 60, 4, 8
SUCCESSES = np.arange(LEVELS) % (TRIALS + 1)
ROTATION = stats.ortho_group.rvs(LEVELS, random_state=0)


def fit_levels(engine="auto"):
    """Rotated dummies. The levels' log odds are independent, and two in five meet a wall."""
    X = np.repeat(ROTATION, TRIALS, axis=0)
    y = (np.arange(TRIALS) < SUCCESSES[:, None]).ravel()
    prior = {"coef": bl.Prior("Normal", mu=0, sigma=SD)}
    model = bl.LogisticRegression(prior=prior, fit_intercept=False, engine=engine, random_state=0)
    return model.fit(X, y)


def assert_matches_quadrature(fit):
    grid, successes = np.linspace(-60, 60, 4001), SUCCESSES[:, None]
    log_likelihood = successes * grid + TRIALS * special.log_expit(-grid)
    mass = special.softmax(log_likelihood - (grid / SD) ** 2 / 2, axis=1)
    mean = mass @ grid
    sd = np.sqrt(mass @ grid**2 - mean**2)
    draws = (fit._fit.params["coef"] @ ROTATION.T).T.reshape(LEVELS, 4, 1000)
    for statistic, exact, method in ((np.mean, mean, "mean"), (np.std, sd, "sd")):
        errors = (statistic(draws, axis=(1, 2)) - exact) / array_stats.mcse(draws, method=method)
        assert np.abs(errors).max() < 4.5
        assert abs(errors.mean()) < 4.5 / np.sqrt(LEVELS)


@pytest.fixture
def runs(monkeypatch):
    """The lanes' class, angle, draws and thinning of each run after a warm-up."""
    seen, sample = [], Lanes.sample

    def watched(lanes, angle, draws, thin):
        seen.append((type(lanes), angle, draws, thin))
        return sample(lanes, angle, draws, thin)

    monkeypatch.setattr(Lanes, "sample", watched)
    return seen


def test_the_ladder_ends_here_and_matches_quadrature(runs):
    assert_matches_quadrature(fit_levels())
    assert runs[-1][0] is WideLanes


def test_a_run_that_falls_short_is_extended_and_not_thrown_away(runs, monkeypatch):
    monkeypatch.setattr(wide_hmc, "_AMPLE_ESS", 10**6)
    assert_matches_quadrature(fit_levels(WideHMC()))
    angle = runs[0][1]
    assert runs == [(WideLanes, angle, 250, 1), (WideLanes, angle, 125, 2)]


def test_a_run_that_diverged_is_replaced_by_one_with_shorter_steps(runs, monkeypatch):
    move = Lanes.move

    def diverging_in_the_first_run(lanes, angle):
        chance, diverged = move(lanes, angle)
        return chance, diverged | (len(runs) == 1)

    monkeypatch.setattr(Lanes, "move", diverging_in_the_first_run)
    assert_matches_quadrature(fit_levels(WideHMC()))
    first, second = runs
    assert second[1] < first[1]
    assert second[2:] == (250, 2)


def test_gradients_cancel_the_sampling_error_of_a_normal_covariance():
    rng, size = np.random.default_rng(0), 20
    root = np.eye(size) + 0.1 * rng.standard_normal((size, size))
    z = rng.standard_normal((2 * size, size))  # too few for their own covariance to be near
    moments = Moments(Mode(np.ones(size), np.zeros(1), np.zeros(size), np.triu(root)))
    moments.add(z @ root.T, -z @ np.linalg.inv(root), trajectories=10**12)
    centre, found = moments.reference()
    np.testing.assert_allclose(centre, root @ z.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(found @ found.T, root @ root.T, atol=1e-6)


def test_rows_in_several_blocks_are_centred_once_for_all_rough_gradients(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = 5 + rng.standard_normal((20_000, 3)), rng.random(20_000) < 0.3
    fit = bl.LogisticRegression(method="laplace").fit(X, y)._fit
    target, thetas = target_of(fit.model, fit.rows, jacobian=True), rng.random((16, 4))
    value, gradient = target.log_density(thetas), target.gradient(thetas)
    target.gradient(thetas, rough=True)
    monkeypatch.delattr(ColumnBlock, "centred")
    np.testing.assert_allclose(target.gradient(thetas, rough=True), gradient, rtol=1e-4, atol=0.01)
    np.testing.assert_allclose(target.log_density(thetas), value, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [1, 30, 1000])
def test_softmax_slopes_are_right_and_never_subnormal(dtype, spread):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    eta, y = (spread * rng.standard_normal((3, 2, 500))).astype(dtype), rng.integers(4, size=500)
    family = Softmax()
    family.classes = 4
    slope = family.slope(y, eta, {})
    proba = special.softmax(np.concatenate([np.zeros((1, 2, 500)), eta]), axis=0)
    exact = (np.eye(4)[y].T[:, None] - proba)[1:]
    np.testing.assert_allclose(slope, exact, atol=10 * limits.eps)
    assert slope.dtype == dtype
    assert np.abs(slope[slope != 0]).min() >= limits.tiny
