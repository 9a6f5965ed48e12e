"""The methods paragraph: the model, its priors, its errors, and what was checked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import compress

import numpy as np
import pandas as pd

from bayeslin.analysis.diagnosis import Diagnosis
from bayeslin.analysis.labels import by_label, group_effects, prior_text, wording
from bayeslin.analysis.mle_check import MleFindings
from bayeslin.analysis.table import trial_counts
from bayeslin.data.formulas.expressions import Factor
from bayeslin.data.formulas.structure import FormulaTerm, RightSide
from bayeslin.data.weights import rounded
from bayeslin.fit import Fit
from bayeslin.model import Model, WaldIntervals
from bayeslin.priors import ADAPTIVE, Prior, is_flat
from bayeslin.regression.record import Regression
from bayeslin.terms.base import Term
from bayeslin.terms.weak_slopes import BY_DESIGN

_MOST_NAMES = 12
_PEOPLE = re.compile("Cox|Fisher|Gaussian|Poisson|Student|Weibull")
_SAMPLERS = {
    "metropolis": "Metropolis–Hastings",
    "subsampling": "subsampled Metropolis–Hastings",
    "gibbs": "Gibbs sampling",
    "hmc": "Hamiltonian Monte Carlo",
    "nuts": "the No-U-Turn sampler",
}
_CHECKS = {
    "Influential rows": "influential observations",
    "Prior": "sensitivity to the priors",
    "Predictive checks": "misfit against simulated responses",
    "Width of the intervals": "intervals that are too narrow",
    "Within and between groups": "slopes that differ within and between groups",
    "Proportional hazards": "non-proportional hazards",
}


def methods(
    fit: Fit, estimates: pd.DataFrame, diagnosis: Diagnosis | None, check: MleFindings | None
) -> str:
    """`estimates` holds the summary's rows that the report shows."""
    sentences = [
        *_model(fit),
        *_rows(fit),
        *_priors(fit),
        *_estimation(fit, estimates),
        *_errors(fit, estimates),
        *_checks(fit, diagnosis, check),
        f"The analysis used bayeslin {version('bayeslin')}",
    ]
    return " ".join(f"{each}." for each in sentences)


def _joined(names: Iterable[str], comma: str = ",") -> str:
    names = list(names)
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} more"]
    *first, last = names or [""]
    before_last = " and " if comma == "," else "; and " if first[1:] else ", and "
    return f"{comma} ".join(first) + before_last * bool(first) + last


def _count(count: float, noun: str) -> str:
    return f"{rounded(count)} {noun}{'s' * (count != 1)}"


def _model(fit: Fit) -> Iterator[str]:
    model, words, encoding = fit.model, wording(fit.model), fit.model.encoding
    if fit.posterior.edited == "likelihood":
        yield f"We modelled {words.response} with a likelihood of our own, written in PyMC"
        return
    name = model.title
    if not (_PEOPLE.match(name) or model.specification.own_family):
        name = name[0].lower() + name[1:]
    name = {"perceptron": "a perceptron"}.get(name, name) + " analysis" * name.endswith("minant")
    response = words.response
    if response.startswith("Surv("):
        response = f"the time to the event ({words.outcome})"
    elif "trials" in encoding.extras:
        response = f"{words.outcome}, out of each row's trials,"
    yield f"We modelled {response} by {name}"
    if encoding.formula is None:
        yield f"The predictors were {_joined(map(words.variable, encoding.columns))}"
        return
    for side in encoding.parsed.sides:
        if parts := list(_predictors(model, side)):
            subject = f"The model of its parameter {side.parameter}" if side.parameter else "It"
            yield f"{subject} had {_joined(parts, ';')}"
    if strata := encoding.strata:
        each = words.crossed(strata)
        has_baselines = bool(encoding.parsed.baseline_strata)
        yield (
            f"Each level of {each} had its own baseline hazard"
            if has_baselines
            else f"The likelihood was conditional on each level of {each}"
        )


