"""A file that is not what `save` wrote gives an error, never a wrong number."""

import hashlib
import json
import pickle
import shutil
from contextlib import contextmanager

import h5py
import pytest
import xarray as xr

import bayeslin as bl
from tests.models import CASES
from tests.storage.test_released import RELEASED


@pytest.fixture
def saved(tmp_path):
    CASES["linear"].make(draws=50).fit(CASES["linear"].data(40)).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@contextmanager
def edited(path):
    """An edit by someone who also mends the checksum."""
    path.write_bytes(path.read_bytes()[: -len(b"bayeslin_seal") - 32])
    with h5py.File(path, "r+") as file:
        yield file
    contents = path.read_bytes()
    path.write_bytes(contents + b"bayeslin_seal" + hashlib.sha256(contents).digest())


def rewrite_header(path, change):
    with edited(path) as file:
        header = json.loads(file.attrs["bayeslin_fit"])
        change(header)
        file.attrs["bayeslin_fit"] = json.dumps(header)


def refused(path, message):
    with pytest.raises(bl.StorageError, match=message) as caught:
        bl.load(path)
    assert "\n" not in str(caught.value)


def test_a_newer_format(saved):
    with edited(saved) as file:
        file.attrs["bayeslin_format"] = 99
    refused(saved, "format 99, from a newer bayeslin.*Upgrade")


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file(saved, share):
    contents = saved.read_bytes()
    saved.write_bytes(contents[: int(share * len(contents))])
    refused(saved, "cut short")


def test_foreign_and_missing_files(tmp_path):
    xr.Dataset({"a": ("x", [1])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    (tmp_path / "pickle.nc").write_bytes(pickle.dumps({}))
    refused(tmp_path / "other.nc", "not a bayeslin fit")
    refused(tmp_path / "pickle.nc", "not a bayeslin fit")
    refused(tmp_path / "absent.nc", "No such file")
    refused(tmp_path, "Cannot read")


@pytest.mark.parametrize("old", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("part", ["draw", "header"])
def test_an_edit(saved, old, part):
    if old:
        shutil.copyfile(RELEASED / "format-2" / "linear.nc", saved)
    with h5py.File(saved, "r+") as file:
        if part == "draw":
            file["posterior/coef"][0, 0, 0] += 1e-9
        else:
            file.attrs["bayeslin_fit"] = file.attrs["bayeslin_fit"].replace("elm", "fir")
    refused(saved, "edited.*its checksum")


@pytest.mark.slow
def test_a_python_that_cannot_start_is_not_blamed_on_an_old_file(tmp_path, monkeypatch):
    shutil.copyfile(RELEASED / "format-2" / "linear.nc", tmp_path / "old.nc")
    monkeypatch.setattr("sys.executable", str(tmp_path / "absent"))
    refused(tmp_path / "old.nc", "second Python process, which did not start")


def test_links_to_other_files_are_not_followed(saved, tmp_path):
    (tmp_path / "copy.nc").write_bytes(saved.read_bytes())
    with edited(saved) as file:
        del file["posterior/coef"]
        file["posterior/coef"] = h5py.ExternalLink("copy.nc", "posterior/coef")
    refused(saved, "links to something else")


def test_a_formula_in_a_file_runs_no_code(saved, tmp_path):
    formula = f"y ~ I(open({str(tmp_path / 'ran')!r}, 'w'))"
    rewrite_header(saved, lambda header: header["encoding"]["recipe"].update(formula=formula))
    refused(saved, "cannot be used")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h.update(estimator="builtins.print"), "no estimator"),
        (lambda h: h.update(estimator="gda"), "damaged"),
        (lambda h: h.pop("statistics"), "damaged"),
        (lambda h: h["parameters"].update(engine={"engine": "eval", "options": {}}), "damaged"),
        (lambda h: h["posterior"].update(shape=[4, 10**12]), "do not match"),
        (lambda h: h["posterior"]["draws"]["coef"].update(dtype="object"), "not numeric"),
        (lambda h: h["posterior"]["draws"]["coef"].update(shape=[10**12, 4]), "wrong size"),
    ],
)
def test_a_header_that_makes_no_sense(saved, change, message):
    rewrite_header(saved, change)
    refused(saved, message)
