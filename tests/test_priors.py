import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pymc.distributions.continuous import PositiveContinuous

import bayeslin as bl
from bayeslin import priors
from bayeslin.cli import main
from bayeslin.declare.priors import variable
from bayeslin.priors import interpreted, log_density_function, quick_arguments

POSITIVE = np.array([0.03, 0.4, 1.1, 2.9, 17.0])


def declared_density(prior, values):
    """PyMC's logp of the variable that a model declares for this prior."""
    with pm.Model(coords={"element": range(len(values))}):
        return interpreted([], pm.logp(variable("x", prior, ["element"]), values))()


@pytest.mark.parametrize("defaults", [False, True])
@pytest.mark.parametrize("name", priors._QUICK)
def test_each_quick_density_is_pymcs(name, defaults):
    """The table drives this, so a new entry is covered. No two arguments are alike, or 0 or 1."""
    table, _ = priors._QUICK[name]
    given = {
        argument: 1.7 + 0.9 * position
        for position, (argument, default) in enumerate(table.items())
        if default is None or not defaults
    }
    prior = bl.Prior(name, **given)
    assert quick_arguments(prior) is not None
    positive = name in ("Reciprocal", "HalfFlat") or issubclass(
        getattr(pm, name), PositiveContinuous
    )
    values = POSITIVE if positive else np.r_[POSITIVE, -POSITIVE]
    lower, upper = priors.range_of(prior)
    values = lower + (upper - lower) * POSITIVE / 20 if np.isfinite(upper) else values
    constant = log_density_function(prior)(values) - declared_density(prior, values)
    assert np.isfinite(constant).all()
    assert_allclose(constant, constant[0], atol=1e-9)


@pytest.mark.parametrize("name", priors._QUICK)
def test_quick_checks_refuse_the_arguments_that_pymc_does(name):
    table, _ = priors._QUICK[name]
    for argument in table:
        given = dict.fromkeys(table, 2.0) | {argument: -1.0}
        try:
            valid = np.isfinite(interpreted([], pm.logp(getattr(pm, name).dist(**given), 0.5))())
        except (ValueError, AssertionError):
            valid = False
        if valid:
            priors.check_scalar_prior("x", bl.Prior(name, **given))
        else:
            with pytest.raises(bl.PriorError, match=argument):
                priors.check_scalar_prior("x", bl.Prior(name, **given))


def test_priors_nest_only_so_deep():
    prior = bl.Prior("HalfNormal", sigma=1)
    with pytest.raises(bl.LimitError, match="nested"):
        for _ in range(600):
            prior = bl.Prior("HalfNormal", sigma=prior)


