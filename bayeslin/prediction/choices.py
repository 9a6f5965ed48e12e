"""Under conditional logistic regression: which row of each set would be its one case or choice."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Design
from bayeslin.data.units import Strata
from bayeslin.errors import Unsupported, listing
from bayeslin.fit import Fit
from bayeslin.model import log_sum_exp
from bayeslin.posterior import count_draws
from bayeslin.prediction.blocks import by_blocks
from bayeslin.prediction.groups import averaged_params


def is_choice(fit: Fit) -> bool:
    encoding = fit.model.encoding
    return encoding.recipe.conditional and encoding.classes is not None


def log_proba(fit: Fit, rows: Design) -> np.ndarray:
    """(rows, 2): of another row being the one, and of this row."""
    sets, params = _sets(fit, rows), averaged_params(fit, rows)
    draws, logs = count_draws(params), np.empty(len(rows))

    def of_sets(span: slice) -> np.ndarray:
        some = rows.take_units(span)
        eta, own = fit.regression.linear_predictor(params, some), _sets(fit, some)
        shares = eta - own.spread(own.log_sum_exp(eta))
        logs[sets.rows_in(span)] = log_sum_exp(shares, axis=0) - np.log(draws)
        return own.sizes

    if len(rows):
        by_blocks(of_sets, len(sets), draws * len(rows) // len(sets))
    with np.errstate(divide="ignore"):
        return np.column_stack([np.log(-np.expm1(logs.clip(max=0))), logs])


def estimate(fit: Fit, rows: Design) -> np.ndarray:
    return np.exp(log_proba(fit, rows))


def choose(fit: Fit, rows: Design) -> np.ndarray:
    """1 for the likeliest row of each set, the first if they tie, and 0 for the others."""
    sets, chosen = _sets(fit, rows), np.zeros(len(rows), dtype=int)
    chosen[np.lexsort([-log_proba(fit, rows)[:, 1], sets.of_rows])[sets.starts]] = 1
    return chosen


def _sets(fit: Fit, rows: Design) -> Strata:
    if not isinstance(rows.units, Strata):
        raise Unsupported(
            f"a row's chance depends on the others in its set, so the rows need "
            f"{listing(fit.model.encoding.strata)}; scale='link' gives the linear predictor"
        )
    return rows.units
