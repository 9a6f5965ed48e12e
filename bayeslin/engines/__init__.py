"""The algorithms that fit a model. Pass one as `engine=` to set its tuning options."""

from bayeslin.engines.exact import ClosedForm, Exact
from bayeslin.engines.gibbs import Gibbs
from bayeslin.engines.gradient import SGD, GradientDescent
from bayeslin.engines.hmc import HMC
from bayeslin.engines.laplace import Laplace
from bayeslin.engines.latent.engine import Latent
from bayeslin.engines.metropolis import Metropolis
from bayeslin.engines.newton import Newton
from bayeslin.engines.nuts import NUTS
from bayeslin.engines.subsampling import Subsampling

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
