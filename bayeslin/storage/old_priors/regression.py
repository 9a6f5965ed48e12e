"""The default priors of regressions in formats 1 and 2."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeslin.data.moments import Statistics
from bayeslin.families.known_errors import KnownErrors
from bayeslin.model import Settled
from bayeslin.priors import Prior, prior_from_json
from bayeslin.regression.record import Regression
from bayeslin.regression.specification import RegressionSpecification
from bayeslin.storage.migrations import Header
from bayeslin.storage.old_priors import adaptive
from bayeslin.terms.group import Group
from bayeslin.terms.priors.whitened import NO_BASIS
from bayeslin.terms.weak_slopes import named_numbers

_WIDTH = 2.5  # each slope was normal, with this many units of eta for an sd of its column


def settled(
    header: Header, specification: RegressionSpecification, statistics: Statistics
) -> Settled:
    """The file lists the first 5,000 entries of `prior_`, and the slopes come first."""
    is_flat = specification.prior in ("flat", "jeffreys")
    if is_flat and not specification.encoding.groups:
        return {}
    model = replace(specification, prior="flat").build(statistics)
    assert isinstance(model, Regression)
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
    found |= adaptive.settled(statistics)
    for fixed in model.fixed:
        unit = fixed.scale.unit
        if fixed is model.main and isinstance(model.family, KnownErrors):
            unit = max(fixed.moments.sd[-1], model.family.typical_se or 0)
        sds = _WIDTH * fixed.scores.prior_share * unit / fixed.moments.scale[:-1]
        found |= named_numbers(fixed.coef, np.zeros(len(sds)), sds, fixed.moments.mean[:-1])
    return found | {label: prior_from_json(prior) for label, prior in header["priors_used"].items()}
