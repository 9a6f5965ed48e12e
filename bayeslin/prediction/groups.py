"""Which group effects a prediction uses."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from bayeslin.data.design import Block, Design, NoRows, ZeroedBlock
from bayeslin.data.encoding import Encoding
from bayeslin.data.schema import BlockSchema
from bayeslin.errors import OptionError, require_choice
from bayeslin.fit import Fit
from bayeslin.posterior import Params, take_draws
from bayeslin.regression.group_average import AveragedBlock, is_averaged
from bayeslin.regression.record import Regression

GROUPS = ("own", "average", "zero", "new")
_NEW_GROUP_DRAWS = 4000
_SCALE_RANGES = {"group_sd": (0, np.inf), "group_correlation": (-1, 1)}


def with_groups(encoding: Encoding, rows: Design, groups: str, own: Collection[str] = ()) -> Design:
    """The rows with their own groups' effects, an average over all, none, or one new group's.

    The grouping factors named in `own` keep their own in any case.
    """
    require_choice("groups", groups, GROUPS)
    if groups == "own":
        return rows

    def moved(schema: BlockSchema, block: Block) -> Block:
        if not schema.is_random or schema.label in own:
            return block
        if groups == "average":
            return AveragedBlock.of(block)
        if groups == "zero":
            return ZeroedBlock.of(block)
        return Block(block.values, np.full(len(rows), len(schema.levels), np.intp))

    return replace(rows, blocks=tuple(map(moved, encoding.blocks, rows.blocks)))


def grouping_columns(encoding: Encoding) -> dict[str, tuple[str, ...]]:
    """Of each grouping factor, by its label."""
    groups = encoding.parsed.groups if encoding.groups else ()
    series = encoding.parsed.series if encoding.series else ()
    found = {":".join(group.columns): tuple(group.columns) for group in groups}
    return found | {term.label: term.columns for term in series}


def only_grouping(encoding: Encoding) -> frozenset[str]:
    """The columns that name groups, and have no other part in the formula."""
    factors = encoding.parsed.factors if encoding.grouping else ()
    return encoding.grouping - {name for factor in factors for name in factor.columns}


def factors_asked_about(encoding: Encoding, names: Collection[str]) -> set[str]:
    """The grouping factors whose own levels a question about these columns compares.

    In y ~ variety + (1 | block:variety), a question about varieties is not one about blocks.
    Nor in y ~ t + ar1(t) is one about the trend in t a question about the series.
    """
    only_group = set(names) & only_grouping(encoding)
    series = {schema.label for schema in encoding.series}
    return {
        label
        for label, columns in grouping_columns(encoding).items()
        if (set(columns) <= set(names) and label not in series) or only_group & set(columns)
    }


def has_heavy_tail(fit: Fit, rows: Design) -> bool:
    """Averaging under a log link gives exp(sd² / 2), which may have no posterior mean."""
    return is_averaged(rows) and fit.model.link == "log"


def has_new_level(encoding: Encoding, rows: Design) -> np.ndarray:
    """(rows,): whether training never saw the row's level, in any term."""
    found = np.zeros(len(rows), dtype=bool)
    for schema, block in zip(encoding.blocks, rows.blocks, strict=True):
        if block.codes is not None:
            found |= block.codes >= len(schema.levels)
    return found


def each_alone(encoding: Encoding, rows: Design) -> Design:
    """For work on one row at a time: every new group is the first, whatever others there are."""
    blocks = (
        Block(block.values, np.minimum(block.codes, len(schema.levels)))
        if schema.kind == "group" and type(block) is Block and block.codes is not None
        else block
        for schema, block in zip(encoding.blocks, rows.blocks, strict=True)
    )
    return replace(rows, blocks=tuple(blocks)) if rows.blocks else rows


def by_new_groups(fit: Fit, rows: Design, work: Callable[[Design], np.ndarray]) -> np.ndarray:
    """Stack an average's `work`. A point estimate meets new groups by quadrature, not by draws."""
    encoding = fit.model.encoding
    if not (fit.posterior.is_point and has_new_level(encoding, rows).any()):
        return work(each_alone(encoding, rows))
    is_new, patterns = np.zeros((len(rows), len(rows.blocks)), bool), np.zeros(len(rows), int)
    for at, (schema, block) in enumerate(zip(encoding.blocks, rows.blocks, strict=True)):
        if schema.kind == "group" and block.codes is not None:
            is_new[:, at] = block.codes >= len(schema.levels)
            patterns = np.unique(2 * patterns + is_new[:, at], return_inverse=True)[1]
    order, parts = np.argsort(patterns, kind="stable"), []
    for alike in np.split(order, np.bincount(patterns).cumsum()[:-1]):
        some = rows[alike]
        pairs = zip(some.blocks, is_new[alike[0]], strict=True)
        blocks = (AveragedBlock.of(block) if new else block for block, new in pairs)
        parts.append(work(replace(some, blocks=tuple(blocks))))
    return np.concatenate(parts)[order.argsort()]


def averaged_params(fit: Fit, rows: Design) -> Params:
    """The draws to average over. A point estimate is repeated, to meet many new groups."""
    model = fit.model
    # New rows' noise has a known distribution, and needs no draws.
    is_known = isinstance(model, Regression) and [model.noise] == model.effects.terms
    if fit.posterior.is_point and not is_known and has_new_level(model.encoding, rows).any():
        return take_draws(fit.point, np.zeros(_NEW_GROUP_DRAWS, int))
    return fit.params


def for_linear_mean(fit: Fit) -> Params:
    """Its average is its value at the average draw, unless it holds powers of a correlation."""
    return fit.params if fit.model.encoding.series else fit.point


def uses_effects(encoding: Encoding, rows: Design, new_groups: bool = True) -> bool:
    """Whether groups or smooths have a part. A point estimate's covariance leaves them out."""

    def is_used(schema: BlockSchema, block: Block) -> bool:
        if block.codes is not None and block.places is None and not new_groups:
            block = block[block.codes < len(schema.levels)]
        return schema.kind != "fixed" and bool(block.values.any())

    return any(map(is_used, encoding.blocks, rows.blocks))


def lacks_rows_for(fit: Fit, rows: Design) -> bool:
    """Whether these rows use effects whose uncertainty only the training rows could give."""
    bare = fit.posterior.is_point and isinstance(fit.rows, NoRows)
    return bare and uses_effects(fit.model.encoding, rows, new_groups=False)


def spread_for(fit: Fit, rows: Design) -> Params:
    """The draws that carry all the uncertainty of these rows' predictions."""
    if isinstance(fit.rows, NoRows) and lacks_rows_for(fit, rows):
        raise OptionError(
            "This point estimate needs its training rows to say how uncertain the effects of "
            f"groups and smooths are, and {fit.rows.why}. Keep the rows, or use method='sample'."
        )
    spread, deviations = fit.spread, fit.posterior.deviations
    if deviations is None or not is_averaged(rows):
        return spread
    # An average over groups depends on their scales, which the spread holds at their estimates.
    scales = {
        name: (spread[name] + np.tensordot(fit.spread_noise, deviations[name], 1)).clip(*ends)
        for name, ends in _SCALE_RANGES.items()
        if name in spread
    }
    return {**spread, **scales}


def spread_by_row(fit: Fit, rows: Design) -> tuple[Params, Callable[[slice], Design]]:
    """The same for work on each row alone, with the spans of the rows that go with the draws."""
    if (reduced := fit.row_space_draws) is None:
        return spread_for(fit, rows), each_alone(fit.model.encoding, rows).__getitem__
    return reduced.params, lambda span: reduced.rows(rows[span])
