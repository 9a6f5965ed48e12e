"""Draws of a row's log density under each class, without drawing any covariance.

With many columns, no draw from the posterior is near the posterior that has also seen the row. That
one is a mixture: with each class's probability, the class has been updated with the row. Under
each, the row's distances from the class means have a Wishart distribution of only K dimensions.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayeslin.generative.densities import JointNormals, missing_patterns
from bayeslin.generative.joint_normal import JointNormal
from bayeslin.streams import stream


def joint_scores(normal: JointNormal, X: np.ndarray, seen: np.ndarray, seed: int) -> np.ndarray:
    """(draws, rows, classes), up to a shared term. `seen` is the updated class: (draws, rows).

    Every row has the same noise, so that its draws do not depend on the other rows.
    """
    values, classes = normal.standard(X), len(normal.counts)
    scores = np.zeros((*seen.shape, classes))
    for rows, known in missing_patterns(values):
        if not len(known):
            continue
        rng, nu = stream([seed, 1]), normal.nu_n - (normal.width - len(known))
        shape = normal.predictive_shape(known)
        draw = (_Shared if normal.shared else _PerClass)(
            shape, nu, normal.kappa_n[:, 0], len(seen), rng
        )
        along = rng.standard_normal((len(seen), classes))
        across = 2 * rng.standard_gamma((len(known) - 1) / 2, along.shape)
        for row in np.arange(len(values))[rows]:
            gaps = shape.whiten[0] @ values[row, known] - shape.means[0]
            distances, log_precision = draw(gaps, seen[:, row])
            # Each mean's own noise, along the row's direction and across it.
            kappa = normal.kappa_n[:, 0] + (seen[:, row, None] == np.arange(classes))
            squares = ((np.sqrt(kappa * distances) + along) ** 2 + across) / kappa
            scores[:, row] = (log_precision - squares) / 2
    return scores


class _Shared:
    """From gaps that `psi` has whitened: squared distances under draws of the covariance."""

    def __init__(
        self, shape: JointNormals, nu: np.ndarray, kappa: np.ndarray, count: int, rng: Any
    ) -> None:
        self.kept, size = kappa / (kappa + 1), min(shape.means.shape[1:])
        self.bartlett = np.tril(rng.standard_normal((count, size, size)), -1)
        at = np.arange(size)
        self.bartlett[:, at, at] = np.sqrt(rng.chisquare(nu + 1 - at, (count, size)))

    def __call__(self, gaps: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps, distances = np.linalg.qr(gaps.T, mode="r").T, np.empty((len(seen), len(gaps)))
        for k in np.unique(seen):
            # The update lengthens psi along class k's gap, and moves that mean towards the row.
            stretch = np.sqrt(1 + self.kept[k] * gaps[k] @ gaps[k])
            updated = gaps - np.outer(gaps @ gaps[k], gaps[k]) * self.kept[k] / (
                stretch + stretch**2
            )
            updated[k] *= self.kept[k]
            distances[seen == k] = ((updated @ self.bartlett[seen == k]) ** 2).sum(axis=2)
        return distances, np.zeros(1)


class _PerClass:
    """The same, and the log determinant of each class's precision."""

    def __init__(
        self, shape: JointNormals, nu: np.ndarray, kappa: np.ndarray, count: int, rng: Any
    ) -> None:
        self.kept, dof = kappa / (kappa + 1), np.array([nu, nu + 1])
        self.first = rng.chisquare(dof[:, None], (2, count, len(nu)))
        # The determinant's other factors are many, so their logs sum to nearly a normal.
        halves = (dof[..., None] - np.arange(1, shape.means.shape[-1])) / 2
        mean, variance = (
            special.polygamma(order, halves).sum(axis=-1)[:, None] for order in (0, 1)
        )
        rest = mean + np.sqrt(variance) * rng.standard_normal((count, len(nu)))
        self.log_precision = np.log(self.first) + rest - 2 * shape.log_root_det[0]

    def __call__(self, gaps: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, own = (gaps**2).sum(axis=1), seen[:, None] == np.arange(len(gaps))
        stretch = 1 + self.kept * lengths
        distances = np.where(own, self.first[1] * self.kept**2 / stretch, self.first[0]) * lengths
        return distances, np.where(
            own, self.log_precision[1] - np.log(stretch), self.log_precision[0]
        )
