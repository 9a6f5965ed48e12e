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
from bayeslin.analysis.labels import MOST_LEVELS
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
        self,
        prob: float = 0.95,
        exponentiate: bool = False,
        *,
        mle: bool = False,
        digits: int = 2,
        max_levels: int = MOST_LEVELS,
    ) -> pd.DataFrame:
        """The estimates as text for a paper, with reference levels, counts and rows dropped.

        `mle` adds the MLE beside the posterior. `digits` is the least number of decimals.
        A factor with more than `max_levels` levels is folded into one line.

        It is a DataFrame, ready for `to_latex(escape=True)`, `to_html()` or `to_csv()`.
        `exponentiate` changes only coefficients, and lists cutpoints and scales apart.

        Examples
        --------
        >>> odds.table(exponentiate=True).loc["dose"].to_dict()
        {'Odds ratio': '8.00', '95% CI': '0.31 to 206.37', 'p': '0.210'}
        """
        prob, digits = probability("prob", prob), positive_integer("digits", digits)
        with self._using_fit("table") as fit:
            return table(
                fit, prob, exponentiate, mle, digits, positive_integer("max_levels", max_levels)
            )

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

        - The ratio for a continuous column is exp(average slope / average mean), per unit.
        - A ratio's estimate is its median. A ratio is refused if the mean could be zero or below.
        - A step such as `I(x > 3)` has no slope; use `between=`.
        - A column in `by` may have up to 50 values.
        - `with_decision` is ignored, and `data` is required if the fit kept no rows.
        - A point estimate uses the delta method: on the logit scale for a class's mean probability,
          and on the log scale for a ratio or a mean under a log link. Its `draws` are 4,000 normal
          ones.
        - With sampling weights, the sds count the sampling of the predictors too. Other rows in
          `data` are taken as a known population.

        Under a log link the averaged mean holds exp(sd² / 2), whose posterior mean may not exist.
        So the `estimate` is the median, and the `sd` is half the width of the central 68% interval.

        For an MLE, the sd under `"own"` includes the uncertainty of the effects, whereas R's
        marginaleffects holds them fixed. That part is simulated, and is accurate to about 2% of the
        sd (5% on large data). Under a nonlinear link, an MLE with `"own"` uses the effects' modes
        instead of averaging over them. With many small groups this shifts the result, and a shift
        of over half an sd gives a warning.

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

        An expression holds labels of `summary(groups=True)`, numbers, `+ - * / **`, the formulas'
        functions such as `exp` and `log`, and inequalities joined by `and` or `or`. It is never run
        as Python. Back-quote a label that could be read another way. The estimate of a range, such
        as `0.9 < exp(x) < 1.1`, is of the expression in the middle.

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

        For nested factors, the correlation within an inner group is the sum of the shares. On the
        latent scale, the noise has variance π²/3 (logit), 1 (probit) or π²/6 (cloglog). Other
        links, varying slopes and noise that differs between rows are refused. An MLE's interval is
        made on the logit scale.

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

        An MLE is compared with the posterior under weak priors. Any other MAP, a Laplace fit or a
        fit of under 400 draws is sampled afresh under its own priors. A streamed fit is checked
        from its statistics, without predictions. A fit that did not converge never agrees.

        To allow for Monte Carlo error, the limits on the shift and the log ratio widen by z / √ESS,
        where ESS is the effective sample size. With m parameters, z is the normal quantile at 1 −
        0.005/m. A regression's scales, such as `sigma`, may shift by a further min(p/2n,
        0.05)·√(2n), because their MLE divides by n and not n − p.

        In `reasons`, the prior accounts for the gap between the MLE and the posterior's mode, and
        skew for the gap between the mode and the mean. A hierarchical prior has no mode, so the
        whole gap counts as the prior's. Other reasons include collinearity (a variance inflation
        above 5), separation and an MLE on a boundary.

        With few events, the weak prior pulls inwards and skew pushes outwards. If the two cancel,
        the check agrees but still reports the skew. Fit with `prior="flat"` to see the skew alone.

        Examples
        --------
        >>> posterior.compare_mle().reasons[0][:18]
        'Skew from few rows'
        """
        with self._using_fit("compare_mle") as fit:
            return MleCheck(**vars(compare_mle(fit, probability("prob", prob))))

    def diagnose(self) -> Diagnosis:
        """Check convergence, influential rows, the prior and the fit: `.ok` and `.problems`.

        It repeats the fit's own warnings, and looks for these problems. Most checks need the
        training rows.

        - Influential rows. Some row is unreliable for LOO, and a refit without one of the three
          worst moves an estimate by over 3 of its sds, or by over 2 if that row's Pareto k is 1 or
          more. Outliers can mask each other, so the two and the three worst-predicted rows are also
          left out together, with a limit of 5 sds. A fit that cannot be redone reports every
          unreliable row.
        - Prior conflict. Your priors move an estimate by over 3 standard errors (more with many
          parameters) from that under weak priors.
        - Prior sensitivity. ArviZ's power-scaling sensitivity is above 0.05, or 0.15 for a
          coefficient under a preset prior. This needs 400 draws and no hierarchical prior. For a
          conjugate generative model, doubling the prior's weight moves a result by 0.5 sd, or 0.9
          under a preset.
        - Misfit. At most 1 of 500 simulated data sets is as extreme as the real one, on up to 2,000
          rows.
        - Slopes that differ within and between groups. Mundlak's test gives p < 0.003, on up to
          10,000 rows.

        For numbers, misfit means an outlier, heavy tails, skew, over- or underdispersion, excess
        zeros, a pile of rows at a limit, unequal spread or curvature. For classes, it means an all
        but impossible label, miscalibration, curvature or non-proportional odds. Nothing tests a
        generative model's distribution of x. Dependence between rows is left to the fit's own
        check, whose warning joins the misfit that caused it.

        When the model is right, each misfit or group check fails about once in 100 or less
        (`make calibrate`). With under five rows for each parameter, influential rows appear only in
        `notes`.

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

        - Generative classifiers are scored on p(y | x), like the others, so all can be compared.
        - A row of weight w counts as w rows, of which one is left out. Compare weighted fits with
          `bl.compare`, since `az.compare` does not know the weights.
        - The subsample is the same for all fits of the same rows, and its error is
          `subsampling_se`.
        - It warns that a row is unreliable if its Pareto k is above 0.7 (less with under 2,200
          draws) and one draw has over ten times its share of the weight. `refit=True` scores up to
          500 such rows by refitting.
        - With group effects it leaves out a row, not a group.
        - A censored row is scored by the probability of its bounds. Matched sets are left out
          whole, and under `cox` one event's factor is.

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

        It works for point estimates too. With `by`, the standard error counts groups, and with
        `time` it counts folds. Folds depend only on the data, and keep the classes' shares. A row
        of weight w is dealt out as w rows; a binomial row goes to one fold with all its trials.
        Refits use `engine="auto"`, and the knots and scalings learnt from all the rows.

        Examples
        --------
        >>> posterior.kfold(folds=5).n_folds
        5
        """
        with self._using_fit("kfold") as fit:
            return kfold(fit, folds, by, time)

    def bayes_r2(self, prob: float = 0.95) -> pd.Series:
        """The share of variance explained, with `summary`'s four fields.

        It works for numeric and two-class responses. In each draw it is V / (V + the model's
        residual variance), where V is the variance of the predicted means.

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

        - `log_likelihood` holds log p(y | x). It serves `loo`, `compare`.
        - `posterior_predictive` holds y at the training rows; counts and classes are integers. It
          serves `plot_ppc_*`, `plot_lm`, `loo_pit`.
        - `prior` and `prior_predictive` hold 1,000 draws from a proper prior. They serve
          `plot_prior_posterior`, `bayes_factor`.
        - `log_prior` holds one total, up to a constant; hierarchical priors have none. It serves
          `psense_summary`.

        Classes are their positions in `levels_`. Groups with a value for each row bring
        `constant_data`, which holds the predictors. They repeat a row by its weight, which must be
        whole. They hold draws × rows numbers, so on large data use `loo()` and `diagnose()`.

        - **Energy.** `plot_energy` and `bfmi` need Hamiltonian chains, such as `engine="hmc"` or
          `"nuts"`.
        - **The mean.** `extend_idata("mean")` adds each row's expected response to `posterior`, for
          `az.bayesian_r2(tree, "mean", "residual_variance", "var")` and `az.plot_lm(tree, y="mean",
          group="posterior")`. It is left out unless you name it, since `az.summary` would list
          every row.
        - **A generative model** also has a likelihood of x, which `psense_summary` should count.
          Add it with `extend_idata("log_likelihood_x")`, and then pass `var_name="y"` to `az.loo`.
        - **One-vs-rest.** Its `log_likelihood` multiplies the binary fits, so `az.loo` differs from
          `loo()`.
        - **Right-censored rows** suit `az.plot_ppc_censored(tree, extrapolation_factor=None)`.
        - **Refitting.** `reloo`, `loo_kfold`, `lfo_cv` and `loo_moment_match` need more than a
          tree. Use `loo(refit=True)` and `kfold()`.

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

        - `X`, `offset`, `trials`: the data, neither centred nor scaled; `model.coords["term"]`
          names X's columns.
        - `eta`, `mean`: the linear predictor; the expected response, or each class's probability.
        - `group_effects`, `group_sd`: the effects and sds of all the group terms, end to end.
        - `group_sd_whitened`, `group_correlation_whitened`: with varying slopes, the scales that
          have the priors.
        - `1|g index`, `x|g columns`: each row's level, and what its effects multiply.
        - `sigma_X`, `sigma_eta`: `X` and `eta` for a formula such as `sigma ~ z`.
        - `x`, `x_binary`, `x_count`, `x_poisson`, `x_level_0`, …: a generative model's observed
          columns, by distribution, without constant ones. Their values are in `x_data`,
          `x_binary_data` and so on; levels are given by position.
        - `log_joint`: that model's log p(x, class). For probabilities, average its exponential over
          the draws and normalise.
        - `means_standard`, `covariance_standard`: that model's parameters in units of each column's
          sd.

        The graph does not show transforms, such as the one that makes softmax coefficients sum to
        zero. Weights are a `Potential`, which PyMC's predictions ignore. The intercept's prior
        depends on `coef`, because it applies at the predictors' means.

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

        The edit is found by comparing log likelihoods at a dozen draws, and is saved with the copy.
        A `Potential` counts as likelihood if it reads `y` or `eta`, or its name ends in
        `_likelihood`; any other counts as a prior. Draws whose `y`, `eta` or `mean` came from
        another model are refused, but other mix-ups go unseen. The chains get the usual convergence
        checks.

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
