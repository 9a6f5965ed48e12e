"""The algorithms that fit a model. Pass one as `engine=` to set its tuning options."""

from bayeslin.engines.exact import ClosedForm, Exact
from bayeslin.engines.laplace import Laplace
from bayeslin.engines.newton import Newton
from bayeslin.engines.sample.gibbs import Gibbs
from bayeslin.engines.sample.hmc import HMC
from bayeslin.engines.sample.metropolis import Metropolis
from bayeslin.engines.sample.mixed.engine import Latent
from bayeslin.engines.sample.nuts import NUTS
from bayeslin.engines.sample.subsampling import Subsampling
from bayeslin.engines.textbook.gradient import SGD, GradientDescent

__all__ = [
    "HMC",
    "NUTS",
    "SGD",
    "ClosedForm",
    "Exact",
    "Gibbs",
    "GradientDescent",
    "Laplace",
    "Latent",
    "Metropolis",
    "Newton",
    "Subsampling",
]
