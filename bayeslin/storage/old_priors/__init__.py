"""The default priors of formats 1 and 2, which stored the statistics and not the priors."""

from __future__ import annotations

from bayeslin.data.moments import Statistics
from bayeslin.model import Settled, Specification
from bayeslin.regression.specification import RegressionSpecification
from bayeslin.storage.migrations import Header
from bayeslin.storage.old_priors import generative, regression


def settled(header: Header, specification: Specification, statistics: Statistics) -> Settled:
    if isinstance(specification, RegressionSpecification):
        return regression.settled(header, specification, statistics)
    return generative.settled(header)
