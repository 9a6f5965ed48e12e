"""Naive Bayes: the columns are independent given the class, each with its own distribution."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self, cast

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.data.encoding import Encoding
from bayeslin.data.moments import Moments, Statistics
from bayeslin.errors import OptionError, listing, require_choice, suggestion
from bayeslin.generative import cells
from bayeslin.generative.bernoulli import BernoulliColumns, refuse_non_binary
from bayeslin.generative.categorical import Categorical, one_hot
from bayeslin.generative.cumulants import (
    IndependentFeatures,
    log_gamma_cumulants,
    score_draws,
)
from bayeslin.generative.independent_normal import IndependentNormal
from bayeslin.generative.model import GenerativeModel, GenerativeSpecification
from bayeslin.generative.multinomial import Multinomial, refuse_negative
from bayeslin.generative.odds import ScoreSpread
from bayeslin.generative.overconfidence import warn_of_overconfidence
from bayeslin.generative.part import Setting, quoted
from bayeslin.generative.poisson import PoissonColumns, refuse_non_counts
from bayeslin.posterior import Params
from bayeslin.priors import FLAT, Prior, PriorChoice

DISTRIBUTIONS = ("auto", "gaussian", "categorical", "bernoulli", "multinomial", "poisson")


class _Columns:
    """The positions of the columns that may take each distribution."""

    def __init__(self, encoding: Encoding, distribution: str | Mapping[str, str]) -> None:
        asked = _asked(encoding, distribution)
        auto, gaussian, categorical, bernoulli, multinomial, poisson = (
            asked == code for code in range(len(DISTRIBUTIONS))
        )
        self.auto = np.flatnonzero(auto)
        self.normal = np.flatnonzero(auto | gaussian)
        self.binary = np.flatnonzero(auto | bernoulli)
        self.strictly_binary = np.flatnonzero(bernoulli)
        self.coded = np.flatnonzero(categorical)
        self.counted = np.flatnonzero(multinomial)
        self.poisson = np.flatnonzero(poisson)
        self._names = encoding.columns

    def names(self, positions: np.ndarray) -> Iterator[str]:
        """Lazily, since only an error needs them."""
        return (self._names[position] for position in positions)


@dataclass(frozen=True)
class NaiveBayesSpecification(GenerativeSpecification):
    """A numeric "auto" column keeps the statistics of both its candidates until all rows are in."""

    distribution: str | Mapping[str, str] = "auto"
    smoothing: Prior | None = None  # for the probabilities, in place of what `prior` gives them

    @cached_property
    def columns(self) -> _Columns:
        return _Columns(self.encoding, self.distribution)

    def merges_with(self, other: Any) -> bool:
        return bool(self.distribution == other.distribution)

    def summarise_features(self, rows: Design) -> Statistics:
        classes, y = len(self.classes), cells.class_positions(rows)

        def by_class(values: Any) -> np.ndarray:
            return cells.class_sums(values, y, rows.weights, classes)

        def occurrences(X: Any, marks: np.ndarray) -> np.ndarray:
            return cells.with_values(X, marks).sum(axis=0) if marks.any() else np.zeros(X.shape[1])

        statistics: dict[str, Any] = {}
        if len(self.columns.normal):
            X = cells.columns_of(rows.X, self.columns.normal)
            statistics |= cells.class_moments(X, rows, classes, joint=False)
        if len(self.columns.strictly_binary):
            X = cells.columns_of(rows.X, self.columns.strictly_binary)
            refuse_non_binary(X, self.columns.names(self.columns.strictly_binary))
        if len(self.columns.binary):
            X = cells.columns_of(rows.X, self.columns.binary)
            values = cells.stored(X)
            ones = cells.with_values(X, values == 1)
            statistics["ones"] = by_class(ones)
            # Whole numbers of rows, so that "always 1" is exact whatever the weights.
            statistics["zero_rows"] = np.bincount(y, minlength=classes)[:, None] - (
                statistics["ones"]
                if rows.weights is None
                else cells.class_sums(ones, y, None, classes)
            )
            statistics["non_binary"] = occurrences(X, (values != 0) & (values != 1))
        if len(self.columns.coded):
            sizes = np.array([len(self.encoding.levels[i]) for i in self.columns.coded.tolist()])
            X = cells.columns_of(rows.X, self.columns.coded)
            statistics["level_counts"] = by_class(
                one_hot(X, sizes, list(self.columns.names(self.columns.coded)))
            )
        if len(self.columns.counted):
            X = cells.columns_of(rows.X, self.columns.counted)
            refuse_negative(X, self.columns.names(self.columns.counted))
            values, statistics["sums"] = cells.stored(X), by_class(X)
            statistics["fractions"] = occurrences(X, values != np.floor(values))
        if len(self.columns.poisson):
            X = cells.columns_of(rows.X, self.columns.poisson)
            refuse_non_counts(X, self.columns.names(self.columns.poisson))
            statistics["events"] = by_class(X)
        return statistics

    def build(self, statistics: Statistics) -> NaiveBayesModel:
        return NaiveBayesModel(self, statistics)


class NaiveBayesModel(GenerativeModel):
    title = "Naive Bayes"
    specification: NaiveBayesSpecification
    features: Sequence[IndependentFeatures]

    def __init__(self, specification: NaiveBayesSpecification, statistics: Statistics) -> None:
        super().__init__(specification, statistics)
        self.columns, self.smoothing = specification.columns, specification.smoothing
        if self.smoothing and "probabilities" in (keys := self.prior_keys()):
            if self.prior == "flat":
                rest = {"class_prior", "means", "sigma", PoissonColumns.name}
                self.prior = {key: FLAT for key in ["class_prior", *keys] if key in rest}
            if self.prior == "weak":
                self.prior = {}
            if not isinstance(self.prior, str):
                self.prior = {"probabilities": self.smoothing, **self.prior}

    def with_prior(self, prior: PriorChoice) -> Self:
        """The smoothing is part of this model's prior, and so goes with it."""
        if not self.smoothing:
            return super().with_prior(prior)
        plain = replace(self.specification, prior=self.prior, smoothing=None)
        return cast(Self, plain.build(self.statistics).with_prior(prior))

    def check(self, method: str) -> None:
        if self.smoothing and "probabilities" not in self.prior_keys():
            raise OptionError(
                "alpha smooths the probabilities of categorical, Bernoulli and multinomial "
                "columns, and this model has none. Leave it out, or set distribution=."
            )
        super().check(method)

    @cached_property
    def _settled(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the Gaussian columns and of the Bernoulli ones."""
        if not len(self.columns.auto):
            return self.columns.normal, self.columns.binary
        statistics = self.statistics
        both = statistics["ones"].any(axis=0) & statistics["zero_rows"].any(axis=0)
        found = self.columns.binary[both & (statistics["non_binary"] == 0)]
        binary = np.union1d(found, self.columns.strictly_binary)
        return np.setdiff1d(self.columns.normal, binary), binary

    def prior_keys(self) -> Sequence[str]:
        normal, binary = self._settled
        counted = {
            BernoulliColumns.name: binary,
            Categorical.name: self.columns.coded,
            Multinomial.name: self.columns.counted,
        }
        keys = [name for name, positions in counted.items() if len(positions)]
        keys = ["means", "sigma"] * bool(len(normal)) + ["probabilities"] * bool(keys) + keys
        return keys + [PoissonColumns.name] * bool(len(self.columns.poisson))

    def build_features(self, setting: Setting) -> Sequence[IndependentFeatures]:
        statistics = self.statistics
        normal, binary = self._settled
        features: list[IndependentFeatures] = []
        if len(normal):
            kept = np.searchsorted(self.columns.normal, normal)
            whole = (statistics[f"moments_{k}"] for k in range(len(setting.classes)))
            moments = [Moments(m.count, m.origin[kept], m.shift[kept], m.root[kept]) for m in whole]
            features.append(IndependentNormal(setting, normal, moments))
        if len(binary):
            kept = np.searchsorted(self.columns.binary, binary)
            ones = np.where(
                statistics["zero_rows"] > 0, statistics["ones"], statistics["class_counts"][:, None]
            )
            guessed = np.isin(binary, self.columns.auto)
            features.append(BernoulliColumns(setting, binary, ones[:, kept], guessed))
        if len(self.columns.coded):
            features.append(Categorical(setting, self.columns.coded, statistics["level_counts"]))
        if len(self.columns.counted):
            sums, fractions = statistics["sums"], statistics["fractions"]
            features.append(Multinomial(setting, self.columns.counted, sums, fractions))
        if len(self.columns.poisson):
            features.append(PoissonColumns(setting, self.columns.poisson, statistics["events"]))
        return features

    def check_rows(self, rows: Rows) -> None:
        if len(self.setting.columns) < 2:
            return
        cause = (
            "Naive Bayes counts correlated columns as separate evidence, and takes each one's "
            "distribution on trust. Its ranking may still serve."
        )
        if len(self.columns.counted):
            cause += " If most counts are rare, a Dirichlet prior with a larger a may help."
        remedy = (
            "Use LogisticRegression, or wrap the model in scikit-learn's CalibratedClassifierCV."
        )
        warn_of_overconfidence(self, rows, remedy, cause)

    def _cumulants(self, rows: Design, seen: int) -> np.ndarray:
        shares = self.class_shares
        return log_gamma_cumulants(shares.counts + shares.a + seen)[..., None] + sum(
            part.cumulants(cells.columns_of(rows.X, part.positions), seen) for part in self.features
        )

    def score_draws(self, rows: Design, proba: np.ndarray, count: int, seed: int) -> np.ndarray:
        return score_draws(self._cumulants(rows, 0), self._cumulants(rows, 1), proba, count, seed)

    def score_spread(self, rows: Design) -> ScoreSpread:
        _, variance, third = self._cumulants(rows, 0)
        return ScoreSpread(variance.T, third.T)

    def cells_per_row(self, rows: Design, *, with_spread: bool = False) -> int:
        classes, width = len(self.setting.classes), rows.X.shape[1]
        if len(self.columns.counted) == width:  # tall blocks share the work of repeated counts
            return classes
        return classes * (width if with_spread else min(width + 1, 8))

    def attributes(self, point: Params) -> Mapping[str, Any]:
        encoding, (normal, binary) = self.encoding, self._settled
        others = {
            "gaussian": normal,
            "categorical": self.columns.coded,
            "bernoulli": binary,
            "poisson": self.columns.poisson,
        }
        # Without a formula these are the same names, and a dict's keys need no hashing again.
        columns = encoding.columns if encoding.formula else encoding.variables
        chosen = dict.fromkeys(columns, "multinomial")
        for kind, positions in others.items():
            chosen |= dict.fromkeys(self.columns.names(positions), kind)
        return {**super().attributes(point), "distribution_": chosen}


def smoothing_prior(alpha: object, method: str) -> Prior | None:
    """The Dirichlet under which the mode, or else the mean, adds `alpha` to every count."""
    if alpha is None:
        return None
    if isinstance(alpha, bool) or not isinstance(alpha, Real) or not 0 <= float(alpha) < np.inf:
        raise OptionError(f"alpha={alpha!r} is not valid. Use a number from 0 up, or None.")
    if alpha == 0 and method == "sample":
        raise OptionError("alpha=0 is no proper prior. Use a positive alpha, or method='map'.")
    return Prior("Dirichlet", a=float(alpha) + (method != "sample")) if alpha else None


def categorical_columns(distribution: object) -> bool | tuple[str, ...]:
    """Which columns the encoding must read as levels, even if they hold numbers."""
    if isinstance(distribution, Mapping):
        return tuple(sorted(str(k) for k, kind in distribution.items() if kind == "categorical"))
    return isinstance(distribution, str) and distribution == "categorical"


def _asked(encoding: Encoding, distribution: str | Mapping[str, str]) -> np.ndarray:
    """Each column's position in DISTRIBUTIONS, with "auto" left only for numeric ones."""
    columns, code = encoding.columns, DISTRIBUTIONS.index
    if isinstance(distribution, Mapping):
        asked = np.full(len(columns), code("auto"))
        places = {**encoding.terms, **{name: [i] for i, name in enumerate(columns)}}
        for name, kind in distribution.items():
            if name not in places:
                raise OptionError(
                    f"distribution names the column {name!r}, which the model lacks."
                    f"{suggestion(name, places)} Its columns are {listing(places)}."
                )
            require_choice(f"distribution[{name!r}]", kind, DISTRIBUTIONS)
            asked[list(places[name])] = code(kind)
    else:
        require_choice("distribution", distribution, DISTRIBUTIONS)
        asked = np.full(len(columns), code(distribution))
    for position, levels in encoding.levels.items():
        kind = DISTRIBUTIONS[asked[position]]
        if kind == "auto":
            asked[position] = code("categorical")
        elif kind != "categorical" and (kind, len(levels)) != ("bernoulli", 2):
            raise OptionError(
                f"Column {quoted(columns[position])} has the levels {listing(levels)}, so it "
                f"cannot be {kind!r}. Make it 'categorical' in a dict by column."
            )
    for position in set(np.flatnonzero(asked == code("categorical")).tolist()) - set(
        encoding.levels
    ):
        raise OptionError(
            f"Column {quoted(columns[position])} has no levels, so it cannot be 'categorical'. "
            "Give it another distribution."
        )
    return asked
