"""A kill or a full disk during a save leaves the old CDF or the new one."""

import errno
import itertools
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest

from support import FIXTURES, build, mounts, nasa, skips
from support.checks import assert_equal, assert_same, load, peers_that_read
from support.library import CDFError

B, NEW = build.field(100), build.field(20_000, seed=1)
CALLS = ["write", "pwrite64", "writev", "pwritev", "fallocate", "ftruncate"]
CALLS += ["fsync", "fdatasync", "?unlink", "unlinkat"]


def journal_of(source):
    return source.with_name(f".{source.name}.cdffs-journal")


def killing(source, call, count):
    """A command prefix that sends SIGKILL at the nth such call on a CDF, its journal or folder."""
    paths = [f"--trace-path={path}" for path in (source, journal_of(source), source.parent)]
    inject = f"--inject={call}:signal=KILL:when={count}"
    return ["strace", "-f", "-o", os.devnull, *paths, f"--trace={call}", inject]


def was_killed(prefix, *arguments):
    result = subprocess.run([*prefix, mounts.CDFFS, *arguments], capture_output=True, timeout=30)
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    return result.returncode != 0


def at_every_call(attempt):
    """Runs `attempt(call, count)` with each count that it reports a kill for, and counts those."""
    kills = 0
    for call in CALLS:
        for count in itertools.count(1):
            if not attempt(call, count):
                break
            kills += 1
    return kills


def restore(source, data, journal=None):
    source.write_bytes(data)
    journal_of(source).unlink(missing_ok=True)
    if journal is not None:
        journal_of(source).write_bytes(journal)


def is_refused(source):
    try:
        nasa.read(source, validate=False)
    except CDFError:
        return True
    return False


def assert_old_or_new(source, old_bytes, new):
    if source.read_bytes() != old_bytes:
        assert_same(nasa.read(source), new)


def assert_recovers(source, old_bytes, new):
    if not is_refused(source):
        assert_old_or_new(source, old_bytes, new)
    result = mounts.cdffs("check", source)
    assert result.returncode == 0, result.stdout + result.stderr
    assert_old_or_new(source, old_bytes, new)


def without_epoch(source):
    contents = nasa.read(source)
    del contents.variables["Epoch"]
    return contents


@pytest.mark.no_fuse
@pytest.mark.needs("strace")
@pytest.mark.parametrize("name", ["plain.cdf", "gzip-variable.cdf", "gzip-file.cdf"])
def test_a_kill_at_any_step_of_rm_leaves_the_old_or_the_new_cdf(copy, name):
    source = copy(name)
    old_bytes, new = source.read_bytes(), without_epoch(source)

    def attempt(call, count):
        restore(source, old_bytes)
        killed = was_killed(killing(source, call, count), "rm", "--force", source, "Epoch")
        assert_recovers(source, old_bytes, new)
        return killed

    assert at_every_call(attempt) >= 6
    assert_same(nasa.read(source), new)


@pytest.mark.needs("strace")
def test_a_kill_at_any_step_of_a_mounts_save_leaves_the_old_or_the_new_cdf(archive, copy):
    source = copy("md5.cdf")
    old_bytes, new = source.read_bytes(), nasa.read(source)
    new["B"].values = NEW

    def attempt(call, count):
        restore(source, old_bytes)
        with mounts.Daemon(archive, wrapper=killing(source, call, count)) as daemon:
            try:
                np.save(daemon.point / "md5.cdf/B.npy", NEW)
            except OSError:
                assert daemon.process.wait(10) == -signal.SIGKILL
            else:
                assert_same(nasa.read(source), new)
                return False
        assert_recovers(source, old_bytes, new)
        return True

    assert at_every_call(attempt) >= 6


@pytest.fixture
def interrupted(copy):
    """A copy of plain.cdf, left by the last kill that NASA's library notices in `rm Epoch`."""
    skips.require("strace")
    source = copy("plain.cdf")
    old_bytes, states = source.read_bytes(), []
    for call in ("fsync", "fdatasync"):
        for count in itertools.count(1):
            restore(source, old_bytes)
            if not was_killed(killing(source, call, count), "rm", "--force", source, "Epoch"):
                break
            if is_refused(source):
                states.append((source.read_bytes(), journal_of(source).read_bytes()))
    restore(source, *states[-1])
    return source


def assert_recovered(source):
    original = FIXTURES / "plain.cdf"
    assert_old_or_new(source, original.read_bytes(), without_epoch(original))
    assert os.listdir(source.parent) == [source.name]


def assert_shows_an_error_and_touches_nothing(source, point):
    before = source.read_bytes()
    assert os.listdir(point / source.name) == ["@error.txt"]
    assert (point / source.name / "@error.txt").read_text().strip()
    assert source.read_bytes() == before


def test_other_readers_refuse_an_interrupted_save_until_a_mount_recovers_it(interrupted, mount):
    assert peers_that_read(interrupted) == set()
    assert_equal(load(mount() / interrupted.name, "B"), B)
    assert_recovered(interrupted)


