"""The priors of discriminants, naive Bayes and the perceptron in formats 1 and 2.

Those files list every number of them, so no old rule has to be run again.
"""

from __future__ import annotations

from bayeslin.model import Settled
from bayeslin.priors import prior_from_json
from bayeslin.storage.migrations import Header


def settled(header: Header) -> Settled:
    return {key: prior_from_json(prior) for key, prior in header["priors_used"].items()}
