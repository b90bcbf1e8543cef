"""Stand-ins for hosts that share a directory, and do not see each other's locks."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from . import skips
from .mounts import CDFFS, Daemon, detach, is_mounted, wait_until


class Host(NamedTuple):
    """A host name, and the path by which that host reaches the directory."""

    name: str
    archive: Path

    def _wrapper(self) -> list[str]:
        script = 'echo "$0" >/proc/sys/kernel/hostname && exec "$@"'
        return ["unshare", "--uts", "sh", "-c", script, self.name]

    def daemon(self, *options: str, wrapper: Sequence[str] = ()) -> Daemon:
        return Daemon(self.archive, *options, wrapper=[*self._wrapper(), *wrapper])

    def command(self, *words: object, wrapper: Sequence[str] = ()) -> list[str]:
        return [*self._wrapper(), *wrapper, str(CDFFS), *map(str, words)]

    def cdffs(
        self, *words: object, wrapper: Sequence[str] = ()
    ) -> subprocess.CompletedProcess[str]:
        command = self.command(*words, wrapper=wrapper)
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def require_host_names() -> None:
    if subprocess.run(["unshare", "--uts", "true"], capture_output=True, check=False).returncode:
        skips.unavailable("giving a process another host name needs root")


@contextmanager
def second_mount(directory: Path, point: Path) -> Iterator[Path]:
    """Shows a directory again, through bindfs, which keeps locks to itself as sshfs does."""
    skips.require("bindfs")
    point.mkdir()
    command = ["bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", str(directory), str(point)]
    with subprocess.Popen(command) as bindfs:
        try:
            wait_until(lambda: is_mounted(point))
            yield point
        finally:
            detach(point)
            bindfs.kill()


def freeze(daemon: Daemon) -> None:
    """Returns once all its threads have stopped."""
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
