"""Why an MLE and a posterior differ.

The posterior's mode splits the gap in two. From the MLE to the mode, only the prior changes.
From the mode to the mean, only the departure from a normal shape counts.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayeslin.analysis.subsample import sample_rows
from bayeslin.analysis.summary import summarise
from bayeslin.errors import BayeslinError, Unsupported, listing
from bayeslin.fit import Fit
from bayeslin.prediction import classes
from bayeslin.regression.record import Regression

SHIFT_LIMIT, WIDTH_LIMIT = 0.25, 1.25
_HIGH_INFLATION = 5
_ROWS_PER_PARAMETER = 15
_FEW_GROUPS = (
    "so few say little about the spread between them, which the MLE tends to put too low, and "
    "whose likelihood is lopsided."
)


def gaps(start: pd.DataFrame, end: pd.DataFrame, sd: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Between two summaries: the shift in units of `sd`, and the ratio of widths."""
    moved = end["estimate"] - start["estimate"]
    moved = moved.mask(moved.abs() <= 1e-14 * start["estimate"].abs(), 0)
    widths = (end["upper"] - end["lower"]) / (start["upper"] - start["lower"])
    return (moved / sd).to_numpy(), widths.to_numpy()


def _size(shift: np.ndarray, width_ratio: np.ndarray) -> np.ndarray:
    """1 at the limits of agreement."""
    with np.errstate(divide="ignore"):
        stretch = np.abs(np.log(width_ratio)) / np.log(WIDTH_LIMIT)
    return np.nan_to_num(np.fmax(np.abs(shift) / SHIFT_LIMIT, stretch))


def _mode(fit: Fit, posterior: pd.DataFrame, prob: float) -> pd.DataFrame:
    try:
        fit.posterior.require_our_priors()
        return summarise(fit.refitted("map", fit.model.prior), prob)
    except (BayeslinError, Unsupported):  # a shrinkage prior has no mode
        return posterior


def hidden_skew(fit: Fit, posterior: pd.DataFrame, best: pd.DataFrame, prob: float) -> list[str]:
    """A reason for care, if the two agree although the likelihood is lopsided."""
    coefficients = fit.model.coefficient_rows
    if not (coefficients.any() and (shortage := _shortage(fit))):
        return []
    mode, sd = _mode(fit, posterior, prob), posterior["sd"]
    if _size(*gaps(mode, posterior, sd))[coefficients].max() < 1.2:
        return []
    if shortage == _few_groups(fit):
        return [f"Skew from {shortage}: {_FEW_GROUPS} The two agree only narrowly."]
    pulled = _size(*gaps(best, mode, sd))[coefficients].max() > 0.2
    how = "because the prior pulls the other way" if pulled else "narrowly"
    return [
        f"Skew from {shortage}: the likelihood is lopsided, and the two agree only {how}. Do not "
        "count on the MLE's standard errors in data like these."
    ]


def explain_boundary(mle: Fit, edge: np.ndarray) -> list[str]:
    """Why the labels in `edge`, whose MLE is at an end of their range, have no interval."""
    labels, of_terms, reasons = np.array(mle.model.labels, dtype=object), _term_scales(mle), []
    if (edge & of_terms).any():
        few = f" That is common with {few}." if (few := _few_groups(mle)) else ""
        reasons.append(
            f"Singular fit: the MLE of {listing(labels[edge & of_terms])} is at or near the edge "
            "of its range, an sd of 0 or a correlation of ±1, and the other estimates take "
            f"that as known. The data allow that value but do not show it.{few} Report the "
            "posterior, which averages over the values that they allow."
        )
    if (edge & ~of_terms).any():
        reasons.append(
            f"Boundary: the likelihood levels off in {listing(labels[edge & ~of_terms])}, so its "
            "MLE has no standard error. Report the posterior, or try a simpler family."
        )
    return reasons


def _term_scales(fit: Fit) -> np.ndarray:
    """Which labels are the sds and correlations of group effects and the like."""
    model = fit.model
    return np.isin(model.labels, model.effects.labels if isinstance(model, Regression) else [])


