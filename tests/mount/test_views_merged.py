"""@merged, against numpy's concatenation of the values that went into each file."""

import os

import numpy as np
import pytest

from support import build, mounts, nasa
from support.build import FILL
from support.checks import assert_equal, facts, load, stems
from support.records import Image

HOURS = build.tt2000("2019-03-01", 240, step=3600)
B = build.field(240)
DEPENDS = {"DEPEND_0": "Epoch"}


def day(number):
    """The places in HOURS and B of a day in March."""
    return np.arange(24 * (number - 1), 24 * number)


def write(path, records, values=None):
    return build.series(path, HOURS[records], B=B[records] if values is None else values)


def write_days(archive, *numbers):
    for number in numbers:
        write(archive / f"sat_mag_2019030{number}_v01.cdf", day(number))


def assert_holds(view, *pieces):
    records = np.concatenate(pieces)
    assert_equal(load(view, "Epoch"), HOURS[records])
    assert_equal(load(view, "B"), B[records])


def left_out(view, kind):
    entries = facts(view / "@file.json")["left_out"]
    return {entry[kind] for entry in entries if kind in entry and entry["reason"]}


def test_datasets_below_a_directory_run_through_their_files_by_date(archive, mount, io_mode):
    write(archive / "z/SAT_MAG_20190301_V01.CDF", day(1))
    write(archive / "a/deep/sat_mag_20190302_v01.cdf", day(2))
    write(archive / "sat_mag_20190305_v01.cdf", day(5))
    write(archive / "a/sat_mag_burst_20190303_v01.cdf", day(3))
    point = mount(*io_mode)
    assert sorted(os.listdir(point / "@merged")) == ["sat_mag", "sat_mag_burst"]
    assert_holds(point / "@merged/sat_mag", day(1), day(2), day(5))
    assert_holds(point / "a/@merged/sat_mag", day(2))
    assert facts(point / "a/@merged/sat_mag/@file.json")["sources"] == [
        {
            "file": "deep/sat_mag_20190302_v01.cdf",
            "records": 24,
            "dropped": 0,
            "first": "2019-03-02T00:00:00.000000000",
            "last": "2019-03-02T23:00:00.000000000",
        }
    ]
    mapped = np.load(point / "@merged/sat_mag/B.npy", mmap_mode="r")
    assert_equal(mapped[20:30], B[20:30])


@pytest.mark.parametrize(
    "pattern",
    [
        "sat_2019030{}_v02",
        "sat_2019030{}",
        "sat_2019030{}000000_v4.18.1",
        "sat_2019030{}00_v01",
        "sat_2019030{}T000000_v01",
        "sat_2019030{}_000000_v01",
        "sat_2019030{}_v01-01",
        "sat_2019030{0}T000000_2019030{0}T235959_v01",
    ],
)
def test_each_missions_way_to_write_a_date_is_understood(archive, mount, pattern):
    for number in (1, 2):
        write(archive / f"{pattern.format(number)}.cdf", day(number))
    assert_holds(mount() / "@merged/sat", day(1), day(2))


@pytest.mark.parametrize(
    "pattern",
    [
        "sat_20190301_{:02}0000_v01",
        "sat_20190301_{:02}00_v01",
        "sat_20190301_{:02}_v01",
        "sat_2019-03-01T12-{:02}-00_v01",
        "sat_2019-03-01T12:{:02}_v01",
        "sat_2019-03-01_12-00-{:02}",
        "sat_20190301_orbit{}_v01",
    ],
)
def test_files_of_one_day_follow_each_other_by_their_time_of_day(archive, mount, pattern):
    for hour in (0, 9, 18):
        write(archive / f"{pattern.format(hour)}.cdf", np.arange(hour, hour + 6))
    write(archive / f"copy/{pattern.format(9)}.cdf", np.arange(9, 15))
    view = mount() / "@merged/sat"
    assert_holds(view, range(6), range(9, 15), range(18, 24))
    assert len(left_out(view, "file")) == 1


