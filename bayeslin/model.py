"""What every model is: a specification, and the PyMC declaration that it builds.

What only some models can do is in small interfaces, which a model inherits beside `Model`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, cast, runtime_checkable

import numpy as np
from scipy.special import stdtrit

from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding, Training
from bayeslin.data.moments import Statistics
from bayeslin.errors import PriorError
from bayeslin.posterior import Params, Posterior
from bayeslin.priors import Prior, PriorChoice, is_hierarchical
from bayeslin.protocols import Shortcuts
from bayeslin.streams import stream

# The numbers of default priors, by name. A saved fit holds them, so later rules cannot change it.
type Settled = Mapping[str, Prior | np.ndarray]


@dataclass(frozen=True)
class Specification(ABC):
    """What the user asked for: all that is known of a model before a pass over the rows."""

    encoding: Encoding
    prior: PriorChoice
    # The model takes these as they are, and derives only the rest from its statistics.
    settled: Settled = field(default_factory=dict, kw_only=True, compare=False)

    @abstractmethod
    def summarise(self, rows: Design) -> Statistics:
        """Mergeable statistics of one block, which may be empty.

        They include "count", the rows' total weight, and for classifiers "class_counts".
        """

    @abstractmethod
    def build(self, statistics: Statistics) -> Model:
        """The model of the rows that have these statistics."""

    def require_possible(self, rows: Training) -> None:  # noqa: B027
        """Refuse a response that the model cannot give, while its row still has a name."""

    @property
    def own_family(self) -> str | None:
        """The name of the user's own `Family`, if the model has one."""
        return None

    def merges_with(self, other: Specification) -> bool:
        """Whether `other`, which has the same class and encoding, summarises rows alike."""
        return True


@dataclass(frozen=True)
class Presented:
    """Draws of one variable, and the labels along each of its axes after the first."""

    axes: Mapping[str, Sequence[Any]]
    draws: np.ndarray


class Model(ABC):
    """A model of one data set, with its priors. It never changes, and never keeps the rows."""

    title: str  # such as "Logistic regression"
    # The statistics are all that the posterior needs, so the rows can be streamed.
    sufficient: bool = False
    # The likelihood covers the predictors too, so `log_scores` is log p(x, y).
    generative: bool = False
    # False for a pseudo-likelihood, which gives no probabilities, LOO or p-values.
    probabilistic: bool = True
    # What an exponentiated coefficient is called.
    ratio_name: str = "exp(estimate)"

    def __init__(self, specification: Specification, statistics: Statistics) -> None:
        self.specification = specification
        self.statistics = statistics
        self.encoding = specification.encoding
        self.prior = specification.prior
        if self.prior == "adaptive" and (self.generative or not self.probabilistic):
            raise PriorError("prior='adaptive' is for the slopes of a regression. Use 'weak'.")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.specification.build, (self.statistics,)

    @property
    def default_prior(self) -> str:
        """The preset under which it is sampled, unless the user names another."""
        return "adaptive" if self.why_shrink else "weak"

    @property
    def why_shrink(self) -> str | None:
        """The counts that make the slopes too many for the weak prior, if they are."""
        return None

    @property
    def settled(self) -> Settled:
        """With these and its statistics, a specification builds this very model."""
        return self.specification.settled

    def with_prior(self, prior: PriorChoice) -> Self:
        return cast(Self, replace(self.specification, prior=prior).build(self.statistics))

    @cached_property
    def shortcuts(self) -> Shortcuts:
        """Faster ways than the declaration, each tied to it by a test."""
        return Shortcuts()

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

    def present(self, rows: Design | None) -> Any:
        """The same posterior as a `pm.Model` for people to read, extend and predict with."""
        return self.declare(rows)

    def presented_draws(self, params: Params) -> Mapping[str, Presented]:
        """Of those free variables of `present` that are not among `dims`."""
        return {}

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
    def outcome_counts(self) -> Mapping[str, float]:
        """If the response can be censored, how many rows are of each kind."""
        return {}

    @abstractmethod
    def attributes(self, point: Params) -> Mapping[str, Any]:
        """Values such as `coef_`, in scikit-learn's shapes, from one draw."""

    @abstractmethod
    def log_prior(self, params: Params, rows: Rows) -> np.ndarray:
        """(draws,): the log density of the reported parameters, up to a constant."""

    @abstractmethod
    def log_likelihood(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows): the normalised log density of one replicate of each row."""


class PredictsNumbers(ABC):
    # The mean is linear in the parameters, so their average gives its average.
    mean_is_linear: bool = False

    @abstractmethod
    def mean(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows)"""

    @abstractmethod
    def variance(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows)"""

    @abstractmethod
    def simulate(self, params: Params, rows: Design, rng: np.random.Generator) -> np.ndarray:
        """(draws, rows): independent outcomes."""

    def predictive_sample(self, params: Params, rows: Design, seed: int) -> np.ndarray:
        """(draws, rows): outcomes for quantiles. A row's do not depend on the other rows."""
        columns = [
            self.simulate(params, rows[row : row + 1], stream(seed)) for row in range(len(rows))
        ]
        return np.hstack(columns) if columns else self.mean(params, rows)


