"""Censoring, as a wrapper around any family of numbers.

A row lies between the extras "lower" and "upper", both included. It is exact where they are equal.
Predictions and simulations are of the response itself, with no censoring. A row with the extra
"entry" is known to have passed that value, so its likelihood and simulations are conditional on it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.data.design import BOUNDS, ENTRY
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.data.quantiles import Quantiles
from bayeslin.errors import Unsupported
from bayeslin.families.abilities import Atoms, LearnsFromRows, QuickTotal, Separable
from bayeslin.families.base import Family, Given
from bayeslin.families.custom import declare_custom
from bayeslin.families.derivatives import Derivatives, Differentiable, differentiate, pairs
from bayeslin.families.lifetimes import Lifetime
from bayeslin.families.parameters import Parameter
from bayeslin.families.tails import Tails, log_of

KINDS = "exact", "right-censored", "left-censored", "interval-censored"
_LAST_DIGIT = np.float64(2**-53)  # of a number just under 1
_NEARLY_ALL = -1e-3  # as a log
_SHARES = np.linspace(0.01, 0.99, 50)[:, None]


class Censored(Differentiable, LearnsFromRows, Separable, Atoms, QuickTotal):
    def __init__(self, inner: Family, uncensored_share: float = 1.0) -> None:
        super().__init__()
        self.inner, self.uncensored_share = inner, uncensored_share
        vars(self).update(name=inner.name, link=inner.link, takes_trials=inner.takes_trials)
        self.why_rows_are_ignored = Separable.of(inner).why_rows_are_ignored
        self._tails, self.atoms = Tails.of(inner), Atoms.of(inner).atoms
        self._own = {each.name: each for each in inner.parameters(1.0)}
        self._typical = given = dict.fromkeys(inner.extras, np.ones(1)) | {
            name: each.constrain(each.first_guess({}, 1.0)[None])
            for name, each in self._own.items()
        }
        with np.errstate(all="ignore"):
            self.is_count = hasattr(inner.distribution(np.ones((1, 1)), given).dist, "logpmf")
        self.is_positive = bool(inner.invalid(-np.ones(1), given)[0].all())

    @property
    def title(self) -> str:
        return self.inner.title + " with censoring" * (not isinstance(self.inner, Lifetime))

    @property
    def ratio_name(self) -> str:
        return self.inner.ratio_name

    @property
    def extras(self) -> tuple[str, ...]:
        return *self.inner.extras, *BOUNDS, ENTRY

    @property
    def typical_extras(self) -> Mapping[str, float]:
        return LearnsFromRows.of(self.inner).typical_extras

    def parameters(self, scale: float) -> Sequence[Parameter]:
        # Each moves the chance of passing a bound, so a point estimate's uncertainty must count it.
        return [replace(each, shapes_mean=True) for each in self.inner.parameters(scale)]

    # The bounds

    def just_under(self, lower: Any) -> Any:
        """So that the tail above it includes any probability of the bound itself."""
        for atom in self.atoms:
            lower = lower - _LAST_DIGIT * ((lower >= atom) & (lower <= atom))
        return lower - int(self.is_count)

    def ends(self, given: Given, xp: Any = np) -> tuple[Any, Any, list[Any]]:
        """A censored row lies in (after, upper]. Also which rows are of each of `KINDS`."""
        lower, upper = given["lower"], given["upper"]
        after, exact = self.just_under(lower), lower >= upper
        open_above, open_below = xp.isinf(upper), xp.isinf(lower)
        if self.is_positive:
            open_below = open_below | (~open_above & ~exact & (lower <= 0))
        return after, upper, [exact, open_above, open_below, ~(exact | open_above | open_below)]

    def _enters_late(self, entry: Any) -> Any:
        """Which rows' entries rule out some responses."""
        if not self.is_positive:
            return entry > -np.inf
        return entry >= 0 if self.is_count else entry > 0

    def _at_entry(self, eta: np.ndarray, given: Given) -> tuple[np.ndarray, tuple[Any, Any, Given]]:
        """Those rows' positions, and the arguments of their tails."""
        at = np.flatnonzero(self._enters_late(given[ENTRY]))
        return at, (given[ENTRY][at], eta.take(at, axis=1).astype(float), self._among(given, at))

    def _inside(self, y: np.ndarray, given: Given) -> np.ndarray:
        """A value that the row could have."""
        closed = np.isfinite(given["lower"]) & np.isfinite(given["upper"])
        middle = y + np.where(closed, given["upper"] - y, 0) / 2
        return np.where(middle == y, y, np.floor(middle)) if self.is_count else middle

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        wrong, wanted = self.inner.invalid(self._inside(y, given), given)
        for bound in given["lower"], given["upper"]:
            # A range may end at 0 or 1 without including it.
            judged = np.isfinite(bound) & ~np.isin(bound, (0, 1))
            wrong = wrong | (judged & self.inner.invalid(np.where(judged, bound, y), given)[0])
        return wrong, wanted

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        return self.inner.working_response(self._inside(y, given), given)

    def weak_units(self, mean: float, sd: float) -> tuple[float, float]:
        # Rows that pile up at a bound hide how far the response spreads.
        return self.inner.weak_units(mean, sd / self.uncensored_share)

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        of_inner = LearnsFromRows.of(self.inner).summarise
        # A row that might be 0 counts as one that is.
        found = dict(of_inner(np.maximum(given["lower"], 0), weights, given))
        if isinstance(self.inner, Lifetime):  # whose knots lie among the events
            ended = np.isfinite(given["upper"])
            found = dict(of_inner(self._inside(y, given)[ended], weights[ended], {}))
            exact = given["lower"] == given["upper"]
            found["exact_times"] = Quantiles.of(y[exact], weights[exact])
            last = np.where(np.isinf(given["upper"]), y, given["upper"])
            found["follow_up"] = Quantiles.of(last, weights)
        kinds = zip(KINDS, self.ends(given)[2], strict=True)
        return found | {kind: np.asarray(weights @ rows) for kind, rows in kinds}

    def suited_to(self, encoding: Encoding, statistics: Statistics) -> Censored:
        closed = float(statistics["exact"] + statistics["interval-censored"])
        share = closed / float(statistics["count"]) if closed else 1.0
        return Censored(LearnsFromRows.of(self.inner).suited_to(encoding, statistics), share)

    def why_undetermined(self, statistics: Statistics) -> Mapping[str, str]:
        present = [kind for kind in KINDS if statistics[kind]]
        if present not in (["right-censored"], ["left-censored"]):
            return LearnsFromRows.of(self.inner).why_undetermined(statistics)
        why = (
            f"Every row is {present[0]}, so the data bound the response on one side only and "
            "cannot estimate its distribution. Check which rows the formula's response censors."
        )
        return dict.fromkeys(list(self._own)[:1], why)

    def inequalities(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        """Each bound holds eta back from its own side, where an exact response there would."""
        # The response falls with eta in some families, such as proportional hazards.
        quantiles = self.inner.distribution(np.array([[0.5, 1.5]]), self._typical).ppf(_SHARES)
        rises, found = np.sign(np.diff(quantiles).sum()), []
        for bound, side in (given["lower"], rises), (given["upper"], -rises):
            ends = np.where(np.isfinite(bound), bound, y)
            at = np.flatnonzero(np.isfinite(bound) & ~self.inner.invalid(ends, given)[0])
            rows, signs = Separable.of(self.inner).inequalities(bound[at], self._among(given, at))
            found.append(at[rows[signs[:, 0] == side]])
        return np.concatenate(found), np.repeat([rises, -rises], [*map(len, found)])[:, None]

    def escape_in(self, name: str, y: np.ndarray, given: Given) -> np.ndarray | None:
        # A row that might be 0 counts as one that is, unless it might be any count at all.
        least = np.maximum(given["lower"], 0)
        if (escape := Separable.of(self.inner).escape_in(name, least, given)) is None:
            return None
        return np.where((least == 0) & np.isinf(given["upper"]), np.nan, escape)

    # The likelihood

    def _among(self, given: Given, at: np.ndarray) -> Given:
        def is_by_row(name: str) -> bool:
            return name not in self._own or (given[name].shape[-1] > 1 and not self._own[name].dim)

        return {name: each[..., at] if is_by_row(name) else each for name, each in given.items()}

    def _by_kind[T](
        self,
        y: np.ndarray,
        eta: np.ndarray,
        given: Given,
        exact: Callable[..., T],
        tail: Callable[..., T],
        between: Callable[..., T],
    ) -> list[tuple[np.ndarray, T]]:
        """The rows of each kind that occurs, and its rule's result there."""
        after, upper, kinds = self.ends(given)
        rules = _rules(y, after, upper, exact, tail, between)
        eta = eta.astype(float, copy=False)
        return [
            (at, rule(*(end[at] for end in ends), eta.take(at, axis=1), self._among(given, at)))
            for at, (rule, ends) in zip(map(np.flatnonzero, kinds), rules, strict=True)
            if len(at)
        ]

    def _from_below(
        self, high: np.ndarray, after: np.ndarray, upper: np.ndarray, eta: np.ndarray, given: Given
    ) -> tuple[np.ndarray, tuple[Any, Any, Any, Given]]:
        """An interval is one upper tail less another. Where the larger is near 1, as its log `high`
        shows, the lower tails may keep more digits. These are such rows, and their arguments."""
        at = np.flatnonzero((high > _NEARLY_ALL).any(axis=0))
        return at, (upper[at], after[at], eta.take(at, axis=1), self._among(given, at))

    def _between(self, after: Any, upper: Any, eta: np.ndarray, given: Given) -> np.ndarray:
        def side(near: Any, far: Any, eta: Any, given: Given, above: bool) -> tuple[Any, Any]:
            outer, inner = (self._tails.log_tail(end, eta, given, above) for end in (near, far))
            return outer, outer + log_of(_kept(outer, inner))

        high, found = side(after, upper, eta, given, True)
        at, of_those = self._from_below(high, after, upper, eta, given)
        if len(at):
            low, other = side(*of_those, above=False)
            found[:, at] = np.where(high[:, at] < low, found[:, at], other)
        return found

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        parts = self._by_kind(
            y, eta, given, self.inner.log_density, self._tails.log_tail, self._between
        )
        density = _joined(eta, [(at, [values]) for at, values in parts], 1)[0]
        if ENTRY in given:
            late, at_entry = self._at_entry(eta, given)
            density[:, late] -= self._tails.log_tail(*at_entry, above=True)
        return density

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        if ENTRY in given:
            return super().total(y, eta, given, weights)

        def exact(*arguments: Any) -> Any:
            return partial(QuickTotal.of(self.inner).total, *arguments)

        weights, total = np.ones(len(y)) if weights is None else weights, np.zeros(len(eta))
        for at, part in self._by_kind(y, eta, given, exact, self._tails.log_tail, self._between):
            total += part(weights[at]) if callable(part) else part @ weights[at]
        return total

    def derivatives(
        self, y: np.ndarray, eta: np.ndarray, given: Given, parameters: Sequence[Parameter]
    ) -> Derivatives:
        tail: Callable = partial(self._tails.tail_derivatives, parameters=parameters)

        def side(near: Any, far: Any, eta: Any, given: Given, above: bool) -> tuple[Any, Any]:
            (log_outer, outer), (log_inner, inner) = (
                self._tails.tail_and_derivatives(end, eta, given, above, parameters)
                for end in (near, far)
            )
            kept = _kept(log_outer, log_inner)
            return log_outer, outer + (inner - outer).in_sum(1 - 1 / kept).where(kept < 1)

        def between(after: Any, upper: Any, eta: Any, given: Given) -> Derivatives:
            high, found = side(after, upper, eta, given, True)
            at, of_those = self._from_below(high, after, upper, eta, given)
            if not len(at):
                return found
            low, stays = side(*of_those, above=False), np.ones(eta.shape, bool)
            stays[:, at] = high[:, at] < low[0]
            return found.where(stays, _among_zeros(eta, at, low[1], count))

        exact = partial(differentiate, self.inner, parameters=parameters)
        count = 1 + sum(each.size for each in parameters)
        # The way that is not taken may be infinite.
        with np.errstate(all="ignore"):
            parts = self._by_kind(y, eta, given, exact, tail, between)
        if ENTRY not in given:
            return _joined_derivatives(eta, parts, count)
        late, at_entry = self._at_entry(eta, given)
        entries = _among_zeros(eta, late, tail(*at_entry, True), count)
        return _joined_derivatives(eta, parts, count) - entries

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        # pm.Censored has no intervals. The bounds are no arguments, so new rows need none.
        bounds = {name: given[name] for name in (*BOUNDS, ENTRY) if name in given}
        own = {name: value for name, value in given.items() if name not in bounds}
        density = partial(self._declare_density, bounds)
        dtype = "int64" if self.is_count else "float64"
        return declare_custom(self.inner, density, eta, own, dtype=dtype, prefix="Censored")

    def _declare_density(self, bounds: Given, y: Any, eta: Any, given: Given) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        def exact(y: Any, eta: Any, given: Given) -> Any:
            distribution, arguments = self.inner.declare(eta, given)
            return pm.logp(distribution.dist(**arguments), y)

        def tail(end: Any, eta: Any, given: Given, above: bool) -> Any:
            try:
                return self._tails.declare_tail(end, eta, given, above)
            except NotImplementedError:
                raise Unsupported(f"PyMC has no CDF for the {self.name} family") from None

        def between(after: Any, upper: Any, eta: Any, given: Given) -> Any:
            outer = tail(after, eta, given, True)
            return outer + pt.log1mexp(tail(upper, eta, given, True) - outer)

        after, upper, kinds = self.ends(bounds, pt)
        rules = _rules(y, after, upper, exact, tail, between)
        if ENTRY in bounds:
            kinds.append(self._enters_late(bounds[ENTRY]))
            rules.append((lambda end, eta, given: -tail(end, eta, given, True), [bounds[ENTRY]]))
        density = pt.zeros_like(eta)
        for rows, (rule, values) in zip(kinds, rules, strict=True):
            (at,) = rows.nonzero()
            own = {
                name: each
                if name in self._own and self._own[name].dim
                else pt.broadcast_to(each, eta.shape)[at]
                for name, each in given.items()
            }
            density = density[at].inc(rule(*(v[at] for v in values), eta[at], own))
        return density

    # The response itself

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        return self.inner.distribution(eta, given)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.inner.mean(eta, given)

    def variance(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.inner.variance(eta, given)

    def simulate(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        drawn = self.inner.simulate(eta, given, rng)
        if ENTRY in given:
            late, (entry, eta, given) = self._at_entry(eta, given)
            beyond = np.exp(self._tails.log_tail(entry, eta, given, above=True))
            share = np.minimum(1 - beyond * rng.random(beyond.shape), 1 - 1e-16)
            drawn[:, late] = np.maximum(self.inner.distribution(eta, given).ppf(share), entry)
        return drawn


def _rules(
    y: Any, after: Any, upper: Any, exact: Callable, tail: Callable, between: Callable
) -> list[tuple[Callable, list[Any]]]:
    """For each of `KINDS`: its rule, and the values that it takes before eta."""
    above, below = partial(tail, above=True), partial(tail, above=False)
    return [(exact, [y]), (above, [after]), (below, [upper]), (between, [after, upper])]


def _joined(eta: np.ndarray, parts: list[tuple[np.ndarray, list]], count: int) -> list[np.ndarray]:
    """`count` arrays shaped like eta, from some rows of each at a time."""
    back, joined = np.argsort(np.concatenate([[], *(at for at, _ in parts)]), kind="stable"), []
    for number in range(count):
        side_by_side, start = np.empty(eta.shape), 0
        for at, values in parts:
            side_by_side[:, start : start + len(at)] = values[number]
            start += len(at)
        joined.append(side_by_side.take(back, axis=1))  # much faster than assigning by index
    return joined


def _joined_derivatives(
    eta: np.ndarray, parts: list[tuple[np.ndarray, Derivatives]], count: int
) -> Derivatives:
    """In `count` coordinates."""

    def curvatures() -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            by_part = [(at, each.curvatures()) for at, each in parts]
        return _joined(eta, by_part, len(pairs(count)))

    return Derivatives(_joined(eta, [(at, each.slopes) for at, each in parts], count), curvatures)


def _among_zeros(eta: np.ndarray, at: np.ndarray, known: Derivatives, count: int) -> Derivatives:
    """From those of some rows."""
    zero = Derivatives([0] * count, lambda: [0] * len(pairs(count)))
    others = np.delete(np.arange(eta.shape[1]), at)
    return _joined_derivatives(eta, [(at, known), (others, zero)], count)


def _kept(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The share of a tail that lies outside a smaller one, from their logs."""
    with np.errstate(invalid="ignore"):
        return -np.expm1(np.fmin(inner - outer, 0))


def uncensored(family: Family) -> Family:
    return family.inner if isinstance(family, Censored) else family
