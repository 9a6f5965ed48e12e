"""A family's parameters besides the coefficients."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from bayeslin.data.design import PRECISION
from bayeslin.data.moments import Statistics
from bayeslin.errors import OptionError, PriorError, require_choice
from bayeslin.posterior import Params, count_draws
from bayeslin.prior_book import PriorBook
from bayeslin.priors import SUPPORTS, Prior, is_flat, log_density_function, range_of
from bayeslin.protocols import difference_gradient

type Density = Callable[[np.ndarray], np.ndarray]

NOISE = "sigma"  # a parameter of this name is the spread of the response on the scale of eta


def with_precision(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """With each row's own noise under precision weights. It serves arrays and graphs."""
    if PRECISION not in given:
        return given
    return {**given, NOISE: given[NOISE] / given[PRECISION] ** 0.5}


@dataclass(frozen=True)
class Parameter:
    """A number that a `Family` has besides its coefficients.

    Parameters
    ----------
    name
        Its name in summaries, in `idata_` and as a key of `prior=`.
    weak
        Its default prior.
    start
        Where optimisers start. None is the residual sd of a least-squares fit if it is positive,
        0 if it is real, and 0.5 if it is between 0 and 1.
    flat_is_proper
        False if the likelihood levels off as it grows, so that a flat prior cannot be sampled.
    support
        "positive", "real", or "unit" for between 0 and 1. Priors are cut to it. A formula for the
        parameter gives its log, its value or its log odds.
    shapes_mean
        True if the expected response depends on it, so that an MLE's intervals must count it.
    can_vanish
        True if it leaves a simpler family at 0, where the likelihood levels off.
    edge_meaning
        Whole sentences on what an estimate at the edge of its range means. The last is the remedy.

    Examples
    --------
    >>> import bayeslin as bl
    >>> bl.Parameter("shape", weak=bl.Prior("Exponential", lam=1), start=1.0).name
    'shape'
    """

    name: str
    weak: Prior
    start: float | None = None
    flat_is_proper: bool = True
    support: str = field(default="positive", kw_only=True)
    shapes_mean: bool = field(default=False, kw_only=True, repr=False)
    can_vanish: bool = field(default=False, kw_only=True, repr=False)
    edge_meaning: str = field(default="", kw_only=True, repr=False)
    # It has no formula, so `constrain` need not be its link.
    _is_constant: bool = field(default=False, init=False, repr=False, compare=False)

    size: ClassVar[int] = 1
    dim: ClassVar[str | None] = None
    # It lies on the scale of eta and takes the intercept's place, so centring shifts it.
    is_level: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_choice("support", self.support, ["positive"] if self.name == NOISE else SUPPORTS)
        lower, upper = SUPPORTS[self.support]
        if self.start is not None and not lower < self.start < upper:
            raise OptionError(
                f"Parameter {self.name!r} has start={self.start!r}, which support={self.support!r} "
                f"does not allow. Start between {lower:g} and {upper:g}, or change support."
            )

    @property
    def unit(self) -> float:
        """A sizeable step on the scale of its link. A real one's is its weak prior's scale."""
        if self.support != "real":
            return 1.0
        lower, upper = range_of(self.weak)
        scales = [self.weak.parameters.get(name) for name in ("sigma", "b", "s", "beta")]
        sizes = (each for each in [*scales, (upper - lower) / 4] if isinstance(each, int | float))
        return next(filter(np.isfinite, sizes), 1.0)

    def as_constant(self) -> Self:
        constant = replace(self)
        object.__setattr__(constant, "_is_constant", True)
        return constant

    def first_guess(self, statistics: Statistics, residual_sd: float) -> np.ndarray:
        usual = {"positive": residual_sd, "real": 0.0, "unit": 0.5}[self.support]
        return self.unconstrain(np.array([usual if self.start is None else self.start], float))

    def constrain(self, free: np.ndarray) -> np.ndarray:
        """(draws, size) -> (draws, size). It is also the inverse link of a formula for it."""
        if self.support != "real":
            return np.exp(free) if self.support == "positive" else expit(free)
        # Engines take a constant's coordinate to be like a log, in which no estimate is far away.
        return (self.start or 0) + self.unit * np.sinh(free) if self._is_constant else free

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        if self.support != "real":
            return np.log(values) if self.support == "positive" else logit(values)
        return np.arcsinh((values - (self.start or 0)) / self.unit) if self._is_constant else values

    def log_jacobian(self, free: np.ndarray) -> np.ndarray:
        """Of a constant's `constrain`."""
        free = free[:, 0]
        if self.support != "real":
            return free if self.support == "positive" else log_expit(free) + log_expit(-free)
        return np.logaddexp(free, -free) + np.log(self.unit / 2)

    def prior_slope(self, free: np.ndarray, density: Density, jacobian: bool) -> np.ndarray:
        """In a constant's `free` values, where `density` is that of each constrained one."""

        def log_prior(at: np.ndarray) -> np.ndarray:
            return density(self.constrain(at)).sum(axis=1) + jacobian * self.log_jacobian(at)

        return difference_gradient(log_prior, free, 0, together=True)

    def coords(self, classes: Sequence[Any]) -> list[str]:
        """The labels along `dim`."""
        return []

    def check_prior(self, prior: Prior) -> None:
        """Refuse a prior that `constrain` would not obey."""
        if prior.distribution == "Reciprocal" and self.support != "positive":
            raise PriorError(
                f"Reciprocal is a prior for a scale, which {self.name!r} is not. Use one such as "
                f"{'Beta' if self.support == 'unit' else 'Normal'}."
            )

    def moved(self, estimate: np.ndarray, move: np.ndarray) -> np.ndarray:
        """Under a normal around the MLE. It stays put, unless predictions need it to move."""
        if not self.shapes_mean:
            return estimate + 0 * np.nan_to_num(move)
        free = self.unconstrain(estimate[:, None])
        step = np.nan_to_num(move) / np.exp(self.log_jacobian(free))
        # At the edge of its range the standard error on this scale is huge, and means nothing.
        return self.constrain(free + np.clip(step, -5, 5)[:, None])[:, 0]


