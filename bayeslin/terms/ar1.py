"""ar1(t | g): effects whose correlation is rho to the power of the steps between their times.

A step is the median gap within a series. Dates that all fall on one day of the month, or on its
last, count in months. The correlation can be negative only if every gap is within 0.02 of a whole
number of steps. At least four times must follow an earlier one of their series.

- Where the response is normal, with one row at each time and no further formula, the term is the
  noise itself, so there is no `sigma`. Its MLE is that of nlme's `gls` or `lme`, with `corAR1` or
  `corCAR1`, and `idata_` has `noise_sd`, `noise_correlation`, `noise_effects`.
- Where the response is any other, or with repeated times or frequency weights, the term is an
  effect that a time's rows share, beside the family's own noise. Its MLE is that of glmmTMB's `ar1`
  or `ou`, and `idata_` has `ar1_sd`, `ar1_correlation`, `ar1_effects`.

The fit warns if only a minority of the times are repeated, in a normal response or within groups,
since those are usually duplicates. The sd has a group sd's weak prior. That of rho is uniform; give
another, with bounds, under the key `"cor(ar1(t))"`. The term combines with groups, smooths,
offsets, precision weights and `reml=True`. It needs the rows in memory. Where it is the noise,
adaptive and horseshoe priors need NUTS, and the default prior never becomes adaptive.

- A row at a later or earlier time gets a forecast, which returns to the regression as its interval
  widens.
- A row at a time inside a gap gets an interpolation between both neighbours.
- A row at a training time gets that time's effect. Where the term is the noise, the prediction from
  the earlier rows, so residuals are innovations.
- A row at a new level of `g` gets the regression, with the term's whole sd.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from bayeslin.data.design import PRECISION, Design
from bayeslin.data.moments import Moments
from bayeslin.data.schema import Timing
from bayeslin.errors import DataError, DataWarning, PriorError, warn
from bayeslin.linalg.links import Links
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.priors import Prior, is_flat, log_density_function, range_of
from bayeslin.streams import stream
from bayeslin.terms.base import Term
from bayeslin.terms.priors.penalty import Penalty

_LEAST_PAIRS = 4  # of successive times
_INSIDE = 1e-12  # how near rho may come to the end of its range
_FINEST = 1 / 32  # of a step: new times that are closer share only what is coarser


class SdAndCorrelation(Penalty):
    """The sd is that of one effect. The free vector ends with rho's place in its prior's range."""

    def __init__(self, term: AR1, unit: float, book: PriorBook) -> None:
        label = term.schema.label
        super().__init__(label, 1, unit, term.prefix, book, term.sd_width)
        # A negative number has only whole powers.
        self.pair_names, least = [label], -1 if term.timing.is_regular else 0
        key = book.key_among(self.pair_labels)
        self.of_rho = Prior("Uniform", lower=least, upper=1)
        if key and not is_flat(book.given[key]):
            self.of_rho = book.scalar([key], self.of_rho, "real")
        self.lower, self.upper = range_of(self.of_rho)
        if self.lower < least or self.upper > 1:
            raise PriorError(
                f"The prior {self.of_rho} reaches beyond the values that {key!r} can take, which "
                f"lie between {least} and 1. Use Beta, or Uniform or TruncatedNormal with bounds."
            )
        self.pair_support = "correlation" if self.lower < 0 else "unit"

    @property
    def priors(self) -> Mapping[str, Prior]:
        return {**super().priors, self.pair_labels[0]: self.of_rho}

    def _rho(self, free: np.ndarray) -> np.ndarray:
        share = expit(2 * free[:, 1:]).clip(_INSIDE, 1 - _INSIDE)
        return self.lower + (self.upper - self.lower) * share

    def constrain(self, free: np.ndarray) -> dict[str, np.ndarray]:
        return super().constrain(free) | {"correlation": self._rho(free)}

    def unconstrain(self, scales: Params) -> np.ndarray:
        share = (scales["correlation"] - self.lower) / (self.upper - self.lower)
        return np.hstack([super().unconstrain(scales), logit(share.clip(_INSIDE, 1 - _INSIDE)) / 2])

    @cached_property
    def _rho_density(self) -> Callable[[np.ndarray], np.ndarray]:
        is_level = self.of_rho.distribution == "Uniform"  # which saves importing PyMC
        return np.zeros_like if is_level else log_density_function(self.of_rho)

    def log_density(self, free: np.ndarray, *, jacobian: bool) -> np.ndarray:
        total = super().log_density(free, jacobian=jacobian)
        total = total + self._rho_density(self._rho(free)[:, 0])
        return total + jacobian * (log_expit(2 * free[:, 1]) + log_expit(-2 * free[:, 1]))


class _Between(NamedTuple):
    """Each row's place among the levels that have training rows."""

    series: np.ndarray  # -1 for a row that is in none
    times: np.ndarray
    is_fitted: np.ndarray  # it lies at such a level
    levels: np.ndarray  # (2, rows): the one before it and the one after
    gaps: np.ndarray  # the steps to each, which are infinite if its series has none


