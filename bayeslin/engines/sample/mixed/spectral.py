"""Split HMC on slopes and their shared sd at once, for models with few rows to a slope.

There the likelihood is far from normal, and Metropolis on the sd takes tiny steps.
"""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.engines.sample.checks import QUARTER_TURN
from bayeslin.engines.sample.mixed.start import Peak
from bayeslin.mixed.model import MixedModel
from bayeslin.mixed.one_sd import OneSd
from bayeslin.mixed.spectral import SpectralMap, Spectrum, has_every_direction, sum_of_squares
from bayeslin.parallel import parallel_map

_ROWS_PER_SLOPE = 10
_WORK_FOR_THREADS = 5e5
_FIRST_ROUNDS, _ROUND, _MOST_ROUNDS = (3, 4, 6), 8, 20  # iterations between refits
_REFIT_ITERATIONS = 3
_ACCEPTANCE = 0.83
_MOST_STEPS = 96
_SHORT_REACH, _LONGEST_REACH = 0.7, 2.0
_SD_TURN = 0.5  # radians of the log sd's swing, given the slopes, in one step


def suits(model: MixedModel) -> bool:
    if not model.has_one_sd or _is_bounded(model):
        return False
    (term,), rows = model.terms, model.terms[0].values.shape[0]
    # In a tall matrix, common columns need scales of their own, which a few directions lack.
    is_covered = has_every_direction(term.count, term.work) or rows < 2 * term.shape[1]
    return is_covered and rows < _ROWS_PER_SLOPE * term.count


def _is_bounded(model: MixedModel) -> bool:
    """Whether the sd's prior has a wall. HMC diverges there, where Metropolis just stays put."""
    ends = np.tile(model.start, (2, 1))
    ends[:, -1] += -30, 30
    with np.errstate(all="ignore"):
        return not np.isfinite(model.log_prior(ends)).all()


class _Lanes:
    def __init__(self, transport: SpectralMap, z: np.ndarray, rng: np.random.Generator) -> None:
        self.map, self.z, self.rng = transport, z, rng
        self.value, self.vectors, self.log_sd = transport.evaluate(z)

    def move(self, angle: float, steps: int) -> np.ndarray:
        """Returns each lane's error in energy."""
        z = self.z.copy()
        momentum = self.rng.standard_normal(z.shape, z.dtype)
        kinetic = sum_of_squares(momentum) / 2
        rotate, add = scipy.linalg.get_blas_funcs(["rot", "axpy"], [z])

        def turn(by: float) -> None:
            flat = z.ravel(), momentum.ravel()
            rotate(*flat, np.cos(by), np.sin(by), overwrite_x=True, overwrite_y=True)

        turn(angle / 2)
        for step in range(steps):
            head, rest = self.map.force(z)
            momentum[: len(head)] += angle * head
            if rest.size:
                add(rest.ravel(), momentum[len(head) :].ravel(), a=angle)
            turn(angle if step < steps - 1 else angle / 2)
        value, vectors, log_sd = self.map.evaluate(z)
        error = self.value - value + sum_of_squares(momentum) / 2 - kinetic
        error = np.where(np.isnan(error), np.inf, error)
        stays = ~(error < self.rng.standard_exponential(len(error)))
        new, old = (z, value, vectors, log_sd), (self.z, self.value, self.vectors, self.log_sd)
        for moved, before in zip(new, old, strict=True):
            moved[..., stays] = before[..., stays]
        self.z, self.value, self.vectors, self.log_sd = new
        return error


