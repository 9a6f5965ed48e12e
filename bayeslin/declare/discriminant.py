"""The Gaussian and Fisher discriminants in PyMC. With one shared covariance, the model is

class_prior = pm.Dirichlet("class_prior", a)
covariance = InverseWishart("covariance", nu, psi)
means = pm.MvNormal("means", mu, cov=covariance / kappa)
y = pm.Categorical("y", class_prior, observed=classes)
pm.MvNormal("x", mu=means[y], cov=covariance, observed=X)
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform

from bayeslin.data.design import Design
from bayeslin.declare.data import number
from bayeslin.declare.distributions import FlatCovariance, InverseWishart, LKJCovariance
from bayeslin.declare.generative import among, class_means, class_prior, normal_columns, observe
from bayeslin.declare.pieces import Piece, joined
from bayeslin.generative.covariance_priors import LKJPrior, WishartPrior
from bayeslin.generative.gaussian import GaussianClasses
from bayeslin.generative.joint_normal import JointNormal
from bayeslin.priors import one_if_equal


def declare(model: GaussianClasses, rows: Design | None, placeholder: bool) -> pm.Model:
    part = model.normal
    with pm.Model(coords=model.coords) as declared:
        class_prior(model, summarised=rows is None)
        covariance = joined("covariance", part.dims["covariance"], _covariance_prior(part))

        def conjugate_prior(mu: np.ndarray, columns: np.ndarray) -> Piece:
            kappa = number(one_if_equal(part.kappa[..., None]))
            cov = among(covariance, columns, part, axes=2) / kappa
            return Piece(pm.MvNormal, {"mu": mu, "cov": cov}, np.s_[:, columns])

        means = among(class_means(part, conjugate_prior), part.active, part)
        covariance = among(covariance, part.active, part, axes=2)

        def given_class(y: Any, x: Any) -> dict[str, Any]:
            return {"mu": means[y], "cov": covariance if part.shared else covariance[y]}

        stack = (covariance[None] if part.shared else covariance) / np.outer(part.scale, part.scale)
        standard = (
            pm.Deterministic("means_standard", (means - part.centre) / part.scale),
            pm.Deterministic("covariance_standard", stack),
        )
        if rows is None and part.width:
            _observe_statistics(part, *standard)
        if rows is not None or placeholder:
            observe(model, normal_columns(part, pm.MvNormal, given_class), rows)
    return declared


def _covariance_prior(part: JointNormal) -> list[Piece]:
    """In the columns' own units."""
    if not part.width:
        return []
    prior, block = part.prior, np.ix_(part.active, part.active)
    transform = CholeskyCovTransform(part.width)

    def piece(distribution: Any, group: Any = ..., **arguments: Any) -> Piece:
        return Piece(distribution, arguments, (group, *block), transform)

    def matrices(roots: np.ndarray) -> np.ndarray:
        scaled = roots * part.scale
        return (scaled.mT @ scaled)[0 if part.shared else ...]

    if isinstance(prior, WishartPrior):
        return [piece(pm.Wishart, nu=int(prior.dof), V=matrices(prior.factor.mT))]
    if isinstance(prior, LKJPrior):
        groups = [...] if part.shared else range(part.groups)
        return [piece(LKJCovariance(prior.sd, part.width), k, eta=prior.eta) for k in groups]
    if not prior.proper:
        return [piece(FlatCovariance, start=np.diag(part.scale**2))]
    return [piece(InverseWishart, nu=one_if_equal(prior.nu), psi=matrices(prior.root))]


def _observe_statistics(part: JointNormal, means: Any, covariance: Any) -> None:
    """The likelihood of each class's average and scatter, in standard units."""
    factors = pt.linalg.cholesky(covariance)
    gaps = np.sqrt(part.counts)[:, None] * (part.averages - means)
    root = pt.concatenate([part.scatter_root, gaps.reshape((*part.members.shape, part.width))], 1)
    white = pt.linalg.solve_triangular(factors, root.mT, lower=True)
    pivots = pt.log(pt.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)
    pm.Potential("x_likelihood", -(part.group_counts * pivots).sum() - (white**2).sum() / 2)
