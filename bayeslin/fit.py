"""The one path from a table to draws, `fit_table`, and the `Fit` that it ends in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import progress
from bayeslin.calibration import Calibration
from bayeslin.data.design import Design, NoRows, Rows, within_strata
from bayeslin.data.encoding import Encoding
from bayeslin.data.extent import Extent
from bayeslin.data.fingerprint import fingerprint
from bayeslin.data.leverage import Leverage
from bayeslin.data.moments import merge_statistics
from bayeslin.data.partitioned import PartitionedRows
from bayeslin.data.schema import Recipe
from bayeslin.data.weights import warn_of_fractional
from bayeslin.decision import Decision
from bayeslin.engines import pilot
from bayeslin.engines.choice import candidates, solve
from bayeslin.engines.exact import draws_on_demand, exact_posterior
from bayeslin.engines.problem import Problem
from bayeslin.engines.targets import complete
from bayeslin.errors import (
    ConvergenceWarning,
    LimitError,
    NarrowIntervalWarning,
    PriorError,
    Unsupported,
    listing,
    recording,
    silenced,
    warn,
)
from bayeslin.families.conditional import MEMO, ConditionalFamily
from bayeslin.first_pass import read_first
from bayeslin.generative.model import GenerativeModel
from bayeslin.limits import require_memory
from bayeslin.model import Model, PredictsClasses, Specification, total_log_likelihood
from bayeslin.perceptron.model import GibbsPlane
from bayeslin.posterior import Params, Posterior, count_draws, take_draws
from bayeslin.priors import ADAPTIVE, PriorChoice, is_hierarchical
from bayeslin.regression import identification, restricted, variances, wide
from bayeslin.regression.absorbed.checks import refuse_separated_levels, warn_of_bias
from bayeslin.regression.absorbed.conditional import with_absorbed
from bayeslin.regression.absorbed.profile import anchored, profiled
from bayeslin.regression.agreement import require_strata_agreement
from bayeslin.regression.axes import MOST_AXES, Axes
from bayeslin.regression.censoring import warn_of_tied_times
from bayeslin.regression.classical import absorbing_draws, normal_draws
from bayeslin.regression.coarseness import warn_of_coarse_curves
from bayeslin.regression.jackknife.check import Evidence, check
from bayeslin.regression.jackknife.correction import Correction
from bayeslin.regression.jackknife.spread import with_errors
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.maximum import maximum
from bayeslin.regression.prior_share import warn_of_prior_share
from bayeslin.regression.record import Regression
from bayeslin.regression.shrinkage.ridge import Ridge
from bayeslin.regression.shrinkage.row_space_draws import RowSpaceDraws
from bayeslin.regression.shrinkage.singling import tuned
from bayeslin.regression.step_baseline import AVERAGED_DRAWS, StepBaseline, estimate_baseline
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
    may_shrink: bool = False  # the user named no prior, so the slopes may get the adaptive one

    def __post_init__(self) -> None:
        # Chains have a limit of their own, since each warms up however few draws it keeps.
        if self.chains > _MOST_CHAINS and self.method != "map":
            raise LimitError(
                f"chains={self.chains:,} is past the limit of {_MOST_CHAINS:,}. Ask for fewer "
                "chains, and more draws in each: 4 chains of 1,000 serve most purposes."
            )


def fit_table(
    recipe: Recipe,
    specify: Callable[[Encoding], Specification],
    table: tuple[Any, Any, Any],
    settings: Settings,
    decision: Decision,
) -> Fit:
    """From the user's X, y and weights."""
    progress.stage("Reading the rows")
    read = read_first(recipe, specify, *table)
    decision = decision.among(read.model.encoding.classes)
    fit, correction = fit_model(read.model, read.rows, settings), None
    sample = read.rows if isinstance(read.rows, Design) else read.sample
    if isinstance(fit.model, Regression) and sample is not None:
        evidence = Evidence(read.rows, sample, read.table, table[0])
        if correction := check(fit.model, fit.posterior, evidence):
            warn(correction.warning, NarrowIntervalWarning)
    return replace(
        fit,
        correction=correction,
        rows=read.kept,
        index=read.index,
        table=read.table,
        dropped=read.dropped,
        decision=decision,
        extent=read.extent,
    )


