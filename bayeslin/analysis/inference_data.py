"""A fit as the xarray DataTree that ArviZ reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeslin.analysis.predictive_check import outcomes
from bayeslin.analysis.subsample import repeated, row_labels
from bayeslin.data.design import BOUNDS, Block, Design
from bayeslin.declare.model import declare, presented_draws
from bayeslin.engines.targets import complete
from bayeslin.errors import OptionError, Unsupported, listing, require_choice, warn
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.model import Model, log_sum_exp
from bayeslin.posterior import Params
from bayeslin.prediction.blocks import by_blocks
from bayeslin.priors import interpreter, is_flat
from bayeslin.streams import stream

if TYPE_CHECKING:
    import xarray as xr

GROUPS = ("log_likelihood", "log_prior", "prior", "prior_predictive", "posterior_predictive")
_BY_ROW = {"log_likelihood", "prior_predictive", "posterior_predictive"}
_PRIOR_SHAPE = (1, 1000)


def to_datatree(fit: Fit) -> xr.DataTree:
    """`posterior`, any `sample_stats`, and `observed_data` if the rows are in memory."""
    import xarray as xr

    posterior = fit.posterior
    groups = {"posterior": _parameters(fit.model, fit.params, posterior.shape)}
    if posterior.sample_stats:
        groups["sample_stats"] = _draws(posterior.sample_stats, posterior.shape, {}, {})
    with suppress(Unsupported):
        rows = fit.rows.in_memory()
        index = row_labels(fit, len(rows))
        groups["observed_data"] = _observed(rows, index)
        if rows.weights is not None:
            groups["constant_data"] = _by_row("weights", rows.weights, index)
    return xr.DataTree.from_dict(groups)


def kept_datatree(fit: Fit) -> xr.DataTree:
    """The same tree each time. It sits beside the fit's cached properties, so is not pickled."""
    if "datatree" not in vars(fit):
        tree, shape = to_datatree(fit), fit.posterior.shape
        # PyMC would draw any free variable that the tree lacked from its prior.
        for name, draws in _presented(fit.model, fit.params, shape).items():
            tree["posterior"][name] = draws
        vars(fit)["datatree"] = tree
    return vars(fit)["datatree"]


def extend(tree: xr.DataTree, fit: Fit, groups: Sequence[str]) -> None:
    """Add all of these groups to the tree, or none."""
    if not groups:
        raise OptionError(f"Name at least one group: {listing(GROUPS)}.")
    for group in groups:
        require_choice("group", group, GROUPS)
    model, shape, seed = fit.model, fit.posterior.shape, fit.posterior.seed
    if not model.probabilistic and _BY_ROW & set(groups):
        raise Unsupported(f"{model.title} has no likelihood")
    if {"log_prior", "prior", "prior_predictive"} & set(groups):
        fit.posterior.require_our_priors()
    made = {}
    if "log_prior" in groups:
        made["log_prior"] = _draws({"prior": model.log_prior(fit.params, fit.rows)}, shape, {}, {})
    if {"prior", "prior_predictive"} & set(groups):
        prior = prior_draws(model, _PRIOR_SHAPE[1], seed)
        made["prior"] = _parameters(model, prior, _PRIOR_SHAPE)
        made["prior"].update(_presented(model, prior, _PRIOR_SHAPE))
    if _BY_ROW & set(groups):
        rows, index = _observations(fit)
        made["observed_data"] = _observed(rows, index)

        def of_rows(values: np.ndarray, shape: tuple[int, int]) -> xr.Dataset:
            return _draws({"y": values}, shape, {"y": ("row",)}, {"row": index})

        if "log_likelihood" in groups:
            values = by_blocks(
                lambda span: _log_likelihood_of_y(fit, rows[span]).T,
                len(rows),
                fit.posterior.size,
            )
            made["log_likelihood"] = of_rows(values.T, shape)
        if "posterior_predictive" in groups and rows.censored.any():
            warn(
                "The posterior predictive draws are not censored, and the observed y holds a bound "
                "for each censored row, so the two should differ. Use plot('survival')."
            )
        if "posterior_predictive" in groups:
            made["posterior_predictive"] = of_rows(outcomes(model, fit.params, rows, seed), shape)
        if "prior_predictive" in groups:
            made["prior_predictive"] = of_rows(outcomes(model, prior, rows, seed), _PRIOR_SHAPE)
        if "constant_data" in tree.children:  # the weights have become repeated rows
            del tree["constant_data"]
    for name, dataset in made.items():
        tree[name] = dataset


