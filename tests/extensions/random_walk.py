"""rw(t): a level that takes a normal step from each time to the next.

Importing this file allows the term. `rw(t, ahead=3)` adds three times after the last, to forecast.
"""

import numpy as np

from bayeslin.data.basis import IndexedBasis
from bayeslin.linalg.links import Links
from bayeslin.terms.base import Term


class Times(IndexedBasis):
    name = "rw"

    def learn(self, x, weights, ahead=0):
        times = np.unique(x)
        if len(times) < 3:
            raise ValueError("a walk needs at least 3 distinct times")
        later = times[-1] + np.median(np.diff(times)) * np.arange(1, ahead + 1)
        return {"times": np.r_[times, later]}

    def levels(self, state):
        return state["times"]

    def codes(self, x, state):
        """Between two times, the level stays where it was."""
        times = np.array(state["times"])
        if x.min() < times[0] or x.max() > times[-1]:
            raise ValueError(f"it runs from {times[0]:g} to {times[-1]:g}. Forecast with ahead=")
        return np.searchsorted(times, x, side="right") - 1


class Walk(Term):
    """Its sd is that of a step over the median gap. The intercept is where it starts from."""

    kind = "rw"

    def links(self, scales):
        gaps = np.diff(self.schema.levels)
        variances = np.r_[1, gaps / np.median(gaps)]
        return Links(sds=np.sqrt(variances), parents=[np.arange(self.levels) - 1], weights=[1])
