"""The summary's rows under labels that a reader can follow, for tables, plots and the report."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from bayeslin.analysis.wording import Column, Wording, level_text
from bayeslin.data.encoding import Encoding
from bayeslin.families.censored import uncensored
from bayeslin.families.gaussian import NormalNoise
from bayeslin.families.ordered_beta import OrderedBeta
from bayeslin.families.zeros import ZeroInflated
from bayeslin.model import Model, once_per_model
from bayeslin.regression.record import Regression
from bayeslin.terms.base import Term
from bayeslin.terms.fixed import Fixed

MOST_LEVELS = 12  # of a factor that is not folded
_CONSTANTS = {
    "sigma": "Scale (sigma)",
    "nu": "Degrees of freedom (nu)",
    "dispersion": "Dispersion",
    "zero": "Chance of a zero",
}
_OF_CLASSES = {
    "class_prior": "Share of rows",
    "means": "Mean of",
    "sigma": "SD of",
    "covariance": "Covariance of",
    "rates": "Rate of",
    "binary_probabilities": "Chance of",
    "level_probabilities": "Chance of",
    "count_probabilities": "Share of",
}
_OF_ALL_CLASSES = {name: name.replace("_", " ").capitalize() for name in _OF_CLASSES} | {
    "class_prior": "Shares of the classes",
    "sigma": "SDs",
}


@dataclass(frozen=True)
class Label:
    text: str
    # The rest are a slope's.
    term: str = ""
    term_names: tuple[str, ...] = ()
    levels: int = 0  # of the term's largest factor
    reference: str = ""  # the label of the level that it is set against
    column: int | None = None  # of the design, if it is in the main formula

    @classmethod
    def of(cls, column: Column, at: int | None, owner: str = "", mark: str = "") -> Label:
        """`owner` names its class or its formula."""
        text, reference = column.text + mark + owner, column.reference and column.reference + owner
        return cls(text, column.term + owner, column.term_names, column.levels, reference, at)

    def fold(self, most: int = MOST_LEVELS) -> str:
        """The one line that stands for all its term's, if those are too many."""
        return f"{self.term}, {self.levels:,} levels" if self.levels > most else ""


@once_per_model
def wording(model: Model) -> Wording:
    return Wording(model.encoding)


@once_per_model
def readable(model: Model) -> list[Label]:
    """One for each of `model.labels`. Any that would read alike stay as they are."""
    if isinstance(model, Regression):
        found = [label for fixed in model.fixed for label in _coefficients(model, fixed)]
        others = _constants(model)
        for term in model.effects.terms:
            others |= _scales(model, term)
        found += [Label(others.get(each, each)) for each in model.labels[len(found) :]]
    elif model.generative:
        found = [Label(_of_class(model, label)) for label in model.labels]
    else:
        columns = (wording(model).column(name) for name in model.encoding.columns)
        found = [Label("Intercept")] * model.encoding.intercept
        found += [Label.of(each, at) for at, each in enumerate(columns)]
    uses = Counter(each.text for each in found)
    pairs = zip(found, model.labels, strict=True)
    return [each if uses[each.text] == 1 else replace(each, text=raw) for each, raw in pairs]


@once_per_model
def by_label(model: Model) -> dict[str, Label]:
    return dict(zip(model.labels, readable(model), strict=True))


def prior_text(model: Model, key: str) -> str:
    """What a prior is of. Some are of several of the summary's rows, or of none."""
    return (
        by_label(model)[key].text if key in by_label(model) else _prior_texts(model).get(key, key)
    )


@once_per_model
def _prior_texts(model: Model) -> dict[str, str]:
    if not isinstance(model, Regression):
        return _OF_ALL_CLASSES if model.generative else {}
    cutpoints = "Cutpoints" + " at the means" * model.main.columns.centred
    found = {"cutpoints": cutpoints, "cor": "Correlations of the group effects"}
    found["cor at the means"] = f"{found['cor']}, at the means"
    for fixed in model.fixed:
        prefix, part = fixed.scale.prefix, _part(fixed.scale.parameter)
        found[f"{prefix}Intercept"] = f"Intercept{part}"
        found[f"{prefix}Intercept at the means"] = f"Intercept at the means{part}"
        found[f"{prefix}coef"] = f"Slopes{part}"
        if fixed.scores.several:
            found |= {name: wording(model).column(name).text for name in fixed.columns.names}
    for term in (each for each in model.effects.terms if each.schema.kind == "group"):
        block, part = wording(model).block(term.schema), _part(term.schema.parameter)
        level = f"{term.prefix}sd(1|{term.schema.label}) at the means"
        found[level] = f"SD across {block}: Intercept at the means{part}"
        axes = (key for key in term.prior.priors if key.startswith(f"{term.prefix}principal sds("))
        found |= dict.fromkeys(axes, f"Principal SDs across {block}{part}")
    return found


def term_texts(model: Regression) -> dict[str, str]:
    """By the labels under which terms are tested."""
    words, found = wording(model), {}
    for fixed in model.fixed:
        owners = {fixed.scale.prefix: _part(fixed.scale.parameter)}
        owners |= {f"{name}: ": f" ({name})" for name in fixed.scores.names if fixed.scores.several}
        for prefix, suffix in owners.items():
            for term, text in words.terms.items():
                found[prefix + term] = text + suffix
                found[f"{prefix}{term} (trend)"] = f"{text} (trend){suffix}"
    return found


