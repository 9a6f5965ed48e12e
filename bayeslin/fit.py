"""A fitted model, and the one path by which models get fitted."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.design import Rows
from bayeslin.decision import Decision
from bayeslin.engines.ladder import solve
from bayeslin.engines.problem import Problem
from bayeslin.errors import ConvergenceWarning, PriorError, Unsupported, recording, warn
from bayeslin.likelihoods.base import Likelihood
from bayeslin.limits import require_memory
from bayeslin.posterior import Params, Posterior
from bayeslin.priors import PriorChoice, is_hierarchical

_NORMAL_DRAWS = 4000


@dataclass(frozen=True)
class Settings:
    method: str
    engine: object = "auto"
    chains: int = 4
    draws: int = 1000
    seed: int = 0


@dataclass(frozen=True)
class Fit:
    model: Likelihood
    posterior: Posterior
    rows: Rows
    index: pd.Index | None = None  # of the rows, when they are in memory
    table: pd.DataFrame | None = None  # with a formula, the raw columns behind the rows
    dropped: int = 0  # rows lost to missing values
    cautions: tuple[str, ...] = ()  # what the model warned about its data
    decision: Decision = field(default_factory=Decision)

    @property
    def is_classifier(self) -> bool:
        return self.model.encoding.classes is not None

    @property
    def is_mle(self) -> bool:
        return self.posterior.is_point and self.model.prior == "flat" and self.model.probabilistic

    @cached_property
    def params(self) -> Params:
        """All the draws; one for a MAP."""
        posterior, model = self.posterior, self.model
        if posterior.draws:
            return posterior.draws
        rng = np.random.default_rng(posterior.seed)
        return model.complete(model.exact_draws(posterior.size, rng), self.rows, rng)

    @cached_property
    def point(self) -> Params:
        """The mode or the posterior mean, as one draw."""
        if not self.posterior.draws:
            return self.model.posterior_mean()
        return {name: draws.mean(axis=0, keepdims=True) for name, draws in self.params.items()}

    @cached_property
    def spread(self) -> Params:
        """Draws that carry the uncertainty: the posterior's, or a normal around the MAP."""
        if not self.posterior.is_point:
            return self.params
        if (deviations := self.posterior.deviations) is None:
            raise Unsupported("this point estimate has no covariance; use method='sample'")
        directions = len(next(iter(deviations.values())))
        rng = np.random.default_rng(self.posterior.seed)
        noise = rng.standard_normal((_NORMAL_DRAWS // 2, directions))
        return self.model.normal_draws(self.point, deviations, np.vstack([noise, -noise]))

    def refitted(self, method: str, prior: PriorChoice) -> Fit:
        """The same rows under another method and prior. Its warnings are kept, not shown."""
        model = self.model.given(self.model.statistics, prior)
        with recording(show=False):
            other = fit_model(model, self.rows, Settings(method, seed=self.posterior.seed))
        return replace(self, model=model, posterior=other.posterior, cautions=other.cautions)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def fit_model(model: Likelihood, rows: Rows, settings: Settings) -> Fit:
    """`model` already has its statistics."""
    with recording() as cautions:
        model.check(settings.method)
        model.check_rows(rows)
    if settings.method != "sample":
        _require_mode(model, settings.method)
    if settings.method != "map" and not model.can_defer_draws():
        size = sum(
            np.prod([len(model.coords[dim]) for dim in dims]) for dims in model.dims.values()
        )
        require_memory(
            6 * settings.chains * settings.draws * size,
            f"{settings.chains * settings.draws:,} draws of {size:,.0f} parameters",
            "Ask for fewer draws, use method='map', or check for an ID among the predictors.",
        )
    problem = Problem(model, rows, settings.method, settings.chains, settings.draws, settings.seed)
    posterior = replace(solve(problem, settings.engine), seed=settings.seed)
    for doubt in posterior.doubts:
        warn(doubt, ConvergenceWarning)
    return Fit(model, posterior, rows, cautions=tuple(cautions))


def _require_mode(model: Likelihood, method: str) -> None:
    for label, prior in model.priors.items():
        if is_hierarchical(prior):
            raise PriorError(
                f"method={method!r} is not defined under the prior {prior} on {label!r}: the joint "
                "density has no peak, since it grows without limit as the prior's own scale "
                "shrinks. Use method='sample'."
            )