def fit_model(model: Model, rows: Rows, settings: Settings) -> Fit:
    """Check the model, settle its priors, run an engine, and judge what it found."""
    why_shrunk = model.why_shrink if settings.may_shrink else None
    if why_shrunk:
        model = model.with_prior("adaptive")
    progress.stage("Fitting")
    with recording() as data_warnings:
        _check(model, rows, settings.method)
        mode = None
        if not _is_barred(model, rows, settings):
            model, mode = settle_priors(model, rows)
        posterior = _solve(model, rows, settings, mode)
        progress.stage("Checking the fit")
        if isinstance(model, Regression) and model.absorbed and not model.is_normal:
            model = anchored(model, rows.in_memory(), posterior.draws["coef"].mean(axis=0))
        if isinstance(model, Regression):
            warn_of_prior_share(model, posterior)
            warn_of_bias(model, posterior)
            warn_of_coarse_curves(model, rows, posterior.draws)
            if (errors := model.encoding.recipe.jackknife).kind != "model":
                posterior = with_errors(model, rows, posterior, errors)
    if why_shrunk:
        shrunk = (
            "Pass prior='adaptive' to accept shrunken slopes, or use fewer predictors. With "
            f"{why_shrunk}, the default prior is 'adaptive'. It shrinks the slopes of "
            f"{listing(model.encoding.columns, 3)} towards zero, and supplies much of their "
            "precision."
        )
        warn(shrunk)
        data_warnings.insert(0, shrunk)
    for doubt in posterior.convergence_warnings:
        warn(doubt, ConvergenceWarning)
    fit = Fit(model, posterior, rows, data_warnings=tuple(data_warnings))
    if isinstance(rows, PartitionedRows) and not (model.sufficient or fit.why_no_maximum):
        # Later, the files may have changed or the cluster may be gone.
        return replace(fit, posterior=replace(posterior, log_likelihood=fit.log_likelihood))
    return fit


def settle_priors(model: Model, rows: Rows) -> tuple[Model, np.ndarray | None]:
    """The model once the rows have revised its default priors, and its mode if that was found."""
    if not (isinstance(model, Regression) and model.labels):
        return model, None
    if model.absorbed and isinstance(rows, Design) and (model.main.shared or not model.is_normal):
        if model.prior != "flat":
            model = anchored(model, rows, np.zeros(model.main.width))
            model = tuned(pilot.settle(model, rows := profiled(model, rows))[0], rows)
        return model, None
    model, mode = pilot.settle(model, rows := within_strata(rows))
    return tuned(model, rows), mode


def _solve(model: Model, rows: Rows, settings: Settings, mode: np.ndarray | None) -> Posterior:
    if settings.method != "map" and not draws_on_demand(model):
        count, size = settings.chains * settings.draws, model.draw_size
        remedy = "Ask for fewer draws, use method='map', or check for an ID among the predictors."
        if isinstance(model, Regression) and model.absorbed and not model.is_plain_linear:
            size += model.absorbed.rank * (settings.method == "sample")
            remedy = "Use method='laplace' or 'map', which keep no draws of absorbed effects."
        require_memory(
            6 * count * size,
            f"{count:,} draws of {size:,} parameters",
            remedy,
        )
    # Fits of different data must not share their noise, or their difference would look certain.
    seed = settings.seed ^ _fingerprint(model, rows)
    if not model.labels:
        return _of_no_parameters(settings, seed)
    rows = within_strata(rows)
    if isinstance(model, Regression) and model.is_plain_linear and settings.method == "map":
        rows = profiled(model, rows) if isinstance(rows, Design) else rows
    problem = Problem(model, rows, settings.method, settings.chains, settings.draws, seed)
    if mode is not None and settings.method != "map":  # a MAP shows its whole path
        problem.target.start = mode
    posterior = replace(solve(problem, settings.engine), seed=seed)
    if isinstance(model, Regression) and model.is_restricted and posterior.is_point:
        return restricted.completed(model, posterior, rows)
    return posterior


def _of_no_parameters(settings: Settings, seed: int) -> Posterior:
    """Cox's likelihood with no predictors. The fit still has a baseline hazard."""
    is_point, why = settings.method == "map", "there are no coefficients to estimate"
    shape = (1, 1) if is_point else (settings.chains, settings.draws)
    draws = {"coef": np.zeros((shape[0] * shape[1], 0))}
    found = Posterior(settings.method, "exact", shape, draws, seed, independent=True, reason=why)
    return replace(found, deviations={"coef": np.zeros((1, 0))}) if is_point else found


