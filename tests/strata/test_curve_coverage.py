"""How often the 95% intervals of survival and of restricted means hold a known truth.

These are the shares of 95% intervals that covered the truth, in simulations of 300 rows. They are
for one row's survival, its restricted mean, and a treatment's effect on that mean.

```text
Simulation                                       Fit             Runs  Survival  Mean   Effect
delayed entry                                    cox, MLE        600   95.8%     95.7%  94.5%
                                                 cox, posterior  300   95.7%     94.3%  93.7%
                                                 weibull, MLE    400   95.5%     95.2%  95.2%
ties of 9% of those at risk                      cox, MLE        600   94.5%     95.0%  95.2%
                                                 cox, posterior  300   93.7%     94.3%  95.0%
a frailty of sd 0.5 in 30 groups, averaged over  cox, MLE        200   92.0%     93.0%  93.5%
                                                 cox, posterior  450   94.2%     94.2%  95.3%
```
"""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.errors import recording

ROWS, SHAPE, TIME, LIMIT, PERIOD = 300, 1.3, 0.7, 1.2, 0.1
NEW = pd.DataFrame({"x": [0.5], "arm": [1]})
FRAILTIES = {"frailty": (10, 0.5)}  # the groups' size and sd


def simulated(design, rng):
    """Weibull times. With ties, a period holds the events of 9% of those at risk."""
    size, sd = FRAILTIES.get(design, (1, 0))
    x, arm, site = rng.standard_normal(ROWS), rng.integers(2, size=ROWS), np.arange(ROWS) // size
    risk = np.exp(0.5 * x - 0.5 * arm + sd * rng.standard_normal(ROWS)[site])
    start = rng.uniform(-0.3, 0.8, ROWS).clip(0) * (design == "entry")
    time = (start**SHAPE + rng.exponential(size=ROWS) / risk) ** (1 / SHAPE)
    end = start + rng.uniform(0.5, 3, ROWS)
    if design == "ties":
        time, end = (np.round(np.ceil(each / PERIOD) * PERIOD, 6) for each in (time, end))
    times = {"start": start, "stop": np.minimum(time, end), "event": time <= end}
    return pd.DataFrame({"x": x, "arm": arm, "site": site, **times})


def truths(design):
    """The new row's survival and restricted mean over all groups, and the arm's effect on that."""
    times = (np.arange(1200) + 0.5) / 1200 * LIMIT
    if design == "ties":  # the mean is of the times as they are recorded
        times = np.floor(times / PERIOD) * PERIOD
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    risks = np.exp(0.25 + FRAILTIES.get(design, (1, 0))[1] * nodes)

    def survival(times, arm):
        return np.exp(-np.outer(times**SHAPE, risks * np.exp(-0.5 * arm))) @ weights / weights.sum()

    control, treated = (survival(times, arm).mean() * LIMIT for arm in (0, 1))
    return np.array([survival(np.array([TIME]), 1)[0], treated, treated - control])


def coverage(design, family, method, runs):
    formula = "Surv(start, stop, event) ~ x + arm" + " + (1 | site)" * (design in FRAILTIES)
    model = bl.GeneralizedLinearModel(formula, family=family, method=method, chains=2, draws=500)
    truth, covered = truths(design), []
    for seed in range(runs):
        with recording(show=False):
            fit = model.set_params(random_state=seed).fit(
                simulated(design, np.random.default_rng(seed))
            )
            found = [
                fit.predict_survival(NEW, TIME, groups="average"),
                fit.means(data=NEW, up_to=LIMIT, groups="average"),
                fit.effects("arm", data=NEW, up_to=LIMIT),
            ]
        lower, upper = np.vstack([each[["lower", "upper"]] for each in found]).T
        covered.append((lower < truth) & (truth < upper))
    return np.mean(covered, axis=0)


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("design", "family", "method", "runs"),
    [
        ("entry", "cox", "map", 600),
        ("entry", "cox", "sample", 300),
        ("entry", "weibull", "map", 400),
        ("ties", "cox", "map", 600),
        ("ties", "cox", "sample", 300),
        ("frailty", "cox", "map", 200),
        ("frailty", "cox", "sample", 450),
    ],
)
def test_intervals_cover(design, family, method, runs):
    found = coverage(design, family, method, runs)
    print(found)
    assert ((found >= 0.92) & (found <= 0.97)).all()
