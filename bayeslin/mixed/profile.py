"""A quick profile of the marginal density over the group sds, in which to look for modes."""

from __future__ import annotations

import numpy as np

from bayeslin.mixed.approximation import Approximation, Transport
from bayeslin.parallel import spans

BATCH = 32
_DISPERSION_RATE = 0.5  # an own parameter that moves the log curvature this much sets the noise
_STEP, _FURTHEST = 0.5, 3.0  # in the log of the noise's precision


def heights(
    approximation: Approximation, hyper: np.ndarray, z: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """θ and the log density at one z. At zero, that is nearly Laplace's approximation."""
    thetas, values = [], []
    for some in spans(len(hyper), BATCH):
        value, vectors = Transport(approximation, hyper[some]).evaluate(z)
        thetas.append(approximation.joint.thetas(vectors, hyper[some]))
        values.append(value)
    return np.vstack(thetas), np.nan_to_num(np.concatenate(values), nan=-np.inf, neginf=-np.inf)


def other_starts(approximation: Approximation, mode: np.ndarray) -> np.ndarray:
    """The model's starts for modes other than this θ, near which the approximation was fitted."""
    model, rates = approximation.joint.model, approximation.rates
    places = model.log_sds - model.fixed_count

    def profile(log_sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hyper = np.tile(mode[model.fixed_count :], (len(log_sds), 1))
        hyper[:, places] = log_sds
        thetas, values = heights(approximation, hyper)
        if np.linalg.norm(rates) < _DISPERSION_RATE:
            return thetas, values
        # Shrinking the noise and the sds together, the height is a·t - b·exp(t) plus a constant.
        direction = np.zeros(hyper.shape[1])
        direction[: len(rates)], direction[places] = rates / (rates @ rates), -0.5
        above, below = (heights(approximation, hyper + t * direction)[1] for t in (_STEP, -_STEP))
        b = (2 * values - above - below) / (2 * np.cosh(_STEP) - 2)
        a = (above - below) / (2 * _STEP) + b * np.sinh(_STEP) / _STEP
        t = np.where((a > 0) & (b > 0), np.log(a / b), 0).clip(-_FURTHEST, _FURTHEST)
        thetas[:, model.fixed_count :] += t[:, None] * direction
        return thetas, values + a * t - b * np.expm1(t)

    return model.other_starts(mode, profile)
