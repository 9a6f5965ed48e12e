"""What the unasked check found, and the corrected intervals that go beside the model's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.errors_option import read_errors
from bayeslin.errors import LimitError
from bayeslin.posterior import Posterior
from bayeslin.regression.jackknife.covariance import jackknife
from bayeslin.regression.record import Regression


@dataclass(frozen=True)
class Correction:
    cause: str  # whole sentences, as is the remedy
    remedy: str
    errors: str | None = None  # None if the fit has no way to correct itself
    # (2, labels): the corrected sd, and its degrees of freedom. NaN but for the coefficients.
    spread: np.ndarray | None = None
    clusters: np.ndarray | None = None  # as in a `Design`, until the spread has been found

    @property
    def warning(self) -> str:
        return f"{self.remedy} {self.cause}"

    def completed(self, model: Regression, rows: Rows, posterior: Posterior) -> Correction:
        """With its spread, which can cost more than the fit did, and so waits until it is read."""
        if self.errors is None or self.spread is not None:
            return self
        if isinstance(rows, Design):
            rows = replace(rows, clusters=self.clusters)
        try:
            found = jackknife(model, rows, posterior, read_errors(self.errors))
        except LimitError as why:
            remedy = f"Pass errors={self.errors!r}: the intervals are too narrow. {why}"
            return Correction(self.cause, remedy)
        moves, spread = found.deviations(), np.full((2, len(model.labels)), np.nan)
        deviations = np.hstack([fixed.tabulate(moves) for fixed in model.fixed])
        dof = np.minimum(found.satterthwaite.dof(deviations), model.residual_dof)
        spread[:, : len(dof)] = np.linalg.norm(deviations, axis=0), dof
        return replace(self, spread=spread, clusters=None)
