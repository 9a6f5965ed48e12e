"""A floor or a ceiling in a response that the model takes to be continuous."""

from __future__ import annotations

import numpy as np

from bayeslin.analysis.misfit.remedies import for_pile
from bayeslin.analysis.misfit.replicates import Replicates
from bayeslin.families.abilities import Atoms

# Rounding makes ties at every value, so a pile must tower over all the values between the ends.
_TIMES_THE_TALLEST = 3
_FEWEST_ROWS, _LEAST_SHARE, _FEWEST_VALUES = 10, 0.02, 5


def piles_at_limits(replicates: Replicates) -> list[str]:
    rows = replicates.rows
    values, counts = np.unique(rows.response[~rows.censored], return_counts=True)
    if replicates.is_discrete or len(values) < _FEWEST_VALUES:
        return []
    least = max(_FEWEST_ROWS, _LEAST_SHARE * len(rows), _TIMES_THE_TALLEST * counts[1:-1].max())
    atoms = Atoms.of(replicates.fit.regression.family).atoms
    return [
        f"Pile at a limit: {counts[at] / len(rows):.0%} of the rows are exactly {values[at]:.6g}, "
        f"the {end} value, which a continuous model cannot produce. "
        + for_pile(replicates, values[at], open_bound)
        for at, end, open_bound in ((0, "lowest", "lower"), (-1, "highest", "upper"))
        if counts[at] >= least and values[at] not in atoms
    ]
