"""The sd that some slopes share, and the unit in which each column's slope is measured."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.moments import Moments
from bayeslin.data.repeats import Repeats
from bayeslin.posterior import Params, count_draws
from bayeslin.prior_book import PriorBook
from bayeslin.priors import WEAK_WIDTH, Prior, is_hierarchical, log_density_function

# Among a model's settled numbers: each column's unit, the scale of each slope if the data single
# some out, and the share of the response's sd that those leave.
UNITS, SCALES, UNEXPLAINED = (f"sd(coef): {name}" for name in ("units", "scales", "unexplained"))


@dataclass(frozen=True)
class SharedScale:
    """Each slope at `positions` is Normal(0, sd / its unit), and the sd has `prior`."""

    positions: np.ndarray
    units: np.ndarray
    prior: Prior
    typical: float  # an sd that would move eta by about its own unit
    name: str
    label: str | None  # None if the sd is an argument of the user's prior, and is not reported
    # The slopes whose sd is a multiple of the shared one, which their `units` already allow for.
    widened: Mapping[str, float] = field(default_factory=dict)
    unexplained: float = 1.0  # the share of the response's sd that those slopes leave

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
        widened = {name: Prior("Adaptive", scale=scale) for name, scale in self.widened.items()}
        return dict.fromkeys(self.labels, self.prior) | widened

    @property
    def supports(self) -> list[str]:
        return ["positive"] * len(self.labels)

    def report(self, sd: np.ndarray) -> dict[str, np.ndarray]:
        return dict.fromkeys(self.dims, sd)

    def tabulate(self, params: Params) -> np.ndarray:
        return params[self.name][:, None] if self.label else np.zeros((count_draws(params), 0))

    def log_prior(self, params: Params) -> np.ndarray | float:
        return log_density_function(self.prior)(params[self.name]) if self.label else 0.0


@dataclass(frozen=True)
class Slopes:
    """What a shared scale needs to know of a predictor's slopes."""

    names: Sequence[str]
    keys: Sequence[str | None]  # under which the user gave each one's prior
    priors: Sequence[Prior]
    moments: Moments
    repeats: Repeats | None
    unit: float  # of eta
    is_linear: bool
    fit_every_row: bool


def shared_scale(slopes: Slopes, name: str, prefix: str, book: PriorBook) -> SharedScale | None:
    """That of the adaptive slopes, or else of the first normal prior whose sigma is learnt."""
    moments, priors = slopes.moments, slopes.priors

    def typical(at: np.ndarray, units: np.ndarray) -> float:
        return float(slopes.unit / (np.linalg.norm(moments.sd[at] / units) or 1.0))

    if len(at := np.flatnonzero([prior.distribution == "Adaptive" for prior in priors])):
        units = book.settle(prefix + UNITS, lambda: column_units(moments, slopes.repeats))[at]
        scales = np.array(book.settled.get(prefix + SCALES, np.ones(len(priors))))
        if book.given:
            scales[at] = [priors[j].parameters.get("scale", scales[j]) for j in at.tolist()]
        widened = {slopes.names[j]: scales[j].item() for j in at[scales[at] != 1]}
        unexplained = float(book.settled.get(prefix + UNEXPLAINED, 1))
        label, size = f"{prefix}sd(coef)", unexplained * typical(at, units)
        prior = book.scalar([label], _weak_prior_of_sd(size, slopes))
        return SharedScale(at, units / scales[at], prior, size, name, label, widened, unexplained)
    for key in dict.fromkeys(filter(None, slopes.keys)):
        if sigma := _prior_of_sd(book.given[key]):
            at = np.flatnonzero([each == key for each in slopes.keys])
            units = np.ones(len(at))
            return SharedScale(at, units, sigma, typical(at, units), name, None)
    return None


def _weak_prior_of_sd(typical: float, slopes: Slopes) -> Prior:
    """Collinear columns can need huge slopes. But if classes separate, only the prior ends them."""
    if slopes.is_linear:
        return Prior("HalfCauchy", beta=typical)
    if slopes.fit_every_row:
        return Prior("HalfNormal", sigma=WEAK_WIDTH * typical)
    return Prior("Exponential", lam=1 / (WEAK_WIDTH * typical))


def _prior_of_sd(prior: Prior) -> Prior | None:
    """If this is a normal around zero whose sigma has a fixed prior, that prior."""
    arguments = {"mu": 0} | prior.parameters
    sigma = arguments.pop("sigma", None)
    plain = prior.distribution == "Normal" and arguments == {"mu": 0}
    return sigma if plain and isinstance(sigma, Prior) and not is_hierarchical(sigma) else None


def column_units(moments: Moments, repeats: Repeats | None) -> np.ndarray:
    """A column's sd, unless standardising would inflate a rare level or word, and so overfit.

    A column of two values takes their gap, and one that is mostly zero its other values' size.
    """
    mean, variance, units = moments.mean[:-1], moments.sd[:-1] ** 2, moments.scale[:-1]
    if repeats is None:  # the moments alone show only which columns are 0/1
        return np.where(np.isclose(variance, mean * (1 - mean), rtol=1e-9, atol=0), 1.0, units)
    density = repeats.nonzero / repeats.count
    rare = (density > 0) & (density < 0.5)
    units[rare] = np.sqrt((variance + mean**2)[rare] / density[rare])
    return np.where(repeats.gaps > 0, repeats.gaps, units)


def standardised(X: Any, centre: np.ndarray, units: np.ndarray) -> Any:
    """A sparse X fills only in the columns whose centre is not zero."""
    if not sparse.issparse(X):
        return (X - centre) / units
    centres = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    return ((X - centres) / units).tocsr()
