"""Each way to change values, and when it reaches the CDF. NASA's library reads the result."""

import errno
import math
import mmap
import os
from fractions import Fraction

import numpy as np
import pytest

from support import build, mounts, nasa
from support.checks import Subject, assert_equal, assert_same, facts, load, stems, words

B, OTHER = build.field(100), build.field(100, seed=1)
TIMES = np.datetime64("2019-03-01", "ns") + np.arange(100) * np.timedelta64(1, "s")


def with_record(index, record):
    values = B.copy()
    values[index] = record
    return values


@pytest.fixture
def plain(subject, io_mode):
    return subject("plain.cdf", *io_mode)


def assert_b(cdf, values):
    assert_equal(cdf.saved()["B"].values, values)
    assert_equal(load(cdf.directory, "B"), values)
    assert_equal(np.load(cdf / "B.npy"), values)


@pytest.mark.parametrize("name", ["B.bin", "B.npy", "B.json", "Epoch.datetime64", "@file.json"])
def test_opening_for_writing_changes_nothing(plain, name):
    with plain.untouched():
        for mode in ("r+b", "ab"):
            (plain / name).open(mode).close()


@pytest.mark.parametrize("name", ["B.bin", "B.npy"])
def test_values_change_in_place(plain, name):
    assert_b(plain, B)
    with (plain / name).open("r+b") as file:
        file.seek(-24, os.SEEK_END)
        file.write(OTHER[0].tobytes())
    assert_b(plain, with_record(98, OTHER[0]))


def test_values_change_through_a_memory_map(plain):
    values = np.memmap(plain / "B.bin", "<f4", "r+", shape=(100, 3))
    values[5] = 1
    values.flush()
    assert_b(plain, with_record(5, 1))
    del values
    values = np.load(plain / "B.npy", mmap_mode="r+")
    values[6] = 1
    values.flush()
    del values
    assert_b(plain, with_record([5, 6], 1))


def test_pages_written_after_the_last_close_are_saved_at_release(plain):
    with (plain / "B.bin").open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    mapped[:12] = OTHER[0].tobytes()
    mapped.close()
    assert mounts.cdffs("unmount", plain.point).returncode == 0
    assert_equal(plain.saved()["B"].values, with_record(0, OTHER[0]))


def test_values_are_written_anew_at_the_same_length(plain):
    OTHER.tofile(plain / "B.bin")
    assert_b(plain, OTHER)


def test_records_are_appended_and_dropped(plain):
    with (plain / "B.bin").open("ab") as file:
        OTHER.tofile(file)
    assert_b(plain, np.concatenate([B, OTHER]))
    os.truncate(plain / "B.bin", 12 * 7)
    assert_b(plain, B[:7])
    with (plain / "B.bin").open("r+b") as file:
        file.truncate(12)
    assert_b(plain, B[:1])


@pytest.mark.parametrize(
    "save", [os.fsync, lambda fd: os.close(os.dup(fd))], ids=["fsync", "close"]
)
def test_staged_bytes_show_at_once_and_are_saved_at_fsync_or_any_close(plain, save):
    with (plain / "B.bin").open("ab", buffering=0) as file:
        for count in (1, 2):
            with plain.untouched():
                file.write(OTHER[count - 1].tobytes())
                assert (plain / "B.bin").read_bytes() == B.tobytes() + OTHER[:count].tobytes()
            save(file.fileno())
            assert_equal(plain.saved()["B"].values, np.concatenate([B, OTHER[:count]]))


def test_a_stage_outlives_failed_closes_until_its_last_descriptor_goes(plain):
    with (plain / "B.bin").open("wb", buffering=0) as file:
        file.write(OTHER[:50].tobytes())
        for _ in range(2):
            with plain.refuses(errno.EINVAL):
                os.close(os.dup(file.fileno()))
            with plain.refuses(errno.EINVAL):
                os.fsync(file.fileno())
        file.write(OTHER[50:].tobytes())
    assert_b(plain, OTHER)
    assert mounts.status(plain.point)["discarded"] == []


def test_pieces_may_be_written_in_any_order(plain):
    with (plain / "B.bin").open("wb", buffering=0) as file:
        for start in np.random.default_rng(0).permutation(range(0, 1200, 25)):
            os.pwrite(file.fileno(), OTHER.tobytes()[start : start + 25], start)
    assert_b(plain, OTHER)


def test_o_append_goes_to_the_true_end(plain):
    with (plain / "B.bin").open("ab", buffering=0) as file:
        np.save(plain / "B.npy", OTHER[:10])
        file.write(B[0].tobytes())
    assert_b(plain, np.concatenate([OTHER[:10], B[:1]]))


@pytest.mark.parametrize("count", [1, 250])
def test_allow_resize_accepts_any_whole_number_of_records(subject, count):
    cdf = subject("plain.cdf", "--allow-resize")
    build.field(count, seed=2).tofile(cdf / "B.bin")
    assert_b(cdf, build.field(count, seed=2))
    for data in (b"", bytes(13)):
        with cdf.refuses(errno.EINVAL):
            (cdf / "B.bin").write_bytes(data)


