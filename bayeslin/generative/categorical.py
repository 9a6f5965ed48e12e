"""Independent columns that each take one of a few levels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.generative import cells
from bayeslin.generative.part import Setting
from bayeslin.generative.shares import (
    UNIFORM,
    ColumnShares,
    choose,
    concentration,
    probability_prior,
    weak_concentration,
)
from bayeslin.posterior import Params
from bayeslin.priors import Prior


def one_hot(X: Any, sizes: np.ndarray, names: Iterable[str]) -> Any:
    """(rows, levels of all columns), from level codes. A missing value marks no level."""
    codes = cells.dense(X)
    known = ~np.isnan(codes)
    bad = known & ((codes < 0) | (codes >= sizes) | (codes != np.floor(codes)))
    cells.refuse_values(codes, bad, names, "that is not the code of one of its levels.")
    levels = (codes + (np.cumsum(sizes) - sizes))[known].astype(np.intp)
    row_starts = np.r_[0, known.sum(axis=1).cumsum()]
    return sparse.csr_array((np.ones(len(levels)), levels, row_starts), (len(codes), sizes.sum()))


class Categorical(ColumnShares):
    """The levels of all the columns lie along one axis, with a run for each column."""

    name, distribution = "level_probabilities", "Categorical"

    def __init__(self, setting: Setting, positions: np.ndarray, counts: np.ndarray) -> None:
        super().__init__(setting, positions)
        levels = [setting.levels[position] for position in positions]
        named = zip(self.names, levels, strict=True)
        self.set_axes(level=[f"{name}={level}" for name, own in named for level in own])
        sizes = [len(own) for own in levels]
        self.runs = [
            slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)
        ]
        table = weak_concentration(setting, self.name, counts, sizes)
        weak = UNIFORM if table is None else Prior("Dirichlet", a=table)
        self.keyed = [probability_prior(setting, self.name, at, weak) for at in positions]
        self.priors = dict(self.keyed)
        # One table may cover the levels of all the columns.
        whole = {
            key: concentration(key, prior, counts.shape)
            for key, prior in self.priors.items()
            if key == self.name and np.shape(prior.parameters.get("a", 1))[-1:] == counts.shape[-1:]
        }
        a = [
            whole[key][:, run] if key in whole else concentration(key, prior, counts[:, run].shape)
            for (key, prior), run in zip(self.keyed, self.runs, strict=True)
        ]
        self.set_counts(counts, np.hstack(a), sizes)

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        return self.log_table(params).sums(one_hot(X, self.sizes, self.names))

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shares = params[self.name][np.arange(len(y)), y]
        return np.column_stack([choose(shares[:, run], rng) for run in self.runs]).astype(float)
