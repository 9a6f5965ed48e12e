"""A regression's draws as their mean, plus a multiple of each of some uncorrelated axes.

A row's linear predictors move along the axes by amounts that give their exact covariance over the
draws, for the work of one draw an axis.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslin.data.design import Design
from bayeslin.parallel import spans
from bayeslin.posterior import Params, count_draws
from bayeslin.regression.record import Regression
from bayeslin.terms.base import Term

MOST_AXES = 256
_ROUNDING = 1e-11  # an axis this much shorter than the longest holds nothing else
_CACHE_CELLS = 2**17
_SEARCHES, _SEARCH_STEPS = 12, 4


@dataclass(frozen=True)
class Axes:
    model: Regression
    params: Params  # the coefficients and effects: their mean, then each axis
    # The same for the family's constants, unconstrained. Only the first `shared` axes move them.
    constants: np.ndarray
    shared: int
    # (axes, draws), with mean 0 and covariance 1. None if the axes only sample the covariance.
    scores: np.ndarray | None

    @classmethod
    def of(cls, model: Regression, draws: Params) -> Axes | None:
        """None unless the linear predictors are linear in some arrays among the draws."""
        names = [name for fixed in model.fixed for name in fixed.dims]
        names += [name for name in draws if name.endswith("_effects")]
        if any(type(term).apply is not Term.apply for term in model.effects.terms):
            return None
        if not all(isinstance(draws[name], np.ndarray) for name in names):
            return None
        count, given = count_draws(draws), model.constants.given(draws)
        with np.errstate(all="ignore"):
            free = [each.unconstrain(given[each.name]) for each in model.constants.parameters]
        parts = [np.hstack([np.zeros((count, 0)), *free])]
        parts += [draws[name].reshape(count, -1) for name in names]
        ends = np.cumsum([part.shape[1] for part in parts])
        mean = np.concatenate([part.mean(axis=0) for part in parts])
        if not (np.isfinite(mean).all() and ends[-1]):
            return None
        # A point estimate holds some constants fixed, and the mean's rounding must not move them.
        fixed = np.flatnonzero(np.ptp(parts[0], axis=0) == 0)
        mean[fixed], moving = parts[0][0, fixed], int(ends[0]) * (len(fixed) < ends[0])
        if ends[-1] <= MOST_AXES:
            axes, scores = _whitened(np.hstack(parts) - mean)
        else:
            some = np.hstack([part[:MOST_AXES] for part in parts]) - mean
            axes, scores = some / np.sqrt(len(some)), None
        if shared := min(moving, len(axes)):
            rotation = np.linalg.qr(axes[:, :moving], mode="complete")[0].T
            axes, scores = rotation @ axes, None if scores is None else rotation @ scores
        constants, *others = np.hsplit(np.vstack([mean, axes]), ends[:-1])
        params = {
            name: np.ascontiguousarray(values).reshape(len(values), *draws[name].shape[1:])
            for name, values in zip(names, others, strict=True)
        }
        return cls(model, params, constants, shared, scores)

    def first(self, count: int) -> Axes:
        """Fewer of the axes that sample the covariance, stretched to stand for them all."""
        every, count = len(self.constants) - 1, max(count, self.shared + 1)
        if count >= every:
            return self
        stretch, params = np.sqrt((every - self.shared) / (count - self.shared)), {}
        for name, values in self.params.items():
            params[name] = values[: 1 + count].copy()
            params[name][1 + self.shared :] *= stretch
        return replace(self, params=params, constants=self.constants[: 1 + count])

    def of_rows(self, rows: Design) -> tuple[np.ndarray, np.ndarray]:
        """The linear predictors' means, (channels, rows), and moves, (channels, axes, rows)."""
        if rows.offset is None:
            eta = self.model.eta(self.params, rows)
        else:
            eta = self.model.eta(self.params, replace(rows, offset=None))
            eta[self.model.predictors[0].channels, 0] += rows.offset
        return eta[:, 0], eta[:, 1:]

    @cached_property
    def constant_sds(self) -> np.ndarray:
        return np.linalg.norm(self.constants[1:], axis=0)

    @cached_property
    def worst_shape(self) -> tuple[float, float]:
        """The largest skewness and excess kurtosis that a search finds in any direction.

        It starts towards the most distant draws, and climbs by the tensor power method.
        """
        if self.scores is None or not len(self.scores):
            return 0.0, 0.0
        z = self.scores
        towards = z[:, np.argsort(np.einsum("ij,ij->j", z, z))[-_SEARCHES:]].T
        skewness = kurtosis = 0.0
        for _ in range(_SEARCH_STEPS):
            along = towards / np.linalg.norm(towards, axis=1, keepdims=True).clip(1e-300) @ z
            squares = along * along
            skewness = max(skewness, np.abs(np.vecdot(squares, along)).max() / z.shape[1])
            kurtosis = max(kurtosis, np.abs(np.vecdot(squares, squares) / z.shape[1] - 3).max())
            towards = squares @ z.T
        return float(skewness), float(kurtosis)

    def over_standard_draws(
        self, moves: np.ndarray, sd: np.ndarray, work: Callable[[np.ndarray], list[np.ndarray]]
    ) -> np.ndarray:
        """(results, rows): `work` of a linear predictor's standardised draws, as (rows, draws).

        Both factors are rounded, to about 0.002 in all, so that single precision multiplies them
        exactly. That is twice as fast, and cannot depend on how many rows there are.
        """
        units, scores = _on_grid((moves / sd.clip(1e-300)).T, 2**10), self._rounded_scores
        blocks = spans(len(sd), _CACHE_CELLS // scores.shape[1])
        return np.hstack([work(units[span] @ scores) for span in blocks], dtype=float)

    @cached_property
    def _rounded_scores(self) -> np.ndarray:
        assert self.scores is not None
        return _on_grid(self.scores, 2**8)


def _on_grid(values: np.ndarray, steps: int) -> np.ndarray:
    return (np.rint(values * steps) / steps).astype(np.float32, order="C")


def _whitened(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes and scores. A covariance would lose the digits of years and their squares."""
    sds = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    standard = centred / np.where(sds > 0, sds, 1)
    _, lengths, turn = np.linalg.svd(np.linalg.qr(standard, mode="r"), full_matrices=False)
    kept = lengths > _ROUNDING * lengths[0]
    lengths, turn = lengths[kept, None] / np.sqrt(len(centred)), turn[kept]
    return lengths * turn * sds, (turn / lengths) @ standard.T