@pytest.mark.parametrize("stem", ["empty", "empty_gzip"])
def test_an_empty_variable_takes_any_number_of_records(subject, stem):
    cdf = subject("shapes.cdf")
    B.tofile(cdf / f"{stem}.bin")
    assert_equal(cdf.saved()[stem].values, B)


@pytest.mark.parametrize(
    "values",
    [OTHER[:3], build.field(999), OTHER.astype(">f8"), np.asfortranarray(OTHER), B.astype("i2")],
    ids=["fewer", "more", "exact-doubles", "fortran-order", "integers"],
)
def test_np_save_replaces_a_variable_and_keeps_the_rest_of_it(plain, values):
    wanted = plain.saved()
    wanted["B"].values = np.ascontiguousarray(values, "<f4")
    np.save(plain / "B.npy", values)
    assert_same(plain.saved(), wanted)


def test_np_save_replaces_text_and_constants(subject):
    cdf = subject("types-network-column.cdf")
    text = np.array([["x", "yy", "zzz"], ["", "µ", "w"]])
    np.save(cdf / "uchar.npy", text)
    saved = cdf.saved()["uchar"]
    assert (saved.cdf_type, saved.record_varying) == ("CDF_UCHAR", False)
    assert words(saved.values) == words(text)


GRID = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize("name", ["plain.cdf", "gzip-variable.cdf", "types-vax-column.cdf"])
def test_np_save_adds_variables_of_any_dtype_and_order(subject, name):
    stored_as = {
        code: f"<{code}" for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "f4", "f8")
    }
    stored_as |= {">i4": "<i4", ">f8": "<f8", "bool": "u1", "u8": "<i8", "f2": "<f4"}
    cdf = subject(name)
    before = cdf.saved()
    for number, dtype in enumerate(stored_as):
        np.save(cdf / f"new{number}.npy", GRID.astype(dtype, order="CF"[number % 2]))
    saved = cdf.saved()
    for number, (dtype, stored) in enumerate(stored_as.items()):
        variable = saved.variables.pop(f"new{number}")
        assert variable.record_varying
        assert_equal(variable.values, GRID.astype(dtype).astype(stored))
        assert_equal(load(cdf.directory, f"new{number}"), variable.values)
    assert_same(saved, before)


@pytest.mark.parametrize("text", [[b"a", b"bcd"], [["µT", "n"], ["", "xyz"]], ["", ""]])
def test_np_save_adds_text(plain, text):
    np.save(plain / "new.npy", text)
    saved = plain.saved()["new"]
    assert (saved.cdf_type, saved.values.shape) == ("CDF_CHAR", np.shape(text))
    assert words(saved.values) == words(np.array(text)) == words(np.load(plain / "new.npy"))


@pytest.mark.parametrize("unit", ["Y", "M", "W", "D", "h", "m", "s", "10ms", "us", "ns"])
def test_np_save_adds_times_of_any_unit_as_tt2000(plain, unit):
    times = np.array(["1975-06-07T08:09:10.123456789", "2019-03-01", "NaT"], f">M8[{unit}]")
    np.save(plain / "new.npy", times)
    saved = plain.saved()["new"]
    assert saved.cdf_type == "CDF_TIME_TT2000"
    assert saved.values.tolist() == [*map(nasa.tt2000, times[:2]), nasa.NAT]


def test_np_save_adds_constants_empty_variables_and_escaped_names(plain):
    np.save(plain / "constant.npy", np.float32(2.5))
    np.save(plain / "empty.npy", B[:0])
    np.save(plain / "a%2Fb.npy", B)
    saved = plain.saved()
    assert (saved["constant"].record_varying, saved["constant"].values.tolist()) == (False, 2.5)
    assert_equal(saved["empty"].values, B[:0])
    assert_equal(saved["a/b"].values, B)
    assert {"empty.bin", "empty.json", "empty.npy"} <= set(os.listdir(plain.directory))


def test_mkdir_makes_a_new_cdf_or_a_real_directory(archive, mount):
    point = mount()
    (point / "day").mkdir()
    (point / "day/new.cdf").mkdir()
    assert nasa.read(archive / "day/new.cdf").variables == stems(point / "day/new.cdf") == {}
    np.save(point / "day/new.cdf/Epoch.npy", TIMES)
    np.save(point / "day/new.cdf/B.npy", B)
    nasa.append(archive / "day/new.cdf", "B", 5)
    assert_equal(nasa.read(archive / "day/new.cdf")["B"].values[:-1], B)
    assert_equal(nasa.read(archive / "day/new.cdf")["Epoch"].times, TIMES)


def test_times_are_changed_and_appended_as_datetime64(plain):
    later = TIMES + np.timedelta64(1234567, "ns")
    later.tofile(plain / "Epoch.datetime64")
    with (plain / "Epoch.datetime64").open("ab") as file:
        TIMES.tofile(file)
    assert plain.saved()["Epoch"].values.tolist() == [*map(nasa.tt2000, [*later, *TIMES])]


