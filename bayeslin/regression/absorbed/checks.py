"""What absorbed effects rule out, and when they bias the slopes."""

from __future__ import annotations

from itertools import compress

import numpy as np

from bayeslin.data.design import Design
from bayeslin.errors import DataError, OptionError, SeparationError, Unsupported, listing, warn
from bayeslin.families.poisson import Poisson
from bayeslin.posterior import Posterior
from bayeslin.regression.absorbed.profile import separated_rows
from bayeslin.regression.record import Regression

_NOTABLE_BIAS = 0.5  # standard errors, at which a 95% interval covers 92%


def check(model: Regression, method: str) -> None:
    """From the statistics alone."""
    assert model.absorbed is not None
    names = listing(block.label for block in model.encoding.absorbed)
    if model.is_normal and model.free_count <= 0:
        raise DataError(
            f"The {model.absorbed.rank:,} absorbed effects of {names} fit all {model.count:,.6g} "
            "rows exactly. Only factors belong after '|', and their levels need several rows."
        )
    if model.is_normal and not model.main.moments.sd[-1]:
        raise DataError(
            f"The response {model.encoding.response!r} does not vary once the effects of {names} "
            "are absorbed, so there is nothing to explain."
        )
    if method != "sample" and model.hierarchical and not model.is_plain_linear:
        raise OptionError(
            f"method={method!r} cannot learn the scale of groups, smooths or shrunk slopes beside "
            "absorbed effects. Use method='sample', or write the absorbed factors as C(g)."
        )


def refuse_separated_levels(model: Regression, rows: Design) -> None:
    """Rows that one or two factors separate have been left out already."""
    assert model.absorbed is not None
    if model.is_normal or len(schemas := model.encoding.absorbed) < 3:
        return
    if len(at := np.flatnonzero(separated_rows(model, rows))):
        codes = zip(schemas, model.absorbed.codes(rows), strict=True)
        levels = ", ".join(f"{s.label} = {s.levels[own[at[0]]]!r}" for s, own in codes)
        raise SeparationError(
            f"Separation: together the absorbed effects predict {len(at):,} rows perfectly, such "
            f"as that with {levels}, so they have no finite estimate. Drop those rows, or absorb "
            "fewer factors."
        )


def require_spare_rows(model: Regression, rows: Design) -> None:
    """A row cannot be left out and predicted if it alone keeps an effect finite."""
    assert model.absorbed is not None
    escape, weights = model.family.escape(rows.response, rows.extras), rows.frequencies
    taken, needed = np.minimum(weights, 1), np.zeros(len(rows), dtype=bool)
    for codes in model.absorbed.codes(rows):
        for holds in escape <= 0, escape >= 0:  # from above, and from below
            needed |= holds & (np.bincount(codes, weights * holds)[codes] <= taken)
    if needed.any():
        what = "row" if model.is_normal else "row, or only one with such an outcome"
        raise Unsupported(
            f"{needed.sum():,} rows are each their absorbed level's only {what}, and without it "
            "the level's flat prior predicts nothing. Drop those levels, or use a group term, as "
            "in (1 | g)"
        )


def _bias(model: Regression, posterior: Posterior) -> float:
    """The incidental parameter problem: with T outcomes to an effect, 1 / (T - 1) of a slope.

    Integrating over the effects doubles that. Normal and Poisson slopes are free of it.
    """
    if not model.absorbed or model.is_normal or isinstance(model.family, Poisson):
        return 0.0
    each = model.main.moments.count / model.absorbed.rank
    return (2 if posterior.method == "sample" else 1) / max(each - 1, 1)


def biased_slopes(model: Regression, posterior: Posterior) -> list[str]:
    if not (share := _bias(model, posterior)):
        return []
    draws, deviations = posterior.draws["coef"], posterior.deviations
    sd = np.linalg.norm(deviations["coef"], axis=0) if deviations else draws.std(axis=0)
    is_biased = np.abs(draws.mean(axis=0)) * share / (1 + share) > _NOTABLE_BIAS * sd
    return list(compress(model.main.names, is_biased))


def warn_of_bias(model: Regression, posterior: Posterior) -> None:
    if model.absorbed and (names := biased_slopes(model, posterior)):
        columns = model.encoding.parsed.absorbed[model.absorbed.factors.first].columns
        warn(
            "Use the conditional logit: in LogisticRegression, add "
            f"{' + '.join(f'strata({name})' for name in columns)} in place of absorbing it. With "
            f"{model.main.moments.count / model.absorbed.rank:.3g} binary outcomes for each "
            f"absorbed effect, the slopes of {listing(names, 3)} are biased away from zero, by "
            f"roughly {_bias(model, posterior):.0%}, and more levels would not help."
        )
