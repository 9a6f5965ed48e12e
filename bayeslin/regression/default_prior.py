"""Which default prior the slopes get, and the weak prior's numbers before any pilot fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Moments, Statistics
from bayeslin.families.base import Family
from bayeslin.families.parameters import Parameter
from bayeslin.priors import WEAK_WIDTH, Prior
from bayeslin.regression.copies import count_copies
from bayeslin.regression.outcomes import Outcomes
from bayeslin.terms.base import PredictorScale
from bayeslin.terms.weak_prior import WeakRule, level_sd, ramp

# Under the identity link the data always bound eta, so the prior has nothing to hold.
_IDENTITY_WIDTH = 10
_FEW_EVENTS, _MANY_EVENTS = 7, 10  # for each of a classifier's coefficients
_MOST_PREDICTORS = 2000
OFF_ATOMS = "off_atoms"  # a key of the statistics
_MOST_FACTORS = 10  # indicator columns are read as factors if a row has no more ones than this


def why_shrink(encoding: Encoding, statistics: Statistics, scores: int) -> str | None:
    """Why the slopes need the adaptive prior, if they do: the weak one would fit the noise."""
    outcomes, slopes = Outcomes.of(statistics), len(encoding.columns)
    width = slopes + encoding.intercept + int(np.sum(statistics.get("absorbed_free", 0)))
    if scores * slopes > outcomes.events and outcomes.events < outcomes.observations:
        return f"{scores * slopes:,} slopes for {outcomes.events:,.0f} events"
    if copies := count_copies(statistics, width):
        return f"{width:,} coefficients for {statistics['count'] - copies:,.0f} distinct rows"
    # Large counts can each determine a coefficient, as in a saturated table.
    if slopes and width >= outcomes.observations + (outcomes.events > width):
        return f"{width:,} coefficients for {outcomes.observations:,.0f} observations"
    if (
        slopes > _MOST_PREDICTORS
        and (count := count_predictors(encoding, statistics)) > _MOST_PREDICTORS
    ):
        return f"{count:,} predictors"
    return None


def count_predictors(encoding: Encoding, statistics: Statistics) -> int:
    """A factor counts as one, even if it comes as indicator columns."""
    mean, sd = statistics["moments"].mean[:-1], statistics["moments"].sd[:-1]
    indicator = np.isclose(sd**2, mean * (1 - mean), rtol=1e-9, atol=0)
    are_factors = mean[indicator].sum() <= _MOST_FACTORS
    return min(len(encoding.terms), len(mean) - are_factors * int(indicator.sum()))


def filled_at_atoms(
    working: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rough values of eta with their mean in the gaps, and the sums that `rough_eta` reads."""
    known = ~np.isnan(working)
    weights = known * (1.0 if weights is None else weights)
    sums = weights @ np.vander(np.nan_to_num(working), 3, increasing=True)
    return np.where(known, working, sums[1] / (sums[0] or 1)), sums


def rough_eta(statistics: Statistics) -> tuple[float, float]:
    """The mean and sd of `working_response`, over the rows that have one."""
    if OFF_ATOMS not in statistics:
        return statistics["moments"].mean[-1], statistics["moments"].sd[-1]
    _, mean, square = statistics[OFF_ATOMS] / (statistics[OFF_ATOMS][0] or 1)
    return mean, np.sqrt(max(square - mean**2, 0))


def main_rule(
    encoding: Encoding,
    family: Family,
    statistics: Statistics,
    scale: PredictorScale,
    has_level: bool,
) -> WeakRule:
    outcomes, moments = Outcomes.of(statistics), statistics["moments"]
    width, share = len(encoding.columns) + has_level, scale.scores.prior_share
    is_crowded = width > outcomes.observations
    reach, whitening = WEAK_WIDTH * scale.unit, 1.0
    if outcomes.class_counts is not None:
        each = outcomes.events / max(scale.scores.count * width, 1)
        whitening = ramp(each, _FEW_EVENTS, _MANY_EVENTS)
    elif getattr(family, "link", "") != "identity":
        reach = max(reach, WEAK_WIDTH * rough_eta(statistics)[1])
    elif not is_crowded:
        reach = _IDENTITY_WIDTH * scale.unit
    related = [] if is_crowded or whitening == 1 else encoding.related_columns
    level = share * level_sd(reach, np.array(outcomes.log_odds))
    return WeakRule(
        moments, related, has_level, scale.location, share * reach, level, whitening, is_crowded
    )


def further_rule(moments: Moments, scale: PredictorScale, has_level: bool) -> WeakRule:
    """For the formula of one of the family's parameters."""
    is_crowded = len(moments.origin) - 1 + has_level > moments.count
    reach = WEAK_WIDTH * scale.unit
    return WeakRule(moments, (), has_level, scale.location, reach, reach, 1, is_crowded)


def with_weak_level(parameters: Sequence[Parameter], statistics: Statistics) -> list[Parameter]:
    """Cutpoints get a prior that reaches those of the class shares alone."""

    def widened(level: Parameter) -> Parameter:
        marginal = level.constrain(level.first_guess(statistics, 1.0)[None])
        return replace(level, weak=Prior("Normal", mu=0, sigma=level_sd(WEAK_WIDTH, marginal)))

    return [widened(each) if each.is_level else each for each in parameters]
