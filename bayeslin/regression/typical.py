"""A regression's parameters at a typical row, before anything is fitted."""

from __future__ import annotations

import numpy as np

from bayeslin.families.abilities import LearnsFromRows
from bayeslin.regression.record import Regression


def typical_given(model: Regression) -> dict[str, np.ndarray]:
    """The family's parameters where optimisers start, and a typical value of each extra."""
    typical = LearnsFromRows.of(model.family).typical_extras
    given = {name: np.full(1, typical.get(name, 1.0)) for name in model.encoding.extras}
    for each in [*model.constants.parameters, *model.response.predicted]:
        given[each.name] = each.constrain(
            each.first_guess(model.statistics, model.noise_scale)[None]
        )
    return given


def typical_noise(model: Regression) -> float:
    """What serves as a residual sd: one row's information about eta, to the power -1/2."""
    if model.encoding.recipe.conditional:
        return 2.0  # as for a row at even odds
    if "class_counts" in model.statistics:
        shares = model.statistics["class_counts"] / model.count
        return float(np.mean(shares * (1 - shares)) ** -0.5)
    eta, given = np.full((1, 1), model.main.moments.mean[-1]), typical_given(model)
    typical = model.family.mean(eta, given)[0]
    return float(model.family.curvature(typical, eta, given).item() ** -0.5)
