"""Normal effects with an sd each, and a correlation matrix under an LKJ prior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayeslin.errors import PriorError
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.priors import Prior
from bayeslin.terms.priors.base import ScaledNormal, log_slope


class Correlated(ScaledNormal):
    """The free vector ends with the atanh of each pair's partial correlation."""

    correlation_key: str | None = "cor"  # of `prior=`; with none they are uniform
    weak_eta = 2.0

    def __init__(
        self,
        effects: Sequence[str],
        factor: str,
        units: np.ndarray,
        prefix: str,
        book: PriorBook,
        width: float,
    ) -> None:
        super().__init__([f"{name}|{factor}" for name in effects], units, prefix, book, width)
        self.size = len(effects)
        self.pairs = [(i, j) for i in range(self.size) for j in range(i)]
        self.below = np.tril_indices(self.size, -1)  # the same, as an index
        self.pair_names = [f"{effects[j]},{effects[i]}|{factor}" for i, j in self.pairs]
        self.eta = _lkj_eta(book, key, self.weak_eta) if (key := self._used_key) else 1.0
        # Partial correlations with these symmetric Beta laws make the matrix LKJ(eta).
        self.beta_shapes = np.array([self.eta + (self.size - 2 - j) / 2 for _, j in self.pairs])

    @property
    def _used_key(self) -> str | None:
        return self.correlation_key if self.pairs else None

    @property
    def priors(self) -> Mapping[str, Prior]:
        pairs = {key: Prior("LKJCorr", eta=self.eta)} if (key := self._used_key) else {}
        return {**super().priors, **pairs}

    def root(self, free: np.ndarray) -> np.ndarray:
        if not self.pairs:
            return super().root(free)
        root = np.eye(self.size)[None].repeat(len(free), axis=0)
        root[:, *self.below] = np.tanh(free[:, self.size :])
        # Each partial correlation takes its share of what the earlier ones leave of its row.
        root[..., 1:] *= np.sqrt(1 - root[..., :-1] ** 2).cumprod(axis=2)
        return root * self.sds(free)[..., None]

    def scales_of(self, root: np.ndarray) -> dict[str, np.ndarray]:
        """The sds and correlations that a covariance's root gives."""
        sd, (i, j) = np.linalg.norm(root, axis=2), self.below
        root = root / np.where(sd > 0, sd, 1)[..., None]
        return {"sd": sd, "correlation": np.vecdot(root[:, i], root[:, j]).clip(-1, 1)}

    def constrain(self, free: np.ndarray) -> dict[str, np.ndarray]:
        return self.scales_of(self.root_matrix(free)) if self.pairs else super().constrain(free)

    def correlation_matrix(self, scales: Params) -> np.ndarray:
        matrix = np.tile(np.eye(self.size), (len(scales["sd"]), 1, 1))
        i, j = self.below
        matrix[:, i, j] = matrix[:, j, i] = scales["correlation"]
        return matrix

    def unconstrain(self, scales: Params) -> np.ndarray:
        log_sds = super().unconstrain(scales)
        if not self.pairs:
            return log_sds
        i, j = self.below
        root = np.linalg.cholesky(self.correlation_matrix(scales) + 1e-12 * np.eye(self.size))
        left = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
        return np.hstack([log_sds, np.arctanh(root[:, i, j] / left[:, i, j])])

    def log_density(self, free: np.ndarray, *, jacobian: bool) -> np.ndarray:
        powers = self.beta_shapes if jacobian else np.full(len(self.pairs), self.eta - 1)
        angles = free[:, self.size :]
        pairs = -2 * np.logaddexp(angles, -angles) @ powers  # log(1 - tanh²), but for a constant
        return super().log_density(free, jacobian=jacobian) + pairs

    def slope(self, free: np.ndarray, in_root: np.ndarray) -> np.ndarray:
        if not self.pairs:
            return super().slope(free, in_root)
        root, partial = self.root(free), np.tanh(free[:, self.size :])
        slope = self._through_root(root, partial, in_root + self._prior_slope(root))
        slope[:, : self.size] += 1
        slope[:, self.size :] -= 2 * self.beta_shapes * partial
        return slope

    def through_covariance(self, free: np.ndarray, in_covariance: np.ndarray) -> np.ndarray:
        root, partial = self.root_matrix(free), np.tanh(free[:, self.size :])
        return self._through_root(root, partial, (in_covariance + in_covariance.mT) @ root)

    def _through_root(
        self, root: np.ndarray, partial: np.ndarray, in_root: np.ndarray
    ) -> np.ndarray:
        # Sums over each row's entries from the j-th on, which all shrink as earlier ones grow.
        onward, (i, j) = np.tri(self.size), self.below
        moves, left = (in_root * root) @ onward, np.sqrt(root**2 @ onward)
        in_angles = in_root[:, i, j] * left[:, i, j] * (1 - partial**2)
        return np.hstack([moves[..., 0], in_angles - partial * moves[:, i, j + 1]])

    def _prior_slope(self, root: np.ndarray) -> np.ndarray:
        """In the root, of the log density less the sds' Jacobian and the partial correlations."""
        sds = np.linalg.norm(root, axis=2)
        return root * (log_slope(self._of_sds, sds) / sds**2)[..., None]


def _lkj_eta(book: PriorBook, key: str, weak: float) -> float:
    if book.key_among([key]) is None:
        return 1.0 if book.is_improper else weak
    prior = book.given[key]
    eta = prior.parameters.get("eta")
    valid = isinstance(eta, int | float) and 0 < eta < np.inf and len(prior.parameters) == 1
    if prior.distribution != "LKJCorr" or not valid:
        raise PriorError(
            f"The prior for {key!r} must be like Prior('LKJCorr', eta=2), not {prior!r}."
        )
    return float(prior.parameters["eta"])
