"""A view is right, or it fails: the three laws of docs/merges.md, on synthetic archives."""

import errno

import numpy as np
import pytest
import xarray as xr

from support import nasa
from support.checks import facts, fails_with
from support.days import (
    NAN,
    attributes,
    constant,
    data,
    day,
    holds,
    hours,
    reasons,
    warnings,
    warns,
    write,
)
from support.mounts import cdffs
from support.records import Image


def refused(path, *words, code=errno.EIO):
    with fails_with(code):
        path.open()
    said = cdffs("status", path).stdout
    assert all(word in said for word in words), said


# A view of a merge is the merge of the views


def test_each_file_has_its_own_limits_and_the_merge_declares_the_loosest(archive, view):
    day(archive, 1, data([0.1, 500, -5], "f4", VALIDMIN=0, VALIDMAX=0.1), n=data([5] * 3, "i8"))
    day(archive, 2, data([0.2, 500, -5], "f8", VALIDMAX=600), n=data([5] * 3, "i8", VALIDMAX=1))
    holds(view / "@valid", [np.float32(0.1), NAN, NAN, 0.2, 500, -5])
    holds(view / "@valid", [5, 5, 5, NAN, NAN, NAN], "n")
    assert {key: attributes(view).get(key) for key in ("VALIDMIN", "VALIDMAX")} == {
        "VALIDMIN": None,
        "VALIDMAX": 600,
    }


def test_a_constant_is_valid_only_in_the_files_whose_limits_allow_it(archive, view):
    for number, limit in ((1, 1), (2, 9)):
        day(archive, number, [0], gain=constant([1, 5], VALIDMAX=limit))
    holds(view, [1, 5], "gain")
    holds(view / "@valid", [[1, NAN], [1, 5]], "gain")


def test_a_fillval_that_only_one_file_has_is_a_value_in_the_other(archive, view):
    day(archive, 1, data([9, 1], FILLVAL=9), n=data([9, 1], "i4", FILLVAL=9))
    day(archive, 2, [9, 1], n=data([9, -(2**31)], "i4"))
    holds(view / "@nan", [NAN, 1, 9, 1])
    holds(view, [-(2**63), 1, 9, -(2**31)], "n")
    np.testing.assert_array_equal(xr.open_dataset(view / "@data.zarr").n, [NAN, 1, 9, -(2**31)])


def test_a_range_of_one_file_widens_a_short_integer_too(archive, view):
    path = day(archive, 1, [0, 0], n=data([255], "u1"))
    holds(view.parents[1] / path.name / "@../@valid", [255, NAN], "n")


# No file costs another its records


@pytest.mark.parametrize("odd", ["2000-01-02", "2031-01-01"])
@pytest.mark.parametrize("where", [np.s_[:20], np.s_[-20:], np.s_[1:]])
def test_a_run_of_bad_times_costs_no_file_a_record(archive, view, odd, where):
    for number in range(1, 6):
        times = hours(f"2019-03-0{number}", 48, 0.5)
        if number == 3:
            times[where] = nasa.tt2000(odd)
        name = f"sc_2019030{number}_v0{2 if number == 3 else 1}.cdf"
        write(archive / name, times, B=[number] * 48)
    holds(view, np.repeat(range(1, 6), 48))


def test_an_overlap_is_trimmed_behind_a_run_of_records_without_a_time(archive, view):
    times = np.append(hours("2019-03-01", 300, 0.1), [nasa.NAT] * 20)
    write(archive / "sc_20190301_v01.cdf", times, B=[1] * 320)
    day(archive, 2, [2] * 20)
    holds(view, [1] * 320 + [2] * 14)


def test_a_file_with_no_time_near_its_name_trims_nothing(archive, view):
    write(archive / "sc_20190301_v02.cdf", hours("2019-03-20", 2), B=[1, 1])
    for number in (2, 3, 20):
        day(archive, number, [number] * 2)
    assert sorted(np.load(view / "B.npy")) == [1, 1, 2, 2, 3, 3, 20, 20]


