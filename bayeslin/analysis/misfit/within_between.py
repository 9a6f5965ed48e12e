"""Whether a predictor's slope within groups is its slope between them, as in Mundlak's test.

The model is linearised at its estimate. Generalised least squares then gives the coefficient that
a column's group mean would get, which is the slope between groups less the slope within them.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from bayeslin.analysis.misfit.replicates import RARE, standardised
from bayeslin.analysis.subsample import sample_rows
from bayeslin.data.design import Block
from bayeslin.errors import Unsupported
from bayeslin.fit import Fit
from bayeslin.regression.record import Regression

_MOST_ROWS, _MOST_COLUMNS = 10_000, 100


def unequal_slopes(fit: Fit) -> tuple[list[str], str]:
    """The problems, and which rows were looked at."""
    from scipy.sparse.linalg import splu

    model, point = fit.model, fit.point
    assert isinstance(model, Regression)
    if model.noise:
        raise Unsupported(f"it takes the noise as independent, which {model.noise.title} is not")
    if model.encoding.recipe.conditional:
        raise Unsupported("it takes rows as independent, which those of a stratum are not")
    sample = sample_rows(fit, _MOST_ROWS)
    rows, terms = sample.rows, model.predictors[0].terms
    groups = [term for term in terms if term.schema in model.encoding.groups]
    intercepts = [term for term in groups if term.schema.effects[0] == "Intercept"]
    if not intercepts or sparse.issparse(rows.X) or not 0 < rows.X.shape[1] <= _MOST_COLUMNS:
        raise Unsupported(f"it needs a group intercept and 1 to {_MOST_COLUMNS} dense columns")
    if model.main.scores.several:
        raise Unsupported("each class has slopes of its own")
    at_estimate = rows, model.eta(point, rows), model.constants.given(point)
    score = rows.frequencies * model.response.slope(*at_estimate)[0, 0]
    weight = rows.frequencies * np.maximum(model.response.curvature(*at_estimate)[0, 0, 0], 0)
    shares = [(term, model.effects.share(term, point)) for term in terms]
    effects = sum(term.apply(own, rows)[0, 0] for term, own in shares)
    columns, precisions = zip(*(term.standardised(own, rows) for term, own in shares), strict=True)
    Z = sparse.hstack(columns, format="csr")
    weighted = sparse.diags_array(weight) @ Z
    system = splu((Z.T @ weighted + sparse.block_diag(precisions)).tocsc(), "MMD_AT_PLUS_A")

    def marginal(values: np.ndarray) -> np.ndarray:
        """The inverse of the rows' covariance times v, from `values` = weight·v."""
        return values - weighted @ system.solve(Z.T @ values)

    X = np.column_stack([np.ones(len(rows)), standardised(rows.X)])
    residual = marginal(score + weight * effects)
    solved = marginal(weight[:, None] * X)
    inverse = np.linalg.pinv(X.T @ solved, rtol=1e-10, hermitian=True)
    limit = -ndtri(RARE / (2 * rows.X.shape[1] * len(intercepts)))
    problems = []
    for term in intercepts:
        means = _group_means(X[:, 1:], term.block(rows), rows.frequencies)
        overlap = inverse @ solved.T @ means
        novel = means - X @ overlap
        information = (novel * marginal(weight[:, None] * novel)).sum(axis=0)
        # A column that never varies within groups, or whose mean is a column too, has no gap.
        information[(novel.std(axis=0) < 1e-6) | (information <= 0)] = np.inf
        gaps = residual @ novel / information
        sizes = abs(residual @ novel) / np.sqrt(information)
        if sizes[at := int(sizes.argmax())] > limit:
            step = (inverse @ X.T @ residual)[at + 1] - overlap[at + 1, at] * gaps[at]
            slopes = point["coef"][0, at] + (step + np.r_[0, gaps[at]]) / rows.X[:, at].std()
            problems.append(_problem(model.encoding.columns[at], term.schema.label, *slopes))
    return problems, sample.note


def _problem(column: str, factor: str, within: float, between: float) -> str:
    return (
        f"Slopes differ within and between groups: that of {column!r} is about {within:.2g} within "
        f"a level of {factor!r} and {between:.2g} between levels, and the model reports one for "
        f"both. Add each level's mean of {column!r} as a predictor, from "
        "groupby(...).transform('mean'); the column's own slope is then the one within groups."
    )


def _group_means(X: np.ndarray, block: Block, weights: np.ndarray) -> np.ndarray:
    sums = pd.DataFrame(np.column_stack([weights, weights[:, None] * X])).groupby(block.codes)
    totals = sums.transform("sum").to_numpy()
    return totals[:, 1:] / totals[:, :1]
