"""Independent columns that each take one of a few levels."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.likelihoods import declaring
from bayeslin.likelihoods.generative import cells
from bayeslin.likelihoods.generative.part import Features, Memo, Observed, Setting
from bayeslin.likelihoods.generative.shares import (
    Shares,
    choose,
    concentration,
    declare_dirichlet,
    logs,
    probability_prior,
)
from bayeslin.posterior import Params


def one_hot(X: Any, sizes: np.ndarray, names: Iterable[str]) -> Any:
    """(rows, levels of all columns), from level codes. A missing value marks no level."""
    codes = cells.dense(X)
    known = ~np.isnan(codes)
    bad = known & ((codes < 0) | (codes >= sizes) | (codes != np.floor(codes)))
    cells.refuse_values(codes, bad, names, "that is not the code of one of its levels.")
    levels = (codes + (np.cumsum(sizes) - sizes))[known].astype(np.intp)
    row_starts = np.r_[0, known.sum(axis=1).cumsum()]
    return sparse.csr_array((np.ones(len(levels)), levels, row_starts), (len(codes), sizes.sum()))


class Categorical(Shares, Features):
    """The levels of all the columns lie along one axis, with a run for each column."""

    name = "level_probabilities"

    def __init__(self, setting: Setting, positions: np.ndarray, counts: np.ndarray) -> None:
        self.positions = positions
        self.names = [setting.columns[position] for position in positions]
        levels = [setting.levels[position] for position in positions]
        named = zip(self.names, levels, strict=True)
        self.dims = {self.name: ("class", "level")}
        self.coords = {
            "class": list(setting.classes),
            "level": [f"{name}={level}" for name, own in named for level in own],
        }
        self.keyed = [probability_prior(setting, self.name, position) for position in positions]
        self.priors = dict(self.keyed)
        sizes = [len(own) for own in levels]
        a = [
            concentration(key, prior, (len(counts), size))
            for (key, prior), size in zip(self.keyed, sizes, strict=True)
        ]
        super().__init__(setting, counts, np.hstack(a), sizes)
        self.runs = [slice(*ends) for ends in zip(self.starts, np.cumsum(sizes), strict=True)]
        self.memo = Memo()

    def declare(self, observed: Observed | None) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        tables = [
            declare_dirichlet(f"{self.name}_{column}", self.keyed[column][1], self.a[:, run])
            if self.sizes[column] > 1
            else pt.ones((len(self.a), 1))
            for column, run in enumerate(self.runs)
        ]
        shares = pm.Deterministic(
            self.name, pt.concatenate(tables, axis=1), dims=self.dims[self.name]
        )
        if observed is None:
            self.declare_counts(shares)
            return
        for column in np.flatnonzero(self.sizes > 1):
            name = f"x_level_{column}"
            codes = pm.Data(f"{name}_data", observed.X[:, column].astype(np.int64), dims="row")
            given = {"p": tables[column][observed.y]}
            declaring.observe(pm.Categorical, given, codes, observed.weights, name)

    def free(self, params: Params) -> Params:
        return {
            f"{self.name}_{column}": params[self.name][..., self.runs[column]]
            for column in np.flatnonzero(self.sizes > 1)
        }

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        table = self.memo.get(params, lambda: cells.LogTable(params[self.name]))
        return table.sums(one_hot(X, self.sizes, self.names))

    @cached_property
    def _mean_table(self) -> cells.LogTable:
        return cells.LogTable(self.mean()[self.name])

    def predictive(self, X: Any) -> np.ndarray:
        return self._mean_table.sums(one_hot(X, self.sizes, self.names))[0]

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shares = params[self.name][np.arange(len(y)), y]
        return np.column_stack([choose(shares[:, run], rng) for run in self.runs]).astype(float)

    def linear_form(self, point: Params) -> tuple[np.ndarray, np.ndarray, list[str]]:
        return logs(point[self.name][0]), np.zeros(len(self.a)), list(self.coords["level"])
