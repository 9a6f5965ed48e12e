"""The sd that some slopes share, and the unit in which each column's slope is measured."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.moments import Moments
from bayeslin.posterior import Params, count_draws
from bayeslin.priors import WEAK_WIDTH, Prior, is_hierarchical, log_density_function

_UNIT_REACH = 10  # a sparse column whose values are further from the others' keeps near its own


@dataclass(frozen=True)
class SharedScale:
    """Each slope at `positions` is Normal(0, sd / its unit), and the sd has `prior`."""

    positions: np.ndarray
    units: np.ndarray
    prior: Prior
    typical: float  # an sd that would move eta by about its own unit
    name: str
    label: str | None  # None if the sd is an argument of the user's prior, and is not reported

    @property
    def labels(self) -> list[str]:
        return [self.label] if self.label else []

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return {self.name: ()} if self.label else {}

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return {}

    @property
    def priors(self) -> Mapping[str, Prior]:
        return dict.fromkeys(self.labels, self.prior)

    @property
    def supports(self) -> list[str]:
        return ["positive"] * len(self.labels)

    def report(self, sd: np.ndarray) -> dict[str, np.ndarray]:
        return dict.fromkeys(self.dims, sd)

    def tabulate(self, params: Params) -> np.ndarray:
        return params[self.name][:, None] if self.label else np.zeros((count_draws(params), 0))

    def log_prior(self, params: Params) -> np.ndarray | float:
        return log_density_function(self.prior)(params[self.name]) if self.label else 0.0


def weak_prior_of_sd(typical: float, is_linear: bool, fits_every_row: bool) -> Prior:
    """Collinear columns can need huge slopes. But if classes separate, only the prior ends them."""
    if is_linear:
        return Prior("HalfCauchy", beta=typical)
    if fits_every_row:
        return Prior("HalfNormal", sigma=WEAK_WIDTH * typical)
    return Prior("Exponential", lam=1 / (WEAK_WIDTH * typical))


def prior_of_sd(prior: Prior) -> Prior | None:
    """If this is a normal around zero whose sigma has a fixed prior, that prior."""
    arguments = {"mu": 0} | prior.parameters
    sigma = arguments.pop("sigma", None)
    plain = prior.distribution == "Normal" and arguments == {"mu": 0}
    return sigma if plain and isinstance(sigma, Prior) and not is_hierarchical(sigma) else None


def column_units(moments: Moments, density: np.ndarray | None, is_sparse: bool) -> np.ndarray:
    """A column's sd, unless standardising would inflate a rare level or word, and so overfit.

    `density` is each column's share of values that are not zero.
    """
    mean, variance = moments.mean[:-1], moments.sd[:-1] ** 2
    indicator = np.isclose(variance, mean * (1 - mean), rtol=1e-9, atol=0)
    units = np.where(indicator, 1.0, moments.scale[:-1])
    if density is None or not (rare := (density > 0) & (density < 0.5) & ~indicator).any():
        return units
    units[rare] = own = np.sqrt((variance + mean**2)[rare] / density[rare])
    if not is_sparse:
        return units
    # One unit for them all, so that weights such as tf-idf's keep their meaning.
    shared = np.quantile(own, 0.5, weights=density[rare], method="inverted_cdf")
    units[rare] = np.clip(shared, own / _UNIT_REACH, own * _UNIT_REACH)
    units[density == 0] = shared
    return units


def standardised(X: Any, centre: np.ndarray, units: np.ndarray) -> Any:
    """A sparse X fills only in the columns whose centre is not zero."""
    if not sparse.issparse(X):
        return (X - centre) / units
    centres = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    return ((X - centres) / units).tocsr()