def explain(
    fit: Fit, mle: Fit, posterior: pd.DataFrame, best: pd.DataFrame, apart: np.ndarray, prob: float
) -> list[str]:
    """One sentence for each cause. `posterior` and `best` summarise `fit` and `mle`."""
    model, sd, labels = fit.model, posterior["sd"], posterior.index
    mode = _mode(fit, posterior, prob)
    shift, width_ratio = gaps(best, mode, sd)
    pull, skew = _size(shift, width_ratio), _size(*gaps(mode, posterior, sd))
    pulled = apart & (pull >= np.minimum(skew, 1)) & (pull > 0)
    skewed = apart & (~pulled | (skew >= 1))

    # Collinearity is to blame where the prior would not have mattered without it.
    inflation, tied = _variance_inflation(fit)
    with np.errstate(all="ignore"):
        narrowing = (1 + np.maximum(width_ratio**-2 - 1, 0) / inflation) ** -0.5
    alone = _size(shift / np.sqrt(inflation), narrowing)
    collinear = pulled & (inflation > _HIGH_INFLATION) & (alone < 1) & bool(tied)
    pulled &= ~collinear

    # An edge of the parameter space, such as a probability of 0, is no fault of the prior.
    edge = apart & (best["sd"] == 0).to_numpy()
    pulled, skewed = pulled & ~edge, skewed & ~edge

    # In data so thin that any prior would count, a preset's narrowing is put down to the data.
    # A shift that goes its way, past what the skew undoes, is still the prior's own doing.
    net = gaps(best, posterior, sd)[0]
    swayed = np.zeros_like(pulled)
    default, shortage = isinstance(model.prior, str) and not fit.posterior.by_hand, _shortage(fit)
    separated = default and (pulled | skewed).any() and _nearly_separated(mle)
    if default and (shortage or separated):
        swayed = pulled & (np.minimum(np.abs(shift), net * np.sign(shift)) > SHIFT_LIMIT)
        pulled, skewed = np.zeros_like(pulled), skewed | pulled

    reasons = []
    if default and (pulled | skewed).any() and (short := _short_series(fit, best, posterior)):
        # Near a correlation of 1 the likelihood levels off, and there any prior counts.
        reasons.append(short.format(listing(labels[pulled | skewed])))
        pulled = skewed = swayed = np.zeros_like(pulled)
    covered = posterior["estimate"].between(best["lower"], best["upper"]).to_numpy()
    if (absorbing := _absorbing(fit, skewed, apart & covered)).any():
        reasons.append(_explain_absorbing(fit.regression, listing(labels[absorbing])))
        pulled, skewed = pulled & ~absorbing, skewed & ~absorbing
    fixed = pulled & (posterior["lower"] == posterior["upper"]).to_numpy() & fit.posterior.by_hand
    if fixed.any():
        pulled &= ~fixed
        reasons.append(f"Fixed: your model sets {listing(labels[fixed])}, which the MLE estimates.")
    if pulled.any():
        moved = np.abs(net[pulled]).max()
        reasons.append(
            f"Prior pull: the prior moves or narrows {listing(labels[pulled])} (a shift of up to "
            f"{moved:.2g} posterior sds). If it states what you know, report the posterior; if "
            "not, widen it and check its units."
        )
    if collinear.any():
        reasons.append(
            f"Collinearity: {listing(tied)} carry nearly the same information (variance inflation "
            f"up to {inflation[collinear].max():,.0f}), so the data hardly tell their effects "
            "apart and the MLE is unstable. Drop or combine them before reading each on its own."
        )
    if skewed.any() and separated:
        reasons.append(
            "Near separation: the predictors classify almost every row correctly, so the data put "
            f"little bound on the size of {listing(labels[skewed])}. Report the posterior."
        )
    elif (skewed & _term_scales(fit)).any() and (few := _few_groups(fit)):
        reasons.append(
            f"Skew from {few}: {_FEW_GROUPS} Report the posterior's interval for "
            f"{listing(labels[skewed])}."
        )
    elif skewed.any():
        reasons.append(
            f"Skew from {shortage or 'few informative rows or events'}: the likelihood of "
            f"{listing(labels[skewed])} is wide and lopsided, so its peak and standard error "
            "describe it badly. Report the posterior's interval."
        )
    if swayed.any():
        sway = (
            f"in data this thin, it is the {model.prior} prior that moves "
            f"{listing(labels[swayed])} away from the MLE (by up to "
            f"{np.abs(net[swayed]).max():.2g} posterior sds). State a prior of your own, or "
            "report a fit under another as well."
        )
        if separated or _rare_events(fit):  # one cause, with two symptoms
            reasons[-1] += f" But {sway}"
        else:
            reasons.insert(0, f"Prior pull: {sway}")
    if edge.any():
        reasons.append(
            f"Boundary: the MLE of {listing(labels[edge])} is at the edge of what is possible and "
            "claims no uncertainty, as when a value never occurs in a class or the predictors fit "
            "exactly. Report the posterior."
        )
    return reasons


