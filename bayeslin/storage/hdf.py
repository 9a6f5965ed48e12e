"""The only code that has HDF5 parse a file.

Damaged bytes can make HDF5 spin or crash, so those that cannot be verified first are parsed by a
child process, which runs this file as a script. To start quickly it imports nothing of ours.
"""

from __future__ import annotations

import faulthandler
import hashlib
import io
import json
import math
import os
import subprocess
import sys
from typing import Any

import h5py
import numpy as np

type Contents = tuple[dict[str, Any], dict[str, np.ndarray]]  # root attributes; arrays by path

_LEAST_SECONDS = 5
_BYTES_PER_SECOND = 2e6  # far slower than any sound file is read
_STARTED = b"started"


def read(path: str, newest: int) -> Contents:
    """Nothing of a foreign file, and only the format and version of one newer than `newest`."""
    with h5py.File(path, "r", locking=False) as file:
        if "bayeslin_format" not in file.attrs:
            return {}, {}
        found: dict[str, Any] = {"format": int(np.ravel(file.attrs["bayeslin_format"])[0])}
        if found["format"] > newest:
            return found | {"version": str(file.attrs.get("bayeslin_version"))}, {}
        text = file.attrs["bayeslin_fit"]
        text = text if isinstance(text, bytes) else text.encode()
        if (
            found["format"] < 3
            and hashlib.sha256(text).hexdigest() != file.attrs["bayeslin_sha256"]
        ):
            raise ValueError("its header does not match its checksum")
        linked = file.visititems_links(
            lambda name, link: None if isinstance(link, h5py.HardLink) else name
        )
        if linked is not None:
            raise ValueError(f"{linked} links to something else")
        arrays = {}

        def fetch(entry: dict[str, Any]) -> dict[str, Any]:
            if entry.keys() >= {"variable", "dtype", "shape", "layout"} and entry["variable"]:
                arrays[entry["variable"]] = _array(file, entry["variable"], entry["shape"])
            return entry

        return found | {"header": json.loads(text, object_hook=fetch)}, arrays


def _array(file: h5py.File, path: str, shape: list[int]) -> np.ndarray:
    stored = file[path]
    if stored.external or stored.is_virtual or stored.dtype.kind not in "biuf":
        raise ValueError(f"{path} is not a plain array")
    if stored.size != math.prod(shape):
        raise ValueError(f"{path} has the wrong size")
    return np.asarray(stored[()])


def read_in_child(path: str, newest: int) -> Contents:
    """As `read`. Raises `ChildProcessError` if the child never got as far as the file."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", __file__, path, str(newest)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
            check=False,
        )
    except OSError as error:
        raise ChildProcessError(str(error)) from error
    _, started, output = child.stdout.partition(_STARTED)
    if not started:
        raise ChildProcessError(child.stderr.decode(errors="replace").strip()[-150:])
    if child.returncode:
        raise ValueError("HDF5 hung or crashed on it")
    arrays = dict(np.load(io.BytesIO(output)))
    found = json.loads(arrays.pop("found").tobytes())
    if "error" in found:
        raise ValueError(found["error"])
    return found, arrays


def _serve(path: str, newest: str) -> None:
    os.write(sys.stdout.fileno(), _STARTED)
    # This watchdog needs no GIL, and ends the process even if its parent is gone.
    seconds = _LEAST_SECONDS + os.path.getsize(path) / _BYTES_PER_SECOND
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        found, arrays = read(path, int(newest))
    except Exception as error:
        found, arrays = {"error": str(error)}, {}
    faulthandler.cancel_dump_traceback_later()
    arrays["found"] = np.frombuffer(json.dumps(found).encode(), np.uint8)
    np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
    sys.stdout.buffer.write(packed.getbuffer())


if __name__ == "__main__":
    _serve(*sys.argv[1:])
