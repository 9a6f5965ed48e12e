"""Probabilities that sum to one, under Dirichlet priors: the basis of every counted part."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayeslin.errors import DataError, PriorError, Unsupported
from bayeslin.generative.borrowing import borrowed_counts
from bayeslin.generative.cells import LogTable
from bayeslin.generative.cumulants import IndependentFeatures, log_gamma_cumulants
from bayeslin.generative.part import OneParameter, Setting, by_draw, quoted
from bayeslin.posterior import Params
from bayeslin.priors import FLAT, Prior, check_scalar_prior, is_flat, is_hierarchical

UNIFORM = Prior("Dirichlet", a=1)


def concentration(key: str, prior: Prior, shape: tuple[int, ...]) -> np.ndarray:
    """The Dirichlet's `a` in this shape. Ones stand in if it has a prior of its own."""
    if is_flat(prior):
        return np.ones(shape)
    if prior.distribution != "Dirichlet" or set(prior.parameters) != {"a"}:
        raise PriorError(
            f"The prior {prior} for {key!r} is not valid for probabilities that sum to one. "
            "Use bl.Prior('Dirichlet', a=...)."
        )
    if is_hierarchical(prior):
        check_scalar_prior(key, prior.parameters["a"])
        return np.ones(shape)
    return numbers(key, prior, "a", shape, positive=True)


def numbers(
    key: str, prior: Prior, argument: str, shape: tuple[int, ...], *, positive: bool = False
) -> np.ndarray:
    """One argument of a conjugate prior, checked and broadcast."""
    value = prior.parameters[argument]
    where = f"{argument} of the {prior.distribution} prior for {key!r}"
    if isinstance(value, Prior):
        raise PriorError(f"{where} must be given as numbers, not as another prior.")
    try:
        values = np.broadcast_to(np.asarray(value, dtype=float), shape)
    except ValueError:
        wanted = f"one number or fit the shape {shape}" if shape else "one number"
        raise PriorError(f"{where} has shape {np.shape(value)}; it must be {wanted}.") from None
    if not np.isfinite(values).all() or (positive and (values <= 0).any()):
        raise PriorError(f"{where} must be {'positive and ' * positive}finite.")
    return values


