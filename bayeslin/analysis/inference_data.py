"""A fit as the xarray DataTree that ArviZ reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeslin.analysis.predictive_check import (
    expected_response,
    outcomes,
    probabilities,
    response_variance,
)
from bayeslin.analysis.prior import prior_fit
from bayeslin.analysis.scoring import by_units, densities, is_discrete
from bayeslin.analysis.subsample import (
    raw_predictors,
    repeated,
    row_labels,
    scored,
    unit_count,
    unit_labels,
)
from bayeslin.data.design import BOUNDS, Design
from bayeslin.declare.model import unreported_draws
from bayeslin.errors import Unsupported, listing, require_choice, warn
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.model import Model, log_sum_exp, shown_names
from bayeslin.posterior import Params
from bayeslin.prediction.blocks import by_blocks
from bayeslin.terms.absorbed import ABSORBED

if TYPE_CHECKING:
    import xarray as xr

type Groups = dict[str, xr.Dataset]

GROUPS = ("log_likelihood", "log_prior", "prior", "prior_predictive", "posterior_predictive")
_VARIABLES = ("mean", "log_likelihood_x")  # these join a group, and only if they are named
_MOST_PREDICTORS = 1000  # in constant_data, where each is a variable
_MOST_MADE_DRAWS = 2**25  # of absorbed effects, which then take 270 MB
_FRACTIONAL = "ArviZ cannot count fractional weights; loo() and diagnose() can"


def to_datatree(fit: Fit) -> xr.DataTree:
    """`posterior`, any `sample_stats`, and `observed_data` if the rows are in memory."""
    import xarray as xr

    posterior = fit.posterior
    groups = {"posterior": _parameters(fit.model, posterior.draws or fit.params, posterior.shape)}
    if posterior.sample_stats:
        groups["sample_stats"] = _draws(posterior.sample_stats, posterior.shape, {}, {})
    with suppress(Unsupported):
        rows = fit.rows.in_memory()
        index = row_labels(fit, np.arange(len(rows)))
        groups["observed_data"] = _observed(rows, index)
        if rows.weights is not None:
            groups["constant_data"] = _by_row({"weights": rows.weights}, index)
    return xr.DataTree.from_dict(groups)


def kept_datatree(fit: Fit) -> xr.DataTree:
    """The same tree each time. It sits beside the fit's cached properties, so is not pickled."""
    if "datatree" not in vars(fit):
        tree, shape = to_datatree(fit), fit.posterior.shape
        # PyMC would draw any free variable that the tree lacked from its prior.
        for name, draws in _presented(fit.model, fit.params, shape).items():
            tree["posterior"][name] = draws
        if ABSORBED in fit.params and fit.params[ABSORBED].size <= _MOST_MADE_DRAWS:
            effects = _parameters(fit.model, {ABSORBED: fit.params[ABSORBED]}, shape)
            tree["posterior"][ABSORBED] = effects[ABSORBED]
        vars(fit)["datatree"] = tree
    return vars(fit)["datatree"]


def extend(tree: xr.DataTree, fit: Fit, names: Sequence[str]) -> None:
    """Add all of these to the tree, or none. With no names, add each group that the fit has."""
    for name in names:
        require_choice("group", name, (*GROUPS, *_VARIABLES))
    additions, made, lacking = _Additions(fit), [], dict[str, list[str]]()
    for name in names or GROUPS:
        try:
            made += getattr(additions, name)().items()
        except Unsupported as why:
            if names:
                raise
            lacking.setdefault(str(why), []).append(name)
    for reason, groups in lacking.items():
        warn(f"Name the groups that you need. idata_ has no {listing(groups)}: {reason}.")
    for group, dataset in made:
        if group in ("posterior", "log_likelihood") and group in tree.children:
            dataset = tree[group].to_dataset().assign(dataset)
        tree[group] = dataset


def prior_datatree(prior: Fit) -> xr.DataTree:
    """From a fit that holds prior draws. Each row appears once, whatever its weight."""
    import xarray as xr

    rows = _Observations(prior, np.arange(len(prior.rows.in_memory())))
    groups = {"prior": _free_and_reported(prior), "prior_predictive": rows.simulated(prior)}
    return xr.DataTree.from_dict(groups | rows.data)


