"""A damaged file is refused, or gives what it gave. It never hangs or crashes the process."""

import json
import os

import h5py
import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.errors import recording
from tests.models import CASES
from tests.storage.released.generate import results
from tests.storage.test_released import RELEASED

ROWS = pd.DataFrame(json.loads((RELEASED / "format-2" / "expected.json").read_text())["rows"])


def damaged(contents, seed):
    """One of the ways in which disks, networks and editors harm a file."""
    rng, changed = np.random.default_rng(seed), bytearray(contents)
    # Half of them hit the first kilobytes, where HDF5 keeps most of its structure.
    at = int(rng.integers(len(contents) if rng.random() < 0.5 else 4096))
    span = slice(at, at + int(rng.choice([1, 8, 512, 4096])))
    match seed % 8:
        case 0:
            changed[at] ^= 1 << int(rng.integers(8))
        case 1:
            changed[span] = bytes(len(changed[span]))
        case 2:
            changed[span] = rng.bytes(len(changed[span]))
        case 3:
            del changed[at:]
        case 4:
            changed[at:] = bytes(len(changed) - at)
        case 5:
            del changed[span]
        case 6:
            changed[at:at] = changed[span]
        case 7:
            changed[span] = b"\xff" * len(changed[span])
    return changed


def without_its_heap(contents):
    """HDF5 spins on a heap of text whose first object has no size."""
    start = contents.index(b"GCOL") + 16
    return contents[:start] + bytes(512) + contents[start + 512 :]


def saved(name, folder, **options):
    with recording(show=False):
        CASES[name].make(draws=50, **options).fit(CASES[name].data(60)).save(folder / f"{name}.nc")
    return folder / f"{name}.nc"


def refusals(path, seeds, folder):
    """Each refusal's seconds of CPU, children's too. A file that loads must give the same."""
    contents, expected, seconds = path.read_bytes(), results(bl.load(path), ROWS), []
    for seed in seeds:
        (folder / "damaged.nc").write_bytes(damaged(contents, seed))
        start = sum(os.times()[:4])
        try:
            fit = bl.load(folder / "damaged.nc")
        except bl.StorageError:
            seconds.append(sum(os.times()[:4]) - start)
        else:
            assert results(fit, ROWS) == expected, seed
    return seconds


def test_hdf5_never_sees_a_damaged_file(tmp_path, monkeypatch):
    path = saved("linear", tmp_path)
    contents = path.read_bytes()
    monkeypatch.delattr(h5py, "File")
    monkeypatch.delattr("subprocess.run")
    flipped = [contents[:at] + bytes([contents[at] ^ 1]) + contents[at:][1:] for at in (-40, -1)]
    zeroed = contents[:1024] + bytes(512) + contents[1536:]
    for each in [*flipped, zeroed, without_its_heap(contents), contents[:-1], contents + b"\n"]:
        path.write_bytes(each)
        with pytest.raises(bl.StorageError, match="its checksum"):
            bl.load(path)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_an_old_file_cannot_hang(folder, tmp_path):
    contents, path = (RELEASED / folder / "linear.nc").read_bytes(), tmp_path / "fit.nc"
    path.write_bytes(contents)
    assert results(bl.load(path), ROWS) == results(bl.load(RELEASED / folder / "linear.nc"), ROWS)
    path.write_bytes(without_its_heap(contents))
    with pytest.raises(bl.StorageError, match="HDF5 hung"):
        bl.load(path)


@pytest.mark.calibration
def test_two_thousand_damages(tmp_path):
    names = ["linear", "mixed", "logistic", "naive-bayes"]
    seconds = [
        each
        for at, name in enumerate(names)
        for each in refusals(saved(name, tmp_path), range(500 * at, 500 * (at + 1)), tmp_path)
    ]
    assert len(seconds) > 1900  # the rest changed no byte
    assert max(seconds) < 1


@pytest.mark.calibration
@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_damages_to_old_files(folder, tmp_path):
    assert len(refusals(RELEASED / folder / "linear-groups.nc", range(40), tmp_path)) > 20
