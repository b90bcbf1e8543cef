"""The daemon's life: starting, stopping, bad mount points, and sources that hang."""

import fcntl
import os
import select
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from support import build, nasa
from support.mounts import CDFFS, Daemon, cdffs, detach, is_mounted, status, wait_until

VALUES = build.field(100)


@pytest.fixture(autouse=True)
def source(archive):
    return build.series(archive / "a.cdf", build.tt2000("2019-03-01", 100), B=VALUES)


@pytest.fixture
def point(tmp_path):
    """A mount point that does not exist yet, and is unmounted after the test."""
    yield tmp_path / "point"
    detach(tmp_path / "point")


class Background:
    """Holds on to the daemon behind a mount point, to kill it if the test hangs."""

    def __init__(self, point):
        self.pid = status(point)["pid"]
        self.pidfd = os.pidfd_open(self.pid)
        self.watchdog = threading.Timer(60, self.send, [signal.SIGKILL])

    def __enter__(self):
        self.watchdog.start()
        return self

    def __exit__(self, *_):
        self.watchdog.cancel()
        self.send(signal.SIGKILL)
        os.close(self.pidfd)

    def send(self, number):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, number)

    def ends(self):
        return bool(select.select([self.pidfd], [], [], 10)[0])


def background(source, point, *options):
    result = cdffs("mount", source, point, *options)
    assert result.returncode == 0, result.stderr
    assert is_mounted(point)
    return Background(point)


def serves(point):
    result = subprocess.run(["cat", point / "a.cdf/B.bin"], capture_output=True, timeout=10)
    return result.stdout == VALUES.tobytes()


def test_mount_makes_the_mount_point_and_returns_once_it_answers(archive, point):
    with background(archive, point) as daemon:
        assert serves(point)
        assert os.getsid(daemon.pid) != os.getsid(0), "closing the terminal would end it"


def test_relative_paths_survive_going_to_the_background(archive, point, monkeypatch):
    monkeypatch.chdir(archive.parent)
    assert cdffs("mount", archive.name, point.name).returncode == 0
    with Background(point) as daemon:
        assert serves(point)
        assert os.readlink(f"/proc/{daemon.pid}/cwd") == "/"
        assert cdffs("unmount", point.name).returncode == 0


def test_one_cdf_shows_its_variables_at_the_mount_point(source, mount):
    assert (mount(source=source) / "B.bin").read_bytes() == VALUES.tobytes()


@pytest.mark.parametrize("command", [[CDFFS, "unmount"], ["umount"], ["fusermount3", "-u"]])
def test_every_way_of_unmounting_ends_the_daemon(archive, point, command):
    with background(archive, point) as daemon:
        assert serves(point)
        subprocess.run([*command, point], check=True, timeout=20)
        assert not is_mounted(point)
        assert daemon.ends()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("busy", [False, True])
def test_a_signal_unmounts_and_exits_0(archive, number, busy):
    with Daemon(archive) as daemon:
        held = os.open(daemon.point / "a.cdf/B.bin", os.O_RDONLY) if busy else None
        try:
            daemon.process.send_signal(number)
            assert daemon.process.wait(10) == 0
            assert not is_mounted(daemon.point)
        finally:
            if busy:
                with suppress(OSError):
                    os.close(held)


def test_sigterm_unmounts_a_background_daemon(archive, point):
    with background(archive, point) as daemon:
        daemon.send(signal.SIGTERM)
        assert daemon.ends()
        assert not is_mounted(point)


def test_a_stop_waits_for_the_save_under_way(archive, source):
    with Daemon(archive) as daemon:
        with locked(source, fcntl.F_RDLCK):
            target = f"of={daemon.point}/a.cdf/B.bin"
            writer = subprocess.Popen(["dd", "if=/dev/zero", target, "count=1", "conv=notrunc"])
            wait_until(lambda: status(daemon.point)["open_writers"])
            time.sleep(0.3)
            assert writer.poll() is None, "the save did not wait for the lock"
            daemon.process.terminate()
            wait_until(lambda: not is_mounted(daemon.point))
            time.sleep(0.3)
            assert daemon.process.poll() is None
        assert daemon.process.wait(10) == 0
        assert writer.wait(10) == 0
    assert nasa.read(source)["B"].values.tobytes() == bytes(512) + VALUES.tobytes()[512:]


