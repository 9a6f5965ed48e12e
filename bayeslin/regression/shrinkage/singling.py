"""Widen the adaptive prior of the slopes that the data single out.

One sd for all would shrink a lone large effect to the size of the rest. Any family is first
made linear, around its fit without the slopes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from bayeslin.data.design import Design, NoRows, Rows
from bayeslin.data.repeats import Repeats
from bayeslin.families.gaussian import Gaussian
from bayeslin.posterior import Params
from bayeslin.regression.identification import check_copies
from bayeslin.regression.mixed import MixedRegression, complete_effects
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import RowTarget
from bayeslin.regression.shrinkage.projection import Projection, Residualised
from bayeslin.regression.shrinkage.ridge import ridge_of
from bayeslin.regression.shrinkage.selection import Candidates, Selection, select
from bayeslin.terms import shared_scale as scale

_FEWEST_ROWS = 3  # that differ from the rest in a column; fewer show an outlier, not an effect
_WIDEST_TERM = 12  # columns that are tested together
_WIDEST_LOG_ODDS = 2.5  # the prior sd for one sd of a column, where the shared sd is typical
_OUTLYING = 2  # sds, past which a residual counts towards the variance of a score


def tuned(model: Regression, rows: Rows) -> Regression:
    """The same model, unless the rows change its adaptive prior."""
    specification, shared = model.specification, model.main.shared
    if shared is None or shared.label is None or scale.UNITS in specification.settled:
        check_copies(model, rows)
        return model
    if "repeats" not in model.statistics and not isinstance(rows, NoRows):
        repeats = rows.reduce(Repeats.of, Repeats.__add__)
        model = model.with_statistics(repeats=repeats)
    check_copies(model, rows)
    if (found := _selection(model, rows)) is None or not found.scales:
        return model
    scales = np.ones(len(model.main.columns.names))
    chosen, found_scales = list(found.scales), np.array([*found.scales.values()])
    at = shared.positions[chosen]
    if model.family.response != "number" or model.family.takes_trials:
        # A column may separate the classes, and then only this bounds its slope.
        widest = _WIDEST_LOG_ODDS * shared.units[chosen] / model.main.moments.sd[at]
        found_scales = np.minimum(found_scales, np.ceil(widest / shared.typical))
    scales[at] = found_scales
    settled = {**specification.settled, scale.SCALES: scales}
    if isinstance(model.family, Gaussian) and not model.effects.terms:
        settled[scale.UNEXPLAINED] = np.array(float(f"{found.unexplained:.2g}"))
    return model.with_settled(settled)


def _selection(model: Regression, rows: Rows) -> Selection | None:
    fixed, shared = model.main, model.main.shared
    assert shared is not None
    candidates = _candidates(model)
    if candidates.dof < 6 or np.count_nonzero(candidates.squares) < 2:
        return None
    if (ridge := ridge_of(model)) is not None:  # the fit will use its decomposition too
        return select(Projection.of(ridge.system), candidates)
    if model.sufficient:
        root = fixed.centred_root()
        others = root[:, fixed.unshrunk_positions]
        columns = root[:, shared.positions] / shared.units
        problem = Residualised(
            columns, root[:, -1:], others, sparse.csr_array((others.shape[1],) * 2)
        )
    else:
        problem, candidates = _linearised(model, rows.in_memory(), candidates)
    if not problem.products.any():
        return None
    if problem.is_small:
        return select(problem.exactly(), candidates)
    among = candidates.best(problem.products, 0, np.zeros(0, dtype=int))
    for _ in range(2):  # the second looks at the columns that the first one's choice had hidden
        found = select(problem.around(np.unique(np.concatenate(among))), candidates, among)
        among = [at for at in among if found.scales.keys() >= set(at)] + found.next_best
    return found


def _candidates(model: Regression) -> Candidates:
    fixed, shared, repeats = model.main, model.main.shared, model.statistics.get("repeats")
    assert shared is not None
    at, moments = shared.positions, fixed.moments
    squares = moments.count * (moments.sd[at] / shared.units) ** 2
    if repeats is not None:
        squares *= _unusual_rows(moments.mean[:-1], repeats)[at] > _FEWEST_ROWS - 0.5
    if shared.widened:  # by the user
        squares *= [fixed.names[fixed.first + j] not in shared.widened for j in at]
    of_formula = model.encoding.terms.values() if model.encoding.recipe.formula else ()
    tested = set(at[squares > 0].tolist() if of_formula else ())
    terms = [
        np.searchsorted(at, positions)
        for positions in of_formula
        if 1 < len(positions) <= _WIDEST_TERM and tested.issuperset(positions)
    ]
    count = min(model.free_count, np.inf if repeats is None else repeats.distinct_rows)
    dof = count - fixed.columns.centred - len(fixed.unshrunk_positions)
    return Candidates(squares, terms, np.ones(len(at)), dof)


def _unusual_rows(means: np.ndarray, repeats: Repeats) -> np.ndarray:
    """In each column, those with the rarer of its two values, or else those that are not zero."""
    counts, two = repeats.nonzero.copy(), repeats.gaps > 0
    counts[two] = repeats.count * np.abs(means - repeats.ends).min(axis=0)[two] / repeats.gaps[two]
    return counts


def _linearised(
    model: Regression, rows: Design, candidates: Candidates
) -> tuple[Residualised, Candidates]:
    """The weighted least squares of one step of Newton's method."""
    fixed, shared = model.main, model.main.shared
    assert shared is not None
    null = model.with_prior("adaptive").unshrunk
    bare = replace(rows, X=np.zeros((len(rows), 0)))
    params = _mode(null, bare)
    weights, responses = _working_values(null, params, bare)
    roots = sparse.diags_array(np.sqrt(weights * rows.frequencies))

    ones = np.ones((len(rows), int(fixed.columns.centred)))
    others = [sparse.csr_array(each) for each in (ones, rows.X[:, fixed.unshrunk_positions])]
    precisions = [sparse.csr_array((each.shape[1],) * 2) for each in others]
    for term in null.predictors[0].terms:
        columns, precision = term.standardised(null.effects.share(term, params), rows)
        others.append(columns)
        precisions.append(precision)
    beside = roots @ sparse.hstack(others)
    values = scale.standardised(
        rows.X[:, shared.positions], fixed.centre[shared.positions], shared.units
    )
    problem = Residualised(roots @ values, roots @ responses, beside, sparse.block_diag(precisions))
    squares = candidates.squares * (weights @ rows.frequencies) / fixed.moments.count
    candidates = replace(candidates, squares=squares)
    if isinstance(model.family, Gaussian):
        return problem, candidates
    sizes = np.vecdot(problem.residuals, problem.residuals) / rows.frequencies
    excess = np.maximum(sizes / np.average(sizes, weights=rows.frequencies) / _OUTLYING**2, 1)
    centre = rows.frequencies @ values / model.count
    inflated, plain = (
        _squares_about(values, centre, weights * rows.frequencies * each) for each in (excess, 1)
    )
    inflation = np.divide(inflated, plain, out=np.ones(len(plain)), where=plain > 0)
    # Columns that cancel may only be mimicking the link's curve, which the one step leaves out.
    return problem, replace(candidates, inflation=np.maximum(inflation, 1), most_cancelled=1)


