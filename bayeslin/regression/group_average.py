"""Predictions averaged over the distribution of the group effects, by quadrature.

Whatever the terms and their slopes, a row's group effects add one normal error to each score.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import scipy

from bayeslin.data.design import Block, Design, ZeroedBlock
from bayeslin.families.base import Given
from bayeslin.posterior import Params
from bayeslin.regression.predictor import Predictor
from bayeslin.terms.effects import Effects

type Quantity = Callable[[np.ndarray, Given], np.ndarray]  # as a family's methods are

_MOST_NODES = {1: 100, 2: 16}  # along each axis, by the number of axes
_SOBOL_POINTS = 128  # and their mirror images, where there are more axes
_MOST_LOG_SHIFT = 200  # so that no draw of a vague sd overflows


@dataclass(frozen=True)
class AveragedBlock(ZeroedBlock):
    """A group term to average over."""

    def of_new_group(self, code: int) -> Block:
        return Block(self.columns, np.full(len(self.columns), code, np.intp))


def is_averaged(rows: Design) -> bool:
    return any(isinstance(block, AveragedBlock) for block in rows.blocks)


def quadrature(
    axes: np.ndarray, noise: np.ndarray | float, link: str | None
) -> Iterator[tuple[np.ndarray, float]]:
    """Shifts of eta along these axes, each with its weight."""
    # A quantity bends over about one unit of eta, or over one sd of any noise on that scale.
    width = noise if link == "identity" else np.minimum(noise, 1)
    variance = ((axes**2).sum(axis=0).max(axis=0) / np.maximum(width, 1e-100) ** 2).mean(axis=0)
    reach = _MOST_LOG_SHIFT if link == "log" else np.inf
    # This many nodes give a logistic curve's average to about 1e-7.
    wanted = np.fmin(6 + 8 * variance.max(initial=0), _MOST_NODES.get(len(axes), 0))
    for node, weight in zip(*_rule(len(axes), int(wanted)), strict=True):
        yield np.tensordot(node, axes, 1).clip(-reach, reach), weight


def axes_of(
    predictors: Sequence[Predictor], effects: Effects, params: Params, rows: Design
) -> np.ndarray:
    """(axes, channels, draws, rows): what each independent standard normal adds to eta."""
    channels, found = np.eye(predictors[-1].channels.stop), []
    for predictor in predictors:
        variances = [
            _variance_of(effects.share(term, params), block.columns * (not term.is_noise))
            for term in predictor.terms
            if isinstance(block := term.block(rows), AveragedBlock)
        ]
        if variances:
            loadings = channels[:, predictor.channels] @ predictor.fixed.scale.scores.loadings
            found.append(np.multiply.outer(loadings.T, np.sqrt(np.maximum(sum(variances), 0))))
    return np.concatenate(found)


def _variance_of(scales: Params, columns: np.ndarray) -> np.ndarray:
    """(draws, rows). It takes no root, so the delta method may step past a correlation of 1."""
    sd = scales["sd"]
    total = sd**2 @ columns.T**2
    if "correlation" in scales:
        i, j = np.tril_indices(sd.shape[1], -1)
        total += 2 * (scales["correlation"] * sd[:, i] * sd[:, j]) @ (columns.T[i] * columns.T[j])
    return total


@cache
def _rule(axes: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a standard normal. `count` is along each axis of a grid."""
    if axes in _MOST_NODES:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        grid = np.array([*product(range(count), repeat=axes)])
        return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)
    cube = scipy.stats.qmc.Sobol(axes, rng=0).random(_SOBOL_POINTS)
    # Orthogonal columns give the points exactly the normal's covariance.
    half = scipy.linalg.polar(scipy.special.ndtri(cube))[0] * np.sqrt(len(cube))
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