@pytest.mark.parametrize("overlap", [0, 1, 3])
def test_files_that_meet_inside_a_leap_second_lose_no_record(archive, mount, overlap):
    times = nasa.tt2000("2016-12-31T23:59:59") + np.arange(12) * 250_000_000
    build.series(archive / "sat_20161231_v01.cdf", times[:6], B=B[:6])
    build.series(archive / "sat_20170101_v01.cdf", times[6 - overlap :], B=B[6 - overlap : 12])
    assert_equal(load(mount() / "@merged/sat", "B"), B[:12])


def test_files_that_meet_inside_a_nanosecond_lose_no_record(archive, mount):
    times = 63_718_617_600 + 100j * np.arange(6)
    for name, part in (("sat_20190301.cdf", slice(3)), ("sat_20190302.cdf", slice(2, 6))):
        with build.create(archive / name) as cdf:
            cdf.add("Epoch", times[part], "EPOCH16")
            cdf.add("B", B[part], attributes=DEPENDS)
    assert_equal(load(mount() / "@merged/sat", "B"), B[:6])


@pytest.mark.parametrize(("old", "new"), [("9", "10"), ("4.9.9", "4.18.1"), ("01-02", "01-10")])
def test_the_highest_version_counts_and_a_master_file_adds_nothing(archive, mount, old, new):
    write(archive / f"sat_20190301_v{old}.cdf", day(1), -B[day(1)])
    write(archive / f"sat_20190301_v{new}.cdf", day(1))
    write(archive / "sat_00000000_v99.cdf", day(9))
    assert_holds(mount() / "@merged/sat", day(1))


def test_leading_records_that_are_not_later_than_the_last_kept_are_dropped(archive, mount):
    write(archive / "sat_20190301_v01.cdf", range(30))
    write(archive / "sat_20190302_v01.cdf", range(24, 60), np.vstack([-B[24:30], B[30:60]]))
    write(archive / "sat_20190303_v01.cdf", range(48, 55), -B[48:55])
    write(archive / "sat_20190304_v01.cdf", [59, 72, 71, 73])
    write(archive / "sat_20190305_v01.cdf", range(0))
    assert_holds(mount() / "@merged/sat", range(60), [72, 71, 73])


def test_where_a_file_lacks_a_variable_or_its_end_the_records_are_fill(archive, mount):
    write_days(archive, 1, 4)
    build.series(archive / "sat_mag_20190302_v01.cdf", HOURS[day(2)])
    write(archive / "sat_mag_20190303_v01.cdf", day(3), B[48:60])
    view = mount() / "@merged/sat_mag"
    wanted = B[:96].copy()
    wanted[24:48] = wanted[60:72] = FILL
    assert_equal(load(view, "Epoch"), HOURS[:96])
    assert_equal(load(view, "B"), wanted)


def test_variables_on_different_axes_are_trimmed_each_by_its_own(archive, mount):
    for number, fast, slow in ((1, range(26), [0, 12, 24]), (2, range(24, 48), [24, 36])):
        with build.create(archive / f"sat_2019030{number}_v01.cdf") as cdf:
            cdf.add("Epoch", HOURS[fast], "TIME_TT2000")
            cdf.add("B", B[fast], attributes=DEPENDS)
            cdf.add("unix", 1_551_398_400.0 + 3600 * np.array(slow))
            cdf.add("slow", B[slow], attributes={"DEPEND_TIME": "unix"})
    view = mount() / "@merged/sat"
    assert_holds(view, range(48))
    assert_equal(load(view, "slow"), B[:48:12])


