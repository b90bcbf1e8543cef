"""Two hosts that share an archive by NFS 3 and 4."""

import errno
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from guest.shares import Share, unplugged
from mount.test_hosts import (
    NEW,
    OLD,
    SLOTS,
    Trial,
    assert_recovered,
    at_sync,
    crash,
    is_marked,
    record,
)
from support import FIXTURES, build, mounts, nasa
from support.checks import assert_equal, fails_with, load

ALICE, TEAM = 61001, 61100


@pytest.fixture
def source(share):
    """a.cdf on the server's disk."""
    return shutil.copyfile(FIXTURES / "plain.cdf", share.server.archive / "a.cdf")


def overwrite(point, values):
    with (point / "a.cdf/B.bin").open("r+b") as file:
        file.write(values.tobytes())


def test_each_host_reads_and_appends_to_what_the_other_has_saved(share, source):
    with share.a.daemon() as a, share.b.daemon() as b:
        wanted = OLD
        for number, point in enumerate([a.point, b.point, a.point, b.point]):
            assert_equal(np.array(np.load(point / "a.cdf/B.npy", mmap_mode="r")), wanted)
            with (point / "a.cdf/B.bin").open("ab") as file:
                file.write(NEW[number].tobytes())
            wanted = np.concatenate([OLD, NEW[: number + 1]])
    assert_equal(nasa.read(source)["B"].values, wanted)
    assert os.listdir(source.parent) == ["a.cdf"]


def test_a_write_that_another_host_has_overtaken_is_refused(share, source):
    with share.a.daemon() as a, share.b.daemon() as b:
        late = os.open(a.point / "a.cdf/B.bin", os.O_WRONLY)
        os.write(late, bytes(12))
        overwrite(b.point, NEW)
        with fails_with(errno.ESTALE):
            os.close(late)
    assert_equal(nasa.read(source)["B"].values, NEW)


def test_a_merge_shows_another_hosts_edit(share):
    for day in (1, 2):
        path = share.server.archive / f"sc_2019030{day}.cdf"
        build.series(path, build.tt2000(f"2019-03-0{day}", 100), B=OLD)
    with share.a.daemon() as a, share.b.daemon() as b:
        assert_equal(load(a.point / "@merged/sc", "B"), np.concatenate([OLD, OLD]))
        NEW.tofile(b.point / "sc_20190302.cdf/B.bin")
        time.sleep(1.1)
        assert_equal(load(a.point / "@merged/sc", "B"), np.concatenate([OLD, NEW]))


def test_another_host_recovers_a_killed_save_by_itself(share, source):
    crash(share.a)
    with share.b.daemon() as b:
        assert_equal(load(b.point / "a.cdf", "B"), OLD)
    assert_recovered(source)
    assert os.listdir(source.parent) == ["a.cdf"]


def test_two_hosts_that_write_read_pause_and_die_lose_no_acknowledged_write(share):
    source = share.server.archive / "a.cdf"
    with build.create(source, md5=True) as cdf:
        cdf.add("B", np.tile(record(0), (SLOTS, 1)), compress="gzip:1", blocking=1)
    trial, rng = Trial(source, [share.a, share.b]), random.Random(1)
    for _ in range(2):
        trial.play_round(rng)
    assert trial.counts["writes"] > 0


@contextmanager
def dead_in_a_save(share):
    """Host a drops off the network with a.cdf locked and marked, on its way to having no B."""
    path = share.a.archive / "a.cdf"
    command = share.a.command("rm", path, "B", wrapper=at_sync(path, 1, "signal=STOP"))
    with subprocess.Popen(command, start_new_session=True) as writer:
        try:
            mounts.wait_until(lambda: is_marked(share.server.archive / "a.cdf"), 30)
            time.sleep(0.2)
            with unplugged(share.a):
                yield
        finally:
            os.killpg(writer.pid, signal.SIGKILL)


@pytest.mark.parametrize(("version", "rescuer"), [("3", "b"), ("3", "server"), ("4", "b")])
def test_force_recovers_the_save_of_a_dead_host_that_still_has_the_lock(share, source, rescuer):
    host = getattr(share, rescuer)
    path = host.archive / "a.cdf"
    with dead_in_a_save(share):
        result = host.cdffs("check", "--force", path)
        assert result.returncode == 0, result.stdout
        assert "recovered" in result.stdout
        assert list(nasa.read(source).variables) == ["Epoch"]
        assert os.listdir(source.parent) == ["a.cdf"]
        # As docs/storage.md advises, since the lock stays with the old inode.
        shutil.copy2(path, path.with_name("new")).replace(path)
        assert host.cdffs("mv", path, "Epoch", "Time").returncode == 0
    assert list(nasa.read(source).variables) == ["Time"]


@pytest.mark.parametrize(
    ("group", "mode", "kept_mode"), [(TEAM, 0o640, 0o640), (0, 0o664, 0o644), (0, 0o660, 0o600)]
)
def test_under_root_squash_a_backup_is_open_to_the_readers_of_its_cdf(
    version, group, mode, kept_mode
):
    # The server lets root give no file to the group 0.
    archive, kept = Share("open", version), Share("squash", version)
    source = shutil.copyfile(FIXTURES / "plain.cdf", archive.server.archive / "a.cdf")
    os.chown(source, ALICE, group)
    source.chmod(mode)
    with archive.a.daemon("--backup", str(kept.a.archive)) as daemon:
        overwrite(daemon.point, NEW)
        log = daemon.log
    copy = kept.server.archive / "a.cdf"
    assert copy.read_bytes() == (FIXTURES / "plain.cdf").read_bytes()
    assert (copy.stat().st_gid, copy.stat().st_mode & 0o777) == (group or 65534, kept_mode)
    assert "root_squash" in log


def test_an_edit_lands_in_the_file_that_another_host_has_swapped_in(share, source):
    build.series(share.server.archive / "new.cdf", build.tt2000("2019-03-01", 100), B=NEW)
    with share.a.daemon() as a:
        assert_equal(load(a.point / "a.cdf", "B"), OLD)
        time.sleep(0.05)
        (share.b.archive / "a.cdf").rename(share.b.archive / "old.cdf")
        (share.b.archive / "new.cdf").rename(share.b.archive / "a.cdf")
        wanted = NEW
        with suppress(OSError):
            overwrite(a.point, OLD[:1] + 7)
            wanted = np.concatenate([OLD[:1] + 7, NEW[1:]])
    assert_equal(nasa.read(source.with_name("old.cdf"))["B"].values, OLD)
    assert_equal(nasa.read(source)["B"].values, wanted)
