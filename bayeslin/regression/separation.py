"""The exact test for separation: a linear program that looks for a ray along which no row's
fit gets worse. Rows enter as they are found to be violated, so they need not be in memory."""

from __future__ import annotations

from functools import partial
from operator import add
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.data.moments import dependent_columns
from bayeslin.errors import SeparationError, listing
from bayeslin.families.abilities import Separable, inequalities_of
from bayeslin.families.conditional import ConditionalFamily
from bayeslin.linalg.design import ColumnBlock
from bayeslin.regression.record import Regression
from bayeslin.terms.fixed import Fixed

_TOLERANCE = 1e-9
_MIGHT_BE_ANY = "a censored row that might have any count says nothing about the zeros"


def refuse_separation(model: Regression, rows: Rows) -> None:
    any_row = np.ones(1), dict.fromkeys(model.encoding.extras, np.ones(1))
    for fixed in model.fixed:
        name = fixed.scale.parameter
        can_escape = (
            name is None or Separable.of(model.family).escape_in(name, *any_row) is not None
        )
        if can_escape and fixed.flat.any():
            _refuse_ray(model, fixed, rows)
            if name is not None:
                _refuse_uninformed(model, fixed, rows, _MIGHT_BE_ANY)
    why = Separable.of(model.family).why_rows_are_ignored
    if isinstance(model.family, ConditionalFamily):
        why = "only the rows that an event is compared with inform a conditional likelihood"
    if why and not model.main.is_wide:
        _refuse_uninformed(model, model.main, rows, why)


def _refuse_uninformed(model: Regression, fixed: Fixed, rows: Rows, why: str) -> None:
    """Flat coefficients that only rows which say nothing about them would tell apart."""
    flat = np.flatnonzero(fixed.flat)

    def root_of(block: Design) -> np.ndarray:
        return np.linalg.qr(_constraints(model, fixed, block)[:, flat].toarray(), mode="r")

    root = rows.reduce(root_of, lambda *both: np.linalg.qr(np.vstack(both), mode="r"))
    root = np.vstack([root, np.zeros((len(flat), len(flat)))])
    if len(tied := dependent_columns(root, np.linalg.norm(root, axis=0))):
        names = [fixed.names[at] for at in flat[tied]]
        raise SeparationError(
            f"The data cannot determine {listing(names[fixed.first * (tied[0] == 0) :] or names)}, "
            f"so no MLE exists: {why}. Use prior='weak', or drop "
            "or merge those columns."
        )


def _refuse_ray(model: Regression, fixed: Fixed, rows: Rows) -> None:
    free = np.tile(fixed.flat, fixed.scores.count)
    if fixed is model.main and (level := model.constants.level) is not None:
        free = np.r_[free, [model.constants.level_is_flat] * level.size]
    if model.absorbed:
        free = np.r_[free, np.ones(model.absorbed.rank, dtype=bool)]
    program = _Program(model, fixed, rows)
    if (ray := program.find_ray(free)) is None:
        return
    # Name only the columns that are needed, by pinning the others one at a time.
    column = np.tile(np.arange(fixed.width), fixed.scores.count)
    used = np.abs(ray[: len(column)]).reshape(fixed.scores.count, -1).max(axis=0)
    for candidate in np.argsort(used)[:50] if fixed.width <= 50 else ():
        if candidate >= fixed.first:
            fewer = free.copy()
            fewer[: len(column)] &= column != candidate
            if (narrower := program.find_ray(fewer)) is not None:
                free, ray = fewer, narrower
    ray = ray[: len(column)].reshape(fixed.scores.count, -1)
    raise SeparationError(_explain(model, fixed, ray))


def refuse_separating_column(model: Regression, rows: Design) -> None:
    """The case that needs no program: one sparse column whose rows all push the same way."""
    fixed = model.main
    constraints = _constraints(model, fixed, rows)[:, : fixed.scores.count * fixed.width]
    low, high = (ends.toarray().ravel() for ends in (constraints.min(0), constraints.max(0)))
    ray = 1.0 * ((low >= 0) & (high > 0)) - ((high <= 0) & (low < 0))
    ray = ray.reshape(fixed.scores.count, -1) * fixed.flat
    if ray.any():
        raise SeparationError(_explain(model, fixed, ray))


