"""The rules of docs/merges.md, each on a synthetic archive with the fault that missions have."""

import errno
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import build, mounts, nasa
from support.checks import fails_with, words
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
from support.records import Image

# Which files and records count


def test_a_stray_time_stays_in_its_place_and_costs_no_other_file(archive, view):
    times = np.append(hours("2019-03-01", 7), nasa.tt2000("2031-01-01"))
    write(archive / "sc_20190301_v01.cdf", times, B=range(8))
    day(archive, 2, [8, 9])
    holds(view, range(10))
    assert warnings(view) == []


def test_a_time_that_equals_its_fillval_is_no_time(archive, view):
    fill = nasa.tt2000("2100-01-01")
    times = {
        "values": np.append(hours("2019-03-01", 1), fill),
        "attributes": {"FILLVAL": build.Typed("TIME_TT2000", fill)},
    }
    write(archive / "sc_20190301_v01.cdf", times, B=[1, 2])
    day(archive, 2, [3, 4])
    holds(view, [1, 2, 3, 4])
    holds(view / "@2019..", [1, 3, 4])


def test_a_reissue_replaces_the_old_file_and_warns_if_it_has_fewer_records(archive, view):
    write(archive / "sc_20190301010000_v4.18.0.cdf", hours("2019-03-01T01", 9), B=[1] * 9)
    write(archive / "sc_20190301020000_v5.2.0.cdf", hours("2019-03-01T02", 3, 4), B=[2] * 3)
    holds(view, [2] * 3)
    assert "v5.2.0" in reasons(view)["sc_20190301010000_v4.18.0.cdf"]
    warns(view, "v4.18.0", "fewer records")


def test_pointings_and_orbits_of_one_day_have_their_own_versions(archive, view):
    for index, tail in enumerate(
        ["-repoint00047_v003", "-repoint00048_v001", "_1259_v01", "_1260_v02"]
    ):
        write(
            archive / f"sc_20190301{tail}.cdf", hours(f"2019-03-01T0{2 * index}", 2), B=[index] * 2
        )
    holds(view, [0, 0, 1, 1, 2, 2, 3, 3])
    holds(view / "@2019-03-01T04..2019-03-01T07", [2, 2, 3])


def test_copies_do_not_beat_the_original(archive, view):
    day(archive, 1, [1, 2])
    day(archive / "backup", 1, [8, 8])
    day(archive, 1, [9, 9], "v01 (1)")
    holds(view, [1, 2])
    assert (len(reasons(view)), warnings(view)) == (2, [])


@pytest.mark.parametrize("kept", [0, 900, -8])
def test_a_half_downloaded_version_leaves_the_whole_one(archive, view, kept):
    day(archive, 1, [1, 2])
    newer = day(archive, 1, [5, 6], "v02")
    whole = newer.read_bytes()
    newer.write_bytes(whole[:kept])
    holds(view, [1, 2])
    warns(view, "v01.cdf counts instead of sc_20190301_v02.cdf")
    newer.write_bytes(whole)
    holds(view, [5, 6])


def test_kinds_that_share_a_date_are_datasets_of_their_own(archive, view):
    for baseline, offset in (("0505", 0), ("0602", 10)):
        day(archive, 1, [offset + 1] * 2, f"{baseline}_MDR")
        day(archive, 1, [offset + 2] * 2, f"{baseline}_ASM")
    assert sorted(os.listdir(view.parent)) == ["sc", "sc_asm", "sc_mdr"]
    holds(view.with_name("SC_MDR"), [11, 11])
    holds(view, [12, 12])
    warns(view, "sc_mdr")


def test_a_short_newer_file_cuts_a_hole_into_a_long_one(archive, view):
    write(archive / "sc_20190301_20190304_V140306.cdf", hours("2019-03-01", 96), B=range(96))
    write(archive / "sc_20190302_20190302_V150101.cdf", hours("2019-03-02", 2), B=[-1, -2])
    holds(view, [*range(24), -1, -2, *range(26, 96)])
    holds(view / "@2019-03-04", range(72, 96))


def test_a_range_knows_of_a_reissue_that_lies_outside_it(archive, view):
    write(archive / "sc_20190301_20190308_v01.cdf", hours("2019-03-01", 8, 24), B=[1] * 8)
    write(archive / "sc_20190303_20190308_v02.cdf", hours("2019-03-03", 6, 24), B=[2] * 6)
    holds(view / "@2019-03-01", [])


