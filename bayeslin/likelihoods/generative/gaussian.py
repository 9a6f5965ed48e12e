"""Gaussian discriminant analysis: x given the class is multivariate normal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Statistics
from bayeslin.errors import require_choice
from bayeslin.likelihoods.generative import cells
from bayeslin.likelihoods.generative.borrowing import crowding
from bayeslin.likelihoods.generative.joint_normal import JointNormal
from bayeslin.likelihoods.generative.model import GenerativeModel, GenerativeSpecification
from bayeslin.likelihoods.generative.overconfidence import warn_of_overconfidence
from bayeslin.likelihoods.generative.part import Features, Setting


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

    def check_rows(self, rows: Rows) -> None:
        if crowding(self.normal.counts, self.normal.width).any():
            warn_of_overconfidence(
                self,
                rows,
                "The columns are many, and too far from normal within the classes. Transform "
                "skewed ones, wrap the model in scikit-learn's CalibratedClassifierCV, or use "
                "LogisticRegression.",
            )

    @property
    def has_marginals(self) -> bool:
        """A covariance's quantiles have no closed form."""
        return self.conjugate and not (self.normal.lists_covariances and self.normal.width > 1)
