"""Independent columns of counts, each with a rate for each class."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from bayeslin.errors import DataError, PriorError
from bayeslin.generative import cells
from bayeslin.generative.cumulants import IndependentFeatures, log_gamma_cumulants
from bayeslin.generative.part import OneParameter, Setting, by_draw, quoted
from bayeslin.generative.shares import logs, numbers
from bayeslin.posterior import Params
from bayeslin.priors import (
    FLAT,
    Prior,
    check_scalar_prior,
    cut_to,
    is_flat,
    is_hierarchical,
    log_density_function,
)


def refuse_non_counts(X: Any, names: Iterable[str]) -> None:
    values = cells.stored(X)
    cells.refuse_values(
        X,
        (values < 0) | (values != np.floor(values)),
        names,
        "a Poisson count is a whole number from 0 up. Give it another distribution, such as "
        "'gaussian'.",
    )


class PoissonColumns(OneParameter, IndependentFeatures):
    """The conjugate prior of each rate is Gamma(alpha, beta), which is flat at (1, 0)."""

    name, distribution = "rates", "Poisson"

    def __init__(self, setting: Setting, positions: np.ndarray, sums: np.ndarray) -> None:
        super().__init__(setting, positions)
        self.set_axes(rate_feature=self.names)
        self.sums, self.rows = sums, setting.statistics["class_counts"][:, None]
        # With the largest rate as its mean, the prior adds or removes at most one event.
        largest = np.maximum((sums / np.maximum(self.rows, 1)).max(axis=0), 1)
        self.alpha, self.beta = np.ones(sums.shape), np.ones(sums.shape) / largest
        default = FLAT if setting.flat else Prior("Gamma", alpha=1, beta=1 / largest)
        members = setting.columns_by_key(positions, self.name)
        self.priors = {key: setting.given.get(key, default) for key in members}
        self.gamma: list[int] = []
        self.others: list[tuple[Prior, list[int]]] = []
        for key, columns in members.items():
            self._read_prior(key, self.priors[key], columns)
        self.gamma.sort()
        self.conjugate = all(is_flat(prior) for prior, _ in self.others)
        self.alpha_n, self.beta_n = self.alpha + sums, self.beta + self.rows

    def _read_prior(self, key: str, prior: Prior, columns: list[int]) -> None:
        by_rate = prior.distribution == "Gamma" and set(prior.parameters) == {"alpha", "beta"}
        if not by_rate or is_hierarchical(prior):
            check_scalar_prior(key, prior)
            self.priors = {**self.priors, key: cut_to("positive", prior, key)}
            self.others.append((prior, columns))
            self.beta[:, columns] *= not is_flat(prior)
            return
        self.gamma += columns
        for argument, values in (("alpha", self.alpha), ("beta", self.beta)):
            if key == self.name:
                given = numbers(key, prior, argument, values.shape, positive=True)[:, columns]
            else:
                given = numbers(key, prior, argument, (len(values), len(columns)), positive=True)
            values[:, columns] = given

    def check(self, method: str) -> None:
        if len(undefined := np.argwhere(self.beta_n == 0)):
            raise DataError(
                f"Class {quoted(self.setting.classes[undefined[0, 0]])} has no rows, so a flat "
                "prior leaves its rates undefined. Add rows, or use prior='weak'."
            )
        if method == "map" and len(unbounded := np.flatnonzero(self.alpha_n < 1)):
            raise PriorError(
                f"The posterior density of {quoted(self.labels()[unbounded[0]])} is unbounded, as "
                "its count and its prior's alpha sum to less than 1. Use an alpha of 1 or more."
            )

    def mode(self) -> tuple[Params, Params]:
        excess = self.sums + (self.alpha - 1)
        errors = np.sqrt(excess) / self.beta_n
        return {self.name: (excess / self.beta_n)[None]}, {self.name: errors[None]}

    def intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        """The score interval, which keeps a width where no event was seen."""
        rows = np.divide(estimate, sd**2, out=self.beta_n.flatten(), where=sd * estimate > 0)
        z = special.ndtri((1 + prob) / 2)
        reach = z * np.sqrt(rows * estimate + z**2 / 4)
        return np.maximum(estimate + (z**2 / 2 + np.array([-reach, reach])) / rows, 0)

    def draws(self, count: int, rng: np.random.Generator) -> Params:
        gammas = rng.standard_gamma(self.alpha_n, (count, *self.sums.shape))
        return {self.name: gammas / self.beta_n}

    def mean(self) -> Params:
        return {self.name: (self.alpha_n / self.beta_n)[None]}

    def marginals(self, tails: tuple[float, float]) -> np.ndarray:
        # Wide tables repeat the same few counts, and a quantile is slow.
        shapes, back = np.unique(self.alpha_n.ravel(), return_inverse=True)
        columns = [shapes, np.sqrt(shapes), *(special.gammaincinv(shapes, p) for p in tails)]
        return np.column_stack(columns)[back] / self.beta_n.reshape(-1, 1)

    def log_prior(self, params: Params) -> np.ndarray:
        rates = params[self.name]
        densities = special.xlogy(self.alpha - 1, rates) - self.beta * rates
        for prior, own in self.others:
            densities[..., own] = log_density_function(prior)(rates[..., own])
        return by_draw(densities).sum(axis=1)

    def prior_influence(self) -> np.ndarray:
        alpha = self.alpha_n + np.maximum(self.alpha - 1, -self.alpha / 2)
        shift = alpha * self.beta_n / (self.beta_n + self.beta) - self.alpha_n
        return (np.abs(shift) / np.sqrt(self.alpha_n)).ravel()

    def _read(self, X: Any) -> tuple[Any, Any, np.ndarray]:
        """The counts, where they are missing, and each row's sum of log factorials."""
        X, missing = cells.split_missing(X)
        refuse_non_counts(X, self.names)
        return X, missing, cells.log_factorials(X)

    def log_density(self, params: Params, X: Any) -> np.ndarray:
        X, missing, factorials = self._read(X)
        rates = params[self.name]
        table, totals = self.memo.get(params, lambda: (cells.LogTable(rates), rates.sum(axis=-1)))
        scores = table.sums(X) - totals[:, None] - factorials
        if missing is not None:
            scores += cells.apply_table(missing, cells.as_table(rates))
        return scores

    @cached_property
    def _predictive_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """(columns, classes): the log probability of 0, and the log decay of each further count."""
        return -(self.alpha_n * np.log1p(1 / self.beta_n)).T, -np.log1p(self.beta_n).T

    def predictive(self, X: Any) -> np.ndarray:
        """Negative binomial."""
        X, missing, factorials = self._read(sparse.csr_array(X))
        at_zero, decay = self._predictive_tables
        scores = at_zero.sum(axis=0) + X @ decay - factorials
        for k, alpha in enumerate(self.alpha_n):
            rising = special.gammaln(alpha[X.indices] + X.data) - special.gammaln(alpha[X.indices])
            scores[:, k] += cells.with_values(X, rising).sum(axis=1)
        return scores if missing is None else scores - missing @ at_zero

    def cell_cumulants(self, values: np.ndarray, columns: np.ndarray, seen: int) -> np.ndarray:
        alpha, beta = self.alpha_n[:, columns] + seen * values, self.beta_n[:, columns] + seen
        first, second, third = log_gamma_cumulants(alpha)
        return np.array(
            [
                values * (first - np.log(beta)) - alpha / beta,
                values**2 * second - 2 * values / beta + alpha / beta**2,
                values**3 * third + 3 * values / beta**2 - 2 * alpha / beta**3,
            ]
        )

    def generate(self, params: Params, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(params[self.name][np.arange(len(y)), y]).astype(float)

    def linear_form(self, point: Params) -> tuple[np.ndarray, np.ndarray, list[str]]:
        rates = point[self.name][0]
        return logs(rates), -rates.sum(axis=1), self.names
