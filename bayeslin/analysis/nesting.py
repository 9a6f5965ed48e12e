"""Whether one regression is another under restrictions, and what those are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress, product

import numpy as np
import scipy
from scipy import sparse

from bayeslin.analysis.comparison import require_comparable
from bayeslin.data.design import STRATA, Block, Design
from bayeslin.data.moments import Moments
from bayeslin.data.units import Strata
from bayeslin.errors import DataError, OptionError, listing
from bayeslin.families.censored import uncensored
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.regression.record import Regression
from bayeslin.streams import stream
from bayeslin.terms.base import Term
from bayeslin.terms.fixed import Fixed

_OUTSIDE = 1e-8  # the share of a column's length that rounding may leave outside a span
_PROBED_UNITS = 500
# Where a family may become a simpler one: inside a parameter's range, and then at its edges.
_INSIDE = {"positive": [1.0], "real": [0.0], "unit": []}
_EDGES = {"positive": [1e-8, 1e-14, 1e8, 1e14], "real": [], "unit": [1e-8, 1e-300]}


class _NotNested(Exception):
    """It says why."""


@dataclass(frozen=True)
class Nesting:
    """The small model is the large one where contrasts @ coefficients = values, and more besides
    if the contrasts are fewer than the parameters that the large one adds."""

    contrasts: np.ndarray
    values: np.ndarray
    edges: int  # how many of the added parameters are then at the edge of their range


def nesting(fits: dict[str, Fit]) -> Nesting:
    """Of two fits by name, the smaller first."""
    (small_name, small), (large_name, large) = fits.items()
    try:
        if small.model.parameter_count == large.model.parameter_count:
            raise _NotNested("they have the same number of parameters")
        if all(isinstance(f.rows, Design) and not sparse.issparse(f.rows.X) for f in fits.values()):
            _require_same_rows(fits)
            return _by_rows(small, large)
        _require_same_statistics(fits)
        return _by_names(small.regression, large.regression)
    except _NotNested as why:
        raise OptionError(
            f"{small_name!r} cannot be tested within {large_name!r}: {why}. For fits that are not "
            "nested, use aic_ or bl.compare."
        ) from None


def _require_same_rows(fits: dict[str, Fit]) -> None:
    rows = {name: fit.rows.in_memory() for name, fit in fits.items()}
    indexes = {name: fit.index for name, fit in fits.items()}
    require_comparable(fits, rows, indexes, {name: fit.model.count for name, fit in fits.items()})
    ours, theirs = (each.extras for each in rows.values())
    for name in sorted((ours.keys() | theirs.keys()) - {STRATA}):
        if not np.array_equal(ours.get(name, ()), theirs.get(name, ())):
            raise DataError(f"{listing(fits)} differ in the rows' {name!r}. Give both the same.")


def _by_rows(small: Fit, large: Fit) -> Nesting:
    ours, theirs = small.regression, large.regression
    our_rows, their_rows = small.rows.in_memory(), large.rows.in_memory()
    edges = _family_edges(small, large) + _term_edges(small, large)
    our_fixed = {fixed.scale.parameter: fixed for fixed in ours.fixed}
    for parameter in our_fixed.keys() - {fixed.scale.parameter for fixed in theirs.fixed}:
        raise _NotNested(f"only the smaller has a formula for {parameter!r}")
    contrasts, values, ones = [], [], np.ones((len(our_rows), 1))
    for fixed in theirs.fixed:
        own, is_main = our_fixed.get(fixed.scale.parameter), fixed is theirs.main
        names = [f"{fixed.scale.prefix}Intercept"] if own is None else own.names
        others = _other_parts(ours, our_rows, their_rows) if is_main else {"the offset": 0 * ones}
        inner = np.hstack([ones if own is None else _dense(own, our_rows), *others.values()])
        outer, sizes = _dense(fixed, their_rows), np.linalg.norm(inner, axis=0)
        if is_main:
            inner, outer = (_identified(theirs, their_rows, each) for each in (inner, outer))
        axes, root = np.linalg.qr(outer)
        if (outside := _outside(inner, axes, sizes)).any():
            shown = [*(repr(name) for name in names), *others]
            raise _NotNested(f"the larger cannot express {next(compress(shown, outside))}")
        spanned = axes.T @ inner
        normals = np.linalg.qr(spanned[:, : len(names)], mode="complete").Q[:, len(names) :].T
        centring = np.eye(fixed.width)
        centring[: fixed.first, fixed.first :] = fixed.centre
        contrasts += [normals @ root @ centring] * fixed.scores.count
        values += [normals @ spanned[:, len(names)]] * fixed.scores.count
    return Nesting(scipy.linalg.block_diag(*contrasts), np.concatenate(values), edges)


def _other_parts(small: Regression, ours: Design, theirs: Design) -> dict[str, np.ndarray]:
    """Columns for what else the small model puts in eta. Random effects stand for any."""
    offsets = [
        np.zeros(len(ours)) if rows.offset is None else rows.offset for rows in (ours, theirs)
    ]
    parts = {"the difference between their offsets": np.subtract(*offsets)[:, None]}
    if (absorbed := small.absorbed) is not None:
        effects = stream(0).standard_normal((1, absorbed.rank))
        parts["the smaller's absorbed effects"] = absorbed.summed(effects, absorbed.codes(ours)).T
    return parts


def _dense(fixed: Fixed, rows: Design) -> np.ndarray:
    require_memory(4 * len(rows) * fixed.width, "Comparing these fits' columns", "Use anova().")
    return fixed.matrix(rows).dense()


def _identified(model: Regression, rows: Design, columns: np.ndarray) -> np.ndarray:
    """The columns, less what absorbed effects, strata or cutpoints take up."""
    if model.absorbed is not None and columns.size:
        return model.absorbed.system.residuals(columns)
    if isinstance(rows.units, Strata):
        return rows.units.centred(columns, rows.frequencies)
    if model.constants.level is None:
        return columns
    return Strata(np.zeros(len(rows))).centred(columns, rows.frequencies)


def _outside(columns: np.ndarray, axes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which columns the orthonormal axes do not span, to within the rounding of their sizes."""
    return np.linalg.norm(columns - axes @ (axes.T @ columns), axis=0) > _OUTSIDE * sizes