class AR1(Term):
    kind, may_be_noise = "ar1", True

    @property
    def timing(self) -> Timing:
        assert self.schema.timing is not None
        return self.schema.timing

    def make_prior(self, moments: Moments, unit: float, book: PriorBook) -> SdAndCorrelation:
        return SdAndCorrelation(self, unit, book)

    def links(self, scales: Params) -> Links:
        return self._links_of_levels(1.0, scales["correlation"])

    def noise_links(self, rows: Design) -> tuple[np.ndarray, Callable[[Params], Links]]:
        order = np.argsort(codes := self._codes(rows))
        links = self._chain(codes[order])
        return order, lambda scales: links(scales["sd"], scales["correlation"])

    @cached_property
    def _links_of_levels(self) -> Callable[[Any, Any], Links]:
        return self._chain(np.arange(self.levels))

    def _chain(self, levels: np.ndarray) -> Callable[[Any, Any], Links]:
        """Each of these levels follows the one before it, unless it begins a series."""
        follows = np.diff(self.timing.series[levels], prepend=-1) == 0
        gaps = np.diff(self.timing.times[levels], prepend=0)
        gaps = np.where(follows, gaps.round(0 if self.timing.is_regular else 12), 0)
        gaps, kinds = np.unique(gaps, return_inverse=True)
        parents = np.where(follows, np.arange(len(levels)) - 1, -1)
        return partial(_links, parents, kinds, gaps)

    def check(self, rows: float, has_noise: bool) -> None:
        label, counts = self.schema.label, self.counts
        seen = self.timing.series[counts > 0]
        if len(seen) - (series := len(np.unique(seen))) < _LEAST_PAIRS:
            raise DataError(
                f"{label} has too few times to learn a correlation: {len(seen):,} in {series:,} "
                f"series. At least {_LEAST_PAIRS} must follow an earlier time of their series."
            )
        # Where most times have several rows, that is the design.
        repeated = np.flatnonzero(counts > 1)
        if 0 < len(repeated) < len(seen) / 2 and (has_noise or series > 1):
            outcome = ", and so sigma is fitted beside the term" * has_noise
            warn(
                "Drop any duplicates, or name the column that tells the series apart, as in ar1(t "
                f"| g). {label} has a repeated time: [{self.schema.levels[repeated[0]]}] has "
                f"{counts[repeated[0]]:g} rows, as {len(repeated):,} of its {len(seen):,} times "
                f"have more than one. Such rows share one effect{outcome}.",
                DataWarning,
            )

    # Prediction. Given the effects on either side of a time, the others say nothing of it.

    def apply(self, own: Params, rows: Design) -> np.ndarray:
        """As the noise, it gives what a row's is expected to be, and `noise_sd` has the rest."""
        codes, values = self._codes(rows), self.block(rows).values[:, 0]
        effects = self.scores.by_score(own["effects"])
        if not values.any():
            return np.zeros((*effects.shape[:2], len(rows)))
        place = self._between(rows)
        new = np.flatnonzero(~place.is_fitted | self.is_noise)
        eta = effects[..., codes.clip(max=self.levels - 1)]
        if len(new):
            place = _Between(*(each[..., new] for each in place))
            weights = _bridge(*_correlations(own["correlation"], place.gaps))[:2]
            eta[..., new] = sum(
                w * effects[..., at] for w, at in zip(weights, place.levels, strict=True)
            )
            if not self.is_noise and effects.shape[1] > 1:  # one draw gets their mean
                eta[..., new] += np.tensordot(self.scores.loadings, self._paths(own, place), 1)
        return eta * (values / rows.extras.get(PRECISION, 1) ** (0.5 * self.is_noise))

    def noise_sd(self, own: Params, rows: Design) -> np.ndarray:
        gaps = self._between(rows).gaps
        return own["sd"] * _bridge(*_correlations(own["correlation"], gaps))[2]

    def draw_noise(self, own: Params, rows: Design, rng: np.random.Generator) -> np.ndarray:
        noise, place = super().draw_noise(own, rows, rng), self._between(rows)
        if len(new := np.flatnonzero(~place.is_fitted & (place.series >= 0))):
            noise[:, new] = self._paths(own, _Between(*(each[..., new] for each in place)))[0]
        return noise

    def _codes(self, rows: Design) -> np.ndarray:
        codes = self.block(rows).codes
        assert codes is not None
        return codes

    @cached_property
    def _fitted(self) -> tuple[np.ndarray, np.ndarray]:
        """The levels that have training rows, and keys that sort by series and then by time."""
        levels = np.flatnonzero(self.counts)
        return levels, self.timing.series[levels] + 1j * self.timing.times[levels]

    def _between(self, rows: Design) -> _Between:
        """The noise of a training row is given only the earlier rows, as in the likelihood."""
        block, timing, (fitted, keys) = self.block(rows), self.timing, self._fitted
        is_level, codes = self._codes(rows) < self.levels, self._codes(rows) % self.levels
        places = np.tile([-1.0, 0], (len(rows), 1)) if block.places is None else block.places
        series = np.where(is_level, timing.series[codes], places[:, 0]).astype(int)
        series[block.values[:, 0] == 0] = -1
        times = np.where(is_level, timing.times[codes], places[:, 1])
        is_fitted = is_level & (self.counts[codes] > 0) & (series >= 0)
        near = np.searchsorted(keys, series + 1j * times) + np.array([[-1], [0]])
        levels = fitted[near % len(fitted)] if len(fitted) else 0 * near
        is_near = (near >= 0) & (near < len(fitted)) & (timing.series[levels] == series)
        is_near[1] &= ~is_fitted
        gaps = np.abs(timing.times[levels] - times)
        gaps = np.where(timing.is_regular & is_level, gaps.round(), gaps.round(9))
        return _Between(series, times, is_fitted, levels, np.where(is_near, gaps, np.inf))

    def _paths(self, own: Params, place: _Between) -> np.ndarray:
        """(copies, draws, rows): how far new times' effects lie from what is expected of them.

        A draw is one path through all times, whichever of them are asked for, and in whatever
        batches. So sums and differences of forecasts have the right spread.
        """
        rho, paths, found = own["correlation"][:, 0], dict[tuple, _Path](), []
        shape = self.scores.loadings.shape[1], len(rho)
        for series, time, (before, after), (since, until) in zip(
            place.series, place.times, place.levels.T, place.gaps.T, strict=True
        ):
            if np.isfinite(since):
                key, offset, end = (0, before), since, since + until
            elif np.isfinite(until):
                key, offset, end = (1, after), until, np.inf
            else:  # a new series runs both ways from the first time of all
                key, offset, end = (2 + (time < 0), series + 1), abs(round(time, 9)), np.inf
            if key not in paths:
                seed = [self.position, int(key[0]), int(key[1])]
                first = np.zeros(shape)
                if key[0] >= 2:
                    first = stream([self.position, 4, int(key[1])]).standard_normal(shape)
                paths[key] = _Path(np.abs(rho), first, end, seed)
            found.append(paths[key].at(offset) * _signs(rho, offset))
        return np.stack(found, axis=-1) * own["sd"]


