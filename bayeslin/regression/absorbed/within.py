"""What is left of the rows once the absorbed effects have taken their part."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from operator import add

import numpy as np
from scipy import sparse

from bayeslin.data.design import Block, Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Moments, Statistics
from bayeslin.errors import DataError, FormulaError, SeparationError, listing
from bayeslin.families.base import Family
from bayeslin.families.bernoulli import Bernoulli
from bayeslin.families.binomial import Binomial
from bayeslin.families.gaussian import Gaussian
from bayeslin.families.poisson import Poisson
from bayeslin.linalg.factors import Factors, FactorSystem, free_levels
from bayeslin.terms.absorbed import factor_statistics, fit_statistics

_ABSORBED_SHARE = 1e-8  # a column is absorbed if less than this share of its sd is left
_ROUNDING = 1e-13  # of a column's mean


def require_family(encoding: Encoding, family: Family) -> None:
    names = [block.label for block in encoding.absorbed]
    if any(each.name == "zero" for each in family.parameters(1.0)):
        raise FormulaError(
            "'|' absorbs fixed effects, which a family with a zero part does not take. For pscl's "
            "y ~ x | z, write 'y ~ x; zero ~ z'."
        )
    is_plain = isinstance(family, Poisson | Bernoulli | Binomial) and not family.parameters(1.0)
    if not (is_plain or isinstance(family, Gaussian)):
        raise FormulaError(
            "'|' absorbs fixed effects, which needs an uncensored normal, Poisson, binary or "
            f"binomial response, and not {family.title.lower()}. Write C({names[0]}) or "
            f"(1 | {names[0]}) instead. For betareg's y ~ x | z, write 'y ~ x; dispersion ~ z'."
        )
    if further := [block.parameter for block in encoding.blocks if block.parameter]:
        raise FormulaError(
            f"Absorbed effects take no formula for {further[0]!r}, since they fit small levels "
            "too closely to show their spread. Use errors='robust' for unequal spread."
        )


def level_codes(encoding: Encoding, rows: Design) -> list[np.ndarray]:
    pairs = zip(encoding.blocks, rows.blocks, strict=True)
    return [b.codes for schema, b in pairs if schema.kind == "absorbed" and b.codes is not None]


def informative_rows(encoding: Encoding, family: Family, rows: Design) -> np.ndarray:
    """False where infinite effects fit perfectly, as in a level of only zeros.

    Leaving those rows out can leave others so too.
    """
    escape, keep = family.escape(rows.response, rows.extras), np.ones(len(rows), dtype=bool)
    factors, count = level_codes(encoding, rows), len(rows) + 1 if escape.any() else 0
    while count > (count := int(keep.sum())) > 0:
        for codes in factors:
            keep &= (np.abs(np.bincount(codes, escape * keep)) < np.bincount(codes, keep))[codes]
        for first, second in combinations(factors, 2) if keep.any() else ():
            keep[keep] = _are_held(first[keep], second[keep], escape[keep])
    return keep


def _are_held(first: np.ndarray, second: np.ndarray, escape: np.ndarray) -> np.ndarray:
    """Which rows two factors' effects cannot move without fitting some row worse.

    Each row bounds one level's change by minus the other's, and a cycle of bounds holds them all.
    """
    from scipy.sparse.csgraph import connected_components

    second, up, down = second + first.max() + 1, escape >= 0, escape <= 0
    bounds = np.r_[first[up], second[down]], np.r_[second[up], first[down]]
    graph = sparse.csr_array((np.ones(len(bounds[0])), bounds), (second.max() + 1,) * 2)
    cycles = connected_components(graph, connection="strong")[1]
    return cycles[first] == cycles[second]


def absorb(
    statistics: Statistics,
    encoding: Encoding,
    rows: Design,
    working: np.ndarray,
    weights: np.ndarray | None,
) -> Statistics:
    """The moments become those of the columns and the `working` response less the effects' fit."""
    codes, sizes = level_codes(encoding, rows), [len(each.levels) for each in encoding.absorbed]
    factors = Factors(codes, free_levels(codes, sizes))
    system = FactorSystem(factors, np.ones(len(rows)) if weights is None else weights)
    columns, whole = [*rows.X.T, working], statistics["moments"]
    fits, left = np.empty((len(columns), factors.rank)), np.empty((len(columns), len(rows)))
    for at, column in enumerate(columns):
        fits[at] = system.fit(column)
        np.subtract(column, factors.apply(fits[at]), out=left[at])
    moments = Design(left.T, weights=weights).reduce(lambda b: Moments.of(b.X, b.weights), add, 4)
    root, zeros = moments.root * (moments.sd > _rounding(whole, 1e-11)), np.zeros(len(columns))
    return {
        **statistics,
        "moments": Moments(moments.count, zeros, zeros, root),
        "unabsorbed_moments": whole,
        **factor_statistics(factors),
        **fit_statistics(system.weights, fits),
    }


def _rounding(whole: Moments, share: float) -> np.ndarray:
    return share * whole.sd + _ROUNDING * np.abs(whole.mean)


def redundant_columns(statistics: Statistics) -> np.ndarray:
    """Which columns the effects make redundant, alone or beside earlier columns.

    Columns that depend on each other in any case are left for the usual checks.
    """
    within, whole = statistics["moments"], statistics["unabsorbed_moments"]
    least = _rounding(whole, _ABSORBED_SHARE)[:-1] * np.sqrt(whole.count)
    alone = np.linalg.norm(within.root[:, :-1], axis=0) <= least
    if len(least) >= len(within.root):  # too few rows to tell
        return alone
    return alone | (_redundant(within.root, least) & ~_redundant(whole.root, least))


def _redundant(root: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Which columns the earlier ones fit to within `least`."""
    if (np.abs(np.diag(root))[: len(least)] > least).all():
        return np.zeros(len(least), dtype=bool)
    left, found = root[:, : len(least)].copy(), np.zeros(len(least), dtype=bool)
    for at in range(len(least)):
        found[at] = (size := np.linalg.norm(column := left[:, at])) <= least[at]
        if not found[at]:
            left[:, at + 1 :] -= np.outer(column, column @ left[:, at + 1 :]) / size**2
    return found


def require_every_level(encoding: Encoding, family: Family, rows: Design) -> None:
    """Only part of the training rows, as in cross-validation, can fail this."""
    keep = informative_rows(encoding, family, rows)
    for schema, own in zip(encoding.absorbed, level_codes(encoding, rows), strict=True):
        counts = np.bincount(own if keep.all() else own[keep], minlength=len(schema.levels))
        if not counts.all():
            levels = listing((schema.levels[at] for at in np.flatnonzero(counts == 0)), 3)
            raise DataError(
                f"They cannot determine the absorbed effect of {schema.label!r} at {levels}, which "
                "has no rows left, or none that differ. A group term, as in (1 | g), can predict "
                "such a level."
            )
    if not keep.all():
        raise SeparationError("The absorbed effects predict some of them perfectly.")


def without_levels(encoding: Encoding, rows: Design) -> Design:
    """For rows whose offset has taken the effects' place."""
    pairs = zip(encoding.blocks, rows.blocks, strict=True)
    blocks = (Block(b.values) if schema.kind == "absorbed" else b for schema, b in pairs)
    return replace(rows, blocks=tuple(blocks))
