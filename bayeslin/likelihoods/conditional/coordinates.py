"""The unit-scale vector θ in which a regression is optimised and sampled, and the prior on it.

θ holds, for each score, the intercept at the predictors' centre and the standardised slopes;
then the family's own parameters, unconstrained.
"""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.errors import Unsupported
from bayeslin.likelihoods.conditional.coefficient_priors import LocationScale
from bayeslin.likelihoods.conditional.layout import Layout
from bayeslin.posterior import Params
from bayeslin.priors import log_density_function
from bayeslin.protocols import Expansion, Kinks, difference_gradient


class Coordinates:
    def __init__(self, layout: Layout, jacobian: bool) -> None:
        self.layout, self.jacobian = layout, jacobian
        first = int(layout.has_intercept)
        self.units = layout.unit / np.r_[np.ones(first), layout.column_scale]
        self.origin = np.r_[np.full(first, layout.location), np.zeros(len(layout.names))]
        self.split = layout.scores.count * layout.width
        self.prior = LocationScale.of(layout.coefficient_priors)
        self._own_priors = [log_density_function(prior) for prior in layout.own_priors.values()]
        self._own_size = sum(each.size for each in layout.parameters)
        self._uncentre = layout.has_intercept and not layout.intercept_is_centred

    def coefficients(self, thetas: np.ndarray) -> np.ndarray:
        """(scores, draws, width), for centred predictors."""
        shape = len(thetas), self.layout.scores.count, self.layout.width
        values = thetas[:, : self.split].reshape(shape).swapaxes(0, 1).copy()
        values *= self.units
        values[..., :1] += self.origin[:1]  # only an intercept has an origin
        return values

    def in_theta(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient with respect to `coefficients`, as one with respect to that part of θ."""
        return (gradient * self.units).swapaxes(0, 1).reshape(gradient.shape[1], self.split)

    def own(self, thetas: np.ndarray) -> dict[str, np.ndarray]:
        """The family's parameters, each (draws, size)."""
        values, at = {}, self.split
        for each in self.layout.parameters:
            values[each.name] = each.constrain(thetas[:, at : at + each.size])
            at += each.size
        return values

    def constrain(self, thetas: np.ndarray) -> Params:
        layout, coefficients = self.layout, self.coefficients(thetas)
        shift = coefficients[..., int(layout.has_intercept) :] @ layout.centre
        if layout.has_intercept:
            coefficients[..., 0] -= shift
        own = self.own(thetas)
        for each in layout.parameters:
            own[each.name] = own[each.name] + shift.T if each.dim else own[each.name][:, 0]
        return layout.reported(coefficients) | own

    def start(self) -> np.ndarray:
        """Least squares on the working response, with a ridge of one row."""
        layout, moments = self.layout, self.layout.moments
        coefficients, residual = np.zeros(layout.width), layout.unit
        if not (layout.is_wide or layout.scores.several):
            root = moments.root if layout.centre.any() else moments.uncentred_root()[:, 1:]
            A, b = root[:, :-1] * self.units[int(layout.has_intercept) :], root[:, -1]
            ridge = np.eye(A.shape[1]) * layout.unit**2
            slopes = (
                scipy.linalg.lstsq(A.T @ A + ridge, A.T @ b, lapack_driver="gelsy")[0]
                if A.size
                else np.zeros(A.shape[1])
            )
            coefficients[int(layout.has_intercept) :] = slopes
            residual = max(np.linalg.norm(A @ slopes - b) / np.sqrt(moments.count), 1e-3 * residual)
        if layout.has_intercept:
            coefficients[0] = (moments.mean[-1] - layout.location) / layout.unit
        own = [each.first_guess(layout.statistics, residual) for each in layout.parameters]
        return np.concatenate([np.tile(coefficients, layout.scores.count), *own])

    # The prior

    def _as_priors_see(self, thetas: np.ndarray) -> np.ndarray:
        """(classes, draws, width)"""
        values = self.coefficients(thetas)
        if self._uncentre:
            values[..., 0] -= values[..., 1:] @ self.layout.centre
        scores = self.layout.scores
        return values if scores.basis is None else np.tensordot(scores.to_classes, values, 1)

    def _pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """The transpose of `_as_priors_see`."""
        if self.layout.scores.basis is not None:
            gradient = np.tensordot(self.layout.scores.to_classes.T, gradient, 1)
        if self._uncentre:
            gradient[..., 1:] -= gradient[..., :1] * self.layout.centre
        return self.in_theta(gradient)

    @property
    def kinks(self) -> Kinks | None:
        rate = self.prior.rate
        if not rate.any():
            return None
        if self.layout.scores.basis is not None or (self._uncentre and rate[0]):
            raise Unsupported("the Laplace prior's kink does not lie along one coordinate")
        count, rest = self.layout.scores.count, np.zeros(self._own_size)
        centre = (self.prior.mu - self.origin) / self.units
        return Kinks(
            np.r_[np.tile(rate * self.units, count), rest], np.r_[np.tile(centre, count), rest]
        )

    def log_prior(self, thetas: np.ndarray, *, kinks: bool = True) -> np.ndarray:
        values = self._as_priors_see(thetas)
        density = self.prior.log_density(values)
        if kinks and self.prior.rate.any():
            density -= self.prior.rate * np.abs(values - self.prior.mu)
        return density.sum(axis=(0, 2)) + self._own_log_prior(thetas)

    def _own_log_prior(self, thetas: np.ndarray) -> np.ndarray:
        total, at = np.zeros(len(thetas)), self.split
        for each, density in zip(self.layout.parameters, self._own_priors, strict=True):
            free = thetas[:, at : at + each.size]
            total += density(each.constrain(free)).sum(axis=1)
            if self.jacobian:
                total += each.log_jacobian(free)
            at += each.size
        return total

    def prior_gradient(self, thetas: np.ndarray, *, kinks: bool = True) -> np.ndarray:
        values = self._as_priors_see(thetas)
        slope = self.prior.slope(values)
        if kinks and self.prior.rate.any():
            slope -= self.prior.rate * np.sign(values - self.prior.mu)
        if not self._own_size:
            return self._pull_back(slope)
        own = difference_gradient(self._own_log_prior, thetas, self.split)
        return np.hstack([self._pull_back(slope), own])

    def prior_diagonal(self) -> np.ndarray:
        """Roughly the prior's curvature along each coefficient."""
        return np.tile(self.prior.precision * self.units**2, self.layout.scores.count)

    def expand_prior(self, theta: np.ndarray) -> Expansion:
        """Without the kinks."""
        thetas, layout = theta[None], self.layout
        within = np.diag(self.units)
        if self._uncentre:
            within[0, 1:] = -layout.centre * self.units[1:]
        precision = np.zeros((len(theta), len(theta)))
        curvatures = self.prior.curvature(self._as_priors_see(thetas))[:, 0]
        for across, curvature in zip(layout.scores.to_classes, curvatures, strict=True):
            if curvature.any():
                part = np.kron(np.outer(across, across), within.T @ (curvature[:, None] * within))
                precision[: self.split, : self.split] += part
        if self._own_size:
            slope = lambda at: difference_gradient(self._own_log_prior, at, self.split)  # noqa: E731
            own = difference_gradient(slope, thetas, self.split, step=1e-3)[0]
            precision[self.split :, self.split :] = -own
        value = self.log_prior(thetas, kinks=False)[0]
        return Expansion(value, self.prior_gradient(thetas, kinks=False)[0], precision)
