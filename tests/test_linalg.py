"""The design operator and the dense solvers, against the same sums written out in full."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.linear_model import Ridge

from bayeslin.linalg.design import ColumnBlock, DesignOperator
from bayeslin.linalg.intervals import Intervals
from bayeslin.linalg.ridge import solve_ridge
from bayeslin.linalg.spectral import SpectralSystem, decompose, krylov_space

ROWS = 30


def every_kind_of_block():
    """The operator, and its (channels, rows, coefficients) entries."""
    rng, channels = np.random.default_rng(0), np.eye(3)
    X, centre = sparse.random_array((ROWS, 4), density=0.4, rng=rng).toarray(), rng.normal(size=4)
    values, mixed = rng.normal(size=(ROWS, 2)), np.array([[0, 0], [1, 0.5], [-1, 2]])
    few, many = np.sort(rng.integers(2, size=ROWS)), rng.integers(40, size=ROWS)
    blocks = [
        (ColumnBlock(sparse.csr_array(X), channels[:, :2], centre=centre), X - centre),
        (ColumnBlock(values, mixed), values),
        (ColumnBlock(values, mixed, many, 40), values),
        (ColumnBlock(np.ones((ROWS, 1)), channels[:, [1]], few, 3), np.ones((ROWS, 1))),
        (ColumnBlock(np.zeros((ROWS, 0)), channels), np.zeros((ROWS, 0))),
    ]
    entries = []
    for block, dense in blocks:
        levels = np.ones((ROWS, 1)) if block.codes is None else np.eye(block.levels)[block.codes]
        each = np.einsum("pc,rs,rl->prcsl", block.loadings, dense, levels)
        entries.append(each.reshape(3, ROWS, block.count))
    return DesignOperator([block for block, _ in blocks]), np.concatenate(entries, axis=2)


@pytest.mark.parametrize("rows", [slice(None), slice(3, 11), np.array([7, 2, 2])])
def test_the_operators_products_are_those_of_its_entries(rows):
    (design, A), rng = every_kind_of_block(), np.random.default_rng(1)
    design, A = design.take(rows), A[:, rows]
    vectors, by_row = rng.normal(size=(5, design.size)), rng.normal(size=(3, 5, design.rows))
    assert_allclose(design.apply(vectors), np.einsum("pri,di->pdr", A, vectors), atol=1e-12)
    assert_allclose(design.adjoint(by_row), np.einsum("pri,pdr->di", A, by_row), atol=1e-12)

    curvature = by_row[:, :3] + by_row[:, :3].swapaxes(0, 1)
    gram = np.einsum("pri,pqr,qrj->ij", A, curvature, A, optimize=True)
    assert_allclose(design.gram(curvature), gram, atol=1e-11)
    assert_allclose(design.sparse_gram(curvature).toarray(), gram, atol=1e-11)


@pytest.mark.parametrize("is_coupled", [True, False])
def test_a_gram_from_the_curvatures_parts_is_that_of_the_whole(is_coupled, monkeypatch):
    monkeypatch.setattr("bayeslin.linalg.design._SLAB_CELLS", 1)
    rng = np.random.default_rng(0)
    X, (diagonal, u) = rng.normal(size=(ROWS, 2)), rng.normal(size=(2, 3, ROWS))
    curvature = -u[:, None] * u * is_coupled
    curvature[range(3), range(3)] = diagonal
    gram = ColumnBlock(X, np.eye(3)).gram_of_parts(diagonal, u if is_coupled else None)
    assert_allclose(gram, np.einsum("ri,pqr,rj->piqj", X, curvature, X).reshape(6, 6), atol=1e-11)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("columns", [6, 50])
def test_ridge_is_scikit_learns(columns, storage):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(ROWS, columns)), rng.normal(size=ROWS), 1 + rng.random(ROWS)
    widths, means = 0.2 + rng.random((2, columns)), rng.normal(size=columns)
    found = solve_ridge(ColumnBlock(storage(X)), y, widths, means, penalty=3, weights=weights)
    for ours, each in zip(found, widths, strict=True):
        peer = Ridge(3, fit_intercept=False).fit(X * each, y - X @ means, weights)
        assert_allclose(ours, means + each * peer.coef_, rtol=1e-8)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("columns", [6, 50])
def test_a_spectral_system_is_the_normal_model_even_with_dependent_columns(columns, storage):
    rng, sigma, tau = np.random.default_rng(0), 0.7, 1.6
    X, y = rng.normal(size=(ROWS, 5)) @ rng.normal(size=(5, columns)), rng.normal(size=ROWS)
    system, penalty = SpectralSystem.of(*decompose(storage(X)), y), np.array([sigma / tau]) ** 2
    assert len(system.responses) == 5

    squares, volume = system.marginal(penalty)
    density = -(squares / sigma**2 + volume + ROWS * np.log(2 * np.pi * sigma**2)) / 2
    law = stats.multivariate_normal(cov=sigma**2 * np.eye(ROWS) + tau**2 * X @ X.T)
    assert_allclose(density, law.logpdf(y))

    covariance, each = np.linalg.inv(X.T @ X / sigma**2 + np.eye(columns) / tau**2), np.ones(4000)
    coordinates = system.draws(penalty * each, sigma * each, rng.standard_normal((4000, 5)))
    errors = system.space.lift(coordinates, tau * each, rng) - covariance @ X.T @ y / sigma**2
    white = np.linalg.solve(np.linalg.cholesky(covariance), errors.T)
    assert np.abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(4000)
    assert_allclose(np.cov(white), np.eye(columns), atol=4.5 * np.sqrt(2 / 4000))


def test_a_krylov_space_finds_the_outlying_eigenvalues():
    values = np.r_[np.linspace(1, 2, 297), 10, 20, 40][:, None]
    start = np.random.default_rng(0).normal(size=(300, 4))
    span, within = krylov_space(lambda vectors: values * vectors, start, 40)
    assert_allclose(span.T @ span, np.eye(40), atol=1e-8)
    assert_allclose(np.linalg.eigvalsh(within)[-3:], [10, 20, 40])


def test_long_running_sums_are_the_totals_of_the_intervals_that_cover_each_point(monkeypatch):
    monkeypatch.setattr("bayeslin.linalg.intervals._LEAST_FOLDED", 20)
    rng, sizes = np.random.default_rng(0), np.array([70, 3, 45, 33])
    parts, starts = np.arange(4).repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes)
    points = np.arange(len(parts))
    first, end = rng.integers(starts, points + 1), points + 1
    logs, covers = (
        rng.normal(size=(2, len(parts))),
        (first <= points[:, None]) & (end > points[:, None]),
    )
    shares = Intervals(first, end, np.ones(len(parts)), parts).softmax(logs)
    totals = np.exp(logs) @ covers.T
    assert_allclose(shares.totals * np.exp(shares.top), totals)
    assert_allclose(shares.spread(logs), np.exp(logs) * ((logs / totals) @ covers))
