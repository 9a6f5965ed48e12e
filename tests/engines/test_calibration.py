"""Simulation-based calibration: truths and data are drawn from the PyMC declaration's prior.

The families and engines get at least 500 replications, which catch a sampler that is shifted by 0.3
sd or narrowed by a quarter.
"""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytest

import bayeslin as bl
from bayeslin.declare.model import declare
from bayeslin.errors import recording
from bayeslin.families import FAMILIES
from bayeslin.priors import interpreter
from tests.calibration import assert_uniform_ranks
from tests.models import CASES, FAMILY_CASES, FEATURE_CASES

P = bl.Prior
FORMULA = "y ~ u + I(u > 0.5)"
KEPT = 39
OWN = {
    "sigma": P("Gamma", alpha=4, beta=4),
    "dispersion": P("Gamma", alpha=6, beta=12),
    "zero": P("Beta", alpha=4, beta=8),
    "one": P("Beta", alpha=4, beta=8),
    "nu": P("Gamma", alpha=10, beta=1),
    "baseline": P("Gamma", alpha=6, beta=6),
    "cutpoints": P("Normal", mu=0, sigma=1.5),
}


def fixed_priors(case, formula, slope):
    model = case.make(formula, draws=100).fit(case.data())._fit.model
    parameters = model.dims
    priors = {"coef": slope} | {name: prior for name, prior in OWN.items() if name in parameters}
    of_parameters = tuple(f"{name}: " for name in OWN)  # as in "sigma: u"
    priors |= {label: slope for label in model.labels if label.startswith(of_parameters)}
    if "intercept" in parameters:
        priors["Intercept"] = P("Normal", mu=0, sigma=0.5)
    if "group_sd" in parameters:
        priors["sd"] = OWN["sigma"]
    return priors | {label: OWN["sigma"] for label in model.labels if label.startswith("sd(s(")}


def ranked(model, params):
    """The summary's rows, and the coefficients of any curve."""
    table = model.tabulate(params)
    return np.hstack([table, params["s_effects"]]) if "s_effects" in params else table


def calibration_ranks(case, engine, replications, rows=80, formula=FORMULA, slope=None):
    priors = fixed_priors(case, formula, slope or P("Normal", mu=0, sigma=0.5))
    data = case.data(rows).assign(u=lambda table: table["u"].clip(-1.5, 1.5))
    template = case.make(formula, prior=priors).fit(data)
    model, declared = template._fit.model, declare(template._fit.model, template._fit.rows)
    variables = [declared[name] for name in (*model.dims, "y")]
    *truths, responses = pm.draw(variables, replications, random_seed=1, mode=interpreter())
    truths, ranks = ranked(model, dict(zip(model.dims, truths, strict=True))), []
    for seed, (truth, y) in enumerate(zip(truths, responses, strict=True)):
        if template._fit.is_classifier:
            # Which data are skipped depends on the data alone, so the rest stay calibrated.
            if len(np.unique(y)) < len(template.classes_):
                continue
            y = template.classes_[y]
        elif model.family.invalid(y, template._fit.rows.extras)[0].any():
            continue  # a proportion may round to exactly 1
        recorded = case.record(data.assign(y=y))
        if recorded["y"].nunique() < 2:
            continue  # every row is censored at one limit
        with recording(show=False):
            fit = case.make(formula, prior=priors, engine=engine, random_state=seed)
            fit = fit.fit(recorded)._fit
        draws = ranked(model, fit.params)[50::100][:KEPT]
        ranks.append((draws < truth).sum(axis=0))
    assert len(ranks) > 0.5 * replications
    return np.array(ranks)


@dataclass(frozen=True)
class Biased(bl.engines.Exact):
    shift: float = 1e-12
    width: float = 1.0

    def run(self, problem):
        posterior = super().run(problem)
        coef = posterior.draws["coef"]
        moved = coef.mean(0) + self.width * (coef - coef.mean(0)) + self.shift * coef.std(0)
        return replace(posterior, draws={**posterior.draws, "coef": moved})


@pytest.mark.parametrize(("name", "engine"), [("linear", "exact"), ("logistic", "metropolis")])
def test_small(name, engine):
    assert_uniform_ranks(calibration_ranks(CASES[name], engine, 100), KEPT)


@pytest.mark.parametrize(
    ("engine", "replications"),
    [
        (Biased(shift=0.7), 100),
        pytest.param(Biased(shift=0.3), 500, marks=pytest.mark.calibration),
        pytest.param(Biased(width=0.75), 500, marks=pytest.mark.calibration),
    ],
)
def test_a_biased_sampler_fails(engine, replications):
    ranks = calibration_ranks(CASES["linear"], engine, replications)
    with pytest.raises(AssertionError, match=r"parameter [12]"):
        assert_uniform_ranks(ranks, KEPT)


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("name", "engine", "options"),
    [
        ("linear", "exact", {"rows": 12}),
        ("logistic", "metropolis", {}),
        ("logistic", "metropolis", {"slope": P("StudentT", nu=7, mu=0, sigma=0.5)}),
        ("logistic", bl.engines.Metropolis(thin=3, adapt=True), {"rows": 15}),
        ("logistic", bl.engines.HMC(adapt=False), {"rows": 30}),
        ("logistic", bl.engines.HMC(), {"rows": 30, "slope": P("Laplace", mu=0, b=1)}),
        ("logistic", "auto", {"slope": P("HalfNormal", sigma=0.5)}),
        ("logistic", "subsampling", {"rows": 2500, "formula": "y ~ u"}),
        ("softmax", "metropolis", {}),
        ("softmax", bl.engines.HMC(), {"rows": 40}),
        ("mixed", "auto", {"formula": "y ~ u + (1 | site)"}),
    ],
    ids=str,
)
def test_engines(name, engine, options):
    ranks = calibration_ranks(CASES[name], engine, 520, **options)
    assert len(ranks) >= 500
    assert_uniform_ranks(ranks, KEPT)


@pytest.fixture
def fixed_knots(monkeypatch):
    """The truths must mean the same in every replication, so knots cannot follow the data."""
    monkeypatch.setattr(FAMILIES["spline-hazard"]["log"], "suited_to", lambda family, *rows: family)


@pytest.mark.calibration
@pytest.mark.parametrize("name", FEATURE_CASES)
def test_features(name, fixed_knots):
    case = FEATURE_CASES[name]
    formula = case.formula.replace(" + v + tree", " + I(u > 0.5)")
    assert_uniform_ranks(calibration_ranks(case, "auto", 500, formula=formula), KEPT)


@pytest.mark.calibration
@pytest.mark.parametrize("term", ["s(u, v, k=9)", "v + s(u, period=3, k=5)"])
def test_surfaces_and_cycles(term):
    case = replace(CASES["smooth"], record=lambda table: table.assign(v=np.sin(table.index)))
    assert_uniform_ranks(calibration_ranks(case, "auto", 300, formula=f"y ~ {term}"), KEPT)


@pytest.mark.calibration
@pytest.mark.parametrize("name", FAMILY_CASES)
def test_families(name, fixed_knots):
    ranks = calibration_ranks(FAMILY_CASES[name], "auto", 700 if "ordinal" in name else 520)
    assert len(ranks) >= 500
    assert_uniform_ranks(ranks, KEPT)
