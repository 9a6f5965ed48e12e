"""Which regressions have a restricted likelihood, and how each one's is formed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.errors import OptionError
from bayeslin.families.censored import Censored, uncensored
from bayeslin.families.gaussian import NormalNoise
from bayeslin.families.parameters import NOISE
from bayeslin.mixed.correlated import CorrelatedMarginal
from bayeslin.mixed.exact import ExactMarginal
from bayeslin.mixed.laplace import LaplaceMarginal
from bayeslin.mixed.marginal import Marginal
from bayeslin.mixed.restricted import (
    CorrelatedInformation,
    ExactInformation,
    Information,
    Layout,
    Restricted,
    WorkingInformation,
)
from bayeslin.posterior import Posterior
from bayeslin.protocols import Target
from bayeslin.regression.maximum import maximum
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import RowTarget
from bayeslin.regression.standardised import Standardised

_STEP = 1e-4


def _why_inexact(model: Regression) -> str | None:
    """Why the coefficients cannot be integrated out exactly, if so."""
    if not isinstance(uncensored(model.family), NormalNoise):
        return f"{model.family.title.lower()} does not have normal noise"
    if isinstance(model.family, Censored):
        return "a censored response's likelihood is not normal"
    if any(predictor.terms for predictor in model.predictors[1:]):
        return f"groups or smooths in the formula of {NOISE} leave the response no longer normal"
    return None


def check(model: Regression) -> None:
    """Refuse `reml=True` where it has no meaning."""
    if why := _why_inexact(model):
        raise OptionError(
            f"reml=True integrates out the coefficients of a normal response, and {why}. Leave it "
            "out: with groups or smooths, the MLE's intervals already allow for few of them."
        )
    if model.encoding.recipe.weight_kind == "sampling":
        raise OptionError(
            "reml=True counts the rows that the coefficients use up, and sampling weights are not "
            "counts of rows. Leave it out."
        )
    if model.is_plain_linear and model.residual_dof <= 0:
        raise OptionError(
            "reml=True estimates the noise from the rows that the coefficients leave over, and "
            "there are none. Use more rows or fewer columns."
        )


def has_variance_components(model: Regression) -> bool:
    """Whether few groups or studies, and not the rows, may limit what its MLE knows."""
    return bool(model.effects.terms) or "se" in model.encoding.extras


def restricted(model: Regression, target: Target, centre: np.ndarray) -> Restricted:
    """From the likelihood. Unless the response is normal, `centre` must be the MLE."""
    layout = _layout(model, target, centre)
    if isinstance(target, ExactMarginal):
        return Restricted(target, ExactInformation(target, layout, centre))
    if isinstance(target, CorrelatedMarginal):
        return Restricted(target, CorrelatedInformation(target, layout, centre))
    if isinstance(target, LaplaceMarginal):
        return Restricted(target, WorkingInformation(target, layout, centre))
    assert isinstance(target, RowTarget)
    return Restricted(target, _RowInformation(target, layout, centre))


def _layout(model: Regression, target: Target, theta: np.ndarray) -> Layout:
    vector, is_exact = Standardised(model, jacobian=False), not _why_inexact(model)
    columns = vector.parts[0].span.stop if is_exact else vector.split
    is_variance, level, first = np.arange(len(theta)) >= columns, None, vector.split
    log_sds = target.model.log_sds.tolist() if isinstance(target, Marginal) else []
    for parameter in model.constants.parameters:
        span = slice(first, first := first + parameter.size)
        if parameter.name == NOISE and parameter.can_vanish:
            log_sds.append(span.start)
        if parameter.is_level:  # raising eta is lowering it
            values, level = parameter.constrain(theta[None, span]), np.zeros(len(theta))
            lower, higher = (parameter.unconstrain(values + shift)[0] for shift in (-_STEP, _STEP))
            is_variance[span], level[span] = False, (lower - higher) / (2 * _STEP)
    return Layout(columns, np.flatnonzero(is_variance), np.array(log_sds, int), is_exact, level)


class _RowInformation(Information):
    """Of independent rows, such as a meta-analysis has."""

    def __init__(self, target: RowTarget, layout: Layout, centre: np.ndarray) -> None:
        super().__init__(layout, centre)
        self.target = target
        # Columns such as raw years and their squares leave the matrix too few digits for a
        # determinant, so that is taken along axes which nearly whiten it.
        values, vectors = np.linalg.eigh(self.matrix(centre))
        self.axes = vectors / np.sqrt(values.clip(1e-16 * np.abs(values).max(initial=0)))

    def matrix(self, theta: np.ndarray) -> np.ndarray:
        precision = self.target.expand_likelihood(self.held(theta)).precision
        assert precision is not None
        return precision[: self.layout.columns, : self.layout.columns]

    def along(self, theta: np.ndarray, axes: np.ndarray) -> np.ndarray:
        return self.target.likelihood_precision_along(self.held(theta), axes)

    def penalty(self, theta: np.ndarray) -> float:
        sign, size = np.linalg.slogdet(self.along(theta, self.axes))
        return np.linalg.slogdet(self.axes)[1] - size / 2 if sign > 0 else np.nan


def completed(model: Regression, posterior: Posterior, rows: Rows) -> Posterior:
    """A REML fit with its log likelihood. Least squares comes here as the MLE."""
    point, deviations, value = posterior.draws, posterior.deviations, None
    if deviations is not None and not model.absorbed:
        # Around their peak the likelihood is normal in the coefficients, with this covariance.
        sds = np.abs(np.diag(np.linalg.qr(model.main.tabulate(deviations), mode="r")))
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit
            value = maximum(model, point, rows) + float(np.log(np.sqrt(2 * np.pi) * sds).sum())
    if model.is_plain_linear:
        ratio = model.count / model.residual_dof
        point = {**point, NOISE: point[NOISE] * np.sqrt(ratio)}
        if value is not None:
            value += (model.main.width - model.count * float(np.log(ratio))) / 2
    return replace(posterior, draws=point, log_likelihood=value)