def in_sentence(model: Model, sentence: str) -> str:
    """With quoted labels reworded. Plain names and the keys of `prior=` may be meant for code."""

    def reworded(quoted: re.Match[str]) -> str:
        return f"'{by_label(model).get(quoted[1], Label(quoted[1])).text}'"

    return re.sub(r"(?<![\w={])'([^']*[\])][^']*)'(?![\w:])", reworded, sentence)


def trend_columns(encoding: Encoding) -> set[int]:
    """Those that are only the straight part of a curve, such as `x` is of `s(x)`."""
    if encoding.formula is None:
        return set()
    side = encoding.parsed.sides[0]
    straight = {each.key for basis in side.bases for term in basis.unpenalised for each in term}
    terms = zip(side.fixed.terms, encoding.terms.values(), strict=True)
    return {at for term, columns in terms for at in columns if straight & {f.key for f in term}}


def _part(parameter: str | None) -> str:
    return f" ({parameter} part)" if parameter else ""


def _coefficients(model: Regression, fixed: Fixed) -> Iterator[Label]:
    is_main, scores = fixed is model.main, fixed.scores
    trends = trend_columns(model.encoding) if is_main else ()
    columns = [wording(model).column(name) for name in fixed.columns.names]
    owners = [f" ({each})" for each in scores.names] if scores.several else []
    for owner in owners or [_part(fixed.scale.parameter)]:
        yield from [Label(f"Intercept{owner}")] * fixed.first
        for at, each in enumerate(columns):
            yield Label.of(each, at if is_main else None, owner, " (trend)" * (at in trends))


def _constants(model: Regression) -> dict[str, str]:
    family = uncensored(model.family)
    found = {} if model.specification.own_family else dict(_CONSTANTS)
    if isinstance(family, NormalNoise):
        found["sigma"] = "SD beyond the known errors" if "se" in family.extras else "Residual SD"
    if isinstance(family, ZeroInflated):
        found["zero"] = "Chance of an extra zero"
    if isinstance(family, OrderedBeta):  # each is a chance only at eta = 0, and without the other
        found |= {"zero": "Parameter of the exact 0s", "one": "Parameter of the exact 1s"}
    for below, above in pairwise(model.specification.classes):
        found[f"cutpoint[{below}|{above}]"] = (
            f"Cutpoint between {level_text(below)} and {level_text(above)}"
        )
    for name in model.coords.get("baseline_shape", ()):
        found[f"baseline_shape[{name}]"] = f"Shape of the baseline at time {name}"
    for fixed in model.fixed:
        text = f"SD of the shrunk slopes{_part(fixed.scale.parameter)}"
        found[f"{fixed.scale.prefix}sd(coef)"] = text
    return found


def group_effects(model: Model, term: Term) -> list[str]:
    """What varies between a group term's levels."""
    return [wording(model).column(name).text for name in term.schema.effects]


def _scales(model: Regression, term: Term) -> dict[str, str]:
    schema, prior = term.schema, term.prior
    block, pairs = wording(model).block(schema), []
    if schema.kind == "group":
        effects = group_effects(model, term)
        sd, pair = f"SD across {block}:", f"Correlation across {block}:"
        if term.is_noise:
            sd, pair = "Residual SD at", "Residual correlation of"
        sds = [f"{sd} {each}" for each in effects]
        pairs = [f"{pair} {a} and {b}" for at, b in enumerate(effects) for a in effects[:at]]
    elif schema.timing:
        sds = ["Residual SD" if term.is_noise else f"SD of the series over {block}"]
        pairs = [f"Autocorrelation over {block}"]
    elif schema.penalties:
        sds = [f"SD of the {block}, along {wording(model).term(x)}" for x, _ in schema.penalties]
    else:
        sds = [f"SD of {'the ' * (schema.kind == 's')}{block}"]
    found = dict(zip(prior.pair_labels, pairs, strict=False))
    if len(sds) == len(prior.sd_labels):  # a term of the user's may have others
        found |= zip(prior.sd_labels, sds, strict=True)
    return {label: text + _part(schema.parameter) for label, text in found.items()}


def _of_class(model: Model, label: str) -> str:
    """A generative model's labels are a parameter, then in brackets any class and columns."""
    words, (name, _, inner) = wording(model), label[:-1].partition("[")
    if name == "directions":
        column, _, component = inner.rpartition(", ")
        return f"Weight of {words.column(column).text} in {component}"
    if name not in _OF_CLASSES:
        return label
    owner = ""
    if "class" in model.dims[name]:
        classes = map(str, model.specification.classes)
        owner = max((each for each in classes if f"{inner}, ".startswith(f"{each}, ")), key=len)
        is_telling = len(model.specification.classes) > 2 and owner[:1].isalpha()
        inner = inner[len(owner) + 2 :]
        owner = f" ({owner})" if is_telling else f" ({words.response} = {owner})"
    joint = {"covariance": (", ", " and "), "level_probabilities": ("=", " = ")}.get(name)
    for found in re.finditer(joint[0], inner) if joint else ():
        first, second = inner[: found.start()], inner[found.end() :]
        if joint and words.is_column(first):
            if name == "covariance" and first == second:
                return f"Variance of {words.column(first).text}{owner}"
            second = words.column(second).text if name == "covariance" else second
            return f"{_OF_CLASSES[name]} {words.column(first).text}{joint[1]}{second}{owner}"
    return f"{_OF_CLASSES[name]} {words.column(inner).text}".rstrip() + owner
