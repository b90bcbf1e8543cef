"""Writers that overlap in time: none is silently undone, and none fails for another's save."""

import errno
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import build, mounts
from support.checks import Subject, assert_equal, fails_with, sh

ZEROS, SEVENS = np.zeros(2000, "f4"), np.full(2000, 7, "f4")


@pytest.fixture
def cdf(archive, mount):
    times = build.tt2000("2019-03-01", 2000)
    source = build.series(archive / "a.cdf", times, **dict.fromkeys("BCDE", ZEROS))
    return Subject(source, mount())


def test_a_map_s_unflushed_page_does_not_undo_a_later_save(cdf):
    file = open(cdf / "B.bin", "r+b")  # noqa: SIM115
    mapped = np.memmap(file, "f4", "r+")
    mapped[0] = 1
    np.save(cdf / "B.npy", SEVENS)
    with fails_with(errno.EBUSY, errno.EIO):
        mapped.flush()
    del mapped
    with fails_with(errno.EBUSY):
        file.close()
    assert_equal(cdf.saved().variables["B"].values, SEVENS)
    assert "memory map" in cdf.causes()


def test_a_map_opened_through_a_link_sees_a_save(cdf, archive):
    (archive / "latest.cdf").symlink_to("a.cdf")
    mapped = np.memmap(cdf.point / "latest.cdf/B.bin", "f4", "r+")
    assert mapped[1] == 0
    SEVENS.tofile(cdf / "B.bin")
    mapped[0] = 1
    mapped.flush()
    del mapped
    assert_equal(cdf.saved().variables["B"].values, np.r_[np.float32(1), SEVENS[1:]])


def test_a_file_written_anew_in_pieces_cannot_grow_past_its_old_length(cdf, tmp_path):
    SEVENS.tofile(tmp_path / "half")
    script = f"for piece in 1 2; do cat half; done > '{cdf / 'B.bin'}'"
    assert sh(script, tmp_path, check=False).returncode != 0
    assert cdf.saved().variables["B"].values.shape == (2000,)


def test_a_new_variable_that_is_still_open_keeps_its_other_files_from_being_written(cdf):
    with open(cdf / "N.npy", "w+b") as file:
        np.save(file, ZEROS)
        file.flush()
        os.fsync(file.fileno())
        with cdf.refuses(errno.EBUSY):
            SEVENS.tofile(cdf / "N.bin")
    SEVENS.tofile(cdf / "N.bin")
    assert_equal(np.load(cdf / "N.npy"), SEVENS)


def test_saves_of_other_variables_fail_no_write(cdf):
    def rewrite(name):
        for count in range(100):
            (ZEROS + count).tofile(cdf / f"{name}.bin")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(rewrite, "BCDE"))
    for name in "BCDE":
        assert_equal(cdf.saved().variables[name].values, ZEROS + 99)


def test_a_write_after_a_directory_s_rename_ignores_an_idle_descriptor(copy, archive, mount):
    copy("plain.cdf", "x/a.cdf")
    point = mount()
    with open(point / "x/a.cdf/B.bin", "r+b"):
        (archive / "x").rename(archive / "y")
        np.ones((100, 3), "f4").tofile(point / "y/a.cdf/B.bin")
    saved = Subject(archive / "y/a.cdf", point).saved()
    assert_equal(saved.variables["B"].values, np.ones((100, 3), "f4"))


def test_o_append_can_be_cleared(cdf):
    with open(cdf / "B.bin", "ab", buffering=0) as file:
        fcntl.fcntl(file, fcntl.F_SETFL, 0)
        os.pwrite(file.fileno(), SEVENS.tobytes(), 0)
    assert_equal(cdf.saved().variables["B"].values, SEVENS)


def test_json_written_before_its_variable_is_reported_as_discarded(cdf):
    (cdf / "N.json").write_text('{"attributes": {"UNITS": "m"}}')
    np.save(cdf / "N.npy", ZEROS)
    assert [event["path"] for event in mounts.status(cdf.point)["discarded"]] == ["a.cdf/N.json"]
