"""What to do about a misfit: only what exists, suits these data and is not in use already."""

from __future__ import annotations

import re
from collections.abc import Callable

from bayeslin.analysis.misfit.replicates import Replicates
from bayeslin.families import FAMILIES
from bayeslin.families.abilities import Absorbs, Atoms
from bayeslin.families.censored import Censored, uncensored
from bayeslin.families.lifetimes import Lifetime
from bayeslin.fit import Fit
from bayeslin.regression.record import Regression

_ROBUST = "use errors='robust' or 'cluster(g)' for the slopes' intervals"
_GENERAL = {
    "outlier": "check the row for an error",
    "tails": "look for a missing predictor or a mixture of populations",
    "skew": "look for a missing predictor",
    "overdispersion": "look for a missing predictor or group effect",
    "underdispersion": "check any prior on the noise, and whether the response is capped",
    "zeros": "model zero against non-zero on its own",
}


def for_distribution(replicates: Replicates, misfit: str) -> str:
    """`misfit` is a key of `_GENERAL`."""
    discrete = replicates.is_discrete
    wanted = "tails" if misfit == "outlier" else misfit
    if discrete and wanted in ("tails", "skew"):
        wanted = "overdispersion"  # the one way for counts to get a longer tail
    options = _families(replicates, wanted) if discrete or wanted != "overdispersion" else []
    if misfit == "skew" and _could_take_logs(replicates):
        options.append("model the log of the response")
    general = [_GENERAL[misfit]]
    return _sentence(general + options if misfit == "outlier" else options + general)


def for_spread(
    replicates: Replicates, predictor: str | None, bends: bool, follows_mean: bool
) -> str:
    """`bends` says that the spread rises and falls along the predictor."""
    model, options = replicates.fit.model, []
    if follows_mean and _could_take_logs(replicates):
        options.append("model the log of the response")
    if predictor is None:
        return _sentence([*options, "look for a missing interaction or group effect"])
    if model.encoding.absorbed:
        return _sentence([_ROBUST, *options])
    # A family's first parameter sets its spread.
    own = model.family.parameters(1.0) if isinstance(model, Regression) else ()
    if not own or own[0].dim:
        return _sentence([*options, f"fit each level or range of {predictor!r} on its own"])
    name = own[0].name
    term = _curves(predictor)[0] if bends else _quoted(predictor)
    if model.encoding.formula is None:
        advice = f"use a formula, and end it with {f'; {name} ~ {term}'!r}"
    elif any(block.parameter == name for block in model.encoding.blocks):
        advice = f"give the formula for {name} a term for {predictor!r}, or a more flexible one"
    else:
        advice = f"add {f'; {name} ~ {term}'!r} to the formula"
    return _sentence([advice, *options])


def for_curvature(fit: Fit, term: str | None) -> str:
    encoding = fit.model.encoding
    if term is None:
        return "Look for a missing interaction, or try another model with bl.compare."
    if fit.model.generative:
        return "Transform that column, or try another model with bl.compare."
    if encoding.formula is None:
        return "Add a column that holds its square, or transform it."
    others = [*encoding.terms, *(block.label for block in encoding.blocks if not block.parameter)]
    in_a_call = re.compile(rf"\(.*(?<!\w){re.escape(term)}(?!\w)")
    if term not in encoding.variables or any(map(in_a_call.search, others)):
        return "Give that term a more flexible curve, or look for a missing interaction."
    curves = [*_curves(term), f"poly({_quoted(term)}, 2)"]
    return f"Use {' or '.join(map(repr, curves))} for it, or transform it."


def for_pile(replicates: Replicates, limit: float, open_bound: str) -> str:
    options = [
        "if the limit hides values beyond it, write the response as censored(lower, upper), with "
        f"{open_bound} missing in those rows"
    ]
    counts = _families(replicates, "zeros") if limit == 0 and open_bound == "lower" else []
    if limit == 1 and open_bound == "upper" and replicates.rows.response.min() >= 0:
        options.append("for proportions use GeneralizedLinearModel with family='ordered-beta'")
    return _sentence([*options, *counts, "model reaching the limit on its own"])


def for_hazards(fit: Fit) -> str:
    others = _lifetimes(fit, lambda kind: not kind.has_proportional_hazards)
    strata = "give its levels or ranges their own baselines, with strata() in family='cox'"
    return _sentence([strata, *others])


def _lifetimes(fit: Fit, wanted: Callable[[type[Lifetime]], bool]) -> list[str]:
    """The other families of times to an event."""
    assert isinstance(fit.model, Regression)
    kinds = {name: next(iter(links.values())) for name, links in FAMILIES.items()}
    del kinds[fit.model.family.name]
    names = [
        repr(name) for name, kind in kinds.items() if issubclass(kind, Lifetime) and wanted(kind)
    ]
    return [f"try family={' or '.join(names)}"] if names else []


def _curves(column: str) -> list[str]:
    """The smooth comes first, since it learns how much to bend."""
    return [f"s({_quoted(column)})", f"bs({_quoted(column)}, df=5)"]


def _quoted(column: str) -> str:
    return column if column.isidentifier() else f"`{column}`"


def _families(replicates: Replicates, misfit: str) -> list[str]:
    """The simplest registered families that allow this, and all that the fit's own allows."""
    model, rows = replicates.fit.model, replicates.rows
    if not isinstance(model, Regression):
        return []
    if model.absorbed:  # which no other family takes
        return [] if model.is_normal or misfit == "underdispersion" else [_ROBUST]
    own, suited = uncensored(model.family), {}
    if isinstance(own, Lifetime):
        return _lifetimes(replicates.fit, lambda _: True)  # each has its own skew and tails
    if misfit in (absorbed := Absorbs.of(own).absorbs):
        return []
    wrap = (lambda family: family) if own is model.family else Censored
    for name, links in FAMILIES.items():
        kind = next(iter(links.values()))
        if (
            issubclass(kind, Absorbs)
            and kind.absorbs >= absorbed | {misfit}
            and kind.response == own.response
            and not (issubclass(kind, Atoms) and replicates.is_discrete)
            and set(kind().extras) >= rows.extras.keys() & set(own.extras)
            and kind.takes_trials == own.takes_trials
            and not wrap(kind()).invalid(rows.response, rows.extras)[0].any()
        ):
            suited[name] = len(kind.absorbs)
    simplest = [repr(name) for name, size in suited.items() if size == min(suited.values())]
    return [f"use GeneralizedLinearModel with family={' or '.join(simplest)}"] if simplest else []


def _could_take_logs(replicates: Replicates) -> bool:
    """Whether the response is a plain positive column, modelled on its own scale."""
    fit, y = replicates.fit, replicates.rows.response
    plain = fit.table is None or fit.model.encoding.response in fit.table
    return fit.model.link == "identity" and plain and bool(y.min() > 0)


def _sentence(options: list[str]) -> str:
    text = ", or ".join(options)
    return f"{text[0].upper()}{text[1:]}."
