"""The kinds of plot, and which of them a fit can give."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayeslin.analysis.labels import by_label
from bayeslin.analysis.mle_check import compare_mle
from bayeslin.analysis.prior import why_improper
from bayeslin.data.design import Design, NoRows
from bayeslin.errors import DataError, OptionError, Unsupported, listing, require_choice
from bayeslin.fit import Fit
from bayeslin.posterior import EDITS
from bayeslin.prediction.step_curves import baseline_to_keep
from bayeslin.prediction.survival import NO_CURVE, has_curve
from bayeslin.regression.step_baseline import has_step_baseline
from bayeslin.report.adequacy import NO_VALUES, plot_predictive
from bayeslin.report.calibration import plot_calibration
from bayeslin.report.caterpillar import plot_groups
from bayeslin.report.coefficients import plot_coefficients
from bayeslin.report.convergence import plot_loss, plot_rank, plot_trace
from bayeslin.report.curves import plot_effect
from bayeslin.report.estimates import plot_mle_check
from bayeslin.report.forest import plot_forest
from bayeslin.report.material import Names, class_names
from bayeslin.report.path import plot_path
from bayeslin.report.prior import plot_prior
from bayeslin.report.regions import numeric_predictors, plot_boundary, plot_projection
from bayeslin.report.series import plot_autocorrelation, plot_series
from bayeslin.report.surface import plot_surface, surface_columns
from bayeslin.report.survival import plot_survival


def _plot_mle(fit: Fit, names: Names = None) -> Figure:
    return plot_mle_check(compare_mle(fit).table, by_label(fit.model), names)


KINDS: dict[str, Callable[..., Figure]] = {
    "coefficients": plot_coefficients,
    "mle": _plot_mle,
    "prior": plot_prior,
    "trace": plot_trace,
    "rank": plot_rank,
    "predictive": plot_predictive,
    "calibration": plot_calibration,
    "survival": plot_survival,
    "effect": plot_effect,
    "surface": plot_surface,
    "groups": plot_groups,
    "boundary": plot_boundary,
    "projection": plot_projection,
    "loss": plot_loss,
    "path": plot_path,
    "forest": plot_forest,
    "series": plot_series,
    "autocorrelation": plot_autocorrelation,
}
_ALONG_TIME = "series", "autocorrelation"
_MAPS = "surface", "boundary", "projection"
_OF_ROWS = ("prior", "predictive", "calibration", "survival", "effect", *_MAPS)
_NO_OUTCOMES = "Cox's partial likelihood says only in which order the events come"


def obstacle(fit: Fit, kind: str) -> str | None:
    """Why this kind does not apply, as far as can be told without drawing it."""
    why = mismatch(fit, kind)
    if kind in _ALONG_TIME and not isinstance(fit.rows, Design | NoRows):
        return why or "it needs all the rows in memory"
    if why or not isinstance(fit.rows, NoRows):
        return why
    if kind in ("forest", *_ALONG_TIME):
        return f"it shows the training rows, and {fit.rows.why}"
    if kind == "path":
        return f"the loss needs the training rows, and {fit.rows.why}"
    return f"it needs rows, and {fit.rows.why}; pass some as data=" if kind in _OF_ROWS else None


def mismatch(fit: Fit, kind: str) -> str | None:
    """Why this kind has no meaning for such a fit, whatever rows are at hand."""
    model, posterior = fit.model, fit.posterior
    predictors = model.encoding.variables.keys() - model.encoding.optional.keys()
    censored = any(n for kind, n in model.outcome_counts.items() if kind.endswith("censored"))
    conditional, steps = model.encoding.recipe.conditional, has_step_baseline(model)
    obstacles: list[tuple[tuple[str, ...], bool, str]] = [
        (
            ("mle", "prior", "predictive", "calibration", "effect", "surface"),
            not model.probabilistic,
            "this model has no likelihood, so it gives no probabilities",
        ),
        (("prior", "predictive", "calibration"), steps, _NO_OUTCOMES),
        (_OF_ROWS, conditional and not steps, "only whole strata have a distribution"),
        (_OF_ROWS, fit.is_classifier and len(class_names(fit)) == 1, "there is only one class"),
        (("mle",), bool(posterior.edited), "your PyMC model changed the rows or their likelihood"),
        (
            tuple(KINDS.keys() - {"coefficients", "trace", "rank", "groups"}),
            posterior.edited == "likelihood",
            EDITS["likelihood"],
        ),
        (("prior",), posterior.by_hand, "the priors are those of your own PyMC model"),
        (("prior",), bool(improper := why_improper(model)), improper),
        (("trace", "rank"), posterior.method != "sample", "only method='sample' runs chains"),
        (("rank",), posterior.shape[0] < 2, "it compares chains, and there is only one"),
        (("rank",), posterior.shape[1] < 10, "the chains have fewer than 10 draws"),
        (("survival",), not has_curve(model), NO_CURVE),
        (("predictive",), censored, NO_VALUES),
        (("effect",), not predictors, "the model has no predictors"),
        (("forest",), "se" not in model.encoding.extras, "it needs known standard errors, se="),
        (("groups",), not model.encoding.groups, "the formula has no term such as (1 | g)"),
        (("series",), not model.encoding.series, "the formula has no term such as ar1(t)"),
        (_ALONG_TIME, model.encoding.classes is not None, "the response is a class, not a number"),
        (_ALONG_TIME, censored or conditional, "it needs a row's exact value and its distribution"),
        (("boundary",), not fit.is_classifier, "the response is a number, not a class"),
        (("boundary",), len(numeric_predictors(fit)) < 2, "it needs two numeric predictors"),
        (("surface",), not surface_columns(fit), "the formula has no term such as s(x, z)"),
        (("projection",), "directions" not in model.dims, "only a Fisher discriminant has one"),
        (("loss",), posterior.history is None, "the result did not come from an optimiser"),
        (("path",), posterior.path is None, "no optimiser kept a path_"),
        (("path",), not np.asarray(posterior.path).size, "the model has no coefficients"),
    ]
    return next((why for kinds, blocked, why in obstacles if blocked and kind in kinds), None)


def draw(fit: Fit, kind: str, data: Any = None, y: Any = None, **options: Any) -> Figure:
    """Options that are None were not given."""
    require_choice("kind", kind, KINDS)
    given = {name: value for name, value in options.items() if value is not None}
    arguments = inspect.getfullargspec(KINDS[kind])
    taken = arguments.args[1:] + ["data", "y"] * (kind in _OF_ROWS)
    for name, value in (options | {"data": data, "y": y}).items():
        if value is not None and name not in taken:
            offer = f"It takes {listing(taken)}." if taken else "It has no options."
            raise OptionError(f"{name}= has no meaning for the {kind!r} plot. {offer}")
    if data is not None and "data" in arguments.args:  # to go beside the training rows
        given["data"] = data
    elif data is not None:
        fit = _on_other_rows(fit, data, y)
        given |= {"held_out": True} if "held_out" in arguments.kwonlyargs else {}
    elif y is not None:
        raise OptionError("y= holds the responses of data=, which is missing. Pass both.")
    try:
        if why := obstacle(fit, kind):
            raise Unsupported(why)
        return KINDS[kind](fit, **given)
    except Unsupported as cause:
        others = [other for other in KINDS if other != kind and not obstacle(fit, other)]
        raise OptionError(
            f"The {kind!r} plot does not apply: {cause}. This fit offers {listing(others, 20)}."
        ) from None


def _on_other_rows(fit: Fit, data: Any, y: Any) -> Fit:
    encoding = fit.model.encoding
    other = encoding.encode_labelled(data, y, encoding.weight_column_in(data))
    if not len(other.design):
        raise DataError("data= has no complete rows to plot.")
    kept = baseline_to_keep(fit)
    return replace(fit, rows=other.design, index=other.index, table=other.table, baseline=kept)
