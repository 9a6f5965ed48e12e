"""Variables' labels, as Stata, SPSS and SAS have them, kept in a frame's `attrs`."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import pandas as pd

from bayeslin.errors import DataError

KEY = "variable_labels"


class _Labels(dict[str, str]):
    def __deepcopy__(self, memo: Any) -> Self:
        """pandas copies `attrs` at every step, which a survey's thousands of labels would slow."""
        return type(self)(self)


def with_labels(frame: pd.DataFrame, labels: Mapping[str, str | None]) -> pd.DataFrame:
    if given := {name: text for name, text in labels.items() if text}:
        frame.attrs[KEY] = _Labels(given)
    return frame


def labels_of(X: Any, names: Iterable[str]) -> dict[str, str]:
    """Those of these columns, where they have any."""
    given = X.attrs.get(KEY, {}) if isinstance(X, pd.DataFrame) else {}
    if not isinstance(given, Mapping):
        raise DataError(f"attrs[{KEY!r}] must be a dict from the columns' names to their labels.")
    texts = {name: str(given.get(name) or "").strip() for name in names} if given else {}
    return {name: text for name, text in texts.items() if text}
