"""The default prior of a predictor's slopes: a joint normal that the design sets.

It is Zellner's g-prior. The columns are made orthonormal over the rows, and each then has an
independent normal coefficient. So it is a prior on the linear predictor and not on how that is
written, and it is worth a fraction of one row in every direction.

Without an intercept it is centred on the slopes that come nearest to the response's centre m, so
`0 + g` and `g` agree. Directions that no row informs get Normal(0, r / s_x), as do all slopes if
they outnumber the observations. Here r is the reach and s_x the column's sd.

`prior_` gives each slope's marginal prior, and `"cor(coef)": Prior("Design")` stands for their
correlations, which `to_pymc()` holds. If you give some slopes a prior of your own, the others keep
their marginal priors and are independent.

Unless the noise is normal, a pilot fit of the fixed coefficients revises the prior where it
matters:

- Rows whose linear predictor lies far from m count less in Σ and in the means, so a skewed column
  cannot narrow the prior. r grows to reach the linear predictor, and to 2.5 `sigma`.
- As a classifier with under ten events for each coefficient nears separation, the prior becomes a
  ridge, which predicts better: Σ keeps only the correlations within a factor, and among terms that
  share a variable. An array does not say which columns those are, so give such a model as a
  formula.

A fit warns, and names the slope, if this prior supplies over a fifth of a slope's precision, or
moves it by over half its sd. The prior takes memory and time as a dense matrix of slopes by slopes
does. For a factor of many thousands of levels, use a group term or `method="map"`.

With more columns than rows, a linear model can fit exactly. Its weak MAP is then the exact fit
nearest the prior's mean, with `sigma` zero and a warning. Use `"adaptive"`, or sample.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from bayeslin.data.moments import RANK_TOLERANCE, Moments
from bayeslin.limits import require_memory
from bayeslin.priors import WEAK_WIDTH, Prior

_CLEAR_PIVOT = 1e-4  # standardised columns with larger pivots than this are independent


@dataclass(frozen=True)
class WeakRule:
    """All that the prior follows from."""

    moments: Moments  # of the columns, and one more that is ignored
    related: Sequence[list[int]]  # sets of columns that share variables, such as a, x and a:x
    has_level: bool  # an intercept, or cutpoints, with a prior of its own
    location: float  # the centre for eta
    reach: float  # the sd that one orthonormal column adds to eta
    level_sd: float  # of eta at the columns' means
    # 1 makes all the columns orthonormal. 0 does so only within related ones, and leaves a ridge
    # among the rest. A classifier near separation needs that, as nothing else holds its slopes.
    whitening: float = 1.0
    is_crowded: bool = False  # the columns outnumber the rows, so each is only standardised

    @property
    def is_joint(self) -> bool:
        couples = bool(self.whitening or self.related or not self.has_level)
        return couples and not self.is_crowded and len(self.moments.origin) > 1

    @property
    def level_prior(self) -> Prior:
        return Prior("Normal", mu=self.location or 0, sigma=self.level_sd)

    def require_memory(self) -> None:
        count = len(self.moments.origin) - 1
        require_memory(
            8 * count**2,
            f"The weak prior of {count:,} slopes",
            "Use prior='adaptive', or make a large factor a group term, (1 | g).",
        )

    def mean_and_root(self) -> tuple[np.ndarray, np.ndarray]:
        """The root of the covariance is lower triangular, or a vector of sds."""
        moments = self.moments
        scale, means = moments.scale[:-1], moments.mean[:-1]
        if not self.is_joint or moments.root.ndim == 1:
            reach = np.hypot(self.reach, WEAK_WIDTH * self.location * (not self.has_level))
            return np.zeros(len(scale)), reach / scale
        self.require_memory()
        design, sizes = moments.root[:, :-1] / np.sqrt(moments.count), np.hypot(scale, means)
        if self.has_level:
            root = self.reach * self._orthonormal(design / scale, sizes / scale)
            return np.zeros(len(scale)), _lower_triangular(root) / scale[:, None]

        design = np.vstack([means, design])
        ones = np.eye(len(design))[0]
        constant = np.linalg.lstsq(design / sizes, ones)[0] / sizes  # the slopes nearest eta = 1
        missed = np.linalg.norm(design @ constant - ones)
        if missed < 1e-6:
            # As in `0 + g`. The columns hold an intercept, which gets an intercept's prior.
            centring = np.eye(len(scale)) - np.outer(constant * scale, means / scale)
            root = self.reach * self._orthonormal(design / scale, sizes / scale, centring)
            root = np.column_stack([root, self.level_sd * constant * scale])
        else:
            # What the columns cannot give of the response's level counts as noise.
            reach = np.hypot(self.reach, WEAK_WIDTH * self.location * missed)
            scale = sizes
            root = max(reach, self.level_sd) * self._orthonormal(design / scale, sizes / scale)
        return self.location * constant, _lower_triangular(root) / scale[:, None]

    def _orthonormal(
        self, design: np.ndarray, sizes: np.ndarray, centring: np.ndarray | None = None
    ) -> np.ndarray:
        """(columns, directions): standardised slopes that each give eta an sd of 1."""
        count = design.shape[1]
        if self.whitening == 1 and centring is None and len(design) >= count:
            square = design[:count]
            if self.has_level and (np.abs(np.diag(square)) > _CLEAR_PIVOT).all():
                return scipy.linalg.solve_triangular(square, np.eye(count))
        directions = np.eye(count) if centring is None else centring
        for at in self.related if self.whitening < 1 else ():
            directions[:, at] = _whitened(design, sizes, directions[:, at], 1)
        return _whitened(design, sizes, directions, self.whitening)


def _whitened(
    design: np.ndarray, sizes: np.ndarray, directions: np.ndarray, power: float
) -> np.ndarray:
    """Turned to their principal axes, and each divided by that power of its sd over the rows.

    One that moves no row keeps its length, so that the prior stays proper. `sizes` are those of
    the columns before centring, which set how much of an sd is only rounding.
    """
    if not power:
        return directions
    moved = design @ directions
    count = moved.shape[1]
    _, sds, axes = np.linalg.svd(np.pad(moved, ((0, max(count - len(moved), 0)), (0, 0))), False)
    rounding = np.linalg.norm(sizes[:, None] * (np.abs(directions) @ np.abs(axes.T)), axis=0)
    is_spanned = sds > RANK_TOLERANCE * np.sqrt(len(sizes)) * np.maximum(rounding, sds[0])
    return directions @ axes.T / np.where(is_spanned, sds, 1) ** power


def _lower_triangular(root: np.ndarray) -> np.ndarray:
    """Cholesky's factor of root·rootᵀ, without the loss of digits in forming that."""
    lower = np.linalg.qr(root.T, mode="r").T
    return lower * np.where(np.diag(lower) < 0, -1, 1)


def level_sd(reach: float, distances: np.ndarray) -> float:
    """For an intercept or cutpoints that the data put this far from their prior's centre."""
    return max(reach * np.size(distances) ** 0.5, float(np.linalg.norm(distances)))


def ramp(value: float, low: float, high: float) -> float:
    return float(np.clip((value - low) / (high - low), 0, 1))