def test_what_has_no_common_form_is_left_out_unless_the_files_of_a_range_agree(archive, mount):
    for number in range(1, 8):
        late, values = number == 7, B[day(number)]
        with build.create(archive / f"sat_2019030{number}_v01.cdf", column=late) as cdf:
            cdf.attribute("Day", {0: str(number)})
            cdf.add("Epoch", HOURS[day(number)], "TIME_TT2000")
            cdf.add("B", values, attributes={**DEPENDS, "CATDESC": f"day {number}"})
            cdf.add("labels", [b"x", b"y", b"z"], constant=True)
            cdf.add("type", values, "INT8" if late else "REAL4", attributes=DEPENDS)
            cdf.add("shape", values[:, 0] if late else values[:, :2], attributes=DEPENDS)
            cdf.add("no_axis", values[:5])
    view = mount() / "@merged/sat"
    assert list(stems(view)) == ["Epoch", "B", "labels"]
    assert left_out(view, "variable") == {"type", "shape", "no_axis"}
    assert_holds(view, range(7 * 24))
    assert np.load(view / "labels.npy").tolist() == ["x", "y", "z"]
    assert facts(view / "@file.json")["attributes"] == {"Day": ["7"]}
    assert facts(view / "B.json")["attributes"]["CATDESC"] == "day 7"

    early = view / "@2019-03-01..2019-03-07"
    assert left_out(early, "variable") == {"no_axis"}
    assert facts(early / "@file.json")["attributes"] == {"Day": ["6"]}
    assert_equal(load(early, "shape"), B[: 6 * 24, :2])


def test_below_lenient_an_unreadable_source_is_skipped_and_reported(archive, mount):
    write_days(archive, 1, 3)
    (archive / "sat_mag_20190302_v01.cdf").write_text("<html>503</html>")
    view = mount() / "@merged/sat_mag/@lenient"
    assert_holds(view, day(1), day(3))
    assert left_out(view, "file") == {"sat_mag_20190302_v01.cdf"}
    assert "@error.txt" in os.listdir(view)
    assert "sat_mag_20190302_v01.cdf" in (view / "@error.txt").read_text()


def test_a_range_takes_records_that_spill_over_from_the_day_before(archive, mount):
    write(archive / "sat_20190301_v01.cdf", range(26))
    write(archive / "sat_20190302_v01.cdf", range(26, 47))
    write(archive / "sat_20190303_v01.cdf", range(47, 72))
    assert_holds(mount() / "@merged/sat/@2019-03-02..2019-03-03", day(2))


def test_a_range_of_a_merge_equals_a_numpy_mask(archive, mount):
    write_days(archive, 1, 2, 3, 6, 7)
    records, view = np.concatenate([day(n) for n in (1, 2, 3, 6, 7)]), mount() / "@merged/sat_mag"
    for first, last in np.sort(np.random.default_rng(0).integers(-20, 200, (25, 2))):
        start, end = np.datetime64("2019-03-01T00:00") + 60 * np.array([first, last])
        if (wanted := records[(first <= records) & (records < last)]).size:
            assert_holds(view / f"@{start}..{end}", wanted)


def test_a_descriptor_keeps_its_merge_and_the_next_open_shows_a_new_file(archive, mount, io_mode):
    write_days(archive, 2, 3)
    view = mount(*io_mode) / "@merged/sat_mag"
    with (view / "B.bin").open("rb", buffering=0) as file:
        head = file.read(12)
        write_days(archive, 1)
        assert_holds(view, range(72))
        assert head + file.read() == B[24:72].tobytes()
    write(archive / "sat_mag_20190302_v01.cdf", range(24, 30))
    assert_holds(view, range(30), day(3))


@pytest.mark.parametrize("layer", ["", "@nan", "@2019-03.."])
def test_a_file_that_arrives_just_after_a_listing_shows_at_the_next_open(archive, mount, layer):
    write_days(archive, 1)
    view = mount() / "@merged/sat_mag" / layer
    assert {entry.name: entry.stat().st_size for entry in os.scandir(view)}["B.bin"] == 24 * 12
    write_days(archive, 2)
    assert (view / "B.bin").read_bytes() == B[:48].tobytes()


