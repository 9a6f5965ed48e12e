"""What an effect or a mean is, and whom it is averaged over, in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bayeslin.analysis.counterfactual import Population
from bayeslin.data.design import ENTRY
from bayeslin.errors import listing
from bayeslin.fit import Fit
from bayeslin.model import Model
from bayeslin.prediction.horizons import Horizon
from bayeslin.prediction.survival import MEAN_TIMES, has_follow_up, scales_hazard, speaks_of_time

_GROUPS = {
    "average": "over the distribution of the group effects of {}",
    "own": "with their own groups' effects for {}",
    "zero": "with the group effects of {} at zero",
    "new": "in one new group of {}",
}


def mean(fit: Fit, scale: str, horizon: Horizon | None) -> str:
    outcome = _outcome(fit, scale, horizon)
    return outcome[0].upper() + outcome[1:]


def effect(fit: Fit, scale: str, ratio: bool, per: str | None, horizon: Horizon | None) -> str:
    """`per` is the column of a slope."""
    unit = "" if per is None else f" per unit of {per!r}"
    return f"{'Ratio of' if ratio else 'Difference in'} the {_outcome(fit, scale, horizon)}{unit}"


def ratios(fit: Fit) -> str:
    """What a summary's exponentiated coefficients are."""
    model, caption = fit.model, "Coefficients are exponentiated"
    if model.ratio_name == Model.ratio_name:
        return f"{caption}."
    which = " of the main formula" * any(block.parameter for block in model.encoding.blocks)
    return f"{caption}: each slope{which} gives the {model.ratio_name.lower()}."


def _outcome(fit: Fit, scale: str, horizon: Horizon | None) -> str:
    model = fit.model
    response, classes = repr(model.encoding.response), model.encoding.classes
    if horizon is not None:
        time = "each time" if horizon.is_list else f"{horizon.times[0]:.6g}"
        if horizon.restricts:
            return f"mean time lived up to {time} (the restricted mean)"
        if speaks_of_time(fit):
            return f"chance of surviving past {time}"
        return f"chance that {response} is above {time}"
    if scale == "link":
        return f"linear predictor of {response} ({model.link or 'logit'} link)"
    if classes is None:
        return "mean time to the event" if speaks_of_time(fit) else f"mean of {response}"
    if len(classes) == 2:
        return f"probability that {response} is {classes.tolist()[1]!r}"
    return f"probability of each class of {response}"


def rows(population: Population, given: bool, within: Sequence[str]) -> str:
    """`given` says that the rows are the user's `data=`."""
    count = f"{len(population):,} {'given' if given else 'training'} row"
    whom = f"the {count}{'s' * (len(population) > 1)}"
    if population.sampled is not None:
        whom = f"the population that {whom} were sampled from"
    elif population.weights.min() < population.weights.max():
        whom += " by their weights"
    whom += f" within each {listing(within)}" * bool(within)
    return " and ".join([whom, *groups(population.factors)])


def groups(factors: Mapping[str, str]) -> list[str]:
    """A phrase for each kind of effects, from the kind that each grouping factor gets."""
    by_kind = {kind: [name for name in factors if factors[name] == kind] for kind in _GROUPS}
    return [_GROUPS[kind].format(listing(names)) for kind, names in by_kind.items() if names]


def caveats(fit: Fit, scale: str, ratio: bool, horizon: Horizon | None) -> list[str]:
    """What a reader might take the quantity for, and what it rests on."""
    found = [MEAN_TIMES] * (has_follow_up(fit) and scale != "link" and not horizon)
    if ENTRY in fit.model.encoding.extras and scale != "link":
        found.append("Each row keeps its predictors at all times, whenever it entered.")
    is_named = fit.model.ratio_name != Model.ratio_name
    if ratio and is_named and (horizon or fit.model.link != "log" or scales_hazard(fit.model)):
        other = fit.model.ratio_name.lower()
        found.insert(0, f"This is not the {other}, which is the exponentiated coefficient.")
    if "trials" in fit.model.encoding.extras and scale != "link" and not horizon:
        found.append("It counts successes in each row's trials, or in one if a row has no counts.")
    return found + narrowness(fit)


def narrowness(fit: Fit) -> list[str]:
    """For results that keep the model's intervals, whose reader may not have seen the warning."""
    if (found := fit.correction) is None or found.errors is None:
        return []
    return [f"The data show these intervals to be too narrow: refit with errors={found.errors!r}."]
