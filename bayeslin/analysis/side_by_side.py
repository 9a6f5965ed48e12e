"""The estimates of several fits in one table of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from bayeslin.analysis.criteria import TITLES, criteria_to_show
from bayeslin.analysis.labels import wording
from bayeslin.analysis.naming import narrowness
from bayeslin.analysis.table import FOLDED, SECTIONS, as_text, named_lines, totals
from bayeslin.errors import listing
from bayeslin.fit import Fit
from bayeslin.regression.least_squares import least_squares_of

_SPREADS = {"interval": ("confidence", "credible"), "sd": ("standard error", "posterior sd")}
_STARS = 0.05, 0.01, 0.001

type _Column = dict[tuple[str, int], tuple[str, ...]]  # cells, by a label and its recurrence


def side_by_side(
    fits: Mapping[str, Fit],
    prob: float,
    exponentiated: Sequence[bool],
    spread: str,
    stars: bool,
    digits: int,
    max_levels: int,
) -> tuple[list[pd.DataFrame], list[str]]:
    """The table's parts, each with a column for every fit, and the notes to go beneath them."""
    pairs = list(zip(fits.values(), exponentiated, strict=True))
    sections = [
        _estimates(fit, prob, ratios, spread, stars, digits, max_levels) for fit, ratios in pairs
    ]
    parts = [list(part) for part in zip(*sections, strict=True)]
    parts.append([_cells(_described(fit, ratios, any(exponentiated))) for fit, ratios in pairs])
    parts.append([_cells(totals(fit)) for fit in fits.values()])
    parts.append([_cells(_criteria(fit)) for fit in fits.values()])
    frames = [_merged(columns, list(fits)) for columns in parts if any(columns)]
    return frames, _notes(fits, prob, any(exponentiated), spread, stars)


def _estimates(
    fit: Fit,
    prob: float,
    exponentiate: bool,
    spread: str,
    stars: bool,
    digits: int,
    max_levels: int,
) -> list[_Column]:
    text, seen = as_text(fit, prob, exponentiate, digits), Counter[str]()
    sections: dict[str, _Column] = {section: {} for section in SECTIONS}
    for line in named_lines(fit, max_levels):
        cells: tuple[str, ...] = (FOLDED if line.column is None else "reference",)
        if line.row is not None:
            own = text.iloc[line.row]
            marks = sum(stars and own.get("p_value", 1) < level for level in _STARS)
            cells = own["estimate"] + "*" * marks, f"({own[spread]})" if own[spread] else ""
        seen[line.label] += 1
        sections[line.section][line.label, seen[line.label]] = cells
    return list(sections.values())


def _described(fit: Fit, exponentiate: bool, any_ratios: bool) -> dict[str, str]:
    model, method = fit.model, "posterior mode" if fit.posterior.is_point else "posterior"
    found = {"Response": wording(model).response, "Model": model.title}
    mle = "REML" if model.is_restricted else "MLE"
    found["Method"] = mle if fit.is_mle else method if model.probabilistic else "no likelihood"
    if fit.posterior.imputations > 1:
        found["Imputations"] = str(fit.posterior.imputations)
    if fit.has_own_errors:
        found["Errors"] = str(model.encoding.recipe.jackknife)
    if any_ratios:
        found["Coefficients"] = model.ratio_name if exponentiate else "not exponentiated"
    return found


def _criteria(fit: Fit) -> dict[str, str]:
    found = {TITLES[name]: f"{value:z.1f}" for name, value in criteria_to_show(fit).items()}
    model, encoding = fit.model, fit.model.encoding
    if not (found and fit.regression.sufficient and (encoding.intercept or encoding.absorbed)):
        return found
    whole = model.statistics.get("unabsorbed_moments", model.statistics["moments"])
    explained = 1 - least_squares_of(fit.regression).rss / (whole.count * whole.sd[-1] ** 2)
    return {"R²": f"{explained:z.3f}"} | found


def _cells(by_label: Mapping[str, str]) -> _Column:
    return {(label, 1): (text,) for label, text in by_label.items()}


def _merged(columns: Sequence[_Column], names: list[str]) -> pd.DataFrame:
    """A row that the earlier fits lack goes before the next one that they have."""
    order: list[tuple[str, int]] = []
    for column in columns:
        at, places = len(order), {key: place for place, key in enumerate(order)}
        for key in reversed(column):
            if key in places:
                at = min(at, places[key])
            else:
                order.insert(at, key)
    labels, lines = [], []
    for key in order:
        first, second = zip(*((*each.get(key, ()), "", "")[:2] for each in columns), strict=True)
        labels += [key[0], *[""] * any(second)]
        lines += [first, *[second] * any(second)]
    return pd.DataFrame(lines, labels, names)


def _notes(
    fits: Mapping[str, Fit], prob: float, any_ratios: bool, spread: str, stars: bool
) -> list[str]:
    used = " or ".join(dict.fromkeys(_SPREADS[spread][not fit.is_mle] for fit in fits.values()))
    what = f"{100 * prob:g}% {used} interval" if spread == "interval" else used
    notes = [f"Beneath each estimate is its {what}."]
    if any_ratios:
        notes.append("Only coefficients are exponentiated.")
    if stars:
        levels = ", ".join(f"{'*' * count} p < {level}" for count, level in enumerate(_STARS, 1))
        notes.append(levels + ", in MLEs" * any(not fit.is_mle for fit in fits.values()) + ".")
    if narrow := [name for name, fit in fits.items() if narrowness(fit)]:
        notes.append(f"The data show the intervals of {listing(narrow)} to be too narrow.")
    if doubtful := [name for name, fit in fits.items() if fit.warnings]:
        notes.append(f"Fitting {listing(doubtful)} gave warnings.")
    return notes
