"""A map from standard normals to the coefficients and the hyperparameters, with a cheap gradient.

`Transport` factorises a precision for each value of the scales. This one does so once, and then
stretches each term about as its scales ask: not at all where the rows determine an effect, and in
proportion to its sd where they say nothing (partial non-centring). Any such map is valid.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslin.linalg.band import invert_lower
from bayeslin.linalg.cholesky import dense_inverse_root
from bayeslin.linalg.gram import positive_part
from bayeslin.mixed.approximation import Approximation, Transport
from bayeslin.mixed.wide import unit_gram

_OWN_STEP = 1e-3
_SOFTNESS = 0.7


class _Mapped(NamedTuple):
    """Some effects, shaped (draws, ...)."""

    effects: np.ndarray
    log_density: np.ndarray  # their prior's, plus the log of the Jacobian
    # From the rest of the density's slope in them: the whole slope in the input, and in the roots.
    adjoint: Callable[[np.ndarray], tuple[np.ndarray, list[np.ndarray]]]


class _Independent:
    """All the terms whose roots are diagonal. An effect is C(Ch + v), where C⁻² is the sum of its
    information and its prior's precision. At the first scales, the map changes nothing."""

    def __init__(
        self,
        terms: list[int],
        places: list[np.ndarray],
        roots: list[np.ndarray],
        centre: np.ndarray,
        information: np.ndarray,
    ) -> None:
        """Each term's `places` in a vector are (size, copies · levels)."""
        self.terms, self.places = terms, np.concatenate(places, axis=None)
        self.counts = np.concatenate([np.full(len(each), each.shape[1]) for each in places])
        self.ends = np.cumsum([len(each) for each in places])[:-1]
        self.information = information[self.places]
        self.whitener = np.sqrt(self.information + self._sds(roots) ** -2)
        self.linear = self.whitener**2 * centre[:, self.places]

    def _sds(self, roots: list[np.ndarray]) -> np.ndarray:
        return np.hstack([roots[at] for at in self.terms]).repeat(self.counts, axis=1)

    def map(self, departures: np.ndarray, roots: list[np.ndarray]) -> _Mapped:
        sds = self._sds(roots)
        left = 1 / np.sqrt(1 + self.information * sds**2)  # of the prior's sd
        root = left * sds
        shift = root * self.linear
        white = shift + self.whitener * departures
        standard = left * white

        def adjoint(slope: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
            pull = root * slope - left * standard
            in_sds = (left**2 * (pull * (white + shift) + 1) + standard**2 - 1) / sds
            sums = np.add.reduceat(in_sds, self.counts.cumsum() - self.counts, axis=1)
            return self.whitener * pull, np.hsplit(sums, self.ends)

        density = np.log(left).sum(axis=1) - np.vecdot(standard, standard) / 2
        return _Mapped(root * white, density, adjoint)


class _Correlated:
    """The same for one term with correlations. C is lower triangular, and its levels share it."""

    def __init__(
        self,
        at: int,
        places: np.ndarray,
        root: np.ndarray,
        centre: np.ndarray,
        information: np.ndarray,
    ) -> None:
        self.terms, self.places, self.information = [at], places, information
        self.whitener = invert_lower(root @ self._left(root))[0]
        self.linear = self.whitener.T @ self.whitener @ centre[0, places]
        self.below = np.tri(len(places), dtype=bool)

    def _left(self, root: np.ndarray) -> np.ndarray:
        precision = np.eye(len(self.places)) + root.mT @ self.information @ root
        return dense_inverse_root(precision[:, ::-1, ::-1])[:, ::-1, ::-1].copy()

    def map(self, departures: np.ndarray, roots: list[np.ndarray]) -> _Mapped:
        prior_root, (size, count) = roots[self.terms[0]], self.places.shape
        root = prior_root @ (left := self._left(prior_root))
        shift = root.mT @ self.linear
        white = shift + self.whitener @ departures
        standard = left @ white

        def adjoint(slope: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
            pull = root.mT @ slope - left.mT @ standard
            in_root = pull @ white.mT + shift @ pull.mT + count * np.eye(size)
            # The prior's root moves C directly, and through the precision that gives `left`.
            direct = slope @ white.mT + self.linear @ pull.mT
            direct -= self.information @ root @ np.where(self.below, in_root, in_root.mT)
            return self.whitener.T @ pull, [direct @ left.mT]

        volume = count * np.log(np.diagonal(left, 0, 1, 2)).sum(axis=1)
        return _Mapped(root @ white, volume - (standard**2).sum(axis=(1, 2)) / 2, adjoint)


class Rescaled:
    """z is the coefficients' part, and then the hyperparameters', whose covariance has `root`.

    A log sd has a long left tail, in which HMC would linger. So its coordinate is about the sd's
    square root, through a softplus that is as soft as its posterior is wide.
    """

    def __init__(self, approximation: Approximation, spreads: np.ndarray) -> None:
        """`spreads` are the hyperparameters' rough sds."""
        self.joint = joint = approximation.joint
        self.origin, self.root = approximation.hyper, np.eye(len(spreads))
        self.log_sds = joint.model.log_sds - joint.model.fixed_count
        self.softness = _SOFTNESS * spreads[self.log_sds].clip(0.1, 1)
        arrangement, fixed, own = joint.arrangement, joint.fixed, joint.model.own_count
        self.frame = Transport(approximation, self.origin)
        self.centre = self.frame.coefficients(None)
        self.with_own = np.zeros((own, arrangement.size))
        if own:
            moved = self.origin + _OWN_STEP * np.eye(own, len(spreads))
            self.with_own += Transport(approximation, moved).coefficients(None) - self.centre
            self.with_own /= _OWN_STEP

        # The fixed coefficients make up for the effects' stretch, as far as they can.
        cross = np.zeros((len(fixed), arrangement.size))
        cross[np.arange(len(fixed)), fixed] = 1
        cross = approximation.times(cross) if len(fixed) else cross
        among = cross[:, fixed] + np.diag(approximation.prior_diagonal[0, fixed])
        cross, self.centre = self._turn(cross), self._turn(self.centre)
        self.regression = np.linalg.pinv(np.nan_to_num(among), hermitian=True) @ cross

        roots, everywhere = self._roots(self.origin), np.arange(arrangement.size)[None]
        information, independent = -(cross * self.regression).sum(axis=0), {}
        self.parts: list[_Independent | _Correlated] = []
        for at, each in enumerate(roots):
            block, places = arrangement.blocks[at], arrangement.part(everywhere, at)[0]
            gram = unit_gram(block, approximation.curvature)[0]
            gram[..., 0] = gram.mean(axis=2) if block.codes is not None else gram[..., 0]
            information[places.ravel()] += np.einsum("iil->il", gram).ravel()
            (copies, size, _), places = block.shape, places.swapaxes(0, 1)
            if each.ndim == 2:
                independent[at] = places.reshape(size, -1)
                continue
            mean = np.einsum("cicj->ij", gram[..., 0].reshape(copies, size, copies, size)) / copies
            first, others = places[..., 0], places[..., 1:].reshape(size, -1)
            taken = np.einsum("fic,fjc->ij", cross[:, first], self.regression[:, first]) / copies
            for some, matrix in (first, mean - taken), (others, mean):
                matrix = positive_part(matrix[..., None, None])[..., 0, 0]
                self.parts.append(_Correlated(at, some, each, self.centre, matrix))
        if independent:
            both = [*independent], [*independent.values()]
            self.parts.append(_Independent(*both, roots, self.centre, information.clip(0)))

    def _turn(self, vectors: np.ndarray) -> np.ndarray:
        """Reflect each factor's effects in place, so that the first level holds their mean.

        The fixed coefficients may stand in for that, and so the rows say less of it.
        """
        for at in range(len(self.joint.model.terms)):
            effects = self.joint.arrangement.part(vectors, at)
            if (levels := effects.shape[-1]) > 1:
                mean = effects @ np.full((levels, 1), levels**-0.5)
                effects -= (mean - effects[..., :1]) / (np.sqrt(levels) - 1)
                effects[..., :1] = mean
        return vectors

    def _roots(self, hyper: np.ndarray) -> list[np.ndarray]:
        return self.joint.model.roots(hyper[:, self.joint.model.own_count :])

    def hyper(self, z: np.ndarray) -> np.ndarray:
        return self._bend(z)[0]

    def _bend(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The hyperparameters; each log sd's stretch; and the slope of the log of that."""
        moves = z[:, self.joint.arrangement.size :] @ self.root.T
        soft = np.logaddexp(0, (1 + moves[:, self.log_sds] / 2) / self.softness)
        moves[:, self.log_sds] = 2 * np.log(self.softness * soft)
        stretch = -np.expm1(-soft) / (self.softness * soft)
        return self.origin + moves, stretch, (np.exp(-soft) / self.softness - stretch) / 2

    def with_hyper(self, z: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        """z, with these hyperparameters in place of any that it has."""
        moves = hyper - self.origin
        soft = np.exp(moves[:, self.log_sds] / 2) / self.softness
        moves[:, self.log_sds] = 2 * self.softness * (soft + np.log(-np.expm1(-soft))) - 2
        white = np.linalg.solve(self.root, moves.T).T
        return np.hstack([z[:, : self.joint.arrangement.size], white])

    def _map(self, z: np.ndarray, hyper: np.ndarray) -> tuple[np.ndarray, list[_Mapped]]:
        first = self.frame.coefficients(z[:, : self.joint.arrangement.size])
        first += self.joint.own(hyper - self.origin) @ self.with_own
        roots, departures, vectors = (
            self._roots(hyper),
            self._turn(first) - self.centre,
            first.copy(),
        )
        found = [part.map(departures[:, part.places], roots) for part in self.parts]
        for part, mapped in zip(self.parts, found, strict=True):
            vectors[:, part.places] = mapped.effects
        vectors[:, self.joint.fixed] -= (vectors - first) @ self.regression.T
        return self._turn(vectors), found

    def evaluate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density of z, up to a constant, and the coefficients."""
        joint, (hyper, stretch, _) = self.joint, self._bend(z)
        vectors, found = self._map(z, hyper)
        value = joint.log_likelihood(vectors, joint.own(hyper))
        value += joint.model.log_prior(joint.thetas(vectors, hyper))
        value += np.log(stretch).sum(axis=1)
        return value + sum(mapped.log_density for mapped in found), vectors

    def force(self, z: np.ndarray) -> np.ndarray:
        """Its gradient, less a standard normal's."""
        joint, (hyper, stretch, of_jacobian) = self.joint, self._bend(z)
        vectors, found = self._map(z, hyper)
        thetas, size = joint.thetas(vectors, hyper), joint.arrangement.size
        both = joint.likelihood_gradient(vectors, joint.own(hyper), in_own=True)
        slope, in_roots = self._turn(both[:, :size].copy()), dict[int, np.ndarray]()
        slope[:, joint.fixed] += joint.model.prior_slope(thetas)
        through_fixed = slope[:, joint.fixed] @ self.regression
        for part, mapped in zip(self.parts, found, strict=True):
            indirect = through_fixed[:, part.places]
            pull, own_roots = mapped.adjoint(slope[:, part.places] - indirect)
            slope[:, part.places] = pull + indirect
            for at, each in zip(part.terms, own_roots, strict=True):
                in_roots[at] = in_roots[at] + each if at in in_roots else each
        self._turn(slope)
        in_hyper = joint.model.hyper_slope(thetas, in_roots)
        in_hyper[:, : joint.model.own_count] += both[:, size:] + slope @ self.with_own.T
        in_hyper[:, self.log_sds] = in_hyper[:, self.log_sds] * stretch + of_jacobian
        return z + np.hstack([self.frame.whiten(slope), in_hyper @ self.root])
