"""Effects for each level of a grouping factor, such as (1 + x | g)."""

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
                f"The slope of {far[0]!r} is uncorrelated with the intercept of {factor!r}, so the "
                f"groups are taken to differ least where {far[0]!r} is zero, which is far outside "
                "the data. Centre the column, or put both in one term with a single |.",
                DataWarning,
            )

    def _further_than(self, sds: float) -> list[str]:
        """The columns whose means lie so far from zero. Those of 0s and 1s include their zero."""
        mean, sd = self.moments.mean, self.moments.sd
        far = (np.abs(mean) > sds * sd) & (sd > 0) & ~np.isclose(sd**2, mean * (1 - mean), atol=0)
        return list(compress(self.schema.effects, far))
