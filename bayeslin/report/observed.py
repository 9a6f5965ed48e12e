"""The data behind an effect plot's curves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslin.report.material import Sample
from bayeslin.report.roles import Exposure
from bayeslin.streams import stream

_MOST_POINTS, _MOST_BINS, _ROWS_PER_BIN = 400, 10, 15
_FAR = 2  # ranges of the bulk of the points, beyond which one would flatten the curves


@dataclass(frozen=True)
class Observed:
    """The sampled rows' responses, on the scale of the curves."""

    sample: Sample
    exposure: Exposure
    small: bool  # the panels are, so that a cloud of points would flatten the curves

    @property
    def _binned(self) -> bool:
        crowded = (
            self.small
            and len(self.sample.rows) > _MOST_POINTS
            and not self.sample.rows.censored.any()
        )
        return self.sample.fit.is_classifier or crowded

    def places(self, name: str, values: list) -> np.ndarray:
        """Each row's position among a column's `values`, or -1."""
        return pd.Index(values, dtype=object).get_indexer(self.sample.table[name].astype(object))

    def draw(
        self, axes: Axes, x: np.ndarray, own: np.ndarray, output: int, colour: str, spread: float
    ) -> None:
        """The rows marked `own`. `spread` is the room at each level of a discrete predictor."""
        y, own = self.sample.rows.response, own & (self._sizes > 0)
        if self._binned:
            y = y == output if self.sample.fit.is_classifier else y
            _bins(axes, x[own], y[own], self._sizes[own], colour, bool(spread))
            return
        x = x + spread * stream(0).uniform(-0.5, 0.5, len(x))
        area = np.clip(14 * self._sizes / self._sizes.mean(), 3, 70)
        for chosen, face in (
            (own & ~self.sample.rows.censored, colour),
            (own & self.sample.rows.censored, "none"),
        ):
            axes.scatter(
                x[chosen],
                self._values[chosen],
                area[chosen],
                facecolors=face,
                edgecolors=colour,
                linewidths=0.8 * (face == "none"),
                alpha=float(np.clip(6 / np.sqrt(len(x)), 0.15, 0.5)),
                zorder=0.5,
                rasterized=len(x) > 300,
            )

    @property
    def _sizes(self) -> np.ndarray:
        return self.exposure.sizes(self.sample.rows)

    @property
    def _values(self) -> np.ndarray:
        return self.sample.rows.response / np.where(self._sizes > 0, self._sizes, np.nan)

    def keep_in_view(self, axes: Axes, curves: np.ndarray) -> str:
        """Stop a few far points from setting the axis, and own up to them."""
        values = np.array([]) if self._binned else self._values[self._sizes > 0]
        if not len(values):
            return ""
        bulk = np.r_[np.quantile(values, [0.025, 0.975]), curves[np.isfinite(curves)]]
        far = np.abs(values - np.clip(values, bulk.min(), bulk.max())) > _FAR * np.ptp(bulk)
        if not far.any() or not np.ptp(bulk):
            return ""
        seen = np.r_[bulk, values[~far]]
        axes.set_ylim(seen.min() - 0.05 * np.ptp(seen), seen.max() + 0.05 * np.ptp(seen))
        return f"{far.sum():,} {'lies' if far.sum() == 1 else 'lie'} beyond the axis."

    def note(self, adjusted: bool) -> str:
        """`adjusted` says that the curves hold other predictors fixed."""
        if self._binned:
            text = "Rings are the data, averaged in bins"
        else:
            text = "Points are the data" + ", sized by what they are out of" * bool(self.exposure)
            text += ", hollow if censored" * bool(self.sample.rows.censored.any())
        return text + ", at their own values of the other predictors" * adjusted + "."


def _bins(
    axes: Axes, x: np.ndarray, y: np.ndarray, sizes: np.ndarray, colour: str, discrete: bool
) -> None:
    if not len(x):
        return
    group = x
    if not discrete:
        bins = int(np.clip(len(x) // _ROWS_PER_BIN, 3, _MOST_BINS))
        group = np.searchsorted(np.quantile(x, np.arange(1, bins) / bins), x)
    group = np.unique(group, return_inverse=True)[1]
    size = np.bincount(group, sizes)
    middle, mean = (np.bincount(group, values) / size for values in (x * sizes, y))
    area = np.clip(26 * size / size.mean(), 8, 70)
    axes.scatter(middle, mean, area, facecolors="none", edgecolors=colour, alpha=0.7, zorder=1.5)
