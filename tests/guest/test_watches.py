"""A user who has run out of inotify watches."""

import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support import build, mounts
from support.checks import assert_equal

# More than a merge would stat in any case.
DAYS = 70


@pytest.fixture(params=["max_user_watches", "max_user_instances"])
def limit(request):
    path = Path("/proc/sys/fs/inotify", request.param)
    before = path.read_text()
    path.write_text("0")
    yield request.param
    path.write_text(before)


@pytest.fixture
def archive(tmp_path):
    """On this file system, each listing gives a directory a new atime."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "strictatime", "none", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def write_day(folder, day, value):
    date = np.datetime64("2019-01-01") + day
    path = folder / f"{date.item():%m/sc_%Y%m%d}.cdf"
    return build.series(path, build.tt2000(str(date), 1), B=np.array([value], "f4"))


def test_a_merge_is_not_listed_again_and_still_shows_each_change_at_once(archive, limit):
    source, wanted = archive / "source", np.arange(DAYS + 1, dtype="f4")
    paths = [write_day(source, day, day) for day in range(DAYS)]
    time.sleep(2.1)  # A directory that has only just changed is always listed again.
    with mounts.Daemon(source) as daemon:
        merge = daemon.point / "@merged/sc/B.bin"
        assert_equal(np.fromfile(merge, "f4"), wanted[:DAYS])
        listed_at = source.stat().st_atime_ns
        time.sleep(0.05)

        wanted[3] = -3
        shutil.copyfile(write_day(archive, 3, -3), paths[3])
        assert_equal(np.fromfile(merge, "f4"), wanted[:DAYS])
        assert source.stat().st_atime_ns == listed_at

        write_day(source, DAYS, DAYS)
        assert_equal(np.fromfile(merge, "f4"), wanted)
        assert daemon.log.count(limit) == 1
