"""Which group each row is in."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from bayeslin.data.formulas.structure import GroupTerm
from bayeslin.data.formulas.values import Values
from bayeslin.data.variables.levels import warn_of_lookalikes
from bayeslin.errors import DataError, DataWarning, listing, warn


def learn_groups(group: GroupTerm, values: Values) -> tuple[tuple, ...]:
    if len(keys := learn_combinations(group, values)) < 2:
        raise DataError(
            f"The grouping {group.key!r} has only one level, so groups cannot be compared. "
            "Leave the group term out."
        )
    return keys


def learn_combinations(group: GroupTerm, values: Values) -> tuple[tuple, ...]:
    """The combinations of labels that occur, in the order of the columns' levels."""
    for name in group.columns:
        warn_of_lookalikes(name, values.columns[name].levels())
    return tuple(_combinations([values.columns[name].labelled for name in group.columns])[1])


def level_labels(keys: Sequence[tuple]) -> tuple:
    return tuple(key[0] if len(key) == 1 else ":".join(map(str, key)) for key in keys)


def group_codes(group: GroupTerm, values: Values, known: tuple[tuple, ...]) -> np.ndarray:
    codes, new = combination_codes(group, values, known)
    by_spelling = {_folded(key): key for key in known} if new else {}
    if mistyped := next((key for key in new if _folded(key) in by_spelling), None):
        warn(
            f"Check the spelling. {listing(mistyped)} in {group.key!r} is treated as a new group, "
            f"but differs from {listing(by_spelling[_folded(mistyped)])} only by case or padding.",
            DataWarning,
        )
    return codes


def combination_codes(
    group: GroupTerm, values: Values, known: tuple[tuple, ...]
) -> tuple[np.ndarray, list[tuple]]:
    """Positions among the known ones, and the new ones, which get codes past the last."""
    codes, keys = _combinations_as(group.columns, values, known)
    if tuple(keys) == known:  # as in the training rows
        return codes, []
    positions = {key: position for position, key in enumerate(known)}
    found = np.array([positions.setdefault(key, len(positions)) for key in keys], np.intp)
    return found[codes], list(positions)[len(known) :]


def stratum_codes(names: Sequence[str], values: Values) -> np.ndarray:
    """In the order of the columns' levels. With no columns, all the rows are one stratum."""
    for name in names:
        warn_of_lookalikes(name, values.columns[name].levels())
    everyone = np.zeros(len(values.index), np.intp), [None]
    return _combinations([everyone, *(values.columns[name].labelled for name in names)])[0]


def learn_strata(names: Sequence[str], values: Values) -> tuple[tuple, ...]:
    for name in names:
        warn_of_lookalikes(name, values.columns[name].levels())
    return tuple(_combinations([values.columns[name].labelled for name in names])[1])


def known_stratum_codes(
    names: Sequence[str], values: Values, known: tuple[tuple, ...]
) -> np.ndarray:
    """Positions among the known strata. Each new one gets its own code past the last."""
    codes, keys = _combinations_as(names, values, known)
    positions = {key: position for position, key in enumerate(known)}
    return np.array([positions.setdefault(key, len(positions)) for key in keys], np.intp)[codes]


def _combinations_as(
    names: Sequence[str], values: Values, known: tuple[tuple, ...]
) -> tuple[np.ndarray, list[tuple]]:
    """With the labels in the types of the known ones."""
    return _combinations(
        [
            values.columns[name].labelled_as(dict.fromkeys(key[position] for key in known))
            for position, name in enumerate(names)
        ]
    )


def _folded(key: tuple) -> tuple[str, ...]:
    return tuple(str(label).strip().casefold() for label in key)


def _combinations(columns: list[tuple[np.ndarray, Sequence]]) -> tuple[np.ndarray, list[tuple]]:
    """From each column's codes and labels."""
    (codes, labels), *others = columns
    occurs = np.bincount(codes, minlength=len(labels)) > 0  # a Categorical's may not
    keys: list[tuple] = list(zip(compress(labels, occurs.tolist())))
    codes = codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]
    for own, labels in others:
        codes, pairs = pd.factorize(codes * len(labels) + own, sort=True)
        keys = [(*keys[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs.tolist()]
    return codes, keys
