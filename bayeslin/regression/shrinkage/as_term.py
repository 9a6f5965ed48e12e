"""Slopes that share an sd, as one more term of the mixed model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.linalg.design import DENSE_SPEED, ColumnBlock
from bayeslin.linalg.spectral import RowSpace, decompose
from bayeslin.posterior import Params
from bayeslin.priors import log_density_function
from bayeslin.regression.absorbed.profile import profiled
from bayeslin.regression.mixed import MixedRegression, complete_effects
from bayeslin.regression.record import Regression
from bayeslin.terms.priors.base import log_slope
from bayeslin.terms.shared_scale import standardised

# Keys of parameters that `complete` has yet to finish.
_THETA, _SPANNED = "_theta", "_spanned"
_SD_AT_ZERO = (
    "The predictors explain no more than chance would, so the slopes are shrunk to zero. Use "
    "method='sample' to see how large the slopes could be."
)


def complete(
    model: Regression, params: Params, rows: Rows, rng: np.random.Generator | None
) -> Params:
    if params.keys() >= model.dims.keys() and _SPANNED not in params:
        return params
    if not params.keys() & {_THETA, _SPANNED}:  # only the other terms' effects are missing
        return complete_effects(model.with_prior("weak"), params, rows, rng)
    mixed = ShrunkRegression(model, rows, jacobian=False)
    if _SPANNED not in params:
        params = mixed.constrain(params[_THETA], mixed.marginal().effects(params[_THETA], rng))
    return mixed.lifted(params, rng) if _SPANNED in params else params


class SlopesApart(MixedRegression):
    """The regression without its shrunk slopes, whose columns a subclass adds as terms."""

    def __init__(self, model: Regression, rows: Rows, units: np.ndarray, *, jacobian: bool) -> None:
        fixed, every = model.main, rows.in_memory()
        if model.absorbed:  # before the columns are split
            every = replace(profiled(model, every), blocks=every.blocks)
        self.whole, self.units = model, units
        shrunk, others = every.X[:, fixed.shrunk_positions], every.X[:, fixed.unshrunk_positions]
        others = others.toarray() if sparse.issparse(others) else others
        super().__init__(model.unshrunk, replace(every, X=others), jacobian=jacobian)

        # A prior on the intercept at zero would tie it to the slopes, were they centred.
        self.centre = fixed.centre[fixed.shrunk_positions] * fixed.prior_is_centred
        self.values = standardised(shrunk, self.centre, units)
        self.main_channels = np.eye(model.response.channels)[:, model.predictors[0].channels]

    def _within(self, model: Regression, rows: Rows) -> Design:
        return rows.in_memory()

    def with_whole_absorbed(self, params: Params) -> Params:
        """That waits for all the slopes."""
        return params

    def without_slopes(self, params: Params) -> dict[str, np.ndarray]:
        """Those that the shrunk slopes do not change."""
        level = self.whole.constants.level
        moved = {*self.whole.main.dims, level and level.name}
        return {name: params[name] for name in params if name not in moved}

    def with_slopes(self, params: Params, copies: np.ndarray) -> Params:
        """`copies` are the standardised slopes, as (draws, copies, columns)."""
        fixed, params = self.whole.main, dict(params)
        slopes = fixed.scores.copies_to_classes @ copies if fixed.scores.several else copies[:, 0]
        slopes = slopes / self.units
        shift = slopes @ self.centre
        if fixed.first:
            params[fixed.intercept] = params[fixed.intercept] - shift
        if (level := self.whole.constants.level) is not None:
            params[level.name] = params[level.name] + shift[:, None]
        if len(fixed.unshrunk_positions):
            order = np.argsort(np.r_[fixed.shrunk_positions, fixed.unshrunk_positions])
            slopes = np.concatenate([slopes, params[fixed.coef]], axis=-1)[..., order]
        return super().with_whole_absorbed(params | {fixed.coef: slopes})


class ShrunkRegression(SlopesApart):
    """θ is that of the regression without these slopes, and then the log of their sd."""

    def __init__(self, model: Regression, rows: Rows, *, jacobian: bool) -> None:
        assert model.main.shared is not None
        self.shared = model.main.shared
        super().__init__(model, rows, self.shared.units, jacobian=jacobian)
        (count, width), is_sparse = self.values.shape, sparse.issparse(self.values)
        # The sampler needs only products, which may cost less as they are.
        stays_sparse = is_sparse and jacobian and count**2 > DENSE_SPEED * self.values.nnz
        self.space: RowSpace | None = None
        if width > count and not stays_sparse:
            U, space = decompose(self.values)
            if len(space.singular):  # or else every column is constant
                self.values, self.space = U * space.singular, space
        elif width > count:  # a product's scattered reads and writes then fall on the shorter side
            self.values = self.values.tocsc()
        loadings = self.main_channels @ model.main.scores.loadings
        self.terms = [*self.terms, ColumnBlock(self.values, loadings)]
        self.has_one_sd = len(self.terms) == 1 and not self.own_count

        self.edge_meanings = {**self.edge_meanings, len(self.start): _SD_AT_ZERO}
        self.start = np.r_[self.start, -np.log(2)]
        self._sd_density = log_density_function(self.shared.prior)

    def _sd(self, thetas: np.ndarray) -> np.ndarray:
        return self.shared.typical * np.exp(thetas[:, -1])

    def roots(self, scales: np.ndarray) -> list[np.ndarray]:
        own = self._sd(scales)[:, None].repeat(self.terms[-1].shape[1], axis=1)
        return [*super().roots(scales), own]

    def log_prior(self, thetas: np.ndarray) -> np.ndarray:
        """A MAP takes the sd of highest marginal likelihood, and so leaves out its prior."""
        rest = super().log_prior(thetas)
        return rest + self._sd_density(self._sd(thetas)) + thetas[:, -1] if self.jacobian else rest

    def hyper_slope(self, thetas: np.ndarray, in_roots: Mapping[int, np.ndarray]) -> np.ndarray:
        sd = self._sd(thetas)
        last = log_slope(self._sd_density, sd) + 1 + sd * in_roots[len(self.terms) - 1].sum(axis=1)
        return np.column_stack([super().hyper_slope(thetas, in_roots), last])

    def constrain(self, thetas: np.ndarray, effects: Sequence[np.ndarray] | None = None) -> Params:
        others = None if effects is None else effects[:-1]
        params = {**super().constrain(thetas, others), **self.shared.report(self._sd(thetas))}
        if effects is None:
            return self.without_slopes(params) | {_THETA: thetas}
        if self.space is None:
            return self.with_slopes(params, effects[-1][..., 0])
        return params | {_THETA: thetas, _SPANNED: effects[-1][..., 0]}

    def lifted(self, params: Params, rng: np.random.Generator | None) -> Params:
        """The parameters as reported, from those that are in the rows' space."""
        assert self.space is not None
        draws, copies, size = params[_SPANNED].shape
        sd = self._sd(params[_THETA]).repeat(copies)
        slopes = self.space.lift(params[_SPANNED].reshape(-1, size), sd, rng)
        known = {name: params[name] for name in self.whole.dims}
        return self.with_slopes(known, slopes.reshape(draws, copies, -1))
