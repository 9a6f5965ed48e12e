"""Residuals whose size changes with a predictor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.analysis.misfit.remedies import for_spread
from bayeslin.analysis.misfit.replicates import Pair, Replicates, extreme_contrasts, standardised

_MOST_PREDICTORS, _MOST_LEVELS = 50, 20
_BANDS, _LEAST_IN_BAND = 5, 5


@dataclass(frozen=True, eq=False)
class Banding:
    name: str | None  # None for the prediction
    bands: np.ndarray  # each row's level, or its fifth of the range
    contrasts: np.ndarray  # (rows, patterns) along which the spread might change
    is_number: bool = False  # its first contrast is then a steady rise, and the others bend

    @classmethod
    def of_numbers(cls, name: str | None, values: np.ndarray) -> Banding:
        ranks = pd.Series(values).rank(pct=True).to_numpy() - 0.5 / len(values)
        degree = min(len(np.unique(ranks)) - 1, 3)
        trends = np.polynomial.legendre.legvander(2 * ranks - 1, degree)
        contrasts = np.linalg.qr(trends).Q[:, 1:]
        return cls(
            name, pd.factorize((ranks * _BANDS).astype(int))[0], standardised(contrasts), True
        )

    @classmethod
    def of_levels(cls, name: str, values: pd.Series | np.ndarray) -> Banding:
        codes = pd.factorize(values)[0]
        common = np.flatnonzero(np.bincount(codes) >= _LEAST_IN_BAND)
        return cls(name, codes, standardised(1.0 * (codes[:, None] == common)))

    def band_sds(self, residuals: np.ndarray) -> np.ndarray:
        """(draws, rows) -> (draws, bands)"""
        members = self.bands[:, None] == np.arange(self.bands.max() + 1)
        return np.sqrt(residuals**2 @ members / members.sum(axis=0))


def unequal_spread(
    replicates: Replicates, fitted: np.ndarray, residuals: Pair
) -> tuple[Banding, str] | None:
    """The predictor along which the spread changes most clearly, and the problem."""
    candidates = [*_predictors(replicates), Banding.of_numbers(None, fitted)]
    owners = [each for each in candidates for _ in each.contrasts.T]
    contrasts = np.hstack([each.contrasts for each in candidates])
    residuals = _detrended(residuals, contrasts, replicates.rows.X)
    # Roots of the sizes are nearly normal, so that heavy tails add little noise.
    sizes = (np.sqrt(abs(r)) for r in residuals)
    found = extreme_contrasts(*(s @ contrasts / s.mean(axis=1, keepdims=True) for s in sizes))
    if not found:
        return None
    clearest = owners[next(iter(found))]
    named = next((owners[at] for at in found if owners[at].name is not None), clearest)
    sds = named.band_sds(residuals[0]).mean(axis=0)[np.bincount(named.bands) >= _LEAST_IN_BAND]
    follows_mean = any(owners[at].name is None for at in found)
    bends = named.is_number and any(
        owners[at] is named and at > owners.index(named) for at in found
    )
    where = "the predicted value" if named.name is None else repr(named.name)
    if clearest is not named and len(candidates) > 2:
        where += " and with the predicted value"
    factor = f", by a factor of about {sds.max() / sds.min():.2g}" if len(sds) > 1 else ""
    return named, (
        f"Unequal spread: the residuals' size changes with {where} in a way that the model lacks"
        f"{factor}. Prediction intervals are then too narrow for some rows and too wide for "
        "others. " + for_spread(replicates, named.name, bends, follows_mean)
    )


def _detrended(residuals: Pair, contrasts: np.ndarray, X: np.ndarray) -> Pair:
    """A mean that is wrong or uncertain along these columns would pass for a change in spread."""
    known = np.ones((len(contrasts), 1))
    for more in [contrasts] if sparse.issparse(X) else [X, contrasts, standardised(X) ** 2]:
        if known.shape[1] + more.shape[1] < min(len(known) / 3, 4 * _MOST_PREDICTORS):
            known = np.column_stack([known, standardised(more)])
    solver = np.linalg.pinv(known, rtol=1e-8)
    return [r - r @ solver.T @ known.T for r in residuals]


def _predictors(replicates: Replicates) -> list[Banding]:
    """The user's own columns where the fit has them, and otherwise the design's."""
    fit, X = replicates.fit, replicates.rows.X
    encoding = fit.model.encoding
    if fit.table is None:
        if sparse.issparse(X) or X.shape[1] > _MOST_PREDICTORS:
            return []
        return list(map(Banding.of_numbers, encoding.columns, X.T))
    table, found = fit.table.iloc[replicates.positions], []
    for name, variable in encoding.variables.items():
        if name in encoding.grouping:
            continue
        if variable.kind == "number":
            found.append(Banding.of_numbers(name, table[name].to_numpy(float)))
        elif table[name].nunique() <= _MOST_LEVELS:
            found.append(Banding.of_levels(name, table[name]))
    return found if len(found) <= _MOST_PREDICTORS else []
