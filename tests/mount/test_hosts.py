"""Hosts that share an archive, and what else happens to one on a cluster's storage.

Run the trial for longer with CDFFS_TRIAL_ROUNDS=200.
"""

import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from support import FIXTURES, build, mounts, nasa, skips
from support.checks import assert_equal, fails_with, load
from support.hosts import Host, freeze, require_host_names, second_mount

OLD = build.field(100)
NEW = OLD + 1
JOURNAL = ".a.cdf.cdffs-journal"
ROUNDS = int(os.environ.get("CDFFS_TRIAL_ROUNDS", "6"))


@pytest.fixture
def source(copy):
    return copy("plain.cdf", "a.cdf")


@pytest.fixture
def clients(archive, tmp_path):
    require_host_names()
    with ExitStack() as stack:
        yield [
            Host(name, stack.enter_context(second_mount(archive, tmp_path / name)))
            for name in ("node1", "node2")
        ]


def is_marked(path):
    with path.open("rb") as file:
        return file.read(3) == b"CFJ"


def at_sync(path, number, action):
    """A command prefix that does something to the nth `fdatasync` of a file."""
    skips.require("strace")
    inject = f"--inject=fdatasync:{action}:when={number}"
    return ["strace", "-D", "-f", "-o", os.devnull, "-P", path, "--trace=fdatasync", inject]


def make_old(path):
    """Spares the wait for a save that looks as if it were under way."""
    os.utime(path, (0, 0))


def crash(host):
    """Leaves a.cdf marked, on its way to having no Epoch."""
    path = host.archive / "a.cdf"
    host.cdffs("rm", "--force", path, "Epoch", wrapper=at_sync(path, 1, "signal=KILL"))
    assert is_marked(path)
    make_old(path)


def assert_recovered(path):
    assert_equal(nasa.read(path)["B"].values, OLD)


@contextmanager
def paused_save(host):
    """Overwrites B with NEW, and holds the daemon still while the CDF is marked."""
    path = host.archive / "a.cdf"
    with ThreadPoolExecutor() as pool, host.daemon(wrapper=at_sync(path, 1, "signal=STOP")) as one:
        # Another process writes, since our children would inherit the file and hang in closing it.
        command = ["dd", f"of={one.point}/a.cdf/B.bin", "conv=notrunc", "status=none"]
        saving = pool.submit(subprocess.run, command, input=NEW.tobytes(), timeout=60)
        mounts.wait_until(lambda: is_marked(path))
        time.sleep(0.1)
        make_old(path)
        try:
            yield
        finally:
            one.process.send_signal(signal.SIGCONT)
        assert saving.result().returncode == 0


@pytest.mark.parametrize("writer_is_server", [False, True], ids=["client", "server"])
def test_a_paused_save_is_not_taken_for_a_crash(archive, source, clients, writer_is_server):
    server = Host("server", archive)
    writer, other = (server, clients[0]) if writer_is_server else (clients[0], server)
    with paused_save(writer):
        before = source.read_bytes()
        with other.daemon() as daemon:
            error = (daemon.point / "a.cdf/@error.txt").read_text()
        assert writer.name in error
        assert "cdffs check --force" in error
        assert other.cdffs("check", other.archive).returncode == 1
        same_host = Host(writer.name, other.archive)
        assert same_host.cdffs("check", "--force", other.archive).returncode == 1
        assert source.read_bytes() == before
    assert_equal(nasa.read(source)["B"].values, NEW)


def test_after_a_crash_another_host_recovers_only_with_force(archive, source, clients):
    writer, other = clients
    crash(writer)
    refused = other.cdffs("check", other.archive)
    assert refused.returncode == 1
    assert "node1" in refused.stdout
    assert is_marked(source)
    assert "recovered" in other.cdffs("check", "--force", other.archive).stdout
    assert_recovered(source)
    assert os.listdir(archive) == ["a.cdf"]


