"""Estimators that model the predictors too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bayeslin.analysis.log_odds import log_odds
from bayeslin.data.encoding import Encoding
from bayeslin.data.schema import Encoded, Recipe
from bayeslin.decision import probability
from bayeslin.errors import DataError, OptionError
from bayeslin.estimators.fitted import positive_integer, seed_from
from bayeslin.estimators.streaming import Streaming
from bayeslin.fit import Fit
from bayeslin.generative import fisher, gaussian, naive_bayes
from bayeslin.model import Specification, log_sum_exp
from bayeslin.prediction import classes, generation
from bayeslin.prediction.requests import over_all_rows
from bayeslin.priors import PriorChoice


class _Generative(Streaming):
    def _recipe(self) -> Recipe:
        return Recipe(self.formula, "class", generative=True, weight_kind=self.weight_kind)

    def sample(self, n: int = 1, *, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """New rows `(X, y)` from the posterior predictive distribution.

        X holds the model's own features, as a data frame if they have names. By default the
        randomness follows the fit's seed.

        Examples
        --------
        >>> X, y = bl.NaiveBayes("cured ~ dose", random_state=0).fit(trial).sample(3)
        >>> X.shape, y.shape
        ((3, 1), (3,))
        """
        with self._using_fit("sample") as fit:
            seed = fit.posterior.seed if random_state is None else seed_from(random_state)
            X, positions = generation.new_rows(fit, positive_integer("n", n), seed)
        encoding = fit.model.encoding
        assert encoding.classes is not None
        if encoding.feature_names is not None or encoding.formula is not None:
            X = encoding.decoded(X)
            for name, variable in encoding.variables.items():
                if variable.kind == "boolean" and name in X and X[name].isin([0, 1]).all():
                    X[name] = X[name].astype(bool)
        return X, encoding.classes[positions]

    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x) for each row.

        Examples
        --------
        >>> model = bl.NaiveBayes("cured ~ dose", method="map").fit(trial)
        >>> np.exp(model.score_samples(trial.head(1))).round(3)
        array([0.625])
        """

        def work(fit: Fit, rows: Encoded) -> np.ndarray:
            return over_all_rows(rows, log_sum_exp(classes.log_joint(fit, rows.design), axis=1))

        return self._by_rows("score_samples", X, work)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log p(x, class) for each row, in the order of `classes_`.

        Examples
        --------
        >>> model = bl.NaiveBayes("cured ~ dose", method="map").fit(trial)
        >>> np.exp(model.predict_joint_log_proba(trial.head(1))).round(3)
        array([[0.5  , 0.125]])
        """

        def work(fit: Fit, rows: Encoded) -> np.ndarray:
            joint = classes.log_joint(fit, rows.design)
            return over_all_rows(rows, joint.take(fit.model.encoding.class_order, axis=1))

        return self._by_rows("predict_joint_log_proba", X, work)


class _Discriminant(_Generative):
    def log_odds(self, prob: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """b and w of the log odds w·x + b under a shared covariance, with their intervals.

        The rows are those of `LogisticRegression`'s summary, so the two can be set side by side.

        Examples
        --------
        >>> model = bl.GaussianDiscriminant("cured ~ dose", method="map").fit(trial)
        >>> model.log_odds()["estimate"].round(2).to_dict()
        {'Intercept': -1.61, 'dose': 2.55}
        """
        with self._using_fit("log_odds") as fit:
            return log_odds(fit, probability("prob", prob), exponentiate)


class GaussianDiscriminant(_Discriminant, saved_as="gda"):
    """Each class is a multivariate normal.

    `covariance` is `"shared"` (LDA, which has `coef_` and `intercept_`) or `"class"` (QDA).
    Rows that are all of one class give a single Gaussian. `Estimator` lists the other arguments.

    ```text
    class_prior ~ Dirichlet(a)
    covariance  ~ InverseWishart(nu, psi)           one, or one for each class
    means[k]    ~ MvNormal(mu, covariance / kappa)
    y           ~ Categorical(class_prior)
    x           ~ MvNormal(means[y], covariance)
    ```

    A dict of priors can hold these keys:

    - `class_prior`: `Dirichlet(a)`; `a` is one number or K. It is sampled by exact draws; NUTS if
      `a` is a `Prior`.
    - `means`: `ConjugateNormal(mu, kappa)`; `mu` is one number, d, or K × d; `kappa` is one or K.
      It is sampled by exact draws.
    - `covariance`: `InverseWishart(nu, psi)`; `nu` > d − 1; `psi` is one number, a diagonal or a
      matrix. It is sampled by exact draws.
    - any of those: `Flat`. It is sampled by exact draws.
    - `means`, a term or a column: any PyMC prior for one number, applied to each class's mean. It
      is sampled by NUTS.
    - `covariance`: `Wishart(nu, V)` on Σ, or `LKJCholeskyCov(eta, sd_dist)`, which has no MAP. It
      is sampled by NUTS.

    With a covariance for each class, `nu` may have K numbers, and `psi` may be K × d × d, or K × 1
    × d for diagonals. `correlation=r` fills a diagonal `psi` with r times the data's correlations
    within classes. `borrowed=r` adds to each class's `psi` r times the scatter that the other
    classes add to theirs. Left out, `mu` is the overall mean, `kappa` is 1, `nu` is d + 2, and
    `psi` is centred on the variances within classes. Give all four for a prior that does not depend
    on the data.

    A shared covariance also gives `coef_` and `intercept_`. With two classes the log odds are w·x +
    b, where w = Σ⁻¹(μ₁ − μ₀) and b = −w·(μ₁ + μ₀)/2 + ln(n₁/n₀). With more, row k of `coef_` is
    Σ⁻¹(μ_k − mean of x). A posterior predicts with a multivariate Student-t for each class, so its
    log odds are only close to linear. If the covariances have over 5,000 entries in all, the
    summary lists only the variances.

    Sampling under flat priors needs over 2d + 1 rows in each class, or over 2d + K in all for a
    shared covariance. Otherwise the posterior is improper. With only one or two rows more, the fit
    warns that the covariance has no posterior mean.

    Examples
    --------
    >>> model = bl.GaussianDiscriminant(method="map").fit([[0], [2], [4], [6]], [0, 0, 1, 1])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([[4.]]), array([-12.]))
    """

    covariance: str

    def __init__(
        self,
        formula: str | None = None,
        *,
        covariance: str = "shared",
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

    def _specification(self, encoding: Encoding, prior: PriorChoice) -> Specification:
        return gaussian.GaussianSpecification(encoding, prior, self.covariance)


class FisherDiscriminant(TransformerMixin, _Discriminant, saved_as="fisher"):
    """The directions that best separate the classes. It classifies as the shared-covariance model.

    `n_components` defaults to as many as exist. `Estimator` lists the other arguments.

    The directions are computed from each draw:

    ```text
    between     = Σₖ class_prior[k] (means[k] − m)(means[k] − m)ᵀ,  m = Σₖ class_prior[k] means[k]
    directions  : between · w = λ · covariance · w,  wᵀ · covariance · w = 1,  largest λ first
    ```

    There are min(K − 1, d) directions, named `LD1`, `LD2` and so on, and `n_components` keeps the
    first few. `scalings_` holds them at the estimated parameters, and `transform(X)` is (X − m) ·
    `scalings_`. `explained_variance_ratio_` is each λ's share of their sum. The summary averages
    over the draws, so it differs a little from `scalings_`; a MAP's standard errors use the delta
    method.

    Each direction's sign is chosen so that the last class projects above the first at the mode.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> bl.FisherDiscriminant(method="map").fit(X, y).transform(X).shape
    (150, 2)
    """

    n_components: int | None

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_components: int | None = None,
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

    def _specification(self, encoding: Encoding, prior: PriorChoice) -> Specification:
        return fisher.FisherSpecification(encoding, prior, n_components=self.n_components)

    def transform(self, X: Any) -> np.ndarray:
        """The rows' coordinates along the directions, with unit variance within a class.

        Examples
        --------
        >>> model = bl.FisherDiscriminant(method="map").fit([[0], [2], [4], [6]], [0, 0, 1, 1])
        >>> model.transform([[5]]).round(2)
        array([[2.]])
        """

        def work(fit: Fit, rows: Encoded) -> np.ndarray:
            assert isinstance(fit.model, fisher.Fisher)
            return over_all_rows(rows, fit.model.project(fit.point, rows.design))

        return self._by_rows("transform", X, work)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives.

        Examples
        --------
        >>> bl.FisherDiscriminant("cured ~ dose").fit(trial).get_feature_names_out().tolist()
        ['LD1']
        """
        check_is_fitted(self)
        expected = self._fit.model.encoding.n_features
        if self.formula is None and input_features is not None and len(input_features) != expected:
            raise DataError(f"input_features should have length equal to {expected}.")
        return np.array(self._fit.model.coords["component"], dtype=object)


