"""Families with several linear predictors, for which eta is (scores, draws, rows)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import log_expit

from bayeslin.families.abilities import QuickTotal, Separable, SeveralScores
from bayeslin.families.base import ClassFamily, Given, weighted_sum
from bayeslin.families.bernoulli import MOST_LOG_FACTOR, log_sum, softplus_sum
from bayeslin.families.noise import logistic_curvature, sigmoid
from bayeslin.families.scores import Scores

_FAR_FROM_OVERFLOW = 80  # for a sum of exponentials, even in single precision


class Multiclass(ClassFamily, SeveralScores, Separable, QuickTotal):
    def indicators(self, y: np.ndarray, first: int, dtype: Any = float) -> np.ndarray:
        """(scores, 1, rows): whether each row is in each class, from class `first` on."""
        return (y == np.arange(first, self.classes)[:, None, None]).astype(dtype)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        (diagonal, u), at = self.curvature_parts(eta), np.arange(len(eta))
        whole = np.zeros((len(eta), *eta.shape)) if u is None else -u[:, None] * u
        whole[at, at] = diagonal
        return whole

    def _observed_scores(
        self, y: np.ndarray, first: int, eta: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        """(draws,): the sum of each row's own class's score."""
        chosen = self.indicators(y, first) * (1.0 if weights is None else weights)
        return (eta @ chosen.mT).sum(axis=(0, 2))


class Softmax(Multiclass):
    """Its scores are the log odds of each other class against the first."""

    title = "Softmax regression"

    def scores(self, classes: Sequence[Any]) -> Scores:
        identity = np.eye(self.classes)
        return Scores(
            to_classes=(identity - 1 / self.classes)[:, 1:],
            from_classes=identity[1:] - identity[0],
            names=[f"{name} vs {classes[0]}" for name in classes[1:]],
            basis=scipy.linalg.helmert(self.classes).T,
        )

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Categorical, {"logit_p": eta}

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        scores = np.concatenate([np.zeros_like(eta[:1]), eta])
        scores -= scores.max(axis=0)
        scores -= np.log(np.exp(scores).sum(axis=0))
        return np.moveaxis(scores, 0, -1)

    def average_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        shift, odds, normaliser = _exponentiate(eta)
        first = (np.exp(-shift) / normaliser).mean(axis=0)
        return np.column_stack([first, (odds / normaliser).mean(axis=1).T])

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        observed = self._observed_scores(y, 1, eta, weights)
        shift, _, normaliser = _exponentiate(eta)
        observed -= weighted_sum(shift, weights) if np.ndim(shift) else 0
        return observed - log_sum(normaliser, weights)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        proba = _probabilities(eta)
        return np.subtract(self.indicators(y, 1, proba.dtype), proba, out=proba)

    def curvature_parts(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        proba = _probabilities(eta)
        return proba * (1 - proba), proba

    def inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        # A row's own class must gain on each of the others.
        row, other = np.nonzero(y[:, None] != np.arange(self.classes))
        score_of = np.eye(self.classes)[:, 1:]
        return row, score_of[y[row]] - score_of[other]


def _exponentiate(eta: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    """A shift, exp(eta - shift) in place, and its sum with the first class's term."""
    shift: Any = 0.0
    if not eta.max(initial=0) < MOST_LOG_FACTOR:
        shift = np.maximum(eta.max(axis=0), 0)
        eta -= shift
    normaliser = np.exp(eta, out=eta).sum(axis=0)
    normaliser += np.exp(-shift)
    return shift, eta, normaliser


def _probabilities(eta: np.ndarray) -> np.ndarray:
    """Of every class but the first.

    Separable classes would make some of them subnormal, and products with those are several times
    slower. So log odds against the likeliest class stop at a floor that is far below rounding.
    """
    floor = float(np.log(np.finfo(eta.dtype).tiny)) / 2
    if eta.max(initial=0) < _FAR_FROM_OVERFLOW:
        odds, first = np.exp(eta), np.ones(1, eta.dtype)
    else:
        shift = eta.max(axis=0, initial=0)
        odds, first = eta - shift, np.exp(-shift)
        np.exp(np.clip(odds, floor, 0, out=odds), out=odds)
    odds *= 1 / (odds.sum(axis=0) + first)
    return odds


class OneVsRest(Multiclass):
    """One binary logistic likelihood for each class. Their product is the K separate fits."""

    title = "One-vs-rest logistic regression"

    def scores(self, classes: Sequence[Any]) -> Scores:
        identity = np.eye(self.classes)
        return Scores(identity, identity, [f"{name} vs rest" for name in classes])

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": eta}

    def observed(self, y: np.ndarray) -> np.ndarray:
        return np.eye(self.classes)[y]

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.moveaxis(scipy.special.log_softmax(log_expit(eta), axis=0), 0, -1)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return log_expit((2 * self.indicators(y, 0) - 1) * eta).sum(axis=0)

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        return self._observed_scores(y, 0, eta, weights) - softplus_sum(eta, weights).sum(axis=0)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        sign = 2 * self.indicators(y, 0) - 1
        return sign * sigmoid(-sign * eta)

    def curvature_parts(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return logistic_curvature(eta), None

    def inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        row, score = np.divmod(np.arange(len(y) * self.classes), self.classes)
        return row, np.eye(self.classes)[score] * np.where(y[row] == score, 1, -1)[:, None]
