"""`cdffs convert` writes a CDF or a table that other tools read as the source."""

import csv
import io
import os
import resource
import signal
import subprocess

import cdflib
import numpy as np
import pandas as pd
import polars as pl
import pycdfpp
import pytest
from spacepy import pycdf
from spacepy.pycdf import istp

from support import DEMO, FIXTURES, build, catalog, nasa
from support.checks import assert_equal
from support.mounts import CDFFS, cdffs, wait_until

pytestmark = pytest.mark.no_fuse
DAY = DEMO / "mag/demo_l2_mag_20190301_v01.cdf"
OVER_TIME = {"DEPEND_0": "Epoch"}


def convert(*arguments):
    result = cdffs("convert", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments):
    result = cdffs("convert", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def rows(*arguments):
    return list(csv.reader(io.StringIO(convert(*arguments))))


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/out.cdf"


@pytest.mark.parametrize("name", catalog.names())
def test_a_copy_keeps_values_types_attributes_and_compression(name, out):
    convert(FIXTURES / name, out)
    old, new = catalog.reference(FIXTURES / name), nasa.read(out)
    assert new.attributes.pop("Parents")[0].value == f"CDF>{name}"
    assert new.attributes.pop("Logical_file_id")[0].value == out.stem
    assert new.storage.compression == old.storage.compression
    assert new.storage.checksum == old.storage.checksum
    for was, now in zip(old.variables.values(), new.variables.values(), strict=True):
        assert (now.cdf_type, now.compression, now.pad) == (was.cdf_type, was.compression, was.pad)
        assert (now.values.shape, now.values.tobytes()) == (was.values.shape, was.values.tobytes())
        if name not in ("unprintable-names.cdf", "entry-without-elements.cdf"):
            assert (now.name, now.attributes) == (was.name, was.attributes)
            assert new.attributes == old.attributes


@pytest.mark.parametrize("whole", ["none", "gzip:1"])
def test_three_libraries_read_a_variable_of_many_blocks(archive, out, whole):
    b, times = build.field(200_000), build.tt2000("2019-03-01", 200_000, 0.01)
    with build.create(archive / "a.cdf", encoding="network", column=True, compress=whole) as cdf:
        cdf.add("Epoch", times, "TIME_TT2000")
        cdf.add("B", b, compress="gzip:1", attributes=OVER_TIME)
    convert(archive / "a.cdf", out)
    assert_equal(nasa.read(out)["B"].values, b)
    assert_equal(cdflib.CDF(out).varget("B"), b)
    assert_equal(cdflib.CDF(out).varget("Epoch"), times)
    assert_equal(pycdfpp.load(str(out))["B"].values, b)


def istp_errors(path):
    with pycdf.CDF(str(path)) as cdf:
        return set(istp.FileChecks.all(cdf))


def test_a_cut_of_a_merge_names_its_parents_and_has_no_new_istp_error(out):
    convert(DEMO / "@merged/demo_l2_mag/@2019-03-01T23..2019-03-02T01", out, "--vars", "B")
    days = [nasa.read(path) for path in sorted((DEMO / "mag").iterdir())]
    cut = nasa.read(out)
    assert list(cut.variables) == ["Epoch", "B", "B_labels"]
    for name in "Epoch", "B":
        assert_equal(
            cut[name].values, np.concatenate([day[name].values for day in days])[1380:1500]
        )
    parents = [entry.value for entry in cut.attributes["Parents"].values()]
    assert parents == [f"CDF>demo_l2_mag_2019030{day}_v01.cdf" for day in (1, 2)]
    assert all("ilename" in error for error in istp_errors(out) - istp_errors(DAY))


def test_attributes_follow_what_a_view_did(archive, out):
    limits = {"VALIDMIN": np.int16(0), "VALIDMAX": np.int16(5), "FILLVAL": np.int16(-32768)}
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-01", 2), "TIME_TT2000")
        cdf.add("n", np.int16([1, 9]), attributes={**limits, "DELTA_PLUS_VAR": "timeless"})
        cdf.add("timeless", np.zeros(7))
    said = cdffs("convert", archive / "a.cdf/@../@valid", out).stderr
    assert "left out timeless" in said
    n = nasa.read(out)["n"]
    assert_equal(n.values, np.array([1, -1e31]))
    attributes = {name: (entry.cdf_type, entry.value) for name, entry in n.attributes.items()}
    assert attributes == {
        "VALIDMIN": ("CDF_DOUBLE", 0),
        "VALIDMAX": ("CDF_DOUBLE", 5),
        "FILLVAL": ("CDF_DOUBLE", -1e31),
        "DEPEND_0": ("CDF_CHAR", "Epoch"),
    }


def test_vars_brings_what_is_pointed_to_and_nothing_else(archive, out):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-01", 2), "TIME_TT2000")
        cdf.add("a,b", np.ones((2, 2)), attributes={"DEPEND_1": "energy", "FIELDNAM": "other"})
        cdf.add("energy", [1.0, 2.0], constant=True, attributes={"DELTA_PLUS_VAR": "width"})
        cdf.add("width", [1.0, 1.0], constant=True, attributes={"DEPEND_1": "energy"})
        cdf.add("other", np.ones(2))
    convert(archive / "a.cdf", out, "--vars", "a,b")
    assert list(nasa.read(out).variables) == ["Epoch", "a,b", "energy", "width"]
    assert '"nope"' in refusal(archive / "a.cdf", "-", "--vars", "other,nope")


def test_a_file_is_replaced_only_with_force(out):
    out.write_text("mine")
    assert "--force" in refusal(DAY, out)
    assert out.read_text() == "mine"
    convert(DAY, out, "--force")
    assert_equal(nasa.read(out)["B"].values, nasa.read(DAY)["B"].values)
    assert os.listdir(out.parent) == [out.name]


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        (DAY, "out.nc", ".cdf or .csv"),
        (DEMO, "out.cdf", "is a directory"),
        (DAY / "B.npy", "out.cdf", "must end at a CDF"),
        (DEMO / "missing.cdf", "out.csv", "missing.cdf"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(source, name, cause, out):
    assert cause in refusal(source, out.with_name(name))
    assert not os.listdir(out.parent)


def test_a_wrong_checksum_is_never_replaced_by_a_right_one(copy, out):
    source = copy("md5.cdf")
    damaged = bytearray(source.read_bytes())
    damaged[damaged.index(nasa.read(source)["B"].values[50].tobytes())] ^= 1
    source.write_bytes(damaged)
    assert "MD5" in refusal(source, out)
    assert "MD5" in refusal(source / "@nan", out)
    convert(source / "@nan", out, "--no-verify")
    assert nasa.read(out).storage.checksum == "none"


@pytest.mark.parametrize("suffix", [".cdf", ".csv"])
def test_a_full_disk_leaves_no_file(out, suffix):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    command = [CDFFS, "convert", DAY, out.with_suffix(suffix)]
    result = subprocess.run(command, preexec_fn=limit, capture_output=True, timeout=30, check=False)
    assert result.returncode == 1
    assert not os.listdir(out.parent)


def sparse(path, records):
    """A small file with very many records."""
    ends = [0, records - 1]
    with build.create(path) as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-01", 2), "TIME_TT2000", sparse="previous", at=ends)
        cdf.add("x", np.ones((2, 32)), sparse="previous", at=ends, attributes=OVER_TIME)
    return path


def test_ctrl_c_leaves_no_file(archive, out):
    command = [CDFFS, "convert", sparse(archive / "a.cdf", 10**7), out.with_suffix(".csv")]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as process:
        try:
            wait_until(lambda: any(path.stat().st_size for path in out.parent.iterdir()))
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == -signal.SIGINT
        finally:
            process.kill()
    assert not os.listdir(out.parent)


def test_a_table_streams_and_ends_quietly_with_its_reader(archive):
    command = [CDFFS, "convert", sparse(archive / "a.cdf", 10**8), "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(1 << 20).count(b"\n2019-03-01T00:00:00.000000000,1.0,") > 1000
        process.stdout.close()
        assert (process.stderr.read(), process.wait(20)) == (b"", 0)


def test_pandas_polars_and_csv_read_numbers_as_numbers(archive, out):
    rng = np.random.default_rng(0)
    single = rng.integers(0, 2**32, 300, "u4").view("f4")
    single[:150] = np.arange(150)  # polars guesses a column's type from its first 100 rows.
    single[150:155] = 0.1, np.inf, -np.inf, np.nan, 7.038531e-26
    double = rng.integers(0, 2**64, 300, "u8").view("f8")
    whole = rng.integers(-(2**63), 2**63, 300, "i8")
    times = build.tt2000("2019-03-01", 300, 0.5)
    times[7] = nasa.NAT
    build.series(archive / "a.cdf", times, single=single, double=double, whole=whole)
    convert(archive / "a.cdf", table := out.with_suffix(".csv"))

    head, *lines = csv.reader(table.read_text().splitlines())
    assert head == ["time", "single", "double", "whole"]
    assert [line[1] for line in lines[149:154]] == ["149.0", "0.1", "inf", "-inf", ""]
    assert [line[0] for line in lines[6:8]] == ["2019-03-01T00:00:03.000000000", ""]
    as_floats = np.array([[float(field or "nan") for field in line[1:3]] for line in lines])
    np.testing.assert_array_equal(as_floats[:, 0].astype("f4"), single)
    np.testing.assert_array_equal(as_floats[:, 1], double)
    for frame in pd.read_csv(table), pl.read_csv(table):
        np.testing.assert_array_equal(frame["single"].to_numpy().astype("f4"), single)
        # pandas' default parser may be wrong in the last digit.
        np.testing.assert_allclose(frame["double"].to_numpy(), double, rtol=1e-14)
        assert_equal(frame["whole"].to_numpy(), whole)


def test_columns_take_labels_or_indexes_and_text_stays_text(archive):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-01", 2), "TIME_TT2000")
        cdf.add(
            "m", np.ones((2, 2, 2), "u1"), attributes={"LABL_PTR_1": "xy", "LABL_PTR_2": "same"}
        )
        cdf.add("xy", [b'x,"', b"y  "], constant=True)
        cdf.add("same", [b"a", b"a"], constant=True)
        cdf.add("=note", [b"=1+1   ", b'a,"b"\nc'])
        cdf.add("time", np.int8([-1, 2]))
    head, first, second = rows(archive / "a.cdf", "-")
    assert head == ["time", 'm[x,"][0]', 'm[x,"][1]', "m[y][0]", "m[y][1]", "'=note", "time_2"]
    assert (first[5:], second[5:]) == (["'=1+1", "-1"], ['a,"b" c', "2"])
    assert rows(archive / "a.cdf/@unix", "-", "--vars", "time")[1] == ["1551398400.0", "-1"]


def test_a_table_takes_the_data_variables_of_one_axis(archive):
    with build.create(archive / "a.cdf") as cdf:
        for axis, count in ("fast", 4), ("slow", 2):
            cdf.add(axis, build.tt2000("2019-03-01", count), "TIME_TT2000")
            for name, kind in ("a", "data"), ("b", "data"), ("flag", "support_data"):
                facts = {"DEPEND_0": axis, "VAR_TYPE": kind}
                cdf.add(f"{axis}_{name}", np.ones(count), attributes=facts)
        cdf.add("gain", 2.0, constant=True)
    assert "along fast: fast_a,fast_b; or along slow: slow_a,slow_b\n" in refusal(
        archive / "a.cdf", "-"
    )
    assert rows(archive / "a.cdf", "-", "--vars", "slow_flag,slow_a")[0][1:] == [
        "slow_flag",
        "slow_a",
    ]
    assert "gain has no time axis" in refusal(archive / "a.cdf", "-", "--vars", "slow_a,gain")


def test_damage_is_refused_unless_a_merge_is_lenient(archive, out):
    for day in 1, 2:
        times = build.tt2000(f"2019-03-0{day}", 500)
        path = build.series(
            archive / f"sc_2019030{day}_v01.cdf", times, a=np.ones(500), z=np.ones(500)
        )
    path.write_bytes(path.read_bytes()[:-6000])
    assert "cut short" in refusal(path, out)
    assert "cut short" in refusal(path, out, "--vars", "z")
    convert(path, out, "--vars", "a")
    assert_equal(nasa.read(out)["a"].values, np.ones(500))
    path.write_text("<html>")
    assert "@lenient" in cdffs("convert", archive / "@merged/sc", out, "--force").stderr
    result = cdffs("convert", archive / "@merged/sc/@lenient", out, "--force")
    assert result.returncode == 0
    assert f"{path.name}: this is a web page" in result.stderr
    assert len(nasa.read(out)["a"].values) == 500


def test_what_a_view_has_to_say_is_said_once_and_briefly(archive, out):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-01", 2), "TIME_TT2000")
        cdf.add("x", np.ones(2), attributes={"VALIDMIN": "low"})
        for number in range(25):
            cdf.add(f"timeless{number}", np.ones(7))
    said = cdffs("convert", archive / "a.cdf/@../@valid", out).stderr
    assert (said.count("x: VALIDMIN"), said.count("timeless")) == (1, 20)
    assert "left out 5 more" in said
