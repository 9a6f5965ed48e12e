"""The cross-products AᵀWA of all but the wide blocks, where A maps coefficients to eta."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import sparse

from bayeslin.linalg.arrangement import Arrangement
from bayeslin.linalg.design import ColumnBlock, Sums, as_array


@dataclass(frozen=True)
class Panels:
    """The entries of a symmetric matrix that an arrangement leaves room for."""

    # For each factor of the tree or the band, (draws, width, columns, levels). The columns are all
    # the dense coefficients. In a tree, a level's own and its ancestors' come before them.
    factors: list[np.ndarray]
    dense: np.ndarray  # (draws, dense, dense)
    band: np.ndarray

    def of_term(self, arrangement: Arrangement, at: int) -> np.ndarray:
        """Those where its prior's precision has entries: (draws, width, width, pairs of levels)."""
        if at in arrangement.tree:
            return self.factors[arrangement.tree.index(at)][:, :, : arrangement.blocks[at].width]
        return (self.dense if at in arrangement.dense else self.band)[arrangement.prior_entries[at]]


class CrossProducts:
    """The cross-products of two blocks, as (draws, first's width, columns, first's levels).

    The columns are all of the second block's if it is `crossed`, or else those of one level.
    """

    def __init__(self, first: ColumnBlock, second: ColumnBlock, crossed: bool) -> None:
        self.first, self.second = first, second
        self.sums, others = None, second.levels if crossed else 1
        if first.codes is not None:
            cells = first.codes.astype(np.intp)
            if crossed and second.codes is not None:
                cells += first.levels * second.codes.astype(np.intp)
            self.sums = Sums(cells, first.levels * others)
        self.shape = (*first.shape[:2], *second.shape[:2], first.levels * others)
        self.columns = second.width * others
        self.loadings = np.kron(first.loadings, second.loadings)

    def _products(self, i: int, j: int) -> np.ndarray:
        values = self.second.values
        column = values[:, [j]].toarray()[:, 0] if sparse.issparse(values) else values[:, j]
        return self.first.values[:, i] * column

    def gram(self, curvature: np.ndarray) -> np.ndarray:
        first, second, (draws, rows) = self.first, self.second, curvature.shape[2:]
        if self.loadings.size == 1:
            weights = self.loadings * curvature
        else:
            weights = self.loadings.T @ curvature.reshape(len(self.loadings), -1)
        weights = weights.reshape(self.shape[0], self.shape[2], draws, rows).transpose(2, 0, 1, 3)
        gram = np.zeros((draws, *self.shape))
        if self.sums is None:
            for d, a, b in zip(*np.nonzero(weights.any(axis=-1)), strict=True):
                gram[d, a, :, b, :, 0] = as_array(first.cross(second, weights[d, a, b]))
        else:
            for i, j in product(range(self.shape[1]), range(self.shape[3])):
                sums = self.sums.of_present(weights * self._products(i, j))
                gram[:, :, i, :, j][..., self.sums.present] = sums
        return gram.reshape(draws, first.width, self.columns, first.levels)

    def by_row(self, entries: np.ndarray) -> np.ndarray:
        """The transpose of `gram`: (predictors², draws · rows)."""
        first, second, draws = self.first, self.second, len(entries)
        entries = entries.reshape(draws, *self.shape)
        total = np.zeros((draws, self.shape[0], self.shape[2], first.values.shape[0]))
        if self.sums is None:
            for d, a, b in np.ndindex(total.shape[:3]):
                total[d, a, b] = (second.values * (first.values @ entries[d, a, :, b, :, 0])).sum(1)
        else:
            for i, j in product(range(self.shape[1]), range(self.shape[3])):
                total += self.sums.spread(entries[:, :, i, :, j]) * self._products(i, j)
        return np.dot(self.loadings, total.transpose(1, 2, 0, 3).reshape(total[0, ..., 0].size, -1))


