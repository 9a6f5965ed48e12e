"""The distributions that PyMC lacks.

Each prior is a density of the reported parameter itself, so that a declaration's mode is the MAP.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import HalfFlatRV, PositiveContinuous
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.tensor.random.op import RandomVariable

from bayeslin.declare.transforms import correlation_root, correlations_of
from bayeslin.errors import PriorError
from bayeslin.generative.densities import inverse_wishart_roots
from bayeslin.priors import Prior, pymc_distribution


def _printed(name: str) -> tuple[str, str]:
    return name, rf"\operatorname{{{name}}}"


def _repeated(point: Any, size: Any, axes: int) -> Any:
    """To the variable's shape. Asking the variable for its shape would draw it."""
    if rv_size_is_none(size):
        return point
    return pt.broadcast_to(point, (*size, *tuple(point.shape)[point.ndim - axes :]))


def _log_pivots(factor: Any) -> Any:
    diagonal = pt.arange(factor.shape[-1])
    return pt.log(factor[..., diagonal, diagonal])


class Truncated:
    """A distribution cut to positive values, or to those between 0 and 1."""

    def __init__(self, whole: Any, arguments: Sequence[str], upper: float | None) -> None:
        self.whole, self.arguments, self.ends = whole, arguments, {"lower": 0, "upper": upper}
        self.__name__ = f"Truncated{whole.__name__}"

    def __call__(self, name: str, **given: Any) -> Any:
        whole = self.whole.dist(**{key: given.pop(key) for key in self.arguments})
        return pm.Truncated(name, whole, **self.ends, **given)

    def dist(self, shape: Any = None, **arguments: Any) -> Any:
        return pm.Truncated.dist(self.whole.dist(**arguments), **self.ends, shape=shape)


class _ReciprocalRV(HalfFlatRV):
    name, _print_name = "reciprocal", _printed("Reciprocal")


class Reciprocal(PositiveContinuous):
    """The improper density 1 / x."""

    rv_op = _ReciprocalRV()

    @classmethod
    def dist(cls, **where: Any) -> Any:
        return super().dist([], **where)

    def logp(value: Any) -> Any:
        return -pt.log(value)


def _matrix_size(pairs: int) -> int:
    return math.isqrt(2 * pairs) + 1


class _LKJPairsRV(RandomVariable):
    name, signature, dtype = "lkj_pairs", "(k)->(k)", "floatX"
    _print_name = _printed("LKJCorr")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, eta: Any, size: Any) -> np.ndarray:
        """The partial correlations are independent, with symmetric Beta distributions."""
        width = _matrix_size(count := eta.shape[-1])
        shapes = eta + (width - 2 - np.tril_indices(width, -1)[1]) / 2
        partials = 2 * rng.beta(shapes, shapes, (*size, count) if size else None) - 1
        return np.apply_along_axis(correlations_of, -1, partials, width, np)


class LKJPairs(pm.Continuous):
    """The correlations below the diagonal of a matrix, of which `pm.LKJCorr` gives the factor.

    `eta` is repeated for each pair.
    """

    rv_op = _LKJPairsRV()

    @classmethod
    def dist(cls, eta: Any, **where: Any) -> Any:
        return super().dist([pt.as_tensor(eta)], **where)

    def support_point(variable: Any, size: Any, eta: Any) -> Any:
        return pt.zeros_like(eta)

    def logp(value: Any, eta: Any) -> Any:
        """Up to a constant. Pairs that make no correlation matrix are impossible."""
        root = correlation_root(value, _matrix_size(eta.type.shape[-1]))
        log_determinant = 2 * _log_pivots(root).sum()
        return pt.switch(pt.isnan(log_determinant), -np.inf, (eta[0] - 1) * log_determinant)


class _InverseChiRV(RandomVariable):
    name, signature, dtype = "inverse_chi", "(),()->()", "floatX"
    _print_name = _printed("InverseChi")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, nu: Any, psi: Any, size: Any) -> np.ndarray:
        return np.sqrt(psi / rng.chisquare(nu, size or np.broadcast(nu, psi).shape))


class InverseChi(PositiveContinuous):
    """A standard deviation whose square is psi / χ²(nu)."""

    rv_op = _InverseChiRV()

    @classmethod
    def dist(cls, nu: Any, psi: Any, **where: Any) -> Any:
        return super().dist([pt.as_tensor(nu), pt.as_tensor(psi)], **where)

    def support_point(variable: Any, size: Any, nu: Any, psi: Any) -> Any:
        return _repeated(pt.sqrt(psi / nu), size, 0)

    def logp(value: Any, nu: Any, psi: Any) -> Any:
        constant = np.log(2) + nu / 2 * pt.log(psi / 2) - pt.gammaln(nu / 2)
        density = constant - (nu + 1) * pt.log(value) - psi / (2 * value**2)
        return pt.switch(value > 0, density, -np.inf)