def test_mount_clears_the_mount_of_a_killed_daemon(archive, point):
    with background(archive, point) as first:
        assert serves(point)
        first.send(signal.SIGKILL)
        assert first.ends()
    assert is_mounted(point)
    with background(archive, point):
        assert serves(point)
        assert cdffs("unmount", point).returncode == 0
        assert not is_mounted(point), "the dead mount lay underneath"


def test_status_names_the_fix_for_a_dead_mount_and_unmount_clears_it(archive, point):
    with background(archive, point) as daemon:
        daemon.send(signal.SIGKILL)
        assert daemon.ends()
    result = cdffs("status", point)
    assert result.returncode != 0
    assert "mount" in result.stderr.replace(str(point), "")
    cdffs("unmount", point)
    assert not is_mounted(point)


def test_a_mount_point_in_use_is_refused_and_keeps_working(archive, point):
    with background(archive, point):
        result = cdffs("mount", archive, point)
        assert result.returncode != 0
        assert "unmount" in result.stderr.replace(str(point), "")
        assert serves(point)


def test_a_busy_mount_is_not_unmounted(mount):
    point = mount()
    with (point / "a.cdf/B.bin").open("rb") as file:
        result = cdffs("unmount", point)
        assert result.returncode != 0
        assert "busy" in result.stderr
        assert file.read() == VALUES.tobytes()
    assert serves(point)


@pytest.mark.parametrize("place", ["archive", "archive/below", "link/below"])
def test_a_mount_point_within_the_source_is_refused(archive, tmp_path, place):
    (tmp_path / "link").symlink_to(archive)
    try:
        result = cdffs("mount", archive, tmp_path / place)
    finally:
        detach(archive / "below")
        detach(archive)
    assert result.returncode != 0
    assert "inside" in result.stderr
    assert os.listdir(archive) == ["a.cdf"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--cache-size", "lots"], "lots"),
        (["--cache-size", "4K"], "1M"),
        (["--threads", "0"], "threads"),
        (["-o", "colour=red"], "colour"),
        (["-o", "uid=somebody-or-other"], "uid"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_mounted(archive, point, options, named):
    result = cdffs("mount", archive, point, *options)
    assert result.returncode != 0
    assert named in result.stderr
    assert not is_mounted(point)


def test_a_missing_source_is_named(tmp_path, point):
    result = cdffs("mount", tmp_path / "nowhere", point)
    assert result.returncode != 0
    assert "nowhere" in result.stderr
    assert not is_mounted(point)


def test_a_file_is_no_mount_point(archive, point):
    point.touch()
    result = cdffs("mount", archive, point)
    assert result.returncode != 0
    assert "not a directory" in result.stderr.lower()


@pytest.mark.parametrize("command", ["status", "unmount"])
def test_a_directory_that_is_no_mount_is_named(archive, command):
    result = cdffs(command, archive)
    assert result.returncode != 0
    assert str(archive) in result.stderr


@contextmanager
def locked(path, kind):
    with path.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, os.SEEK_SET, 0, 0, 0))
        yield


@contextmanager
def being_saved(path):
    with locked(path, fcntl.F_WRLCK), path.open("r+b", buffering=0) as file:
        magic = file.read(8)
        os.pwrite(file.fileno(), b"CFJ12345", 0)
        yield
        os.pwrite(file.fileno(), magic, 0)


@contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WNOWAIT)
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def is_waiting(process):
    """Whether `cat` is asleep, which it only is while the mount keeps it waiting."""
    return " (cat) S " in (stat := Path(f"/proc/{process.pid}/stat").read_text()) or " D " in stat


