"""A regression in PyMC. With the default priors, logistic regression is

    coef = pm.MvNormal("coef", mu, chol=root)
    intercept = pm.Normal("intercept", -coef @ centre, 2.5)  # a prior at the predictors' means
    eta = intercept + X @ coef
    pm.Bernoulli("y", logit_p=eta, observed=y)

The last line comes from the family's `declare`, here in `families/bernoulli.py`. A lone slope, or
slopes with priors of the user's, are independent instead (`slopes.py`).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments import mean as mean_of
from scipy import sparse

from bayeslin.data.design import Design
from bayeslin.declare import effects
from bayeslin.declare.data import by_row, data_name, number, unnamed, weigh_rows
from bayeslin.declare.priors import variable
from bayeslin.declare.slopes import independent_slopes
from bayeslin.declare.transforms import Decorrelate, SumToZero
from bayeslin.errors import Unsupported
from bayeslin.families.abilities import DeclaresMean, SeveralScores
from bayeslin.families.censored import uncensored
from bayeslin.families.parameters import NOISE, Parameter, with_precision
from bayeslin.limits import require_memory
from bayeslin.priors import FLAT, is_hierarchical
from bayeslin.regression.predictor import Predictor
from bayeslin.regression.record import Regression
from bayeslin.terms.absorbed import ABSORBED, Absorbed
from bayeslin.terms.base import Term
from bayeslin.terms.fixed import Fixed

_INVERSE_LINKS = {"real": pt.as_tensor, "positive": pm.math.exp, "unit": pm.math.sigmoid}


def declare(model: Regression, rows: Design | None) -> pm.Model:
    rows, level = _dense(model, rows), model.constants.level
    with pm.Model(coords=model.coords) as declared:
        given = {p.name: _parameter(model, p) for p in model.constants.parameters if p is not level}
        for fixed in model.fixed:
            coef = _slopes(model, fixed, given.get(NOISE))
            if fixed.first:
                _intercept(fixed, coef)
        if level is not None:  # such as cutpoints, which take the intercept's place
            at_centre = _at_centre(model.main, declared[model.main.coef])
            given[level.name] = _parameter(model, level, shift=at_centre)
        if rows is None:
            _observe_statistics(model, declared)
            return declared

        declared.add_coord("row", length=len(rows))
        drawn = effects.declare(model.effects)
        eta, *further = (_eta(model, each, drawn, rows) for each in model.predictors)
        for parameter, own in zip(model.response.predicted, further, strict=True):
            value = _INVERSE_LINKS[parameter.support](own).copy()
            given[parameter.name] = pm.Deterministic(parameter.name, value, dims="row")
        if model.noise:
            eta, given[NOISE] = _with_expected_noise(model, model.noise, drawn, eta, rows)
        extras = {
            name: by_row(name, values) for name, values in model.response.extras(rows).items()
        }
        _observe(model, rows, eta, with_precision(given | extras))
        if model.is_firth:
            _jeffreys_prior(model.main, declared["X"], eta, rows)
    return declared


def _dense(model: Regression, rows: Design | None) -> Design | None:
    """The rows as PyMC takes them. A formula's are sparse only by our choice."""
    if rows is None and not model.sufficient:
        raise Unsupported("the likelihood has no sufficient statistics")
    if rows is None or not sparse.issparse(rows.X):
        return rows
    if not model.encoding.formula:
        raise Unsupported("the PyMC model needs dense predictors, and these are sparse")
    require_memory(3 * np.prod(rows.X.shape), "The PyMC model's columns", "Use fewer levels.")
    return replace(rows, X=rows.X.toarray())


# The priors


def _parameter(model: Regression, parameter: Parameter, shift: Any = None) -> Any:
    """One of the family's own, such as sigma."""
    name, prior = parameter.name, model.constants.priors[parameter.name]
    dims, ordered = model.dims[name], parameter.is_level
    return variable(name, prior, dims, parameter.support, shift=shift, ordered=ordered)


def _slopes(model: Regression, fixed: Fixed, sigma: Any) -> Any:
    if fixed.joint is None:
        return independent_slopes(model, fixed, sigma)
    mean, root = fixed.joint.mean, fixed.joint.root
    transform = SumToZero.over(fixed.scores, Decorrelate(mean, root))
    dims = fixed.dims[fixed.coef]
    return pm.MvNormal(fixed.coef, mu=mean, chol=root, dims=dims, default_transform=transform)


def _intercept(fixed: Fixed, coef: Any) -> Any:
    """It is eta where the columns are zero, but its prior is for eta at their centre."""
    prior, at_centre = fixed.coefficient_priors[0], _at_centre(fixed, coef)
    # A flat prior is flat at the centre too, and only shrunk slopes need the sampler told of it.
    is_level = prior == FLAT and not any(map(is_hierarchical, fixed.coefficient_priors))
    shift = None if at_centre is None or is_level or not fixed.prior_is_centred else -at_centre
    return variable(fixed.intercept, prior, fixed.scores.dims, shift=shift, scores=fixed.scores)


def _at_centre(fixed: Fixed, coef: Any) -> Any:
    """What the slopes add to eta at the columns' centre. None if that is zero."""
    if not fixed.centre.any():
        return None
    total = coef @ fixed.centre
    return total if fixed.scores.basis is None else total - total.mean()


