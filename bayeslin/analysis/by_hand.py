"""Taking in draws that the user sampled in PyMC, from an edit of our model or a model of theirs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.analysis.calibrating import warn_of_lost_calibration
from bayeslin.declare.model import as_reported, declare, is_likelihood
from bayeslin.engines.sample.checks import divergences, judge
from bayeslin.engines.targets import complete
from bayeslin.errors import ConvergenceWarning, OptionError, listing, warn
from bayeslin.fit import Fit
from bayeslin.posterior import BY_HAND, EDITS, Params, Posterior, take_draws
from bayeslin.prediction.compaction import without_rows
from bayeslin.priors import interpreted
from bayeslin.streams import stream

_PROBES = 12
_STATS = ("diverging", "energy", "tree_depth", "n_steps", "step_size", "lp", "acceptance_rate")
_LONGEST_ACCOUNT = 600
_MISFITTING_SHAPES = (ValueError, TypeError, IndexError, AssertionError)  # as PyTensor reports them


def with_draws(fit: Fit, tree: Any, model: Any) -> Fit:
    import pymc as pm

    if not isinstance(model, pm.Model) or "posterior" not in getattr(tree, "children", ()):
        raise OptionError(
            "with_posterior takes the DataTree that pm.sample returned, with its posterior group, "
            "and then the pm.Model that was sampled."
        )
    fit.require_unpooled()
    if fit.has_own_errors:
        raise OptionError(
            "Draws sampled by hand lack the jackknife's spread, which errors= and sampling "
            "weights give. Pass your priors as prior= instead."
        )
    draws = tree["posterior"].to_dataset().transpose("chain", "draw", ...)
    shape = draws.sizes["chain"], draws.sizes["draw"]
    ours, theirs = declare(fit.model, fit.rows.in_memory()), _Sampled(model, draws)
    params = _reported(fit, ours, theirs)
    _require_its_response(fit, tree, theirs)
    edited = _what_was_edited(fit, params, ours, theirs)
    if edited != "likelihood":
        _require_its_predictors(theirs)

    known = tree["sample_stats"] if "sample_stats" in tree.children else {}
    stats = {name: _flat(known[name]) for name in _STATS if name in known}
    failed = divergences(stats) or judge(fit.model, params, shape).failures
    advice = (
        f"Sample for longer. The draws may not represent the posterior: {' and '.join(failed)}."
    )
    posterior = Posterior(
        "sample",
        BY_HAND,
        shape,
        params,
        seed=fit.posterior.seed,
        sample_stats=stats,
        reason=_account(model),
        edited=edited,
        failed_checks=tuple(failed),
        convergence_warnings=(advice,) if failed else (),
    )
    for warning in posterior.convergence_warnings:
        warn(warning, ConvergenceWarning)
    if edited == "likelihood":
        warn(
            "Predict and score in PyMC. This model's likelihood is not that of the fit, so the "
            "copy can only describe the draws. If you meant to change only priors, check your "
            "columns, rows and distribution of the response."
        )
    if fit.calibration is not None:
        warn_of_lost_calibration("it was of the earlier draws")
    fit = replace(fit, posterior=posterior, calibration=None, correction=None)
    return without_rows(fit, EDITS[edited]) if edited else fit


def _flat(variable: Any) -> np.ndarray:
    values = variable.to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:]).copy()


@dataclass(frozen=True)
class _Sampled:
    """The user's `pm.Model`, and its posterior group."""

    model: Any
    draws: Any

    @property
    def count(self) -> int:
        return int(self.draws.sizes["chain"] * self.draws.sizes["draw"])

    @property
    def probes(self) -> np.ndarray:
        return np.unique(np.linspace(0, self.count - 1, _PROBES).astype(int))

    @cached_property
    def observed(self) -> dict[Any, np.ndarray]:
        return _observed_values(self.model)

    def is_random(self, graph: Any) -> bool:
        from pytensor.graph.traversal import ancestors

        return not set(self.model.free_RVs).isdisjoint(ancestors([graph], self.observed))

    def evaluate(
        self, graph: Any, which: np.ndarray, instead: Mapping[Any, np.ndarray] | None = None
    ) -> np.ndarray:
        """At some of the draws. `instead` gives some variables other values."""
        from pytensor.graph.traversal import ancestors

        given = {**self.observed, **(instead or {})}
        needed = set(ancestors([graph], [*self.model.free_RVs, *given]))
        free = [each for each in self.model.free_RVs if each in needed and each not in given]
        if missing := [each.name for each in free if each.name not in self.draws]:
            raise OptionError(
                f"The posterior has no draws of {listing(missing)}, so it is not from this model."
            )
        given = {each: value for each, value in given.items() if each in needed}
        function = interpreted([*free, *given], graph.copy())
        values = [_flat(self.draws[each.name]) for each in free]
        return np.array([function(*(v[at] for v in values), *given.values()) for at in which])

    def log_likelihood(self, variables: Sequence[Any], ours: Any) -> Any:
        """Of these observed variables, with each added potential that reads them or `eta`."""
        import pytensor.tensor as pt
        from pytensor.graph.traversal import ancestors

        from bayeslin.declare.data import log_density_of

        read = {*variables, *(self.model.rvs_to_values[each] for each in variables)}
        read |= {each for each in self.model.deterministics if each.name == "eta"}
        parts = [log_density_of(each) for each in variables] + [
            each
            for each in self.model.potentials
            if is_likelihood(each.name)
            or (each.name not in ours.named_vars and not read.isdisjoint(ancestors([each])))
        ]
        return sum((part.sum() for part in parts), pt.zeros(()))