def _family_edges(small: Fit, large: Fit) -> int:
    """Find values of the large family's further parameters at which it has the small's density."""
    ours, theirs = small.regression, large.regression
    other = _NotNested(f"its family, {ours.title!r}, is no special case of {theirs.title!r}")
    if theirs.noise and ours.is_normal and (ours.noise or not ours.encoding.series):
        return 0  # independent noise is correlated noise at a correlation of zero
    known = {each.name: each.size for each in ours.family.parameters(1.0)}
    every = {each.name: each.size for each in theirs.family.parameters(1.0)}
    if not known.items() <= every.items() or ours.main.scores.count != theirs.main.scores.count:
        raise other
    rows, same = (fit.rows.in_memory().take_units(slice(_PROBED_UNITS)) for fit in (small, large))
    eta, given = ours.arguments(small.point, rows)
    density = ours.family.log_density(rows.response, eta, given)
    added = [each for each in theirs.family.parameters(1.0) if each.name not in known]
    for values in product(*(_INSIDE[each.support] + _EDGES[each.support] for each in added)):
        pairs = list(zip(added, values, strict=True))
        at = {each.name: np.full((1, each.size), value) for each, value in pairs}
        with np.errstate(all="ignore"):
            found = theirs.family.log_density(same.response, eta, {**given, **at})
        if not np.allclose(found, density, rtol=1e-4, atol=1e-4):
            continue
        edges = [each.name for each, value in pairs if value in _EDGES[each.support]]
        for each in theirs.predictors:
            if (name := each.fixed.scale.parameter) in edges and (
                each.terms or each.fixed.columns.names
            ):
                raise _NotNested(
                    f"the formula for {name!r} has no meaning where that parameter vanishes, so "
                    "the likelihood ratio has no standard distribution"
                )
        return len(edges)
    raise other


def _term_edges(small: Fit, large: Fit) -> int:
    """How many variances the large model adds to those of the small one's groups and smooths."""
    ours, theirs = small.regression.effects.terms, large.regression.effects.terms
    our_rows, their_rows, used = small.rows.in_memory(), large.rows.in_memory(), set()
    in_noise: set[Term] = set()  # such as (1 | id), which is well inside any covariance of visits
    for term in ours:
        holders = [t for t in theirs if _holds(t, t.block(their_rows), term, term.block(our_rows))]
        if not holders:
            raise _NotNested(f"the larger has no term that includes {term.title!r}")
        if holders[0].is_noise and not term.is_noise:
            in_noise.add(term)
        else:
            used.add(holders[0])
    return _added_variances(set(ours) - in_noise, theirs, set(theirs) - used)


