"""A regression as a PyMC user would write it: the same posterior as `declaration`'s.

Its free variables are those of `idata_`, so PyMC can predict from our draws.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin.data.design import Design
from bayeslin.declare import declaration, declared_fixed, declaring
from bayeslin.families.abilities import DeclaresMean
from bayeslin.families.censored import uncensored
from bayeslin.families.parameters import NOISE
from bayeslin.model import Presented
from bayeslin.posterior import Params
from bayeslin.regression.record import Regression
from bayeslin.terms.base import Term

_WHITENED = "_whitened"  # ends the names of the sds and correlations that have the priors


def present(model: Regression, rows: Design | None) -> Any:
    import pymc as pm

    rows = declaration.declarable(model, rows)
    constants, level = model.constants, model.constants.level
    with pm.Model(coords=model.coords) as presented, declaring.as_written():
        given = {
            each.name: each.declare(each.name, constants.priors[each.name], model.statistics)
            for each in constants.parameters
            if each is not level
        }
        noise = given[NOISE] if NOISE in given else declaration.typical_noise(model)
        fixed = [
            declared_fixed.present(each, noise if each is model.main else 1.0)
            for each in model.fixed
        ]
        intercept, coef, shift = fixed[0]
        if level is not None:
            prior = constants.priors[level.name]
            given[level.name] = level.declare(level.name, prior, model.statistics, shift=shift)
        if rows is None:
            declaration.observe_statistics(model, intercept + shift, coef, noise)
            return presented

        etas, effects = [], _effects(model)
        for predictor, (intercept, coef, _) in zip(model.predictors, fixed, strict=True):
            own, stem = predictor.fixed, predictor.fixed.stem
            X = declaring.data(f"{stem}X", own.columns.of(rows), ("row", own.dim))
            terms = (
                _term(term, model.effects.share(term, effects), rows) for term in predictor.terms
            )
            eta = sum(terms, intercept + pm.math.dot(X, coef.T))
            if own is model.main and rows.offset is not None:
                eta += declaring.data("offset", rows.offset, ("row",))
            etas.append(pm.Deterministic(f"{stem}eta", eta, dims=("row", *own.scores.dims)))
        for parameter, eta in zip(model.response.predicted, etas[1:], strict=True):
            value = parameter.declare_from(eta)
            given[parameter.name] = pm.Deterministic(parameter.name, value, dims="row")
        _observe(model, rows, etas[0], given)
        if model.is_firth:
            declaration.declare_jeffreys(model, rows, etas[0])
    return presented


def _name(term: Term) -> str:
    return declaring.legal_name(term.prefix + term.title)


def _effects(model: Regression) -> dict[str, Any]:
    """Each stem's variables, such as `group_sd` and `group_effects`. Returns the effects."""
    import pymc as pm
    import pytensor.tensor as pt

    from bayeslin.declare import presenting
    from bayeslin.declare.noncentring import normal_runs

    found = {}
    for stem in dict.fromkeys(term.stem for term in model.effects.terms):
        terms, name = [t for t in model.effects.terms if t.stem == stem], f"{stem}_effects"
        sds, priors = f"{stem}_sd", [prior for term in terms for prior in term.prior.sd_priors]
        end = _WHITENED * any(term.prior.basis is not None for term in terms)
        scales = {sds: presenting.vector(sds + end, model.dims[sds], priors, positive=True)}
        if correlated := (label := f"{stem}_correlation") in model.dims:
            scales[label] = _correlations(model, label, terms, label + end)
        roots, reported = [], []
        for term in terms:
            own = model.effects.share(term, scales)
            own["sd"] = pt.specify_shape(own["sd"], len(term.prior.units))
            reported.append(term.prior.declare_reported(term.name, own))
            root = term.prior.present_root(own)
            roots.append(root if root.ndim == 2 else pt.broadcast_to(root, (term.size,)))
        for role in ("sd", "correlation") if end else ():
            joined = pt.concatenate([each[role] for each in reported if role in each])
            pm.Deterministic(f"{stem}_{role}", joined, dims=model.dims[f"{stem}_{role}"])
        if correlated:
            roots = [root if root.ndim == 2 else pt.diag(root) for root in roots]
            runs = [(term.levels, term.size) for term in terms]
            found[name] = normal_runs(name, runs, roots, model.dims[name])
        else:
            sd = pt.concatenate([pt.tile(r, t.levels) for t, r in zip(terms, roots, strict=True)])
            found[name] = declaring.scaled_normal(name, sd, None, model.dims[name])
    return found


