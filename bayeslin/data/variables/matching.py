"""Recognise a fitted label in new rows that store it in another type."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bayeslin.data.schema import Label
from bayeslin.errors import DataError, listing

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d[\d:.]*(?:Z|[-+][\d:]+)?)?")
_OTHER_DATE = re.compile(
    r"(?:\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?|\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})(?:[ T]\d\d?:.*)?"
)


def as_fitted(name: str, labels: Sequence[Label], known: Collection[Label]) -> list[Label]:
    """The labels, with the known one in place of each that is the same date or float32."""
    new = [label for label in labels if label not in known]
    if not new:
        return list(labels)
    fitted: dict[object, list[Label]] = {}
    for label in known:
        fitted.setdefault(_value(label), []).append(label)
    forms, same = set(map(_date_form, known)), {}
    for label in new:
        alike = [each for each in fitted.get(_value(label), ()) if _is_recast(label, each)]
        if len(alike) == 1:
            same[label] = alike[0]
        elif alike or (None not in forms and _date_form(label) not in {None, *forms}):
            raise DataError(
                f"Column {name!r} has {label!r}, which cannot be matched with the fitted values, "
                f"such as {listing(alike or known, 3)}. Give it the type that it had in the fit."
            )
    return [same.get(label, label) for label in labels]


def _value(label: Label) -> object:
    """What a label shares with its copies in other types."""
    if isinstance(label, str) and _ISO_DATE.fullmatch(label):
        try:
            return pd.Timestamp(label)
        except ValueError:
            return label
    # Whole numbers are left alone, or two large IDs would be taken for one.
    return _single(label) if isinstance(label, float) and not label.is_integer() else label


def _single(label: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float32(label))


def _is_recast(label: Label, fitted: Label) -> bool:
    """Of two labels with one `_value`. Two doubles may just be close."""
    return isinstance(label, str) or _value(label) in (label, fitted)


def _date_form(label: Label) -> str | None:
    """Dates of different forms cannot be compared. None if the label is not a date."""
    if isinstance(value := _value(label), pd.Timestamp):
        return "local" if value.tz is None else "zoned"
    return "written" if isinstance(label, str) and _OTHER_DATE.fullmatch(label) else None
