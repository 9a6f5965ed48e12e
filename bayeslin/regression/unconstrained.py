"""A regression's reported parameters as one vector that has no bounds."""

from __future__ import annotations

import numpy as np

from bayeslin.posterior import Params, count_draws
from bayeslin.regression.classical import TRANSFORMS
from bayeslin.regression.record import Regression


class Unconstrained:
    """The coefficients and the family's constants as one vector that has no bounds."""

    def __init__(self, model: Regression, like: Params) -> None:
        parameters = model.constants.parameters
        self.names = [*(name for part in model.fixed for name in part.dims), *model.constants.dims]
        self.transforms = {
            p.name: TRANSFORMS[p.support] for p in parameters if p.support in TRANSFORMS
        }
        self.shapes = [like[name].shape[1:] for name in self.names]
        self.level = model.constants.level

    def _joined(self, params: Params) -> np.ndarray:
        return np.hstack([params[name].reshape(count_draws(params), -1) for name in self.names])

    def _split(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(vectors, np.cumsum([int(np.prod(s)) for s in self.shapes])[:-1], axis=1)
        named = zip(self.names, parts, self.shapes, strict=True)
        return {name: part.reshape(len(vectors), *shape) for name, part, shape in named}

    def of(self, params: Params) -> np.ndarray:
        return self._joined(
            {**params, **{k: to(params[k]) for k, (to, _, _) in self.transforms.items()}}
        )

    def of_moves(self, moves: Params, point: Params) -> np.ndarray:
        scaled = {k: moves[k] / stretch(point[k]) for k, (_, _, stretch) in self.transforms.items()}
        return self._joined({**moves, **scaled})

    def params(self, vectors: np.ndarray) -> Params:
        params = self._split(vectors)
        if self.level is not None:
            params[self.level.name] = np.sort(params[self.level.name], axis=1)
        return params | {k: back(params[k]) for k, (_, back, _) in self.transforms.items()}
