"""What `convert` and `export` write describes itself truly, and is whole."""

import os
import signal
import subprocess

import numpy as np
import pytest
import xarray as xr

from support import nasa
from support.days import constant, data, day, hours, write
from support.mounts import CDFFS, cdffs, wait_until

pytestmark = pytest.mark.no_fuse


def run(*arguments, code=0):
    done = cdffs(*arguments)
    assert done.returncode == code, done.stderr
    return done


def test_a_converted_view_has_fillval_for_nan_and_formats_that_fit(archive, tmp_path):
    source = day(archive, 1, [1, -1e31], n=data([1, 9], "u2", FILLVAL=9, FORMAT="I5"))
    run("convert", source / "@valid/@unix", tmp_path / "cut.cdf")
    new = nasa.read(tmp_path / "cut.cdf")
    for name in "Bn":
        assert new[name].values[1] == new[name].attributes["FILLVAL"].value < -1e30
    assert new["n"].attributes["FORMAT"].value == "F7.1"
    assert run("convert", tmp_path / "cut.cdf/@2019-03-01T00", "-").stdout.splitlines()[1:] == [
        "2019-03-01T00:00:00.000000000,1.0,1.0"
    ]


def test_a_table_names_columns_by_their_energies_and_leaves_fill_empty(archive):
    flux = data([[1, -1]], "i2", DEPEND_1="E", FILLVAL=-1)
    source = day(archive, 1, flux, E=constant([1000.25, 1000.5], UNITS="eV"))
    head, row = run("convert", source / "@nan", "-").stdout.splitlines()
    assert (head, row[29:]) == ("time,B[1000.25 eV],B[1000.5 eV]", ",1,")
    assert run("convert", source, "-").stdout.endswith(",1,-1\n")


def test_only_the_chosen_variables_are_warned_of(archive):
    day(archive, 1, data([1], UNITS="m"), kept=[1], rare=[1], scarce=[1])
    day(archive, 2, data([2], UNITS="s"), kept=[2])
    assert run("convert", archive / "@merged/sc", "-", "--vars", "kept").stderr == ""
    said = run("convert", archive / "@merged/sc", "-", "--vars", "rare").stderr
    assert ("rare" in said, "scarce" in said) == (True, False)


def test_a_store_replaces_only_a_store_and_only_by_force(archive, tmp_path):
    out = tmp_path / "out/a.zarr"
    run("export", day(archive, 1, [1], old=[1]) / "@data.zarr", out)
    store = day(archive, 2, [2]) / "@data.zarr"
    assert "--force" in run("export", store, out, code=1).stderr
    run("export", store, out, "--force")
    assert (list(xr.open_zarr(out)), os.listdir(out.parent)) == (["B"], ["a.zarr"])
    assert "other files" in run("export", store, archive, "--force", code=1).stderr
    (archive / "sc_20190303_v01.cdf").write_text("<html>")
    run("export", archive / "@merged/sc/@data.zarr", out, "--force", code=1)
    assert (xr.open_zarr(out).B.values.tolist(), os.listdir(out.parent)) == ([2], ["a.zarr"])


@pytest.mark.parametrize("path", ["@csv/B.csv", "@data.zarr"])
def test_an_interrupted_export_leaves_nothing(archive, tmp_path, path):
    endless = {"values": np.ones((1, 1000)), "sparse": "pad", "at": [10**6]}
    source, out = write(archive / "a.cdf", hours("2019", 1), B=endless), tmp_path / "out"
    out.mkdir()
    target = out / "a.zarr" if path.endswith("zarr") else out
    with subprocess.Popen([CDFFS, "export", source / path, target]) as export:
        wait_until(lambda: os.listdir(out))
        export.send_signal(signal.SIGTERM)
    assert (export.returncode, os.listdir(out)) == (-signal.SIGTERM, [])
