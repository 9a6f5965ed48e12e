"""The unit-scale vector θ in which a regression is optimised and sampled, and the prior on it.

θ holds each predictor's fixed coefficients, centred and standardised, score after score. Then
come the family's constants, unconstrained. The other terms' effects and scales are not in it.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design
from bayeslin.families.bernoulli import Logit
from bayeslin.linalg.design import ColumnBlock, DesignOperator
from bayeslin.linalg.ridge import solve_ridge
from bayeslin.posterior import Params
from bayeslin.priors import log_density_function
from bayeslin.protocols import L1_ROUNDING, Expansion, L1Penalty, difference_gradient
from bayeslin.regression.predictor import noise_unit
from bayeslin.regression.record import Regression
from bayeslin.terms.fixed import Fixed
from bayeslin.terms.priors.independent import LocationScalePrior


class Coefficients:
    """One predictor's part of θ."""

    def __init__(self, fixed: Fixed, span: slice) -> None:
        assert isinstance(fixed.quick_prior, LocationScalePrior)
        self.fixed, self.span = fixed, span
        self.prior, self.scores = fixed.quick_prior, fixed.scores

    def centred(self, thetas: np.ndarray) -> np.ndarray:
        """(scores, draws, width)"""
        shape = len(thetas), self.scores.count, self.fixed.width
        values = thetas[:, self.span].reshape(shape).swapaxes(0, 1).copy()
        values *= self.fixed.units
        values[..., :1] += self.fixed.origin[:1]  # only an intercept has an origin
        return values

    def in_theta(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient with respect to `centred`, as one with respect to this part of θ."""
        size = self.span.stop - self.span.start
        return (gradient * self.fixed.units).swapaxes(0, 1).reshape(gradient.shape[1], size)

    def start(self) -> tuple[np.ndarray, float]:
        """Least squares on the rough value of eta with a ridge of one row, and its residual sd."""
        fixed, moments, unit = self.fixed, self.fixed.moments, self.fixed.scale.unit
        start, residual = np.zeros(fixed.width), unit
        start[: fixed.first] = (moments.mean[-1] - fixed.scale.location) / unit
        if not (fixed.is_wide or self.scores.several):
            root = moments.root if fixed.centre.any() else moments.uncentred_root()[:, 1:]
            A, b = root[:, :-1] * fixed.units[fixed.first :], root[:, -1]
            # Under huge weights, one row would be lost in rounding.
            widths = np.full((1, A.shape[1]), 1 / unit)
            (slopes,) = solve_ridge(ColumnBlock(A), b, widths, penalty=1 + 1e-12 * moments.count)
            start[fixed.first :] = slopes
            residual = max(np.linalg.norm(A @ slopes - b) / np.sqrt(moments.count), 1e-3 * unit)
        return np.tile(start, self.scores.count), residual

    def _as_priors_see(self, thetas: np.ndarray) -> np.ndarray:
        return self.scores.by_class(self.fixed.as_priors_see(self.centred(thetas)))

    def log_prior(self, thetas: np.ndarray, with_l1: bool) -> np.ndarray:
        values = self._as_priors_see(thetas)
        density = self.prior.log_density(values)
        if with_l1 and self.prior.rate.any():
            density -= self.prior.rate * np.abs(values - self.prior.mu)
        return density.sum(axis=(0, 2))

    def prior_gradient(self, thetas: np.ndarray, with_l1: bool) -> np.ndarray:
        values = self._as_priors_see(thetas)
        slope = self.prior.slope(values)
        if with_l1 and self.prior.rate.any():
            slope -= self.prior.rate * np.sign(values - self.prior.mu)
        if self.scores.basis is not None:
            slope = np.tensordot(self.scores.to_classes.T, slope, 1)
        return self.in_theta(self.fixed.pull_back(slope))

    def prior_precision(self, theta: np.ndarray) -> np.ndarray:
        return self._in_theta_twice(self.prior.curvature(self._as_priors_see(theta[None]))[:, 0])

    def normal_precision(self, theta: np.ndarray) -> np.ndarray:
        """Of a normal approximation to the prior near θ. Unlike the curvature, never negative."""
        prior, values = self.prior, self._as_priors_see(theta[None])[:, 0]
        tail = prior.inverse_nu * prior.precision * (values - prior.mu) ** 2
        smooth = (1 + prior.inverse_nu) * prior.precision / (1 + tail)
        return self._in_theta_twice(
            smooth + prior.rate**2 / (2 + prior.rate * abs(values - prior.mu))
        )

    def _in_theta_twice(self, curvatures: np.ndarray) -> np.ndarray:
        within = self.fixed.as_priors_see(np.diag(self.fixed.units))
        classes, size = self.scores.to_classes, self.span.stop - self.span.start
        if not curvatures.any():
            return np.zeros((size, size))
        across = (classes.T * curvatures.T[:, None]) @ classes  # (width, scores, scores)
        whole = np.tensordot(across.transpose(1, 2, 0)[:, None] * within[:, None], within, (3, 1))
        return whole.reshape(size, size)

    def l1_penalty(self) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
        """The fields of `L1Penalty`, over this part of θ: one for each class and Laplace prior."""
        fixed, at, classes = self.fixed, np.flatnonzero(self.prior.rate), self.scores.to_classes
        within = sparse.diags_array(fixed.units).tolil()
        if fixed.width:  # only the intercept's prior can see more than one coordinate
            within[0] = fixed.pull_back(np.eye(1, fixed.width)) * fixed.units
        rows = sparse.kron(classes, within.tocsr()[at], format="csr")
        rows.eliminate_zeros()
        lengths = np.sqrt((rows * rows).sum(axis=1))
        at_zero = self._as_priors_see(np.zeros((1, self.span.stop)))
        centres = (self.prior.mu - at_zero)[..., at].ravel() / lengths
        return (
            np.tile(self.prior.rate[at], len(classes)) * lengths,
            centres,
            rows / lengths[:, None],
        )

    def with_exact_centres(self, reported: Params) -> Params:
        """Slopes that only rounding keeps from their Laplace prior's centre, put exactly there."""
        slopes, coef = slice(self.fixed.first, None), reported[self.fixed.coef]
        mu, reach = self.prior.mu[slopes], L1_ROUNDING * self.fixed.units[slopes]
        is_there = (self.prior.rate[slopes] > 0) & (np.abs(coef - mu) < reach)
        return {**reported, self.fixed.coef: np.where(is_there, mu, coef)}

    def tiled(self, by_coefficient: np.ndarray) -> np.ndarray:
        return np.tile(by_coefficient, self.scores.count)


class Standardised:
    def __init__(self, model: Regression, jacobian: bool) -> None:
        self.model, self.jacobian, self.constants = model, jacobian, model.constants
        ends = np.cumsum([0, *(fixed.scores.count * fixed.width for fixed in model.fixed)]).tolist()
        spans = zip(model.fixed, pairwise(ends), strict=True)
        self.parts = [Coefficients(fixed, slice(*pair)) for fixed, pair in spans]
        self.split = ends[-1]  # where the constants begin
        self.size = self.split + self.constants.free_size
        units = [part.tiled(part.fixed.units) for part in self.parts]
        self.units = np.concatenate([*units, np.ones(self.size - self.split)])
        self._origin = np.concatenate([part.tiled(part.fixed.origin) for part in self.parts])
        self._densities = {n: log_density_function(p) for n, p in self.constants.priors.items()}

    def coefficients(self, thetas: np.ndarray) -> list[np.ndarray]:
        """Centred, for each predictor."""
        return [part.centred(thetas) for part in self.parts]

    def centred(self, thetas: np.ndarray) -> np.ndarray:
        """The same, end to end, as the `design` takes them."""
        return thetas[:, : self.split] * self.units[: self.split] + self._origin

    def design(self, rows: Design) -> DesignOperator:
        channels = np.eye(self.model.response.channels)
        return DesignOperator(
            [
                replace(each.fixed.matrix(rows), loadings=channels[:, each.channels])
                for each in self.model.predictors
            ]
        )

    def own(self, thetas: np.ndarray) -> dict[str, np.ndarray]:
        """The family's constants, each (draws, size)."""
        return self.constants.constrain(thetas[:, self.split :])

    def constrain(self, thetas: np.ndarray) -> Params:
        coefficients = self.coefficients(thetas)
        params: dict[str, np.ndarray] = {}
        for part, values in zip(self.parts, coefficients, strict=True):
            reported = part.fixed.report(values)
            params |= reported if self.jacobian else part.with_exact_centres(reported)
        own = self.constants.shifted(self.own(thetas), self.model.main.shift(coefficients[0]).T)
        return params | self.constants.report(own)

    def unconstrain(self, params: Params) -> np.ndarray:
        fixed, own = self.model.fixed, self.model.centred_own(params)
        parts = [np.hstack([*(each.centred(params) - each.origin) / each.units]) for each in fixed]
        return np.hstack(parts + [p.unconstrain(own[p.name]) for p in self.constants.parameters])

    def start(self) -> np.ndarray:
        starts, (residual, *_) = zip(*(part.start() for part in self.parts), strict=True)
        statistics, parameters = self.model.statistics, self.constants.parameters
        if isinstance(self.model.family, Logit) and not self.model.encoding.has_offset:
            # Least squares falls short by the discriminant's factor, 1 / (1 - R²).
            starts[0][:] *= np.clip(self.model.main.moments.sd[-1] / residual, 1, 1.5) ** 2
        residual *= noise_unit(self.model.encoding, statistics)
        return np.concatenate([*starts, *(p.first_guess(statistics, residual) for p in parameters)])

    @property
    def edge_meanings(self) -> dict[int, str]:
        """What it means if the likelihood levels off along a coordinate."""
        meanings, at = dict[int, str](), self.split
        for part, each in zip(self.parts[1:], self.model.response.predicted, strict=True):
            meanings |= dict.fromkeys(
                range(part.span.start, part.span.stop),
                f"For some rows the best {each.name!r} is at the end of its own range, so the "
                "coefficient runs to infinity. Simplify the formula, or use method='sample'.",
            )
        for each in self.constants.parameters:
            meanings |= {at: each.edge_meaning} if each.edge_meaning else {}
            at += each.size
        return meanings

    # The prior

    @property
    def l1_penalty(self) -> L1Penalty | None:
        if not any(part.prior.rate.any() for part in self.parts):
            return None
        rates, centres, directions = zip(*(part.l1_penalty() for part in self.parts), strict=True)
        return L1Penalty(np.hstack(rates), np.hstack(centres), sparse.block_diag(directions, "csr"))

    def log_prior(self, thetas: np.ndarray, *, with_l1: bool = True) -> np.ndarray:
        return sum((part.log_prior(thetas, with_l1) for part in self.parts), self._of_own(thetas))

    def _of_own(self, thetas: np.ndarray) -> np.ndarray:
        total = self.constants.log_jacobian(thetas[:, self.split :]) * self.jacobian
        for name, values in self.own(thetas).items():
            total += self._densities[name](values).sum(axis=1)
        return total

    def prior_gradient(self, thetas: np.ndarray, *, with_l1: bool = True) -> np.ndarray:
        parts = [part.prior_gradient(thetas, with_l1) for part in self.parts]
        return np.hstack([*parts, self._own_gradient(thetas)])

    def _own_gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self.constants.prior_slope(thetas[:, self.split :], self._densities, self.jacobian)

    def prior_diagonal(self) -> np.ndarray:
        """Roughly the prior's curvature along each coefficient."""
        return np.concatenate([p.tiled(p.prior.precision * p.fixed.units**2) for p in self.parts])

    def expand_prior(self, theta: np.ndarray) -> Expansion:
        """Without the L1 penalty."""
        thetas, precision = theta[None], np.zeros((len(theta), len(theta)))
        for part in self.parts:
            precision[part.span, part.span] = part.prior_precision(theta)
        if self.size > self.split:
            own = difference_gradient(self._own_gradient, thetas, self.split, 1e-3, together=True)[
                0
            ]
            precision[self.split :, self.split :] = -own
        value = self.log_prior(thetas, with_l1=False)[0]
        return Expansion(value, self.prior_gradient(thetas, with_l1=False)[0], precision)