def _observed_values(model: Any) -> dict[Any, np.ndarray]:
    values = interpreted([], [model.rvs_to_values[each] for each in model.observed_RVs])()
    return dict(zip(model.observed_RVs, values, strict=True))


def _reported(fit: Fit, ours: Any, theirs: _Sampled) -> Params:
    model, draws, params = fit.model, theirs.draws, {}
    for name, dims in model.dims.items():
        shape = tuple(len(model.coords[dim]) for dim in dims)
        variable = theirs.model.named_vars.get(name)
        if name in draws:
            has_our_dims = set(dims) == set(draws[name].dims[2:])
            params[name] = _flat(draws[name].transpose(..., *dims) if has_our_dims else draws[name])
        elif 0 in shape:
            params[name] = np.zeros((theirs.count, *shape))
        elif variable is not None and not theirs.is_random(variable):  # by pm.do or pm.observe
            fixed = theirs.evaluate(variable, np.zeros(1, dtype=int))
            params[name] = fixed.astype(float).repeat(theirs.count, axis=0)
        if name in params and params[name].shape[1:] != shape:
            raise OptionError(
                f"The draws of {name!r} have the shape {params[name].shape[1:]}, but this "
                f"model's have {shape}, along {listing(dims)}."
            )
    if missing := [name for name in model.dims if name in ours.named_vars and name not in params]:
        raise OptionError(
            f"The posterior has no variable {listing(missing)}. Give your model the names that "
            "to_pymc() uses, as free variables or with pm.Deterministic."
        )
    return complete(model, as_reported(model, params), fit.rows, stream(fit.posterior.seed))


def _require_its_response(fit: Fit, tree: Any, theirs: _Sampled) -> None:
    """The model's data may have been replaced since the tree was sampled."""
    if "observed_data" in tree.children and "y" in tree["observed_data"]:
        sampled, y = tree["observed_data"]["y"].to_numpy(), theirs.model.named_vars.get("y")
        held = theirs.observed.get(y, fit.rows.in_memory().response)
        if sampled.ndim == held.ndim and not np.array_equal(sampled, held):
            raise OptionError("These draws are for other data: their y is not the model's.")


def _require_its_predictors(theirs: _Sampled) -> None:
    """`pm.do` returns a new model, and the old one is easily passed in its place."""
    if "eta" not in theirs.draws:
        return
    for each in theirs.model.deterministics:
        if each.name in theirs.draws and (each.name == "mean" or each.name.endswith("eta")):
            stored = _flat(theirs.draws[each.name])[theirs.probes]
            found = theirs.evaluate(each, theirs.probes)
            slack = 1e-4 * np.abs(found[np.isfinite(found)]).max(initial=0)
            if stored.shape == found.shape and (np.abs(stored - found) > slack).any():
                raise OptionError(
                    f"These draws are from another model: their {each.name!r} is not what this "
                    "one gives. Pass the model that was sampled, such as the one that pm.do "
                    "returned, with the data that it had then."
                )


def _what_was_edited(fit: Fit, params: Params, ours: Any, theirs: _Sampled) -> str:
    """A key of `EDITS`, or "" if the likelihood is the fit's. It is judged at a few draws."""
    rows, named = fit.rows.in_memory(), theirs.model.named_vars
    which = theirs.probes
    expected = fit.model.log_likelihood(take_draws(params, which), rows) @ rows.frequencies

    def is_ours(found: np.ndarray) -> bool:
        """Up to a constant."""
        gap = np.ptp(found - expected) if np.ptp(expected) > 0 else np.abs(found - expected).max()
        return bool(gap < 1e-4 + 1e-9 * np.abs(expected).max())

    # To observe one of our parameters is only to change its prior.
    parameters = {*fit.model.dims, *(each.name for each in ours.free_RVs)}
    data = [each for each in theirs.observed if each.name not in parameters]
    try:
        if is_ours(theirs.evaluate(theirs.log_likelihood(data, ours), which)):
            return ""
    except NotImplementedError:
        return "likelihood"
    except OptionError:
        raise
    except _MISFITTING_SHAPES as error:
        raise OptionError(
            f"This model's likelihood cannot be evaluated at these draws ({error!s:.100}). If you "
            "replaced its data after sampling, put them back with pm.set_data."
        ) from error

    # Is it ours again, given our response and our values for whichever columns it infers?
    response = {named[v.name]: y for v, y in _observed_values(ours).items() if v.name in named}
    instead = dict(response)
    for each in ours.data_vars:
        # pm.do renames a replacement that is made from what it replaces.
        own = named.get(f"do_{each.name}", named.get(each.name))
        if own is not None and theirs.is_random(own):
            instead[own] = each.get_value()
    likelihood = theirs.log_likelihood([each for each in data if each in response], ours)
    with suppress(*_MISFITTING_SHAPES):
        if is_ours(theirs.evaluate(likelihood, which, instead)):
            return "rows"
    return "likelihood"


def _account(model: Any) -> str:
    from pymc.printing import str_for_dist

    named = set(model.named_vars.values())
    priors = "; ".join(str_for_dist(variable, named_vars=named) for variable in model.free_RVs)
    cut = "..." * (len(priors) > _LONGEST_ACCOUNT)
    return f"the draws were sampled by hand, with {priors[:_LONGEST_ACCOUNT]}{cut}"
