"""A family as a PyMC distribution of its own, for one that PyMC lacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.families.base import Family, Given


def declare_custom(
    family: Family,
    log_density: Callable[[Any, Any, Given], Any],
    eta: Any,
    given: Given,
    *,
    dtype: str = "float64",
    prefix: str = "",
) -> tuple[Any, Mapping[str, Any]]:
    """What `Family.declare` returns, for this log density of graphs."""
    vectors = tuple(each.name for each in family.parameters(1.0) if each.dim)
    title = prefix + type(family).__name__
    custom = _Custom(title, tuple(given), log_density, family.simulate, dtype, vectors)
    return custom, {"eta": eta, **given}


@dataclass(frozen=True)
class _Custom:
    """It is called as PyMC's classes are, with `eta` and the `parameters` as keywords."""

    title: str
    parameters: tuple[str, ...]
    log_density: Callable[[Any, Any, Given], Any]
    simulate: Callable[[np.ndarray, Given, np.random.Generator], np.ndarray]
    dtype: str
    vectors: tuple[str, ...]  # the parameters that are one vector for all the rows

    def __call__(self, name: str, **arguments: Any) -> Any:
        import pymc as pm

        return self._made_by(pm.CustomDist, name, **arguments)

    def dist(self, **arguments: Any) -> Any:
        import pymc as pm

        return self._made_by(pm.CustomDist.dist, **arguments)

    def _made_by(self, make: Callable[..., Any], *name: str, **options: Any) -> Any:
        inputs = [options.pop(each) for each in ("eta", *self.parameters)]
        own = {"logp": self._logp, "random": self._random, "dtype": self.dtype}
        axes = ",".join(f"({each})" if each in self.vectors else "()" for each in self.parameters)
        own["signature"] = f"(),{axes}".rstrip(",") + "->()"
        return make(*name, *inputs, **own, class_name=self.title, **options)

    def _logp(self, y: Any, eta: Any, *values: Any) -> Any:
        return self.log_density(y, eta, dict(zip(self.parameters, values, strict=True)))

    def _random(self, *inputs: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        named = dict(zip(("eta", *self.parameters), inputs, strict=True))
        given = {name: named.pop(name).reshape(1, -1) for name in self.vectors}
        shape = np.broadcast_shapes(*map(np.shape, named.values())) if size is None else size
        given |= {name: np.broadcast_to(v, shape).reshape(1, -1) for name, v in named.items()}
        return self.simulate(given.pop("eta"), given, rng).reshape(shape).astype(self.dtype)
