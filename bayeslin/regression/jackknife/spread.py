"""A fit with the jackknife's spread in place of the model's.

- One Newton step gives the estimates without each unit. For least squares that is exact, and for
  rows it is HC3. A prior keeps the spread that it alone sets.
- Each quantity of an MLE gets a t interval, with Satterthwaite's degrees of freedom from the units'
  shares of its variance.
- Draws are stretched linearly until their 95% intervals are as wide, so their sd includes that
  widening. A scale is stretched on the log scale, so it keeps its median and not its mean.
  `to_pymc()` and `loo()` are those of the model without `errors=`.
- If only one unit informs a direction, as with a dummy for each cluster, a generalised inverse
  takes the step. Those dummies keep the model's spread, which is not to be read. A treatment that
  only one cluster has goes to zero without it, as in Hansen's jackknife, and is never significant.
- A fit warns if an estimate rests, in effect, on five clusters or fewer, or on two rows or periods.
- Two ways of clustering give the variance of their crossing, plus whatever each has beyond it. That
  excess is taken over all the parameters at once, so dummies for the clusters widen the slopes'
  intervals too: by 19% on 60 firms of `PetersenCL`. Absorb them.
- A stratum's only cluster is compared with the mean of all. There is no finite-population
  correction.

The jackknife does not redo a learnt scale without each unit. So group terms and smooths are
refused: cluster by the group or absorb it, and use `bs()` for a curve. Shrinkage priors work with
draws, given ten for each parameter, and their scale's draws stay as they are. A MAP under a
shrinkage or Laplace prior is refused.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeslin.data.design import Rows
from bayeslin.data.errors_option import Errors
from bayeslin.errors import DataWarning, OptionError, PriorError, listing, warn
from bayeslin.families.parameters import NOISE
from bayeslin.posterior import Params, Posterior
from bayeslin.regression.jackknife.covariance import Jackknife, jackknife
from bayeslin.regression.record import Regression
from bayeslin.satterthwaite import Satterthwaite
from bayeslin.terms.absorbed import ABSORBED

# Of the units that carry an estimate. A far x or a trend often leaves few rows or periods.
_FEW = {"robust": 2.5, "serial": 2.5, "cluster": 5.5}


def with_errors(model: Regression, rows: Rows, posterior: Posterior, errors: Errors) -> Posterior:
    """The same centre, and for draws the same shape."""
    if posterior.is_point and (posterior.deviations is None or model.hierarchical):
        if model.encoding.recipe.errors is None:
            return replace(posterior, errors=None, deviations=None)
        raise OptionError(
            f"errors={str(errors)!r} needs a mode that is smooth in the rows, and under this "
            "prior or engine it has no such standard errors. Use method='sample'."
        )
    if not (model.labels and has_noise(model, posterior)):
        return posterior
    found = jackknife(model, rows, posterior, errors)
    _warn_of_few(model, found, errors)
    if posterior.is_point:
        return replace(posterior, deviations=found.deviations(), satterthwaite=found.satterthwaite)
    draws = {**posterior.draws, **_stretched(found, posterior.draws)}
    if model.absorbed and ABSORBED in draws:  # they follow the slopes
        moves = (draws["coef"] - posterior.draws["coef"]) @ model.absorbed.of_columns
        draws[ABSORBED] = draws[ABSORBED] - moves
    is_given = not (isinstance(model.prior, str) or model.hierarchical)
    if is_given and not np.isfinite(model.log_prior(draws, rows)).all():
        raise PriorError(
            "The draws are stretched to the jackknife's spread, which carries some past the "
            "bounds of their prior. Use a prior without bounds."
        )
    return replace(posterior, draws=draws, satterthwaite=Satterthwaite(most=found.count - 1))


def has_noise(model: Regression, posterior: Posterior) -> bool:
    """An exact fit has no spread to correct."""
    if not all(np.isfinite(each).all() for each in (posterior.deviations or {}).values()):
        return False
    sigma = posterior.draws.get(NOISE)
    return sigma is None or bool(sigma.mean() > 1e-10 * model.noise_scale)


def t_widening(dof: np.ndarray | float) -> np.ndarray:
    """Of a 95% interval, over the normal one."""
    return stdtrit(dof, 0.975) / ndtri(0.975)


def _stretched(found: Jackknife, draws: Params) -> Params:
    """Each direction is widened to its t interval. Draws with t's tails might have no mean.

    The least sure coefficient comes first, and the others have what is left of their directions.
    """
    directions, dof = found.change @ found.root, found.satterthwaite.dof
    is_constant = np.arange(found.vector.size) >= found.vector.split
    axes = np.linalg.qr(directions[:, np.lexsort([dof(directions).round(6), is_constant])]).Q
    stretch = found.inverse_root @ (axes * t_widening(dof(axes)) @ axes.T) @ directions
    moves = found.vector.unconstrain(draws) - found.centre
    return found.vector.constrain(found.centre + moves @ stretch)


def _warn_of_few(model: Regression, found: Jackknife, errors: Errors) -> None:
    main = found.vector.parts[0]
    judged = np.arange(main.fixed.width) >= min(main.fixed.first, main.fixed.width - 1)
    carriers = found.carriers[main.span].reshape(main.scores.count, -1)
    own_factors = {label for name in errors.by for label in (name, f"C({name})")}
    for label, columns in model.encoding.terms.items():
        at = main.fixed.first + np.array(columns, dtype=int)
        # A level for each cluster or time is there to be adjusted for, and not to be read.
        is_many = len(at) > 2 and (2 * len(at) > found.count or np.median(carriers[:, at]) < 2.5)
        if (
            errors.by
            and is_many
            and (label in own_factors or np.median(carriers[:, at]) < _FEW["cluster"])
        ):
            judged[at] = False
    few = (judged & (carriers < _FEW[errors.kind])).ravel()
    if few.any():
        fewest = float(carriers.ravel()[few].min())
        remedy = {"robust": "Merge rare levels, or check the rows that stand out."}.get(
            errors.kind,
            f"Add {errors.noun}s that differ in the predictor, or take the interval as rough.",
        )
        labels = listing(np.array(main.fixed.labels)[few])
        warn(
            f"{remedy} Few {errors.noun}s carry the estimate of {labels}: in effect {fewest:.2g} "
            f"of the {found.count:,.0f}. The interval allows for that, but may still be too "
            "narrow.",
            DataWarning,
        )
