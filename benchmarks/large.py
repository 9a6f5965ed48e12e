"""Large data in memory: time against classical tools, growth with the rows, and peak memory."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

import bayeslin as bl
from benchmarks.data import simulate
from benchmarks.harness import Result, median_run, peak_megabytes, python

ESTIMATORS = {
    "linear": bl.LinearRegression,
    "logistic": bl.LogisticRegression,
    "classes": bl.GaussianDiscriminant,
}


def seconds(estimator: object, X: np.ndarray, y: np.ndarray, repeats: int = 3) -> float:
    return median_run(partial(estimator.fit, X, y), repeats)[0]


def in_time(
    work: str, ours: float, name: str, peer: float, target: float, note: str = ""
) -> Result:
    return Result(work, "time", ours, peer, name, "s", ours / peer, target, False, note)


def logistic_map(rows: int) -> Result:
    """Each peer gets the loosest of several tolerances that still gives six digits."""
    import glum
    import statsmodels.api as sm
    from sklearn.linear_model import LogisticRegression

    X, y = simulate("logistic", rows, 50)
    design = sm.add_constant(X)
    exact = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-13).fit(X, y).coef_[0]
    fits = {
        "statsmodels": lambda tol: sm.Logit(y, design).fit(disp=0, tol=tol).params[1:],
        "glum": lambda tol: (
            glum.GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol)
            .fit(X, y)
            .coef_
        ),
        "scikit-learn": lambda tol: (
            LogisticRegression(alpha=0, solver="newton-cholesky", tol=tol).fit(X, y).coef_[0]
        ),
    }

    def accurate(coef: np.ndarray) -> bool:
        return np.abs(coef - exact).max() < 1e-6 * np.abs(exact).max()

    peers = {}
    for name, fit in fits.items():
        tolerance = next(tol for tol in (1e-2, 1e-4, 1e-6, 1e-8, 1e-10) if accurate(fit(tol)))
        peers[name] = median_run(partial(fit, tolerance), 3)[0]
    ours, fitted = median_run(partial(bl.LogisticRegression(method="map").fit, X, y), 3)
    assert accurate(fitted.coef_[0])
    best, note = min(peers, key=peers.get), ", ".join(f"{n} {s:.2f} s" for n, s in peers.items())
    return in_time(f"logistic MAP, {rows:,} x 50", ours, best, peers[best], 0.7, note)


def measure(shrink: int = 1) -> Iterator[Result]:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LinearRegression

    rows = 1_000_000 // shrink
    X, y = simulate("linear", rows, 50)
    ours, theirs = seconds(bl.LinearRegression(), X, y), seconds(LinearRegression(), X, y)
    yield in_time(f"linear posterior, {rows:,} x 50", ours, "scikit-learn", theirs, 1)

    X, y = simulate("classes", rows // 10, 20, classes=5)
    by_solver = {s: seconds(LinearDiscriminantAnalysis(solver=s), X, y, 5) for s in ("svd", "lsqr")}
    solver, ours = min(by_solver, key=by_solver.get), seconds(bl.GaussianDiscriminant(), X, y, 5)
    work = f"shared GDA posterior, {len(y):,} x 20, 5 classes"
    yield in_time(work, ours, f"scikit-learn LDA ({solver})", by_solver[solver], 3)

    yield logistic_map(rows)

    for kind, estimator in ESTIMATORS.items():
        X, y = simulate(kind, rows, 20)
        few, many = (seconds(estimator(random_state=0), X[:n], y[:n]) for n in (rows // 10, rows))
        yield in_time(f"{estimator.__name__}, {rows:,} x 20", many, "a tenth of the rows", few, 12)

    for kind, estimator in ESTIMATORS.items():
        peak, allowed = float(python("-m", __name__, kind, str(rows))), 3 * rows * 400 / 1e6 + 500
        work = f"{estimator.__name__}, {rows:,} x 50"
        yield Result(
            work, "memory", peak, allowed, "3x the data + 500 MB", "MB", peak / allowed, 1, False
        )
    extra = float(python("-m", __name__, "intervals", str(rows))) - rows * 80 / 1e6
    yield Result(
        f"intervals, {rows:,} x 10",
        "memory",
        extra,
        1000,
        "1 GB beyond the data",
        "MB",
        extra / 1000,
        1,
        False,
    )


if __name__ == "__main__":
    task, count = sys.argv[1], int(sys.argv[2])
    if task == "intervals":
        X, y = simulate("linear", count, 10)
        bl.LinearRegression().fit(X[:1000], y[:1000]).predict_interval(X)
    else:
        ESTIMATORS[task](random_state=0).fit(*simulate(task, count, 50))
    print(peak_megabytes())
