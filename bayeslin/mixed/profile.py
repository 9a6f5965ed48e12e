"""A quick profile of the marginal density over the group sds, in which to look for modes."""

from __future__ import annotations

import numpy as np

from bayeslin.mixed.approximation import Approximation, Transport
from bayeslin.mixed.model import Profile
from bayeslin.parallel import spans

BATCH = 32
_SPACING, _VALLEY = 1.5, 1.0  # in log sds, and in the log density
_GRID = _SPACING * np.arange(-4, 6)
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
    return approximation.joint.model.other_starts(mode, _profile(approximation, mode))


def may_have_other_modes(approximation: Approximation) -> bool:
    """A screen, for models whose sds are too many to search without cause.

    It looks for a valley between two peaks, as each sd runs over its range, and then all do.
    """
    joint, log_sds = approximation.joint, approximation.joint.model.log_sds
    mode = joint.thetas(approximation.centre, approximation.hyper)[0]
    if len(joint.model.starts_given_scales(mode)):
        return True
    at = mode[log_sds]
    # Each line passes through the mode.
    grid = np.add.outer(np.r_[at, at.mean()] % _SPACING, _GRID) - np.r_[at, at.mean()][:, None]
    lines = at + grid[..., None] * np.vstack([np.eye(len(at)), np.ones(len(at))])[:, None]

    def scan(some: np.ndarray, *, refits_noise: bool) -> np.ndarray:
        profile = _profile(approximation, mode, refits_noise=refits_noise)
        return profile(some.reshape(-1, len(at)))[1].reshape(some.shape[:2])

    values = scan(lines, refits_noise=False)
    # Refitting the noise adds about the square of a line's fall, over the count of rows.
    if (steep := values.max(axis=1) - values[:, 0] > np.sqrt(joint.arrangement.rows)).any():
        values[steep] = scan(lines[steep], refits_noise=True)
    values[~np.isfinite(values)] = np.nan
    left, right = (np.fmax.accumulate(values[:, ::way], axis=1)[:, ::way] for way in (1, -1))
    return bool((np.fmin(left, right) - values > _VALLEY).any())


def _profile(
    approximation: Approximation, mode: np.ndarray, *, refits_noise: bool = True
) -> Profile:
    model, rates = approximation.joint.model, approximation.rates
    places = model.log_sds - model.fixed_count

    def profile(log_sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hyper = np.tile(mode[model.fixed_count :], (len(log_sds), 1))
        hyper[:, places] = log_sds
        thetas, values = heights(approximation, hyper)
        if not refits_noise or np.linalg.norm(rates) < _DISPERSION_RATE:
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

    return profile
