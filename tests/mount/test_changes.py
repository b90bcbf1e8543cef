"""An archive that changes under a mount."""

import errno
import os
import shutil
import time
from contextlib import suppress

import numpy as np
import pytest

from support import build, mounts
from support.checks import assert_equal, facts, fails_with, load

COUNT = 200_000
OLD, NEW = build.field(COUNT), build.field(COUNT, seed=1)


def write(path, values, compress="none"):
    return build.series(path, build.tt2000("2019-03-01", len(values)), compress, B=values)


def rewrite_keeping_mtime(source, new):
    before = source.stat()
    with source.open("r+b") as file:
        file.write(new.read_bytes())
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "replaced": lambda source, new: new.replace(source),
    "rewritten": lambda source, new: shutil.copyfile(new, source),
    "rewritten-keeping-mtime": rewrite_keeping_mtime,
}
LOSSES = {
    "truncated": lambda source, _: os.truncate(source, 5000),
    "removed": lambda source, _: source.unlink(),
}


def change(how, source, new):
    time.sleep(0.02)  # Older kernels stamp files with a clock that ticks every few milliseconds.
    {**CHANGES, **LOSSES}[how](source, new)


def test_new_and_removed_sources_show_at_the_next_open(archive, copy, mount, io_mode):
    point = mount(*io_mode)
    with fails_with(errno.ENOENT):
        (point / "day/a.cdf/B.bin").open("rb")
    source = copy("plain.cdf", "day/a.cdf")
    assert_equal(load(point / "day/a.cdf", "B"), build.field(100))
    source.unlink()
    with fails_with(errno.ENOENT):
        (point / "day/a.cdf/B.bin").open("rb")


def test_listings_follow_the_archive(archive, copy, mount):
    source, point = copy("plain.cdf", "a.cdf"), mount()
    assert "B.bin" in os.listdir(point / "a.cdf")
    assert os.listdir(point) == ["a.cdf"]
    copy("nested-vxrs.cdf", "a.cdf")
    mounts.wait_until(lambda: "counts.bin" in os.listdir(point / "a.cdf"), 3)
    assert "B.bin" not in os.listdir(point / "a.cdf")
    source.rename(archive / "b.cdf")
    mounts.wait_until(lambda: os.listdir(point) == ["b.cdf"], 3)


@pytest.mark.parametrize("how", CHANGES)
def test_a_changed_source_shows_at_the_next_open_with_new_inodes(
    archive, tmp_path, mount, io_mode, how
):
    source, directory = write(archive / "a.cdf", OLD), mount(*io_mode) / "a.cdf"
    assert_equal(load(directory, "B"), OLD)
    file_inode, directory_inode = (directory / "B.bin").stat().st_ino, directory.stat().st_ino
    change(how, source, write(tmp_path / "new.cdf", NEW))
    assert_equal(load(directory, "B"), NEW)
    if how != "rewritten-keeping-mtime":  # With the same layout too, that may pass for a chmod.
        assert (directory / "B.bin").stat().st_ino != file_inode
    assert directory.stat().st_ino == directory_inode


def test_a_source_that_grew_shows_its_new_size_at_once(archive, mount, io_mode):
    source, directory = write(archive / "a.cdf", OLD[:10]), mount(*io_mode) / "a.cdf"
    assert_equal(load(directory, "B"), OLD[:10])
    write(source, OLD[:5000])
    assert_equal(np.fromfile(directory / "B.bin", "<f4"), OLD[:5000].ravel())
    assert facts(directory / "B.json")["shape"] == [5000, 3]


@pytest.mark.parametrize("compress", ["none", "gzip:1"])
@pytest.mark.parametrize("how", [*CHANGES, *LOSSES])
def test_a_descriptor_keeps_the_old_values_or_goes_stale(
    archive, tmp_path, mount, io_mode, how, compress
):
    source, new = write(archive / "a.cdf", OLD, compress), write(tmp_path / "b.cdf", NEW, compress)
    path = mount(*io_mode) / "a.cdf/B.bin"
    descriptor = os.open(path, os.O_RDONLY)
    got = os.read(descriptor, 1200)
    change(how, source, new)
    if how in CHANGES:  # Another reader brings the new version into every cache.
        assert path.read_bytes() == NEW.tobytes()
    try:
        while piece := os.read(descriptor, 100_000):
            got += piece
        assert len(got) == OLD.nbytes
    except OSError as error:
        assert error.errno == errno.ESTALE  # noqa: PT017
    finally:
        with suppress(OSError):
            os.close(descriptor)
    assert OLD.tobytes().startswith(got)


def test_an_unchanged_source_keeps_its_inode_numbers(plain, copy):
    before = {entry.name: entry.stat().st_ino for entry in os.scandir(plain.directory)}
    copy("md5.cdf")
    time.sleep(1.2)  # Past the time for which the kernel may trust what it knows.
    assert {entry.name: entry.inode() for entry in os.scandir(plain.directory)} == before
    assert len(set(before.values())) == len(before)


def test_a_change_to_a_multi_file_cdfs_values_shows_at_the_next_open(copy, mount, io_mode):
    *_, values = (copy(f"multi-file.{suffix}") for suffix in ("cdf", "z0", "z1"))
    directory = mount(*io_mode) / "multi-file.cdf"
    assert_equal(load(directory, "B"), build.field(100))
    time.sleep(0.02)
    values.write_bytes(NEW[:100].tobytes())
    assert_equal(load(directory, "B"), NEW[:100])
