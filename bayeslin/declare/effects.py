"""The effects of groups, smooths and other terms: normal, given sds and correlations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.sparse.linalg import spsolve_triangular

from bayeslin.data.design import Design
from bayeslin.declare.data import by_row, data_name, number
from bayeslin.declare.distributions import LKJPairs
from bayeslin.declare.pieces import Piece, joined
from bayeslin.declare.priors import piece_of
from bayeslin.declare.transforms import (
    PartialCorrelations,
    Standardise,
    SumToZero,
    Vectors,
    Whiten,
    correlation_root,
)
from bayeslin.errors import Unsupported
from bayeslin.linalg.links import sparse_root
from bayeslin.priors import alike, range_of
from bayeslin.terms.base import Term
from bayeslin.terms.effects import WHITENED, Effects
from bayeslin.terms.priors.base import ScaledNormal
from bayeslin.terms.priors.correlated import Correlated
from bayeslin.terms.priors.whitened import Whitened


def declare(effects: Effects) -> dict[str, Any]:
    """Each stem's variables, such as `group_sd` and `group_effects`. Returns them all."""
    found: dict[str, Any] = {}
    for stem in dict.fromkeys(term.stem for term in effects.terms):
        terms, name = [term for term in effects.terms if term.stem == stem], f"{stem}_effects"
        ending = WHITENED * any(term.prior.basis is not None for term in terms)
        scales = {f"{stem}_sd": _sds(f"{stem}_sd{ending}", effects.dims[f"{stem}_sd"], terms)}
        if (pairs := f"{stem}_correlation") in effects.dims:
            scales[pairs] = _correlations(pairs + ending, effects.dims[pairs], terms)
        shares = [effects.share(term, scales) for term in terms]
        roots = [_root(term, own) for term, own in zip(terms, shares, strict=True)]
        if ending:
            reported = [*map(_as_reported, terms, shares, roots)]
            for role in ("sd", "correlation"):
                values = pt.concatenate([each[role] for each in reported if role in each])
                pm.Deterministic(f"{stem}_{role}", values, dims=effects.dims[f"{stem}_{role}"])
        found |= scales
        if not terms[0].is_noise:  # which has a stem to itself
            found[name] = _effects_variable(name, effects.dims[name], terms, roots, shares)
    return found


def _sds(name: str, dims: Sequence[str], terms: Sequence[Term]) -> Any:
    priors = [prior for term in terms for prior in term.prior.sd_priors]
    groups = alike(priors, range(len(priors)))
    names = [name] if len(groups) == 1 else [f"{name}_{at[0]}" for at in groups]
    pieces = [
        piece_of(own, [priors[j] for j in at], at, "positive")
        for own, at in zip(names, groups, strict=True)
    ]
    return joined(name, dims, pieces)


def _correlations(name: str, dims: Sequence[str], terms: Sequence[Term]) -> Any:
    pieces, stop = [], 0
    for term in terms:
        prior, count = term.prior, len(term.prior.pair_names)
        where = slice(stop, stop := stop + count)
        if isinstance(prior, Correlated) and count:
            eta = np.full(count, prior.eta)
            pieces.append(Piece(LKJPairs, {"eta": eta}, where, PartialCorrelations(term.size)))
        elif count:  # between levels
            priors = [prior.priors[label] for label in prior.pair_labels]
            support = "real" if -1 <= range_of(priors[0])[0] < 0 else "unit"
            pieces.append(piece_of(f"{name}_{where.start}", priors, where, support))
    return joined(name, dims, pieces)


def _root(term: Term, scales: Mapping[str, Any]) -> Any:
    """Of the covariance of one level's effects: lower triangular, or a vector of sds."""
    sd = pt.specify_shape(scales["sd"], len(term.prior.sd_priors))
    if not isinstance(term.prior, Correlated) and type(term.prior).root is not ScaledNormal.root:
        raise Unsupported(f"the prior of {term.title!r} overrides root, and not effect_sds")
    if not (isinstance(term.prior, Correlated) and term.prior.pairs):
        return pt.specify_shape(term.prior.effect_sds(sd), term.size)
    root = sd[:, None] * correlation_root(scales["correlation"], term.size)
    if isinstance(prior := term.prior, Whitened) and prior.has_axes:
        # The prior is on the sds along the principal axes, so this moves it there.
        name = f"{term.name}_principal_sd"
        of_sd = piece_of(name, prior.sd_priors[:1], support="positive")
        each = of_sd.distribution.dist(**of_sd.arguments)
        principal = pt.linalg.svd(root[: prior.axes], full_matrices=False, compute_uv=False)
        moved = prior.on_axes(sd, principal, lambda x: pm.logp(each, x), pt.log)
        pm.Potential(name, sum(moved))
    return root