@pytest.mark.parametrize("depth", [40, 600, 1500])
@pytest.mark.parametrize("spec", [False, True])
def test_a_deep_toml_prior_is_refused(depth, spec, line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    line.to_csv("line.csv", index=False)
    key = "prior.x" if spec else "x"
    levels = range(depth) if depth < 1000 else [depth]
    text = "".join(f'[{key}{".sigma" * n}]\ndistribution = "Normal"\n' for n in levels)
    (tmp_path / "a.toml").write_text('formula = "y ~ x"\ndata.file = "line.csv"\n' * spec + text)
    assert main(("run a.toml" if spec else "fit line.csv y~x --prior a.toml").split()) == 2
    assert "nested" in capsys.readouterr().err


# Every way to state each of PyMC's continuous distributions for one number.
SPELLINGS = """
AsymmetricLaplace kappa=1.5 mu=0.2 b=2 | q=0.3 mu=0.2 b=2
Beta alpha=2 beta=3 | mu=0.4 sigma=0.2 | mu=0.4 nu=6
Cauchy alpha=0.2 beta=2
ExGaussian mu=0.2 sigma=2 nu=1.5
Exponential lam=2 | scale=2
Flat
Gamma alpha=2 beta=3 | mu=0.7 sigma=0.4
Gumbel mu=0.2 beta=2
HalfCauchy beta=2
HalfFlat
HalfNormal sigma=2 | tau=2
HalfStudentT nu=3 sigma=2 | nu=3 lam=2
InverseGamma alpha=2 beta=3 | mu=0.7 sigma=0.4
Kumaraswamy a=2 b=3
Laplace mu=0.2 b=2
LogNormal mu=0.2 sigma=2 | tau=2
Logistic mu=0.2 s=2
Lognormal mu=0.2 sigma=2
Moyal mu=0.2 sigma=2
Normal mu=0.2 sigma=2 | tau=2
Pareto alpha=2 m=0.1
Rice nu=0.5 sigma=2 | b=0.5 sigma=2
SkewNormal alpha=-2 mu=0.2 sigma=2 | alpha=2 tau=2
SkewStudentT a=2 b=3 mu=0.2 sigma=2 | a=2 b=3 lam=2
StudentT nu=3 mu=0.2 sigma=2 | nu=3 lam=2
Triangular lower=-1 upper=3 c=0.2
TruncatedNormal mu=0.2 sigma=5 upper=0.7 | tau=2 lower=0.1 | sigma=2 lower=0 upper=inf
Uniform lower=-1 upper=3
VonMises mu=0.2 kappa=2
Wald mu=0.7 lam=2 | mu=0.7 phi=2 alpha=0.1
Weibull alpha=2 beta=3
"""


def spellings():
    for line in SPELLINGS.strip().splitlines():
        name, _, rest = line.partition(" ")
        for spelling in rest.split("|"):
            pairs = (each.split("=") for each in spelling.split())
            yield bl.Prior(name, **{argument: float(value) for argument, value in pairs})


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    return pd.DataFrame({"x": x, "y": x / 2 + rng.normal(0, 0.5, 40)})


def test_no_distribution_is_left_out():
    with_tables, with_a_package = {"Interpolated"}, {"PolyaGamma"}
    scalar = {
        name
        for name, value in vars(pm.distributions).items()
        if getattr(pm.distributions.continuous, name, None) is value
        and isinstance(value, type)
        and pm.Continuous in value.__mro__[1:]
    }
    assert scalar - {prior.distribution for prior in spellings()} == with_tables | with_a_package
    with pytest.raises(bl.PriorError, match="tables"):
        priors.check_scalar_prior("x", bl.Prior("Interpolated", x_points=[0, 1], pdf_points=[1, 1]))


@pytest.mark.parametrize("prior", list(spellings()), ids=str)
@pytest.mark.slow
def test_each_spelling_is_accepted_and_moves_the_mode_as_pymc_says(prior, rows):
    fit = bl.LinearRegression("y ~ 0 + x", prior={"x": prior, "sigma": priors.FLAT}, method="map")
    slopes = np.linspace(0.2, 0.69, 2000)
    profile = -20 * np.log(((rows.y.to_numpy() - np.outer(slopes, rows.x)) ** 2).sum(1))
    density = pm.logp(getattr(pm, prior.distribution).dist(**prior.parameters), slopes)
    mode = slopes[np.argmax(profile + interpreted([], density)())]
    assert fit.fit(rows).summary()["estimate"]["x"] == pytest.approx(mode, abs=5e-4)


def test_any_argument_may_be_a_prior():
    for prior in spellings():
        nested = dict.fromkeys(prior.parameters, bl.Prior("HalfNormal"))
        priors.check_scalar_prior("x", bl.Prior(prior.distribution, **nested))


@pytest.mark.slow
def test_a_student_prior_with_a_learnt_scale_fits(rows):
    """A scale that is all but fixed gives the posterior of the fixed one."""
    fixed, learnt = (
        bl.LinearRegression(
            "y ~ x", prior={"x": bl.Prior("StudentT", nu=3, sigma=s)}, random_state=0
        )
        .fit(rows)
        .summary()
        .loc["x"]
        for s in (0.05, bl.Prior("Gamma", mu=0.05, sigma=0.001))
    )
    assert learnt["estimate"] == pytest.approx(fixed["estimate"], abs=0.2 * fixed["sd"])


def test_an_unknown_argument_gets_the_true_list():
    with pytest.raises(bl.PriorError, match="'mu', 'sigma', 'tau', 'lower', 'upper'"):
        priors.check_scalar_prior("x", bl.Prior("TruncatedNormal", sd=1))
