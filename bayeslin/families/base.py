"""How a response depends on a linear predictor. A new regression is one subclass of `Family`."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from bayeslin.families.parameters import NOISE, Parameter

type Given = Mapping[str, Any]  # the family's own parameters, and the response's extras

FAMILIES: dict[str, dict[str, type[Family]]] = {}  # name -> link -> class; the first link leads
_RATIO_NAMES = {"logit": "Odds ratio", "log": "Ratio of means", "cloglog": "Hazard ratio"}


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

    def __init_subclass__(cls) -> None:
        if "link" not in vars(cls) or not hasattr(cls, "name"):
            return
        if not is_shipped(cls):  # ours come first, so that they never replace it
            importlib.import_module("bayeslin.families")
        links = FAMILIES.setdefault(cls.name, {}) | {cls.link: cls}
        # A user's link leads, since we may have shipped the name after their program was written.
        FAMILIES[cls.name] = dict(sorted(links.items(), key=lambda each: is_shipped(each[1])))

    def __init__(self, classes: int = 0) -> None:
        self.classes = classes

    @property
    def title(self) -> str:
        """The model's name in printed output."""
        return f"{self.name.capitalize()} regression ({self.link} link)"

    @property
    def ratio_name(self) -> str:
        """What an exponentiated coefficient is called."""
        return _RATIO_NAMES.get(getattr(self, "link", "logit"), "exp(estimate)")

    @property
    def extras(self) -> tuple[str, ...]:
        """The vectors that may come with the response, and that then appear in `given`."""
        return ("trials",) if self.takes_trials else ()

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

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The normalised log density of each row under each draw."""
        frozen = self.distribution(eta, given)
        return frozen.logpmf(y) if hasattr(frozen.dist, "logpmf") else frozen.logpdf(y)

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The derivative of `log_density` in eta."""
        step = 1e-5 * given.get(NOISE, 1.0)
        above, below = (self.log_density(y, eta + sign * step, given) for sign in (1, -1))
        return (above - below) / (2 * step)

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """Minus the derivative of `slope` in eta."""
        step = 1e-4 * given.get(NOISE, 1.0)
        return (self.slope(y, eta - step, given) - self.slope(y, eta + step, given)) / (2 * step)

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

    def check_classes(self, response: str, classes: Sequence[Any]) -> None:
        """Refuse a number of classes that the family cannot describe."""

    def proba(self, eta: np.ndarray, given: Given, first: int = 0) -> np.ndarray:
        """(classes, draws, rows), from the class `first` on."""
        return np.exp(np.moveaxis(self.log_proba(eta, given), -1, 0)[first:])

    def average_proba(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """(rows, classes), over the draws. It may underflow, and may overwrite `eta`."""
        return self.proba(eta, given).mean(axis=1).T

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        raise NotImplementedError("classes are described by `log_proba`")

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.log_proba(eta, given)[:, np.arange(len(y)), y]

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.zeros(len(y))

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return np.zeros(len(y), dtype=bool), "classes"


def is_shipped(kind: type[Family]) -> bool:
    return kind.__module__.startswith("bayeslin.")


def weighted_sum(by_row: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    each = np.ones(by_row.shape[-1]) if weights is None else weights
    return by_row @ each


def not_counts(y: np.ndarray) -> np.ndarray:
    return (y < 0) | (y != np.floor(y))
