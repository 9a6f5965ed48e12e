"""A model in mathematical notation, with its priors' numbers.

It is plain HTML, which needs no script or font, and it is read from the model's record, so that
showing a fit does not import PyMC. Every function here returns markup, and `escaped` is the one way
for a user's words to enter it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bayeslin.analysis.labels import MOST_LEVELS, prior_text, wording
from bayeslin.data.design import ENTRY, PRECISION
from bayeslin.families.abilities import Atoms
from bayeslin.families.parameters import NOISE
from bayeslin.fit import Fit
from bayeslin.generative.model import GenerativeModel
from bayeslin.model import Model
from bayeslin.prediction.survival import scales_hazard
from bayeslin.priors import ADAPTIVE, CutPrior, Prior, quick_arguments
from bayeslin.regression.predictor import Predictor
from bayeslin.regression.record import Regression
from bayeslin.regression.step_baseline import has_step_baseline
from bayeslin.report.text import escaped
from bayeslin.terms.base import Term
from bayeslin.terms.weak_slopes import BY_DESIGN

_MOST_COLUMNS = 10  # that are written out, in a sum or among the priors
_GREEK = {"sigma": "σ", "nu": "ν", "class_prior": "π", "means": "μ", "covariance": "Σ"}
_STYLE = "font: 1.05em/1.45 'STIX Two Text', Cambria, Georgia, serif; width: auto; margin: 0.5em 0"
_CELL = "border: 0; padding: 0.1em 0.2em; vertical-align: baseline; white-space: normal"
_REMARK = "font: 0.8em system-ui, sans-serif; opacity: 0.7"


@dataclass(frozen=True)
class _Line:
    left: str
    relation: str
    right: str
    remark: str = ""

    def __str__(self) -> str:
        remark = f'&emsp;<span style="{_REMARK}">{self.remark}</span>' * bool(self.remark)
        return (
            f'<tr style="background: none"><td style="{_CELL}; text-align: right; min-width: 5em">'
            f'{self.left}</td><td style="{_CELL}">{self.relation}</td>'
            f'<td style="{_CELL}; text-align: left">{self.right}{remark}</td></tr>'
        )


@dataclass(frozen=True)
class _Likelihood:
    lines: list[_Line]
    symbols: Mapping[str, str]  # by the label of a prior
    notes: list[str]


def notation(fit: Fit) -> str:
    """A table with a line for each equation, and then what the equations leave out."""
    if fit.posterior.edited == "likelihood":
        return ""
    model = fit.model
    if isinstance(model, Regression):
        written = _regression(model)
    else:
        written = _generative(model) if isinstance(model, GenerativeModel) else _plane(model)
    lines, notes = written.lines, written.notes
    if fit.posterior.by_hand:
        notes += ["The priors are those of your PyMC model."]
        notes += ["It also changed the training rows, or added to them."] * bool(
            fit.posterior.edited
        )
    elif model.prior == "flat":
        notes += ["The priors are flat."] * model.probabilistic
    else:
        lines += _priors(model, written.symbols)
        if BY_DESIGN in model.priors.values():
            notes += ["The slopes are jointly normal, with the correlations of a g-prior."]
    footnote = f'<p style="{_REMARK}">{" ".join(notes)}</p>' * bool(notes)
    return f'<table style="{_STYLE}">{"".join(map(str, lines))}</table>{footnote}'


# Symbols


def _symbol(letter: str, index: str = "", above: str = "") -> str:
    """`index` holds letters, which are variables, or digits."""
    index = "".join(f"<i>{each}</i>" if each.isalpha() else each for each in index)
    marks = f"<sub>{index}</sub>" * bool(index) + f"<sup>{above}</sup>" * bool(above)
    return f"<i>{letter}</i>{marks}"


def _named(name: str, index: str = "") -> str:
    """A parameter or a column, as its Greek letter or as a word."""
    if name in _GREEK:
        return _symbol(_GREEK[name], index)
    return _word(name, index)


def _word(name: str, index: str = "") -> str:
    return escaped(name) + f"<sub><i>{index}</i></sub>" * bool(index)


def _summand(model: Model, column: str) -> str:
    return _word(wording(model).column(column).summand, "i")


def _call(distribution: str, arguments: Iterable[str]) -> str:
    return f"{escaped(distribution)}({', '.join(arguments)})"


def _number(value: float) -> str:
    mantissa, _, power = f"{value:z.{3 if abs(value) < 999 else 6}g}".partition("e")
    text = f"{mantissa}×10<sup>{int(power)}</sup>" if power else mantissa
    return text.replace("-", "−").replace("inf", "∞")


def _squared(base: str) -> str:
    return f"({base})<sup>2</sup>" if "×" in base or "√" in base else f"{base}<sup>2</sup>"


def _response(model: Model) -> str:
    """What y stands for."""
    name, classes = escaped(wording(model).response), model.encoding.classes
    if classes is not None and len(classes) == 2 and isinstance(model, Regression):
        return f"<i>y</i> is 1 if {name} = {escaped(classes[1])}"
    return "" if name == "y" else f"<i>y</i> is {name}"


def _weighted(model: Model) -> list[str]:
    repeats = model.statistics.get("rows", model.count) != model.count
    return ["Each row counts by its weight."] * bool(repeats)


# Priors


def _priors(model: Model, symbols: Mapping[str, str]) -> Iterator[_Line]:
    """Slopes beyond those that the equations name are only counted."""
    columns, hidden = set(model.encoding.columns[_MOST_COLUMNS:]), 0
    for fixed in model.fixed if isinstance(model, Regression) else ():
        slopes, written = fixed.names[fixed.first :], _written(model, fixed.columns.names)
        columns.update(name for at, name in enumerate(slopes) if at not in written)
    for label, prior in model.priors.items():
        if label in columns:
            hidden += 1
        elif prior != BY_DESIGN:
            text = escaped(prior_text(model, label))
            symbol = symbols.get(label, _named(label) if label.isidentifier() else text)
            remark = text if label in symbols else ""
            yield _Line(symbol, "~", _distribution(prior), remark)
    if hidden:
        yield _Line("", "⋮", "", f"{hidden:,} more in prior_")


def _distribution(prior: Prior) -> str:
    """A normal as textbooks write it, and any other with PyMC's names for its arguments."""
    if prior.distribution == "Normal" and (given := quick_arguments(prior)):
        text = _call("Normal", [_number(given["mu"]), _squared(_number(given["sigma"]))])
    elif prior.distribution == ADAPTIVE.distribution:
        scale = prior.parameters.get("scale")
        sd = f"{f'{_number(scale)} ' if scale else ''}sd(coef) / the column's unit"
        text = _call("Normal", ["0", f"({sd})<sup>2</sup>"])
    elif prior.parameters:
        arguments = (
            f"{escaped(name)}={_argument(each)}" for name, each in prior.parameters.items()
        )
        text = _call(prior.distribution, arguments)
    else:
        text = escaped(prior.distribution)
    if isinstance(prior, CutPrior):
        text += f" cut to ({', '.join(map(_number, prior.ends))})"
    return text


