"""The methods that describe, question, check and export a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from bayeslin.analysis import naming
from bayeslin.analysis.answer import captioned
from bayeslin.analysis.by_hand import with_draws
from bayeslin.analysis.diagnosis import Diagnosis, diagnose
from bayeslin.analysis.effects import effects, means
from bayeslin.analysis.hypothesis import hypothesis
from bayeslin.analysis.icc import icc
from bayeslin.analysis.inference_data import extend, kept_datatree
from bayeslin.analysis.kfold import kfold
from bayeslin.analysis.loo import MOST_ROWS, loo
from bayeslin.analysis.mle_check import compare_mle
from bayeslin.analysis.r_squared import bayes_r2
from bayeslin.analysis.summary import summarise, warn_of_boundary
from bayeslin.analysis.table import table
from bayeslin.decision import probability
from bayeslin.declare.model import declare
from bayeslin.errors import Unsupported
from bayeslin.estimators.fitted import Fitted, copy_with, positive_integer
from bayeslin.prediction.requests import Request
from bayeslin.report.mle_check import MleCheck
from bayeslin.report.notation import notation
from bayeslin.report.text import fit_html, fit_text

if TYPE_CHECKING:
    import xarray as xr


class Analysing(Fitted):
    def summary(
        self, prob: float = 0.95, exponentiate: bool = False, *, groups: bool = False
    ) -> pd.DataFrame:
        """`estimate`, `sd`, `lower` and `upper` for each parameter.

        Sampling adds `r_hat`, `ess_bulk` and `ess_tail`; an MLE adds `p_value`, and before it
        `dof` where each coefficient has degrees of freedom of its own. `exponentiate` turns
        coefficients into the ratios that its caption names, whose estimates are medians, and
        leaves the other rows as they are. `groups` adds each group's own effects. If the data show
        the intervals to be too narrow, `corrected_sd`, `corrected_lower` and `corrected_upper`
        come last.

        Examples
        --------
        >>> odds.summary(exponentiate=True)["estimate"].round(2).tolist()
        [0.25, 8.0]
        """
        with self._using_fit("summary") as fit:
            warn_of_boundary(fit)
            prob = probability("prob", prob)
            found = summarise(fit, prob, exponentiate, groups=groups, corrected=True)
            return captioned(found, naming.ratios(fit)) if exponentiate else found

    def table(
        self, prob: float = 0.95, exponentiate: bool = False, *, mle: bool = False, digits: int = 2
    ) -> pd.DataFrame:
        """The estimates as text for a paper, with reference levels, counts and rows dropped.

        `mle` adds the MLE beside the posterior. `digits` is the least number of decimals.

        Examples
        --------
        >>> odds.table(exponentiate=True).loc["dose"].to_dict()
        {'Odds ratio': '8.00', '95% CI': '0.31 to 206.37', 'p': '0.210'}
        """
        prob, digits = probability("prob", prob), positive_integer("digits", digits)
        with self._using_fit("table") as fit:
            return table(fit, prob, exponentiate, mle, digits)

    def effects(
        self,
        name: str,
        kind: str = "difference",
        by: str | list[str] | None = None,
        data: Any = None,
        *,
        prob: float = 0.95,
        between: tuple[Any, Any] | None = None,
        pairwise: bool = False,
        at_time: Any = None,
        up_to: Any = None,
        groups: str | None = None,
        scale: str = "formula",
        draws: bool = False,
    ) -> Any:
        """The average effect of a raw column on the mean response or on class probabilities.

        Categorical and 0/1 columns are compared with their reference level; for others it is the
        slope, per unit. `between=(a, b)` compares b with a, and `pairwise` every pair of levels.
        `kind="ratio"` divides the averages. `by` names columns to average within, and `data`
        replaces the training rows; its new levels follow `unseen`. `scale` may be "link", and
        `draws` gives an xarray of draws in place of the table.

        For a time to an event, `at_time` asks about the chance of surviving past that time, and
        `up_to` about the mean time lived up to it. Each takes a number or a list.

        `groups` is "average", "own", "zero" or "new". By default the result is averaged over the
        distribution of the group effects, except those of a grouping column in `name` or `by`.
        The result's `attrs` name its `quantity`, and what it is `averaged_over`.

        Examples
        --------
        >>> odds.effects("dose")["estimate"].round(3).to_dict()
        {'dose: 1 vs 0': 0.467}
        >>> line.effects("x", between=(1, 3))["estimate"].round(3).to_dict()
        {'x: 3 vs 1': 1.6}
        """
        prob, request = probability("prob", prob), Request(scale=scale, unseen=self.unseen)
        with self._using_fit("effects") as fit:
            answer = effects(
                fit, name, kind, by, data, between, pairwise, groups, request, at_time, up_to
            )
            return answer.draws() if draws else answer.table(prob)

    def means(
        self,
        by: str | list[str] | None = None,
        data: Any = None,
        weights: Any = None,
        *,
        prob: float = 0.95,
        at_time: Any = None,
        up_to: Any = None,
        groups: str | None = None,
        scale: str = "formula",
        draws: bool = False,
    ) -> Any:
        """The average prediction, with each level or combination of `by` set on all the rows.

        `data` replaces the training rows, and `weights` are a column of it or a number for each
        row. With a population's cells and their counts, this is poststratification, so the rows of
        `data` have their own groups' effects by default. The other arguments are as in `effects`.

        Examples
        --------
        >>> odds.means("dose")["estimate"].round(3).to_dict()
        {0: 0.2, 1: 0.667}
        """
        prob, request = probability("prob", prob), Request(scale=scale, unseen=self.unseen)
        with self._using_fit("means") as fit:
            answer = means(fit, by, data, weights, groups, request, at_time, up_to)
            return answer.draws() if draws else answer.table(prob)

    def hypothesis(self, expression: str, prob: float = 0.95) -> pd.Series:
        """`estimate`, `sd`, `lower` and `upper` of an expression in the summary's labels.

        An inequality adds its `probability`, and the estimate is of its left side less its right.
        A point estimate uses the delta method, and its probability is 1 less the one-sided p.

        Examples
        --------
        >>> line.hypothesis("Intercept + 2 * x > 2")[["estimate", "probability"]].round(2).tolist()
        [1.0, 0.93]
        """
        prob = probability("prob", prob)
        with self._using_fit("hypothesis") as fit:
            return hypothesis(fit, expression, prob)

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """The intraclass correlation of each grouping factor, with `summary`'s four columns.

        It is the factor's variance over that of all the factors and the noise. For binary and
        ordinal responses it is on the latent scale. Models with varying slopes have none.

        Examples
        --------
        >>> rows = pd.DataFrame({"g": [1, 1, 2, 2, 3, 3], "y": [0, 2, 3, 5, 6, 8]})
        >>> fit = bl.LinearRegression("y ~ (1 | g)", method="map").fit(rows)
        >>> fit.icc()["estimate"].round(3).to_dict()
        {'g': 0.714}
        """
        prob = probability("prob", prob)
        with self._using_fit("icc") as fit:
            return icc(fit, prob)

    def compare_mle(self, prob: float = 0.95) -> MleCheck:
        """Set the MLE beside the posterior: `.agrees`, `.reasons`, `.table` and `.plot()`.

        Whichever of the two this fit lacks is fitted on the same rows.

        Examples
        --------
        >>> posterior.compare_mle().reasons[0][:18]
        'Skew from few rows'
        """
        with self._using_fit("compare_mle") as fit:
            return MleCheck(**vars(compare_mle(fit, probability("prob", prob))))

    def diagnose(self) -> Diagnosis:
        """Check convergence, influential rows, the prior and the fit: `.ok` and `.problems`.

        Examples
        --------
        >>> line.diagnose().problems
        []
        """
        with self._using_fit("diagnose") as fit:
            return diagnose(fit)

    def loo(self, max_rows: int = MOST_ROWS, *, refit: bool = False) -> Any:
        """Leave-one-out cross-validation of p(y | x), as ArviZ's `ELPDData`.

        Beyond `max_rows` rows it scales up from a random subsample, and says so. `refit` scores
        each unreliable row by a fit without it.

        Examples
        --------
        >>> many = pd.concat([trial] * 10)
        >>> round(bl.LogisticRegression("cured ~ dose", random_state=0).fit(many).loo().elpd)
        -46
        """
        with self._using_fit("loo") as fit:
            return loo(fit, positive_integer("max_rows", max_rows), bool(refit))

    def kfold(self, folds: int = 10, by: Any = None, *, time: Any = None) -> Any:
        """Cross-validation of p(y | x) by refitting, as ArviZ's `ELPDData`.

        `by` leaves whole groups out. It names a column of the formula, or gives each row's label.
        `time`, given likewise, cuts the later half of the times into folds, and predicts each from
        earlier rows only.

        Examples
        --------
        >>> posterior.kfold(folds=5).n_folds
        5
        """
        with self._using_fit("kfold") as fit:
            return kfold(fit, folds, by, time)

    def bayes_r2(self, prob: float = 0.95) -> pd.Series:
        """The share of variance explained, with `summary`'s four fields.

        Examples
        --------
        >>> bool(0 < posterior.bayes_r2()["estimate"] < 1)
        True
        """
        with self._using_fit("bayes_r2") as fit:
            return bayes_r2(fit, probability("prob", prob))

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
        """Add groups to `idata_` for ArviZ, and return it. By default, all that the fit has.

        They are `"log_likelihood"`, `"log_prior"`, `"prior"`, `"prior_predictive"` and
        `"posterior_predictive"`. A row of weight 2 appears twice in them. Only if you name it,
        `"mean"` adds each row's expected response to `posterior`, and `"log_likelihood_x"` adds a
        generative model's log p(x) to `log_likelihood`.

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
            fit.require_unpooled()
            fit.posterior.require_our_priors()
            try:
                return declare(fit.model, fit.rows.in_memory())
            except Unsupported:
                if not fit.model.sufficient:
                    raise
                return declare(fit.model, None, placeholder=True)

    def with_posterior(self, tree: xr.DataTree, model: Any) -> Self:
        """A copy that holds the draws that you sampled from `model`, a `pm.Model`.

        The model needs the variable names of `to_pymc()`, and may have any priors. If it has
        another likelihood, which is checked, the copy refuses whatever needs this fit's.

        Examples
        --------
        >>> posterior.with_posterior(posterior.idata_, posterior.to_pymc()).engine_
        'pymc'
        """
        with self._using_fit("with_posterior") as fit:
            return copy_with(self, with_draws(fit, tree, model))

    def __str__(self) -> str:
        return fit_text(self._fit) if self.__sklearn_is_fitted__() else repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        fit = self._fit
        return {"text/plain": fit_text(fit), "text/html": fit_html(fit, notation(fit))}
