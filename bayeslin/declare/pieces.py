"""One free variable for a whole array, however many priors its elements have.

PyMC takes only free variables from a trace, so an array that was a `pm.Deterministic` of several
could not be predicted from our draws.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import support_point
from pymc.logprob.transforms import Transform

from bayeslin.declare.data import number
from bayeslin.declare.transforms import Identity, spread_of

# The argument that shifts each of these. Their last two inputs are a location and a scale.
LOCATIONS = {pm.Normal: "mu", pm.StudentT: "mu", pm.Laplace: "mu", pm.Logistic: "mu"}
LOCATIONS |= {pm.Cauchy: "alpha"}


@dataclass
class Piece:
    """The prior of some elements of an array."""

    distribution: Any  # a PyMC class, or anything that is called and has `dist` as they do
    arguments: Mapping[str, Any]
    where: Any = ...  # an index
    transform: Transform | None = None  # if not the distribution's own

    def __post_init__(self) -> None:
        def graph(value: Any) -> Any:
            if not isinstance(value, np.ndarray | float):
                return value
            if np.size(value) and np.isinf(value).all():
                return np.ravel(value)[0].item()  # PyMC takes only a constant infinity as no bound
            return number(value)

        self.arguments = {name: graph(value) for name, value in self.arguments.items()}

    @property
    def is_ordered(self) -> bool:
        return self.transform is transforms.ordered


def joined(
    name: str, dims: Sequence[str], pieces: Sequence[Piece], rest: Any = 0.0, shift: Any = None
) -> Any:
    """Declare `name`. Elements in no piece are fixed at `rest`, and `shift` is added to all."""
    coords = pm.modelcontext(None).coords
    fixed = np.broadcast_to(np.asarray(rest, float), [len(coords[dim]) for dim in dims]).copy()
    pieces = [each for each in pieces if fixed[each.where].size]
    if not pieces:
        return pm.Deterministic(name, pt.as_tensor(fixed), dims=dims)

    only = pieces[0]
    is_whole = fixed[only.where].shape == fixed.shape and not only.is_ordered
    if is_whole and (shift is None or only.distribution in LOCATIONS):
        given = dict(only.arguments)
        if shift is not None:
            location = LOCATIONS[only.distribution]
            given[location] = given.get(location, 0) + shift
        if only.transform is not None:
            given["default_transform"] = only.transform
        return only.distribution(name, **given, shape=fixed.shape or None, dims=dims or None)

    whole = _Joined(pieces, fixed, shift)
    titles = ("Ordered" * each.is_ordered + each.distribution.__name__ for each in pieces)
    return pm.CustomDist(
        name,
        *whole.arguments,
        dist=whole.dist,
        logp=whole.logp,
        support_point=whole.support_point,
        ndim_supp=fixed.ndim,
        ndims_params=[argument.ndim for argument in whole.arguments],
        class_name="_or_".join(dict.fromkeys(titles)),
        default_transform=whole,
        dims=dims or None,
    )


class _Joined(Transform):
    """Pieces as one distribution, and its transform: theirs, flattened and laid end to end."""

    name = "joined"

    def __init__(self, pieces: Sequence[Piece], fixed: np.ndarray, shift: Any) -> None:
        self.pieces, self.fixed, self.is_shifted = pieces, fixed, shift is not None
        values = [shift, *(value for each in pieces for value in each.arguments.values())]
        self.arguments = [value for value in values if isinstance(value, pt.TensorVariable)]
        self.transforms = [each.transform or self._usual_transform(each) for each in pieces]

    def _usual_transform(self, piece: Piece) -> Transform:
        with pm.Model(model=None) as scratch:
            shape = self.fixed[piece.where].shape
            variable = piece.distribution("x", **piece.arguments, shape=shape)
        return scratch.rvs_to_transforms[variable] or Identity()

    def _shift(self, arguments: Sequence[Any]) -> Any:
        return arguments[0] if self.is_shifted else 0

    def _variables(self, arguments: Sequence[Any]) -> Iterator[tuple[Piece, Any]]:
        remaining = iter(arguments[self.is_shifted :])
        for each in self.pieces:
            own = {
                name: next(remaining) if isinstance(value, pt.TensorVariable) else value
                for name, value in each.arguments.items()
            }
            yield each, each.distribution.dist(**own, shape=self.fixed[each.where].shape)

    def _assembled(self, values: Sequence[Any], arguments: Sequence[Any]) -> Any:
        whole = pt.as_tensor(self.fixed)
        for each, value in zip(self.pieces, values, strict=True):
            whole = value if each.where is ... else whole[each.where].set(value)
        return pt.specify_shape(whole + self._shift(arguments), self.fixed.shape)

    def dist(self, *arguments: Any) -> Any:
        drawn = [pt.sort(v) if each.is_ordered else v for each, v in self._variables(arguments)]
        return self._assembled(drawn, arguments)

    def support_point(self, variable: Any, size: Any, *arguments: Any) -> Any:
        points = [
            support_point(own) + (np.arange(self.fixed.size) if each.is_ordered else 0)
            for each, own in self._variables(arguments)
        ]
        return self._assembled(points, arguments)

    def logp(self, value: Any, *arguments: Any) -> Any:
        value -= self._shift(arguments)
        return sum(
            pm.logp(own, value[each.where]).sum() for each, own in self._variables(arguments)
        )

    # A transform's inputs are the size, and then the arguments.

    def _parts(self, inputs: Sequence[Any]) -> Iterator[tuple[Any, Any, Any]]:
        for transform, (each, own) in zip(
            self.transforms, self._variables(inputs[1:]), strict=True
        ):
            yield each.where, transform, own.owner.inputs

    def _unpacked(self, value: Any, inputs: Sequence[Any]) -> Iterator[tuple[Any, Any, Any]]:
        start = 0
        for where, transform, own in self._parts(inputs):
            like = transform.forward(pt.as_tensor(self.fixed[where]), *own)
            part = value[start : (start := start + like.size)]
            yield transform, part.reshape(tuple(like.shape)), own

    def forward(self, value: Any, *inputs: Any) -> Any:
        value -= self._shift(inputs[1:])
        parts = [t.forward(value[at], *own).ravel() for at, t, own in self._parts(inputs)]
        return pt.concatenate(parts)

    def backward(self, value: Any, *inputs: Any) -> Any:
        parts = [t.backward(part, *own) for t, part, own in self._unpacked(value, inputs)]
        return self._assembled(parts, inputs[1:])

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return sum(
            t.log_jac_det(part, *own).sum() for t, part, own in self._unpacked(value, inputs)
        )

    def spread(self, value: Any, *inputs: Any) -> Any:
        parts = self._unpacked(value, inputs)
        return pt.concatenate([spread_of(t, part, *own).ravel() for t, part, own in parts])
