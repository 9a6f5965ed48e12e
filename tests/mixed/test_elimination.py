"""The structured linear algebra, against the same sums written out in dense matrices."""

import numpy as np
import pytest
import scipy
from scipy import sparse

from bayeslin.linalg import tiles
from bayeslin.linalg.design import ColumnBlock
from bayeslin.linalg.links import Links
from bayeslin.mixed import joint as joint_module
from bayeslin.mixed.approximation import Approximation, Transport
from bayeslin.mixed.joint import Joint
from bayeslin.mixed.laplace import LaplaceMarginal
from bayeslin.mixed.model import MixedModel
from bayeslin.parallel import spans
from bayeslin.protocols import difference_gradient

ROWS = 90


class Counts:
    """Poisson rows for each of two predictors and for their sum, scaled by one own parameter."""

    mix = np.array([[1.0, 0], [0, 1], [1, 1]])

    def __init__(self, y):
        self.y = y[:, None]

    def cuts(self, length):
        return spans(ROWS, length)

    def take(self, rows):
        return Counts(self.y[:, 0, rows])

    def _eta(self, eta, own):
        return np.tensordot(self.mix, eta, 1) + own

    def log_density(self, eta, own):
        return (self.y * self._eta(eta, own) - np.exp(self._eta(eta, own))).sum(axis=0)

    def total(self, eta, own):
        return self.log_density(eta, own).sum(axis=1)

    def slope(self, eta, own):
        return np.tensordot(self.mix.T, self.y - np.exp(self._eta(eta, own)), 1)

    def curvature(self, eta, own):
        return np.einsum("kp,kq,kdr->pqdr", self.mix, self.mix, np.exp(self._eta(eta, own)))