def _argument(value: Prior | list | float) -> str:
    if isinstance(value, Prior):
        return _distribution(value)
    if not isinstance(value, list):
        return _number(value)
    shown = [_argument(each) for each in value[: _MOST_COLUMNS // np.ndim(value) ** 2]]
    return f"[{', '.join([*shown, *['…'] * (len(shown) < len(value))])}]"


# Regressions


def _regression(model: Regression) -> _Likelihood:
    first, linked = _distribution_of_y(model)
    lines, symbols, effects = [first], dict[str, str](), list[_Line]()
    terms = [term for predictor in model.predictors for term in predictor.terms]
    sides = [(linked, "")]
    for each in model.response.predicted:
        link = {"positive": "log ", "unit": "logit ", "real": ""}[each.support]
        sides.append((link + _named(each.name, "i"), f"({_named(each.name)})"))
    for predictor, (left, above) in zip(model.predictors, sides, strict=True):
        parts, own = _fixed_part(model, predictor, above)
        symbols |= own
        for term in predictor.terms:
            part, prior = _term(model, term, f"({terms.index(term) + 1})" * (len(terms) > 1))
            parts.append(part)
            effects.append(prior)
        for label in (escaped(wording(model).block(block)) for block in model.encoding.absorbed):
            parts.append(f"<i>α</i><sub>{label}[<i>i</i>]</sub>")
        parts += [_word("offset", "i")] * (model.encoding.has_offset and not above)
        lines.append(_Line(left, "=", " + ".join(parts) or "0"))
    notes = _weighted(model)
    notes += ["The absorbed effects <i>α</i> have a flat prior."] * bool(model.absorbed)
    if has_step_baseline(model):
        notes += ["The baseline has any shape: each event is only compared with the rows at risk."]
    elif any(count for kind, count in model.outcome_counts.items() if kind.endswith("censored")):
        notes += ["A censored row counts with the probability of lying within its bounds."]
    notes += ["A row counts only after its start."] * (ENTRY in model.encoding.extras)
    if model.main.scores.basis is not None:
        notes += ["The coefficients are restricted to sum to zero over the classes."]
    if (level := model.constants.level) and model.prior != "flat":
        where = ", and their prior is at the columns' means" * model.main.columns.centred
        notes += [f"The {escaped(level.name)} are in order{where}."]
    return _Likelihood(lines + effects, symbols, notes)


def _distribution_of_y(model: Regression) -> tuple[_Line, str]:
    """The first line, and what the main linear predictor is equal to."""
    family, extras, scores = model.family, model.encoding.extras, model.main.scores
    y, eta, remark = _symbol("y", "i"), _symbol("η", "i"), _response(model)
    link = escaped(getattr(family, "link", "logit"))
    strata = ", ".join(escaped(wording(model).variable(name)) for name in model.encoding.strata)
    if model.encoding.recipe.conditional and not scales_hazard(model):
        name = "".join(word.capitalize() for word in family.name.split("-"))
        remark = ", ".join(filter(None, [remark, strata and f"jointly within each {strata}"]))
        return _Line(_symbol("y"), "~", _call(name, [_symbol("η")]), remark), eta
    if family.response == "ordered":
        cumulative = f"{link} P({y} ≤ <i>k</i>)"
        return _Line(cumulative, "=", f"{_word('cutpoints', 'k')} − {eta}", remark), eta
    if scores.basis is not None:
        softmax = _call("Categorical", [_call("softmax", [eta])])
        return _Line(y, "~", softmax, remark), _symbol("η", "ik")
    if scores.several:
        p = _symbol("p", "ik")
        return _Line(f"[{y} = <i>k</i>]", "~", _call("Bernoulli", [p]), remark), f"{link} {p}"
    if scales_hazard(model):
        hazard = f"{_symbol('h', '0')}(<i>t</i>) exp({eta})"
        remark = f"the hazard of {escaped(wording(model).response)}"
        remark += f", with a baseline for each {strata}" * bool(strata)
        return _Line(f"{_symbol('h', 'i')}(<i>t</i>)", "=", hazard, remark), eta

    mean = _symbol("p" if family.response == "class" or "trials" in extras else "μ", "i")
    linked = mean if link == "identity" else f"{link} {mean}"
    if (model.is_time_to_event and link != "identity") or Atoms.of(family).atoms:
        # The link gives a scale or the centre of a part, and not the mean.
        mean, linked, remark = eta, eta, ", ".join(filter(None, [remark, f"with a {link} link"]))
    name = "".join(word.capitalize() for word in family.name.split("-"))
    by_row, own = [each.name for each in model.response.predicted], []
    for each in family.parameters(1.0):
        weight = f"/√{_word('weight', 'i')}" * (PRECISION in extras and each.name == NOISE)
        own.append(_named(each.name, "i" * (each.name in by_row)) + weight)
    if model.noise:  # the term is all the noise
        return _Line(y, "=", mean, remark), linked
    if name == "Gaussian":
        sds = own + [_word("se", "i")] * ("se" in extras)
        name, own = "Normal", [" + ".join(map(_squared, sds))]
    trials = [_word("trials", "i")] * ("trials" in extras)
    return _Line(y, "~", _call(name, [*trials, mean, *own]), remark), linked


def _fixed_part(model: Model, predictor: Predictor, above: str) -> tuple[list[str], dict[str, str]]:
    """The summands, and the symbols of their coefficients by label."""
    fixed = predictor.fixed
    by_class, prefix = "k" * fixed.scores.several, fixed.scale.prefix

    def beta(index: object) -> str:
        return _symbol("β", f"{by_class}{index}", above)

    names = fixed.columns.names
    symbols = {prefix + names[at]: beta(at + 1) for at in _written(model, names)}
    at_means = f" + ∑ {beta('j')}{_symbol('x̄', 'j')}" * bool(names)
    symbols |= {f"{prefix}Intercept": beta(0), f"{prefix}coef": beta("j")}
    symbols[f"{prefix}Intercept at the means"] = beta(0) + at_means
    return _linear_sum(model, names, beta, fixed.first), symbols


def _written(model: Model, names: Sequence[str]) -> list[int]:
    """The columns that are written out, which are not those of a factor with many levels."""
    few = (at for at, name in enumerate(names) if wording(model).column(name).levels <= MOST_LEVELS)
    return list(islice(few, _MOST_COLUMNS))


def _linear_sum(
    model: Model, names: Sequence[str], beta: Callable[[int], str], intercept: int
) -> list[str]:
    parts = [f"{beta(at + 1)}&#8239;{_summand(model, names[at])}" for at in _written(model, names)]
    more = len(names) - len(parts)
    return [*[beta(0)] * intercept, *parts, *[f"… ({more:,} more columns)"] * (more > 0)]


def _term(model: Model, term: Term, number: str) -> tuple[str, _Line]:
    """Its summand, and the distribution of its effects."""
    schema, prior, by_class = term.schema, term.prior, "k" * term.scores.several
    label = escaped(wording(model).block(schema))
    if schema.levels:
        own = f"<i>u</i><sub>{f'<i>{by_class}</i>,' * bool(by_class)}{label}[<i>i</i>]</sub>"
        own += f"<sup>{number}</sup>" * bool(number)
        columns = ["1" if name == "Intercept" else _summand(model, name) for name in schema.effects]
        columns = [*columns[:_MOST_COLUMNS], *["…"] * (len(columns) > _MOST_COLUMNS)]
        part = own if columns == ["1"] else f"({', '.join(columns)})&#8239;·&#8239;{own}"
        effect = _symbol("u", f"{by_class}l", number)
        remark = f"for the {len(schema.levels):,} levels of {label}"
    else:
        effect = _symbol("u", f"{by_class}j", number)
        part = f"∑ {effect}{_symbol('b', 'ij', number)}"
        remark = f"for the {term.size:,} columns <i>b</i> of {label}"
    if _is_independent(term):
        sd = escaped(prior_text(model, prior.sd_labels[0]))
        return part, _Line(effect, "~", _call("Normal", ["0", f"({sd})<sup>2</sup>"]), remark)
    covariance = _symbol("Σ", above=number)
    if term.is_linked or not schema.levels:
        effect = _symbol("u", by_class, number)
    remark += ", which depend on each other" * term.is_linked + f"; {covariance} is learnt"
    return part, _Line(effect, "~", _call("Normal", ["0", covariance]), remark)


def _is_independent(term: Term) -> bool:
    """Whether its prior has one scale, which is the sd of each effect on its own."""
    if term.prior.free_size > 1 or term.is_linked:
        return False
    free = np.zeros((1, 1))
    root, sd = term.prior.root(free)[0], term.prior.constrain(free)["sd"].item()
    return np.allclose(root / sd, 1 if root.ndim == 1 else np.eye(len(root)))


# The other models


def _generative(model: GenerativeModel) -> _Likelihood:
    y = _symbol("y", "i")
    lines = [_Line(y, "~", _call("Categorical", [_named("class_prior")]), _response(model))]
    for part in model.features:
        arguments = []
        for name, dims in part.dims.items():
            index = "k" * ("class" in dims) + "j" * part.by_column
            arguments.append(_named(name, index) + "<sup>2</sup>" * (name == "sigma"))
        names = [model.encoding.columns[at] for at in part.positions[:_MOST_COLUMNS]]
        names = [escaped(wording(model).column(name).text) for name in names]
        more = len(part.positions) - len(names)
        columns = ", ".join(names) + f" and {more:,} more" * (more > 0)
        each = "each of " * (part.by_column and len(names) > 1)
        x = _symbol("x", "ij" if part.by_column else "i")
        given, distribution = f"{x} | {y} = <i>k</i>", _call(part.distribution, arguments)
        lines.append(_Line(given, "~", distribution, each + columns))
    return _Likelihood(lines, {}, _weighted(model))


def _plane(model: Model) -> _Likelihood:
    assert model.encoding.classes is not None
    distance, y = _symbol("d", "i"), _symbol("y", "i")
    parts = _linear_sum(
        model,
        model.encoding.columns,
        lambda at: _symbol("β", str(at)),
        int(model.encoding.intercept),
    )
    event = f"{escaped(wording(model).response)} = {escaped(model.encoding.classes[1])}"
    lines = [
        _Line("loss", "=", f"∑ max(0, −{y}{distance})", f"<i>y</i> is 1 if {event}, and else −1"),
        _Line(distance, "∝", " + ".join(parts), "the distance to the plane, in standard units"),
    ]
    weighs = "The posterior is the prior times exp(−loss / temperature)."
    return _Likelihood(lines, {}, [weighs] * bool(model.priors) + _weighted(model))