def test_one_day_out_of_ten_years_opens_at_most_three_cdfs(archive, tmp_path, mount):
    with build.create(tmp_path / "template.cdf") as cdf:
        cdf.add("Epoch", HOURS[:1], "TIME_TT2000", blocking=1)
        cdf.add("B", B[:1], attributes=DEPENDS, blocking=1)
    template = Image(tmp_path / "template.cdf").data
    for date in np.arange("2010-01-01", "2020-01-01", dtype="M8[D]"):
        noon = np.int64(nasa.tt2000(f"{date}T12:00"))
        path = archive / str(date)[:4] / f"sat_{date.item():%Y%m%d}_v01.cdf"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(template.replace(HOURS[0].tobytes(), noon.tobytes()))
    point = mount()
    view = point / "@merged/sat/@2015-06-15..2015-06-16"
    assert_equal(load(view, "B"), B[:1])
    assert np.load(view / "Epoch.npy") == [np.datetime64("2015-06-15T12:00")]
    assert mounts.status(point)["counters"]["cdfs_opened"] <= 3
    assert_equal(load(point / "@merged/sat", "B"), np.tile(B[0], (3652, 1)))


def test_a_range_that_holds_no_record_is_empty(archive, mount):
    write_days(archive, 1, 2, 8)
    view = mount() / "@merged/sat_mag"
    for name in ("@2019-03-04..2019-03-05", "@..2019-01", "@2020-01.."):
        assert_equal(load(view / name, "B"), B[:0])


def test_nat_at_the_end_of_a_file_does_not_hide_an_overlap(archive, mount):
    times = np.append(HOURS[:26], nasa.NAT)
    build.series(archive / "sat_mag_20190301_v01.cdf", times, B=B[:27])
    write_days(archive, 2)
    view = mount() / "@merged/sat_mag"
    assert_equal(load(view, "Epoch"), np.concatenate([times, HOURS[26:48]]))
    assert_holds(view / "@2019-03..", range(48))


def test_a_variable_that_only_some_files_have_is_fill_in_the_others(archive, mount):
    write_days(archive, 1, 3)
    counts = np.arange(24, dtype="<i2")
    with build.create(archive / "sat_mag_20190302_v01.cdf") as cdf:
        cdf.add("Epoch", HOURS[day(2)], "TIME_TT2000")
        cdf.add("counts", counts, attributes={**DEPENDS, "FILLVAL": np.int16(-1)})
    wanted = np.pad(counts, 24, constant_values=-1)
    assert_equal(load(mount() / "@merged/sat_mag", "counts"), wanted)


def test_a_range_finds_the_monthly_file_that_began_before_it(archive, mount):
    for month in (2, 4):
        times = build.tt2000(f"2019-0{month}-01", 24, step=3600)
        build.series(archive / f"sat_20190{month}01_v01.cdf", times, B=B[:24])
    write(archive / "sat_20190301_v01.cdf", range(240))
    assert_holds(mount() / "@merged/sat/@2019-03-08..2019-03-09", day(8))


@pytest.mark.parametrize(("dtype", "fill"), [("f4", np.float64(-1e31)), ("i2", np.int32(-1))])
def test_a_lacking_variable_is_fillval_even_of_another_type(archive, mount, dtype, fill):
    build.series(archive / "s_20190301_v1.cdf", build.tt2000("2019-03-01", 2))
    with build.create(archive / "s_20190302_v1.cdf") as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-02", 2), "TIME_TT2000")
        cdf.add("N", np.ones(2, dtype), attributes={"DEPEND_0": "Epoch", "FILLVAL": fill})
    assert_equal(np.load(mount() / "@merged/s/N.npy"), np.array([fill, fill, 1, 1], dtype))


def test_a_merge_notices_a_change_in_a_multi_file_cdf_s_other_files(archive, copy, mount):
    for suffix in ("cdf", "z0", "z1"):
        copy(f"multi-file.{suffix}", f"m_20190301_v1.{suffix}")
    merged = mount() / "@merged/m/B.bin"
    size = len(merged.read_bytes())
    (archive / "m_20190301_v1.z1").write_bytes(bytes(size))
    assert merged.read_bytes() == bytes(size)
