"""The density of θ for a normal response whose noise is correlated between rows.

The noise's links turn the rows into independent innovations. Any effects then integrate out as
they do beside independent noise, but from cross-products that change with the scales.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayeslin.linalg.cholesky import Cholesky, dense_inverse_root
from bayeslin.linalg.design import ColumnBlock, DesignOperator, Sums
from bayeslin.linalg.gram import Gram, Panels
from bayeslin.linalg.links import Links
from bayeslin.mixed.marginal import Marginal
from bayeslin.mixed.model import MixedModel
from bayeslin.parallel import spans
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Target, difference_gradient

_MOST_WORK = 2e7  # operations in one factorisation, for a sampler that needs one at every draw
_BATCH_CELLS, _MOST_SUMMED = 2**19, 2**24
_SUMS_PER_ROW = 200  # that cost as much as taking a row by itself
_SMALL = 3  # how far below its start a log sd leaves its term's work to the noise

# From a symmetric G for each draw: the slope in the scales of the volume plus Σ G·products.
type _Adjoint = Callable[[np.ndarray], np.ndarray]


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
        # With many parents, it is far quicker to sum each kind's cross-products first.
        size, pairs = sum(each.count for each in model.terms), len(self.counts) * len(members) ** 2
        square = (self.width + 1 + size) ** 2
        is_summed = len(members) > 2 and pairs * square <= _MOST_SUMMED
        is_summed &= not size or len(self.counts) * square <= _SUMS_PER_ROW * len(order)
        self.cells = 0
        if model.terms:
            blocks = [_scaled(each.take(order), roots) for each in model.terms]
            self._arrange(blocks, members, all_dense=is_summed)
            if is_summed:
                self.linked = np.hstack([self.C, self.terms.apply(np.eye(size))[0].T])[members]
            else:
                self._pair_rows(members)
        else:
            self.kinds, self.linked = _compressed(self.kinds, self.linked)
        self.members, self.sum_kinds = members, Sums(self.kinds, len(self.counts))
        self.summed = _by_kind(self.kinds, self.linked) if is_summed else None
        self.linked = np.ascontiguousarray(self.linked.mT)  # (members, columns, rows)
        self.cells += (pairs if is_summed else self.linked.size) + square

    def _arrange(self, blocks: list[ColumnBlock], members: np.ndarray, all_dense: bool) -> None:
        """Groups keep their sparse factor only if no link joins two of them."""
        codes = (each.codes for each in blocks if each.codes is not None)
        is_nested = all((each[members] == each).all() for each in codes)
        is_nested &= not self.model.links(self.start[None, self.width :])
        self.arrangement = self.model.arrange(all_dense=all_dense or not is_nested)
        self.terms = DesignOperator(blocks, self.arrangement.spans)

    def _pair_rows(self, members: np.ndarray) -> None:
        """For effects whose cross-products are summed over the rows at each draw."""
        arrangement, blocks = self.arrangement, self.terms.blocks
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

    def _factors(self, links: Links) -> tuple[np.ndarray, np.ndarray]:
        """The links' (draws, members, kinds), and the precision's log root."""
        found = links.coefficients_by_kind()
        by_kind = np.stack(np.broadcast_arrays(*found), axis=1)[..., : len(self.counts)]
        return by_kind, np.log(by_kind[:, 0]) @ self.counts

    def _whitened(self, by_kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those factors for each row, and C's innovations."""
        factors = by_kind[..., self.kinds]
        return factors, np.einsum("djr,jcr->dcr", factors, self.linked)

    def _cross_products(self, by_kind: np.ndarray) -> tuple[np.ndarray, Any, Any]:
        """Of the innovations: C's with C, and if there are terms, C's with Z and Z's with Z."""
        if self.summed is not None:
            whole = np.tensordot(by_kind[:, :, None] * by_kind[:, None], self.summed, 3)
            C, Z = slice(self.width + 1), slice(self.width + 1, None)
            return whole[:, C, C], whole[:, C, Z], Panels([], whole[:, Z, Z], np.zeros(0))
        factors, white = self._whitened(by_kind)
        if not self.model.terms:
            return white @ white.mT, None, None
        weights = (factors[:, :, None] * factors[:, None]).reshape(1, 1, len(factors), -1)
        columns = white.swapaxes(0, 1)
        sums: Any = sum(
            Z.adjoint((factors[:, j] * columns).reshape(1, -1, white.shape[2]))
            for j, Z in enumerate(self.of_members)
        )
        CZ = sums.reshape(*columns.shape[:2], -1).swapaxes(0, 1)
        return white @ white.mT, CZ, self.gram(weights)

    def products(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """CᵀV⁻¹C, where V is the response's covariance, and minus half V's log determinant."""
        return self.linearised(scales)[:2]

    def linearised(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray, _Adjoint]:
        """The same, and the way back from a slope in them."""
        by_kind, volume = self._factors(links := self.noise.links(scales))
        products, CZ, ZZ = self._cross_products(by_kind)
        if self.model.terms:
            normals = self.model.normals(self.arrangement, scales)
            cholesky = normals.factorise(ZZ)
            crossed = np.stack([*map(cholesky.whiten, CZ.swapaxes(0, 1))], axis=1)
            products = products - crossed @ crossed.mT
            volume = volume + normals.log_constant + cholesky.log_determinant

        def adjoint(G: np.ndarray) -> np.ndarray:
            if self.model.terms:
                slope, in_scales = self._beside_effects(scales, by_kind, cholesky, crossed, G)
            else:
                slope, in_scales = self._in_factors(by_kind, G), np.zeros(scales.shape)
            slope[:, 0] += self.counts / by_kind[:, 0]
            return in_scales + (links.adjoint or partial(self._through_links, scales))(slope)

        return products, volume, adjoint

    def _in_factors(self, by_kind: np.ndarray, G: np.ndarray) -> np.ndarray:
        """The slope of Σ G·cross-products, of all the columns in `linked`."""
        if self.summed is not None:
            in_pairs = np.tensordot(G, self.summed, ((1, 2), (3, 4)))
            return 2 * np.einsum("dijk,djk->dik", in_pairs, by_kind)
        white = self._whitened(by_kind)[1]
        return 2 * self.sum_kinds(np.einsum("dcr,jcr->djr", G @ white, self.linked))

    def _beside_effects(
        self,
        scales: np.ndarray,
        by_kind: np.ndarray,
        cholesky: Cholesky,
        crossed: np.ndarray,
        G: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slope in the factors, and in the terms' own scales.

        The products are least at the effects that fit each column of C, so those may be held.
        """
        effects = np.stack([*map(cholesky.colour, crossed.swapaxes(0, 1))], axis=1)
        flat, covariance = effects.reshape(-1, effects.shape[2]), cholesky.covariance()
        thetas, partner = np.pad(scales, ((0, 0), (self.width, 0))), -2 * G @ effects
        in_scales = self.in_scales(thetas, flat, partner.reshape(flat.shape), covariance)[0]
        if self.summed is not None:
            count = G.shape[1]
            left = np.concatenate([np.broadcast_to(np.eye(count), G.shape), -effects], axis=2)
            whole = left.mT @ G @ left
            whole[:, count:, count:] -= covariance.dense / 2
            return self._in_factors(by_kind, whole), in_scales
        left = self.C.T - self.terms.apply(flat).reshape(*G.shape[:2], -1)
        left, factors = left.take(self.members, axis=2), by_kind[..., self.kinds]
        slope = 2 * np.einsum("dcr,dcjr->djr", G @ np.einsum("djr,dcjr->dcr", factors, left), left)
        paired = self.gram.row_covariances(covariance).reshape(len(G), -1, *self.members.shape) / 2
        slope -= np.einsum("djkr,dkr->djr", paired + paired.swapaxes(1, 2), factors)
        return self.sum_kinds(slope), in_scales

    def _through_links(self, scales: np.ndarray, slope: np.ndarray) -> np.ndarray:
        def total(points: np.ndarray) -> np.ndarray:
            by_kind = self._factors(self.noise.links(points))[0]
            return (by_kind.reshape(-1, *slope.shape) * slope).sum(axis=(2, 3)).ravel()

        return difference_gradient(total, scales, 0, together=True)

    def combination(self, thetas: np.ndarray) -> np.ndarray:
        """The residual, as one of C's columns."""
        return np.column_stack([(self.start - thetas)[:, : self.width], np.ones(len(thetas))])

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        (products, volume), each = self.products(thetas[:, self.width :]), self.combination(thetas)
        return volume - np.einsum("di,dij,dj->d", each, products, each) / 2

    def likelihood_gradient(self, thetas: np.ndarray) -> np.ndarray:
        products, _, adjoint = self.linearised(thetas[:, self.width :])
        each = self.combination(thetas)[..., None]
        return np.hstack([(products @ each)[:, :-1, 0], adjoint(-each * each.mT / 2)])

    def conditional_effects(self, thetas: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        scales = thetas[:, self.width :]
        _, CZ, ZZ = self._cross_products(self._factors(self.noise.links(scales))[0])
        cholesky = self.model.normals(self.arrangement, scales).factorise(ZZ)
        white = cholesky.whiten((self.combination(thetas)[:, None] @ CZ)[:, 0])
        return cholesky.colour(white + (0 if noise is None else noise))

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
        self.upper = np.tri(self.width).T - np.eye(self.width) / 2

    def _centred(self, thetas: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, ...]:
        """The marginal's θ, the root that leads there, and what that root multiplies."""
        root = dense_inverse_root(products[:, :-1, :-1] + self.precision)
        white = ((products[:, :-1, -1] + self.pull)[:, None] @ root)[:, 0] + thetas[:, : self.width]
        centred = thetas.copy()
        centred[:, : self.width] = (root @ white[..., None])[..., 0]
        centred[:, : self.width] += self.marginal.start[: self.width]
        return centred, root, white

    def _log_density(self, thetas: np.ndarray) -> np.ndarray:
        products, volume = self.marginal.products(thetas[:, self.width :])
        centred, root, _ = self._centred(thetas, products)
        each = self.marginal.combination(centred)
        volume += np.log(np.diagonal(root, 0, 1, 2)).sum(axis=1)
        squares = np.einsum("di,dij,dj->d", each, products, each)
        return volume - squares / 2 + self.marginal.model.log_prior(centred)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        values = self.marginal.in_batches(self._log_density, thetas)
        return np.where(np.isnan(values), -np.inf, values)

    def _gradient(self, thetas: np.ndarray) -> np.ndarray:
        model, own = self.marginal.model, thetas[:, None, : self.width]
        products, _, adjoint = self.marginal.linearised(thetas[:, self.width :])
        centred, root, white = self._centred(thetas, products)
        each = self.marginal.combination(centred)[..., None]
        slope = root.mT @ ((products @ each)[:, :-1] + model.prior_slope(centred)[..., None])
        # The products also move the coefficients' centre, their root and its determinant.
        in_root = (slope * own + np.eye(self.width)) * self.upper + slope * (white[:, None] - own)
        G = -each * each.mT / 2
        G[:, :-1, :-1] -= root @ in_root @ root.mT
        G[:, :-1, -1:] += root @ slope
        in_scales = adjoint((G + G.mT) / 2) + model.hyper_slope(centred, {})
        return np.hstack([slope[..., 0], in_scales])

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self.marginal.in_batches(self._gradient, thetas)

    def expand(self, theta: np.ndarray) -> Expansion:
        change = difference_gradient(self.gradient, theta[None], 0, 1e-3, together=True)[0]
        value, gradient = self.log_density(theta[None])[0], self.gradient(theta[None])[0]
        return Expansion(value, gradient, -(change + change.T) / 2)

    def constrain(self, thetas: np.ndarray) -> Params:
        def centred(some: np.ndarray) -> np.ndarray:
            return self._centred(some, self.marginal.products(some[:, self.width :])[0])[0]

        return self.marginal.constrain(self.marginal.in_batches(centred, thetas))

    def other_starts(self, mode: np.ndarray) -> np.ndarray:
        return self.marginal.other_starts(mode)
