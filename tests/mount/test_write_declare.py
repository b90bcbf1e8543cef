"""Declaring a variable by writing its JSON file, and then its values."""

import errno
import json
import os

import numpy as np
import pytest

from support import build, mounts, nasa
from support.checks import assert_equal, facts, fails_with, sh, stems
from support.nasa import Entry

B = build.field(100)


def declare(cdf, **keys):
    (cdf / "X.json").write_text(json.dumps({"name": "X", **keys}))


@pytest.mark.parametrize(
    "name",
    [
        "types-network-column.cdf",
        "shapes.cdf",
        "special-times.cdf",
        "sparse-previous-fillval.cdf",
        "gzip-variable.cdf",
        "r-variables.cdf",
    ],
)
def test_cp_copies_every_variable_to_another_cdf(subject, archive, name):
    cdf = subject(name)
    new = cdf.point / "new.cdf"
    new.mkdir()
    names = stems(cdf.directory)
    for stem in names.values():
        sh(f"cp '../{name}/{stem}.json' . && cp '../{name}/{stem}.bin' .", new)
    wanted, got = cdf.saved(), nasa.read(archive / "new.cdf")
    for variable, stem in names.items():
        assert facts(new / f"{stem}.json") == facts(cdf / f"{stem}.json")
        assert got[variable].cdf_type == wanted[variable].cdf_type
        assert_equal(got[variable].values, wanted[variable].values)
    assert mounts.cdffs("unmount", cdf.point).returncode == 0


@pytest.mark.parametrize(
    ("keys", "cdf_type", "values"),
    [
        ({"dtype": "<f4", "shape": [100.0, 3.0]}, "CDF_REAL4", B),
        ({"cdf_type": "CDF_FLOAT", "shape": [0, 3], "compression": "gzip:1"}, "CDF_FLOAT", B),
        ({"dtype": "i2", "shape": []}, "CDF_INT2", np.array(5, "i2")),
        ({"dtype": "u1", "shape": [2], "record_varying": False}, "CDF_UINT1", np.ones(2, "u1")),
        ({"dtype": "S3", "shape": [0]}, "CDF_CHAR", np.array([b"one", b"two"])),
        ({"cdf_type": "CDF_EPOCH", "shape": [0]}, "CDF_EPOCH", np.array([63718617600000.0])),
    ],
)
def test_a_declared_variable_is_empty_until_its_values_are_written(plain, keys, cdf_type, values):
    declare(plain, **keys)
    assert (plain.saved()["X"].cdf_type, (plain / "X.bin").read_bytes()) == (cdf_type, b"")
    values.tofile(plain / "X.bin")
    assert_equal(plain.saved()["X"].values, values)


def test_a_declared_epoch_takes_datetime64(plain):
    declare(plain, cdf_type="CDF_EPOCH", shape=[0], attributes={"SCALEMIN": "1970-01-01T00:00:00"})
    np.array(["1970-01-01T00:00:00.001"], "M8[ns]").tofile(plain / "X.datetime64")
    saved = plain.saved()["X"]
    assert saved.values.tolist() == [62_167_219_200_001]
    assert saved.attributes["SCALEMIN"] == Entry("CDF_EPOCH", np.float64(62167219200000).tobytes())


@pytest.mark.parametrize(
    ("value", "cdf_type"), [(5, "CDF_INT2"), (70_000, "CDF_INT4"), (0.5, "CDF_DOUBLE")]
)
def test_limits_take_the_variable_s_type_where_that_holds_them(plain, value, cdf_type):
    names = ["FILLVAL", "VALIDMIN", "VALIDMAX", "SCALEMIN", "SCALEMAX"]
    declare(plain, dtype="<i2", shape=[0], attributes=dict.fromkeys(names, value))
    saved = plain.saved()["X"].attributes
    assert {name: entry.cdf_type for name, entry in saved.items()} == dict.fromkeys(names, cdf_type)


def test_a_copy_keeps_limits_that_are_text_and_a_pad_that_is_not_utf8(plain):
    limits = {"VALIDMIN": "18-Nov-1990 00:00:00.000", "SCALEMIN": "0"}
    declare(plain, cdf_type="CDF_TIME_TT2000", shape=[0], attributes=limits, attribute_types={})
    (plain / "Y.json").write_text('{"name": "Y", "dtype": "S2", "shape": [0], "pad": "\\u00b0C"}')
    wanted = {name: Entry("CDF_CHAR", text.encode()) for name, text in limits.items()}
    assert plain.saved()["X"].attributes == wanted
    assert facts(plain / "Y.json")["pad"] == "°C"


