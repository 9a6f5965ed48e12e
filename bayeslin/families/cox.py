"""Cox's partial likelihood, with Efron's rule for ties, as in R's coxph.

Only the order of the times counts, and they tie if they agree to 11 digits. The fit warns when an
event ties on average with over a tenth of those at risk. Smooths, offsets and shrinkage work as
elsewhere. If some direction of the coefficients ranks every event first in its risk set, the
likelihood is monotone: the MLE raises `SeparationError`, and the default posterior still exists.
The rows must be in memory. The cost is n log n, but the MLE with a frailty takes the cube of the
number of groups, so with more than a few hundred, sample.

- With frequencies, the default, an event counts in a tie as its weight, rounded up. That equals
  `coxph` on the repeated rows.
- With `weight_kind="sampling"`, an event counts in a tie as one event. That equals
  `coxph(weights=)`, but with the jackknife's errors.

Each event gives the likelihood one factor: the chance that its row is the one, among those at risk.
`loo`, `kfold` and `bl.compare` score those chances, so the unit is an event, and splitting
follow-up into more rows changes nothing.

`loo` and `kfold` keep every row at risk in the score, `kfold(by=)` only that fold's rows, and
`bl.compare(fits, data)` those of `data`. Smaller risk sets give higher scores, so compare only
within one method. `bl.compare` refuses fits with different strata, and a partial likelihood beside
a full one. `Surv(time, event) ~ 1` is the model to beat.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin.data.design import BOUNDS, ENTRY, STRATA
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.errors import DataError, DataWarning, warn
from bayeslin.families.abilities import LearnsFromRows, QuickTotal
from bayeslin.families.base import Given
from bayeslin.families.conditional import ConditionalFamily, declare_centred, remembered
from bayeslin.families.risk_sets import RiskSets
from bayeslin.parallel import spans

_CACHED_CELLS = 2**15
_MOST_TIED = 0.1  # of those at risk
_ROUNDING = 1e-9  # in a whole weight


class Cox(ConditionalFamily, QuickTotal, LearnsFromRows):
    """hazard(t) = baseline(t) × exp(eta), for any baseline in each stratum.

    An event's log likelihood is that of its row being the one, among those then at risk.
    """

    name, link = "cox", "log"
    title, ratio_name = "Cox regression", "Hazard ratio"
    extras = STRATA, *BOUNDS, ENTRY, "weights"

    def __init__(self, classes: int = 0, weights_repeat: bool = True) -> None:
        super().__init__(classes)
        self.weights_repeat = weights_repeat

    def suited_to(self, encoding: Encoding, statistics: Statistics) -> Cox:
        return type(self)(weights_repeat=encoding.recipe.weight_kind != "sampling")

    def _copies(self, weights: Any, xp: Any = np) -> Any:
        """A row that stands for several ties with itself. A sampled row is one event."""
        return xp.ceil(weights * (1 - _ROUNDING)) if self.weights_repeat else xp.ones_like(weights)

    def risk_sets(self, y: np.ndarray, given: Given) -> RiskSets:
        def make() -> RiskSets:
            weights, is_event = given["weights"], given["upper"] == y
            entry, copies = given.get(ENTRY), self._copies(weights)
            return RiskSets(y, is_event, entry, given[STRATA], weights, copies)

        return remembered(given, ("risk sets", self.weights_repeat), make)

    def declare_log_density(self, y: Any, eta: Any, given: Given) -> Any:
        import pytensor.tensor as pt

        strata, weights, is_event = given[STRATA], given["weights"], pt.eq(given["upper"], y)
        eta = declare_centred(eta, strata)
        hazards, copies = weights * eta.exp(), is_event * self._copies(weights, pt)

        def moment(time: Any) -> Any:
            """On one line, along which the strata follow each other."""
            return strata * (y.shape[0] + 1) + pt.searchsorted(y.sort(), time, side="right")

        def from_stop(moments: Any) -> Any:
            """The total hazard of the rows whose moment is no earlier than each row's stop."""
            order = moments.argsort()
            totals = pt.concatenate([hazards[order][::-1].cumsum()[::-1], pt.zeros(1)])
            return totals[pt.searchsorted(moments[order], stop)]

        def among_tied(values: Any) -> Any:
            tie = pt.searchsorted(stop.sort(), stop)
            return pt.zeros_like(eta)[tie].inc(values)[tie]

        stop = moment(y)
        at_risk = from_stop(stop) - from_stop(moment(given.get(ENTRY, -np.inf)))
        # A term for each copy of an event: the k-th of its tie's d.
        order, terms = stop.argsort(), pt.arange(copies.sum().astype("int64"))
        row = order[pt.searchsorted(copies[order].cumsum(), terms, side="right")]
        k, d = terms - pt.searchsorted(stop[row], stop[row]), among_tied(copies)
        logs = pt.log(at_risk[row] - k / d[row] * among_tied(is_event * hazards)[row])
        return is_event * (eta - among_tied(pt.zeros_like(eta)[row].inc(logs / d[row])))

    def invalid(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, str]:
        lower, upper = (given[name] for name in BOUNDS)
        is_known = (lower == y) & ((upper == y) | np.isinf(upper))
        if ENTRY in given and (empty := given[ENTRY] >= upper).any():
            return empty, "each event to come later than its start by more than rounding error"
        return ~is_known, (
            "times that are exact or right-censored. For intervals or left censoring, use "
            "family='spline-hazard'"
        )

    def check(self, y: np.ndarray, given: Given) -> None:
        if not len((sets := self.risk_sets(y, given)).times):
            raise DataError(
                "Every row is right-censored, so there is no event to compare with those at risk. "
                "Check which rows the formula's response censors."
            )
        others = sets.events * (1 - 1 / sets.ties) / sets.at_risk
        if (share := np.average(others, weights=sets.events)) > _MOST_TIED:
            warn(
                "Fit these times as grouped: censored(lower, upper) with family='spline-hazard', "
                "or a row for each period at risk and 'event ~ C(period) + x' with "
                f"family='bernoulli', link='cloglog'. An event ties with {share:.0%} of those at "
                f"risk, on average. Past {_MOST_TIED:.0%}, Efron's estimate is biased towards a "
                "hazard ratio of 1.",
                DataWarning,
            )

    def escape(self, y: np.ndarray, given: Given) -> np.ndarray:
        return np.where(given["upper"] == y, 1.0, -1.0)

    def comparisons(self, y: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        return self.risk_sets(y, {"weights": np.ones(len(y)), **given}).comparisons()

    def log_density(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        sets = self.risk_sets(y, given)
        return sets.is_event * eta - sets.to_events(sets.at(eta).log_denominators)

    def total(
        self, y: np.ndarray, eta: np.ndarray, given: Given, weights: np.ndarray | None
    ) -> np.ndarray:
        sets = self.risk_sets(y, given)
        parts = spans(len(eta), _CACHED_CELLS // max(len(y), 1))
        return eta @ sets.counts - np.concatenate([sets.at(eta[some]).total for some in parts])

    def slope(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """The martingale residuals."""
        sets = self.risk_sets(y, given)
        return sets.is_event - sets.at(eta).expected

    def curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """As if the baseline were known, which is close unless a risk set is tiny."""
        return self.risk_sets(y, given).at(eta).expected

    def curvature_times(
        self, y: np.ndarray, eta: np.ndarray, given: Given, vectors: np.ndarray
    ) -> np.ndarray:
        return self.risk_sets(y, given).at(eta).curvature_times(vectors)

    def score_residuals(
        self, y: np.ndarray, eta: np.ndarray, given: Given, columns: np.ndarray
    ) -> np.ndarray:
        """Each row's part in the slope along each of `columns`. They are nearly independent."""
        risk = (sets := self.risk_sets(y, given)).at(eta)
        schoenfeld = sets.is_event * columns - sets.to_events(risk.means(columns))
        return schoenfeld - risk.curvature_times(columns)
