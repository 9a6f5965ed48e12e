"""A fit as one HTML page that needs no network and runs no script."""

from __future__ import annotations

import base64
import io
import re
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
from bayeslin.analysis.labels import Label, by_label, in_sentence, term_texts, trend_columns
from bayeslin.analysis.misfit.proportional_hazards import drift_tests
from bayeslin.analysis.mle_check import MleFindings, compare_mle
from bayeslin.analysis.summary import CORRECTED, ENDS, summarise
from bayeslin.data.design import NoRows
from bayeslin.data.schema import STRICT
from bayeslin.errors import BayeslinError, Unsupported, recording
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.prediction.survival import has_follow_up, speaks_of_time
from bayeslin.regression.record import Regression
from bayeslin.report import plots
from bayeslin.report.calibration import coverage_without_refits
from bayeslin.report.canvas import shared_settings, take_caption
from bayeslin.report.estimates import plot_mle_check
from bayeslin.report.material import Sample
from bayeslin.report.methods import methods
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
    "survival": "Distribution of the response",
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
    "mle_se": "SE",
    "posterior": "Posterior",
    "posterior_sd": "SD",
    "shift": "Shift",
    "width_ratio": "Width ratio",
}
_HEADINGS = {
    "r_hat": "R\N{NON-BREAKING HYPHEN}hat",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "p_value": "p",
    "df": "df",
    "dof": "df",
    "df_denominator": "Denominator df",
    "sum_sq": "Sum of squares",
    "chi_squared": "χ²",
}
# Text stays text, so the reader's browser supplies fonts for any script.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "bayeslin"}


@dataclass(frozen=True)
class _Table:
    cells: pd.DataFrame
    hidden: int
    folds: dict[str, pd.DataFrame]  # the rows of factors with many levels

    @classmethod
    def of(cls, fit: Fit, table: pd.DataFrame, hidden: int = 0, tests: bool = False) -> _Table:
        """The index has the summary's labels, or with `tests` those of terms."""
        labels = by_label(fit.model)
        if tests:
            labels = {term: Label(text) for term, text in term_texts(fit.regression).items()}
        own = [labels.get(name, Label(str(name))) for name in table.index]
        folds = np.array([each.fold() for each in own], dtype=object)
        kept = np.sort(np.argsort(folds != "", kind="stable")[:_MOST_ROWS])
        shown = table.set_axis([each.text for each in own]).iloc[kept]
        cells = format_table(shown.dropna(axis="columns", how="all"))
        spread = "SE" if fit.is_mle else "SD"
        headings = {name: name[0].upper() + name[1:].replace("_", " ") for name in cells.columns}
        headings |= _HEADINGS | {"sd": spread, "corrected_sd": "Corrected SE"}
        cells = cells.rename(columns=headings)
        parts = {fold: cells[folds[kept] == fold] for fold in dict.fromkeys(["", *folds[kept]])}
        return cls(parts.pop(""), hidden + len(table) - len(kept), parts)


@dataclass(frozen=True)
class _Image:
    address: str
    title: str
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
        estimates = leading_rows(fit, _MOST_ROWS)
        # Independent draws have no mixing to judge.
        shown = (
            estimates.filter(regex="^(?!r_hat|ess_)") if fit.posterior.independent else estimates
        )
        summary = _Table.of(fit, shown, len(fit.model.labels) - len(estimates))
        parts: dict[str, Any] = {"estimates": picture("Plot of the estimates", "coefficients")}
        titles = _PICTURES | ({"survival": "Survival curve"} if speaks_of_time(fit) else {})
        parts["pictures"] = {title: picture(title, kind) for kind, title in titles.items()}
        if not (fit.is_classifier or plots.mismatch(fit, "predictive")):
            fifths = attempt("Coverage by fifths", partial(coverage_without_refits, fit))
            parts["fifths"] = None if fifths is None else _Table.of(fit, fifths)
        if fit.model.ratio_name != Model.ratio_name:  # the exponentials have a meaning
            rows = np.flatnonzero(
                fit.model.coefficient_rows & pd.Index(fit.model.labels).isin(estimates.index)
            )
            ratios = summarise(fit, exponentiate=True, rows=rows, diagnostics=False, corrected=True)
            ratios = ratios.filter([*ENDS, *CORRECTED[1:]])
            # Another parameter's formula has its own link, so the heading is not true of it.
            others = tuple(f"{each.parameter}: " for each in blocks if each.parameter)
            names = ratios.index.str
            ratios = ratios[~(names.fullmatch("(.*: )?Intercept") | names.startswith(others))]
            parts["ratios"] = _Table.of(fit, ratios) if len(ratios) else None
        if has_follow_up(fit) and explanatory_columns(fit):
            parts["concordance"] = attempt("Concordance", lambda: concordance(fit, None, STRICT))
            if fit.regression.has_proportional_hazards:
                drifts = attempt("Proportional hazards", partial(drift_tests, fit))
                parts["drifts"] = None if drifts is None else _Table.of(fit, drifts, tests=True)
        if fit.is_mle and isinstance(fit.model, Regression) and fit.model.encoding.columns:
            is_long = len(fit.model.encoding.terms) > _MOST_TESTS
            why = "there are many, so ask for anova()" if is_long else None
            if (tests := attempt("Tests of the terms", partial(anova, fit, None), why)) is not None:
                parts |= {
                    "tests": _Table.of(fit, tests, tests=True),
                    "tested": tests.attrs["caption"],
                }
        if check is not None and check.table["mle"].notna().any():
            compared = check.table[list(_MLE_COLUMNS)].rename(columns=_MLE_COLUMNS)
            parts["compared"] = _Table.of(fit, compared)
            parts["comparison"] = _image(
                partial(plot_mle_check, labels=by_label(fit.model)), check.table
            )
    found = fit.warnings if diagnosis is None else diagnosis.problems
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayeslin.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.filters["worded"] = lambda text: printable(in_sentence(fit.model, text))
    return environment.get_template("page.html").render(
        parts,
        title=fit.model.title,
        formula=fit.model.encoding.formula,
        facts=facts(fit),
        notation=notation(fit),
        methods=methods(fit, estimates, diagnosis, check),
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
        title, note = take_caption(figure)
        figure.savefig(image, format="svg", dpi=130, metadata=blank)
    address = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return _Image(address, title, re.sub(r"; choose( others)? with names=", "", note))