FORTRAN = """
program declare
  open (10, file='X.json', status='new')
  write (10, '(a)') '{"name": "X", "cdf_type": "CDF_INT4",'
  write (10, '(a)') ' "shape": [0, 2]}'
  close (10)
  open (10, file='X.bin', access='stream', status='replace')
  write (10) 1, 2, 3, 4
  close (10)
end program
"""
C = r"""
#include <stdio.h>
int main(void) {
  int values[] = {1, 2, 3, 4};
  FILE *file = fopen("X.json", "w");
  fputs("{\"name\": \"X\", \"dtype\": \"<i4\", \"shape\": [2, 2]}\n", file);
  if (fclose(file)) return 1;
  file = fopen("X.bin", "wb");
  fwrite(values, sizeof values, 1, file);
  return fclose(file);
}
"""
DECLARATION = """'{"name": "X", "dtype": "<i4", "shape": [0, 2]}'"""
VALUES = r"printf '\1\0\0\0\2\0\0\0\3\0\0\0\4\0\0\0' > X.bin"


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("gfortran $T/x.f90 -o $T/x && $T/x", marks=pytest.mark.needs("gfortran")),
        pytest.param("cc $T/x.c -o $T/x && $T/x", marks=pytest.mark.needs("cc")),
        f"echo {DECLARATION} > X.json; {VALUES}",
        f"echo {DECLARATION} > tmp; mv tmp X.json; {VALUES}",
        f"{{ /bin/echo {DECLARATION}; /bin/echo; }} > X.json; {VALUES}",
        f"echo {DECLARATION} | sed s/X/Y/ > X.json; sed -i s/Y/X/ X.json; {VALUES}",
    ],
    ids=["fortran", "c", "shell", "rename", "in-two-pieces", "mended"],
)
def test_programs_declare_and_write_a_variable(subject, io_mode, tmp_path, script):
    cdf = subject("plain.cdf", *io_mode)
    (tmp_path / "x.f90").write_text(FORTRAN)
    (tmp_path / "x.c").write_text(C)
    sh(f"T={tmp_path}; {script}", cdf.directory)
    assert_equal(cdf.saved()["X"].values, np.array([[1, 2], [3, 4]], "i4"))
    status = mounts.status(cdf.point)
    assert (status["scratch_files"], status["discarded"]) == (0, [])


def test_json_that_names_another_variable_is_a_scratch_file(plain):
    with plain.untouched():
        sh("sed s/nT/pT/ B.json > X.json", plain.directory)
        with fails_with(errno.EINVAL):
            B.tofile(plain / "X.bin")
    assert 'X.json declares no variable: its "name" is not "X"' in plain.causes()
    (plain / "X.json").rename(plain / "B.json")
    saved = plain.saved()
    assert (list(saved.variables), saved["B"].attributes["UNITS"].value) == (["Epoch", "B"], "pT")


MISTAKES = [
    ({"dtype": "<f4"}, "shape"),
    ({"shape": [0]}, "cdf_type"),
    ({"dtype": ">f4", "shape": [0]}, "dtype"),
    ({"dtype": "<M8[ns]", "shape": [0]}, "CDF_TIME_TT2000"),
    ({"dtype": "<f8", "cdf_type": "CDF_REAL4", "shape": [0]}, "not the dtype"),
    ({"cdf_type": "CDF_CHAR", "shape": [0]}, "width"),
    ({"cdf_type": "CDF_EPOCH16", "shape": [0]}, "ends with 2"),
    ({"dtype": "<f4", "shape": [0, 0]}, "cannot have the shape"),
    ({"dtype": "<f4", "shape": [0, -1]}, "shape is"),
    ({"dtype": "<f4", "shape": [0, 2**30, 2**30]}, "limit"),
    ({"dtype": "<f4", "shape": [], "record_varying": True}, "record axis"),
    ({"dtype": "<i2", "shape": [0], "pad": 0.5}, "pad"),
    ({"dtype": "<f4", "shape": [0], "attributes": {"UNITS": None}}, "leave the attribute out"),
    ({"dtype": "<f4", "shape": [0], "UNITS": "nT"}, "UNITS"),
    ({"dtype": "<f4", "shape": [0], "attributes": {"Project": "a global one"}}, "Project"),
]


def test_a_wrong_declaration_is_einval_and_leaves_nothing(plain):
    for keys, cause in MISTAKES:
        with plain.refuses(errno.EINVAL):
            declare(plain, **keys)
        mounts.wait_until(lambda: "X.json" not in os.listdir(plain.directory))
        assert cause in mounts.status(plain.point)["discarded"][-1]["cause"]


def test_a_wrong_declaration_fails_its_rename_and_is_kept(plain):
    (plain / "tmp").write_text('{"name": "X", "dtype": "<c8", "shape": [0]}')
    with plain.refuses(errno.EINVAL):
        (plain / "tmp").rename(plain / "X.json")
    assert "<c8" in (plain / "tmp").read_text()


@pytest.mark.parametrize("name", ["plain.cdf", "types-network-column.cdf", "version-2.7.cdf"])
def test_an_array_from_numpy_becomes_a_constant_by_its_json(subject, name):
    cdf, table = subject(name), np.arange(6, dtype="f4").reshape(2, 3)
    for stem, values in ("names", np.array([b"Bx", b"By"])), ("matrix", table):
        np.save(cdf / f"{stem}.npy", values)
        old = (cdf / f"{stem}.json").read_text()
        (cdf / f"{stem}.json").write_text('{"record_varying": false, "attributes": {"UNITS": "m"}}')
        saved = cdf.saved()[stem]
        assert (saved.record_varying, saved.values.tolist()) == (False, values.tolist())
        assert saved.attributes["UNITS"].value == "m"
        assert np.load(cdf / f"{stem}.npy").shape == values.shape
        with cdf.refuses(errno.EINVAL):
            (cdf / f"{stem}.json").write_text(old)


def test_a_variable_over_time_does_not_become_a_constant(plain):
    for stem in "B", "Epoch":
        with plain.refuses(errno.EINVAL):
            (plain / f"{stem}.json").write_text('{"record_varying": false}')
    assert "no constant" in plain.causes()
