"""The Newton step by which the estimates move when a unit is left out.

Without unit g, whose score is s and whose curvature is Lg, they move by -(H - Lg)⁻¹ s. Steps are
given in coordinates z in which the model's own covariance, H⁻¹, is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeslin.errors import LimitError

_KEPT_UNITS = 1000  # whose steps set the degrees of freedom; the others have too small a share
_SINGULAR = 1 - 1e-6  # a leverage
_LEAST_CORRELATION = 1e-3


@dataclass(frozen=True)
class Steps:
    """Of some units. Adding two gives those of them all."""

    count: float
    total: np.ndarray
    squares: np.ndarray  # the sum of their outer products
    largest: np.ndarray  # (units, z), each scaled as `Satterthwaite.parts` takes it
    unseen: np.ndarray  # the model's covariance along the directions that a single unit informs
    shares: np.ndarray  # (2, coefficients): the sums of the units' information, and of its square

    def __add__(self, other: Steps) -> Steps:
        return Steps(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            _largest(np.vstack([self.largest, other.largest])),
            self.unseen + other.unseen,
            self.shares + other.shares,
        )

    @property
    def covariance(self) -> np.ndarray:
        return self.squares - np.outer(self.total, self.total) / self.count

    @property
    def carriers(self) -> np.ndarray:
        """For each coefficient, how many equal units its information is worth."""
        with np.errstate(all="ignore"):
            return self.shares[0] ** 2 / self.shares[1]


@dataclass(frozen=True)
class Moves:
    """Unit by unit, before they are summed into `Steps`."""

    steps: np.ndarray  # (units, z)
    retained: np.ndarray  # 1 less each unit's leverage along its own score
    unseen: np.ndarray
    shares: np.ndarray

    @staticmethod
    def joined(parts: list[Moves]) -> Moves:
        return Moves(
            np.concatenate([each.steps for each in parts]),
            np.concatenate([each.retained for each in parts]),
            np.sum([each.unseen for each in parts], axis=0),
            np.sum([each.shares for each in parts], axis=0),
        )

    def summed(self, copies: np.ndarray | None = None, doubt: float = 2) -> Steps:
        """A step's square v is taken to have the variance `doubt` · v².

        For normal steps 1 is about right. Rows get twice that, since a sample of skewed ones
        usually lacks the largest.
        """
        steps, repeats = self.steps, np.ones(len(self.steps)) if copies is None else copies
        repeated = steps if copies is None else steps * copies[:, None]
        doubts = repeats * doubt / (2 * self.retained)  # high leverage ties the steps together
        parts = _largest(steps * np.sqrt(np.sqrt(doubts))[:, None])
        total, squares = repeats @ steps, repeated.T @ steps
        return Steps(repeats.sum(), total, squares, parts, self.unseen, self.shares)

    def as_clusters(self, strata: np.ndarray | None, is_serial: bool) -> Steps:
        """About their stratum's mean. The only cluster of a stratum is about the mean of all."""
        count = len(self.steps)
        codes = np.zeros(count, int) if strata is None else np.unique_inverse(strata)[1]
        # Neighbouring periods are a little alike, so theirs is not scaled down as a jackknife's is.
        factors = np.ones(count) if is_serial else stratum_factors(codes) * (count - 1) / count
        return replace(self, steps=about_strata(self.steps, codes) * factors[:, None]).summed(
            doubt=1
        )


def about_strata(by_unit: np.ndarray, strata: np.ndarray) -> np.ndarray:
    sizes = np.bincount(strata)
    means = sums_by(strata, by_unit, len(sizes)) / sizes[:, None]
    means[sizes == 1] = by_unit.mean(axis=0)
    return by_unit - means[strata]


def stratum_factors(strata: np.ndarray) -> np.ndarray:
    """For each unit, what makes up for taking off its stratum's mean."""
    sizes = np.bincount(strata)[strata]
    return np.sqrt(sizes / np.maximum(sizes - 1, 1))


