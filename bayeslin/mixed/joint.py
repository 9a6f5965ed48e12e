"""The joint density of all the coefficients and the hyperparameters, in passes over the rows.

The hyperparameters are the end of θ: the family's own parameters, then the scales.

A conditional likelihood cannot see the mean of a stratum's effects, although its diagonal curvature
says that it can. So such a stratum gets an intercept with a flat prior, and a normal factor that
holds its mean eta near zero. That makes the diagonal true, and the two integrate to a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy import sparse

from bayeslin.limits import require_curvature
from bayeslin.linalg.design import ColumnBlock, DesignOperator
from bayeslin.linalg.gram import Gram
from bayeslin.linalg.normals import Normals
from bayeslin.linalg.tiles import Tile, Tiles
from bayeslin.mixed.model import MixedModel
from bayeslin.posterior import Params

_DENSE_WORK = 1e7  # operations for one factorisation, beyond which a block counts as wide
_LONG_RUN = 4


class Joint:
    def __init__(self, model: MixedModel, dense_work: float | None = None) -> None:
        self.model = model
        unseen, blocks = model.unseen_levels(), [*model.fixed]
        if unseen is not None:
            blocks.append(ColumnBlock(1.0 * (unseen.T > 0), np.ones((1, 1))))
        self.arrangement = arrangement = model.arrange(
            *blocks, dense_work=dense_work or _DENSE_WORK
        )
        require_curvature(arrangement.predictors, arrangement.rows)
        self.gram = Gram(arrangement)
        spans = arrangement.spans[len(model.terms) :][: len(model.fixed)]
        places = [np.arange(at.start, at.stop) for at in spans]
        self.fixed = np.concatenate([np.zeros(0, dtype=int), *places])
        self.tiles = Tiles(_joined(arrangement.design), model.likelihood(arrangement.order))
        self.pass_cells = arrangement.rows * arrangement.predictors  # for each draw
        self.pins = None  # (levels, size): each mean eta, in sds
        if unseen is not None:
            scaled = unseen / np.sqrt(unseen.sum(axis=1, keepdims=True))
            self.pins = arrangement.design.adjoint(scaled[None][..., arrangement.order])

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
        return self.model.normals(self.arrangement, hyper[:, self.model.own_count :])

    def thetas(self, vectors: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        return np.concatenate([vectors[:, self.fixed], hyper], axis=1)

    def log_likelihood(self, vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
        total = self._tiles_for(vectors).total(vectors, own)
        return total if self.pins is None else total - np.vecdot(vectors, self.pull(vectors)) / 2

    def likelihood_gradient(
        self, vectors: np.ndarray, own: np.ndarray, *, in_own: bool = False
    ) -> np.ndarray:
        """In the coefficients, and then if asked in `own`. It has the vectors' precision."""
        total = self._tiles_for(vectors).gradient(vectors, own, in_own=in_own and own.size > 0)
        if self.pins is not None:
            total[:, : vectors.shape[1]] -= self.pull(vectors)
        return total

    def _tiles_for(self, vectors: np.ndarray) -> Tiles:
        return self._single_tiles if vectors.dtype == np.float32 else self.tiles

    @cached_property
    def _single_tiles(self) -> Tiles:
        design = self.tiles.design
        blocks = [block.astype(np.float32) for block in design.blocks]
        return Tiles(DesignOperator(blocks, design.spans), self.tiles.likelihood)

    def pull(self, vectors: np.ndarray) -> np.ndarray:
        """Minus the gradient of the factors that hold unseen levels."""
        assert self.pins is not None
        return vectors @ self.pins.T @ self.pins

    def normal_residuals(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """For a normal response: the weighted residuals, the weights, and the sum of squares."""
        unit_sigma = np.zeros((1, 1))

        def derivatives(tile: Tile, eta: np.ndarray) -> np.ndarray:
            rows = tile.likelihood
            return np.vstack([rows.slope(eta, unit_sigma), *rows.curvature(eta, unit_sigma)])

        slope, weights = np.concatenate(self.tiles.map(vector, derivatives), axis=-1)
        return slope, weights, float((slope**2 / weights).sum())

    def log_density(self, vectors: np.ndarray, hyper: np.ndarray, normals: Normals) -> np.ndarray:
        prior = normals.log_density(vectors) + self.model.log_prior(self.thetas(vectors, hyper))
        return prior + self.log_likelihood(vectors, self.own(hyper))

    def gradient(
        self,
        vectors: np.ndarray,
        hyper: np.ndarray,
        normals: Normals,
        shortcut: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """In the coefficients. A `shortcut` stands in for the likelihood's part."""
        own = self.own(hyper)
        total = shortcut(vectors) if shortcut else self.likelihood_gradient(vectors, own)
        total -= normals.pull(vectors)
        total[:, self.fixed] += self.model.prior_slope(self.thetas(vectors, hyper))
        return total

    def constrain(self, vectors: np.ndarray, hyper: np.ndarray) -> Params:
        effects = [self.arrangement.part(vectors, at) for at in range(len(self.model.terms))]
        return self.model.constrain(self.thetas(vectors, hyper), effects)


def _joined(design: DesignOperator) -> DesignOperator:
    """With each long run of plain blocks as one, which is sparse for a smooth by a factor."""

    def kind(at: int) -> object:
        block = design.blocks[at]
        is_plain = block.codes is None and block.shape[0] == 1 and not block.is_sparse
        return block.loadings.tobytes() if is_plain and block.centre is None else at

    blocks, spans = list[ColumnBlock](), list[slice]()
    in_place = sorted(range(len(design.blocks)), key=lambda at: design.spans[at].start)
    for run in ([*each] for _, each in groupby(in_place, kind)):
        if len(run) < _LONG_RUN:
            blocks += [design.blocks[at] for at in run]
            spans += [design.spans[at] for at in run]
            continue
        values = sparse.hstack([sparse.csr_array(design.blocks[at].values) for at in run])
        blocks.append(
            ColumnBlock(ColumnBlock.fastest(values).values, design.blocks[run[0]].loadings)
        )
        spans.append(slice(design.spans[run[0]].start, design.spans[run[-1]].stop))
    return DesignOperator(blocks, spans)
