"""95% intervals of hazard ratios cover a fixed truth. Run with -s to see the shares.

The true hazard ratios are 2.0 and 0.67.

```text
Simulation                                                      Runs  MLE    Posterior
delayed entry; those of 400 subjects who last until they enter  400   95.1%  94.8%
ties of 8% of those at risk; 300 rows                           400   94.4%  94.3%
a frailty of sd 0.7 in 20 groups; 200 rows                      200   96.3%  96.3%
ties of 57% of those at risk; 1,500 rows                        200   74.8%
the same, in either grouped form                                200   96.0%
```
"""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.errors import recording

pytestmark = pytest.mark.calibration
TRUTH = pd.Series({"arm": 0.7, "x": -0.4})


def trial(rng, count, frailty=0.0, shape=1.5):
    rows = pd.DataFrame({"arm": np.arange(count) % 2, "x": rng.normal(size=count)})
    rows["centre"] = rng.integers(20, size=count)
    eta = rows[TRUTH.index] @ TRUTH + frailty * rng.normal(size=20)[rows["centre"]]
    time, end = (rng.exponential(size=count) / np.exp(eta)) ** (1 / shape), rng.uniform(0, 3, count)
    return rows.assign(time=np.minimum(time, end), event=time < end, true=time, end=end)


def delayed(rng):
    rows = trial(rng, 400)
    return rows.assign(start=rng.uniform(0, 1, 400)).query("start < time")


def in_periods(rows, length):
    """An event is known by its period, and follow-up ends with one."""
    period, last = np.ceil(rows["true"] / length), np.ceil(rows["end"] / length)
    return rows.assign(time=np.minimum(period, last), event=period <= last)


def covered(formula, rows, family="cox", **options):
    with recording(show=False) as warnings:
        fit = bl.GeneralizedLinearModel(formula, family=family, random_state=0, **options).fit(rows)
        ends = fit.summary().loc[TRUTH.index]
    return ((ends["lower"] < TRUTH) & (ends["upper"] > TRUTH)).mean(), "biased" in str(warnings)


@pytest.mark.parametrize("method", ["map", "sample"])
@pytest.mark.parametrize(
    ("formula", "simulate", "runs"),
    [
        ("Surv(start, time, event) ~ arm + x", delayed, 400),
        (
            "Surv(time, event) ~ arm + x",
            lambda rng: in_periods(trial(rng, 300, shape=1), 0.06),
            400,
        ),
        ("Surv(time, event) ~ arm + x + (1 | centre)", lambda rng: trial(rng, 200, 0.7), 200),
    ],
    ids=["entry", "ties", "frailty"],
)
def test_intervals_cover(formula, simulate, runs, method):
    rng = np.random.default_rng(0)
    found = [covered(formula, simulate(rng), method=method) for _ in range(runs)]
    share, warned = np.mean(found, axis=0)
    print(f"\ncovered {share:.3f}, warned of ties {warned:.2f}")
    assert abs(share - 0.95) < 3 * np.sqrt(0.95 * 0.05 / (2 * runs))


def test_past_a_tenth_the_forms_that_the_warning_names_cover():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        rows = in_periods(trial(rng, 1500, shape=1), 0.6)
        bounds = rows.assign(
            lower=rows["time"] - rows["event"], upper=rows["time"].where(rows["event"])
        )
        long = rows.loc[rows.index.repeat(rows["time"])]
        long = long.assign(period=long.groupby(level=0).cumcount() + 1)
        long = long.assign(event=long["event"] & (long["period"] == long["time"]))
        # The last periods have few rows, so they may separate, which a weak prior allows.
        options = {"link": "cloglog", "method": "map", "prior": "weak"}
        found.append(
            [
                *covered("Surv(time, event) ~ arm + x", rows, method="map"),
                covered("censored(lower, upper) ~ arm + x", bounds, "spline-hazard", method="map")[
                    0
                ],
                covered("event ~ C(period) + arm + x", long, "bernoulli", **options)[0],
            ]
        )
    efron, warned, *grouped = np.mean(found, axis=0)
    print(f"\nEfron {efron:.3f}, intervals {grouped[0]:.3f}, periods {grouped[1]:.3f}")
    assert efron < 0.92 and warned == 1
    assert (abs(np.subtract(grouped, 0.95)) < 3 * np.sqrt(0.95 * 0.05 / 400)).all()
