"""Maximum-likelihood answers that owe nothing to a default prior.

Every peer is given orthonormal columns, on which its optimiser is reliable, and its answer is
turned back to the formula's columns.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, special
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayeslin as bl
from bayeslin.engines.optimise.mode import find_mode, point_at
from bayeslin.estimators.fitted import fit_of
from bayeslin.regression.mixed import MixedRegression
from sweep.models import Model

type Estimate = tuple[np.ndarray, np.ndarray]  # the coefficients, and their covariance


class NoAnswer(Exception):
    """There is nothing valid to hold the posterior against. The message says why."""


@dataclass(frozen=True)
class Problem:
    model: Model
    rows: pd.DataFrame
    X: np.ndarray
    y: np.ndarray  # classes are numbered in their sorted order
    event: np.ndarray | None


def _refuse_separation(rising: np.ndarray, level: np.ndarray | None = None) -> None:
    """No MLE exists if some direction lowers no row of `rising`, raises one, and keeps `level`."""
    kept = {} if level is None else {"A_eq": level, "b_eq": np.zeros(len(level))}
    if len(rising):
        limits = {"A_ub": -rising, "b_ub": np.zeros(len(rising)), **kept}
        best = optimize.linprog(-rising.sum(axis=0), bounds=(-1, 1), **limits)
        if best.success and best.fun < -1e-4:
            raise NoAnswer("separation")


def _at_peak(point: np.ndarray, score: np.ndarray, hessian: np.ndarray, size: int) -> Estimate:
    """Peers' own flags of convergence err both ways, so measure the step that is left."""
    if not np.isfinite(hessian).all() or np.linalg.eigvalsh(hessian).max() >= 0:
        raise NoAnswer("the peer did not converge")
    covariance = np.linalg.inv(-hessian)
    if not score @ covariance @ score < 0.02**2:
        raise NoAnswer("the peer did not converge")
    return point[:size], covariance[:size, :size]


def _least_squares(X: np.ndarray, y: np.ndarray) -> Estimate:
    fit = sm.OLS(y, X).fit()
    if fit.ssr < 1e-20 * (y @ y):
        raise NoAnswer("an exact fit")
    return fit.params, fit.cov_params()


def _discrete(model: Any, size: int, **options: Any) -> Estimate:
    point = model.fit(disp=False, maxiter=300, skip_hessian=True, **options).params
    return _at_peak(point, model.score(point), model.hessian(point), size)


def _binary(peer: type, p: Problem) -> Estimate:
    _refuse_separation((2 * p.y - 1)[:, None] * p.X)
    return _discrete(peer(p.y, p.X), p.X.shape[1])


def _poisson(p: Problem) -> Estimate:
    _refuse_separation(-p.X[p.y == 0], p.X[p.y > 0])
    start = sm.GLM(p.y, p.X, sm.families.Poisson()).fit().params
    return _discrete(sm.Poisson(p.y, p.X), p.X.shape[1], start_params=start)


def _negative_binomial(p: Problem) -> Estimate:
    poisson = _poisson(p)
    if ((p.y - np.exp(p.X @ poisson[0])) ** 2 - p.y).sum() <= 0:
        return poisson  # the dispersion's MLE is zero
    start, peer = np.r_[poisson[0], 1.0], sm.NegativeBinomial(p.y, p.X)
    return _discrete(peer, p.X.shape[1], start_params=start, gtol=1e-8)


def _gamma(p: Problem) -> Estimate:
    """With the shape's MLE and the observed information, in place of Pearson's scale."""
    peer = sm.GLM(p.y, p.X, sm.families.Gamma(sm.families.links.Log()))
    start = sm.OLS(np.log(p.y), p.X).fit().params
    fit = peer.fit(start, method="newton", max_start_irls=0, scale=1.0, disp=False)
    half = fit.deviance / (2 * len(p.y))
    if not 1e-12 < half < np.inf:
        raise NoAnswer("the peer did not converge")
    shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - half, 0.4 / half, 2 / half)
    score, hessian = peer.score(fit.params, 1 / shape), peer.hessian(fit.params, 1 / shape, True)
    return _at_peak(fit.params, score, hessian, len(score))


def _of_amounts(peer: Callable[[Problem], Estimate], p: Problem) -> Estimate:
    """A hurdle's slopes are those of its positive rows."""
    X, y = p.X[p.y > 0], p.y[p.y > 0]
    if np.linalg.matrix_rank(X) < X.shape[1] or len(y) == X.shape[1]:
        raise NoAnswer("separation")
    return peer(replace(p, X=X, y=y))


