"""A regression's other starts, where its noise or a coefficient's prior has heavy tails."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.families.censored import uncensored
from bayeslin.families.student_t import StudentT
from bayeslin.regression.standardised import Coefficients, Standardised
from bayeslin.regression.starts import outliers

_PRIOR_MEANING = (
    "A heavy-tailed prior that conflicts with the data leaves one mode near its own centre and "
    "another where the data point. Use a wider prior, or a normal one."
)
_CONFLICT = 2  # in the prior's scales
_MOST_CONFLICTS = 8
# An exact fit starts this many log units below the usual sigma, from where its collapse is seen.
_DEEPEST = 15


def modes_meaning(vector: Standardised) -> str:
    """Empty if neither has heavy tails."""
    sentences = [outliers.MEANING] * isinstance(uncensored(vector.model.family), StudentT)
    heavy_prior = any(part.prior.inverse_nu.any() for part in vector.parts)
    return " ".join(sentences + [_PRIOR_MEANING] * heavy_prior)


def other_starts(vector: Standardised, rows: Rows, mode: np.ndarray) -> np.ndarray:
    starts = [_at_prior_centres(part, mode) for part in vector.parts]
    if (
        isinstance(uncensored(vector.model.family), StudentT)
        and vector.model.main.width <= outliers.MOST_COLUMNS
    ):
        starts.append(_without_outliers(vector, rows))
    return np.vstack(starts)


def _at_prior_centres(part: Coefficients, mode: np.ndarray) -> np.ndarray:
    """The mode with each far-flung coefficient moved to its prior's centre, and then all."""
    fixed, prior = part.fixed, part.prior
    scale = np.sqrt(prior.precision) * fixed.units * (prior.inverse_nu > 0)
    centre = (prior.mu - fixed.origin) / fixed.units
    if not fixed.prior_is_centred:
        centre[0] += fixed.shift(part.centred(mode[None]))[0, 0] / fixed.units[0]
    centre = part.tiled(centre)
    distance = np.abs(mode[part.span] - centre) * part.tiled(scale)
    far = np.flatnonzero(distance > _CONFLICT)
    nearest = far[np.argsort(distance[far])[:_MOST_CONFLICTS]]
    moved = [[at] for at in nearest] + [far] * (len(far) > 1)
    starts = np.tile(mode, (len(moved), 1))
    for start, which in zip(starts, moved, strict=True):
        start[part.span][which] = centre[which]
    return starts


def _without_outliers(vector: Standardised, rows: Rows) -> np.ndarray:
    main, usual = vector.model.main, vector.start()
    fits = outliers.outlier_fits(*outliers.sample_of(rows, main)[:3])
    starts = np.tile(usual, (len(fits.sigma), 1))
    starts[:, : main.width] = fits.coefficients
    logs = {"sigma": np.log(fits.sigma), "nu": np.log(fits.nu)}
    for at, each in enumerate(vector.constants.parameters, vector.split):
        starts[:, at] = np.maximum(logs[each.name], usual[at] - _DEEPEST)
    for part in vector.parts[1:]:  # a parameter with a formula of its own
        if part.fixed.first:
            scale = part.fixed.scale
            starts[:, part.span.start] = (logs[str(scale.parameter)] - scale.location) / scale.unit
    return starts