class NaiveBayes(_Generative, saved_as="naive-bayes"):
    """Features that are independent given the class.

    `distribution` is `"gaussian"`, `"categorical"`, `"bernoulli"`, `"multinomial"`, `"poisson"`,
    or a dict of these by column. `"auto"` takes text as categorical, 0/1 as Bernoulli and other
    numbers as Gaussian. `alpha` is added to each count behind the probabilities of levels, flags
    and multinomial columns, as in scikit-learn. `Estimator` lists the other arguments.

    A value that its distribution does not allow is a `DataError`, with two exceptions that warn.
    Where `"auto"` chose Bernoulli, another value at prediction counts as missing. And the
    multinomial takes fractions, such as tf-idf, as counts. The multinomial takes each row's total
    as given, so `score_samples` is conditional on it, and a count that is missing at prediction is
    left out of it. `sample` draws a total from a Poisson distribution with the class's mean total.

    The weak priors, by their keys, are:

    - `class_prior`, and all probabilities: `Dirichlet(a=1)`, which is flat.
    - `means`: `ConjugateNormal(mu=the class's mean, kappa=0.01)`, which is Normal(mu, sigma /
      √kappa).
    - `sigma`: `InverseChi(nu, psi)`, so that sigma² = psi / χ²(nu). `nu` is max(1, 4 − the class's
      rows), and `psi` is `nu` times the variance within classes.
    - `rates`: `Gamma(alpha=1, beta=1 / the largest class mean)`, with `beta` at most 1.

    In a dict, the key `probabilities` stands for all three kinds of probability. A column's name
    sets the prior of that column alone, unless it is multinomial. For a Gaussian column it sets the
    means' prior, and needs NUTS. Draws are exact under the distributions above, under `Flat`, and
    under `Beta` for binary probabilities. Means, sds, rates and binary probabilities also take any
    other PyMC prior, and a `Dirichlet`'s `a` may be a `Prior`. Those need NUTS.

    Any argument may be one number, and `nu` and `kappa` may have one for each class. `mu`, `psi`,
    `alpha` and `beta` may have one for each column of their distribution, and `a` one for each
    outcome. Those five and `kappa` may also be a table with a row for each class. Under
    `level_probabilities`, `a` may cover the levels of all the columns.

    `alpha` sets the prior of `probabilities` to `Dirichlet(a=1 + alpha)` for a MAP, and to
    `Dirichlet(a=alpha)` for sampling, so that the mode or the posterior mean is (count + alpha) /
    (total + alpha · outcomes). Other parameters keep the prior that they would have had.
    `predict_joint_log_proba` is scikit-learn's, except that for multinomial columns it includes the
    log of the number of orderings, which all classes share.

    In the linear form, a Gaussian column enters as x and x², with weights μ/σ² and −1/(2σ²). A
    Bernoulli column's weight is ln(p/(1 − p)), a level's or a multinomial count's is ln p, and a
    Poisson count's is ln rate. If a weight is infinite, as when a probability is 0, the fit has no
    `coef_`.

    - A Bernoulli or multinomial column that you declare stays in the model even if it is always 0.
    - A Gaussian column that is constant within one class is an error under flat priors. Under the
      weak prior, `diagnose()` says that the prior sets that sd.
    - Sampling Gaussian columns under flat priors needs three rows in each class, or the posterior
      is improper.
    - With over 6,250 parameters, as with text, the summary comes from closed forms. Then, and with
      many columns for the rows, intervals, entropies and confidences draw each class's score from a
      log-gamma distribution with its exact mean, variance and skew.
    - A float64 CSR matrix is shared with you, and not copied. If you then change it in place,
      whatever needs the training rows raises an error.

    Examples
    --------
    >>> model = bl.NaiveBayes("cured ~ dose", method="map").fit(trial)
    >>> model.predict_proba(trial.head(1)).round(2)
    array([[0.8, 0.2]])
    """

    distribution: str | Mapping[str, str]
    alpha: float | None

    def __init__(
        self,
        formula: str | None = None,
        *,
        distribution: str | Mapping[str, str] = "auto",
        alpha: float | None = None,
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
        factors = naive_bayes.categorical_columns(self.distribution)
        return replace(super()._recipe(), coded=True, sparse=True, categorical=factors)

    def _specification(self, encoding: Encoding, prior: PriorChoice) -> Specification:
        smoothing = naive_bayes.smoothing_prior(self.alpha, self.method)
        if self.alpha is not None and "probabilities" in (self.prior or ()):
            raise OptionError("alpha and the prior for 'probabilities' say the same. Give one.")
        return naive_bayes.NaiveBayesSpecification(encoding, prior, self.distribution, smoothing)