def _jeffreys_prior(fixed: Fixed, X: Any, eta: Any, rows: Design) -> None:
    """Half the log determinant of logistic regression's Fisher information."""
    columns = (X - fixed.centre) / fixed.column_scale[fixed.first :]
    if fixed.first:
        columns = pt.concatenate([pt.ones_like(eta)[:, None], columns], axis=1)
    weights = unnamed(rows.frequencies) * pm.math.sigmoid(eta) * pm.math.sigmoid(-eta)
    root = pt.linalg.cholesky(columns.T @ (weights[:, None] * columns))
    pm.Potential("jeffreys", pt.log(pt.diag(root)).sum())


# The likelihood


def _eta(model: Regression, predictor: Predictor, drawn: Mapping[str, Any], rows: Design) -> Any:
    declared, fixed = pm.modelcontext(None), predictor.fixed
    X = by_row(f"{fixed.stem}X", fixed.columns.of(rows), fixed.dim)
    eta = pm.math.dot(X, declared[fixed.coef].T)
    if fixed.first:
        eta += declared[fixed.intercept]
    for term in (each for each in predictor.terms if not each.is_noise):
        eta += effects.part_of_eta(term, model.effects.share(term, drawn)["effects"], rows)
    if model.absorbed and model.absorbed.codes(rows):
        eta += _absorbed(model.absorbed, rows)
    if fixed is model.main and rows.offset is not None:
        eta += by_row("offset", rows.offset)
    return pm.Deterministic(f"{fixed.stem}eta", eta, dims=("row", *fixed.scores.dims))


def _with_expected_noise(
    model: Regression, term: Term, drawn: Mapping[str, Any], eta: Any, rows: Design
) -> tuple[Any, Any]:
    """Correlated noise, as each row's normal given the rows before it."""
    residual = by_row("response", rows.response.astype(float)) - eta
    mean, sd = effects.given_earlier_rows(model.effects, term, drawn, residual, rows)
    return eta + mean, sd


def _absorbed(absorbed: Absorbed, rows: Design) -> Any:
    """A flat effect for each level, but for references, whose effect is 0."""
    effects = pt.concatenate([pm.Flat(ABSORBED, dims=absorbed.dims[ABSORBED]), [0.0]])
    factors = zip(absorbed.schemas, absorbed.factors.places, absorbed.codes(rows), strict=True)
    return sum(
        effects[places][by_row(f"{data_name(schema.label)} level", codes)]
        for schema, places, codes in factors
    )


def _observe(model: Regression, rows: Design, eta: Any, given: Mapping[str, Any]) -> None:
    family, whole = model.family, uncensored(model.family)
    distribution, arguments = whole.declare(eta, given)
    if (mean := DeclaresMean.of(whole).declare_mean(eta, given)) is None:
        arguments = _with_named_mean(model, distribution, arguments)
    else:
        pm.Deterministic("mean", mean, dims="row")
    if family is not whole:
        distribution, arguments = family.declare(eta, given)
    dtype = distribution.dist(**arguments).dtype
    observed = SeveralScores.of(family).observed(rows.response).astype(dtype)
    # The shape follows eta, so that new rows need no new response.
    shape, dims = tuple(eta.shape)[: observed.ndim], ("row", "class")[: observed.ndim]
    y = distribution("y", **arguments, observed=observed, shape=shape, dims=dims)
    if rows.weights is not None:
        weigh_rows("y_weights", [y], unnamed(rows.weights))


def _with_named_mean(
    model: Regression, distribution: Any, arguments: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Name the expected response, or each class's probability, if PyMC knows it."""
    if distribution is pm.Categorical:
        pm.modelcontext(None).add_coord("class", model.specification.classes)
        proba = pm.math.softmax(arguments["logit_p"], axis=-1)
        pm.Deterministic("mean", proba, dims=("row", "class"))
        return arguments
    if "mu" in arguments and getattr(model.family, "link", "") == "identity":
        graph = arguments["mu"]  # the centre, which exists even where the mean does not
    else:
        try:
            graph = mean_of(distribution.dist(**arguments))
        except NotImplementedError:
            return arguments
    named = pm.Deterministic("mean", graph, dims=("row", "class")[: graph.ndim])
    return {name: named if value is graph else value for name, value in arguments.items()}


def _observe_statistics(model: Regression, declared: pm.Model) -> None:
    """y ~ Normal(intercept + X·coef, sigma), through a few rows with the same sums of squares.

    Any absorbed effects are integrated out.
    """
    fixed, sigma = model.main, declared[NOISE]
    root, coef = fixed.pseudo_rows(), declared[fixed.coef]  # its columns are centred
    residual = unnamed(root[:, -1]) - pm.math.dot(unnamed(root[:, fixed.first : -1]), coef)
    if fixed.first:
        residual -= unnamed(root[:, 0]) * (declared[fixed.intercept] + coef @ fixed.centre)
    pm.Potential(
        "y", -number(model.free_count) * pm.math.log(sigma) - ((residual / sigma) ** 2).sum() / 2
    )
