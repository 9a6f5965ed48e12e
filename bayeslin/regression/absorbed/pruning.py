"""The rows and the columns that absorbed effects leave nothing to say, and that a fit omits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.data.schema import Training
from bayeslin.errors import DataError, DataWarning, listing, warn
from bayeslin.families.base import Family
from bayeslin.regression.absorbed.within import informative_rows, level_codes, redundant_columns

type Read = tuple[Encoding, Training]


def without_infinite_effects(
    encoding: Encoding, training: Training, family: Family, relearn: Callable[[np.ndarray], Read]
) -> Read:
    """`relearn` reads only the rows that it is told to keep."""
    if (keep := informative_rows(encoding, family, training.design)).all():
        return encoding, training
    names, response = listing(block.label for block in encoding.absorbed), encoding.response
    if not keep.any():
        raise DataError(
            f"The absorbed effects of {names} predict every value of {response!r} perfectly, so no "
            "rows are left. Only factors belong after '|', and their levels need several rows."
        )
    warn(
        "To keep every row, use group effects, as in (1 | g). Left out "
        f"{np.count_nonzero(~keep):,} of {len(keep):,} rows whose {response!r} the absorbed "
        f"effects of {names} predict perfectly, as in a level with only zeros. They say nothing "
        "about the slopes, and effects and means are for the other rows.",
        DataWarning,
    )
    left_out = {}
    factors = zip(encoding.parsed.absorbed, level_codes(encoding, training.design), strict=True)
    for factor, codes in factors:
        if (is_empty := np.bincount(codes, keep) == 0).any():
            left_out[factor.key] = tuple(compress(encoding.learnt.groups[factor.key], is_empty))
    encoding, training = relearn(keep)
    return type(encoding)(encoding.recipe, replace(encoding.learnt, left_out=left_out)), training


def without_redundant_columns(
    encoding: Encoding, training: Training, statistics: Statistics
) -> Read | None:
    """None if there are none."""
    if not (is_redundant := redundant_columns(statistics)).any():
        return None
    names = tuple(compress(encoding.columns, is_redundant))
    warn(
        f"Drop what is redundant from the formula. Left out {listing(names)}, which the absorbed "
        f"effects of {listing(block.label for block in encoding.absorbed)} make redundant: nothing "
        f"of {'them' if names[1:] else 'it'} varies apart from those and the other columns.",
        DataWarning,
    )
    rows = replace(training.design, X=training.design.X[:, ~is_redundant])
    learnt = replace(encoding.learnt, redundant=names)
    return type(encoding)(encoding.recipe, learnt), replace(training, design=rows)
