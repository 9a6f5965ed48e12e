"""Starting points from a scan over the sds of groups and smooths.

With a small sd the coefficients follow the differences between groups, and with a large one the
differences within them. Where the two disagree, each can be a mode. So can a smooth that
takes fine detail for noise, and one that follows it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

PENALTY_MEANING = (
    "A smooth's sd has several modes when fine detail may be either noise or part of the curve."
)
GROUPS_MEANING = (
    "Group sds have several modes when the slopes between groups differ from those within them: "
    "a small sd follows the first, and a large one the second. Add each group's mean of the "
    "predictor as a further predictor."
)

# Logs of an sd over the noise's, for a standardised effect: from no effect to no shrinkage.
_LOWEST, _HIGHEST, _STEP = -7.0, 10.0, 0.5
_SMALL, _LARGE = -2.0, 3.0
_MOST_SWEEPS = 12

# (points, sds) of such log ratios -> the best θ given each, and its log density.
type Profile = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def scale_starts(profile: Profile, at_mode: np.ndarray) -> np.ndarray:
    """θ at the peaks of the profile, other than the one at the log ratios `at_mode`."""
    at_mode = np.clip(at_mode, _LOWEST, _HIGHEST)
    peaks = _peaks_along_axes(profile, at_mode)
    if len(at_mode) > 1:
        peaks = np.vstack([peaks, _corner_peaks(profile, at_mode)])
    distinct = [at_mode]
    for peak in peaks:
        if np.abs(peak - distinct).max(axis=1).min() > _STEP:
            distinct.append(peak)
    return profile(np.array(distinct))[0][1:]


def _heights(profile: Profile, points: np.ndarray) -> np.ndarray:
    values = profile(points.reshape(-1, points.shape[-1]))[1]
    return np.where(np.isfinite(values), values, -np.inf).reshape(points.shape[:-1])


def _peaks_along_axes(profile: Profile, at_mode: np.ndarray) -> np.ndarray:
    """Each sd in turn runs over its whole range, while the others stay at the mode."""
    grid = np.arange(_LOWEST, _HIGHEST + _STEP, _STEP)
    lines = np.where(np.eye(len(at_mode), dtype=bool)[:, None], grid[:, None], at_mode)
    heights = _heights(profile, lines)
    padded = np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
    return lines[(heights > padded[:, :-2]) & (heights >= padded[:, 2:])]


def _corner_peaks(profile: Profile, at_mode: np.ndarray) -> np.ndarray:
    """Climb from mixtures of small and large sds, for modes at which several sds differ."""
    size = len(at_mode)
    one = np.eye(size, dtype=bool)
    large = np.unique(np.vstack([one, ~one, np.ones(size), np.zeros(size)]), axis=0)
    points = np.where(large, _LARGE, _SMALL)
    lengths = _STEP * np.array([-4, -1, 1, 4])
    moves = np.vstack([np.zeros(size), np.kron(np.eye(size), lengths[:, None])])
    peaks = np.zeros((0, size))
    for _ in range(_MOST_SWEEPS):
        if not len(points):
            break
        heights = _heights(profile, np.clip(points[:, None] + moves, _LOWEST, _HIGHEST))
        gains = (heights[:, 1:] - heights[:, :1]).reshape(len(points), size, -1)
        steps = np.where(gains.max(axis=2) > 0, lengths[gains.argmax(axis=2)], 0)
        settled = ~steps.any(axis=1)
        peaks = np.vstack([peaks, points[settled]])
        points = np.unique(np.clip(points + steps, _LOWEST, _HIGHEST)[~settled], axis=0)
        points = points[np.abs(points - at_mode).max(axis=1) > _STEP]
    return np.vstack([peaks, points])
