"""The normal approximation at the mode, checked against the posterior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.engines.problem import Engine, Problem
from bayeslin.errors import Unsupported
from bayeslin.posterior import Posterior, take_draws

_SHIFT, _WIDTH, _EFFECTIVE_SHARE = 0.25, 0.15, 0.1


@dataclass(frozen=True)
class Laplace(Engine):
    """A normal at the mode in unconstrained space. Importance weights show when it is poor.

    The fit warns if those weights move a mean by more than 0.25 sd or an sd by more than 15%, or if
    fewer than 10% of the draws carry the weight.

    Examples
    --------
    >>> import bayeslin as bl
    >>> model = bl.LogisticRegression(method="laplace", engine=bl.engines.Laplace())
    """

    name, method = "laplace", "laplace"
    merit = "the normal approximation at the mode was asked for"

    def obstacle(self, problem: Problem) -> str | None:
        return problem.why_no_mode

    def run(self, problem: Problem) -> Posterior:
        target = problem.any_target
        mode, wanted = problem.mode(), problem.chains * problem.draws
        if target.l1_penalty is not None and target.l1_penalty.reached(mode.theta).any():
            raise Unsupported("a Laplace prior has no curvature at its centre")
        z = problem.rng.standard_normal((max(wanted, 2000), len(mode.theta)))
        thetas = mode.theta + z @ mode.root.T
        with np.errstate(all="ignore"):
            log_weights = target.log_density(thetas) + (z**2).sum(axis=1) / 2
            params = target.constrain(thetas)
            fault = _fault(thetas, np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf))
        advice = f"Use method='sample'. The Laplace approximation is poor: {fault}."
        return Posterior(
            "laplace",
            self.name,
            (problem.chains, problem.draws),
            take_draws(params, slice(wanted)),
            independent=True,
            convergence_warnings=(advice,) if fault else (),
        )


def _fault(thetas: np.ndarray, log_weights: np.ndarray) -> str:
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    share = 1 / (weights @ weights) / len(weights)
    if not share > _EFFECTIVE_SHARE:
        return f"reweighted to the true posterior, only {share:.0%} of its draws count"
    standard = (thetas - thetas.mean(axis=0)) / thetas.std(axis=0)
    shift = weights @ standard
    width = np.abs(np.sqrt(weights @ (standard - shift) ** 2) - 1).max()
    if np.abs(shift).max() > _SHIFT:
        return f"a posterior mean is off by about {np.abs(shift).max():.2f} sd"
    return f"a posterior sd is off by about {width:.0%}" if width > _WIDTH else ""
