"""Effects for each level of a grouping factor, such as (1 + x | g).

Each level's effects are multivariate normal. In `idata_` the variables are `group_sd`,
`group_correlation` and `group_effects`. Softmax and one-vs-rest have effects for each class, which
share the sds. Under softmax they sum to zero over the classes.

`(x | g)` gives the same predictions whatever the zero and units of `x`, and `(f | g)` and
`(0 + f | g)` whatever the coding of `f`. To that end the weak priors, and flat ones, describe the
effects of centred, orthonormal columns. The summary reports those of the columns as written, as
lme4 does.

- `"sd(1|g) at the means"` is the prior of the sd of the groups' levels where the term's columns are
  at their means.
- `"sd(x|g)"` is the prior of the sd of a lone slope.
- `"principal sds(1 + x + z|g)"` is the prior of each sd s along the principal axes of several
  slopes. Each two have the further factor |s₁² − s₂²| / (s₁² + s₂²), which keeps the density
  smooth.
- `"cor at the means"` is the prior of the level's multiple correlation r with the slopes: LKJ(η)
  gives (1 − r²)^(η − 1).

The key `"sd"` sets every group sd as the summary reports it, and any other of its labels sets one.
`"cor"` sets its correlations, as in `bl.Prior("LKJCorr", eta=2)`. Such priors depend on the
columns' zeros and coding.

Some sds cannot be told apart, as in `(1 | g/arm)` with one arm in each `g`, `(t | id)` with the
same two times for each `id`, or `g + (1 | g)`. The posterior names them in a warning, and the MLE
is refused.

The MLE's integral is exact for a normal response, and otherwise Laplace's approximation. It warns
if a more exact integral over the finest factor would move an estimate by over 0.3 standard errors.
Its effects are conditional modes, and its prediction intervals need the training rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from bayeslin.data.moments import Moments
from bayeslin.errors import DataError, DataWarning, warn
from bayeslin.prior_book import PriorBook
from bayeslin.terms.base import Term
from bayeslin.terms.priors.base import ScaledNormal
from bayeslin.terms.priors.correlated import Correlated
from bayeslin.terms.priors.whitened import (
    NO_BASIS,
    Whitened,
    is_one_slope,
    orthonormal_basis,
    spans_constant,
)

# A column's mean, in its own sds.
_FAR = 3  # its zero lies outside the data
_TOO_FAR = 3e6  # the intercept's correlation with its slope has few digits that are not 9


class Group(Term):
    kind = "group"

    @property
    def _shown_effects(self) -> list[str]:
        return ["1" if name == "Intercept" else name for name in self.schema.effects]

    @property
    def title(self) -> str:
        return f"{' + '.join(self._shown_effects)}|{self.schema.label}"

    def make_prior(self, moments: Moments, unit: float, book: PriorBook) -> ScaledNormal:
        names, factor, prefix = self._shown_effects, self.schema.label, self.prefix
        self.moments, basis = moments, NO_BASIS
        if self.size > 1:
            basis = book.settle(self.basis_key, lambda: orthonormal_basis(moments))
        has_level = "1" in names or spans_constant(moments, basis)
        self.changes_with = frozenset(() if has_level else ("shift", "coding"))
        if not len(basis):
            return Correlated(names, factor, unit / moments.scale, prefix, book, self.sd_width)

        # The user's priors apply as written. Only that of a lone slope's sd holds after centring.
        labels = [f"{prefix}sd({name}|{factor})" for name in names]
        if book.key_among([*labels[: 1 if is_one_slope(names) else None], "sd", "cor"]):
            units = unit * np.linalg.norm(basis, axis=1)
            return Correlated(names, factor, units, prefix, book, self.sd_width)
        return Whitened(
            names, factor, unit, prefix, book, self.sd_width, basis=basis, has_level=has_level
        )

    @property
    def basis_key(self) -> str:
        return f"basis of {self.prefix}{self.title}"

    @property
    def effect_names(self) -> list[str]:
        factor, names = self.schema.label, self._shown_effects
        levels = self.schema.levels
        return [f"{name}|{factor}[{level}]" for level in levels for name in names]

    def check(self, rows: float, has_noise: bool) -> None:
        if self.levels < 2:
            raise DataError(f"The grouping factor {self.schema.label!r} has only one level.")
        if has_noise and self.levels >= rows:
            raise DataError(
                f"Each level of {self.schema.label!r} has one row, so its effects cannot be told "
                "from the noise. Drop the term; an ID column is the usual cause."
            )
        if "1" in self._shown_effects and (far := self._further_than(_TOO_FAR)):
            raise DataError(
                f"In ({self.title}), {far[0]!r} lies millions of sds from zero, so rounding would "
                "hide how the groups differ. Subtract a typical value from it."
            )

    def check_beside(self, others: Sequence[Term]) -> None:
        factor = self.schema.label
        has_level = any(t.schema.label == factor and not t.changes_with for t in others)
        if self.changes_with and has_level and (far := self._further_than(_FAR)):
            warn(
                "Centre the column, or put its slope and the intercept in one term with a single "
                f"|. The slope of {far[0]!r} is uncorrelated with the intercept of {factor!r}, so "
                f"the groups are taken to differ least where {far[0]!r} is zero, which is far "
                "outside the data.",
                DataWarning,
            )

    def _further_than(self, sds: float) -> list[str]:
        """The columns whose means lie so far from zero. Those of 0s and 1s include their zero."""
        mean, sd = self.moments.mean, self.moments.sd
        far = (np.abs(mean) > sds * sd) & (sd > 0) & ~np.isclose(sd**2, mean * (1 - mean), atol=0)
        return list(compress(self.schema.effects, far))
