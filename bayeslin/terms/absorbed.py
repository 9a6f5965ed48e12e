"""Absorbed effects, as in y ~ x | firm + year: one for each level, under a flat prior.

Given the slopes they are normal around a linear function of them: exactly so with normal noise,
and otherwise near the estimate. So a fit need not keep their draws, unless a sampler made them.

Awkward data are treated as follows.

- A column that the effects fit exactly, such as `treated` beside `firm`: the fit leaves it out,
  with a warning. Of several that they tie together, it leaves out the last. Predictions ignore it,
  and `effects` and `means` refuse a column whose term is gone.
- A level whose counts are all zero, or whose binary outcomes are all alike, and any other rows that
  two factors predict perfectly: the fit leaves those rows out, with a warning. Predictions in such
  a level are missing.
- A level with one row: the fit keeps it. It changes no slope or model-based error, but counts as a
  row, where fixest drops it.
- Sets of levels that no row links: the fit counts the degrees of freedom exactly, and refuses a
  prediction that mixes two sets.
- A level that training never saw: the fit refuses to predict it, unless `unseen="average"`.

The factor with the most levels takes the intercept's place. In each other, the first level of every
linked set has an effect of 0. The slopes' weak prior is scaled to the variation within levels.
Predictions, effects and means use each row's own levels, whatever `groups=` is. `errors=` changes
the slopes' spread, and the effects follow the slopes, but their own noise stays the model's. The
MLE of `sigma` divides by all the rows, so it is too low, and every interval allows for that. A
Poisson or binary posterior keeps every effect's draws, at 32 kB a level.

- Beside group terms, smooths or a non-normal response's adaptive prior, only `method="sample"`
  works, and it keeps the effects' draws.
- A flat prior predicts nothing. So there are no prior draws, and `loo` and `kfold` refuse to leave
  out the only row of a level, or its only event.
- With over 2,000 levels outside the largest factor, those are solved by conjugate gradients. Their
  share of a prediction's variance then comes from 256 random solutions, and is good to about 9%.
  With three such factors or more, the degrees of freedom may be slightly too few.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Statistics
from bayeslin.errors import DataError, listing
from bayeslin.limits import require_memory
from bayeslin.linalg.design import ColumnBlock
from bayeslin.linalg.factors import Factors, FactorSystem
from bayeslin.parallel import spans
from bayeslin.posterior import Params
from bayeslin.streams import stream

ABSORBED = "absorbed_effects"
_BLOCK_CELLS = 2**20


def factor_statistics(factors: Factors) -> dict[str, np.ndarray]:
    codes = {f"absorbed_codes_{at}": each for at, each in enumerate(factors.codes)}
    return codes | {"absorbed_free": np.concatenate(factors.free)}


def fit_statistics(weights: np.ndarray, fits: np.ndarray) -> dict[str, np.ndarray]:
    """`fits` are the effects nearest to each column, and then those where every slope is zero."""
    return {"absorbed_weights": weights, "absorbed_fits": fits}


class Absorbed:
    """Each connected set of levels has a reference in all the factors but the largest."""

    def __init__(self, encoding: Encoding, statistics: Statistics) -> None:
        self.schemas = encoding.absorbed
        self.positions = [encoding.blocks.index(each) for each in self.schemas]
        ends = np.cumsum([len(each.levels) for each in self.schemas])
        codes = [statistics[f"absorbed_codes_{at}"] for at in range(len(ends))]
        free = np.split(statistics["absorbed_free"].astype(bool), ends[:-1])
        self.factors = Factors(codes, free)
        self.rank = self.factors.rank
        self.weights, fits = statistics["absorbed_weights"], statistics["absorbed_fits"]
        self.of_columns, self.at_zero = fits[:-1], fits[-1]

    @cached_property
    def system(self) -> FactorSystem:
        return FactorSystem(self.factors, self.weights)

    # As reported. The summary has none of them.

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return {ABSORBED: ("absorbed_level",)}

    @cached_property
    def coords(self) -> Mapping[str, Sequence[str]]:
        labels: list[str] = []
        for at in self.factors.order:
            name, levels = self.schemas[at].label, self.schemas[at].levels
            labels += [
                f"{name}[{levels[j]}]" for j in np.flatnonzero(self.factors.free[at]).tolist()
            ]
        return {"absorbed_level": labels}

    # Given the slopes

    def moves(self, deviations: Params) -> np.ndarray:
        """Their part of a point estimate's deviations. Only a pooled fit stores that."""
        return deviations.get(ABSORBED, -deviations["coef"] @ self.of_columns)

    def draws(
        self,
        centre: np.ndarray,
        z: np.ndarray,
        moves: np.ndarray,
        sd: Any,
        rng: np.random.Generator,
    ) -> Any:
        """Around `centre` + `z`·`moves`. `sd` is that of the noise in a row whose weight is 1."""
        keys = rng.integers(2**62, size=len(z)).astype(np.uint64)
        return EffectDraws(self.system, centre, moves, z, np.broadcast_to(sd, len(z)), keys)

    def deviations(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """(directions, rank): a root of their covariance, or `most` random directions of it."""
        system, leading = self.system, self.factors.leading
        count = leading + system.root.shape[1]
        z = np.eye(count) if count <= most else rng.standard_normal((most, count)) / np.sqrt(most)
        rest = z[:, leading:] @ system.root.T
        return np.hstack([z[:, :leading] / np.sqrt(system.totals) - rest @ system.shares.T, rest])

    # In rows

    def codes(self, rows: Design) -> list[np.ndarray]:
        """None of them, if the effects have been moved into the rows' offset."""
        return [codes for at in self.positions if (codes := rows.blocks[at].codes) is not None]

    def apply(self, params: Params, rows: Design) -> np.ndarray | float:
        """(draws, rows): its part of eta. Without draws of its own, at its modes."""
        if not (codes := self.codes(rows)):
            return 0.0
        self._require_linked(codes)
        if ABSORBED in params:
            return self.summed(params[ABSORBED], codes)
        of_columns = self.summed(self.of_columns, codes)
        return self.summed(self.at_zero[None], codes) - params["coef"] @ of_columns

    def summed(self, effects: Any, codes: Sequence[np.ndarray]) -> np.ndarray:
        """(draws, rows). A level that training never saw gets the average of its factor's."""
        total = np.zeros((len(effects), len(codes[0])))
        for own, places in zip(codes, self.factors.places, strict=True):
            if isinstance(effects, np.ndarray) and len(own) > len(places) > own.max():
                by_level = effects.take(places, axis=1, mode="clip") * (places < self.rank)
                total += by_level.take(own, axis=1)
                continue
            at, is_new = places.take(own, mode="clip"), own >= len(places)
            is_free = (at < self.rank) & ~is_new
            total += effects[:, at * is_free] * is_free
            if is_new.any():
                total[:, is_new] += _average(effects, places)[:, None]
        return total

    def retained(self, rows: Design, weights: np.ndarray) -> np.ndarray:
        """Roughly 1 less each training row's leverage on them; exactly, in a balanced panel."""
        pairs = zip(self._totals, self.codes(rows), strict=True)
        return np.prod([(1 - weights / totals[own]).clip(0) for totals, own in pairs], axis=0)

    @cached_property
    def _totals(self) -> list[np.ndarray]:
        return [np.bincount(codes, self.weights) for codes in self.factors.codes]

    def _require_linked(self, codes: Sequence[np.ndarray]) -> None:
        moves = (each.take(own, mode="clip") for each, own in zip(self._drift, codes, strict=False))
        if np.any(np.abs(sum(moves)) > 1e-5):
            names = listing(schema.label for schema in self.schemas)
            raise DataError(
                f"No training rows link some of these levels of {names} to each other, so the sum "
                "of their absorbed effects is unknown. Keep to combinations of levels that the "
                "training rows connect."
            )

    @cached_property
    def _drift(self) -> list[np.ndarray]:
        """A random change of each level's effect, and of their average, that moves no training row.

        It is empty if the factors can only trade a constant, which moves no row at all.
        """
        factors, rng = self.factors, stream(0)
        if all(np.count_nonzero(~each) <= 1 for each in factors.free):
            return []
        changes = [rng.standard_normal(len(free)) * ~free for free in factors.free]
        moved = np.sum([each[own] for each, own in zip(changes, factors.codes, strict=True)], 0)
        undoing = self.system.fit(moved)
        changes = [each - factors.by_level(undoing, at) for at, each in enumerate(changes)]
        return [np.r_[each, each.mean()] for each in changes]

    def columns(self, rows: Design) -> list[ColumnBlock]:
        """The free levels' indicators, in the order of the effects."""
        blocks, codes = [], self.codes(rows)
        for at in self.factors.order if codes else ():
            if (free := self.factors.free[at]).any():
                places = np.maximum(np.cumsum(free) - 1, 0)[codes[at]]
                is_free = free[codes[at], None].astype(float)
                blocks.append(ColumnBlock(is_free, codes=places, levels=int(free.sum())))
        return blocks


def _average(effects: Any, places: np.ndarray) -> np.ndarray:
    """(draws,): over a factor's levels, whose free ones lie side by side."""
    free = places[places < effects.shape[1]]
    start, stop = (free[0], free[-1] + 1) if len(free) else (0, 0)
    if isinstance(effects, EffectDraws):
        return effects.total(start, stop) / len(places)
    return effects[:, start:stop].sum(axis=1) / len(places)


@dataclass(frozen=True, eq=False)
class EffectDraws(np.lib.mixins.NDArrayOperatorsMixin):
    """It stands for a (draws, rank) array, and makes only the part that is asked for.

    An effect's noise follows from its place and its draw's key, so it is the same each time.
    """

    system: FactorSystem
    centre: np.ndarray
    moves: np.ndarray
    z: np.ndarray
    sd: np.ndarray
    keys: np.ndarray
    _totals: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False)

    ndim, dtype = 2, np.dtype(float)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.centre)

    @property
    def size(self) -> int:
        return len(self) * len(self.centre)

    def __getitem__(self, which: Any) -> Any:
        match which:
            case slice() | np.ndarray():
                return replace(self, z=self.z[which], sd=self.sd[which], keys=self.keys[which])
            case (slice(start=None, stop=None, step=None), np.ndarray() as places):
                places, each = np.unique(places, return_inverse=True)
                return self._at(places)[:, each]
        return np.asarray(self)[which]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        what = f"{len(self):,} draws of {len(self.centre):,} absorbed effects"
        require_memory(2 * self.size, what, "Ask for fewer draws.")
        whole = np.empty(self.shape, dtype)
        for some in spans(len(self.centre), _BLOCK_CELLS // len(self)):
            whole[:, some] = self._at(np.r_[some])
        return whole

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        """Any other method is the whole array's."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def total(self, start: int, stop: int) -> np.ndarray:
        """(draws,): the sum of a run of the effects."""
        if (start, stop) not in self._totals:
            runs = spans(stop - start, _BLOCK_CELLS // len(self))
            self._totals[start, stop] = sum(
                (self._at(start + np.r_[run]).sum(axis=1) for run in runs), np.zeros(len(self))
            )
        return self._totals[start, stop]

    @cached_property
    def _rest(self) -> np.ndarray:
        """(rest, draws): the noise of the effects outside the largest factor."""
        root = self.system.root
        return root @ _normals(self.keys, len(self.centre) + np.arange(root.shape[1])).T

    def _at(self, places: np.ndarray) -> np.ndarray:
        """The places are in ascending order."""
        system, leading = self.system, self.system.factors.leading
        own, rest = np.split(places, [np.searchsorted(places, leading)])
        noise = _normals(self.keys, own) / np.sqrt(system.totals[own])
        noise = np.hstack(
            [noise - (system.shares[own] @ self._rest).T, self._rest[rest - leading].T]
        )
        noise *= self.sd[:, None]
        return noise + self.centre[places] + self.z @ self.moves[:, places]


def _normals(keys: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(keys, places): standard normals from SplitMix64, whose streams can be read anywhere."""
    bits = keys[:, None] + places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return ndtri(((bits >> np.uint64(12)) + 0.5) / 2**52)
