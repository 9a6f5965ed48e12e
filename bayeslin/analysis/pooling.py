"""One fit from fits to several imputations of a data set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayeslin import progress
from bayeslin.analysis.calibrating import warn_of_lost_calibration
from bayeslin.data.design import PRECISION, Design, NoRows
from bayeslin.data.extent import Extent
from bayeslin.data.survey import learn
from bayeslin.errors import (
    ConvergenceWarning,
    DataError,
    OptionError,
    Unsupported,
    listing,
    prefaced,
    silenced,
    warn,
)
from bayeslin.fit import Fit, effect_names
from bayeslin.posterior import Params, Posterior
from bayeslin.prediction.step_curves import baseline_to_keep
from bayeslin.priors import is_hierarchical
from bayeslin.regression.jackknife.correction import Correction
from bayeslin.regression.record import Regression
from bayeslin.regression.step_baseline import pooled
from bayeslin.regression.unconstrained import Unconstrained
from bayeslin.streams import stream
from bayeslin.terms.absorbed import ABSORBED

_FAR_TAIL = 0.01  # of the variance between imputations, beyond which its draws are capped

type Stretch = Callable[[np.ndarray], np.ndarray]  # of draws, imputation after imputation


def pool(fits: Sequence[Fit]) -> Fit:
    """The fits share their options. The first one's model reads the pooled parameters."""
    _require_poolable(fits)
    fits = _with_shared_columns(fits)
    _require_alike(fits)
    first = fits[0]
    posterior = replace(
        _by_rubins_rules(fits) if first.posterior.is_point else _mixed(fits),
        imputations=len(fits),
        history=None,
        path=None,
        stopped_short=any(fit.posterior.stopped_short for fit in fits),
        failed_checks=_union([fit.posterior.failed_checks for fit in fits]),
        convergence_warnings=_union([fit.posterior.convergence_warnings for fit in fits]),
    )
    if first.calibration is not None:
        warn_of_lost_calibration("it was of one imputation's fit")
    baselines = [each for each in map(baseline_to_keep, fits) if each]
    return replace(
        first,
        calibration=None,
        baseline=pooled(baselines) if len(baselines) == len(fits) else None,
        posterior=posterior,
        rows=NoRows("a pooled fit has none, since they differ between the imputations"),
        index=None,
        table=None,
        correction=_pooled_correction(fits),
        data_warnings=_union([fit.data_warnings for fit in fits]),
    )


def _pooled_correction(fits: Sequence[Fit]) -> Correction | None:
    """The corrected intervals of one imputation are not those of the pool."""
    found = next((fit.correction for fit in fits if fit.correction), None)
    if found is None or found.errors is None:
        return found
    remedy = f"Fit each imputation with errors={found.errors!r}: the intervals are too narrow."
    return Correction(found.cause, remedy)


def _require_poolable(fits: Sequence[Fit]) -> None:
    model = fits[0].model
    if not model.probabilistic or "directions" in model.dims:
        raise Unsupported("this model's directions have no scale that its fits would share")
    for number, fit in enumerate(fits):
        if fit.posterior.imputations > 1:
            raise OptionError(f"Fit {number} is pooled already. Pool all the single fits at once.")
        if fit.posterior.shape != fits[0].posterior.shape:
            raise OptionError(
                f"Fits 0 and {number} hold different numbers of draws, so one imputation would "
                "outweigh another. Pool the fits as they came, and compact the result."
            )
        counts = [each.count for each in (model, fit.model)]
        if not np.isclose(counts[0], counts[1], rtol=1e-12):
            raise DataError(
                f"Fits 0 and {number} have {counts[0]:,.15g} and {counts[1]:,.15g} observations, "
                "so they are not imputations of one data set."
            )


def _require_alike(fits: Sequence[Fit]) -> None:
    model = fits[0].model
    for number, fit in enumerate(fits):
        if model.encoding != fit.model.encoding or fit.model.labels != model.labels:
            raise DataError(
                f"Fits 0 and {number} differ in their columns, levels or classes. Every imputation "
                "needs the same ones."
            )


def _with_shared_columns(fits: Sequence[Fit]) -> Sequence[Fit]:
    """Where s(x) or the like learnt from imputed values, refits with constants learnt from all."""
    encoding = fits[0].model.encoding
    states = [fit.model.encoding.learnt.states for fit in fits]
    if not (moved := [k for k, v in states[0].items() if any(s.get(k) != v for s in states)]):
        return fits
    tables = [fit.table for fit in fits if fit.table is not None and not fit.posterior.by_hand]
    if len(tables) < len(fits):
        raise DataError(
            f"{listing(moved)} learnt other centres, scales or knots from each imputation, and "
            "only fits that bayeslin made and that hold their rows can be redone with shared ones. "
            "State those in the formula, or write the term out, as in x + I(x**2)."
        )
    weights = [w for fit in fits if (w := _given_weights(fit.rows.in_memory())) is not None]
    stacked = np.concatenate(weights) if len(weights) == len(fits) else None
    with silenced():  # each fit has given its warnings about the rows
        whole = learn(encoding.recipe, pd.concat(tables, ignore_index=True), None, stacked)[0]
    return [_refitted(fit, whole.learnt.states, number) for number, fit in enumerate(fits, 1)]


def _given_weights(rows: Design) -> np.ndarray | None:
    return rows.extras.get(PRECISION, rows.weights)


