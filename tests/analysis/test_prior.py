import numpy as np
import pytest
from scipy import stats

import bayeslin as bl
from tests.analysis.support import FORMULA, events, linear, normal, numbers
from tests.models import CASES, GROUP_CASES, each


def test_prior_responses_have_the_distribution_that_the_priors_imply():
    data = numbers(30).rename("row {}".format)
    prior = {
        "Intercept": normal(1, 2),
        "coef": normal(3, 4),
        "sigma": bl.Prior("HalfNormal", sigma=0.01),
    }
    model = bl.LinearRegression(FORMULA, prior=prior, random_state=0)
    tree = model.prior_predictive(data)
    assert not hasattr(model, "coef_")
    assert set(tree.children) == {"prior", "prior_predictive", "observed_data", "constant_data"}
    a, b, _ = data.loc["row 4"]
    implied = stats.norm(1 + 3 * (a + b), np.sqrt(4 + 16 * (a**2 + b**2)))
    drawn = tree.prior_predictive["y"].sel(chain=0, row="row 4")
    assert stats.kstest(drawn, implied.cdf).pvalue > 0.01
    assert tree.identical(model.prior_predictive(data))


@pytest.mark.parametrize("columns", [2, 60], ids=["weak", "adaptive"])
@pytest.mark.filterwarnings("ignore:.*With .* the default prior is 'adaptive'")
def test_the_priors_are_those_that_a_fit_gets(columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, columns)), rng.normal(size=40)
    model = bl.LinearRegression(random_state=0)
    before = model.prior_predictive(X, y).prior["coef"][0, :, 0]
    after = model.fit(X, y).extend_idata("prior").prior["coef"][0, :, 0]
    assert stats.ks_2samp(before, after).pvalue > 0.01


def test_a_weak_prior_on_a_slope_of_sigma_is_scaled_to_its_column():
    data = numbers(200).assign(b=lambda table: 10 * table.b)
    tree = bl.LinearRegression("y ~ a + b; sigma ~ b", random_state=0).prior_predictive(data)
    assert tree.prior["sigma_coef"].std() == pytest.approx(2.5 / data.b.std(), rel=0.1)


def test_counts_too_large_for_an_integer_stay_positive():
    model = bl.GeneralizedLinearModel(
        FORMULA, family="poisson", prior={"coef": normal(0, 50)}, random_state=0
    )
    assert model.prior_predictive(events(30)).prior_predictive["y"].min() == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bl.LinearRegression(FORMULA, prior="flat"), "improper"),
        (bl.LogisticRegression(FORMULA, prior="jeffreys"), "improper"),
        (bl.LinearRegression(FORMULA, prior={"a": bl.Prior("Flat")}), "prior on 'a' is improper"),
        (bl.Perceptron(FORMULA), "no likelihood"),
    ],
)
def test_what_has_no_draws_is_refused(model, message):
    with pytest.raises(bl.OptionError, match=message):
        model.prior_predictive(events(30))


def test_the_plot_needs_a_proper_prior():
    with pytest.raises(bl.OptionError, match="improper"):
        linear(numbers(30), prior="flat").plot("prior")


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@each(CASES | GROUP_CASES, without=["perceptron"])
def test_every_model_draws_from_its_prior(case):
    tree = case.make(draws=200).prior_predictive(case.data(60))
    assert tree.prior_predictive["y"].shape == (1, 200, 60)
    assert np.isfinite(tree.prior_predictive["y"]).all()
    if "cutpoints" in tree.prior:
        assert (np.diff(tree.prior["cutpoints"]) > 0).all()


@pytest.mark.slow
def test_principal_sds_follow_their_prior_although_they_have_no_forward_draws():
    """The columns are white already, so the principal sds are those of the covariance."""
    data = numbers(400).assign(g=np.arange(400) % 8)
    data[["a", "b"]] = np.linalg.qr(data[["a", "b"]]).Q * 20
    prior = {"principal sds(a + b|g)": bl.Prior("LogNormal", mu=0, sigma=0.1)}
    model = bl.LinearRegression("y ~ (0 + a + b | g)", prior=prior, random_state=0)
    drawn = model.prior_predictive(data).prior.isel(chain=0)
    # Forward draws would give any correlation. Two principal sds near 1 allow little.
    assert abs(drawn["group_correlation"]).max() < 0.6
    assert drawn["group_effects"].std() == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_softmax_draws_from_a_prior_that_is_not_normal():
    prior = {"coef": bl.Prior("Laplace", mu=0, b=1)}
    case = CASES["softmax"]
    coef = case.make("y ~ u", prior=prior).prior_predictive(case.data(60)).prior["coef"]
    # Three values that sum to zero, with a density of exp(-Σ|β|), have E Σ|β| = 2.
    assert abs(coef).sum("class").mean() == pytest.approx(2, abs=0.15)


def test_a_single_draw():
    tree = bl.LinearRegression(FORMULA, draws=1, random_state=0).prior_predictive(numbers(30))
    assert tree.prior_predictive["y"].shape == (1, 1, 30)


@pytest.mark.slow
def test_the_perceptrons_prior_favours_neither_class():
    data = events(60).assign(a=lambda table: table.a + 5)
    prior = bl.Perceptron(FORMULA, random_state=0).fit(data).extend_idata("prior").prior
    for draws in prior["intercept"], prior["coef"].sel(term="a"):
        assert (draws > 0).mean() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(500))
