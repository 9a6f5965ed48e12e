"""The units of the adaptive prior's columns in format 2, which depended on their storage."""

from __future__ import annotations

import numpy as np

from bayeslin.data.moments import Statistics
from bayeslin.model import Settled
from bayeslin.terms.shared_scale import UNITS, column_units


def settled(statistics: Statistics) -> Settled:
    moments, nonzero = (
        statistics["moments"],
        statistics.get("nonzero", statistics.get("dense_nonzero")),
    )
    units = column_units(moments, None)
    if nonzero is None:
        return {UNITS: units}
    mean, variance, density = moments.mean[:-1], moments.sd[:-1] ** 2, nonzero / statistics["count"]
    indicator = np.isclose(variance, mean * (1 - mean), rtol=1e-9, atol=0)
    rare = (density > 0) & (density < 0.5) & ~indicator
    units[rare] = own = np.sqrt((variance + mean**2)[rare] / density[rare])
    if "nonzero" in statistics and rare.any():
        shared = np.quantile(own, 0.5, weights=density[rare], method="inverted_cdf")
        units[rare] = np.clip(shared, own / 10, own * 10)
        units[density == 0] = shared
    return {UNITS: units}