def _refitted(fit: Fit, states: dict, number: int) -> Fit:
    progress.stage(f"Refit {number:,}")
    old, posterior = fit.model.encoding, fit.posterior
    encoding = type(old)(old.recipe, replace(old.learnt, states=states))
    with silenced():
        rows = encoding.encode_labelled(
            fit.table, None, _given_weights(fit.rows.in_memory())
        ).design
    refit = fit.redone(rows, encoding)
    for doubt in set(refit.posterior.convergence_warnings) - set(posterior.convergence_warnings):
        warn(prefaced(doubt, f"In the refit of imputation {number}"), ConvergenceWarning)
    return replace(
        fit, model=refit.model, posterior=refit.posterior, rows=rows, extent=Extent.of(rows)
    )


def _mixed(fits: Sequence[Fit]) -> Posterior:
    """Each fit's chains become chains of the whole."""
    posteriors, model = [fit.posterior for fit in fits], fits[0].model
    chains, draws = posteriors[0].shape
    params, stretch = _stacked([fit.params for fit in fits]), _stretcher(len(fits), posteriors[0])
    if isinstance(model, Regression):
        moved = _stretched_regression(model, params, stretch)
    else:
        moved = {name: _stretched_if_valid(name, each, stretch) for name, each in params.items()}
    return replace(
        posteriors[0],
        shape=(len(fits) * chains, draws),
        draws={**params, **moved},
        sample_stats=_stacked([each.sample_stats for each in posteriors]),
        independent=all(each.independent for each in posteriors),
    )


def _stretcher(m: int, posterior: Posterior) -> Stretch:
    """What moves each imputation's draws away from the common mean, by a random factor.

    A plain mixture takes m imputations for all that there could be. Rubin's rules add the error
    of their mean, and a t distribution for that of their variance. These factors do the same.
    """
    dof = max(m - 1, 2)  # with one, the draws would have no mean
    ranks = stream([posterior.seed, 7]).permutation(posterior.size)
    shares = (ranks + 0.5) / posterior.size
    factors = np.sqrt((m + 1) / (m - 1) * dof / chdtri(dof, np.minimum(shares, 1 - _FAR_TAIL)))

    def stretch(values: np.ndarray) -> np.ndarray:
        by_fit = values.reshape(m, posterior.size, -1)
        means = by_fit.mean(axis=1, keepdims=True)
        return (by_fit + (factors[:, None] - 1) * (means - means.mean(axis=0))).reshape(
            values.shape
        )

    return stretch


def _stretched_regression(model: Regression, params: Params, stretch: Stretch) -> Params:
    """On scales that have no bounds. A draw that a prior's own bounds rule out stays as it was."""
    space, effects = Unconstrained(model, params), model.effects
    moved = {**params, **space.params(stretch(space.of(params)))}
    if effects.terms:
        moved |= effects.constrain(stretch(effects.unconstrain(params)))
    moved |= {name: stretch(params[name]) for name in effect_names(model)}
    if isinstance(model.prior, str) or any(map(is_hierarchical, model.priors.values())):
        return moved
    allowed = np.isfinite(model.log_prior(moved, NoRows("the priors need none")))
    return {name: np.where(allowed, moved[name].T, params[name].T).T for name in params}


def _stretched_if_valid(name: str, values: np.ndarray, stretch: Stretch) -> np.ndarray:
    """Of a generative model. Sums and symmetry hold, and a draw that would pass a bound stays."""
    moved = stretch(values)
    if name == "means":
        return moved
    if name == "covariance":  # a column that never varies has a row of zeros
        sds = np.sqrt(np.diagonal(values, axis1=-1, axis2=-2)).clip(1e-150)
        valid = np.linalg.eigvalsh(moved / sds[..., None] / sds[..., None, :]) > -1e-12
    else:
        valid = (moved > 0) & ((moved < 1) | ("probabilities" not in name)) | (moved == values)
    return np.where(valid.reshape(len(values), -1).all(axis=1), moved.T, values.T).T


def _by_rubins_rules(fits: Sequence[Fit]) -> Posterior:
    """The covariance is the mean of the fits' own, plus 1 + 1/m times that of their estimates."""
    first, m = fits[0], len(fits)
    points = _stacked([fit.point for fit in fits])
    mean = {name: values.mean(axis=0, keepdims=True) for name, values in points.items()}
    between = {name: (points[name] - mean[name]) * np.sqrt((1 + 1 / m) / (m - 1)) for name in mean}

    def root(own: list[Params | None]) -> Params | None:
        within = [{k: v / np.sqrt(m) for k, v in each.items()} for each in own if each]
        return _stacked([between, *within]) if len(within) == m else None

    deviations = root([*map(_deviations, fits)])
    errors = root([fit.posterior.errors for fit in fits])
    return replace(first.posterior, draws=mean, deviations=deviations, errors=errors)


def _deviations(fit: Fit) -> Params | None:
    """With those of any absorbed effects, which differ between the imputations too."""
    deviations, model = fit.posterior.deviations, fit.model
    if deviations and isinstance(model, Regression) and model.absorbed:
        return {**deviations, ABSORBED: model.absorbed.moves(deviations)}
    return deviations


def _stacked(parts: Sequence[Params]) -> Params:
    shared = [name for name in parts[0] if all(name in each for each in parts)]
    return {name: np.concatenate([each[name] for each in parts]) for name in shared}


def _union(texts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for each in texts for text in each))
