"""The training rows in a saved fit."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from bayeslin.data.design import Block, Design
from bayeslin.fit import Fit
from bayeslin.storage.container import Reader, Writer


def write_rows(writer: Writer, fit: Fit, rows: Design) -> dict[str, Any]:
    arrays = {"y": rows.y, "weights": rows.weights, "offset": rows.offset, **rows.extras}
    arrays["clusters"] = rows.clusters
    if sparse.issparse(rows.X):
        arrays |= {"data": rows.X.data, "indices": rows.X.indices, "indptr": rows.X.indptr}
    else:
        arrays["X"] = rows.X
    for number, block in enumerate(rows.blocks):
        arrays |= {f"codes_{number}": block.codes, f"Z_{number}": block.values}
    if fit.index is not None:
        arrays["table"] = _packed(pd.DataFrame(index=fit.index) if fit.table is None else fit.table)
    return {
        name: writer.put(f"rows/{name}", array)
        for name, array in arrays.items()
        if array is not None
    }


def read_rows(reader: Reader, state: dict[str, Any], encoding: Any) -> dict[str, Any]:
    """The `rows`, `index` and `table` of a fit."""
    arrays = {name: reader.get(reference) for name, reference in state.items()}
    shape = len(arrays["y"]), len(encoding.columns)
    if "X" in arrays:
        X = arrays["X"]
    else:
        X = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
        X.check_format()  # SciPy's compiled loops trust the indices
    if X.shape != shape:
        raise ValueError("its rows do not match its columns")
    blocks = tuple(
        Block(arrays[f"Z_{number}"], arrays[f"codes_{number}"] if block.levels else None)
        for number, block in enumerate(encoding.blocks)
    )
    extras = {name: arrays[name] for name in encoding.extras}
    rows = Design(X, arrays["y"], arrays.get("weights"), arrays.get("offset"), extras, blocks)
    if "clusters" in arrays:
        rows = replace(rows, clusters=arrays["clusters"].reshape(len(rows), -1))
    if "table" not in arrays:
        return {"rows": rows}
    stored = pa.ipc.open_stream(pa.py_buffer(arrays["table"])).read_all()
    stored.validate(full=True)
    table = stored.to_pandas()
    return {"rows": rows, "index": table.index, "table": table if table.shape[1] else None}


def _packed(table: pd.DataFrame) -> np.ndarray:
    """An Arrow stream, which keeps the types, level orders and index that netCDF would lose."""
    index = table.index
    if not isinstance(index, pd.RangeIndex):
        levels = [_storable(index.get_level_values(at)) for at in range(index.nlevels)]
        index = pd.MultiIndex.from_arrays(levels) if index.nlevels > 1 else levels[0]
    columns = {name: _storable(column).array for name, column in table.items()}
    frame = pd.DataFrame(columns, index, copy=False)
    # Arrow would count no rows in a frame without columns, and so drop a RangeIndex.
    stored = pa.Table.from_pandas(frame, preserve_index=None if columns else True)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, stored.schema, options=options) as stream:
        stream.write_table(stored)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _storable(values: Any) -> Any:
    """Values without a plain Arrow type, such as intervals or mixed labels, become text."""
    if isinstance(values.dtype, pd.SparseDtype):
        return values.astype(object).infer_objects()
    with suppress(pa.ArrowException, OverflowError):
        kind = pa.array(values, from_pandas=True).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)):
            return values
    return values.map(str)  # categories keep their order
