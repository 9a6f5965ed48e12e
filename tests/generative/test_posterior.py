"""The closed forms agree with one another, with SciPy and with simulation."""

import pickle
from functools import reduce

import numpy as np
import pytest
from scipy import linalg, sparse, stats
from scipy.special import logsumexp

from bayeslin.data.design import Design
from bayeslin.data.moments import merge_statistics
from bayeslin.errors import DataError
from bayeslin.generative import joint_normal
from bayeslin.posterior import take_draws
from bayeslin.priors import Prior
from tests.generative.support import COUNTS, KINDS, blobs, build, mixed, with_holes

MODELS = ["shared", "class", "naive"]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("prior", ["weak", "flat"])
def test_the_predictive_is_the_average_over_draws(kind, prior, rng):
    model, rows = build(kind, prior)
    new = with_holes(rows[:5], [(1, 0), (2, 1), (2, -1), (3, 2), (3, -3)])
    densities = np.exp(model.log_scores(model.exact_draws(20_000, rng), new))
    error = densities.std(axis=0) / np.sqrt(len(densities))
    exact = np.exp(model.predictive_log_scores(new))
    # Far out in a class's tail, no feasible number of draws finds the average.
    near = exact > 1e-4 * exact.max(axis=1, keepdims=True)
    assert (np.abs(densities.mean(axis=0) - exact) < 4.5 * error)[near].all()


@pytest.mark.parametrize("kind", MODELS)
def test_marginals_and_the_mean_match_the_draws(kind, rng, monkeypatch):
    monkeypatch.setattr(joint_normal, "_MOST_LISTED_ENTRIES", 0)
    model, _ = build(kind)
    table = model.tabulate(model.exact_draws(40_000, rng))
    exact = model.marginals(0.9)
    assert len(exact) == len(set(model.labels))
    found = np.c_[table.mean(axis=0), table.std(axis=0), np.quantile(table, [0.05, 0.95], 0).T]
    assert (np.abs(found - exact) < 0.08 * exact[:, 1:2]).all()
    np.testing.assert_allclose(model.tabulate(model.posterior_mean())[0], exact[:, 0])


@pytest.mark.parametrize("kind", KINDS)
def test_any_split_gives_the_same_posterior(kind):
    X, y = KINDS[kind][1]()
    X["x0"] += 1e8
    X["late"] = (y == 2) * np.random.default_rng(0).integers(2, size=len(y))
    X["binary_at_first"] = np.where(y == 2, X["x1"], np.arange(len(y)) % 2)
    order = np.argsort(y)
    model, rows = build(kind, data=(X.iloc[order], y[order]))
    blocks = [rows[a:b] for a, b in [(0, 0), (0, 1), (1, 30), (30, 30), (30, 90)]]
    merged = model.specification.build(
        reduce(merge_statistics, map(model.specification.summarise, blocks))
    )
    whole, split = (each.tabulate(each.closed_form(rows).values) for each in (model, merged))
    np.testing.assert_allclose(split, whole, rtol=1e-8)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("prior", ["weak", "flat"])
def test_columns_far_from_zero_keep_their_digits(kind, prior):
    X, y = KINDS[kind][1]()
    X["x1"] = X["x1"] + 1e8 - 1e8
    near, rows = build(kind, prior, (X, y))
    far, shifted = build(kind, prior, (X.assign(x1=X["x1"] + 1e8), y))
    np.testing.assert_allclose(
        far.predictive_log_scores(shifted), near.predictive_log_scores(rows), rtol=1e-8
    )


