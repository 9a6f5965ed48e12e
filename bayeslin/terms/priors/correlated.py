"""Normal effects with an sd each, and a correlation matrix under an LKJ prior."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin.errors import PriorError
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.priors import Prior
from bayeslin.terms.priors.base import ScaledNormal

_WEAK_LKJ = 2


class Correlated(ScaledNormal):
    """The free vector ends with the atanh of each pair's partial correlation."""

    correlation_key: str | None = "cor"  # of `prior=`; with none they are uniform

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
        self.pair_names = [f"{effects[j]},{effects[i]}|{factor}" for i, j in self.pairs]
        self.eta = _lkj_eta(book, key) if (key := self._used_key) else 1.0
        # Partial correlations with these symmetric Beta laws make the matrix LKJ(eta).
        self.beta_shapes = np.array([self.eta + (self.size - 2 - j) / 2 for _, j in self.pairs])

    @property
    def _used_key(self) -> str | None:
        return self.correlation_key if self.pairs else None

    @property
    def priors(self) -> Mapping[str, Prior]:
        pairs = {key: Prior("LKJCorr", eta=self.eta)} if (key := self._used_key) else {}
        return {**super().priors, **pairs}

    def _cholesky_rows(self, partials: Iterable[Any]) -> list[list[Any]]:
        """Of the correlation matrix."""
        rows, remaining = [], iter(partials)
        for row in range(self.size):
            left: Any = 1.0
            entries = []
            for _ in range(row):
                partial = next(remaining)
                entries.append(partial * left)
                left = left * (1 - partial**2) ** 0.5
            rows.append([*entries, left])
        return rows

    def _correlations(self, rows: list[list[Any]]) -> list[Any]:
        return [sum(a * b for a, b in zip(rows[i], rows[j], strict=False)) for i, j in self.pairs]

    def root(self, free: np.ndarray) -> np.ndarray:
        root = np.zeros((len(free), self.size, self.size))
        for i, row in enumerate(self._cholesky_rows(np.tanh(free[:, self.size :]).T)):
            for j, entry in enumerate(row):
                root[:, i, j] = entry
        return root * self.sds(free)[..., None]

    def constrain(self, free: np.ndarray) -> dict[str, np.ndarray]:
        pairs = self._correlations(self._cholesky_rows(np.tanh(free[:, self.size :]).T))
        return super().constrain(free) | ({"correlation": np.column_stack(pairs)} if pairs else {})

    def correlation_matrix(self, scales: Params) -> np.ndarray:
        matrix = np.tile(np.eye(self.size), (len(scales["sd"]), 1, 1))
        i, j = np.transpose(self.pairs)
        matrix[:, i, j] = matrix[:, j, i] = scales["correlation"]
        return matrix

    def unconstrain(self, scales: Params) -> np.ndarray:
        return self._free_of(scales)

    def _free_of(self, scales: Params) -> np.ndarray:
        """From the declared scales."""
        log_sds = super().unconstrain(scales)
        if not self.pairs:
            return log_sds
        i, j = np.transpose(self.pairs)
        root = np.linalg.cholesky(self.correlation_matrix(scales) + 1e-12 * np.eye(self.size))
        left = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
        return np.hstack([log_sds, np.arctanh(root[:, i, j] / left[:, i, j])])

    def log_density(self, free: np.ndarray, *, jacobian: bool) -> np.ndarray:
        powers = self.beta_shapes if jacobian else np.full(len(self.pairs), self.eta - 1)
        angles = free[:, self.size :]
        pairs = -2 * np.logaddexp(angles, -angles) @ powers  # log(1 - tanh²), but for a constant
        return super().log_density(free, jacobian=jacobian) + pairs


def _lkj_eta(book: PriorBook, key: str) -> float:
    if book.key_among([key]) is None:
        return 1.0 if book.is_improper else _WEAK_LKJ
    prior = book.given[key]
    eta = prior.parameters.get("eta")
    valid = isinstance(eta, int | float) and 0 < eta < np.inf and len(prior.parameters) == 1
    if prior.distribution != "LKJCorr" or not valid:
        raise PriorError(
            f"The prior for {key!r} must be like Prior('LKJCorr', eta=2), not {prior!r}."
        )
    return float(prior.parameters["eta"])
