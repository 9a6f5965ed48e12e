"""A fit as a few lines and a table, for terminals and notebooks."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayeslin.analysis.criteria import TITLES, criteria_to_show
from bayeslin.analysis.labels import readable, wording
from bayeslin.analysis.summary import effective_sizes, summarise
from bayeslin.analysis.table import trial_counts
from bayeslin.data.weights import describe_rows, rounded
from bayeslin.errors import listing
from bayeslin.fit import Fit
from bayeslin.prediction.survival import has_follow_up
from bayeslin.priors import Prior

_MOST_ROWS = 60
_MOST_PRIORS = 12
_WIDTH = 100
_PASSED_OVER = re.compile(r"; not [^;]+?, as [^;]*?(?=;|\. [A-Z]|$)")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def escaped(text: object) -> str:
    """Users' text, fit for HTML."""
    return html.escape(printable(text))


def facts(fit: Fit) -> dict[str, str]:
    """What was fitted, to which rows, how, and under which priors."""
    model, posterior, encoding = fit.model, fit.posterior, fit.model.encoding
    dropped = f" ({fit.dropped:,} dropped for missing values)" if fit.dropped else ""
    lines = {"Formula": encoding.formula} if encoding.formula else {}
    lines["Rows"] = describe_rows(encoding.recipe.weight_kind, model.statistics) + dropped
    if trials := trial_counts(model):
        lines["Trials"] = ", with ".join(map(rounded, trials.values()))
        lines["Trials"] += " successes" * (len(trials) > 1)
        lines["Trials"] += ", by weight" * fit.is_design_based
    if encoding.classes is not None:
        classes, counts = encoding.classes.tolist(), model.statistics["class_counts"]
        if len(classes) == 2:
            share = f"{counts[1] / counts.sum():.2%} by weight"
            events = share if fit.is_design_based else f"{rounded(counts[1])} rows"
            lines["Event"] = f"{wording(model).response} = {classes[1]} ({events})"
        else:
            lines["Classes"] = listing(classes, 12)
    if outcomes := model.outcome_counts:
        total = sum(outcomes.values())
        lines["Outcomes"] = ", ".join(
            f"{count / total:.1%} {kind}" if fit.is_design_based else f"{rounded(count)} {kind}"
            for kind, count in outcomes.items()
        )
    if encoding.groups:
        sizes = {wording(model).block(term): len(term.levels) for term in encoding.groups}
        lines["Groups"] = ", ".join(f"{name} ({size:,})" for name, size in sizes.items())
    if steps := [f"{each.timing.step} for {each.label}" for each in encoding.blocks if each.timing]:
        lines["Time step"] = ", ".join(steps)
    if encoding.absorbed:
        lines["Absorbed"] = _absorbed(fit)
    pooled = f", pooled over {posterior.imputations} imputations" * (posterior.imputations > 1)
    lines["Method"] = _method(fit) + pooled
    if fit.has_own_errors:
        lines["Errors"] = _errors(fit)
    if found := criteria_to_show(fit):
        lines["Fit"] = ", ".join(f"{TITLES[name]} {value:z.2f}" for name, value in found.items())
    lines["Engine"] = f"{posterior.engine}: {posterior.reason}"
    lines["Priors"] = _priors(fit)
    if fit.calibration is not None:
        lines["Calibration"] = f"on {fit.calibration.source}"
    if posterior.edited:
        given = ", with ours for new rows" * (posterior.edited == "rows")
        lines["Likelihood"] = f"that of your PyMC model{given}"
    if rules := _decision(fit):
        lines["Decision"] = "; ".join(rules)
    return lines


def _absorbed(fit: Fit) -> str:
    encoding, parts = fit.model.encoding, []
    for factor, block in zip(encoding.parsed.absorbed, encoding.absorbed, strict=True):
        count = len(encoding.learnt.left_out.get(factor.key, ()))
        left_out = f"; {count:,} left out, whose outcomes never vary" * bool(count)
        parts.append(f"{wording(fit.model).block(block)} ({len(block.levels):,}{left_out})")
    redundant = encoding.learnt.redundant
    return ", ".join(parts) + f", which replace {listing(redundant)}" * bool(redundant)


def leading_facts(fit: Fit) -> dict[str, str]:
    """The facts less the engines that did not run, and less the priors that were not chosen."""
    lines, choice = facts(fit), fit.model.prior
    lines["Engine"] = _PASSED_OVER.sub("", lines["Engine"])
    if fit.posterior.by_hand or choice == "flat" or not fit.model.priors:
        return lines
    if isinstance(choice, str):
        return lines | {"Priors": choice}
    return lines | {"Priors": "; ".join([*_listed(choice), "any others weak"])}


def _decision(fit: Fit) -> list[str]:
    decision, classes = fit.decision, fit.model.encoding.classes
    labels = [] if classes is None else classes.tolist()
    rules = [] if decision.threshold is None else [f"threshold {decision.threshold:g}"]
    for true, row in zip(labels, decision.costs or [], strict=False):
        wrong = [(chosen, cost) for chosen, cost in zip(labels, row, strict=True) if cost]
        rules += [f"choosing {chosen} for a true {true} costs {cost:g}" for chosen, cost in wrong]
    shares = zip(labels, decision.prevalence or [], strict=False)
    return rules + [f"prevalence of {label} {share:g}" for label, share in shares]


