"""The intercept and the slopes, and how they are centred."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design
from bayeslin.data.moments import Moments
from bayeslin.data.repeats import Repeats
from bayeslin.errors import PriorError
from bayeslin.linalg.design import ColumnBlock
from bayeslin.posterior import Params, count_draws
from bayeslin.prior_book import PriorBook
from bayeslin.priors import (
    ADAPTIVE,
    FLAT,
    Prior,
    alike,
    check_scalar_prior,
    check_slopes_prior,
    is_flat,
    is_hierarchical,
    log_density_function,
)
from bayeslin.terms.base import PredictorScale
from bayeslin.terms.priors.independent import LocationScalePrior
from bayeslin.terms.shared_scale import SharedScale, Slopes, shared_scale
from bayeslin.terms.weak_prior import WeakRule
from bayeslin.terms.weak_slopes import BY_DESIGN, WeakSlopes


@dataclass(frozen=True)
class FixedColumns:
    """Where a predictor's fixed columns are, and what they are called."""

    names: Sequence[str]
    keys: Sequence[Sequence[str]]  # of `prior=` that reach each, from strongest to weakest
    intercept: bool
    centred: bool  # something takes up the shift: the intercept, or cutpoints in its place
    block: int | None = None  # else they are the rows' X
    density: np.ndarray | None = None  # the share of each that is not zero, if it was counted
    repeats: Repeats | None = None
    is_sparse: bool = False
    is_linear: bool = False  # the response is normal

    def of(self, rows: Design) -> Any:
        if self.block is None:
            return rows.X
        return rows.blocks[self.block].values[:, int(self.intercept) :]