def _short_series(fit: Fit, best: pd.DataFrame, posterior: pd.DataFrame) -> str:
    """A reason with a place for the labels, if a series is worth few independent times."""
    for term in fit.regression.effects.terms if fit.model.encoding.series else ():
        if not (term.schema.timing and len(term.prior.pair_labels) == 1):
            continue
        ours, theirs = (each["estimate"][term.prior.pair_labels[0]] for each in (best, posterior))
        rho, series = max(ours, theirs, 0), term.schema.timing.series[-1] + 1
        worth = series + (term.levels - series) * (1 - rho) / (1 + rho)
        if worth < 2 * _enough_rows(fit):
            title = term.title.replace("{", "{{").replace("}", "}}")
            return (
                f"Short series: with a correlation near {rho:.2f}, the {term.levels:,} times of "
                f"{title} are worth about {worth:.0f} independent ones. The MLE then tends to put "
                "the correlation and the sd too low, and its forecasts take both as known, so its "
                "intervals can be too narrow. The posterior averages over them. Report its "
                "interval for {}."
            )
    return ""


def _absorbing(fit: Fit, skewed: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """What absorbed effects explain: binary slopes, or a sigma inside the MLE's interval."""
    if not fit.model.encoding.absorbed or fit.model.link == "log":
        return np.zeros_like(skewed)
    return covered & ~fit.model.coefficient_rows if fit.regression.is_normal else skewed


def _explain_absorbing(model: Regression, labels: str) -> str:
    fitted = f"{model.count - model.free_count:,.0f} absorbed effects"
    if model.is_normal:
        return (
            f"Absorbed effects: the MLE of {labels} divides by all {model.count:,.15g} rows, "
            f"though {fitted} were fitted to them, so it is too low. Its interval and the slopes' "
            f"standard errors allow for that. Report the posterior's {labels}."
        )
    return (
        f"Absorbed effects: with few outcomes for each of the {fitted}, both estimates of {labels} "
        "are biased away from zero, and the posterior's about twice as far. Use strata() for the "
        "conditional logit, or a group term."
    )


def _enough_rows(fit: Fit) -> int:
    """For a numeric response, or for each class."""
    return _ROWS_PER_PARAMETER * (len(fit.model.encoding.columns) + 1)


def _rare_events(fit: Fit) -> str:
    """The class that there is too little of, or nothing."""
    if (labels := fit.model.encoding.classes) is None:
        return ""
    counts = fit.model.statistics["class_counts"]
    if counts.min() >= min(_enough_rows(fit), 0.4 * counts.mean()):
        return ""
    rare = str(labels[counts.argmin()])
    return f"rare events (only {counts.min():,.15g} of {counts.sum():,.15g} rows are {rare!r})"


def _shortage(fit: Fit) -> str:
    """What there is too little of, or nothing."""
    if rare := _rare_events(fit):
        return rare
    model, encoding = fit.model, fit.model.encoding
    count = model.count
    enough = _enough_rows(fit) * (1 if encoding.classes is None else len(encoding.classes))
    trials = sum(model.statistics.get(each, 0) for each in ("successes", "failures"))
    if max(count, trials * ("trials" in encoding.extras)) < enough:
        return f"few rows ({count:,.15g}, for {len(model.labels):,} parameters)"
    return _few_groups(fit)


def _few_groups(fit: Fit) -> str:
    for term in fit.model.encoding.groups:
        if len(term.levels) < _ROWS_PER_PARAMETER * (len(term.effects) + 1):
            return f"few groups ({len(term.levels)} of {term.label!r})"
    return ""


def _nearly_separated(mle: Fit) -> bool:
    if not mle.is_classifier or mle.model.generative:
        return False
    rows = sample_rows(mle, 20_000).rows
    wrong = classes.estimate(mle, rows).argmax(axis=1) != rows.response
    counts = np.bincount(rows.response, rows.frequencies)
    return bool(rows.frequencies @ wrong <= 0.15 * (counts.sum() - counts.max()))


def _variance_inflation(fit: Fit) -> tuple[np.ndarray, list[str]]:
    """For each label, its variance over that with uncorrelated columns; and the tied columns."""
    model = fit.model
    moments = model.statistics.get("moments")
    if moments is None or moments.root.ndim == 1 or not model.coefficient_rows.any():
        return np.ones(len(model.labels)), []
    scale = moments.scale[:-1]
    inverse = np.linalg.pinv(moments.root[:, :-1] / (scale * np.sqrt(moments.count)))
    by_name = dict(zip(model.coords["term"], (inverse**2).sum(axis=1), strict=True))
    tied = [name for name, value in by_name.items() if value > _HIGH_INFLATION]
    centre = moments.mean[:-1] / scale
    by_name["Intercept"] = (1 + ((centre @ inverse) ** 2).sum()) / (1 + centre @ centre)
    names = (label if label in by_name else label.partition(": ")[2] for label in model.labels)
    return np.maximum([by_name.get(name, 1.0) for name in names], 1), tied
