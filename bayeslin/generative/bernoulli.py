"""Independent columns of zeros and ones."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayeslin.errors import DataWarning, PriorError, listing, warn
from bayeslin.generative import cells
from bayeslin.generative.part import Setting, by_draw, log_prior_of_columns
from bayeslin.generative.shares import (
    UNIFORM,
    ColumnShares,
    concentration,
    logs,
    numbers,
    probability_prior,
    weak_concentration,
)
from bayeslin.posterior import Params
from bayeslin.priors import Prior, check_scalar_prior, is_flat, is_hierarchical, reaches_beyond


def refuse_non_binary(X: Any, names: Iterable[str]) -> None:
    values = cells.stored(X)
    cells.refuse_values(
        X,
        (values != 0) & (values != 1),
        names,
        "its Bernoulli distribution allows only 0 and 1. Recode it, or give it another "
        "distribution, such as 'gaussian'.",
    )


class BernoulliColumns(ColumnShares):
    """Each column is a run of two outcomes, 0 and 1, and the share of 1 is reported."""

    name, distribution = "binary_probabilities", "Bernoulli"

    def __init__(
        self, setting: Setting, positions: np.ndarray, ones: np.ndarray, guessed: np.ndarray
    ) -> None:
        super().__init__(setting, positions)
        self.guessed = guessed  # which columns are Bernoulli only because of their values so far
        self.set_axes(binary_feature=self.names)
        zeros = np.maximum(setting.statistics["class_counts"][:, None] - ones, 0)
        counts, sizes = by_draw(np.stack([zeros, ones], axis=-1)), [2] * len(positions)
        weak = UNIFORM
        if (table := weak_concentration(setting, self.name, counts, sizes)) is not None:
            left = [position not in setting.column_keys for position in positions]
            weak = Prior("Beta", alpha=table[:, 1::2][:, left], beta=table[:, ::2][:, left])
        general, prior = probability_prior(setting, self.name, None, weak)
        members = setting.columns_by_key(positions, general)
        self.priors = priors = {key: setting.given.get(key, prior) for key in members}
        a = np.ones((*ones.shape, 2))
        self.others: list[tuple[Prior, list[int]]] = []
        for key, columns in members.items():
            if (pairs := _beta(key, priors[key], (len(ones), len(columns)))) is None:
                self.others.append((priors[key], columns))
            else:
                a[:, columns] = pairs
        self.set_counts(counts, by_draw(a), sizes)
        self.conjugate = not self.others
        self.beta_columns = np.setdiff1d(
            np.arange(len(positions)), [c for _, columns in self.others for c in columns]
        )

    def reported(self, shares: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(shares[..., 1::2])

    def shares(self, params: Params) -> np.ndarray:
        ones = params[self.name]
        return np.stack([1 - ones, ones], axis=-1).reshape(*ones.shape[:-1], -1)

    def log_prior(self, params: Params) -> np.ndarray:
        return super().log_prior(params) + log_prior_of_columns(self.others, params[self.name])

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        tables = self.memo.get(params, lambda: _Tables(params[self.name]))
        X, missing = cells.split_missing(self._checked(X))
        # Start from a row of zeros and take back the columns that are not, so X can stay sparse.
        not_zero = X if missing is None else X + missing
        scores = tables.ones.sums(X) - cells.apply_table(not_zero, tables.zeros.logs)
        scores += tables.all_zero
        if (certain := tables.zeros.zeros) is not None:
            scores[cells.apply_table(not_zero, certain) < tables.certain_ones] = -np.inf
        return scores

    def _checked(self, X: Any) -> Any:
        """The rows, with a value missing where it shows that a guess was wrong."""
        values = cells.stored(X)
        other = (values != 0) & (values != 1) & ~np.isnan(values)
        if not other.any():
            return X
        columns = np.broadcast_to(cells.stored_columns(X), values.shape)
        declared = other & ~self.guessed[columns]
        refuse_non_binary(cells.with_values(X, np.where(declared, values, 0)), self.names)
        warn(
            "To use values other than 0 and 1, set distribution= to 'gaussian', 'poisson' or, for "
            "counts of words, 'multinomial'. In training, "
            f"{listing(self.names[j] for j in np.unique(columns[other]))} held only 0 and 1, so "
            "'auto' chose Bernoulli, and other values now count as missing.",
            DataWarning,
        )
        return cells.with_values(X, np.where(other, np.nan, values))

    def cumulants(self, X: Any, seen: int) -> np.ndarray:
        return super().cumulants(self._checked(X), seen)

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        ones = params[self.name][np.arange(len(y)), y]
        return (rng.random(ones.shape) < ones).astype(float)

    def linear_form(self, point: Params) -> tuple[np.ndarray, np.ndarray, list[str]]:
        ones = point[self.name][0]
        return logs(ones) - logs(1 - ones), logs(1 - ones).sum(axis=1), self.names


class _Tables:
    def __init__(self, ones: np.ndarray) -> None:
        self.ones = cells.LogTable(ones)
        self.zeros = cells.LogTable(1 - ones)
        self.all_zero = self.zeros.logs.sum(axis=0)[:, None]
        self.certain_ones = (ones == 1).sum(axis=-1)[:, None]


def _beta(key: str, prior: Prior, shape: tuple[int, int]) -> np.ndarray | None:
    """The concentrations of 0 and 1 along a last axis, or None if the prior is not conjugate."""
    if not is_hierarchical(prior):
        if is_flat(prior) or prior.distribution == "Dirichlet":
            return concentration(key, prior, (*shape, 2))
        if prior.distribution == "Beta" and set(prior.parameters) == {"alpha", "beta"}:
            sides = [numbers(key, prior, side, shape, positive=True) for side in ("beta", "alpha")]
            return np.stack(sides, axis=-1)
    check_scalar_prior(key, prior)
    if reaches_beyond(prior, "unit"):
        raise PriorError(
            f"The prior {prior} for {key!r} must describe one probability, between 0 and 1. "
            "Use bl.Prior('Beta', alpha=..., beta=...), for example."
        )
    return None