class Gram:
    def __init__(
        self,
        arrangement: Arrangement,
        blocks: Sequence[ColumnBlock] = (),
        partners: Sequence[ColumnBlock] = (),
    ) -> None:
        """Where W is not diagonal, each of its entries is a row of `blocks` and of `partners`."""
        self.arrangement, blocks = arrangement, blocks or arrangement.blocks
        self.rows = blocks[0].values.shape[0]
        partners, tree, dense = partners or blocks, arrangement.tree, arrangement.dense
        self.factors = [
            [
                CrossProducts(blocks[at], partners[other], other in dense)
                for other in tree[depth:] + dense
            ]
            for depth, at in enumerate(tree)
        ]
        banded, self.band = arrangement.banded, []
        self.factors += [
            [CrossProducts(blocks[at], blocks[d], crossed=True) for d in dense] for at in banded
        ]
        for a, b in combinations_with_replacement(banded, 2):
            assert arrangement.band is not None
            both = np.array([blocks[a].codes, blocks[b].codes])
            levels, codes = np.unique(both, axis=1, return_inverse=True)
            cells = replace(blocks[a], codes=codes, levels=levels.shape[1])
            pair = CrossProducts(cells, blocks[b], crossed=False)
            self.band.append((arrangement.band.entries(a, b, levels), pair, a == b))
        span = arrangement.within_dense
        self.dense = [
            (span(a), span(b), CrossProducts(blocks[a], partners[b], crossed=True))
            for a, b in combinations_with_replacement(dense, 2)
        ]

    def __call__(self, curvature: np.ndarray) -> Panels:
        """`curvature` is (predictors, predictors, draws, rows)."""
        draws, width = curvature.shape[2], self.arrangement.dense_width
        dense = np.empty((draws, width, width))
        for down, across, pair in self.dense:
            block = pair.gram(curvature).swapaxes(2, 3).reshape(draws, -1, pair.columns)
            dense[:, down, across], dense[:, across, down] = block, block.mT
        factors = [
            np.concatenate([pair.gram(curvature) for pair in pairs], axis=2)
            for pairs in self.factors
            if pairs
        ]
        layout = self.arrangement.band
        band = np.zeros((draws, layout.size, 1 + layout.bandwidth) if layout else 0)
        for entries, pair, _ in self.band:
            band[entries] = pair.gram(curvature)
        return Panels(factors, dense, band)

    def row_covariances(self, covariance: Panels) -> np.ndarray:
        """That of each row's eta, shaped like a curvature, from that of the coefficients."""
        draws, predictors = len(covariance.dense), self.arrangement.predictors
        half = np.zeros((predictors**2, draws * self.rows))
        for depth, (panel, pairs) in enumerate(zip(covariance.factors, self.factors, strict=False)):
            ends = np.cumsum([pair.columns for pair in pairs])
            for pair, entries in zip(pairs, np.split(panel, ends[:-1], axis=2), strict=True):
                is_own = depth < len(self.arrangement.tree) and pair is pairs[0]
                half += pair.by_row(entries / 2 if is_own else entries)
        for places, pair, is_diagonal in self.band:
            half += pair.by_row(covariance.band[places] / (2 if is_diagonal else 1))
        for down, across, pair in self.dense:
            entries = covariance.dense[:, down, across] / (2 if down == across else 1)
            half += pair.by_row(entries.reshape(draws, pair.first.width, -1, pair.columns).mT)
        half = half.reshape(predictors, predictors, draws, -1)
        return half + half.swapaxes(0, 1)


def positive_part(curvature: np.ndarray) -> np.ndarray:
    """Each row's curvature with its negative eigenvalues set to zero."""
    if len(curvature) == 1:
        return np.maximum(curvature, 0)
    matrices = np.nan_to_num(np.moveaxis(curvature, (0, 1), (-2, -1)))
    # Predictors have units of their own, which would otherwise decide what is cut.
    units = np.sqrt(np.abs(np.diagonal(matrices, 0, -2, -1)).mean(axis=-2, keepdims=True)) + 1e-150
    units = units[..., None] * units[..., None, :]
    values, vectors = np.linalg.eigh(matrices / units)
    clipped = (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT * units
    return np.moveaxis(clipped, (-2, -1), (0, 1))
