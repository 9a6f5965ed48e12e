"""Warming the lanes up, and drawing from them."""

from __future__ import annotations

import numpy as np

from bayeslin import progress
from bayeslin.engines.sample.checks import DIVERGENCE, QUARTER_TURN, draws_in_lane
from bayeslin.engines.sample.mixed.blocked import ExactLanes, Lanes
from bayeslin.engines.sample.mixed.proposal import Proposal
from bayeslin.engines.sample.mixed.start import Peak, step_hyper
from bayeslin.mixed.stand_in import StandIn
from bayeslin.posterior import Params

_ROUNDS = (8, 12, 20)  # iterations between refits
_MOST_EXTRA_ROUNDS = 6
_MOST_APPROACHES = 20
_REFIT_DRAWS = 64
_MOST_STEPS = 48
_MOST_THINNING = 8
_REJECTIONS_PER_STEP, _LEAST_ACCEPTANCE = 0.035, 0.82
_HYPER_ACCEPTANCE, _AMPLE_ACCEPTANCE = 0.35, 0.65


class Chain:
    def __init__(self, peak: Peak, count: int, rng: np.random.Generator) -> None:
        self.joint, self.rng = peak.stand_in.joint, rng
        self.steps, self.angle, self.hyper_moves, self.thin = 2.5, QUARTER_TURN, 2, 1
        self.hyper_acceptance = 0.0  # in the last round
        z = rng.standard_normal((count, self.joint.arrangement.size))
        self.is_exact = ExactLanes.apply_to(peak.stand_in)
        kind = ExactLanes if self.is_exact else Lanes
        self.lanes = kind(peak.stand_in, peak.hyper.repeat(count, axis=0), z, rng)
        self.proposal = Proposal.normal(peak.hyper[0], peak.root)

    def _move_coefficients(self) -> np.ndarray:
        # The number of steps varies, so that no lane stays where the usual step is too long.
        return self.lanes.move_coefficients(int(self.steps + self.rng.random()))

    def _iterate(self) -> tuple[np.ndarray, float]:
        shares = [self.lanes.move_hyper(self.proposal, self.angle) for _ in range(self.hyper_moves)]
        return self._move_coefficients(), sum(shares) / len(shares)

    def _tune_steps(self, error: np.ndarray, gain: float) -> np.ndarray:
        chance = np.exp(-np.maximum(error, 0))
        # While steps are few, one more adds little to the cost of an iteration.
        wanted = max(1 - _REJECTIONS_PER_STEP * self.steps, _LEAST_ACCEPTANCE)
        self.steps *= np.exp(gain * (wanted - chance.mean()))
        self.steps = float(np.clip(self.steps, 1, _MOST_STEPS))
        return chance

    def _refit(self, visited: list[tuple[np.ndarray, np.ndarray]], chance: np.ndarray) -> None:
        """Fit the stand-in to the visited states. Lanes that are stuck join the others."""
        sound = np.flatnonzero(chance >= np.median(chance) / 4)
        vectors, hyper = (
            np.vstack([e[sound] for e in part]) for part in zip(*visited, strict=True)
        )
        kept = np.r_[sound, self.rng.choice(sound, len(chance) - len(sound))]
        stand_in = StandIn(self.joint, vectors, hyper)
        self.lanes = Lanes(stand_in, self.lanes.hyper[kept], self.lanes.z[kept], self.rng)

    def _approach(self) -> None:
        """Stochastic EM, since with many levels the peak can be many sds from the posterior."""
        for _ in range(_MOST_APPROACHES):
            chance = sum(self._tune_steps(self._move_coefficients(), 1.0) for _ in range(3))
            self._refit([(self.lanes.vectors, self.lanes.hyper)], np.asarray(chance))
            lanes = self.lanes
            peak = step_hyper(lanes.stand_in, lanes.hyper[:1], lanes.z[:1])
            self.proposal = Proposal.normal(peak.hyper[0], peak.root)
            if peak.distance < 2 + np.sqrt(peak.hyper.size):
                return
            hyper = peak.hyper.repeat(len(lanes.z), axis=0)
            self.lanes = Lanes(lanes.stand_in, hyper, lanes.z, self.rng)

    def _round(self, iterations: int, refit: bool) -> np.ndarray:
        """Returns θ as (iterations, lanes, size)."""
        thetas, visited, chances, shares = [], [], [], []
        refit = refit and not self.is_exact
        wanted = -(-_REFIT_DRAWS // len(self.lanes.z))
        for left in reversed(range(iterations)):
            error, share = self._iterate()
            shares.append(share)
            gain = 2 / np.sqrt(iterations - left + 1)
            chances.append(self._tune_steps(error, gain))
            self.angle = min(self.angle * np.exp(gain * (share - _HYPER_ACCEPTANCE)), QUARTER_TURN)
            thetas.append(self.joint.thetas(self.lanes.vectors, self.lanes.hyper))
            if refit and left < wanted:
                visited.append((self.lanes.vectors.copy(), self.lanes.hyper.copy()))
        self.hyper_acceptance = sum(shares) / iterations
        hyper = np.array(thetas)[iterations // 4 :, :, len(self.joint.fixed) :]
        self.proposal = self.proposal.refitted(hyper.reshape(-1, hyper.shape[2]))
        if refit:
            self._refit(visited, np.mean(chances, axis=0))
        return np.array(thetas)

    def warm_up(self) -> None:
        size = self.lanes.hyper.shape[1]
        if self.is_exact:
            self.hyper_moves = 1 + size // 4
        else:
            self.hyper_moves = max(1 + size // 2, 2)
            self._approach()
        for iterations in _ROUNDS[:-1]:
            self._round(iterations, refit=True)
        # Where passes over the rows are the cost, a second move would add more time than ESS.
        if (
            len(self.joint.tiles.cut(len(self.lanes.hyper))) > 1
            and self.hyper_acceptance > _AMPLE_ACCEPTANCE
        ):
            self.hyper_moves = max(self.hyper_moves - 1, 1)
        iterations = _ROUNDS[-1]
        memory = _autocorrelation_time(self._round(iterations, refit=False))
        for _ in range(_MOST_EXTRA_ROUNDS):
            if memory < iterations / 5:
                break
            self._round(iterations, refit=True)
            iterations = int(min(6 * memory, 2 * iterations))
            memory = _autocorrelation_time(self._round(iterations, refit=False))
        self.thin = int(np.clip(np.ceil(memory / 4), 1, _MOST_THINNING))

    def take_more_care(self) -> None:
        self._round(4 * _ROUNDS[-1], refit=True)
        self._round(4 * _ROUNDS[-1], refit=False)
        self.steps, self.thin = min(2 * self.steps, _MOST_STEPS), 3 * self.thin

    def sample(self, chains: int, draws: int) -> tuple[Params, Params]:
        """The parameters and the statistics, placed as `end_to_end` would, but with no copy."""
        count = len(self.lanes.z)
        length = draws_in_lane((chains, draws), count)
        chain, part = np.divmod(np.arange(count), count // chains)
        kept: tuple[dict[str, np.ndarray], ...] = {}, {}
        for iteration in progress.track(range(length), length):
            stats = statistics_of([self._iterate()[0] for _ in range(self.thin)])
            params = self.joint.constrain(self.lanes.vectors, self.lanes.hyper)
            place = part * length + iteration
            used = slice(None) if place.max() < draws else place < draws
            for store, new in zip(kept, (params, stats), strict=True):
                for name, values in new.items():
                    if not iteration:
                        store[name] = np.empty((chains * draws, *values.shape[1:]), values.dtype)
                    store[name][(chain * draws + place)[used]] = values[used]
        return kept[0], kept[1]


def statistics_of(errors: list[np.ndarray]) -> Params:
    """For one draw of each lane, from the errors in energy of the iterations that led to it."""
    return {
        "acceptance_rate": np.exp(-np.maximum(errors, 0)).mean(axis=0),
        "diverging": np.max(errors, axis=0) > DIVERGENCE,
    }


def _autocorrelation_time(thetas: np.ndarray) -> float:
    """The longest of any coordinate, as if each were an autoregression of order one."""
    jumps = (np.diff(thetas, axis=0) ** 2).mean(axis=(0, 1))
    return float((4 * thetas.var(axis=(0, 1)) / (jumps + 1e-300) - 1).max())
