"""Models with many parameters are saved, and give their uncertainty, without all their draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.datasets import load_digits

import bayeslin as bl
from bayeslin.errors import BayeslinWarning
from bayeslin.generative import cells
from tests.generative.support import COUNTS, build, mixed, with_holes


def test_a_saved_digits_discriminant_is_small(tmp_path):
    X, y = load_digits(return_X_y=True)
    with pytest.warns(BayeslinWarning, match="overconfident.*far from normal"):
        fit = bl.GaussianDiscriminant(random_state=0).fit(X, y)
    fit.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").stat().st_size < 2e6
    assert_allclose(bl.load(tmp_path / "fit.nc").predict_proba(X[:9]), fit.predict_proba(X[:9]))


def test_draws_made_on_demand_have_diagnostics_and_can_be_pooled():
    X, y = np.random.default_rng(0).normal(size=(60, 300)), np.arange(60) % 2
    fits = [bl.NaiveBayes(draws=100, random_state=0).fit(X + shift, y) for shift in (0, 1)]
    assert (fits[0].summary()["r_hat"] < 1.1).all()
    assert_allclose(bl.pool(fits).means_, fits[0].means_ + 0.5, atol=0.05)


@pytest.mark.parametrize("seen", [0, 1])
@pytest.mark.slow
def test_cumulants_are_those_of_the_draws(seen):
    model, rows = build("naive")
    new = with_holes(rows[:4], [(1, 0), (2, 2), (2, 4), (3, 6), (3, 9)])
    draws = model.exact_draws(60_000, np.random.default_rng(0))
    for part in model.features:
        X = cells.columns_of(new.X, part.positions)
        scores = part.log_density(draws, X)
        weights = special.softmax(seen * scores, axis=0)
        mean = (weights * scores).sum(axis=0)
        found = part.cumulants(X, seen).swapaxes(1, 2)
        found[0] -= found[0, :, :1] - mean[:, :1]  # the term that the classes share
        centred = scores - mean
        for order, terms in enumerate([scores, centred**2, centred**3]):
            expected = (weights * terms).sum(axis=0)
            error = np.sqrt((weights**2 * (terms - expected) ** 2).sum(axis=0))
            error += error[:, :1] * (order == 0)
            assert (np.abs(found[order] - expected) <= 5 * error + 1e-12).all()


def test_the_uncertainty_is_that_of_the_draws(monkeypatch):
    X, y = mixed()
    fit = bl.NaiveBayes(distribution=COUNTS, draws=10_000, random_state=0).fit(X, y)
    fit = fit.with_decision(prevalence=[0.5, 0.3, 0.2])
    methods = fit.predict_uncertainty, fit.predict_interval
    expected = [np.asarray(method(X[:8]), float) for method in methods]
    monkeypatch.setattr("bayeslin.generative.model._LARGEST_QUICK_DRAW", 0)
    for method, exact in zip(methods, expected, strict=True):
        found = np.asarray(method(X[:8]), float)
        assert_allclose(found, exact, atol=0.015)
        assert (found != exact).any()


def test_a_long_document_of_rare_words_needs_no_draws_of_the_vocabulary():
    rng = np.random.default_rng(0)
    X, y = (
        sparse.random_array((400, 5_000), density=1e-2, rng=rng).tocsr().ceil(),
        np.arange(400) % 2,
    )
    with pytest.warns(BayeslinWarning, match="overconfident.*larger a"):
        fit = bl.NaiveBayes(distribution="multinomial", random_state=0).fit(X[3:], y[3:])
    found = np.asarray(fit.predict_uncertainty(X[:3]))
    assert "params" not in vars(fit._fit)
    assert_allclose(np.asarray(fit.predict_uncertainty(X[1:2]))[0], found[1])

    # The exact posterior given the document: one class or the other has counted its words.
    words, proba = X[:1].indices, fit.predict_proba(X[:1])[0]
    a = np.array([1 + X[3:][y[3:] == k].sum(axis=0) for k in (0, 1)])
    lumped = np.c_[a[:, words], a.sum(axis=1) - a[:, words].sum(axis=1)]
    owner = rng.choice(2, 20_000, p=proba)[:, None] == np.arange(2)
    gammas = rng.standard_gamma(lumped + owner[..., None] * np.r_[np.ones(len(words)), 0])
    scores = np.log(gammas[..., :-1] / gammas.sum(axis=-1, keepdims=True)).sum(axis=-1)
    scores += np.log(rng.standard_gamma(1 + np.bincount(y[3:]) + owner))
    ours = fit._fit.model.score_draws(
        fit._fit.model.encoding.encode(X[:1]).design, proba[None], 20_000, 0
    )
    assert stats.ks_2samp(np.diff(ours[:, 0])[:, 0], np.diff(scores)[:, 0]).pvalue > 0.001
