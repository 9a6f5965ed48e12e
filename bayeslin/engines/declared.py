"""A model's PyMC declaration as a function of one vector, which is near a standard normal.

Three steps lead there from the declared variables. Their transforms free them of constraints and
non-centre them. Those whose scale is learnt are then centred again, as far as their data call for.
Last, rough draws from the posterior whiten them all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.declare.model import unreported_draws
from bayeslin.engines.targets import complete, is_profiled, target_of
from bayeslin.generative.model import GenerativeModel
from bayeslin.mixed.marginal import Marginal
from bayeslin.model import Model
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.posterior import Params, count_draws
from bayeslin.priors import interpreted
from bayeslin.protocols import Expansion, Target, difference_gradient
from bayeslin.regression import mixed
from bayeslin.regression.absorbed.conditional import with_absorbed
from bayeslin.regression.absorbed.profile import ProfileTarget, anchored
from bayeslin.regression.record import Regression

_ROUGH_DRAWS = 400
_UNGUESSED_SD = 0.5  # of a coordinate that has no rough draws, around PyMC's start
_PROBES = 256  # gradients that measure the curvature, which is exact up to this many coordinates


def rough_draws(model: Model, rows: Rows, approximate: Callable[[Target], Params]) -> Params:
    """Some hundreds of draws near the posterior. Any variable may be left out."""
    rng = np.random.default_rng(0)
    if isinstance(model, GenerativeModel):
        return {
            name: v for part in model.parts for name, v in part.draws(_ROUGH_DRAWS, rng).items()
        }
    if isinstance(model, GibbsPlane):
        return model.rough_draws(rows)
    assert isinstance(model, Regression)
    guide = model.with_prior("weak") if model.why_no_derivatives else model
    if guide.absorbed and is_profiled(guide):
        draws = approximate(ProfileTarget(guide, rows, jacobian=True))
        guide = anchored(guide, rows.in_memory(), draws["coef"].mean(axis=0))
        return {name: np.asarray(each) for name, each in with_absorbed(guide, draws, rng).items()}
    make = mixed.guide if guide.effects.terms else target_of
    draws = approximate(target := make(guide, rows, jacobian=True))
    if isinstance(target, Marginal):
        draws = complete(guide, draws, rows, rng)
    return {**draws, **{name: each.draws for name, each in unreported_draws(model, draws).items()}}


class FlatModel:
    """The coordinates of the free variables, end to end, are `centre + scales·z`.

    Among those that are `dense`, the matrix `root` takes the place of `scales`.
    """

    def __init__(self, declared: Any, reported: Sequence[str], rough: Params) -> None:
        self.declared = declared
        self.reported = [name for name in reported if name in declared.named_vars]
        starts = _starting_values(declared)
        self.shapes, sizes = [each.shape for each in starts], [each.size for each in starts]
        self._spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
        self._is_learnt = [_has_learnt_spread(declared, each) for each in declared.free_RVs]
        start = np.concatenate([each.ravel() for each in starts])

        guesses, spreads = self._unconstrained(rough)
        known = _fill_gaps(guesses, spreads)
        self._information = None
        if any(self._is_learnt):
            self._information = self._information_at(np.where(known, guesses.mean(axis=0), start))
            guesses *= np.sqrt(1 + self._information * spreads**2)
        self.centre = np.where(known, guesses.mean(axis=0), start)
        self.scales = np.where(known, guesses.std(axis=0), _UNGUESSED_SD)

        # With fewer than four draws to a coordinate, a matrix would be too noisy.
        others, self.dense = known & ~np.repeat(self._is_learnt, sizes), np.zeros(0, dtype=int)
        for at in map(np.flatnonzero, (known, others)):
            if 0 < 4 * len(at) <= len(guesses):
                root = np.linalg.qr(guesses[:, at] - self.centre[at], mode="r").T
                self.root = root / np.sqrt(len(guesses))
                if (np.abs(np.diag(self.root)) > 1e-12 * self.scales[at]).all():
                    self.dense = at
                    break

    @property
    def is_decorrelated(self) -> bool:
        return len(self.dense) == len(self.centre)

    def graphs(self, z: Any, *, jacobian: bool) -> list[Any]:
        """The log density, then each reported parameter."""
        from pytensor.graph import graph_replace

        moves = self.root @ z if self.is_decorrelated else self.scales * z
        if 0 < len(self.dense) < len(self.centre):
            moves = moves[self.dense].set(self.root @ z[self.dense])
        density, values, _ = self._density(self.centre + moves, jacobian=jacobian)
        reported = [self.declared[name] for name in self.reported]
        return [density, *graph_replace(reported, values, strict=False)]

    def _density(self, flat: Any, *, jacobian: bool) -> tuple[Any, dict[Any, Any], list[Any]]:
        """The log density, each variable's value, and each free one's spread.

        A variable with a learnt spread s is s times its coordinate over sqrt(1 + information·s²).
        That is non-centred where its data are weak and centred where they are strong, so it forms
        no funnel with s.
        """
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt
        from pytensor.graph import Constant, graph_replace

        declared, values = self.declared, dict[Any, Any]()
        spreads, densities, volumes = [], [], []
        layout = zip(declared.free_RVs, self._spans, self.shapes, self._is_learnt, strict=True)
        for variable, span, shape, is_learnt in layout:
            given_parents = graph_replace(variable, values, strict=False)
            transform, inputs = declared.rvs_to_transforms[variable], given_parents.owner.inputs
            value = flat[span].reshape(shape)
            spreads.append(transform.spread(value, *inputs) if is_learnt else pt.zeros(shape))
            if is_learnt and self._information is not None:
                information = pt.constant(self._information[span]).reshape(shape)
                shrinkage = (1 + information * spreads[-1] ** 2) ** -0.5
                value = value * shrinkage
                volumes.append(pt.log(shrinkage))
            values[variable] = value if transform is None else transform.backward(value, *inputs)
            if jacobian and getattr(transform, "is_white", False):
                densities.append(-(value**2) / 2)
                continue
            densities.append(pm.logp(given_parents, values[variable]))
            if transform is not None:
                volumes.append(transform.log_jac_det(value, *inputs))
        for variable in declared.observed_RVs:
            value = declared.rvs_to_values[variable]
            value = pytensor.shared(value.data) if isinstance(value, Constant) else value
            densities.append(pm.logp(graph_replace(variable, values, strict=False), value))
            values[variable] = value
        densities += graph_replace(declared.potentials, values, strict=False)
        return sum(each.sum() for each in densities + volumes * jacobian), values, spreads

    def _unconstrained(self, rough: Params) -> tuple[np.ndarray, np.ndarray]:
        """(draws, coordinates), twice: the rough draws and their spreads, or NaN if not known."""
        import pytensor.tensor as pt
        from pytensor.graph import vectorize_graph

        declared, values, spreads = self.declared, [], []
        for variable, is_learnt in zip(declared.free_RVs, self._is_learnt, strict=True):
            transform, inputs = declared.rvs_to_transforms[variable], variable.owner.inputs
            value = variable if transform is None else transform.forward(variable, *inputs)
            spread = transform.spread(value, *inputs) if is_learnt else pt.zeros_like(value)
            values.append(value.ravel())
            spreads.append(spread.ravel())
        count, starts = count_draws(rough), _starting_values(declared, unconstrained=False)
        draws = {
            variable: pt.as_tensor(rough.get(variable.name, np.full((count, *start.shape), np.nan)))
            for variable, start in zip(declared.free_RVs, starts, strict=True)
        }
        both = pt.stack([pt.concatenate(values), pt.concatenate(spreads)])
        found = interpreted([], vectorize_graph(both, draws))()
        return found[:, 0], found[:, 1]

    def _information_at(self, point: np.ndarray) -> np.ndarray:
        """The data's precision for each element that has a learnt spread."""
        import pytensor.tensor as pt

        flat = pt.dvector()
        density, _, spreads = self._density(flat, jacobian=True)
        spread = pt.concatenate([each.ravel() for each in spreads])
        evaluate = interpreted([flat], [pt.grad(density, flat), spread])
        gradient, spread = evaluate(point)

        # Coordinates that move together have random signs, so their cross terms tend to cancel.
        at, curvature = np.flatnonzero(spread > 0), np.zeros(len(point))
        steps = 1e-5 * np.random.default_rng(0).choice([-1, 1], len(point))
        for some in (at[first::_PROBES] for first in range(min(len(at), _PROBES))):
            moved = point.copy()
            moved[some] += steps[some]
            curvature[some] = (gradient - evaluate(moved)[0])[some] / steps[some]
        of_data = np.nan_to_num(curvature - 1, posinf=0).clip(min=0)  # the prior's own is 1
        return of_data / np.where(spread > 0, spread, 1) ** 2


