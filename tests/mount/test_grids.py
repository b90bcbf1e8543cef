"""`@mean`, `@min`, `@max`, `@count`, `@linear` and `@where`."""

import errno
import io
import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from spacepy import pycdf
from spacepy.pycdf import istp

from support import build, grids, mounts, nasa
from support.checks import facts, fails_with
from support.days import NAN, attributes, constant, data, day, holds, hours, reasons, write
from support.mounts import cdffs


@pytest.fixture
def sc(mount):
    return mount() / "@merged/sc"


@pytest.mark.parametrize("seed", range(8))
def test_the_mount_zarr_and_csv_equal_the_model(archive, sc, seed):
    for case in grids.random_cases(archive, seed):
        view = sc / case.view
        arrays = {name: np.load(view / f"{name}.npy") for name in "Bn"}
        grids.assert_matches(case, np.load(view / "Epoch.npy"), arrays)
        store = xr.load_dataset(view / "@data.zarr")
        grids.assert_matches(case, store["Epoch"].values, {name: store[name] for name in "Bn"})
        b, n = (pd.read_csv(view / f"@csv/{name}.csv", skipinitialspace=True) for name in "Bn")
        grids.assert_matches(case, b["time"].to_numpy(str), {"B": b.iloc[:, 1:], "n": n["n"]})
        text = cdffs("convert", archive / "@merged/sc" / case.view, "-", "--vars=B,n").stdout
        table = pd.read_csv(io.StringIO(text))
        columns = {"B": table.iloc[:, 1:4], "n": table["n"]}
        grids.assert_matches(case, table["time"].to_numpy(str), columns)


@pytest.mark.parametrize(
    ("values", "given", "wanted"),
    [
        ([350, 10], {"AVG_TYPE": "Angle_Degrees"}, 0),
        ([350, 352], {"AVG_TYPE": "angle_degrees", "VALIDMAX": 180}, -9),
        ([170, -170], {"UNITS": "Degrees", "VALIDMIN": -180, "VALIDMAX": 180}, 180),
        ([170, -170], {"UNITS": "deg/s", "VALIDMIN": -180, "VALIDMAX": 180}, 0),
        ([359, 3], {"UNITS": "deg", "VALIDMIN": 0, "VALIDMAX": 360, "AVG_TYPE": " "}, 1),
        ([359, 3], {"UNITS": "deg", "VALIDMIN": 0, "VALIDMAX": 360, "AVG_TYPE": "standard"}, 181),
        ([6, 1], {"UNITS": "rad", "VALIDMIN": 0, "VALIDMAX": 6.2832}, 3.5 - np.pi),
        ([6, 1], {"AVG_TYPE": "angle_radians"}, 3.5 - np.pi),
        ([22, 4], {"AVG_TYPE": "angle_hour"}, 1),
        ([0, 180], {"AVG_TYPE": "angle_degrees"}, NAN),
        ([1, 7], {"AVG_TYPE": "rms"}, 5),
        ([2, 8], {"AVG_TYPE": "geometric"}, 4),
        ([2, -8], {"AVG_TYPE": "geometric"}, NAN),
        ([1, 2], {"AVG_TYPE": "LOG"}, np.log10(55)),
        ([10, 20], {"AVG_TYPE": "decibel"}, 10 * np.log10(55)),
        ([1, 0], {"AVG_TYPE": "cosine"}, 0.5**0.5),
    ],
)
def test_a_mean_follows_avg_type_and_angles(archive, sc, values, given, wanted):
    day(archive, 1, data([*values, -1e31], **given), wide=data([*values, -1e31], "f8", **given))
    for name, dtype in ("B", "f4"), ("wide", "f8"):
        mean = np.load(sc / f"@mean=1d/{name}.npy")
        assert mean.dtype == dtype
        assert_allclose(mean, [wanted], atol=1e-5)


def test_only_the_components_that_span_a_circle_go_the_short_way_round(archive, sc):
    limits = {"VALIDMIN": np.float32([-400, 0]), "VALIDMAX": np.float32([400, 360])}
    day(archive, 1, data([[350, 350], [20, 20]], UNITS="deg", **limits))
    assert_allclose(np.load(sc / "@mean=1d/B.npy"), [[185, 5]], atol=1e-4)
    assert_allclose(np.load(sc / "@linear=30min/B.npy")[:2], [[267.5, 357.5], [102.5, 12.5]])