def test_after_a_crash_the_writers_host_recovers_by_itself(source, clients):
    crash(clients[0])
    with clients[0].daemon() as daemon:
        assert_equal(load(daemon.point / "a.cdf", "B"), OLD)
    assert_recovered(source)


def test_a_container_does_not_look_for_the_writer_among_its_own_processes(source, clients):
    crash(clients[0])
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    assert clients[0].cdffs("check", clients[0].archive, wrapper=container).returncode == 1
    assert is_marked(source)


@pytest.mark.no_fuse
def test_where_locks_hold_any_host_recovers(archive, source):
    require_host_names()
    crash(Host("node1", archive))
    assert "recovered" in Host("node2", archive).cdffs("check", archive).stdout


@pytest.mark.no_fuse
@pytest.mark.parametrize("order", [("kept.cdf", "a.cdf"), ("a.cdf", "kept.cdf")])
def test_a_crashed_file_and_its_copy_are_both_recovered(archive, source, order):
    require_host_names()
    crash(Host("node1", archive))
    shutil.copy2(source, archive / "kept.cdf")
    for name in order:
        assert "recovered" in mounts.cdffs("check", archive / name).stdout
        assert_recovered(archive / name)
    assert sorted(os.listdir(archive)) == ["a.cdf", "kept.cdf"]


@pytest.mark.no_fuse
def test_a_version_2_journal_is_recovered(archive):
    """The fixture is plain.cdf, killed while `cdffs rm` was deleting its Epoch."""
    shutil.copytree(FIXTURES.parent / "journal-v2", archive, dirs_exist_ok=True)
    assert "recovered" in mounts.cdffs("check", "--force", archive).stdout
    (journal,) = set(os.listdir(archive)) - {"interrupted.cdf"}
    assert journal.startswith(".interrupted.aside-"), "this is a copy, so the original may need it"
    assert list(nasa.read(archive / "interrupted.cdf").variables) == ["B"]
    assert_recovered(archive / "interrupted.cdf")


@pytest.mark.parametrize("is_remote", [False, True], ids=["disk", "second mount"])
def test_chmod_chown_and_links_disturb_no_reader_and_lose_no_edit(
    archive, source, tmp_path, is_remote
):
    with ExitStack() as stack:
        if is_remote:
            archive = stack.enter_context(second_mount(archive, tmp_path / "there"))
        shown = stack.enter_context(mounts.mounted(archive)) / "a.cdf"
        reader = stack.enter_context((shown / "Epoch.bin").open("rb", buffering=0))
        with (shown / "B.bin").open("r+b", buffering=0) as writer:
            writer.write(NEW.tobytes())
            for change in (
                lambda: os.link(source, tmp_path / "snapshot"),
                lambda: source.chmod(0o664),
                lambda: os.chown(source, -1, 4 if os.geteuid() == 0 else os.getegid()),
            ):
                change()
                assert len(reader.read(8)) == 8
    assert_equal(nasa.read(source)["B"].values, NEW)


