"""How a response depends on a linear predictor. A new regression is one subclass of `Family`."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.families.parameters import NOISE, Parameter
from bayeslin.families.scores import ONE_SCORE, Scores

type Given = Mapping[str, Any]  # the family's own parameters, and the response's extras

FAMILIES: dict[str, dict[str, type[Family]]] = {}  # name -> link -> class; the first link leads
# A user's class adds a link to one of these. Under any other name its link leads, since we may
# have shipped that name only after the user's program was written.
_FIRST_FAMILIES = {"gaussian", "student-t", "gamma", "poisson", "negative-binomial"}
_FIRST_FAMILIES |= {"bernoulli", "binomial", "ordinal"}


class Family(ABC):
    """The distribution of a response, given its linear predictor `eta`.

    A subclass that sets `name` and `link` is thereby available as
    `GeneralizedLinearModel(family=name, link=link)`. It needs `declare` and `distribution`.
    Every other method has a default built on those, and is overridden for speed or precision.

    In the NumPy methods, `eta` is (draws, rows), `y` is (rows,), and each of the family's own
    parameters in `given` is (draws, 1).

    Examples
    --------
    >>> import bayeslin as bl, numpy as np, pymc as pm, scipy.stats
    >>> class Waiting(bl.Family):
    ...     name, link = "waiting", "log"
    ...     def declare(self, eta, given):
    ...         return pm.Exponential, {"scale": pm.math.exp(eta)}
    ...     def distribution(self, eta, given):
    ...         return scipy.stats.expon(scale=np.exp(eta))
    >>> model = bl.GeneralizedLinearModel(family="waiting", method="map")
    >>> model.fit([[0], [0], [1], [1]], [1, 3, 5, 11]).predict([[0], [1]]).round(3)
    array([2., 8.])
    """

    name: ClassVar[str]
    link: ClassVar[str]
    response: ClassVar[Literal["number", "class", "ordered"]] = "number"
    takes_trials: ClassVar[bool] = False
    _has_jeffreys_prior: ClassVar[bool] = False
    # The response is eta plus normal noise, which has closed forms.
    _is_normal: ClassVar[bool] = False
    # The misfits that it absorbs, of "tails", "skew", "overdispersion" and "zeros".
    _allows: ClassVar[frozenset[str]] = frozenset()
    # The largest |third derivative| of `log_density` in eta, for one trial. Allows subsampling.
    _third_derivative_bound: ClassVar[float | None] = None
    # y is eta plus noise with the parameters "sigma" and "nu", so outliers can make other modes.
    _has_student_t_noise: ClassVar[bool] = False
    # The response is a time to an event, which has a survival curve even if no row is censored.
    _is_lifetime: ClassVar[bool] = False
    _has_proportional_hazards: ClassVar[bool] = False
    # What an exponentiated coefficient is called, if the link alone does not say.
    _ratio_name: ClassVar[str | None] = None
    # If some rows say nothing about eta, and so are in no inequality: a clause that says which.
    _why_rows_are_ignored: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if "link" not in vars(cls) or not hasattr(cls, "name"):
            return
        if not cls._is_shipped():  # ours come first, so that they never replace it
            importlib.import_module("bayeslin.families")
        links = FAMILIES.setdefault(cls.name, {}) | {cls.link: cls}
        if cls.name not in _FIRST_FAMILIES:
            links = dict(sorted(links.items(), key=lambda each: each[1]._is_shipped()))
        FAMILIES[cls.name] = links

    @classmethod
    def _is_shipped(cls) -> bool:
        return cls.__module__.startswith("bayeslin.")

    def __init__(self, classes: int = 0) -> None:
        self.classes = classes

    @property
    def title(self) -> str:
        """The model's name in printed output."""
        return f"{self.name.capitalize()} regression ({self.link} link)"

    @abstractmethod
    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        """The PyMC distribution of the response, and its arguments."""

    @abstractmethod
    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        """The same distribution, frozen from `scipy.stats`."""

    def parameters(self, scale: float) -> Sequence[Parameter]:
        """The parameters besides the coefficients. `scale` is the sd of `working_response`."""
        return ()

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        """A rough value of eta for each row. It centres the intercept's weak prior."""
        return np.log(y + 0.5) if self.link == "log" else y

    def weak_units(self, mean: float, sd: float) -> tuple[float, float]:
        """The weak priors' centre and unit for eta, from those of `working_response`."""
        if self.response != "number":
            return 0.0, 1.0
        return mean, sd if self.link == "identity" else 1.0

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        """Which responses are impossible, and what a valid one is."""
        parameters = {
            each.name: each.constrain(each.first_guess({}, 1.0)[None])
            for each in self.parameters(1.0)
        }
        with np.errstate(all="ignore"):
            eta = np.nan_to_num(self.working_response(y, given), posinf=0, neginf=0)[None]
            possible = np.isfinite(self.log_density(y, eta, {**given, **parameters})[0])
        return ~possible, "values that its distribution can give"

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        """+1 or -1 where a row fits ever better as eta goes to that infinity, else 0."""
        return np.zeros(len(y))

    def _inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        """When no row fits worse along a ray: row numbers, and for each a vector c with c·v ≥ 0.

        v holds the change in each of the row's scores, then in each value of a level parameter.
        """
        return inequalities_of(self.escape(y, given))

    def _escape_in(self, name: str, y: np.ndarray, given: Given) -> np.ndarray | None:
        """Like `escape`, for a parameter's own linear predictor. None if no row can escape."""
        return None

    def _tallies(self, y: np.ndarray, given: Given) -> Mapping[str, np.ndarray]:
        """Vectors whose sums over the rows join the model's statistics."""
        return {}

    def _suited_to(self, encoding: Encoding, statistics: Statistics) -> Family:
        """Itself, or a copy that holds what it needs to know of the rows."""
        return self

    @property
    def _typical_extras(self) -> Mapping[str, float]:
        """Of those for which 1 is not typical."""
        return {}

    def _summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        """Further statistics of the response, which are not sums."""
        return {}

    @property
    def _uncensored(self) -> Family:
        return self

    def _why_undetermined(self, statistics: Statistics) -> Mapping[str, str]:
        """For each parameter that these rows cannot estimate, whole sentences that say why."""
        return {}

    def _declare_mean(self, eta: Any, given: Given) -> Any:
        """`mean` as a graph, if PyMC lacks it or would draw it with needless arrows."""
        return None

    @property
    def _extras(self) -> tuple[str, ...]:
        """The vectors that may come with the response, and that then appear in `given`."""
        return ("trials",) if self.takes_trials else ()

    def _replicates(self, given: Given) -> np.ndarray | float:
        """How many observations each row stands for."""
        return given["trials"] if self.takes_trials else 1.0

    def _check_classes(self, response: str, classes: Sequence[Any]) -> None:
        """Refuse a number of classes that the family cannot describe."""
        return

    def _scores(self, classes: Sequence[Any]) -> Scores:
        """The linear predictors, of which only multiclass families have several."""
        return ONE_SCORE

    def _observed(self, y: np.ndarray) -> np.ndarray:
        """The response as the distribution from `declare` takes it."""
        return y

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The normalised log density of each row under each draw."""
        frozen = self.distribution(eta, given)
        return frozen.logpmf(y) if hasattr(frozen.dist, "logpmf") else frozen.logpdf(y)

    def _total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        """`log_density` summed over rows, up to a constant. It may overwrite `eta`."""
        return weighted_sum(self.log_density(y, eta, given), weights)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The derivative of `log_density` in eta."""
        step = 1e-5 * given.get(NOISE, 1.0)
        above, below = (self.log_density(y, eta + sign * step, given) for sign in (1, -1))
        return (above - below) / (2 * step)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """Minus the derivative of `slope` in eta."""
        step = 1e-4 * given.get(NOISE, 1.0)
        return (self.slope(y, eta - step, given) - self.slope(y, eta + step, given)) / (2 * step)

    def _slopes(
        self, parameters: Sequence[Parameter], y: np.ndarray, eta: np.ndarray, given: Given
    ) -> list[np.ndarray]:
        """`slope`, then `_slope_in` each of these. A family may share work between them."""
        return [self.slope(y, eta, given), *(self._slope_in(p, y, eta, given) for p in parameters)]

    def _slope_in(self, own: Parameter, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The derivative of `log_density` in the unconstrained value of a scalar parameter."""
        free = own._unconstrain(given[own.name])
        moved = ({**given, own.name: own.constrain(free + step)} for step in (1e-5, -1e-5))
        above, below = (self.log_density(y, eta, each) for each in moved)
        return (above - below) / 2e-5

    def _own_slopes(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray, above: bool | None
    ) -> np.ndarray | None:
        """(draws, values): the gradient in all the parameters, unconstrained, if it is known.

        It is that of the weighted sum of `_log_tail`, or of `log_density` if `above` is None.
        """
        return None

    def _log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        """log P(response > y), or log P(response ≤ y)."""
        frozen = self.distribution(eta, given)
        with np.errstate(divide="ignore"):
            return frozen.logsf(y) if above else frozen.logcdf(y)

    def _declare_tail(self, y: Any, eta: Any, given: Given, above: bool) -> Any:
        """`_log_tail` as a graph."""
        import pymc as pm

        distribution, arguments = self.declare(eta, given)
        return (pm.logccdf if above else pm.logcdf)(distribution.dist(**arguments), y)

    def _tail_derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `slope` and the `curvature` of `_log_tail`."""
        step = 3e-3 * given.get(NOISE, 1.0)
        at = {k: self._log_tail(y, eta + k * step, given, above) for k in range(-2, 3)}
        # Five points allow a step so long that the rounding in SciPy's CDFs does not show.
        with np.errstate(invalid="ignore"):
            slope = (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step)
            return slope, (30 * at[0] - 16 * (at[1] + at[-1]) + at[2] + at[-2]) / (12 * step**2)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """The expected response."""
        return self.distribution(eta, given).mean()

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """The variance of the response."""
        return self.distribution(eta, given).var()

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        """One response for each element of `eta`."""
        return self.distribution(eta, given).rvs(size=eta.shape, random_state=rng).astype(float)


class ClassFamily(Family):
    """A family whose response is a class, coded by its position."""

    response: ClassVar[Literal["class", "ordered"]] = "class"

    @abstractmethod
    def log_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """(draws, rows, classes)"""

    def average_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """(rows, classes), over the draws. It may underflow, and may overwrite `eta`."""
        return np.exp(self.log_proba(eta, given)).mean(axis=0)

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        raise NotImplementedError("classes are described by `log_proba`")

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.log_proba(eta, given)[:, np.arange(len(y)), y]

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.zeros(len(y))

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return np.zeros(len(y), dtype=bool), "classes"


def inequalities_of(escape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row that cannot escape must stay where it is, which takes two inequalities.

    A row whose `escape` is NaN fits equally well anywhere, and is in none.
    """
    rising, falling = np.flatnonzero(escape >= 0), np.flatnonzero(escape <= 0)
    signs = np.repeat([1.0, -1.0], [len(rising), len(falling)])
    return np.r_[rising, falling], signs[:, None]


def weighted_sum(by_row: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    each = np.ones(by_row.shape[-1]) if weights is None else weights
    return by_row @ each.astype(by_row.dtype, copy=False)


def not_counts(y: np.ndarray) -> np.ndarray:
    return (y < 0) | (y != np.floor(y))
