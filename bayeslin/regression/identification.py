"""Checks, from the statistics alone, that a regression's data and priors determine it."""

from __future__ import annotations

from operator import or_

import numpy as np

from bayeslin.data.design import Rows
from bayeslin.data.moments import dependent_columns
from bayeslin.errors import (
    CollinearityError,
    DataError,
    DataWarning,
    OptionError,
    PriorError,
    listing,
    remedy_first,
    warn,
)
from bayeslin.families.abilities import LearnsFromRows
from bayeslin.families.bernoulli import Logit
from bayeslin.families.gaussian import Gaussian
from bayeslin.families.parameters import NOISE
from bayeslin.priors import is_flat, is_hierarchical
from bayeslin.regression.absorbed import checks as absorbed_checks
from bayeslin.regression.agreement import require_agreement
from bayeslin.regression.copies import count_copies
from bayeslin.regression.default_prior import count_predictors
from bayeslin.regression.outcomes import Outcomes
from bayeslin.regression.record import Regression
from bayeslin.regression.row_target import WIDEST_SPARSE_HESSIAN
from bayeslin.terms.base import Term
from bayeslin.terms.fixed import Fixed

_MANY_COEFFICIENTS, _ROWS_PER_COEFFICIENT = 50, 5
# Rows for each distinct row. sigma can be too large by the root of this.
_NOTABLE_COPIES, _MOST_COPIES = 1.2, 4


def check(model: Regression, method: str) -> None:
    family, moments = model.family, model.main.moments
    if model.absorbed:
        absorbed_checks.check(model, method)
    if not family.weak_units(moments.mean[-1], moments.sd[-1])[1] > 0:
        raise DataError(
            f"The response {model.encoding.response!r} is constant (or there is 1 sample only), so "
            "there is nothing to explain. Check the column."
        )
    if model.main.scores.several and model.encoding.has_offset:
        raise OptionError(
            f"{family.title} has a linear predictor for each class, so it takes no offset. Fit "
            "two classes, or use OrdinalRegression if they are ordered."
        )
    require_agreement(model)
    if method == "sample":
        _check_crowding(model)
    _check_priors(model, method)
    _check_parameters(model, method)
    # Slopes that share a learnt scale are meant to split what their columns have in common.
    unshrunk = model.unshrunk if model.main.shared else model
    for fixed in unshrunk.fixed:
        has_cutpoints = fixed is unshrunk.main and model.constants.level is not None
        are_flat = model.constants.level_is_flat if has_cutpoints else None
        _check_columns(
            fixed, model.count, are_flat, " within strata" * model.encoding.recipe.conditional
        )
    for term in model.effects.terms:
        term.check(model.count, has_noise=model.is_normal and NOISE in model.constants.dims)
        if term.may_be_noise and model.is_restricted:
            _check_copies(model, term)
    if model.effects.terms:
        _check_scales(model, method)
        _check_repeats(model, method)


def _check_copies(model: Regression, term: Term) -> None:
    """REML's search would follow sigma towards zero for minutes."""
    rows = model.statistics.get("rows", model.count)
    if rows == np.count_nonzero(term.counts) and model.count > rows:
        raise DataError(
            f"Frequency weights make copies of each row, which {term.title} fits exactly, so the "
            "likelihood has no maximum. To count a subject twice, repeat its rows under a new id. "
            "For unequal noise, use weight_kind='precision'."
        )


def _check_priors(model: Regression, method: str) -> None:
    if model.prior == "jeffreys" and not isinstance(model.family, Gaussian | Logit):
        raise PriorError(
            "prior='jeffreys' is defined for linear and binary logistic regression, not for "
            f"{model.family.title.lower()}. Use prior='weak'."
        )
    if model.prior == "jeffreys" and model.encoding.blocks and not model.is_classical:
        raise PriorError(
            "prior='jeffreys' is not defined with group effects, penalised terms or a further "
            "formula, nor with absorbed effects of a binary response. Use 'weak'."
        )