def _method(fit: Fit) -> str:
    posterior = fit.posterior
    if posterior.stopped_short and posterior.history is not None:
        return f"step {len(posterior.history) - 1:,} of an optimiser, short of the optimum"
    if posterior.is_point:
        kind = "posterior mode" if fit.model.probabilistic else "point estimate"
        kind = "maximum likelihood" if fit.is_mle else kind
        kind = "restricted maximum likelihood (REML)" if fit.model.is_restricted else kind
        if posterior.satterthwaite is None or fit.has_own_errors:
            return kind
        variances = "" if fit.model.is_restricted else "errors from the restricted variances and "
        return f"{kind}, with {variances}Satterthwaite's degrees of freedom"
    kind = "full posterior" if posterior.method == "sample" else "Laplace approximation"
    kind = "pseudo-posterior" if fit.has_own_errors else kind
    return f"{kind}, {posterior.shape[0]} chains of {posterior.shape[1]:,} draws"


def _errors(fit: Fit) -> str:
    errors, known = fit.model.encoding.recipe.jackknife, fit.posterior.satterthwaite
    if known is None:  # saved before the jackknife, or an exact fit
        return str(errors)
    return f"{errors}, by a jackknife of {known.most + 1:,.0f} {errors.noun}s"


def _priors(fit: Fit) -> str:
    choice, priors = fit.model.prior, fit.model.priors
    if fit.posterior.by_hand:
        return "those of your PyMC model"
    if choice == "flat" or not priors:
        return "flat" if choice == "flat" else "none apply"
    return (f"{choice}: " if isinstance(choice, str) else "") + "; ".join(_listed(priors))


def _listed(priors: Mapping[str, Prior]) -> list[str]:
    shown = [f"{label} ~ {prior}" for label, prior in list(priors.items())[:_MOST_PRIORS]]
    return shown + [f"{len(priors) - _MOST_PRIORS:,} more in prior_"] * (len(priors) > _MOST_PRIORS)


def leading_rows(fit: Fit, most: int) -> pd.DataFrame:
    """The summary, cut to `most` rows without losing the scales that follow many coefficients."""
    scales = np.flatnonzero(~fit.model.coefficient_rows)[: most // 4]
    order = np.arange(len(fit.model.labels))
    if len(order) > most and fit.model.encoding.formula:  # factors with many levels give way
        order = np.argsort([bool(each.fold()) for each in readable(fit.model)], kind="stable")
    rest = order[~np.isin(order, scales)][: most - len(scales)]
    return summarise(fit, rows=np.union1d(rest, scales), corrected=True)


def format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers as text, with the digits that each kind of column deserves."""
    formats = {"r_hat": "{:.3f}", "ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "p_value": "{:.3g}"}
    formats |= {"df": "{:.0f}", "df_denominator": "{:.1f}"} | dict.fromkeys(TITLES, "{:.2f}")
    formats |= {"dof": "{:.1f}", "Shift": "{:z.2f}", "Width ratio": "{:.2f}"}

    def cell(value: object, column: object) -> str:
        if not isinstance(value, float | np.floating):
            return "" if value is None else printable(value)
        if np.isnan(value):
            return ""
        plain = "{:.0f}" if 1000 <= abs(float(value)) < 1e9 else "{:#.4g}"
        return formats.get(str(column), plain).format(value)

    text = pd.DataFrame({name: [cell(v, name) for v in table[name]] for name in table.columns})
    text = text.set_axis(table.index.map(printable)).rename_axis(None)
    return text.rename(columns=printable)


def table_text(table: pd.DataFrame) -> str:
    with pd.option_context("display.unicode.east_asian_width", True, "display.max_colwidth", None):
        return format_table(table).to_string()


def wrapped(text: str, label: str = "") -> str:
    indent = " " * len(label)
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=label,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def _notes(fit: Fit) -> list[str]:
    hidden = len(fit.model.labels) - _MOST_ROWS
    more = f" summary() has {hidden:,} more rows." if hidden > 0 else ""
    if fit.posterior.sample_stats and fit.posterior.shape[1] >= 100:
        least = effective_sizes(fit, _MOST_ROWS).min()
        more = f" The least effective sample size (bulk, tail or sd) is {least:,.0f}.{more}"
    details = ["prior_ has each prior, and engine_reason_ the choice of engine."]
    if has_follow_up(fit) and fit.model.link == "log" and fit.model.encoding.columns:
        ratio = fit.model.ratio_name.lower()
        more += f" Each slope is the log of the {ratio}, which table(exponentiate=True) gives."
    if fit.is_mle and fit.model.encoding.absorbed and fit.regression.is_normal:
        more += " The MLE of sigma runs low with absorbed effects. Its interval allows for them."
    return [
        f"Intervals are 95%, equal-tailed.{more}",
        *details * (leading_facts(fit) != facts(fit)),
    ]


def _warnings(fit: Fit) -> list[str]:
    return [f"Warning: {text}" for text in fit.warnings]


def heading(fit: Fit) -> list[str]:
    lines = (wrapped(text, f"{name + ':':<9} ") for name, text in leading_facts(fit).items())
    return [fit.model.title, *lines]


def fit_text(fit: Fit) -> str:
    head = [*heading(fit), *map(wrapped, _warnings(fit))]
    table = table_text(leading_rows(fit, _MOST_ROWS))
    return "\n".join([*head, "", table, "", *map(wrapped, _notes(fit))])


def fit_html(fit: Fit, notation: str) -> str:
    head = [f"<b>{name}:</b> {escaped(text)}" for name, text in leading_facts(fit).items()]
    head += map(escaped, _warnings(fit))
    table = format_table(leading_rows(fit, _MOST_ROWS)).to_html(border=0)
    notes = "<br>".join(map(escaped, _notes(fit)))
    body = f"<p>{'<br>'.join(head)}</p>{notation}{table}<p>{notes}</p>"
    return in_notebook(fit.model.title, body)


def in_notebook(title: str, body: str) -> str:
    """The classes keep MathJax from reading what lies between two $ in users' names as TeX."""
    return f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escaped(title)}</h4>{body}</div>'