@dataclass(frozen=True)
class _Additions:
    """A method for each name that `extend` takes, which gives the groups to set."""

    fit: Fit

    @cached_property
    def _prior(self) -> Fit:
        return prior_fit(self.fit)

    @cached_property
    def _rows(self) -> _Observations:
        """ArviZ knows no weights, so each row is repeated."""
        self.fit.model.require_likelihood()
        counts = self.fit.rows.in_memory().frequencies
        _require_room(self.fit.posterior.size, counts.sum())
        if (counts % 1).any():
            raise Unsupported(_FRACTIONAL)
        return _Observations(self.fit, np.repeat(np.arange(len(counts)), counts.astype(np.int64)))

    def log_prior(self) -> Groups:
        fit = self.fit
        fit.posterior.require_our_priors()
        total = fit.model.log_prior(fit.params, fit.rows)
        return {"log_prior": _draws({"prior": total}, fit.posterior.shape, {}, {})}

    def prior(self) -> Groups:
        return {"prior": _free_and_reported(self._prior)}

    def prior_predictive(self) -> Groups:
        rows = self._rows
        return {"prior_predictive": rows.simulated(self._prior)} | self.prior() | rows.data

    def posterior_predictive(self) -> Groups:
        if self._rows.design.censored.any():
            warn(
                "Use plot('survival'), or for right-censored rows az.plot_ppc_censored. The "
                "posterior predictive draws are not censored, and the observed y holds a bound "
                "for each censored row, so the two should differ."
            )
        return {"posterior_predictive": self._rows.simulated(self.fit)} | self._rows.data

    def log_likelihood(self) -> Groups:
        """Given x even for a generative model, so that ArviZ compares like with like."""
        fit = self.fit
        if fit.model.encoding.recipe.conditional:
            return {"log_likelihood": _of_units(fit)}

        def of_y(rows: Design) -> np.ndarray:
            whole = fit.model.log_likelihood(fit.params, rows)
            return whole - self._of_x(rows) if fit.model.generative else whole

        return {"log_likelihood": self._rows.evaluated("y", of_y)} | self._rows.data

    def log_likelihood_x(self) -> Groups:
        """The rest of a generative model's likelihood, which power-scaling must count too."""
        if not self.fit.model.generative:
            raise Unsupported("only a generative model has a likelihood of x")
        groups = self.log_likelihood()
        groups["log_likelihood"].update(self._rows.evaluated("x", self._of_x))
        return groups

    def _of_x(self, rows: Design) -> np.ndarray:
        return log_sum_exp(self.fit.classifier.log_scores(self.fit.params, rows), axis=2)

    def mean(self) -> Groups:
        """Each row's expected response, and the rows' average variance around it."""
        fit, rows, classes = self.fit, self._rows, self.fit.model.encoding.classes
        if "mean" in fit.model.dims:
            raise Unsupported("the family has a parameter of that name")
        if classes is not None and len(classes) != 2:
            _require_room(fit.posterior.size, len(rows.design) * len(classes))
            means = rows.evaluated("mean", partial(probabilities, fit.model, fit.params))
            return {"posterior": means} | rows.data
        means = rows.evaluated("mean", partial(expected_response, fit, fit.params))
        variances = rows.evaluated("variance", partial(response_variance, fit, fit.params))
        means["residual_variance"] = variances["variance"].mean("row")
        return {"posterior": means} | rows.data


