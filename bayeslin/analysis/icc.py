"""The intraclass correlation: each grouping factor's share of the variance left by the slopes."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit

from bayeslin.analysis.derived import linearise
from bayeslin.analysis.summary import ENDS, at_boundary, describe_draws, warn_of_boundary
from bayeslin.errors import Unsupported, listing
from bayeslin.fit import Fit
from bayeslin.posterior import Params, count_draws
from bayeslin.regression.record import Regression

# Of the noise in the continuous variable that, cut at a threshold, gives the response.
_LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}


def icc(fit: Fit, prob: float) -> pd.DataFrame:
    model, terms = fit.model, fit.model.encoding.groups
    if not (terms and isinstance(model, Regression)):
        raise Unsupported("the formula has no group term, such as (1 | g)")
    if sloped := [term.label for term in terms if term.effects != ("Intercept",)]:
        raise Unsupported(
            f"the slopes vary by {listing(sloped)}, so the correlation between two rows depends "
            "on their predictors"
        )
    if series := model.encoding.series:
        raise Unsupported(f"under {series[0].label}, two rows' correlation depends on their times")
    if "se" in model.encoding.extras or any(each.parameter for each in model.encoding.blocks):
        raise Unsupported("the noise differs between rows, and so does their correlation")

    def shares(params: Params) -> np.ndarray:
        between = params["group_sd"] ** 2
        return between / (between.sum(axis=1, keepdims=True) + _noise(model, params))

    def log_odds(params: Params) -> np.ndarray:
        return np.log(each := shares(params)) - np.log1p(-each)

    index = pd.Index([term.label for term in terms], name="group")
    if not fit.posterior.is_point:
        return describe_draws(shares(fit.params), prob).set_axis(index)
    warn_of_boundary(fit)
    with np.errstate(divide="ignore", invalid="ignore"):
        table = linearise(fit, log_odds).describe(prob).set_axis(index)
    table[ENDS] = expit(table[ENDS])
    table["sd"] *= table["estimate"] * (1 - table["estimate"])
    edge = pd.Series(at_boundary(fit), model.labels)[[f"sd(1|{label})" for label in index]]
    table.loc[edge.to_numpy(), ["sd", "lower", "upper"]] = np.nan
    return table


def _noise(model: Regression, params: Params) -> np.ndarray | float:
    """Its variance on the scale of the group effects, in each draw."""
    family, link, own = model.family, model.link, model.constants.given(params)
    thresholded = family.response == "ordered" or family.classes == 2
    if (thresholded or (family.takes_trials and not own)) and link in _LATENT_VARIANCES:
        return _LATENT_VARIANCES[link]
    if link != "identity":
        raise Unsupported(
            "it needs an identity link, or the latent scale of a binary, binomial or ordinal "
            f"response, and {family.title} has neither"
        )
    variances = family.variance(np.tile([1.0, 2.0], (count_draws(params), 1)), own)
    if not np.isfinite(variances).all():
        raise Unsupported("the noise has such heavy tails that its variance may be infinite")
    if not np.allclose(variances[:, 0], variances[:, -1], rtol=1e-9, atol=0):
        raise Unsupported("the noise depends on the mean, and so does the correlation")
    return variances[:, :1]
