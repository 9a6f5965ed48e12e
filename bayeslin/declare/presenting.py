"""Arrays for `Model.present`: each is one free variable, however many priors its entries have.

PyMC takes only free variables from a trace, so anything else would be drawn from its prior.
This module imports PyMC, so import it where it is used.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform

from bayeslin.declare import declaring
from bayeslin.declare.noncentring import Standardise
from bayeslin.declare.prior_distributions import distribution_of
from bayeslin.priors import Prior, is_hierarchical


@dataclass(frozen=True)
class Piece:
    """The prior of some entries of an array."""

    distribution: Any  # a PyMC class, or anything that is called and has `dist` as they do
    arguments: Mapping[str, Any]
    where: Any = ...  # an index
    transform: Transform | None = None  # if not the distribution's own


def piece(name: str, prior: Prior, where: Any = ..., *, positive: bool = False) -> Piece:
    """Entries that each have this prior. Priors among its arguments join the model."""
    arguments = {
        argument: declaring.hyperparameter(name, argument, value)
        if isinstance(value, Prior)
        else value
        for argument, value in prior.parameters.items()
    }
    distribution = distribution_of(name, prior, positive=positive)
    return Piece(distribution, arguments, where, getattr(distribution, "transform", None))


def vector(
    name: str, dims: Sequence[str], priors: Sequence[Prior], *, positive: bool = False
) -> Any:
    """One variable, with a prior for each entry along its last axis."""
    groups = declaring.alike(priors, range(len(priors)))
    if len(groups) == 1 and not is_hierarchical(priors[0]):
        return declaring.variable(name, priors, positive=positive, dims=dims)
    pieces = []
    for at in groups:
        first = priors[at[0]]
        own = piece(f"{name}_{at[0]}", first, (..., at), positive=positive)
        if len(at) > 1:
            numbers = {
                key: np.array([priors[j].parameters[key] for j in at]) for key in own.arguments
            }
            own = replace(own, arguments=numbers)
        pieces.append(
            replace(own, transform=Standardise()) if own.distribution is pm.Normal else own
        )
    return array(name, dims, pieces)


def array(name: str, dims: Sequence[str], pieces: Sequence[Piece], rest: Any = 0.0) -> Any:
    """One variable, however many priors its entries have. Those with none are fixed at `rest`."""
    coords = pm.modelcontext(None).coords
    fixed = np.broadcast_to(np.asarray(rest, float), [len(coords[dim]) for dim in dims]).copy()
    pieces = [each for each in pieces if fixed[each.where].size]
    if not pieces:
        return pm.Deterministic(name, pt.as_tensor(fixed), dims=dims)
    if fixed[pieces[0].where].shape == fixed.shape:
        return pieces[0].distribution(name, **pieces[0].arguments, shape=fixed.shape, dims=dims)
    joined = _Joined(pieces, fixed)
    return pm.CustomDist(
        name,
        *joined.arguments,
        dist=joined.dist,
        logp=joined.logp,
        support_point=joined.support_point,
        ndim_supp=fixed.ndim,
        ndims_params=[argument.ndim for argument in joined.arguments],
        class_name="_or_".join(dict.fromkeys(each.distribution.__name__ for each in pieces)),
        default_transform=joined,
        dims=dims,
    )


class _Joined(Transform):
    """Pieces as one distribution, and its transform: theirs, flattened and laid end to end."""

    name = "joined"

    def __init__(self, pieces: Sequence[Piece], fixed: np.ndarray) -> None:
        self.pieces = pieces
        self.fixed = fixed
        self.arguments = [pt.as_tensor(v) for each in pieces for v in each.arguments.values()]

    def _variables(self, arguments: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        remaining = iter(arguments)
        for each in self.pieces:
            # Numbers stay numbers, which some distributions need to choose their transform.
            own = {
                name: given if hasattr(value, "owner") else value
                for (name, value), given in zip(each.arguments.items(), remaining, strict=False)
            }
            yield each.where, each.distribution.dist(**own, shape=self.fixed[each.where].shape)

    def _assembled(self, values: Iterator[tuple[Any, Any]]) -> Any:
        whole = pt.as_tensor(self.fixed)
        for where, value in values:
            whole = whole[where].set(value)
        return pt.specify_shape(whole, self.fixed.shape)

    def dist(self, *arguments: Any) -> Any:
        return self._assembled(self._variables(arguments))

    def support_point(self, variable: Any, size: Any, *arguments: Any) -> Any:
        return self._assembled((at, support_point(own)) for at, own in self._variables(arguments))

    def logp(self, value: Any, *arguments: Any) -> Any:
        return sum(pm.logp(own, value[at]).sum() for at, own in self._variables(arguments))

    def _transforms(self, inputs: Sequence[Any]) -> Iterator[tuple[Any, Any, Any]]:
        variables = self._variables(inputs[1:])  # the size comes first
        for each, (where, own) in zip(self.pieces, variables, strict=True):
            transform = each.transform or _default_transform(own.owner.op, own) or _Identity()
            yield where, transform, own.owner.inputs

    def _unpacked(self, value: Any, inputs: Sequence[Any]) -> Iterator[tuple[Any, Any, Any, Any]]:
        start = 0
        for where, transform, own in self._transforms(inputs):
            like = transform.forward(pt.as_tensor(self.fixed[where]), *own)
            yield where, transform, value[start : start + like.size].reshape(like.shape), own
            start += like.size

    def forward(self, value: Any, *inputs: Any) -> Any:
        parts = [t.forward(value[at], *own).ravel() for at, t, own in self._transforms(inputs)]
        return pt.concatenate(parts)

    def backward(self, value: Any, *inputs: Any) -> Any:
        parts = self._unpacked(value, inputs)
        return self._assembled((at, t.backward(part, *own)) for at, t, part, own in parts)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        parts = self._unpacked(value, inputs)
        return sum(t.log_jac_det(part, *own).sum() for _, t, part, own in parts)


class _Identity(Transform):
    def forward(self, value: Any, *inputs: Any) -> Any:
        return value

    backward = forward

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros(())