def _check_parameters(model: Regression, method: str) -> None:
    """The family's own, whether each is one number or has a formula."""
    constant, predicted = model.constants.parameters, model.response.predicted
    flat = {each.name: is_flat(model.constants.priors[each.name]) for each in constant}
    flat |= {p.name: any(f.flat) for p, f in zip(predicted, model.fixed[1:], strict=True)}
    for name, why in LearnsFromRows.of(model.family).why_undetermined(model.statistics).items():
        if flat[name]:
            raise DataError(why)
        warn(remedy_first(why), DataWarning)
    for each in [*constant, *predicted] if method != "map" else ():
        few = model.count <= model.main.flat.sum() + 1 and not model.is_normal
        if each.name in (NOISE, "dispersion") and flat[each.name] and few:
            raise PriorError(
                f"With {model.count:g} rows, flat priors on {each.name!r} and the coefficients "
                "leave the posterior improper. Use prior='weak'."
            )
        falls = each.can_vanish and each in predicted
        if flat[each.name] and (falls or not each.flat_is_proper):
            what = f"the coefficients of {each.name!r}" if each in predicted else repr(each.name)
            raise PriorError(
                f"A flat prior on {what} leaves the posterior improper, because the likelihood "
                f"levels off as it {'nears zero' if falls else 'grows'}. Use prior='weak' or give "
                "it a prior."
            )


def _check_crowding(model: Regression) -> None:
    """Speak up before a long run whose fixed prior lets it fit the noise."""
    fixed = model.main
    size = fixed.scores.count * fixed.width
    stays_wide = fixed.is_wide and not (fixed.weak.is_used and fixed.weak.rule.is_joint)
    if stays_wide and size > WIDEST_SPARSE_HESSIAN and not fixed.shared:
        raise PriorError(
            f"With {size:,} coefficients of sparse columns, only a normal prior whose scale is "
            "learnt can be sampled. Use prior='adaptive', or method='map'."
        )
    outcomes = Outcomes.of(model.statistics)
    if outcomes.class_counts is None:  # a factor's many levels then bias no other slope
        size = count_predictors(model.encoding, model.statistics)
    crowded = size >= _MANY_COEFFICIENTS and outcomes.events < _ROWS_PER_COEFFICIENT * size
    if model.prior == "weak" and crowded and (fixed.is_wide or fixed.width <= model.count):
        which = "rows" if outcomes.events == model.count else "events"
        warn(
            f"Use prior='adaptive', which learns how far to shrink the coefficients. With {size:,} "
            f"coefficients for {outcomes.events:,.0f} {which}, the weak prior is likely to "
            f"overfit{'' if model.is_normal else ' and to be slow'}.",
            DataWarning,
        )


def _check_scales(model: Regression, method: str) -> None:
    for term in model.effects.terms if method != "map" else ():
        if not any(map(is_flat, term.prior.sd_priors)):
            continue
        if not (model.is_normal and term.schema.levels):
            raise PriorError(
                f"A flat prior on {term.prior.sd_labels[0]!r} can leave this posterior improper. "
                "Use prior='weak'."
            )
        if term.levels <= model.main.flat.sum() + 2 * term.size:
            raise PriorError(
                f"With {term.levels} levels of {term.schema.label!r}, a flat prior on their "
                "sd can leave the posterior improper. Use prior='weak'."
            )


def _check_repeats(model: Regression, method: str) -> None:
    """Beside an effect for nearly every row, only the rows that share one show sigma."""
    if not (method == "map" and model.is_normal and NOISE in model.constants.dims):
        return
    for term in (each for each in model.effects.terms if each.may_be_noise):
        spare = model.count - np.count_nonzero(term.counts)
        if 0 < spare <= model.main.width - model.main.first:
            raise DataError(
                f"{term.title} has a repeated time, so {NOISE} is fitted beside it. Only {spare:g} "
                "of the rows repeat one, and the slopes can fit those exactly, so the likelihood "
                "has no maximum. Drop or average the repeats, or use method='sample'."
            )