def _squares_about(values: Any, centre: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ values**2 - centre * (2 * weights @ values - centre * weights.sum())


def _mode(null: Regression, rows: Design) -> Params:
    """A rough one will do. With the Jacobian, no sd has its mode at zero."""
    mixed = MixedRegression(null, rows, jacobian=True) if null.effects.terms else None
    target = mixed.marginal() if mixed else RowTarget(null, rows, jacobian=True)

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        return -target.log_density(theta[None])[0], -target.gradient(theta[None])[0]

    with np.errstate(all="ignore"):
        theta = scipy.optimize.minimize(loss, target.start, jac=True, method="L-BFGS-B").x[None]
    return complete_effects(null, target.constrain(theta), rows, None)


def _working_values(
    null: Regression, params: Params, rows: Design
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight, and its (rows, scores) working responses."""
    family, y, count = null.family, rows.response, null.main.scores.count
    eta, given = null.arguments(params, rows)
    slopes = family.slope(y, eta, given).reshape(count, -1)
    weights = np.full(len(y), np.average((slopes**2).mean(axis=0), weights=rows.frequencies))
    if count == 1:
        # A curvature that depends on the response is too noisy for a weight, and may be negative.
        with np.errstate(all="ignore"):
            own, other = (family.curvature(each, eta, given).ravel() for each in (y, np.roll(y, 1)))
        if np.allclose(own, other, 1e-4, 0) and (own > 0).all():
            weights = np.broadcast_to(own, len(y))
    fitted = eta.reshape(count, -1) - (0 if rows.offset is None else rows.offset)
    centre = fitted.mean(axis=1, keepdims=True) * null.main.columns.centred  # to keep the digits
    return weights, (fitted - centre + slopes / weights).T
