"""File times that move once in a clock tick, so that a second write in that tick leaves no trace.

Each test repeats a race until the second write has come in time, and judges only those rounds.
"""

import os
import shutil
import time

import numpy as np
import pytest

from guest.shares import Share
from support import FIXTURES, build, mounts, nasa
from support.checks import assert_equal

VALUES = build.field(100)
# Python has no name for the clock by which Linux stamps files.
CLOCK_REALTIME_COARSE = 5
ROUNDS = 3
TIMEOUT = 60


class Race:
    """A mounted CDF, and another program that has it open on the disk where it lies."""

    def __init__(self, source, other, point):
        self.source, self.other, self.shown = source, other, point / "a.cdf/B.bin"

    def write_outside(self, data):
        os.pwrite(self.other.fileno(), data, 0)

    def stamp(self):
        stat = os.fstat(self.other.fileno())
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def append(self, value):
        with self.shown.open("ab", buffering=0) as file:
            file.write(np.full(3, value, "f4").tobytes())

    def unstamped_appends(self, first_step, scratch):
        """Yields each time that NASA's library's append of 7 has shared a tick with that step."""
        time.sleep(0.05)
        first_step()
        nasa.append(shutil.copyfile(self.source, scratch / "appended.cdf"), "B", 7)
        appended = (scratch / "appended.cdf").read_bytes()
        deadline, rounds = time.monotonic() + TIMEOUT, 0
        while rounds < ROUNDS:
            if time.monotonic() > deadline:
                raise TimeoutError("the second write never came within the tick")
            time.sleep(0.05)
            first_step()
            stamp = self.stamp()
            self.write_outside(appended)
            if self.stamp() == stamp:
                rounds += 1
                time.sleep(0.05)
                yield


@pytest.fixture(params=["disk", "nfs3", "nfs4"])
def race(request, archive):
    mounted = archive
    if request.param != "disk":
        share = Share("open", request.param.removeprefix("nfs"))
        archive, mounted = share.server.archive, share.a.archive
    source = shutil.copyfile(FIXTURES / "plain.cdf", archive / "a.cdf")
    with source.open("r+b") as other, mounts.mounted(mounted) as point:
        yield Race(source, other, point)


def wait_for_a_tick():
    start = time.clock_gettime_ns(CLOCK_REALTIME_COARSE)
    while time.clock_gettime_ns(CLOCK_REALTIME_COARSE) == start:
        pass


def with_records(*values):
    return np.concatenate([VALUES, np.repeat(np.array(values, "f4"), 3).reshape(-1, 3)])


@pytest.mark.parametrize("after", ["an outside write", "our save"])
@pytest.mark.parametrize("then", ["read", "append"])
def test_an_outside_append_in_the_same_tick_is_seen_and_kept(race, tmp_path, after, then):
    original = race.source.read_bytes()
    before = [5] if after == "our save" else []

    def write_and_stat():
        wait_for_a_tick()
        race.write_outside(original)
        if after == "our save":
            time.sleep(0.05)
            race.append(5)
        race.shown.stat()

    for _ in race.unstamped_appends(write_and_stat, tmp_path):
        if then == "read":
            assert_equal(np.fromfile(race.shown, "f4").reshape(-1, 3), with_records(*before, 7))
        else:
            race.append(9)
            assert_equal(nasa.read(race.source)["B"].values, with_records(*before, 7, 9))
