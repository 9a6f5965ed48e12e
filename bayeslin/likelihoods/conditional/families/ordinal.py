"""Ordered classes: P(y ≤ k) = sigmoid(cutpoint k - eta)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import log_expit

from bayeslin.likelihoods.conditional.families.bernoulli import logistic_curvature, sigmoid
from bayeslin.likelihoods.conditional.family import ClassFamily, Given
from bayeslin.likelihoods.conditional.parameters import Cutpoints, Parameter
from bayeslin.priors import WEAK_WIDTH, Prior


class CumulativeLogit(ClassFamily):
    name, link = "ordinal", "logit"
    title = "Ordinal regression"
    response = "ordered"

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
        return [Cutpoints("cutpoints", weak, count=self.classes - 1)]

    def _inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        # eta must stay under the cutpoint above its class, and over the one below.
        gap = np.column_stack([-np.ones(self.classes - 1), np.eye(self.classes - 1)])
        under, over = np.flatnonzero(y < self.classes - 1), np.flatnonzero(y > 0)
        return np.r_[under, over], np.vstack([gap[y[under]], -gap[y[over] - 1]])

    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        each = [self.log_density(np.array([k]), eta, given) for k in range(self.classes)]
        return np.stack(each, axis=-1)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        # sigmoid(b) - sigmoid(a), as a product whose factors cannot cancel
        edges = _edges(given)
        width = np.log(-np.expm1(-np.diff(edges, axis=1)))
        return log_expit(edges[:, y + 1] - eta) + log_expit(eta - edges[:, y]) + width[:, y]

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        edges = _edges(given)
        return sigmoid(edges[:, y] - eta) - sigmoid(eta - edges[:, y + 1])

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        edges = _edges(given)
        return logistic_curvature(edges[:, y] - eta) + logistic_curvature(edges[:, y + 1] - eta)


def _edges(given: Given) -> np.ndarray:
    end = np.full((len(given["cutpoints"]), 1), np.inf)
    return np.hstack([-end, given["cutpoints"], end])
