"""A regression, as a record of its family, predictors and priors.

It gives its structure, its parameters' names and its densities. Whatever checks, declares or fits
it is a function elsewhere that reads it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin.data.design import PRECISION, Design, Rows
from bayeslin.data.moments import Statistics
from bayeslin.families.base import ClassFamily, Family, Given
from bayeslin.families.censored import KINDS, Censored, uncensored
from bayeslin.families.cox import Cox
from bayeslin.families.gaussian import Gaussian
from bayeslin.families.lifetimes import AcceleratedTime, Lifetime, has_proportional_hazards
from bayeslin.families.parameters import NOISE, Constants
from bayeslin.families.response import Response
from bayeslin.model import Model, PredictsClasses, Settled, Specification, WaldIntervals
from bayeslin.posterior import Params, count_draws
from bayeslin.prior_book import PriorBook
from bayeslin.priors import Prior, is_hierarchical
from bayeslin.regression import group_average, jeffreys
from bayeslin.regression.default_prior import why_shrink
from bayeslin.regression.group_average import Quantity, is_averaged
from bayeslin.regression.predictor import Predictor, noise_unit
from bayeslin.streams import stream
from bayeslin.terms.absorbed import Absorbed
from bayeslin.terms.effects import Effects
from bayeslin.terms.fixed import Fixed
from bayeslin.terms.shared_scale import SharedScale


@dataclass(eq=False, repr=False)
class Regression(Model, PredictsClasses, WaldIntervals):
    specification: Specification
    statistics: Statistics
    family: Family
    predictors: Sequence[Predictor]  # the main one, then one for each parameter with a formula
    response: Response  # hands the predictors' values to the family
    constants: Constants  # the family's other parameters
    book: PriorBook  # the priors that the user gave, and the default ones' numbers

    def __post_init__(self) -> None:
        super().__init__(self.specification, self.statistics)
        family = self.family
        self.title = family.title
        is_time_ratio = self.speaks_of_time and isinstance(uncensored(family), AcceleratedTime)
        self.ratio_name = "Time ratio" if is_time_ratio else family.ratio_name

        self.fixed = [predictor.fixed for predictor in self.predictors]
        self.main = self.fixed[0]
        self.effects = Effects([term for each in self.predictors for term in each.terms])
        # The term that takes sigma's place.
        self.noise = next((term for term in self.effects.terms if term.is_noise), None)
        self.shared = [fixed.shared for fixed in self.fixed if fixed.shared]
        self.absorbed = Absorbed(self.encoding, self.statistics) if self.encoding.absorbed else None
        self._parts: list[Fixed | Constants | SharedScale | Effects]
        self._parts = [*self.fixed, self.constants, *self.shared, self.effects]
        self.noise_scale = self.main.scale.unit * noise_unit(self.encoding, self.statistics)
        self.sufficient = self.is_plain_linear and not self.main.is_wide

    # The structure

    @property
    def mean_is_linear(self) -> bool:
        """In the parameters, so that their average gives its average."""
        return isinstance(self.family, Gaussian)

    @property
    def is_normal(self) -> bool:
        """Whether the noise is normal with no formula, so that coefficients integrate out."""
        return isinstance(self.family, Gaussian) and not self.response.predicted

    @property
    def is_plain_linear(self) -> bool:
        """Whether it has such noise, and no groups, smooths or the like."""
        return self.is_normal and not self.effects.terms

    @property
    def is_classical(self) -> bool:
        """Whether its mode is ordinary least squares, with the textbook's t intervals."""
        return self.is_plain_linear and self.prior in ("flat", "jeffreys")

    @property
    def free_count(self) -> float:
        """The observations, less one for each absorbed effect."""
        return self.count - (self.absorbed.rank if self.absorbed else 0)

    @property
    def is_firth(self) -> bool:
        return self.prior == "jeffreys" and not isinstance(self.family, Gaussian)

    @property
    def hierarchical(self) -> bool:
        return bool(self.effects.terms) or super().hierarchical

    @property
    def has_flat_directions(self) -> bool:
        """Whether only a look at the rows can show that the posterior is proper."""
        flat = any(fixed.flat.any() for fixed in self.fixed)
        return flat and not (isinstance(self.family, Gaussian) or self.is_firth)

    @property
    def has_survival_curve(self) -> bool:
        """Whether the response is a time to an event, or can be censored."""
        return isinstance(self.family, Lifetime | Censored | Cox)

    @property
    def is_time_to_event(self) -> bool:
        return self.speaks_of_time or isinstance(uncensored(self.family), Lifetime)

    @property
    def speaks_of_time(self) -> bool:
        """Whether output may call the response a time. A lognormal or Weibull also fits amounts."""
        return self.scales_hazard or self.encoding.response.startswith("Surv(")

    @property
    def scales_hazard(self) -> bool:
        """Whether exp(eta) multiplies the hazard, and not the time."""
        family = uncensored(self.family)
        return isinstance(family, Cox) or (isinstance(family, Lifetime) and family.scales_hazard)

    @property
    def has_proportional_hazards(self) -> bool:
        if isinstance(self.family, Cox):
            return True
        return has_proportional_hazards(uncensored(self.family)) and not self.response.predicted

    @cached_property
    def why_no_derivatives(self) -> str | None:
        """Why the priors' density and derivatives can come only from PyMC, if so."""
        if self.noise and self.main.shared:
            return f"beside {self.noise.title}, the slopes' scale can be learnt only by NUTS"
        for fixed in self.fixed:
            if fixed.quick_prior is None:
                return fixed.why_no_quick_prior
        for each in {**self.constants.priors, **self.effects.priors}.values():
            if is_hierarchical(each):
                return f"the prior {each} has parameters of its own to sample"
        return None

    @property
    def has_shrunk_slopes(self) -> bool:
        """Whether some slopes are normal with one learnt sd, and no other prior needs PyMC."""
        shared = self.main.shared
        if shared is None or is_hierarchical(shared.prior) or self.noise:
            return False
        return not self.unshrunk.why_no_derivatives

    @property
    def has_horseshoe(self) -> bool:
        """Whether some slopes are under one, and no other prior needs PyMC."""
        if self.main.shared or self.noise or not len(self.main.shrunk_positions):
            return False
        return not self.unshrunk.why_no_derivatives

    @cached_property
    def unshrunk(self) -> Regression:
        """The same model, less the slopes that share a learnt scale."""
        main, *others = self.predictors
        book = PriorBook(self.prior, self.settled)
        main = replace(main, fixed=main.fixed.unshrunk(book))
        return replace(self, predictors=[main, *others], book=book)

    # The definition

    @property
    def settled(self) -> Settled:
        return self.book.settled

    @property
    def link(self) -> str | None:
        return getattr(self.family, "link", None)

    @property
    def why_shrink(self) -> str | None:
        if self.noise:  # only NUTS could fit it
            return None
        return why_shrink(self.encoding, self.statistics, self.main.scores.count)

    @cached_property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        dims = {name: dims for part in self._parts for name, dims in part.dims.items()}
        return {**dims, **self.absorbed.dims} if self.absorbed else dims

    @property
    def draw_size(self) -> int:
        """Without any absorbed effects, which are made on demand unless a sampler needs them."""
        sizes = {dim: len(each) for part in self._parts for dim, each in part.coords.items()}
        sizes |= dict.fromkeys(self.main.scores.dims, len(self.specification.classes))
        shapes = (dims for part in self._parts for dims in part.dims.values())
        return sum(math.prod(sizes[dim] for dim in dims) for dims in shapes)

    @cached_property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        by_class = dict.fromkeys(self.main.scores.dims, self.specification.classes)
        coords = {dim: each for part in self._parts for dim, each in part.coords.items()} | by_class
        return {**coords, **self.absorbed.coords} if self.absorbed else coords

    @cached_property
    def priors(self) -> Mapping[str, Prior]:
        if self.is_firth:
            return {self.main.coef: Prior("Jeffreys")}
        return {label: prior for part in self._parts for label, prior in part.priors.items()}

    def log_prior(self, params: Params, rows: Rows) -> np.ndarray:
        if self.is_firth:
            return jeffreys.log_density(self.main, rows, self.main.centred(params)[0])
        total = self.effects.log_prior(params) + self.constants.log_prior(self.centred_own(params))
        total = total + sum(shared.log_prior(params) for shared in self.shared)
        return total + sum(fixed.log_prior(params) for fixed in self.fixed)

    def centred_own(self, params: Params) -> dict[str, np.ndarray]:
        """The family's constants as their priors see them, each (draws, size)."""
        shift = self.main.shift(self.main.coefficients(params))
        return self.constants.shifted(self.constants.given(params), -shift.T)

    def log_likelihood(self, params: Params, rows: Design) -> np.ndarray:
        self.specification.require_valid(rows)
        return self.family.log_density(rows.response, *self.arguments(params, rows))

    # Reading a fit

    @cached_property
    def labels(self) -> Sequence[str]:
        return [label for part in self._parts for label in part.labels]

    @cached_property
    def supports(self) -> np.ndarray:
        """For each label: "coefficient", "real", "positive", "unit" or "correlation"."""
        return np.array([each for part in self._parts for each in part.supports], dtype=str)

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + (self.absorbed.rank if self.absorbed else 0)

    @property
    def outcome_counts(self) -> Mapping[str, float]:
        if isinstance(self.family, Cox):
            events = float(self.statistics["counted"])
            return {"events": events, "censored": self.count - events}
        if not isinstance(self.family, Censored):
            return {}
        exact, right, left, interval = (float(self.statistics[kind]) for kind in KINDS)
        if self.speaks_of_time and not (left or interval):
            return {"events": exact, "censored": right}
        counts = zip(KINDS, (exact, right, left, interval), strict=True)
        return {kind: count for kind, count in counts if count}

    @property
    def coefficient_rows(self) -> np.ndarray:
        return self.supports == "coefficient"

    def tabulate(self, params: Params) -> np.ndarray:
        return np.hstack([part.tabulate(params) for part in self._parts])

    def attributes(self, point: Params) -> Mapping[str, Any]:
        found = {
            name: value for each in self.fixed for name, value in each.attributes(point).items()
        }
        if self.family.response == "class":
            found["coef_"] = np.atleast_2d(found["coef_"])
            found["intercept_"] = np.atleast_1d(found["intercept_"])
        return found | {f"{name}_": point[name][0] for name in self.constants.dims}

    @property
    def residual_dof(self) -> float:
        return self.free_count - self.main.width if self.is_classical else np.inf

    # Prediction

    def eta(self, params: Params, rows: Design) -> np.ndarray:
        """(channels, draws, rows): every predictor's scores."""
        parts = [predictor.apply(params, rows, self.effects) for predictor in self.predictors]
        if rows.offset is not None:
            parts[0] += rows.offset
        if self.absorbed:
            parts[0] += self.absorbed.apply(params, rows)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def given(self, params: Params, rows: Design) -> dict[str, np.ndarray]:
        """The family's parameters that have no predictor. A term may give each row its sigma."""
        if (term := self.noise) is None:
            return self.constants.given(params)
        return {NOISE: term.noise_sd(self.effects.share(term, params), rows)}

    def arguments(self, params: Params, rows: Design) -> tuple[np.ndarray, Given]:
        """The linear predictor and the parameters, as the family's methods take them."""
        return self.response.arguments(rows, self.eta(params, rows), self.given(params, rows))

    def linear_predictor(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows), after a leading axis of scores if there are several."""
        return self.arguments(params, rows)[0]

    def expected(self, params: Params, rows: Design, quantity: Quantity) -> np.ndarray:
        """The quantity's average over the effects of any averaged blocks."""
        if not is_averaged(rows):
            return quantity(*self.arguments(params, rows))
        eta, own = self.eta(params, rows), self.given(params, rows)
        axes = group_average.axes_of(self.predictors, self.effects, params, rows)
        noise = self.response.arguments(rows, eta, own)[1].get(NOISE, 1.0)
        shifts = group_average.quadrature(axes, noise, self.link)
        values = (w * quantity(*self.response.arguments(rows, eta + at, own)) for at, w in shifts)
        return np.asarray(sum(values))

    def log_expected(self, params: Params, rows: Design, log: Quantity) -> np.ndarray:
        """The same for a probability that is given, and returned, as its log."""
        if not is_averaged(rows):
            return self.expected(params, rows, log)
        average = self.expected(params, rows, lambda eta, given: np.exp(log(eta, given)))
        return np.log(average.clip(np.finfo(float).tiny, 1))

    def log_scores(self, params: Params, rows: Design) -> np.ndarray:
        assert isinstance(self.family, ClassFamily)
        return self.log_expected(params, rows, self.family.log_proba)

    def average_log_scores(self, params: Params, rows: Design) -> np.ndarray:
        assert isinstance(self.family, ClassFamily)
        proba = self.expected(params, rows, self.family.average_proba)
        return np.log(proba) if (proba > 1e-290).all() else super().average_log_scores(params, rows)

    def mean(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows)"""
        if self.mean_is_linear:  # so group effects average to zero
            return self.family.mean(*self.arguments(params, rows))
        return self.expected(params, rows, self.family.mean)

    def variance(self, params: Params, rows: Design) -> np.ndarray:
        """(draws, rows): within a group, plus that between any averaged groups' means."""
        family = self.family
        if not is_averaged(rows):
            return self.expected(params, rows, family.variance)
        mean = self.mean(params, rows)
        return self.expected(
            params, rows, lambda *at: family.variance(*at) + (family.mean(*at) - mean) ** 2
        )

    def simulate(self, params: Params, rows: Design, rng: np.random.Generator) -> np.ndarray:
        """(draws, rows): independent outcomes. A row of an averaged block has a fresh group."""
        eta, own = self.eta(params, rows), self.constants.given(params)
        if is_averaged(rows):
            for axis in group_average.axes_of(self.predictors, self.effects, params, rows):
                eta = eta + axis * rng.standard_normal(eta.shape[1:])
        if term := self.noise:
            noise = term.draw_noise(self.effects.share(term, params), rows, rng)
            return eta[0] + noise / rows.extras.get(PRECISION, 1) ** 0.5
        return self.family.simulate(*self.response.arguments(rows, eta, own), rng)

    def predictive_sample(self, params: Params, rows: Design, seed: int) -> np.ndarray:
        """(draws, rows): outcomes for quantiles. A row's do not depend on the other rows."""
        if isinstance(self.family, Gaussian) and not is_averaged(rows):
            # Evenly spread noise, so that quantiles carry almost no Monte Carlo error from it.
            count, (eta, given) = count_draws(params), self.arguments(params, rows)
            noise = ndtri((stream(seed).permutation(count) + 0.5) / count)
            return eta + noise[:, None] * given[NOISE]
        columns = [
            self.simulate(params, rows[row : row + 1], stream(seed)) for row in range(len(rows))
        ]
        return np.hstack(columns) if columns else self.mean(params, rows)