def test_times_on_both_sides_of_every_leap_second_become_nasas_tt2000(plain):
    days = np.arange("1961-01", "2020-01", 6, dtype="M8[M]").astype("M8[ns]")
    times = (days[:, np.newaxis] + np.array([-(10**9), -1, 0, 1], "m8[ns]")).ravel()
    np.save(plain / "new.npy", times)
    assert plain.saved()["new"].values.tolist() == [*map(nasa.tt2000, times)]


@pytest.mark.parametrize("suffix", ["datetime64", "npy"])
@pytest.mark.parametrize(
    ("name", "stem", "fill"),
    [
        ("leap-seconds.cdf", "edges", nasa.NAT),
        ("special-times.cdf", "tt2000", nasa.NAT),
        ("special-times.cdf", "epoch", -1e31),
        ("special-times.cdf", "epoch16", -1e31 - 1e31j),
    ],
)
def test_unchanged_times_keep_their_stored_values_and_a_new_nat_is_fill(
    subject, name, stem, fill, suffix
):
    cdf = subject(name)
    wanted = cdf.saved()
    times = wanted[stem].times
    index = np.flatnonzero(~np.isnat(times))[-1]
    times[index], wanted[stem].values[index] = np.datetime64("NaT"), fill
    if suffix == "npy":
        np.save(cdf / f"{stem}.npy", times)
    else:
        times.tofile(cdf / f"{stem}.datetime64")
    assert_same(cdf.saved(), wanted)


def test_times_round_down_to_epoch_and_are_exact_in_epoch16(subject):
    cdf = subject("special-times.cdf")
    counts = np.random.default_rng(0).integers(-(2**62), 2**62, 300)
    for stem in ("epoch", "epoch16"):
        np.save(cdf / f"{stem}.npy", counts.view("M8[ns]"))
    saved = cdf.saved()
    assert_equal(saved["epoch16"].times, counts.view("M8[ns]"))
    for count, stored in zip(counts.tolist(), saved["epoch"].values.tolist(), strict=True):
        too_late = Fraction(count + 1, 10**6) + nasa.YEAR_0_TO_1970_S * 1000
        assert stored < too_late <= math.nextafter(stored, math.inf)


def test_a_stage_larger_than_the_cache_is_saved(archive, mount):
    source = build.series(archive / "a.cdf", build.tt2000("2019-03-01", 100), "gzip:1", B=B)
    cdf = Subject(source, mount("--cache-size", "4M"))
    values = (np.arange(9_000_000, dtype="<f4") // 7).reshape(-1, 3)
    np.save(cdf / "B.npy", values)
    assert_equal(cdf.saved()["B"].values, values)
    assert facts(cdf / "B.json")["compression"] == "gzip:1"
    assert os.listdir(archive) == ["a.cdf"]


def rewrite_by_truncation(directory):
    OTHER.tofile(directory / "B.bin")


def rewrite_by_rename(directory):
    OTHER.tofile(directory / "new")
    (directory / "new").rename(directory / "B.bin")


@pytest.mark.parametrize("rewrite", [rewrite_by_truncation, rewrite_by_rename])
@pytest.mark.parametrize("name", ["B.bin", "B.npy"])
def test_a_reader_across_a_rewrite_keeps_the_old_values_or_gets_estale(plain, name, rewrite):
    old = (plain / name).read_bytes()
    reader = (plain / name).open("rb", buffering=0)
    head = reader.read(600)
    rewrite(plain.directory)
    assert (plain / name).read_bytes().endswith(OTHER.tobytes())
    try:
        with reader:
            outcome = head + reader.read()
    except OSError as error:
        outcome = error.errno
    assert outcome in (old, errno.ESTALE)
    assert_equal(plain.saved()["B"].values, OTHER)


def test_a_reader_that_stays_open_sees_edits_in_place(plain):
    with (plain / "B.npy").open("rb", buffering=0) as reader:
        assert reader.read().endswith(B.tobytes())
        with (plain / "B.bin").open("r+b") as writer:
            writer.write(OTHER.tobytes())
        mounts.wait_until(lambda: os.pread(reader.fileno(), 9999, 0).endswith(OTHER.tobytes()), 3)


def test_two_descriptors_share_one_stage(plain):
    with (plain / "B.bin").open("r+b", 0) as one, (plain / "B.bin").open("r+b", 0) as other:
        os.pwrite(one.fileno(), bytes(12), 0)
        os.pwrite(other.fileno(), bytes(12), 24)
        assert one.read() == with_record([0, 2], 0).tobytes()
    assert_b(plain, with_record([0, 2], 0))


def test_open_memmap_for_a_new_variable_is_refused_for_its_gap(plain):
    with plain.refuses(errno.EINVAL):
        np.lib.format.open_memmap(plain / "new.npy", "w+", "<f4", (100, 3))
