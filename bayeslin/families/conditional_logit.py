"""Conditional logistic regression: which rows of a matched set are its cases, given how many are.

A set's likelihood is the product of its cases' odds, over the sum of such products for every way
to pick as many rows. With one case in each set, it is also McFadden's model of choices.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from bayeslin.data.design import STRATA
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.data.units import Strata
from bayeslin.errors import DataError, listing
from bayeslin.families.abilities import LearnsFromRows
from bayeslin.families.base import Given
from bayeslin.families.conditional import ConditionalFamily, declare_centred, remembered

_MOST_TILTS = 100
_NEAR = 0.5  # a set's expected count of cases to its true one


class ConditionalLogit(ConditionalFamily, LearnsFromRows):
    name, link, response = "conditional-logit", "logit", "class"
    title = "Conditional logistic regression"

    def __init__(self, classes: int = 2, has_several_cases: bool = True) -> None:
        super().__init__(classes)
        self.has_several_cases = has_several_cases  # without, the declaration needs no loop

    def summarise(self, y: np.ndarray, weights: np.ndarray, given: Given) -> Statistics:
        return {"sets_of_several_cases": np.asarray((_Sets(y, given[STRATA]).cases > 1).sum())}

    def suited_to(self, encoding: Encoding, statistics: Statistics) -> ConditionalLogit:
        return type(self)(self.classes, bool(statistics["sets_of_several_cases"]))

    def declare_log_density(self, y: Any, eta: Any, given: Given) -> Any:
        import pytensor.tensor as pt

        sets = given[STRATA]
        eta, none = declare_centred(eta, sets), pt.zeros(sets.max() + 1)
        if not self.has_several_cases:
            return y * (eta - none[sets].inc(eta.exp())[sets].log())
        cases = none[sets].inc(y)
        return y * (eta - (_declare_log_totals(eta, sets, cases) / cases.clip(1, np.inf))[sets])

    def check_classes(self, response: str, classes: Sequence[Any]) -> None:
        if len(classes) != 2:
            raise DataError(
                f"With strata(), each row is a case or a control, but {response!r} has "
                f"{listing(classes)}. For choices, give each alternative a row, and mark the one "
                "that was chosen."
            )

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        return np.zeros(len(y), dtype=bool), "classes"

    def check(self, y: np.ndarray, given: Given) -> None:
        sets = _Sets(y, given[STRATA])
        if not ((sets.cases > 0) & (sets.cases < sets.sizes)).any():
            raise DataError(
                "No stratum holds both a case and a control, so there is nothing to compare. "
                "Check which column strata() names."
            )

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return 2.0 * y - 1

    def _picks(self, y: np.ndarray, eta: np.ndarray, given: Given) -> _OneCase | _AnyCases:
        sets = remembered(given, "sets", lambda: _Sets(y, given[STRATA]))
        return (_OneCase if sets.cases.max(initial=0) <= 1 else _AnyCases)(sets, eta)

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        picks = self._picks(y, eta, given)
        return y * (eta - picks.sets.spread(picks.log_totals / picks.sets.cases.clip(1)))

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return y - self._picks(y, eta, given).chances

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        chances = self._picks(y, eta, given).chances
        return chances * (1 - chances)

    def curvature_times(
        self, y: np.ndarray, eta: np.ndarray, given: Given, vectors: np.ndarray
    ) -> np.ndarray:
        return self._picks(y, eta, given).covariance_times(vectors)


def _declare_log_totals(eta: Any, sets: Any, cases: Any) -> Any:
    """Each set's denominator, by picking one more case at a time."""
    import pytensor
    import pytensor.tensor as pt

    order = sets.argsort()
    places = pt.arange(sets.shape[0]) - pt.searchsorted(sets[order], sets[order])
    odds = pt.zeros((cases.shape[0], places.max() + 1))[sets[order], places].set(eta[order].exp())

    def pick_another(count: Any, before: Any, odds: Any, cases: Any) -> tuple[Any, Any]:
        """`before` sums over the ways to pick `count` of the rows before each, rescaled."""
        ways = (odds * before).cumsum(axis=1)
        growth = pt.switch(count < cases, ways[:, -1], 1)
        moved = pt.zeros_like(ways)[:, 1:].set(ways[:, :-1] / growth[:, None])
        return moved * (count + 1 < cases)[:, None], growth.log()

    counts, start = pt.arange(cases.max()), [pt.ones_like(odds), None]
    _, logs = pytensor.scan(pick_another, counts, start, [odds, cases], return_updates=False)
    return logs.sum(axis=0)


