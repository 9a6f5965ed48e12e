"""Saying so when a default prior, and not the data, sets part of a coefficient's precision."""

from __future__ import annotations

import numpy as np

from bayeslin.data.moments import dependent_columns
from bayeslin.errors import listing, warn
from bayeslin.likelihoods.conditional.regression import Regression
from bayeslin.likelihoods.conditional.terms.fixed import Fixed
from bayeslin.posterior import Posterior

_REAL_SHARE = 0.2  # the interval is then a tenth narrower than the data alone would make it


def warn_of_prior_share(model: Regression, posterior: Posterior) -> None:
    shares = _shares(model, posterior)
    if held := sorted((k for k in shares if shares[k] > _REAL_SHARE), key=lambda k: -shares[k]):
        warn(
            f"The data say little about {listing(held)}: the default prior supplies "
            f"{'up to ' * (len(held) > 1)}{min(shares[held[0]], 1):.0%} of the precision, so the "
            "estimate and its interval depend on it. Too few rows or events, or separated classes, "
            "are the usual causes. Simplify the model, or state what you know in prior=.",
        )


def _shares(model: Regression, posterior: Posterior) -> dict[str, float]:
    """Of slopes under the weak prior, in the predictors where some share is real."""
    spread = posterior.deviations if posterior.is_point else posterior.draws
    shares: dict[str, float] = {}
    for fixed in model.fixed:
        if not (fixed.weak.applies.any() and spread and fixed.coef in spread):
            continue
        moves = spread[fixed.coef][..., fixed.weak.applies]
        if not posterior.is_point:
            moves = (moves - moves.mean(axis=0)) / np.sqrt(len(moves))
        names = np.array(fixed.names[fixed.first :])[fixed.weak.applies]
        by_class = _share_of_each(fixed, moves).reshape(-1, len(names))
        own = dict(zip(names.tolist(), by_class.max(axis=0).tolist(), strict=True))
        if max(own.values()) > _REAL_SHARE:
            tied = _dependent(fixed)
            shares |= {name: share for name, share in own.items() if name not in tied}
    return shares


def _dependent(fixed: Fixed) -> set[str]:
    """The slopes of linearly dependent columns, which have a warning of their own."""
    if fixed.is_wide:
        return set()
    level = int(fixed.weak.rule.has_level)
    tied = dependent_columns(fixed.moments.uncentred_root()[:, 1 - level : -1]) - level
    return {fixed.names[fixed.first + at] for at in tied if at >= 0}


def _share_of_each(fixed: Fixed, moves: np.ndarray) -> np.ndarray:
    """`moves` are a root of the posterior's covariance V, and the prior's precision is P.

    Of V = V(P + H)V, the part VPV is the prior's and VHV the data's.
    """
    plain = moves if not fixed.joint else moves @ fixed.joint.unmixing.T
    standard = (plain / fixed.weak.sds[fixed.weak.applies]).reshape(len(moves), -1)
    if standard.shape[1] > len(moves):  # too few draws to tell the covariances
        return (standard**2).sum(axis=0)
    moves = moves.reshape(len(moves), -1)
    with np.errstate(invalid="ignore"):
        return ((moves.T @ standard) ** 2).sum(axis=1) / (moves**2).sum(axis=0)
