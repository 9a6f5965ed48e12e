"""Finding where the posterior is, before any chain starts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import softmax

from bayeslin.engines.optimise.mode import Mode, inverse_root
from bayeslin.engines.optimise.search import Modes
from bayeslin.engines.problem import Problem
from bayeslin.errors import ConvergenceError
from bayeslin.limits import require_scales
from bayeslin.linalg.newton import Evaluation, Step, maximise
from bayeslin.mixed.approximation import Approximation, Transport
from bayeslin.mixed.coupled import laplace_marginal
from bayeslin.mixed.joint import Joint
from bayeslin.mixed.marginal import Marginal
from bayeslin.mixed.model import MixedModel
from bayeslin.mixed.normal_joint import NormalJoint, saves_time
from bayeslin.mixed.profile import BATCH, heights, other_starts

_MOST_ROUNDS = 60
_STEP = 1e-2
_NEGLIGIBLE_GAP = 7.0  # in log mass
_LONGEST_LEAP = 1.5  # in any hyperparameter
_WIDEST = 2.0  # the largest sd that a hyperparameter's curvature is believed to imply


@dataclass(frozen=True)
class Peak:
    """Roughly a mode of the hyperparameters' marginal density."""

    approximation: Approximation
    hyper: np.ndarray  # (1, hyperparameters)
    root: np.ndarray  # of their covariance, but for any local scales
    height: float
    distance: float  # from where the last step began, in sds

    @property
    def theta(self) -> np.ndarray:
        return self.approximation.joint.thetas(self.approximation.centre, self.hyper)[0]

    @property
    def mass(self) -> float:
        """Its log."""
        return self.height + np.linalg.slogdet(self.root)[1]

    def is_apart_from(self, other: Peak) -> bool:
        gap = np.linalg.solve(self.root, (other.hyper - self.hyper)[0, : len(self.root)])
        return float(gap @ gap) > 4

    def as_mode(self) -> Mode:
        """The coefficients' spread is measured from a few draws."""
        joint, hyper = self.approximation.joint, self.hyper.repeat(BATCH, axis=0)
        z = np.random.default_rng(0).standard_normal((BATCH, joint.arrangement.size))
        spread = joint.thetas(Transport(self.approximation, hyper).coefficients(z), hyper).std(
            axis=0
        )
        root = scipy.linalg.block_diag(
            np.diag(spread[: len(joint.fixed)]), self.root, np.eye(joint.model.local_count)
        )
        return Mode(self.theta, np.array([-self.height]), 0 * self.theta, root)


def highest_peak(problem: Problem, dense_work: float | None = None) -> Peak:
    """If another peak comes close to it, the problem is left knowing the modes, and so warns."""
    model = problem.mixed_model
    require_scales(len(model.start) - model.fixed_count - model.local_count)
    joint = Joint(model, dense_work)
    # An earlier engine may have searched the exact marginal already.
    known = None if problem.why_no_target else problem.modes
    if known is not None and isinstance(known.target, Marginal):  # and so has the same θ
        best = _climb(joint, known.best.theta)
    else:
        best = _search(problem, joint)
    if not saves_time(model):
        return best
    centre = best.approximation.centre
    return replace(
        best, approximation=Approximation(NormalJoint(model, centre), centre, best.hyper)
    )


def is_bounded(model: MixedModel) -> bool:
    """Whether a hyperparameter's prior has a wall, where HMC diverges and Metropolis stays put."""
    moves = 15 * np.eye(len(model.start))[model.fixed_count :]
    return not np.isfinite(model.log_prior(model.start + np.vstack([moves, -moves]))).all()


