"""The units that cross-validation leaves out of a partial likelihood: its events.

Each event gives one factor, the chance that its row is the one among those at risk. Given the
past, the factors are uncorrelated, and they are the same however follow-up is split into rows.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeslin.data.design import Design
from bayeslin.data.units import Units


class EventUnits(Units):
    noun, plural = "event", "events"


@dataclass(frozen=True)
class Events(Design):
    """The rows at `places`, each of which is scored `among` all that were at risk with it."""

    among: Design = field(kw_only=True)
    places: np.ndarray = field(kw_only=True)

    @staticmethod
    def of(among: Design, places: np.ndarray | None = None) -> Events:
        places = np.flatnonzero(~among.censored) if places is None else places
        return Events(**vars(among.take_rows(places)), among=among, places=places)

    @cached_property
    def units(self) -> Units:
        return EventUnits(len(self))

    def take_units(self, which: slice | np.ndarray) -> Events:
        weights = None if self.weights is None else self.weights[which]
        return replace(Events.of(self.among, self.places[which]), weights=weights)

    def thinned_to(self, weights: np.ndarray) -> Design:
        """All the rows, with only this much of each event. The rest is censored at its time.

        Dropping the row would tell the earlier risk sets that it was to have an event.
        """
        count, kept = len(self.among), self.among.frequencies.copy()
        kept[self.places] = weights
        every = np.r_[kept, self.frequencies - weights]
        rows = self.among.take_rows(np.r_[np.arange(count), self.places][every > 0])
        upper = np.where(np.flatnonzero(every > 0) < count, rows.extras["upper"], np.inf)
        weighted = None if self.among.weights is None else every[every > 0]
        return replace(rows, weights=weighted, extras={**rows.extras, "upper": upper})
