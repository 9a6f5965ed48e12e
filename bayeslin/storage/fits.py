"""A fit as a header and arrays. Each name written here is part of the format."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.analysis.inference_data import to_datatree
from bayeslin.data.borrowed import BorrowedRows
from bayeslin.data.design import Design, NoRows
from bayeslin.data.encoding import Encoding
from bayeslin.data.extent import Extent
from bayeslin.data.moments import Moments, Statistics
from bayeslin.data.quantiles import Quantiles
from bayeslin.data.repeats import Repeats
from bayeslin.data.survey import encoding_from_json
from bayeslin.decision import Decision
from bayeslin.engines.choice import ENGINES, METHODS
from bayeslin.errors import StorageError, require_choice
from bayeslin.fit import Fit
from bayeslin.model import Settled, Specification
from bayeslin.posterior import EDITS, Params, Posterior
from bayeslin.prediction.compaction import without_rows
from bayeslin.prediction.extrapolation import keeping_leverage
from bayeslin.priors import Prior, PriorChoice, prior_from_json, prior_to_json, read_choice
from bayeslin.regression.jackknife.correction import Correction
from bayeslin.regression.step_baseline import StepBaseline
from bayeslin.satterthwaite import Satterthwaite
from bayeslin.storage import old_priors
from bayeslin.storage.calibration import (
    read_calibration,
    read_leverage,
    write_calibration,
    write_leverage,
)
from bayeslin.storage.container import Reader, Writer
from bayeslin.storage.rows import read_rows, write_rows
from bayeslin.terms.absorbed import ABSORBED

# The first of each name is the public class.
_ENGINES: dict[str, Any] = {engine.name: type(engine) for engine in ENGINES}
# A posterior's fields: those in the header, those that hold named arrays, and single arrays.
_PLAIN: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("method", "engine", "reason"), str),
    **dict.fromkeys(("seed", "imputations"), int),
    **dict.fromkeys(("independent", "stopped_short", "frozen_stream"), bool),
    **dict.fromkeys(("shape", "failed_checks", "convergence_warnings"), tuple),
}
_GROUPS = {"draws": "posterior"} | {name: name for name in ("sample_stats", "errors", "deviations")}
_ARRAYS = "history", "path"
_SUMMARIES: dict[str, Any] = {"moments": Moments, "repeats": Repeats}  # statistics stored by field


def write_fit(
    path: str | os.PathLike[str],
    fit: Fit,
    estimator: str,
    parameters: Mapping[str, Any],
    include_data: bool,
) -> None:
    model, posterior, decision = fit.model, fit.with_log_likelihood().posterior, fit.decision
    if include_data and isinstance(fit.rows, BorrowedRows):
        fit = replace(fit, rows=fit.rows.in_memory())
    if not (include_data and isinstance(fit.rows, Design)):
        fit = without_rows(keeping_leverage(fit), "they are not saved")
    tree = to_datatree(fit).children if fit.affords_draws else {}
    writer = Writer({name: group.to_dataset() for name, group in tree.items()})
    header = {
        "estimator": estimator,
        "parameters": {name: _to_json(name, value) for name, value in parameters.items()},
        "encoding": model.encoding.to_json(),
        "prior": _to_json("prior", model.prior),
        "own_family": model.specification.own_family,
        "settled": _write_settled(writer, model.settled),
        "decision": {
            "threshold": decision.threshold,
            "costs": decision.costs,
            "prevalence": decision.prevalence,
        },
        "data_warnings": list(fit.data_warnings),
        "dropped": int(fit.dropped),
        "statistics": _write_statistics(writer, model.statistics),
        "extent": _write_extent(writer, fit.extent),
        "calibration": write_calibration(writer, fit.calibration),
        "leverage": write_leverage(writer, fit.leverage),
        "posterior": _write_posterior(writer, posterior),
        "rows": write_rows(writer, fit, fit.rows) if isinstance(fit.rows, Design) else None,
    }
    if fit.baseline is not None:
        header["baseline"] = _write_baseline(writer, fit.baseline)
    if (correction := fit.corrected) is not None:
        spread = None if correction.spread is None else writer.put("correction", correction.spread)
        header["correction"] = {"spread": spread} | {
            name: getattr(correction, name) for name in ("cause", "remedy", "errors")
        }
    writer.write(path, header)


def read_parameters(reader: Reader) -> dict[str, Any]:
    return {name: _from_json(value) for name, value in reader.header["parameters"].items()}


def read_fit(reader: Reader, specify: Callable[[Encoding, PriorChoice], Specification]) -> Fit:
    header = reader.header
    posterior = _read_posterior(reader, header["posterior"])
    encoding = encoding_from_json(header["encoding"])
    prior = read_choice(_from_json(header["prior"]), posterior.method)
    specification = specify(encoding, prior)
    # Format 1 does not say whose a family was, if its name was one of ours already.
    _require_same_family(
        header.get("own_family", specification.own_family), specification.own_family
    )
    statistics = _read_statistics(reader, header["statistics"])
    settled = _read_settled(reader, specification, statistics)
    model = replace(specification, settled=settled).build(statistics)
    for name, dims in model.dims.items() if posterior.draws else ():
        if name == ABSORBED and name not in posterior.draws:  # they are made on demand
            continue
        if posterior.draws[name].shape != (posterior.size, *(len(model.coords[d]) for d in dims)):
            raise ValueError(f"the draws of {name} do not match its model")

    why = EDITS.get(posterior.edited, "this fit was saved without them")
    rows: dict[str, Any] = {"rows": NoRows(why)}
    if header["rows"] is not None:
        rows = read_rows(reader, header["rows"], encoding)
    decision, chosen = Decision(), header["decision"]
    if encoding.classes is not None:
        rule = chosen["threshold"], chosen["costs"], chosen["prevalence"]
        decision = Decision.read(encoding.classes, *rule)
    data_warnings, dropped = tuple(map(str, header["data_warnings"])), int(header["dropped"])
    return Fit(
        model,
        posterior,
        **rows,
        dropped=dropped,
        data_warnings=data_warnings,
        decision=decision,
        correction=_read_correction(reader, header.get("correction"), len(model.labels)),
        extent=_read_extent(reader, header["extent"]),
        calibration=read_calibration(reader, header.get("calibration")),
        leverage=read_leverage(reader, header.get("leverage")),
        baseline=_read_baseline(reader, header.get("baseline")),
    )


def _read_correction(
    reader: Reader, state: Mapping[str, Any] | None, labels: int
) -> Correction | None:
    if state is None:
        return None
    spread = state["spread"] and reader.get(state["spread"]).reshape(2, labels)
    errors = state["errors"] and str(state["errors"])
    return Correction(str(state["cause"]), str(state["remedy"]), errors, spread)


def _require_same_family(saved: str | None, present: str | None) -> None:
    """One of ours and a user's own may share a name, and need not share a meaning."""
    if saved and not present:
        raise StorageError(
            f"This fit was made with a Family of your own, named {saved!r:.60}, which is not the "
            "one that bayeslin now ships. Define your class before loading it."
        )
    if present and not saved:
        raise StorageError(
            f"This fit was made with bayeslin's family {present!r}, which a class of yours has "
            "replaced. Load it before defining that class, or give the class another name."
        )


