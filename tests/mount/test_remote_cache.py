"""The cache on disk saves downloads, and can be shared, damaged and deleted."""

import errno
import fcntl
import os
import random
import shutil
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from support.checks import assert_equal
from support.mounts import Daemon, mounted
from support.remote import MIB, big, space, years

KILLS = int(os.environ.get("CDFFS_KILLS", "6"))


def test_a_second_mount_asks_once_and_an_offline_one_never(site, archive, home):
    values, merged = big(archive / "a.cdf"), years(archive)
    big(archive / "unread.cdf", 1)
    for options, requests in (([], None), ([], ["/"]), (["-o", "offline,refresh=0s"], [])):
        site.requests.clear()
        with mounted(site.url, *options) as point:
            assert_equal(np.load(point / "a.cdf/B.npy"), values)
            assert_equal(np.load(point / "@merged/sc/B.npy"), merged)
            if options:
                with pytest.raises(OSError, match=os.strerror(errno.EIO)):
                    np.load(point / "unread.cdf/B.npy")
        assert requests in (None, site.paths)
    assert all(path.stat().st_mode & 0o077 == 0 for path in home.rglob("*"))


def test_a_budget_of_nothing_keeps_nothing(site, archive, mount, home):
    values = years(archive)
    point = mount("--disk-cache-size", "0", source=site.url)
    assert_equal(np.load(point / "@merged/sc/B.npy"), values)
    assert (len(site.requests), list(home.iterdir())) == (10, [])


def test_only_a_damaged_entry_is_fetched_again(site, archive, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    values, fetched = big(archive / "a.cdf"), []
    for damaged in (2, 0, 0):
        site.requests.clear()
        with mounted(site.url) as point:
            assert_equal(np.load(point / "a.cdf/B.npy"), values)
        # Two threads that meet the same damage at once may each fetch that block.
        fetched.append(len({r.headers["Range"] for r in site.requests if r.target == "/a.cdf"}))
        blocks = [path for path in tmp_path.glob("cdffs/*/*") if path.stat().st_size > MIB]
        for path in blocks[:damaged]:
            with path.open("r+b") as entry:
                entry.seek(MIB // 2)
                entry.write(b"damage")
    assert fetched == [6, 2, 0]


def test_the_cache_may_be_deleted_or_locked_under_a_mount(site, archive, mount, home):
    values = big(archive / "a.cdf", 8)
    point = mount("--cache-size", "2M", source=site.url)
    assert_equal(np.load(point / "a.cdf/B.npy"), values)
    shutil.rmtree(home / ".cache")
    assert_equal(np.load(point / "a.cdf/B.npy"), values)
    assert space(home) > 4 * MIB
    values = big(archive / "b.cdf")
    with next(home.rglob("ledger")).open() as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        assert_equal(np.load(mount(source=f"{site.url}b.cdf") / "B.npy"), values)


def test_a_full_disk_costs_no_value(site, archive, mount):
    values = big(archive / "a.cdf")
    # Writes past this size fail as they do on a full disk.
    wrapper = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=100000"]
    assert_equal(np.load(mount(source=site.url, wrapper=wrapper) / "a.cdf/B.npy"), values)


@pytest.mark.timeout(60 + 3 * KILLS)
def test_mounts_killed_at_random_serve_no_wrong_byte_and_keep_the_budget(site, archive, tmp_path):
    sources = [big(archive / f"{number}.cdf", 5, number).tobytes() for number in range(4)]
    cache, chance, verdicts = tmp_path / "cache", random.Random(14), []
    options = ["--cache-dir", str(cache), "--disk-cache-size", "8M", "--cache-size", "8M"]

    def read(point, chance):
        with suppress(OSError):
            while True:
                number, at = chance.randrange(4), chance.randrange(4 * MIB)
                with (point / f"{number}.cdf/B.bin").open("rb", buffering=0) as file:
                    got = os.pread(file.fileno(), MIB // 2, at)
                verdicts.append(got == sources[number][at : at + MIB // 2])

    def start():
        stack = ExitStack()
        daemon = stack.enter_context(Daemon(site.url, *options, lifetime=60 + 3 * KILLS))
        reader = threading.Thread(target=read, args=[daemon.point, random.Random(chance.random())])
        reader.start()
        stack.callback(reader.join)
        stack.callback(daemon.process.wait)
        stack.callback(daemon.process.kill)
        return stack, reader

    running = [start(), start()]
    try:
        for _ in range(KILLS):
            time.sleep(chance.uniform(0.05, 0.3))
            assert all(reader.is_alive() for _, reader in running), "a read failed"
            running.pop(chance.randrange(2))[0].close()
            with next(cache.rglob("ledger")).open() as ledger:
                fcntl.flock(ledger, fcntl.LOCK_EX)
                assert space(cache) <= 8 * MIB
            running.append(start())
    finally:
        for stack, _ in running:
            stack.close()
    assert len(verdicts) > KILLS
    assert all(verdicts)
