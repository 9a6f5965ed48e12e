"""Random numbers that no release of NumPy changes, for all that a saved fit makes on demand.

NumPy freezes its bit generators and the methods of `RandomState`, but not those of `Generator`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_LARGEST_POISSON = 1e9  # on Windows, `RandomState` counts in 32 bits


def stream(seed: int | Sequence[int]) -> np.random.Generator:
    """Use it for `np.random.default_rng` wherever the numbers are not stored with the fit."""
    return _Frozen(np.random.PCG64(seed))


class _Frozen(np.random.Generator):
    """`Generator`'s interface on `RandomState`'s algorithms."""

    def __init__(self, bits: np.random.BitGenerator) -> None:
        super().__init__(bits)
        self._legacy = np.random.RandomState(bits)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = 0
    ) -> Any:
        low, high = (0, low) if high is None else (low, high)
        return self._legacy.randint(low, np.add(high, endpoint), size, dtype)

    def choice(  # type: ignore[override]
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None
    ) -> Any:
        if replace or p is not None or np.ndim(a) or not isinstance(size, int) or a < 4 * size:
            return self._legacy.choice(a, size, replace, p)
        # `RandomState` would shuffle the whole population, which may not fit in memory.
        found = np.zeros(0, np.int64)
        while len(found) < size:
            found = np.union1d(found, self.integers(a, size=size - len(found)))
        return self.permutation(found)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._legacy.binomial(np.asarray(n, np.long), p, size)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        counts = self._legacy.poisson(np.minimum(lam, _LARGEST_POISSON), size)
        if not np.any(large := np.greater(lam, _LARGEST_POISSON)):
            return counts
        lam = np.minimum(lam, 2.0**62)  # a wide prior can give a rate that no integer holds
        return np.where(large, self.normal(lam, np.sqrt(lam), size).round(), counts).astype(int)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """One category at a time, since `RandomState`'s does not broadcast."""
        shares = np.asarray(pvals)
        shape = np.broadcast_shapes(np.shape(n), shares.shape[:-1], () if size is None else size)
        counts, left = np.zeros((*shape, shares.shape[-1]), int), np.broadcast_to(n, shape)
        rests = np.cumsum(shares[..., ::-1], axis=-1)[..., ::-1]
        chances = shares / np.where(rests > 0, rests, 1)
        for category in range(shares.shape[-1]):
            counts[..., category] = self.binomial(left, chances[..., category])
            left = left - counts[..., category]
        return counts

    def multivariate_hypergeometric(self, colors: Any, nsample: int) -> Any:  # type: ignore[override]
        """The sample is shared between two halves of the colours, then their halves, and so on."""
        levels = [np.pad(colors, (0, 2 ** (len(colors) - 1).bit_length() - len(colors)))]
        while len(levels[-1]) > 1:
            levels.append(levels[-1].reshape(-1, 2).sum(axis=1))
        taken = np.array([nsample], np.long)
        for level in levels[-2::-1]:
            first, some = np.zeros_like(taken), taken > 0
            halves = level.astype(np.long).reshape(-1, 2)[some].T
            first[some] = self._legacy.hypergeometric(halves[0], halves[1], taken[some])
            taken = np.column_stack([first, taken - first]).ravel()
        return taken[: len(colors)]


def _delegated(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(self._legacy, name)(*args, **options)


for _name in set(dir(np.random.Generator)) & set(dir(np.random.RandomState)) - set(vars(_Frozen)):
    if not _name.startswith("_"):
        setattr(_Frozen, _name, _delegated(_name))
