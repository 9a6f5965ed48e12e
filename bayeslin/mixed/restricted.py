"""The restricted likelihood, which allows for the coefficients' having been estimated.

It is the likelihood less half the log determinant of the coefficients' information, XᵀV⁻¹X. For a
normal response that integrates them out exactly. For any other it is Cox and Reid's adjustment,
with V that of the linear model which matches the likelihood's curvature at the MLE.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.limits import require_scales
from bayeslin.linalg.gram import Panels, positive_part
from bayeslin.mixed.correlated import CorrelatedMarginal
from bayeslin.mixed.exact import ExactMarginal
from bayeslin.mixed.laplace import LaplaceMarginal
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Target

_STEP = 2e-3


@dataclass(frozen=True)
class Layout:
    """Which coordinates of θ locate the response, and which are variances or the like."""

    columns: int  # X has this many, and θ begins with their coefficients
    variances: np.ndarray  # places in θ
    log_sds: np.ndarray  # those of them that are the logs of sds which may be zero
    is_exact: bool  # the response is normal, with a mean that is linear in those coefficients
    # If cutpoints or the like take the intercept's place, X gains a column of ones. This is the
    # move in θ that equals a unit of its coefficient.
    level: np.ndarray | None = None


class Information(ABC):
    """XᵀV⁻¹X as a function of the variances, with the rest of θ held at `centre`."""

    def __init__(self, layout: Layout, centre: np.ndarray) -> None:
        self.layout, self.centre = layout, centre

    @abstractmethod
    def matrix(self, theta: np.ndarray) -> np.ndarray: ...

    def along(self, theta: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """The matrix for the combinations of X's columns that the columns of `axes` give."""
        return axes.T @ self.matrix(theta) @ axes

    def held(self, theta: np.ndarray) -> np.ndarray:
        held = self.centre.copy()
        held[self.layout.variances] = theta[self.layout.variances]
        return held

    def penalty(self, theta: np.ndarray) -> float:
        sign, size = np.linalg.slogdet(self.matrix(theta))
        return -size / 2 if sign > 0 else np.nan

    def slope(self, theta: np.ndarray) -> np.ndarray:
        """The penalty's gradient."""
        return self._differences(theta, self.layout.variances)

    def _differences(self, theta: np.ndarray, places: np.ndarray) -> np.ndarray:
        slope = np.zeros(len(theta))
        for at in places:
            move = _STEP * (np.arange(len(theta)) == at)
            slope[at] = (self.penalty(theta + move) - self.penalty(theta - move)) / (2 * _STEP)
        return slope


@dataclass(frozen=True)
class _Products:
    """Weighted cross-products of X and the terms Z, each times `variance`."""

    ZZ: Panels
    XZ: np.ndarray
    XX: np.ndarray
    variance: float = 1.0


class _MixedInformation(Information):
    def __init__(
        self, marginal: ExactMarginal | LaplaceMarginal, layout: Layout, centre: np.ndarray
    ) -> None:
        super().__init__(layout, centre)
        self.marginal, self.model = marginal, marginal.model
        self.first_scale = self.model.fixed_count + self.model.own_count

    @abstractmethod
    def _products(self, theta: np.ndarray) -> _Products: ...

    def _eliminated(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, Panels]:
        """The matrix; the effects that best mimic each column; and ZᵀWZ."""
        products = self._products(theta)
        normals = self.model.normals(self.marginal.arrangement, theta[None, self.first_scale :])
        cholesky = normals.factorise(products.ZZ, weight=products.variance)
        white = cholesky.whiten(products.XZ)
        matrix = (products.XX - white @ white.T) / products.variance
        return matrix, cholesky.colour(white), products.ZZ

    def matrix(self, theta: np.ndarray) -> np.ndarray:
        return self._eliminated(theta)[0]

    def _in_scales(self, theta: np.ndarray) -> tuple[np.ndarray, float]:
        """As `Marginal.in_scales`. The coefficients' errors add to the effects' second moments."""
        matrix, effects, shape = self._eliminated(theta)
        values, vectors = np.linalg.eigh(np.nan_to_num(matrix))
        effects = (vectors / np.sqrt(values)).T @ effects
        (with_them, together), (without, alone) = (
            self.marginal.in_scales(theta[None], each, each, shape, 0.0)
            for each in (effects, 0 * effects[:1])
        )
        return (with_them - without)[0], (together - alone)[0]


class ExactInformation(_MixedInformation):
    marginal: ExactMarginal

    def _products(self, theta: np.ndarray) -> _Products:
        sums, variance = self.marginal.sums, np.exp(2 * theta[self.layout.columns])
        return _Products(sums.ZZ, sums.CZ[:-1], sums.CC[:-1, :-1], variance)

    def slope(self, theta: np.ndarray) -> np.ndarray:
        # Doubling sigma and every sd doubles each coefficient's standard error.
        (in_scales, together), columns = self._in_scales(theta), self.layout.columns
        return np.r_[np.zeros(columns), columns - together, in_scales]


