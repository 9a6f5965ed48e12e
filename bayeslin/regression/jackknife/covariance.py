"""The jackknife's covariance of a fit, and how few units it rests on.

With L the likelihood's curvature, P the prior's and H their sum, it is the scatter of the units'
steps plus H⁻¹ P H⁻¹. So the spread stays as it is wherever the prior alone sets it.
"""

from __future__ import annotations

from dataclasses import dataclass
from operator import add

import numpy as np

from bayeslin.data.design import Rows, within_strata
from bayeslin.data.errors_option import Errors
from bayeslin.errors import LimitError
from bayeslin.limits import require_memory
from bayeslin.posterior import Params, Posterior
from bayeslin.regression.absorbed.profile import profiled
from bayeslin.regression.jackknife.scores import positive_root
from bayeslin.regression.jackknife.steps import Stepper, Steps, whitening
from bayeslin.regression.jackknife.units import Scorer, ways_of
from bayeslin.regression.least_squares import least_squares_of
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import CentredRows, RowTarget
from bayeslin.regression.standardised import Standardised
from bayeslin.satterthwaite import Satterthwaite

_DRAWS_PER_PARAMETER = 10
_LOOSE_SD = 1.0  # of a constant's log or the like, past which no quadratic describes it
_LEAST_ROW_DOF = 3  # one far row has widened the sd already, and t would multiply that by up to 6
_STEP = 1e-5


@dataclass(frozen=True)
class Jackknife:
    """θ is `centre` + z·`root`. The model has z standard normal, and the jackknife z·`change`."""

    vector: Standardised
    centre: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray
    change: np.ndarray  # symmetric
    satterthwaite: Satterthwaite  # in the coordinates of `deviations`
    carriers: np.ndarray  # for each coefficient, how many equal units its information is worth
    count: float  # of the units; of two ways of clustering, the larger

    def deviations(self) -> Params:
        """As `Posterior` holds them."""
        vector = self.vector
        steps = np.where(np.arange(vector.size) < vector.split, 1, _STEP)
        up, down = (vector.constrain(self.centre + np.diag(sign * steps)) for sign in (1, -1))
        moves = self.change @ self.root / (2 * steps)
        return {name: np.tensordot(moves, up[name] - down[name], 1) for name in up}


def jackknife(model: Regression, rows: Rows, posterior: Posterior, errors: Errors) -> Jackknife:
    # θ needs a prior that has derivatives, but the rows' scores do not depend on which.
    plain = model.with_prior("flat") if model.why_no_derivatives else model
    vector = Standardised(plain, jacobian=not posterior.is_point)
    require_memory(
        20 * vector.size**2, f"The jackknife of {vector.size:,} parameters", "Use fewer columns."
    )
    thetas, rows = vector.unconstrain(posterior.draws), within_strata(rows)
    if model.absorbed:
        rows = profiled(model, rows.in_memory())
    theta, split = thetas.mean(axis=0), vector.split
    curvature = _curvature(vector, theta, rows)
    is_known = plain is model and all(each.has_normal_prior for each in model.fixed)
    if is_known or posterior.is_point:
        with np.errstate(invalid="ignore"):  # a prior has no curvature at the end of its range
            precision = vector.expand_prior(theta).precision
        assert precision is not None
        root = positive_root(np.where(np.isfinite(precision), precision, 0))
        prior = root.T @ root
    else:
        prior = _prior_from_draws(thetas, curvature)

    # A constant that is all but unbounded keeps the model's spread.
    with np.errstate(divide="ignore"):
        variances = 1 / abs(np.diag(curvature + prior)) if posterior.is_point else thetas.var(0)
    loose = split + np.flatnonzero(variances[split:] > _LOOSE_SD**2)
    for matrix in curvature, prior:
        matrix[loose] = matrix[:, loose] = 0
    prior[loose, loose] = 1 / variances[loose].clip(None, 1e20)
    root, inverse_root = whitening(curvature + prior)
    seen = root.copy()
    seen[:, loose] = 0

    scorer = Scorer(vector, theta, rows)
    information = _with_strong_prior(scorer.information(), prior[:split, :split], model)
    stepper = Stepper(information, seen, theta[:split], _lone_slopes(vector))
    ways = [scorer.of_clusters(stepper, keys, errors) for keys in ways_of(errors, rows)]
    ways = ways or [scorer.of_rows(stepper)]
    values, vectors = np.linalg.eigh(_combined(ways) + root @ prior @ root.T)
    kept = values > 1e-12 * values.max()
    sds, vectors, ways = np.sqrt(values[kept]), vectors[:, kept], ways[:2]
    parts = np.vstack([each.largest for each in ways]) @ (vectors / sds @ vectors.T)
    count = max(each.count for each in ways)
    return Jackknife(
        vector,
        theta,
        root,
        inverse_root,
        vectors * sds @ vectors.T,
        Satterthwaite(
            parts=parts, most=max(count - 1, 1), least=1 if errors.by else _LEAST_ROW_DOF
        ),
        np.min([each.carriers for each in ways], axis=0),
        count,
    )


