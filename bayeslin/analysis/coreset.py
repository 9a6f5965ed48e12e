"""A coreset: a few weighted rows whose average prediction, under every draw, is that of them all.

Predictions vary smoothly with the parameters, so the table of draws by rows has nearly low rank.
Weights that reproduce the full average under some dozens of draws then do so under all of them.
Non-negative least squares finds such weights, and gives most rows none. Other draws check them.

Past 17 million predictions (draws × rows × levels × classes), a few weighted rows stand in for the
rest. They are first tested on nine draws, and must give every result to within 0.02 posterior sds.
If they fail, all the rows are used, with fewer draws (at least 400) beyond 50,000 rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from bayeslin.analysis.scenarios import ByRow, average
from bayeslin.posterior import Params, count_draws, take_draws
from bayeslin.streams import stream

TOLERANCE = 0.02  # posterior sds, in each quantity under each checking draw
_CHECKS = 9
_LEAST_DRAWS, _FEW_DRAWS, _MOST_DRAWS = 32, 250, 600
_SAMPLED_ROWS = 2**17


@dataclass(frozen=True)
class CoresetSearch:
    scenarios: Callable[[], Iterator[ByRow]]
    weights: np.ndarray
    watch: Callable[[np.ndarray], np.ndarray]  # from the averages to the quantities to check

    def weights_within(
        self, draws: Callable[[int], Params], parameters: int, most: int
    ) -> np.ndarray:
        """Weights that are mostly zero, or the rows' own if none pass within `most` draws."""
        rows = len(self.weights)
        # A small search costs so little that halving the rows pays for it.
        most = min(most, max(rows // 4, min(rows // 2, _FEW_DRAWS)), _MOST_DRAWS)
        count = _LEAST_DRAWS + 3 * parameters // 2
        if count > most:  # the quantities may still depend on few of the parameters
            count = _LEAST_DRAWS
        attempts = [(count, _SAMPLED_ROWS)] if rows > 2 * _SAMPLED_ROWS and count <= most else []
        while count <= most:
            attempts.append((count, rows))
            most, count = most - count, 3 * count
        for count, sampled in attempts:
            if (found := self._attempt(draws(count), sampled)) is not None:
                return found
        return self.weights

    def _attempt(self, params: Params, sampled: int) -> np.ndarray | None:
        """A sample of the rows shows how the averages move between draws; all of them check."""
        rng, weights, count = stream(0), self.weights, count_draws(params)
        every = np.arange(len(weights))
        sample = np.sort(rng.choice(every, sampled, replace=False))
        candidates, size = every, max(512, 8 * count)
        if len(every) > size:
            candidates = np.unique(rng.choice(every, size, p=weights / weights.sum()))
        parts = np.split(rng.permutation(count), [_CHECKS])
        checking, fitting = (take_draws(params, part) for part in parts)
        # Random mixtures of the equations hold what they all say, and are far fewer.
        equations, targets, exact, held_out = np.zeros((2 * count, len(candidates))), [], [], []
        for by_row in self.scenarios():
            exact.append(average(by_row, checking, every, weights))
            held_out.append(by_row(checking, candidates))
            target = average(by_row, fitting, sample, weights)
            if sampled < len(every):
                target += exact[-1][0] - average(by_row, checking, sample, weights)[0]
            targets.append(target)
            spread = target.std(axis=0) + 1e-9 * abs(target).max(axis=0) + 1e-300
            gaps = (by_row(fitting, candidates) - target[..., None]) / spread[:, None]
            gaps = gaps.reshape(-1, len(candidates))
            equations += rng.standard_normal((len(equations), len(gaps))) @ gaps
        if not np.isfinite(equations).all():
            return None
        shares = _balancing_shares(equations)
        typical, wanted, found = (
            self.watch(np.stack(averages, axis=1)[..., None])
            for averages in (targets, exact, [values @ shares for values in held_out])
        )
        rounding = 1e-9 * abs(wanted).max(axis=0) + 1e-13 * np.abs(exact).max()
        if not (abs(found - wanted) <= TOLERANCE * typical.std(axis=0) + rounding).all():
            return None
        return np.bincount(candidates, shares, len(weights))


def _balancing_shares(equations: np.ndarray) -> np.ndarray:
    """Non-negative shares that sum to 1, and bring each equation as near to zero as they can."""
    system = np.vstack([equations, np.ones(equations.shape[1])])
    target = np.r_[np.zeros(len(equations)), 1]
    shares = scipy.optimize.nnls(system, target, maxiter=100 * system.shape[1])[0]
    return shares / shares.sum()
