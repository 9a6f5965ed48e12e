"""The perceptron's Gibbs posterior, as a batched log density."""

from __future__ import annotations

from operator import add

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.parallel import spans
from bayeslin.perceptron.model import LENGTH_POWER, GibbsPlane
from bayeslin.posterior import Params
from bayeslin.protocols import Target

_STARTS = 64


class PlaneTarget(Target):
    """θ is the standardised weights, then the offset."""

    modes_meaning = "Planes that face different ways can fit classes that overlap equally well."

    def __init__(self, model: GibbsPlane, rows: Rows) -> None:
        self.model, self.rows, self.width = model, rows, len(model.names)
        self._cached: tuple[Design, np.ndarray] | None = None
        self.start = model.mean_difference(rows)

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).normal(0, len(mode) ** -0.5, (_STARTS, len(mode)))

    def reflect(self, thetas: np.ndarray) -> np.ndarray:
        """The same plane, with the classes' sides swapped."""
        return -thetas

    def _planes(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        length = np.linalg.norm(thetas[:, : self.width], axis=1, keepdims=True)
        return np.hstack([thetas[:, : self.width] / length, thetas[:, self.width :]]), length

    def _pull(self, planes: np.ndarray) -> np.ndarray:
        """The sum of each plane's misclassified signed rows: the gradient of minus its loss."""

        def of_block(block: Design) -> np.ndarray:
            cached = self._cached
            if cached is None or cached[0] is not block:
                self._cached = cached = block, self.model.signed(block)
            signed, heat = cached[1], block.frequencies / self.model.temperature
            batches = spans(len(planes), 2**17 // max(len(block), 1))
            return np.vstack([((planes[some] @ signed.T < 0) * heat) @ signed for some in batches])

        return self.rows.reduce(of_block, add)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        planes, length = self._planes(thetas)
        prior = LENGTH_POWER * np.log(length) - (self.width + LENGTH_POWER) * length**2 / 2
        offset = (thetas[:, self.width :] ** 2).sum(axis=1) / (2 * self.model.offset_sd**2)
        return (self._pull(planes) * planes).sum(axis=1) + prior[:, 0] - offset

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        planes, length = self._planes(thetas)
        length = np.maximum(length, 0.25)  # or a step that lands near the origin is flung away
        gradient, direction = self._pull(planes), planes[:, : self.width]
        turn = gradient[:, : self.width]
        turn -= direction * (turn * direction).sum(axis=1, keepdims=True)
        turn /= length
        turn += direction * (LENGTH_POWER / length - (self.width + LENGTH_POWER) * length)
        gradient[:, self.width :] -= thetas[:, self.width :] / self.model.offset_sd**2
        return gradient

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.model.reported(self._planes(thetas)[0])
