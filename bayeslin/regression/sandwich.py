"""The design-based spread of a fit under sampling weights (Williams and Savitsky, 2021).

In coordinates z where the fit's own covariance is the identity, let H be the likelihood's
curvature, P the prior's and J the variance of the weighted scores. The sandwich is
(H + P)⁻¹ (J + P) (H + P)⁻¹, so the spread stays as it is wherever the prior alone sets it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from operator import add

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import LimitError, PriorError, listing
from bayeslin.parallel import spans
from bayeslin.posterior import Params, Posterior, count_draws
from bayeslin.regression.classical import TRANSFORMS
from bayeslin.regression.record import Regression

_MOST_PARAMETERS = 300
_DRAWS_PER_PARAMETER = 10
_STEP = 0.01  # in sds
_BATCH_CELLS = 2**18
_LEAST_SCATTER = 0.01  # of the scores, as a share of what the model expects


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


def _coordinates(
    space: Unconstrained, posterior: Posterior
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the draws' z and the root, such that the draws are centre + z·root."""
    with np.errstate(divide="ignore", invalid="ignore"):
        vectors = space.of(posterior.draws)
        centre = vectors.mean(axis=0)
        if posterior.deviations is None:
            return centre, *_whitened(vectors - centre)
        root = space.of_moves(posterior.deviations, posterior.draws)
    return centre, np.zeros((1, len(root))), root


def design_based(model: Regression, rows: Design, posterior: Posterior) -> Posterior:
    """The same centre and shape, with the sandwich's covariance."""
    draws, deviations = posterior.draws, posterior.deviations
    if posterior.is_point and deviations is None:
        return replace(posterior, errors=None)
    space = Unconstrained(model, draws)
    centre, noise, root = _coordinates(space, posterior)
    if not (root.size and np.isfinite(root).all()):  # an exact fit has no spread to adjust
        return posterior
    _require_few(len(root))
    # The draws' covariance is itself uncertain, by about this share of it.
    error = 0 if posterior.is_point else min(4 * np.sqrt(len(root) / posterior.size), 0.3)
    change, unseen = _sandwich_root(
        model, rows, lambda z: space.params(centre + z @ root), len(root), error
    )
    if deviations is None:
        posterior = replace(
            posterior, draws={**draws, **space.params(centre + noise @ change @ root)}
        )
        _require_support(model, rows, posterior.draws)
    else:
        moves = {name: np.tensordot(change, each, 1) for name, each in deviations.items()}
        posterior = replace(posterior, deviations=moves)
    if not len(unseen):
        return posterior
    doubt = (
        f"Too few rows inform {_most_moved(model, space, centre, root, unseen)} for the "
        "sandwich to see their scatter, so the intervals are too narrow. Merge rare levels."
    )
    return replace(posterior, convergence_warnings=(*posterior.convergence_warnings, doubt))


def scores_along_spread(
    model: Regression, posterior: Posterior
) -> tuple[np.ndarray, Callable[[Design], np.ndarray]]:
    """In coordinates where a design-based fit's covariance is the identity: its draws, and a
    function for the rows' weighted scores, (directions, rows). A point's are its `deviations`.

    There the sandwich's bread is the inverse square root of the scores' variance.
    """
    space = Unconstrained(model, posterior.draws)
    centre, noise, root = _coordinates(space, posterior)
    if not (np.isfinite(root).all() and root.any()):  # an exact fit
        return noise, lambda rows: np.zeros((len(root), len(rows)))
    moved = space.params(centre + _STEP * np.vstack([root, -root]))

    def scores(rows: Design) -> np.ndarray:
        up, down = np.split(model.log_likelihood(moved, rows), 2)
        return (up - down) / (2 * _STEP) * rows.frequencies

    return noise, scores


def _require_support(model: Regression, rows: Design, draws: Params) -> None:
    if isinstance(model.prior, str) or model.hierarchical:
        return
    if not np.isfinite(model.log_prior(draws, rows)).all():
        raise PriorError(
            "Under sampling weights the draws are stretched to the sandwich's spread, which "
            "carries some past the bounds of their prior. Use a prior without bounds."
        )