class Shares(OneParameter):
    """Counts of outcomes. The last axis is cut into runs, and each run's shares sum to one."""

    def set_counts(self, counts: np.ndarray, a: np.ndarray, sizes: Sequence[int]) -> None:
        self.counts = counts
        self.a = a
        self.sizes = np.asarray(sizes)
        self.starts = np.cumsum(sizes) - sizes
        self.conjugate = not any(map(is_hierarchical, self.priors.values()))

    @property
    def parameter_count(self) -> int:
        return int(self.counts.size - self.counts[..., self.starts].size)

    def reported(self, shares: np.ndarray) -> np.ndarray:
        """The parameter, from the shares of all the outcomes."""
        return shares

    def shares(self, params: Params) -> np.ndarray:
        return params[self.name]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each outcome, the sum over its run."""
        return np.repeat(np.add.reduceat(values, self.starts, axis=-1), self.sizes, axis=-1)

    def label_at(self, position: tuple[int, ...]) -> str:
        cells = self.reported(np.arange(self.counts.size).reshape(self.counts.shape))
        at = np.searchsorted(cells.ravel(), np.ravel_multi_index(position, self.counts.shape))
        return quoted(self.labels()[at])

    def check(self, method: str) -> None:
        if method != "map":
            return
        if len(unbounded := np.argwhere(self.counts + self.a < 1)):
            raise PriorError(
                f"The posterior density of {self.label_at(tuple(unbounded[0]))} is unbounded, as "
                "an outcome's count and its prior's concentration sum to less than 1. For "
                "smoothing under method='map', use alpha=, or a concentration of 1 + alpha."
            )
        if self.setting.flat and len(empty := np.argwhere(self.totals(self.counts) == 0)):
            raise DataError(
                f"Nothing was counted for {self.label_at(tuple(empty[0]))} and the rest of its "
                "class, so it has no maximum-likelihood estimate. Use prior='weak'."
            )

    def mode(self) -> tuple[Params, Params]:
        excess = self.counts + (self.a - 1)
        # Where nothing was counted the density is level, and its centre serves as the mode.
        excess[self.totals(excess) == 0] = 1
        totals = self.totals(excess)
        shares = excess / totals
        errors = np.sqrt(shares * (1 - shares) / totals)
        return {self.name: self.reported(shares)[None]}, {self.name: self.reported(errors)[None]}

    def intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        """Wilson's, which keeps a width where an outcome was never seen."""
        counted = self.reported(self.totals(self.counts + (self.a - 1))).ravel()
        variance = np.maximum(estimate * (1 - estimate), 0)
        # A standard error other than the binomial's, as after pooling, counts as other rows.
        rows = np.divide(variance, sd**2, out=np.maximum(counted, 0), where=sd * variance > 0)
        z = special.ndtri((1 + prob) / 2)
        reach = z * np.sqrt(rows * variance + z**2 / 4)
        ends = (rows * estimate + z**2 / 2 + np.array([-reach, reach])) / (rows + z**2)
        alone = self.totals(np.ones(self.counts.shape)) == 1
        return np.where(self.reported(alone).ravel(), 1, ends.clip(0, 1))

    def draws(self, count: int, rng: np.random.Generator) -> Params:
        posterior = self.counts + self.a
        shape = (count, *posterior.shape)
        if posterior.min() >= 0.1:
            gammas = rng.standard_gamma(posterior, shape)
        else:
            # Gamma(a) = Gamma(a + 1) U^(1/a), taken in logs because small shapes underflow.
            logs = np.log(rng.standard_gamma(posterior + 1, shape))
            logs -= rng.standard_exponential(shape) / posterior
            logs -= np.repeat(np.maximum.reduceat(logs, self.starts, axis=-1), self.sizes, axis=-1)
            gammas = np.maximum(np.exp(logs), np.finfo(float).tiny)
        gammas /= self.totals(gammas)
        return {self.name: self.reported(gammas)}

    def mean(self) -> Params:
        return self._mean

    @cached_property
    def _mean(self) -> Params:
        return {self.name: self.reported(np.divide(*self._concentrations))[None]}

    def marginals(self, tails: tuple[float, float]) -> np.ndarray:
        own, total = (self.reported(each).ravel() for each in self._concentrations)
        mean = own / total
        # Wide tables repeat the same few counts, and a quantile is slow.
        pairs, back = np.unique(own + 1j * (total - own), return_inverse=True)
        ends = [
            np.where(pairs.imag > 0, special.betaincinv(pairs.real, pairs.imag, tail), 1)[back]
            for tail in tails
        ]
        return np.column_stack([mean, np.sqrt(mean * (1 - mean) / (total + 1)), *ends])

    def log_prior(self, params: Params) -> np.ndarray:
        if any(map(is_hierarchical, self.priors.values())):
            raise Unsupported(f"the prior of {self.name} has parameters of its own to sample")
        return by_draw(special.xlogy(self.a - 1, self.shares(params))).sum(axis=1)

    def prior_influence(self) -> np.ndarray:
        posterior = self.counts + self.a
        # The uniform prior counts for nothing, as it does in power-scaling.
        doubled = posterior + np.maximum(self.a - 1, -self.a / 2)
        total = self.totals(posterior)
        mean = posterior / total
        shift, sd = doubled / self.totals(doubled) - mean, np.sqrt(mean * (1 - mean) / (total + 1))
        return self.reported(np.abs(shift) / np.where(sd > 0, sd, 1)).ravel()

    @cached_property
    def _concentrations(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's, of each outcome and of its whole run."""
        return self.counts + self.a, self.totals(self.counts + self.a)


class ColumnShares(Shares, IndependentFeatures):
    """Columns whose values are such outcomes. By default a row has one from each run."""

    def log_table(self, params: Params) -> LogTable:
        return self.memo.get(params, lambda: LogTable(params[self.name]))

    def predictive(self, X: Any) -> np.ndarray:
        return self.log_density(self.mean(), X)[0]

    def cell_cumulants(self, values: np.ndarray, columns: np.ndarray, seen: int) -> np.ndarray:
        outcomes = self.starts[columns] + values.astype(np.intp)
        own, total = (each[..., outcomes] for each in self._concentrations)
        return log_gamma_cumulants(own + seen) - log_gamma_cumulants(total + seen)

    def linear_form(self, point: Params) -> tuple[np.ndarray, np.ndarray, list[str]]:
        outcomes = self.coords[self.dims[self.name][1]]
        return logs(point[self.name][0]), np.zeros(len(self.a)), list(outcomes)


class ClassShares(Shares):
    """p(y)"""

    name = "class_prior"

    def __init__(self, setting: Setting) -> None:
        counts = np.asarray(setting.statistics["class_counts"], dtype=float)
        prior = setting.given.get(self.name, FLAT if setting.flat else UNIFORM)
        self.setting, self.priors = setting, {self.name: prior}
        self.set_axes()
        self.set_counts(counts, concentration(self.name, prior, counts.shape), [len(counts)])

    def check(self, method: str) -> None:
        if self.setting.flat and not self.counts.all():
            raise DataError(
                f"Class {quoted(self.setting.classes[int(self.counts.argmin())])} has no rows, so "
                "a flat prior leaves it undefined. Add rows of that class, or use prior='weak'."
            )
        super().check(method)


def choose(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One position along the last axis for each row of probabilities."""
    edges = probabilities.cumsum(axis=-1)
    return (edges[..., :-1] <= rng.random((*edges.shape[:-1], 1)) * edges[..., -1:]).sum(axis=-1)


def probability_prior(
    setting: Setting, name: str, position: int | None, weak: Prior = UNIFORM
) -> tuple[str, Prior]:
    """The strongest of the keys for a column's probabilities, and its prior."""
    own = None if position is None else setting.column_keys.get(position)
    for key in (own, name, "probabilities"):
        if key is not None and key in setting.given:
            return key, setting.given[key]
    return name, FLAT if setting.flat else weak


def weak_concentration(
    setting: Setting, name: str, counts: np.ndarray, sizes: Sequence[int]
) -> np.ndarray | None:
    """The default `a` of independent columns' outcomes. None if it is 1, or is not called for."""
    if setting.flat or {name, "probabilities"} & setting.given.keys():
        return None
    borrowed = borrowed_counts(counts, np.asarray(sizes))
    return 1 + borrowed if borrowed.any() else None


def logs(probabilities: np.ndarray) -> np.ndarray:
    """With log 0 = -inf, quietly."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
