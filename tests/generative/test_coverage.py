"""Under the weak prior, 95% intervals cover a fixed truth about 95 times in 100.

With four normal columns, 20 to 500 rows a class, gaps of 1 to 100 sds and sd ratios up to 20, the
95% intervals for means and sds cover 93% to 96% of the time. With two classes of 20 rows, one
covariance and 10 to 200 columns, they cover 92% to 97%, and naive Bayes' means 90% at worst.
"""

import numpy as np
import pytest

from bayeslin.data.design import Design
from tests.generative.support import build

COLUMNS = 4


def coverage(kind, sizes, gap, ratio, correlation, repeats, columns=COLUMNS):
    """For each class's means, then for each sd; averaged over the columns, which are alike."""
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(len(sizes)), sizes)
    sds = np.geomspace(1, ratio, len(sizes))
    means = gap * ratio * np.arange(len(sizes))
    mixing = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(columns)).T

    def rows():
        return rng.standard_normal((len(y), columns)) @ mixing * sds[y, None] + means[y, None]

    specification = build(
        kind, data=(rows(), y), **{"distribution": "gaussian"} if kind == "naive" else {}
    )[0].specification
    spreads = {"naive": sds, "class": sds**2, "shared": sds[:1] ** 2}[kind]
    truth, hits = np.repeat(np.r_[means, spreads], columns), []
    for _ in range(repeats):
        (normal,) = specification.build(specification.summarise(Design(rows(), y))).features
        *_, lower, upper = normal.marginals((0.025, 0.975)).T
        hits.append((lower < truth) & (truth < upper))
    return np.mean(hits, axis=0).reshape(-1, columns).mean(axis=1)


@pytest.mark.parametrize(("kind", "ratio"), [("naive", 20), ("class", 20), ("shared", 1)])
def test_a_few_intervals_cover(kind, ratio):
    found = coverage(kind, (20, 50), 100, ratio, 0, 150)
    assert (np.abs(found - 0.94) < 3.5 * np.sqrt(0.94 * 0.06 / (150 * COLUMNS))).all()


# Rows of each class, the gap in the widest class's sds, the ratio of sds, and the correlation.
DESIGNS = [
    ((20, 20), 1, 20, 0),
    ((20, 20), 10, 3, 0.9),
    ((20, 20), 100, 1, 0),
    ((100, 100), 100, 20, 0.5),
    ((500, 500), 10, 20, 0),
    ((500, 500), 1, 3, 0.9),
    ((20, 500), 100, 20, 0),
    ((500, 20), 10, 20, 0.5),
    ((20,) * 6, 10, 20, 0),
]


@pytest.mark.calibration
@pytest.mark.parametrize("kind", ["naive", "class", "shared"])
@pytest.mark.parametrize(("sizes", "gap", "ratio", "correlation"), DESIGNS)
def test_intervals_cover(kind, sizes, gap, ratio, correlation):
    found = coverage(kind, sizes, gap, 1 if kind == "shared" else ratio, correlation, 1500)
    print(f"\n{kind} {sizes}: {found.min():.3f} to {found.max():.3f}")
    assert ((found >= 0.92) & (found <= 0.98)).all()


@pytest.mark.calibration
@pytest.mark.parametrize("kind", ["naive", "class", "shared"])
@pytest.mark.parametrize("columns", [10, 30, 200])
@pytest.mark.parametrize(("gap", "correlation"), [(0, 0), (0.3, 0), (1, 0.5)])
def test_intervals_cover_with_many_columns(kind, columns, gap, correlation):
    found = coverage(kind, (20, 20), gap, 1, correlation, max(3000 // columns, 40), columns)
    print(f"\n{kind} {columns}: {found.min():.3f} to {found.max():.3f}")
    # Correlated columns miss together, which leaves a Monte Carlo error of about 0.02.
    assert (np.abs(found - 0.95) < (0.06 if correlation else 0.025)).all()