def _write_posterior(writer: Writer, posterior: Posterior) -> dict[str, Any]:
    state = {name: getattr(posterior, name) for name in _PLAIN}
    if posterior.log_likelihood is not None:
        state["log_likelihood"] = posterior.log_likelihood
    if posterior.edited:
        state["edited"] = posterior.edited
    if posterior.satterthwaite is not None:
        given = {
            k: np.asarray(v) for k, v in vars(posterior.satterthwaite).items() if v is not None
        }
        state["satterthwaite"] = _write_arrays(writer, "satterthwaite", given)
    for name, group in _GROUPS.items():
        state[name] = _write_arrays(writer, group, getattr(posterior, name))
    for name in _ARRAYS:
        array = getattr(posterior, name)
        state[name] = None if array is None else writer.put(name, array)
    return state


def _read_posterior(reader: Reader, state: Mapping[str, Any]) -> Posterior:
    require_choice("method", state["method"], METHODS)
    chains, draws = state["shape"]
    fields: dict[str, Any] = {name: kind(state[name]) for name, kind in _PLAIN.items()}
    fields |= {
        name: _read_arrays(reader, state[name]) for name in _GROUPS if state[name] is not None
    }
    fields |= {name: reader.get(state[name]) for name in _ARRAYS if state[name] is not None}
    fields["shape"] = chains, draws
    if "log_likelihood" in state:
        fields["log_likelihood"] = float(state["log_likelihood"])
    if "edited" in state:
        require_choice("edited", state["edited"], EDITS)
        fields["edited"] = state["edited"]
    if "satterthwaite" in state:
        parts: dict[str, Any] = dict(_read_arrays(reader, state["satterthwaite"]))
        fields["satterthwaite"] = Satterthwaite(**{**parts, "most": float(parts["most"])})
    return Posterior(**fields)


