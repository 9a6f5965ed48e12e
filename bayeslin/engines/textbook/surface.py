"""A target as a loss over the vector that a first-order optimiser steps."""

from __future__ import annotations

from operator import add

import numpy as np
import scipy

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Moments
from bayeslin.errors import OptionError
from bayeslin.protocols import Target


class Surface:
    """Minus the log density, over the target's own θ. Each method takes (points, size)."""

    def __init__(self, target: Target) -> None:
        self.target, self.zero = target, np.zeros_like(target.start)

    def thetas(self, points: np.ndarray) -> np.ndarray:
        return points

    def loss(self, points: np.ndarray) -> np.ndarray:
        return -self.target.log_density(points)

    def gradient(self, points: np.ndarray) -> np.ndarray:
        return -self.target.gradient(points)

    def batch_gradient(self, points: np.ndarray, batch: Design, share: float) -> np.ndarray:
        """`gradient` as estimated from `batch`, which is this share of the rows."""
        return -self.target.batch_gradient(points, batch, share)

    def point_at(self, coefficients: np.ndarray) -> np.ndarray:
        at_zero, slopes = _affine_map(self.target)
        wanted = _checked(coefficients, at_zero).ravel() - at_zero.ravel()
        sizes = np.linalg.norm(slopes, axis=1)
        return np.linalg.lstsq(slopes / sizes[:, None], wanted / sizes)[0]


class TextbookSurface(Surface):
    """Over the coefficients, of the raw or the standardised predictors, then the rest of θ.

    Softmax has a vector for every class, as in the textbooks, although θ has one fewer.
    """

    def __init__(self, target: Target, rows: Rows, *, standardise: bool) -> None:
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

    def loss(self, points: np.ndarray) -> np.ndarray:
        return super().loss(self.thetas(points))

    def gradient(self, points: np.ndarray) -> np.ndarray:
        return super().gradient(self.thetas(points)) @ self.basis

    def batch_gradient(self, points: np.ndarray, batch: Design, share: float) -> np.ndarray:
        return super().batch_gradient(self.thetas(points), batch, share) @ self.basis

    def point_at(self, coefficients: np.ndarray) -> np.ndarray:
        stepped = self.from_raw @ _checked(coefficients, self.at_zero).ravel()
        return np.r_[stepped, self.zero[len(stepped) :]]


class SquaresSurface(TextbookSurface):
    """Half the residual sum of squares. Sigma is not stepped, but follows from that sum."""

    def _at_any_sigma(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        """θ at the starting sigma, and the variance that this stands for."""
        thetas = super().thetas(points)
        return thetas, np.exp(2 * self.target.start[-1])

    def thetas(self, points: np.ndarray) -> np.ndarray:
        thetas, variance = self._at_any_sigma(points)
        mean_squares = np.maximum(2 * self.loss(points) / self.count, 1e-16 * variance)
        return np.column_stack([thetas[:, :-1], np.log(mean_squares) / 2])

    def loss(self, points: np.ndarray) -> np.ndarray:
        # The log likelihood's slope in log sigma is RSS / sigma² - n.
        thetas, variance = self._at_any_sigma(points)
        return np.maximum(self.target.gradient(thetas)[:, -1] + self.count, 0) * variance / 2

    def gradient(self, points: np.ndarray) -> np.ndarray:
        thetas, variance = self._at_any_sigma(points)
        return -variance * self.target.gradient(thetas)[:, :-1] @ self.basis[:-1]

    def batch_gradient(self, points: np.ndarray, batch: Design, share: float) -> np.ndarray:
        thetas, variance = self._at_any_sigma(points)
        slopes = self.target.batch_gradient(thetas, batch, share)
        return -variance * slopes[:, :-1] @ self.basis[:-1]


def textbook_surface(target: Target, rows: Rows, *, standardise: bool) -> TextbookSurface:
    kind = SquaresSurface if target.is_least_squares else TextbookSurface
    return kind(target, rows, standardise=standardise)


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
