"""Taking in draws that the user sampled in PyMC, from a model with our likelihood."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.declare.model import declare
from bayeslin.engines.sample.checks import divergences, judge
from bayeslin.engines.targets import complete
from bayeslin.errors import ConvergenceWarning, OptionError, listing, warn
from bayeslin.fit import Fit
from bayeslin.posterior import BY_HAND, Params, Posterior, take_draws
from bayeslin.priors import interpreted
from bayeslin.streams import stream

_PROBES = 12
_STATS = ("diverging", "energy", "tree_depth", "n_steps", "step_size", "lp", "acceptance_rate")
_LONGEST_ACCOUNT = 600


def with_draws(fit: Fit, tree: Any, model: Any) -> Fit:
    import pymc as pm

    if not isinstance(model, pm.Model) or "posterior" not in getattr(tree, "children", ()):
        raise OptionError(
            "with_posterior takes the DataTree that pm.sample returned, with its posterior group, "
            "and then the pm.Model that was sampled."
        )
    fit.require_unpooled()
    if fit.is_design_based:
        raise OptionError(
            "Draws sampled by hand lack the sandwich's spread, which sampling weights need. Pass "
            "your priors as prior= instead."
        )
    draws = tree["posterior"].to_dataset().transpose("chain", "draw", ...)
    shape = draws.sizes["chain"], draws.sizes["draw"]
    params = _reported(fit, draws)
    _require_same_response(fit, tree)
    _require_same_likelihood(fit, params, draws, model)

    known = tree["sample_stats"] if "sample_stats" in tree.children else {}
    stats = {name: _flat(known[name]) for name in _STATS if name in known}
    failed = divergences(stats) or judge(fit.model, params, shape).failures
    advice = (
        f"The draws may not represent the posterior: {' and '.join(failed)}. Sample for longer."
    )
    posterior = Posterior(
        "sample",
        BY_HAND,
        shape,
        params,
        seed=fit.posterior.seed,
        sample_stats=stats,
        reason=_account(model),
        failed_checks=tuple(failed),
        convergence_warnings=(advice,) if failed else (),
    )
    for warning in posterior.convergence_warnings:
        warn(warning, ConvergenceWarning)
    return replace(fit, posterior=posterior)


def _flat(variable: Any) -> np.ndarray:
    values = variable.to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:]).copy()


def _reported(fit: Fit, draws: Any) -> Params:
    model, count, params = fit.model, draws.sizes["chain"] * draws.sizes["draw"], {}
    for name, dims in model.dims.items():
        shape = tuple(len(model.coords[dim]) for dim in dims)
        if name in draws:
            ours = set(dims) == set(draws[name].dims[2:])
            params[name] = _flat(draws[name].transpose(..., *dims) if ours else draws[name])
            if params[name].shape[1:] != shape:
                raise OptionError(
                    f"The draws of {name!r} have the shape {params[name].shape[1:]}, but this "
                    f"model's have {shape}, along {listing(dims)}."
                )
        elif 0 in shape:
            params[name] = np.zeros((count, *shape))
    rows = fit.rows.in_memory()
    declared = declare(model, rows).named_vars
    if missing := [name for name in model.dims if name in declared and name not in params]:
        raise OptionError(
            f"The posterior has no variable {listing(missing)}. Give your model the names that "
            "to_pymc() uses, as free variables or with pm.Deterministic."
        )
    return complete(model, params, rows, stream(fit.posterior.seed))


def _require_same_response(fit: Fit, tree: Any) -> None:
    """The model's data may have been replaced since the tree was sampled."""
    if "observed_data" in tree.children and "y" in tree["observed_data"]:
        theirs, ours = tree["observed_data"]["y"].to_numpy(), fit.rows.in_memory().response
        if theirs.ndim == 1 and not np.array_equal(theirs, ours):
            raise OptionError("These draws are for other data: their y is not this fit's response.")


def _require_same_likelihood(fit: Fit, params: Params, draws: Any, model: Any) -> None:
    """At some of the draws, the two must differ by no more than a constant."""
    from pytensor.graph.traversal import ancestors

    likelihood, rows = _likelihood_graph(model), fit.rows.in_memory()
    needed = set(ancestors([likelihood], blockers=model.basic_RVs))
    inputs = [variable for variable in model.free_RVs if variable in needed]
    if missing := [variable.name for variable in inputs if variable.name not in draws]:
        raise OptionError(
            f"The posterior has no draws of {listing(missing)}, so it is not from this model."
        )
    count = draws.sizes["chain"] * draws.sizes["draw"]
    which = np.unique(np.linspace(0, count - 1, _PROBES).astype(int))
    # One observed variable may depend on another, as a row's columns do on its class.
    observed = [variable for variable in model.observed_RVs if variable in needed]
    known = interpreted([], [model.rvs_to_values[variable] for variable in observed])()
    evaluate = interpreted([*inputs, *observed], likelihood)
    values = [_flat(draws[variable.name]) for variable in inputs]
    theirs = np.array([evaluate(*(each[at] for each in values), *known) for at in which])
    ours = fit.model.log_likelihood(take_draws(params, which), rows) @ rows.frequencies
    gap = np.ptp(theirs - ours) if np.ptp(ours) > 0 else np.abs(theirs - ours).max()
    if not gap < 1e-4 + 1e-9 * np.abs(ours).max():
        raise OptionError(
            f"This model's likelihood is not that of the fit: over {len(which)} of the draws, the "
            f"two log likelihoods disagree by up to {gap:.3g}. with_posterior allows other priors "
            "and hyperpriors, but not other data, terms or distributions of the response."
        )


def _likelihood_graph(model: Any) -> Any:
    """The observed variables' log density, and each potential that reads the response."""
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.graph.traversal import ancestors

    observed = {each: model.rvs_to_values[each] for each in model.observed_RVs}
    parts = [pm.logp(each, value, warn_rvs=False) for each, value in observed.items()]
    data = {*observed.values()}
    for potential in model.potentials:
        named = potential.name == "y" or potential.name.endswith("_weights")
        if named or data & set(ancestors([potential])):
            parts.append(potential)
    return sum((part.sum() for part in parts), pt.zeros(()))


def _account(model: Any) -> str:
    priors = "; ".join(variable.str_repr() for variable in model.free_RVs)
    cut = "..." * (len(priors) > _LONGEST_ACCOUNT)
    return f"the draws were sampled by hand, with {priors[:_LONGEST_ACCOUNT]}{cut}"
