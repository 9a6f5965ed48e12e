"""The sweep must tell a wrong posterior from a right one."""

from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from sweep.__main__ import passes, tally
from sweep.answers import KINDS, answer
from sweep.judge import Verdict, judge
from sweep.models import Model, listed

CARS = Model("normal", "sum", "datasets/cars", "dist", "speed")
BIRTHS = partial(Model, shape="product", table="MASS/birthwt", fixed="C(smoke) * lwt")


def test_the_list_has_every_kind():
    models = listed()
    assert len(set(models)) >= 1500
    assert {model.kind for model in models} == set(KINDS)


@pytest.mark.parametrize(
    "model",
    [
        BIRTHS("normal", response="bwt"),
        BIRTHS("probit", response="low"),
        BIRTHS("negative-binomial", response="ftv"),
        BIRTHS("gamma", response="bwt"),
        BIRTHS("ordinal", response="race"),
        BIRTHS("weibull", response="bwt", event="low == 0"),
        Model("normal-groups", "", "lme4/sleepstudy", "Reaction", "Days", "", "Days", "Subject"),
    ],
    ids=lambda model: model.kind,
)
def test_answers_are_on_the_formulas_own_columns(model):
    rows = model.rows()
    peer = answer(model, rows, model.design(rows))
    ours = KINDS[model.kind].estimator(model.formula, method="map").fit(rows).summary()
    assert_allclose(peer, ours.loc[peer.index, peer.columns], rtol=0.03)


@pytest.mark.parametrize(
    ("prior", "outcome"),
    [
        ("flat", "sound"),
        ({"speed": bl.Prior("Normal", mu=0, sigma=1)}, "off"),  # moves the mean
        ({"speed": bl.Prior("Normal", mu=3.9, sigma=0.2)}, "off"),  # narrows it in place
        ({"no such column": bl.Prior("Normal", mu=0, sigma=1)}, "failed"),
    ],
)
def test_a_bad_default_is_caught(monkeypatch, prior, outcome):
    kind = replace(KINDS["normal"], estimator=partial(bl.LinearRegression, prior=prior))
    monkeypatch.setitem(KINDS, "normal", kind)
    assert judge(CARS).outcome == outcome


def test_separation_has_no_answer():
    verdict = judge(Model("logistic", "sum", "MASS/birthwt", "low", "bwt"))
    assert (verdict.outcome, verdict.reason) == ("no answer", "separation")


@pytest.mark.parametrize(
    ("outcome", "count", "rows_each", "warning", "expected"),
    [
        ("off", 1, 10, "BayeslinWarning: the prior", True),
        ("off", 2, 10, "BayeslinWarning: the prior", False),
        ("off", 1, 10, "DataWarning: rows were dropped", False),
        ("off", 2, 9, "", True),
        ("failed", 2, 9, "", False),
    ],
)
def test_the_criterion(outcome, count, rows_each, warning, expected):
    sound = Verdict("normal", "sum", "table", "y ~ x", rows_each=10)
    other = replace(sound, outcome=outcome, rows_each=rows_each, warnings=[warning])
    assert passes(tally(pd.DataFrame([sound] * 199 + [other] * count))) is expected
