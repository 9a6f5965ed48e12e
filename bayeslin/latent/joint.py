"""The joint density of all the coefficients and the hyperparameters, in passes over the rows.

The hyperparameters are the end of θ: the family's own parameters, then the scales.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from bayeslin.latent_protocol import LatentModel, RowLikelihood
from bayeslin.limits import require_curvature
from bayeslin.linalg.arrangement import Arrangement
from bayeslin.linalg.gram import Gram
from bayeslin.linalg.normals import Normals
from bayeslin.linalg.products import Products
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params

_TILE_CELLS = 2**16  # values of eta that stay in the cache
_TILES_FOR_THREADS = 8
_DENSE_WORK = 1e7  # operations for one factorisation, beyond which a block counts as wide


@dataclass(frozen=True)
class Tile:
    rows: slice
    products: Products
    likelihood: RowLikelihood


class Joint:
    def __init__(self, model: LatentModel, draws: int) -> None:
        """`draws` is how many vectors a pass will usually take."""
        self.model = model
        self.arrangement = arrangement = Arrangement([*model.terms, *model.fixed], _DENSE_WORK)
        require_curvature(arrangement.predictors, arrangement.rows)
        self.gram = Gram(arrangement)
        places = [np.arange(at.start, at.stop) for at in arrangement.spans[len(model.terms) :]]
        self.fixed = np.concatenate([np.zeros(0, dtype=int), *places])
        # A tile's sums are as long as its widest block, so it needs as many rows to pay for them.
        widest = max(block.shape[1] for block in arrangement.blocks)
        length = max(_TILE_CELLS // (draws * arrangement.predictors), widest)
        length = -(-arrangement.rows // -(-arrangement.rows // length))
        self.tiles = [
            Tile(rows, Products(arrangement, rows), model.likelihood(arrangement.order[rows]))
            for rows in spans(arrangement.rows, length)
        ]

    def each_tile[R](
        self, vectors: np.ndarray, work: Callable[[Tile, np.ndarray], R]
    ) -> Iterable[R]:
        """`work(tile, eta)`, in the order of the rows."""
        mapper = parallel_map if len(self.tiles) >= _TILES_FOR_THREADS else map
        return mapper(lambda tile: work(tile, tile.products.eta(vectors)), self.tiles)

    def transposed(
        self, vectors: np.ndarray, by_row: Callable[[Tile, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Aᵀ times `by_row(tile, eta)`, which is shaped like eta but for the number of draws."""
        total = None
        parts = self.each_tile(vectors, lambda tile, eta: tile.products.sums(by_row(tile, eta)))
        for sums, tile in zip(parts, self.tiles, strict=True):
            total = np.zeros((len(sums[0]), self.arrangement.size)) if total is None else total
            tile.products.add(sums, total)
        assert total is not None
        return total

    def vector(self, theta: np.ndarray, effects: Iterable[np.ndarray] = ()) -> np.ndarray:
        """(1, size), with θ's fixed coefficients. Effects that are not given are zero."""
        vector = np.zeros((1, self.arrangement.size))
        vector[0, self.fixed] = theta[: len(self.fixed)]
        for at, values in enumerate(effects):
            self.arrangement.part(vector, at)[:] = values
        return vector

    def own(self, hyper: np.ndarray) -> np.ndarray:
        return hyper[:, : self.model.own_count]

    def normals(self, hyper: np.ndarray) -> Normals:
        return Normals(self.arrangement, self.model.roots(hyper[:, self.model.own_count :]))

    def thetas(self, vectors: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        return np.concatenate([vectors[:, self.fixed], hyper], axis=1)

    def log_likelihood(self, vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
        totals = self.each_tile(vectors, lambda tile, eta: tile.likelihood.total(eta, own))
        return sum(totals, np.zeros(len(vectors)))

    def likelihood_gradient(self, vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self.transposed(vectors, lambda tile, eta: tile.likelihood.slope(eta, own))

    def normal_residuals(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """For a normal response: the weighted residuals, the weights, and the sum of squares."""
        unit_sigma = np.zeros((1, 1))

        def derivatives(tile: Tile, eta: np.ndarray) -> np.ndarray:
            rows = tile.likelihood
            return np.vstack([rows.slope(eta, unit_sigma), *rows.curvature(eta, unit_sigma)])

        slope, weights = np.concatenate([*self.each_tile(vector, derivatives)], axis=-1)
        return slope, weights, float((slope**2 / weights).sum())

    def log_density(self, vectors: np.ndarray, hyper: np.ndarray, normals: Normals) -> np.ndarray:
        prior = normals.log_density(vectors) + self.model.log_prior(self.thetas(vectors, hyper))
        return prior + self.log_likelihood(vectors, self.own(hyper))

    def gradient(self, vectors: np.ndarray, hyper: np.ndarray, normals: Normals) -> np.ndarray:
        """In the coefficients."""
        total = self.likelihood_gradient(vectors, self.own(hyper))
        total -= normals.pull(vectors)
        total[:, self.fixed] += self.model.prior_slope(self.thetas(vectors, hyper))
        return total

    def constrain(self, vectors: np.ndarray, hyper: np.ndarray) -> Params:
        effects = [self.arrangement.part(vectors, at) for at in range(len(self.model.terms))]
        return self.model.constrain(self.thetas(vectors, hyper), effects)