def _predictors(model: Model, side: RightSide) -> Iterator[str]:
    words, encoding = wording(model), model.encoding
    own = [term for term in side.fixed.terms if not any(_is_trend(term, b) for b in side.bases)]
    labels = [":".join(each.label for each in term) for term in own]
    if side.parameter is None:  # absorbed effects may have replaced some
        labels = [label for label in labels if encoding.terms[label]]
    if labels:
        yield f"the predictor{'s' * (len(labels) > 1)} {_joined(map(words.term, labels))}"
    if not (side.fixed.intercept or side.absorbed):
        yield "no intercept"
    for offset in side.offsets:
        yield f"the offset {words.factor(offset)}"
    for block in encoding.absorbed if side.absorbed else ():
        yield f"fixed effects for the {len(block.levels):,} levels of {words.block(block)}"
    for basis in side.bases:
        is_smooth = basis.basis is not None and basis.basis.name == "s"
        yield f"{'a penalised' if is_smooth else 'the penalised term'} {words.block(basis)}"
    for term in model.effects.terms if isinstance(model, Regression) else ():
        if term.schema.parameter == side.parameter and term.schema.is_random:
            yield _random(model, term)


def _is_trend(term: FormulaTerm, basis: Factor) -> bool:
    """Whether it is only the straight part of that curve."""
    by = {basis.by.key} if basis.by else set()
    return any({f.key for f in term} == {f.key for f in each} | by for each in basis.unpenalised)


def _random(model: Model, term: Term) -> str:
    schema, block = term.schema, wording(model).block(term.schema)
    if schema.timing:
        return f"first-order autoregressive {'errors' if term.is_noise else 'effects'} over {block}"
    levels = f"the {len(schema.levels):,} levels of {block}"
    if schema.structure:
        return f"an unstructured covariance between {term.size} visits within each of {levels}"
    slopes = [each for each in group_effects(model, term) if each != "Intercept"]
    kinds = ["intercepts"] * (len(slopes) < term.size)
    kinds += [f"slopes of {_joined(slopes)}"] * bool(slopes)
    return f"{'correlated ' * (term.size > 1)}random {' and '.join(kinds)} for {levels}"


def _rows(fit: Fit) -> Iterator[str]:
    model, encoding, statistics = fit.model, fit.model.encoding, fit.model.statistics
    kind, rows = encoding.recipe.weight_kind, float(statistics.get("rows", model.count))
    text = f"The data were {_count(rows, 'row')}"
    if kind in ("sampling", "precision"):
        text += f" with {kind} weights"
    elif rows != model.count:
        text += f", which their weights made {_count(model.count, 'observation')}"
    counts = [f"{rounded(count)} {name.lower()}" for name, count in trial_counts(model).items()]
    outcomes = model.outcome_counts.items()
    counts += [f"{rounded(count)} {name}" for name, count in outcomes if name != "censored"]
    if encoding.classes is not None and len(encoding.classes) == 2:
        event = f"{wording(model).response} = {encoding.classes[1]}"
        counts.append(f"{rounded(statistics['class_counts'][1])} with {event}")
    yield text + f" ({_joined(counts)})" * (bool(counts) and not fit.is_design_based)
    if fit.dropped:
        yield f"We left out {_count(fit.dropped, 'more row')} with missing values"
    if count := sum(map(len, encoding.learnt.left_out.values())):
        yield f"We left out {_count(count, 'level')} whose outcomes never varied"
    if "se" in encoding.extras:
        yield "Each row's standard error was taken as known"
    if fit.posterior.imputations > 1:
        yield f"The results were pooled over {fit.posterior.imputations} imputations"


