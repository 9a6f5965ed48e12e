"""HMC and the driver's remedies, on posteriors with walls that quadrature can still solve."""

from types import SimpleNamespace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import linalg, special, stats

import bayeslin as bl
from bayeslin.engines.sample import driver, hamiltonian
from bayeslin.engines.sample.hmc import Affine, DenseKernel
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
    draws = np.moveaxis(fit.idata_["posterior"]["coef"].to_numpy() @ ROTATION.T, -1, 0)
    for statistic, exact, method in ((np.mean, mean, "mean"), (np.std, sd, "sd")):
        errors = (statistic(draws, axis=(1, 2)) - exact) / array_stats.mcse(draws, method=method)
        assert np.abs(errors).max() < 4.5
        assert abs(errors.mean()) < 4.5 / np.sqrt(LEVELS)


@pytest.fixture
def runs(monkeypatch):
    """For each run: its steps in a quarter turn, its thinning, and the draws that it inherits."""
    seen, run = [], driver.Chains.run

    def watched(chains):
        seen.append(
            SimpleNamespace(steps=chains.kernel.steps, thin=chains.thin, kept=chains.filled)
        )
        return run(chains)

    monkeypatch.setattr(driver.Chains, "run", watched)
    return seen


def test_auto_ends_here_and_matches_quadrature():
    fit = fit_levels()
    assert fit.engine_ == "hmc"
    assert_matches_quadrature(fit)
    # The kinetic energy alone has this variance, and the potential adds about as much.
    assert LEVELS / 2 < fit.idata_["sample_stats"]["energy"].var() < 2 * LEVELS


def test_a_run_that_falls_short_is_extended_and_not_thrown_away(runs, monkeypatch):
    monkeypatch.setattr(driver.Chains, "least_ess", 2000)
    assert_matches_quadrature(fit_levels("hmc"))
    before, last = runs[-2:]
    assert last.steps == before.steps and last.thin > before.thin and last.kept > 0


def test_a_run_that_diverged_is_replaced_by_one_with_shorter_steps(runs, monkeypatch):
    move = DenseKernel.move

    def diverging_in_the_first_run(kernel, angle, steps):
        stats = move(kernel, angle, steps)
        return stats | {"diverging": stats["diverging"] | (len(runs) == 1)}

    monkeypatch.setattr(DenseKernel, "move", diverging_in_the_first_run)
    assert_matches_quadrature(fit_levels("hmc"))
    assert runs[1].steps > runs[0].steps and runs[1].kept == 0


@pytest.mark.parametrize(("thin", "count"), [(None, 5), (1, 1)])
def test_divergences_that_no_remedy_cures_are_counted_in_a_whole_run(
    runs, monkeypatch, thin, count
):
    monkeypatch.setattr(hamiltonian, "_DIVERGENCE", -np.inf)
    model = bl.LogisticRegression("y ~ 1", engine=bl.engines.HMC(thin=thin), random_state=0)
    with pytest.warns(bl.ConvergenceWarning, match="4,000 of 4,000 transitions diverged"):
        model.fit({"y": np.arange(100) % 2})
    assert len(runs) == count
    # Beta(50, 50), which the weak prior hardly moves.
    assert model.summary()["sd"].item() == pytest.approx(0.201, rel=4 / np.sqrt(2 * 400))


def test_gradients_cancel_the_sampling_error_of_a_normal_covariance():
    rng, size = np.random.default_rng(0), 40
    root = np.diag(np.geomspace(0.5, 2, size))
    target = SimpleNamespace(gradient=lambda thetas, **_: -thetas @ np.linalg.inv(root @ root))
    thetas = rng.standard_normal((5 * size, size)) @ root
    found = Affine(target, np.ones(size), np.eye(size)).refitted(thetas).root

    def worst_ratio(covariance):
        return np.exp(np.abs(np.log(linalg.eigvalsh(covariance, root @ root))).max())

    assert worst_ratio(np.cov(thetas.T)) > 2.5
    assert worst_ratio(found @ found.T) < 1.5


@pytest.mark.parametrize("slope", [1e200, np.inf, np.nan])
def test_gradients_that_cannot_be_squared_leave_the_whitening_as_it_is(slope):
    target = SimpleNamespace(gradient=lambda thetas: -slope * thetas)
    density = Affine(target, np.zeros(3), np.eye(3))
    with np.errstate(all="ignore"):
        assert density.refitted(np.random.default_rng(0).standard_normal((50, 3))) is density


def test_rows_in_several_blocks_are_centred_once_for_all_gradients(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = 5 + rng.standard_normal((20_000, 3)), rng.random(20_000) < 0.3
    fit = bl.LogisticRegression(method="laplace").fit(X, y)._fit
    target, thetas = target_of(fit.model, fit.rows, jacobian=True), rng.random((16, 4))
    value, near = target.log_density(thetas), target.expand(thetas[0])
    target.gradient(thetas)
    monkeypatch.delattr(ColumnBlock, "centred")
    np.testing.assert_allclose(target.gradient(thetas)[0], near.gradient, rtol=1e-10)
    np.testing.assert_allclose(target.log_density(thetas), value, rtol=1e-12)


@pytest.mark.parametrize("spread", [1, 30, 1000])
def test_softmax_slopes_are_right_and_never_subnormal(spread):
    rng, limits = np.random.default_rng(0), np.finfo(float)
    eta, y = spread * rng.standard_normal((3, 2, 500)), rng.integers(4, size=500)
    family = Softmax()
    family.classes = 4
    slope = family.slope(y, eta, {})
    proba = special.softmax(np.concatenate([np.zeros((1, 2, 500)), eta]), axis=0)
    exact = (np.eye(4)[y].T[:, None] - proba)[1:]
    np.testing.assert_allclose(slope, exact, atol=10 * limits.eps)
    assert np.abs(slope[slope != 0]).min() >= limits.tiny
