"""The netCDF file: a JSON header that points to numeric arrays, and a checksum of it all."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from typing import Any, BinaryIO

import numpy as np

from bayeslin.atomic import replacing
from bayeslin.errors import BayeslinError, LimitError, StorageError
from bayeslin.limits import require_memory
from bayeslin.storage.migrations import upgrade

FORMAT = 3
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The file ends with this word and the SHA-256 of all that comes before it. HDF5 ignores both.
_SEAL = b"bayeslin_seal"
_SEAL_BYTES = len(_SEAL) + 32
_CHUNK = 2**20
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
        }

    def write(self, path: str | os.PathLike[str], header: Mapping[str, Any]) -> None:
        import xarray as xr

        attributes = {
            _SEAL.decode(): "sha256",  # first, so that it outlasts the loss of the file's end
            "bayeslin_format": FORMAT,
            "bayeslin_version": metadata.version("bayeslin"),
            "bayeslin_fit": json.dumps(header),
        }
        groups = {name: _with_plain_labels(group) for name, group in self.groups.items()}
        own = {"/": xr.Dataset(attrs=attributes), "bayeslin": xr.Dataset(self.variables)}
        # HDF5 does not survive a failed write, as on a full disk, so it only writes to memory.
        contents = xr.DataTree.from_dict(groups | own).to_netcdf(engine="h5netcdf")
        # The view is released here: left in a traceback, it crashes Python 3.12's collector.
        with contents, replacing(path) as temporary, temporary.open("wb") as file:
            file.write(contents)
            file.write(_SEAL + hashlib.sha256(contents).digest())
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
    def __init__(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.header, self.arrays = header, arrays

    def get(self, reference: Reference) -> np.ndarray:
        path, dtype, shape = reference["variable"], np.dtype(reference["dtype"]), reference["shape"]
        if dtype.kind not in "biuf":
            raise ValueError(f"{path} is not numeric")
        values = np.zeros(0) if path is None else self.arrays[path]
        values = values.astype(dtype, copy=False).reshape(shape)
        if "sha256" in reference and _digest(values) != reference["sha256"]:  # formats 1 and 2
            raise ValueError(f"{path} does not match its checksum")
        layout = reference["layout"]
        return np.asarray(values.transpose(layout), order="C").transpose(
            np.argsort(layout).tolist()
        )


def _is_sealed(file: BinaryIO, size: int) -> bool:
    """Raises `ValueError` if it has a seal that does not match, or has lost the one it had."""
    length = max(size - _SEAL_BYTES, 0)
    file.seek(length)
    seal = file.read()
    file.seek(0)
    if not seal.startswith(_SEAL):
        if _SEAL in file.read(_CHUNK):  # as the name of an attribute
            raise ValueError("it does not end with its checksum")
        return False
    digest = hashlib.sha256()
    for start in range(0, length, _CHUNK):
        digest.update(file.read(min(_CHUNK, length - start)))
    if seal != _SEAL + digest.digest():
        raise ValueError("it does not match its checksum")
    return True


def _reader(name: str) -> Reader:
    from bayeslin.storage import hdf

    foreign = StorageError(f"{name!r} is not a bayeslin fit. Name a file from save() or --out.")
    path = os.path.expanduser(name)
    try:
        with open(path, "rb") as file:
            start, size = file.read(len(_SIGNATURE)), os.fstat(file.fileno()).st_size
            sealed = _is_sealed(file, size)
    except OSError as error:
        raise StorageError(f"Cannot read {name!r}: {error.strerror}. Check the path.") from None
    if not _SIGNATURE.startswith(start):
        raise foreign
    require_memory(size / 4, "Loading this fit", "Save it without its data.")
    try:
        found, arrays = (hdf.read if sealed else hdf.read_in_child)(path, FORMAT)
    except ChildProcessError as error:
        raise StorageError(
            f"{name!r} has no checksum, so it is read in a second Python process, which did not "
            f"start ({str(error)!r}). Load it elsewhere, and save it again."
        ) from error
    if not found:
        raise foreign
    if found["format"] > FORMAT:
        raise StorageError(
            f"{name!r} has format {found['format']}, from a newer bayeslin "
            f"({found['version']!r:.20}), and this release reads format {FORMAT}. Upgrade bayeslin."
        )
    if found["format"] >= 3 and not sealed:
        raise ValueError("it does not end with its checksum")
    upgrade(found["header"], found["format"], FORMAT)
    return Reader(found["header"], arrays)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Reader]:
    """Whatever goes wrong inside, with the file or with what it says, is a `StorageError`."""
    name = os.fspath(path)
    try:
        yield _reader(name)
    except (StorageError, LimitError):
        raise
    except BayeslinError as error:
        raise StorageError(f"{name!r} holds a fit that cannot be used: {error}") from error
    except _DAMAGE as error:
        raise StorageError(
            f"{name!r} is cut short, damaged or edited ({str(error)!r:.150}). Copy it again, or "
            "refit."
        ) from error