def _explain(model: Regression, fixed: Fixed, ray: np.ndarray) -> str:
    used = np.abs(ray).max(axis=0, initial=0) > 1e-7
    names = [fixed.names[at] for at in np.flatnonzero(used) if at >= fixed.first]
    culprit = f"by {listing(names)}" if names else "by the intercept alone"
    which = ""
    if name := fixed.scale.parameter:
        return (
            f"Separation: in the formula for {name!r}, rows picked out {culprit} have only zeros "
            f"in {model.encoding.response!r}, or none, so the likelihood keeps rising as "
            "coefficients grow and no MLE exists. Use prior='weak', or drop or merge what "
            "separates."
        )
    if fixed.scores.several:
        by_class = fixed.scores.to_classes @ ray
        odd = np.linalg.norm(by_class - np.median(by_class, axis=0), axis=1).argmax()
        which = f", class {str(model.specification.classes[odd])!r} among them,"
    return (
        f"Separation: some values of {model.encoding.response!r}{which} are predicted perfectly "
        f"{culprit}, so the likelihood keeps rising as coefficients grow and no MLE exists. Use "
        "prior='weak', or drop or merge what separates."
    )


class _Program:
    def __init__(self, model: Regression, fixed: Fixed, rows: Rows) -> None:
        self.constraints, self.rows = partial(_constraints, model, fixed), rows
        total = rows.reduce(lambda block: self.constraints(block).sum(axis=0), add)
        self.objective = total / max(np.abs(total).max(initial=0), 1e-300)
        self.active = sparse.csr_array((0, len(total)))

    def find_ray(self, free: np.ndarray) -> np.ndarray | None:
        bounds = np.outer(free, [-1.0, 1.0])
        while True:
            solution = scipy.optimize.linprog(
                -self.objective,
                A_ub=-self.active,
                b_ub=np.zeros(self.active.shape[0]),
                bounds=bounds,
                options={"primal_feasibility_tolerance": _TOLERANCE / 10},
            )
            if not solution.success or -solution.fun < _TOLERANCE:
                return None
            worst = partial(_most_violated, solution.x)
            violated = self.rows.reduce(
                lambda block, worst=worst: worst(self.constraints(block)),  # type: ignore[misc]
                lambda left, right, worst=worst: worst(sparse.vstack([left, right], "csr")),  # type: ignore[misc]
            )
            if not violated.shape[0]:
                return solution.x
            self.active = sparse.vstack([self.active, violated], "csr")


def _most_violated(ray: np.ndarray, constraints: Any) -> Any:
    slack = constraints @ ray
    worst = np.argsort(slack)[: 100 + 5 * len(ray)]
    return constraints[worst[slack[worst] < -_TOLERANCE]]


def _constraints(model: Regression, fixed: Fixed, block: Design) -> Any:
    """The matrix C for which a separating ray satisfies C·ray ≥ 0, in standardised units."""
    count, X = fixed.scores.count, fixed.columns.of(block)
    if isinstance(model.family, ConditionalFamily):
        first, second = model.family.comparisons(block.response, block.extras)
        return sparse.csr_array((X[first] - X[second]) / fixed.column_scale)
    if (name := fixed.scale.parameter) is None:
        row, by_score = Separable.of(model.family).inequalities(block.response, block.extras)
    else:
        escape = Separable.of(model.family).escape_in(name, block.response, block.extras)
        assert escape is not None
        row, by_score = inequalities_of(escape)
    # Centring changes nothing if the intercept is free to absorb it.
    pinned = not (fixed.prior_is_centred or fixed.flat[0])
    centre = 0 * fixed.centre if pinned or sparse.issparse(X) else fixed.centre
    cells = sparse.csr_array(ColumnBlock.centred(X, centre, fixed.first).values)
    A = cells.multiply(1 / fixed.column_scale).tocsr()[row]
    parts = [A.multiply(by_score[:, [score]]) for score in range(count)]
    if model.absorbed:
        parts += [each.matrix[row].multiply(by_score) for each in model.absorbed.columns(block)]
    return sparse.hstack([*parts, sparse.csr_array(by_score[:, count:])], "csr")