def _require_few(parameters: int) -> None:
    if parameters > _MOST_PARAMETERS:
        raise LimitError(
            f"Sampling weights allow {_MOST_PARAMETERS} parameters, and this model has "
            f"{parameters:,}. Use fewer terms or levels."
        )


def _whitened(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Uncorrelated standard noise and a root, whose product is `centred`."""
    count, size = centred.shape
    if count < _DRAWS_PER_PARAMETER * size:
        # More draws are no remedy past the limit. The rank leaves out what constraints fix.
        rank = np.linalg.matrix_rank(np.nan_to_num(centred / centred.std(axis=0)), rtol=1e-9)
        _require_few(size if rank >= count - 1 else int(rank))
        raise LimitError(
            f"Sampling weights need {_DRAWS_PER_PARAMETER} draws for each of the {size:,} "
            f"parameters, and there are {count:,}. Raise draws=."
        )
    sd = centred.std(axis=0)
    noise, singular, directions = np.linalg.svd(centred / np.where(sd, sd, 1), full_matrices=False)
    kept = singular > 1e-9 * singular[0]  # a softmax's classes sum to zero
    root = singular[kept, None] * directions[kept] * sd
    return noise[:, kept] * np.sqrt(count), root / np.sqrt(count)


def _sandwich_root(
    model: Regression, rows: Design, at: Callable[[np.ndarray], Params], size: int, error: float
) -> tuple[np.ndarray, np.ndarray]:
    """The sandwich's symmetric root in z, and the directions in which the scores do not scatter."""
    axes, (first, second) = _STEP * np.eye(size), np.triu_indices(size, 1)
    moves = np.vstack([axes, axes[first] + axes[second]])
    along_axes = at(np.vstack([axes, -axes]))
    batches = [
        at(np.vstack([moves[span], -moves[span]]))
        for span in spans(len(moves), _BATCH_CELLS // min(len(rows), 8192))
    ]
    middle = at(np.zeros((1, size)))

    def sums(block: Design) -> np.ndarray:
        weights, here = block.frequencies, model.log_likelihood(middle, block)
        falls = [(here - model.log_likelihood(each, block)) @ weights for each in batches]
        bends = np.concatenate([each.reshape(2, -1).sum(axis=0) for each in falls]) / _STEP**2
        curvature = np.diag(bends[:size])
        crossed = (bends[size:] - bends[first] - bends[second]) / 2
        curvature[first, second] = curvature[second, first] = crossed
        scores = np.subtract(*np.split(model.log_likelihood(along_axes, block), 2)) / (2 * _STEP)
        weighted = scores * weights
        return np.vstack([curvature, weighted @ weighted.T, weighted @ scores.T, weighted.sum(1)])

    curvature, squares, scatter, total = np.split(rows.reduce(sums, add), size * np.arange(1, 4))
    variance = (squares - total.T @ total / len(rows)) * len(rows) / (len(rows) - 1)
    values, vectors = np.linalg.eigh(curvature)
    # What the likelihood leaves of the identity is the prior's, unless it may be mere error.
    rest = np.where(1 - values > error, 1 - values, 0)
    prior, inverse = vectors * rest @ vectors.T, vectors / (values + rest) @ vectors.T
    values, vectors = np.linalg.eigh(inverse @ (variance + prior) @ inverse)
    shares, directions = np.linalg.eigh(scatter + prior)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T, directions.T[shares < _LEAST_SCATTER]


def _most_moved(
    model: Regression, space: Unconstrained, centre: np.ndarray, root: np.ndarray, z: np.ndarray
) -> str:
    """The coefficients whose variance lies largely along these directions."""
    here = model.main.tabulate(space.params(centre[None]))
    some, whole = (
        ((model.main.tabulate(space.params(centre + each)) - here) ** 2).sum(axis=0)
        for each in (z @ root, root)
    )
    shares = some / whole
    return listing(np.array(model.main.labels)[shares >= shares.max() / 2])
