"""Plain linear regression, which needs only the moments of [X y]."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
import scipy
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.errors import DataWarning, PriorError, Unsupported, warn
from bayeslin.families.parameters import NOISE
from bayeslin.linalg.compensated import add_pairs, residual_products
from bayeslin.linalg.ridge import solve_ridge
from bayeslin.model import once_per_model
from bayeslin.parallel import spans
from bayeslin.posterior import Params, Point
from bayeslin.priors import is_flat
from bayeslin.protocols import ExactPosterior, Expansion, Target
from bayeslin.regression.copies import count_copies
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import RowTarget
from bayeslin.regression.semiconjugate import Semiconjugate
from bayeslin.regression.shrinkage.projection import Projection
from bayeslin.regression.shrinkage.ridge import ridge_of
from bayeslin.terms.priors.independent import LocationScalePrior

_WIDEST_COVARIANCE = 8000
_CACHED_CELLS = 2**15


@once_per_model
def least_squares_of(model: Regression) -> LeastSquares:
    return LeastSquares(model)


class LeastSquares(ExactPosterior):
    def __init__(self, model: Regression) -> None:
        self.model, self.fixed, self.count = model, model.main, model.count
        self.is_classical, self.residual_dof = model.is_classical, model.residual_dof
        self._divisor = self.count + (model.prior == "jeffreys")  # of the MAP of sigma

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals, under flat priors."""
        return float(self._system.rss)

    def noise_variance(self, sigma: np.ndarray) -> np.ndarray:
        """The unbiased estimate, from a classical prior's MAP of sigma."""
        divisor = self.residual_dof if self.model.is_restricted else self._divisor
        return sigma**2 * divisor / (self.residual_dof or np.nan)

    def check(self, method: str) -> None:
        model, count, flat = self.model, self.model.free_count, int(self.fixed.flat.sum())
        flat_noise = is_flat(model.constants.priors[NOISE])
        improper = method != "map" and (flat_noise or model.prior == "jeffreys")
        if improper and count <= flat + flat_noise:
            raise PriorError(
                f"With {count:g} rows and {flat} flat coefficients the posterior is "
                f"improper: it needs more than {flat + flat_noise} rows. Use prior='weak'."
            )
        distinct = count - count_copies(model.statistics, self.fixed.width)
        if self.fixed.is_wide or (self.fixed.shared and self.fixed.width >= distinct):
            return
        if (ridge := ridge_of(model)) is not None and Projection.of(ridge.system).outside > 1e-12:
            return
        known = self.is_classical or model.prior == "weak"
        system = self._system if known else Semiconjugate(model.with_prior("weak"))
        if not system.fits_exactly or (method != "map" and count <= system.rank):
            return
        problem = f"The predictors fit {model.encoding.response!r} exactly"
        if improper:
            raise PriorError(
                f"{problem}, which leaves this posterior improper. Use method='map', or check "
                "whether the response is among the predictors."
            )
        # Directions that no row spans keep the prior's spread.
        which = "intervals" if system.rank == self.fixed.width else "intervals for these rows"
        warn(
            "Check whether the response is among the predictors, or whether there are too few "
            f"rows. {problem}, so sigma is zero to rounding and {which} have no width.",
            DataWarning,
        )

    @cached_property
    def _system(self) -> Semiconjugate:
        return Semiconjugate(self.model)

    def _params(self, coefficients: np.ndarray, sigma: np.ndarray) -> Params:
        """From coefficients as their priors see them."""
        centred = self.fixed.prior_is_centred
        if self.fixed.joint:
            coefficients = self.fixed.slopes_times(coefficients, self.fixed.joint.mixing.T)
        return self.fixed.report(coefficients[None], centred=centred) | {NOISE: sigma}

    def exact_draws(self, count: int, rng: np.random.Generator) -> Params:
        sigma = self._system.draw_sigma(count, rng)
        noise = rng.standard_normal((count, self.fixed.width))
        return self._params(self._system.coefficients(sigma, noise), sigma)

    def _interpolant(self, rows: Design) -> Point:
        """For sparse columns: the coefficients nearest the priors' means that fit every row."""
        fixed, prior = self.fixed, self.fixed.quick_prior
        assert isinstance(prior, LocationScalePrior)
        if fixed.width < len(rows) or not (prior.precision.all() and fixed.prior_is_centred):
            raise Unsupported("a factorisation would make the sparse columns dense")
        A, y = fixed.matrix(rows), rows.response - (0 if rows.offset is None else rows.offset)
        widths, weights = prior.precision[None] ** -0.5, rows.precisions
        (coefficients,) = solve_ridge(A, y, widths, prior.mu, penalty=0, weights=weights)
        after, before = (y - A.apply(np.array([coefficients, prior.mu]))) ** 2 @ weights
        if after > 1e-16 * before:
            raise Unsupported("the mode has a closed form only at an exact fit")
        exact = (
            "Use prior='adaptive', or fewer columns. The columns outnumber the rows and fit them "
            "exactly, so sigma is zero."
        )
        return Point(self._params(coefficients[None], np.zeros(1)), convergence_warnings=(exact,))

    def closed_form(self, rows: Rows) -> Point:
        if self.fixed.is_wide:
            return self._interpolant(rows.in_memory())
        system, width = self._system, self.fixed.width
        coefficients = system.coefficients(np.zeros(1), np.zeros((1, width)))
        if self.is_classical:
            return self._least_squares(coefficients, rows)
        if not system.fits_exactly:
            raise Unsupported("the mode has a closed form only under flat priors")
        # The density has no top: it grows without limit as sigma goes to 0.
        point = Point(self._params(coefficients, np.zeros(1)))
        if width > _WIDEST_COVARIANCE:
            return point
        moves = system.coefficients(np.zeros(width), np.eye(width)) - coefficients
        return replace(point, deviations=self._params(moves, np.zeros(width)))

    def _least_squares(self, coefficients: np.ndarray, rows: Rows) -> Point:
        system, width, root = self._system, self.fixed.width, self._system.flat_root
        if width and np.linalg.cond(root / np.linalg.norm(root, axis=0)) > 100:
            coefficients[0] = self._refined(root, coefficients[0], rows)
        spread = np.sqrt(system.rss / self.residual_dof) if self.residual_dof > 0 else np.nan
        inverse = np.vstack([scipy.linalg.solve_triangular(root, np.eye(width)).T, np.zeros(width)])
        of_sigma = np.r_[np.zeros(width), 1 / np.sqrt(2 * self.count)]
        return Point(
            self._params(coefficients, np.sqrt([system.rss / self._divisor])),
            deviations=self._params(spread * inverse, spread * of_sigma),
        )

    def _refined(self, root: np.ndarray, coefficients: np.ndarray, rows: Rows) -> np.ndarray:
        """Recover the digits that ill-conditioning cost, with residuals in extended precision."""
        first = self.fixed.first
        centre = np.r_[np.zeros(first), self.fixed.centre]

        def gradient(block: Design) -> np.ndarray:
            if sparse.issparse(block.X):
                raise Unsupported("sparse rows have no extended precision")
            X, y, weights = block.X, block.response, block.precisions
            offset = np.zeros(len(y)) if block.offset is None else block.offset
            parts = (
                residual_products(
                    np.pad(X[at], ((0, 0), (first, 0)), constant_values=1),
                    centre, coefficients, y[at], offset[at], weights[at],
                )
                for at in spans(len(y), _CACHED_CELLS // len(centre))
            )  # fmt: skip
            return reduce(add_pairs, parts)

        try:
            for _ in range(2):
                total = rows.reduce(gradient, add_pairs).sum(axis=0)
                coefficients = coefficients + scipy.linalg.cho_solve((root, False), total)
        except Unsupported:  # sparse, or streamed and gone
            pass
        return coefficients

    def target(self, rows: Rows, *, jacobian: bool) -> Target:
        kind = _MomentTarget if self.model.sufficient else RowTarget
        target = kind(self.model, rows, jacobian=jacobian)
        if self.is_classical and self.residual_dof > 0:
            target.error_scale = np.sqrt(self._divisor / self.residual_dof)
        return target


class _MomentTarget(RowTarget):
    """The likelihood from the statistics, at a cost that does not grow with the rows."""

    def __init__(self, model: Regression, rows: Rows, *, jacobian: bool) -> None:
        super().__init__(model, rows, jacobian=jacobian)
        # Absorbed effects are integrated out, as groups' are, except by least squares itself.
        self.count = model.count if model.is_classical and not jacobian else model.free_count
        root = model.main.pseudo_rows()
        self.is_least_squares = model.prior == "flat"
        self.A = root[:, :-1] * model.main.units
        self.b = root[:, -1] - root[:, :-1] @ model.main.origin

    def _residuals(self, thetas: np.ndarray) -> np.ndarray:
        """In units of sigma."""
        return (self.b - thetas[:, :-1] @ self.A.T) * np.exp(-thetas[:, -1:])

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        return -self.count * thetas[:, -1] - (self._residuals(thetas) ** 2).sum(axis=1) / 2

    def likelihood_gradient(self, thetas: np.ndarray) -> np.ndarray:
        residuals = self._residuals(thetas)
        by_coefficient = residuals @ self.A * np.exp(-thetas[:, -1:])
        return np.column_stack([by_coefficient, (residuals**2).sum(axis=1) - self.count])

    def expand_likelihood(self, theta: np.ndarray) -> Expansion:
        thetas = theta[None]
        gradient, A = self.likelihood_gradient(thetas)[0], self.A * np.exp(-theta[-1])
        precision = np.pad(A.T @ A, (0, 1))
        precision[-1] = precision[:, -1] = 2 * np.r_[gradient[:-1], gradient[-1] + self.count]
        return Expansion(self.log_likelihood(thetas)[0], gradient, precision)
