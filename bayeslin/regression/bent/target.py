"""A loosened model's target, with its coefficients' own priors back."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from bayeslin.errors import Unsupported
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, L1Penalty, Target
from bayeslin.regression.bent.bend import Bend
from bayeslin.regression.record import Regression


class BentTarget(Target):
    def __init__(self, model: Regression, inner: Target) -> None:
        """The coefficients must be affine in the inner target's first coordinates."""
        self.inner, self.why_slow = inner, inner.why_slow
        errors, count = np.ones(len(inner.start)), sum(fixed.width for fixed in model.fixed)
        if not inner.why_slow:
            errors[:count] = _rough_errors(inner, count)
        self.bend = bend = Bend(model, inner.constrain, inner.start, errors)
        self.start = bend.near(inner.start[None])[0]
        self.transformed_count = len(self.start) - bend.span.start
        self.modes_meaning, self.resolution = inner.modes_meaning, inner.resolution
        if (l1 := inner.l1_penalty) is not None:
            directions = l1.over(len(self.start)) @ bend.matrix
            if np.abs(directions[:, bend.span]).max() > 1e-9:
                raise Unsupported(
                    "the intercept's Laplace prior depends on the other priors' slopes"
                )
            self.l1_penalty = L1Penalty(
                l1.rate, l1.centre, sparse.csr_array(directions[:, : bend.span.start])
            )

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        own = self.bend.log_priors(thetas[:, self.bend.span]).sum(axis=1)
        return self.inner.log_density(self.bend.thetas(thetas)) + own

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        bend, free = self.bend, thetas[:, self.bend.span]
        gradient = self.inner.gradient(bend.thetas(thetas)) @ bend.matrix
        gradient[:, bend.span] *= np.exp(bend.log_stretch(free))
        gradient[:, bend.span] += bend.derivatives(free)[0]
        return gradient

    def expand(self, theta: np.ndarray) -> Expansion:
        bend, span, free = self.bend, self.bend.span, theta[self.bend.span]
        near, jacobian = self.inner.expand(bend.thetas(theta[None])[0]), bend.matrix.copy()
        assert near.precision is not None
        jacobian[:, span] *= np.exp(bend.log_stretch(free))
        gradient, precision = near.gradient @ jacobian, jacobian.T @ near.precision @ jacobian
        slope, curvature = bend.derivatives(free)
        precision[span, span] -= np.diag(curvature + gradient[span] * bend.stretch_rate(free))
        gradient[span] += slope
        return Expansion(near.value + bend.log_priors(free).sum(), gradient, precision)

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.inner.constrain(self.bend.thetas(thetas))

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return self.bend.near(self.inner.other_starts(self.bend.thetas(mode[None])[0]))


def _rough_errors(target: Target, count: int) -> np.ndarray:
    """Of the coefficients at the start, even if a scale's prior does not allow it."""
    with np.errstate(all="ignore"):
        precision = target.expand(target.start).precision
    if precision is None:
        raise Unsupported("the model is too wide for a Hessian")
    values, vectors = np.linalg.eigh(np.nan_to_num(precision[:count, :count]))
    return np.sqrt(vectors**2 @ (1 / (1 + np.abs(values))))
