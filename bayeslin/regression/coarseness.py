"""Whether a curve's basis is too coarse to follow the data, which leaves its band too narrow."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from bayeslin.data.design import Design, Rows
from bayeslin.errors import DataWarning, warn
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression
from bayeslin.terms.base import Term

_STRETCHES_PER_COLUMN, _LEVEL = 3, 1e-4


def warn_of_coarse_curves(model: Regression, source: Rows, draws: Params) -> None:
    """A score test for a separate level in each short stretch of the curve's column."""
    curves = [term for term in model.predictors[0].terms if not term.schema.levels]
    if not curves or model.main.scores.several or not draws.keys() >= model.dims.keys():
        return
    rows = source.in_memory()
    point = {name: draws[name].mean(axis=0, keepdims=True) for name in model.dims}
    at = rows.response, *model.arguments(point, rows)
    slopes, curvatures = model.family.slope(*at)[0], model.family.curvature(*at).ravel()
    by_row = rows.frequencies * np.array(np.broadcast_arrays(slopes, slopes**2, curvatures))
    for term in curves:
        used = term.block(rows).values.any(axis=1)
        if (x := _column(model, term, rows, used)) is None:
            continue
        # Each distinct value counts once, so that weights and repeated rows give one answer.
        edges = np.quantile(np.unique(x), np.linspace(0, 1, _STRETCHES_PER_COLUMN * term.size + 7))
        stretches = np.searchsorted(edges[1:-1], x)
        totals, *variances = (np.bincount(stretches, each[used]) for each in by_row)
        # The model's variance is too small for overdispersed rows, and the rows' for rare events.
        variance = np.maximum(*variances)
        squares = totals[variance > 0] ** 2 / variance[variance > 0]
        if chdtrc(len(squares), squares.sum()) < _LEVEL:
            warn(
                f"The residuals still rise and fall along {term.schema.label!r}, so its basis is "
                "too coarse and its band too narrow. Raise k, or transform the column. If "
                "neighbouring rows share their noise, as in a time series, that is the cause.",
                DataWarning,
            )


def _column(model: Regression, term: Term, rows: Design, used: np.ndarray) -> np.ndarray | None:
    """The curve's straight line among the fixed columns, in the rows that it applies to."""
    call = f"{term.schema.kind}("
    for at, name in enumerate(model.encoding.columns):
        starts = tuple(f"{call}{part}{end}" for part in name.split(":") for end in ",)")
        if term.schema.label.startswith(starts):
            x = rows.X[:, [at]]
            x = (x.toarray() if sparse.issparse(x) else x)[used, 0]
            if x.any():
                return x
    return None
