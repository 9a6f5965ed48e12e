"""What every model is: a PyMC declaration, optional shortcuts, and a prediction rule."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.errors import OptionError, Unsupported
from bayeslin.posterior import Params, Point
from bayeslin.priors import Prior, PriorChoice, is_hierarchical
from bayeslin.protocols import Approximate, Target


class Likelihood(ABC):
    """A model of one data set, with its priors.

    It is built from the encoding alone. One pass of `summarise` over the rows then gives the
    statistics, which `given` attaches. It never keeps the rows.
    """

    title: str  # such as "Logistic regression"
    # The statistics are all that the posterior needs, so the rows can be streamed.
    sufficient: bool = False
    # The likelihood covers the predictors too, so `log_scores` is log p(x, y).
    generative: bool = False
    # False for a pseudo-likelihood, which gives no probabilities, LOO or p-values.
    probabilistic: bool = True
    # The mean is linear in the parameters, so their average gives its average.
    mean_is_linear: bool = False
    # What an exponentiated coefficient is called.
    ratio_name: str = "exp(estimate)"
    statistics: Statistics

    def __init__(self, encoding: Encoding, prior: PriorChoice) -> None:
        self.encoding = encoding
        self.prior = prior

    @abstractmethod
    def summarise(self, rows: Design) -> Statistics:
        """Mergeable statistics of one block, which may be empty.

        They include "count", the rows' total weight, and for classifiers "class_counts".
        """

    def __getstate__(self) -> dict[str, Any]:
        """Without what `cached_property` can work out again."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def given(self, statistics: Statistics, prior: PriorChoice | None = None) -> Self:
        """This model with these statistics, and optionally another prior."""
        model = copy.copy(self)
        model.statistics = statistics
        model.prior = self.prior if prior is None else prior
        return model

    def merges_with(self, other: Likelihood) -> bool:
        """Whether `other`, which has the same class and encoding, summarises rows alike."""
        return True

    # The definition

    @property
    @abstractmethod
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        """Each reported parameter, and the names of its axes after the draws."""

    @property
    @abstractmethod
    def coords(self) -> Mapping[str, Sequence[Any]]:
        """The labels along each axis. No axis is named after a user's column."""

    @property
    @abstractmethod
    def priors(self) -> Mapping[str, Prior]:
        """The priors in use, by the label under which they are shown."""

    @abstractmethod
    def declare(self, rows: Design | None) -> Any:
        """The `pm.Model`. Without rows, the same posterior from sufficient statistics.

        Each key of `dims` names a variable in it. Those are affine in its free variables unless
        the prior is hierarchical, so its mode without Jacobians is the MAP. Every number that
        depends on the data is a `pm.Data`, so that refits reuse the compiled graph.
        """

    @abstractmethod
    def check(self, method: str) -> None:
        """Refuse a fit that the statistics show to be undefined, and warn about a doubtful one."""

    def check_rows(self, rows: Rows) -> None:  # noqa: B027
        """The same, for what the statistics cannot show."""

    @property
    def hierarchical(self) -> bool:
        """Whether scales are sampled along with what they scale, so that no joint mode exists."""
        return any(is_hierarchical(prior) for prior in self.priors.values())

    @property
    def has_flat_directions(self) -> bool:
        """Whether only a look at the rows can show that the posterior is proper."""
        return False

    def refuse_if_unbounded(self, rows: Rows) -> None:  # noqa: B027
        """Raise if the posterior never falls off in some direction. Called only with cause."""

    # Shortcuts, each tied to the declaration by a test

    def closed_form(self, rows: Rows) -> Point:
        raise Unsupported("the mode has no closed form")

    def exact_draws(self, count: int, rng: np.random.Generator) -> Params:
        raise Unsupported("the posterior has no closed form")

    def can_defer_draws(self) -> bool:
        """Whether draws are too large to keep, and `posterior_mean` and predictions need none."""
        return False

    def posterior_mean(self) -> Params:
        """In closed form, as one draw."""
        raise Unsupported("the posterior mean has no closed form")

    def marginals(self, prob: float) -> np.ndarray:
        """Mean, sd, lower and upper for each of `labels`, in closed form: (labels, 4)."""
        raise Unsupported("the marginals have no closed form")

    def target(self, rows: Rows, *, jacobian: bool) -> Target:
        raise Unsupported("the model has no batched log density")

    def complete(self, params: Params, rows: Rows, rng: np.random.Generator | None) -> Params:
        """Add what `target` integrated out: draws of it, or without `rng` its conditional mode."""
        return params

    def rough_draws(self, rows: Rows, approximate: Approximate) -> Params:
        """Some hundreds of draws near the posterior, by the declaration's free variables' names.

        They only set the coordinates in which NUTS starts. A variable may be left out.
        """
        return {}

    # Reading a fit

    @property
    @abstractmethod
    def labels(self) -> Sequence[str]:
        """The rows of the summary."""

    @abstractmethod
    def tabulate(self, params: Params) -> np.ndarray:
        """(draws, labels). Linear in the parameters, so that it serves for deviations too."""

    @property
    def coefficient_rows(self) -> np.ndarray:
        """Which labels are regression coefficients, for which a test against zero has meaning."""
        return np.zeros(len(self.labels), dtype=bool)

    @property
    def residual_dof(self) -> float:
        """The degrees of freedom of the MLE's t intervals; infinite for normal ones."""
        return np.inf

    def wald_reach(self, sd: np.ndarray, prob: float) -> np.ndarray:
        """(2, ...): from an estimate to each end of its interval."""
        return np.array([-sd, sd]) * stdtrit(self.residual_dof, (1 + prob) / 2)

    def point_intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        """(2, labels): around a point estimate with these standard errors."""
        return estimate + self.wald_reach(sd, prob)

    def normal_draws(self, point: Params, deviations: Params, noise: np.ndarray) -> Params:
        """Valid parameters from the normal around a point estimate; one for each row of noise."""
        raise Unsupported("this point estimate has no covariance; use method='sample'")

    @abstractmethod
    def attributes(self, point: Params) -> Mapping[str, Any]:
        """Values such as `coef_`, in scikit-learn's shapes, from one draw."""

    @abstractmethod
    def log_prior(self, params: Params, rows: Rows) -> np.ndarray:
        """(draws,): the log density of the reported parameters, up to a constant."""

    @abstractmethod
    def log_likelihood(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows): the normalised log density of one replicate of each row."""

    # Prediction. Classifiers define `log_scores`; the others `mean`, `variance` and `simulate`.

    def log_scores(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows, classes): log p(y | x), or log p(x, y) if the model is generative."""
        raise OptionError(f"{self.title} predicts numbers, not classes.")

    def average_log_scores(self, params: Params, rows: Design) -> np.ndarray:
        """(rows, classes): the log of the mean of exp(`log_scores`) over the draws."""
        scores = self.log_scores(params, rows)
        return log_sum_exp(scores, axis=0) - np.log(len(scores))

    def predictive_log_scores(self, rows: Design) -> np.ndarray:
        """(rows, classes): the log of the posterior mean of exp(`log_scores`), in closed form."""
        raise Unsupported("the predictive distribution has no closed form")

    def project(self, point: Params, rows: Design) -> np.ndarray:
        """(rows, components): coordinates along the "directions", if `dims` has those."""
        raise Unsupported("the model has no discriminant directions")

    def mean(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows)"""
        raise OptionError(f"{self.title} predicts classes, not numbers.")

    def variance(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows)"""
        raise OptionError(f"{self.title} predicts classes, not numbers.")

    def simulate(self, params: Params, rows: Design, rng: np.random.Generator) -> np.ndarray:
        """(draws, rows): independent outcomes."""
        raise OptionError(f"{self.title} predicts classes, not numbers.")

    def predictive_sample(self, params: Params, rows: Design, seed: int) -> np.ndarray:
        """(draws, rows): outcomes for quantiles. A row's do not depend on the other rows."""
        columns = [
            self.simulate(params, rows[row : row + 1], np.random.default_rng(seed))
            for row in range(len(rows))
        ]
        return np.hstack(columns) if columns else self.mean(params, rows)

    def classical_interval(
        self, point: Params, deviations: Params, rows: Design, prob: float, kind: str
    ) -> np.ndarray:
        """(2, rows) or (2, rows, classes): the textbook interval around a point estimate."""
        raise Unsupported("the interval has no closed form")


def log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """SciPy's `logsumexp` for real arrays, at a fraction of its cost."""
    top = np.nan_to_num(values.max(axis=axis, keepdims=True), neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def shown_names(columns: Iterable[str], reserved: Iterable[str]) -> list[str]:
    """Column names, back-quoted where one is also a parameter's name."""
    taken = set(reserved)
    return [f"`{name}`" if name in taken else name for name in columns]
