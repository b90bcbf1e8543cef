"""Fill, limits, time axes and `@unix`: what the views make of a file's attributes."""

import errno
import itertools

import numpy as np
import pytest
import xarray as xr

from support import build, mounts
from support.checks import assert_equal, facts, fails_with, load

NAN = np.nan
HOURS = build.tt2000("2019-03-01", 6, step=3600)
TIMES = np.datetime64("2019-03-01", "ns") + np.arange(6) * np.timedelta64(1, "h")
ON_EPOCH = {"DEPEND_0": "Epoch"}

same = np.testing.assert_array_equal


def warnings_in_status(point):
    return " ".join(event["cause"] for event in mounts.status(point)["warnings"])


@pytest.mark.filterwarnings("error")
def test_nan_valid_and_xarray_agree_on_fill_of_another_type_or_undeclared(archive, mount):
    single = np.float32(-999.9)
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", HOURS[:4], "TIME_TT2000")
        cdf.add("double", [1, -999.9, single, -1e31], "DOUBLE", attributes={"FILLVAL": single})
        cdf.add("bare", [1, -1e31, -1e31, -1e31], "REAL4")
        cdf.add("other", [1, -1e31, -5, -5], "REAL4", attributes={"FILLVAL": np.int16(-5)})
    directory = mount() / "a.cdf"
    store = xr.load_dataset(directory / "@data.zarr")
    for name in ("double", "bare", "other"):
        for got in (load(directory / "@nan", name), load(directory / "@valid", name), store[name]):
            same(got, [1, NAN, NAN, NAN])
        assert not np.isnan(load(directory, name)).any()


def test_a_time_equal_to_its_fillval_is_no_time_and_a_store_says_so(archive, mount):
    with build.create(archive / "a.cdf") as cdf:
        fill = build.Typed("TIME_TT2000", HOURS[2])
        cdf.add("Epoch", HOURS, "TIME_TT2000", attributes={"FILLVAL": fill})
        cdf.add("B", np.arange(6.0))
    point = mount()
    masked = np.where(np.arange(6) == 2, np.datetime64("NaT", "ns"), TIMES)
    assert_equal(np.load(point / "a.cdf/Epoch.npy"), TIMES)
    assert_equal(np.load(point / "a.cdf/@nan/Epoch.npy"), masked)
    store = xr.load_dataset(point / "a.cdf/@data.zarr")
    assert_equal(store.Epoch.values, masked)
    (warning,) = store.cdffs_warnings
    assert "Epoch has no time (NaT) in 1 of its 6" in warning
    assert warning in warnings_in_status(point)
    timed = xr.load_dataset(point / "a.cdf/@../@data.zarr")
    assert "cdffs_warnings" not in timed.attrs
    same(timed.B.resample(Epoch="3h").mean(), [0.5, 4])


def test_valid_masks_each_component_and_integers_but_no_time(archive, mount, io_mode):
    limits = {"VALIDMIN": np.array([-5, 0], "f4"), "VALIDMAX": np.array([5, 9], "f4")}
    with build.create(archive / "a.cdf") as cdf:
        expired = {"VALIDMAX": build.Typed("TIME_TT2000", HOURS[0])}
        cdf.add("Epoch", HOURS[:2], "TIME_TT2000", attributes=expired)
        cdf.add("B", [[-5, -1], [6, 9]], "REAL4", attributes=limits)
        cdf.add("count", [7, -32768], "INT2", attributes={"FILLVAL": np.int16(-32768)})
        cdf.add("flag", [7, 255], "UINT1")
    view = mount(*io_mode) / "a.cdf/@valid"
    same(load(view, "B"), np.array([[-5, NAN], [NAN, 9]], "f4"), strict=True)
    same(np.load(view / "count.npy"), np.array([7, NAN]), strict=True)
    assert_equal(load(view, "flag"), np.array([7, 255], "u1"))
    assert_equal(np.load(view / "Epoch.npy"), TIMES[:2])
    assert load(view.parent / "@nan", "count").dtype == "<i2"


def test_a_range_fits_a_variable_to_its_depend_0_and_warns(archive, mount):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", HOURS[:4], "TIME_TT2000")
        cdf.add("Other", build.tt2000("2019-06-01", 3), "TIME_TT2000")
        cdf.add("short", [1, 2, 3], "REAL4", attributes=ON_EPOCH)
        cdf.add("long", np.arange(6.0), attributes=ON_EPOCH)
    point = mount()
    assert facts(point / "a.cdf/short.json")["time"] is None
    view = point / "a.cdf/@2019-03"
    assert facts(view / "short.json")["time"] == "Epoch"
    same(load(view, "short"), [1, 2, 3, NAN])
    same(load(view, "long"), [0, 1, 2, 3])
    warnings = facts(view / "@file.json")["warnings"]
    assert [warning.split(":")[0] for warning in warnings] == ["short", "long"]
    assert all(warning in warnings_in_status(point) for warning in warnings)


def test_end_times_follow_their_records(archive, mount):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", HOURS[:5], "TIME_TT2000")
        cdf.add("End", HOURS[1:], "TIME_TT2000", attributes=ON_EPOCH)
    assert_equal(np.load(mount() / "a.cdf/@2019-03-01T02..2019-03-01T04/End.npy"), TIMES[3:5])


@pytest.mark.parametrize("name", ["orphan.npy", "@csv/orphan.csv", "@data.zarr/orphan"])
def test_status_says_why_a_variable_was_left_out(archive, mount, name):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", HOURS, "TIME_TT2000")
        cdf.add("orphan", [1.0, 2.0])
    point = mount()
    with fails_with(errno.ENOENT):
        (point / "a.cdf/@2019" / name).stat()
    (event,) = mounts.status(point)["errors"]
    assert event["cause"] == "orphan is left out: it varies by record, but has no time axis"


@pytest.mark.parametrize("base", ["sc_20190301_v01.cdf", "@merged/SC"])
def test_views_nest_in_any_order_with_the_same_result(archive, mount, base):
    values = np.array([0, 1, -1e31, 3, 4, 5], "f4")
    build.series(archive / "sc_20190301_v01.cdf", HOURS, B=values)
    point = mount()
    for names in itertools.permutations(["@2019-03", "@20190301T01..20190301T04", "@nan", "@unix"]):
        view = point.joinpath(base, *names)
        same(load(view, "B"), [1, NAN, 3])
        assert_equal(load(view, "Epoch"), 1_551_398_400 + 3600.0 * np.arange(1, 4))


def test_unix_gives_zarr_seconds_and_leaves_the_iso_column_of_csv_exact(archive, mount):
    build.series(archive / "a.cdf", HOURS + 100_000_001, B=np.arange(6.0))
    directory = mount() / "a.cdf"
    seconds = xr.load_dataset(directory / "@unix/@data.zarr").B.Epoch.values
    assert_equal(seconds, 1_551_398_400.1 + 3600.0 * np.arange(6))
    assert (directory / "@unix/@csv/B.csv").read_text() == (directory / "@csv/B.csv").read_text()
