"""Apply a formula, and what was learnt for it, to a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.clusters import read_clusters
from bayeslin.data.design import BOUNDS, STRATA, Design
from bayeslin.data.encoding import Encoding
from bayeslin.data.formulas.absorbed import AbsorbedCoder
from bayeslin.data.formulas.blocks import block_coders
from bayeslin.data.formulas.expressions import Name, Operation
from bayeslin.data.formulas.groups import known_stratum_codes, stratum_codes
from bayeslin.data.formulas.matrix import ModelMatrix
from bayeslin.data.formulas.responses import Extras, with_near_ties_joined
from bayeslin.data.formulas.values import Values
from bayeslin.data.partitions.source import Chunk
from bayeslin.data.response_scales import ORIGINAL, SCALES, ResponseScale
from bayeslin.data.schema import STRATA_KEY, Encoded, Label, Learnt, Leniency, Recipe
from bayeslin.data.selection import Selection, only
from bayeslin.data.tables.selection import (
    needed_columns,
    read_columns,
    read_formula,
    select_rows,
    used_columns,
)
from bayeslin.data.variables.columns import UNSEEN, Column, require_frame
from bayeslin.data.variables.record import Record
from bayeslin.data.variables.vectors import read_extras, read_response
from bayeslin.errors import DataError, DataWarning, FormulaError, listing, warn


class TableEncoding(Encoding):
    def __init__(self, recipe: Recipe, learnt: Learnt) -> None:
        self.parsed = formula = read_formula(recipe, learnt.header or ())
        extras = call.extras if (call := formula.response.call) else ()
        super().__init__(recipe, learnt, extras + (STRATA,) * recipe.conditional)
        fixed = formula.sides[0].fixed
        self.matrix = ModelMatrix(fixed, learnt.levels, recipe.coded)
        self.absorbers = [AbsorbedCoder(factor, learnt) for factor in formula.absorbed]
        coders = [each for side in formula.sides for each in block_coders(side, learnt)]
        self.block_coders: list[Any] = [*coders, *self.absorbers]
        self.columns, self.terms = self.matrix.columns, self.matrix.terms
        if learnt.redundant:
            self._leave_out(set(learnt.redundant))
        self.levels = self.matrix.codes
        self.intercept, self.strata = fixed.intercept and not recipe.conditional, formula.strata
        self.intercept &= not formula.absorbed
        self.has_offset = bool(formula.offsets)
        self.blocks = tuple(schema for coder in self.block_coders for schema in coder.schemas)
        self.grouping = frozenset(
            name for term in formula.groups + formula.series for name in term.columns
        )
        self.feature_names = tuple(learnt.variables)
        self.used_columns = used_columns(recipe, formula)
        self._require_consistent()

    def _leave_out(self, redundant: set[str]) -> None:
        self._kept = [at for at, name in enumerate(self.columns) if name not in redundant]
        places = {old: new for new, old in enumerate(self._kept)}
        self.columns = tuple(self.columns[at] for at in self._kept)
        pairs = zip(self.parsed.sides[0].fixed.terms, self.terms.values(), strict=True)
        lost = (term for term, own in pairs if own and places.keys().isdisjoint(own))
        self.confounded = frozenset(name for term in lost for f in term for name in f.columns)
        self.terms = {
            label: tuple(places[at] for at in own if at in places)
            for label, own in self.terms.items()
        }

    def _outside_left_out(self, values: Values, outcome: str) -> np.ndarray:
        """Which rows are not in a level that the fit left out."""
        marks = [coder.is_left_out(values) for coder in self.absorbers]
        if (lost := np.any(marks, axis=0)).any():
            warn(
                f"Leave out such rows, or use group effects, as in (1 | g). {lost.sum():,} of "
                f"{len(lost):,} rows are in absorbed levels that the fit left out, as their "
                f"outcomes never varied, so {outcome}.",
                DataWarning,
            )
        return ~lost

    def _require_consistent(self) -> None:
        formula, learnt = self.parsed, self.learnt
        if formula.response.contrast is not None and self.recipe.response == "number":
            raise FormulaError(
                f"The response {learnt.response!r} is categorical, but this model needs numbers. "
                "Use a classifier, or remove C()."
            )
        # Times have a baseline to estimate all the same.
        is_bare = not (self.columns or self.blocks or BOUNDS[0] in self.extras)
        if self.recipe.conditional and is_bare:
            raise FormulaError(
                "A conditional likelihood has no intercept, so it needs a predictor."
            )
        calls = {*formula.calls, *(term.label for term in formula.series)}
        if formula.response.call and formula.response.call.learns:
            calls.add(formula.response.label)
        declared = {factor.key for factor in formula.factors if factor.contrast is not None}
        if (
            calls != learnt.states.keys()
            or not declared <= learnt.levels.keys()
            or set(needed_columns(self.recipe, formula)) != learnt.variables.keys()
        ):
            raise ValueError("the formula does not match what was learnt for it")

    @property
    def response_scale(self) -> ResponseScale | None:
        match (*self.parsed.response.arguments, self.parsed.response)[0].node:
            case Name():
                return ORIGINAL
            case Operation(function, (Name(),)):
                return SCALES.get(function)
        return None

    def reference(self, name: str) -> Label:
        for each in self.parsed.factors:
            if each.node == Name(name) and each.contrast and each.contrast.reference is not None:
                return each.contrast.reference
        return super().reference(name)

    def _encode(self, X: Any, least: int, leniency: Leniency) -> Encoded:
        frame = X if isinstance(X, Record) else require_frame(X)
        response = self.parsed.response
        defaults = response.call.defaults if response.call else {}
        # New rows may have no response, or an empty column in its place.
        reads_response = defaults and all(
            name in frame and frame[name].notna().any(axis=None) for name in response.columns
        )
        names = [*self._needed(leniency), *(response.columns if reads_response else ())]
        # Only the chances within a matched set need it named.
        reads_sets = self.recipe.conditional and self.classes is not None
        reads_sets &= all(name in frame for name in self.strata)
        columns = read_columns(frame, names + [*self.strata] * reads_sets)
        gaps = [name for name, column in columns.items() if column.missing.any()]
        incomplete = Values(columns, frame.index, {}).missing(gaps)
        count = int(incomplete.sum())
        complete = np.ones(len(frame), dtype=bool) if self.recipe.generative else ~incomplete
        index = frame.index
        if not complete.all():
            columns = {name: column.take(complete) for name, column in columns.items()}
            index = index[complete]
        if self.learnt.left_out:
            keep = self._outside_left_out(
                Values(columns, index, {}), "their predictions are missing"
            )
            columns = {name: column.take(keep) for name, column in columns.items()}
            index, complete[complete.copy()] = index[keep], keep
        values = self._values(columns, index, leniency)
        if reads_response:
            extras = values.response(response)[1]
        else:
            extras = {name: np.full(len(index), value) for name, value in defaults.items()}
        if reads_sets:
            extras = {**extras, STRATA: stratum_codes(self.strata, values)}
        design = self._design(values, extras)
        if count:
            outcome = "use their other columns" if self.recipe.generative else "are missing too"
            warn(
                f"Fill in the missing values if you can. {count:,} of {len(frame):,} rows have "
                f"missing values in {listing(gaps)}, so their predictions {outcome}.",
                DataWarning,
            )
        return Encoded(design, frame.index, complete)

    def _select(self, X: Any, y: Any, sample_weight: Any, leniency: Leniency) -> Selection:
        names = [*self.parsed.response.columns, *self.strata, *self._needed(leniency)]
        part, frame = Chunk(X, y, sample_weight), require_frame(X)
        names += [name for name in self.recipe.jackknife.columns if name in frame]
        rows = select_rows(self.recipe, self.parsed, part, frame, names)
        if not self.learnt.left_out:
            return rows
        values = Values(rows.columns, rows.index, {})
        return only(rows, self._outside_left_out(values, "they are left out here too"))

    def _labelled(self, selection: Selection, leniency: Leniency) -> Design:
        values = self._values(selection.columns, selection.index, leniency)
        response, extras = values.response(self.parsed.response)
        y = read_response(response, self.learnt.classes)
        if selection.y is not None:
            self._require_agreement(selection.y, response, values)
        if self.recipe.conditional and not self.parsed.baseline_strata:
            extras = {**extras, STRATA: stratum_codes(self.strata, values)}
        if self.recipe.conditional and BOUNDS[0] in extras:
            y, extras = with_near_ties_joined(y, extras)
        rows, clusters = (
            self._design(values, extras),
            read_clusters(self.recipe.jackknife, selection.columns),
        )
        return replace(rows, y=y, weights=selection.weights, clusters=clusters)

    def _needed(self, leniency: Leniency) -> list[str]:
        if not leniency.ungrouped:
            return list(self.learnt.variables)
        factors = self.parsed.factors + self.parsed.offsets
        names = [name for each in factors + self.parsed.absorbed for name in each.columns]
        return [*names, *self.parsed.baseline_strata, *self.recipe.extras.values()]

    def _values(self, columns: dict[str, Column], index: pd.Index, leniency: Leniency) -> Values:
        columns = dict(columns)
        values = Values(columns, index, self.learnt.states, leniency)
        if leniency.unseen and self.recipe.generative:
            for factor in self.parsed.factors:
                if levels := self.learnt.levels.get(factor.key):
                    new = values.column(factor).positions(levels, lenient=True) == UNSEEN
                    for name in factor.columns:
                        columns[name] = Column(name, columns[name].series.mask(new))
        return values

    def _require_agreement(self, given: Column, response: Column, values: Values) -> None:
        """scikit-learn's scorers compare y with predictions, which are on the formula's scale."""
        if (differs := _differs(given, response)).any():
            first, raw = np.argmax(differs), set(self.parsed.response.columns)
            advice = "With a formula the response is read from X: leave y out."
            if len(raw) == 1 and not _differs(given, column := values.columns[raw.pop()]).any():
                advice = (
                    f"y is {column.name!r} itself, which a scorer would compare with predictions "
                    f"of {response.name!r}. Transform y in the same way, or leave y out."
                )
            raise DataError(
                f"y has {given.cell(first)}, but the formula's response {response.name!r} has "
                f"{response.cell(first)}. {advice}"
            )

    def _design(self, values: Values, extras: Extras) -> Design:
        if not values.leniency.unseen:
            self._require_matched_levels(values)
        is_sparse = self.recipe.sparse and not self.recipe.partial and self.matrix.is_mostly_zero
        is_sparse &= not self.absorbers  # which fill the columns that they are taken out of
        X = self.matrix.fill_sparse(values) if is_sparse else self.matrix.fill(values)
        X = X[:, self._kept] if self.learnt.redundant else X
        offset = None
        if self.parsed.offsets:
            offset = sum(map(values.numbers, self.parsed.offsets), np.zeros(X.shape[0]))
        extras = read_extras(self.recipe, values.columns) | extras
        if strata := self.parsed.baseline_strata:
            extras[STRATA] = known_stratum_codes(strata, values, self.learnt.groups[STRATA_KEY])
        blocks = tuple(block for coder in self.block_coders for block in coder.fill(values))
        return Design(X, offset=offset, extras=extras, blocks=blocks)

    def _require_matched_levels(self, values: Values) -> None:
        """In I(g == 'a'), a misspelt 'A' must not pass as just another level."""
        for match in self.parsed.matches:
            if match.column in self.learnt.variables and match.column not in self.grouping:
                column = values.columns[match.column]
                if column.content == "text":
                    seen = self.learnt.variables[column.name].levels or ()
                    column.positions(dict.fromkeys(seen + match.labels))


def _differs(given: Column, response: Column) -> np.ndarray:
    if {given.content, response.content} <= {"number", "boolean"}:
        return ~np.isclose(given.numbers(), response.numbers(), rtol=1e-12, atol=0)
    ours, theirs = (
        np.array([*labels, None], dtype=object)[codes]
        for codes, labels in (response.labelled, given.labelled)
    )
    return ours != theirs
