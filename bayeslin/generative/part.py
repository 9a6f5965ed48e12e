"""A generative model is a product of parts, each with parameters and priors of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from bayeslin.data.moments import Statistics
from bayeslin.posterior import Params
from bayeslin.priors import Prior, log_density_function


@dataclass(frozen=True)
class Setting:
    """What every part of one fit knows."""

    classes: Sequence[Any]
    columns: Sequence[str]
    levels: Mapping[int, Sequence[Any]]
    statistics: Statistics
    flat: bool  # what the user left out is flat, not weak
    asked: Collection[str]  # the keys of the user's own priors
    given: Mapping[str, Prior]  # those priors, and any that a saved fit has settled
    column_keys: Mapping[int, str]  # the key in `given` of each column that has its own

    def columns_by_key(self, positions: np.ndarray, general: str) -> dict[str, list[int]]:
        """Which of these columns each prior covers. `general` covers those that have none."""
        members: dict[str, list[int]] = {}
        for column, position in enumerate(positions.tolist()):
            members.setdefault(self.column_keys.get(position, general), []).append(column)
        return members


class Part(ABC):
    """One factor of p(x, y). The members mean what they do in `GenerativeModel`."""

    # Whether the posterior has a closed form. If not, `draws` is that of weak stand-in priors.
    conjugate: bool
    dims: Mapping[str, tuple[str, ...]]
    coords: Mapping[str, Sequence[Any]]
    priors: Mapping[str, Prior]

    @abstractmethod
    def check(self, method: str) -> None: ...

    @abstractmethod
    def mode(self) -> tuple[Params, Params]:
        """The values and their standard errors."""

    @abstractmethod
    def intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        """(2, labels): around a mode with these standard errors, and inside each one's range."""

    @abstractmethod
    def draws(self, count: int, rng: np.random.Generator) -> Params: ...

    @abstractmethod
    def mean(self) -> Params: ...

    @abstractmethod
    def marginals(self, tails: tuple[float, float]) -> np.ndarray: ...

    @abstractmethod
    def labels(self) -> list[str]: ...

    @abstractmethod
    def tabulate(self, params: Params) -> np.ndarray: ...

    @abstractmethod
    def log_prior(self, params: Params) -> np.ndarray: ...

    @abstractmethod
    def prior_influence(self) -> np.ndarray: ...

    @property
    def parameter_count(self) -> int:
        return len(self.labels())

    def attributes(self, point: Params) -> Mapping[str, Any]:
        return {f"{name}_": point[name][0] for name in self.dims}


class OneParameter(Part):
    """A part whose one parameter has an axis for the classes, and perhaps one for the columns."""

    name: str
    setting: Setting

    def set_axes(self, **labels: Sequence[str]) -> None:
        """The classes, and then these."""
        self.coords = {"class": list(self.setting.classes), **labels}
        self.dims = {self.name: tuple(self.coords)}

    def labels(self) -> list[str]:
        axes = (map(str, self.coords[dim]) for dim in self.dims[self.name])
        return [f"{self.name}[{', '.join(each)}]" for each in product(*axes)]

    def tabulate(self, params: Params) -> np.ndarray:
        return by_draw(params[self.name])


class Features(Part):
    """The distribution of some columns given the class. Each `X` holds those columns alone."""

    distribution: str  # its name in the model's notation
    by_column = True  # each column has that distribution on its own

    def __init__(self, setting: Setting, positions: np.ndarray) -> None:
        self.setting = setting
        self.positions = positions
        self.names = [setting.columns[position] for position in positions.tolist()]
        self.memo = Memo()

    @abstractmethod
    def log_density(self, params: Params, X: Any) -> np.ndarray:
        """(draws, rows, classes), with missing values integrated out."""

    @abstractmethod
    def predictive(self, X: Any) -> np.ndarray:
        """(rows, classes), with the parameters integrated out too."""

    @abstractmethod
    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(draws, columns): one row for each draw, from the class that `y` gives it."""

    @abstractmethod
    def linear_form(self, point: Params) -> tuple[np.ndarray, np.ndarray, list[str]] | None:
        """Each class's weights and constant, and the statistics of x that the weights multiply.

        They give `log_density` up to a term that all classes share.
        """


class Memo:
    """Work done for the latest draws, which prediction passes again with each block of rows."""

    def __init__(self) -> None:
        self._entry: tuple[Params, object, Any] | None = None

    def __reduce__(self) -> tuple[type[Memo], tuple[()]]:
        return Memo, ()

    def get[T](self, params: Params, work: Callable[[], T], variant: object = None) -> T:
        entry = self._entry
        if entry is None or entry[0] is not params or entry[1] != variant:
            entry = self._entry = (params, variant, work())
        return entry[2]


def by_draw(values: np.ndarray) -> np.ndarray:
    """(draws, ...) -> (draws, cells), even if there are no cells."""
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def log_prior_of_columns(priors: list[tuple[Prior, list[int]]], values: np.ndarray) -> np.ndarray:
    """(draws,), where each prior is of single numbers, in those columns along the last axis."""
    each = (by_draw(log_density_function(prior)(values[..., at])).sum(1) for prior, at in priors)
    return sum(each, np.zeros(len(values)))


def quoted(name: object) -> str:
    return repr(str(name))
