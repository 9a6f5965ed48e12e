"""Reading a PyMC declaration without compiling it, and without the library's own engines."""

import numpy as np
import pytensor
from pymc.initial_point import make_initial_point_expression

from bayeslin.priors import interpreter


def function(inputs, outputs):
    return pytensor.function(inputs, outputs, mode=interpreter(), on_unused_input="ignore")


class Declaration:
    def __init__(self, model, names):
        self.model, self.names = model, [name for name in names if name in model.named_vars]
        reported = model.replace_rvs_by_values([model[name] for name in self.names])
        densities = [model.logp(jacobian=False), model.logp(jacobian=True)]
        self._evaluate = function(model.value_vars, [*densities, *reported])

    def at(self, point):
        """The log density without and with Jacobians, and the reported parameters as one draw."""
        plain, with_jacobian, *values = self._evaluate(*point)
        return plain, with_jacobian, {n: v[None] for n, v in zip(self.names, values, strict=True)}

    def points(self, draws, count):
        """Unconstrained values, from draws of every free variable or else around PyMC's start."""
        model = self.model
        if draws:
            forward = function(model.free_RVs, [self._unconstrained(v) for v in model.free_RVs])
            return [forward(*(draws[v.name][at] for v in model.free_RVs)) for at in range(count)]
        expressions = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        starts, rng = function([], expressions)(), np.random.default_rng(0)
        return [[np.asarray(rng.normal(start, 0.1)) for start in starts] for _ in range(count)]

    def _unconstrained(self, variable):
        transform = self.model.rvs_to_transforms[variable]
        return transform.forward(variable, *variable.owner.inputs) if transform else variable.copy()