def _check_columns(fixed: Fixed, rows: float, cutpoints_are_flat: bool | None, where: str) -> None:
    """Refuse dependent columns that only flat priors hold, and warn about any others."""
    if fixed.is_wide:
        return
    root, flat, names = fixed.moments.uncentred_root()[:, :-1], fixed.flat, fixed.names
    if cutpoints_are_flat is None:
        root = root[:, 1 - fixed.first :]
    else:
        flat, names = np.r_[cutpoints_are_flat, flat], ["Intercept", *names]
    sizes = np.linalg.norm(root, axis=0)
    if fixed.centre.any() and (flat[0] or not flat.any()):
        root[0, 1:] = 0  # centred columns span the same space, and blame only the right ones
    if not len(tied := dependent_columns(root, sizes)):
        return
    if len(unbounded := dependent_columns(root[:, flat], sizes[flat])):
        refuse_dependent(fixed, rows, [names[at] for at in np.flatnonzero(flat)[unbounded]], where)
    remedy = "Drop what is redundant."
    outcome = "Predictions for rows like these are sound, but the separate coefficients are not."
    if rows < fixed.width:
        if any(map(is_hierarchical, fixed.coefficient_priors)):
            return  # a learnt scale, such as the horseshoe's, is the remedy
        remedy = "Use prior='adaptive', which learns its scale from the data."
        outcome = "It also sets the spread of predictions for new rows, which may be far too wide."
    dependence = _dependence(fixed, rows, [names[at] for at in tied], where)
    warn(
        f"{remedy} {dependence}, so the prior decides how the effect is split. {outcome}",
        DataWarning,
    )


def refuse_dependent(fixed: Fixed, rows: float, names: list[str], where: str = "") -> None:
    prior = "adaptive" if rows < fixed.width else "weak"
    raise CollinearityError(
        f"{_dependence(fixed, rows, names, where)}, so the data cannot determine every "
        f"coefficient. Drop what is redundant, or use prior={prior!r}."
    )


def _dependence(fixed: Fixed, rows: float, names: list[str], where: str) -> str:
    if len(names) == 1:
        return f"The column {listing(names)} is constant{where}"
    few = f" ({rows:g} rows for {fixed.width} coefficients)" if rows < fixed.width else ""
    return f"The columns {listing(names)} are linearly dependent{where}{few}"


def check_copies(model: Regression, rows: Rows) -> None:
    """Copies of rows, where the slopes can fit every distinct row, would imply no noise."""
    fixed, constants = model.main, model.constants
    copies = count_copies(model.statistics, fixed.width)
    spreads = [each.name for each in constants.parameters if each is not constants.level]
    distinct = model.count - copies
    if model.count <= _NOTABLE_COPIES * distinct or not spreads:
        return
    if not any(map(is_hierarchical, fixed.coefficient_priors)):
        return  # an exact fit under fixed priors has its own warning
    if NOISE not in spreads and not rows.reduce(lambda some: (some.response % 1).any(), or_):
        return  # counts can tie by chance, and their likelihood has a bound
    facts = (
        f"The {model.count:,.6g} rows are copies of {distinct:,.0f} distinct rows, which the "
        f"{fixed.width:,} coefficients can fit exactly"
    )
    remedy = "Fit each distinct row once, with no frequency weights."
    is_given = not isinstance(model.prior, str) and spreads[0] in model.prior
    is_allowed_for = model.is_normal and fixed.shared is not None and fixed.shared.label
    if is_given:
        warn(
            f"{remedy} {facts}, so only its prior keeps {spreads[0]!r} from implying no noise.",
            DataWarning,
        )
    elif is_allowed_for and model.count <= _MOST_COPIES * distinct:
        warn(
            f"Drop any rows that are mere duplicates. {facts}. So a copy is taken to make its row "
            f"more precise, and to say nothing more of the noise: {NOISE} is that of a row with no "
            "copies.",
            DataWarning,
        )
    else:
        raise DataError(f"{facts}, so the copies would imply that there is no noise. {remedy}")
