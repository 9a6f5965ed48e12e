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
from bayeslin.prediction.step_curves import step_curves, strata_of, stratum_name
from bayeslin.regression.censoring import log_survival
from bayeslin.regression.record import Regression
from bayeslin.regression.step_baseline import has_step_baseline

NO_CURVE = (
    "it needs a response written as Surv() or censored(), or a family of times such as 'weibull'"
)
MEAN_TIMES = "Mean times rest on the model's guess at what happens after follow-up ends."
_NOTABLY_UNFINISHED = 0.1  # of the rows, beyond which a restricted mean is not the mean


def has_curve(model: Model) -> bool:
    return isinstance(model, Regression) and model.has_survival_curve


def scales_hazard(model: Model) -> bool:
    return isinstance(model, Regression) and model.scales_hazard


def speaks_of_time(fit: Fit) -> bool:
    return has_curve(fit.model) and survival_model(fit).speaks_of_time


def has_follow_up(fit: Fit) -> bool:
    """Whether the rows were watched for an event, which some may not have reached."""
    is_time = has_curve(fit.model) and survival_model(fit).is_time_to_event
    return speaks_of_time(fit) or (is_time and _unfinished_share(fit.model) > 0)


def _unfinished_share(model: Model) -> float:
    counts = model.outcome_counts
    unfinished = counts.get("censored", 0) + counts.get("right-censored", 0)
    return unfinished / sum(counts.values(), 1e-300)


def warn_if_means_extrapolate(fit: Fit, scale: str) -> None:
    if scale == "link" or not has_follow_up(fit):
        return
    if has_step_baseline(fit.model):
        if (baseline := fit.step_baseline).unfinished > _NOTABLY_UNFINISHED:
            warn(
                "Use predict_survival, scale='link', or family='spline-hazard', which "
                f"extrapolates. These are means of the time lived up to {baseline.horizon:.6g}, "
                f"where follow-up ends, and {baseline.unfinished:.0%} of the rows are expected to "
                "outlast that."
            )
        return
    if (share := _unfinished_share(fit.model)) > 0.5:
        warn(
            "Use scale='link', predict_survival, or at_time= or up_to= in effects and means. "
            f"{share:.0%} of the rows are right-censored. {MEAN_TIMES}"
        )


def follow_up(fit: Fit) -> float:
    """The last time seen by a family that extrapolates. Fits saved in formats 1 and 2 lack it."""
    times = fit.model.statistics.get("follow_up")
    return np.inf if times is None else float(times.values[-1])


def warn_if_late(fit: Fit, times: np.ndarray) -> None:
    if len(late := times[np.isfinite(times) & (times > follow_up(fit))]):
        warn(
            "Ask about earlier times, or compare families. Follow-up ends at "
            f"{follow_up(fit):.6g}, so the result for {late.max():.6g} rests on the "
            f"{fit.regression.family.name} family's shape, which no row can check there."
        )


def warn_if_clustered(fit: Fit) -> None:
    if (errors := fit.model.encoding.recipe.jackknife).by:
        warn(
            f"Add a frailty, as in (1 | g), or use family='spline-hazard'. errors={str(errors)!r} "
            "corrects the coefficients' part in these intervals, but the baseline's part takes "
            "the rows as independent, so they may be too narrow."
        )


def survival_model(fit: Fit) -> Regression:
    if not has_curve(fit.model):
        raise Unsupported(NO_CURVE)
    assert isinstance(fit.model, Regression)
    return fit.model


def read_times(times: Any, name: str = "times") -> np.ndarray:
    given = np.atleast_1d(np.asarray(times, dtype=object))
    numbers = (int, float, np.integer, np.floating)
    valid = given.ndim == 1 and len(given) and all(isinstance(each, numbers) for each in given)
    if not valid or np.isnan(given.astype(float)).any():
        raise OptionError(
            f"{name}={times!r:.60} is not valid. Give a number or a list of them, in the "
            "response's units."
        )
    return given.astype(float)


def curves(fit: Fit, rows: Design, times: np.ndarray, prob: float) -> np.ndarray:
    """(rows, times, 3): the estimate and its interval."""
    if has_step_baseline(fit.model):
        return _within_follow_up(fit, rows, times, step_curves(fit, rows, times, prob))
    warn_if_late(fit, times)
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


def _within_follow_up(fit: Fit, rows: Design, times: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Cox's curves, with no value past the end of each row's stratum."""
    strata = strata_of(fit, rows)
    ends, sizes = fit.step_baseline.ends[strata], np.bincount(fit.step_baseline.strata)[strata]
    warn_if_clustered(fit)
    if (sizes == 1).any():
        warn(
            "Merge any stratum that has no events with another. There is no "
            f"event{stratum_name(fit, strata[sizes.argmin()])}, so its curve stays at 1, with no "
            "interval."
        )
    if (late := times > ends[:, None]).any():
        found[late] = np.nan
        warn(
            "Ask about earlier times, or use family='spline-hazard', which extrapolates. "
            f"Follow-up ends at {ends.min():.6g}{stratum_name(fit, strata[ends.argmin()])}, and "
            "Cox's baseline says nothing of later times, so their results are missing."
        )
    return found
