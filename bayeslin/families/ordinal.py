"""Ordered classes: P(y ≤ k) = sigmoid(cutpoint k - eta)."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import log_expit

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.errors import PriorError
from bayeslin.families.abilities import LearnsFromRows, QuickTotal, Separable
from bayeslin.families.base import ClassFamily, Family, Given
from bayeslin.families.bernoulli import softplus_sum
from bayeslin.families.derivatives import SummedDerivatives
from bayeslin.families.noise import logistic_curvature, sigmoid
from bayeslin.families.parameters import Density, Parameter
from bayeslin.linalg.design import Sums
from bayeslin.priors import SUPPORTS, WEAK_WIDTH, Prior, range_of

_STEP = 1e-5


@dataclass(frozen=True)
class Cutpoints(Parameter):
    """Increasing thresholds on the linear predictor. They take the intercept's place.

    Unconstrained, they are the one at `anchor` and then the logs of the gaps.
    """

    count: int = 1
    anchor: int = 0
    support: str = field(default="real", kw_only=True)
    dim, is_level = "cutpoint", True

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.count

    def first_guess(self, statistics: Statistics, residual_sd: float) -> np.ndarray:
        return self.unconstrain(_marginal_cutpoints(statistics)[None])[0]

    def constrain(self, free: np.ndarray) -> np.ndarray:
        anchor, gaps = free[:, :1], np.exp(free[:, 1:])
        below = np.cumsum(gaps[:, : self.anchor][:, ::-1], axis=1)[:, ::-1]
        above = np.cumsum(gaps[:, self.anchor :], axis=1)
        return np.hstack([anchor - below, anchor, anchor + above])

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([values[:, self.anchor], np.log(np.diff(values, axis=1))])

    def log_jacobian(self, free: np.ndarray) -> np.ndarray:
        return free[:, 1:].sum(axis=1)

    def prior_slope(self, free: np.ndarray, density: Density, jacobian: bool) -> np.ndarray:
        values = self.constrain(free)
        slope = (density(values + _STEP) - density(values - _STEP)) / (2 * _STEP)
        pulled = _pull_back(slope, np.exp(free[:, 1:]), self.anchor)
        pulled[:, 1:] += jacobian
        return pulled

    def coords(self, classes: Sequence[Any]) -> list[str]:
        return [f"{below}|{above}" for below, above in pairwise(classes)]

    def check_prior(self, prior: Prior) -> None:
        if range_of(prior) != SUPPORTS["real"]:
            raise PriorError(
                f"The prior {prior} for {self.name!r} allows only part of the line, but cutpoints "
                "can lie anywhere on it. Use one such as Normal or StudentT."
            )

    def moved(self, estimate: np.ndarray, move: np.ndarray) -> np.ndarray:
        return np.sort(estimate + move, axis=1)


def _pull_back(slope: np.ndarray, gaps: np.ndarray, anchor: int) -> np.ndarray:
    """A gradient in the cutpoints, as one in their unconstrained values."""
    up_to = np.cumsum(slope, axis=1)
    # A gap moves every cutpoint on its far side from the anchor.
    total, is_above = up_to[:, -1:], np.arange(gaps.shape[1]) >= anchor
    return np.hstack([total, gaps * (is_above * total - up_to[:, :-1])])


def _marginal_cutpoints(statistics: Statistics) -> np.ndarray:
    counts = statistics["class_counts"] + 0.5
    below = np.cumsum(counts)[:-1]
    return np.log(below / (counts.sum() - below))


class CumulativeLogit(ClassFamily, LearnsFromRows, Separable, QuickTotal, SummedDerivatives):
    name, link = "ordinal", "logit"
    title = "Ordinal regression"
    response = "ordered"
    anchor = 0

    def suited_to(self, encoding: Encoding, statistics: Statistics) -> Family:
        # The most even cut is the best known. Measured from a rare class's cutpoint, the others
        # would have a curved posterior, which is slow to sample.
        suited = copy.copy(self)
        suited.anchor = int(np.abs(_marginal_cutpoints(statistics)).argmin())
        return suited

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm
        import pytensor.tensor as pt

        cutpoints = given["cutpoints"]
        distance, none = cutpoints - eta[:, None], pt.zeros_like(eta)[:, None]
        under_top = pt.concatenate([-pt.softplus(-distance), none], axis=1)
        over_bottom = pt.concatenate([none, -pt.softplus(distance)], axis=1)
        width = pt.concatenate([[0], pt.log1mexp(cutpoints[:-1] - cutpoints[1:]), [0]])
        return pm.Categorical, {"logit_p": under_top + over_bottom + width}

    def parameters(self, scale: float) -> Sequence[Parameter]:
        weak = Prior("Normal", mu=0, sigma=WEAK_WIDTH)
        return [Cutpoints("cutpoints", weak, count=self.classes - 1, anchor=self.anchor)]

    def inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        # eta must stay under the cutpoint above its class, and over the one below.
        gap = np.column_stack([-np.ones(self.classes - 1), np.eye(self.classes - 1)])
        under, over = np.flatnonzero(y < self.classes - 1), np.flatnonzero(y > 0)
        return np.r_[under, over], np.vstack([gap[y[under]], -gap[y[over] - 1]])

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        over, widths = _against_cutpoints(eta, given)
        shared, logs = np.log1p(np.exp(-np.abs(over))), np.empty((self.classes, *over.shape[1:]))
        logs[:] = np.log(widths)
        logs[:-1] -= np.maximum(over, 0) + shared
        logs[1:] += np.minimum(over, 0) - shared
        return np.moveaxis(logs, 0, -1)

    def proba(self, eta: np.ndarray, given: Given, first: int = 0) -> np.ndarray:
        over, widths = _against_cutpoints(eta, given)
        odds = np.exp(np.clip(over, -700, 700, out=over), out=over)
        under, proba = 1 / (1 + odds), np.empty((self.classes, *over.shape[1:]))
        proba[:] = widths
        proba[:-1] *= under
        proba[1:] *= np.multiply(odds, under, out=odds)
        return proba[first:]

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        # sigmoid(b) - sigmoid(a), as a product whose factors cannot cancel
        edges = _edges(given)
        width = np.log(-np.expm1(-np.diff(edges, axis=1)))
        return log_expit(edges[:, y + 1] - eta) + log_expit(eta - edges[:, y]) + width[:, y]

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        edges = _edges(given)
        counts = np.bincount(y, weights, self.classes)
        widths = np.log(-np.expm1(-np.diff(edges, axis=1)))[:, counts > 0] @ counts[counts > 0]
        above, below = eta - edges.take(y + 1, axis=1), edges.take(y, axis=1) - eta
        return widths - softplus_sum(above, weights) - softplus_sum(below, weights)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        edges = _edges(given)
        return sigmoid(edges[:, y] - eta) - sigmoid(eta - edges[:, y + 1])

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        edges = _edges(given)
        return logistic_curvature(edges[:, y] - eta) + logistic_curvature(edges[:, y + 1] - eta)

    def own_slope(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray
    ) -> np.ndarray:
        edges, by_class = _edges(given), Sums(y, self.classes)
        gaps = np.diff(edges, axis=1)
        # By class: the pull on its upper edge, on its lower edge, and of its width on both.
        widening = by_class(weights) * np.exp(-gaps) / -np.expm1(-gaps)
        upper = by_class(weights * sigmoid(eta - edges[:, y + 1])) + widening
        lower = by_class(weights * sigmoid(edges[:, y] - eta)) + widening
        return _pull_back(upper[:, :-1] - lower[:, 1:], gaps[:, 1:-1], self.anchor)

    def own_curvatures(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        (edges,), places = _edges(given), np.arange(self.classes - 2)
        gaps = np.diff(edges)[1:-1]
        # How each edge moves with each unconstrained value.
        sides = 1.0 * (np.arange(-1, self.classes)[:, None] > places) - (places < self.anchor)
        moves = np.column_stack([np.ones(len(edges)), sides * gaps])
        lower, upper = (weights * logistic_curvature(edges[at] - eta[0]) for at in (y, y + 1))
        by_edge = np.bincount(y, lower, len(edges)) + np.bincount(y + 1, upper, len(edges))
        counts = np.bincount(y, weights, self.classes)[1:-1]
        of_widths = counts * np.exp(-gaps) * (gaps / np.expm1(-gaps)) ** 2
        of_gaps = np.r_[0, of_widths - self.own_slope(y, eta, given, weights)[0, 1:]]
        crossed = -(moves[y].T * lower + moves[y + 1].T * upper)
        return crossed, moves.T * by_edge @ moves + np.diag(of_gaps)


def _against_cutpoints(eta: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
    """By cutpoint, how far eta is over it; and each class's factor for its width."""
    edges = _edges(given).T[..., None]
    return eta - edges[1:-1], -np.expm1(-np.diff(edges, axis=0))


def _edges(given: Given) -> np.ndarray:
    end = np.full((len(given["cutpoints"]), 1), np.inf)
    return np.hstack([-end, given["cutpoints"], end])
