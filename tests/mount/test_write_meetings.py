"""Writers that meet: maps, refusals, syncs and renames, by both ways that bytes can travel."""

import errno
import io
import json
import mmap
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from support import build, mounts
from support.checks import Subject, assert_equal, facts, fails_with, sh

COUNT = 1000
ZEROS = np.zeros(COUNT, "f4")


@pytest.fixture
def cdf(archive, mount, io_mode):
    source = build.series(archive / "a.cdf", build.tt2000("2019-03-01", COUNT), B=ZEROS)
    return Subject(source, mount(*io_mode))


def f4(*values):
    return np.array(values, "f4").tobytes()


def zeros_with(changes):
    values = ZEROS.copy()
    values[list(changes)] = list(changes.values())
    return values


def assert_b(cdf, values):
    assert_equal(cdf.saved()["B"].values, values)
    assert_equal(np.fromfile(cdf / "B.bin", "f4"), values)


def put(path, index, value):
    """Writes one value, counted from the end, so that it suits `.bin` and `.npy` alike."""
    with path.open("r+b", buffering=0) as file:
        file.seek(4 * (index - COUNT), os.SEEK_END)
        file.write(f4(value))


@contextmanager
def spinning_map(path):
    """Another process stores to the first value for as long as the block lasts."""
    code = """
import select, sys, numpy as np
mapped = np.memmap(sys.argv[1], "<f4", "r+")
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    for _ in range(1000):
        mapped[0] += 1
mapped[0] = -1
mapped.flush()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as process:
        process.stdout.readline()
        yield
    assert process.returncode == 0


@pytest.mark.parametrize("name", ["a.cdf/B.bin", "a.cdf/B.npy", "link.cdf/B.bin"])
def test_a_map_does_not_undo_a_write_in_its_page(cdf, archive, name):
    (archive / "link.cdf").symlink_to("a.cdf")
    mapped = np.memmap(cdf / "B.bin", "<f4", "r+")
    mapped[0] = 1
    put(cdf.point / name, 5, 5)
    mapped[1] = 2
    mapped.flush()
    del mapped
    assert_b(cdf, zeros_with({0: 1, 1: 2, 5: 5}))
    assert mounts.status(cdf.point)["discarded"] == []


@pytest.mark.parametrize("directory", ["a.cdf", "link.cdf"])
def test_a_map_that_never_rests_undoes_no_write_and_no_append(cdf, archive, directory):
    (archive / "link.cdf").symlink_to("a.cdf")
    path = cdf.point / directory / "B.bin"
    with spinning_map(cdf / "B.bin"):
        for index in range(1, 60):
            put(path, index, index)
        for index in range(20):
            with path.open("ab") as file:
                file.write(f4(100 + index))
    changed = zeros_with({0: -1} | {index: index for index in range(1, 60)})
    assert_b(cdf, np.r_[changed, np.arange(100, 120, dtype="f4")])


def test_a_map_can_put_back_the_value_that_it_first_saw(cdf):
    mapped = np.memmap(cdf / "B.bin", "<f4", "r+")
    assert mapped[5] == 0
    put(cdf / "B.npy", 5, 5)
    assert mapped[5] == 5
    mapped[5] = 0
    mapped.flush()
    del mapped
    assert_b(cdf, ZEROS)


def test_refused_bytes_end_with_their_writer_whoever_else_has_the_file_open(cdf):
    mapped = np.memmap(cdf / "B.bin", "<f4", "r+")
    with (cdf / "B.bin").open("r+b", buffering=0) as other:
        os.pwrite(other.fileno(), f4(7), 8)
        with cdf.refuses(errno.EINVAL):
            np.ones(COUNT, "f8").tofile(cdf / "B.bin")
        mounts.wait_until(lambda: mounts.status(cdf.point)["discarded"])
        assert_equal(np.fromfile(cdf / "B.bin", "f4"), zeros_with({2: 7}))
        mapped[0] = 1
        mapped.flush()
    del mapped
    assert_b(cdf, zeros_with({0: 1, 2: 7}))


def test_two_refused_halves_are_not_saved_as_a_record(cdf):
    with cdf.untouched(), (cdf / "B.bin").open("r+b"):
        for _ in range(2):
            with fails_with(errno.EINVAL), (cdf / "B.bin").open("ab") as file:
                file.write(b"??")


def test_a_refused_writer_who_is_still_there_holds_nobody_up(cdf):
    refused = os.open(cdf / "B.bin", os.O_WRONLY | os.O_APPEND)
    os.write(refused, b"??")
    with fails_with(errno.EINVAL):
        os.close(os.dup(refused))
    with (cdf / "B.bin").open("r+b") as file:
        file.write(f4(3))
    with (cdf / "B.bin").open("ab") as file:
        file.write(f4(4))
    with fails_with(errno.EBUSY):
        os.close(refused)
    assert_b(cdf, np.r_[zeros_with({0: 3}), np.float32(4)])


def test_another_writer_s_half_record_does_not_fail_an_edit_elsewhere(cdf):
    with (cdf / "B.bin").open("ab", buffering=0) as appender:
        appender.write(f4(9)[:2])
        with (cdf / "B.bin").open("r+b") as file:
            file.write(f4(3))
        assert_equal(cdf.saved()["B"].values, zeros_with({0: 3}))
        appender.write(f4(9)[2:])
    assert_b(cdf, np.r_[zeros_with({0: 3}), np.float32(9)])


def test_a_failed_write_is_not_held_against_the_next_writer(cdf):
    with (cdf / "B.bin").open("r+b"):
        failed = os.open(cdf / "B.bin", os.O_WRONLY)
        os.write(failed, f4(8))
        with fails_with(errno.EFBIG):
            os.pwrite(failed, f4(8), 1 << 50)
        with fails_with(errno.EFBIG):
            os.close(failed)
        put(cdf / "B.bin", 1, 1)
    assert_b(cdf, zeros_with({1: 1}))


def test_a_program_may_open_its_redirected_output_again(cdf, tmp_path):
    (ZEROS + 2).tofile(tmp_path / "twos")
    sh(f"dd if={tmp_path}/twos of=/dev/stdout > B.bin", cdf.directory)
    assert_b(cdf, ZEROS + 2)
    assert mounts.status(cdf.point)["discarded"] == []


@pytest.mark.parametrize(
    ("flag", "each"), [(os.O_SYNC, 0), (os.O_DSYNC, 0), (0, os.RWF_DSYNC)], ids=str
)
def test_a_synchronous_write_is_on_disk_or_fails(cdf, flag, each):
    file = os.open(cdf / "B.bin", os.O_WRONLY | flag)
    os.pwritev(file, [f4(7)], 0, each)
    assert_equal(cdf.saved()["B"].values, zeros_with({0: 7}))
    with cdf.refuses(errno.EINVAL):
        os.pwritev(file, [b"??"], 4 * COUNT, each)
    with cdf.refuses(errno.EINVAL):
        os.close(file)


def test_a_big_synchronous_write_is_judged_as_a_whole(plain):
    more = build.field(300_000)
    file = os.open(plain / "B.bin", os.O_WRONLY | os.O_APPEND | os.O_SYNC)
    assert os.write(file, more.tobytes()) == more.nbytes
    assert_equal(plain.saved()["B"].values[100:], more)
    os.close(file)


def test_fsync_by_a_reader_saves_or_fails(cdf):
    with (cdf / "B.bin").open("ab", buffering=0) as writer, (cdf / "B.bin").open("rb") as reader:
        writer.write(f4(7)[:2])
        with cdf.refuses(errno.EINVAL):
            os.fsync(reader.fileno())
        writer.write(f4(7)[2:])
        os.fsync(reader.fileno())
        assert_equal(cdf.saved()["B"].values, np.r_[ZEROS, np.float32(7)])


@pytest.mark.parametrize("mode", ["r+", "w+"])
def test_a_rename_takes_a_map_s_pages_and_the_map_goes_on(cdf, mode):
    ZEROS.tofile(cdf / "work")
    mapped = np.memmap(cdf / "work", "<f4", mode, shape=COUNT)
    mapped[:10] = 3
    (cdf / "work").rename(cdf / "B.bin")
    wanted = zeros_with(dict.fromkeys(range(10), 3))
    assert_equal(cdf.saved()["B"].values, wanted)
    put(cdf / "B.bin", 20, 4)
    mapped[21] = 5
    mapped.flush()
    del mapped
    wanted[20:22] = 4, 5
    assert_b(cdf, wanted)


def test_a_descriptor_follows_its_scratch_file_into_the_cdf(cdf):
    with (cdf / "work").open("w+b", buffering=0) as file:
        np.save(file, ZEROS.astype(">f8"))
        (cdf / "work").rename(cdf / "B.npy")
        file.seek(-8, os.SEEK_END)
        file.write(np.array(6, ">f8").tobytes())
    assert_b(cdf, zeros_with({COUNT - 1: 6}))


def test_a_close_returns_once_other_maps_see_what_it_saved(cdf):
    with (cdf / "B.npy").open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with mapped:
        for value in range(1, 20):
            put(cdf / "B.bin", COUNT - 1, value)
            assert mapped[-4:] == f4(value)


def test_an_attribute_edit_ignores_what_others_have_changed_since_it_was_read(cdf):
    variable, file = facts(cdf / "B.json"), facts(cdf / "@file.json")
    with (cdf / "B.bin").open("ab") as appender:
        appender.write(f4(1))
    np.save(cdf / "C.npy", ZEROS)
    assert facts(cdf / "B.json")["time"] != variable["time"]
    variable["attributes"]["UNITS"], file["attributes"]["Note"] = "pT", ["edited"]
    (cdf / "B.json").write_text(json.dumps(variable))
    (cdf / "@file.json").write_text(json.dumps(file, sort_keys=True))
    saved = cdf.saved()
    assert saved["B"].attributes["UNITS"].value == "pT"
    assert saved.attributes["Note"][0].value == "edited"
    assert (len(saved["B"].values), list(saved.variables)) == (COUNT + 1, ["Epoch", "B", "C"])
    # A count that the file has never shown is an edit.
    with cdf.refuses(errno.EINVAL):
        (cdf / "B.json").write_text(json.dumps(variable | {"shape": [5]}))


TEXT = '{"attributes": {"UNITS": "µT", "NOTE": "20 °C"}}'


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(TEXT.encode(), id="utf-8"),
        pytest.param(TEXT.encode("utf-8-sig"), id="utf-8-with-mark"),
        pytest.param(("\ufeff" + TEXT).encode("utf-16-le"), id="utf-16-le"),
        pytest.param(("\ufeff" + TEXT).encode("utf-16-be"), id="utf-16-be"),
    ],
)
def test_no_unicode_encoding_garbles_text(plain, data):
    (plain / "B.json").write_bytes(data)
    saved = plain.saved()["B"].attributes
    assert (saved["UNITS"].value, saved["NOTE"].value) == ("µT", "20 °C")


def test_json_in_a_code_page_is_refused(plain):
    with plain.refuses(errno.EINVAL):
        (plain / "B.json").write_bytes(TEXT.encode("latin-1"))


def test_a_failed_read_ahead_fails_only_the_close_of_a_reader_who_needed_it(archive, mount):
    values = np.random.default_rng(0).integers(0, 16, 500_000).astype("f4")
    source = build.series(archive / "a.cdf", build.tt2000("2019-03-01", 1), "gzip:1", B=values)
    data = bytearray(source.read_bytes())
    data[len(data) // 2] ^= 0xFF
    source.write_bytes(data)
    sound = 0
    file = os.open(mount("--kernel-cache") / "a.cdf/B.bin", os.O_RDONLY)
    with fails_with(errno.EIO):
        while part := os.read(file, 4096):
            sound += len(part)
    with fails_with(errno.EIO):
        os.close(file)
    with (mount("--kernel-cache") / "a.cdf/B.bin").open("rb", buffering=0) as reader:
        read = b"".join(reader.read(4096) for _ in range(sound // 4096))
    assert read == values.tobytes()[:sound] != b""


def test_a_bystander_s_close_does_not_save_half_of_the_wrong_bytes(cdf):
    doubles = np.ones(COUNT, "f8").tobytes()
    with cdf.refuses(errno.EINVAL), (cdf / "B.bin").open("wb", buffering=0) as writer:
        writer.write(doubles[: 4 * COUNT])
        (cdf / "B.bin").open("r+b").close()
        writer.write(doubles[4 * COUNT :])


def test_one_map_s_stores_do_not_share_the_refusal_of_another_s_file(cdf):
    mine, theirs = (os.open(cdf / "B.bin", os.O_RDWR) for _ in range(2))
    my_map, their_map = mmap.mmap(mine, 0), mmap.mmap(theirs, 0)
    os.pwrite(theirs, b"??", 4 * COUNT)
    my_map[:4] = f4(7)
    my_map.close()
    os.close(mine)
    assert_equal(cdf.saved()["B"].values, zeros_with({0: 7}))
    their_map.close()
    with cdf.refuses(errno.EINVAL):
        os.close(theirs)


def test_bytes_written_on_after_a_refusal_are_not_saved_with_another_writer_s(cdf):
    first, second = (os.open(cdf / "B.bin", os.O_WRONLY | os.O_APPEND) for _ in range(2))
    os.write(first, b"ab")
    with cdf.refuses(errno.EINVAL):
        os.close(os.dup(first))
    os.write(first, b"c")
    os.write(second, b"d")
    for file in (second, first):
        with cdf.refuses(errno.EINVAL):
            os.close(file)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_appender_follows_a_replaced_cdf_only_with_the_same_type(cdf, tmp_path, dtype):
    values = np.arange(4, dtype=dtype)
    file = os.open(cdf / "B.bin", os.O_WRONLY | os.O_APPEND)
    build.series(tmp_path / "b.cdf", build.tt2000("2019-03-01", 4), B=values).rename(cdf.source)
    if dtype == "f4":
        os.write(file, f4(4, 5))
        os.close(file)
        values = np.arange(6, dtype=dtype)
    else:
        for call in (lambda: os.write(file, f4(4, 5)), lambda: os.close(file)):
            with fails_with(errno.ESTALE):
                call()
    assert_equal(cdf.saved()["B"].values, values)


def test_a_save_through_a_hard_link_does_not_wait_for_itself(archive, mount):
    values = np.arange(3000, dtype="f4").reshape(-1, 3)
    source = build.series(archive / "a.cdf", build.tt2000("2019-03-01", COUNT), B=values, C=ZEROS)
    os.link(source, archive / "b.cdf")
    cdf = Subject(archive / "b.cdf", mount())
    with (cdf.point / "a.cdf/B.bin").open("r+b"):
        for name in ("C.bin", "B.bin"):
            with (cdf / name).open("r+b") as file:
                file.write(f4(7))
    values[0, 0] = 7
    assert_equal(cdf.saved()["B"].values, values)


def test_a_new_file_can_be_filled_through_a_map(plain):
    header = io.BytesIO()
    np.save(header, ZEROS)
    header = header.getvalue()[: -ZEROS.nbytes]
    with (plain / "new.npy").open("w+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"\0", len(header) + ZEROS.nbytes - 1)
        with mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:] = header + zeros_with({1: 1}).tobytes()
    assert_equal(plain.saved()["new"].values, zeros_with({1: 1}))