@pytest.mark.parametrize("kind", MODELS)
def test_a_missing_column_is_a_column_left_out(kind):
    X, y = KINDS[kind][1]()
    gone = ["x1", "b1", "tree", "n2", "events"] if kind == "naive" else ["x1"]
    options = {"distribution": {k: v for k, v in COUNTS.items() if k not in gone}}
    options = options if kind == "naive" else {}
    holes = [(slice(None), X.columns.get_loc(name)) for name in gone]

    def fixed(columns):
        """The weak prior learns its strength from all the columns, so it would differ."""
        spread = {"covariance": Prior("InverseWishart", nu=columns + 2, psi=2)}
        if kind == "naive":
            spread = {"sigma": Prior("InverseChi", nu=3, psi=2)}
        return {"means": Prior("ConjugateNormal", mu=1, kappa=1), **spread}

    for prior, score in [
        (fixed, lambda model, rows: model.predictive_log_scores(rows)),
        (
            lambda _: "flat",
            lambda model, rows: model.log_scores(model.closed_form(rows).values, rows),
        ),
    ]:
        full, rows = build(kind, prior(3), (X, y))
        refit, kept = build(kind, prior(2), (X.drop(columns=gone), y), **options)
        np.testing.assert_allclose(score(full, with_holes(rows, holes)), score(refit, kept))


@pytest.mark.parametrize("kind", MODELS)
def test_a_row_with_no_values_gets_the_class_prior(kind, rng):
    model, rows = build(kind)
    empty = with_holes(rows[:1], [(0, slice(None))])
    draws = model.exact_draws(3, rng)
    np.testing.assert_allclose(np.exp(model.log_scores(draws, empty))[:, 0], draws["class_prior"])
    assert logsumexp(model.predictive_log_scores(empty)) == pytest.approx(0, abs=1e-12)
    assert model.log_scores(draws, rows[:0]).shape == (3, 0, 3)
    assert model.predictive_log_scores(rows[:0]).shape == (0, 3)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("gap", [1, 1e7])
def test_densities_are_scipys_however_far_apart_the_classes(kind, gap):
    X, y = blobs()
    X["x1"] += gap * y
    model, rows = build(
        kind, "flat", (X, y), **({"distribution": "auto"} if kind == "naive" else {})
    )
    point = model.closed_form(rows).values
    if kind == "naive":
        covariances = [np.diag(sigma**2) for sigma in point["sigma"][0]]
    else:
        covariances = np.broadcast_to(point["covariance"][0], (3, 3, 3))
    expected = [
        np.log(point["class_prior"][0, k])
        + stats.multivariate_normal(point["means"][0, k], covariances[k]).logpdf(x)
        for x, k in zip(rows.X, y, strict=True)
    ]
    np.testing.assert_allclose(model.log_likelihood(point, rows)[0], expected, atol=1e-6)


def test_the_multinomial_predictive_is_scipys():
    X, y = mixed()
    model, rows = build("naive", data=(X[["n1", "n2", "n3"]], y), distribution="multinomial")
    counts = rows.X.astype(int)
    for k in range(3):
        law = stats.dirichlet_multinomial(counts[y == k].sum(axis=0) + 1, counts.sum(axis=1))
        expected = law.logpmf(counts) + np.log(((y == k).sum() + 1) / (len(y) + 3))
        np.testing.assert_allclose(model.predictive_log_scores(rows)[:, k], expected)


@pytest.mark.parametrize(
    "distribution", ["auto", "gaussian", "bernoulli", "multinomial", "poisson"]
)
@pytest.mark.parametrize("classes", [2, 6])
def test_sparse_rows_give_what_dense_ones_do(distribution, classes, rng):
    X = rng.poisson(0.6, (120, 7)).astype(float)
    X[:, 0], X[:, 1] = 0, X[:, 1] > 0
    if distribution == "bernoulli":
        X = np.minimum(X, 1)
    elif distribution in ("auto", "gaussian"):
        X[:, 2], X[:, 3] = 1e8 + rng.normal(size=120), 0.1
    y, weights = rng.integers(classes, size=120), rng.uniform(0.5, 2, 120)
    results = []
    for form in (np.asarray, sparse.csr_array):
        model, _ = build("naive", "weak", (form(X), y), weights, distribution=distribution)
        new = Design(form(with_holes(Design(X[:9]), [(0, 1), (1, 2), (1, 4)]).X))
        point = model.closed_form(new).values
        results.append(
            (model.tabulate(point), model.log_scores(point, new), model.predictive_log_scores(new))
        )
    for from_dense, from_sparse in zip(*results, strict=True):
        np.testing.assert_allclose(from_sparse, from_dense, rtol=1e-7)