def _starting_values(declared: Any, *, unconstrained: bool = True) -> list[np.ndarray]:
    from pymc.initial_point import make_initial_point_expression

    expressions = make_initial_point_expression(
        free_rvs=declared.free_RVs,
        rvs_to_transforms=declared.rvs_to_transforms,
        initval_strategies=declared.rvs_to_initial_values,
        return_transformed=unconstrained,
    )
    return [np.asarray(value) for value in interpreted([], expressions)()]


def _has_learnt_spread(declared: Any, variable: Any) -> bool:
    from pytensor.graph.traversal import ancestors

    if not hasattr(transform := declared.rvs_to_transforms[variable], "spread"):
        return False
    spread = transform.spread(declared.rvs_to_values[variable], *variable.owner.inputs)
    return not set(declared.free_RVs).isdisjoint(ancestors([spread]))


def _fill_gaps(guesses: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Replace the draws that a prior rules out with others. Returns which coordinates have any."""
    rng, allowed = np.random.default_rng(0), np.isfinite(guesses) & np.isfinite(spreads)
    known = allowed.sum(axis=0) > 20
    for at in np.flatnonzero(known & ~allowed.all(axis=0)):
        gaps = ~allowed[:, at]
        others = rng.choice(np.flatnonzero(~gaps), gaps.sum())
        guesses[gaps, at], spreads[gaps, at] = guesses[others, at], spreads[others, at]
    guesses[:, ~known] = spreads[:, ~known] = 0
    return known & (np.ptp(guesses, axis=0) > 0)


class DeclaredTarget(Target):
    """The declaration's own log density, for priors that the shortcuts do not cover."""

    why_no_convergence = (
        "The mode may lie at a prior's bound or cusp, or may not exist. A Laplace prior's cusp "
        "can be reached only on a regression's coefficients, and only if their other priors are "
        "flat, normal, Student-t or Cauchy. Use method='sample', or other priors."
    )

    def __init__(self, model: FlatModel, *, jacobian: bool) -> None:
        import pytensor.tensor as pt
        from pytensor.graph import rewrite_graph

        z = pt.dvector()
        density, *reported = model.graphs(z, jacobian=jacobian)
        density = rewrite_graph(density, include=["canonicalize", "stabilize"])
        self.names, self.start = model.reported, np.zeros(len(model.centre))
        self._density = interpreted([z], density)
        self._gradient = interpreted([z], pt.grad(density, z))
        self._reported = interpreted([z], reported)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        return np.array([self._density(theta) for theta in thetas])

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return np.array([self._gradient(theta) for theta in thetas])

    def constrain(self, thetas: np.ndarray) -> Params:
        by_name = zip(*(self._reported(theta) for theta in thetas), strict=True)
        return {name: np.array(draws) for name, draws in zip(self.names, by_name, strict=True)}

    def expand(self, theta: np.ndarray) -> Expansion:
        hessian = difference_gradient(self.gradient, theta[None], 0, step=1e-4)[0]
        # At a prior's bound the curvature rounds to zero, which would spoil every standard error.
        precision = 1e-12 * np.eye(len(theta)) - (hessian + hessian.T) / 2
        return Expansion(float(self._density(theta)), self._gradient(theta), precision)
