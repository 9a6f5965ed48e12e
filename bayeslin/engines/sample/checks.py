"""Judging Markov chains, and cutting them to the size that was asked for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from bayeslin.engines.problem import Problem
from bayeslin.engines.sample.mixing import all_diagnostics, between_batch_shares
from bayeslin.engines.targets import complete
from bayeslin.model import Model
from bayeslin.parallel import spans
from bayeslin.posterior import Params, Posterior, count_draws, take_draws

R_HAT_LIMIT, LEAST_ESS = 1.01, 400
QUARTER_TURN = np.pi / 2  # after which a standard normal is independent of where it began
DIVERGENCE = 1000  # an error in energy
_MOST_JUDGED = 1000  # coefficients, each of which gets the full diagnostics
_SUSPECTS = 6  # of the unlisted parameters, this many get the full diagnostics


def lane_count(problem: Problem, least: int) -> int:
    """How many chains to run in lock step, so that each reported chain has as many of them."""
    chains, _ = problem.working_shape
    return chains * -(-least // chains)


def draws_in_lane(shape: tuple[int, int], lanes: int) -> int:
    return -(-shape[0] * shape[1] // lanes)


def end_to_end(by_lane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """(chains · draws, ...) from (lanes, iterations, ...). Several lanes make one chain."""
    (chains, draws), (lanes, iterations, *rest) = shape, by_lane.shape
    by_chain = by_lane.reshape(chains, lanes // chains * iterations, *rest)
    return by_chain[:, :draws].reshape(chains * draws, *rest)


def chain_posterior(
    engine: str,
    problem: Problem,
    params: Params,
    stats: Params,
    failed_checks: Sequence[str],
    least_ess: int = LEAST_ESS,
) -> Posterior:
    """From chains of the problem's working shape. `failed_checks` are the engine's own findings."""
    (chains, draws), model = problem.working_shape, problem.model
    assert count_draws(params) == chains * draws
    failed_checks = [*failed_checks, *_divergences(stats)]
    if not failed_checks:
        params = complete(model, params, problem.rows, problem.rng)
        failed_checks = failed_checks_of(model, params, {}, (chains, draws), least_ess)
    asked = np.arange(chains * draws).reshape(chains, draws)[: problem.chains, : problem.draws]
    which = slice(None) if asked.size == chains * draws else asked.ravel()
    return Posterior(
        "sample",
        engine,
        (problem.chains, problem.draws),
        take_draws(params, which),
        sample_stats=take_draws(stats, which),
        failed_checks=tuple(failed_checks),
    )


def failed_checks_of(
    model: Model,
    params: Params,
    stats: Params,
    shape: tuple[int, int],
    least_ess: int = LEAST_ESS,
) -> list[str]:
    """The first kind of failure that complete chains show."""
    failed = _divergences(stats) or _listed_failures(model, params, shape, least_ess)
    return failed or _unlisted_failures(model, params, shape[0])


def _listed_failures(
    model: Model, params: Params, shape: tuple[int, int], least_ess: int
) -> list[str]:
    """Of the summary's rows. Thousands of coefficients are judged as group effects are."""
    many = model.coefficient_rows
    if many.sum() <= _MOST_JUDGED:
        table = model.tabulate(params).T.reshape(-1, *shape)
        return _mixing_failures(table, model.labels, R_HAT_LIMIT, least_ess)
    draws = np.empty((count_draws(params), len(many)), dtype=np.float32)
    first = model.tabulate(take_draws(params, slice(1)))
    for some in spans(len(draws), 64):
        draws[some] = model.tabulate(take_draws(params, some)) - first
    suspects = np.argsort(-between_batch_shares(draws, shape[0]))[: 4 * _SUSPECTS]
    labels, failures = np.array(model.labels, dtype=object), []
    for at, allowance in ((suspects, _allowance(len(many), shape[0])), (~many, 1.0)):
        if len(table := draws[:, at].T.reshape(-1, *shape)):
            limits = 1 + (R_HAT_LIMIT - 1) * allowance, least_ess / allowance
            failures += _mixing_failures(table, labels[at].tolist(), *limits)
    return list(dict.fromkeys(failures))


def _divergences(stats: Params) -> list[str]:
    count = int(np.sum(stats.get("diverging", 0)))
    return [f"{count} of {stats['diverging'].size:,} transitions diverged"] if count else []


def _mixing_failures(
    table: np.ndarray, labels: Sequence[str], r_hat_limit: float, least_ess: float
) -> list[str]:
    """Of (labels, chain, draw)."""
    if not np.isfinite(table).all():
        return ["some draws are not finite"]
    varies = np.ptp(table, axis=(1, 2)) > 0
    if not varies.any():
        return ["the chains never moved"]
    r_hat, bulk, tail, sd = all_diagnostics(table)
    # An engine's higher limit guards the ends of intervals. An sd needs only the usual one.
    ess = np.fmin.reduce([bulk, tail, np.where(sd > LEAST_ESS, np.inf, sd)])
    r_hat, ess, failures = np.where(varies, r_hat, 1), np.where(varies, ess, np.inf), []
    if not r_hat.max() < r_hat_limit:
        failures.append(f"R-hat is {r_hat.max():.3f} for {labels[int(r_hat.argmax())]!r}")
    if not ess.min() > least_ess:
        label = labels[int(ess.argmin())]
        failures.append(f"the effective sample size is {ess.min():.0f} for {label!r}")
    return failures


def _unlisted_failures(model: Model, params: Params, chains: int) -> list[str]:
    """Of the parameters that the summary leaves out, such as group effects."""
    one = take_draws(params, slice(1))
    failures = []
    for name, dims in model.dims.items():
        listed = np.isnan(model.tabulate({**one, name: one[name] * np.nan})).any()
        if listed or not one[name].size:
            continue
        draws = params[name].reshape(len(params[name]), -1)
        suspects = np.argsort(-between_batch_shares(draws, chains))[:_SUSPECTS]
        places = np.transpose(np.unravel_index(suspects, one[name].shape[1:] or 1))
        labels = [
            ", ".join(str(model.coords[dim][at]) for dim, at in zip(dims, place, strict=False))
            or name
            for place in places
        ]
        table = draws[:, suspects].T.reshape(len(suspects), chains, -1)
        allowance = _allowance(draws.shape[1], chains)
        limits = 1 + (R_HAT_LIMIT - 1) * allowance, LEAST_ESS / allowance
        failures += _mixing_failures(table, labels, *limits)
    return failures


def _allowance(count: int, chains: int) -> float:
    """How much worse the worst of `count` parameters looks than one does, by chance alone.

    R-hat - 1 is about chi-squared over twice the ESS, with one degree of freedom fewer than there
    are half chains. This is the ratio of the two values that are passed 5% of the time.
    """
    worst, single = scipy.special.chdtri(2 * chains - 1, [0.05 / count, 0.05])
    return float(worst / single)