def _as_reported(term: Term, scales: Mapping[str, Any], root: Any) -> Mapping[str, Any]:
    """The sds and correlations of the term's own columns, from those of the whitened ones."""
    if term.prior.basis is None:
        return scales
    root, (i, j) = number(term.prior.basis) @ root, np.tril_indices(term.size, -1)
    sd = pt.sqrt((root**2).sum(axis=1))
    return {"sd": sd, "correlation": (root[i] * root[j]).sum(axis=1) / (sd[i] * sd[j])}


def _effects_variable(
    name: str,
    dims: Sequence[str],
    terms: Sequence[Term],
    roots: Sequence[Any],
    scales: Sequence[Any],
) -> Any:
    """The terms' effects end to end, level after level."""
    scores = terms[0].scores
    links = [term.links(own) for term, own in zip(terms, scales, strict=True) if term.is_linked]
    if not links and all(root.ndim == 1 for root in roots):
        sd = pt.concatenate([pt.tile(r, t.levels) for t, r in zip(terms, roots, strict=True)])
        transform = SumToZero.over(scores, Standardise())
        return pm.Normal(name, 0, sd, dims=dims, default_transform=transform)

    # One pm.MvNormal for each term would give the effects other names than they have in `idata_`.
    shape = tuple(len(pm.modelcontext(None).coords[dim]) for dim in dims)
    white = Whiten([Vectors(term.levels, term.size, term.prior.basis) for term in terms], shape)
    white.is_white = not links  # it takes out only what is within a level

    members = [pt.as_tensor(each.members()) for each in links]
    coefficients = [pt.stack(each.coefficients()) for each in links]

    def by_term(value: Any, given: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Each linked term's part as (levels, classes, size), and its links."""
        stop = 0
        for term, *own in zip(terms, members, given[len(roots) :], strict=True):
            part = value[..., stop : (stop := stop + term.levels * term.size)]
            yield part.reshape((-1, term.levels, term.size)).swapaxes(0, 1), *own

    def logp(value: Any, *given: Any) -> Any:
        innovations = white.forward(value, None, *given)
        total = -white.log_jac_det(value, None, *given)
        if not links:
            return total + pm.logp(pm.Normal.dist(), innovations).sum()
        for part, places, factors in by_term(innovations, given):
            innovations = (factors[..., None, None] * part[places]).sum(axis=0)
            # Classes' effects sum to zero, which leaves one vector for each score.
            total += scores.count * part.shape[2] * pt.log(factors[0]).sum()
            total += pm.logp(pm.Normal.dist(), innovations).sum()
        return total

    def dist(*given: Any) -> Any:
        values = pm.Normal.dist(shape=shape)
        if links:
            parts = (_follow_links(*each).swapaxes(0, 1) for each in by_term(values, given[:-1]))
            values = pt.concatenate([part.reshape((*shape[:-1], -1)) for part in parts], axis=-1)
        return white.backward(values, None, *given)

    return pm.CustomDist(
        name,
        *roots,
        *coefficients,
        dist=dist,
        logp=logp,
        support_point=lambda *_: pt.zeros(shape),
        ndim_supp=len(shape),
        ndims_params=[each.ndim for each in (*roots, *coefficients)],
        class_name="MvNormal",
        default_transform=SumToZero.over(scores, white),
        dims=dims,
    )


@pytensor.wrap_py([pt.dtensor3, pt.lmatrix, pt.dmatrix], [pt.dtensor3])
def _follow_links(innovations: np.ndarray, members: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each level's value in turn. PyTensor has no sparse triangular solve."""
    flat = innovations.reshape(len(innovations), -1)
    return spsolve_triangular(sparse_root(members, factors), flat).reshape(innovations.shape)


def given_earlier_rows(
    effects: Effects, term: Term, drawn: Mapping[str, Any], residual: Any, rows: Design
) -> tuple[Any, Any]:
    """The mean and sd of each row's noise. The residuals are the term's effects."""
    order, links = term.noise_links(rows)
    found, name = links(effects.share(term, drawn)), f"{term.stem}_effects"
    residual = residual * (roots := np.sqrt(rows.precisions))
    placed = pt.zeros(term.levels * term.size)[term.effect_places(rows)].set(residual)
    pm.Deterministic(name, placed, dims=effects.dims[name])
    (own, *others), parents = found.coefficients(), order[found.members()[1:]]
    mean = -sum(each * residual[at] for each, at in zip(others, parents, strict=True)) / own
    return mean[np.argsort(order)] / roots, 1 / own[np.argsort(order)]


def part_of_eta(term: Term, effects: Any, rows: Design) -> Any:
    name, block, columns = data_name(term.prefix + term.title), term.block(rows), np.ones(1)
    pm.modelcontext(None).add_coord(f"{name} effect", term.schema.effects)
    if term.schema.effects != ("Intercept",):
        columns = by_row(f"{name} columns", block.values, f"{name} effect")
    if block.codes is None:
        return pm.math.dot(columns, effects.T)
    by_level = effects.reshape((*tuple(effects.shape)[:-1], term.levels, term.size))
    return (by_level[..., by_row(f"{name} index", block.codes), :] * columns).sum(axis=-1).T
