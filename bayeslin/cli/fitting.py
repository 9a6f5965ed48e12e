"""From a model's name and options to a fitted estimator."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslin.cli.options import Modelling
from bayeslin.cli.output import say
from bayeslin.cli.sources import DataFiles, batches_of
from bayeslin.data.formulas.expressions import Name, is_logical
from bayeslin.data.formulas.parsing import parse, parse_response
from bayeslin.errors import LimitError, OptionError, PriorError, listing, suggestion
from bayeslin.estimators.base import Estimator
from bayeslin.estimators.fitted import fit_of
from bayeslin.estimators.storing import estimator_classes
from bayeslin.families import FAMILIES, find_family
from bayeslin.limits import NESTED_PRIORS
from bayeslin.priors import PRESETS, prior_from_json


def fit(data: Any, formula: str, modelling: Modelling) -> Estimator:
    given = {name: value for name, value in vars(modelling).items() if value is not None}
    is_linear = "se" in given or given.get("reml")
    implied = "linear" if is_linear else "binomial" if "trials" in given else None
    name = given.pop("model", implied)
    name = name or _choose_model(batches_of(data), formula)
    weights = given.pop("weights", None)
    estimator = _estimator(name).with_calibration() if given.pop("calibrate") else _estimator(name)
    if name in FAMILIES["bernoulli"] and ("trials" in given or _counts_successes(formula)):
        estimator.set_params(family="binomial")
    if "seed" in given:
        given["random_state"] = given.pop("seed")
    if "prior" in given:
        given["prior"] = _prior(given["prior"])
    if isinstance(given.get("distribution"), list):
        given["distribution"] = _distribution(given["distribution"])
    for option in given.keys() - estimator.get_params().keys():
        users = [other for other in _models() if option in _estimator(other).get_params()]
        if option == "trials":  # Every family has the argument, and most refuse it.
            users = [other for other in FAMILIES if find_family(other, None).takes_trials]
        if option == "reml":
            users = ["linear", "gaussian"]
        raise OptionError(
            f"--{option.replace('_', '-')} does not apply to the model {name!r}. "
            f"It goes with {listing(users, 20)}."
        )
    return estimator.set_params(formula=formula, **given).fit(data, sample_weight=weights)


def calibrate(fitted: Estimator, source: DataFiles) -> Estimator:
    encoding = fit_of(fitted).model.encoding
    return fitted.with_calibration(source.typed_as(encoding, labelled=True).table())


def update(fitted: Any, source: DataFiles, weights: str | None) -> Estimator:
    model = fit_of(fitted).model
    encoding = model.encoding
    if not hasattr(fitted, "partial_fit") or encoding.formula is None:
        raise OptionError(
            f"This fit ({model.title}) cannot be updated: that takes a formula and a "
            "linear, gda, fisher or naive-bayes model. Fit the old and new files together."
        )
    weights = weights or encoding.learnt.weight_column
    with source.typed_as(encoding, labelled=True).opened() as rows:
        return fitted.partial_fit(rows, sample_weight=weights)


def _models() -> dict[str, tuple[type[Estimator], dict[str, str]]]:
    classes = dict(estimator_classes())
    general = classes.pop("glm")
    _, *other_links = FAMILIES["bernoulli"]
    return (
        {name: (general, {"family": name}) for name in FAMILIES}
        | {link: (general, {"family": "bernoulli", "link": link}) for link in other_links}
        | {name: (kind, {}) for name, kind in classes.items()}
    )


def _estimator(name: str) -> Estimator:
    if name not in (models := _models()):
        raise OptionError(
            f"There is no model {name!r}.{suggestion(name, models)} "
            f"The models are {listing(sorted(models), 50)}."
        )
    kind, options = models[name]
    return kind().set_params(**options)


def _counts_successes(formula: str) -> bool:
    call = parse_response(formula).call
    return call is not None and "trials" in call.extras


def _choose_model(batches: Iterable[pd.DataFrame], formula: str) -> str:
    """Logistic for labels or two whole numbers, else linear. It reads no more than it needs."""
    values: set[float] = set()
    for batch in batches:
        response = parse(formula, tuple(batch.columns)).response
        if _counts_successes(formula):
            return _announce("binomial", f"{response.label!r} counts successes and failures")
        if response.call is not None and response.call.name == "Surv":
            return _announce("cox", f"{response.label!r} is a time to an event")
        if response.contrast is not None or is_logical(response.node):
            return _announce("logistic", f"{response.label!r} holds classes")
        if not isinstance(response.node, Name):
            return _announce("linear", f"{response.label!r} is numeric")
        if response.node.column not in batch:
            return "linear"  # fitting will name the missing column
        column = batch[response.node.column].dropna()
        if column.dtype.kind not in "iuf":
            return _announce("logistic", f"{response.label!r} holds labels")
        values.update(column.unique()[:3].tolist())
        if len(values) > 2 or not all(float(value).is_integer() for value in values):
            return _announce("linear", f"{response.label!r} is numeric")
    if len(values) < 2:
        return "linear"
    return _announce("logistic", f"{response.label!r} has two values")


def _announce(name: str, why: str) -> str:
    say(f"Using --model {name}, since the response {why}.")
    return name


def read_toml(path: Path) -> dict[str, Any]:
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{str(path)!r} is not valid UTF-8 TOML: {error}.") from None
    # Dotted keys nest without limit, and whatever walked them would overflow the stack.
    level: list[Any] = [entries]
    for _ in range(2 * NESTED_PRIORS):
        nests = [each for each in level if isinstance(each, dict | list)]
        level = [
            inner for each in nests for inner in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise LimitError(
            f"{str(path)!r} is nested too deeply. A prior may hold {NESTED_PRIORS} other priors."
        )
    return entries


def _prior(prior: str | Mapping[str, Any]) -> Any:
    if isinstance(prior, str):
        if prior in PRESETS:
            return prior
        if not prior.endswith(".toml"):
            raise PriorError(
                f"The prior {prior!r} is not known. Use {listing(PRESETS)} or a .toml file."
            )
        prior = read_toml(Path(prior))
    return {key: prior_from_json(state) for key, state in prior.items()}


def _distribution(given: list[str]) -> str | dict[str, str]:
    pairs = [each.rsplit("=", 1) for each in given]
    if all(len(pair) == 2 for pair in pairs):
        return dict(pairs)
    if len(given) > 1:
        raise OptionError("Give --distribution one name, or COLUMN=NAME each time.")
    return given[0]