def test_a_lone_monthly_file_and_its_copy_give_the_month_once(archive, view):
    for folder in (archive, archive / "backup"):
        day(folder, 1, range(24 * 31))
    holds(view, range(24 * 31))
    assert facts(view / "@file.json")["sources"][0]["last"].startswith("2019-03-31T23")


# What cannot be right is refused


def test_a_range_that_has_only_an_unreadable_file_fails_in_every_format(archive, view, tmp_path):
    paths = [day(archive, number, [number]) for number in (1, 2, 3)]
    paths[1].write_bytes(b"")
    for name in ("B.bin", "Epoch.datetime64", "@csv/B.csv", "@plot/B.png", "@data.zarr/.zmetadata"):
        refused(view / "@2019-03-02" / name, paths[1].name, "@lenient")
    warns(view / "@2019-03-02", paths[1].name, "@lenient")
    holds(view / "@2019-03-03", [3])
    assert cdffs("info", view).returncode == 0
    assert cdffs("export", view, tmp_path / "strict").returncode == 1
    done = cdffs("export", view / "@lenient", tmp_path / "lenient")
    assert (done.returncode, paths[1].name in done.stderr) == (0, True)


def test_a_merge_with_no_readable_file_still_says_why(archive, view):
    day(archive, 1, [1]).write_text("<html>")
    warns(view, "sc_20190301_v01.cdf", "web page")
    assert "web page" in cdffs("info", view).stdout


def test_a_dated_directory_that_has_gone_fails_only_its_own_dates(archive, view):
    day(archive / "2019", 1, [1])
    (archive / "2020").symlink_to("unmounted")
    refused(view / "B.npy", "2020")
    holds(view / "@2019", [1])


def test_a_master_that_cannot_be_read_fails_the_views_that_need_it(archive, view):
    path = day(archive, 1, [1])
    (archive / "sc_00000000_v01.cdf").write_text("<html>")
    for base in (view, view.parents[1] / path.name / "@nan"):
        refused(base / "B.npy", "sc_00000000_v01.cdf")
        holds(base / "@lenient", [1])


def test_a_damaged_axis_fails_all_that_lies_on_it(archive, view):
    day(archive, 1, [1], table=constant([7]))
    with Image(day(archive, 2, [2], table=constant([7]))) as image:
        image.named("Epoch")["vxr"] = 9
    refused(view / "B.npy", "sc_20190302_v01.cdf")
    holds(view, [7], "table")
    holds(view / "@2019-03-01", [1])
    holds(view / "@lenient", [1])


@pytest.mark.parametrize(
    ("attribute", "one", "other"),
    [
        ("UNITS", "mV", "MV"),
        ("SI_CONVERSION", "1e-9>T", "1e-12>T"),
        ("COORDINATE_SYSTEM", "RTN", "GSE"),
        ("DEPEND_1", "low", "high"),
        ("UNIT_PTR", "km", "cm"),
    ],
)
def test_values_that_mean_different_things_are_not_joined(archive, view, attribute, one, other):
    for number, text in enumerate([one, None, other], 1):
        pointed = constant([(text or " ").encode()], "S8")
        given = "units" if attribute == "UNIT_PTR" else text
        b = data([[number]], **{attribute: given})
        day(archive, number, b, units=pointed, low=constant([1]), high=constant([2]))
    refused(view / "B.npy", one, other, "@lenient", code=errno.ENOENT)
    assert "sc_20190303_v01.cdf" in reasons(view)["B"]
    holds(view / "@..2019-03-03", [[1], [2]])
    holds(view / "@lenient", [[1], [2], [3]])
    warns(view / "@lenient", "B", one, other)


def test_placeholders_declare_nothing_and_a_master_that_wins_settles_units(
    archive, mount, tmp_path
):
    for number, units in enumerate(["km / s", "Unitless", "km/s", ">"], 1):
        day(archive, number, data([1], UNITS=units), n=data([1], UNITS=str(number)))
    write(tmp_path / "masters/sc_00000000_v01.cdf", hours("2019", 0), n=data([], UNITS="cc"))
    view = mount("--masters", str(tmp_path / "masters")) / "@merged/sc"
    assert [attributes(view, name)["UNITS"] for name in "Bn"] == ["km / s", "cc"]
    assert warnings(view) == []


