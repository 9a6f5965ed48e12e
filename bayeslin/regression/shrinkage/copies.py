"""Copies of rows, where the slopes can fit every distinct row.

Each copy then fits without error too, which the likelihood takes as proof that there is no noise.
"""

from __future__ import annotations

from operator import or_
from typing import TYPE_CHECKING

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Statistics
from bayeslin.data.repeats import Repeats, may_be_wide
from bayeslin.errors import DataError, DataWarning, warn
from bayeslin.families.parameters import NOISE
from bayeslin.priors import Prior, PriorChoice, is_hierarchical

if TYPE_CHECKING:
    from bayeslin.regression.record import Regression

_LIKELY_NOISE = 0.6  # the scale of the prior on sigma, in sds of the response
# Rows for each distinct row. sigma can be too large by the root of this.
_NOTABLE, _MOST = 1.2, 4
_MANY_COLUMNS = 500  # their cross-products cost far more than their repeats do
_CHANCE = 4  # ties of a discrete response are at most this many times as common as near misses


def summarise(rows: Design, prior: PriorChoice) -> Statistics:
    """For a linear model, which may be streamed. It costs a plain fit of many rows nothing."""
    named = [] if isinstance(prior, str) else [each.distribution for each in prior.values()]
    is_cheap = isinstance(rows.X, np.ndarray) and rows.X.shape[1] > _MANY_COLUMNS
    wanted = prior == "adaptive" or "Adaptive" in named or is_cheap or may_be_wide(rows)
    return {"repeats": Repeats.of(rows)} if wanted else {}


def count_copies(statistics: Statistics, width: int) -> float:
    """0 unless `width` coefficients outnumber the distinct rows."""
    repeats = statistics.get("repeats")
    if repeats is None or width <= repeats.distinct_rows:
        return 0
    copies = round(float(statistics["count"]) - repeats.distinct_rows, 6)
    # Rows that differ in their response alone do show the noise.
    return copies if copies > _CHANCE * (repeats.distinct_rows - repeats.distinct_predictors) else 0


def prior_of_noise(statistics: Statistics, width: int, scale: float) -> Prior | None:
    """What replaces the weak prior of sigma in a linear model, if the slopes can fit every row."""
    if copies := count_copies(statistics, width):
        # Each copy multiplies the likelihood by 1 / sigma, which this shape takes back.
        return Prior("Gamma", alpha=2 + copies, beta=2 / (_LIKELY_NOISE * scale))
    if width > statistics["count"]:  # rows that are nearly copies would pull it to zero
        return Prior("InverseGamma", alpha=1, beta=_LIKELY_NOISE * scale)
    return None


def check(model: Regression, rows: Rows) -> None:
    fixed, constants = model.main, model.constants
    copies = count_copies(model.statistics, fixed.width)
    spreads = [each.name for each in constants.parameters if each is not constants.level]
    distinct = model.count - copies
    if model.count <= _NOTABLE * distinct or not spreads:
        return
    if not any(map(is_hierarchical, fixed.coefficient_priors)):
        return  # an exact fit under fixed priors has its own warning
    if NOISE not in spreads and not rows.reduce(lambda some: (some.response % 1).any(), or_):
        return  # counts can tie by chance, and their likelihood has a bound
    facts = (
        f"The {model.count:,.6g} rows are copies of {distinct:,.0f} distinct rows, which the "
        f"{fixed.width:,} coefficients can fit exactly"
    )
    remedy = "Fit each distinct row once, with no frequency weights."
    is_given = not isinstance(model.prior, str) and spreads[0] in model.prior
    is_allowed_for = model.is_normal and fixed.shared is not None and fixed.shared.label
    if is_given:
        warn(
            f"{facts}, so only its prior keeps {spreads[0]!r} from implying no noise. {remedy}",
            DataWarning,
        )
    elif is_allowed_for and model.count <= _MOST * distinct:
        warn(
            f"{facts}. So a copy is taken to make its row more precise, and to say nothing more "
            f"of the noise: {NOISE} is that of a row with no copies. If they are mere duplicates, "
            "drop them.",
            DataWarning,
        )
    else:
        raise DataError(f"{facts}, so the copies would imply that there is no noise. {remedy}")
