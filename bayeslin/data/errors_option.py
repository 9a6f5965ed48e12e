"""`errors=`: which rows are left out together."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from bayeslin.errors import OptionError

_NAME = r"\s*(`[^`]+`|[^\s`(),=+*:|]+)\s*"
_FORMS = {
    "model": r"\s*model\s*",
    "robust": r"\s*robust\s*",
    "cluster": rf"\s*cluster\s*\({_NAME}(?:,{_NAME}|,\s*strata\s*={_NAME})?\)\s*",
    "serial": rf"\s*serial\s*\({_NAME}\)\s*",
}


@dataclass(frozen=True)
class Errors:
    kind: str  # "model", "robust", "cluster" or "serial"
    by: tuple[str, ...] = ()  # the columns of the clusters, or that of the time
    strata: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.by if self.strata is None else (*self.by, self.strata)

    @property
    def noun(self) -> str:
        """What is left out."""
        return {"cluster": "cluster", "serial": "period"}.get(self.kind, "row")

    def __str__(self) -> str:
        names = [name if name.isidentifier() else f"`{name}`" for name in self.columns]
        if self.strata is not None:
            names[-1] = f"strata={names[-1]}"
        return f"{self.kind}({', '.join(names)})" if names else self.kind


def read_errors(text: object) -> Errors:
    if isinstance(text, str) and (errors := _parsed(text)):
        if len(set(errors.columns)) < len(errors.columns):
            raise OptionError(f"errors={text!r:.80} names one column twice. Name each once.")
        return errors
    raise OptionError(
        f"errors={text!r:.80} is not valid. Use 'model', 'robust', 'cluster(firm)', "
        "'cluster(firm, year)', 'cluster(psu, strata=stratum)' or 'serial(year)', with the names "
        "of your own columns. Back-quote unusual names."
    )


@lru_cache(64)
def _parsed(text: str) -> Errors | None:
    for kind, form in _FORMS.items():
        if found := re.fullmatch(form, text):
            names = [name and name.strip("`") for name in (*found.groups(), None, None, None)]
            return Errors(kind, tuple(filter(None, names[:2])), names[2])
    return None
