"""Effects for each level of a grouping factor, such as (1 + x | g)."""

from __future__ import annotations

from bayeslin.data.moments import Moments
from bayeslin.errors import DataError
from bayeslin.likelihoods.conditional.block_priors.base import ScaledNormal
from bayeslin.likelihoods.conditional.block_priors.correlated import Correlated
from bayeslin.likelihoods.conditional.prior_book import PriorBook
from bayeslin.likelihoods.conditional.terms.base import Term


class Group(Term):
    kind = "group"

    @property
    def _shown_effects(self) -> list[str]:
        return ["1" if name == "Intercept" else name for name in self.schema.effects]

    @property
    def title(self) -> str:
        return f"{' + '.join(self._shown_effects)}|{self.schema.label}"

    def make_prior(self, moments: Moments, unit: float, book: PriorBook) -> ScaledNormal:
        factor, units = self.schema.label, unit / moments.scale
        return Correlated(self._shown_effects, factor, units, self.prefix, book, self.sd_width)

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
