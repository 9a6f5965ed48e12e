"""The search for every mode: climb from each start that the target offers, and weigh the peaks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayeslin.engines.optimise.mode import MAX_ITERATIONS, TOLERANCE, CollapseError, Mode, find_mode
from bayeslin.errors import ConvergenceError
from bayeslin.mixed.model import MixedModel
from bayeslin.protocols import Target

_NEGLIGIBLE = 1e-4  # a share of the mass that 4,000 draws would seldom meet
_MAJOR = 0.01  # leaving out a smaller share moves no mean by a tenth of its sd


@dataclass(frozen=True)
class Modes:
    """The modes of a target that matter, best first."""

    target: Target | MixedModel  # the latter where no target is cheap enough to search
    found: tuple[Mode, ...]
    shares: np.ndarray  # of the mass by Laplace's method, or else in proportion to the heights
    unbounded: bool = False  # from some start, the density grew without limit
    has_local_modes: bool = False  # there are other modes, even if they have no mass

    @property
    def best(self) -> Mode:
        return self.found[0]

    @property
    def major_count(self) -> int:
        """How many hold a share that no result may leave out."""
        return int((self.shares > _MAJOR).sum())

    @property
    def is_multimodal(self) -> bool:
        return self.major_count > 1


def search(
    target: Target,
    *,
    by_mass: bool = True,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Modes:
    """A posterior's best mode is the one with the most mass, and an estimate's the highest."""
    found, failures = list[Mode](), list[ConvergenceError]()

    def climb(start: np.ndarray) -> None:
        try:
            mode = find_mode(target, tolerance, max_iterations, start=start, known=found)
        except ConvergenceError as failure:
            failures.append(failure)
        else:
            if not any(mode is other for other in found):
                found.append(mode)

    climb(target.start)
    if failures and isinstance(failures[0], CollapseError):
        raise failures[0]
    # Without a Hessian, modes could be neither told apart nor weighed.
    if not found or found[0].covariance_root is not None:
        with np.errstate(all="ignore"):
            starts = target.other_starts(found[0].theta if found else target.start)
        for start in starts:
            climb(start)
    if not found:
        raise failures[0]
    unbounded = any(isinstance(failure, CollapseError) for failure in failures)
    if len(found) == 1:
        return Modes(target, (found[0],), np.ones(1), unbounded)
    scores = [mode.height + by_mass * np.linalg.slogdet(mode.root)[1] for mode in found]
    shares = softmax(scores)
    order = [at for at in np.argsort(-shares, kind="stable") if shares[at] > _NEGLIGIBLE]
    return Modes(target, tuple(found[at] for at in order), shares[order], unbounded, True)
