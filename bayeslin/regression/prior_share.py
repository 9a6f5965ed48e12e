"""Saying so when a default prior, and not the data, sets part of a coefficient's precision."""

from __future__ import annotations

import numpy as np

from bayeslin.data.moments import dependent_columns
from bayeslin.errors import listing, warn
from bayeslin.posterior import Params, Posterior
from bayeslin.regression.record import Regression
from bayeslin.terms.fixed import Fixed

_REAL_SHARE = 0.2  # the interval is then a tenth narrower than the data alone would make it
_REAL_PULL = 0.5  # in posterior sds; a smaller share counts too if it moves the estimate this far
_CONFLICT = 3  # in the prior's sds


def warn_of_prior_share(model: Regression, posterior: Posterior) -> None:
    shares = {k: v for fixed in model.fixed for k, v in _real_shares(fixed, posterior).items()}
    if held := sorted(shares, key=lambda name: -shares[name]):
        warn(
            "Simplify the model, or state what you know in prior=. The data say little about "
            f"{listing(held)}: the default prior supplies "
            f"{'up to ' * (len(held) > 1)}{min(shares[held[0]], 1):.0%} of the precision, so the "
            "estimate and its interval depend on it. Too few rows or events, or separated "
            "classes, are the usual causes.",
        )
    elif not posterior.is_point:
        _warn_of_conflict(model, posterior.draws)


def _warn_of_conflict(model: Regression, draws: Params) -> None:
    """A family's own default, such as that of a baseline's shapes, can hold the slopes back too."""
    main = model.main
    for each in model.constants.parameters if main.coef in draws else ():
        weak = each.weak
        if weak.distribution != "LogNormal" or model.constants.priors[each.name] != weak:
            continue
        logs = np.log(draws[each.name]).reshape(len(draws[each.name]), -1)
        z = (logs - weak.parameters["mu"]) / weak.parameters["sigma"]
        if np.abs(gap := z.mean(axis=0)).max() < _CONFLICT:
            continue
        # A prior moves a mean by its covariance with the log prior, which is near linear here.
        slopes = draws[main.coef].reshape(len(z), -1)
        pulls = np.abs((z - gap) @ gap @ slopes) / len(z) / slopes.std(axis=0)
        if (pull := pulls.max(initial=0)) > _REAL_PULL:
            warn(
                f"Give {each.name!r} a wider prior in prior=, or use another family. Its default "
                f"conflicts with the data, and moves a slope by about {pull:.1f} sds."
            )


def _real_shares(fixed: Fixed, posterior: Posterior) -> dict[str, float]:
    """Of the slopes under the weak prior."""
    spread, weak = posterior.deviations if posterior.is_point else posterior.draws, fixed.weak
    if not (weak.applies.any() and spread and fixed.coef in spread):
        return {}
    moves = spread[fixed.coef][..., weak.applies]
    centre = posterior.draws[fixed.coef][..., weak.applies].mean(axis=0, keepdims=True)
    if not posterior.is_point:
        moves = (moves - centre) / np.sqrt(len(moves))
    names = np.array(fixed.names[fixed.first :])[weak.applies]
    shares, pulls = (
        np.abs(each).reshape(-1, len(names)).max(axis=0)
        for each in _shares_and_pulls(fixed, moves, centre - weak.means[weak.applies])
    )
    if not (real := (shares > _REAL_SHARE) | (pulls > _REAL_PULL)).any():
        return {}
    tied, pairs = _dependent(fixed), zip(names[real].tolist(), shares[real].tolist(), strict=True)
    return {name: share for name, share in pairs if name not in tied}


def _dependent(fixed: Fixed) -> set[str]:
    """The slopes of linearly dependent columns, which have a warning of their own."""
    if fixed.is_wide:
        return set()
    level = int(fixed.weak.rule.has_level)
    tied = dependent_columns(fixed.moments.uncentred_root()[:, 1 - level : -1]) - level
    return {fixed.names[fixed.first + at] for at in tied if at >= 0}


def _shares_and_pulls(
    fixed: Fixed, moves: np.ndarray, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`moves` are a root of the posterior's covariance V, and the prior's precision is P.

    Of V = V(P + H)V, the part VPV is the prior's and VHV the data's. The prior moves the estimate
    by VP times its `gap` from the prior's mean.
    """

    def standardised(values: np.ndarray) -> np.ndarray:
        plain = values @ fixed.joint.unmixing.T if fixed.joint else values
        return (plain / fixed.weak.sds[fixed.weak.applies]).reshape(len(values), -1)

    standard, moves = standardised(moves), moves.reshape(len(moves), -1)
    variance = np.einsum("dj,dj->j", moves, moves)
    with np.errstate(invalid="ignore"):
        pulls = (standard @ standardised(gap)[0]) @ moves / np.sqrt(variance)
        if standard.shape[1] > len(moves):  # too few draws to tell the covariances
            return (standard**2).sum(axis=0), pulls
        return ((moves.T @ standard) ** 2).sum(axis=1) / variance, pulls
