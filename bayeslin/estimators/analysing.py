"""The methods that describe, check and present a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from bayeslin.analysis.inference_data import extend, kept_datatree
from bayeslin.analysis.summary import summarise
from bayeslin.decision import probability
from bayeslin.errors import Unsupported
from bayeslin.estimators.fitted import Fitted
from bayeslin.report.text import fit_html, fit_text

if TYPE_CHECKING:
    import xarray as xr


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

    @property
    def idata_(self) -> xr.DataTree:
        """The draws as an xarray DataTree, which ArviZ reads. A MAP gives one draw.

        Examples
        --------
        >>> posterior.idata_.posterior["coef"].dims
        ('chain', 'draw', 'term')
        """
        with self._using_fit("idata_") as fit:
            return kept_datatree(fit)

    def extend_idata(self, *groups: str) -> xr.DataTree:
        """Add groups to `idata_`, and return it.

        They are `"log_likelihood"`, `"log_prior"`, `"prior"`, `"prior_predictive"` and
        `"posterior_predictive"`. A row of weight 2 appears twice in them.

        Examples
        --------
        >>> posterior.extend_idata("log_likelihood").log_likelihood["y"].shape
        (4, 1000, 5)
        """
        with self._using_fit("extend_idata") as fit:
            tree = kept_datatree(fit)
            extend(tree, fit, groups)
            return tree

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
