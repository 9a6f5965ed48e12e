"""Whether the rows can tell a regression's sds and correlations apart.

They reach the data only through the covariance between rows, less what fixed coefficients absorb.
If some change in them leaves that covariance as it is, no amount of such data can settle them.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse

from bayeslin.data.design import STRATA, Design, within_strata
from bayeslin.data.units import Strata
from bayeslin.errors import DataError, DataWarning, listing, warn
from bayeslin.families.parameters import NOISE
from bayeslin.limits import require_scales
from bayeslin.linalg.factors import FactorSystem
from bayeslin.priors import is_flat
from bayeslin.regression.predictor import Predictor
from bayeslin.regression.record import Regression
from bayeslin.regression.typical import typical_given
from bayeslin.terms.base import Term

_FIRST_ROWS = 2000  # what these can tell apart, all the rows can
_SPARE_PROBES = 4
_SEED = 804_517_293  # under a usual one, simulated columns could be the probes themselves
_STEP = 0.01
_TOLERANCE = 1e-10


def check(model: Regression, rows: Design) -> None:
    """Refuse scales that only flat priors hold, and warn about any others."""
    require_scales(model.effects.free_size)  # before the work that grows with their square
    for predictor in (each for each in model.predictors if each.terms):
        for term in predictor.terms:
            term.check_beside(predictor.terms)
        noise = _noise(model, rows) if predictor.fixed is model.main else None
        tied = _tied(model, predictor, rows if model.absorbed else rows[:_FIRST_ROWS], noise)
        if tied and len(rows) > _FIRST_ROWS:
            tied = _tied(model, predictor, rows, noise)
        if not tied:
            continue
        labels = list(tied)
        absorbing = "strata or " * (STRATA in rows.extras) + "fixed coefficients"
        problem = (
            f"{listing(labels)} is not identified: {absorbing} absorb all its effects, or "
            "it has none"
            if len(labels) == 1
            else f"{listing(labels)} are not identified: many values of them fit equally well"
        )
        remedy = "Drop a term or a slope, or use || if only a correlation is named."
        if all(tied.values()):
            raise DataError(f"{problem}. {remedy}")
        warn(f"{remedy} {problem}. The prior decides what the data cannot.", DataWarning)


def _noise(model: Regression, rows: Design) -> str | None:
    """The name of any noise that an effect for each row would pass for."""
    if (rows.frequencies * rows.extras.get("trials", 1) != 1).any():
        return None  # repeats of a row share its effects, and so show the noise
    if model.family.response != "number" or model.family.takes_trials:
        return "the outcome's own noise"  # it sets the scale of eta
    if NOISE not in model.constants.dims or model.response.predicted:
        return None
    # Only normal noise has one curvature everywhere. Any other differs from the effects in shape.
    some, main = rows[:_FIRST_ROWS], model.main.scale
    eta = main.location + main.unit * np.array([0.1, 0.7])[None, :, None] + np.zeros(len(some))
    given = {name: typical_given(model)[name] for name in model.constants.dims}
    with np.errstate(all="ignore"):
        one, other = model.response.curvature(some, eta, given)[0, 0]
    return NOISE if (np.isclose(one, other, rtol=1e-9, atol=0) & (one > 0)).any() else None


def _tied(
    model: Regression, predictor: Predictor, rows: Design, noise: str | None
) -> dict[str, bool]:
    """The labels that such a change moves, and whether each one's prior is flat.

    The covariance is seen through a few random combinations of the rows, which keep its rank.
    """
    rng, terms, fixed = np.random.default_rng(_SEED), predictor.terms, predictor.fixed
    count = _SPARE_PROBES + sum(len(term.prior.sd_names) for term in terms)
    probes = contrasts = rng.standard_normal((len(rows), count))
    if isinstance(rows.units, Strata):  # each stratum's level is as free as a fixed coefficient
        contrasts = rows.units.centred(probes, np.ones(len(rows)))
    if not fixed.shared and fixed.width < model.count:
        X = fixed.matrix(within_strata(replace(rows, weights=None))).dense() * fixed.units
        if fixed is model.main and model.constants.level:
            X = np.column_stack([X, np.ones(len(rows))])
        if model.absorbed:
            system = FactorSystem(model.absorbed.factors, np.ones(len(rows)))
            X, contrasts = system.residuals(X), system.residuals(contrasts)
        contrasts = contrasts - X @ np.linalg.lstsq(X, contrasts)[0]

    # Any point without a symmetry of its own will do.
    points = [rng.uniform(-0.4, 0.4, term.prior.free_size) for term in terms]
    both = np.stack([contrasts, probes])
    slopes = [_slopes(term, free, rows, both) for term, free in zip(terms, points, strict=True)]
    if noise:
        slopes.append((both.mT @ (both / rows.precisions[:, None])).reshape(2, 1, -1))
    seen, whole = np.concatenate(slopes, axis=1)
    sizes = np.linalg.norm(whole, axis=1)
    sizes[sizes == 0] = 1
    directions, lengths, _ = np.linalg.svd(seen / sizes[:, None], full_matrices=False)
    moves = directions[:, lengths < _TOLERANCE].T
    moves = np.where(np.abs(moves) > 1e-6, moves, 0) / sizes

    tied, ends = dict[str, bool](), np.cumsum([len(free) for free in points])
    for term, free, own in zip(terms, points, np.hsplit(moves, ends), strict=False):
        tied |= dict.fromkeys(_moved(term, free, own), all(map(is_flat, term.prior.sd_priors)))
    if tied and noise and moves[:, -1].any():
        tied[noise] = noise != NOISE or is_flat(model.constants.priors[NOISE])
    return tied


def _slopes(term: Term, free: np.ndarray, rows: Design, probes: np.ndarray) -> np.ndarray:
    """(sets of probes, scales, pairs of probes): how each scale changes the probes' covariance."""
    steps = _STEP * np.eye(len(free))
    roots = term.prior.root(points := np.vstack([free + steps, free - steps]))
    roots = roots if roots.ndim == 3 else roots[..., None] * np.eye(term.size)
    squares = (roots @ roots.mT).reshape(len(roots), -1)

    def products(sums: np.ndarray) -> np.ndarray:
        both = (sums.T @ sums).reshape(term.size, probes.shape[2], term.size, -1)
        return both.swapaxes(1, 2).reshape(term.size**2, -1)

    matrix, found = term.working_block(rows).matrix, []
    for each in probes:
        sums = np.hstack(np.split(matrix.T @ each, term.size))  # a row for each level
        if term.is_linked:
            links = (term.links_at(point[None]).root().T for point in points)
            moved = (sparse.linalg.spsolve_triangular(root, sums, lower=False) for root in links)
            covariances = np.einsum("pi,pij->pj", squares, np.array([*map(products, moved)]))
        else:
            covariances = squares @ products(sums)
        found.append(np.subtract(*np.split(covariances, 2)))
    return np.array(found)


def _moved(term: Term, free: np.ndarray, moves: np.ndarray) -> list[str]:
    """The term's labels that change along any of these directions."""
    moves = moves[moves.any(axis=1)]
    nudged = free + 1e-4 * moves / np.abs(moves).max(axis=1, keepdims=True)
    table = np.hstack([*term.prior.constrain(np.vstack([free, nudged])).values()])
    labels = [*term.prior.sd_labels, *term.prior.pair_labels]
    sds = len(term.prior.sd_labels)
    with np.errstate(divide="ignore", invalid="ignore"):
        table = np.hstack([np.log(table[:, :sds]), np.arctanh(table[:, sds:])])
        return list(compress(labels, (np.abs(table[1:] - table[0]) > 1e-6).any(axis=0)))
