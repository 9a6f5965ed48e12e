"""A target as a loss over the vector that a textbook's optimiser steps."""

from __future__ import annotations

from operator import add

import numpy as np
import scipy

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Moments
from bayeslin.engines.optimise.mode import inverse_root
from bayeslin.errors import OptionError
from bayeslin.protocols import Target

type Batch = tuple[Design, float]  # some rows, and their share of them all


class Loss:
    """Minus the log density, over the target's own θ. Points are (points, size)."""

    def __init__(self, target: Target) -> None:
        self.target, self.zero = target, np.zeros_like(target.start)

    def thetas(self, points: np.ndarray) -> np.ndarray:
        return points

    def value(self, points: np.ndarray) -> np.ndarray:
        return -self.target.log_density(self.thetas(points))

    def gradient(self, points: np.ndarray, batch: Batch | None = None) -> np.ndarray:
        """Summed over all the rows, or over `batch` with its share of the prior."""
        return self._in_theta(points, batch)

    def _in_theta(self, thetas: np.ndarray, batch: Batch | None) -> np.ndarray:
        target = self.target
        return -(target.batch_gradient(thetas, *batch) if batch else target.gradient(thetas))

    def point_at(self, coefficients: np.ndarray) -> np.ndarray:
        at_zero, slopes = _affine_map(self.target)
        wanted = _checked(coefficients, at_zero).ravel() - at_zero.ravel()
        sizes = np.linalg.norm(slopes, axis=1)
        return np.linalg.lstsq(slopes / sizes[:, None], wanted / sizes)[0]


class CoefficientLoss(Loss):
    """Over the coefficients, of the raw or the standardised predictors, then the rest of θ.

    Softmax has a vector for every class, as in the textbooks, although θ has one fewer.
    """

    def __init__(self, target: Target, rows: Rows, standardise: bool) -> None:
        at_zero, slopes = _affine_map(target)
        moments = rows.reduce(lambda b: Moments.beside(b.X, b.response, b.weights), add)
        centre, scale = moments.mean[:-1], moments.scale[:-1]
        one_class = np.diag(np.r_[np.ones(at_zero.shape[-1] - len(scale)), scale])
        if len(one_class) > len(scale):
            one_class[0, 1:] = centre
        to_standard = np.kron(np.eye(at_zero.size // max(len(one_class), 1)), one_class)

        # Inverted in standard units, where the map is well conditioned.
        standard = to_standard @ slopes
        inverse, rest = np.linalg.pinv(standard, rtol=1e-8), scipy.linalg.null_space(standard, 1e-8)
        self.target, self.count, self.at_zero = target, moments.count, at_zero
        self.origin = -inverse @ to_standard @ at_zero.ravel()
        self.basis = np.hstack([inverse if standardise else inverse @ to_standard, rest])
        self.from_raw = to_standard if standardise else np.eye(at_zero.size)
        self.zero = np.r_[np.zeros(at_zero.size), target.start @ rest]

    def thetas(self, points: np.ndarray) -> np.ndarray:
        return self.origin + points @ self.basis.T

    def gradient(self, points: np.ndarray, batch: Batch | None = None) -> np.ndarray:
        return self._in_theta(self.thetas(points), batch) @ self.basis

    def newton_step(self, point: np.ndarray) -> np.ndarray:
        """H⁻¹∇L, or the shortest such step where several points give one θ."""
        near, free = self.target.expand(self.thetas(point[None])[0]), self.basis.any(axis=1)
        if near.precision is None or not np.isfinite(near.precision).all():
            return point * np.nan
        root = inverse_root(near.precision[free][:, free])
        return -np.linalg.pinv(self.basis[free]) @ root @ (root.T @ near.gradient[free])

    def point_at(self, coefficients: np.ndarray) -> np.ndarray:
        stepped = self.from_raw @ _checked(coefficients, self.at_zero).ravel()
        return np.r_[stepped, self.zero[len(stepped) :]]


class SquaredError(CoefficientLoss):
    """Half the residual sum of squares. Sigma is not stepped, but follows from that sum."""

    def __init__(self, target: Target, rows: Rows, standardise: bool) -> None:
        super().__init__(target, rows, standardise)
        self.basis[-1], self.origin[-1] = 0, target.start[-1]
        self.variance = np.exp(2 * target.start[-1])  # any one serves

    def thetas(self, points: np.ndarray) -> np.ndarray:
        mean_squares = np.maximum(2 * self.value(points) / self.count, 1e-16 * self.variance)
        return np.column_stack([super().thetas(points)[:, :-1], np.log(mean_squares) / 2])

    def value(self, points: np.ndarray) -> np.ndarray:
        # The log likelihood's slope in log sigma is RSS / sigma² - n.
        slope = self.target.gradient(super().thetas(points))[:, -1]
        return np.maximum(slope + self.count, 0) * self.variance / 2

    def gradient(self, points: np.ndarray, batch: Batch | None = None) -> np.ndarray:
        return self.variance * self._in_theta(super().thetas(points), batch) @ self.basis


def textbook_loss(target: Target, rows: Rows, *, standardise: bool) -> Loss:
    if target.mistakes and not standardise:  # its θ is the weights, and rounding would break ties
        return Loss(target)
    return (SquaredError if target.is_least_squares else CoefficientLoss)(target, rows, standardise)


def _affine_map(target: Target) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients at θ = 0, and their change with each coordinate: (coefficients, size)."""
    size = len(target.start)
    found = target.coefficient_table(np.eye(size + 1, size))
    return found[-1], (found[:-1] - found[-1]).reshape(size, -1).T


def _checked(start: np.ndarray, like: np.ndarray) -> np.ndarray:
    if start.shape not in ((), like.shape, (like.size,)):
        wanted = " rows of ".join(map(str, like.shape))
        raise OptionError(
            f"start= has {' rows of '.join(map(str, start.shape))} numbers, and this model takes "
            f"{wanted}: any intercept, then a slope for each column."
        )
    return np.resize(start, like.shape)
