"""Rows that move the fit further than a sound row would."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd

from bayeslin.analysis.kfold import reweighted
from bayeslin.analysis.loo import MOST_ROWS, holds_rows, pointwise, refit_offer, require_draws
from bayeslin.analysis.predictive_check import some_draws
from bayeslin.analysis.scoring import by_units, densities
from bayeslin.analysis.subsample import sample_units, scored, unit_labels
from bayeslin.data.design import Design
from bayeslin.data.units import Strata, Units
from bayeslin.errors import BayeslinError, listing
from bayeslin.fit import Fit

_SUSPECT_ROWS, _MOST_REFITS = 100, 3
_ROWS_PER_PARAMETER = 5  # with fewer, most rows have a high Pareto k
_SDS_MOVED = 3
_GROSS_PARETO_K, _SDS_MOVED_IF_GROSS = 1, 2
_SDS_MOVED_TOGETHER = 5  # sound data's three worst rows move a scale by up to about 4


def influential_rows(fit: Fit) -> tuple[list[str], str]:
    """The problems, and what was checked.

    A high Pareto k picks the suspects, since a sound row with a far x or a rare level has one
    too. But such a row moves an estimate by about the sd that it has without the row, at most.
    """
    require_draws(fit)
    sample = sample_units(fit, MOST_ROWS)
    rows, few = sample.rows, some_draws(fit, 100)
    # Smoothing is the slow step, and only a row whose density varies can fail it.
    of_units = densities(fit, few, rows)
    spread = by_units(lambda at: of_units(at).std(0), rows, 100)
    suspects = np.argsort(-spread * np.minimum(rows.unit_weights, 1))[:_SUSPECT_ROWS]
    found = pointwise(fit, rows.take_units(suspects))
    note = f"Pareto k, over {sample.note}"
    if not found.unreliable.any():
        return [], note
    heavy = suspects[found.unreliable]
    names, offer = unit_labels(fit, sample.positions), refit_offer(fit, len(heavy))
    k = found.pareto_k[found.unreliable]
    finding = (
        f"loo() cannot follow the fit without {_rows(names[heavy])} (Pareto k up to {k.max():.2f})"
    )
    count, size = fit.model.count, fit.model.draw_size
    if count < _ROWS_PER_PARAMETER * size and not fit.model.generative:
        expected = f"That is usual with {count:,.0f} rows for {size:,} parameters"
        expected += " and effects" * (size > len(fit.model.labels))
        return [], f"{note}: {finding}. {expected}. {offer[:-1]}"
    if not holds_rows(fit) or fit.posterior.imputations > 1 or fit.posterior.by_hand:
        return [
            f"Influential rows: {finding}. Check them, and see the fit without them. {offer}"
        ], note
    whole, at = scored(fit, fit.rows.in_memory()), sample.positions
    moves = np.array([_moves(fit, whole, at[[row]]) for row in heavy[:_MOST_REFITS]])
    note += f", then the fit without {_rows(names[heavy[:_MOST_REFITS]], 'each')}"
    far = np.flatnonzero(moves.max(axis=1) > _SDS_MOVED)
    if not far.size:  # the other rows may be too vague to contradict even a gross error
        is_gross = k[:_MOST_REFITS] >= _GROSS_PARETO_K
        far = np.flatnonzero(is_gross & (moves.max(axis=1) > _SDS_MOVED_IF_GROSS))
    if far.size:
        return [_problem(fit, names[heavy[far]], "any one", moves[far].max(axis=0), offer)], note
    # Outliers mask each other: without one, the rest still widen the sds.
    worst = suspects[np.argsort(found.elpd)]
    for group in worst[:2], worst[:3]:
        if (moved := _moves(fit, whole, at[group])).max() > _SDS_MOVED_TOGETHER:
            return [_problem(fit, names[np.sort(group)], "all", moved, offer)], note
    return [], f"{note}: {finding}, which is usual for a far x or a rare level. {offer[:-1]}"


def _problem(fit: Fit, names: pd.Index, which: str, moves: np.ndarray, offer: str) -> str:
    several = len(names) > 1
    return (
        f"Influential rows: leaving out {_rows(names, which)} would move "
        f"{fit.model.labels[int(moves.argmax())]!r} by {'up to ' * several}{moves.max():,.1f} sds. "
        f"Check {'them' if several else 'it'}, and see the fit without. {offer}"
    )


def _rows(names: pd.Index, which: str = "any one") -> str:
    kind = Strata if names.name == Strata.noun else Units
    return f"{kind.noun if len(names) == 1 else f'{which} of the {kind.plural}'} {listing(names)}"


def _moves(fit: Fit, rows: Design, out: np.ndarray) -> np.ndarray:
    """How far each label moves without one replicate of these units, in the sds it then has."""
    is_out = rows.units.spread(np.isin(np.arange(len(rows.units)), out))
    weights = rows.frequencies - np.minimum(rows.frequencies, 1) * is_out
    # If the other rows leave something undetermined, as a level's only row does, they allow any
    # move. A weak prior would hide that, since it narrows once its column is empty.
    unmoved, is_set = np.zeros(len(fit.model.labels)), rows.X != 0
    if (
        not fit.model.generative
        and ((rows.frequencies @ is_set > 0) > (weights @ is_set > 0)).any()
    ):
        return unmoved
    try:
        refit = _quick_refit(fit, rows, weights)
    except BayeslinError:
        return unmoved
    whole, rest = (
        pd.DataFrame(each.model.tabulate(some_draws(each, 1000)), columns=each.model.labels)
        for each in (fit, refit)
    )
    moves = (whole.mean() - rest.mean()).abs() / rest.std().where(rest.max() > rest.min())
    return moves.reindex(fit.model.labels).fillna(0).to_numpy()


def _quick_refit(fit: Fit, rows: Design, weights: np.ndarray) -> Fit:
    """In place of chains, which may need a compile, the normal approximation if there is one."""
    if fit.posterior.sample_stats:
        with suppress(BayeslinError):
            return reweighted(fit, rows, weights, "laplace")
    return reweighted(fit, rows, weights)
