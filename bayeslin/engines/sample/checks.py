"""The checks that Markov chains must pass, whatever made them.

Markov chains must have finite draws, no divergences, rank R-hat under 1.01, and an effective sample
size (ESS) over 400 for the bulk, the tails and the sd, by ArviZ's definitions. So that these checks
mean something, at least 4 chains of 1,000 draws are run, even if you ask for fewer. Subsampling
must also accept 60% of its proposals. Metropolis needs bulk and tail ESS over 1,000, and no
importance weight over 5 times the mean.

Of the group effects, only the six that mix worst are checked. With over 1,000 coefficients, only
the worst 24 are. The worst of many looks bad by chance, so the limits widen with their number: to
R-hat 1.018 and ESS 216 for 100 effects, and 1.024 and 165 for 3,000.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from bayeslin.engines.sample.mixing import all_diagnostics, between_batch_shares
from bayeslin.model import Model
from bayeslin.parallel import spans
from bayeslin.posterior import Params, count_draws, take_draws

R_HAT_LIMIT, LEAST_ESS = 1.01, 400
_MOST_JUDGED = 1000  # coefficients, each of which gets the full diagnostics
_SUSPECTS = 6  # of the unlisted parameters, this many get the full diagnostics

# (draws, labels), the labels, and out of how many these were picked as the worst.
type Table = tuple[np.ndarray, Sequence[str], int]


class Verdict(NamedTuple):
    failures: Sequence[str]
    ess: float = 0.0  # the least, raised by any allowance; 0 if more draws would not help


def divergences(stats: Params) -> list[str]:
    count = int(np.sum(stats.get("diverging", 0)))
    return [f"{count:,} of {stats['diverging'].size:,} transitions diverged"] if count else []


def judge(
    model: Model, params: Params, shape: tuple[int, int], least_ess: int = LEAST_ESS
) -> Verdict:
    """Of chains that have every parameter. It stops at the first table that fails."""
    ess = np.inf
    for tables in (_listed, _unlisted):
        for draws, labels, among in tables(model, params, shape[0]):
            table = draws.T.reshape(-1, *shape)
            failures, own = _judge_table(table, labels, _allowance(among, shape[0]), least_ess)
            ess = min(ess, own)
            if failures:
                return Verdict(failures, ess)
    return Verdict([], ess)


def _judge_table(
    table: np.ndarray, labels: Sequence[str], allowance: float, least_ess: int
) -> Verdict:
    """Of (labels, chain, draw)."""
    if not np.isfinite(table).all():
        return Verdict(["some draws are not finite"])
    varies = np.ptp(table, axis=(1, 2)) > 0
    if not varies.any():
        return Verdict(["the chains never moved"])
    r_hat, bulk, tail, sd = all_diagnostics(table)
    # An engine's higher limit guards the ends of intervals. An sd needs only the usual one.
    ess = np.fmin.reduce([bulk, tail, np.where(sd > LEAST_ESS, np.inf, sd)])
    r_hat, ess, failures = np.where(varies, r_hat, 1), np.where(varies, ess, np.inf), []
    if not r_hat.max() < 1 + (R_HAT_LIMIT - 1) * allowance:
        failures.append(f"R-hat is {r_hat.max():.3f} for {labels[int(r_hat.argmax())]!r}")
    if not ess.min() * allowance > least_ess:
        label = labels[int(ess.argmin())]
        failures.append(f"the effective sample size is {ess.min():.0f} for {label!r}")
    return Verdict(failures, float(np.nan_to_num(ess.min() * allowance)))


def _listed(model: Model, params: Params, chains: int) -> Iterator[Table]:
    """The summary's rows. Thousands of coefficients are judged as group effects are."""
    many, labels = model.coefficient_rows, np.array(model.labels, dtype=object)
    if many.sum() <= _MOST_JUDGED:
        yield model.tabulate(params), model.labels, 1
        return
    draws = np.empty((count_draws(params), len(many)), dtype=np.float32)
    first = model.tabulate(take_draws(params, slice(1)))
    for some in spans(len(draws), 64):
        draws[some] = model.tabulate(take_draws(params, some)) - first
    if not many.all():
        yield draws[:, ~many], labels[~many].tolist(), 1
    suspects = np.argsort(-between_batch_shares(draws, chains))[: 4 * _SUSPECTS]
    yield draws[:, suspects], labels[suspects].tolist(), len(many)


def _unlisted(model: Model, params: Params, chains: int) -> Iterator[Table]:
    """The parameters that the summary leaves out, such as group effects."""
    one = take_draws(params, slice(1))
    for name, dims in model.dims.items():
        if name not in params:  # exact draws of it are made on demand
            continue
        listed = np.isnan(model.tabulate({**one, name: one[name] * np.nan})).any()
        if listed or not one[name].size or name == "noise_effects":  # which are mere residuals
            continue
        draws = params[name].reshape(len(params[name]), -1)
        suspects = np.argsort(-between_batch_shares(draws, chains))[:_SUSPECTS]
        places = np.transpose(np.unravel_index(suspects, one[name].shape[1:] or 1))
        labels = [
            ", ".join(str(model.coords[dim][at]) for dim, at in zip(dims, place, strict=False))
            or name
            for place in places
        ]
        yield draws[:, suspects], labels, draws.shape[1]


def _allowance(count: int, chains: int) -> float:
    """How much worse the worst of `count` parameters looks than one does, by chance alone.

    R-hat - 1 is about chi-squared over twice the ESS, with one degree of freedom fewer than there
    are half chains. This is the ratio of the two values that are passed 5% of the time.
    """
    worst, single = scipy.special.chdtri(2 * chains - 1, [0.05 / count, 0.05])
    return float(worst / single)