@pytest.mark.no_fuse
@pytest.mark.needs("strace")
def test_a_directory_that_cannot_be_synced_fails_no_save(archive, source):
    refuse = ["strace", "-f", "-P", archive, "--trace=fsync", "--inject=fsync:error=EINVAL"]
    command = [*refuse, mounts.CDFFS, "rm", "--force", source, "Epoch"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert "INJECTED" in result.stderr
    assert result.returncode == 0
    assert list(nasa.read(source).variables) == ["B"]


def test_a_save_that_a_full_copy_on_write_disk_stops_comes_back_by_itself(archive, source):
    """Such a disk says that it is full when an overwrite is synced."""
    with mounts.mounted(archive, wrapper=at_sync(source, 2, "error=ENOSPC")) as point:
        with fails_with(errno.ENOSPC), (point / "a.cdf/B.bin").open("r+b") as file:
            file.write(NEW.tobytes())
        mounts.wait_until(lambda: os.listdir(archive) == ["a.cdf"], 30)
        assert "by itself once there is room" in mounts.cdffs("status", point).stdout
    assert_equal(nasa.read(source)["B"].values, NEW)


WIDTH, SLOTS = 20_000, 6


def record(serial):
    """Begins with its serial number, and compresses to a size of its own."""
    values = np.random.default_rng(serial).integers(0, 2 + serial * 7919 % 5000, WIDTH, "<i4")
    values[0] = serial
    return values


class Trial:
    """Two hosts, each of which overwrites records of its own in one compressed variable."""

    def __init__(self, source, hosts):
        self.source, self.hosts = source, hosts
        self.serials = itertools.count(1)
        self.acknowledged = [0] * SLOTS
        self.counts = Counter()

    def check(self, values, least):
        for slot, found in enumerate(values.reshape(SLOTS, WIDTH)):
            assert found[0] >= least[slot], f"write {least[slot]} is lost"
            assert np.array_equal(found, record(int(found[0]))), "a mix"

    def work(self, place, point):
        path = point / "a.cdf/B.bin"
        for slot in range(place, SLOTS, 2):
            serial = next(self.serials)
            try:
                with path.open("r+b", buffering=0) as file:
                    file.seek(slot * WIDTH * 4)
                    assert file.write(record(serial).tobytes()) == WIDTH * 4
                self.acknowledged[slot] = serial
                self.counts["writes"] += 1
                least = list(self.acknowledged)
                self.check(np.frombuffer(path.read_bytes(), "<i4"), least)
                self.counts["reads"] += 1
            except OSError:
                self.counts["refusals"] += 1
                time.sleep(0.01)

    def disturb(self, daemon, rng, jobs):
        """Pauses the daemon, mostly in the middle of a save, and says whether it then died."""
        moments = [(self.source.parent / JOURNAL).exists, lambda: is_marked(self.source)]
        has_come = rng.choice(moments)
        time.sleep(rng.uniform(0, 0.02))
        while not has_come() and not all(job.done() for job in jobs):
            time.sleep(0)
        freeze(daemon)
        self.counts["paused while marked"] += is_marked(self.source)
        time.sleep(rng.choice([0.01, 0.1, 0.1, 1.3]))
        dies = rng.random() < 0.5
        daemon.process.send_signal(signal.SIGKILL if dies else signal.SIGCONT)
        return dies

    def play_round(self, rng):
        victim = rng.randrange(2)
        with ThreadPoolExecutor() as pool, ExitStack() as stack:
            daemons = [stack.enter_context(host.daemon()) for host in self.hosts]
            jobs = [pool.submit(self.work, *job) for job in enumerate(d.point for d in daemons)]
            has_died = self.disturb(daemons[victim], rng, jobs)
            for job in jobs:
                job.result(60)
            if has_died:
                daemons[victim].process.wait(10)
        if has_died:
            self.counts["died while marked"] += is_marked(self.source)
            place = rng.randrange(2)
            host, force = self.hosts[place], [] if place == victim else ["--force"]
            result = host.cdffs("check", *force, host.archive)
            assert result.returncode == 0, result.stdout
        assert not (self.source.parent / JOURNAL).exists()
        self.check(nasa.read(self.source)["B"].values, self.acknowledged)


@pytest.mark.timeout(60 + 10 * ROUNDS)
def test_two_hosts_that_write_read_pause_and_die_lose_no_acknowledged_write(archive, clients):
    source = archive / "a.cdf"
    with build.create(source, md5=True) as cdf:
        cdf.add("B", np.tile(record(0), (SLOTS, 1)), compress="gzip:1", blocking=1)
    trial, rng = Trial(source, clients), random.Random(1)
    for _ in range(ROUNDS):
        trial.play_round(rng)
    print(dict(trial.counts))
    assert trial.counts["writes"] > 0
    assert trial.counts["reads"] > 0
