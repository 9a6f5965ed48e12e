"""The default priors of formats 1 and 2, which stored the statistics and not the priors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeslin.data.moments import Statistics
from bayeslin.families.known_errors import KnownErrors
from bayeslin.model import Settled, Specification
from bayeslin.priors import Prior, prior_from_json
from bayeslin.regression.specification import RegressionSpecification
from bayeslin.storage.migrations import Header
from bayeslin.terms.group import Group
from bayeslin.terms.priors.whitened import NO_BASIS
from bayeslin.terms.shared_scale import UNITS, column_units
from bayeslin.terms.weak_slopes import named_numbers

_WIDTH = 2.5  # each slope was normal, with this many units of eta for an sd of its column


def settled(header: Header, specification: Specification, statistics: Statistics) -> Settled:
    """The file lists `prior_`: all of it, or of a regression the first 5,000 entries."""
    listed = {label: prior_from_json(prior) for label, prior in header["priors_used"].items()}
    if not isinstance(specification, RegressionSpecification):
        return listed
    is_flat = specification.prior in ("flat", "jeffreys")
    if is_flat and not specification.encoding.groups:
        return {}
    model = replace(specification, prior="flat").build(statistics)
    # Group effects had their priors as they are reported.
    bases = {term.basis_key: NO_BASIS for term in model.effects.terms if isinstance(term, Group)}
    if is_flat:
        return bases
    found: dict[str, Prior | np.ndarray] = {
        **bases,
        "sigma": Prior("Exponential", lam=1 / model.noise_scale),
        "dispersion": Prior("Exponential", lam=1),
        "cutpoints": Prior("Normal", mu=0, sigma=_WIDTH),
    }
    found[UNITS] = _adaptive_units(statistics)
    for fixed in model.fixed:
        unit = fixed.scale.unit
        if fixed is model.main and isinstance(model.family, KnownErrors):
            unit = max(fixed.moments.sd[-1], model.family.typical_se or 0)
        sds = _WIDTH * fixed.scores.prior_share * unit / fixed.moments.scale[:-1]
        found |= named_numbers(fixed.coef, np.zeros(len(sds)), sds, fixed.moments.mean[:-1])
    return found | listed


def _adaptive_units(statistics: Statistics) -> np.ndarray:
    """Of the adaptive prior's columns in format 2, where they depended on the storage."""
    moments = statistics["moments"]
    nonzero = statistics.get("nonzero", statistics.get("dense_nonzero"))
    units = column_units(moments, None)
    if nonzero is None:
        return units
    mean, variance, density = moments.mean[:-1], moments.sd[:-1] ** 2, nonzero / statistics["count"]
    indicator = np.isclose(variance, mean * (1 - mean), rtol=1e-9, atol=0)
    rare = (density > 0) & (density < 0.5) & ~indicator
    units[rare] = own = np.sqrt((variance + mean**2)[rare] / density[rare])
    if "nonzero" in statistics and rare.any():
        shared = np.quantile(own, 0.5, weights=density[rare], method="inverted_cdf")
        units[rare] = np.clip(shared, own / 10, own * 10)
        units[density == 0] = shared
    return units
