"""Each row's part in the slope and the curvature of the log likelihood, in θ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslin.data.design import Design, within_strata
from bayeslin.protocols import difference_gradient
from bayeslin.regression.record import Regression
from bayeslin.regression.standardised import Standardised


@dataclass(frozen=True)
class RowScores:
    """Before any weights."""

    scores: np.ndarray  # (rows, θ)
    # (rows, channels, coefficients): a root of the curvature, less any part that is negative.
    roots: np.ndarray

    def weighted(self, weights: np.ndarray | None) -> RowScores:
        if weights is None:
            return self
        return RowScores(
            self.scores * weights[:, None], self.roots * np.sqrt(weights)[:, None, None]
        )


def needs_all_rows(model: Regression) -> bool:
    """Whether one row's score depends on the other rows."""
    return model.encoding.recipe.conditional or model.absorbed is not None


def keeps_strata_whole(model: Regression) -> bool:
    """A row can leave a risk set, but a matched set stands or falls as one."""
    return model.encoding.recipe.conditional and not hasattr(model.family, "score_residuals")


def row_scores(vector: Standardised, theta: np.ndarray, rows: Design) -> RowScores:
    model, thetas, rows = vector.model, theta[None], within_strata(rows)
    response, design, own = model.response, vector.design(rows), vector.own(theta[None])
    eta = design.apply(vector.centred(thetas))
    if rows.offset is not None:
        eta[: response.scores.count] += rows.offset
    slope = response.slope(rows, eta, own)[:, 0].T
    root = _root(np.moveaxis(response.curvature(rows, eta, own)[:, :, 0], -1, 0))
    scores = np.empty((len(rows), vector.size), order="F")  # it is filled and summed by column
    roots = np.empty((len(rows), response.channels, vector.split))
    for predictor, part, block in zip(model.predictors, vector.parts, design.blocks, strict=True):
        columns, width = block.dense() * part.fixed.units, part.fixed.width
        for number, channel in enumerate(range(response.channels)[predictor.channels]):
            at = slice(start := part.span.start + number * width, start + width)
            np.multiply(slope[:, channel, None], columns, out=scores[:, at])
            np.multiply(root[:, :, channel, None], columns[:, None], out=roots[:, :, at])
    if model.encoding.recipe.conditional and not keeps_strata_whole(model):
        at_estimate = rows.response, *response.arguments(rows, eta, own)
        residuals = model.family.score_residuals  # type: ignore[attr-defined]
        scores[:, : vector.split] = residuals(*at_estimate, columns.T).T

    def log_density(moved: np.ndarray) -> np.ndarray:
        return response.log_density(rows, eta, vector.own(moved))

    if vector.size > vector.split:
        scores[:, vector.split :] = difference_gradient(log_density, thetas, vector.split)[0].T
    return RowScores(scores, roots)


def _root(curvatures: np.ndarray) -> np.ndarray:
    if curvatures.shape[-1] == 1:
        return np.sqrt(curvatures.clip(0))
    return positive_root(curvatures)


def positive_root(matrices: np.ndarray) -> np.ndarray:
    """R, such that RᵀR is a symmetric matrix less its negative eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    return np.sqrt(values.clip(0))[..., None] * vectors.mT
