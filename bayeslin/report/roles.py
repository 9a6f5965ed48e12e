"""What each raw column does in a model, which decides whether a plot varies it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from bayeslin.analysis.labels import wording
from bayeslin.data.design import Design
from bayeslin.fit import Fit
from bayeslin.prediction.survival import has_follow_up

_TRIALS = "trials"


def explanatory_columns(fit: Fit) -> list[str]:
    """Those that have coefficients, unlike offsets, trials, known errors and grouping factors."""
    encoding = fit.model.encoding
    if encoding.formula is None:
        return [name for name in encoding.variables if name in encoding.columns]
    used = {name for factor in encoding.parsed.factors for name in factor.columns}
    return [name for name in encoding.variables if name in used]


@dataclass(frozen=True)
class Exposure:
    """What a row's response is out of. Dividing by it gives a rate or a probability."""

    trials: bool = False
    unit: str = ""  # exp(offset) in the formula's words, under a log link

    @classmethod
    def of(cls, fit: Fit) -> Exposure:
        link, encoding = fit.model.link, fit.model.encoding
        # An offset to a waiting time is no exposure.
        if link != "log" or not encoding.has_offset or has_follow_up(fit):
            return cls(_TRIALS in encoding.extras)
        offsets = map(wording(fit.model).factor, encoding.parsed.offsets)
        return cls(unit=" × ".join(map(_exponential, offsets)))

    def __bool__(self) -> bool:
        return self.trials or bool(self.unit)

    def title(self, response: str, observed: bool = False) -> str:
        if self.trials:
            return f"{'Share' if observed else 'Probability'} of {response}"
        return f"{response} per unit of {self.unit}" if self.unit else f"Mean {response}"

    def sizes(self, rows: Design) -> np.ndarray:
        if self.trials:
            return rows.extras[_TRIALS]
        return np.exp(rows.offset) if self.unit and rows.offset is not None else np.ones(len(rows))

    def for_prediction(self, rows: Design) -> Design:
        """With one trial each, since the typical row may have none."""
        ones = {_TRIALS: np.ones(len(rows))} if self.trials else {}
        return replace(rows, extras={**rows.extras, **ones})


def _exponential(offset: str) -> str:
    logged = re.fullmatch(r"log\(((?:[^()]|\([^()]*\))+)\)", offset)
    return logged[1] if logged else f"exp({offset})"
