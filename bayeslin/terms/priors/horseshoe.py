"""The regularised horseshoe's density, and Metropolis on its scales given the slopes.

Every scale is the log of an sd, shaped (chains, 1) or (chains, slopes). A slope's `reach` is
log(global · local), and the slopes are those of standardised columns.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.priors import Prior, horseshoe_arguments

_LOCAL_STEPS, _LOCAL_STRIDE = 3, 3.0


@dataclass(frozen=True)
class Horseshoe:
    log_guess: float  # of the global sd, as a share of the noise
    log_slab: float
    slab_df: float

    @classmethod
    def of(cls, prior: Prior, slopes: int, rows: float, unit: float) -> Horseshoe:
        given = horseshoe_arguments(prior)
        odds = given["expected_nonzero"] / (slopes - given["expected_nonzero"])
        log_guess, log_slab = np.log([odds / np.sqrt(rows), given["slab_scale"] * unit])
        return cls(log_guess, log_slab, given["slab_df"])

    def of_shared(self, overall: np.ndarray, slab: np.ndarray, log_noise: np.ndarray) -> np.ndarray:
        """The log prior of the global scale and the slab's."""
        slab = slab - self.log_slab
        of_slab = -self.slab_df * (slab + np.exp(-2 * slab) / 2)
        return of_slab + log_half_cauchy(overall - log_noise - self.log_guess)


def log_half_cauchy(logs: np.ndarray) -> np.ndarray:
    """The density of its log."""
    return -np.log(np.cosh(logs))


def precision_of(reach: np.ndarray, slab: np.ndarray) -> np.ndarray:
    return np.exp(-2 * reach) + np.exp(-2 * slab)


def of_slopes(
    reach: np.ndarray, overall: np.ndarray, slab: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """The log prior of each slope and of its reach."""
    precision, local = precision_of(reach, slab), np.exp(reach - overall)
    return np.log(np.sqrt(precision) / (local + 1 / local)) - precision * slopes**2 / 2


def moved_reach(
    reach: np.ndarray,
    overall: np.ndarray,
    slab: np.ndarray,
    slopes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    value = of_slopes(reach, overall, slab, slopes)
    for _ in range(_LOCAL_STEPS):
        other = reach + rng.uniform(-_LOCAL_STRIDE, _LOCAL_STRIDE, value.shape)
        new = of_slopes(other, overall, slab, slopes)
        accepted = new - value > -rng.standard_exponential(value.shape)
        reach, value = np.where(accepted, other, reach), np.where(accepted, new, value)
    return reach
