"""Effects or means with their labels, as a table or as draws."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from math import prod
from textwrap import wrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeslin.analysis import naming
from bayeslin.analysis.derived import Linearised, Sampled
from bayeslin.fit import Fit
from bayeslin.limits import require_memory
from bayeslin.model import shown_names
from bayeslin.prediction.horizons import Horizon
from bayeslin.prediction.requests import Request
from bayeslin.regression.classical import TRANSFORMS

if TYPE_CHECKING:
    import xarray as xr


class CaptionedFrame(pd.DataFrame):
    """A DataFrame that shows `attrs["caption"]` beneath it."""

    @property
    def _constructor(self) -> type[CaptionedFrame]:
        return CaptionedFrame

    def __repr__(self) -> str:
        lines = wrap(self.attrs.get("caption", ""), pd.get_option("display.width") or 80)
        with pd.option_context("display.max_columns", 20, "display.expand_frame_repr", False):
            return "\n".join([super().__repr__(), *lines])

    def _repr_html_(self) -> str | None:
        table, caption = super()._repr_html_(), self.attrs.get("caption")
        return f"{table}<p>{escape(caption)}</p>" if table and caption else table


def captioned(table: pd.DataFrame, caption: str) -> CaptionedFrame:
    found = CaptionedFrame(table)
    found.attrs = {**table.attrs, "caption": caption}
    return found


@dataclass(frozen=True)
class Answer:
    fit: Fit
    quantities: Sampled | Linearised
    index: pd.MultiIndex
    request: Request
    quantity: str  # in words
    averaged_over: str  # in words
    logs: bool = False  # the quantities are the logs of ratios
    support: str | None = None  # a key of `TRANSFORMS`, if they are bounded
    horizon: Horizon | None = None

    def _labelled[T: pd.DataFrame | xr.DataArray](self, result: T, *notes: str) -> T:
        caveats = naming.caveats(self.fit, self.request.scale, self.logs, self.horizon)
        sentences = [f"{self.quantity}, averaged over {self.averaged_over}.", *caveats, *notes]
        result.attrs = {
            "quantity": self.quantity,
            "averaged_over": self.averaged_over,
            "caption": " ".join(sentences),
        }
        return self.request.labelled(self.fit, result)

    def table(self, prob: float) -> pd.DataFrame:
        index = self.index if self.index.nlevels > 1 else self.index.get_level_values(0)
        found, notes = self.quantities, []
        if isinstance(found, Sampled) and found.heavy_tailed:
            notes = ["Estimates are medians, and each sd is half the central 68% interval."]
        elif isinstance(found, Sampled) and self.logs:
            notes = ["Estimates are medians."]
        table = CaptionedFrame(found.describe(prob, self.logs).set_axis(index))
        if isinstance(found, Linearised) and self.support:
            limits = self.horizon.times if self.horizon and self.horizon.restricts else 1
            most = np.resize(limits, (len(table), 1))  # a mean up to a time is a share of it
            table[["lower", "upper"]] = _within_range(table / most, self.support) * most
        return self._labelled(table, *notes)

    def draws(self) -> xr.DataArray:
        """Combinations of `by` that no row has are NaN."""
        import xarray as xr

        values, posterior = self.quantities.draws(), self.fit.posterior
        axes = [self.index.get_level_values(at).factorize() for at in range(self.index.nlevels)]
        shape = [len(labels) for _, labels in axes]
        require_memory(len(values) * prod(shape), "These draws", "Use fewer columns in by=.")
        full = np.full((len(values), *shape), np.nan)
        full[:, *(codes for codes, _ in axes)] = np.exp(values) if self.logs else values
        chains = posterior.shape[0] if len(values) == posterior.size else 1
        coords = {"chain": np.arange(chains), "draw": np.arange(len(values) // chains)}
        for name, (_, labels) in zip(self.index.names, axes, strict=True):
            coords[shown_names([str(name)], coords)[0]] = np.asarray(labels)
        by_chain = full.reshape(chains, -1, *shape)
        return self._labelled(xr.DataArray(by_chain, coords, list(coords)))


def _within_range(table: pd.DataFrame, support: str) -> np.ndarray:
    """(quantities, 2): the delta method's interval, made on a scale that has no bounds."""
    link, inverse, stretch = TRANSFORMS[support]
    estimate, ends = table[["estimate"]].to_numpy(), table[["lower", "upper"]].to_numpy()
    with np.errstate(all="ignore"):
        moved = inverse(link(estimate) + (ends - estimate) / stretch(estimate))
    return np.where(stretch(estimate) > 0, moved, ends)
