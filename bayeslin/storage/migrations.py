"""Bringing the header of an older file up to date, so that reading knows one format only."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bayeslin.families import FAMILIES
from bayeslin.families.base import is_shipped

type Header = dict[str, Any]

_FORMAT_1_LINKS = {  # each family's default
    **dict.fromkeys(["gaussian", "student-t"], "identity"),
    **dict.fromkeys(["gamma", "poisson", "negative-binomial"], "log"),
    **dict.fromkeys(["bernoulli", "binomial", "ordinal"], "logit"),
}


def _rename_warnings(header: Header) -> None:
    posterior = header["posterior"]
    header["data_warnings"] = header.pop("cautions")
    posterior["failed_checks"] = posterior.pop("faults")
    posterior["convergence_warnings"] = posterior.pop("doubts")


def _make_trials_an_extra(header: Header) -> None:
    recipe = header["encoding"]["recipe"]
    column = recipe.pop("trials")
    recipe["extras"] = {} if column is None else {"trials": column}
    recipe["counts"] = list(recipe["extras"])


def _keep_independent_terms_whole(header: Header) -> None:
    encoding = header["encoding"]
    encoding["split_by_term"] = "||" in (encoding["recipe"]["formula"] or "")


def _keep_formulas_dense(header: Header) -> None:
    recipe = header["encoding"]["recipe"]
    recipe["sparse"] &= recipe["formula"] is None or recipe["coded"]


def _fill_in_new_entries(header: Header) -> None:
    header["extent"] = header["encoding"]["recipe"]["weight_kind"] = None
    header["posterior"] |= {"imputations": 1, "path": None, "stopped_short": False}


def _recognise_own_family(header: Header) -> None:
    """A family or a link that was not shipped then was the user's own, whatever we ship now."""
    family, link = (header["parameters"].get(name) for name in ("family", "link"))
    links = None, "identity", "log", "logit", "probit"
    if family not in (None, *_FORMAT_1_LINKS) or link not in links:
        header["own_family"] = family


def _keep_the_default_link(header: Header) -> None:
    """A link that a user's class added to one of format 1's families did not become its default."""
    parameters = header["parameters"]
    if (family := parameters.get("family")) in _FORMAT_1_LINKS and parameters["link"] is None:
        names = [family, "bernoulli"] if family == "binomial" else [family]
        if not all(is_shipped(kind) for name in names for kind in FAMILIES[name].values()):
            parameters["link"] = _FORMAT_1_LINKS[family]


def _keep_the_order_of_classes(header: Header) -> None:
    classes = header["encoding"]["classes"] or []
    header["encoding"]["sorts_classes"] = classes == sorted(classes)


def _drop_the_overall_preset(header: Header) -> None:
    """Format 2 could ask for format 1's generative prior, whole or for "*". Its numbers stay."""
    if header["estimator"] not in ("gda", "fisher", "naive-bayes"):
        return
    for holder in header, header["parameters"]:
        if holder["prior"] == "weak-overall":
            holder["prior"] = "weak"
        elif isinstance(holder["prior"], dict):
            holder["prior"]["pairs"] = [pair for pair in holder["prior"]["pairs"] if pair[0] != "*"]


def _rename_the_smooth_hazard(header: Header) -> None:
    """Format 2's "cox" had a smooth baseline. In format 1, that name was a user's own."""
    parameters = header["parameters"]
    if parameters.get("family") == "cox" and not header.get("own_family"):
        parameters["family"] = "spline-hazard"


def _leave_priors_unsettled(header: Header) -> None:
    """They follow from the statistics, so `old_priors` works them out once those are read."""
    header["settled"] = None


def _keep_the_stream(header: Header) -> None:
    header["posterior"]["frozen_stream"] = False


def _keep_the_formulas_meaning(header: Header) -> None:
    from bayeslin.storage.old_formulas import respelt

    for holder in header["encoding"]["recipe"], header["parameters"]:
        if holder.get("formula"):
            holder["formula"] = respelt(holder["formula"])


# By the format that they upgrade. Each step edits the header in place.
_STEPS: Mapping[int, Sequence[Callable[[Header], None]]] = {
    1: (
        _rename_warnings,
        _fill_in_new_entries,
        _keep_formulas_dense,
        _make_trials_an_extra,
        _keep_independent_terms_whole,
        _recognise_own_family,
    ),
    2: (
        _keep_the_formulas_meaning,
        _keep_the_default_link,
        _keep_the_order_of_classes,
        _drop_the_overall_preset,
        _rename_the_smooth_hazard,
        _leave_priors_unsettled,
        _keep_the_stream,
    ),
}


def upgrade(header: Header, written_in: int, present: int) -> None:
    for version in range(written_in, present):
        for step in _STEPS[version]:
            step(header)