def _check(model: Model, rows: Rows, method: str) -> None:
    """Refuse a fit that is undefined, and warn about a doubtful one."""
    warn_of_fractional(model.encoding.recipe.weight_kind, model.statistics)
    if isinstance(model, GibbsPlane | GenerativeModel):
        model.check(method)
    if isinstance(model, GenerativeModel):
        model.check_rows(rows)
    if isinstance(model, Regression):
        if model.is_restricted:
            restricted.check(model)
        if isinstance(model.family, ConditionalFamily):
            require_strata_agreement(model, every := rows.in_memory())
            model.family.check(every.response, {**model.response.extras(every), MEMO: every.memo})
        identification.check(model, method)
        warn_of_tied_times(model)
        if model.absorbed and not model.is_normal:
            refuse_separated_levels(model, rows.in_memory())
        if model.is_plain_linear:
            least_squares_of(model).check(method)
        if model.main.is_wide and model.main.flat.any():
            wide.check_flat_columns(model, rows.in_memory())
        if model.effects.terms:
            variances.check(model, rows.in_memory())
    if method != "sample":
        _require_mode(model, method)


def _is_barred(model: Model, rows: Rows, settings: Settings) -> bool:
    """Whether the engine that was asked for will refuse, which is worth no pass over partitions."""
    if settings.engine == "auto" or isinstance(rows, Design) or not isinstance(model, Regression):
        return False
    problem = Problem(model, rows, settings.method, settings.chains, settings.draws, settings.seed)
    return all(
        candidate.obstacle(problem) for candidate in candidates(settings.method, settings.engine)
    )


def _fingerprint(model: Model, rows: Rows) -> int:
    """It reads the rows only where moments leave much untold: groups, strata or many classes."""
    classes = model.encoding.classes
    untold = (
        model.encoding.grouping
        or model.encoding.recipe.conditional
        or (classes is not None and len(classes) > 2)
    )
    return fingerprint(model.statistics, rows if untold and not model.sufficient else None)


