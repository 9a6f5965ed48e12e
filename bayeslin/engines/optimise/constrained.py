"""A target on the plane where some of its coefficients are zero."""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.engines.optimise.mode import Mode
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Target


class Constrained(Target):
    """The coefficients are `coefficients` @ (θ, 1), over the coordinates before any transformed.

    Those at `zeros` are held at zero. `mode` is the whole target's.
    """

    def __init__(
        self, whole: Target, mode: Mode, coefficients: np.ndarray, zeros: np.ndarray
    ) -> None:
        self.whole, self.transformed_count = whole, whole.transformed_count
        self.resolution, self.why_no_convergence = whole.resolution, whole.why_no_convergence
        held = coefficients[zeros] / np.linalg.norm(coefficients[zeros, :-1], axis=1)[:, None]
        normals, gaps, free = held[:, :-1], held[:, -1], coefficients.shape[1] - 1
        axes = np.linalg.qr(normals.T, mode="complete").Q[:, len(zeros) :]
        self.axes = scipy.linalg.block_diag(axes, np.eye(self.transformed_count))
        self.origin = np.r_[np.linalg.lstsq(normals, -gaps)[0], np.zeros(self.transformed_count)]

        # Where the mode's own curvature puts the new one, or else no effect of any column.
        root, theta = mode.root[:free], mode.theta[:free]
        near = theta - root @ np.linalg.lstsq(normals @ root, normals @ theta + gaps)[0]
        # A scale that had vanished may now be needed, and could not climb back from its edge.
        scales = whole.start[free:]
        starts = self._projected(np.array([np.r_[near, scales], np.r_[np.zeros(free), scales]]))
        with np.errstate(all="ignore"):
            heights = np.hstack([self.log_density(each[None]) for each in starts])
        self.start = starts[np.where(np.isnan(heights), -np.inf, heights).argmax()]

    def _projected(self, thetas: np.ndarray) -> np.ndarray:
        return (thetas - self.origin) @ self.axes

    def _embedded(self, thetas: np.ndarray) -> np.ndarray:
        return self.origin + thetas @ self.axes.T

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return self.whole.log_density(self._embedded(thetas))

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self.whole.gradient(self._embedded(thetas)) @ self.axes

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.whole.constrain(self._embedded(thetas))

    def expand(self, theta: np.ndarray) -> Expansion:
        near, axes = self.whole.expand(self._embedded(theta)), self.axes
        assert near.precision is not None
        return Expansion(near.value, near.gradient @ axes, axes.T @ near.precision @ axes)

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return self._projected(self.whole.other_starts(self._embedded(mode)))
