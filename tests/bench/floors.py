"""What the machine can do at best, without cdffs or any CDF library."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from support.mounts import CDFFS, detach, is_mounted, wait_until

from .harness import Bench, Row, timed
from .peers import FASTEST
from .report import Table, figure, mib, ms

BARE_FUSE = CDFFS.parent / "examples/bare_fuse"


def floors(bench: Bench) -> Table:
    flat = bench.archive / "flat"

    def write(data: bytes) -> None:
        with flat.open("r+b") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    rows = []
    for name in ("fpi.cdf", "fgm.cdf", "plain.cdf"):
        values = FASTEST.values(bench.files[name]).tobytes()
        flat.write_bytes(values)
        seconds = bench.typical(partial(np.fromfile, flat, "<f4"))
        rows.append([f"`np.fromfile` of a cached flat file, {name}", mib(len(values)), ms(seconds)])
    os.sync()
    for work, data in {"4 KiB": values[:4096], "plain.cdf": values}.items():
        seconds = bench.typical(partial(write, data))
        rows.append([f"one `write` and `fsync`, {work}", mib(len(data)), ms(seconds)])
    flat.unlink()
    for name in ("fpi.cdf", "fgm.cdf"):
        data = bench.files[name].read_bytes()
        seconds = bench.typical(partial(hashlib.md5, data))
        rows.append([f"MD5 alone, {name}", mib(len(data)), ms(seconds)])
    note = "libdeflate's floor is in `cargo bench --bench micro`."
    return Table("Floors", note, ["Work", "MiB", "ms"], rows)


def small_reads(bench: Bench) -> Table:
    if not BARE_FUSE.exists():
        raise SystemExit(f"no {BARE_FUSE}: run `cargo build --release --example bare_fuse`")
    rows: list[Row] = []
    for mode, options in {"direct": [], "cached": ["--kernel-cache"]}.items():
        with bench.mount(*options) as daemon, _bare_fuse(bench, mode) as bare:
            for name in ("fpi.cdf", "plain.cdf"):
                with bench.fresh(name) as copy:
                    ours = daemon.point / copy.name / "data.bin"
                    size = min(len(ours.read_bytes()), 64 << 20)
                    for piece in (4 << 10, 128 << 10):
                        label = " ".join([f"{piece >> 10} KiB reads, {name}", *options])
                        rows.append(_compare(bench, label, ours, bare, size, piece))
    note = (
        "Sequential reads, with the daemon's cache warm and the kernel's emptied, against a file "
        "system that only serves bytes from memory, in the same mode."
    )
    return Table("Small reads", note, ["Work", "cdffs, ms", "bare, ms", "Ratio", "Goal"], rows)


def _compare(bench: Bench, label: str, ours: Path, bare: Path, size: int, piece: int) -> Row:
    pairs = [(_read(ours, size, piece), _read(bare, size, piece)) for _ in range(bench.rounds)]
    ratio = median(a / b for a, b in pairs)
    times = (ms(median(side)) for side in zip(*pairs, strict=True))
    return [f"{mib(size)} MiB in {label}", *times, figure(ratio), bench.judge(label, ratio, 1.3)]


def _read(path: Path, size: int, piece: int) -> float:
    buffer = bytearray(piece)
    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return timed(lambda: sum(file.readinto(buffer) for _ in range(size // piece)))[0]


@contextmanager
def _bare_fuse(bench: Bench, mode: str) -> Iterator[Path]:
    point = bench.files.directory / f"bare-{os.getpid()}"
    point.mkdir()
    with subprocess.Popen([BARE_FUSE, point, mode]) as process:
        try:
            wait_until(lambda: is_mounted(point))
            yield point / "data"
        finally:
            detach(point)
            process.kill()
            point.rmdir()
