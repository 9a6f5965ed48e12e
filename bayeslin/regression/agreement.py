"""A user's family is defined twice, in PyMC and in SciPy. This checks that it is consistent."""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakSet

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import DataWarning, OptionError, warn
from bayeslin.families.base import Family, Given, is_shipped
from bayeslin.families.censored import uncensored
from bayeslin.families.conditional import ConditionalFamily
from bayeslin.families.parameters import Parameter
from bayeslin.priors import (
    SUPPORTS,
    interpreted,
    interpreter,
    is_flat,
    is_hierarchical,
    pymc_distribution,
    reaches_beyond,
)
from bayeslin.regression.record import Regression

_PROBES = 24
_MOST_CUT = 0.01  # of a weak prior's mass
_agreed: WeakSet[type[Family]] = WeakSet()


def require_agreement(model: Regression) -> None:
    """Once for each class. The tests do the same for the families that we ship."""
    family = uncensored(model.family)
    kind, parameters = type(family), [*model.constants.parameters, *model.response.predicted]
    for each in parameters:
        _warn_of_cut(each)
    if is_shipped(kind) or kind in _agreed or family.response != "number":
        return
    if isinstance(family, ConditionalFamily):  # its probes must be real strata
        return
    from pymc.logprob.utils import ParameterValueError

    # No probe is at 0 or 1, where a rate and a scale, or an sd and a variance, are the same.
    rng, scale = np.random.default_rng(0), model.main.scale
    eta = model.main.moments.mean[-1] + scale.unit * rng.uniform(0.1, 0.6, (1, _PROBES))
    given = {name: rng.integers(2, 9, _PROBES) * 1.0 for name in model.encoding.extras}
    for each in parameters:
        usual = each.first_guess(model.statistics, model.noise_scale)
        given[each.name] = each.constrain(usual[None] + rng.uniform(0.25, 0.65))
    with np.errstate(all="ignore"):
        y = family.distribution(eta, given).ppf(rng.uniform(0.05, 0.95, _PROBES))[0]
        possible = np.isfinite(y)  # a link may not allow every eta
        y, eta = y[possible], eta[:, possible]
        given = {name: v if v.ndim == 2 else v[possible] for name, v in given.items()}
        try:
            declared = _declared(family, y, eta[0], given)
        except ParameterValueError:
            declared = np.full(len(y), -np.inf)
        for name, ours in ("distribution", Family.log_density), ("log_density", kind.log_density):
            values = ours(family, y, eta, given)[0]
            if (differs := ~np.isclose(values, declared, rtol=1e-5, atol=1e-5)).any():
                at = differs.argmax()
                raise OptionError(
                    f"{kind.__name__}.declare and {kind.__name__}.{name} are different "
                    f"distributions: at eta = {eta[0, at]:.3g}, the log density of {y[at]:.3g} is "
                    f"{declared[at]:.5g} by the first and {values[at]:.5g} by the second. Check "
                    "how each is parameterised, such as by a rate or by a scale."
                )
    _agreed.add(kind)


def require_strata_agreement(model: Regression, every: Design) -> None:
    """The same for a conditional family, and for the derivatives on which its intervals rest."""
    if is_shipped(kind := type(model.family)) or kind in _agreed:
        return
    rows, response, rng = every.take_units(slice(_PROBES)), model.response, np.random.default_rng(0)
    (eta, move), step = rng.uniform(-1, 1, (2, 1, 1, len(rows))), 1e-5
    start = (each.first_guess(model.statistics, 1.0) for each in model.constants.parameters)
    own = model.constants.constrain(np.concatenate([[], *start])[None] + 0.3)
    declared = _declared(model.family, rows.response, eta[0, 0], {**response.extras(rows), **own})

    def along(function: Callable[..., np.ndarray]) -> np.ndarray:
        above, below = (function(rows, eta + each * move, own) for each in (step, -step))
        return (above - below) / (2 * step)

    weights = rows.frequencies
    pairs = {
        "declare_log_density": (declared @ weights, response.total(rows, eta.copy(), own)),
        "slope": ((response.slope(rows, eta, own) * move) @ weights, along(response.total)),
        "curvature_times": (response.curvature_times(rows, eta, own, move), -along(response.slope)),
    }
    for name, (theirs, ours) in pairs.items():
        if not np.allclose(theirs, ours, rtol=1e-4, atol=1e-5 * weights.mean()):
            raise OptionError(
                f"{kind.__name__}.{name} does not agree with {kind.__name__}.log_density on the "
                "first strata of these rows. Check both, and the signs of the derivatives."
            )
    _agreed.add(kind)


def _declared(family: Family, y: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
    """Each row's log density by PyMC, under one draw."""
    import pymc as pm
    import pytensor.tensor as pt

    graphs = {name: pt.as_tensor(v[0, 0] if v.ndim == 2 else v) for name, v in given.items()}
    distribution, arguments = family.declare(pt.as_tensor(eta), graphs)
    return interpreted([], pm.logp(distribution.dist(**arguments), y))()


def _warn_of_cut(parameter: Parameter) -> None:
    """A weak prior with real mass outside the support suggests that the support is wrong."""
    weak, (lower, upper) = parameter.weak, SUPPORTS[parameter.support]
    if is_flat(weak) or is_hierarchical(weak) or not reaches_beyond(weak, parameter.support):
        return
    import pymc as pm

    variable = pymc_distribution(weak).dist(**weak.parameters, shape=4000)
    draws = pm.draw(variable, random_seed=0, mode=interpreter())
    if (share := np.mean((draws < lower) | (draws > upper))) > _MOST_CUT:
        warn(
            "Give the Parameter support='real' if it can take any value, or else a weak prior "
            f"within its range. {parameter.name!r} is held between {lower:g} and {upper:g}, "
            f"although about {share:.0%} of its weak prior, {weak}, lies outside.",
            DataWarning,
        )
