"""A continuous response that may also be exactly 0, or exactly 1."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayeslin.data.moments import Statistics
from bayeslin.families.abilities import Absorbs, Atoms, DeclaresMean, LearnsFromRows, Separable
from bayeslin.families.base import Family, Given
from bayeslin.families.custom import declare_custom
from bayeslin.families.derivatives import Derivatives, Differentiable, differentiate, pairs
from bayeslin.families.parameters import Parameter
from bayeslin.families.tails import Tails

ZERO, BETWEEN, ONE = PLACES = 0, 1, 2  # where a response falls
_SPARE = 0.5  # stands in for an atom, where `between` has no density


class PointMasses(Differentiable, Tails, Atoms, Separable, LearnsFromRows, DeclaresMean, Absorbs):
    """Off its `atoms` it is distributed as `between`, whose one parameter comes first."""

    between: ClassVar[Family]
    absorbs = frozenset({"zeros"})

    @abstractmethod
    def _log_shares(self, eta: Any, given: Given, xp: Any = np) -> tuple[Any, Any, Any]:
        """The log probability of each of `PLACES`. `xp` is NumPy or PyTensor."""

    @abstractmethod
    def _share_derivatives(
        self, place: Any, eta: np.ndarray, given: Given, names: list[str]
    ) -> Derivatives:
        """Of the log probability of each row's place, in eta and the named parameters."""

    @abstractmethod
    def _declare_mean_between(self, eta: Any, given: Given) -> Any: ...

    @property
    def _ceiling(self) -> float:
        return 1.0 if 1 in self.atoms else np.inf

    def _places(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each response's place, and a value that `between` can take in its stead."""
        place = 1 * (y > 0) + (y >= self._ceiling)
        return place, np.where(place == BETWEEN, y, _SPARE)

    def _shares(self, eta: np.ndarray, given: Given) -> list[np.ndarray]:
        return [np.exp(each) for each in self._log_shares(eta, given)]

    # The declaration

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        own = {each.name: given[each.name] for each in self.parameters(1.0)}
        return declare_custom(self, self._declare_density, eta, own)

    def _declare_density(self, y: Any, eta: Any, given: Given) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        zero, between, one = self._log_shares(eta, given, pt)
        distribution, arguments = self.between.declare(eta, given)
        inside = (y > 0) & (y < self._ceiling)
        between += pm.logp(distribution.dist(**arguments), pt.switch(inside, y, _SPARE))
        on_atom = pt.switch(pt.eq(y, 0), zero, pt.switch(pt.eq(y, 1), one, -np.inf))
        return pt.switch(inside, between, on_atom)

    def declare_mean(self, eta: Any, given: Given) -> Any:
        import pytensor.tensor as pt

        _, between, one = self._log_shares(eta, given, pt)
        return pt.exp(one) + pt.exp(between) * self._declare_mean_between(eta, given)

    def declare_tail(self, y: Any, eta: Any, given: Given, above: bool) -> Any:
        import pytensor.tensor as pt

        inside, is_all = self._cuts(y, above)
        part = Tails.of(self.between).declare_tail(pt.switch(inside, y, _SPARE), eta, given, above)
        return self._tail(y, pt.switch(inside, part, 0), inside | is_all, eta, given, above, pt)

    # The rows

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        place, inside = self._places(y)
        return np.where(place == BETWEEN, self.between.working_response(inside, given), np.nan)

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        could_be = self._places(y)[0] == BETWEEN
        if "upper" in given:  # a censored row comes as its lower bound
            could_be |= y < given["upper"].clip(max=self._ceiling)
        return {"between_count": np.asarray(weights @ could_be)}

    def why_undetermined(self, statistics: Statistics) -> Mapping[str, str]:
        why = (
            f"Every response is exactly {' or '.join(f'{each:g}' for each in self.atoms)}, so "
            "nothing shows how other values are spread. For two outcomes use LogisticRegression."
        )
        return {} if statistics["between_count"] else {self.parameters(1.0)[0].name: why}

    # The likelihood

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        (place, inside), (zero, between, one) = self._places(y), self._log_shares(eta, given)
        density = self.between.log_density(inside, eta, given) + between
        return np.where(place == BETWEEN, density, np.where(place == ZERO, zero, one))

    def _own(self, parameters: Sequence[Parameter]) -> list[Parameter]:
        """Those that belong to `between`."""
        return [each for each in parameters if each.name not in ("zero", "one")]

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        (place, inside), names = self._places(y), [each.name for each in parameters]
        between = differentiate(self.between, inside, eta, given, self._own(parameters))
        between = _padded(between.where(place == BETWEEN), 1 + len(names))
        return between + self._share_derivatives(place, eta, given, names)

    def _cuts(self, y: Any, above: bool) -> tuple[Any, Any]:
        """Where a tail takes part of `between`, and where all of it. No float lies between 1 and
        the one before, so `between` ends there."""
        is_under, is_over = y <= 0, y >= np.nextafter(self._ceiling, 0)
        return ~(is_under | is_over), is_under if above else is_over

    def _tail(
        self, y: Any, part: Any, has_part: Any, eta: Any, given: Given, above: bool, xp: Any
    ) -> Any:
        """From the log of the part of `between` that lies in the tail."""
        zero, between, one = self._log_shares(eta, given, xp)
        atom, rest = one if above else zero, between + part
        both = rest if above and 1 not in self.atoms else xp.logaddexp(atom, rest)
        whole, none = (0.0, -np.inf) if above else (-np.inf, 0.0)
        tail = xp.where(has_part, both, atom)
        return xp.where(y < 0, whole, xp.where(y >= self._ceiling, none, tail))

    def _part(self, y: np.ndarray, tail: np.ndarray, above: bool) -> np.ndarray:
        """From `between`'s log tail at the value that stands for y."""
        inside, is_all = self._cuts(y, above)
        return np.where(inside, tail, np.where(is_all, 0, -np.inf))

    def log_tail(self, y: np.ndarray, eta: np.ndarray, given: Given, above: bool) -> np.ndarray:
        within = np.where(self._cuts(y, above)[0], y, _SPARE)
        part = self._part(y, Tails.of(self.between).log_tail(within, eta, given, above), above)
        tail = self._tail(y, part, True, eta, given, above, np)
        return np.minimum(tail, 0)

    def tail_derivatives(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        above: bool,
        parameters: Sequence[Parameter],
    ) -> Derivatives:
        inside, names = self._cuts(y, above)[0], [each.name for each in parameters]
        log_part, part = Tails.of(self.between).tail_and_derivatives(
            np.where(inside, y, _SPARE), eta, given, above, self._own(parameters)
        )
        log_part = self._part(y, log_part, above)
        tail = np.minimum(self._tail(y, log_part, True, eta, given, above, np), 0)
        rest = _padded(part.where(inside & np.isfinite(log_part)), 1 + len(names))
        rest += self._share_derivatives(BETWEEN, eta, given, names)
        atom = self._share_derivatives(ONE if above else ZERO, eta, given, names)
        log_rest = self._log_shares(eta, given)[BETWEEN] + log_part
        with np.errstate(invalid="ignore", over="ignore"):
            found = atom + (rest - atom).in_sum(np.exp(log_rest - tail))
        return replace(found.where((y >= 0) & (y < self._ceiling)), value=tail)

    # The response

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return _Frozen(self, eta, given)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        _, between, one = self._shares(eta, given)
        return one + between * self.between.mean(eta, given)

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        (zero, between, one), mean = self._shares(eta, given), self.mean(eta, given)
        inside = self.between.variance(eta, given) + (self.between.mean(eta, given) - mean) ** 2
        return zero * mean**2 + between * inside + one * (1 - mean) ** 2

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        (zero, _, one), share = self._shares(eta, given), rng.random(eta.shape)
        inside = self.between.simulate(eta, given, rng)
        return np.where(share < zero, 0.0, np.where(share < 1 - one, inside, 1.0))

    def quantile(self, share: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        zero, between, one = self._shares(eta, given)
        with np.errstate(divide="ignore", invalid="ignore"):
            inside = self.between.distribution(eta, given).ppf(
                np.clip((share - zero) / between, 0, 1)
            )
        return np.where(share <= zero, 0.0, np.where(share > 1 - one, 1.0, inside))


def _padded(known: Derivatives, count: int) -> Derivatives:
    """With further coordinates, on which the quantity does not depend."""

    def filled(found: list[Any], size: int) -> list[Any]:
        return found + [0] * (size - len(found))

    return Derivatives(
        filled(known.slopes, count), lambda: filled(known.curvatures(), len(pairs(count)))
    )


@dataclass(frozen=True)
class _Frozen:
    """Like a frozen SciPy distribution. At an atom, its density is the probability."""

    family: PointMasses
    eta: np.ndarray
    given: Given

    @property
    def dist(self) -> Any:
        return self.family.between.distribution(self.eta, self.given).dist

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.family.log_density(np.asarray(y), self.eta, self.given)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.family.log_tail(np.asarray(y), self.eta, self.given, above=True))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.family.log_tail(np.asarray(y), self.eta, self.given, above=False))

    def ppf(self, share: np.ndarray) -> np.ndarray:
        return self.family.quantile(np.asarray(share), self.eta, self.given)

    def mean(self) -> np.ndarray:
        return self.family.mean(self.eta, self.given)

    def var(self) -> np.ndarray:
        return self.family.variance(self.eta, self.given)
