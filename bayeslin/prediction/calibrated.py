"""Prediction intervals that follow a calibration's errors, in place of the model's noise.

An error is the response less a centre, over a spread. Both come from the model, so whatever it
knows of trials, precisions, unequal noise and uncertain coefficients still shapes the interval.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayeslin.calibration import Bounds, Calibration, ErrorTable
from bayeslin.data.design import Design
from bayeslin.data.encoding import Encoding
from bayeslin.errors import CalibrationWarning, warn
from bayeslin.families.base import Given
from bayeslin.families.parameters import NOISE
from bayeslin.fit import Fit
from bayeslin.prediction import links, numbers
from bayeslin.regression.group_average import AveragedBlock
from bayeslin.regression.least_squares import least_squares_of

_NEAR_BOUND = 0.25  # in widths of the interval


@dataclass(frozen=True)
class Forecast:
    """What a regression expects of some rows' linear predictors."""

    eta: np.ndarray  # (channels, rows)
    variance: np.ndarray  # (rows,), of the first channel

    @classmethod
    def of(cls, fit: Fit, rows: Design) -> Forecast:
        """One observation from the average over groups is one from a new group."""
        eta = fit.regression.eta(fit.point, rows)[:, 0]
        if not fit.has_spread:
            return cls(eta, np.zeros(len(rows)))
        blocks = tuple(
            block.of_new_group(len(schema.levels)) if isinstance(block, AveragedBlock) else block
            for schema, block in zip(fit.model.encoding.blocks, rows.blocks, strict=True)
        )
        return cls(eta, links.uncertainty(fit, replace(rows, blocks=blocks))[:, 1])

    def arguments(self, fit: Fit, rows: Design, sds: np.ndarray) -> tuple[np.ndarray, Given]:
        """For the family, with the first channel moved by each row of (draws, rows or 1) `sds`."""
        eta = np.repeat(self.eta[:, None], len(sds), axis=1)
        eta[0] += sds * np.sqrt(self.variance)
        return fit.regression.response.arguments(rows, eta, own_parameters(fit, rows))

    def centre_and_spread(self, fit: Fit, rows: Design) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sd, or where tails are too long for those, the quartiles' versions."""
        family = fit.regression.family
        around = self.arguments(fit, rows, np.array([[-1.0], [0.0], [1.0]]))
        here = self.arguments(fit, rows, np.zeros((1, 1)))
        with np.errstate(all="ignore"):
            centres, noise = family.mean(*around), np.sqrt(family.variance(*here)[0])
            if not (finite := np.isfinite(centres[1] + noise)).all():
                lower, upper = family.distribution(*here).ppf([[0.25], [0.75]])
                centres = np.where(finite, centres, family.distribution(*around).ppf(0.5))
                noise = np.where(finite, noise, upper - lower)
            spread = np.hypot(noise, (centres[2] - centres[0]) / 2)
        return centres[1], np.where(spread > 0, spread, 1.0)


def own_parameters(fit: Fit, rows: Design) -> Given:
    """The family's. Least squares gets the unbiased sigma, on which its covariance rests."""
    model = fit.regression
    own = model.given(fit.point, rows)
    if not (fit.posterior.is_point and model.is_classical):
        return own
    return {**own, NOISE: np.sqrt(least_squares_of(model).noise_variance(own[NOISE]))}


def in_new_groups(encoding: Encoding, rows: Design) -> np.ndarray:
    """(rows,): whether the effect of any of a row's groups is unknown."""
    unknown = np.zeros(len(rows), bool)
    for schema, block in zip(encoding.blocks, rows.blocks, strict=True):
        if schema.kind == "group" and block.codes is not None:
            unknown |= isinstance(block, AveragedBlock) | (block.codes >= len(schema.levels))
    return unknown


def tables_for(fit: Fit, rows: Design) -> Iterator[tuple[ErrorTable, np.ndarray]]:
    """Each table of the calibration, and which rows it serves."""
    assert fit.calibration is not None
    new = in_new_groups(fit.model.encoding, rows)
    yield fit.calibration.table, ~new
    if new.any():
        yield fit.calibration.new_groups or fit.calibration.table, new


def warn_if_beyond(calibration: Calibration, prob: float, tails: int, outcome: str) -> None:
    needed = int(np.ceil(tails / (1 - prob) - 1 - 1e-9))
    if calibration.count < needed:
        warn(
            f"Lower prob, or calibrate on more rows. prob={prob:g} takes {needed:,} errors to "
            f"calibrate, and this fit has those of {calibration.source}. So {outcome}.",
            CalibrationWarning,
        )


def ceilings(bounds: Bounds, rows: Design) -> np.ndarray:
    return np.minimum(np.full(len(rows), bounds.ceiling), rows.extras.get("trials", np.inf))


def interval(fit: Fit, rows: Design, prob: float) -> np.ndarray:
    """(rows, 2), for new observations: the calibrated one, or else the model's own."""
    if fit.calibration is None:
        return numbers.interval(fit, rows, prob, "observation")
    return interval_around(fit, rows, Forecast.of(fit, rows), prob)


def interval_around(fit: Fit, rows: Design, forecast: Forecast, prob: float) -> np.ndarray:
    assert fit.calibration is not None
    warn_if_beyond(fit.calibration, prob, 2, "the intervals' ends assume normal tails")
    centre, spread = forecast.centre_and_spread(fit, rows)
    tail, bounds = (1 - prob) / 2, fit.calibration.bounds
    limits = np.array([np.full(len(rows), bounds.floor), ceilings(bounds, rows)])
    ends, piled = np.empty((2, len(rows))), np.empty((2, len(rows)), bool)
    for table, which in tables_for(fit, rows):
        at = centre[which]
        for side, level in enumerate([tail, 1 - tail]):
            ends[side, which] = at + spread[which] * table.between(at, level)
            piled[side, which] = np.interp(at, table.knots, table.at_bounds[:, side]) > tail
    # An end just inside a bound would miss all the responses that lie on it.
    ends = np.where(piled & (abs(ends - limits) < _NEAR_BOUND * (ends[1] - ends[0])), limits, ends)
    ends = ends.round() + 0.0 if bounds.whole else ends  # adding turns -0.0 into 0.0
    return ends.clip(*limits).T
