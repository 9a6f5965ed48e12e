"""Skewed parameters reparameterised, so that a sampler made for a near-normal density suits them.

The log of an sd or of a probability that may be near zero has a long tail, along which the other
parameters stop following it. So the density's ridge is traced along each such coordinate, and
becomes an axis on which the density falls as a standard normal's does. The change of variables
is triangular and monotone, and its Jacobian is exact. A poor trace costs only speed.
"""

from __future__ import annotations

import numpy as np
import scipy

from bayeslin.engines.optimise.mode import Mode
from bayeslin.parallel import spans
from bayeslin.posterior import Params
from bayeslin.protocols import Target

_LEAST_SKEW = 0.15  # the log of the density's fall at two sds, over a normal's
_SPACING, _REACH = 0.6, 4.2  # of the knots, in a normal's sds
_KNOTS = np.linspace(-_REACH, _REACH, round(2 * _REACH / _SPACING) + 1)
_SIDES, _SECOND_DIFFERENCE = np.array([[-1, 0, 1], [1, -2, 1]])[..., None, None]
_MOST_STEPS = 14
_BASIS_CELLS = 2**17
_CORRECTIONS = np.array([0, 0.4, 1])[:, None, None]  # the shares of Newton's step that are tried


class Reparameterised(Target):
    """θ = centre + root·z, where each of `axes` moves z along its ridge, and the rest are z's own.

    A ridge is a quadratic B-spline through `ridges`, which is (axes, knots, size), and is straight
    beyond its ends. It rises along its own axis, and moves no later one.
    """

    def __init__(
        self,
        target: Target,
        centre: np.ndarray,
        root: np.ndarray,
        axes: np.ndarray,
        ridges: np.ndarray,
    ) -> None:
        self.target, self.centre, self.root, self.axes = target, centre, root, axes
        self.points = ridges.reshape(-1, len(centre))
        self.heights = ridges[np.arange(len(axes)), :, axes].ravel()
        self.start = np.zeros(len(centre))
        self.mode = Mode(self.start, np.zeros(1), self.start, np.eye(len(centre)))

    def _bend(self, thetas: np.ndarray) -> tuple[np.ndarray, ...]:
        """The target's θ, the three points near each place, and their weights in two derivatives.

        All but θ are (3, draws, axes).
        """
        place = (thetas[:, self.axes] + _REACH) / _SPACING
        knot = np.fmin(np.fmax(place.round(), 1), len(_KNOTS) - 2)
        near = (knot + len(_KNOTS) * np.arange(len(self.axes)) + _SIDES).astype(int)
        offset = place - knot
        inside = offset.clip(-0.5, 0.5)
        curve = 1 / 8 + inside * (offset - inside / 2)
        shares = (_SIDES == 0) + _SIDES / 2 * offset + _SECOND_DIFFERENCE * curve
        z = thetas.copy()
        z[:, self.axes] = 0
        for some in spans(len(z), _BASIS_CELLS // len(self.points)):
            basis = np.zeros((len(z[some]), len(self.points)))
            basis[np.arange(len(basis))[:, None], near[:, some]] = shares[:, some]
            z[some] += basis @ self.points
        first = (_SIDES / 2 + _SECOND_DIFFERENCE * inside) / _SPACING
        second = _SECOND_DIFFERENCE * (offset == inside) / _SPACING**2
        return self.centre + z @ self.root.T, near, first, second

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        bent, near, first, _ = self._bend(thetas)
        stretches = (self.heights[near] * first).sum(axis=0)
        return self.target.log_density(bent) + np.log(stretches).sum(axis=1)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        bent, near, first, second = self._bend(thetas)
        gradient, heights = self.target.gradient(bent) @ self.root, self.heights[near]
        pulls = (gradient @ self.points.T)[np.arange(len(thetas))[:, None], near]
        of_jacobian = (heights * second).sum(axis=0) / (heights * first).sum(axis=0)
        gradient[:, self.axes] = (pulls * first).sum(axis=0) + of_jacobian
        return gradient

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.target.constrain(self._bend(thetas)[0])


def reparameterised(target: Target, mode: Mode) -> tuple[Target, Mode]:
    """A target with the same draws, and its centre. They are these two if nothing is skewed."""
    if not target.transformed_count or mode.covariance_root is None:
        return target, mode
    size = len(mode.theta)
    with np.errstate(all="ignore"):
        if not len(skewed := _skewed(target, mode)):
            return target, mode
        # With these last, each axis moves one of them and holds those that are more skewed.
        order = np.r_[np.setdiff1d(np.arange(size), skewed), skewed]
        root = scipy.linalg.rq(mode.root[order], mode="r")[np.argsort(order)]
        ridges = _trace(target, mode.theta, root, np.arange(size - len(skewed), size))
    if not ridges:
        return target, mode
    found = Reparameterised(
        target, mode.theta, root, np.array([*ridges]), np.array([*ridges.values()])
    )
    return found, found.mode


def _skewed(target: Target, mode: Mode) -> np.ndarray:
    """Which of the transformed coordinates are far from normal, with the furthest last."""
    which = np.arange(len(mode.theta))[-target.transformed_count :]
    moves = 2 * mode.root[which] @ mode.root.T / mode.spread[which, None]
    values = target.log_density(mode.theta + np.vstack([0 * mode.theta, moves, -moves]))
    skews = np.abs(np.log((values[0] - values[1:]) / 2)).reshape(2, -1).max(axis=0)
    return np.array([which[at] for at in np.argsort(skews) if skews[at] > _LEAST_SKEW], dtype=int)


def _trace(
    target: Target, centre: np.ndarray, root: np.ndarray, axes: np.ndarray
) -> dict[int, np.ndarray]:
    """Walk both ways along each axis, while the earlier coordinates climb back to the ridge.

    Depth is how many sds out a normal has fallen as far. An axis has no ridge unless both of its
    walks descend all the way.
    """
    size, walks = len(centre), 2 * len(axes)
    step = _SPACING * np.vstack([-np.eye(size)[axes], np.eye(size)[axes]])
    free = np.arange(size) < np.tile(axes, 2)[:, None]
    top = target.log_density(centre[None])[0]
    points, depths = np.zeros((_MOST_STEPS + 1, walks, size)), np.zeros((_MOST_STEPS + 1, walks))
    lengths, going = np.zeros(walks, dtype=int), np.arange(walks)
    for count in range(1, _MOST_STEPS + 1):
        ahead = points[count - 1, going] + step[going]
        pull = np.nan_to_num(target.gradient(centre + ahead @ root.T) @ root)
        tried = ahead + _CORRECTIONS * pull * free[going]
        values = target.log_density(centre + tried.reshape(-1, size) @ root.T).reshape(
            len(tried), -1
        )
        values[np.isnan(values)] = -np.inf
        points[count, going] = tried[values.argmax(axis=0), np.arange(len(going))]
        depths[count, going] = depth = np.sqrt(2 * (top - values.max(axis=0)))
        descent = depth - depths[count - 1, going]
        pace = np.clip(_SPACING / descent, 0.3, 2)[:, None]
        step[going] = pace * (points[count, going] - points[count - 1, going])
        descends = np.isfinite(depth) & (descent > 0)
        lengths[going[descends & (depth >= _REACH)]] = count + 1
        if not len(going := going[descends & (depth < _REACH)]):
            break

    ridges = {}
    for down, axis in enumerate(axes):
        up = down + len(axes)
        if lengths[down] and lengths[up]:
            back, forth = slice(lengths[down] - 1, 0, -1), slice(lengths[up])
            signed = np.r_[-depths[back, down], depths[forth, up]]
            path = np.vstack([points[back, down], points[forth, up]])
            ridges[axis] = np.column_stack([np.interp(_KNOTS, signed, each) for each in path.T])
    return ridges
