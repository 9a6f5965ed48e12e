"""The estimates as text, laid out for a paper."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import add

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.analysis.answer import captioned
from bayeslin.analysis.labels import readable, wording
from bayeslin.analysis.mle_check import find_mle
from bayeslin.analysis.naming import narrowness
from bayeslin.analysis.summary import COLUMNS, at_boundary, summarise
from bayeslin.data.design import Design
from bayeslin.errors import LimitError, OptionError, Unsupported, warn
from bayeslin.fit import Fit
from bayeslin.model import Model

SECTIONS = "main", "further", "other"  # coefficients, those of further formulas, and the rest
FOLDED = "included"


@dataclass(frozen=True)
class Line:
    label: str
    section: str
    row: int | None  # of the summary; None for a reference level or a folded factor
    column: int | None = None  # of the design; for a reference level, ~ its factor's first


def table(
    fit: Fit, prob: float, exponentiate: bool, mle: bool, digits: int, max_levels: int
) -> pd.DataFrame:
    model = fit.model
    if mle and (fit.is_mle or not model.probabilistic):
        raise OptionError("mle=True sets the MLE beside a posterior. See compare_mle() instead.")
    heading = model.ratio_name if exponentiate else "Estimate"
    columns = _cells(fit, heading, prob, exponentiate, digits)
    if mle:
        best, reasons = find_mle(fit)
        if best is None:
            warn(f"Report the posterior alone. The table has no MLE. {reasons[0]}")
            columns["MLE"] = ["none"] * len(model.labels)
        else:
            columns |= _cells(best, "MLE", prob, exponentiate, digits, "MLE ")

    counts = _level_counts(fit, _factors(model, max_levels))
    # Exponentiated, neither a further formula's coefficients nor a scale is what the heading says.
    subheadings = {
        "further": ("Other formulas", {heading: Model.ratio_name}),
        "other": ("Not exponentiated", {heading: "Estimate"}),
    }
    lines: list[tuple[str, dict[str, str]]] = []
    for line in named_lines(fit, max_levels):
        if exponentiate and line.section in subheadings:
            lines.append(subheadings.pop(line.section))
        cells = {heading: FOLDED if line.column is None else f"{int(exponentiate)} (reference)"}
        if line.row is not None:
            cells = {title: values[line.row] for title, values in columns.items()}
        own_counts = {} if line.column is None else counts.get(line.column, {})
        lines.append((line.label, cells | own_counts))
    lines += [(title, {heading: text}) for title, text in totals(fit).items()]
    order = [*columns, *next(iter(counts.values()), ())]
    index = pd.Index([label for label, _ in lines])
    found = pd.DataFrame([cells for _, cells in lines], index, order).fillna("")
    return captioned(found, *caveat) if (caveat := narrowness(fit)) else found


def named_lines(fit: Fit, max_levels: int) -> Iterator[Line]:
    """The summary's rows and the reference levels. A factor with more levels has one line."""
    model, factors, folds = fit.model, _factors(fit.model, max_levels), set[str]()
    prefixes = tuple(f"{block.parameter}: " for block in model.encoding.blocks if block.parameter)
    rows = zip(readable(model), model.labels, model.coefficient_rows, strict=True)
    for row, (label, raw, is_coefficient) in enumerate(rows):
        is_further = label.column is None and raw.startswith(prefixes)
        section = "other" if not is_coefficient else "further" if is_further else "main"
        if not (fold := label.fold(max_levels)):
            if is_coefficient and label.column is not None and label.column in factors:
                yield Line(label.reference, section, None, ~label.column)
            yield Line(label.text, section, row, label.column)
        elif fold not in folds:
            folds.add(fold)
            yield Line(fold, section, None)


def as_text(fit: Fit, prob: float, exponentiate: bool, digits: int) -> pd.DataFrame:
    """The summary's `estimate`, `sd` and `interval` as text, beside any `p_value`."""
    if digits > limits.TABLE_DIGITS:
        raise LimitError(
            f"digits can be {limits.TABLE_DIGITS} at most. The estimates hold about 16 digits."
        )
    found, lines = summarise(fit, prob, exponentiate, diagnostics=False), []
    for values, edge in zip(found[COLUMNS].to_numpy(), at_boundary(fit), strict=True):
        estimate, sd, lower, upper = values
        # Enough decimals that a small effect does not print as zero.
        width = upper - lower if upper > lower else 0 if edge else abs(estimate)
        places = max(digits, 1 - int(np.floor(np.log10(width)))) if 0 < width < np.inf else digits
        text = [
            f"{value:.{digits}e}" if places > 8 or abs(value) >= 1e9 else f"{value:z.{places}f}"
            for value in values
        ]
        absent = "none: at the boundary" if edge else ""
        interval = absent if np.isnan(lower) else f"{text[2]} to {text[3]}"
        lines.append((text[0], absent if np.isnan(sd) else text[1], interval))
    texts = pd.DataFrame(lines, found.index, ["estimate", "sd", "interval"])
    return texts.assign(p_value=found["p_value"].to_numpy()) if "p_value" in found else texts


