"""The posterior of `y ~ (1 | g)` for a binary y under the weak prior, on a grid."""

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp, softmax


def binary_groups(levels, rows, sd, seed=0):
    rng, g = np.random.default_rng(seed), np.arange(levels).repeat(rows)
    y = rng.logistic(size=len(g)) < 0.3 + sd * rng.standard_normal(levels)[g]
    return pd.DataFrame({"g": g, "y": y.astype(int)})


def exact_draws(data, count, rng, reach=10.0):
    """Independent draws of the intercept, the sd and the first group's effect: (3, count)."""
    step = reach / 100
    a, sd = np.meshgrid(np.arange(-50, 50) * step, (np.arange(100) + 0.5) * step)
    a, sd, z = a.ravel(), sd.ravel(), np.linspace(-6, 6, 121)
    groups = data.groupby("g")["y"].agg(["sum", "size"])

    def integrand(events, rows, eta, z):
        return events * eta + rows * log_expit(-eta) - z**2 / 2

    density = -(a**2) / (2 * 2.5**2) - 2 * np.log1p((sd / 2.5) ** 2 / 3)
    for (events, rows), times in groups.value_counts().items():
        density += times * logsumexp(integrand(events, rows, a[:, None] + sd[:, None] * z, z), 1)
    chosen = rng.choice(len(a), count, p=softmax(density))
    a, sd = np.array([a[chosen], sd[chosen]]) + step * rng.uniform(-0.5, 0.5, (2, count))
    z = z + 0.1 * rng.uniform(-0.5, 0.5, (count, 1))
    weights = integrand(*groups.iloc[0], a[:, None] + sd[:, None] * z, z)
    first = z[np.arange(count), (weights + rng.gumbel(size=z.shape)).argmax(axis=1)]
    return np.array([a, sd, sd * first])
