"""Split HMC on slopes and their shared sd at once.

With few rows to a slope the likelihood is far from normal, and Metropolis on the sd takes tiny
steps. With many slopes, each of those steps would need a factorisation and a pass over the rows.
"""

from __future__ import annotations

import numpy as np

from bayeslin.engines.sample.hamiltonian import QUARTER_TURN, SplitHMC
from bayeslin.engines.sample.mixed.start import Peak, is_bounded
from bayeslin.mixed.model import MixedModel
from bayeslin.mixed.spectral import SpectralMap, Spectrum, has_every_direction
from bayeslin.posterior import Params

DENSE_WORK = 1e9  # more than the blocked kernel's, as only the search for the peak factorises
_ROWS_PER_SLOPE = 10
_MANY_SLOPES = 20  # which tell their sd well enough that its log is near normal
_WORK_FOR_THREADS, _MANY_COPIES = 5e5, 4
_WORK_FOR_SINGLE = 1e5
_MOST_ROUNDING = 1e-3  # the range of the log density's errors, over the chains
_SHORT_LENGTH, _LONGEST_LENGTH = 0.7, 2.0
_TALL_REJECTIONS = 0.1
_MANY_DIRECTIONS = 256
_SD_TURN = 0.5  # radians of the log sd's swing, given the slopes, in one step


def suits(model: MixedModel) -> bool:
    if not model.has_one_sd or is_bounded(model):
        return False
    (term,), rows = model.terms, model.terms[0].values.shape[0]
    # In a tall matrix, common columns need scales of their own, which a few directions lack.
    is_covered = has_every_direction(term) or rows < 2 * term.shape[1]
    return is_covered and (term.count >= _MANY_SLOPES or rows < _ROWS_PER_SLOPE * term.count)


def least_chains(model: MixedModel) -> int:
    """Each has its own warm-up, but a product with the columns is quicker for many vectors."""
    (term,) = model.terms
    return 16 if term.shape[0] >= _MANY_COPIES and term.work > _WORK_FOR_THREADS else 32


class SpectralKernel(SplitHMC[SpectralMap]):
    def __init__(self, peak: Peak, count: int, rng: np.random.Generator) -> None:
        self.joint, centre = peak.approximation.joint, peak.approximation.centre
        term = self.joint.model.terms[0]
        self.is_tall = term.values.shape[0] >= _ROWS_PER_SLOPE * term.count
        self.peak_spread = peak.root[0, 0]  # of the log sd
        # The sd all but holds still until the slopes have spread out.
        density = SpectralMap(Spectrum(self.joint, centre, peak.hyper), unit=1e-3)
        z = density.whiten(centre.repeat(count, axis=0), peak.hyper.repeat(count, axis=0), rng)
        super().__init__(density, z + rng.standard_normal(z.shape), rng, 1 if self.is_tall else 2)
        self.steps = 3 * self.least_steps
        if self.is_tall:  # one step is nearly enough, and a second would add half to the cost
            self.rejections_per_step = _TALL_REJECTIONS
        if term.work > _WORK_FOR_THREADS:
            self.halve()

    def place(self, density: SpectralMap, z: np.ndarray) -> None:
        """A large model moves in single precision, if that hardly changes its density."""
        is_large = self.joint.model.terms[0].work > _WORK_FOR_SINGLE
        if is_large and density.spectrum.rough[0].dtype == np.float32:
            super().place(density, z.astype(np.float32))
            if np.ptp(density.evaluate(self.z.astype(float))[0] - self.value) < _MOST_ROUNDING:
                return
        super().place(density, z)

    @property
    def position(self) -> np.ndarray:
        return self.joint.thetas(self.coefficients, self.density.log_sd(self.z))

    def draw(self) -> Params:
        return self.joint.constrain(self.coefficients, self.density.log_sd(self.z))

    def rewhiten(self, thetas: np.ndarray, coefficients: np.ndarray, restarts: np.ndarray) -> bool:
        log_sd = thetas[-len(coefficients) :, -1:]
        spectrum = Spectrum(self.joint, coefficients, log_sd)

        # The best growth leaves the least pull on the sd, which is about linear in it.
        pulls = []
        for growth in (0, 1):
            trial = SpectralMap(spectrum, growth=growth)
            z = trial.whiten(coefficients, log_sd, self.rng)
            pulls.append((trial.force(z) - z)[:, trial.count])
        covariance = np.cov(pulls[0], pulls[1] - pulls[0])
        growth = np.clip(np.nan_to_num(-covariance[0, 1] / covariance[1, 1]), 0, 1)
        stiffness = np.std(pulls[0] + growth * (pulls[1] - pulls[0]))
        # A short move must still take the sd through its quarter turn.
        spread = max(log_sd.std(), min(1 / stiffness, self.peak_spread)) / min(self.length, 1)
        # The rotation is exact for a frequency of 1, so only the excess needs short steps.
        unit = min(spread, np.hypot(1, _SD_TURN * self.steps / QUARTER_TURN) / stiffness, 1)
        density = SpectralMap(spectrum, unit, growth)

        # Against a wall, the posterior is wider than its mean curvature suggests. But with very
        # many slopes their sd is the slowest to mix, and it gains from fresh momenta.
        widths = density.whiten(coefficients, log_sd, self.rng)[:, : density.count].std(axis=0)
        # To suit the widest of hundreds would swing most to their mirror image, which mixes no sd.
        share = 0.75 if density.count > _MANY_DIRECTIONS else 0.99
        widest = np.clip(np.quantile(widths, share), 1, _LONGEST_LENGTH)
        self.length = 1 if self.is_tall else widest if spectrum.is_whole else _SHORT_LENGTH
        z = density.whiten(self.coefficients, self.density.log_sd(self.z), self.rng)
        self.place(density, z[restarts])
        return True
