"""The estimates as text, laid out for a paper."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import add

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.analysis.mle_check import find_mle
from bayeslin.analysis.summary import COLUMNS, at_boundary, summarise
from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.errors import LimitError, OptionError, Unsupported, warn
from bayeslin.fit import Fit
from bayeslin.model import Model

SECTIONS = "main", "further", "other"  # coefficients, those of further formulas, and the rest


@dataclass(frozen=True)
class Line:
    label: str
    section: str
    row: int | None  # of the summary; None for a reference level
    column: int | None = None  # of the design; for a reference level, ~ its factor's first


def table(
    fit: Fit, prob: float = 0.95, exponentiate: bool = False, mle: bool = False, digits: int = 2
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

    counts = _level_counts(fit, _factors(model.encoding))
    # Exponentiated, neither a further formula's coefficients nor a scale is what the heading says.
    subheadings = {
        "further": ("Other formulas", {heading: Model.ratio_name}),
        "other": ("Not exponentiated", {heading: "Estimate"}),
    }
    lines: list[tuple[str, dict[str, str]]] = []
    for line in named_lines(fit):
        if exponentiate and line.section in subheadings:
            lines.append(subheadings.pop(line.section))
        cells = {heading: f"{int(exponentiate)} (reference)"}
        if line.row is not None:
            cells = {title: values[line.row] for title, values in columns.items()}
        own_counts = {} if line.column is None else counts.get(line.column, {})
        lines.append((line.label, cells | own_counts))
    lines += [(title, {heading: text}) for title, text in totals(fit).items()]
    order = [*columns, *next(iter(counts.values()), ())]
    index = pd.Index([label for label, _ in lines])
    return pd.DataFrame([cells for _, cells in lines], index, order).fillna("")


def named_lines(fit: Fit) -> Iterator[Line]:
    """The summary's rows under labels that a reader can follow, and the reference levels."""
    model, encoding = fit.model, fit.model.encoding
    factors, clean, trends = _factors(encoding), _cleaner(encoding), trend_columns(encoding)
    position = {name: at for at, name in enumerate(model.coords.get("term", ()))}
    prefixes = tuple(f"{block.parameter}: " for block in encoding.blocks if block.parameter)
    is_coefficient = model.coefficient_rows
    for row, label in enumerate(model.labels):
        name = label if label in position else label.partition(": ")[2]
        if label.startswith(prefixes) and label not in position:
            section = "further" if is_coefficient[row] else "other"
            yield Line(label.removesuffix(name) + clean(name), section, row)
        elif not is_coefficient[row] or name not in position:
            yield Line(label, "main" if is_coefficient[row] else "other", row)
        else:
            prefix, at = label.removesuffix(name), position[name]
            if at in factors:
                yield Line(prefix + clean(factors[at][0]), "main", None, ~at)
            yield Line(prefix + clean(name) + " (trend)" * (at in trends), "main", row, at)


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


def trend_columns(encoding: Encoding) -> set[int]:
    """Those that are only the straight part of a curve, such as `x` is of `s(x)`."""
    if encoding.formula is None:
        return set()
    side = encoding.parsed.sides[0]
    straight = {each.key for basis in side.bases for term in basis.unpenalised for each in term}
    terms = zip(side.fixed.terms, encoding.terms.values(), strict=True)
    return {at for term, columns in terms for at in columns if straight & {f.key for f in term}}


def _factors(encoding: Encoding) -> dict[int, tuple[str, tuple[int, ...]]]:
    """By the first column of each treatment-coded factor: its missing dummy, and its columns."""
    factors = {}
    for term, positions in encoding.terms.items():
        levels = encoding.learnt.levels.get(term) or encoding.learnt.levels.get(f"`{term}`", ())
        present = {encoding.columns[at] for at in positions}
        absent = [name for level in levels if (name := f"{term}[T.{level}]") not in present]
        if positions and len(absent) == 1:
            factors[positions[0]] = absent[0], positions
    return factors


def _cleaner(encoding: Encoding) -> Callable[[str], str]:
    """Turns `C(race)[T.2]:age` into `race: 2 × age`."""
    pieces = {":": " × "} | {name: name for name in encoding.variables if ":" in name}
    for key, levels in encoding.learnt.levels.items():
        label = key.strip("`")
        wrapped = re.fullmatch(r"C\(`?(.+?)`?(,.*)?\)", key)
        name = wrapped[1] if wrapped and wrapped[1] in encoding.variables else label
        for level in levels:
            pieces[f"{label}[T.{level}]"] = pieces[f"{label}[{level}]"] = f"{name}: {level}"
            pieces[f"{label}[S.{level}]"] = f"{name}: {level} vs the mean"
    pattern = re.compile("|".join(map(re.escape, sorted(pieces, key=len, reverse=True))))
    return lambda name: pattern.sub(lambda found: pieces[found[0]], name)


def _level_counts(
    fit: Fit, factors: dict[int, tuple[str, tuple[int, ...]]]
) -> dict[int, dict[str, str]]:
    """Rows and events of each dummy by its position, and of a reference by `~first dummy`."""
    labels = fit.model.encoding.classes
    timed = "events" in fit.model.outcome_counts
    titles = ["n", "Events"] if timed or (labels is not None and len(labels) == 2) else ["n"]
    titles = [title + " (weighted)" * fit.is_design_based for title in titles]

    def sums(rows: Design) -> np.ndarray:
        events = ~rows.censored if timed else rows.response
        weights = np.array([rows.frequencies, rows.frequencies * events])[: len(titles)]
        return np.column_stack([weights @ rows.X, weights.sum(axis=1)])

    counts: dict[int, np.ndarray] = {}
    if factors and fit.model.coefficient_rows.any():
        with suppress(Unsupported):  # the rows were streamed
            totals = fit.rows.reduce(sums, add)
            for first, (_, positions) in factors.items():
                counts |= {at: totals[:, at] for at in positions}
                counts[~first] = totals[:, -1] - totals[:, list(positions)].sum(axis=1)
    return {at: dict(zip(titles, map(_count, each), strict=True)) for at, each in counts.items()}


def _count(value: float) -> str:
    return f"{round(float(value), 2):z,.15g}"


def totals(fit: Fit) -> dict[str, str]:
    encoding, statistics = fit.model.encoding, fit.model.statistics
    found = {"Observations": statistics["count"]}
    if encoding.classes is not None:
        by_class = list(zip(encoding.classes.tolist(), statistics["class_counts"], strict=True))
        title, shown = ("Events", by_class[1:]) if len(by_class) == 2 else ("Rows", by_class)
        title += ", weighted" * fit.is_design_based
        found |= {f"{title} ({encoding.response} = {label})": count for label, count in shown}
    found |= {kind.capitalize(): count for kind, count in fit.model.outcome_counts.items()}
    found |= {f"Groups ({term.label})": len(term.levels) for term in encoding.groups}
    found |= {f"Absorbed ({term.label})": len(term.levels) for term in encoding.absorbed}
    found["Rows dropped"] = fit.dropped
    return {title: _count(value) for title, value in found.items()}
