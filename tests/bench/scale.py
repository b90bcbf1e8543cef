"""An archive of 200,000 files, beside one of 20,000 and an empty one."""

import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from support.mounts import cdffs, detach, status

from .footprint import peak_memory
from .harness import Bench, timed
from .peers import FASTEST
from .report import Table, figure, ms

CACHE_MIB = 64


def scale(bench: Bench) -> Table:
    counts = [bench.files.scaled(count) for count in (20_000, 200_000)]
    small, large = (_measure(bench, count) for count in counts)
    note = (
        f"A quarter of the files are in one directory. The daemon has a cache of {CACHE_MIB} MiB "
        "and runs under `ulimit -n 256`."
    )
    columns = ["Work", *(f"{count:,} files" for count in counts)]
    return Table("Scale", note, columns, [[work, small[work], large[work]] for work in small])


def _measure(bench: Bench, count: int) -> dict[str, object]:
    source = bench.files[f"crowd-{count}"]
    names = [str(path.relative_to(source)) for path in source.glob("*/*.cdf")]
    wanted = FASTEST.values(source / names[0]).tobytes()
    for name in names:  # Into the page cache.
        (source / name).read_bytes()
    with tempfile.TemporaryDirectory() as empty:
        mounting = [_mounting(bench, path) for path in (source, Path(empty))]
    direct = median(_listing(source / "big") for _ in range(3))

    limit = ["prlimit", "--nofile=256:256"]
    with bench.mount("--cache-size", f"{CACHE_MIB}M", source=source, wrapper=limit) as daemon:
        listing = _listing(daemon.point / "big")
        opened = status(daemon.point)["counters"]["cdfs_opened"]
        paths = [f"{daemon.point}/{name}/data.bin" for name in names]
        reading, right = timed(lambda: sum(_contents(path) == wanted for path in paths))
        assert right == count, "wrong values"
        peak = peak_memory(daemon.process.pid)

    def judged(work: str, value: float, goal: float) -> str:
        return f"{figure(value)} (goal {bench.judge(f'{work}, {count:,} files', value, goal)})"

    return {
        "mount, ms": ms(mounting[0]),
        "mount of an empty directory, ms": ms(mounting[1]),
        "first `ls -l` of the big directory, ms": ms(listing),
        "the same on the source, ms": ms(direct),
        "their ratio": judged("ls -l", listing / direct, 3),
        "CDFs that it opened": judged("CDFs opened by ls -l", opened, 0),
        "one variable from every file, µs a file": figure(reading / count * 1e6),
        "peak resident memory, MiB": judged("memory", peak / 2**20, CACHE_MIB + 256),
    }


def _mounting(bench: Bench, source: Path) -> float:
    point = Path(tempfile.mkdtemp(prefix="cdffs-bench-"))
    times = []
    try:
        for _ in range(bench.rounds):
            seconds, result = timed(lambda: cdffs("mount", source, point))
            result.check_returncode()
            cdffs("unmount", point).check_returncode()
            times.append(seconds)
    finally:
        detach(point)
        point.rmdir()
    return median(times)


def _listing(path: Path) -> float:
    command = ["ls", "-l", str(path)]
    return timed(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))[0]


def _contents(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1 << 16)
    finally:
        os.close(descriptor)