class Constants:
    """The family's parameters that have no predictor, and so are the same for every row."""

    def __init__(
        self, parameters: Sequence[Parameter], classes: Sequence[Any], book: PriorBook
    ) -> None:
        self.parameters = parameters = [each.as_constant() for each in parameters]
        self.priors = {p.name: book.scalar([p.name], p.weak, p.support) for p in parameters}
        if book.choice == "jeffreys":
            self.priors = dict.fromkeys(self.priors, Prior("Reciprocal"))
        for each in parameters:
            each.check_prior(self.priors[each.name])
        self.level = next((each for each in parameters if each.is_level), None)
        ends = np.cumsum([0, *(each.size for each in parameters)]).tolist()
        self._spans, self.free_size = [slice(*pair) for pair in pairwise(ends)], ends[-1]
        self.dims = {each.name: (each.dim,) if each.dim else () for each in parameters}
        self.coords = {each.dim: each.coords(classes) for each in parameters if each.dim}

    @property
    def level_is_flat(self) -> bool:
        return self.level is not None and is_flat(self.priors[self.level.name])

    def constrain(self, free: np.ndarray) -> dict[str, np.ndarray]:
        """As the family takes them: each (draws, size), for centred predictors."""
        pairs = zip(self.parameters, self._spans, strict=True)
        return {each.name: each.constrain(free[:, at]) for each, at in pairs}

    def log_jacobian(self, free: np.ndarray) -> np.ndarray:
        pairs = zip(self.parameters, self._spans, strict=True)
        return sum((each.log_jacobian(free[:, at]) for each, at in pairs), np.zeros(len(free)))

    def prior_slope(
        self, free: np.ndarray, densities: Mapping[str, Density], jacobian: bool
    ) -> np.ndarray:
        pairs = zip(self.parameters, self._spans, strict=True)
        slopes = (p.prior_slope(free[:, at], densities[p.name], jacobian) for p, at in pairs)
        return np.hstack([free[:, :0], *slopes])

    def given(self, params: Params) -> dict[str, np.ndarray]:
        return {each.name: params[each.name].reshape(-1, each.size) for each in self.parameters}

    def shifted(self, values: Mapping[str, Any], shift: Any) -> dict[str, Any]:
        """With `shift`, which is (draws, 1) or a scalar graph, added to any level."""
        name = self.level and self.level.name
        return {key: value + shift if key == name else value for key, value in values.items()}

    def report(self, given: Params) -> dict[str, np.ndarray]:
        return {
            name: given[name] if dims else given[name][:, 0] for name, dims in self.dims.items()
        }

    def log_prior(self, given: Params) -> np.ndarray | float:
        densities = (log_density_function(self.priors[name])(given[name]) for name in self.priors)
        return sum(density.sum(axis=1) for density in densities)

    @property
    def labels(self) -> list[str]:
        by_parameter = (
            [f"{each.dim}[{name}]" for name in self.coords[each.dim]] if each.dim else [each.name]
            for each in self.parameters
        )
        return [label for labels in by_parameter for label in labels]

    @property
    def supports(self) -> list[str]:
        return [each.support for each in self.parameters for _ in range(each.size)]

    def tabulate(self, params: Params) -> np.ndarray:
        return np.hstack([np.zeros((count_draws(params), 0)), *self.given(params).values()])
