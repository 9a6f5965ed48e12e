"""The coordinates that a declaration offers to samplers. They change no density.

A transform that non-centres also has `spread`, the prior sd by which it multiplies each
coordinate. With that, the engine can centre a variable as far as its data call for. One that
`is_white` has coordinates that are independent standard normals, which spares the engine a solve.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import ZeroSumTransform
from pymc.logprob.transforms import Transform

from bayeslin.declare.data import number
from bayeslin.families.scores import Scores


def spread_of(transform: Any, value: Any, *inputs: Any) -> Any:
    """In the shape of the unconstrained `value`. Zero if the transform does not non-centre."""
    if hasattr(transform, "spread"):
        return transform.spread(value, *inputs)
    return pt.zeros_like(value)


class Identity(Transform):
    def forward(self, value: Any, *inputs: Any) -> Any:
        return value

    backward = forward

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros(())


class Standardise(Transform):
    """(x - location) / scale, which has no units and forms no funnel with a small scale."""

    name, ndim_supp = "standard", 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return inputs[-2] + inputs[-1] * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self.spread(value, *inputs))

    def spread(self, value: Any, *inputs: Any) -> Any:
        return inputs[-1] + pt.zeros_like(value)


class Decorrelate(Transform):
    """The same for a multivariate normal whose mean and triangular root are numbers."""

    name, ndim_supp, is_white = "orthonormal", 1, True

    def __init__(self, mean: np.ndarray, root: np.ndarray) -> None:
        self.mean, self.root = mean, root

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.linalg.solve_triangular(self.root, value - self.mean, lower=True, b_ndim=1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.mean + pt.dot(value, self.root.T)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return number(np.log(np.diag(self.root)).sum()) + pt.zeros_like(value[..., 0])


@dataclass(frozen=True)
class Vectors:
    """`count` normal vectors, each `basis` times a root times standard normals."""

    count: int
    size: int
    basis: np.ndarray | None


class Whiten(Transform):
    """The same for runs that lie end to end. Its inputs are the size, then each run's root."""

    name, is_white = "white", True

    def __init__(self, runs: Sequence[Vectors], shape: tuple[int, ...]) -> None:
        self.runs, self.shape, self.ndim_supp = runs, shape, len(shape)

    def _split(self, value: Any, inputs: Sequence[Any]) -> Iterator[tuple[Vectors, Any, Any]]:
        """Each run, its root, and its vectors as rows."""
        stop = 0
        for run, root in zip(self.runs, inputs[1:], strict=False):
            part = value[..., stop : (stop := stop + run.count * run.size)]
            yield run, root, part.reshape((-1, run.size))

    def _joined(self, parts: Sequence[Any]) -> Any:
        flat = [part.reshape((*self.shape[:-1], -1)) for part in parts]
        return pt.specify_shape(pt.concatenate(flat, axis=-1), self.shape)

    def forward(self, value: Any, *inputs: Any) -> Any:
        parts = []
        for run, root, rows in self._split(value, inputs):
            rows = rows if run.basis is None else rows @ np.linalg.inv(run.basis).T
            is_diagonal = root.ndim == 1
            parts.append(
                rows / root
                if is_diagonal
                else pt.linalg.solve_triangular(root, rows.T, lower=True).T
            )
        return self._joined(parts)

    def backward(self, value: Any, *inputs: Any) -> Any:
        parts = []
        for run, root, rows in self._split(value, inputs):
            rows = rows * root if root.ndim == 1 else rows @ root.T
            parts.append(rows if run.basis is None else rows @ run.basis.T)
        return self._joined(parts)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        total = 0
        for run, root, _ in self._split(value, inputs):
            pivots = pt.log(root if root.ndim == 1 else root[np.diag_indices(run.size)]).sum()
            of_basis = 0 if run.basis is None else number(np.linalg.slogdet(run.basis)[1])
            total += run.count * (pivots + of_basis)
        return math.prod(self.shape[:-1]) * total

    def spread(self, value: Any, *inputs: Any) -> Any:
        return self._joined(
            [
                pt.zeros_like(rows) + (root if root.ndim == 1 else pt.sqrt((root**2).sum(axis=0)))
                for _, root, rows in self._split(value, inputs)
            ]
        )


class SumToZero(Transform):
    """Another transform, whose coordinates sum to zero over the classes along the first axis."""

    name, ndim_supp = "zerosum", None

    def __init__(self, inner: Transform) -> None:
        self.inner, self.constraint = inner, ZeroSumTransform([0])
        self.is_white = getattr(inner, "is_white", False)

    @classmethod
    def over(cls, scores: Scores, inner: Transform | None) -> Transform | None:
        """`inner` itself, unless these scores' coefficients must sum to zero."""
        return inner if scores.basis is None else cls(inner or Identity())

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self.constraint.forward(self.inner.forward(value, *inputs))

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.inner.backward(self.constraint.backward(value), *inputs)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Over all the classes, as the density is, so that a learnt scale's powers cancel."""
        return self.inner.log_jac_det(self.constraint.backward(value), *inputs).sum()

    def spread(self, value: Any, *inputs: Any) -> Any:
        return spread_of(self.inner, self.constraint.backward(value), *inputs)[:-1]


class PartialCorrelations(Transform):
    """From the pairs below a correlation matrix's diagonal to the atanh of partial ones."""

    name, ndim_supp = "partial", 1

    def __init__(self, size: int) -> None:
        self.size, self.pairs = size, np.tril_indices(size, -1)

    def forward(self, value: Any, *inputs: Any) -> Any:
        root = correlation_root(value, self.size)
        left = pt.sqrt(pt.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
        return pt.arctanh(root[self.pairs] / left[self.pairs])

    def backward(self, value: Any, *inputs: Any) -> Any:
        return correlations_of(pt.tanh(value), self.size, pt)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        log_slopes = 2 * (math.log(2) - value - pt.softplus(-2 * value))  # log(1 - tanh²)
        return (log_slopes * (self.size - self.pairs[1]) / 2).sum()


def correlation_root(pairs: Any, size: int) -> Any:
    """Cholesky's factor of the correlation matrix with these pairs below its diagonal."""
    if size == 2:  # the usual case, in which a call to LAPACK would cost more than all the rest
        return pt.stack([1.0, 0.0, pairs[0], pt.sqrt(1 - pairs[0] ** 2)]).reshape((2, 2))
    lower = _below_diagonal(pairs, size, pt)
    return pt.linalg.cholesky(lower + lower.T + np.eye(size))


def correlations_of(partials: Any, size: int, xp: Any) -> Any:
    """The pairs that have these partial correlations. `xp` is NumPy or PyTensor."""
    if size == 2:
        return partials
    lower = _below_diagonal(partials, size, xp)
    logs = xp.log1p(-(lower**2)) / 2
    root = (lower + np.eye(size)) * xp.exp(xp.cumsum(logs, axis=1) - logs)
    return (root @ root.T)[np.tril_indices(size, -1)]


def _below_diagonal(pairs: Any, size: int, xp: Any) -> Any:
    places = np.zeros((size, size), dtype=int)
    places[np.tril_indices(size, -1)] = 1 + np.arange(size * (size - 1) // 2)
    return xp.concatenate([np.zeros(1), pairs])[places]