@pytest.fixture(params=["locked", "stopped before open", "stopped after open"])
def waiting(request, archive, source, tmp_path):
    """`with waiting(20) as (point, readers)`: each reader waits for a hung source of its own.

    The sources are locked, or lie on a second mount that is stopped, like a dead NFS server.
    """
    (tmp_path / "server").mkdir()
    shutil.copy(source, tmp_path / "server")
    # Big enough that opening it from afar does not fetch all of it.
    values = build.field(200_000)
    with build.create(source := tmp_path / "slow.cdf") as cdf:
        cdf.add("B", values)

    @contextmanager
    def wait(count):
        names = [f"slow{number}.cdf" for number in range(count)]
        with ExitStack() as stack:
            if request.param == "locked":
                hangs = [being_saved(shutil.copyfile(source, archive / name)) for name in names]
            else:
                server = stack.enter_context(Daemon(tmp_path / "server"))
                for name in names:  # As scratch files, which a mount serves as they were written.
                    copy = shutil.copyfile(source, server.point / "a.cdf" / f".{name}")
                    (archive / name).symlink_to(copy)
                hangs = [stopped(server)]
            point = stack.enter_context(Daemon(archive, "--threads", "2")).point
            early = 'exec 3<"$0"; echo; read; exec env --default-signal cat <&3 >"$1"'
            late = 'echo; read; exec env --default-signal cat "$0" >"$1"'
            readers = []
            for name in names:
                script = early if request.param == "stopped after open" else late
                command = ["bash", "-c", script, point / name / "B.bin", tmp_path / name]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                readers.append(stack.enter_context(subprocess.Popen(command, **pipes)))
                readers[-1].stdout.readline()
            with ExitStack() as hung:
                for hang in hangs:
                    hung.enter_context(hang)
                for reader in readers:
                    reader.stdin.close()
                wait_until(lambda: all(map(is_waiting, readers)))
                time.sleep(0.3)
                assert all(reader.poll() is None for reader in readers)
                yield point, readers
            for reader, name in zip(readers, names, strict=True):
                if reader.returncode is None:
                    assert reader.wait(30) == 0
                    assert np.array_equal(np.fromfile(tmp_path / name, "<f4"), values.flat)

    return wait


def answers_soon(*command):
    """Unlike subprocess.run, this does not go on waiting for a process that cannot be killed."""
    return subprocess.Popen(command, stdout=subprocess.DEVNULL).wait(5) == 0


def test_twenty_readers_of_hung_sources_stall_nobody_else_and_finish_later(waiting):
    with waiting(20) as (point, readers):
        assert answers_soon("cat", point / "a.cdf/B.bin", point / "a.cdf/Epoch.datetime64")
        assert answers_soon(CDFFS, "status", point)
        assert all(reader.poll() is None for reader in readers)


def test_ctrl_c_ends_a_waiting_reader(waiting):
    with waiting(1) as (_, [reader]):
        reader.send_signal(signal.SIGINT)
        assert reader.wait(5) == -signal.SIGINT


@pytest.mark.parametrize("at", [1 << 23, (1 << 24) - 1], ids=["middle", "last page"])
def test_ctrl_c_ends_python_while_it_reads_a_hung_source(archive, source, tmp_path, io_mode, at):
    """Unlike cat, Python catches the signal, and the kernel wakes it from no wait for a page."""
    (tmp_path / "server").mkdir()
    shutil.copy(source, tmp_path / "server")
    with build.create(slow := tmp_path / "slow.cdf") as cdf:
        cdf.add("B", np.zeros(1 << 22, "f4"))
    script = "import os, sys; fd = os.open(sys.argv[1], 0); print(flush=True); input(); "
    with Daemon(tmp_path / "server") as server, Daemon(archive, *io_mode) as daemon:
        (archive / "slow.cdf").symlink_to(shutil.copyfile(slow, server.point / "a.cdf/.slow"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        python = [
            "env",
            "--default-signal",
            sys.executable,
            "-S",
            "-c",
            script + f"os.pread(fd, 99_999, {at})",
        ]
        with subprocess.Popen([*python, daemon.point / "slow.cdf/B.bin"], **pipes) as reader:
            reader.stdout.readline()
            with stopped(server):
                reader.stdin.write(b"\n")
                reader.stdin.flush()
                time.sleep(0.5)
                assert reader.poll() is None
                reader.send_signal(signal.SIGINT)
                assert reader.wait(10) == -signal.SIGINT


def test_ctrl_c_ends_a_listing_that_waits_for_a_hung_source(archive, source, tmp_path):
    (tmp_path / "server").mkdir()
    shutil.copy(source, tmp_path / "server")
    script = "import os, sys; d = os.scandir(sys.argv[1]); print(flush=True); input(); list(d)"
    with Daemon(tmp_path / "server") as server, Daemon(archive) as daemon:
        (archive / "slow.cdf").symlink_to(shutil.copyfile(source, server.point / "a.cdf/.slow"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = ["env", "--default-signal", sys.executable, "-c", script, daemon.point]
        with subprocess.Popen(command, **pipes) as lister:
            lister.stdout.readline()
            with stopped(server):
                lister.stdin.write(b"\n")
                lister.stdin.flush()
                time.sleep(0.5)
                assert lister.poll() is None
                lister.send_signal(signal.SIGINT)
                assert lister.wait(5) == -signal.SIGINT
        assert {"a.cdf", "slow.cdf"} <= set(os.listdir(daemon.point))