class _Sets(Strata):
    def __init__(self, y: np.ndarray, codes: np.ndarray) -> None:
        super().__init__(codes)
        self.cases = self.sum(y.astype(float))


class _OneCase:
    """Or none. `chances` are of being a case, and `log_totals` are the sets' denominators."""

    def __init__(self, sets: _Sets, eta: np.ndarray) -> None:
        self.sets, self.eta, self.log_totals = sets, eta, sets.log_sum_exp(eta)

    @cached_property
    def chances(self) -> np.ndarray:
        spread = self.sets.spread
        return spread(self.sets.cases) * np.exp(self.eta - spread(self.log_totals))

    def covariance_times(self, vectors: np.ndarray) -> np.ndarray:
        return self.chances * (vectors - self.sets.spread(self.sets.sum(self.chances * vectors)))


class _AnyCases:
    """The same, for any numbers of cases.

    Were the rows independent, the count of cases would have the generating function
    Π(1 - p + pz). Its mean over roots of unity picks out the chance of the true count. With the
    odds tilted to make that count likely, a few roots give it to full precision in any size of set.
    """

    def __init__(self, sets: _Sets, eta: np.ndarray) -> None:
        self.sets, tilt = sets, _tilt(sets, eta)
        logits = eta + sets.spread(tilt)
        self.p = expit(logits)
        # Counts that are a whole turn from the true one must be impossible, or nearly.
        fewer = np.minimum(sets.cases, sets.sizes - sets.cases)
        enough = np.minimum(sets.sizes - fewer, 16 + 9 * np.sqrt(fewer))
        self.roots = int(enough.max()) + 1 | 1
        self.of_count = sum(term.real for term, _, _ in self._terms())
        of_none = sets.sum(np.logaddexp(0, logits))
        self.log_totals = np.log(self.of_count) + of_none - sets.cases * tilt

    def _terms(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Of the mean, by set; then each row's factor, and the part of that which holds z."""
        for turn in range(self.roots // 2 + 1):  # the other roots give their conjugates
            z = np.exp(2j * np.pi * turn / self.roots)
            factors = 1 - self.p + (with_z := self.p * z)
            scale = (2 if turn else 1) / self.roots * z**-self.sets.cases
            yield scale * self.sets.reduce(np.multiply, factors), factors, with_z

    def _mixture(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """By row: complex weights, and the chances that they average."""
        for term, factors, with_z in self._terms():
            yield self.sets.spread(term / self.of_count), with_z / factors

    @cached_property
    def chances(self) -> np.ndarray:
        return np.clip(sum((weight * each).real for weight, each in self._mixture()), 0, 1)

    def covariance_times(self, vectors: np.ndarray) -> np.ndarray:
        def within(values: np.ndarray) -> np.ndarray:
            return self.sets.spread(self.sets.sum(values * vectors))

        products = (w * each * ((1 - each) * vectors + within(each)) for w, each in self._mixture())
        return sum(each.real for each in products) - self.chances * within(self.chances)


def _tilt(sets: _Sets, eta: np.ndarray) -> np.ndarray:
    """What to add to each set's eta for it to expect about as many cases as it has."""
    wanted = sets.cases.clip(_NEAR / 2, sets.sizes - _NEAR / 2)
    level = np.log(wanted / (sets.sizes - wanted))
    low, high = (level - sets.reduce(end, eta) for end in (np.maximum, np.minimum))
    tilt = level - sets.sum(eta) / sets.sizes
    for _ in range(_MOST_TILTS):
        p = expit(eta + sets.spread(tilt))
        if not (is_far := np.abs(excess := sets.sum(p) - sets.cases) > _NEAR).any():
            break
        low, high = np.where(excess < 0, tilt, low), np.where(excess > 0, tilt, high)
        newton = tilt - (excess + sets.cases - wanted) / (sets.sum(p * (1 - p)) + 1e-9)
        step = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        tilt = np.where(is_far, step, tilt)
    return tilt
