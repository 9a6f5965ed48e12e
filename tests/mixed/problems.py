"""What the engines would be handed, with no time spent on a fit."""

from contextlib import suppress
from unittest.mock import patch


def problem_of(estimator, data):
    with (
        patch("bayeslin.fit.solve", side_effect=InterruptedError) as solve,
        suppress(InterruptedError),
    ):
        estimator.fit(data)
    return solve.call_args.args[0]
