"""A fitted model, and the one path by which models get fitted."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.design import Design, NoRows, Rows
from bayeslin.data.extent import Extent
from bayeslin.data.fingerprint import fingerprint
from bayeslin.data.weights import warn_of_fractional
from bayeslin.decision import Decision
from bayeslin.engines.choice import candidates, solve
from bayeslin.engines.exact import draws_on_demand, exact_posterior
from bayeslin.engines.optimise.mode import find_mode
from bayeslin.engines.problem import Problem
from bayeslin.engines.targets import complete
from bayeslin.errors import ConvergenceWarning, LimitError, PriorError, Unsupported, recording, warn
from bayeslin.generative.model import GenerativeModel
from bayeslin.limits import require_memory
from bayeslin.model import Model, PredictsClasses
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.posterior import Params, Posterior, count_draws
from bayeslin.priors import ADAPTIVE, PriorChoice, is_hierarchical
from bayeslin.protocols import Target
from bayeslin.regression import classical, identification, pilot, variances, wide
from bayeslin.regression.coarseness import warn_of_coarse_curves
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.prior_share import warn_of_prior_share
from bayeslin.regression.record import Regression
from bayeslin.regression.sandwich import design_based
from bayeslin.regression.shrinkage.condensed import CondensedSlopes
from bayeslin.regression.shrinkage.ridge import Ridge
from bayeslin.regression.shrinkage.singling import tuned
from bayeslin.streams import stream

_NORMAL_DRAWS = 4000
_MOST_CHAINS = 10_000
_MOST_DRAWN = 3000  # parameters, whose draws take 100 MB by default


@dataclass(frozen=True)
class Settings:
    method: str
    engine: object = "auto"
    chains: int = 4
    draws: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        # Chains have a limit of their own, since each warms up however few draws it keeps.
        if self.chains > _MOST_CHAINS and self.method != "map":
            raise LimitError(
                f"chains={self.chains:,} is past the limit of {_MOST_CHAINS:,}. Ask for fewer "
                "chains, and more draws in each: 4 chains of 1,000 serve most purposes."
            )


@dataclass(frozen=True)
class Fit:
    model: Model
    posterior: Posterior
    rows: Rows
    index: pd.Index | None = None  # of the rows, when they are in memory
    table: pd.DataFrame | None = None  # with a formula, the raw columns behind the rows
    dropped: int = 0  # rows lost to missing values
    data_warnings: tuple[str, ...] = ()  # what the model warned about its data
    decision: Decision = field(default_factory=Decision)
    extent: Extent = field(default_factory=Extent.unknown)

    @property
    def is_classifier(self) -> bool:
        return self.model.encoding.classes is not None

    @property
    def regression(self) -> Regression:
        """The model, if it is one."""
        assert isinstance(self.model, Regression)
        return self.model

    @property
    def classifier(self) -> PredictsClasses:
        """The model, if the response is a class."""
        assert isinstance(self.model, PredictsClasses)
        return self.model

    @property
    def has_spread(self) -> bool:
        """False for a point estimate with no covariance, whose predictions have no uncertainty."""
        wald = self.posterior.deviations is not None and isinstance(self.model, Regression)
        return wald or not self.posterior.is_point

    @property
    def is_design_based(self) -> bool:
        """Whether sampling weights set its spread, which then is not its likelihood's."""
        return self.model.encoding.recipe.weight_kind == "sampling"

    @property
    def is_mle(self) -> bool:
        return self.posterior.is_point and self.model.prior == "flat" and self.model.probabilistic

    @cached_property
    def params(self) -> Params:
        """All the draws; one for a MAP."""
        return self.posterior.draws or self.exact_draws(self.posterior.size, self._stream())

    def exact_draws(self, count: int, rng: np.random.Generator) -> Params:
        """Fresh ones, from a posterior whose draws are made on demand."""
        draws = exact_posterior(self.model).exact_draws(count, rng)
        return complete(self.model, draws, self.rows, rng)

    @cached_property
    def condensed(self) -> CondensedSlopes | None:
        """A small form of draws that are made on demand, if the model has one."""
        if self.posterior.draws or not isinstance(exact := exact_posterior(self.model), Ridge):
            return None
        return exact.condensed_draws(self.posterior.size, self._stream())

    @property
    def affords_draws(self) -> bool:
        """Whether all the draws are at hand, or quick enough to make without being asked for."""
        if self.posterior.draws:
            return True
        return isinstance(self.model, Regression) and len(self.model.labels) <= _MOST_DRAWN

    @cached_property
    def point(self) -> Params:
        """The mode or the posterior mean, as one draw."""
        if not self.posterior.draws:
            return exact_posterior(self.model).posterior_mean()
        return {name: draws.mean(axis=0, keepdims=True) for name, draws in self.params.items()}

    @cached_property
    def spread(self) -> Params:
        """Draws that carry the uncertainty: the posterior's, or a normal around the MAP.

        Effects that a MAP integrated out are drawn given the rest, if the fit has its rows.
        """
        if not self.posterior.is_point:
            return self.params
        rng = self._stream()
        draws = self.normal_draws(self._standard_noise(rng))
        return draws if isinstance(self.rows, NoRows) else self.with_effects(draws, rng)

    @property
    def spread_noise(self) -> np.ndarray:
        """(draws, deviations): the standard normals behind a point estimate's `spread`."""
        return self._standard_noise(self._stream())

    def _stream(self) -> np.random.Generator:
        seed = self.posterior.seed
        return stream(seed) if self.posterior.frozen_stream else np.random.default_rng(seed)

    def _standard_noise(self, rng: np.random.Generator) -> np.ndarray:
        directions = count_draws(self.posterior.deviations) if self.posterior.deviations else 0
        noise = rng.standard_normal((_NORMAL_DRAWS // 2, directions))
        return np.vstack([noise, -noise])

    def with_effects(self, params: Params, rng: np.random.Generator | None) -> Params:
        """With the effects drawn afresh, given the rest; without `rng`, at their modes."""
        omitted = effect_names(self.model)
        others = {name: values for name, values in params.items() if name not in omitted}
        return complete(self.model, others, self.rows, rng)

    def normal_draws(self, noise: np.ndarray) -> Params:
        """From the normal around a point estimate: one draw for each row of standard noise."""
        deviations = self.posterior.deviations
        if deviations is None or not isinstance(self.model, Regression):
            raise Unsupported("this point estimate has no covariance; use method='sample'")
        return classical.normal_draws(self.model, self.point, deviations, noise)

    def require_unpooled(self) -> None:
        """For work that starts from the model's statistics."""
        if self.posterior.imputations > 1:
            raise Unsupported("a pooled fit has no one data set; use the fit of each imputation")

    def refitted(self, method: str, prior: PriorChoice) -> Fit:
        """The same rows under another method and prior. Its warnings are kept, not shown."""
        self.require_unpooled()
        model = self.model.with_prior(prior)
        seed = self.posterior.seed ^ _fingerprint(model, self.rows)  # the one that the user gave
        with recording(show=False):
            other = fit_model(model, self.rows, Settings(method, seed=seed))
        return replace(
            self, model=other.model, posterior=other.posterior, data_warnings=other.data_warnings
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def effect_names(model: Model) -> list[str]:
    """The variables that hold the effects of groups, smooths and the like."""
    return [name for name in model.dims if name.endswith("_effects")]


def fit_model(model: Model, rows: Rows, settings: Settings) -> Fit:
    with recording() as data_warnings:
        warn_of_fractional(model.encoding.recipe.weight_kind, model.statistics)
        _check(model, rows, settings.method)
    if settings.method != "sample":
        _require_mode(model, settings.method)
    mode = None
    if isinstance(model, Regression) and not _is_barred(model, rows, settings):
        model, mode = pilot.settle(model, rows, _climb)
        with recording() as of_copies:
            model = tuned(model, rows)
        data_warnings += of_copies
    if settings.method != "map" and not draws_on_demand(model):
        size = sum(
            np.prod([len(model.coords[dim]) for dim in dims]) for dims in model.dims.values()
        )
        require_memory(
            6 * settings.chains * settings.draws * size,
            f"{settings.chains * settings.draws:,} draws of {size:,.0f} parameters",
            "Ask for fewer draws, use method='map', or check for an ID among the predictors.",
        )
    # Fits of different data must not share their noise, or their difference would look certain.
    seed = settings.seed ^ _fingerprint(model, rows)
    problem = Problem(model, rows, settings.method, settings.chains, settings.draws, seed)
    if mode is not None and settings.method != "map":  # a MAP shows its whole path
        problem.target.start = mode
    posterior = replace(solve(problem, settings.engine), seed=seed)
    if isinstance(model, Regression):
        with recording() as of_posterior:
            warn_of_prior_share(model, posterior)
            warn_of_coarse_curves(model, rows, posterior.draws)
        data_warnings += of_posterior
    if isinstance(model, Regression) and model.encoding.recipe.weight_kind == "sampling":
        posterior = design_based(model, rows.in_memory(), posterior)
    for doubt in posterior.convergence_warnings:
        warn(doubt, ConvergenceWarning)
    return Fit(model, posterior, rows, data_warnings=tuple(data_warnings))


def _check(model: Model, rows: Rows, method: str) -> None:
    """Refuse a fit that is undefined, and warn about a doubtful one."""
    if isinstance(model, GibbsPlane | GenerativeModel):
        model.check(method)
    if isinstance(model, GenerativeModel):
        model.check_rows(rows)
    if isinstance(model, Regression):
        identification.check(model, method)
        if model.is_plain_linear:
            least_squares_of(model).check(method)
        if model.main.is_wide and model.main.flat.any():
            wide.check_flat_columns(model, rows.in_memory())
        if model.effects.terms:
            variances.check(model, rows.in_memory())


def _is_barred(model: Model, rows: Rows, settings: Settings) -> bool:
    """Whether the engine that was asked for will refuse, which is worth no pass over partitions."""
    if settings.engine == "auto" or isinstance(rows, Design):
        return False
    problem = Problem(model, rows, settings.method, settings.chains, settings.draws, settings.seed)
    return all(
        candidate.obstacle(problem) for candidate in candidates(settings.method, settings.engine)
    )


def _climb(target: Target, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mode = find_mode(target, tolerance=0.01, start=start)
    return mode.theta, mode.root


def _fingerprint(model: Model, rows: Rows) -> int:
    """It reads the rows only where moments leave much untold: with groups or many classes."""
    classes = model.encoding.classes
    untold = model.encoding.groups or (classes is not None and len(classes) > 2)
    return fingerprint(model.statistics, rows if untold and not model.sufficient else None)


def _require_mode(model: Model, method: str) -> None:
    for label, prior in model.priors.items():
        if is_hierarchical(prior) and prior.distribution != ADAPTIVE.distribution:
            raise PriorError(
                f"method={method!r} is not defined under the prior {prior} on {label!r}: the joint "
                "density has no peak, since it grows without limit as the prior's own scale "
                "shrinks. Use method='sample', or prior='adaptive'."
            )
