"""Columns of codes with value labels, as Stata, SPSS and R's haven keep them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayeslin.errors import DataWarning, listing, warn


@dataclass(frozen=True)
class Coded:
    name: str
    values: pd.Series
    labels: Mapping[Any, str] = field(default_factory=dict)  # by code
    title: str | None = None  # the variable's own label


def labelled_frame(columns: Sequence[Coded]) -> pd.DataFrame:
    """A column whose codes all have labels becomes a Categorical, with a level for each code."""
    series, partly = [], []
    for column in columns:
        values, labels = column.values, _distinct(column.labels)
        codes = sorted(set(values.dropna()) - {""}) if labels else []
        named = {code: labels[code] for code in codes if code in labels}
        if levels := list(named.values()):
            if len(levels) < len(codes):
                partly.append(f"{column.name} ({levels[0]})")
            else:
                values = pd.Series(pd.Categorical(values.map(named), levels))
        series.append(values.rename(column.name))
    if partly:
        kept = f"Only some values have labels in {listing(partly)}, so the codes were kept."
        warn(f"Make missing any labelled code that stands for a missing value. {kept}", DataWarning)
    return pd.concat(series, axis="columns")


def _distinct(labels: Mapping[Any, str]) -> dict[Any, str]:
    """A blank label becomes its code, and one that several codes share gets the code as well."""
    written = {code: str(code).removesuffix(".0") for code in labels}
    texts = {code: label if label.strip() else written[code] for code, label in labels.items()}
    counts = Counter(texts.values())
    return {
        code: text if counts[text] == 1 else f"{text} ({written[code]})"
        for code, text in texts.items()
    }