def _links(parents: np.ndarray, kinds: np.ndarray, gaps: np.ndarray, sd: Any, rho: Any) -> Links:
    kept = rho ** np.where(gaps > 0, gaps, 1) * (gaps > 0)
    return Links(sd * (1 - kept**2) ** 0.5, [parents], [kept], kinds)


def _signs(rho: np.ndarray, steps: Any) -> np.ndarray:
    """Under a negative rho, a time between two steps goes with the nearer."""
    return np.where((rho < 0) & (np.floor(np.nan_to_num(steps, posinf=0) + 0.5) % 2 == 1), -1, 1)


def _correlations(rho: np.ndarray, gaps: np.ndarray) -> list[np.ndarray]:
    """With the level before each row, and with the one after it: each (draws, rows)."""
    found = []
    for side, own in enumerate(gaps):
        distinct, which = np.unique(own, return_inverse=True)
        found.append((np.abs(rho) ** distinct * _signs(rho, distinct - side * 1e-9))[:, which])
    return found


def _bridge(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Given two neighbours with these correlations: their weights, and the sd that is left."""
    first, second = 1 - before**2, 1 - after**2
    both = 1 - (before * after) ** 2
    return before * second / both, after * first / both, np.sqrt(first * second / both)


class _Path:
    """An autoregression of sd 1 that begins at `first`, and is 0 at any finite `end`.

    As in Lévy's construction of Brownian motion, it is drawn at 1, 2, 4, ... and then at
    midpoints, each with a stream of its own.
    """

    def __init__(self, rho: np.ndarray, first: np.ndarray, end: float, seed: list[int]) -> None:
        self.rho, self.end, self.seed = rho, end, seed
        self.values = {0.0: first, end: np.zeros(first.shape)}

    def at(self, time: float) -> np.ndarray:
        low, high, node, stride = 0.0, self.end, 1.0, np.inf
        while time not in self.values:
            if node < high:
                self._draw(low, node, high)
                low, high = (node, high) if node < time else (low, node)
            if np.isinf(stride) and node < time:
                node *= 2
                continue
            stride = min(stride, max(node / 2, 1)) / 2
            node = time if stride < _FINEST else node + np.copysign(stride, time - node)
        return self.values[time]

    def _draw(self, low: float, node: float, high: float) -> None:
        if node not in self.values:
            before, after, sd = _bridge(self.rho ** (node - low), self.rho ** (high - node))
            rng, values = stream([*self.seed, int(node * 2**30)]), self.values
            expected = before * values[low] + after * values[high]
            values[node] = expected + sd * rng.standard_normal(expected.shape)
