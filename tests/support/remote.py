"""Fixtures and sources for the tests of URLs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from . import build, web

MIB = 1 << 20


@pytest.fixture
def home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty home, and none of this machine's proxies, keys or authorities."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(
            ("AWS_", "SSL_CERT_", "XDG_", "NETRC")
        ):
            monkeypatch.delenv(name)
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture
def site(archive: Path, home: Path) -> Iterator[web.Site]:
    """The archive, served."""
    with web.serving(archive) as served:
        yield served


@pytest.fixture
def other(archive: Path, home: Path) -> Iterator[web.Site]:
    """The same archive on another host."""
    with web.serving(archive, "127.0.0.2") as served:
        yield served


def big(path: Path, mebibytes: int = 5, start: int = 0) -> np.ndarray:
    """Writes a synthetic CDF whose `B` counts up from `start`, in records of 4 KiB."""
    values = np.arange(start, start + mebibytes * MIB // 4, dtype="<i4").reshape(-1, 1024)
    new = path.with_name("new.cdf")
    build.series(new, build.tt2000("2019-03-01", len(values)), B=values)
    new.rename(path)
    return values


def age(root: Path) -> None:
    """Makes the files a minute older, as an archive's are: no longer being written."""
    for path in root.rglob("*"):
        time = path.stat().st_mtime - 60
        os.utime(path, (time, time))


def years(root: Path, count: int = 3) -> np.ndarray:
    """Writes two days of the dataset `sc` for each year from 2019, and returns all of its `B`."""
    values = np.arange(count * 2 * 24, dtype="<i4")
    for number, day in enumerate(values.reshape(-1, 24)):
        year, date = 2019 + number // 2, 1 + number % 2
        (root / str(year)).mkdir(exist_ok=True)
        times = build.tt2000(f"{year}-03-0{date}", 24, 3600)
        build.series(root / f"{year}/sc_{year}030{date}_v01.cdf", times, B=day)
    return values


@contextmanager
def descriptor(path: Path) -> Iterator[int]:
    """For a reader whose reads may fail, which its `close` would then report again."""
    number = os.open(path, os.O_RDONLY)
    try:
        yield number
    finally:
        with suppress(OSError):
            os.close(number)


def space(directory: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in directory.rglob("*"))