def _require_mode(model: Model, method: str) -> None:
    for label, prior in model.priors.items():
        if is_hierarchical(prior) and prior.distribution != ADAPTIVE.distribution:
            raise PriorError(
                f"method={method!r} is not defined under the prior {prior} on {label!r}: the joint "
                "density has no peak, since it grows without limit as the prior's own scale "
                "shrinks. Use method='sample', or prior='adaptive'."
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
    calibration: Calibration | None = None
    leverage: Leverage | None = None  # kept when the rows are not
    baseline: StepBaseline | None = None  # a Cox fit's, once it lacks the rows to estimate it
    correction: Correction | None = None  # if the data show its intervals to be too narrow

    @property
    def warnings(self) -> tuple[str, ...]:
        narrow = [self.corrected.warning] if self.corrected else []
        return *self.data_warnings, *narrow, *self.posterior.convergence_warnings

    @property
    def is_classifier(self) -> bool:
        """Whether each row has classes' probabilities of its own."""
        encoding = self.model.encoding
        return encoding.classes is not None and not encoding.recipe.conditional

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
        """Whether its rows are a survey's, with sampling weights."""
        return self.model.encoding.recipe.weight_kind == "sampling"

    @property
    def has_own_errors(self) -> bool:
        """Whether the jackknife sets its spread, which then is not its likelihood's."""
        return self.model.encoding.recipe.jackknife.kind != "model"

    @cached_property
    def corrected(self) -> Correction | None:
        """`correction`, with its intervals. It must be read before the rows are let go."""
        found = self.correction
        return found and found.completed(self.regression, self.rows, self.posterior)

    @property
    def as_modelled(self) -> Fit:
        """Without errors=, for work that reweights the model's own draws."""
        return self if self.posterior.is_point else self.without_errors

    @cached_property
    def without_errors(self) -> Fit:
        """Refitted, to have the model's own spread."""
        encoding = self.model.encoding
        if encoding.recipe.errors is None or self.is_design_based:
            return self
        plain = type(encoding)(replace(encoding.recipe, errors=None), encoding.learnt)
        refit = self.redone(self.rows.in_memory(), plain)
        return replace(self, model=refit.model, posterior=refit.posterior)

    @property
    def is_mle(self) -> bool:
        return self.posterior.is_point and self.model.prior == "flat" and self.model.probabilistic

    @property
    def why_no_maximum(self) -> str | None:
        """Why it has no maximised log likelihood, if so."""
        if not self.model.probabilistic:
            return f"{self.model.title} has no likelihood"
        if not self.is_mle:
            return "it belongs to an MLE, so use method='map' and no prior, or else use loo()"
        if self.posterior.stopped_short:
            return "the optimiser stopped short of the maximum"
        if self.posterior.imputations > 1:
            return "a pooled fit has no one likelihood"
        if self.model.encoding.recipe.weight_kind == "sampling":
            return "a sum under sampling weights is not a likelihood"
        if isinstance(self.model, Regression) and self.model.main.scores.are_separate:
            return "fits of each class against the rest have no joint likelihood"
        if self.model.is_restricted and self.posterior.log_likelihood is None:
            return "REML's needs the covariance of every coefficient, so leave reml out"
        return None

    @cached_property
    def log_likelihood(self) -> float:
        """At the MLE. A generative model's is of the predictors too."""
        if why := self.why_no_maximum:
            raise Unsupported(why)
        if self.posterior.log_likelihood is not None:
            return self.posterior.log_likelihood
        if isinstance(self.model, Regression):
            return maximum(self.model, self.point, self.rows)
        return total_log_likelihood(self.model, self.point, self.rows)

    def with_log_likelihood(self) -> Fit:
        """The same fit, ready to lose its rows. It makes no pass over partitions."""
        if self.model.generative and isinstance(self.rows, PartitionedRows):
            return self
        try:
            posterior = replace(self.posterior, log_likelihood=self.log_likelihood)
        except Unsupported:
            return self
        return replace(self, posterior=posterior)

    @cached_property
    def params(self) -> Params:
        """All the draws; one for a MAP."""
        if not (draws := self.posterior.draws):
            return self.exact_draws(self.posterior.size, self._stream())
        if self.model.encoding.absorbed:
            return with_absorbed(
                self.model, draws, None if self.posterior.is_point else self._stream()
            )
        return draws

    def exact_draws(self, count: int, rng: np.random.Generator) -> Params:
        """Fresh ones, from a posterior whose draws are made on demand."""
        draws = exact_posterior(self.model).exact_draws(count, rng)
        return with_absorbed(self.model, complete(self.model, draws, self.rows, rng), rng)

    @cached_property
    def row_space_draws(self) -> RowSpaceDraws | None:
        """A small form of draws that are made on demand, if the model has one."""
        if self.posterior.draws or not isinstance(exact := exact_posterior(self.model), Ridge):
            return None
        if self.model.encoding.absorbed:  # their effects follow the slopes themselves
            return None
        return exact.row_space_draws(self.posterior.size, self._stream())

    @property
    def affords_draws(self) -> bool:
        """Whether all the draws are at hand, or quick enough to make without being asked for."""
        if self.posterior.draws:
            return True
        return isinstance(self.model, Regression) and len(self.model.labels) <= _MOST_DRAWN

    @cached_property
    def point(self) -> Params:
        """The mode or the posterior mean, as one draw."""
        means = {k: draws.mean(axis=0, keepdims=True) for k, draws in self.posterior.draws.items()}
        if isinstance(self.model, Regression) and (noise := self.model.noise) and means:
            # Its sd has a long tail where its correlation nears 1. Their means would not agree.
            for name in means.keys() & {f"{noise.stem}_sd", f"{noise.stem}_correlation"}:
                means[name] = np.median(self.posterior.draws[name], axis=0, keepdims=True)
        return with_absorbed(
            self.model, means or exact_posterior(self.model).posterior_mean(), None
        )

    @cached_property
    def spread(self) -> Params:
        """Draws that carry the uncertainty: the posterior's, or a normal around the MAP.

        Effects that a MAP integrated out are drawn given the rest, if the fit has its rows.
        """
        if not self.posterior.is_point:
            return self.params
        deviations, rng = self.posterior.deviations, self._stream()
        if deviations is None or not isinstance(self.model, Regression):
            raise Unsupported("this point estimate has no covariance; use method='sample'")
        noise = self._standard_noise(rng)
        if self.model.absorbed:
            return absorbing_draws(self.model, self.point, deviations, noise, rng)
        draws = normal_draws(self.model, self.point, deviations, noise)
        return draws if isinstance(self.rows, NoRows) else self.with_effects(draws, rng)

    @cached_property
    def step_baseline(self) -> StepBaseline:
        """A Cox fit's. That of an estimate with no groups is Efron's at the estimate itself."""
        if self.baseline is not None:
            return self.baseline
        rows, draws = self.rows.in_memory(), None if self.posterior.is_point else self.params
        if draws is None and self.model.encoding.groups:
            copies = take_draws(self.point, np.zeros(AVERAGED_DRAWS, int))
            draws = self.with_effects(copies, self._stream())
        return estimate_baseline(self.regression, rows, self.point, draws)

    @cached_property
    def axes(self) -> Axes | None:
        """A regression's `spread` in a form that is quick to predict with, if it has one."""
        if not (isinstance(self.model, Regression) and self.has_spread):
            return None
        # Only around a point estimate, where the spread is normal, do a few draws stand for all.
        is_small = self.model.draw_size <= MOST_AXES
        return Axes.of(self.model, self.spread) if is_small or self.posterior.is_point else None

    @property
    def spread_noise(self) -> np.ndarray:
        """(draws, deviations): the standardised moves behind a point estimate's `spread`."""
        return self._standard_noise(self._stream())

    def _stream(self) -> np.random.Generator:
        seed = self.posterior.seed
        return stream(seed) if self.posterior.frozen_stream else np.random.default_rng(seed)

    def _standard_noise(self, rng: np.random.Generator) -> np.ndarray:
        directions = count_draws(self.posterior.deviations) if self.posterior.deviations else 0
        noise = rng.standard_normal((_NORMAL_DRAWS // 2, directions))
        if self.posterior.satterthwaite is not None and self.posterior.imputations == 1:
            noise = self.posterior.satterthwaite.with_t_tails(noise, rng)
        return np.vstack([noise, -noise])

    def with_effects(self, params: Params, rng: np.random.Generator | None) -> Params:
        """With the effects drawn afresh, given the rest; without `rng`, at their modes."""
        omitted = effect_names(self.model)
        others = {name: values for name, values in params.items() if name not in omitted}
        return complete(self.model, others, self.rows, rng)

    def require_unpooled(self) -> None:
        """For work that starts from the model's statistics."""
        if self.posterior.imputations > 1:
            raise Unsupported("a pooled fit has no one data set; use the fit of each imputation")

    def refitted(self, method: str, prior: PriorChoice) -> Fit:
        """The same rows under another method and prior. Its warnings are kept, not shown."""
        self.require_unpooled()
        self.posterior.require_our_likelihood()
        model = self.model.with_prior(prior)
        seed = self.posterior.seed ^ _fingerprint(model, self.rows)  # the one that the user gave
        with recording(show=False):
            other = fit_model(model, self.rows, Settings(method, seed=seed))
        return replace(
            self,
            model=other.model,
            posterior=other.posterior,
            data_warnings=other.data_warnings,
            correction=None,
        )

    def unrestricted(self) -> Fit:
        """A REML fit's ML counterpart, whose likelihood can be set against other coefficients'."""
        specification = replace(self.model.specification, restricted=False)
        model = specification.build(self.model.statistics)
        return replace(self, model=model).refitted("map", "flat")

    def redone(self, rows: Design, encoding: Encoding, method: str | None = None) -> Fit:
        """A silent fit of other rows. Its default priors owe nothing to this one's."""
        specification = replace(self.model.specification, encoding=encoding, settled={})
        settings = Settings(method or self.posterior.method, seed=self.posterior.seed)
        if not self.posterior.is_point:
            chains, draws = self.posterior.shape
            settings = replace(settings, chains=chains, draws=draws)
        with silenced():
            statistics = rows.reduce(specification.summarise, merge_statistics)
            model = specification.build(specification.with_whole(statistics, rows))
            return fit_model(model, rows, settings)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def effect_names(model: Model) -> list[str]:
    """The variables that hold the effects of groups, smooths and the like."""
    return [name for name in model.dims if name.endswith("_effects")]
