"""What a saved fit keeps of its errors and its leverages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin.calibration import LEVELS, Bounds, Calibration, ErrorTable
from bayeslin.data.leverage import Leverage
from bayeslin.storage.container import Reader, Writer

type State = Mapping[str, Any] | None


def write_calibration(writer: Writer, calibration: Calibration | None) -> State:
    if calibration is None:
        return None

    def put(name: str, table: ErrorTable) -> State:
        columns = np.column_stack([table.knots, table.at_bounds, table.quantiles])
        return writer.put(f"calibration/{name}", columns)

    return {
        "table": put("table", calibration.table),
        "new_groups": calibration.new_groups and put("new_groups", calibration.new_groups),
        "count": calibration.count,
        "held_out": calibration.held_out,
        "prevalence": calibration.prevalence,
        **vars(calibration.bounds),
    }


def read_calibration(reader: Reader, state: State) -> Calibration | None:
    if state is None:
        return None

    def get(reference: Any) -> ErrorTable:
        columns = reader.get(reference)
        if columns.shape[1:] != (3 + len(LEVELS),):
            raise ValueError("its calibration has other levels")
        return ErrorTable(columns[:, 0], columns[:, 3:], columns[:, 1:3])

    return Calibration(
        get(state["table"]),
        None if state["new_groups"] is None else get(state["new_groups"]),
        int(state["count"]),
        bool(state["held_out"]),
        Bounds(float(state["floor"]), float(state["ceiling"]), bool(state["whole"])),
        state["prevalence"],
    )


def write_leverage(writer: Writer, leverage: Leverage | None) -> State:
    if leverage is None:
        return None
    columns = writer.put("leverage", np.vstack([leverage.centre, leverage.whitening]))
    return {"columns": columns, "count": leverage.count, "limit": leverage.limit}


def read_leverage(reader: Reader, state: State) -> Leverage | None:
    if state is None:
        return None
    columns = reader.get(state["columns"])
    return Leverage(columns[0], columns[1:], float(state["count"]), float(state["limit"]))
