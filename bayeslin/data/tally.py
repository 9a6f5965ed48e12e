"""How many rows were given, used and lost."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayeslin.data.schema import Label
from bayeslin.errors import DataError, DataWarning, listing, warn


@dataclass(frozen=True)
class Tally:
    given: int = 0
    used: int = 0
    weight: float = 0.0
    dropped: int = 0  # rows lost to missing values
    gaps: tuple[str, ...] = ()  # the columns that lost them
    unused_classes: tuple[Label, ...] = ()  # those of the rows that are dropped or have no weight

    @classmethod
    def of(
        cls,
        given: int,
        used: int,
        weights: np.ndarray | None,
        dropped: int = 0,
        gaps: Iterable[str] = (),
        unused_classes: tuple[Label, ...] = (),
    ) -> Tally:
        weight = used if weights is None else float(weights.sum())
        return cls(given, used, weight, dropped, tuple(gaps), unused_classes)

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.given + other.given,
            self.used + other.used,
            self.weight + other.weight,
            self.dropped + other.dropped,
            tuple(dict.fromkeys(self.gaps + other.gaps)),
            tuple(dict.fromkeys(self.unused_classes + other.unused_classes)),
        )

    @property
    def observations(self) -> float:
        """What the rows stand for, with no row counted as less than one."""
        return max(self.used, self.weight)

    def require_rows(self) -> None:
        if self.used:
            return
        if self.dropped:
            raise DataError(
                f"Every row has a missing value in {listing(self.gaps)}, which leaves 0 samples. "
                "Fill the gaps, or leave the emptiest columns out."
            )
        if self.given:
            raise DataError("Every sample_weight is zero. At least one weight must be positive.")
        raise DataError("The data have 0 samples. A fit needs rows.")

    def warn_of_dropped(self) -> None:
        if self.dropped:
            warn(
                f"Fill in the missing values to use every row. Dropped {self.dropped:,} of "
                f"{self.dropped + self.used:,} rows with missing values in {listing(self.gaps)}.",
                DataWarning,
            )
