"""What the densities of θ with the effects integrated out have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from bayeslin.limits import require_memory, require_scales
from bayeslin.linalg.band import invert_lower
from bayeslin.linalg.gram import Panels
from bayeslin.mixed.model import MixedModel
from bayeslin.parallel import parallel_map, spans
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Target, difference_gradient

_BATCH_CELLS = 2**17
_SCALE_STEP, _HESSIAN_STEP = 1e-5, 1e-3
_OFF_CENTRE = 1e-9  # far above rounding, and far below any standard error


class Marginal(Target):
    """A subclass gives the likelihood's part, for one batch of θ at a time."""

    cells: int  # in the largest array that one θ needs

    def __init__(self, model: MixedModel) -> None:
        self.describe(model)
        self.arrangement = model.arrange(all_dense=model.couples_rows)
        self.fixed = self.arrangement.beside(model.fixed)
        self.likelihood = model.likelihood(self.arrangement.order)

    def describe(self, model: MixedModel) -> None:
        self.model = model
        self.start, self.transformed_count = model.start, len(model.start) - model.fixed_count
        self.l1_penalty, self.modes_meaning = model.l1_penalty, model.modes_meaning
        self.edge_meanings = model.edge_meanings

    @abstractmethod
    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def likelihood_gradient(self, thetas: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def conditional_effects(self, thetas: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Their mode given θ, plus their covariance's root times any `noise`."""

    def require_memory(self) -> None:
        cells = self.arrangement.fill * self.arrangement.size
        require_memory(12 * cells, "Integrating out these crossed effects", "Use method='sample'.")

    def in_batches(
        self, work: Callable[[np.ndarray], np.ndarray], thetas: np.ndarray
    ) -> np.ndarray:
        batches = [thetas[some] for some in spans(len(thetas), _BATCH_CELLS // self.cells)]
        with np.errstate(all="ignore"):
            return np.concatenate([*parallel_map(work, batches)])

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        values = self.in_batches(self.log_likelihood, thetas) + self.model.log_prior(thetas)
        return np.where(np.isnan(values), -np.inf, values)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        model = self.model
        rest = difference_gradient(model.log_prior, thetas, model.fixed_count, together=True)
        prior = np.hstack([model.prior_slope(thetas), rest])
        return prior + self.in_batches(self.likelihood_gradient, thetas)

    def expand(self, theta: np.ndarray) -> Expansion:
        require_scales(self.transformed_count)
        value, size = float(self.log_density(theta[None])[0]), len(theta)
        if not np.isfinite(value):
            return Expansion(value, np.zeros(size), np.eye(size))
        moves = _HESSIAN_STEP * np.eye(size)
        points = theta + np.vstack([np.zeros(size), moves, -moves])
        if (l1 := self.l1_penalty) is None:
            gradients = self.gradient(points)
        else:
            # At a Laplace prior's centre, its slope and the removal of it could differ in sign.
            points += _OFF_CENTRE * np.random.default_rng(0).standard_normal(size)
            of_l1 = l1.rate * np.sign(l1.gaps(points)) @ l1.over(size)
            value, gradients = value + l1.value(theta), self.gradient(points) + of_l1
        change = (gradients[size + 1 :] - gradients[1 : size + 1]) / (2 * _HESSIAN_STEP)
        return Expansion(value, gradients[0], (change + change.T) / 2)

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.model.constrain(thetas)

    def effects(self, thetas: np.ndarray, rng: np.random.Generator | None) -> list[np.ndarray]:
        """Each term's mode given θ, or with `rng` draws from the normal there."""
        return self.by_term(self.flat_effects(thetas, rng))

    def flat_effects(self, thetas: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        shape = len(thetas), self.arrangement.size
        effects = np.zeros(shape) if rng is None else rng.standard_normal(shape)

        def fill(some: slice) -> None:
            noise = None if rng is None else effects[some]
            effects[some] = self.conditional_effects(thetas[some], noise)

        with np.errstate(all="ignore"):
            list(parallel_map(fill, spans(len(thetas), _BATCH_CELLS // self.cells)))
        return effects

    def by_term(self, effects: np.ndarray) -> list[np.ndarray]:
        return [self.arrangement.part(effects, at) for at in range(len(self.model.terms))]

    def in_scales(
        self,
        thetas: np.ndarray,
        effects: np.ndarray,
        partner: np.ndarray,
        covariance: Panels,
        variance: np.ndarray | float = 1.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The prior's expected gradient in the scales, and along the log of all sds at once.

        The effects' second moments are `variance` times `covariance`, plus their products with
        `partner`. One θ may have several of each, whose products then add up.
        """
        scales = thetas[:, self.model.fixed_count + self.model.own_count :]
        arrangement, (draws, count) = self.arrangement, scales.shape
        moves = _SCALE_STEP * np.eye(count)
        points = (scales + np.vstack([np.zeros(count), moves, -moves])[:, None]).reshape(-1, count)

        def with_slopes(values: np.ndarray) -> np.ndarray:
            """From the values at all the points: those at `scales`, then their slope in each."""
            values = values.reshape(-1, draws, *values.shape[1:])
            slopes = (values[1 : count + 1] - values[count + 1 :]) / (2 * _SCALE_STEP)
            return np.concatenate([values[:1], slopes])

        gradient, together, links = (
            np.zeros(scales.shape),
            np.zeros(draws),
            self.model.links(points),
        )
        for at, roots in enumerate(map(with_slopes, self.model.roots(points))):
            copies, size, levels = arrangement.blocks[at].shape
            panel = covariance.of_term(arrangement, at).reshape(
                draws, copies, size, copies, size, -1
            )
            others, volume = arrangement.part(partner, at)[None], np.zeros(())
            if at in links:
                between, volume = arrangement.neighbours[at].precision(links[at])
                between = with_slopes(between) if volume.ndim else between[None, None]
                each = between.repeat(len(partner) // draws, axis=1) if volume.ndim else between
                others = arrangement.neighbours[at].times(each, others)
                moments = np.einsum("dcicjl,sdl->sdij", panel, between)
            else:
                moments = np.einsum("dcicjl->dij", panel)[None]
            products = (arrangement.part(effects, at) @ others.mT).sum(axis=2)
            products = products.reshape(len(products), draws, -1, size, size).sum(axis=2)
            moments = moments * np.reshape(variance, (-1, 1, 1)) + (products + products.mT) / 2
            # The same of the innovations, which are standard normal under the prior.
            if roots.ndim == 3:
                squares = np.diagonal(moments, 0, 2, 3) / roots[0] ** 2
                gradient += (roots[1:] / roots[0] * (squares[0] - copies * levels)).sum(axis=2).T
            else:
                inverse = invert_lower(roots[0])
                moments = inverse @ moments @ inverse.mT
                squares = np.diagonal(moments, 0, 2, 3)
                excess = moments[0] - copies * levels * np.eye(size)
                gradient += (inverse @ roots[1:] * excess).sum(axis=(2, 3)).T
            together += (squares[0] - copies * levels).sum(axis=1)
            if volume.ndim:  # the links depend on the scales too
                gradient += (copies * size * with_slopes(volume)[1:] - squares[1:].sum(2) / 2).T
        return gradient, together
