"""Gaussian discriminant analysis: x given the class is multivariate normal."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.errors import Unsupported, require_choice
from bayeslin.likelihoods.generative import cells
from bayeslin.likelihoods.generative.joint_normal import JointNormal
from bayeslin.likelihoods.generative.model import GenerativeModel
from bayeslin.likelihoods.generative.part import Features, Setting
from bayeslin.priors import PriorChoice


class GaussianClasses(GenerativeModel):
    title = "Gaussian discriminant"

    def __init__(self, encoding: Encoding, prior: PriorChoice, covariance: str = "shared") -> None:
        require_choice("covariance", covariance, ("shared", "class"))
        super().__init__(encoding, prior)
        self.covariance = covariance

    def summarise_features(self, rows: Design) -> Statistics:
        return cells.class_moments(rows.X, rows, len(self.classes), joint=True)

    def prior_keys(self) -> Sequence[str]:
        return "means", "covariance"

    @cached_property
    def normal(self) -> JointNormal:
        moments = [self.statistics[f"moments_{k}"] for k in range(len(self.classes))]
        return JointNormal(self.setting, moments, shared=self.covariance == "shared")

    def build_features(self, setting: Setting) -> Sequence[Features]:
        return [self.normal]

    def marginals(self, prob: float) -> np.ndarray:
        if self.normal.lists_covariances and self.normal.width > 1:
            raise Unsupported("a covariance's quantiles have no closed form")
        return super().marginals(prob)