def test_a_read_only_mount_does_not_recover_nor_do_commands_in_it(interrupted, mount, tmp_path):
    point, marked = mount("--read-only"), interrupted.read_bytes()
    assert_shows_an_error_and_touches_nothing(interrupted, point)
    for name, *rest in [["info"], ["convert", tmp_path / "out.cdf"], ["export", tmp_path / "out"]]:
        assert mounts.cdffs(name, point / interrupted.name, *rest).returncode == 1
        assert interrupted.read_bytes() == marked
    assert journal_of(interrupted).exists()


@pytest.mark.parametrize("loss", ["missing", "cut", "flipped"])
def test_without_a_sound_journal_the_file_is_not_touched(interrupted, mount, loss):
    journal = bytearray(journal_of(interrupted).read_bytes())
    journal[len(journal) // 2] ^= 1
    left = {"missing": None, "cut": journal[: len(journal) // 2], "flipped": journal}[loss]
    restore(interrupted, interrupted.read_bytes(), left)
    assert_shows_an_error_and_touches_nothing(interrupted, mount())


def test_a_journal_is_never_applied_to_a_restored_backup(interrupted, mount):
    shutil.copyfile(FIXTURES / "md5.cdf", interrupted)
    directory = mount() / interrupted.name
    assert_equal(load(directory, "B"), B)
    assert interrupted.read_bytes() == (FIXTURES / "md5.cdf").read_bytes()
    np.save(directory / "B.npy", NEW)
    assert_equal(nasa.read(interrupted)["B"].values, NEW)


@pytest.mark.no_fuse
def test_a_kill_at_any_step_of_recovery_is_recovered_from_too(interrupted):
    state = interrupted.read_bytes(), journal_of(interrupted).read_bytes()
    original = FIXTURES / "plain.cdf"

    def attempt(call, count):
        restore(interrupted, *state)
        killed = was_killed(killing(interrupted, call, count), "check", interrupted)
        assert_recovers(interrupted, original.read_bytes(), without_epoch(original))
        return killed

    assert at_every_call(attempt) >= 3
    assert_recovered(interrupted)


@pytest.fixture
def small_disk(archive):
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "small", archive]
    result = subprocess.run(command, capture_output=True, text=True, timeout=10)
    if result.returncode:
        skips.unavailable(f"cannot mount a tmpfs to fill: {result.stderr.strip()}")
    yield archive
    subprocess.run(["umount", "--lazy", archive], check=True, timeout=10)


@pytest.mark.parametrize("name", ["md5.cdf", "gzip-file.cdf"])
def test_a_full_disk_fails_the_save_and_loses_nothing(small_disk, copy, name):
    source, ballast = copy(name), small_disk / "ballast"
    old_bytes, new = source.read_bytes(), nasa.read(source)
    new["B"].values = NEW
    with mounts.mounted(small_disk) as point:
        for free in (0, 1, 2, 3, 5, 8, 12, 16, 24, 32, 48, 56, 64, 96, 128, 200):
            ballast.unlink(missing_ok=True)
            restore(source, old_bytes)
            ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - 4096 * free))
            try:
                np.save(point / name / "B.npy", NEW)
                break
            except OSError as error:
                assert error.errno == errno.ENOSPC  # noqa: PT017
            mounts.wait_until(lambda: mounts.status(point)["open_writers"] == 0)
            assert_recovers(source, old_bytes, new)  # While the disk is still full.
    assert free > 0
    assert_same(nasa.read(source), new)


@pytest.mark.no_fuse
def test_a_version_1_journal_is_recovered(archive):
    """The fixture is plain.cdf, killed while `cdffs rm` was deleting its Epoch."""
    shutil.copytree(FIXTURES.parent / "journal-v1", archive, dirs_exist_ok=True)
    assert "recovered" in mounts.cdffs("check", archive).stdout
    assert not journal_of(archive / "interrupted.cdf").exists()
    (only,) = nasa.read(archive / "interrupted.cdf").variables.values()
    assert_equal(only.values, nasa.read(FIXTURES / "plain.cdf").variables["B"].values)


def test_a_file_that_was_moved_aside_for_a_backup_keeps_its_journal(archive, copy, mount):
    shutil.copytree(FIXTURES.parent / "journal-v1", archive, dirs_exist_ok=True)
    (archive / "interrupted.cdf").rename(archive / "aside.cdf")
    copy("plain.cdf", "interrupted.cdf")
    np.zeros((100, 3), "f4").tofile(mount() / "interrupted.cdf/B.bin")
    assert mounts.cdffs("check", archive / "aside.cdf").returncode == 0
    assert list(nasa.read(archive / "aside.cdf").variables) == ["B"]


@pytest.mark.no_fuse
@pytest.mark.skipif(os.geteuid() != 0, reason="giving a file away needs root")
def test_a_journal_of_someone_who_may_not_write_the_file_is_not_applied(archive):
    shutil.copytree(FIXTURES.parent / "journal-v1", archive, dirs_exist_ok=True)
    source = archive / "interrupted.cdf"
    source.chmod(0o644)
    os.chown(journal_of(source), 61003, 61003)
    before = source.read_bytes()
    assert "may not write" in mounts.cdffs("check", archive).stdout
    assert source.read_bytes() == before
