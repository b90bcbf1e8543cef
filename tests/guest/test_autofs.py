"""An archive that autofs mounts from NFS when it is needed, and a cdffs that autofs mounts."""

import itertools
import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from guest.shares import Share
from support import build, mounts, nasa
from support.checks import assert_equal, load

# Too many records for cdffs to read a merge as soon as it is opened.
COUNT = 200_000
DAYS = [build.field(COUNT, seed) for seed in (1, 2)]


class Automounter:
    def __init__(self, process, point):
        self.process, self.point = process, point

    def expire(self):
        """Returns once the point has been unmounted for being idle."""

        def has_expired():
            self.process.send_signal(signal.SIGUSR1)
            time.sleep(0.3)
            return not mounts.is_mounted(self.point)

        assert mounts.is_mounted(self.point)
        mounts.wait_until(has_expired, 30)


@contextmanager
def automounted(folder, entry):
    """Runs automount with one entry in its map."""
    top = folder / "auto"
    (folder / "map").write_text(f"data {entry}\n")
    # Without nobind, it would make a bind mount of what this host serves.
    (folder / "master").write_text(f"{top} file:{folder}/map nobind\n")
    # autofs does not mount for its daemon's own process group.
    command = ["automount", "--foreground", "--dont-check-daemon", folder / "master"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            mounts.wait_until(lambda: mounts.is_mounted(top), 30)
            yield Automounter(process, top / "data")
        finally:
            process.kill()
            subprocess.run(["umount", "--lazy", "--no-canonicalize", top], timeout=30)


@pytest.fixture(scope="module")
def served():
    directory = Share("open", "3").server.archive
    for day, values in enumerate(DAYS, 1):
        times = build.tt2000(f"2019-03-0{day}", COUNT, 0.1)
        build.series(directory / f"sc_2019030{day}.cdf", times, B=values)
    return directory


@pytest.fixture
def autofs(served, tmp_path):
    with automounted(tmp_path, f"-fstype=nfs,vers=3 server:{served}") as automounter:
        yield automounter


def expire_and_take_the_device(autofs, tmp_path):
    """The kernel gives a new mount the lowest free device number."""
    device = (autofs.point / "sc_20190301.cdf").stat().st_dev
    assert os.major(device) == 0, "it is a disk"
    autofs.expire()
    for number in itertools.count():
        other = tmp_path / f"other-{number}"
        other.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "none", other], check=True, timeout=30)
        if other.stat().st_dev >= device:
            return


def test_a_source_that_has_expired_comes_back_for_reads_and_saves(served, autofs, mount, tmp_path):
    build.series(served / "a.cdf", build.tt2000("2019-03-01", 100), B=DAYS[0][:100])
    cdf = mount(source=autofs.point) / "a.cdf"
    assert_equal(load(cdf, "B"), DAYS[0][:100])
    expire_and_take_the_device(autofs, tmp_path)
    assert_equal(load(cdf, "B"), DAYS[0][:100])
    DAYS[1][:100].tofile(cdf / "B.bin")
    assert_equal(nasa.read(served / "a.cdf")["B"].values, DAYS[1][:100])


def test_an_open_merge_goes_on_after_its_source_has_expired(autofs, mount, tmp_path):
    with (mount(source=autofs.point) / "@merged/sc/B.bin").open("rb", buffering=0) as file:
        expire_and_take_the_device(autofs, tmp_path)
        assert file.read() == np.concatenate(DAYS).tobytes()


def test_autofs_mounts_cdffs_and_its_expiry_ends_the_daemon(served, tmp_path):
    Path("/usr/sbin/mount.fuse.cdffs").symlink_to(mounts.CDFFS)
    with automounted(tmp_path, f"-fstype=fuse.cdffs,ro :{served}") as autofs:
        command = ["head", "-c", "12", autofs.point / "sc_20190301.cdf/B.bin"]
        assert subprocess.check_output(command, timeout=30) == DAYS[0][0].tobytes()
        daemon = os.pidfd_open(mounts.status(autofs.point)["pid"])
        autofs.expire()
        assert select.select([daemon], [], [], 10)[0]
        os.close(daemon)
