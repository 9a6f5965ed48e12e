"""Which group effects a prediction uses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeslin.data.design import Block, Design, NoRows
from bayeslin.data.encoding import BlockSchema, Encoding
from bayeslin.errors import OptionError, require_choice
from bayeslin.fit import Fit
from bayeslin.posterior import Params, take_draws

GROUPS = ("own", "zero", "new")
_NEW_GROUP_DRAWS = 4000


def with_groups(encoding: Encoding, rows: Design, groups: str) -> Design:
    """The rows with their own groups' effects, with none, or all in one group never seen."""
    require_choice("groups", groups, GROUPS)
    if groups == "own":
        return rows

    def moved(schema: BlockSchema, block: Block) -> Block:
        if schema.kind != "group":
            return block
        if groups == "zero":
            return Block(np.zeros_like(block.values), np.zeros(len(rows), np.intp))
        return Block(block.values, np.full(len(rows), len(schema.levels), np.intp))

    return replace(rows, blocks=tuple(map(moved, encoding.blocks, rows.blocks)))


def averaged_params(fit: Fit, rows: Design) -> Params:
    """The draws to average over. A point estimate is repeated, to meet many new groups."""
    pairs = zip(fit.model.encoding.blocks, rows.blocks, strict=True)
    has_new = (b.codes is not None and (b.codes >= len(s.levels)).any() for s, b in pairs)
    if fit.posterior.is_point and any(has_new):
        return take_draws(fit.point, np.zeros(_NEW_GROUP_DRAWS, int))
    return fit.params


def uses_effects(encoding: Encoding, rows: Design, new_groups: bool = True) -> bool:
    """Whether groups or smooths have a part. A point estimate's covariance leaves them out."""

    def is_used(schema: BlockSchema, block: Block) -> bool:
        if block.codes is not None and not new_groups:
            block = block[block.codes < len(schema.levels)]
        return schema.kind != "fixed" and bool(block.values.any())

    return any(map(is_used, encoding.blocks, rows.blocks))


def spread_for(fit: Fit, rows: Design) -> Params:
    """The draws that carry all the uncertainty of these rows' predictions."""
    needs_rows = fit.posterior.is_point and uses_effects(fit.model.encoding, rows, new_groups=False)
    if needs_rows and isinstance(fit.rows, NoRows):
        raise OptionError(
            "This point estimate needs its training rows to say how uncertain the effects of "
            f"groups and smooths are, and {fit.rows.why}. Keep the rows, or use method='sample'."
        )
    return fit.spread


def spread_by_row(fit: Fit, rows: Design) -> tuple[Params, Callable[[slice], Design]]:
    """The same for work on each row alone, with the spans of the rows that go with the draws."""
    if (condensed := fit.condensed) is None:
        return spread_for(fit, rows), rows.__getitem__
    return condensed.params, lambda span: condensed.rows(rows[span])