class CorrelatedInformation(Information):
    def __init__(self, marginal: CorrelatedMarginal, layout: Layout, centre: np.ndarray) -> None:
        super().__init__(layout, centre)
        self.marginal = marginal

    def matrix(self, theta: np.ndarray) -> np.ndarray:
        return self.marginal.products(theta[None, self.layout.columns :])[0][0, :-1, :-1]

    def slope(self, theta: np.ndarray) -> np.ndarray:
        columns = self.layout.columns
        products, _, adjoint = self.marginal.linearised(theta[None, columns:])
        G = np.pad(-np.linalg.inv(products[:, :-1, :-1]) / 2, ((0, 0), (0, 1), (0, 1)))
        return np.r_[np.zeros(columns), (adjoint(G) - adjoint(0 * G))[0]]  # less the volume's


class WorkingInformation(_MixedInformation):
    marginal: LaplaceMarginal

    def __init__(self, marginal: LaplaceMarginal, layout: Layout, centre: np.ndarray) -> None:
        super().__init__(marginal, layout, centre)
        with np.errstate(all="ignore"):
            self.of_effects = marginal.terms.apply(marginal.conditional_effects(centre[None], None))
        self.X = marginal.fixed.apply(np.eye(layout.columns, self.model.fixed_count))
        if layout.level is not None:
            self.X = np.pad(self.X, ((0, 0), (0, 1), (0, 0)))
            self.X[0, -1] = 1
        self._last: tuple[np.ndarray, _Products] | None = None

    def _products(self, theta: np.ndarray) -> _Products:
        plain = self.held(theta)[: self.first_scale]
        if self._last is None or (self._last[0] != plain).any():
            self._last = plain, self._weighed(*np.hsplit(plain[None], [self.model.fixed_count]))
        return self._last[1]

    def _weighed(self, coefficients: np.ndarray, own: np.ndarray) -> _Products:
        marginal, X = self.marginal, self.X
        eta = self.of_effects + marginal.fixed.apply(coefficients)
        curvature = marginal.likelihood.curvature(eta, own)
        if not self.layout.is_exact:  # as heavy tails and mixtures can make it negative
            curvature = positive_part(curvature)
        if self.model.couples_rows:
            WX = marginal.likelihood.curvature_times(eta, own, X)
        else:
            WX = np.einsum("abr,bjr->ajr", curvature[:, :, 0], X)
        ZZ = marginal.information(eta, own, curvature)
        return _Products(ZZ, marginal.terms.adjoint(WX), (X @ WX.mT).sum(axis=0))

    def slope(self, theta: np.ndarray) -> np.ndarray:
        variances = self.layout.variances
        in_scales = self._in_scales(theta)[0]
        slope = self._differences(theta, variances[variances < self.first_scale])
        slope[self.first_scale :] = in_scales
        return slope


class Restricted(Target):
    """A likelihood plus the penalty. θ keeps the coefficients, which peak where they did."""

    def __init__(self, inner: Target, information: Information, tilt: Any = 0) -> None:
        self.tilt = tilt + np.zeros(len(inner.start))
        self.inner, self.information, self.layout = inner, information, information.layout
        self.start, self.transformed_count = inner.start, inner.transformed_count
        self.edge_meanings, self.modes_meaning = inner.edge_meanings, inner.modes_meaning
        self.resolution = max(inner.resolution, 1e-15)

    def tilted(self, tilt: np.ndarray) -> Restricted:
        """With tilt·θ added to the log density."""
        return Restricted(self.inner, self.information, tilt)

    def _penalties(self, thetas: np.ndarray) -> np.ndarray:
        return np.array([*map(self.information.penalty, thetas)]) + thetas @ self.tilt

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        values = self.inner.log_density(thetas) + self._penalties(thetas)
        return np.where(np.isnan(values), -np.inf, values)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self.inner.gradient(thetas) + self._slopes(thetas)

    def _slopes(self, thetas: np.ndarray) -> np.ndarray:
        return np.array([*map(self.information.slope, thetas)]) + self.tilt

    def expand(self, theta: np.ndarray) -> Expansion:
        at, columns, size = self.layout.variances, self.layout.columns, len(theta)
        require_scales(len(at))
        if self.layout.is_exact:  # the information is then the coefficients' own curvature
            value, gradients = self.log_density(theta[None])[0], self.gradient
            near = Expansion(value, np.zeros(size), np.zeros((size, size)))
        else:
            near, gradients = self.inner.expand(theta), self._slopes
            near = replace(near, value=near.value + self._penalties(theta[None])[0])
        assert near.precision is not None
        if not np.isfinite(near.value):
            return near
        moves = _STEP * np.eye(size)[at]
        here, above, below = np.split(
            gradients(theta + np.vstack([np.zeros(size), moves, -moves])), [1, 1 + len(at)]
        )
        added, rows = np.zeros((size, size)), (below - above) / (2 * _STEP)
        added[at], added[:, at] = rows, rows.T
        added[np.ix_(at, at)] = (rows[:, at] + rows[:, at].T) / 2
        if self.layout.is_exact:
            added[:columns, :columns] = self.information.matrix(theta)
        return Expansion(near.value, near.gradient + here[0], near.precision + added)

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.inner.constrain(thetas)

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return self.inner.other_starts(mode)
