"""Likelihoods that compare the rows of a stratum with each other, so that rows are not units."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.design import STRATA
from bayeslin.errors import Unsupported
from bayeslin.families.base import Family, Given
from bayeslin.families.custom import declare_custom

MEMO = "memo"  # in `given`, a dict that lasts as long as the rows


class ConditionalFamily(Family):
    """A conditional or partial likelihood, such as that of matched sets.

    The formula names the strata, as in `case ~ dose + strata(pair)`; without that, all the rows
    are one stratum. Adding a constant to a stratum's `eta` must change nothing, so there is no
    intercept, and a single row has no mean.

    The methods always get whole strata, with their rows in any order. `given["strata"]` holds a
    whole number for each row, the same within a stratum. A weight repeats a stratum. To weigh
    rows within one, list `"weights"` in `extras`, and give each result per unit of a row's weight.

    Examples
    --------
    >>> import bayeslin as bl
    >>> sorted(bl.ConditionalFamily.__abstractmethods__)
    ['curvature', 'curvature_times', 'declare_log_density', 'escape', 'log_density', 'slope']
    """

    @property
    def extras(self) -> tuple[str, ...]:
        """Add `"lower"` and `"upper"` to take `Surv()`, and `"weights"` as above."""
        return (STRATA,)

    @abstractmethod
    def declare_log_density(self, y: Any, eta: Any, given: Given) -> Any:
        """`log_density` in PyTensor, for one draw."""

    @abstractmethod
    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """Each row's share of its stratum's log likelihood. Any split of the sum will do."""

    @abstractmethod
    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The derivative of that sum in each row's eta."""

    @abstractmethod
    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The diagonal of its negative Hessian. It guides samplers, so it may be rough."""

    @abstractmethod
    def curvature_times(
        self, y: np.ndarray, eta: np.ndarray, given: Given, vectors: np.ndarray
    ) -> np.ndarray:
        """The whole negative Hessian times each of `vectors`, which `eta` broadcasts against."""

    @abstractmethod
    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        """+1 for a row whose event occurred, and -1 for the others."""

    def comparisons(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of row numbers. No stratum fits worse if each first eta gains on its second.

        This is how separation is detected. By default every event meets its stratum's other rows.
        """
        rows, escape = pd.DataFrame({STRATA: given[STRATA]}).reset_index(), self.escape(y, given)
        pairs = rows[escape > 0].merge(rows[escape < 0], on=STRATA)
        return pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy()

    def check(self, y: np.ndarray, given: Given) -> None:
        """Refuse the training rows as a whole, or warn about them."""

    def declare(self, eta: Any, given: Given) -> tuple[Any, Mapping[str, Any]]:
        """A distribution whose log density is `declare_log_density`."""
        given = {**given, STRATA: given[STRATA].astype("int64")}
        return declare_custom(self, self.declare_log_density, eta, given)

    def distribution(self, eta: np.ndarray, given: Given) -> Any:
        """It has none, so whatever needs one is refused."""
        raise Unsupported(
            f"the {self.name} family only compares the rows of a stratum, so one row has no mean "
            "or distribution; scale='link' gives the linear predictor"
        )

    def working_response(self, y: np.ndarray, given: Given) -> np.ndarray:
        """Zero, since only differences of eta count."""
        return np.zeros(len(y))

    def weak_units(self, mean: float, sd: float) -> tuple[float, float]:
        """Those of log odds."""
        return 0.0, 1.0


def remembered[T](given: Given, key: Hashable, make: Callable[[], T]) -> T:
    """What depends on the rows alone, such as their order in time, is made only once."""
    if key not in (memo := given.get(MEMO, {})):
        memo[key] = make()
    return memo[key]


def declare_centred(eta: Any, strata: Any) -> Any:
    """Less each stratum's mean, so that its exponential is of ordinary size."""
    import pytensor.tensor as pt

    none = pt.zeros(strata.max() + 1)
    return eta - none[strata].inc(eta)[strata] / none[strata].inc(1)[strata]
