"""What every model is: a specification, and the record that it builds from the rows' statistics."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from operator import add
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.data.schema import Training
from bayeslin.errors import PriorError, Unsupported
from bayeslin.posterior import Params, Posterior, count_draws
from bayeslin.priors import Prior, PriorChoice, is_hierarchical

# The numbers of default priors, by name. A saved fit holds them, so later rules cannot change it.
type Settled = Mapping[str, Prior | np.ndarray]


@dataclass(frozen=True)
class Specification(ABC):
    """What the user asked for: all that is known of a model before a pass over the rows."""

    encoding: Encoding
    prior: PriorChoice
    # The model takes these as they are, and derives only the rest from its statistics.
    settled: Settled = field(default_factory=dict, kw_only=True, compare=False)
    restricted: bool = field(default=False, kw_only=True)  # its MLE is to be REML's

    @abstractmethod
    def summarise(self, rows: Design) -> Statistics:
        """Mergeable statistics of one block, which may be empty.

        They include "count", the rows' total weight, and for classifiers "class_counts".
        """

    def with_whole(self, statistics: Statistics, rows: Design) -> Statistics:
        """Add any statistics that take all the rows at once."""
        return statistics

    @abstractmethod
    def build(self, statistics: Statistics) -> Model:
        """The model of the rows that have these statistics."""

    @property
    def classes(self) -> list[Any]:
        return [] if self.encoding.classes is None else self.encoding.classes.tolist()

    def require_valid(self, rows: Design, index: pd.Index | None = None) -> None:  # noqa: B027
        """Refuse a response that the model cannot give."""

    def require_possible(self, rows: Training) -> None:
        """The same, while each row still has a name."""
        self.require_valid(rows.design, rows.index)

    @property
    def own_family(self) -> str | None:
        """The name of the user's own `Family`, if the model has one."""
        return None

    def merges_with(self, other: Specification) -> bool:
        """Whether `other`, which has the same class and encoding, summarises rows alike."""
        return True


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

    def require_likelihood(self) -> None:
        if not self.probabilistic:
            raise Unsupported(f"{self.title} has no likelihood")

    def with_prior(self, prior: PriorChoice) -> Self:
        return cast(Self, replace(self.specification, prior=prior).build(self.statistics))

    def with_settled(self, settled: Settled) -> Self:
        return cast(Self, replace(self.specification, settled=settled).build(self.statistics))

    def with_statistics(self, **more: Any) -> Self:
        return cast(Self, self.specification.build({**self.statistics, **more}))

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

    @property
    def count(self) -> float:
        """Of the observations, by their weights."""
        return float(self.statistics["count"])

    @property
    def link(self) -> str | None:
        """Of a regression whose family names one."""
        return None

    @property
    def draw_size(self) -> int:
        """How many numbers one draw holds."""
        coords = self.coords
        return sum(math.prod(len(coords[dim]) for dim in dims) for dims in self.dims.values())

    @property
    def parameter_count(self) -> int:
        """How many an MLE is free to choose. Effects that are integrated out are not among them."""
        return len(self.labels)

    @property
    def hierarchical(self) -> bool:
        """Whether scales are sampled along with what they scale, so that no joint mode exists."""
        return any(is_hierarchical(prior) for prior in self.priors.values())

    @property
    def is_restricted(self) -> bool:
        """Whether its mode is that of the restricted likelihood."""
        return self.specification.restricted and self.prior == "flat"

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


def total_log_likelihood(model: Model, point: Params, rows: Rows) -> float:
    """Of all the rows by their weights, under one draw."""
    return float(rows.reduce(lambda r: model.log_likelihood(point, r)[0] @ r.frequencies, add))


def once_per_model[M: Model, T](derive: Callable[[M], T]) -> Callable[[M], T]:
    """Keep a function's result with the model that it read, which never changes."""
    key = f"{derive.__module__}.{derive.__qualname__}"

    @wraps(derive)
    def kept(model: M) -> T:
        if key not in vars(model):
            vars(model)[key] = derive(model)
        return vars(model)[key]

    return kept


class PredictsClasses(ABC):
    @abstractmethod
    def log_scores(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows, classes): log p(y | x), or log p(x, y) if the model is generative."""

    def average_log_scores(self, params: Params, rows: Design) -> np.ndarray:
        """(rows, classes): the log of the mean of exp(`log_scores`) over the draws."""
        scores = self.log_scores(params, rows)
        return log_sum_exp(scores, axis=0) - np.log(len(scores))


class WaldIntervals:
    """Intervals for the parameters of a point estimate, from their standard errors."""

    @property
    def residual_dof(self) -> float:
        """The degrees of freedom of the MLE's t intervals; infinite for normal ones."""
        return np.inf

    def interval_dof(self, deviations: np.ndarray, posterior: Posterior) -> Any:
        """Of each quantity's t interval. After pooling, those of Barnard and Rubin (1999)."""
        complete: Any = self.residual_dof
        imputations, own = posterior.imputations, deviations
        if posterior.satterthwaite is not None:
            if imputations > 1:  # it is that of the first fit, whose deviations come next
                each = count_draws(posterior.deviations or {}) // imputations - 1
                own = deviations[imputations : imputations + each]
            complete = np.minimum(complete, posterior.satterthwaite.dof(own))
        if imputations == 1:
            return complete
        with np.errstate(all="ignore"):
            squares = deviations**2
            missing = np.nan_to_num(squares[:imputations].sum(axis=0) / squares.sum(axis=0))
            observed = (1 - 2 / (complete + 3)) * complete * (1 - missing)
            return 1 / (missing**2 / (imputations - 1) + 1 / observed)

    def joint_dof(self, deviations: np.ndarray, posterior: Posterior) -> float:
        """Of the denominator in the F test of (directions, contrasts), by Fai and Cornelius (1996).

        The F has the mean of the squared t's of the contrasts' principal axes.
        """
        axes, sizes, _ = np.linalg.svd(deviations, full_matrices=False)
        axes = axes[:, sizes > 1e-14 * sizes[0]]
        if posterior.satterthwaite is not None and posterior.imputations == 1:
            axes = posterior.satterthwaite.own_axes(axes)
        each = np.atleast_1d(self.interval_dof(axes, posterior))
        if np.allclose(each, each[0], rtol=1e-4):
            return float(each.mean())
        return 2.0 if (each <= 2).any() else float(2 + 1 / np.mean(1 / (each - 2)))

    def wald_reach(self, sd: np.ndarray, prob: float, dof: Any = None) -> np.ndarray:
        """(2, ...): from an estimate to each end of its interval."""
        quantile = stdtrit(self.residual_dof if dof is None else dof, (1 + prob) / 2)
        return np.array([-sd, sd]) * quantile


def log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """SciPy's `logsumexp` for real arrays, at a fraction of its cost."""
    top = np.nan_to_num(values.max(axis=axis, keepdims=True), neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def shown_names(columns: Iterable[str], reserved: Iterable[str]) -> list[str]:
    """Column names, back-quoted where one is also a parameter's name."""
    taken = set(reserved)
    return [f"`{name}`" if name in taken else name for name in columns]
