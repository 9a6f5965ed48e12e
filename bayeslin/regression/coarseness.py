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
from bayeslin.terms.cyclic import FIRST_WAVES

_STRETCHES_PER_COLUMN, _LEVEL = 3, 1e-4


def warn_of_coarse_curves(model: Regression, source: Rows, draws: Params) -> None:
    """A score test for a separate level in each short stretch of a curve, or patch of a surface."""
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
        if not (places := _places(model, term, rows, used)):
            continue
        count = round((_STRETCHES_PER_COLUMN * term.size + 6) ** (1 / len(places)))
        stretches = np.zeros(used.sum(), np.intp)
        for x in places:
            # Each distinct value counts once, so that weights and repeated rows give one answer.
            edges = np.quantile(np.unique(x), np.linspace(0, 1, count + 1))
            stretches = stretches * count + np.searchsorted(edges[1:-1], x)
        totals, *variances = (np.bincount(stretches, each[used]) for each in by_row)
        # The model's variance is too small for overdispersed rows, and the rows' for rare events.
        variance = np.maximum(*variances)
        squares = totals[variance > 0] ** 2 / variance[variance > 0]
        if chdtrc(len(squares), squares.sum()) < _LEVEL:
            warn(
                "Raise k, or transform the column. The residuals still rise and fall along "
                f"{term.schema.label!r}, so its basis is too coarse and its band too narrow. If "
                "neighbouring rows share their noise, as in a time series, that is the cause.",
                DataWarning,
            )


def _places(model: Regression, term: Term, rows: Design, used: np.ndarray) -> list[np.ndarray]:
    """In the rows that it applies to: its straight lines among the fixed columns, or its phase."""
    schema, found = term.schema, dict[str, np.ndarray]()
    if schema.effects[:2] == FIRST_WAVES:
        return [np.arctan2(*term.block(rows).values[used, :2].T)]
    for at, name in enumerate(model.encoding.columns):
        own = [
            part
            for part in name.split(":")
            if part in dict(schema.penalties)
            or schema.label.startswith(tuple(f"{schema.kind}({part}{end}" for end in ",)"))
        ]
        if len(own) == 1 and own[0] not in found:
            x = rows.X[:, [at]]
            x = (x.toarray() if sparse.issparse(x) else x)[used, 0]
            found |= {own[0]: x} if x.any() else {}
    return list(found.values())