def _curvature(vector: Standardised, theta: np.ndarray, rows: Rows) -> np.ndarray:
    """The likelihood's. With normal noise and absorbed effects, the moments hold it already."""
    if (model := vector.model).absorbed and model.sufficient:
        target = least_squares_of(model).target(rows, jacobian=vector.jacobian)
        assert isinstance(target, RowTarget)
        found = target.expand_likelihood(theta).precision
    else:
        found = rows.reduce(lambda block: CentredRows(vector, block).expand(theta).precision, add)
    assert found is not None
    return found


def _combined(ways: list[Steps]) -> np.ndarray:
    """Each of two ways adds what it has beyond their crossing, so neither can take any away."""
    total = ways[-1].covariance
    for way in ways[:-1]:
        beyond = positive_root(way.covariance - ways[-1].covariance)
        total = total + beyond.T @ beyond
    values, vectors = np.linalg.eigh(np.sum([each.unseen for each in ways], axis=0))
    return total + vectors * values.clip(0, 1) @ vectors.T


def _prior_from_draws(thetas: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """The precision of the draws that the likelihood does not account for."""
    count, size = thetas.shape
    if count < _DRAWS_PER_PARAMETER * size:
        raise LimitError(
            f"Under this prior the jackknife needs {_DRAWS_PER_PARAMETER} draws for each of the "
            f"{size:,} parameters, and there are {count:,}. Raise draws=, or use prior='weak'."
        )
    to_z, root = whitening(np.atleast_2d(np.cov(thetas, rowvar=False)))
    values, vectors = np.linalg.eigh(root.T @ curvature @ root)
    # The draws' covariance is itself uncertain, by about this share of it.
    error = min(4 * np.sqrt(size / count), 0.3)
    return to_z.T @ (vectors * np.where(1 - values > error, 1 - values, 0) @ vectors.T) @ to_z


def _with_strong_prior(information: np.ndarray, prior: np.ndarray, model: Regression) -> np.ndarray:
    """A vague prior is left out, or it would hide that only one unit informs some direction."""
    if model.hierarchical or not prior.any():
        return information + prior
    root, inverse = whitening(information + prior)
    shares, vectors = np.linalg.eigh(root @ prior @ root.T)
    strong = inverse @ vectors[:, shares > 0.5]
    return information + strong * shares[shares > 0.5] @ strong.T


def _lone_slopes(vector: Standardised) -> np.ndarray:
    main, lone = vector.parts[0], np.zeros(vector.split, dtype=bool)
    own = np.zeros(main.fixed.width, dtype=bool)
    for columns in vector.model.encoding.terms.values():
        own[main.fixed.first + np.array(columns, dtype=int)] = len(columns) == 1
    lone[main.span] = main.tiled(own)
    return lone
