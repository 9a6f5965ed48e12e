"""A term with a sparse precision, written from the manual in one file, works everywhere."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from sklearn.base import clone
from statsmodels.tsa.statespace.structural import UnobservedComponents

import bayeslin as bl
import tests.extensions.random_walk  # noqa: F401  (allows rw)
from bayeslin.errors import recording

FORMULA = "x + rw(t, ahead=2) + (1 | g)"


def series(times, each=1):
    """At uneven times, and in no order."""
    rng = np.random.default_rng(0)
    t = np.sort(rng.choice(times + times // 4, times, replace=False)).repeat(each)
    x, g = rng.normal(size=len(t)), rng.integers(6, size=len(t))
    eta = 2 + 0.3 * x + rng.normal(0, 0.2, t[-1] + 1).cumsum()[t] + np.linspace(-0.5, 0.5, 6)[g]
    outcomes = {"y": rng.normal(eta, 0.3), "count": rng.poisson(np.exp(eta))}
    return pd.DataFrame({"t": t, "x": x, "g": g, **outcomes}).sample(frac=1, random_state=0)


def walk_covariance(t):
    return np.minimum.outer(*[np.asarray(t - t.min() + 1.0)] * 2)


def fitted(response, data, method, **options):
    if response == "y":
        model = bl.LinearRegression(f"y ~ {FORMULA}")
    else:
        model = bl.GeneralizedLinearModel(f"count ~ {FORMULA}", family="poisson")
    return model.set_params(method=method, random_state=0, **options).fit(data)


def test_the_mle_and_its_levels_are_those_of_the_kalman_filter():
    data = series(120)
    fit = bl.LinearRegression("y ~ x + rw(t, ahead=3)", method="map").fit(data)
    every = data.set_index("t").reindex(range(data.t.min() - 1, data.t.max() + 4))
    every["x"] = every["x"].fillna(0)
    columns = np.column_stack([np.ones(len(every)), every["x"]])
    peer = UnobservedComponents(every["y"].to_numpy(), "llevel", exog=columns)
    peer.ssm.initialize_known([0], [[0]])
    peer.loglikelihood_burn = 0
    found = peer.fit([0.1, 0.1, 2, 0], disp=False, pgtol=1e-7)
    expected = np.r_[found.params[2:], np.sqrt(found.params[:2])]
    assert_allclose(fit.summary()["estimate"], expected, rtol=1e-3)

    wanted = every.index.isin(data.t) | (every.index > data.t.max())
    levels = found.smoothed_state[0] + columns @ found.params[2:]
    assert_allclose(fit.predict(every[wanted].reset_index()), levels[wanted], atol=1e-3)


@pytest.mark.parametrize("terms", ["rw(t) + (1 | g)", "rw(t, by=side) + (1 | week)"])
def test_the_mle_beside_other_terms_maximises_the_dense_likelihood(terms):
    data = series(60, each=2).assign(side=lambda d: np.where(d.g < 3, "a", "b"))
    data["week"] = data.t // 3
    data["y"] += np.random.default_rng(1).normal(0, 0.5, 100)[data.week]
    fit = bl.LinearRegression(f"y ~ x + {terms}", method="map").fit(data)
    factor = data["week" if "week" in terms else "g"].to_numpy()
    sides = [np.outer(*[data.side == s] * 2) for s in "ab"] if "side" in terms else [1]
    parts = [np.eye(len(data)), factor == factor[:, None]]
    parts += [walk_covariance(data.t) * side for side in sides]

    X = np.column_stack([np.ones(len(data)), data.x, data.side == "b"])[:, : 1 + len(sides)]

    def loss(values):
        coef, sds = np.split(values, [X.shape[1]])
        root = np.linalg.cholesky(np.tensordot(sds**2, parts, 1))
        white = scipy.linalg.solve_triangular(root, data.y - X @ coef, lower=True)
        return white @ white / 2 + np.log(np.diag(root)).sum()

    best = scipy.optimize.minimize(loss, np.r_[2, np.full(len(sides) + len(parts), 0.3)]).x
    assert_allclose(fit.summary()["estimate"], np.abs(best), rtol=1e-3)


def test_a_walk_with_no_noise_has_the_sd_of_its_steps():
    steps = np.convolve(np.random.default_rng(0).normal(size=301), [1, 0.3], "valid")
    data = pd.DataFrame({"t": range(300), "y": (steps + 1).cumsum()})
    with pytest.warns(bl.BayeslinWarning, match="'sigma' is at the edge"):
        found = bl.LinearRegression("y ~ rw(t)", method="map").fit(data).summary()
    sd = np.sqrt((np.diff(data.y) ** 2).sum() / 300)  # the intercept takes the first step
    assert_allclose(found.loc["sd(rw(t))", ["estimate", "sd"]], [sd, sd / np.sqrt(600)], rtol=1e-4)
    restricted = sd * np.sqrt(300 / 299)  # which coefficients' standard errors use
    assert_allclose(found.loc["Intercept", ["estimate", "sd"]], [data.y[0], restricted], rtol=1e-3)


@pytest.mark.parametrize("engine", ["metropolis", "latent"])
def test_the_posterior_and_its_forecast_are_those_of_quadrature(engine):
    data = series(40)
    scale = bl.Prior("HalfNormal", sigma=1)
    prior = {"Intercept": bl.Prior("Normal", mu=0, sigma=3), "sigma": scale, "sd": scale}
    model = bl.LinearRegression("y ~ rw(t, ahead=3)", prior=prior, engine=engine, random_state=0)
    fit = model.fit(data)

    # For each pair of sds, the rows and the last level are jointly normal.
    grid = np.linspace(0.0125, 1.4875, 60)
    sigma, sd = (each.reshape(-1, 1, 1) for each in np.meshgrid(grid, grid))
    levels = 9 + sd**2 * walk_covariance(np.r_[data.t, data.t.max() + 3])
    rows, cross = levels[:, :-1, :-1] + sigma**2 * np.eye(len(data)), levels[:, -1, :-1]
    solved = np.linalg.solve(rows, np.stack(np.broadcast_arrays(data.y, cross), axis=2))
    heights = solved[..., 0] @ data.y + np.linalg.slogdet(rows)[1] + (sigma**2 + sd**2).ravel()
    weights = scipy.special.softmax(-heights / 2)
    mean, explained = np.vecdot(solved, cross[..., None], axis=1).T
    variance = weights @ (levels[:, -1, -1] - explained + mean**2) - (weights @ mean) ** 2

    scales = fit.summary().iloc[1:]
    errors = scales["sd"] / np.sqrt(scales["ess_bulk"].clip(upper=4000))
    assert (abs(scales["estimate"] - np.array([sigma, sd])[..., 0, 0] @ weights) < 4 * errors).all()
    forecast = fit.means(data=pd.DataFrame({"t": [data.t.max() + 3]})).iloc[0]
    assert abs(forecast["estimate"] - weights @ mean) < 4 * np.sqrt(variance / 2000)
    assert forecast["sd"] == pytest.approx(np.sqrt(variance), rel=4 / np.sqrt(2 * 2000))


@pytest.mark.parametrize("method", ["map", "sample"])
@pytest.mark.parametrize("response", ["y", "count"])
@pytest.mark.slow
def test_it_reaches_every_analysis_and_a_file(response, method, tmp_path):
    data = series(40, each=4)
    fit = fitted(response, data, method)
    step, slope = fit.summary().loc["sd(rw(t, ahead=2))"], fit.effects("x", scale="link").iloc[0]
    assert step["lower"] < 0.2 < step["upper"] and slope["lower"] < 0.3 < slope["upper"]

    ends = data.t.min(), data.t.max() + 2
    change = np.diff(fit.predict(pd.DataFrame({"t": ends, "x": 0, "g": 0}))).item()
    assert np.sign(fit.effects("t", between=ends)["estimate"].item()) == np.sign(change)
    with pytest.raises(bl.OptionError, match="jumps with 't', so there is no slope"):
        fit.effects("t")
    with pytest.raises(bl.DataError, match="Forecast with ahead="):
        fit.predict(data.assign(t=1000))

    if method == "sample":
        with recording(show=False):
            without = clone(fit).set_params(formula=f"{response} ~ x + (1 | g)").fit(data)
            assert fit.loo().elpd > without.loo().elpd + 20
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        bl.load(tmp_path / "fit.nc").predict_interval(data[:3]), fit.predict_interval(data[:3])
    )
