"""What an estimator keeps through cloning, refitting, copying and threads."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import bayeslin as bl


def labelled(rows=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    return X, np.where(X[:, 0] + rng.logistic(size=rows) > 1, "yes", "no")


@pytest.mark.parametrize("kind", [bl.LogisticRegression, bl.GaussianDiscriminant])
def test_a_threshold_survives_cloning_and_refitting(kind):
    X, y = labelled()
    plain = kind(method="map").fit(X, y)
    ruled = plain.with_decision(threshold=0.1)
    proba = cross_val_predict(plain, X, y, method="predict_proba")[:, 1]
    assert ((proba > 0.1) != (proba > 0.5)).mean() > 0.3
    np.testing.assert_array_equal(cross_val_predict(ruled, X, y) == "yes", proba > 0.1)
    for refit in (clone(clone(ruled)).fit(X[:200], y[:200]), ruled.fit(X[:200], y[:200])):
        np.testing.assert_array_equal(refit.predict(X) == "yes", refit.predict_proba(X)[:, 1] > 0.1)
    cleared = clone(ruled.with_decision()).fit(X, y)
    np.testing.assert_array_equal(cleared.predict(X), plain.predict(X))


def test_a_prevalence_survives_labels_that_scikit_learn_renumbers():
    X, y = labelled()
    plain, rule = bl.LogisticRegression(method="map"), {"prevalence": {"no": 0.99, "yes": 0.01}}
    ruled = clone(plain).fit(X, y).with_decision(**rule)
    found = cross_val_predict(ruled, X, y, method="predict_proba")
    for train, test in StratifiedKFold().split(X, y):
        by_hand = plain.fit(X[train], y[train]).with_decision(**rule)
        np.testing.assert_allclose(found[test], by_hand.predict_proba(X[test]))


@pytest.mark.parametrize("rule", [{"threshold": 0.2}, {"costs": [[0, 1], [7, 0]]}])
def test_a_rule_follows_its_classes_into_another_order(rule):
    X, y = labelled()
    frame = pd.DataFrame({"x": X[:, 0], "y": pd.Categorical(y, ["no", "yes"], ordered=True)})
    ruled = bl.OrdinalRegression("y ~ x", method="map").fit(frame).with_decision(**rule)
    turned = clone(ruled).fit(frame.assign(y=frame.y.cat.reorder_categories(["yes", "no"])))
    assert turned.levels_.tolist() == ["yes", "no"]
    np.testing.assert_array_equal(turned.predict(frame), ruled.predict(frame))


def test_a_rule_outlasts_saving_and_streaming_and_refuses_other_classes(tmp_path):
    X, y = labelled()
    ruled = bl.NaiveBayes(method="map").fit(X, y).with_decision(threshold=0.1)
    ruled.save(tmp_path / "fit.nc")
    streamed = clone(bl.load(tmp_path / "fit.nc")).partial_fit(X[:100], y[:100])
    np.testing.assert_array_equal(
        streamed.partial_fit(X[100:], y[100:]).predict(X), ruled.predict(X)
    )
    with pytest.raises(bl.OptionError, match="for the classes 'no', 'yes', and these rows have"):
        ruled.fit(X, np.arange(len(X)) % 3)


@pytest.mark.parametrize("kind", [bl.LinearRegression, bl.NaiveBayes])
def test_threads_lose_no_rows(kind):
    X, labels = labelled(4000)
    y = (labels == "yes").astype(int)
    model = kind(method="map")

    def add(rows):
        model.partial_fit(X[rows], y[rows]).predict(X[:5])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, np.split(np.arange(4000), 40)))
    whole = kind(method="map").fit(X, y).summary()
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(each.summary(), whole)
        each.partial_fit(X[:10], y[:10])


@pytest.mark.parametrize("size", [{"chains": 100_000}, {"chains": 100_000, "draws": 1}])
def test_runaway_samples_are_refused_before_any_work(size):
    with pytest.raises(bl.LimitError, match="past the limit"):
        bl.LogisticRegression(**size).fit("not", "read")
