"""A PyMC model as a function of one whitened vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.declare.declaration import free_draws
from bayeslin.engines.targets import complete, target_of
from bayeslin.generative.model import GenerativeModel
from bayeslin.mixed.marginal import Marginal
from bayeslin.model import Model
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.posterior import Params, count_draws
from bayeslin.priors import interpreted
from bayeslin.protocols import Expansion, Target, difference_gradient
from bayeslin.regression import mixed
from bayeslin.regression.record import Regression


def rough_draws(model: Model, rows: Rows, approximate: Callable[[Target], Params]) -> Params:
    """Some hundreds of draws near the posterior, by the names of the declaration's free variables.

    They only set the coordinates in which NUTS starts. A variable may be left out.
    """
    if isinstance(model, GenerativeModel):
        return model.rough_draws()
    if isinstance(model, GibbsPlane):
        return model.rough_draws(rows)
    assert isinstance(model, Regression)
    guide = model.with_prior("weak") if model.why_no_derivatives else model
    make = mixed.guide if guide.effects.terms else target_of
    draws = approximate(target := make(guide, rows, jacobian=True))
    if isinstance(target, Marginal):
        draws = complete(guide, draws, rows, np.random.default_rng(0))
    return free_draws(model, draws, rows)


class FlatModel:
    """The unconstrained free variables, end to end, are `centre + root·z`.

    The model's rough draws set `centre` and `root`, so z is near a standard normal whatever the
    columns' units. `root` is a vector of scales where a full matrix would be too noisy.
    """

    def __init__(self, declared: Any, reported: Sequence[str], rough: Params) -> None:
        self.declared = declared
        self.reported = [name for name in reported if name in declared.named_vars]
        starts = _starting_values(declared)
        self.shapes = [start.shape for start in starts]
        count, rng = count_draws(rough) if rough else 100, np.random.default_rng(0)
        guesses = np.hstack(
            [
                _unconstrained(declared, variable, rough.get(variable.name), start, count, rng)
                for variable, start in zip(declared.free_RVs, starts, strict=True)
            ]
        )
        self.fully_guessed = all(variable.name in rough for variable in declared.free_RVs)
        self.centre = guesses.mean(axis=0)
        self.root = guesses.std(axis=0)
        if self.fully_guessed and 4 * len(self.centre) <= count:
            self.root = np.linalg.qr(guesses - self.centre, mode="r").T / np.sqrt(count)

    def graphs(self, z: Any, centre: Any, root: Any, *, jacobian: bool) -> list[Any]:
        """The log density, then each reported parameter."""
        from pytensor.graph import graph_replace

        declared = self.declared
        flat, at, pieces = centre + (root @ z if self.root.ndim == 2 else root * z), 0, {}
        for variable, shape in zip(declared.free_RVs, self.shapes, strict=True):
            size = int(np.prod(shape))
            pieces[declared.rvs_to_values[variable]] = flat[at : at + size].reshape(shape)
            at += size
        reported = declared.replace_rvs_by_values([declared[name] for name in self.reported])
        return graph_replace([declared.logp(jacobian=jacobian), *reported], pieces, strict=False)


def _starting_values(declared: Any) -> list[np.ndarray]:
    from pymc.initial_point import make_initial_point_expression

    expressions = make_initial_point_expression(
        free_rvs=declared.free_RVs,
        rvs_to_transforms=declared.rvs_to_transforms,
        initval_strategies=declared.rvs_to_initial_values,
        return_transformed=True,
    )
    return [np.asarray(value) for value in interpreted([], expressions)()]


def _unconstrained(
    declared: Any,
    variable: Any,
    draws: np.ndarray | None,
    start: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(count, size): the draws where the prior allows them, else points around PyMC's start."""
    import pytensor.tensor as pt

    guesses = start.ravel() + 0.5 * rng.standard_normal((count, start.size))
    if draws is None:
        return guesses
    if (transform := declared.rvs_to_transforms[variable]) is not None:
        draws = interpreted([], transform.forward(pt.as_tensor(draws), *variable.owner.inputs))()
    for guess, column in zip(guesses.T, np.reshape(draws, guesses.shape).T, strict=True):
        allowed = np.isfinite(column)
        if allowed.sum() > 20 and np.ptp(column[allowed]) > 0:
            guess[:] = np.where(allowed, column, rng.choice(column[allowed], count))
    return guesses


class DeclaredTarget(Target):
    """The declaration's own log density, for priors that the shortcuts do not cover."""

    why_no_convergence = (
        "The mode may lie at a prior's bound or kink, or may not exist. A Laplace prior's kink "
        "can be reached only on a regression's coefficients, and only if their other priors are "
        "flat, normal, Student-t or Cauchy. Use method='sample', or other priors."
    )

    def __init__(self, model: FlatModel, *, jacobian: bool) -> None:
        import pytensor.tensor as pt
        from pytensor.graph import rewrite_graph

        z = pt.dvector()
        constants = pt.as_tensor(model.centre), pt.as_tensor(model.root)
        density, *reported = model.graphs(z, *constants, jacobian=jacobian)
        density = rewrite_graph(density, include=["canonicalize", "stabilize"])
        self.names, self.start = model.reported, np.zeros(len(model.centre))
        self._density = interpreted([z], density)
        self._gradient = interpreted([z], pt.grad(density, z))
        self._reported = interpreted([z], reported)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return np.array([self._density(theta) for theta in thetas])

    def gradient(self, thetas: np.ndarray, *, rough: bool = False) -> np.ndarray:
        return np.array([self._gradient(theta) for theta in thetas])

    def constrain(self, thetas: np.ndarray) -> Params:
        by_name = zip(*(self._reported(theta) for theta in thetas), strict=True)
        return {name: np.array(draws) for name, draws in zip(self.names, by_name, strict=True)}

    def expand(self, theta: np.ndarray) -> Expansion:
        hessian = difference_gradient(self.gradient, theta[None], 0, step=1e-4)[0]
        return Expansion(
            float(self._density(theta)), self._gradient(theta), -(hessian + hessian.T) / 2
        )
