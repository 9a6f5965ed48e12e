"""Naive Bayes in PyMC: given the class, each column has a distribution of its own.

Each function declares one kind's parameters, and returns how its columns are observed. If the rows
are `summarised`, it adds the likelihood of their statistics.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslin.data.design import Design
from bayeslin.declare.data import number
from bayeslin.declare.distributions import FractionalCounts, InverseChi
from bayeslin.declare.generative import (
    Observation,
    among,
    class_means,
    class_prior,
    dirichlet,
    normal_columns,
    observe,
    shares,
)
from bayeslin.declare.pieces import Piece, joined
from bayeslin.declare.priors import piece_of
from bayeslin.generative.bernoulli import BernoulliColumns
from bayeslin.generative.categorical import Categorical
from bayeslin.generative.independent_normal import IndependentNormal
from bayeslin.generative.multinomial import Multinomial
from bayeslin.generative.naive_bayes import NaiveBayesModel
from bayeslin.generative.poisson import PoissonColumns
from bayeslin.priors import one_if_equal


def declare(model: NaiveBayesModel, rows: Design | None, placeholder: bool) -> pm.Model:
    with pm.Model(coords=model.coords) as declared:
        class_prior(model, summarised=rows is None)
        observations = [
            each for part in model.features for each in _KINDS[type(part)](part, rows is None)
        ]
        if rows is not None or placeholder:
            observe(model, observations, rows)
    return declared


def _normal(part: IndependentNormal, summarised: bool) -> list[Observation]:
    where = np.s_[:, part.active]
    if part.inverse_chi:
        given = {"nu": one_if_equal(part.nu), "psi": part.psi * part.scale**2}
        prior = Piece(InverseChi, given, where)
    else:
        prior = piece_of("sigma", [part.prior], where, "positive")
    whole = joined("sigma", part.dims["sigma"], [prior])

    def conjugate_prior(mu: np.ndarray, columns: np.ndarray) -> Piece:
        kappa = one_if_equal(np.broadcast_to(part.kappa, part.mu.shape)[:, part.plain])
        sd = among(whole, columns, part) / number(np.sqrt(kappa))
        return Piece(pm.Normal, {"mu": mu, "sigma": sd}, np.s_[:, columns])

    means = among(class_means(part, conjugate_prior), part.active, part)
    sigma = among(whole, part.active, part)
    if summarised and len(part.active):
        counts, sd = part.counts[:, None], sigma / part.scale
        squares = part.scatter + counts * (part.averages - (means - part.centre) / part.scale) ** 2
        pm.Potential("x_likelihood", -(counts * pm.math.log(sd) + squares / (2 * sd**2)).sum())
    return normal_columns(part, pm.Normal, lambda y, x: {"mu": means[y], "sigma": sigma[y]})


def _bernoulli(part: BernoulliColumns, summarised: bool) -> list[Observation]:
    beta, alpha = (one_if_equal(part.a[:, start::2][:, part.beta_columns]) for start in (0, 1))
    conjugate = Piece(pm.Beta, {"alpha": alpha, "beta": beta}, np.s_[:, part.beta_columns])
    p = joined(part.name, part.dims[part.name], [conjugate, *_other_priors(part, "real")])
    if summarised:
        zeros, ones = part.counts[:, ::2], part.counts[:, 1::2]
        pm.Potential(f"{part.name}_likelihood", (zeros * pt.log1p(-p) + ones * pt.log(p)).sum())
    dims = ("binary_feature",)
    return [Observation("x_binary", part.positions, dims, pm.Bernoulli, lambda y, x: {"p": p[y]})]


def _categorical(part: Categorical, summarised: bool) -> list[Observation]:
    pieces = [
        piece
        for column, ((_, prior), run) in enumerate(zip(part.keyed, part.runs, strict=True))
        for piece in dirichlet(f"{part.name}_{column}", prior, part.a, run)
    ]
    p = shares(part, pieces, summarised)

    def given_class(run: slice, y: Any, x: Any) -> dict[str, Any]:
        return {"p": p[:, run][y]}

    return [
        Observation(
            f"x_level_{j}", part.positions[j], (), pm.Categorical, partial(given_class, run)
        )
        for j, run in enumerate(part.runs)
        if part.sizes[j] > 1
    ]


def _multinomial(part: Multinomial, summarised: bool) -> list[Observation]:
    p = shares(part, dirichlet(part.name, part.prior, part.a), summarised)

    def given_class(y: Any, x: Any) -> dict[str, Any]:
        return {"n": x.sum(axis=-1), "p": p[y]}

    distribution = FractionalCounts if len(part.fractional) else pm.Multinomial
    return [Observation("x_count", part.positions, ("count_feature",), distribution, given_class)]


def _poisson(part: PoissonColumns, summarised: bool) -> list[Observation]:
    given = {"alpha": one_if_equal(part.alpha[:, part.gamma]), "beta": part.beta[:, part.gamma]}
    conjugate = Piece(pm.Gamma, given, np.s_[:, part.gamma])
    rates = joined(part.name, part.dims[part.name], [conjugate, *_other_priors(part, "positive")])
    if summarised:
        total = (part.sums * pm.math.log(rates) - part.rows * rates).sum()
        pm.Potential(f"{part.name}_likelihood", total)
    dims = ("rate_feature",)
    return [
        Observation("x_poisson", part.positions, dims, pm.Poisson, lambda y, x: {"mu": rates[y]})
    ]


def _other_priors(part: BernoulliColumns | PoissonColumns, support: str) -> Sequence[Piece]:
    """Those of the columns whose prior is not the conjugate one."""
    return [
        piece_of(f"{part.name}_{position}", [prior], np.s_[:, columns], support)
        for position, (prior, columns) in enumerate(part.others)
    ]


_KINDS: dict[type, Callable[[Any, bool], list[Observation]]] = {
    IndependentNormal: _normal,
    BernoulliColumns: _bernoulli,
    Categorical: _categorical,
    Multinomial: _multinomial,
    PoissonColumns: _poisson,
}
