"""The methods that describe, check and present a fit."""

from __future__ import annotations

from typing import Any

import pandas as pd

from bayeslin.analysis.summary import summarise
from bayeslin.decision import probability
from bayeslin.errors import Unsupported
from bayeslin.estimators.fitted import Fitted
from bayeslin.report.text import fit_html, fit_text


class Analysing(Fitted):
    def summary(
        self, prob: float = 0.95, exponentiate: bool = False, *, groups: bool = False
    ) -> pd.DataFrame:
        """`estimate`, `sd`, `lower` and `upper` for each parameter.

        Sampling adds `r_hat`, `ess_bulk` and `ess_tail`; an MLE adds `p_value`. `exponentiate`
        turns coefficients into odds or rate ratios, whose estimates are medians. `groups` adds
        each group's own effects.

        Examples
        --------
        >>> odds.summary(exponentiate=True)["estimate"].round(2).tolist()
        [0.25, 8.0]
        """
        with self._using_fit("summary") as fit:
            return summarise(fit, probability("prob", prob), exponentiate, groups=groups)

    def to_pymc(self) -> Any:
        """The `pm.Model` that defines this fit, to draw, inspect, extend or sample by hand.

        Examples
        --------
        >>> [variable.name for variable in posterior.to_pymc().observed_RVs]
        ['y']
        """
        with self._using_fit("to_pymc") as fit:
            try:
                return fit.model.declare(fit.rows.in_memory())
            except Unsupported:
                if not fit.model.sufficient:
                    raise
                return fit.model.declare(None)

    def __str__(self) -> str:
        return fit_text(self._fit) if self.__sklearn_is_fitted__() else repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": fit_text(self._fit), "text/html": fit_html(self._fit)}
