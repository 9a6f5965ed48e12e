"""The netCDF file: a JSON header that points to numeric arrays, each with a checksum."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import numpy as np

from bayeslin.atomic import replacing
from bayeslin.errors import BayeslinError, LimitError, StorageError
from bayeslin.limits import require_memory
from bayeslin.storage.migrations import upgrade

FORMAT = 3
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# What h5py, NumPy, Arrow and our own constructors raise on contents that make no sense.
_DAMAGE = (
    OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError,
    AssertionError, StopIteration,
)  # fmt: skip

type Reference = dict[str, Any]


class Writer:
    def __init__(self, groups: Mapping[str, Any]) -> None:
        """`groups` are the xarray datasets that ArviZ reads."""
        self.groups = groups
        self.variables: dict[str, Any] = {}

    def put(self, name: str, values: Any) -> Reference:
        """Refer to an array. It is stored in our own group unless `name` is in one of ArviZ's."""
        array = np.asarray(values)
        group, _, variable = name.partition("/")
        path = None
        if group in self.groups and variable in self.groups[group].data_vars:
            path = name
        elif array.size:
            name = name.replace("/", ".")
            path = f"bayeslin/{name}"
            self.variables[name] = [f"{name}.{axis}" for axis in range(array.ndim)], array
        return {
            "variable": path,
            "dtype": array.dtype.name,
            "shape": list(array.shape),
            # Sums round differently in another memory layout.
            "layout": np.argsort([-abs(step) for step in array.strides], stable=True).tolist(),
            "sha256": _digest(array),
        }

    def write(self, path: str | os.PathLike[str], header: Mapping[str, Any]) -> None:
        import xarray as xr

        text = json.dumps(header)
        attributes = {
            "bayeslin_format": FORMAT,
            "bayeslin_version": metadata.version("bayeslin"),
            "bayeslin_fit": text,
            "bayeslin_sha256": hashlib.sha256(text.encode()).hexdigest(),
        }
        groups = {name: _with_plain_labels(group) for name, group in self.groups.items()}
        own = {"/": xr.Dataset(attrs=attributes), "bayeslin": xr.Dataset(self.variables)}
        # HDF5 does not survive a failed write, as on a full disk, so it only writes to memory.
        contents = xr.DataTree.from_dict(groups | own).to_netcdf(engine="h5netcdf")
        # The view is released here: left in a traceback, it crashes Python 3.12's collector.
        with contents, replacing(path) as temporary, temporary.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())


def _with_plain_labels(group: Any) -> Any:
    """Coordinates that netCDF can hold. They are for ArviZ; loading reads none of them."""
    plain = {}
    for name, labels in group.coords.items():
        if not (isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf"):
            texts = (str(label).replace("\0", "") for label in labels.to_index())
            plain[name] = np.array([t.encode(errors="replace").decode() for t in texts], object)
    return group.assign_coords(plain)


def _digest(array: np.ndarray) -> str:
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel()
    return hashlib.sha256(flat.data).hexdigest()


class Reader:
    def __init__(self, file: Any) -> None:
        import h5py

        self.file = file
        text = file.attrs["bayeslin_fit"]
        text = text if isinstance(text, bytes) else text.encode()
        if hashlib.sha256(text).hexdigest() != file.attrs["bayeslin_sha256"]:
            raise ValueError("its header does not match its checksum")
        self.header = json.loads(text)
        linked = file.visititems_links(
            lambda name, link: None if isinstance(link, h5py.HardLink) else name
        )
        if linked is not None:
            raise ValueError(f"{linked} links to something else")

    def get(self, reference: Reference) -> np.ndarray:
        path, dtype, shape = reference["variable"], np.dtype(reference["dtype"]), reference["shape"]
        if dtype.kind not in "biuf":
            raise ValueError(f"{path} is not numeric")
        values = np.zeros(0)
        if path is not None:
            stored = self.file[path]
            if stored.external or stored.is_virtual or stored.dtype.kind not in "biuf":
                raise ValueError(f"{path} is not a plain array")
            if stored.size != math.prod(shape):
                raise ValueError(f"{path} has the wrong size")
            require_memory(stored.nbytes / 4, "Loading this fit", "Save it without its data.")
            values = np.asarray(stored[()])
        values = values.astype(dtype, copy=False).reshape(shape)
        if _digest(values) != reference["sha256"]:
            raise ValueError(f"{path} does not match its checksum")
        layout = reference["layout"]
        return np.asarray(values.transpose(layout), order="C").transpose(
            np.argsort(layout).tolist()
        )


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Reader]:
    """Whatever goes wrong inside, with the file or with what it says, is a `StorageError`."""
    import h5py

    name = os.fspath(path)
    foreign = StorageError(f"{name!r} is not a bayeslin fit. Name a file from save() or --out.")
    try:
        with open(os.path.expanduser(name), "rb") as file:
            start = file.read(len(_SIGNATURE))
    except OSError as error:
        raise StorageError(f"Cannot read {name!r}: {error.strerror}. Check the path.") from None
    if not _SIGNATURE.startswith(start):
        raise foreign
    try:
        with h5py.File(os.path.expanduser(name), "r", locking=False) as hdf:
            if "bayeslin_format" not in hdf.attrs:
                raise foreign
            if (version := int(np.ravel(hdf.attrs["bayeslin_format"])[0])) > FORMAT:
                raise StorageError(
                    f"{name!r} has format {version}, from a newer bayeslin "
                    f"({hdf.attrs.get('bayeslin_version')!r:.20}), and this release reads format "
                    f"{FORMAT}. Upgrade bayeslin."
                )
            reader = Reader(hdf)
            upgrade(reader.header, version, FORMAT)
            yield reader
    except (StorageError, LimitError):
        raise
    except BayeslinError as error:
        raise StorageError(f"{name!r} holds a fit that cannot be used: {error}") from error
    except _DAMAGE as error:
        raise StorageError(
            f"{name!r} is cut short, damaged or edited ({str(error)!r:.150}). Copy it again, or "
            "refit."
        ) from error