def test_a_grid_keeps_constants_and_says_what_it_leaves_out(archive, sc):
    epoch = {"values": hours("2019-03-01", 2), "attributes": {"DELTA_PLUS_VAR": "half"}}
    write(
        archive / "sc_20190301_v01.cdf",
        epoch,
        B=data([[1, 2], [-3, 4]], "i2", FILLVAL=-1, LABL_PTR_1="labels"),
        labels=constant([b"x", b"y"], "S1"),
        half=constant(0.5),
        words=data([b"a", b"b"], "S1"),
        end={**data(hours("2019-03-01", 2), "i8"), "kind": "TIME_TT2000"},
        mode=data([1, 2], AVG_TYPE="none"),
        odd=data([1, 2], AVG_TYPE="median"),
    )
    view = sc / "@mean=1d"
    holds(view, ["x", "y"], "labels")
    assert set(reasons(view)) == {"half", "words", "end", "mode", "odd"}
    assert attributes(view, "Epoch")["BIN_LOCATION"] == 0.5
    assert facts(view / "Epoch.json")["cdf_type"] == "CDF_TIME_TT2000"
    # The mean equals the source's FILLVAL, and is a value all the same.
    assert xr.load_dataset(view / "@data.zarr")["B"].values.tolist() == [[-1, 3]]
    holds(sc / "@max=1d", [2], "mode")
    assert xr.load_dataset(sc / "@count=1d/@data.zarr")["B"].dtype == "i4"


def test_linear_takes_its_neighbours_from_files_outside_the_range(archive, sc):
    for number in range(1, 6):
        day(archive, number, [24 * number])
    holds(sc / "@2019-03-03T06..09/@linear=1h", [78.5, 79.5, 80.5])
    holds(sc / "@2019-03-04T23..2019-03-05T01/@linear=1h", [119.5, NAN])


@pytest.mark.parametrize(
    ("view", "code", "cause"),
    [
        ("@mean=0s", errno.ENOENT, "above 0"),
        ("@mean=1.5h", errno.ENOENT, "whole number"),
        ("@mean", errno.ENOENT, "whole number"),
        ("@min=1w", errno.ENOENT, "whole number"),
        ("@max=99999999999999999999d", errno.ENOENT, "292 years"),
        ("@mean=1h/@max=1h", errno.ENOENT, "one grid"),
        ("@2019/@mean=1ms", errno.EFBIG, "31536000000 bins"),
        ("@1700..2000/@mean=1d", errno.EFBIG, "TT2000"),
        ("@where=q", errno.ENOENT, "@where=FLAG=0"),
        ("@where=q=good", errno.ENOENT, "not a number"),
        ("@where=q=nan", errno.ENOENT, "not a number"),
        ("@where=q=2..1", errno.ENOENT, "ends before"),
        ("@where=qq=0", errno.ENOENT, "the nearest is q"),
        ("@where=B=0", errno.ENOENT, "one number in each record"),
        ("@2019-366", errno.ENOENT, "no day 366"),
        ("@2019-03-01..12", errno.ENOENT, "needs a date"),
        ("@2019-03-01T22..02", errno.ENOENT, "ends before"),
    ],
)
def test_a_view_that_makes_no_sense_is_refused_with_the_cause(archive, sc, view, code, cause):
    day(archive, 1, [[1, 2]], q=data([0], "u1"))
    with fails_with(code):
        (sc / view / "B.npy").read_bytes()
    assert cause in cdffs("info", archive / "@merged/sc" / view).stderr


def test_a_range_takes_a_day_of_the_year_and_an_end_that_is_a_time_of_day(archive, sc):
    for number in 1, 2:
        day(archive, number, 100 * number + np.arange(24))
    holds(sc / "@2019-061", 200 + np.arange(24))
    holds(sc / "@2019-060T23..2019061T01", [123, 200])
    holds(sc / "@2019-03-01T10..12", [110, 111])
    holds(sc / "@2019-061T22..24", [222, 223])
    holds(sc / "@20190301..01:30", [100, 101])


