"""The sd that some slopes share, and the unit in which each column's slope is measured.

Each slope is Normal(0, `sd(coef)` / u), where the unit u is usually the column's sd. That would
inflate the effects of rare levels and words. So for a column of two values u is their gap, and for
one that is mostly zero it is the typical non-zero value.

A column that the data single out is kept. Columns are tested one at a time against the sd that the
others share, and so is each term of up to 12 columns. One that passes at 0.01 over the number of
tests gets a prior about as wide as its effect. `prior_` lists it as, say, `Adaptive(scale=40)`,
which multiplies its sd. Outside linear models the test is a score test, which loses power if
offsets vary widely.

With s as in the weak priors, let t be s / √Σ(s_x / u)², the sd at which the slopes together move
the linear predictor by about s. In a linear model with no other terms, s here leaves out what the
singled-out columns explain. These priors replace the weak ones:

- `sd(coef)`, normal response: HalfCauchy(t).
- `sd(coef)`, other families: Exponential with mean 2.5 t. With more coefficients than rows it is
  HalfNormal(2.5 t), since the slopes can then separate any classes, and only the prior bounds them.
- `sigma`, normal response with more coefficients than rows: InverseGamma(1, 0.6 s), since very
  similar rows would pull it to zero, and the slopes would overfit.
- `sigma`, if m rows are copies and the coefficients outnumber the distinct rows: Gamma(2 + m, rate
  2 / (0.6 s)), so that the copies do not count as proof of no noise.
- the intercept, with sparse X: the weak prior, applied where the mostly-zero columns are zero; a
  linear model of up to 200 columns still applies it at the means.

Frequency weights count as copies. A copy still makes its row more precise, so `sigma` can be too
large by the root of the rows per distinct row. Past 1.2 of those the fit warns, and past 4 it is
refused. Other continuous families and the horseshoe are refused past 1.2. The key `"sd(coef)"`
replaces the scale's prior. The slopes of a further formula stay weak.

A linear model with no groups or smooths is sampled exactly, and works with `partial_fit` and Dask.
On a sparse X of over 200 columns it needs the rows in memory, and the exact sampler takes up to
8,000 rows and two rows to a column. All other cases use the latent-normal engine, in memory. With
more columns than rows, the cost is linear in the columns.

`method="map"` gives the mode at the `sd(coef)` of highest marginal likelihood, found by Laplace's
method outside the normal family. The slopes have standard errors only in a linear model on dense
columns, with no sampling weights or `errors=`. These are the posterior sds given `sigma` and
`sd(coef)`, widened by the errors of those two. With over 2,000 slopes and more slopes than rows,
that MAP has no prediction intervals.

A dense linear posterior with over 200 slopes, more slopes than rows and no sampling weights or
`errors=` stores no draws. `coef_` and `predict` use its exact mean, and `summary`,
`predict_interval` and `loo` need little memory. `idata_`, `predict_draws` and `hypothesis` make the
full draws from the fit's seed, at 32 kB a slope. Past 3,000 parameters, the summary has no R-hat or
ESS, `diagnose` skips the prior's sensitivity, and a saved file has no `posterior` group.
"""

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