class _InverseWishartRV(RandomVariable):
    name, signature, dtype = "inverse_wishart", "(),(p,p)->(p,p)", "floatX"
    _print_name = _printed("InverseWishart")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, nu: Any, psi: Any, size: Any) -> np.ndarray:
        batch = size or np.broadcast_shapes(np.shape(nu), psi.shape[:-2])
        roots = inverse_wishart_roots(nu, np.linalg.cholesky(psi).mT, tuple(batch), rng)
        return roots.mT @ roots


class InverseWishart(pm.Continuous):
    rv_op = _InverseWishartRV()

    @classmethod
    def dist(cls, nu: Any, psi: Any, **where: Any) -> Any:
        return super().dist([pt.as_tensor(nu), pt.as_tensor(psi)], **where)

    def support_point(variable: Any, size: Any, nu: Any, psi: Any) -> Any:
        return _repeated(psi / (nu[..., None, None] - psi.shape[-1] + 1), size, 2)

    def logp(value: Any, nu: Any, psi: Any) -> Any:
        width = psi.shape[-1]
        factor, root = pt.linalg.cholesky(value), pt.linalg.cholesky(psi)
        white = pt.linalg.solve_triangular(factor, root, lower=True)
        pivots, own = (_log_pivots(each).sum(-1) for each in (factor, root))
        log_gamma = pt.gammaln((nu[..., None] - pt.arange(width)) / 2).sum(-1)
        constant = nu * (own - width * np.log(2) / 2) - width * (width - 1) / 4 * np.log(np.pi)
        return constant - log_gamma - (nu + width + 1) * pivots - (white**2).sum((-2, -1)) / 2


class _FlatCovarianceRV(RandomVariable):
    name, signature, dtype = "flat_covariance", "(p,p)->(p,p)", "floatX"
    _print_name = _printed("FlatCovariance")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, start: Any, size: Any) -> np.ndarray:
        raise PriorError("A flat prior on the covariance cannot be drawn from. Use prior='weak'.")


class FlatCovariance(pm.Continuous):
    """Uniform over the positive definite matrices. Samplers begin at `start`."""

    rv_op = _FlatCovarianceRV()

    @classmethod
    def dist(cls, start: Any, **where: Any) -> Any:
        return super().dist([pt.as_tensor(start)], **where)

    def support_point(variable: Any, size: Any, start: Any) -> Any:
        return _repeated(start, size, 2)

    def logp(value: Any, start: Any) -> Any:
        return pt.zeros_like(value[..., 0, 0])


class LKJCovariance:
    """One matrix whose factor is `pm.LKJCholeskyCov`, with this prior on each sd."""

    __name__ = "LKJCovariance"

    def __init__(self, sd: Prior, width: int) -> None:
        self.sd = sd
        self.width = width

    def __call__(self, name: str, eta: float, shape: Any, **where: Any) -> Any:
        return pm.modelcontext(None).register_rv(self.dist(eta, shape), name, **where)

    def dist(self, eta: float, shape: Any) -> Any:
        return pm.CustomDist.dist(
            eta,
            dist=self._matrix,
            logp=self._logp,
            support_point=lambda *_: pt.diag(self._start() ** 2),
            signature="()->(p,p)",
            class_name=self.__name__,
        )

    def _sds(self) -> Any:
        return pymc_distribution(self.sd).dist(**self.sd.parameters, shape=self.width)

    def _start(self) -> Any:
        return pm.distributions.distribution.support_point(self._sds())

    def _packed(self, eta: Any) -> Any:
        return pm.LKJCholeskyCov.dist(eta, self.width, self._sds(), compute_corr=False)

    def _matrix(self, eta: Any, size: Any) -> Any:
        factor = pm.math.expand_packed_triangular(self.width, self._packed(eta))
        return factor @ factor.T

    def _logp(self, value: Any, eta: Any) -> Any:
        factor = pt.linalg.cholesky(value)
        log_volume = self.width * np.log(2) + np.arange(self.width, 0, -1) @ _log_pivots(factor)
        return pm.logp(self._packed(eta), factor[np.tril_indices(self.width)]) - log_volume


class _FractionalCountsRV(RandomVariable):
    name, signature, dtype = "fractional_counts", "(),(p)->(p)", "floatX"
    _print_name = _printed("FractionalCounts")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, n: Any, p: Any, size: Any) -> np.ndarray:
        return rng.multinomial(np.rint(n).astype(np.int64), p, size)


class FractionalCounts(pm.Continuous):
    """The multinomial's formula, for counts that `pm.Multinomial` would round down."""

    rv_op = _FractionalCountsRV()

    @classmethod
    def dist(cls, n: Any, p: Any, **where: Any) -> Any:
        return super().dist([pt.as_tensor(n), pt.as_tensor(p)], **where)

    def logp(value: Any, n: Any, p: Any) -> Any:
        terms = pt.switch(value > 0, value * pt.log(p), 0) - pt.gammaln(value + 1)
        return pt.gammaln(n + 1) + terms.sum(axis=-1)
