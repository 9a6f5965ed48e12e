"""What to tell the user when the search finds more than one mode.

Newton's method runs from further starts, and Laplace's method weighs each mode's mass.

- A group's sd, when slopes within and between groups differ; a smooth's sd: the peaks of a scan
  over each sd, and mixtures of small and large sds.
- `sigma` under `se=`, when a few precise rows agree and the others do not: the peaks of a scan over
  `sigma`.
- Student-t noise: exact fits to 500 random sets of rows; none beyond 300 columns.
- A Student-t or Cauchy prior that conflicts with the data: the prior's centre, for up to eight
  coefficients in turn and for all together.

Metropolis and HMC then cover each mode in proportion to its mass. The latent engine, NUTS and
Laplace's method start in the heaviest mode, and warn if another has over 1% of the mass. Newton's
method returns the highest mode, and warns if another is within 2 log units. Gradient descent and
SGD warn if they stop below the highest.

With 12 or more sds and correlations, a sampler searches only if a screen of the sds shows a valley,
or heavy tails offer another start.

A search cannot prove that it found every mode, so a fit warns if it finds five or more. It does not
look for modes caused by the horseshoe, or by priors that only NUTS can sample. Under NUTS, it skips
group sds when crossed factors have more than several hundred levels each.
"""

from __future__ import annotations

import numpy as np

from bayeslin.engines.optimise.search import Modes
from bayeslin.engines.problem import Problem
from bayeslin.posterior import Params

# For an estimate: a mode this high lies within the 95% likelihood interval around the best.
_CLOSE_HEIGHT = 0.125
_STRAYED = 4  # sds of the draws, between their mean and the mode
_MOST_TRUSTED = 4  # with more modes than this, others have probably gone unseen
_ONE_MODE = "Simplify the model, or use a prior that favours one mode"


def mode_note(problem: Problem) -> str:
    """For draws that cover the modes."""
    if (modes := problem.modes) is None or not modes.is_multimodal:
        return ""
    return f". The draws cover {_described(problem, modes)}. {modes.target.modes_meaning}"


def mode_warnings(problem: Problem, draws: Params, *, covered: bool) -> tuple[str, ...]:
    if (modes := problem.modes) is None:
        return ()
    meaning = modes.target.modes_meaning
    if modes.unbounded:
        return (
            "Look for repeated or rounded responses, or use a prior that keeps the scale from "
            "zero. Some rows can be fitted exactly, and there the density grows without limit as "
            "a scale shrinks to zero. The fit leaves that region out.",
        )
    if problem.method == "map":
        if len(modes.shares) == 1 or modes.shares[1] < _CLOSE_HEIGHT * modes.shares[0]:
            return ()
        gap = modes.best.height - modes.found[1].height
        return (
            "Use method='sample', which weighs every mode that it finds. A second mode is only "
            f"{gap:.1f} log units lower{_contrast(problem, modes)}, and the standard errors ignore "
            f"it. {meaning}",
        )
    if modes.is_multimodal and not covered:
        remedy = _ONE_MODE if problem.why_no_target else "Use method='sample' with engine='auto'"
        return (
            f"{remedy}. The posterior has {_described(problem, modes)}, and the draws may cover "
            f"only the first. {meaning}",
        )
    if modes.has_local_modes and not covered and (strayed := _strayed(problem, modes, draws)):
        return (
            f"{_ONE_MODE}. The draws have left the mode that holds the mass: {strayed}. {meaning}",
        )
    if modes.major_count > _MOST_TRUSTED:
        return (
            f"{_ONE_MODE}. The posterior has at least {modes.major_count} modes, and the draws may "
            f"miss others. {meaning}",
        )
    return ()


def _strayed(problem: Problem, modes: Modes, draws: Params) -> str:
    """A chain that starts in the best mode can still fall into another as it warms up."""
    if (at_mode := _tabulated(problem, modes, modes.best.theta[None])) is None:
        return ""
    model = problem.model
    table = model.tabulate(draws)
    apart = np.abs(table.mean(axis=0) - at_mode[0]) / (table.std(axis=0) + 1e-300)
    if not apart.max() > _STRAYED:
        return ""
    at = int(apart.argmax())
    return f"{model.labels[at]!r} is {at_mode[0, at]:.3g} there, not {table[:, at].mean():.3g}"


def _tabulated(problem: Problem, modes: Modes, thetas: np.ndarray) -> np.ndarray | None:
    """None if the target was a simpler stand-in, which lacks some of the model's parameters."""
    model, params = problem.model, modes.target.constrain(thetas)
    lacking = model.dims.keys() - params.keys()
    if any(not name.endswith("_effects") for name in lacking):
        return None
    return model.tabulate(params)


def _described(problem: Problem, modes: Modes) -> str:
    *first, last = (f"{share:.0%}" for share in modes.shares[: modes.major_count])
    return (
        f"{modes.major_count} modes, with about {', '.join(first)} and {last} of the mass"
        + _contrast(problem, modes)
    )


def _contrast(problem: Problem, modes: Modes) -> str:
    """The parameter that best tells the first two modes apart, in brackets."""
    best, model = modes.best, problem.model
    nudges = best.root.T / np.maximum(10 * np.linalg.norm(best.root, axis=0), 1)[:, None]
    thetas = np.vstack([best.theta, modes.found[1].theta, best.theta + nudges])
    if (table := _tabulated(problem, modes, thetas)) is None:
        return ""
    first, second, *nudged = table
    apart = np.abs(second - first) / (np.linalg.norm(nudged - first, axis=0) + 1e-300)
    # Scales always differ between modes, so a coefficient that differs too says more.
    telling = np.where(model.coefficient_rows & (apart > 3), apart, 0)
    at = int((telling if telling.any() else apart).argmax())
    return f" ({model.labels[at]!r} is {first[at]:.3g} at one and {second[at]:.3g} at the other)"
