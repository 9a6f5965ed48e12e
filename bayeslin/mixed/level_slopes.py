"""The likelihood's gradient with no pass over the rows, where one factor has many rows to a level.

Each level's slope is a polynomial in its mean eta, and what is left of the other coefficients'
likelihood is taken to be normal. It only steers HMC, whose moves the true density then judges.
"""

from __future__ import annotations

import numpy as np

from bayeslin.linalg.gram import Panels
from bayeslin.mixed.joint import Joint

_REACH = 4.0  # in sds, beyond which the slope goes on straight
_NODES = _REACH * np.polynomial.chebyshev.chebpts1(6)
_LEAST_ROWS = 8  # to a level


def suits(joint: Joint) -> bool:
    arrangement = joint.arrangement
    if len(arrangement.tree) != 1 or arrangement.wide or joint.model.normal_count is not None:
        return False
    block = arrangement.blocks[arrangement.tree[0]]
    return block.width == 1 and arrangement.rows > _LEAST_ROWS * (block.levels + 100)


class LevelSlopes:
    def __init__(self, joint: Joint, gram: Panels, vectors: np.ndarray, own: np.ndarray) -> None:
        """Fitted where these draws lie, around which `gram` is the mean curvature."""
        self.centre, panel = vectors.mean(axis=0), gram.factors[0][0, 0]
        self.levels, self.curvature = panel.shape[1], panel[0]
        self.means = np.nan_to_num(panel[1:] / self.curvature)  # of the other columns, by level
        self.within = gram.dense[0] - self.means @ panel[1:].T
        self.sds = self._moves(vectors)[0].std(axis=0)
        nodes = np.tile(self.centre, (len(_NODES), 1))
        nodes[:, : self.levels] += np.outer(_NODES, self.sds)
        own = own.mean(axis=0, keepdims=True).repeat(len(nodes), axis=0)
        slopes = joint.likelihood_gradient(nodes, own)[:, : self.levels]
        slopes += np.outer(_NODES, self.sds * self.curvature)
        self.polynomial = np.linalg.inv(np.vander(_NODES)) @ slopes
        self.offset = np.zeros(len(self.within))

    def _moves(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the centre: of each level's mean eta, and of the other coefficients."""
        effects, others = np.hsplit(vectors - self.centre, [self.levels])
        return effects + others @ self.means, others

    def match(self, vectors: np.ndarray, gradients: np.ndarray) -> None:
        """Take the other coefficients' mean slope from the true gradients at some draws."""
        self.offset += (gradients - self(vectors))[:, self.levels :].mean(axis=0)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        moves, others = self._moves(vectors)
        at = (moves / self.sds).clip(-_REACH, _REACH)
        slopes = self.polynomial[0] * at
        for coefficient in self.polynomial[1:-1]:
            slopes += coefficient
            slopes *= at
        moves *= self.curvature
        slopes += self.polynomial[-1]
        slopes -= moves
        return np.hstack([slopes, slopes @ self.means.T - others @ self.within + self.offset])
