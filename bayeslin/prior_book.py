"""Which of the user's priors applies to each parameter."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bayeslin.data.encoding import Encoding
from bayeslin.model import Settled
from bayeslin.priors import FLAT, Prior, PriorChoice, check_scalar_prior, cut_to, given_priors


class PriorBook:
    """`prior=`, which notes the keys that it is asked about, so that any other can be refused."""

    def __init__(self, choice: PriorChoice, settled: Settled) -> None:
        self.choice = choice
        self.settled: dict[str, Any] = dict(settled)
        self.given: Mapping[str, Prior] = {} if isinstance(choice, str) else choice
        self.is_improper = choice in ("flat", "jeffreys")
        self.asked: dict[str, None] = {}

    def key_among(self, keys: Sequence[str]) -> str | None:
        """The first of `keys` that the user gave."""
        self.asked.update(dict.fromkeys(reversed(keys)))
        return next((key for key in keys if key in self.given), None)

    def scalar(self, keys: Sequence[str], weak: Prior, support: str = "positive") -> Prior:
        """The prior of one number: the user's under the first of `keys`, or else the preset's."""
        if (key := self.key_among(keys)) is None:
            prior = FLAT if self.is_improper else self.settle(keys[0], lambda: weak)
        else:
            check_scalar_prior(key, prior := self.given[key])
        return cut_to(support, prior, key or keys[0])

    def settle[T](self, name: str, derive: Callable[[], T]) -> T:
        """A default prior, or an array that shapes one. It is derived only if it is not known."""
        if name not in self.settled:
            self.settled[name] = derive()
        return self.settled[name]

    def refuse_unknown_keys(self) -> None:
        given_priors(self.choice, self.asked)


def slope_keys(encoding: Encoding, names: Sequence[str]) -> list[tuple[str, ...]]:
    """For each column, the keys of `prior=` that reach it, from strongest to weakest."""
    keys: list[tuple[str, ...]] = [(name, "coef") for name in names]
    for term, positions in encoding.terms.items():
        for position in positions:
            if term != encoding.columns[position]:
                keys[position] = (names[position], term, "coef")
    return keys