def prior_draws(model: Model, count: int, seed: int) -> Params:
    """The reported parameters, drawn forwards through the PyMC declaration."""
    import pymc as pm

    improper = [
        label
        for label, prior in model.priors.items()
        if is_flat(prior) or prior.distribution == "Reciprocal"
    ]
    if improper or model.prior in ("flat", "jeffreys"):
        which = f" on {listing(improper)}" if improper else ""
        raise Unsupported(f"the prior{which} is improper, so it has no draws; use prior='weak'")
    row = _blank_row(model)
    declared = declare(model, row)
    if declared.potentials:
        raise Unsupported(
            f"the prior has the terms {listing(each.name for each in declared.potentials)}, which "
            "PyMC can weigh but not draw from; use normal priors or prior='weak'"
        )
    names = [name for name in model.dims if name in declared.named_vars]
    with np.errstate(all="ignore"):
        draws = pm.draw(
            [declared[name] for name in names], count, random_seed=seed, mode=interpreter()
        )
    return complete(model, dict(zip(names, draws, strict=True)), row, stream(seed))


def _blank_row(model: Model) -> Design:
    """Enough to declare the model, whose priors do not depend on the rows given."""
    encoding = model.encoding
    blocks = tuple(
        Block(np.ones((1, len(block.effects))), np.zeros(1, int) if block.levels else None)
        for block in encoding.blocks
    )
    X, extras = np.zeros((1, len(encoding.columns))), dict.fromkeys(encoding.extras, np.ones(1))
    return Design(X, np.zeros(1, int), extras=extras, blocks=blocks)


def _log_likelihood_of_y(fit: Fit, rows: Design) -> np.ndarray:
    """Given x even for a generative model, so that ArviZ compares like with like."""
    if not fit.model.generative:
        return fit.model.log_likelihood(fit.params, rows)
    scores = fit.classifier.log_scores(fit.params, rows)
    return scores[:, np.arange(len(rows)), rows.response] - log_sum_exp(scores, axis=2)


def _observations(fit: Fit) -> tuple[Design, pd.Index]:
    """ArviZ knows no weights, so each row is repeated."""
    rows = fit.rows.in_memory()
    count = rows.frequencies.sum()
    require_memory(
        3 * count * fit.posterior.size,
        f"{fit.posterior.size:,} draws for each of {count:,.0f} observations",
        "Use loo() and diagnose(), which work in chunks.",
    )
    if rows.weights is None:
        return rows, row_labels(fit, len(rows))
    if (rows.weights % 1).any():
        raise Unsupported("ArviZ cannot count fractional weights; loo() and diagnose() can")
    return repeated(rows, rows.weights.astype(np.int64)), pd.RangeIndex(int(count), name="row")


def _parameters(model: Model, params: Params, shape: tuple[int, int]) -> xr.Dataset:
    # ArviZ cannot summarise or plot a variable with no elements.
    present = {name: params[name] for name in model.dims if params[name].size}
    return _draws(present, shape, model.dims, model.coords)


def _presented(model: Model, params: Params, shape: tuple[int, int]) -> dict[str, xr.DataArray]:
    """The free variables of `to_pymc()` that are not among the reported ones."""
    return {
        name: _draws({name: each.draws}, shape, {name: tuple(each.axes)}, each.axes)[name]
        for name, each in presented_draws(model, params).items()
    }


def _draws(
    values: Params,
    shape: tuple[int, int],
    dims: Mapping[str, tuple[str, ...]],
    coords: Mapping[str, Any],
) -> xr.Dataset:
    import xarray as xr

    # Copies, so that editing the tree leaves the fit as it was.
    variables = {
        name: (("chain", "draw", *dims.get(name, ())), each.reshape(shape + each.shape[1:]).copy())
        for name, each in values.items()
    }
    used = {dim: coords[dim] for name in values for dim in dims.get(name, ())}
    axes = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    return xr.Dataset(variables, axes | used, {"inference_library": "bayeslin"})


def _observed(rows: Design, index: pd.Index) -> xr.Dataset:
    """With the bounds of a response that can be censored."""
    bounds = {name: ("row", rows.extras[name].copy()) for name in BOUNDS if name in rows.extras}
    return _by_row("y", rows.response, index).assign_coords(bounds)


def _by_row(name: str, values: np.ndarray, index: pd.Index) -> xr.Dataset:
    import xarray as xr

    return xr.Dataset({name: ("row", values.copy())}, {"row": index})