def _lognormal(p: Problem) -> Estimate:
    return _least_squares(p.X, np.log(p.y))


def _ordinal(p: Problem) -> Estimate:
    # The first column is the constant, whose place the cutpoints take.
    X, y, cuts = p.X[:, 1:], p.y.astype(int), np.eye(int(p.y.max()))
    above, below = y > 0, y < len(cuts)
    _refuse_separation(np.block([[X[above], -cuts[y[above] - 1]], [-X[below], cuts[y[below]]]]))
    slopes, covariance = _discrete(
        OrderedModel(y, X, distr="logit"), X.shape[1], method="bfgs", gtol=1e-7
    )
    return np.r_[0, slopes], np.pad(covariance, (1, 0))


def _cox(p: Problem) -> Estimate:
    # The first column is the constant, whose place the baseline takes.
    peer = sm.PHReg(p.y, p.X[:, 1:], p.event, ties="efron")
    point = peer.fit().params
    slopes, covariance = _at_peak(point, peer.score(point), peer.hessian(point), len(point))
    if np.abs(slopes).max() > 5 or np.diag(covariance).max() > 25:  # the columns have sd 1
        raise NoAnswer("separation")
    return np.r_[0, slopes], np.pad(covariance, (1, 0))


def _varying_columns(p: Problem) -> np.ndarray:
    """The intercept, and any varying slope's column, standardised: the model is the same."""
    x = p.rows[[p.model.varying] * (p.model.varying != "1")].to_numpy(float)
    return np.c_[np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)]


def _mixed(p: Problem) -> Estimate:
    """Standard errors are those given the variances, as lme4's, which hold at a zero sd too."""
    _least_squares(p.X, p.y)
    Z, groups, unit = _varying_columns(p), pd.factorize(p.rows[p.model.group])[0], p.y.std()
    peer = sm.MixedLM(p.y / unit, p.X, groups, Z)
    fit = peer.fit(reml=False, method=["bfgs", "powell"])
    if not (fit.converged and np.isfinite(fit.llf)):
        raise NoAnswer("the peer did not converge")
    information = sum(
        X.T @ np.linalg.solve(Z @ fit.cov_re @ Z.T + fit.scale * np.eye(len(Z)), X)
        for X, Z in zip(peer.exog_li, peer.exog_re_li, strict=True)
    )
    return unit * fit.fe_params, unit**2 * np.linalg.inv(information)


def _series(p: Problem) -> Estimate:
    """Generalised least squares, at the correlation of highest likelihood."""
    _least_squares(p.X, p.y)
    times = p.rows[p.model.group].to_numpy(float)
    steps = abs(times[:, None] - times) / np.quantile(np.diff(np.sort(times)), 0.5, method="lower")
    is_regular = np.allclose(steps, steps.round(), atol=0.02)
    steps = steps.round() if is_regular else steps

    def fit(rho: float) -> Any:
        return sm.GLS(p.y, p.X, rho**steps).fit()

    bounds = -0.999 if is_regular else 0, 1 - 1e-7
    best = optimize.minimize_scalar(
        lambda rho: -fit(rho).llf, bounds=bounds, options={"xatol": 1e-8}
    )
    return fit(best.x).params, fit(best.x).cov_params()


def _our_mle(p: Problem) -> Estimate:
    """For models that statsmodels lacks. The tests hold these MLEs against R's."""
    names = [f"x{j}" for j in range(p.X.shape[1])]
    rows = pd.DataFrame(p.X, columns=names).assign(y=p.y, event=p.event)
    terms = ["0", *names]
    if np.allclose(p.X[:, 0], 1):
        names[0], terms = "Intercept", names[1:]
    formula = f"{'y' if p.event is None else 'Surv(y, event)'} ~ {' + '.join(terms)}"
    if p.event is not None:
        _refuse_separation(p.X[~p.event], p.X[p.event])
    elif KINDS[p.model.kind].has_classes:
        _refuse_separation((2 * p.y - 1)[:, None] * p.X)
    if p.model.group:
        rows = rows.assign(z=_varying_columns(p)[:, -1], g=p.rows[p.model.group])
        formula += " + (1 | g)" if p.model.varying == "1" else " + (z | g)"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fit = KINDS[p.model.kind].estimator(formula, method="map").fit(rows)
        except bl.BayeslinError as error:
            raise NoAnswer(f"our MLE raised {type(error).__name__}") from error
    if any("Laplace" in str(each.message) for each in caught):
        raise NoAnswer("our MLE's Laplace approximation is poor")
    covariance = likelihood_covariance(fit) if p.model.group else fit.vcov()
    estimates = fit.summary().loc[names, "estimate"].to_numpy()
    return estimates, covariance.loc[names, names].to_numpy()


