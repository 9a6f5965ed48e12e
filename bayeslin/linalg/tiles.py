"""A pass over rows in memory, in tiles whose linear predictors stay in the cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayeslin.linalg.design import DesignOperator
from bayeslin.parallel import parallel_map, spans

_TILE_CELLS = 2**17
_FEWEST_ROWS = 1000  # rather than take fewer, a tile takes some of the draws at a time
_FEWEST_DRAWS = 8  # to share each reading of the columns, where the rows cannot be cut
_TILES_FOR_THREADS = 4


class Likelihood(Protocol):
    """Of some rows, with their weights and offsets.

    `eta` is (channels, draws, rows). `own` is (draws, parameters): the family's, unconstrained.
    """

    def cuts(self, length: int) -> list[slice]:
        """Runs of about this many rows, whose log likelihoods add up to the whole."""

    def take(self, rows: slice) -> Likelihood: ...

    def log_density(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(draws, rows)"""

    def total(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(draws,), up to a constant. It may overwrite `eta`."""

    def slope(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(channels, draws, rows)"""

    def slopes(self, eta: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`slope`, and the gradient in `own`."""

    def curvature(self, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(channels, channels, draws, rows): minus the derivative of `slope`, row by row."""

    def curvature_times(self, eta: np.ndarray, own: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Where a unit couples its rows: the whole curvature times vectors like `eta`."""

    def gram(self, design: DesignOperator, eta: np.ndarray, own: np.ndarray) -> np.ndarray:
        """AᵀWA for one draw, where W is the whole curvature."""


@dataclass(frozen=True)
class Tile:
    rows: slice
    design: DesignOperator
    likelihood: Likelihood


class Tiles:
    """The log likelihood as a function of `vectors` of coefficients, (draws, size)."""

    def __init__(self, design: DesignOperator, likelihood: Likelihood) -> None:
        self.design, self.likelihood = design, likelihood
        self._cells = _TILE_CELLS // design.channels
        # A tile's sums are as long as its widest block, so it needs as many rows to pay for them.
        self._fewest_rows = max(_FEWEST_ROWS, *(block.shape[1] for block in design.blocks))
        self._by_count = {1: [Tile(slice(0, design.rows), design, likelihood)], 0: []}

    def cut(self, draws: int) -> list[Tile]:
        # Rounded to a power of two, so that few sets of tiles are kept.
        length = max(self._cells >> (draws - 1).bit_length(), self._fewest_rows)
        if (count := -(-self.design.rows // length)) not in self._by_count:
            self._by_count[count] = [
                Tile(rows, self.design.take(rows), self.likelihood.take(rows))
                for rows in self.likelihood.cuts(-(-self.design.rows // count))
            ]
        return self._by_count[count]

    def _run[R](
        self, vectors: np.ndarray, work: Callable[[Tile, np.ndarray, slice], R], whole: bool = False
    ) -> Iterator[tuple[R, tuple[Tile, slice]]]:
        """`work(tile, eta, draws)` in order, beside its job. `whole` keeps the draws together."""
        least = len(vectors) if whole else _FEWEST_DRAWS
        jobs = [
            (tile, draws)
            for tile in self.cut(len(vectors))
            for draws in spans(len(vectors), max(self._cells // tile.design.rows, least))
        ]

        def do(job: tuple[Tile, slice]) -> R:
            return work(job[0], job[0].design.apply(vectors[job[1]]), job[1])

        results = parallel_map(do, jobs) if len(jobs) >= _TILES_FOR_THREADS else map(do, jobs)
        return zip(results, jobs, strict=True)

    def map[R](self, vectors: np.ndarray, work: Callable[[Tile, np.ndarray], R]) -> Sequence[R]:
        """`work(tile, eta)`, in the order of the rows."""
        found = self._run(vectors, lambda tile, eta, _: work(tile, eta), whole=True)
        return [result for result, _ in found]

    def adjoint(
        self, vectors: np.ndarray, by_row: Callable[[Tile, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Aᵀ times `by_row(tile, eta)`, which is shaped like eta but for the number of draws."""

        def work(tile: Tile, eta: np.ndarray, _: slice) -> list[np.ndarray]:
            return tile.design.adjoint_parts(by_row(tile, eta))

        total = None
        for parts, (tile, _) in self._run(vectors, work, whole=True):
            total = np.zeros((parts[0].shape[1], self.design.size)) if total is None else total
            tile.design.add_parts(parts, total)
        assert total is not None
        return total

    def total(self, vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
        total = np.zeros(len(vectors))
        found = self._run(vectors, lambda tile, eta, draws: tile.likelihood.total(eta, own[draws]))
        for part, (_, draws) in found:
            total[draws] += part
        return total

    def gradient(self, vectors: np.ndarray, own: np.ndarray, *, in_own: bool = False) -> np.ndarray:
        """Of `total` in the coefficients, and then if asked in `own`."""

        def work(tile: Tile, eta: np.ndarray, draws: slice) -> tuple[list[np.ndarray], np.ndarray]:
            rows, some = tile.likelihood, own[draws]
            slope, rest = rows.slopes(eta, some) if in_own else (rows.slope(eta, some), some[:, :0])
            return tile.design.adjoint_parts(slope.astype(eta.dtype, copy=False)), rest

        size = self.design.size
        total = np.zeros((len(vectors), size + in_own * own.shape[1]), vectors.dtype)
        for (parts, rest), (tile, draws) in self._run(vectors, work):
            tile.design.add_parts(parts, total[draws])
            total[draws, size:] += rest
        return total
