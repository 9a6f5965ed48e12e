"""A fit as one HTML page that needs no network and runs no script."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

from bayeslin import progress
from bayeslin.analysis.anova import anova
from bayeslin.analysis.concordance import concordance
from bayeslin.analysis.diagnosis import diagnose
from bayeslin.analysis.misfit.proportional_hazards import drift_tests
from bayeslin.analysis.mle_check import MleFindings, compare_mle
from bayeslin.analysis.summary import CORRECTED, ENDS, summarise
from bayeslin.analysis.table import trend_columns
from bayeslin.data.design import NoRows
from bayeslin.data.schema import STRICT
from bayeslin.errors import BayeslinError, Unsupported, recording
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.prediction.survival import is_waiting_time
from bayeslin.regression.record import Regression
from bayeslin.report import plots
from bayeslin.report.calibration import coverage_without_refits
from bayeslin.report.canvas import shared_settings, take_note
from bayeslin.report.estimates import plot_mle_check
from bayeslin.report.material import Sample
from bayeslin.report.notation import notation
from bayeslin.report.regions import plane
from bayeslin.report.roles import explanatory_columns
from bayeslin.report.survival import plot_survival_by_arm
from bayeslin.report.text import facts, format_table, leading_rows, printable

_MOST_ROWS = 200
_MOST_TESTS = 30  # each may need a refit
_PICTURES = {
    "forest": "Forest plot",
    "effect": "Effect of each predictor",
    "surface": "Surface",
    "groups": "Effect of each group",
    "boundary": "Decision boundary",
    "projection": "Fisher projection",
    "survival": "Survival curve",
    "predictive": "Predictive check",
    "calibration": "Calibration",
    "trace": "Trace of the chains",
    "rank": "Ranks of the chains",
    "series": "The series",
    "autocorrelation": "Autocorrelation of the residuals",
    "loss": "Loss history",
}
_MLE_COLUMNS = {
    "mle": "MLE",
    "mle_se": "se",
    "posterior": "posterior",
    "posterior_sd": "sd",
    "shift": "shift",
    "width_ratio": "width ratio",
}
# Text stays text, so the reader's browser supplies fonts for any script.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "bayeslin"}


@dataclass(frozen=True)
class _Table:
    cells: pd.DataFrame
    hidden: int

    @classmethod
    def of(cls, table: pd.DataFrame, total: int) -> _Table:
        shown = table[:_MOST_ROWS].dropna(axis="columns", how="all")
        return cls(format_table(shown), total - len(shown))


@dataclass(frozen=True)
class _Image:
    address: str
    note: str


def render(fit: Fit) -> str:
    omitted: dict[str, str] = {}
    blocks = fit.model.encoding.blocks

    def attempt[T](title: str, work: Callable[[], T], why: str | None = None) -> T | None:
        """One part of the page. If it cannot be made, the page says why instead."""
        progress.stage(f"Report: {title}")
        try:
            if why is None:
                return work()
        except (Unsupported, BayeslinError) as error:
            why = str(error)
        omitted[title] = why.rstrip(".")
        return None

    def picture(title: str, kind: str) -> _Image | None:
        if plots.mismatch(fit, kind) or not _is_informative(fit, kind):
            return None
        draw = plot_survival_by_arm if kind == "survival" else plots.KINDS[kind]
        work = partial(_image, draw, fit)
        return attempt(title, work, plots.obstacle(fit, kind))

    with shared_settings, recording(show=False) as warned:
        diagnosis = attempt("Diagnosis", partial(diagnose, fit))
        check = attempt("MLE check", partial(compare_mle, fit), plots.obstacle(fit, "mle"))
        summary = _Table.of(leading_rows(fit, _MOST_ROWS), len(fit.model.labels))
        parts: dict[str, Any] = {"estimates": picture("Plot of the estimates", "coefficients")}
        parts["pictures"] = {title: picture(title, kind) for kind, title in _PICTURES.items()}
        if not (fit.is_classifier or plots.mismatch(fit, "predictive")):
            fifths = attempt("Coverage by fifths", partial(coverage_without_refits, fit))
            parts["fifths"] = None if fifths is None else _Table.of(fifths, len(fifths))
        if fit.model.ratio_name != Model.ratio_name:  # the exponentials have a meaning
            rows = np.flatnonzero(fit.model.coefficient_rows)[:_MOST_ROWS]
            ratios = summarise(fit, exponentiate=True, rows=rows, diagnostics=False, corrected=True)
            ratios = ratios.filter([*ENDS, *CORRECTED[1:]])
            # Another parameter's formula has its own link, so the heading is not true of it.
            others = tuple(f"{each.parameter}: " for each in blocks if each.parameter)
            names = ratios.index.str
            ratios = ratios[~(names.fullmatch("(.*: )?Intercept") | names.startswith(others))]
            parts["ratios"] = _Table.of(ratios, len(ratios)) if len(ratios) else None
        if is_waiting_time(fit) and explanatory_columns(fit):
            parts["concordance"] = attempt("Concordance", lambda: concordance(fit, None, STRICT))
            if fit.regression.has_proportional_hazards:
                drifts = attempt("Proportional hazards", partial(drift_tests, fit))
                parts["drifts"] = None if drifts is None else _Table.of(drifts, len(drifts))
        if fit.is_mle and isinstance(fit.model, Regression) and fit.model.encoding.columns:
            is_long = len(fit.model.encoding.terms) > _MOST_TESTS
            why = "there are many, so ask for anova()" if is_long else None
            if (tests := attempt("Tests of the terms", partial(anova, fit, None), why)) is not None:
                parts |= {"tests": _Table.of(tests, len(tests)), "tested": tests.attrs["caption"]}
        if check is not None and check.table["mle"].notna().any():
            compared = check.table[list(_MLE_COLUMNS)].rename(columns=_MLE_COLUMNS)
            parts["compared"] = _Table.of(compared, len(compared))
            parts["comparison"] = _image(plot_mle_check, check.table)
    found = fit.warnings if diagnosis is None else diagnosis.problems
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeslin.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["printable"] = printable
    return environment.get_template("page.html").render(
        parts,
        title=fit.model.title,
        formula=fit.model.encoding.formula,
        facts=facts(fit),
        notation=notation(fit),
        verdict=_verdict(found, diagnosis is not None, check),
        problems=found,
        warned=[note for note in dict.fromkeys(warned) if note not in found],
        notes=[] if diagnosis is None else diagnosis.notes,
        check=check,
        summary=summary,
        ratio_name=fit.model.ratio_name,
        smooth=bool(trend_columns(fit.model.encoding)),
        omitted=omitted,
        version=version("bayeslin"),
    )


def _is_informative(fit: Fit, kind: str) -> bool:
    """Whether a plot that applies would tell the reader anything."""
    if kind == "autocorrelation":  # other rows may be in no order
        return bool(fit.model.encoding.series)
    posterior = fit.posterior
    if kind in ("trace", "rank"):
        return not posterior.independent
    if kind == "loss":
        return not fit.model.probabilistic or bool(
            posterior.stopped_short or posterior.convergence_warnings
        )
    if kind == "boundary" and not isinstance(fit.rows, NoRows):
        with suppress(Unsupported):
            return len(plane(Sample(fit, 1000), explanatory_columns(fit))) == 2
    return kind != "effect" or bool(explanatory_columns(fit))


def _verdict(
    problems: Sequence[str], diagnosed: bool, check: MleFindings | None
) -> tuple[str, str]:
    """The heading, and the class that colours it."""
    if count := len(problems):
        return f"Take care: {count} problem{'s' * (count > 1)} found", "care"
    if check is not None and (check.reasons or not check.agrees):
        return "Take care: the MLE check has a caveat", "care"
    if diagnosed:
        return "The diagnosis found no problem", "ok"
    return "This fit could not be checked", "unchecked"


def _image(draw: Callable[[Any], Figure], subject: Any) -> _Image:
    """A plot as a data address, in the default style whatever the user's own."""
    image = io.BytesIO()
    with style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure = draw(subject)
        note = take_note(figure)
        figure.savefig(image, format="svg", dpi=130, metadata=blank)
    return _Image("data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode(), note)