def test_flags_are_judged_unmasked_and_all_conditions_hold(archive, sc):
    q = data([0, 7, 7, 7], "i2", VALIDMAX=1)
    day(archive, 1, [1, 2, 3, 4], q=q, r=data([0.1, 0.1, 0.2, -1e31]))
    holds(sc / "@valid/@where=q=7", [2, 3, 4])
    holds(sc / "@where=r=..0.1/@where=q=7", [2])


def test_an_unreadable_file_refuses_a_grid_and_a_condition_unless_lenient(archive, sc):
    day(archive, 1, [1, 3], q=data([0, 0], "u1"))
    (archive / "sc_20190302_v01.cdf").write_bytes(b"no CDF")
    for view in "@mean=1d", "@where=q=0":
        for name in "B", "Epoch":
            with fails_with(errno.EIO):
                (sc / view / f"{name}.npy").read_bytes()
    holds(sc / "@lenient/@where=q=0/@mean=1d", [2])


def test_views_with_the_same_shapes_have_pins_of_their_own(archive, sc):
    day(archive, 1, [1, 2], q=data([0, 1], "u1"))
    views = ["@min=1d", "@max=1d", "@where=q=0", "@where=q=1"]
    views += [f"@2019-03-0{number}/@mean=1h" for number in (2, 3)]
    assert len({facts(sc / view / "@file.json")["pinned"] for view in views}) == len(views)


def test_a_few_bins_decode_only_their_records_and_one_huge_bin_is_right(archive, mount):
    count = 2_000_000
    values = build.field(count)
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", build.tt2000("2019", count), "TIME_TT2000")
        cdf.add("B", values, compress="gzip:1", blocking=20_000)
    point = mount("--cache-size", "16M")
    path = point / "a.cdf/@mean=1min/B.bin"
    assert path.stat().st_size == 12 * -(-count // 60)
    assert mounts.status(point)["counters"]["blocks_inflated"] == 0
    with path.open("rb", buffering=0) as file:
        some = np.frombuffer(os.pread(file.fileno(), 24, 12 * 20_000), "f4").reshape(2, 3)
    assert_allclose(some, values[1_200_000:1_200_120].reshape(2, 60, 3).mean(1, "f8"), rtol=1e-6)
    # A block of bins reads 2 MiB of times and values: 105,000 records, in 7 of the 100 blocks.
    assert mounts.status(point)["counters"]["blocks_inflated"] <= 7
    assert_allclose(np.load(point / "a.cdf/@mean=1000d/B.npy"), [values.mean(0, "f8")], rtol=1e-6)


def test_a_plot_of_a_grid_says_what_share_of_the_records_the_limits_hide(archive, mount):
    # The means are equal, and so is all else but the share that is hidden.
    for name, values in {"a": [1, 1, 1, 99], "b": [1, 1, 99, 99], "c": [1, 99, 1, 1]}.items():
        write(archive / f"{name}.cdf", hours("2019", 4), B=data(values, VALIDMAX=9))
    point = mount()
    a, b, c = ((point / f"{name}.cdf/@valid/@mean=1d/@plot/B.png").read_bytes() for name in "abc")
    assert a == c != b


@pytest.mark.no_fuse
@pytest.mark.parametrize(("method", "wanted"), [("mean", [2, -1e31, 5]), ("count", [2, 0, 1])])
def test_a_converted_grid_has_fill_and_no_istp_error(archive, tmp_path, method, wanted):
    given = {"FIELDNAM": "B", "FILLVAL": -1e31, "VALIDMIN": 0, "VALIDMAX": 9, "VAR_TYPE": "data"}
    day(archive, 1, data([1, 3, -1e31, -1e31, 5], DISPLAY_TYPE="time_series", **given))
    out = tmp_path / "out.cdf"
    assert cdffs("convert", archive / f"@merged/sc/@{method}=2h", out).returncode == 0
    assert_allclose(nasa.read(out)["B"].values, wanted, rtol=1e-6)
    with pycdf.CDF(str(out)) as cdf:
        assert [istp.VariableChecks.all(variable) for variable in cdf.values()] == [[], []]
