"""The observed responses beside replicates from the model, and tests of the difference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.analysis.predictive_check import outcomes, some_draws
from bayeslin.analysis.subsample import row_labels, sample_observations
from bayeslin.data.design import Design
from bayeslin.errors import listing
from bayeslin.fit import Fit
from bayeslin.posterior import Params, count_draws, take_draws

type Pair = list[np.ndarray]  # a quantity under each draw: for the data, then for the replicates

_MOST_ROWS = 2000
RARE = 0.003  # the share of replicates as extreme as the data, below which a check fails


@dataclass(frozen=True)
class Replicates:
    fit: Fit
    params: Params
    rows: Design
    positions: np.ndarray  # of `rows` among the training rows
    responses: Pair
    note: str

    @classmethod
    def of(cls, fit: Fit, draws: int = 500) -> Replicates:
        """On a bounded set of unweighted training rows."""
        rows, positions, note = sample_observations(fit, _MOST_ROWS)
        params = some_draws(fit, draws)
        if fit.posterior.draws:
            params = take_draws(params, np.arange(draws) % count_draws(params))
        responses = [rows.response[None], outcomes(fit.model, params, rows, fit.posterior.seed)]
        return cls(fit, params, rows, positions, responses, note)

    @property
    def is_discrete(self) -> bool:
        return not np.any(self.responses[1] % 1)

    def row_name(self, at: int) -> str:
        return f"row {listing(row_labels(self.fit, self.positions[[at]]))}"


def exceeds(observed: np.ndarray, replicated: np.ndarray) -> bool:
    return bool(np.mean(~(replicated < observed)) < RARE)


def extreme_contrasts(observed: np.ndarray, replicated: np.ndarray) -> dict[int, float]:
    """Of (draws, contrasts), those further out than the largest would be by chance.

    Each comes with its size in sds, the largest first.
    """
    if not replicated.shape[1]:
        return {}
    centre, spread = replicated.mean(axis=0), replicated.std(axis=0)
    spread = np.where(spread > 1e-6, spread, np.inf)
    ours, theirs = (abs(each - centre) / spread for each in (observed, replicated))
    chance, sizes = theirs.max(axis=1), ours.mean(axis=0)
    if not exceeds(ours.max(axis=1), chance):
        return {}
    first, *others = np.argsort(-sizes).tolist()
    return {at: sizes[at] for at in [first, *(k for k in others if exceeds(ours[:, k], chance))]}


def standardised(columns: np.ndarray) -> np.ndarray:
    """Constant columns become zeros."""
    spread = columns.std(axis=0)
    varies = spread > 1e-12 * abs(columns).max(axis=0)
    return (columns - columns.mean(axis=0)) / np.where(varies, spread, np.inf)


def term_names(fit: Fit) -> list[str]:
    """For each column of the design, the term that it belongs to."""
    encoding = fit.model.encoding
    owners = {at: term for term, columns in encoding.terms.items() for at in columns}
    return [owners.get(at, name) for at, name in enumerate(encoding.columns)]
