"""Every family's slopes and curvatures, against differences of its own log density."""

import numpy as np
import pytest

from bayeslin.data.design import Design
from bayeslin.families import derivatives, tails
from bayeslin.families.abilities import SeveralScores
from bayeslin.families.censored import Censored
from bayeslin.families.known_errors import KnownErrors
from bayeslin.families.response import Response
from tests.conditional.test_kernels import KINDS, inputs

ROWS = 24
NUMBERS = [kind for kind in [*KINDS, KnownErrors] if kind.response == "number"]
CASES = [(kind, False) for kind in [*KINDS, KnownErrors]] + [(kind, True) for kind in NUMBERS]
# A tail has no closed derivative in these.
SHAPES = {"gamma": "dispersion", "student-t": "nu", "beta": "dispersion"}
SHAPES |= {"hurdle-gamma": "dispersion", "ordered-beta": "dispersion"}


def bounds(family, y, eta, given, rng):
    """Rows of each kind in turn: exact, right-censored, left-censored and in an interval."""
    other = family.simulate(eta / 2, given, rng)[1]
    lower, upper, kind = np.minimum(y, other), np.maximum(y, other), np.arange(ROWS) % 4
    lower = np.choose(kind, [y, y, -np.inf, lower])
    upper = np.choose(kind, [y, np.inf, y, upper])
    return np.where(np.isinf(lower), upper, lower), {"lower": lower, "upper": upper}


def problem(kind, censored, predicted):
    """With a formula for the parameter at any `predicted` place. Then a point: (eta, constants)."""
    rng = np.random.default_rng(0)
    family, y, eta, given = inputs(kind, ROWS, 2, rng)
    extras = {name: given[name] for name in family.extras}
    if censored:
        y, ends = bounds(family, y, eta, given, rng)
        family, extras = Censored(family), extras | ends
    if hasattr(family, "anchor"):
        family.anchor = 1  # so that there are gaps on both sides
    scores = SeveralScores.of(family).scores(range(family.classes))
    own, eta = list(family.parameters(1.0)), eta.reshape(scores.count, -1, ROWS)[:, 0] / 2
    free = [each.unconstrain(given[each.name])[0] for each in own]
    formulas = [] if predicted is None else [own.pop(predicted)]
    if formulas:
        eta = np.vstack([eta, free.pop(predicted) + rng.uniform(-0.3, 0.3, ROWS)])
    rows = Design(np.zeros((ROWS, 0)), y, rng.uniform(0.5, 2, ROWS), extras=extras)
    return Response(family, scores, formulas, own), rows, eta, np.concatenate([[], *free])


def arguments(response, rows, points):
    """From (draws, size): each channel's eta, and then the unconstrained constants."""
    eta, free = np.hsplit(points, [response.channels * ROWS])
    ends = np.cumsum([each.size for each in response.constants], dtype=int)
    parts = zip(response.constants, np.hsplit(free, ends), strict=False)
    own = {each.name: each.constrain(part) for each, part in parts}
    return rows, eta.reshape(len(points), -1, ROWS).swapaxes(0, 1).copy(), own


def gradient(response, rows, points):
    slope, in_own = response.slopes(*arguments(response, rows, points))
    np.testing.assert_allclose(
        slope, response.slope(*arguments(response, rows, points)), atol=1e-11
    )
    return np.hstack([*slope * rows.weights, in_own])


def precision(response, rows, point):
    at = arguments(response, rows, point[None])
    by_row = response.curvature(*at)[:, :, 0] * rows.weights
    in_eta = np.block([[np.diag(each) for each in line] for line in by_row])
    if not response.constants:
        return in_eta
    again, crossed, among = response.curvatures(*at)
    np.testing.assert_allclose(again, by_row, atol=1e-11)
    return np.block([[in_eta, np.hstack(crossed).T], [np.hstack(crossed), among]])


def differences(function, point, step=1e-3):
    at = {k: function(point + k * step * np.eye(len(point))) for k in (-2, -1, 1, 2)}
    return (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step)


@pytest.mark.parametrize(("kind", "censored"), CASES, ids=lambda v: getattr(v, "__name__", v))
def test_derivatives_are_those_of_the_log_density(kind, censored, monkeypatch):
    differenced, plain = set(), derivatives.with_differences

    def noted(known, value, given, parameters):
        differenced.update(each.name for each in parameters)
        return plain(known, value, given, parameters)

    for module in derivatives, tails:
        monkeypatch.setattr(module, "with_differences", noted)
    own = inputs(kind, ROWS, 2, np.random.default_rng(0))[0].parameters(1.0)
    for predicted in None, *(at for at, each in enumerate(own) if not each.dim):
        response, rows, eta, free = problem(kind, censored, predicted)
        point = np.r_[eta.ravel(), free]

        def total(points, response=response, rows=rows):
            return response.log_density(*arguments(response, rows, points)) @ rows.weights

        def slopes(points, response=response, rows=rows):
            return gradient(response, rows, points)

        ends = point + np.array([[0], [0.1]])
        quick = response.total(*arguments(response, rows, ends))
        np.testing.assert_allclose(np.diff(quick), np.diff(total(ends)), 1e-9, 1e-9)
        tolerance = 1e-5 if censored else 1e-8
        np.testing.assert_allclose(slopes(point[None])[0], differences(total, point), 1e-7, 1e-7)
        np.testing.assert_allclose(
            precision(response, rows, point), -differences(slopes, point), tolerance, tolerance
        )
    name = getattr(kind, "name", "")
    shape = "dispersion" if "negative-binomial" in name else SHAPES.get(name)
    assert differenced <= ({shape} if censored else set())
