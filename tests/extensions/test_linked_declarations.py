"""A term's links give it a PyMC declaration, with no PyMC in its own file."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import bayeslin as bl
from bayeslin.engines.declared import DeclaredTarget, FlatModel
from bayeslin.engines.targets import mixed_model_of
from bayeslin.errors import recording
from bayeslin.linalg.links import Links
from bayeslin.mixed.joint import Joint
from bayeslin.priors import interpreter
from bayeslin.terms.base import Term
from bayeslin.terms.priors.penalty import Penalty
from tests.declared import Declaration
from tests.extensions.random_walk import Times
from tests.extensions.test_random_walk import fitted, series, walk_covariance


class FadingTimes(Times):
    name = "fading"


class SdAndCorrelation(Penalty):
    @property
    def pair_names(self):
        return self.sd_names

    @property
    def priors(self):
        return super().priors | {self.pair_labels[0]: bl.Prior("Beta", alpha=2, beta=2)}

    def constrain(self, free):
        return super().constrain(free) | {"correlation": expit(free[:, 1:])}

    def unconstrain(self, scales):
        return np.hstack([super().unconstrain(scales), logit(scales["correlation"])])

    def log_density(self, free, *, jacobian):
        both_ends = -2 * np.logaddexp(free[:, 1] / 2, -free[:, 1] / 2)
        return super().log_density(free, jacobian=jacobian) + (1 + jacobian) * both_ends


class Fading(Term):
    """Links that depend on a scale: an autoregression, at uneven gaps."""

    kind = "fading"

    def make_prior(self, moments, unit, book):
        return SdAndCorrelation(self.schema.label, 1, unit, self.prefix, book, self.sd_width)

    def links(self, scales):
        own = np.arange(self.levels)
        kept = scales["correlation"] ** np.r_[1, np.diff(self.schema.levels)] * (own > 0)
        return Links((1 - kept**2) ** 0.5, [own - 1], [kept])


@pytest.mark.parametrize(
    "model",
    [
        bl.LinearRegression("y ~ x + rw(t, by=side)"),
        bl.GeneralizedLinearModel("count ~ x + rw(t, ahead=2) + (1 | g)", family="poisson"),
        bl.LogisticRegression("third ~ x + fading(t)"),
    ],
    ids=["normal", "poisson", "softmax"],
)
def test_the_samplers_density_is_the_declarations(model):
    data = series(20, each=3).assign(side=lambda d: np.where(d.g < 3, "a", "b"))
    data["third"] = data.y.rank() % 3
    with recording(show=False):
        fit = model.set_params(method="map", prior="weak").fit(data)
    ours = mixed_model_of(fit._fit.model, fit._fit.rows, jacobian=True)
    joint, rng = Joint(ours), np.random.default_rng(0)
    vectors = rng.normal(0, 0.3, (5, joint.arrangement.size))
    hyper = rng.normal(ours.start[ours.fixed_count :], 0.5, (5, len(ours.start) - ours.fixed_count))
    density = joint.log_density(vectors, hyper, joint.normals(hyper))
    # PyMC samples each effect in units of its sd.
    for block, sd in zip(ours.terms, ours.roots(hyper[:, ours.own_count :]), strict=True):
        density += block.count * np.log(sd.ravel())

    declaration = Declaration(fit.to_pymc(), [])
    points = declaration.points(joint.constrain(vectors, hyper), 5)
    assert np.ptp([declaration.at(point)[1] for point in points] - density) < 1e-6


def test_the_density_that_nuts_samples_keeps_the_links():
    with recording(show=False):
        fit = bl.LinearRegression("y ~ rw(t)", method="map", prior="weak").fit(series(8, each=3))
    flat = FlatModel(fit.to_pymc(), ["rw_effects"], fit._fit.point)
    z = np.zeros((4, len(flat.centre)))
    z[:, -8:] = np.random.default_rng(0).normal(size=(4, 8))
    sampled, plain = (DeclaredTarget(flat, jacobian=j).log_density(z) for j in (True, False))
    assert np.ptp(plain) > 1 and np.ptp(sampled - plain) < 1e-9  # the scales alone set the Jacobian


@pytest.mark.slow
def test_pymc_draws_a_walk_from_the_prior():
    data = series(8, each=3)
    with recording(show=False):
        declared = bl.LinearRegression("y ~ rw(t)", method="map", prior="weak").fit(data).to_pymc()
    wanted = [declared["rw_effects"], declared["rw_sd"]]
    effects, sd = pm.draw(wanted, 300, random_seed=0, mode=interpreter())
    root = np.linalg.cholesky(walk_covariance(np.unique(data.t)))
    # Four standard errors of a variance.
    assert_allclose(np.cov(np.linalg.solve(root, (effects / sd).T)), np.eye(8), atol=0.33)


@pytest.mark.calibration
def test_nuts_finds_the_same_posterior():
    data = series(30, each=2)
    ours, nuts = (fitted("count", data, "sample", engine=e).summary() for e in ("auto", "nuts"))
    errors = ours["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / nuts["ess_bulk"])
    assert (abs(ours["estimate"] - nuts["estimate"]) < 4 * errors).all()
