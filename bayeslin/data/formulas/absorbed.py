"""Which level of each absorbed factor a row has."""

from __future__ import annotations

import numpy as np

from bayeslin.data.design import Block
from bayeslin.data.formulas.groups import combination_codes, level_labels
from bayeslin.data.formulas.structure import GroupTerm
from bayeslin.data.formulas.values import Values
from bayeslin.data.schema import BlockSchema, Learnt
from bayeslin.data.variables.columns import row_name
from bayeslin.errors import DataError, listing


class AbsorbedCoder:
    """Its block has codes and no columns."""

    def __init__(self, factor: GroupTerm, learnt: Learnt) -> None:
        self.factor, self.keys = factor, learnt.groups[factor.key]
        self.left_out = learnt.left_out.get(factor.key, ())
        label = ":".join(factor.columns)
        self.schemas = [BlockSchema("absorbed", label, (), level_labels(self.keys))]

    def fill(self, values: Values) -> list[Block]:
        codes = combination_codes(self.factor, values, self.keys)[0]
        if not values.leniency.unseen and (is_new := codes >= len(self.keys)).any():
            first = np.argmax(is_new)
            level = ":".join(str(values.columns[n].series.iloc[first]) for n in self.factor.columns)
            raise DataError(
                f"The absorbed factor {self.schemas[0].label!r} has the level {level!r:.60} in "
                f"{row_name(values.index, first)}, whose effect the model does not know. It knows "
                f"{listing(self.schemas[0].levels, 4)}. Remove such rows, or give a new level the "
                "average effect with set_params(unseen='average') (--unseen average)."
            )
        return [Block(np.empty((len(codes), 0)), codes)]

    def is_left_out(self, values: Values) -> np.ndarray:
        """Which rows are in a level that the fit left out, since its effect is infinite."""
        if not self.left_out:
            return np.zeros(len(values.index), dtype=bool)
        codes = combination_codes(self.factor, values, self.left_out + self.keys)[0]
        return codes < len(self.left_out)
