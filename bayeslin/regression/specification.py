"""A regression as the user asked for it, and the statistics that it needs from the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin.data.design import BOUNDS, PRECISION, STRATA, Design, within_strata
from bayeslin.data.moments import Moments, Statistics
from bayeslin.data.variables.columns import row_name
from bayeslin.errors import DataError, OptionError, listing
from bayeslin.families.abilities import Atoms, LearnsFromRows
from bayeslin.families.base import ClassFamily, Family, is_shipped
from bayeslin.families.censored import uncensored
from bayeslin.families.conditional import ConditionalFamily
from bayeslin.families.conditional_logit import ConditionalLogit
from bayeslin.families.cox import Cox
from bayeslin.families.gaussian import CorrelatedGaussian, Gaussian
from bayeslin.families.parameters import NOISE, Constants
from bayeslin.families.response import Response
from bayeslin.model import Specification
from bayeslin.prior_book import PriorBook
from bayeslin.regression import copies
from bayeslin.regression.absorbed import within
from bayeslin.regression.default_prior import OFF_ATOMS, filled_at_atoms
from bayeslin.regression.predictor import may_be_noise, noise_position, read_predictors
from bayeslin.regression.record import Regression


@dataclass(frozen=True)
class RegressionSpecification(Specification):
    family: Family

    def __post_init__(self) -> None:
        family, encoding = self.family, self.encoding
        if isinstance(family, ClassFamily | ConditionalLogit):
            family.check_classes(encoding.response, self.classes)
        if encoding.absorbed:
            within.require_family(encoding, family)
        self._check_weights()
        if isinstance(family, Cox) and BOUNDS[0] not in encoding.extras:
            raise OptionError(
                "family='cox' needs to know which times are events. Write the response as "
                "Surv(time, event), or as Surv(time, time >= 0) if all are."
            )
        if unused := [name for name in encoding.extras if name not in (*family.extras, PRECISION)]:
            raise OptionError(
                f"The response {encoding.response!r} comes with {listing(unused)}, which "
                f"{family.title.lower()} does not take."
            )

    def _check_weights(self) -> None:
        family, kind = self.family, self.encoding.recipe.weight_kind
        if kind == "precision" and "se" in self.encoding.extras:
            raise OptionError(
                "se= already says how precise each row is, so precision weights would count that "
                "twice. Use one or the other."
            )
        has_noise = any(each.name == NOISE for each in family.parameters(1.0))
        if kind == "precision" and not (has_noise or isinstance(family, Gaussian)):
            raise OptionError(
                f"Precision weights scale the noise's {NOISE}, and {family.title.lower()} has "
                "none. Use weight_kind='frequency' or 'sampling', or for an exposure an offset."
            )
        if kind == "sampling" and self.encoding.recipe.conditional and not self._weighs_rows:
            raise OptionError(
                "Sampling weights treat the rows as independent, and those of a stratum are "
                "not. Use weight_kind='frequency'."
            )
        terms = [
            block.label for block in self.encoding.blocks if block.kind not in ("fixed", "absorbed")
        ]
        if kind == "sampling" and terms:
            raise OptionError(
                "Sampling weights treat the rows as drawn independently, so they take no term "
                f"with a learnt scale, such as that of {listing(terms)}. Make it a fixed term."
            )
        if (errors := self.encoding.recipe.errors) and terms:
            raise OptionError(
                f"errors={errors!r} does not redo a learnt scale without each unit, so it takes no "
                f"term such as that of {listing(terms)}. Cluster by a group in place of its term, "
                "or absorb it with '| g'; for a curve use bs(x, df=5)."
            )

    @property
    def own_family(self) -> str | None:
        return None if is_shipped(type(uncensored(self.family))) else self.family.name

    def summarise(self, rows: Design) -> Statistics:
        self.require_valid(rows)
        rows = within_strata(rows)
        y, (working, weights) = rows.response, self._working(rows)
        statistics: dict[str, Any] = {"count": np.asarray(rows.frequencies.sum())}
        if Atoms.of(self.family).atoms:
            working, statistics[OFF_ATOMS] = filled_at_atoms(working, weights)
        statistics["moments"] = Moments.beside(rows.X, working, weights)
        if PRECISION in rows.extras:
            statistics["log_precision"] = np.asarray(np.log(rows.extras[PRECISION]).sum())
        if sparse.issparse(rows.X):
            stored = np.repeat(rows.frequencies, np.diff(rows.X.indptr)) * (rows.X.data != 0)
            statistics["nonzero"] = np.bincount(rows.X.indices, stored, rows.X.shape[1])
        if isinstance(self.family, Gaussian):
            statistics |= copies.summarise(rows, self.prior)
        statistics |= LearnsFromRows.of(self.family).summarise(y, rows.frequencies, rows.extras)
        if isinstance(self.family, ConditionalFamily):
            events = self.family.escape(y, rows.extras) > 0
            statistics["counted"] = np.asarray(rows.frequencies @ events)
            repeats = np.ones(len(rows.units)) if self._weighs_rows else rows.unit_weights
            statistics["strata"] = np.asarray(repeats.sum())
        if self.family.classes:
            statistics["class_counts"] = np.bincount(y, rows.frequencies, self.family.classes)
        by_kind: dict[str, list[np.ndarray]] = {}
        for at, (schema, block) in enumerate(zip(self.encoding.blocks, rows.blocks, strict=True)):
            if may_be_noise(schema) and block.codes is not None:
                cells = block.codes * len(schema.effects) + block.values.argmax(axis=1)
                size = len(schema.levels) * len(schema.effects)
                statistics[f"counts_{at}"] = np.bincount(cells, rows.frequencies, size)
            if schema.effects:
                by_kind.setdefault(schema.kind, []).append(block.values)
        for kind, blocks in by_kind.items():
            statistics[f"{kind}_moments"] = Moments.of(
                np.hstack(blocks), weights, joint=kind in ("fixed", "group")
            )
        return statistics

    def _working(self, rows: Design) -> tuple[np.ndarray, np.ndarray | None]:
        """A rough value of eta without the offset, and the rows' weights."""
        weights = rows.precisions if PRECISION in rows.extras else rows.weights
        if self.family.takes_trials:  # so that collapsing the rows changes nothing
            weights = rows.frequencies * rows.extras["trials"]
        working = self.family.working_response(rows.response, rows.extras)
        return working if rows.offset is None else working - rows.offset, weights

    def with_whole(self, statistics: Statistics, rows: Design) -> Statistics:
        if not self.encoding.absorbed:
            return statistics
        within.require_every_level(self.encoding, self.family, rows)
        return within.absorb(statistics, self.encoding, rows, *self._working(rows))

    @property
    def _weighs_rows(self) -> bool:
        return "weights" in self.family.extras

    def require_valid(self, rows: Design, index: pd.Index | None = None) -> None:
        if STRATA in rows.extras and rows.weights is not None and not self._weighs_rows:
            uneven = rows.weights != rows.units.spread(rows.unit_weights)
            if uneven.any():
                where = "" if index is None else f", as in {row_name(index, uneven.argmax())}"
                raise DataError(
                    f"The weights differ within a stratum{where}. In the {self.family.name} family "
                    "a weight repeats a whole stratum, so give all its rows the same one."
                )
        wrong, wanted = self.family.invalid(rows.response, rows.extras)
        if wrong.any():
            first = wrong.argmax()
            where = "" if index is None else f" in {row_name(index, first)}"
            raise DataError(
                f"The response {self.encoding.response!r} holds {rows.response[first]:.15g}{where}"
                f", but the {self.family.name} family needs {wanted}."
            )

    def build(self, statistics: Statistics) -> Regression:
        family = LearnsFromRows.of(self.family).suited_to(self.encoding, statistics)
        if type(family) is Gaussian and noise_position(self.encoding, statistics) is not None:
            family = CorrelatedGaussian()
        book = PriorBook(self.prior, self.settled)
        predictors, predicted, constant = read_predictors(self, family, statistics, book)
        constants = Constants(constant, self.classes, book)
        response = Response(family, predictors[0].fixed.scores, predicted, constants.parameters)
        book.refuse_unknown_keys()
        suited = replace(self, family=family)
        return Regression(suited, statistics, family, predictors, response, constants, book)
