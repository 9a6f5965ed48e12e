"""Awkward data, split awkwardly, and what it means for two fits to agree."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bayeslin.data.partitions.batches import Batches

CUTS = [0, 1, 90, 90, 250, 400]  # one row, then an empty part


def awkward(case, offset=1e8):
    """Sorted by the response, with a column far from zero and a level only in the last part."""
    table = case.data(400).sort_values("y", kind="stable", ignore_index=True)
    table["u"] += offset
    table.loc[table.index[251::3], "tree"] = "yew"
    return table


def split(table, cuts=CUTS):
    return [table[start:stop] for start, stop in pairwise(cuts)]


def as_dask(table, cuts=CUTS):
    parts = split(table, cuts)
    return dd.from_map(parts.__getitem__, range(len(parts)), meta=table[:0], enforce_metadata=False)


def as_batches(table, cuts=CUTS):
    return Batches(lambda: iter(split(table, cuts)))


def assert_same(ours, theirs, tolerance=1e-8):
    """Estimates, in units of their own size or spread, and the spreads too."""
    ours, theirs = ours.summary(), theirs.summary()
    pd.testing.assert_index_equal(ours.index, theirs.index)
    unit = np.fmax(theirs["estimate"].abs(), theirs["sd"]).replace(0, 1)
    np.testing.assert_array_less((ours["estimate"] - theirs["estimate"]).abs() / unit, tolerance)
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=100 * tolerance)
