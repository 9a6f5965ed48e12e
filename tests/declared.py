"""Reading a PyMC declaration without compiling it, and without the library's own engines."""

import numpy as np
import pytensor
from pymc.initial_point import make_initial_point_expression
from pytensor.compile.mode import Mode


def function(inputs, outputs):
    return pytensor.function(inputs, outputs, mode=Mode("py", None), on_unused_input="ignore")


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

    def points(self, free_draws, count):
        """Unconstrained values, from draws of the free variables or else around PyMC's start."""
        model, rng = self.model, np.random.default_rng(0)
        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        by_variable = []
        for variable, start in zip(model.free_RVs, function([], starts)(), strict=True):
            if variable.name not in free_draws:
                by_variable.append(start + 0.1 * rng.standard_normal((count, *start.shape)))
                continue
            draws, transform = free_draws[variable.name][:count], model.rvs_to_transforms[variable]
            if transform is not None:
                tensor = pytensor.tensor.as_tensor(draws)
                draws = function([], transform.forward(tensor, *variable.owner.inputs))()
            by_variable.append(draws)
        return [[np.asarray(v) for v in point] for point in zip(*by_variable, strict=True)]