def test_a_wide_vocabulary_needs_neither_draws_nor_dense_rows(rng):
    shape = (50_000, 100_000)  # 40 GB if dense
    X = sparse.random_array(shape, density=2e-5, format="csr", rng=rng).ceil()
    for distribution in ("multinomial", "bernoulli", "gaussian", "poisson"):
        model, rows = build("naive", data=(X, np.arange(shape[0]) % 2), distribution=distribution)
        assert model.draws_on_demand
        assert np.isfinite(model.predictive_log_scores(rows)).all()
    assert not build("naive")[0].draws_on_demand


@pytest.mark.parametrize("kind", MODELS)
def test_generated_rows_give_back_the_model(kind, rng):
    model, rows = build(kind, "flat")
    point = model.closed_form(rows).values
    new = Design(*model.generate(take_draws(point, np.zeros(30_000, int)), rng))
    again = model.specification.build(model.specification.summarise(new)).closed_form(new)
    gaps = model.tabulate(again.values) - model.tabulate(point)
    assert (np.abs(gaps) < 4 * model.tabulate(again.errors)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_standard_errors_are_the_spread_of_repeated_estimates(kind, rng):
    model, rows = build(kind, "flat", KINDS[kind][1](rows=1500))
    point = model.closed_form(rows)
    many = take_draws(point.values, np.zeros(len(rows), int))
    estimates = []
    for _ in range(300):
        new = Design(*model.generate(many, rng))
        estimates.append(
            model.tabulate(
                model.specification.build(model.specification.summarise(new))
                .closed_form(new)
                .values
            )
        )
    np.testing.assert_allclose(np.std(estimates, axis=0), model.tabulate(point.errors), rtol=0.17)


def test_fisher_directions_solve_each_draws_eigenproblem(rng):
    model, rows = build("fisher", data=blobs(400, 4))
    draws = model.complete(model.exact_draws(200, rng), rows, rng)
    for shares, means, within, found in zip(*map(draws.get, model.dims), strict=True):
        between = np.cov(means.T, aweights=shares, ddof=0)
        expected = linalg.eigh(between, within)[1][:, :-3:-1]
        np.testing.assert_allclose(np.abs(found), np.abs(expected), rtol=1e-6)
    projected = model.attributes(model.posterior_mean())["means_"] @ draws["directions"]
    centred = projected - projected.mean(axis=1, keepdims=True)
    assert ((centred * centred[0]).sum(axis=1) > 0).all()


def test_tiny_concentrations_give_finite_draws(rng):
    X, y = mixed()
    X.loc[y == 0, list(COUNTS)] = 0
    model, _ = build("naive", {"probabilities": Prior("Dirichlet", a=1e-3)}, (X, y))
    shares = model.exact_draws(3000, rng)["count_probabilities"]
    np.testing.assert_allclose(shares.sum(axis=-1), 1)
    np.testing.assert_allclose(shares[:, 0].mean(axis=0), 1 / 3, atol=0.035)


def test_scores_follow_the_draws_and_pickles_leave_them_out(rng):
    model, rows = build("class")
    first, second = model.exact_draws(2000, rng), model.exact_draws(2000, rng)
    size = len(pickle.dumps(model))
    before = model.log_scores(first, rows[:2])
    assert len(pickle.dumps(model)) == size
    assert not np.allclose(model.log_scores(second, rows[:2]), before)


def test_a_flat_prior_refuses_a_class_that_has_no_rows_yet():
    model, rows = build("class")
    statistics = model.specification.summarise(rows[rows.y != 1])
    waiting = model.specification.build(statistics)
    waiting.check("sample")
    assert np.isfinite(waiting.predictive_log_scores(rows)).all()
    with pytest.raises(DataError, match="Class '1' has no rows"):
        waiting.with_prior("flat").check("map")