@dataclass(frozen=True)
class _Observations:
    """Training rows, in the groups that have a value for each."""

    fit: Fit
    positions: np.ndarray  # ascending, and each at least once

    @cached_property
    def design(self) -> Design:
        rows = self.fit.rows.in_memory()
        return rows if len(rows) == len(self.positions) else repeated(rows, self.positions)

    @cached_property
    def _index(self) -> pd.Index:
        if self.positions[-1] + 1 < len(self.positions):
            return pd.RangeIndex(len(self.positions), name="row")
        return row_labels(self.fit, self.positions)

    @cached_property
    def _is_discrete(self) -> bool:
        return not (self.design.response % 1).any() and is_discrete(self.fit, self.design)

    def _typed(self, y: np.ndarray) -> np.ndarray:
        """ArviZ tells counts by their type. A wide prior can give one that the type cannot hold."""
        return y.clip(max=2**62).astype(np.int64) if self._is_discrete else y

    @cached_property
    def data(self) -> Groups:
        rows, constants = self.design, self._predictors()
        if rows.weights is not None:
            constants["weights"] = rows.weights
        lower, upper = rows.bounds
        if rows.censored.any() and ((lower == upper) | np.isposinf(upper)).all():
            constants["y"] = (lower == upper).astype(np.int64)  # ArviZ's name for the status
        return {
            "observed_data": _observed(replace(rows, y=self._typed(rows.response)), self._index),
            "constant_data": _by_row(constants, self._index),
        }

    def _predictors(self) -> dict[str, np.ndarray]:
        """Numbers come first, since ArviZ's plots take the first for their x."""
        fit, encoding = self.fit, self.fit.model.encoding
        if len(encoding.variables) > _MOST_PREDICTORS:
            return {}
        try:
            table = raw_predictors(fit, self.design, self.positions)
        except Unsupported:
            return {}
        names = sorted(table, key=lambda name: encoding.variables[name].kind != "number")
        taken = "y", "weights", "row", "chain", "draw", "mean", *BOUNDS
        return {
            shown.replace("/", "÷"): table[name].to_numpy(
                str if encoding.variables[name].levels else float
            )
            for name, shown in zip(names, shown_names(names, taken), strict=True)
        }

    def simulated(self, source: Fit) -> xr.Dataset:
        """Responses under the draws of `source`, which may be the prior's."""
        posterior = source.posterior
        _require_room(posterior.size, len(self.positions))
        y = outcomes(source.model, source.params, self.design, posterior.seed)
        return _draws({"y": self._typed(y)}, posterior.shape, {"y": ("row",)}, {"row": self._index})

    def evaluated(self, name: str, function: Callable[[Design], np.ndarray]) -> xr.Dataset:
        """`function` gives (draws, rows), or (draws, rows, classes)."""
        rows, posterior = self.design, self.fit.posterior
        by_row = by_blocks(lambda at: function(rows[at]).swapaxes(0, 1), len(rows), posterior.size)
        coords = {"row": self._index, "class": self.fit.model.encoding.classes}
        dims = {name: tuple(coords)[: by_row.ndim - 1]}
        return _draws({name: by_row.swapaxes(0, 1)}, posterior.shape, dims, coords)


def _of_units(fit: Fit) -> xr.Dataset:
    """The log likelihood of each stratum or event, since ArviZ leaves out one value at a time."""
    rows, draws = scored(fit, fit.rows.in_memory()), fit.posterior.size
    _require_room(draws, unit_count(fit))
    if ((counts := rows.unit_weights) % 1).any():
        raise Unsupported(_FRACTIONAL)
    of_units, noun = densities(fit, fit.params, rows), rows.units.noun
    values = by_units(lambda at: of_units(at).T, rows, draws)
    values = values.repeat(counts.astype(int), axis=0).T
    labels = unit_labels(fit, np.arange(len(counts)))
    coords = {noun: labels if (counts == 1).all() else np.arange(values.shape[1])}
    return _draws({"y": values}, fit.posterior.shape, {"y": (noun,)}, coords)


def _require_room(draws: int, rows: float) -> None:
    require_memory(
        3 * draws * rows,
        f"{draws:,} draws for each of {rows:,.0f} observations",
        "Use loo(), diagnose() and plot(), which work in chunks.",
    )


def _free_and_reported(fit: Fit) -> xr.Dataset:
    draws = fit.model, fit.params, fit.posterior.shape
    return _parameters(*draws).assign(_presented(*draws))


def _parameters(model: Model, params: Params, shape: tuple[int, int]) -> xr.Dataset:
    # ArviZ cannot summarise or plot a variable with no elements.
    present = {name: params[name] for name in model.dims if name in params and params[name].size}
    return _draws(present, shape, model.dims, model.coords)


def _presented(model: Model, params: Params, shape: tuple[int, int]) -> dict[str, xr.DataArray]:
    """The free variables of `to_pymc()` that are not among the reported ones."""
    return {
        name: _draws({name: each.draws}, shape, {name: tuple(each.axes)}, each.axes)[name]
        for name, each in unreported_draws(model, params).items()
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
    return _by_row({"y": rows.response}, index).assign_coords(bounds)


def _by_row(columns: Mapping[str, np.ndarray], index: pd.Index) -> xr.Dataset:
    import xarray as xr

    return xr.Dataset(
        {name: ("row", each.copy()) for name, each in columns.items()}, {"row": index}
    )