def test_a_misplaced_file_goes_where_its_times_say(archive, view):
    day(archive, 1, [1])
    write(archive / "sc_20190302_v01.cdf", hours("2019-03-20", 1), B=[20])
    day(archive, 3, [3])
    holds(view, [1, 3, 20])
    warns(view, "sc_20190302_v01.cdf", "its name")


@pytest.mark.parametrize(
    ("lost", "start", "count"), [(2, "00:30", 0), (3, "00:30", 1), (3, "00:00", 0)]
)
def test_losing_over_a_tenth_is_a_warning_unless_the_times_repeat(
    archive, view, lost, start, count
):
    times = hours(f"2019-03-01T{start}", 24 + lost)
    write(archive / "sc_20190301_v01.cdf", times, B=[1] * (24 + lost))
    day(archive, 2, [2] * 20)
    holds(view, [1] * (24 + lost) + [2] * (20 - lost))
    assert sum("sc_20190302_v01.cdf loses" in line for line in warnings(view)) == count


# Files that differ


def test_each_file_s_own_fill_is_rewritten_to_the_standard_one(archive, view):
    day(archive, 1, data([1, -999], FILLVAL=-999), n=data([7, -1], "i2", FILLVAL=-1))
    day(archive, 2, data([-999, -1e31], FILLVAL=-1e31), n=data([-1, 9], "i2", FILLVAL=9))
    holds(view / "@nan", [1, NAN, -999, NAN])
    holds(view, [7, -(2**31), -1, -(2**31)], "n")
    assert attributes(view, "n")["FILLVAL"] == -(2**31)


def test_types_and_widths_grow_to_hold_every_value(archive, view):
    day(archive, 1, data([0.5, -1e31]), n=data([1, 255], "u1"), mode=data([b"on", b"no"], "S2"))
    day(archive, 2, data([0.1, 2], "f8"), n=data([-1, 3], "i1"), mode=data([b"burst", b"x"], "S5"))
    holds(view / "@nan", [0.5, NAN, 0.1, 2])
    assert_array_equal(np.load(view / "n.npy"), np.array([1, 255, -1, 3], "i2"), strict=True)
    holds(view, ["on", "no", "burst", "x"], "mode")


def test_a_table_that_differs_varies_along_the_axis_of_those_that_point_to_it(archive, view):
    for number, table in ((1, [10, 20]), (2, [11, 22, 33])):
        slow = {"values": hours(f"2019-03-0{number}", 1), "kind": "TIME_TT2000"}
        flux = data([table], DEPEND_0="Slow", DEPEND_1="energy")
        energy = constant(table, DELTA_PLUS_VAR="width")
        others = {"width": constant(table), "gain": constant(number)}
        day(archive, number, [0, 0], Slow=slow, flux=flux, energy=energy, **others)
    for name in ("flux", "energy", "width"):
        holds(view / "@nan", [[10, 20, NAN], [11, 22, 33]], name)
    holds(view, [1, 1, 2, 2], "gain")
    holds(view / "@2019-03-02", [11, 22, 33], "energy")
    warns(view, "energy", "along Slow")
    warns(view, "flux", "padded")


def test_a_constant_that_says_the_same_in_another_form_stays_one(archive, view):
    day(archive, 1, [1], table=constant([1, 2], "i2"), labels=constant([b"x", b"y"], "S1"))
    day(archive, 2, [2], table=constant([1, 2], "f8"), labels=constant([b"x ", b"y "], "S2"))
    day(archive, 3, [3])
    holds(view, [1, 2], "table")
    assert words(np.load(view / "labels.npy")) == ["x", "y"]


@pytest.mark.parametrize("is_time_constant", [False, True])
def test_a_constant_is_the_one_record_of_its_file_if_it_varies_elsewhere(
    archive, view, is_time_constant
):
    day(archive, 1, [[1, 2], [3, 4]])
    times = hours("2019-03-02", 1)
    times = {"values": times[0], "constant": True} if is_time_constant else times
    write(archive / "sc_20190302_v01.cdf", times, B=constant([5, 6], DEPEND_0="Epoch"))
    holds(view, [[1, 2], [3, 4], [5, 6]])


def test_records_that_a_file_lacks_are_nan_or_declared_fill(archive, view):
    day(archive, 1, [1, 2], extra=[5, 6], count=data([5, 6], "i2"))
    day(archive, 2, [3, 4], count=data([-32768], "i2"))
    holds(view, [5, 6, NAN, NAN], "extra")
    holds(view, [5, 6, -32768, -(2**31)], "count")
    assert attributes(view, "count")["FILLVAL"] == -(2**31)
    assert "FILLVAL" not in attributes(view / "@2019-03-01", "count")
    warns(view, "extra", "sc_20190302_v01.cdf")
    warns(view, "count", "sc_20190302_v01.cdf")


