"""Directories of the NFS server that tests/guest/with-nfs starts."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.hosts import Host


class Share:
    """A new directory in an export, as the server and the hosts a and b reach it."""

    def __init__(self, export: str, version: str) -> None:
        directory = Path(tempfile.mkdtemp(dir=f"/var/tmp/srv/{export}"))
        directory.chmod(0o777)
        self.server = Host("server", directory)
        self.a = Host("a", Path("/nfs/a", version, export, directory.name))
        self.b = Host("b", Path("/nfs/b", version, export, directory.name))


@contextmanager
def unplugged(host: Host) -> Iterator[None]:
    """Nothing passes between the host and the server. Whoever touches its mounts will hang."""
    subprocess.run(["ip", "link", "set", f"to-{host.name}", "down"], check=True, timeout=30)
    try:
        yield
    finally:
        subprocess.run(["ip", "link", "set", f"to-{host.name}", "up"], check=True, timeout=30)
