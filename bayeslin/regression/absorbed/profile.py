"""The likelihood of the slopes, with the absorbed effects at their best for each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeslin.data.design import Design, Rows
from bayeslin.errors import ConvergenceError
from bayeslin.linalg.factors import FactorSystem
from bayeslin.linalg.newton import Evaluation, Step, maximise
from bayeslin.posterior import Params
from bayeslin.protocols import Expansion, Target
from bayeslin.regression.absorbed.within import without_levels
from bayeslin.regression.likelihood import RowLikelihood
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import RowTarget, add_expansions
from bayeslin.regression.standardised import Standardised
from bayeslin.terms.absorbed import fit_statistics

_MOST_ITERATIONS = 100
_TOLERANCE = 1e-9  # of the gain, before a last step that squares it
_LEAST_WEIGHT = 1e-12  # of a row, over the average
_RUNAWAY = 0.05  # a last step this long in a row's eta shows that it has no finite best value
_NO_PARAMETERS = np.zeros((1, 0))


@dataclass(frozen=True)
class _Optimum:
    """Of the effects, given these slopes."""

    coef: np.ndarray
    effects: np.ndarray
    value: float
    slope: np.ndarray  # of each row's log likelihood
    system: FactorSystem
    runaway: np.ndarray  # the rows that ever larger effects fit ever better


class Profile:
    """For a family with no parameters of its own. Each climb starts from the last."""

    def __init__(self, model: Regression, rows: Design) -> None:
        assert model.absorbed is not None
        self.model, self.absorbed, self.rows = model, model.absorbed, rows
        self.likelihood = RowLikelihood.of(model.response, model.constants, rows)
        self.at_zero, self.of_columns = model.absorbed.at_zero, model.absorbed.of_columns
        self._last: _Optimum | None = None

    @np.errstate(all="ignore")
    def optimum(self, coef: np.ndarray) -> _Optimum:
        if self._last is not None and np.array_equal(coef, self._last.coef):
            return self._last
        factors, likelihood, fixed = self.absorbed.factors, self.likelihood, self.rows.X @ coef

        def evaluate(effects: np.ndarray) -> Evaluation:
            eta = (fixed + factors.apply(effects))[None]
            return Evaluation(likelihood.total(eta.copy(), _NO_PARAMETERS), kept=eta)

        def solve(effects: np.ndarray, here: Evaluation) -> Step:
            weights = likelihood.curvature(here.kept, _NO_PARAMETERS).ravel()
            system = FactorSystem(factors, np.maximum(weights, _LEAST_WEIGHT * weights.mean()))
            gradient = factors.sums(likelihood.slope(here.kept, _NO_PARAMETERS).ravel())
            move = system.solve(gradient, 1e-8) if np.isfinite(here.value[0]) else gradient * np.nan
            # From a flat tail, Newton's step for one level can be far too long for all the others.
            leap = max(1.0, np.abs(move).max() / 10)
            return Step(move[None], np.array([gradient @ move]), system, 1 / leap)

        start = (self.at_zero - coef @ self.of_columns)[None]
        try:
            found = maximise(start, evaluate, solve, _TOLERANCE, _MOST_ITERATIONS)
        except np.linalg.LinAlgError:
            raise ConvergenceError(_NO_OPTIMUM) from None
        if not found.converged[0]:
            raise ConvergenceError(_NO_OPTIMUM)
        last = evaluate(effects := found.points + found.step.move)
        slope = likelihood.slope(last.kept, _NO_PARAMETERS).ravel()
        runaway = np.abs(last.kept - found.here.kept).ravel() > _RUNAWAY
        self._last = _Optimum(coef, effects[0], last.value[0], slope, found.step.kept, runaway)
        return self._last

    def linearise(self, coef: np.ndarray) -> _Optimum:
        """Learn how the effects follow the slopes near these."""
        optimum = self.optimum(coef)
        fits = [optimum.system.fit(column) for column in self.rows.X.T]
        self.of_columns = np.reshape(fits, self.of_columns.shape)
        self.at_zero = optimum.effects + coef @ self.of_columns
        return optimum

    def within(self) -> Design:
        return _within(self.model, self.rows, self.at_zero, self.of_columns)


_NO_OPTIMUM = (
    "Newton's method found no best value for the absorbed effects. Some outcomes may be "
    "predicted perfectly. Absorb fewer factors, or coarser ones."
)


class ProfileTarget(Target):
    """Its mode is that of the slopes and the effects together."""

    def __init__(self, model: Regression, rows: Rows, *, jacobian: bool) -> None:
        self.model, self.profile = model, Profile(model, rows.in_memory())
        self.vector = Standardised(model, jacobian)
        self.l1_penalty, self.start = self.vector.l1_penalty, np.zeros(self.vector.size)

    def constrain(self, thetas: np.ndarray) -> Params:
        return self.vector.constrain(thetas)

    def _along_the_ridge(self) -> RowTarget:
        """With the effects linear in the slopes, which errs only in the fourth order."""
        return RowTarget(self.model, self.profile.within(), jacobian=self.vector.jacobian)

    def log_density(self, thetas: np.ndarray) -> np.ndarray:
        if len(thetas) > 1:
            return self._along_the_ridge().log_density(thetas)
        try:
            value = self.profile.optimum(self.vector.centred(thetas)[0]).value
        except ConvergenceError:  # a step that is far too long
            value = -np.inf
        return value + self.vector.log_prior(thetas)

    def gradient(self, thetas: np.ndarray) -> np.ndarray:
        return self._along_the_ridge().gradient(thetas)

    def expand(self, theta: np.ndarray) -> Expansion:
        try:
            optimum = self.profile.linearise(self.vector.centred(theta[None])[0])
        except ConvergenceError:
            if np.array_equal(theta, self.start):
                raise
            return Expansion(np.nan, np.zeros(len(theta)), np.eye(len(theta)))
        X = self.profile.within().X * self.vector.units
        precision = X.T @ (X * optimum.system.weights[:, None])
        of_rows = Expansion(optimum.value, optimum.slope @ X, precision)
        return add_expansions(of_rows, self.vector.expand_prior(theta))


def anchored(model: Regression, rows: Design, coef: np.ndarray) -> Regression:
    """The model, whose absorbed effects are normal around their best values near these slopes."""
    if model.is_normal:  # as they are near any
        return model
    profile = Profile(model, rows)
    weights = profile.linearise(coef).system.weights
    fits = np.vstack([profile.of_columns, profile.at_zero])
    return model.with_statistics(**fit_statistics(weights, fits))


def separated_rows(model: Regression, rows: Design) -> np.ndarray:
    """Those that the effects of several factors together fit perfectly, whatever the slopes."""
    return Profile(model, rows).optimum(np.zeros(rows.X.shape[1])).runaway


def profiled(model: Regression, rows: Design) -> Design:
    """Plain rows with the same eta, if the effects follow the slopes.

    So their scores and curvature are those of the likelihood with the effects profiled out.
    """
    if (absorbed := model.absorbed) is None or not absorbed.codes(rows):
        return rows
    return _within(model, rows, absorbed.at_zero, absorbed.of_columns)


def _within(model: Regression, rows: Design, at_zero: np.ndarray, of_columns: np.ndarray) -> Design:
    assert model.absorbed is not None
    fitted = model.absorbed.summed(np.vstack([of_columns, at_zero]), model.absorbed.codes(rows))
    offset = fitted[-1] if rows.offset is None else fitted[-1] + rows.offset
    return replace(
        without_levels(model.encoding, rows), X=(rows.X.T - fitted[:-1]).T, offset=offset
    )