class PredictsSurvival(ABC):
    @property
    @abstractmethod
    def has_survival_curve(self) -> bool:
        """Whether the response is a time to an event, or can be censored."""

    @property
    @abstractmethod
    def is_time_to_event(self) -> bool: ...

    @property
    @abstractmethod
    def has_proportional_hazards(self) -> bool: ...

    @abstractmethod
    def intervals(self, rows: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each response lies in (after, upper], or is `upper` where the two are equal."""

    @abstractmethod
    def log_survival(self, params: Params, rows: Design, times: np.ndarray) -> np.ndarray:
        """(draws, rows, times): log P(response > time). Each row may have times of its own."""


class PredictsClasses(ABC):
    @abstractmethod
    def log_scores(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows, classes): log p(y | x), or log p(x, y) if the model is generative."""

    def average_log_scores(self, params: Params, rows: Design) -> np.ndarray:
        """(rows, classes): the log of the mean of exp(`log_scores`) over the draws."""
        scores = self.log_scores(params, rows)
        return log_sum_exp(scores, axis=0) - np.log(len(scores))


@runtime_checkable
class HasLinearPredictor(Protocol):
    def linear_predictor(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows); or (scores, draws, rows), with a score for each of the last classes."""


class WaldIntervals:
    """Intervals for the parameters of a point estimate, from their standard errors."""

    @property
    def residual_dof(self) -> float:
        """The degrees of freedom of the MLE's t intervals; infinite for normal ones."""
        return np.inf

    def interval_dof(self, deviations: np.ndarray, sd: np.ndarray, imputations: int) -> Any:
        """Of each quantity's t interval. After pooling, those of Barnard and Rubin (1999)."""
        complete = self.residual_dof
        if imputations == 1:
            return complete
        with np.errstate(all="ignore"):
            missing = np.nan_to_num((deviations[:imputations] ** 2).sum(axis=0) / sd**2)
            observed = (1 - 2 / (complete + 3)) * complete * (1 - missing)
            return 1 / (missing**2 / (imputations - 1) + 1 / observed)

    def wald_reach(self, sd: np.ndarray, prob: float, dof: Any = None) -> np.ndarray:
        """(2, ...): from an estimate to each end of its interval."""
        quantile = stdtrit(self.residual_dof if dof is None else dof, (1 + prob) / 2)
        return np.array([-sd, sd]) * quantile

    def point_intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        """(2, labels): around a point estimate with these standard errors."""
        return estimate + self.wald_reach(sd, prob)


class WaldInference(WaldIntervals, ABC):
    """Uncertainty for a point estimate's predictions too, from its covariance."""

    @abstractmethod
    def normal_draws(self, point: Params, deviations: Params, noise: np.ndarray) -> Params:
        """Valid parameters from the normal around a point estimate; one for each row of noise."""

    @abstractmethod
    def has_classical_interval(self, kind: str) -> bool:
        """For a "mean" or an "observation". If not, `normal_draws` give the interval."""

    @abstractmethod
    def classical_interval(
        self, posterior: Posterior, rows: Design, prob: float, kind: str
    ) -> np.ndarray:
        """(2, rows) or (2, rows, classes): the textbook interval around a point estimate."""


def log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """SciPy's `logsumexp` for real arrays, at a fraction of its cost."""
    top = np.nan_to_num(values.max(axis=axis, keepdims=True), neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def shown_names(columns: Iterable[str], reserved: Iterable[str]) -> list[str]:
    """Column names, back-quoted where one is also a parameter's name."""
    taken = set(reserved)
    return [f"`{name}`" if name in taken else name for name in columns]