def test_a_plot_that_cannot_be_drawn_leaves_its_reason(archive, view):
    day(archive, 1, data(np.ones((1, 2, 2))))
    refused(view / "@plot/B.png", "more than one dimension", code=errno.ENOENT)


# Axes and tables


@pytest.mark.parametrize(("dtype", "units", "scale"), [("i8", "ns", 1), ("f8", "ms", 10**6)])
def test_a_number_since_1970_is_an_axis_in_its_own_unit(archive, view, dtype, units, scale):
    times = np.datetime64("2019-03-01", "ns") + np.arange(3) * (3600 * 10**9 + scale)
    since = data(times.astype("i8") // scale, dtype, UNITS=units, TIME_BASE="1970", DEPEND_0=None)
    write(archive / "sc_20190301_v01.cdf", since | {"kind": None}, B=[1, 2, 3])
    holds(view / "@2019-03-01T01/@valid", [2])
    np.testing.assert_array_equal(xr.open_dataset(view / "@valid/@data.zarr").Epoch, times)
    assert np.load(view / "@unix/Epoch.npy")[0] == 1_551_398_400
    assert attributes(view / "@unix", "Epoch")["UNITS"] == "s"


def test_a_time_whose_records_have_one_element_is_an_axis(archive, view):
    write(archive / "sc_20190301_v01.cdf", hours("2019-03-01", 3)[:, None], B=[1, 2, 3])
    assert xr.open_dataset(view / "@data.zarr").B.sel(Epoch="2019-03-01T01").item() == 2


@pytest.mark.parametrize("count", [3, 5])
def test_tables_along_the_record_axis_are_constants(archive, view, count):
    energy = data([10, 20, 40], DEPEND_0=None, VALIDMAX=15)
    for number, steps in ((1, 4), (2, 4), (3, 6)):
        flux = data(np.ones((count, 3, 2)), DEPEND_1="energy", DEPEND_2="angle")
        volts = data(range(steps), DEPEND_0="step")
        step = data(range(steps), DEPEND_0=None)
        day(archive, number, flux, energy=energy, angle=data([[0, 90]]), volts=volts, step=step)
    for base in (view / "@..2019-03-02T02", view.parents[1] / "sc_20190301_v01.cdf/@2019-03-01T01"):
        holds(base / "@valid", [10, 20, 40], "energy")
        holds(base, [0, 90], "angle")
        holds(base, range(4), "volts")
        assert xr.open_dataset(base / "@data.zarr").B.dims == ("Epoch", "energy", "angle")
    holds(view / "@2019-03-03", range(6), "volts")
    assert np.load(view / "volts.npy").shape == (3 * count, 6)
    assert "dtype" not in cdffs("info", archive / "sc_20190301_v01.cdf").stdout


def test_info_warns_of_an_axis_that_is_not_sorted(archive):
    times = hours("2019-03-01", 9000)
    for swapped in ([0, 0], [4095, 4096], [8000, 8001]):
        order = np.arange(9000)
        order[swapped] = swapped[::-1]
        said = cdffs("info", write(archive / "a.cdf", times[order])).stdout
        assert ("not sorted" in said) == (swapped != [0, 0])


def test_dimensions_with_one_representation_are_one_but_never_within_a_tensor(archive, view):
    texts = {name: constant([f"{name}{axis}".encode() for axis in "xyz"], "S2") for name in "pqr"}
    tensor = data(np.ones((2, 3, 3)), REPRESENTATION_1="r", REPRESENTATION_2="r")
    v, w = (data(np.ones((2, 3)), REPRESENTATION_1="r", LABL_PTR_1=name) for name in "pq")
    day(archive, 1, tensor, v=v, w=w, **texts)
    store = xr.open_dataset(view / "@data.zarr")
    assert (store.v - store.w).shape == (2, 3)
    assert store.B.dims[:2] == store.v.dims
    assert len(set(store.B.dims)) == 3
