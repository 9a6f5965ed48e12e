"""A sparse precision between a term's levels, given as each level's law given earlier ones.

That is the precision's Cholesky root, so any sparse precision can be written so, and its
determinant is known without factorising it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.linalg.design import Sums


@dataclass(frozen=True)
class Links:
    """Level l is Σ weights[j][l] · level parents[j][l], plus sds[l] times an innovation.

    Sds and weights broadcast to (levels,), or to (draws, levels). They may be PyMC's graphs.
    """

    sds: Any
    parents: Sequence[np.ndarray]  # each holds an earlier level for every level, or -1 for none
    weights: Sequence[Any]
    # If levels share their sds and weights, those run over a few kinds, and this gives each
    # level's. A kind's weight is then 0 for any parent that its levels lack.
    kinds: np.ndarray | None = None
    # A closed form, where differences would be slow: from a function's slope in the (draws,
    # members, kinds) coefficients, its slope in what the links were made from.
    adjoint: Callable[[np.ndarray], np.ndarray] | None = None

    def members(self) -> np.ndarray:
        """(1 + parents, levels): each level and its parents. It stands in for any that it lacks."""
        own = np.arange(len(self.parents[0]))
        if any((each >= own).any() for each in self.parents):
            raise ValueError("A level's parents must come before it. Use -1 where it has none.")
        return np.array([own, *(np.where(each < 0, own, each) for each in self.parents)])

    def coefficients(self) -> list[Any]:
        """What each of the `members` is multiplied by, in the sum that gives the innovation."""
        found = self.coefficients_by_kind()
        return found if self.kinds is None else [each[..., self.kinds] for each in found]

    def coefficients_by_kind(self) -> list[Any]:
        """Without `kinds`, each level is one."""
        if self.kinds is not None:
            own = 1 / self.sds
            return [own, *(-own * weights for weights in self.weights)]
        pairs = zip(self.parents, self.weights, strict=True)
        own = np.ones(len(self.parents[0])) / self.sds
        return [own, *(-own * weights * (parents >= 0) for parents, weights in pairs)]

    def root(self) -> sparse.csr_array:
        """For one draw, the lower triangular R that gives the innovations. RᵀR is the precision."""
        return sparse_root(self.members(), self.coefficients())


def sparse_root(members: np.ndarray, coefficients: Any) -> sparse.csr_array:
    places = np.tile(members[0], len(members)), members.ravel()
    return sparse.csr_array((np.concatenate(coefficients, axis=None), places))


class Neighbours:
    """The `pairs` of levels at which some links' precision has entries, whatever the scales."""

    def __init__(self, links: Links) -> None:
        members = links.members()
        levels = members.shape[1]
        cells, codes = np.unique(members[:, None] * levels + members, return_inverse=True)
        self.pairs = np.array(np.divmod(cells, levels))
        self._by_pair, self._by_level = Sums(codes.ravel(), len(cells)), Sums(self.pairs[0], levels)

    def precision(self, links: Links) -> tuple[np.ndarray, np.ndarray]:
        """Its entries, as (pairs,) or (draws, pairs), and half the log of its determinant."""
        root = np.stack(np.broadcast_arrays(*links.coefficients()), axis=-2)
        products = root[..., None, :] * root[..., None, :, :]
        entries = self._by_pair(products.reshape(*root.shape[:-2], -1))
        return entries, np.log(root[..., 0, :]).sum(axis=-1)

    def times(self, entries: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """That precision times each of (draws, copies, size, levels)."""
        return self._by_level(entries[..., None, None, :] * vectors.take(self.pairs[1], axis=-1))
