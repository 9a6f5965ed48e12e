"""The classical perceptron: its loss, and Rosenblatt's update rule with Gallant's pocket."""

from __future__ import annotations

from operator import add

import numpy as np
import scipy

from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding
from bayeslin.parallel import spans
from bayeslin.posterior import MOST_PATH_CELLS, Params
from bayeslin.protocols import Target

_MOST_EPOCHS = 1000
_MOST_UPDATES = 20_000  # checked between epochs
_LOOK_AHEAD = 64
_ROUNDING = 1e-12
_ON_PLANE = 1e-9  # for standardised rows


def without_residue(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Zero where terms of these sizes cancel but for rounding, as in 0.1 + 0.2 - 0.3."""
    return np.where(np.abs(sums) < _ROUNDING * sizes, 0, sums)


class MistakesTarget(Target):
    """Minus Σ max(0, -y (b + w·x)), where θ is any b and then w, in the data's own units.

    A row on the plane counts as a mistake, so that steps can leave θ = 0.
    """

    sums_over_rows = True

    def __init__(self, rows: Rows, encoding: Encoding) -> None:
        self.rows, self.first = rows, int(encoding.intercept)
        self.start = np.zeros(self.first + len(encoding.columns))

    def _totals(self, thetas: np.ndarray, block: Design) -> np.ndarray:
        """(draws, size + 1): the sum of the misclassified signed rows, then their weight."""
        ones = np.ones((len(block), 1))
        signed = np.hstack([ones[:, : self.first], block.X]) * (2 * block.response - 1)[:, None]
        summed = np.hstack([signed, ones]) * block.frequencies[:, None]
        totals = np.empty((len(thetas), summed.shape[1]))
        for some in spans(len(thetas), 2**17 // max(len(block), 1)):
            sizes = np.abs(thetas[some]) @ np.abs(signed.T)
            wrong = 1.0 * (thetas[some] @ signed.T <= _ROUNDING * sizes)
            totals[some] = without_residue(wrong @ summed, wrong @ np.abs(summed))
        return totals

    def _over_rows(self, thetas: np.ndarray) -> np.ndarray:
        return self.rows.reduce(lambda block: self._totals(thetas, block), add)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return np.minimum((self.gradient(thetas) * thetas).sum(axis=1), 0)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self._over_rows(thetas)[:, :-1]

    def batch_gradient(self, thetas: np.ndarray, batch: Design, share: float) -> np.ndarray:
        return self._totals(thetas, batch)[:, :-1]

    def mistakes(self, theta: np.ndarray) -> float:
        return float(self._over_rows(theta[None])[0, -1])

    def coefficient_table(self, thetas: np.ndarray) -> np.ndarray:
        return thetas

    def constrain(self, thetas: np.ndarray) -> Params:
        return with_unit_length(thetas, self.first)


def with_unit_length(planes: np.ndarray, first: int) -> Params:
    """As reported, with ‖coef‖ = 1. `first` is 1 if each plane begins with an intercept."""
    length = np.linalg.norm(planes[:, first:], axis=1, keepdims=True)
    planes = planes / np.where(length > 0, length, 1)
    return {"coef": planes[:, first:]} | ({"intercept": planes[:, 0]} if first else {})


def pocket_planes(
    signed: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The planes from zero to the best with signed·plane > 0, the loss by epoch, and any warnings.

    Where those planes are too many to keep, only the best is given.
    """
    # Merging repeats and sorting make the result independent of how the rows were listed.
    signed, which = np.unique(signed, axis=0, return_inverse=True)
    weights = np.bincount(which.ravel(), weights)
    order = np.argsort(np.linalg.norm(signed, axis=1).round(9), kind="stable")
    signed, weights, rng = signed[order], weights[order], np.random.default_rng(0)

    plane = pocket = np.zeros(signed.shape[1])
    fewest, longest, kept = np.inf, 0, 0
    history, added = list[float](), list[int]()
    while len(history) < _MOST_EPOCHS and len(added) < _MOST_UPDATES and fewest > 0:
        order = rng.permutation(len(signed))
        rows, at, last = signed[order], 0, 0
        while at < len(rows):
            wrong = rows[at : at + _LOOK_AHEAD] @ plane <= _ON_PLANE
            if not wrong.any():
                at += _LOOK_AHEAD
                continue
            at += int(wrong.argmax())
            # A long run without a mistake is a cheap sign that a full count is worth making.
            is_long = 2 * (at - last) >= longest
            if is_long and (errors := weights @ (signed @ plane <= _ON_PLANE)) < fewest:
                pocket, kept, fewest, longest = plane, len(added), errors, at - last
            added.append(order[at])
            plane, at, last = plane + rows[at], at + 1, at
        margins = signed @ plane
        if (errors := weights @ (margins <= _ON_PLANE)) < fewest:
            pocket, kept, fewest = plane, len(added), errors
        history.append(weights @ np.maximum(-margins, 0) / (np.linalg.norm(plane) or 1))
    is_short = (kept + 2) * len(pocket) <= MOST_PATH_CELLS
    planes = np.vstack([0 * pocket, signed[added[:kept]]]).cumsum(0) if is_short else pocket[None]
    if fewest == 0:
        return planes, np.array(history), ()
    # A thin margin can need millions of updates, so settle the question exactly.
    if (separating := _separating_plane(signed, pocket)) is not None:
        planes = np.vstack([planes[: is_short * len(planes)], separating])
        return planes, np.array([*history, 0.0]), ()
    doubt = (
        "Use method='sample' or LogisticRegression for overlapping classes. No plane separates "
        f"the classes, so the perceptron stopped after {len(history):,} epochs with the best plane "
        f"it had met, which misclassifies {fewest:g} of {weights.sum():g} rows."
    )
    return planes, np.array(history), (doubt,)


def _separating_plane(signed: np.ndarray, plane: np.ndarray) -> np.ndarray | None:
    """Solve signed·plane ≥ 1, adding the worst rows until all are met or none can be."""
    active, size = np.zeros(len(signed), dtype=bool), signed.shape[1]
    while not ((margins := signed @ plane) > 0.5).all():
        active[np.argsort(np.where(active, np.inf, margins))[: 100 + 5 * size]] = True
        solution = scipy.optimize.linprog(
            np.zeros(size), -signed[active], -np.ones(active.sum()), bounds=(None, None)
        )
        if not solution.success or (signed[active] @ solution.x).min() <= 0.5:
            return None
        plane = solution.x
    return plane