def _write_statistics(writer: Writer, statistics: Statistics) -> dict[str, Any]:
    def write(name: str, value: Any) -> dict[str, Any]:
        if isinstance(value, Quantiles):
            return {"quantiles": writer.put(name, np.array([value.values, value.weights]))}
        for key, kind in _SUMMARIES.items():
            if isinstance(value, kind):
                parts = {part: getattr(value, part) for part in kind.__annotations__}
                return {key: _write_arrays(writer, name, parts)}
        return writer.put(name, value)

    return {name: write(f"statistics/{name}", value) for name, value in statistics.items()}


def _read_statistics(reader: Reader, state: Mapping[str, Any]) -> Statistics:
    def read(reference: dict[str, Any]) -> Any:
        if "quantiles" in reference:
            return Quantiles(*reader.get(reference["quantiles"]))
        for key in _SUMMARIES.keys() & reference:
            parts = _read_arrays(reader, reference[key])
            return _SUMMARIES[key](**{**parts, "count": float(parts["count"])})
        return reader.get(reference)

    return {name: read(reference) for name, reference in state.items()}


def _write_extent(writer: Writer, extent: Extent) -> dict[str, Any] | None:
    if not len(extent.total):
        return None
    # One array, since each costs some kilobytes in the file.
    columns = np.array([extent.lowest, extent.highest, extent.total])
    return {"rows": extent.rows, "columns": writer.put("extent", columns)}


def _read_extent(reader: Reader, state: Mapping[str, Any] | None) -> Extent:
    if state is None:
        return Extent.unknown()
    lowest, highest, total = reader.get(state["columns"])
    return Extent(lowest, highest, total, int(state["rows"]))


def _write_baseline(writer: Writer, baseline: StepBaseline) -> dict[str, Any]:
    arrays = {name: getattr(baseline, name) for name in StepBaseline.__annotations__}
    spread = _write_arrays(writer, "baseline_spread", arrays.pop("spread"))
    return {"arrays": _write_arrays(writer, "baseline", arrays), "spread": spread}


def _read_baseline(reader: Reader, state: Mapping[str, Any] | None) -> StepBaseline | None:
    if state is None:
        return None
    spread = state["spread"] and _read_arrays(reader, state["spread"])
    return StepBaseline(**_read_arrays(reader, state["arrays"]), spread=spread)


def _write_arrays(
    writer: Writer, group: str, arrays: Mapping[str, Any] | None
) -> dict[str, Any] | None:
    if arrays is None:
        return None
    return {name: writer.put(f"{group}/{name}", values) for name, values in arrays.items()}


def _read_arrays(reader: Reader, references: Mapping[str, Any]) -> Params:
    return {name: reader.get(reference) for name, reference in references.items()}


def _write_settled(writer: Writer, settled: Settled) -> dict[str, Any]:
    """Arrays are stored by number, since their names may hold any text of the user's."""
    return {
        name: _to_json(name, value)
        if isinstance(value, Prior)
        else writer.put(f"prior/{at}", value)
        for at, (name, value) in enumerate(settled.items())
    }


def _read_settled(reader: Reader, specification: Specification, statistics: Statistics) -> Settled:
    if (state := reader.header["settled"]) is None:
        return old_priors.settled(reader.header, specification, statistics)
    return {
        name: _from_json(value) if "prior" in value else reader.get(value)
        for name, value in state.items()
    }


def _to_json(name: str, value: Any) -> Any:
    match value:
        case np.generic():
            return value.item()
        case None | str() | int() | float():
            return value
        case list() | tuple() | np.ndarray():
            return [_to_json(name, each) for each in value]
        case Prior():
            return {"prior": prior_to_json(value)}
        case Mapping():
            return {"pairs": [[_to_json(name, k), _to_json(name, v)] for k, v in value.items()]}
    if type(value) in _ENGINES.values():
        # These are the public arguments of its constructor, whose names never change.
        options = {option: _to_json(name, each) for option, each in vars(value).items()}
        return {"engine": value.name, "options": options}
    raise StorageError(f"{name}={value!r:.60} cannot be saved. Refit with a plain value.")


def _from_json(state: Any) -> Any:
    match state:
        case {"prior": prior}:
            return prior_from_json(prior)
        case {"pairs": pairs}:
            return {key: _from_json(value) for key, value in pairs}
        case {"engine": name, "options": options}:
            return _ENGINES[name](**options)
    return state
