"""Turning `Prior` objects into variables of the PyMC model under construction."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from bayeslin.errors import PriorError
from bayeslin.priors import Prior, is_flat, is_hierarchical, pymc_distribution

_POSITIVE_ARGUMENTS = ("sigma", "tau", "b", "nu", "lam", "scale")
_LOCATIONS = {
    "Normal": "mu",
    "StudentT": "mu",
    "Laplace": "mu",
    "Logistic": "mu",
    "Cauchy": "alpha",
}
_as_written: ContextVar[bool] = ContextVar("as_written", default=False)


@contextmanager
def as_written() -> Iterator[None]:
    """Inside, variables are declared for readers: with plain numbers, and as their priors say."""
    token = _as_written.set(True)
    try:
        yield
    finally:
        _as_written.reset(token)


def data(name: str, values: Any, dims: Sequence[str] | None = None) -> Any:
    """Numbers that a refit may replace without compiling again. Readers can replace only rows."""
    import pymc as pm
    import pytensor.tensor as pt

    values = np.asarray(values, dtype=float)
    if _as_written.get() and "row" not in (dims or ()):
        return pt.constant(values)
    return pm.Data(name, values, dims=dims)


def legal_name(text: str) -> str:
    """Without the separators that netCDF, PyMC and nutpie each reserve."""
    return text.replace("/", "÷").replace("::", ":").replace(",", ";").strip(":")


def alike(priors: Sequence[Prior], owners: Iterable[Hashable]) -> list[list[int]]:
    """Positions, grouped so that one variable can hold each group.

    Its priors differ only in their numbers. Those that learn a scale must have one owner.
    """
    groups = dict[Hashable, list[int]]()
    for at, (prior, owner) in enumerate(zip(priors, owners, strict=True)):
        form = owner if is_hierarchical(prior) else (prior.distribution, *sorted(prior.parameters))
        groups.setdefault(form, []).append(at)
    return list(groups.values())


def arguments(name: str, priors: Sequence[Prior], *, vector: bool) -> dict[str, Any]:
    """The arguments of priors that differ only in their numbers, one prior for each element."""
    declared = {}
    for argument, first in priors[0].parameters.items():
        if isinstance(first, Prior):
            declared[argument] = hyperparameter(name, argument, first)
        elif np.isinf(numbers := [prior.parameters[argument] for prior in priors]).all():
            declared[argument] = first  # PyMC takes only a constant infinity as no bound
        else:
            vector_of = vector and not (_as_written.get() and len(set(numbers)) == 1)
            declared[argument] = data(f"{name}_{argument}", numbers if vector_of else first)
    return declared


def hyperparameter(name: str, argument: str, prior: Prior) -> Any:
    return variable(f"{name}_{argument}", prior, positive=argument in _POSITIVE_ARGUMENTS)


def variable(
    name: str,
    prior: Prior | Sequence[Prior],
    *,
    positive: bool = False,
    below_one: bool = False,
    shift: Any = 0,
    zero_sum_axis: int | None = None,
    **where: Any,
) -> Any:
    """Declare `name`, which is `shift` more than a value with this prior.

    A sequence gives a prior for each element of the last axis. `where` holds PyMC's `dims`,
    `shape` and the like.
    """
    import pymc as pm

    from bayeslin.declare.noncentring import Standardise, SumToZero
    from bayeslin.declare.prior_distributions import distribution_of

    priors = [prior] if isinstance(prior, Prior) else prior
    first = priors[0]
    if zero_sum_axis is not None:
        where["default_transform"] = SumToZero([zero_sum_axis])
    elif _as_written.get() and first.distribution == "Normal" and not positive:
        where["default_transform"] = None if "transform" in where else Standardise()
    if below_one and is_flat(first):
        return pm.Uniform(name, 0, 1, **where)
    distribution = distribution_of(name, first, positive=positive, below_one=below_one)
    if first.distribution in ("Flat", "Reciprocal") or (is_flat(first) and isinstance(shift, int)):
        return distribution(name, **where)
    given = arguments(name, priors, vector=not isinstance(prior, Prior))
    if _as_written.get() and first.distribution == "Exponential" and not is_hierarchical(first):
        # PyMC keeps the mean, and prints it only if it need not work it out.
        given = {"scale": 1 / given["lam"].data} if "lam" in given else given
    if not isinstance(shift, int):
        if (location := _LOCATIONS.get(first.distribution)) is None:
            value = pm.Flat(name, **where)
            pm.Potential(f"{name}_prior", pm.logp(distribution.dist(**given), value - shift))
            return value
        given[location] = given.get(location, 0) + shift
    funnels = is_hierarchical(first) and not positive and _is_location_scale(first)
    if funnels and not _as_written.get():
        # Non-centred, or a small scale pinches the posterior into a funnel.
        location, scale = given.pop("mu", 0), given.pop("sigma")
        standard = distribution(f"{name}_standard", **given, mu=0, sigma=1, **where)
        return pm.Deterministic(name, location + scale * standard, dims=where.get("dims"))
    return distribution(name, **given, **where)


def scaled_normal(name: str, sd: Any, information: Any, dims: Sequence[str]) -> Any:
    """Normals around zero whose sd is learnt. `information` is the data's precision for each."""
    import pymc as pm

    from bayeslin.declare.noncentring import Standardise

    if _as_written.get():
        return pm.Normal(name, 0, sd, dims=dims, default_transform=Standardise())
    standard = standard_normal(name, sd**2 * information, dims=dims)
    return pm.Deterministic(name, standard * sd, dims=dims)


def standard_normal(name: str, signal: Any, **where: Any) -> Any:
    """Standard normals, each declared times a factor that brings its posterior sd near 1.

    `signal` is the prior variance of what each one multiplies, over the data's variance for it.
    Weak signals are thus non-centred and strong ones centred, and neither forms a funnel.
    """
    import pymc as pm

    stretch = pm.math.sqrt(1 + signal)
    return pm.Normal(f"{name}_stretched", sigma=stretch, **where) / stretch


def _is_location_scale(prior: Prior) -> bool:
    return prior.distribution in ("Normal", "StudentT") and "sigma" in prior.parameters


def require_truncatable(name: str, prior: Prior) -> None:
    if not hasattr(pymc_distribution(prior), "logcdf"):
        raise PriorError(
            f"The prior {prior} reaches beyond the values that {name!r} can take, and PyMC cannot "
            f"truncate it, since it has no distribution function for {prior.distribution}. Use "
            "another prior, such as Gamma for a positive parameter or Beta for a probability."
        )


def observe(
    distribution: Any,
    given: Mapping[str, Any],
    values: Any,
    weights: Any,
    name: str = "y",
    dims: Any = "row",
) -> None:
    """Declare the likelihood of `values`, in which a weight counts a row that many times."""
    import pymc as pm

    if weights is None:
        distribution(name, **given, observed=values, dims=dims)
    else:
        by_row = pm.logp(distribution.dist(**given), values)
        pm.Potential(name, (weights * by_row.T).sum())
