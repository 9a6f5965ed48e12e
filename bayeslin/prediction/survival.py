"""The chance that the response passes each of some times."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import OptionError, Unsupported, warn
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.posterior import count_draws
from bayeslin.prediction.blocks import by_blocks, equal_tails
from bayeslin.prediction.groups import averaged_params, spread_for
from bayeslin.regression.censoring import log_survival
from bayeslin.regression.record import Regression

NO_CURVE = (
    "it needs a response written as Surv() or censored(), or a family of times such as 'weibull'"
)
MEAN_TIMES = "Mean times rest on the model's guess at what happens after follow-up ends."


def has_curve(model: Model) -> bool:
    return isinstance(model, Regression) and model.has_survival_curve


def is_waiting_time(fit: Fit) -> bool:
    return has_curve(fit.model) and survival_model(fit).is_time_to_event


def warn_if_means_extrapolate(fit: Fit, scale: str) -> None:
    if scale == "link" or not is_waiting_time(fit):
        return
    counts = fit.model.outcome_counts
    unfinished = counts.get("censored", 0) + counts.get("right-censored", 0)
    if (share := unfinished / sum(counts.values(), 1e-300)) > 0.5:
        warn(
            f"{share:.0%} of the rows are right-censored. {MEAN_TIMES} Use scale='link' or "
            "predict_survival, which need no such guess."
        )


def survival_model(fit: Fit) -> Regression:
    if not has_curve(fit.model):
        raise Unsupported(NO_CURVE)
    assert isinstance(fit.model, Regression)
    return fit.model


def read_times(times: Any) -> np.ndarray:
    given = np.atleast_1d(np.asarray(times, dtype=object))
    numbers = (int, float, np.integer, np.floating)
    valid = given.ndim == 1 and len(given) and all(isinstance(each, numbers) for each in given)
    if not valid or np.isnan(given.astype(float)).any():
        raise OptionError(
            f"times={times!r:.60} is not valid. Give a number or a list of them, in the "
            "response's units."
        )
    return given.astype(float)


def curves(fit: Fit, rows: Design, times: np.ndarray, prob: float) -> np.ndarray:
    """(rows, times, 3): the estimate and its interval."""
    model, params, spread = survival_model(fit), averaged_params(fit, rows), spread_for(fit, rows)

    def of_block(span: slice) -> np.ndarray:
        found = []
        for time in times[:, None]:
            draws = np.exp(log_survival(model, spread, rows[span], time)[..., 0])
            ends = equal_tails(draws, prob)
            if params is not spread:
                draws = np.exp(log_survival(model, params, rows[span], time)[..., 0])
            found.append(np.column_stack([draws.mean(axis=0), ends]))
        return np.stack(found, axis=1)

    return by_blocks(of_block, len(rows), count_draws(spread))