class Everything(MixedModel):
    """Three nested factors, two crossed ones, a dense term and a sparse one."""

    own_count = 1

    def __init__(self, linked=()):
        """The levels of the `linked` terms depend on each other."""
        self.linked = linked
        rng = np.random.default_rng(0)
        pupils, both, second = rng.integers(24, size=ROWS), np.eye(2), np.array([[0.0], [1]])
        classes = rng.permutation(24) // 3
        classes = np.sort(classes) if linked else classes  # so that they fit in a narrow band

        def values(size):
            return np.column_stack([np.ones(ROWS), rng.normal(size=(ROWS, size - 1))])

        self.terms = [
            ColumnBlock(values(1), second, classes[pupils] // 3, 3),
            ColumnBlock(values(2), np.array([[1, 0.5], [-1, 0.5]]), pupils, 26),
            ColumnBlock(values(2), both, rng.integers(4, size=ROWS), 4),
            ColumnBlock(values(2), np.ones((2, 1)), classes[pupils], 8),
            ColumnBlock(values(1), second, rng.integers(5, size=ROWS), 5),
            ColumnBlock(values(3), both),
            ColumnBlock(sparse.random_array((ROWS, 4), density=0.3, rng=rng, format="csr"), second),
        ]
        self.fixed = [ColumnBlock(values(2), both), ColumnBlock(rng.normal(size=(ROWS, 1)), second)]
        self.y, self.start = rng.poisson(2, (3, ROWS)), rng.normal(0, 0.2, 5 + 1 + 3)

    def likelihood(self, rows):
        return Counts(self.y[:, rows])

    def roots(self, scales):
        a, b, c = np.exp(scales.T - 1)
        pair = np.array([[a, 0 * a], [b - c, c]]).transpose(2, 0, 1)
        diagonals = [np.array(each).T for each in ([b], [a, c], [c], [a, b, c], [b] * 4)]
        return [diagonals[0], pair, pair * 2, *diagonals[1:]]

    def links(self, scales):
        """Each level hangs from the one before, and most from the third before too."""
        found = {}
        for at in self.linked:
            own = np.arange(self.terms[at].levels)
            wave = np.cos(own + scales[:, :1]) if at % 2 else np.cos(own)
            parents = [own - 1, np.where(own % 5, own - 3, -1).clip(-1)]
            found[at] = Links(1 + wave / 2, parents, [wave, -0.3])
        return found

    def log_prior(self, thetas):
        return -(thetas**2).sum(axis=1) / 2

    def prior_slope(self, thetas):
        return -thetas[:, :5]

    def prior_precision(self, theta):
        return np.eye(5)

    def constrain(self, thetas, effects=None):
        return {"theta": thetas}


def design(blocks):
    """(predictors, rows, coefficients)"""
    parts = []
    for block in blocks:
        values = block.values.toarray() if sparse.issparse(block.values) else block.values
        levels = np.ones((ROWS, 1)) if block.codes is None else np.eye(block.levels)[block.codes]
        parts.append(np.einsum("pc,rs,rl->prcsl", block.loadings, values, levels))
    return np.concatenate([part.reshape(2, ROWS, -1) for part in parts], axis=2)


def covariance(model, theta):
    parts, links = [], model.links(theta[None, 6:])
    for at, (root,) in enumerate(model.roots(theta[None, 6:])):
        term = model.terms[at]
        between = np.eye(term.levels)  # each level, as a sum of the innovations
        if at in links:
            between *= links[at].sds
            for level, j in np.ndindex(term.levels, 2):
                if (parent := links[at].parents[j][level]) >= 0:
                    weights = np.resize(links[at].weights[j], term.levels)
                    between[level] += weights[level] * between[parent]
        within = np.diag(root**2) if root.ndim == 1 else root @ root.T
        parts.append(np.kron(np.kron(np.eye(term.shape[0]), within), between @ between.T))
    return scipy.linalg.block_diag(*parts)


def dense_laplace(model, theta):
    Z, rows, own = design(model.terms), model.likelihood(np.arange(ROWS)), theta[None, 5:6]
    prior, effects = np.linalg.inv(covariance(model, theta)), np.zeros(Z.shape[2])
    for _ in range(15):
        eta = (Z @ effects + design(model.fixed) @ theta[:5])[:, None]
        weighted = np.einsum("pqr,qri->pri", rows.curvature(eta, own)[:, :, 0], Z)
        precision = np.tensordot(Z, weighted, ([0, 1], [0, 1])) + prior
        slope = np.tensordot(rows.slope(eta, own)[:, 0], Z, 2) - prior @ effects
        effects += np.linalg.solve(precision, slope)
    volume = np.linalg.slogdet(prior)[1] - np.linalg.slogdet(precision)[1]
    return rows.total(eta, own)[0] + (volume - effects @ prior @ effects - theta @ theta) / 2


@pytest.mark.parametrize(
    ("linked", "tree", "banded"), [((), 3, 0), ((2, 3), 2, 0), ((1,), 0, 2), ((0, 1, 4), 0, 1)]
)
@pytest.mark.slow
def test_laplaces_method_and_its_gradient(linked, tree, banded):
    model = Everything(linked)
    target, thetas = LaplaceMarginal(model), np.array([model.start, -model.start])
    assert (len(target.arrangement.tree), len(target.arrangement.banded)) == (tree, banded)
    expected = [dense_laplace(model, theta) for theta in thetas]
    np.testing.assert_allclose(target.log_density(thetas), expected, rtol=1e-11)
    differences = difference_gradient(target.log_density, thetas, 0, together=True)
    np.testing.assert_allclose(target.gradient(thetas), differences, atol=1e-5)


@pytest.mark.parametrize(
    ("dense_work", "wide", "linked"),
    [(1e7, 0, ()), (3e4, 2, ()), (0, 6, ()), (1e7, 0, (1, 2)), (0, 6, (1, 2))],
)
@pytest.mark.slow
def test_the_transport_has_the_jacobian_and_gradient_that_it_claims(
    monkeypatch, dense_work, wide, linked
):
    monkeypatch.setattr(joint_module, "_DENSE_WORK", dense_work)
    monkeypatch.setattr(tiles, "_TILE_CELLS", 20)
    monkeypatch.setattr(tiles, "_FEWEST_ROWS", 10)
    model, rng = Everything(linked), np.random.default_rng(1)
    joint, hyper = Joint(model), model.start[None, 5:]
    size = joint.arrangement.size
    assert len(joint.arrangement.wide) == wide and len(joint.tiles.cut(1)) > 8
    approximation, volumes = Approximation(joint, joint.vector(model.start), hyper), []
    for at in (hyper + 0.3, hyper):
        transport = Transport(approximation, at.repeat(size, axis=0))
        T = transport.coefficients(np.eye(size)) - transport.coefficients(None)
        volumes.append(np.linalg.slogdet(T)[1] - transport.log_jacobian[0])
    assert volumes[0] == pytest.approx(volumes[1], abs=1e-8)

    # At the approximation's own scales, z is standard normal under it.
    fixed = np.isin(np.arange(size), joint.fixed)
    precision = (approximation.times(T) + transport.normals.pull(T) + fixed * T) @ T.T
    assert np.abs(np.log(np.linalg.eigvalsh(precision))).max() < (0.25 if wide else 1e-8)
    centre = transport.coefficients(None)
    pull = approximation.times(centre) + transport.normals.pull(centre) + fixed * centre
    assert np.abs((approximation.linear[0] - pull[0]) @ T.T).max() < 1e-3

    moved = Transport(approximation, hyper + rng.normal(0, 0.3, (2, 4)))
    z = rng.normal(0, 0.3, (2, size))
    differences = difference_gradient(lambda z: moved.evaluate(z)[0], z, 0)
    np.testing.assert_allclose(moved.force(z) - z, differences, atol=1e-5)
