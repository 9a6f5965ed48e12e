"""Gaussian discriminant analysis: x given the class is multivariate normal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Statistics
from bayeslin.errors import require_choice
from bayeslin.generative import cells
from bayeslin.generative.cumulants import log_gamma_cumulants
from bayeslin.generative.joint_normal import JointNormal
from bayeslin.generative.joint_scores import joint_scores
from bayeslin.generative.model import GenerativeModel, GenerativeSpecification
from bayeslin.generative.odds import ScoreSpread
from bayeslin.generative.overconfidence import warn_of_overconfidence
from bayeslin.generative.part import Features, Setting
from bayeslin.generative.shares import logs
from bayeslin.generative.singularity import check_covariances, check_narrowing
from bayeslin.streams import stream

_LEAST_DOF = 1000  # for three cumulants to describe what the covariance adds to a score
_MOST_DIMENSIONS = 50  # of the Wishart behind `score_draws`, whose 4,000 draws then take 80 MB


@dataclass(frozen=True)
class GaussianSpecification(GenerativeSpecification):
    covariance: str = "shared"

    def __post_init__(self) -> None:
        require_choice("covariance", self.covariance, ("shared", "class"))

    def summarise_features(self, rows: Design) -> Statistics:
        return cells.class_moments(rows.X, rows, len(self.classes), joint=True)

    def build(self, statistics: Statistics) -> GaussianClasses:
        return GaussianClasses(self, statistics)


class GaussianClasses(GenerativeModel):
    title = "Gaussian discriminant"
    specification: GaussianSpecification

    def prior_keys(self) -> Sequence[str]:
        return "means", "covariance"

    @cached_property
    def normal(self) -> JointNormal:
        moments = [self.statistics[f"moments_{k}"] for k in range(len(self.setting.classes))]
        return JointNormal(self.setting, moments, shared=self.specification.covariance == "shared")

    def build_features(self, setting: Setting) -> Sequence[Features]:
        return [self.normal]

    def check(self, method: str) -> None:
        super().check(method)
        if self.normal.width:
            check_covariances(self.normal, method)
            check_narrowing(self.normal)

    def check_rows(self, rows: Rows) -> None:
        if self.crowding:
            warn_of_overconfidence(
                self,
                rows,
                "Transform skewed columns, wrap the model in scikit-learn's "
                "CalibratedClassifierCV, or use LogisticRegression.",
                "The columns are many, and too far from normal within the classes.",
            )

    @property
    def draws_scores(self) -> bool:
        quick = not self.normal.shared or min(self.normal.mu.shape) <= _MOST_DIMENSIONS
        return quick and super().draws_scores

    def score_draws(self, rows: Design, proba: np.ndarray, count: int, seed: int) -> np.ndarray:
        marks, rng = (np.arange(count) + 0.5) / count, stream(seed)
        seen = (proba[:, :-1].cumsum(axis=1) < marks[:, None, None]).sum(axis=2)
        a = self.class_shares.counts + self.class_shares.a
        # One more row of a class adds an exponential to the gamma behind its share.
        gammas = rng.standard_gamma(a, (count, 1, len(a)))
        gammas = gammas + (seen[..., None] == np.arange(len(a))) * rng.standard_gamma(
            1, (count, 1, 1)
        )
        return logs(gammas) + joint_scores(self.normal, cells.dense(rows.X), seen, seed)

    @property
    def has_score_spread(self) -> bool:
        return self.conjugate and self.normal.shared and self.normal.nu_n[0] >= _LEAST_DOF

    def score_spread(self, rows: Design) -> ScoreSpread:
        normal, shares = self.normal, self.class_shares
        dof, width, inverse = normal.nu_n[0], normal.width, 1 / normal.kappa_n[:, 0]
        shape = normal.predictive_shape(np.arange(width))
        # Squared distances under the mean precision: from the rows to the classes, and among those.
        far = dof * shape.distances(normal.standard(cells.dense(rows.X)))[0].T
        apart = dof * shape.between_classes

        def shared(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """A Wishart's cumulants, from the squared inner products of the row's gaps."""
            weighted = weights * far
            average = weighted.sum(axis=1, keepdims=True)
            squares = (far + 2 * (average - weights @ apart)) * far
            squares += weights @ (apart * apart) - weighted @ (2 * apart)
            squares += np.vecdot(weighted, far)[:, None]
            variance = 2 * far * far - squares + np.vecdot(weights, squares)[:, None] / 2
            variance /= 4 * dof
            # The third is exact against one rival, and near enough against several.
            nearer = (average - far) / dof
            return variance, nearer * (3 * variance - nearer * nearer * (dof / 2))

        # The noise in a class's mean makes its distance a noncentral χ².
        _, second, third = log_gamma_cumulants(shares.counts + shares.a)
        variance = far * inverse + (second + width / 2 * inverse**2)
        return ScoreSpread(variance, far * (-3 * inverse**2) + (third - width * inverse**3), shared)

    @property
    def has_marginals(self) -> bool:
        """A covariance's quantiles have no closed form."""
        return self.conjugate and not (self.normal.lists_covariances and self.normal.width > 1)