def _search(problem: Problem, joint: Joint) -> Peak:
    peaks = [_climb(joint, joint.model.start)]
    for start in other_starts(peaks[0].approximation, peaks[0].theta):
        with suppress(ConvergenceError):
            peaks.append(_climb(joint, start))
    best, *others = sorted(peaks, key=lambda peak: -peak.mass)
    modes = [best]
    for peak in others:
        if peak.mass > best.mass - _NEGLIGIBLE_GAP and all(
            each.is_apart_from(peak) for each in modes
        ):
            modes.append(peak)
    # Where the marginal is too dear, these must do.
    if len(modes) > 1 and (joint.arrangement.wide or joint.model.local_count):
        found, shares = tuple(map(Peak.as_mode, modes)), softmax([each.mass for each in modes])
        problem.modes = Modes(joint.model, found, shares, has_local_modes=True)
    elif len(modes) > 1:
        with suppress(ConvergenceError):
            problem.search(laplace_marginal(joint.model))
    return best


def _climb(joint: Joint, theta: np.ndarray) -> Peak:
    """The coefficients' rough mode and a step in the hyperparameters, by turns."""
    vector, hyper = joint.vector(theta), theta[None, len(joint.fixed) :]
    for _ in range(_MOST_ROUNDS):
        peak = step_hyper(near_mode(joint, vector, hyper), hyper, None)
        if peak.distance < 0.5:
            break
        vector, hyper = Transport(peak.approximation, peak.hyper).coefficients(None), peak.hyper
    return peak


def near_mode(joint: Joint, vector: np.ndarray, hyper: np.ndarray) -> Approximation:
    """Fitted well within a posterior sd of the coefficients' mode."""
    normals = joint.normals(hyper)

    def evaluate(vector: np.ndarray) -> Evaluation:
        return Evaluation(joint.log_density(vector, hyper, normals))

    def solve(vector: np.ndarray, here: Evaluation) -> Step:
        if not np.isfinite(here.value[0]):
            raise ConvergenceError(
                "The log density is not finite where the sampler starts. Check that the priors "
                "allow the values that the data suggest."
            )
        approximation = Approximation(joint, vector, hyper)
        move = Transport(approximation, hyper).coefficients(None) - vector
        return Step(move, np.vecdot(joint.gradient(vector, hyper, normals), move), approximation)

    tolerance = 2 + joint.arrangement.size / 10
    return maximise(vector, evaluate, solve, tolerance, _MOST_ROUNDS).step.kept


def step_hyper(approximation: Approximation, hyper: np.ndarray, z: np.ndarray | None) -> Peak:
    """One step of Newton's method with z held, by differences."""
    if not (size := hyper.shape[1] - approximation.joint.model.local_count):
        return Peak(approximation, hyper, np.eye(0), heights(approximation, hyper, z)[1][0], 0)
    axes, (down, across) = _STEP * np.eye(size, hyper.shape[1]), np.triu_indices(size, 1)
    moves = np.vstack([axes, -axes, axes[down] + axes[across]])

    def solve(hyper: np.ndarray, at: Evaluation) -> Step:
        here, values = at.value, heights(approximation, hyper + moves, z)[1]
        above, below, both = np.split(values, [size, 2 * size])
        precision = np.diag(2 * here - above - below)
        mixed = above[down] + above[across] - both - here
        precision[down, across] = precision[across, down] = mixed
        precision, gradient = precision / _STEP**2, (above - below) / (2 * _STEP)
        if not np.isfinite(precision).all():  # at the edge of a prior's support
            precision, gradient = np.eye(size) / _STEP, np.sign(np.nan_to_num(gradient)) / _STEP
        root = inverse_root(precision + np.eye(size) / _WIDEST**2)
        move = gradient[None] @ root @ root.T
        length = 1 / max(1.0, np.abs(move).max() / _LONGEST_LEAP)
        return Step(move @ np.eye(*axes.shape), move @ gradient, root, length)

    found = maximise(hyper, lambda at: Evaluation(heights(approximation, at, z)[1]), solve, 0, 1)
    root = found.step.kept
    distance = float(np.linalg.norm(np.linalg.solve(root, (found.points - hyper)[0, :size])))
    return Peak(approximation, found.points, root, found.here.value[0], distance)
