"""The density of θ for a normal response whose noise is correlated between rows.

The noise's links turn the rows into independent innovations. Any effects then integrate out as
they do beside independent noise, but from cross-products that change with the scales.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslin.linalg.cholesky import Cholesky, inverse_root
from bayeslin.linalg.design import ColumnBlock, DesignOperator
from bayeslin.linalg.gram import Gram
from bayeslin.mixed.marginal import Marginal
from bayeslin.mixed.model import MixedModel
from bayeslin.parallel import spans
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Target, difference_gradient

_MOST_WORK = 2e7  # operations in one factorisation, for a sampler that needs one at every draw
_BATCH_CELLS, _MOST_SUMMED = 2**19, 2**24
_SMALL = 3  # how far below its start a log sd leaves its term's work to the noise


class CorrelatedMarginal(Marginal):
    resolution = 1e-14

    def __init__(self, model: MixedModel) -> None:
        assert model.noise is not None
        self.describe(model)
        self.noise, self.width = model.noise, model.fixed_count
        order, links = self.noise.order, self.noise.links(self.start[None, self.width :])
        members = links.members()
        X = np.hstack([np.zeros((len(order), 0)), *(each.values[order] for each in model.fixed)])
        # C is X beside the residual at the start. Its rows, and the terms', have equal precision.
        self.C = np.column_stack([X, self.noise.response[order] - X @ self.start[: self.width]])
        self.C *= (roots := self.noise.roots[order, None])
        self.kinds = np.arange(len(order)) if links.kinds is None else links.kinds
        self.counts, self.linked = np.bincount(self.kinds), self.C[members]
        self.cells = 0
        if model.terms:
            self._arrange([_scaled(each.take(order), roots) for each in model.terms], members)
        else:
            self.kinds, self.linked = _compressed(self.kinds, self.linked)
        # With many parents, it is far quicker to sum each kind's cross-products first.
        pairs, square = len(self.counts) * len(members) ** 2, (self.width + 1) ** 2
        is_summed = not model.terms and len(members) > 2 and pairs * square <= _MOST_SUMMED
        self.summed = _by_kind(self.kinds, self.linked) if is_summed else None
        self.cells += (pairs if is_summed else self.linked.size) + square

    def _arrange(self, blocks: list[ColumnBlock], members: np.ndarray) -> None:
        """Groups keep their sparse factor only if no link joins two of them."""
        codes = (each.codes for each in blocks if each.codes is not None)
        is_nested = all((each[members] == each).all() for each in codes)
        is_nested &= not self.model.links(self.start[None, self.width :])
        self.arrangement = arrangement = self.model.arrange(all_dense=not is_nested)
        self.terms = DesignOperator(blocks, arrangement.spans)
        self.of_members = [
            DesignOperator([each.take(rows) for each in blocks], arrangement.spans)
            for rows in members
        ]
        pairs = members.repeat(len(members), axis=0), np.tile(members, (len(members), 1))
        self.require_memory()
        self.gram = Gram(arrangement, *([b.take(at.ravel()) for b in blocks] for at in pairs))
        self.cells = pairs[0].size + (arrangement.fill + self.width + 2) * arrangement.size
        if arrangement.fill**2 * arrangement.size > _MOST_WORK:
            self.why_slow = "too many effects are crossed to be integrated out at every draw"

    def _factors(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links' (draws, members, kinds), and the precision's log root."""
        found = self.noise.links(scales).coefficients_by_kind()
        by_kind = np.stack(np.broadcast_arrays(*found), axis=1)[..., : len(self.counts)]
        return by_kind, np.log(by_kind[:, 0]) @ self.counts

    def _whitened(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same for each row, with C's innovations between them."""
        by_kind, volume = self._factors(scales)
        factors = by_kind[..., self.kinds]
        white = np.einsum("djr,jcr->dcr", factors, np.ascontiguousarray(self.linked.mT))
        return factors, white, volume

    def _eliminated(
        self, scales: np.ndarray, factors: np.ndarray, white: np.ndarray
    ) -> tuple[Cholesky, np.ndarray, np.ndarray]:
        """The effects' factor, its share of the log density, and each of `white` beside Z."""
        normals = self.model.normals(self.arrangement, scales)
        weights = (factors[:, :, None] * factors[:, None]).reshape(1, 1, len(scales), -1)
        cholesky = normals.factorise(self.gram(weights))
        sums: list[Any] = [
            sum(Z.adjoint((factors[:, j] * each)[None]) for j, Z in enumerate(self.of_members))
            for each in white.swapaxes(0, 1)
        ]
        crossed = np.stack([*map(cholesky.whiten, sums)], axis=1)
        return cholesky, normals.log_constant + cholesky.log_determinant, crossed

    def products(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """CᵀV⁻¹C, where V is the response's covariance, and minus half V's log determinant."""
        if self.summed is not None:
            by_kind, volume = self._factors(scales)
            return np.tensordot(by_kind[:, :, None] * by_kind[:, None], self.summed, 3), volume
        factors, white, volume = self._whitened(scales)
        if not self.model.terms:
            return white @ white.mT, volume
        _, of_effects, crossed = self._eliminated(scales, factors, white)
        return white @ white.mT - crossed @ crossed.mT, volume + of_effects

    def combination(self, thetas: np.ndarray) -> np.ndarray:
        """The residual, as one of C's columns."""
        return np.column_stack([(self.start - thetas)[:, : self.width], np.ones(len(thetas))])

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        (products, volume), each = self.products(thetas[:, self.width :]), self.combination(thetas)
        return volume - np.einsum("di,dij,dj->d", each, products, each) / 2

    def likelihood_gradient(self, thetas: np.ndarray) -> np.ndarray:
        slope = self.products(thetas[:, self.width :])[0] @ self.combination(thetas)[..., None]
        in_scales = difference_gradient(
            lambda some: self.in_batches(self.log_likelihood, some),
            thetas,
            self.width,
            together=True,
        )
        return np.hstack([slope[:, :-1, 0], in_scales])

    def conditional_effects(self, thetas: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        factors, white, _ = self._whitened(scales := thetas[:, self.width :])
        residual = self.combination(thetas)[:, None] @ white
        cholesky, _, crossed = self._eliminated(scales, factors, residual)
        return cholesky.colour(crossed[:, 0] + (0 if noise is None else noise))

    def effects(self, thetas: np.ndarray, rng: np.random.Generator | None) -> list[np.ndarray]:
        """After the terms' come those of the noise, which are what the others leave."""
        found, residuals = [], self.combination(thetas) @ self.C.T
        if self.model.terms:
            found = self.by_term(flat := self.flat_effects(thetas, rng))
            for some in spans(len(thetas), _BATCH_CELLS // len(self.C)):
                residuals[some] -= self.terms.apply(flat[some])[0]
        return [*found, self.noise.effects(residuals)]

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        """A curve and the noise can each explain a slow change, so each sd starts small too."""
        places = self.model.log_sds
        starts = np.tile(mode, (len(places), 1))
        starts[np.arange(len(places)), places] = self.start[places] - _SMALL
        return starts


def _scaled(block: ColumnBlock, roots: np.ndarray) -> ColumnBlock:
    return ColumnBlock(block.values * roots, block.loadings, block.codes, block.levels)


def _by_kind(kinds: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """(members, members, kinds, columns, columns): the cross-products of each kind's rows."""
    parts = (linked[:, kinds == kind] for kind in range(kinds.max() + 1))
    return np.stack([part.mT[:, None] @ part for part in parts], axis=2)


def _compressed(kinds: np.ndarray, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The many rows of one kind give way to a few with the same cross-products."""
    members, _, columns = linked.shape
    flat, counts = linked.swapaxes(0, 1).reshape(len(kinds), -1), np.bincount(kinds)
    is_rare = counts[kinds] <= flat.shape[1]
    found, rows = [kinds[is_rare]], [flat[is_rare]]
    for kind in np.flatnonzero(counts > flat.shape[1]):
        rows.append(np.linalg.qr(flat[kinds == kind], mode="r"))
        found.append(np.full(flat.shape[1], kind))
    return np.concatenate(found), np.vstack(rows).reshape(-1, members, columns).swapaxes(0, 1)


class Uncentred(Target):
    """The same density, with each coefficient measured in its sds given the scales.

    As a correlation nears 1 the intercept's sd grows without bound, and no sampler could follow.
    """

    def __init__(self, marginal: CorrelatedMarginal) -> None:
        self.marginal, self.width, start = marginal, marginal.width, marginal.start
        self.start = np.r_[np.zeros(self.width), start[self.width :]]
        self.transformed_count, self.resolution = marginal.transformed_count, marginal.resolution
        self.modes_meaning, self.why_slow = marginal.modes_meaning, marginal.why_slow
        self.precision = marginal.model.prior_precision(start)
        self.pull = marginal.model.prior_slope(start[None])

    def _centred(self, thetas: np.ndarray) -> tuple[np.ndarray, ...]:
        """The marginal's θ, the root that leads there, and what `products` gives."""
        products, volume = self.marginal.products(thetas[:, self.width :])
        root = inverse_root((products[:, :-1, :-1] + self.precision)[..., None])[..., 0]
        white = ((products[:, :-1, -1] + self.pull)[:, None] @ root)[:, 0] + thetas[:, : self.width]
        centred = thetas.copy()
        centred[:, : self.width] = (root @ white[..., None])[..., 0]
        centred[:, : self.width] += self.marginal.start[: self.width]
        return centred, root, products, volume

    def _log_density(self, thetas: np.ndarray) -> np.ndarray:
        centred, root, products, volume = self._centred(thetas)
        each = self.marginal.combination(centred)
        volume += np.log(np.diagonal(root, 0, 1, 2)).sum(axis=1)
        squares = np.einsum("di,dij,dj->d", each, products, each)
        return volume - squares / 2 + self.marginal.model.log_prior(centred)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        values = self.marginal.in_batches(self._log_density, thetas)
        return np.where(np.isnan(values), -np.inf, values)

    def _slope(self, thetas: np.ndarray) -> np.ndarray:
        centred, root, products, _ = self._centred(thetas)
        slope = (products @ self.marginal.combination(centred)[..., None])[:, :-1, 0]
        return ((slope + self.marginal.model.prior_slope(centred))[:, None] @ root)[:, 0]

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            in_scales = difference_gradient(self.log_density, thetas, self.width, together=True)
        return np.hstack([self.marginal.in_batches(self._slope, thetas), in_scales])

    def expand(self, theta: np.ndarray) -> Expansion:
        change = difference_gradient(self.gradient, theta[None], 0, 1e-3, together=True)[0]
        value, gradient = self.log_density(theta[None])[0], self.gradient(theta[None])[0]
        return Expansion(value, gradient, -(change + change.T) / 2)

    def constrain(self, thetas: np.ndarray) -> Params:
        centred = self.marginal.in_batches(lambda some: self._centred(some)[0], thetas)
        return self.marginal.constrain(centred)

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return self.marginal.other_starts(mode)
