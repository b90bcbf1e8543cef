"""cdffs under systemd, mount(8) and fstab, and on machines that lack something."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, build
from support.mounts import CDFFS, Daemon, is_mounted, wait_until

SYSTEMD = ROOT / "systemd"
VALUES = build.field(100)
USER = 65534  # nobody: fusermount3 refuses a user without a name.

# Runs as process 1 of new mount and process namespaces. It changes nothing outside them, and all
# that a test started there ends with it. $layer is laid over /usr, read-only.
BOOT = """
set -e
mount -t tmpfs -o mode=755 none /run
layer=/run/layer
mkdir -p $layer/bin $layer/sbin
install "$0" $layer/bin/cdffs
mknod -m 666 /run/fuse c 10 229
mount --bind /run/fuse /dev/fuse
{setup}
mount -t overlay -o lowerdir=$layer:/usr none /usr
echo ready
timeout 60 cat; exit  # While it waits, bash reaps daemons that have ended.
"""
WITH_HELPER = "ln -s ../bin/cdffs $layer/sbin/mount.fuse.cdffs"
WITHOUT_HELPER = "mknod $layer/sbin/mount.fuse.cdffs c 0 0"  # 0:0 is overlayfs's whiteout.
WITHOUT_FUSERMOUNT = "for name in fusermount fusermount3; do mknod $layer/bin/$name c 0 0; done"
OLD_FUSERMOUNT = (
    "echo 'echo fusermount3 version: 3.14.0' | sed '1i #!/bin/sh' >$layer/bin/fusermount3;"
    "chmod +x $layer/bin/fusermount3"
)
ALLOW_OTHER = "echo user_allow_other >/run/conf; mount --bind /run/conf /etc/fuse.conf"
WITHOUT_DEVICE = "mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3"


class Machine:
    """Runs commands in the namespaces of a process that has run BOOT."""

    def __init__(self, pid):
        spaces = f"/proc/{pid}/ns"
        self.enter = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]

    def run(self, *command, user=0):
        identity = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        return subprocess.run(
            [*self.enter, *identity, *map(str, command)],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/run"},
            capture_output=True,
            encoding="latin-1",
            timeout=20,
        )

    def ok(self, *command, user=0):
        result = self.run(*command, user=user)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def serves(self, point, user=0):
        words = self.ok("od", "-An", "-v", "-tf4", point / "a.cdf/B.bin", user=user).split()
        return list(map(float, words)) == VALUES.ravel().tolist()


@pytest.fixture
def machine():
    """`machine(setup)` is a private view of this machine, with cdffs installed."""
    if os.geteuid() != 0:
        pytest.skip("a private mount namespace needs root")
    unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no private mount namespace")
    with ExitStack() as stack:

        def boot(setup=WITH_HELPER):
            command = [*unshare, "bash", "-c", BOOT.format(setup=setup), CDFFS]
            init = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert stack.enter_context(init).stdout.readline() == b"ready\n"
            return Machine(init.pid)

        yield boot


@pytest.fixture
def archive():
    """An archive of one CDF, in a home that USER can reach, and owns if we are root."""
    with tempfile.TemporaryDirectory(prefix="cdffs-test-") as home:
        cdf = build.series(Path(home, "archive/a.cdf"), build.tt2000("2019-03-01", 100), B=VALUES)
        for path, mode in ((home, 0o755), (cdf.parent, 0o755), (cdf, 0o644)):
            os.chmod(path, mode)
            if os.geteuid() == 0:
                os.chown(path, USER, USER)
        yield cdf.parent


@pytest.fixture
def point(archive):
    return archive.parent / "point"


def settings(path):
    lines = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return dict(line.split("=", 1) for line in lines if "=" in line)


@pytest.mark.needs("systemd-analyze", "man")
@pytest.mark.parametrize(
    "unit",
    [
        "system/cdffs@.service",
        "user/cdffs@.service",
        "examples/mnt-cdf.mount",
        "examples/mnt-cdf.automount",
    ],
)
def test_systemd_accepts_the_unit(machine, unit):
    host = machine('"$0" generate man | install -D /dev/stdin $layer/share/man/man1/cdffs.1')
    manager = "--user" if unit.startswith("user") else "--system"
    verify = ["systemd-analyze", manager, "verify", SYSTEMD / unit]
    result = host.run("env", "XDG_RUNTIME_DIR=/run", *verify)
    assert result.returncode == 0, result.stderr
    assert Path(unit).name not in result.stderr, "a warning"


@pytest.mark.parametrize("manager", ["system", "user"])
def test_the_unit_s_command_reports_ready_once_mounted_and_stopping_at_sigterm(
    archive, tmp_path, manager
):
    awkward = shutil.copytree(archive, tmp_path / "it's $HOME; 100% *")
    point = tmp_path / "mount point"
    options = settings(SYSTEMD / "examples/archive.conf")["OPTIONS"].split()
    if os.geteuid() != 0:
        options = options[: options.index("-o")]
    values = {"cdffs": [CDFFS], "${SOURCE}": [awkward], "${MOUNTPOINT}": [point]}
    values["$OPTIONS"] = options
    words = settings(SYSTEMD / manager / "cdffs@.service")["ExecStart"].split()
    command = [str(value) for word in words for value in values.get(word, [word])]

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(archive.parent / "notify"))
        systemd.settimeout(10)
        instead = ["sh", "-c", f"exec {shlex.join(command)}"]
        env = {"NOTIFY_SOCKET": systemd.getsockname()}
        daemon = Daemon(awkward, point=point, wrapper=instead, env=env)
        with ExitStack() as stack:
            stack.push(daemon)  # Not entered, since that would wait for the mount.
            assert b"READY=1" in systemd.recv(4096).splitlines()
            assert is_mounted(point)
            assert (point / "a.cdf/B.bin").read_bytes() == VALUES.tobytes()
            daemon.process.terminate()
            wait_until(lambda: b"STOPPING=1" in systemd.recv(4096).splitlines())
            assert daemon.process.wait(10) == 0
            assert not is_mounted(point)


def test_a_mount_that_fails_never_reports_ready(archive, point):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(archive.parent / "notify"))
        command = [CDFFS, "mount", "--foreground", archive / "missing", point]
        env = {**os.environ, "NOTIFY_SOCKET": systemd.getsockname()}
        assert subprocess.run(command, env=env, timeout=10).returncode != 0
        with suppress(BlockingIOError):
            while message := systemd.recv(4096, socket.MSG_DONTWAIT):
                assert b"READY=1" not in message


def test_a_foreground_daemon_logs_errors_to_stderr_in_plain_text(archive):
    with Daemon(archive) as daemon:
        subprocess.run(["sh", "-c", 'printf x >"$0"', daemon.point / "a.cdf/B.bin"], timeout=10)
        wait_until(lambda: "a.cdf/B.bin" in daemon.log)
        assert "\x1b" not in daemon.log


@pytest.mark.parametrize("setup", [WITH_HELPER, WITHOUT_HELPER], ids=["helper", "mount.fuse3"])
def test_mount_t_mounts_and_umount_unmounts(machine, archive, point, setup):
    host = machine(setup)
    point.mkdir()
    host.ok("mount", "-t", "fuse.cdffs", archive, point, "-o", "cache_size=16M,threads=2,verify")
    assert host.serves(point)
    listed = host.ok("findmnt", "-nro", "SOURCE,FSTYPE", point)
    assert listed.split() == [str(archive), "fuse.cdffs"]
    assert json.loads(host.ok("cdffs", "status", point, "--json"))["cache"]["size"] == 16 << 20
    host.ok("umount", point)
    assert host.run("findmnt", point).returncode == 1


def test_the_example_fstab_line_mounts_once_for_everyone_read_only(machine, archive, point):
    host = machine()
    point.mkdir()
    line = (SYSTEMD / "examples/fstab").read_text()
    fstab = archive.parent / "fstab"
    fstab.write_text(line.replace("/srv/archive", str(archive)).replace("/mnt/cdf", str(point)))
    for _ in range(2):
        host.ok("mount", "--all", "--fstab", fstab)
    assert len(host.ok("findmnt", "-n", point).splitlines()) == 1
    assert host.serves(point, user=USER)
    assert "Read-only" in host.run("truncate", "-s", "12", point / "a.cdf/B.bin").stderr
    host.ok("umount", point)


@pytest.mark.parametrize(
    "options",
    [
        "defaults,noauto,nofail,_netdev,x-systemd.automount,x-systemd.idle-timeout=60,comment=a",
        "rw,nosuid,nodev,noexec,noatime,allow_root,allow_resize,kernel_cache",
        "user,relatime,async,default_permissions",
    ],
)
def test_the_usual_fstab_options_are_accepted(machine, archive, point, options):
    host = machine()
    point.mkdir()
    host.ok("mount", "-t", "fuse.cdffs", archive, point, "-o", options)
    assert host.serves(point)


def test_the_helper_takes_mount_s_own_flags(machine, archive, point):
    host = machine()
    point.mkdir()
    host.ok("mount", "--fake", "-t", "fuse.cdffs", archive, point)
    assert host.run("findmnt", point).returncode == 1
    host.ok("mount", "-s", "-n", "-v", "-t", "fuse.cdffs", archive, point, "-o", "unheard_of")
    assert host.serves(point)


@pytest.mark.parametrize("flags", [["-snv"], ["-s", "-v", "-v", "-n", "-t", "fuse.cdffs"]])
def test_the_helper_s_flags_can_be_joined_or_repeated(machine, archive, point, flags):
    host = machine()
    result = host.run("mount.fuse.cdffs", archive, point, *flags, "-o", "unheard_of")
    assert (result.returncode, result.stderr) == (0, f"cdffs: {archive} is mounted at {point}\n")
    assert host.serves(point)


def test_a_fake_mount_checks_its_arguments_and_changes_nothing(machine, archive, point):
    host = machine()
    host.ok("mount.fuse.cdffs", archive, point, "-fn", "-o", "ro")
    assert host.run("mount.fuse.cdffs", archive / "missing", point, "-f").returncode == 1
    assert host.run("mount.fuse.cdffs", archive, point, "-f", "-o", "unheard_of").returncode == 1
    assert not point.exists()


def test_f_means_foreground_to_anyone_but_mount(archive, point):
    instead = ["sh", "-c", 'exec "$0" "$3" "$4" -o ro -f']
    with Daemon(archive, point=point, wrapper=instead):
        assert (point / "a.cdf/B.bin").read_bytes() == VALUES.tobytes()


@pytest.fixture
def calls_of_mounting(machine, archive, point):
    """The calls with a path, and `setsid`, of a daemon that mounts and is then unmounted."""
    script = 'cdffs mount "$0" "$1" && umount "$1"'
    trace = ["strace", "-f", "-s", "200", "-e", "trace=%file,setsid", "-o", "/run/trace"]
    host = machine()
    host.ok(*trace, "sh", "-c", script, archive, point)
    calls = host.ok("cat", "/run/trace").splitlines()
    [daemon] = [call.split()[0] for call in calls if " setsid(" in call]
    return [call for call in calls if call.split()[0] == daemon]


@pytest.mark.needs("strace")
def test_the_daemon_keeps_the_process_group_that_autofs_trusts_until_it_has_mounted(
    calls_of_mounting, point
):
    calls = [call for call in calls_of_mounting if str(point) in call or " setsid(" in call]
    assert any(" mount(" in call for call in calls)
    assert " setsid(" in calls[-1]


@pytest.mark.needs("strace")
def test_mounting_needs_no_option_that_linux_refuses_before_5_4(calls_of_mounting):
    [call] = [call for call in calls_of_mounting if " mount(" in call]
    assert '"fuse.cdffs"' in call
    assert "subtype=" not in call


@pytest.mark.parametrize("fate", ["replaced", "covered", "moved"])
def test_sigterm_never_unmounts_another_mount(machine, archive, point, fate):
    host = machine()
    host.ok("cdffs", "mount", archive, point)
    pid = json.loads(host.ok("cdffs", "status", point, "--json"))["pid"]
    change = {"replaced": 'umount -l "$0"', "covered": ":", "moved": 'mount --move "$0" /mnt'}
    # The open file keeps the daemon running, whatever becomes of its mount.
    script = f'exec 3<"$0/a.cdf/B.bin"; {change[fate]}; mount -t tmpfs none "$0"; kill {pid}'
    host.ok("sh", "-ec", f"{script}; while test -e /proc/{pid}; do sleep 0.01; done", point)
    assert host.ok("stat", "-f", "-c", "%T", point) == "tmpfs\n"
    left = host.run("findmnt", "-nt", "fuse.cdffs").stdout
    assert (str(archive) in left) == (fate == "covered")


def test_a_user_other_than_root_mounts_reads_writes_and_unmounts(machine, archive, point):
    host = machine()
    host.ok("cdffs", "mount", archive, point, user=USER)
    assert host.serves(point, user=USER)
    host.ok("truncate", "-s", "120", point / "a.cdf/B.bin", user=USER)
    assert json.loads(host.ok("cdffs", "status", point, "--json", user=USER))["counters"]["saves"]
    host.ok("cdffs", "unmount", point, user=USER)
    assert host.run("findmnt", point).returncode == 1


def test_a_daemon_that_is_not_root_shows_other_users_only_what_is_public(machine, archive, point):
    # Enough files for a merge to look at them on several threads.
    for day in range(80):
        date = np.datetime64("2019-01-01") + day
        path = archive / f"sc_{date.item():%Y%m%d}.cdf"
        build.series(path, build.tt2000(str(date), 1), B=VALUES[day : day + 1])
        os.chown(path, USER, USER)
        path.chmod(0o666 if day < 10 else 0o600)
    host = machine(ALLOW_OTHER)
    host.ok("cdffs", "mount", archive, point, "-o", "allow_other,threads=2", user=USER)
    guest = USER - 1
    for user, days in ((USER, 80), (guest, 10)):
        merged = host.ok("od", "-An", "-v", "-tf4", point / "@merged/sc/@lenient/B.bin", user=user)
        assert list(map(float, merged.split())) == VALUES[:days].ravel().tolist()
    assert host.serves(point, user=guest)
    assert "denied" in host.run("cat", point / "sc_20190111.cdf/B.bin", user=guest).stderr
    assert "denied" in host.run("tee", "-a", point / "sc_20190101.cdf/B.bin", user=guest).stderr


@pytest.mark.parametrize(("signal", "left"), [("-TERM", False), ("-KILL", True)])
def test_a_user_other_than_root_mounts_again_after_a_signal(machine, archive, point, signal, left):
    host = machine()
    host.ok("cdffs", "mount", archive, point, user=USER)
    pid = json.loads(host.ok("cdffs", "status", point, "--json", user=USER))["pid"]
    host.ok("sh", "-c", f"kill {signal} {pid}")
    wait_until(lambda: host.run("test", "-e", f"/proc/{pid}").returncode)
    assert (str(point) in host.ok("cat", "/proc/self/mountinfo")) == left
    host.ok("cdffs", "mount", archive, point, user=USER)
    assert host.serves(point, user=USER)


@pytest.mark.parametrize(
    ("setup", "options", "words"),
    [
        (WITHOUT_DEVICE, [], ["/dev/fuse", "modprobe"]),
        ("chmod 600 /run/fuse", [], ["/dev/fuse"]),
        (WITHOUT_FUSERMOUNT, [], ["fusermount3", "install", "fuse3"]),
        ("mount --bind /dev/null /etc/fuse.conf", ["-o", "allow_other"], ["user_allow_other"]),
        (OLD_FUSERMOUNT, ["-o", "auto_unmount"], ["auto_unmount needs", "3.15", "allow_root"]),
    ],
    ids=["no device", "device closed to users", "no fusermount3", "no user_allow_other", "old"],
)
def test_what_the_machine_lacks_is_named_with_its_fix(
    machine, archive, point, setup, options, words
):
    result = machine(setup).run("cdffs", "mount", archive, point, *options, user=USER)
    assert result.returncode != 0
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize(
    ("user", "words"), [(0, "auto_unmount"), (USER, "auto_unmount,allow_root")]
)
def test_auto_unmount_clears_the_mount_of_a_killed_daemon(machine, archive, point, user, words):
    host = machine(ALLOW_OTHER)
    host.ok("cdffs", "mount", archive, point, "-o", words, user=user)
    assert host.serves(point, user=user)
    pid = json.loads(host.ok("cdffs", "status", point, "--json", user=user))["pid"]
    host.ok("sh", "-c", f"kill -KILL {pid}")
    wait_until(lambda: str(point) not in host.ok("cat", "/proc/self/mountinfo"))


def test_root_needs_no_fusermount3(machine, archive, point):
    host = machine(WITHOUT_FUSERMOUNT)
    host.ok("cdffs", "mount", archive, point)
    assert host.serves(point)
    host.ok("cdffs", "unmount", point)


def test_export_and_check_need_no_fuse(machine, archive, point):
    host = machine(f"{WITHOUT_DEVICE}; {WITHOUT_FUSERMOUNT}")
    host.ok("cdffs", "check", archive, user=USER)
    host.ok("cdffs", "export", archive, point, user=USER)
    assert host.serves(point)