def _correlations(model: Regression, name: str, terms: Sequence[Term], called: str) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    from bayeslin.declare.noncentring import Arctanh

    priors = {t: t.prior for t in terms if t.prior.pair_names}

    def logp(value: Any) -> Any:
        shares = ((model.effects.share(t, {name: value}), prior) for t, prior in priors.items())
        return sum(prior.correlation_logp(own["correlation"]) for own, prior in shares)

    return pm.CustomDist(
        called,
        dist=lambda _: pt.concatenate([prior.correlation_variable() for prior in priors.values()]),
        logp=logp,
        support_point=lambda variable, _: pt.zeros_like(variable),
        ndim_supp=1,
        class_name="LKJCorr",
        default_transform=Arctanh(),
        dims=model.dims[name],
    )


def _term(term: Term, own: Mapping[str, Any], rows: Design) -> Any:
    """Its part of eta."""
    import pymc as pm

    block, name, effects = term.block(rows), _name(term), own["effects"]
    pm.modelcontext(None).add_coord(f"{name} effect", term.schema.effects)
    if term.schema.effects != ("Intercept",):
        columns = declaring.data(f"{name} columns", block.values, ("row", f"{name} effect"))
    else:
        columns = np.ones(1)
    if block.codes is None:
        return pm.math.dot(columns, effects.T)
    by_level = effects.reshape((*tuple(effects.shape)[:-1], term.levels, term.size))
    codes = pm.Data(f"{name} index", block.codes, dims="row")
    return (by_level[..., codes, :] * columns).sum(axis=-1).T


def _observe(model: Regression, rows: Design, eta: Any, own: dict[str, Any]) -> None:
    import pymc as pm

    given, inner = declaration.with_extras(own, rows), uncensored(model.family)
    distribution, arguments = inner.declare(eta, given)
    if (mean := DeclaresMean.of(inner).declare_mean(eta, given)) is None:
        arguments = _with_named_mean(model, distribution, arguments)
    else:
        pm.Deterministic("mean", mean, dims="row")
    if model.family is not inner:
        distribution, arguments = model.family.declare(eta, given)
    observed, dims = declaration.observed_response(model, rows, distribution.dist(**arguments))
    # The shape follows eta, so that new rows need no new response.
    shape = tuple(eta.shape)[: observed.ndim]
    y = distribution("y", **arguments, observed=observed, shape=shape, dims=dims)
    if rows.weights is not None:  # `y` has counted each row once
        pm.Potential("y_weights", ((rows.weights - 1) * pm.logp(y, observed).T).sum())


def _with_named_mean(
    model: Regression, distribution: Any, arguments: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Name the expected response, or each class's probability, if PyMC knows it."""
    import pymc as pm
    from pymc.distributions.moments import mean

    if distribution is pm.Categorical:
        pm.modelcontext(None).add_coord("class", model.specification.classes)
        proba = pm.math.softmax(arguments["logit_p"], axis=-1)
        pm.Deterministic("mean", proba, dims=("row", "class"))
        return arguments
    if "mu" in arguments and getattr(model.family, "link", "") == "identity":
        graph = arguments["mu"]  # the centre, which exists even where the mean does not
    else:
        try:
            graph = mean(distribution.dist(**arguments))
        except NotImplementedError:
            return arguments
    named = pm.Deterministic("mean", graph, dims=("row", "class")[: graph.ndim])
    return {name: named if value is graph else value for name, value in arguments.items()}


def presented_draws(model: Regression, params: Params) -> dict[str, Presented]:
    """Of the free variables that are not reported as they are."""
    found = (declared_fixed.presented_draws(fixed, params, model.coords) for fixed in model.fixed)
    draws = {name: draws for each in found for name, draws in each.items()}
    effects = model.effects
    if stems := {term.stem for term in effects.terms if term.prior.basis is not None}:
        shares = [term.prior.declared_scales(effects.share(term, params)) for term in effects.terms]
        declared = effects.join(shares, np.concatenate)
        for name in (f"{stem}_{role}" for stem in stems for role in ("sd", "correlation")):
            axes = {dim: model.coords[dim] for dim in model.dims[name]}
            draws[name + _WHITENED] = Presented(axes, declared[name])
    return draws
