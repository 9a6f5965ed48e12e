"""Seeded exercises in small integers, worked by hand: in fractions, or in 60 decimal digits.

On 1,000 exercises in small integers, the perceptron makes every update of exact arithmetic, and the
other paths agree with it to 12 digits.
"""

from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import cycle, islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin.engines import SGD, GradientDescent, Newton

TO_THE_END = {"tolerance": 1e-13}  # by default a run ends when it is merely near the optimum

pytestmark = [
    pytest.mark.parametrize(
        "seeds",
        [range(25), pytest.param(range(25, 1000), marks=pytest.mark.slow)],
        ids=["25", "975"],
    ),
    # An exercise's rate is often too large, or its few rows lie on a line.
    pytest.mark.filterwarnings("ignore:.*(diverges|overshoots) (at rate|from this start)"),
    pytest.mark.filterwarnings("ignore:.*exactly:bayeslin.DataWarning"),
]


def exercise(seed, number=Fraction):
    """Rows that begin with a 1 and have full rank, labels of both classes, and a start."""
    rng = np.random.default_rng(seed)
    while True:
        count, width = rng.integers(4, 9), rng.integers(1, 3)
        rows = np.column_stack([np.ones(count, int), rng.integers(-3, 6, (count, width))])
        labels = rng.integers(0, 2, count)
        if np.linalg.matrix_rank(rows) > width and np.ptp(labels):
            start = rng.integers(-1, 2, width + 1) * rng.integers(2)
            return rng, rows.astype(object), labels.astype(object), start.astype(object) * number(1)


def first_order(rng, rows, start, rate, steps, pull):
    """An engine, and its path by hand. `pull(w)` is what each row's x is multiplied by."""
    size = int(rng.choice([1, 1, 2, len(rows)]))
    options = {"rate": float(rate), "start": start.astype(float), "steps": steps} | TO_THE_END
    engine = GradientDescent(**options) if size == len(rows) else SGD(batch_size=size, **options)
    path = [start]
    for first in islice(cycle(range(0, len(rows), size)), steps):
        batch = slice(first, first + size)
        path.append(path[-1] + rate * (pull(path[-1])[batch] @ rows[batch]))
    return engine, np.array(path)


def solve(matrix, vector):
    """By Gauss and Jordan's elimination, for a positive definite matrix."""
    both = np.column_stack([matrix, vector])
    for at in range(len(both)):
        row = both[at] / both[at, at]
        both = both - np.outer(both[:, at], row)
        both[at] = row
    return both[:, -1]


def path_of(kind, engine, rows, y, steps):
    """A run that has reached the optimum stops, and would stay there."""
    path = kind(method="map", engine=engine).fit(rows[:, 1:].astype(int), y.astype(int)).path_
    return np.pad(path, ((0, steps + 1 - len(path)), (0, 0)), mode="edge")


def test_the_perceptron_makes_every_update_of_exact_arithmetic(seeds):
    ties = 0
    for seed in seeds:
        rng, rows, labels, start = exercise(seed)
        signs, rate = 2 * labels - 1, Fraction(rng.choice(["1", "1", "2", "1/2", "1/10", "3/10"]))

        def pull(w, signs=signs, rows=rows):
            return signs * (signs * (rows @ w) <= 0)

        engine, exact = first_order(rng, rows, start, rate, 30, pull)
        found = path_of(bl.Perceptron, engine, rows, signs, 30)
        if rate.denominator <= 2:
            assert_array_equal(found, exact.astype(float), f"{seed=}")
        else:  # no float is a tenth
            assert_allclose(found, exact.astype(float), rtol=1e-12, err_msg=f"{seed=}")
        ties += any((rows @ w == 0).any() for w in exact if w.any())
    assert ties > len(seeds) / 2


def test_least_squares_matches_exact_arithmetic(seeds):
    for seed in seeds:
        rng, rows, _, start = exercise(seed)
        y = rng.permutation(10)[: len(rows)].astype(object)
        rate = Fraction(rng.choice(["1/10", "1/20", "1/100"]))
        engine, exact = first_order(rng, rows, start, rate, 5, lambda w, y=y, X=rows: y - X @ w)
        if seed % 3 == 0:
            engine = Newton(start=start.astype(float), steps=5, **TO_THE_END)
            exact[1:] = solve(Fraction(1) * rows.T @ rows, rows.T @ y)
        found, exact = path_of(bl.LinearRegression, engine, rows, y, 5), exact.astype(float)
        assert_allclose(found, exact, atol=1e-12 * abs(exact).max(), rtol=0, err_msg=f"{seed=}")


def test_logistic_regression_matches_sixty_digits(seeds):
    for seed in seeds:
        rng, rows, y, start = exercise(seed, Decimal)

        def residuals(w, y=y, rows=rows):
            return y - 1 / (1 + np.exp(-rows @ w))

        with localcontext(prec=60):
            rate = Decimal(rng.choice(["1", "0.5", "0.1"]))
            engine, exact = first_order(rng, rows, start, rate, 3, residuals)
            if seed % 3 == 0:
                exact[0] /= 10  # from further out, a step can leave the range of floats
                engine = Newton(start=exact[0].astype(float), steps=3, **TO_THE_END)
                for at, w in enumerate(exact[:-1], 1):
                    p = y - residuals(w)
                    exact[at] = w + solve(rows.T * p * (1 - p) @ rows, (y - p) @ rows)
        found, exact = path_of(bl.LogisticRegression, engine, rows, y, 3), exact.astype(float)
        assert_allclose(found, exact, atol=1e-12 * abs(exact).max(), rtol=0, err_msg=f"{seed=}")