def test_a_variable_whose_axis_has_another_name_is_left_out(archive, view):
    day(archive, 1, [1])
    other = {"values": hours("2019-03-02", 1), "kind": "TIME_TT2000"}
    day(archive, 2, data([2], DEPEND_0="Other"), Other=other)
    assert reasons(view) == {
        "B": "its time axis is Epoch in sc_20190301_v01.cdf but Other in sc_20190302_v01.cdf"
    }
    with fails_with(errno.ENOENT):
        (view / "B.npy").stat()


# Damage


def test_a_cut_file_gives_its_sound_variables(archive, view):
    day(archive, 1, [1, 2], wide=np.ones((2, 50_000)))
    cut = day(archive, 2, [3, 4], wide=np.ones((2, 50_000)))
    cut.write_bytes(cut.read_bytes()[:-300_000])
    holds(view, [1, 2, 3, 4])
    with fails_with(errno.EIO):
        (view / "wide.npy").open()
    assert_array_equal(np.load(view / "@lenient/wide.npy")[:, -1], [1, 1, NAN, NAN])
    assert "sc_20190302_v01.cdf: cut short" in (view / "@error.txt").read_text()
    warns(view, "sc_20190302_v01.cdf")


@pytest.mark.parametrize(("dtype", "fill"), [("f4", NAN), ("i2", -(2**31))])
def test_a_damaged_index_costs_only_its_own_records(archive, view, dtype, fill):
    day(archive, 1, data([1, 2], dtype))
    with Image(day(archive, 2, data([3, 4], dtype))) as image:
        image.named("B")["vxr"] = 9
    with fails_with(errno.EIO):
        (view / "B.npy").open()
    assert len(np.load(view / "Epoch.npy")) == 4
    warns(view, "sc_20190302_v01.cdf", "B", "@lenient")
    holds(view / "@lenient", [1, 2, fill, fill])
    holds(view / "@lenient/@valid", [1, 2, NAN, NAN])
    assert "sc_20190302_v01.cdf: B" in (view / "@error.txt").read_text()
    warns(view, "sc_20190302_v01.cdf", "B")


def test_a_block_that_fails_to_decode_fails_the_read(archive, view):
    day(archive, 1, [1] * 20)
    with Image(day(archive, 2, {**data([2] * 500), "compress": "gzip"})) as image:
        image.data[image.records("CVVR")[0].end - 6] ^= 0xFF
    with fails_with(errno.EIO):
        (view / "B.bin").read_bytes()
    holds(view / "@2019-03-01", [1] * 20)


