"""unstructured(visit | id): an effect for each visit of each subject, with any covariance.

The sds have a group's weak prior, and the correlation matrix a uniform one, under the key
`"cor(unstructured(visit | id))"`. Where the term is the noise, residuals and `loo` predict each row
from that subject's earlier visits, in the order of the visits' levels.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.data.design import PRECISION, Design, ZeroedBlock
from bayeslin.data.moments import Moments
from bayeslin.errors import DataError, DataWarning, warn
from bayeslin.linalg.links import Links
from bayeslin.parallel import spans
from bayeslin.posterior import Params
from bayeslin.prior_book import PriorBook
from bayeslin.terms.group import Group
from bayeslin.terms.priors.correlated import Correlated

_BATCH_CELLS = 2**20


class AnyCovariance(Correlated):
    weak_eta = 1.0  # visits are often highly correlated, and a larger eta would pull that down

    def __init__(self, term: Unstructured, unit: float, book: PriorBook) -> None:
        self.correlation_key = f"{term.prefix}cor({term.title})"
        units = np.full(term.size, unit)
        super().__init__(term.visits, term.schema.label, units, term.prefix, book, term.sd_width)


class Unstructured(Group):
    """A group term whose columns mark the visits. With one row to each, it is the noise."""

    kind, may_be_noise = "unstructured", True

    @cached_property
    def _column(self) -> str:
        return self.schema.effects[0].partition(")[")[0].removeprefix("C(")

    @cached_property
    def visits(self) -> list[str]:
        return [
            self._column + name.removeprefix(f"C({self._column})") for name in self.schema.effects
        ]

    @property
    def _shown_effects(self) -> list[str]:
        return self.visits

    @property
    def title(self) -> str:
        return f"unstructured({self._column} | {self.schema.label})"

    def make_prior(self, moments: Moments, unit: float, book: PriorBook) -> AnyCovariance:
        self.moments, self._is_flat = moments, book.is_improper
        return AnyCovariance(self, unit, book)

    def check(self, rows: float, has_noise: bool) -> None:
        counts, label = self.counts.reshape(self.levels, self.size), self.schema.label
        seen = (counts > 0).astype(float)
        together = seen.T @ seen
        if not together[np.tril_indices(self.size, -1)].any():
            raise DataError(
                f"No {label!r} has two visits, so {self.title} has no correlation to learn."
            )
        if self._is_flat and together.min() < 2:
            i, j = np.unravel_index((together + np.eye(self.size) / 2).argmin(), together.shape)
            raise DataError(
                f"{self.visits[i]!r} and {self.visits[j]!r} were both seen in {together[i, j]:g} "
                f"of the levels of {label!r}, which is too few to learn their correlation. Use "
                f"method='sample', merge visits, or write ar1({self._column} | {label})."
            )
        # Where most visits have several rows, that is the design.
        if 0 < len(repeated := np.argwhere(counts > 1)) < seen.sum() / 2:
            (level, visit), outcome = repeated[0], ", and so sigma is fitted beside the term"
            warn(
                f"Drop any duplicates. {self.title} has a repeated visit: "
                f"{self.schema.levels[level]!r} has {counts[level, visit]:g} rows at "
                f"{self.visits[visit]!r}, as {len(repeated):,} of the {seen.sum():,.0f} visits "
                f"have more than one. Such rows share one effect{outcome * has_noise}.",
                DataWarning,
            )

    # As the noise. A training row's is given its subject's earlier visits, as in the likelihood,
    # and a missed visit's is given all the others.

    @cached_property
    def _patterns(self) -> tuple[np.ndarray, np.ndarray]:
        """The sets of visits that subjects made, and each subject's. The last is a new one's."""
        seen = self.counts.reshape(self.levels, self.size) > 0
        return np.unique(np.pad(seen, ((0, 1), (0, 0))), axis=0, return_inverse=True)

    def _places(self, rows: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each row's subject and visit. Without its own effects, a subject is a new one."""
        block = self.block(rows)
        assert block.codes is not None
        if isinstance(block, ZeroedBlock):
            return self.levels + np.arange(len(rows)), block.columns.argmax(axis=1)
        codes = np.where(block.values.any(axis=1), block.codes, self.levels)
        return codes, block.values.argmax(axis=1)

    def noise_links(self, rows: Design) -> tuple[np.ndarray, Callable[[Params], Links]]:
        order = np.argsort(self.effect_places(rows))
        subjects, visits = (each[order] for each in self._places(rows))
        places = np.full((self.levels, self.size), -1)
        places[subjects, visits] = np.arange(len(order))
        parents = [np.where(j < visits, places[subjects, j], -1) for j in range(self.size - 1)]
        # A row's law depends only on the visits before it, so a dropout shares a completer's.
        earlier = (places[subjects] >= 0) & (np.arange(self.size) < visits[:, None])
        laws, kinds = np.unique(np.column_stack([earlier, visits]), axis=0, return_inverse=True)
        patterns, pattern = _fewest_patterns(laws[:, :-1] > 0, visit := laws[:, -1])

        def links(scales: Params) -> Links:
            weights, left = _regressions(_covariance(scales, self.size), patterns)
            by_parent = [weights[..., pattern, visit, j] for j in range(self.size - 1)]

            def in_covariance(in_links: np.ndarray) -> np.ndarray:
                slope = np.zeros(weights.shape)
                slope[:, pattern, visit, :-1] = in_links[:, 1:].mT
                slope[:, pattern, visit, visit] = in_links[:, 0]
                return _through_whiteners(weights, left, patterns, slope)

            sds = left[..., pattern, visit, visit] ** 0.5
            return Links(sds, parents, by_parent, kinds, in_covariance)

        return order, links

    def _laws(self, own: Params, rows: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (draws, laws, visits) weights of other visits, the sds left, and each row's law."""
        (subjects, visits), (patterns, of_subject) = self._places(rows), self._patterns
        cells = of_subject[subjects.clip(max=self.levels)] * self.size + visits
        laws, which = np.unique(cells, return_inverse=True)
        used, pattern = np.unique(laws // self.size, return_inverse=True)
        covariance, visit = _covariance(own, self.size), laws % self.size
        weights = np.empty((len(covariance), len(laws), self.size))
        variances = np.empty(weights.shape[:2])
        for some in spans(len(covariance), _BATCH_CELLS // (len(used) * self.size**2 + 1) + 1):
            found, left = _regressions(covariance[some], patterns[used])
            weights[some], variances[some] = (
                found[:, pattern, visit],
                left[:, pattern, visit, visit],
            )
        return weights, np.sqrt(variances.clip(min=0)), which

    def apply(self, own: Params, rows: Design) -> np.ndarray:
        if not self.is_noise:
            return super().apply(own, rows)
        subjects = self._places(rows)[0]
        effects = own["effects"].reshape(-1, self.levels, self.size)
        if (subjects >= self.levels).all():
            return np.zeros((1, len(effects), len(rows)))
        weights, _, which = self._laws(own, rows)
        expected = _weighted(weights, which, effects, subjects.clip(max=self.levels - 1))
        return expected[None] / rows.extras.get(PRECISION, 1) ** 0.5

    def noise_sd(self, own: Params, rows: Design) -> np.ndarray:
        _, sds, which = self._laws(own, rows)
        return sds[:, which]

    def draw_noise(self, own: Params, rows: Design, rng: np.random.Generator) -> np.ndarray:
        """A whole subject is drawn, less what its seen visits would lead one to expect."""
        (subjects, visits), (weights, _, which) = self._places(rows), self._laws(own, rows)
        distinct, subjects = np.unique(subjects, return_inverse=True)
        root = self.prior.root_matrix(self.prior.unconstrain(own))
        whole = rng.standard_normal((len(root), len(distinct), self.size)) @ root.mT
        return whole[:, subjects, visits] - _weighted(weights, which, whole, subjects)


def _weighted(
    weights: np.ndarray, laws: np.ndarray, values: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    return np.sum([weights[:, laws, j] * values[:, subjects, j] for j in range(values.shape[2])], 0)


def _fewest_patterns(earlier: np.ndarray, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sets of visits such that one of them begins as each law's does, and the one for each law."""
    patterns, found = list[np.ndarray](), np.zeros(len(visits), np.intp)
    for at in np.argsort(-visits):
        wanted = earlier[at] | (np.arange(earlier.shape[1]) == (visit := visits[at]))
        fits = [(each[: visit + 1] == wanted[: visit + 1]).all() for each in patterns]
        found[at] = [*fits, True].index(True)
        patterns += [wanted] * (not any(fits))
    return np.array(patterns), found


def _through_whiteners(
    weights: np.ndarray, left: np.ndarray, patterns: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """The slope in the covariance, from that in each pattern's inverse Cholesky root.

    Such a root T moves by -Φ(T·dΣ·Tᵀ)·T, where Φ keeps the lower triangle and half the diagonal.
    """
    size, variances = patterns.shape[1], np.where(patterns, np.diagonal(left, 0, 2, 3), np.inf)
    T = (np.eye(size) - weights) / np.sqrt(variances)[..., None]
    return -(T.mT @ (slope @ T.mT * (np.tri(size) - np.eye(size) / 2)) @ T).sum(axis=1)


# These two run on arrays of draws and on PyMC's graphs.


def _covariance(scales: Params, size: int) -> Any:
    pairs, (i, j) = np.zeros((size, size), np.intp), np.tri(size, k=-1).nonzero()
    pairs[i, j] = pairs[j, i] = np.arange(len(i))
    correlation = scales["correlation"][..., pairs] * (1 - np.eye(size)) + np.eye(size)
    return correlation * scales["sd"][..., None] * scales["sd"][..., None, :]


def _regressions(covariance: Any, patterns: np.ndarray) -> tuple[Any, Any]:
    """For each pattern and visit, the weights of other visits and, on the diagonal, the variance.

    Gaussian elimination takes in the seen visits in turn, and passes over the earlier seen ones.
    """
    size = patterns.shape[1]
    left = covariance[..., None, :, :] * np.ones((len(patterns), 1, 1))
    weights, eye = 0 * left, np.eye(size)
    learns = patterns[:, None] & (np.tri(size, k=-1, dtype=bool) | ~patterns[..., None])
    for j in range(size):
        gain = (left[..., j] * learns[..., j] / left[..., j, j][..., None])[..., None]
        weights = weights + gain * (eye[j] - weights[..., j, :])[..., None, :]
        left = left - gain * left[..., j, :][..., None, :]
    return weights, left
