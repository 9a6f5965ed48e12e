"""The scatter of rows within their classes: all that a covariance's prior reads of the data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayeslin.data.moments import Moments
from bayeslin.generative.densities import gram_root
from bayeslin.generative.normal import NormalFeatures
from bayeslin.generative.part import Setting
from bayeslin.limits import require_memory


class ClassScatter(NormalFeatures):
    """Covariances carry a group axis: one group of all the classes, or a group for each."""

    def __init__(self, setting: Setting, moments: Sequence[Moments], *, shared: bool) -> None:
        size = len(setting.columns)
        self.shared = shared
        self.groups = 1 if shared else len(moments)
        require_memory(
            12 * self.groups * size**2,
            f"The covariance of {size:,} columns",
            "Use fewer columns, or naive Bayes.",
        )
        super().__init__(setting, np.arange(size), moments, shared=shared)
        self.width = len(self.active)
        self.members = np.arange(len(moments)).reshape(self.groups, -1)
        own = [each.root[:, self.active] / self.scale for each in moments]
        self.scatter_root = np.array([gram_root([own[k] for k in group]) for group in self.members])
        # Each mean adds a row to the update, but brings only this many rows' worth of scatter.
        variances = self.weak.variances()[:, self.active] / self.scale**2
        self.brought = (self.pull**2 / variances).sum(axis=1) / max(self.width, 1)
        self.brought *= self.means_are_weak
        self.fitted_means = max(len(moments) - self.brought.sum(), 0) * (
            shared and self.means_are_weak
        )
