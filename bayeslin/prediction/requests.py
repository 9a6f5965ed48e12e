"""The options that the prediction methods share: how rows are read, and results labelled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.schema import Encoded, Leniency
from bayeslin.errors import OptionError, require_choice
from bayeslin.fit import Fit
from bayeslin.prediction import classes, links, numbers, step_times
from bayeslin.prediction.groups import GROUPS, with_groups
from bayeslin.prediction.survival import warn_if_means_extrapolate
from bayeslin.regression.step_baseline import has_step_baseline

UNSEEN = ("error", "average")


@dataclass(frozen=True)
class Request:
    groups: str = "own"
    scale: str = "formula"
    unseen: str = "error"
    warns_if_far: bool = True

    def __post_init__(self) -> None:
        require_choice("groups", self.groups, GROUPS)
        require_choice("scale", self.scale, ("formula", "original", "link"))
        require_choice("unseen", self.unseen, UNSEEN)

    @property
    def leniency(self) -> Leniency:
        return Leniency(unseen=self.unseen == "average", ungrouped=self.groups != "own")

    def encode(self, fit: Fit, X: Any, least: int = 1) -> Encoded:
        encoding = fit.model.encoding
        rows = encoding.encode(X, least=least, leniency=self.leniency)
        if self.warns_if_far:
            fit.extent.warn_if_far(encoding, rows)
        return replace(rows, design=with_groups(encoding, rows.design, self.groups))

    def chooses_classes(self, fit: Fit) -> bool:
        return fit.is_classifier and self.scale != "link"

    def predictor(self, fit: Fit) -> Any:
        """The module that predicts on this scale. They all offer the same functions."""
        if self.scale == "link":
            return links
        if has_step_baseline(fit.model):
            return step_times
        return classes if fit.is_classifier else numbers

    def estimate(self, fit: Fit, rows: Encoded) -> np.ndarray:
        if len(rows.design):  # Dask first tries the work on no rows
            warn_if_means_extrapolate(fit, self.scale)
        return self.predictor(fit).estimate(fit, rows.design)

    def class_axis(self, fit: Fit, rows: Encoded) -> np.ndarray | None:
        """The labels of the estimates' last axis, if they have one beyond the rows."""
        if self.scale == "link":
            return links.link_classes(fit, rows.design)
        return fit.model.encoding.classes

    def rescaling(self, fit: Fit) -> Callable[[np.ndarray], np.ndarray]:
        if self.scale != "original":
            return lambda values: values
        if fit.is_classifier:
            raise OptionError("scale='original' applies to a numeric response such as log(y).")
        return fit.model.encoding.invert_response

    def labelled[T](self, fit: Fit, result: T) -> T:
        """A frame or an xarray, which now says what was asked for. Other results cannot."""
        if not hasattr(result, "attrs"):
            return result
        used = {"groups": self.groups} if fit.model.encoding.grouping else {}
        result.attrs |= used | {"scale": self.scale}
        # The defaults are not printed, since a name on the columns changes what `melt` gives.
        shown = [f"groups={self.groups!r}"] * (used.get("groups") in ("zero", "new"))
        shown += ["scale='link'"] * (self.scale == "link")
        if shown and isinstance(result, pd.DataFrame) and result.columns.nlevels == 1:
            result.columns.name = ", ".join(shown)
        return result


def over_all_rows(rows: Encoded, values: np.ndarray) -> np.ndarray:
    """Values of the complete rows, with a missing value in each other row."""
    if rows.complete.all():
        return values
    numeric = values.dtype.kind == "f"
    shape = len(rows.complete), *values.shape[1:]
    padded = np.full(shape, np.nan if numeric else None, float if numeric else object)
    padded[rows.complete] = values
    return padded


def labels_over(fit: Fit, rows: Encoded, positions: np.ndarray) -> np.ndarray:
    assert fit.model.encoding.classes is not None
    return over_all_rows(rows, fit.model.encoding.classes[positions])


def frame_over(rows: Encoded, values: np.ndarray, labels: Any, fields: list[str]) -> pd.DataFrame:
    """From (rows, fields), or (rows, classes, fields) with the classes' labels."""
    columns: Any = fields
    if labels is not None:
        columns = pd.MultiIndex.from_product([labels, fields], names=["class", "field"])
    cells = over_all_rows(rows, values.reshape(len(values), len(columns)))
    return pd.DataFrame(cells, rows.index, columns, copy=False)
