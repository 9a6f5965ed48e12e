"""Series with a known truth. `python -m tests.series.simulate` prints the coverage in the docs.

In percent, of 95% intervals for `y ~ t + x + ar1(t)`, where `x` is as persistent as the normal
noise. A row is `python -m tests.series.simulate TIMES RHO METHOD RUNS`, and its Monte Carlo error
is 0.7 for 1,000 runs and 2 to 3 for 100.

```text
Times  rho  Method  Runs   Slope of t  Of x  1 step ahead  5   20
100    0.9  sample  1,000  97          95    95            93  96
100    0.9  map     400    95          95    93            92  94
30     0.9  sample  150    97          96    95            91  95
30     0.9  map     100    96          90    96            94  92
```
"""

import sys

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayeslin as bl
from bayeslin.errors import recording

SLOPES = pd.Series({"t": 0.005, "x": 0.3})
AHEAD = np.array([1, 5, 20])


def autoregression(rng, rho, shape):
    """Stationary, with an sd of 1."""
    steps = rng.standard_normal(shape)
    steps[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], steps)


def series(times, rho=0.7, seed=0):
    """A trend, and a predictor that is as persistent as the noise."""
    rng = np.random.default_rng(seed)
    x, noise = autoregression(rng, rho, (2, times))
    table = pd.DataFrame({"t": np.arange(times), "x": x})
    eta = 1.5 + table[SLOPES.index] @ SLOPES + 0.5 * noise
    return table.assign(y=eta, count=rng.poisson(np.exp(eta.clip(upper=30))))


def coverage(times, rho, method, runs, family="gaussian"):
    """The share of 95% intervals that hold each slope, and the response some steps ahead."""
    response, found = "y" if family == "gaussian" else "count", []
    for seed in range(runs):
        table = series(times + AHEAD[-1], rho, seed)
        later = table.iloc[times - 1 + AHEAD]
        model = bl.GeneralizedLinearModel(
            f"{response} ~ t + x + ar1(t)", family=family, method=method, random_state=seed
        )
        with recording(show=False):
            model.fit(table[:times])
            ends = pd.concat([model.summary().loc[SLOPES.index], model.predict_interval(later)])
        truth = np.r_[SLOPES, later[response]]
        found.append((ends["lower"] <= truth) & (truth <= ends["upper"]))
    return pd.Series(np.mean(found, axis=0), [*SLOPES.index, *(f"{n} ahead" for n in AHEAD)])


if __name__ == "__main__":
    times, rho, method, runs, *family = sys.argv[1:]
    print(sys.argv[1:], coverage(int(times), float(rho), method, int(runs), *family).to_dict())