def _priors(fit: Fit) -> Iterator[str]:
    model = fit.model
    if fit.posterior.by_hand:
        yield "The priors were those of our own PyMC model"
        if fit.posterior.edited == "rows":
            yield "That model also changed the rows, or added to them"
    elif model.prior == "flat" or not model.priors:
        yield from ["The priors were flat"] * (model.prior == "flat" and not fit.posterior.is_point)
    elif model.prior == "jeffreys":
        yield "The prior was Jeffreys'"
    else:
        opening = "weakly informative" if model.prior == "weak" else "as follows"
        yield f"The priors were {opening}: {_joined(_each_prior(model), ';')}"


def _each_prior(model: Model) -> Iterator[str]:
    priors, columns, defaults = dict(model.priors), set[str](), []
    for fixed in model.fixed if isinstance(model, Regression) else ():
        names, applies = fixed.names[fixed.first :], fixed.weak.applies
        columns.update(names)
        slopes = f"slope{'s' * int(applies.sum() != 1)}"
        slopes += f" of the {fixed.scale.parameter} part" * bool(fixed.scale.parameter)
        is_joint = priors.pop(fixed.weak.key, None) == BY_DESIGN
        for name in compress(names, applies):
            priors.pop(name, None)
        if applies.any():
            kind = "a joint normal prior" if is_joint else "a normal prior"
            other = "other " * (not applies.all())
            defaults.append(f"for the {other}{slopes}, {kind} scaled to the data")
        elif is_joint:
            defaults.append(f"for the {slopes}, the correlations of a g-prior")
    alike: dict[str, list[str]] = {}
    for key in sorted(priors, key=lambda key: key not in columns):
        text = prior_text(model, key)
        name = f"slope of {text}" if key in columns else re.sub("^[A-Z](?=[a-z])", _lower, text)
        alike.setdefault(_distribution(priors[key]), []).append(f"the {name}")
    yield from (f"for {_joined(names)}, {text}" for text, names in alike.items())
    yield from defaults


def _lower(found: re.Match[str]) -> str:
    return found[0].lower()


def _distribution(prior: Prior) -> str:
    if prior.distribution == ADAPTIVE.distribution:
        return "a normal prior that shrinks them towards zero"
    if is_flat(prior):
        return "a flat prior"
    return f"the {prior.distribution} distribution" if "[" in str(prior) else str(prior)


def _estimation(fit: Fit, estimates: pd.DataFrame) -> Iterator[str]:
    model, posterior = fit.model, fit.posterior
    if posterior.is_point:
        yield _of_point(fit)
        return
    chains, length = posterior.shape
    if posterior.method == "laplace":
        yield "The posterior was approximated by a normal distribution at its mode"
    elif posterior.imputations > 1 or posterior.by_hand:
        yield f"The posterior is represented by {posterior.size:,} draws"
    elif not posterior.sample_stats:
        yield f"We took {posterior.size:,} independent draws from the posterior"
    else:
        sampler = f"{_SAMPLERS[posterior.engine]}; " if posterior.engine in _SAMPLERS else ""
        run = f"{sampler}{_count(chains, 'chain')} of {length:,} draws"
        yield f"We sampled the posterior by Markov chain Monte Carlo ({run})"
        found = estimates.reindex(columns=["r_hat", "ess_bulk", "ess_tail"])
        if len(found) == len(model.labels) and len(found) and found.notna().all(axis=None):
            r_hat, least = found["r_hat"].max(), found[["ess_bulk", "ess_tail"]].to_numpy().min()
            yield (
                f"Among the reported parameters, the largest R-hat was {r_hat:.3f} and the "
                f"smallest effective sample size was {least:,.0f}"
            )
    if posterior.failed_checks:
        yield "The chains failed their checks of convergence"
    has_ratios = model.ratio_name != Model.ratio_name and model.encoding.columns
    means = "posterior means" + " (medians for ratios)" * bool(has_ratios)
    yield f"Estimates are {means}, with 95% equal-tailed credible intervals"


