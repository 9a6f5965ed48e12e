"""Choosing an engine: try the cheapest first, and go on until one passes its own checks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslin.engines.exact import ClosedForm, Exact
from bayeslin.engines.laplace import Laplace
from bayeslin.engines.laplace_accuracy import laplace_warnings
from bayeslin.engines.multimodality import mode_note, mode_warnings
from bayeslin.engines.newton import Newton
from bayeslin.engines.problem import Engine, Problem
from bayeslin.engines.sample.checks import LEAST_ESS
from bayeslin.engines.sample.gibbs import Gibbs
from bayeslin.engines.sample.hmc import HMC
from bayeslin.engines.sample.metropolis import Metropolis
from bayeslin.engines.sample.mixed.engine import Latent
from bayeslin.engines.sample.nuts import NUTS
from bayeslin.engines.sample.subsampling import Subsampling
from bayeslin.engines.targets import complete, has_many_scales
from bayeslin.engines.textbook.gradient import SGD, GradientDescent
from bayeslin.errors import ConvergenceError, OptionError, Unsupported, listing
from bayeslin.posterior import Params, Posterior

METHODS = ("sample", "map", "laplace")

_AUTO: Sequence[Engine] = (
    ClosedForm(),
    Newton(),
    Laplace(),
    Exact(),
    Subsampling(),
    Metropolis(),
    Latent(),
    Gibbs(),
    HMC(),
    NUTS(),
)
ENGINES: Sequence[Engine] = (*_AUTO, GradientDescent(), SGD())


def candidates(method: str, engine: object) -> list[Engine]:
    """The engines to try, in order, for the `method=` and `engine=` arguments."""
    if isinstance(engine, Engine):
        found = [engine]
    else:
        found = list(_AUTO if engine == "auto" else [e for e in ENGINES if e.name == engine])
    if found := [each for each in found if each.method == method]:
        return found
    names = ["auto", *(e.name for e in ENGINES if e.method == method)]
    raise OptionError(
        f"engine={engine!r} is not valid for method={method!r}. Use one of {listing(names)}."
    )


def solve(problem: Problem, engine: object) -> Posterior:
    engines = candidates(problem.method, engine)
    if has_many_scales(problem.model):  # the others would first search them all for a mode
        engines.sort(key=lambda each: not isinstance(each, Latent))
    if any(candidate.needs_optimum for candidate in engines):
        problem.require_proper()
    passed_over: dict[str, str] = {}
    best: tuple[Engine, Posterior] | None = None
    failure: ConvergenceError | None = None
    for candidate in engines:
        if best and not candidate.covers_modes and problem.may_trap_chains:
            # Its clean diagnostics would replace a true warning.
            passed_over[candidate.name] = "its chains could stay in one of several modes"
            continue
        try:
            if obstacle := candidate.obstacle(problem):
                passed_over[candidate.name] = obstacle
                continue
            best = candidate, candidate.run(problem)
        except Unsupported as why:
            passed_over[candidate.name] = str(why)
        except ConvergenceError as error:
            passed_over[candidate.name], failure = "it did not converge", error
        else:
            if not best[1].failed_checks:
                break
            passed_over[candidate.name] = " and ".join(best[1].failed_checks)
    if best is None:
        reasons = "; ".join(dict.fromkeys(passed_over.values()))
        raise failure or OptionError(
            f"method={problem.method!r} with engine={engine!r} cannot fit this model: {reasons}. "
            + ("Use method='sample'." if engine == "auto" else "Use engine='auto'.")
        )
    candidate, posterior = best
    reason = _explain(candidate, passed_over) if engine == "auto" else "it was asked for"
    reason += mode_note(problem) if candidate.covers_modes else ""
    warnings = _warnings(posterior, engine)
    warnings += mode_warnings(problem, posterior.draws, covered=candidate.covers_modes)
    warnings += laplace_warnings(problem)
    return _completed(problem, replace(posterior, reason=reason, convergence_warnings=warnings))


def _explain(chosen: Engine, passed_over: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, why in passed_over.items():
        if name != chosen.name:
            by_reason.setdefault(why, []).append(name)
    others = [f"not {' or '.join(names)}, as {why}" for why, names in by_reason.items()]
    return "; ".join([chosen.merit, *others])


def _warnings(posterior: Posterior, engine: object) -> tuple[str, ...]:
    convergence_warnings = posterior.convergence_warnings
    if posterior.failed_checks:
        remedy = (
            "Use tighter priors or a simpler model" if engine == "auto" else "Use engine='auto'"
        )
        found = " and ".join(posterior.failed_checks)
        convergence_warnings += (
            f"{remedy}, or more draws. The draws may not represent the posterior: {found}.",
        )
    elif posterior.sample_stats and posterior.size < LEAST_ESS:
        convergence_warnings += (
            f"Raise draws= or chains=. {posterior.size} draws cannot give the effective sample "
            f"size of {LEAST_ESS} that intervals need.",
        )
    return convergence_warnings


def _completed(problem: Problem, posterior: Posterior) -> Posterior:
    """Add the parameters that the target integrated out.

    Markov chains that passed have them already, because the checks read every parameter.
    """
    if (posterior.sample_stats and not posterior.failed_checks) or not posterior.draws:
        return posterior
    rng = None if posterior.is_point else problem.rng
    draws = complete(problem.loose, posterior.draws, problem.rows, rng)

    def padded(known: Params | None) -> Params | None:
        if not known:
            return None
        count = len(next(iter(known.values())))
        return {
            name: known[name] if name in known else np.full((count, *values.shape[1:]), np.nan)
            for name, values in draws.items()
        }

    errors, deviations = padded(posterior.errors), padded(posterior.deviations)
    if deviations and np.isnan(deviations.get("coef", 0)).any():
        # The slopes were integrated out, so there is no covariance for predictions.
        errors = {name: np.linalg.norm(each, axis=0)[None] for name, each in deviations.items()}
        deviations = None
    return replace(posterior, draws=draws, errors=errors, deviations=deviations)
