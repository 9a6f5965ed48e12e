"""PyMC transforms that samplers see and readers do not. Importing this imports PyMC."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ZeroSumTransform
from pymc.logprob.transforms import Transform


class Standardise(Transform):
    """Samples a normal variable as (x - mu) / sigma, which has no units and forms no funnel."""

    name, ndim_supp = "standard", 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return inputs[-2] + inputs[-1] * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(inputs[-1]) + pt.zeros_like(value)


class _Whiten(Transform):
    """The same for runs of multivariate normals, each run with one root of its covariance."""

    name = "white"

    def __init__(self, runs: Sequence[tuple[int, int]], shape: tuple[int, ...]) -> None:
        self.runs, self.shape, self.ndim_supp = runs, shape, len(shape)

    def _times(self, value: Any, matrices: Sequence[Any]) -> Any:
        parts, start, lead = [], 0, self.shape[:-1]
        for (count, size), matrix in zip(self.runs, matrices, strict=True):
            run = value[..., start : (start := start + count * size)].reshape((-1, size))
            parts.append(pt.dot(run, matrix.T).reshape((*lead, count * size)))
        return pt.specify_shape(pt.concatenate(parts, axis=-1), self.shape)

    def _roots(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return inputs[1 : 1 + len(self.runs)]  # the size comes first

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._times(value, [pt.linalg.inv(root) for root in self._roots(inputs)])

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._times(value, self._roots(inputs))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        pairs = zip(self.runs, self._roots(inputs), strict=True)
        one_class = sum(count * pt.log(pt.diagonal(root)).sum() for (count, _), root in pairs)
        return math.prod(self.shape[:-1]) * one_class


def normal_runs(
    name: str, runs: Sequence[tuple[int, int]], roots: Sequence[Any], dims: Sequence[str]
) -> Any:
    """One variable: for each (count, size) and triangular root, that many normal vectors."""
    shape = tuple(len(pm.modelcontext(None).coords[dim]) for dim in dims)
    white = _Whiten(runs, shape)

    def logp(value: Any, *given: Any) -> Any:
        standard = pm.logp(pm.Normal.dist(), white.forward(value, None, *given)).sum()
        return standard - white.log_jac_det(value, None, *given)

    return pm.CustomDist(
        name,
        *roots,
        dist=lambda *given: white.backward(pm.Normal.dist(shape=shape), None, *given),
        logp=logp,
        support_point=lambda *_: pt.zeros(shape),
        ndim_supp=len(shape),
        ndims_params=[2] * len(roots),
        class_name="MvNormal",
        default_transform=white,
        dims=dims,
    )


class _Orthonormal(Transform):
    """Samples correlated slopes as independent standard normals, which may sum to zero."""

    name, ndim_supp = "orthonormal", 1

    def __init__(self, mean: np.ndarray, root: np.ndarray, zero_sum: bool) -> None:
        self.mean, self.root, self.inverse = mean, root, np.linalg.inv(root)
        self.constraint = ZeroSumTransform([-2]) if zero_sum else None

    def forward(self, value: Any, *inputs: Any) -> Any:
        white = pt.dot(value - self.mean, self.inverse.T)
        return white if self.constraint is None else self.constraint.forward(white)

    def backward(self, value: Any, *inputs: Any) -> Any:
        white = value if self.constraint is None else self.constraint.backward(value)
        return self.mean + pt.dot(white, self.root.T)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return np.log(np.diag(self.root)).sum() + pt.zeros_like(self.backward(value)[..., 0])


def joint_normal(
    name: str, mean: np.ndarray, root: np.ndarray, dims: Sequence[str], *, zero_sum: bool
) -> Any:
    """With `zero_sum`, there is a vector for each class, and they sum to zero."""
    transform = _Orthonormal(mean, root, zero_sum)
    return pm.MvNormal(name, mu=mean, chol=root, dims=dims, default_transform=transform)


class Arctanh(Transform):
    """For a vector of correlations that has one joint density."""

    name, ndim_supp = "arctanh", 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.arctanh(value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.tanh(value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return 2 * (math.log(2) - pt.logaddexp(value, -value)).sum(axis=-1)


class SumToZero(ZeroSumTransform):
    """PyMC's own fits the density's shape only along the last axes."""

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros(())
