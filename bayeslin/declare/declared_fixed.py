"""A predictor's intercept and slopes as PyMC variables, in the form for NUTS and for readers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslin.declare import declaring
from bayeslin.model import Presented
from bayeslin.posterior import Params
from bayeslin.priors import is_hierarchical
from bayeslin.terms.fixed import Fixed
from bayeslin.terms.priors.base import ColumnPrior, Units
from bayeslin.terms.weak_slopes import JointNormal


def declare(fixed: Fixed, noise: Any) -> tuple[Any, Any, Any]:
    """eta at the columns' centre, the slopes, and the slopes' part of the first."""
    import pymc as pm

    units, scores = _units(fixed, noise), fixed.scores
    if not fixed.joint:
        coef = _slopes(fixed, lambda block, dims: block.declare_by_class(scores, dims, units))
    else:
        coef = _joint_slopes(fixed, fixed.joint)
    shift = pm.math.dot(coef, declaring.data(f"{fixed.coef}_centre", fixed.centre, (fixed.dim,)))
    if not fixed.first:
        return 0, coef, shift
    level = _intercept_block(fixed, _free_intercept(fixed)).declare_by_class(scores, (), units)
    if not fixed.prior_is_centred:
        return level + shift, coef, shift
    pm.Deterministic(fixed.intercept, level - shift, dims=scores.dims or None)
    return level, coef, shift


def free_draws(fixed: Fixed, params: Params) -> dict[str, np.ndarray]:
    """Draws of the free variables that `declare` makes."""
    values = fixed.scores.reported(fixed.as_priors_see(fixed.centred(params)))
    free = {b.name: values[..., fixed.first :][..., b.positions] for b in fixed.slope_blocks}
    if fixed.joint:
        slopes = params[fixed.coef] - fixed.joint.mean
        free = {f"{fixed.coef}_white": np.linalg.solve(fixed.joint.root, slopes.mT).mT}
    if fixed.first:
        free[_free_intercept(fixed)] = values[..., 0]
    if (basis := fixed.scores.basis) is None:
        return free
    return {f"{name}_free": np.einsum("ks,dk...->ds...", basis, v) for name, v in free.items()}


def present(fixed: Fixed, noise: Any) -> tuple[Any, Any, Any]:
    """The intercept where the columns are zero, the slopes, and their part of eta at the means."""
    from bayeslin.declare import noncentring, presenting

    units, scores = _units(fixed, noise), fixed.scores

    def of_block(block: ColumnPrior, dims: tuple[str, ...], **where: Any) -> Any:
        # A learnt scale needs no constraint, since only contrasts reach the likelihood.
        zero_sum = scores.basis is not None and not is_hierarchical(block.priors[0])
        where |= {"zero_sum_axis": -1 - len(dims)} if zero_sum else {}
        return block.declare(block.name, (*scores.dims, *dims), units, **where)

    if fixed.joint:
        coef = noncentring.joint_normal(
            fixed.coef,
            fixed.joint.mean,
            fixed.joint.root,
            fixed.dims[fixed.coef],
            zero_sum=scores.basis is not None,
        )
    elif not fixed.slope_blocks or _presents_blocks(fixed):
        coef = _slopes(fixed, of_block)
    else:
        priors = fixed.coefficient_priors[fixed.first :]
        coef = presenting.vector(fixed.coef, fixed.dims[fixed.coef], priors)
    shift: Any = coef.dot(fixed.centre) if fixed.centre.any() else 0
    if not fixed.first:
        return 0, coef, shift
    moved = shift - shift.mean() if scores.basis is not None and fixed.centre.any() else shift
    block = _intercept_block(fixed, fixed.intercept)
    return of_block(block, (), shift=-moved if fixed.prior_is_centred else 0), coef, shift


def presented_draws(
    fixed: Fixed, params: Params, coords: Mapping[str, Any]
) -> dict[str, Presented]:
    """Of the free variables of `present` that are only parts of the slopes."""
    if len(fixed.slope_blocks) < 2 or not _presents_blocks(fixed):
        return {}
    by_class = {dim: coords[dim] for dim in fixed.scores.dims}
    return {
        block.name: Presented(
            by_class | {f"{block.name}_term": _names_in(fixed, block)},
            params[fixed.coef][..., block.positions],
        )
        for block in fixed.slope_blocks
    }


def _presents_blocks(fixed: Fixed) -> bool:
    """A learnt scale or a sum to zero ties a block together, so it is a variable of its own."""
    return fixed.scores.basis is not None or any(map(is_hierarchical, fixed.coefficient_priors))


def _joint_slopes(fixed: Fixed, prior: JointNormal) -> Any:
    """Standard normal coefficients of orthonormal columns, taken back to the columns' own."""
    import pymc as pm

    name, basis, dims = fixed.coef, fixed.scores.basis, fixed.dims[fixed.coef]
    if basis is None:
        white = pm.Normal(f"{name}_white", dims=dims)
    else:
        white = pm.math.dot(basis, pm.Normal(f"{name}_white_free", dims=("score", fixed.dim)))
    mean = declaring.data(f"{name}_mu", prior.mean)
    root = declaring.data(f"{name}_root", prior.root)
    return pm.Deterministic(name, mean + pm.math.dot(white, root.T), dims=dims)


def _slopes(fixed: Fixed, of_block: Callable[[ColumnPrior, tuple[str, ...]], Any]) -> Any:
    """The variable `coef`, from a function that declares one block over some dims."""
    import pymc as pm
    import pytensor.tensor as pt

    blocks, scores = fixed.slope_blocks, fixed.scores
    if len(blocks) == 1:
        return of_block(blocks[0], (fixed.dim,))
    parts = [pt.zeros((len(scores.to_classes), 0) if scores.several else (0,))]
    for block in blocks:
        pm.modelcontext(None).add_coord(f"{block.name}_term", _names_in(fixed, block))
        parts.append(of_block(block, (f"{block.name}_term",)))
    order = np.argsort([position for block in blocks for position in block.positions])
    joined = pt.concatenate(parts, axis=-1)[..., order.astype(int)]
    return pm.Deterministic(fixed.coef, joined, dims=(*scores.dims, fixed.dim))


def _units(fixed: Fixed, noise: Any) -> Units:
    moments = fixed.moments
    return Units(moments.scale[:-1], fixed.scale.unit, noise, moments.count, fixed.shared)


def _free_intercept(fixed: Fixed) -> str:
    return f"{fixed.intercept}_centred" if fixed.prior_is_centred else fixed.intercept


def _intercept_block(fixed: Fixed, name: str) -> ColumnPrior:
    prior = fixed.coefficient_priors[0]
    return ColumnPrior.kind_of(prior)(name, [0], [prior])


def _names_in(fixed: Fixed, block: ColumnPrior) -> list[str]:
    return [fixed.columns.names[at] for at in block.positions]
