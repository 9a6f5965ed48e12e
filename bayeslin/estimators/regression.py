"""Estimators that model the response given the predictors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from bayeslin.data.design import BOUNDS
from bayeslin.data.encoding import Encoding, has_strata, response_extras
from bayeslin.data.errors_option import read_errors
from bayeslin.data.schema import Encoded, Recipe
from bayeslin.errors import OptionError, require_choice
from bayeslin.estimators.base import Estimator
from bayeslin.estimators.streaming import Streaming
from bayeslin.estimators.surviving import Surviving
from bayeslin.families import find_family
from bayeslin.families.base import Family
from bayeslin.families.bernoulli import Logit
from bayeslin.families.censored import Censored
from bayeslin.families.conditional import ConditionalFamily
from bayeslin.families.conditional_logit import ConditionalLogit
from bayeslin.families.gaussian import Gaussian
from bayeslin.families.known_errors import KnownErrors
from bayeslin.families.multiclass import OneVsRest, Softmax
from bayeslin.families.ordinal import CumulativeLogit
from bayeslin.fit import Fit
from bayeslin.model import Specification
from bayeslin.perceptron.model import PlaneSpecification
from bayeslin.prediction.sets import margins
from bayeslin.priors import PriorChoice
from bayeslin.regression.specification import RegressionSpecification


class _Regression(Estimator):
    fit_intercept: bool
    errors: str = "model"
    _family: type[Family]
    _is_regression = True
    reml: bool = False  # for a subclass whose constructor does not take it

    def _recipe(self) -> Recipe:
        intercept = _intercept(self.formula, self.fit_intercept)
        # A formula's columns are made sparse only for the prior that needs no cross-products.
        shrinks = self.prior == "adaptive" or (self.prior is None and self.method == "sample")
        return Recipe(
            self.formula,
            self._family.response,
            intercept,
            sparse=self.formula is None or shrinks,
            weight_kind=self.weight_kind,
            errors=_errors(self.formula, self.errors),
        )

    def _specification(self, encoding: Encoding, prior: PriorChoice) -> Specification:
        restricted = _restricted(self.reml, self.method, prior)
        return replace(_specify(encoding, prior, self._family), restricted=restricted)


def _restricted(reml: object, method: str, prior: PriorChoice) -> bool:
    if not isinstance(reml, bool | np.bool_):
        raise OptionError(f"reml={reml!r} is not valid. Use True or False.")
    if reml and method != "map":
        raise OptionError(
            f"reml=True chooses a point estimate, and method={method!r} gives a posterior, which "
            "already averages over the coefficients. Use method='map', or leave reml out."
        )
    if reml and prior != "flat":
        raise OptionError(
            "reml=True maximises a likelihood, which has no place for a prior. Leave out one of "
            "prior= and reml=."
        )
    return bool(reml)


def _specify(encoding: Encoding, prior: PriorChoice, family: type[Family]) -> Specification:
    classes = 0 if encoding.classes is None else len(encoding.classes)
    made = family(classes)
    censors = BOUNDS[0] in encoding.extras and family.response == "number"
    censors &= not isinstance(made, ConditionalFamily)  # which reads the bounds itself
    return RegressionSpecification(encoding, prior, Censored(made) if censors else made)


def _errors(formula: str | None, text: object) -> str | None:
    errors = read_errors(text)
    if errors.columns and formula is None:
        raise OptionError(
            f"errors={text!r} names columns of a table. Give the model a formula, and fit it to a "
            "data frame that has them."
        )
    return None if errors.kind == "model" else str(errors)


def _intercept(formula: str | None, fit_intercept: object) -> bool:
    if not isinstance(fit_intercept, bool | np.bool_):
        raise OptionError(f"fit_intercept={fit_intercept!r} is not valid. Use True or False.")
    if formula is not None and not fit_intercept:
        raise OptionError("With a formula, drop the intercept by adding '- 1' to the formula.")
    return bool(fit_intercept)


class LinearRegression(_Regression, Streaming, Surviving, saved_as="linear"):
    """A numeric response with normal noise. Its default MAP is least squares.

    `fit_intercept` applies where there is no formula. `se` names a column of known standard
    errors, as in a meta-analysis: the variance is then se² + sigma². With `method="map"`,
    `reml=True` gives restricted maximum likelihood. `Estimator` lists the other arguments.

    With `se`, the weak priors' unit is √(var y + e²), where e is the geometric mean of `se`. The
    MLE is metafor's `method="ML"`, and `reml=True` gives its default. Either way the standard
    errors are REML's, and the intervals use t where metafor's use the normal.

    REML needs flat priors and an uncensored normal response with no groups or smooths in a formula
    for `sigma`. Without groups it gives nlme's `gls`. `log_likelihood_`, `aic_` and `bic_` are then
    the restricted ones, which compare only fits with the same fixed terms, so `bl.anova` refits by
    ML.

    Examples
    --------
    >>> fit = bl.LinearRegression("y ~ x", random_state=0).fit(points)
    >>> fit.summary().index.tolist()
    ['Intercept', 'x', 'sigma']
    """

    se: str | None = None

    def __init__(
        self,
        formula: str | None = None,
        *,
        se: str | None = None,
        reml: bool = False,
        fit_intercept: bool = True,
        method: str = "sample",
        prior: Any = None,
        unseen: str = "error",
        engine: Any = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        progress: bool | str = "auto",
        weight_kind: str | None = None,
        errors: str = "model",
    ) -> None:
        self._keep(locals())

    @property
    def _family(self) -> type[Family]:  # type: ignore[override]
        return Gaussian if self.se is None else KnownErrors

    def _recipe(self) -> Recipe:
        if not isinstance(self.se, str | None):
            raise OptionError(f"se= names a column, and takes no {type(self.se).__name__}.")
        return replace(super()._recipe(), extras={} if self.se is None else {"se": self.se})


class LogisticRegression(_Regression, saved_as="logistic"):
    """Classes whose log odds are linear. With two, the event is `levels_[1]`.

    With more, `multiclass` is `"softmax"` or `"ovr"` (one binary model for each class).
    `strata(set)` in the formula gives the conditional likelihood, for matched sets and choices.
    `Estimator` lists the other arguments.

    Neither `multiclass` takes an offset. With `strata`, a set may have any number of cases, and
    there is no intercept. `predict` marks the likeliest row of each set, `score` is the share of
    sets in which that row is a case, and a weight repeats a whole set.

    Examples
    --------
    >>> bl.LogisticRegression("cured ~ dose", method="map").fit(trial).coef_.round(4)
    array([[2.0794]])
    """

    multiclass: str
    _family = Logit

    def __init__(
        self,
        formula: str | None = None,
        *,
        multiclass: str = "softmax",
        fit_intercept: bool = True,
        method: str = "sample",
        prior: Any = None,
        unseen: str = "error",
        engine: Any = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        progress: bool | str = "auto",
        weight_kind: str | None = None,
        errors: str = "model",
    ) -> None:
        self._keep(locals())

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        return (
            replace(recipe, conditional=True, sparse=False) if has_strata(self.formula) else recipe
        )

    def _specification(self, encoding: Encoding, prior: PriorChoice) -> Specification:
        many = {"softmax": Softmax, "ovr": OneVsRest}
        require_choice("multiclass", self.multiclass, many)
        if encoding.recipe.conditional:
            return _specify(encoding, prior, ConditionalLogit)
        binary = encoding.classes is not None and len(encoding.classes) == 2
        return _specify(encoding, prior, Logit if binary else many[self.multiclass])


class GeneralizedLinearModel(_Regression, Surviving, saved_as="glm"):
    """Counts, proportions, positive amounts, outliers, and the probit link.

    Parameters
    ----------
    family
        `"poisson"` or `"negative-binomial"`, either of them after `"zero-inflated-"` or
        `"hurdle-"`, `"gamma"`, `"hurdle-gamma"`, `"hurdle-lognormal"`, `"beta"`,
        `"ordered-beta"`, `"binomial"`, `"beta-binomial"`, `"bernoulli"`,
        `"student-t"`, `"gaussian"`, `"weibull"`, `"lognormal"`, `"log-logistic"`,
        `"spline-hazard"`, `"cox"`, or the name of your own `Family`. `"binomial"` without
        `trials` or `cbind()` is `"bernoulli"`, which makes the estimator a classifier.
    link
        None for the family's usual link; `"probit"` or `"cloglog"` for binomial and Bernoulli.
    trials
        The column that holds each row's number of binomial trials, unless the response is
        `cbind(successes, failures)`.
    reml
        With `method="map"` and the family `"gaussian"`: restricted maximum likelihood.

    Notes
    -----
    The beta-binomial's variance is the binomial's times (1 + trials·dispersion) / (1 + dispersion).
    The negative binomial's `dispersion` is statsmodels' `alpha`, and its MLE is zero, with a
    warning, if there is no overdispersion. The Student-t's variance is infinite where `nu` ≤ 2, and
    a flat prior on `nu` cannot be sampled. Standard errors use the observed information, where R's
    `glm` and betareg use the expected.

    Censoring bounds are included, so a count that is right-censored at 5 means 5 or more. Under the
    identity link, the weak priors' unit is the response's sd divided by the share of rows with two
    bounds. Predictions are of the uncensored response. `diagnose` gives a censored row a random
    rank within its bounds, so it detects less as censoring grows. The parametric survival families
    warn of ties when one time holds 3% of the events, and half their number is over twice the root
    of the count so far.

    Examples
    --------
    >>> model = bl.GeneralizedLinearModel("y ~ x", family="poisson", method="map").fit(points)
    >>> model.summary(exponentiate=True).loc["x", "estimate"].round(2).item()
    1.32
    """

    family: str
    link: str | None
    trials: str | None

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        trials: str | None = None,
        reml: bool = False,
        fit_intercept: bool = True,
        method: str = "sample",
        prior: Any = None,
        unseen: str = "error",
        engine: Any = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        progress: bool | str = "auto",
        weight_kind: str | None = None,
        errors: str = "model",
    ) -> None:
        self._keep(locals())

    @property
    def _family(self) -> type[Family]:  # type: ignore[override]
        formula = self.formula if isinstance(self.formula, str) else None
        counted = self.trials is not None or "trials" in response_extras(formula)
        single = self.family == "binomial" and not counted
        family = find_family("bernoulli" if single else self.family, self.link)
        if family.takes_trials != counted:
            verb = "needs" if family.takes_trials else "does not take"
            other = "" if family.takes_trials else " Use family='binomial' or 'beta-binomial'."
            raise OptionError(
                f"family={self.family!r} {verb} trials= or cbind(successes, failures).{other}"
            )
        return family

    def _recipe(self) -> Recipe:
        extras = {} if self.trials is None else {"trials": self.trials}
        recipe = replace(super()._recipe(), extras=extras, counts=tuple(extras))
        if not issubclass(self._family, ConditionalFamily):
            return recipe
        if self.formula is None:
            raise OptionError(
                f"family={self.family!r} needs a formula to name its strata, as in "
                "'y ~ x + strata(g)'."
            )
        return replace(recipe, conditional=True, sparse=False)


class OrdinalRegression(_Regression, saved_as="ordinal"):
    """Ordered classes, by the cumulative logit: P(y ≤ k) = sigmoid(cutpoint k - x·coef).

    The response is numeric or a pandas Categorical, whose categories give the order.

    Plain text and unordered Categoricals in alphabetical order are refused, since that is rarely
    the order meant. scikit-learn's `cross_val_predict` numbers text labels alphabetically before it
    asks for probabilities, so give it the codes as `y`.

    The cutpoints take the intercept's place. Your own prior on `"cutpoints"` applies where the
    predictors are zero, and may not be bounded.

    Examples
    --------
    >>> bl.OrdinalRegression("y ~ x", random_state=0).fit(points).cutpoints_.shape
    (4,)
    """

    fit_intercept = True
    _family = CumulativeLogit

    def __init__(
        self,
        formula: str | None = None,
        *,
        method: str = "sample",
        prior: Any = None,
        unseen: str = "error",
        engine: Any = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        progress: bool | str = "auto",
        weight_kind: str | None = None,
        errors: str = "model",
    ) -> None:
        self._keep(locals())


class Perceptron(Estimator, saved_as="perceptron"):
    """A plane between two classes. It gives votes rather than probabilities.

    `method="map"` runs the classical update rule with a pocket. Sampling gives a Gibbs posterior
    over planes, which a higher `temperature` makes wider.

    ```text
    direction ~ uniform on the unit sphere
    offset    ~ Normal(0, 2.5)
    Potential(−Σ max(0, −y (standardised x · direction + offset)) / temperature),  y = ±1
    ```

    Priors in a dict multiply that prior, and apply to the reported values. When the predictors say
    little, the posterior has several modes, and the fit warns if the chains do not mix among them.

    The rule uses no prior. It stops at no mistakes, 1,000 epochs or about 20,000 updates. If
    mistakes remain, a linear program decides whether any plane separates the classes. `path_` holds
    the weights after each update, before they are scaled to length 1, and `history_` has the loss
    after each epoch.

    Examples
    --------
    >>> plane = bl.Perceptron(method="map").fit([[0], [1], [3], [4]], ["a", "a", "b", "b"])
    >>> plane.predict([[5]]).tolist()
    ['b']
    """

    temperature: float
    fit_intercept: bool
    _probabilistic = False

    def __init__(
        self,
        formula: str | None = None,
        *,
        temperature: float = 1.0,
        fit_intercept: bool = True,
        method: str = "sample",
        prior: Any = None,
        unseen: str = "error",
        engine: Any = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
        progress: bool | str = "auto",
        weight_kind: str | None = None,
    ) -> None:
        self._keep(locals())

    def _recipe(self) -> Recipe:
        return Recipe(
            self.formula,
            "class",
            _intercept(self.formula, self.fit_intercept),
            weight_kind=self.weight_kind,
        )

    def _specification(self, encoding: Encoding, prior: PriorChoice) -> Specification:
        return PlaneSpecification(encoding, prior, self.temperature, sampled=self.method != "map")

    @staticmethod
    def _margins(fit: Fit, rows: Encoded) -> np.ndarray:
        return margins(fit, rows.design)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_class = False
        return tags