def _cells(
    fit: Fit, heading: str, prob: float, exponentiate: bool, digits: int, prefix: str = ""
) -> dict[str, list[str]]:
    found, kind = as_text(fit, prob, exponentiate, digits), "CI" if fit.is_mle else "CrI"
    cells = {heading: [*found["estimate"]], f"{prefix}{100 * prob:g}% {kind}": [*found["interval"]]}
    if "p_value" in found:
        p_values = found["p_value"]
        cells[f"{prefix}p"] = [
            "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}" for p in p_values
        ]
    return cells


def _factors(model: Model, max_levels: int) -> dict[int, tuple[int, ...]]:
    """The columns of each unfolded factor that has a reference level, by the first of them."""
    encoding, found = model.encoding, {}
    for own in filter(None, encoding.terms.values()):
        first = wording(model).column(encoding.columns[own[0]])
        if first.reference and len(own) + 1 == first.levels <= max_levels:
            found[own[0]] = own
    return found


def _level_counts(fit: Fit, factors: dict[int, tuple[int, ...]]) -> dict[int, dict[str, str]]:
    """Rows and events of each dummy by its position, and of a reference by `~first dummy`."""
    labels = fit.model.encoding.classes
    timed = "events" in fit.model.outcome_counts
    titles = ["n", "Events"] if timed or (labels is not None and len(labels) == 2) else ["n"]
    has_trials = bool(trial_counts(fit.model))
    titles += ["Trials", "Successes"][: len(trial_counts(fit.model))]
    titles = [title + " (weighted)" * fit.is_design_based for title in titles]

    def sums(rows: Design) -> np.ndarray:
        events = ~rows.censored if timed else rows.response
        counted = [rows.extras["trials"], rows.response] if has_trials else [events]
        weights = np.array([rows.frequencies * each for each in [1, *counted][: len(titles)]])
        return np.column_stack([weights @ rows.X, weights.sum(axis=1)])

    counts: dict[int, np.ndarray] = {}
    if factors and fit.model.coefficient_rows.any():
        with suppress(Unsupported):  # the rows were streamed
            totals = fit.rows.reduce(sums, add)
            for first, positions in factors.items():
                counts |= {at: totals[:, at] for at in positions}
                counts[~first] = totals[:, -1] - totals[:, list(positions)].sum(axis=1)
    return {at: dict(zip(titles, map(_count, each), strict=True)) for at, each in counts.items()}


def _count(value: float) -> str:
    return f"{round(float(value), 2):z,.15g}"


def trial_counts(model: Model) -> dict[str, float]:
    """Of a binomial fit. Censored rows have no count of successes."""
    if "trials" not in model.encoding.extras or "failures" not in model.statistics:
        return {}
    successes, failures = (float(model.statistics[each]) for each in ("successes", "failures"))
    known = {} if model.outcome_counts else {"Successes": successes}
    return {"Trials": successes + failures} | known


def totals(fit: Fit) -> dict[str, str]:
    encoding, statistics = fit.model.encoding, fit.model.statistics
    words, weighted = wording(fit.model), ", weighted" * fit.is_design_based
    found = {"Observations": statistics["count"]}
    found |= {title + weighted: count for title, count in trial_counts(fit.model).items()}
    if encoding.classes is not None:
        by_class = list(zip(encoding.classes.tolist(), statistics["class_counts"], strict=True))
        title, shown = ("Events", by_class[1:]) if len(by_class) == 2 else ("Rows", by_class)
        title += weighted
        found |= {f"{title} ({words.response} = {label})": count for label, count in shown}
    found |= {kind.capitalize(): count for kind, count in fit.model.outcome_counts.items()}
    found |= {f"Groups ({words.block(term)})": len(term.levels) for term in encoding.groups}
    found |= {f"Absorbed ({words.block(term)})": len(term.levels) for term in encoding.absorbed}
    found["Rows dropped"] = fit.dropped
    return {title: _count(value) for title, value in found.items()}
