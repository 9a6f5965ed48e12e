"""The PyMC distribution of each `Prior`. Importing this imports PyMC."""

from __future__ import annotations

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import HalfFlatRV, PositiveContinuous

from bayeslin.declare.declaring import require_truncatable
from bayeslin.priors import Prior, is_flat, pymc_distribution, reaches_beyond


def distribution_of(name: str, prior: Prior, *, positive: bool, below_one: bool = False) -> Any:
    """A PyMC class, or something that is called and has `dist` as they do."""
    if is_flat(prior):
        return pm.HalfFlat if positive or prior.distribution == "HalfFlat" else pm.Flat
    if prior.distribution == "Reciprocal":
        return Reciprocal
    if prior.distribution == "LogitNormal":
        return LogitNormal
    if reaches_beyond(prior, "unit" if below_one else "positive" if positive else "real"):
        require_truncatable(name, prior)
        return _Truncated(prior, upper=1 if below_one else None)
    return pymc_distribution(prior)


class _Truncated:
    def __init__(self, prior: Prior, upper: float | None) -> None:
        self.whole, self.names = pymc_distribution(prior), list(prior.parameters)
        self.ends = {"lower": 0, "upper": upper}
        self.__name__ = f"Truncated{self.whole.__name__}"

    def __call__(self, name: str, **arguments: Any) -> Any:
        whole = self.whole.dist(**{key: arguments.pop(key) for key in self.names})
        return pm.Truncated(name, whole, **self.ends, **arguments)

    def dist(self, shape: Any = None, **arguments: Any) -> Any:
        return pm.Truncated.dist(self.whole.dist(**arguments), **self.ends, shape=shape)


class LogitNormal(pm.LogitNormal):
    """PyMC's own has no transform, so a sampler would step outside (0, 1)."""

    transform = pm.distributions.transforms.logodds

    def __new__(cls, name: str, **arguments: Any) -> Any:
        return pm.LogitNormal(name, **{"default_transform": cls.transform, **arguments})


class _ReciprocalRV(HalfFlatRV):
    name = "reciprocal"
    _print_name = ("Reciprocal", r"\operatorname{Reciprocal}")


class Reciprocal(PositiveContinuous):
    """The improper density 1 / x."""

    rv_op = _ReciprocalRV()

    @classmethod
    def dist(cls, **where: Any) -> Any:
        return super().dist([], **where)

    def logp(value: Any) -> Any:
        return -pt.log(value)