def sums_by(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(rows, columns) -> (count, columns)"""
    return np.array([np.bincount(codes, each, count) for each in values.T]).reshape(-1, count).T


def _largest(parts: np.ndarray) -> np.ndarray:
    if len(parts) <= _KEPT_UNITS:
        return parts
    sizes = np.einsum("uz,uz->u", parts, parts)
    return parts[np.argpartition(sizes, -_KEPT_UNITS)[-_KEPT_UNITS:]]


def whitening(precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T, such that TᵀT is the inverse of `precision`, and the inverse of T."""
    scale = np.sqrt(abs(np.diag(precision)))
    scale = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
    # The mean of a lopsided posterior may lie where the density is not concave.
    if (values := abs(values)).min(initial=1) < 1e-14:
        raise LimitError(
            "The columns are too nearly dependent for the jackknife to tell them apart. Centre "
            "any that are raised to powers or multiplied, or use poly()."
        )
    return (vectors / np.sqrt(values)).T / scale, scale[:, None] * vectors * np.sqrt(values)


class Stepper:
    """Only the coefficients have leverage. The family's constants follow them."""

    def __init__(
        self, information: np.ndarray, root: np.ndarray, estimates: np.ndarray, lone: np.ndarray
    ) -> None:
        """`information` is the coefficients', from the rows' roots, and `root` is T of H.

        `lone` marks the coefficients that are a term on their own.
        """
        self.root, self.split = root, len(information)
        self.white, inverse = whitening(information)
        self.to_z = inverse.T @ root[:, : self.split].T
        sds = np.linalg.norm(self.white, axis=0)
        self.axes, self.lone, self.sizes = self.white / sds, lone, (estimates / sds)[lone]

    def __call__(
        self, scores: np.ndarray, roots: np.ndarray, copies: np.ndarray | None = None
    ) -> Moves:
        """From (units, θ) and (units, any number of rows, coefficients)."""
        own, scores = scores[:, self.split :], scores[:, : self.split] @ self.white.T
        units, rows, width = roots.shape
        flat = roots.reshape(units * rows, width) @ self.white.T
        roots, repeats = flat.reshape(roots.shape), np.ones(units) if copies is None else copies
        along = (flat @ self.axes).reshape(roots.shape)
        shares = np.einsum("urc,urc->uc", along, along)
        # The leverages add up to the number of coefficients, so at most that many units are heavy.
        is_heavy = np.einsum("urc,urc->u", roots, roots) > 0.99
        heavy = [(at, *self._by_generalised_inverse(scores[at], roots[at]))
                 for at in np.flatnonzero(is_heavy)]  # fmt: skip
        roots[is_heavy] = 0
        steps, unseen = _solved(scores, roots), [np.zeros((0, width))]
        for at, step, directions in heavy:
            steps[at] = step
            unseen.append(directions)
        before, after = (np.einsum("uc,uc->u", each, each) for each in (scores, steps))
        retained = np.sqrt(np.divide(before, after, np.ones(units), where=after > 0)).clip(0.5, 1)
        lost = np.vstack(unseen) @ self.to_z
        return Moves(
            steps @ self.to_z + own @ self.root[:, self.split :].T,
            retained,
            lost.T @ lost,
            np.array([repeats @ shares, repeats @ shares**2]),
        )

    def _by_generalised_inverse(
        self, score: np.ndarray, root: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The step, and the directions that no other unit informs.

        A lone coefficient among those goes to zero, as in Hansen's jackknife, so that one unit
        cannot make it significant. A factor's levels stay, since their zero depends on the coding.
        """
        _, singular, directions = np.linalg.svd(root, full_matrices=False)
        leverages = singular**2
        is_lost = leverages > _SINGULAR
        gains = np.where(is_lost, -1, leverages / np.where(is_lost, 1, 1 - leverages))
        step, lost = score + (directions @ score * gains) @ directions, directions[is_lost]
        left, sizes, right = np.linalg.svd(lost @ self.axes[:, self.lone], full_matrices=False)
        kept = sizes > _LEAST_CORRELATION
        return step + left[:, kept] @ (right[kept] @ self.sizes / sizes[kept]) @ lost, lost


def _solved(scores: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """(I - RᵀR)⁻¹ s for each unit, through whichever system is smaller."""
    rows, width = roots.shape[1:]
    if rows == 1:
        root = roots[:, 0]
        pull = np.einsum("uc,uc->u", root, scores) / (1 - np.einsum("uc,uc->u", root, root))
        return scores + root * pull[:, None]
    if rows >= width:
        return np.linalg.solve(np.eye(width) - roots.mT @ roots, scores[..., None])[..., 0]
    pulls = np.linalg.solve(np.eye(rows) - roots @ roots.mT, roots @ scores[..., None])
    return scores + (roots.mT @ pulls)[..., 0]