def _added_variances(small: Iterable[Term], large: Iterable[Term], new: set[Term]) -> int:
    at_edge = 0
    for term in new:
        if term.is_noise:  # its sds are sigma's, which stays above zero
            at_edge += (term.prior.pair_support == "unit") - len(term.prior.sd_names)
        elif term.is_linked and term.prior.pair_names:
            raise _NotNested(
                f"the correlation of {term.title!r} has no meaning where its sd is zero, so the "
                "likelihood ratio has no standard distribution"
            )
    ours, theirs = (sum(len(t.prior.sd_names) for t in terms) for terms in (small, large))
    return max(theirs - ours + at_edge, 0)


def _holds(outer: Term, theirs: Block, inner: Term, ours: Block) -> bool:
    """Whether the outer term's effects can have any covariance that the inner one's can."""
    if (outer.schema.kind, outer.prefix, outer.levels) != (
        inner.schema.kind,
        inner.prefix,
        inner.levels,
    ):
        return False
    if ours.codes is not None and theirs.codes is not None:
        pairs = np.unique(ours.codes * outer.levels + theirs.codes)
        if len(pairs) > len(np.unique(ours.codes)) or len(pairs) > len(np.unique(theirs.codes)):
            return False
    if outer.schema.kind == "group":
        sizes = np.linalg.norm(ours.values, axis=0)
        return not _outside(ours.values, np.linalg.qr(theirs.values).Q, sizes).any()
    if outer.is_linked and not np.array_equal(ours.codes, theirs.codes):  # type: ignore[arg-type]
        return False
    return ours.values.shape == theirs.values.shape and np.allclose(ours.values, theirs.values)


# Without dense rows in memory, columns are matched by their names and their moments.


def _require_same_statistics(fits: dict[str, Fit]) -> None:
    ours, theirs = (fit.regression for fit in fits.values())
    if type(uncensored(ours.family)) is not type(uncensored(theirs.family)):
        raise _NotNested("different families can be matched only on dense rows in memory")
    if ours.encoding.absorbed != theirs.encoding.absorbed:
        raise _NotNested("different absorbed effects can be matched only on dense rows in memory")
    known = set(theirs.labels)
    if absent := [label for label in ours.labels if label not in known]:
        raise _NotNested(
            f"the larger has no {listing(absent)}, and without dense rows in memory terms are "
            "matched only by name"
        )
    places = {name: at for at, name in enumerate(theirs.encoding.columns)}
    shared = [*(places[name] for name in ours.encoding.columns), -1]
    totals = [
        name
        for name, value in ours.statistics.items()
        if name == "class_counts" or getattr(value, "ndim", 1) == 0
        if name in theirs.statistics and not name.endswith("rows")
    ]
    if not (
        ours.encoding.response == theirs.encoding.response
        and ours.specification.classes == theirs.specification.classes
        and all(np.allclose(ours.statistics[k], theirs.statistics[k], rtol=1e-9) for k in totals)
        and _agree(ours.statistics["moments"], theirs.statistics["moments"], shared)
    ):
        raise DataError(
            f"{listing(fits)} use different rows, responses, offsets or weights ({ours.count:,.15g}"
            f" and {theirs.count:,.15g} observations). Give both the same rows, and first drop "
            "those with a missing value in any column that either uses."
        )


def _agree(ours: Moments, theirs: Moments, shared: list[int]) -> bool:
    """Whether our columns have the means and the scatter of these of theirs."""
    gaps = [ours.mean_from(theirs.mean[shared]), ours.sd - theirs.sd[shared]]
    if ours.root.ndim == theirs.root.ndim == 2:
        left, right = (root.T @ root[:, -1] for root in (ours.root, theirs.root[:, shared]))
        gaps.append((left - right) / (ours.count * ours.scale[-1]))
    return bool((np.abs(gaps) <= 1e-9 * ours.scale + 1e-14 * abs(ours.mean)).all())


def _by_names(small: Regression, large: Regression) -> Nesting:
    labels, known = np.array(large.labels)[large.coefficient_rows], set(small.labels)
    added = np.flatnonzero([label not in known for label in labels])
    contrasts = 1.0 * (added[:, None] == np.arange(len(labels)))
    new = {term for term in large.effects.terms if not known >= set(term.prior.sd_labels)}
    edges = _added_variances(small.effects.terms, large.effects.terms, new)
    return Nesting(contrasts, np.zeros(len(added)), edges)
