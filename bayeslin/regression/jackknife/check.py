"""The check that a fit makes unasked: do the data show its intervals to be too narrow?

- Dependence within a factor of the formula that has 8 levels or more. It names `cluster(g)`.
- Dependence along the table's time column: one of dates, or one with a name such as `year`, `date`,
  `time` or `t`. It names `serial(year)`, and `ar1(year)`.
- Unequal spread or overdispersion. It names `robust`.
- Likeness of neighbouring rows, unless they are sorted by the response. It gives a warning alone,
  so that no number depends on their order.

The first that it finds gives the one warning. Past 4,096 rows each test reads 2,048 of them or a
32nd, whichever is more, and it tests up to 40 slopes. Partitions get only the third test.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.data.design import Design, Rows
from bayeslin.data.errors_option import Errors
from bayeslin.data.formulas.expressions import quote
from bayeslin.data.thinning import KEPT_ROWS
from bayeslin.data.time_column import find_time
from bayeslin.posterior import Posterior
from bayeslin.regression.absorbed.checks import biased_slopes
from bayeslin.regression.jackknife.correction import Correction
from bayeslin.regression.jackknife.spread import has_noise
from bayeslin.regression.jackknife.symptoms import LEAST_CLUSTERS, NOTABLE, Probe, Pulls
from bayeslin.regression.jackknife.units import stretches
from bayeslin.regression.record import Regression

_SHARE_READ, _LEAST_READ = 1 / 32, KEPT_ROWS // 2  # by each test, of more rows than are kept
_LEAST_READ_CLUSTERS = 100
_MOST_CHANNELS = 12
_LEAST_SORTED = 20  # steps; fewer may go one way by chance
_ROW_ORDER = Correction(
    "Neighbouring rows have like residuals, so the intervals may be too narrow.",
    "If the rows are in the order of time or come in groups, pass errors='serial(t)' or "
    "errors='cluster(g)', or add ar1(t) or (1 | g), with a column t of times or g of groups.",
)


@dataclass(frozen=True)
class Evidence:
    """What the check reads."""

    rows: Rows
    sample: Design  # all of them, or some of those in partitions
    table: pd.DataFrame | None  # the formula's columns, in the sample's rows
    given: Any  # the user's X, which may have a time column that the formula lacks


def check(model: Regression, posterior: Posterior, evidence: Evidence) -> Correction | None:
    if why_unchecked(model, posterior):
        return None
    with np.errstate(all="ignore"):
        search = _Search(Probe(model, posterior), evidence)
        # Each remedy also serves the causes that come after it.
        found = search.clusters() or search.time() or search.spread() or search.row_order()
    if found and not search.is_whole:  # later, the files may have changed
        return found.completed(model, evidence.rows, posterior)
    return found


def why_unchecked(model: Regression, posterior: Posterior) -> str | None:
    main = model.main
    if model.encoding.recipe.jackknife.kind != "model":
        return "the intervals are the jackknife's already"
    if model.effects.terms or model.encoding.recipe.conditional:
        return "the likelihood is not a sum over independent rows"
    if not posterior.draws or main.is_wide or not 0 < 2 * main.width < model.count:
        return "the rows are too few for the columns"
    if model.response.channels > _MOST_CHANNELS:
        return "the classes are too many"
    if posterior.is_point and (model.hierarchical or not posterior.deviations):
        return "this point estimate has no standard errors to correct"
    if posterior.stopped_short or (not posterior.is_point and posterior.size < 100):
        return "the fit is too rough"
    if biased_slopes(model, posterior):
        return "absorbed effects bias the slopes, which no wider interval would mend"
    return None if has_noise(model, posterior) else "the fit leaves no noise"


def _correction(
    cause: str, errors: Errors, clusters: np.ndarray | None = None, term: str = ""
) -> Correction:
    other = f", or model the dependence with {term}" * bool(term)
    remedy = (
        f"Pass errors={str(errors)!r}{other}: the coefficients' intervals are too narrow, and the "
        "summary shows corrected ones beside them."
    )
    return Correction(cause, remedy, str(errors), clusters=clusters)


class _Search:
    """Each test reads all of a few rows, or a share of many."""

    def __init__(self, probe: Probe, evidence: Evidence) -> None:
        self.probe, self.evidence, self.rows = probe, evidence, evidence.sample
        self.encoding, self.is_whole = probe.model.encoding, evidence.sample is evidence.rows
        self.most = max(_LEAST_READ, int(_SHARE_READ * len(self.rows)))
        self.is_small = len(self.rows) <= KEPT_ROWS

    @cached_property
    def _of_all(self) -> Pulls:
        return self.probe.pulls(self.rows)

    def _pulls(self, rows: slice | np.ndarray) -> Pulls:
        return self._of_all if self.is_small else self.probe.pulls(self.rows.take_rows(rows))

    def clusters(self) -> Correction | None:
        factors = self._factors()
        ratios = {name: self._within(codes) for name, codes in factors.items()}
        if not (by := sorted(filter(ratios.get, ratios), key=lambda name: -ratios[name])[:2]):
            return None
        return _correction(
            f"Dependence: rows with the same {' or '.join(map(repr, by))} are alike in a way that "
            "the model lacks.",
            Errors("cluster", tuple(by)),
            np.column_stack([factors[name] for name in by]),
        )

    def time(self) -> Correction | None:
        if not (self._time and self._along_time(self._time[1])):
            return None
        name, times = self._time
        cause = f"Dependence: rows that are near in {name!r} have like residuals."
        term = f"ar1({quote(name)})"
        if len(np.unique(times)) < len(times):
            term += f", or ar1({quote(name)} | g) if a column g tells several series apart"
        return _correction(cause, Errors("serial", (name,)), times[:, None], term)

    def spread(self) -> Correction | None:
        pulls = self._evenly_weighted()
        if not self.probe.scatters_more(pulls):
            return None
        cause = (
            "Uneven residuals: some rows lie further from the fit than the model allows, as with "
            "unequal spread or a missing curve."
        )
        if (pulls.slope[0] ** 2).sum() > NOTABLE * pulls.curvature[0, 0].sum():
            cause = "Overdispersion: the response varies more than the model allows."
        if self.encoding.absorbed:
            cause += " If the rows are a panel, errors='cluster(unit)' is safer still."
        return _correction(cause, Errors("robust"))

    def _evenly_weighted(self) -> Pulls:
        """With a row as often as its weight says."""
        rows = self.rows
        if rows.weights is None:
            if self.is_small:
                return self._of_all
            # Steps of the golden ratio fall in with no period that the rows may have.
            places = np.sort(np.arange(self.most) * 0.6180339887498949 % 1)
            return self._pulls((places * len(rows)).astype(int))
        ends = np.cumsum(rows.weights)
        count = int(np.clip(round(ends[-1]), 1, self.most))
        taken = np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)
        return self.probe.pulls(replace(rows.take_rows(taken), weights=None))

    def _factors(self) -> dict[str, np.ndarray]:
        """Those of the formula that have enough levels to be clusters, as codes."""
        if (table := self.evidence.table) is None:
            return {}
        found = {}
        for schema, block in zip(self.encoding.blocks, self.rows.blocks, strict=True):
            if block.codes is not None and schema.label in table:
                found[schema.label] = block.codes
        for name, variable in self.encoding.variables.items():
            if len(variable.values) >= LEAST_CLUSTERS and name not in found:
                found[name] = pd.factorize(table[name], sort=not self.is_small)[0]
        return {name: codes for name, codes in found.items() if codes.max() >= LEAST_CLUSTERS - 1}

    @cached_property
    def _time(self) -> tuple[str, np.ndarray] | None:
        table, given = self.evidence.table, self.evidence.given
        if table is None:
            return None
        frame = given if isinstance(given, pd.DataFrame) else table
        return find_time(frame, table.index, self.encoding.parsed.response.columns)

    def _within(self, codes: np.ndarray) -> float:
        """Whole clusters are read, but only so many rows of each that they are not too many."""
        rows: slice | np.ndarray = slice(None)
        if not self.is_small:
            step = min(len(codes) // self.most, (codes.max() + 1) // _LEAST_READ_CLUSTERS)
            rows = np.flatnonzero(codes % step == 0) if step > 1 else np.arange(len(codes))
            rows = rows[:: max(len(rows) // (2 * self.most), 1)]
        pulls, codes = self._pulls(rows), codes[rows]
        share = len(codes) / len(self.rows)
        if (ratio := self.probe.within(pulls, share, codes)) or not self._time:
            return ratio
        times, ranks = np.unique_inverse(self._time[1][rows])
        return self.probe.along(pulls, share, codes.astype(np.int64) * (len(times) + 1) + ranks)

    def _along_time(self, times: np.ndarray) -> bool:
        """Neighbouring times may pull together, or whole stretches, or the rows of one time."""
        probe = self.probe
        rows: slice | np.ndarray = slice(None)
        if not self.is_small:
            share = self.most / len(times) / 2
            first, last = np.quantile(times[:: len(times) // 1000], [0.5 - share, 0.5 + share])
            rows = np.flatnonzero((first <= times) & (times <= last))
            if len(rows) > 2 * self.most:  # there are few times, so some rows of each will do
                rows = slice(None, None, len(times) // self.most)
        pulls, (distinct, ranks) = self._pulls(rows), np.unique_inverse(times[rows])
        if len(distinct) < LEAST_CLUSTERS:
            return False
        share = len(ranks) / len(times)
        periods = stretches(np.bincount(ranks, pulls.rows.weights))[ranks]
        return bool(
            probe.along(pulls, share, ranks)
            or probe.within(pulls, share, periods)
            or (len(distinct) < len(ranks) / 2 and probe.within(pulls, share, ranks))
        )

    def row_order(self) -> Correction | None:
        if not self.is_whole or self.rows.weights is not None:
            return None
        start = (len(self.rows) - _LEAST_READ) // 2
        pulls = self._pulls(slice(start, start + _LEAST_READ))
        if not self.probe.along(pulls, len(pulls.rows) / len(self.rows)):
            return None
        # Rows that are sorted by their response, in all or within each cell of the predictors,
        # have like residuals for that reason alone.
        steps = np.diff(pulls.rows.response)
        in_a_cell = np.isclose(np.diff(pulls.eta[0, 0]), 0, atol=1e-12)
        if in_a_cell.mean() > 0.5:
            within = steps[in_a_cell]
            if np.count_nonzero(within) > _LEAST_SORTED and _is_one_way(within):
                return None
        return None if _is_one_way(steps) else _ROW_ORDER


def _is_one_way(steps: np.ndarray) -> bool:
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(fewer <= max(2, more / 10))