def _of_point(fit: Fit) -> str:
    model = fit.model
    if fit.posterior.stopped_short:
        return "The estimates are those of an optimiser that stopped short of the optimum"
    if not model.probabilistic:
        return "The estimates are a single point, as the model has no likelihood"
    text = "The estimates are the posterior mode"
    if fit.is_mle:
        kind = "restricted maximum" if model.is_restricted else "maximum"
        is_partial = model.encoding.recipe.conditional and bool(model.outcome_counts)
        text = f"The estimates are by {kind}{' partial' * is_partial} likelihood"
        text += ", with Efron's method for ties" * is_partial
    if isinstance(model, Regression) and model.effects.terms and not model.is_normal:
        text += ", and Laplace's method integrated out the random effects"
    return text


def _errors(fit: Fit, estimates: pd.DataFrame) -> Iterator[str]:
    model, posterior = fit.model, fit.posterior
    if estimates["lower"].isna().all():
        yield from ["They come without intervals"] * bool(len(estimates))
        return
    if fit.has_own_errors:
        errors, known = model.encoding.recipe.jackknife, posterior.satterthwaite
        by = _joined(map(wording(model).variable, errors.by))
        text = {"cluster": f"clustering by {by}", "serial": f"dependence along {by}"}.get(
            errors.kind, "unequal spread"
        )
        if errors.strata:
            text += f" within strata of {wording(model).variable(errors.strata)}"
        how = ", by the jackknife" * (known is not None)
        if posterior.is_point:
            yield f"Standard errors and 95% confidence intervals allow for {text}{how}"
        else:
            yield f"The draws were rescaled to allow for {text}{how} (a pseudo-posterior)"
    elif posterior.is_point:
        has_t = isinstance(model, WaldIntervals) and np.isfinite(model.residual_dof)
        kind = "t intervals" if has_t or posterior.imputations > 1 else "Wald intervals"
        if posterior.satterthwaite is not None:
            kind = (
                "t intervals, from the restricted variances and Satterthwaite's degrees of freedom"
            )
        text = f"Standard errors are model-based, and the coefficients' 95% intervals are {kind}"
        yield text if model.coefficient_rows.any() else "The 95% intervals are model-based"
    if (correction := fit.corrected) is not None:
        if correction.spread is None:
            yield "The residuals suggest that these intervals are too narrow"
        else:
            yield (
                "The residuals showed these intervals to be too narrow, so jackknife intervals "
                "are given beside them"
            )


def _checks(fit: Fit, diagnosis: Diagnosis | None, check: MleFindings | None) -> Iterator[str]:
    notes = (note.split(": ", 1) for note in (diagnosis.notes if diagnosis else ()))
    ran = (title for title, note in notes if not note.startswith(("skipped", "not power-scaled")))
    names = dict(_CHECKS)
    if fit.model.generative:
        names["Predictive checks"] = "misfit of the classes (not of the predictors' distributions)"
    elif isinstance(fit.model.prior, str):  # the scales are then not judged
        names["Prior"] = "the coefficients' sensitivity to the priors"
    done = [names[title] for title in ran if title in names]
    count = len(diagnosis.problems if diagnosis else fit.warnings)
    if done:
        yield f"We checked for {_joined(done)}" + ", and found no problem" * (not count)
    if count:
        raised = "The fit and these checks" if done else "The fit"
        yield f"{raised} raised {_count(count, 'problem')}, which this report lists"
    if check is not None and check.table["mle"].notna().any():
        pair = "The posterior and the maximum-likelihood estimates"
        if fit.is_mle:
            pair = "A Bayesian fit under default priors and these estimates"
        said = " ".join(check.reasons)
        named = [f"'{each.text}'" for raw, each in by_label(fit.model).items() if repr(raw) in said]
        if check.agrees:
            yield f"{pair} agreed" + ", with a caveat" * bool(said)
        else:
            yield f"{pair} differed" + f", notably for {_joined(named)}" * bool(named)
