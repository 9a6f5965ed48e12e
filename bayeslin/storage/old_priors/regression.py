"""The default priors of regressions in formats 1 and 2."""

from __future__ import annotations

from bayeslin.data.moments import Statistics
from bayeslin.likelihoods.base import Settled
from bayeslin.likelihoods.conditional.specification import RegressionSpecification
from bayeslin.priors import prior_from_json
from bayeslin.storage.migrations import Header


def settled(
    header: Header, specification: RegressionSpecification, statistics: Statistics
) -> Settled:
    """The file lists the first 5,000 entries of `prior_`."""
    return {label: prior_from_json(prior) for label, prior in header["priors_used"].items()}