class Fixed:
    """Its coefficients are (scores, draws, width): any intercept, then the slopes.

    They are "centred" when the intercept is the one at the columns' means.
    """

    def __init__(
        self,
        columns: FixedColumns,
        moments: Moments,
        scale: PredictorScale,
        book: PriorBook,
        weak_rule: WeakRule,
        among: np.ndarray | slice = slice(None),
    ) -> None:
        """`moments` are of the columns, then of a rough value of eta.

        `among` says which of the weak rule's columns these are.
        """
        self.columns, self.moments, self.scale, self.scores = columns, moments, scale, scale.scores
        self.first = first = int(columns.intercept)  # the first slope's position
        self.width = first + len(columns.names)
        self.names = [scale.prefix + name for name in ["Intercept"] * first + [*columns.names]]
        self.is_wide = moments.root.ndim == 1  # sparse, with no cross-products kept
        self.centre = moments.mean[:-1] if columns.centred else np.zeros(len(columns.names))
        self.column_scale = np.r_[np.ones(first), moments.scale[:-1]]
        # An uncentred column far from zero moves eta by its mean, however small its sd.
        distance = np.r_[np.zeros(first), np.abs(moments.mean[:-1] - self.centre)]
        self.units = scale.unit / np.maximum(self.column_scale, distance / 10)
        self.origin = np.r_[np.full(first, scale.location), np.zeros(len(columns.names))]

        self.stem = stem = f"{scale.parameter}_" if scale.parameter else ""
        self.intercept, self.coef, self.dim = (stem + s for s in ("intercept", "coef", "term"))
        at_zero, at_means = (scale.prefix + key for key in ("Intercept", "Intercept at the means"))
        if {at_zero, at_means} <= book.given.keys():
            raise PriorError(f"Give a prior for {at_zero!r} or {at_means!r}, not both.")
        self.prior_is_centred = not (first and at_zero in book.given)
        self.prior_labels = [at_means if self.prior_is_centred else at_zero] * first
        self.prior_labels += self.names[first:]
        self._keys = [book.key_among(keys) for keys in [(at_means, at_zero)] * first]
        if book.given:
            prefixed = ([scale.prefix + key for key in keys] for keys in columns.keys)
            self._keys += map(book.key_among, prefixed)
        else:
            self._keys += [None] * len(columns.names)
        self._is_adaptive = book.choice == "adaptive" and columns.block is None
        has_default = not (book.is_improper or self._is_adaptive)
        applies = np.array([has_default and not key for key in self._keys[first:]], dtype=bool)
        self.weak = weak = WeakSlopes(weak_rule, applies, among, self.coef, scale.prefix, book)
        # A prior of the user's on the intercept applies at the plain means.
        if weak.is_used and columns.centred and (weak.is_named or not any(self._keys[:first])):
            self.centre = weak.centre.copy()
        self.coefficient_priors = self._chosen_priors(book)
        self.joint = weak.joint(self.coefficient_priors[first:])
        self.flat = np.array([is_flat(prior) for prior in self.coefficient_priors], dtype=bool)
        self.shared = self._shared_scale(book)
        # Centring would fill sparse columns, unless a linear model has their cross-products.
        if self.shared and columns.is_sparse and (self.is_wide or not columns.is_linear):
            assert columns.density is not None
            at = self.shared.positions
            self.centre[at[columns.density[at] < 0.5]] = 0

    # Priors

    def _chosen_priors(self, book: PriorBook) -> list[Prior]:
        for key, count in Counter(filter(None, self._keys)).items():
            prior = book.given[key]
            if key in self._keys[: self.first]:
                check_scalar_prior(key, prior)
            else:
                check_slopes_prior(key, prior, count)
            self.scores.check_prior(key, prior)

        def default(centre: float, width: float) -> Prior:
            return FLAT if book.is_improper else Prior("Normal", mu=centre or 0, sigma=width)

        intercept = [
            book.given[key] if key else book.scalar([label], self.weak.rule.level_prior, "real")
            for key, label in zip(self._keys[: self.first], self.prior_labels, strict=False)
        ]
        if self._is_adaptive:
            return intercept + [ADAPTIVE] * len(self.columns.names)
        weak = zip(self.weak.means.tolist(), self.weak.sds.tolist(), strict=True)
        described = zip(self._keys[self.first :], weak, strict=True)
        return intercept + [book.given[key] if key else default(*own) for key, own in described]

    def _shared_scale(self, book: PriorBook) -> SharedScale | None:
        columns, first = self.columns, self.first
        distinct = columns.repeats.distinct_rows if columns.repeats else np.inf
        slopes = Slopes(
            self.names[first:],
            self._keys[first:],
            self.coefficient_priors[first:],
            self.moments,
            columns.repeats,
            self.scale.unit * self.scores.prior_share,
            columns.is_linear,
            fit_every_row=self.width > min(self.moments.count, distinct),
        )
        return shared_scale(slopes, f"{self.coef}_sd", self.scale.prefix, book)

    @cached_property
    def shrunk_positions(self) -> np.ndarray:
        """Of the slopes that share a scale, or else of those under the first horseshoe."""
        if self.shared:
            return self.shared.positions
        priors = self.coefficient_priors[self.first :]
        blocks = (at for at in self.slope_blocks if priors[at[0]].distribution == "Horseshoe")
        return np.array(next(blocks, []), dtype=int)

    @cached_property
    def unshrunk_positions(self) -> np.ndarray:
        return np.delete(np.arange(len(self.columns.names)), self.shrunk_positions)

    def unshrunk(self, book: PriorBook) -> Fixed:
        """The intercept and those slopes alone."""
        at, columns, moments = self.unshrunk_positions, self.columns, self.moments
        names, keys = [columns.names[j] for j in at], [columns.keys[j] for j in at]
        kept = np.r_[at, -1]
        moments = Moments(
            moments.count, moments.origin[kept], moments.shift[kept], moments.root[..., kept]
        )
        return Fixed(
            replace(columns, names=names, keys=keys, density=None, repeats=None, is_sparse=False),
            moments,
            self.scale,
            book,
            self.weak.rule,
            at,
        )

    @property
    def priors(self) -> Mapping[str, Prior]:
        """Adaptive slopes are listed once, under the key that reaches them."""
        described = zip(self.prior_labels, self._keys, self.coefficient_priors, strict=True)
        listed = {
            (key or "coef") if prior.distribution == "Adaptive" else label: prior
            for label, key, prior in described
        }
        return listed | {self.weak.key: BY_DESIGN} if self.joint else listed

    @cached_property
    def _seen_priors(self) -> list[Prior]:
        """Of the values from `as_priors_see`, which are independent."""
        priors = self.coefficient_priors
        return priors[: self.first] + self.joint.independent_priors if self.joint else priors

    @cached_property
    def quick_prior(self) -> LocationScalePrior | None:
        return LocationScalePrior.of(self._seen_priors)

    @property
    def why_no_quick_prior(self) -> str:
        other = next(each for each in self._seen_priors if LocationScalePrior.of([each]) is None)
        return f"the prior {other} is not flat, normal, Student-t or Laplace"

    @property
    def bent_keys(self) -> dict[int, str]:
        """By position, of the user's priors that learn no scale but are no `quick_prior`."""
        described = enumerate(zip(self._keys, self.coefficient_priors, strict=True))
        return {
            at: key
            for at, (key, prior) in described
            if key and not is_hierarchical(prior) and LocationScalePrior.of([prior]) is None
        }

    @property
    def has_normal_prior(self) -> bool:
        return isinstance(self.quick_prior, LocationScalePrior) and self.quick_prior.is_normal

    @cached_property
    def slope_blocks(self) -> list[list[int]]:
        """The slopes' positions, in blocks whose priors differ only in their numbers."""
        priors, keys = self.coefficient_priors[self.first :], self._keys[self.first :]
        owners = (
            ADAPTIVE if prior.distribution == "Adaptive" else key
            for prior, key in zip(priors, keys, strict=True)
        )
        return alike(priors, owners)

    def log_prior(self, params: Params) -> np.ndarray:
        values = self.scores.by_class(self.as_priors_see(self.centred(params)))
        total = np.zeros(count_draws(params))
        learnt = self.first + self.shared.positions if self.shared and self.shared.label else []
        for at in np.setdiff1d(np.flatnonzero(~self.flat), learnt):
            total += log_density_function(self._seen_priors[at])(values[..., at]).sum(axis=0)
        return total

    # Centring

    def shift(self, coefficients: np.ndarray) -> np.ndarray:
        """What the slopes add to eta at the columns' centre."""
        return coefficients[..., self.first :] @ self.centre

    def _shifted(self, coefficients: np.ndarray, sign: int) -> np.ndarray:
        moved = coefficients.copy()
        moved[..., : self.first] += sign * self.shift(coefficients)[..., None]
        return moved

    def as_priors_see(self, centred: np.ndarray) -> np.ndarray:
        """Linear functions of the coefficients, whose priors are independent."""
        values = centred if self.prior_is_centred else self._shifted(centred, -1)
        return self.slopes_times(values, self.joint.unmixing.T) if self.joint else values

    def slopes_times(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """With the slopes' part of the last axis multiplied."""
        return np.concatenate([values[..., : self.first], values[..., self.first :] @ matrix], -1)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """The transpose of `as_priors_see`."""
        if self.joint:
            gradient = self.slopes_times(gradient, self.joint.unmixing)
        if self.prior_is_centred:
            return gradient
        return gradient - gradient[..., :1] * np.r_[0, self.centre]

    def matrix(self, rows: Design) -> ColumnBlock:
        """What centred coefficients multiply."""
        return ColumnBlock.centred(self.columns.of(rows), self.centre, self.first)

    def pseudo_rows(self, *, centred: bool = True) -> np.ndarray:
        """A few rows with the same sums of squares as `matrix` beside the rough value of eta."""
        root = self.moments.uncentred_root()
        if centred and self.columns.centred:
            root[0, 1:-1] = 0
        return root[:, 1 - self.first :]

    def centred_root(self) -> np.ndarray:
        """The same, with any intercept projected out."""
        return self.moments.root if self.first else self.pseudo_rows()

    # As reported

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        intercept = {self.intercept: self.scores.dims} if self.first else {}
        return {**intercept, self.coef: (*self.scores.dims, self.dim)}

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return {self.dim: self.columns.names}

    @property
    def labels(self) -> list[str]:
        if not self.scores.several:
            return self.names
        return [f"{score}: {name}" for score in self.scores.names for name in self.names]

    @property
    def supports(self) -> list[str]:
        return ["coefficient"] * (self.scores.count * self.width)

    def tabulate(self, params: Params) -> np.ndarray:
        return np.hstack([*self.coefficients(params)])

    def coefficients(self, params: Params) -> np.ndarray:
        values = params[self.coef]
        if self.first:
            values = np.concatenate([params[self.intercept][..., None], values], axis=-1)
        return self.scores.by_score(values)

    def centred(self, params: Params) -> np.ndarray:
        return self._shifted(self.coefficients(params), 1)

    def report(self, coefficients: np.ndarray, *, centred: bool = True) -> dict[str, np.ndarray]:
        values = self.scores.reported(self._shifted(coefficients, -int(centred)))
        intercept = {self.intercept: values[..., 0].copy()} if self.first else {}
        return {**intercept, self.coef: values[..., self.first :].copy()}

    def attributes(self, point: Params) -> dict[str, Any]:
        coef = point[self.coef][0]
        intercept = point[self.intercept][0] if self.first else np.zeros(coef.shape[:-1])
        return {f"{self.coef}_": coef, f"{self.intercept}_": intercept[()]}

    def apply(self, params: Params, rows: Design) -> np.ndarray:
        """(scores, draws, rows): its part of eta."""
        X, slopes = self.columns.of(rows), params[self.coef]
        if sparse.issparse(X):  # the product copies the slopes, so it gets only those that it needs
            used = np.unique(X.indices)
            X, slopes = X[:, used], slopes.take(used, axis=-1)
        eta = ColumnBlock(X).apply(self.scores.by_score(slopes))
        if self.first:
            eta += self.scores.by_score(params[self.intercept])[..., None]
        return eta
