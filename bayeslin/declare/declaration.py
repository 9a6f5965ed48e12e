"""A regression as a PyMC model, in the form that NUTS samples fast and need compile only once."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design import Design, Rows
from bayeslin.declare import declared_fixed, declaring
from bayeslin.errors import Unsupported
from bayeslin.families.abilities import LearnsFromRows, SeveralScores
from bayeslin.families.base import Given
from bayeslin.families.parameters import NOISE, with_precision
from bayeslin.limits import require_memory
from bayeslin.posterior import Params, count_draws
from bayeslin.regression.record import Regression


def declarable(model: Regression, rows: Design | None) -> Design | None:
    """The rows as PyMC takes them. A formula's are sparse only by our choice."""
    if rows is None and not model.sufficient:
        raise Unsupported("the likelihood has no sufficient statistics")
    if rows is None or not sparse.issparse(rows.X):
        return rows
    if not model.encoding.formula:
        raise Unsupported("the PyMC model needs dense predictors, and these are sparse")
    require_memory(3 * np.prod(rows.X.shape), "The PyMC model's columns", "Use fewer levels.")
    return replace(rows, X=rows.X.toarray())


def declare(model: Regression, rows: Design | None) -> Any:
    import pymc as pm

    rows = declarable(model, rows)
    coords = {**model.coords, **({} if rows is None else {"row": range(len(rows))})}
    if model.main.scores.basis is not None:
        coords["score"] = range(model.main.scores.count)
    with pm.Model(coords=coords) as declared:
        given = {
            each.name: each.declare(
                each.free_name, model.constants.priors[each.name], model.statistics
            )
            for each in model.constants.parameters
        }
        noise = given[NOISE] if NOISE in given else declaring.data("noise", typical_noise(model))
        if rows is None:
            observe_statistics(model, *declared_fixed.declare(model.main, noise)[:2], noise)
        else:
            _observe_rows(model, rows, given, noise)
    return declared


def observe_statistics(model: Regression, level: Any, coef: Any, sigma: Any) -> None:
    """y ~ Normal(intercept + X·coef, sigma), through a few rows with the same sums of squares."""
    import pymc as pm

    root, first = model.main.pseudo_rows(), model.main.first
    ones, X = (
        declaring.data("R_ones", root[:, :first].sum(1)),
        declaring.data("R_X", root[:, first:-1]),
    )
    residual = declaring.data("R_y", root[:, -1]) - ones * level - pm.math.dot(X, coef)
    count = declaring.data("count", model.count)
    pm.Potential("y", -count * pm.math.log(sigma) - ((residual / sigma) ** 2).sum() / 2)


def _observe_rows(model: Regression, rows: Design, given: dict[str, Any], noise: Any) -> None:
    import pymc as pm
    import pytensor.tensor as pt

    family, etas, shares = model.family, [], []
    replicates = rows.precisions * rows.trials
    for predictor in model.predictors:
        own = predictor.fixed
        own_noise = noise if own is model.main else pt.constant(1.0)
        level, coef, shift = declared_fixed.declare(own, own_noise)
        terms = [term.declare(rows, own_noise**-2, replicates) for term in predictor.terms]
        X = declaring.data(
            f"{own.coef}_columns", own.columns.of(rows) - own.centre, ("row", own.dim)
        )
        fixed = level + pm.math.dot(X, coef.T)
        etas.append(sum((graphs["eta"] for graphs in terms), fixed))
        shares += terms
        if own is model.main and (stand_in := model.constants.level):
            pm.Deterministic(stand_in.name, given[stand_in.name] + shift, dims=stand_in.dim)
    for name, graph in model.effects.join(shares, pt.concatenate).items():
        pm.Deterministic(name, graph, dims=model.dims[name])

    eta, *further = etas
    if rows.offset is not None:
        eta += declaring.data("offset", rows.offset, ("row",))
    pairs = zip(model.response.predicted, further, strict=True)
    given |= {parameter.name: parameter.declare_from(each) for parameter, each in pairs}
    distribution, arguments = family.declare(eta, with_extras(given, rows))
    observed, dims = observed_response(model, rows, distribution.dist(**arguments))
    y = pm.Data("y_observed", observed, dims=dims)
    weights = None if rows.weights is None else declaring.data("weights", rows.weights)
    declaring.observe(distribution, arguments, y, weights, dims=dims)
    if model.is_firth:
        declare_jeffreys(model, rows, eta)


def with_extras(given: Given, rows: Design) -> Given:
    """All that a family's `declare` is given, from its parameters."""
    extras = {name: declaring.data(name, values, ("row",)) for name, values in rows.extras.items()}
    return with_precision({**given, **extras})


def observed_response(
    model: Regression, rows: Design, like: Any
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The response as a value of the PyMC variable `like`, and its dims."""
    observed = SeveralScores.of(model.family).observed(rows.response).astype(like.dtype)
    return observed, ("row", "class")[: observed.ndim]


def typical_noise(model: Regression) -> float:
    """The stand-in for a residual sd: one row's information about eta, to the power -1/2."""
    if "class_counts" in model.statistics:
        shares = model.statistics["class_counts"] / model.count
        return float(np.mean(shares * (1 - shares)) ** -0.5)
    eta, given = np.full((1, 1), model.main.moments.mean[-1]), typical_given(model)
    typical = model.family.mean(eta, given)[0]
    return float(model.family.curvature(typical, eta, given).item() ** -0.5)


def typical_given(model: Regression) -> dict[str, np.ndarray]:
    """The family's parameters where optimisers start, and a typical value of each extra."""
    typical = LearnsFromRows.of(model.family).typical_extras
    given = {name: np.full(1, typical.get(name, 1.0)) for name in model.encoding.extras}
    for each in [*model.constants.parameters, *model.response.predicted]:
        given[each.name] = each.constrain(
            each.first_guess(model.statistics, model.noise_scale)[None]
        )
    return given


def free_draws(model: Regression, params: Params, rows: Rows) -> dict[str, np.ndarray]:
    """Draws of the declaration's free variables, from draws that may lack the terms' own."""
    own = model.constants.report(model.centred_own(params))
    free = {each.free_name: own[each.name] for each in model.constants.parameters}
    for fixed in model.fixed:
        free |= declared_fixed.free_draws(fixed, params)
    rng, count = np.random.default_rng(0), count_draws(params)
    for predictor in model.predictors:
        for term in predictor.terms:
            guess = term.prior.units * rng.lognormal(-1, 0.3, (count, len(term.prior.units)))
            share, information = {"sd": guess, **model.effects.share(term, params)}, None
            if "effects" in share and not term.scores.several:
                design, noise = rows.in_memory(), np.ones(1)
                if predictor.fixed is model.main:
                    noise = own[NOISE] if NOISE in own else noise * typical_noise(model)
                replicates = design.precisions * design.trials
                information = term.squares(design, replicates) / noise[:, None, None] ** 2
            free |= term.prior.free_draws(term.name, share, information)
    return free


def declare_jeffreys(model: Regression, rows: Design, eta: Any) -> None:
    import pymc as pm
    import pytensor.tensor as pt

    matrix = model.main.matrix(rows).dense()
    A = declaring.data("design", matrix / np.linalg.norm(matrix, axis=0))
    weight = declaring.data("counts", rows.frequencies) * pt.sigmoid(eta) * pt.sigmoid(-eta)
    root = pt.linalg.cholesky(A.T @ (weight[:, None] * A))
    pm.Potential("jeffreys", pt.log(pt.diag(root)).sum())
