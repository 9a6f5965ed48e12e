"""p(x, y) = p(y) Π p(some columns | y): what every generative likelihood does with its parts."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import Statistics
from bayeslin.errors import PriorError
from bayeslin.generative import cells
from bayeslin.generative.borrowing import crowding
from bayeslin.generative.odds import ScoreSpread
from bayeslin.generative.part import Features, Part, Setting
from bayeslin.generative.shares import ClassShares, choose, logs
from bayeslin.limits import require_memory
from bayeslin.model import (
    Model,
    PredictsClasses,
    Settled,
    Specification,
    WaldIntervals,
    shown_names,
)
from bayeslin.posterior import Params, Point
from bayeslin.priors import Prior, PriorChoice, given_priors
from bayeslin.protocols import ExactPosterior

# Beyond this many numbers in a draw, the default 4,000 draws would pass 32 MB.
_LARGEST_KEPT_DRAW = 1_000
# With more, making them all takes over a second and 200 MB.
_LARGEST_QUICK_DRAW = 6_250
_CROWDED = 0.5  # beyond it, few draws explain a new row


@dataclass(frozen=True)
class GenerativeSpecification(Specification):
    @abstractmethod
    def summarise_features(self, rows: Design) -> Statistics: ...

    def summarise(self, rows: Design) -> Statistics:
        classes = len(self.classes)
        counts = np.bincount(cells.class_positions(rows), rows.weights, classes).astype(float)
        return {"count": counts.sum(), "class_counts": counts, **self.summarise_features(rows)}


class GenerativeModel(Model, PredictsClasses, WaldIntervals, ExactPosterior):
    specification: GenerativeSpecification
    sufficient = True
    generative = True

    @abstractmethod
    def prior_keys(self) -> Sequence[str]:
        """The keys that a dict of priors may have, beside "class_prior" and the columns."""

    @abstractmethod
    def build_features(self, setting: Setting) -> Sequence[Features]: ...

    @cached_property
    def setting(self) -> Setting:
        if isinstance(self.prior, str) and self.prior not in ("flat", "weak"):
            why = ": Jeffreys' rule gives several different priors for a model of means and spreads"
            raise PriorError(
                f"prior={self.prior!r} is not defined for {self.title}"
                f"{why * (self.prior == 'jeffreys')}. Use 'weak', 'flat' or a dict."
            )
        encoding, asked = self.encoding, {} if isinstance(self.prior, str) else self.prior
        settled = self.specification.settled
        given = {**asked, **{key: each for key, each in settled.items() if isinstance(each, Prior)}}
        column_keys: dict[int, str] = {}
        if asked:
            reserved = ["class_prior", *self.prior_keys()]
            shown = shown_names(encoding.terms, reserved)
            terms = dict(zip(shown, encoding.terms.values(), strict=True))
            columns = shown_names(encoding.columns, reserved)
            for key in given_priors(asked, [*reserved, *columns, *terms]):
                column_keys |= dict.fromkeys(terms.get(key, ()), key)
            column_keys |= {position: key for position, key in enumerate(columns) if key in asked}
        return Setting(
            self.specification.classes,
            list(encoding.columns),
            encoding.levels,
            self.statistics,
            self.prior == "flat",
            set(asked),
            given,
            column_keys,
        )

    @property
    def settled(self) -> Settled:
        return self.priors

    def with_prior(self, prior: PriorChoice) -> Self:
        """What is settled includes the user's own priors, so it holds for that choice alone."""
        settled = self.specification.settled if prior == self.prior else {}
        specification = replace(self.specification, prior=prior, settled=settled)
        return cast(Self, specification.build(self.statistics))

    @cached_property
    def class_shares(self) -> ClassShares:
        return ClassShares(self.setting)

    @cached_property
    def features(self) -> Sequence[Features]:
        return self.build_features(self.setting)

    @property
    def parts(self) -> Sequence[Part]:
        return [self.class_shares, *self.features]

    @property
    def dims(self) -> Mapping[str, tuple[str, ...]]:
        return _union(part.dims for part in self.parts)

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return _union(part.coords for part in self.parts)

    @property
    def priors(self) -> Mapping[str, Prior]:
        return _union(part.priors for part in self.parts)

    @property
    def parameter_count(self) -> int:
        return sum(part.parameter_count for part in self.parts)

    def check(self, method: str) -> None:
        """Refuse a fit that the statistics show to be undefined, and warn about a doubtful one."""
        for part in self.parts:
            part.check(method)

    def check_rows(self, rows: Rows) -> None:
        """The same, for what the statistics cannot show."""

    @property
    def conjugate(self) -> bool:
        """Whether the posterior, its mean and its predictions have closed forms."""
        return all(part.conjugate for part in self.parts)

    @property
    def is_too_wide_to_draw(self) -> bool:
        return self.draw_size > _LARGEST_QUICK_DRAW

    @property
    def crowding(self) -> float:
        """From 0, where the columns are few for every class's rows, towards 1."""
        return float(crowding(self.class_shares.counts, len(self.setting.columns)).max())

    @property
    def draws_scores(self) -> bool:
        """Whether `score_draws` should stand in for weighting the draws by each row's density."""
        return self.conjugate and (self.is_too_wide_to_draw or self.crowding > _CROWDED)

    @abstractmethod
    def score_draws(self, rows: Design, proba: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Close to `log_scores` under the conjugate posterior, given each row's x as well.

        `proba` holds the rows' class probabilities. A term that the classes share is left out.
        """

    @property
    def has_score_spread(self) -> bool:
        return self.conjugate

    @abstractmethod
    def score_spread(self, rows: Design) -> ScoreSpread:
        """Of `log_scores` under the conjugate posterior. It is NaN where it is not known."""

    def cells_per_row(self, rows: Design, *, with_spread: bool = False) -> int:
        """What a row adds to a block's size, in `predictive_log_scores` or `score_spread`."""
        return max(len(self.setting.classes), rows.X.shape[1]) * 4

    @property
    def has_marginals(self) -> bool:
        return self.conjugate

    @property
    def summarises_exactly(self) -> bool:
        """Whether the summary comes from `marginals`, since draws would be slow."""
        return self.is_too_wide_to_draw and self.has_marginals

    @property
    def draws_on_demand(self) -> bool:
        return self.draw_size > _LARGEST_KEPT_DRAW

    def complete(self, params: Params, rows: Rows, rng: np.random.Generator | None) -> Params:
        """Add any reported parameters that are functions of the others."""
        return params

    def closed_form(self, rows: Rows) -> Point:
        values, errors = zip(*(part.mode() for part in self.parts), strict=True)
        return Point(_union(values), errors=_union(errors))

    @property
    def residual_dof(self) -> float:
        return max(float(self.statistics["count"]) - len(self.setting.classes), 1)

    def point_intervals(self, estimate: np.ndarray, sd: np.ndarray, prob: float) -> np.ndarray:
        ends, stop = estimate + self.wald_reach(sd, prob), len(estimate)
        for part in reversed(self.parts):  # derived labels come first
            own = slice(stop - len(part.labels()), stop)
            ends[:, own], stop = part.intervals(estimate[own], sd[own], prob), own.start
        return ends

    def exact_draws(self, count: int, rng: np.random.Generator) -> Params:
        require_memory(
            4 * count * self.draw_size,
            f"{count:,} draws of {self.draw_size:,} parameters",
            "Ask for fewer draws, or use fewer columns.",
        )
        return _union(part.draws(count, rng) for part in self.parts)

    def posterior_mean(self) -> Params:
        return self._mean

    @cached_property
    def _mean(self) -> Params:
        return _union(part.mean() for part in self.parts)

    def marginals(self, prob: float) -> np.ndarray:
        """Mean, sd, lower and upper for each of `labels`: (labels, 4)."""
        tails = (1 - prob) / 2, (1 + prob) / 2
        return np.vstack([part.marginals(tails) for part in self.parts])

    @cached_property
    def labels(self) -> Sequence[str]:
        return [label for part in self.parts for label in part.labels()]

    def tabulate(self, params: Params) -> np.ndarray:
        return np.hstack([part.tabulate(params) for part in self.parts])

    def attributes(self, point: Params) -> Mapping[str, Any]:
        return _union([*(part.attributes(point) for part in self.parts), self._linear_form(point)])

    def _linear_form(self, point: Params) -> Mapping[str, Any]:
        forms = [features.linear_form(point) for features in self.features]
        if len(self.setting.classes) == 1 or any(form is None for form in forms):
            return {}
        coef, intercept = np.zeros((len(self.setting.classes), 0)), logs(point["class_prior"][0])
        terms: list[str] = []
        for weights, constant, names in filter(None, forms):
            coef, intercept, terms = np.hstack([coef, weights]), intercept + constant, terms + names
        # A probability of exactly zero makes a score infinite, which no linear form can express.
        if not np.isfinite(coef).all():
            return {}
        if len(coef) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        return {"coef_": coef, "intercept_": intercept, "linear_terms_": np.array(terms, object)}

    def log_prior(self, params: Params, rows: Rows) -> np.ndarray:
        return np.sum([part.log_prior(params) for part in self.parts], axis=0)

    def prior_influence(self) -> np.ndarray:
        """For each label, how many posterior sds it moves if the conjugate prior counts double.

        Power-scaling would also scale a covariance's Jacobian, and cry wolf at any sample size.
        """
        own = np.concatenate([part.prior_influence() for part in self.parts])
        return np.pad(own, (len(self.labels) - len(own), 0))  # derived labels come first

    def log_likelihood(self, params: Params, rows: Design) -> np.ndarray:
        return self.log_scores(params, rows)[:, np.arange(len(rows)), cells.class_positions(rows)]

    def log_scores(self, params: Params, rows: Design) -> np.ndarray:
        scores = np.repeat(logs(params["class_prior"])[:, None], len(rows), axis=1)
        for features in self.features:
            scores += features.log_density(params, cells.columns_of(rows.X, features.positions))
        return scores

    def predictive_log_scores(self, rows: Design) -> np.ndarray:
        """(rows, classes): the log of the posterior mean of exp(`log_scores`)."""
        scores = np.repeat(np.log(self.class_shares.mean()["class_prior"]), len(rows), axis=0)
        for features in self.features:
            scores += features.predictive(cells.columns_of(rows.X, features.positions))
        return scores

    def generate(self, params: Params, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """One new row for each draw: the encoded columns, and positions among the classes."""
        y = choose(params["class_prior"], rng)
        X = np.empty((len(y), len(self.setting.columns)))
        for features in self.features:
            X[:, features.positions] = features.generate(params, y, rng)
        return X, y


def _union[T](mappings: Iterable[Mapping[str, T]]) -> dict[str, T]:
    return {name: value for mapping in mappings for name, value in mapping.items()}
