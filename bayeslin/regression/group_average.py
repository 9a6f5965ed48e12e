"""Predictions averaged over the distribution of the group effects, by quadrature.

Whatever the terms and their slopes, a row's group effects add one normal error to each score.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import scipy

from bayeslin.data.design import Block, Design
from bayeslin.families.base import Given
from bayeslin.families.parameters import NOISE
from bayeslin.posterior import Params

if TYPE_CHECKING:
    from bayeslin.regression.record import Regression

type Quantity = Callable[[np.ndarray, Given], np.ndarray]  # as a family's methods are

_MOST_NODES = {1: 100, 2: 16}  # along each axis, by the number of axes
_SOBOL_POINTS = 128  # and their mirror images, where there are more axes
_MOST_LOG_SHIFT = 200  # so that no draw of a vague sd overflows


@dataclass(frozen=True)
class AveragedBlock(Block):
    """A group term to average over. Its `values` are zero, so it adds nothing to eta."""

    columns: np.ndarray = field(kw_only=True)  # the values that it had

    @classmethod
    def of(cls, block: Block) -> AveragedBlock:
        codes = np.zeros(len(block.values), np.intp)
        return cls(np.zeros_like(block.values), codes, columns=block.values)

    def __getitem__(self, rows: slice | np.ndarray) -> AveragedBlock:
        return self.of(Block(self.columns[rows]))


def is_averaged(rows: Design) -> bool:
    return any(isinstance(block, AveragedBlock) for block in rows.blocks)


def expected(model: Regression, params: Params, rows: Design, quantity: Quantity) -> np.ndarray:
    """The quantity's average over the effects of any averaged blocks."""
    if not is_averaged(rows):
        return quantity(*model.arguments(params, rows))
    eta, own = model.eta(params, rows), model.constants.given(params)
    axes = _axes(model, params, rows)
    link = getattr(model.family, "link", None)
    # A quantity bends over about one unit of eta, or over one sd of any noise on that scale.
    width = model.response.arguments(rows, eta, own)[1].get(NOISE, 1.0)
    width = width if link == "identity" else np.minimum(width, 1)
    variance = ((axes**2).sum(axis=0).max(axis=0) / np.maximum(width, 1e-100) ** 2).mean(axis=0)
    reach = _MOST_LOG_SHIFT if link == "log" else np.inf

    def at(node: np.ndarray) -> np.ndarray:
        moved = eta + np.tensordot(node, axes, 1).clip(-reach, reach)
        return quantity(*model.response.arguments(rows, moved, own))

    # This many nodes give a logistic curve's average to about 1e-7.
    wanted = np.fmin(6 + 8 * variance.max(initial=0), _MOST_NODES.get(len(axes), 0))
    nodes, weights = _rule(len(axes), int(wanted))
    return np.asarray(sum(weight * at(node) for node, weight in zip(nodes, weights, strict=True)))


def log_expected(model: Regression, params: Params, rows: Design, log: Quantity) -> np.ndarray:
    """The same for a quantity that is given, and returned, as its log."""
    if not is_averaged(rows):
        return expected(model, params, rows, log)
    average = expected(model, params, rows, lambda eta, given: np.exp(log(eta, given)))
    return np.log(average.clip(np.finfo(float).tiny, 1))


def variance(model: Regression, params: Params, rows: Design) -> np.ndarray:
    """Of the response: within a group, plus that between the groups' means."""
    family = model.family
    if not is_averaged(rows):
        return expected(model, params, rows, family.variance)
    mean = model.mean(params, rows)
    return expected(
        model, params, rows, lambda *at: family.variance(*at) + (family.mean(*at) - mean) ** 2
    )


def simulate(
    model: Regression, params: Params, rows: Design, rng: np.random.Generator
) -> np.ndarray:
    """Each row of an averaged block is in a fresh group of its own."""
    eta, own = model.eta(params, rows), model.constants.given(params)
    for axis in _axes(model, params, rows) if is_averaged(rows) else ():
        eta = eta + axis * rng.standard_normal(eta.shape[1:])
    return model.family.simulate(*model.response.arguments(rows, eta, own), rng)


def _axes(model: Regression, params: Params, rows: Design) -> np.ndarray:
    """(axes, channels, draws, rows): what each independent standard normal adds to eta."""
    channels, found = np.eye(model.response.channels), []
    for predictor in model.predictors:
        variances = [
            _variance_of(model.effects.share(term, params), block.columns)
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