class SpectralChain:
    def __init__(self, peak: Peak, count: int, rng: np.random.Generator) -> None:
        joint = peak.stand_in.joint
        self.density, self.rng = OneSd(joint.model), rng
        self.angle, self.reach = 0.25, 1.0  # of one step; and of a move, in quarter turns
        centre = self.density.vector(peak.theta, joint.arrangement.part(peak.stand_in.centre, 0))
        spectrum = Spectrum(self.density, centre, peak.hyper[0])
        # The sd all but holds still until the slopes have spread out.
        self.map = SpectralMap(spectrum, peak.theta[None], unit=1e-3)
        z = self.map.whiten(centre.repeat(count, axis=1), peak.hyper[0].repeat(count), rng)
        self.streams = rng.spawn(2 if self.density.work > _WORK_FOR_THREADS else 1)
        self._place(z + rng.standard_normal(z.shape, z.dtype))

    def _place(self, z: np.ndarray) -> None:
        parts = zip(np.array_split(z, len(self.streams), axis=1), self.streams, strict=True)
        self.groups = [_Lanes(self.map, part.copy(), rng) for part, rng in parts]

    @property
    def state(self) -> tuple[np.ndarray, np.ndarray]:
        """The vectors and the log sds."""
        vectors, log_sds = zip(*((e.vectors, e.log_sd) for e in self.groups), strict=True)
        return np.hstack(vectors), np.hstack(log_sds)

    def iterate(self) -> np.ndarray:
        """Returns each lane's error in energy."""
        # Both vary, so that no direction comes full circle and no lane's step is always too long.
        angle = self.angle * self.rng.uniform(0.7, 1.2)
        length = QUARTER_TURN * self.reach * self.rng.uniform(0.7, 1.3)
        steps = int(np.clip(round(length / angle), 1, _MOST_STEPS))
        return np.hstack([*parallel_map(lambda lanes: lanes.move(angle, steps), self.groups)])

    def _round(self, iterations: int, refit: bool = True) -> bool:
        """Tunes the step, and returns whether the sd has stopped drifting."""
        before, visited, chances = self.state[1], [], []
        for done in range(iterations):
            chances.append(np.exp(-np.maximum(self.iterate(), 0)))
            change = 1.5 * (chances[-1].mean() - _ACCEPTANCE) / np.sqrt(1 + done)
            self.angle = min(self.angle * float(np.exp(change)), QUARTER_TURN / 2)
            if iterations - done <= _REFIT_ITERATIONS:
                visited.append(self.state)
        after = visited[-1][1]
        if refit:
            self._refit(visited, np.mean(chances, axis=0))
        return abs(after.mean() - before.mean()) < after.std() / 3

    def _refit(self, visited: list[tuple[np.ndarray, np.ndarray]], chance: np.ndarray) -> None:
        """Fit the map to the visited states. Lanes that are stuck join the others."""
        sound = np.flatnonzero(chance >= np.median(chance) / 4)
        vectors = np.hstack([vectors[:, sound] for vectors, _ in visited])
        log_sd = np.hstack([log_sd[sound] for _, log_sd in visited])
        spectrum = Spectrum(self.density, vectors, log_sd)
        thetas = self.density.thetas(vectors, log_sd)

        # The best growth leaves the least pull on the sd, which is about linear in it.
        pulls = []
        for growth in (0, 1):
            trial = SpectralMap(spectrum, thetas, growth=growth)
            z = trial.whiten(vectors, log_sd, self.rng)
            pulls.append(trial.force(z)[0][-1] - z[trial.count])
        covariance = np.cov(pulls[0], pulls[1] - pulls[0])
        growth = np.clip(np.nan_to_num(-covariance[0, 1] / covariance[1, 1]), 0, 1)
        stiffness = np.std(pulls[0] + growth * (pulls[1] - pulls[0]))
        # A short move must still take the sd through its quarter turn.
        spread = max(log_sd.std(), 1 / stiffness) / min(self.reach, 1)
        unit = min(spread, _SD_TURN / self.angle / stiffness, 1)
        self.map = SpectralMap(spectrum, thetas, unit, growth)

        z = self.map.whiten(vectors, log_sd, self.rng)
        # Against a wall, the posterior is wider than its mean curvature suggests. But with very
        # many slopes their sd is the slowest to mix, and it gains from fresh momenta.
        widest = np.clip(np.quantile(z[: self.map.count].std(axis=1), 0.99), 1, _LONGEST_REACH)
        self.reach = widest if spectrum.is_whole else _SHORT_REACH
        last = np.arange(len(log_sd))[-len(sound) :]
        self._place(z[:, np.r_[last, self.rng.choice(last, len(chance) - len(sound))]])

    def warm_up(self) -> None:
        for iterations in _FIRST_ROUNDS:
            self._round(iterations)
        for _ in range(_MOST_ROUNDS):
            if self._round(_ROUND):
                break
        self._round(_ROUND, refit=False)
