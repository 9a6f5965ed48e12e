"""How much a regression's rows can say, counted alike whether or not they are collapsed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.data.moments import Statistics


@dataclass(frozen=True)
class Outcomes:
    observations: float  # rows, or trials
    # Those outside the largest class, or not censored; of counts, their sum; or else all of them.
    events: float
    class_counts: np.ndarray | None  # if each observation falls in a class

    @staticmethod
    def of(statistics: Statistics) -> Outcomes:
        rows, by_class = float(statistics["count"]), statistics.get("class_counts")
        if "successes" in statistics:
            by_class = np.array([statistics["failures"], statistics["successes"]])
        if by_class is not None:
            return Outcomes(by_class.sum(), by_class.sum() - by_class.max(), by_class)
        censored = max(statistics.get(f"{side}-censored", 0) for side in ("left", "right"))
        events = rows - censored if censored else statistics.get("counted", rows)
        return Outcomes(rows, float(events), None)

    @property
    def log_odds(self) -> float:
        """Of the largest class against the smallest, or 0 if there are no classes."""
        if self.class_counts is None:
            return 0.0
        return float(np.ptp(np.log(self.class_counts + 0.5)))