def likelihood_covariance(estimator: bl.Estimator) -> pd.DataFrame:
    """A mixed MLE's inverse curvature, as glmmTMB reports it.

    Its own standard errors are wider with few groups, and would excuse a larger gap.
    """
    fit = fit_of(estimator)
    mixed = MixedRegression(fit.regression, fit.rows, jacobian=False)
    target = mixed.marginal()
    mode = find_mode(target, start=mixed.unconstrain(fit.point)[0])
    deviations = point_at(target, mode).deviations
    assert deviations is not None
    root, labels = fit.model.tabulate(deviations), list(fit.model.labels)
    return pd.DataFrame(root.T @ root, labels, labels)


@dataclass(frozen=True)
class Kind:
    estimator: Callable[..., bl.Estimator]
    answer: Callable[[Problem], Estimate]
    source: str
    has_classes: bool = False


def _glm(family: str, link: str | None = None) -> Callable[..., bl.Estimator]:
    return partial(bl.GeneralizedLinearModel, family=family, link=link)


KINDS = {
    "normal": Kind(bl.LinearRegression, lambda p: _least_squares(p.X, p.y), "statsmodels OLS"),
    "logistic": Kind(bl.LogisticRegression, partial(_binary, sm.Logit), "statsmodels Logit", True),
    "probit": Kind(
        _glm("bernoulli", "probit"), partial(_binary, sm.Probit), "statsmodels Probit", True
    ),
    "poisson": Kind(_glm("poisson"), _poisson, "statsmodels Poisson"),
    "negative-binomial": Kind(
        _glm("negative-binomial"), _negative_binomial, "statsmodels NegativeBinomial"
    ),
    "gamma": Kind(_glm("gamma"), _gamma, "statsmodels GLM"),
    "lognormal": Kind(_glm("lognormal"), _lognormal, "statsmodels OLS"),
    "hurdle-gamma": Kind(_glm("hurdle-gamma"), partial(_of_amounts, _gamma), "statsmodels GLM"),
    "hurdle-lognormal": Kind(
        _glm("hurdle-lognormal"), partial(_of_amounts, _lognormal), "statsmodels OLS"
    ),
    "ordered-beta": Kind(_glm("ordered-beta"), _our_mle, "our MLE"),
    "ordinal": Kind(bl.OrdinalRegression, _ordinal, "statsmodels OrderedModel", True),
    "weibull": Kind(_glm("weibull"), _our_mle, "our MLE"),
    "log-logistic": Kind(_glm("log-logistic"), _our_mle, "our MLE"),
    "cox": Kind(_glm("cox"), _cox, "statsmodels PHReg"),
    "spline-hazard": Kind(_glm("spline-hazard"), _our_mle, "our MLE"),
    "normal-groups": Kind(bl.LinearRegression, _mixed, "statsmodels MixedLM"),
    "normal-series": Kind(bl.LinearRegression, _series, "statsmodels GLS"),
    "logistic-groups": Kind(bl.LogisticRegression, _our_mle, "our MLE", True),
    "poisson-groups": Kind(_glm("poisson"), _our_mle, "our MLE"),
}


def pose(model: Model, rows: pd.DataFrame, X: np.ndarray) -> Problem:
    y = rows[model.response].to_numpy()
    if KINDS[model.kind].has_classes:
        y = np.unique(y, return_inverse=True)[1]
    event = rows.eval(model.event).to_numpy() if model.event else None
    return Problem(model, rows, X, y.astype(float), event)


def answer(model: Model, rows: pd.DataFrame, design: pd.DataFrame) -> pd.DataFrame:
    """The estimate and sd of every coefficient but the intercept."""
    Q, R = np.linalg.qr(design.to_numpy(float))
    signs = np.sign(np.diag(R))  # so that an intercept's column stays +1
    Q, R = Q * signs, R * signs[:, None]
    back = np.linalg.inv(R) * np.sqrt(len(Q))
    with warnings.catch_warnings(action="ignore"):
        try:
            point, covariance = KINDS[model.kind].answer(pose(model, rows, Q * np.sqrt(len(Q))))
        except np.linalg.LinAlgError as error:
            raise NoAnswer("the peer did not converge") from error
        sd = np.sqrt(np.diag(back @ covariance @ back.T))
    found = pd.DataFrame({"estimate": back @ point, "sd": sd}, design.columns)
    found = found.drop(index="Intercept", errors="ignore")
    if not (found["sd"] > 0).all():
        raise NoAnswer("the peer gave no standard errors")
    return found