def damage_times(archive, blocks):
    """A file with a block of times for each hour, of which the middle one fails to decode."""
    count = 3600 * blocks
    times = {"values": build.tt2000("2019-03-01", count), "compress": "gzip", "blocking": 3600}
    with Image(write(archive / "sc_20190301_v01.cdf", times, B=np.ones(count))) as image:
        image.data[image.records("CVVR")[blocks // 2].end - 6] ^= 0xFF


def test_a_range_does_not_pass_over_times_that_fail_to_decode(archive, view):
    damage_times(archive, 13)
    with fails_with(errno.EIO):
        (view / "@2019-03-01T06/B.npy").open()
    warns(view / "@2019-03-01T06", "cannot be read")


def test_a_range_says_that_a_file_s_whole_time_axis_is_damaged(archive, view):
    damage_times(archive, 1)
    warns(view / "@2019-03-01T00", "sc_20190301_v01.cdf is damaged")
    assert "sc_20190301_v01.cdf: Epoch" in (view / "@2019-03-01T00/@error.txt").read_text()


def test_a_link_that_leads_nowhere_counts_only_if_it_is_named_as_a_file_is(archive, view):
    through_a_file = day(archive, 1, [1]) / "more"
    (archive / "more").symlink_to(through_a_file)
    holds(view, [1])
    (archive / "sc_20190302_v01.cdf").symlink_to("absent.cdf")
    with fails_with(errno.EIO):
        (view / "B.npy").open()
    holds(view / "@lenient", [1])
    assert list(reasons(view)) == ["sc_20190302_v01.cdf"]


# Names that only look alike, and fill that only looks like data


@pytest.mark.parametrize(
    ("long", "short"), [("201903", "20190301"), ("20190301", "20190301T000000")]
)
def test_periods_that_begin_together_are_no_versions_of_each_other(archive, view, long, short):
    write(archive / f"sc_{long}_v01.cdf", hours("2019-03-01", 8), B=range(8))
    write(archive / f"sc_{short}_v02.cdf", hours("2019-03-01", 2), B=[100, 101])
    holds(view, [100, 101, *range(2, 8)])


def test_counters_with_other_letters_are_no_versions_of_each_other(archive, view):
    write(archive / "sc_20190301_in047_v01.cdf", hours("2019-03-01", 2), B=[1, 2])
    write(archive / "sc_20190301_out047_v02.cdf", hours("2019-03-01T12", 2), B=[3, 4])
    holds(view, [1, 2, 3, 4])


@pytest.mark.parametrize("tail", ["", "_pt1m_v01"])
def test_a_day_of_the_year_with_hours_and_minutes_is_a_date(archive, view, tail):
    write(archive / "sc_2019060_1200_v01.cdf", hours("2019-03-01T12", 1), B=[1])
    write(archive / f"sc_2019061_1300{tail}.cdf", hours("2019-03-02T13", 1), B=[2])
    holds(view, [1, 2])


def test_an_end_date_may_follow_hours_and_minutes(archive, view):
    write(
        archive / "sc_20190301_0000_20190310_0000_v01.cdf", hours("2019-03-01", 9, 24), B=range(9)
    )
    for d in (2, 3):
        path = archive / f"sc_2019030{d}_0600_2019030{d}_0700_v02.cdf"
        write(path, hours(f"2019-03-0{d}T06", 2), B=[100, 101])
    holds(view / "@2019-03-07", [6])


def test_a_text_fillval_is_not_cut_to_a_value(archive, view):
    day(archive, 1, data([b"Y", b"N"], "S1", FILLVAL="N/A"))
    day(archive, 2, data([b"Yes"], "S3", FILLVAL="N/A"))
    holds(view, ["Y", "N", "Yes"])


def test_text_fill_that_is_padded_with_blanks_is_rewritten(archive, view):
    day(archive, 1, data([b"Yes  ", b"N/A  "], "S5", FILLVAL="N/A"))
    day(archive, 2, data([b"none "], "S5", FILLVAL="none"))
    assert np.char.strip(np.load(view / "B.npy")).tolist() == ["Yes", "", ""]


def test_a_constant_from_the_master_has_the_master_s_fill(archive, view):
    table = constant([1, -999], FILLVAL=np.array(-999, "f4"))
    write(archive / "sc_00000000_v01.cdf", hours("2019-03-01", 0), energy=table)
    day(archive, 1, [1], energy=data(np.empty((0, 2)), FILLVAL=-1e31))
    holds(view / "@nan", [1, NAN], "energy")


def test_limits_of_fewer_channels_do_not_mask_the_others(archive, view):
    day(archive, 1, data([[1, 2, 300]], VALIDMAX=np.array([9, 9, 999], "f4")))
    day(archive, 2, data([[1, 2]], VALIDMAX=np.array([9, 9], "f4")))
    holds(view / "@valid", [[1, 2, 300], [1, 2, NAN]])
    assert attributes(view)["VALIDMAX"] == 999


def test_a_constant_is_not_put_on_another_clock(archive, view):
    day(archive, 1, [1, 2], x=[7, 8])
    other = {"values": hours("2019-03-02", 1), "kind": "TIME_TT2000"}
    day(archive, 2, [3, 4], Other=other, x=constant(9, DEPEND_0="Other"))
    assert "Other" in reasons(view)["x"]


def test_a_fillval_that_does_not_fit_is_a_warning(archive, view):
    day(archive, 1, data([1, 65535], "u2", FILLVAL=np.array(-1, "i2")))
    warns(view / "@valid", "B: FILLVAL")


def test_a_sparse_axis_past_the_limit_fails_only_the_views_that_need_it(archive, mount):
    day(archive, 1, [1, 2])
    times = {"values": hours("2019-03-02", 1), "sparse": "pad"}
    with Image(write(archive / "sc_20190302_v01.cdf", times)) as image:
        image.named("Epoch")["max_rec"] = 2**31 - 2
    point = mount()
    holds(point / "@merged/sc/@2019-03-01", [1, 2])
    warns(point / "@merged/sc", "past the limit of 67108864")
    for view in ("@merged/sc", "sc_20190302_v01.cdf/@2019"):
        with fails_with(errno.EIO):
            np.load(point / view / "Epoch.npy")
    assert "past the limit" in mounts.cdffs("info", archive / "sc_20190302_v01.cdf").stdout
