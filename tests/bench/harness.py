"""Fresh copies, mounts and timing, and the race between a mount and its peers."""

import itertools
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import TypeVar

import numpy as np

from support.mounts import Daemon

from .files import Files
from .peers import FASTEST, SLOWER, Peer
from .report import READERS, Table, figure, ms

T = TypeVar("T")
Row = list[object]
# A task returns the values that it read. One that returns None is judged by the CDF it leaves.
Ours = Callable[[Path], np.ndarray | None]
Theirs = Callable[[Peer, Path], np.ndarray | None]

CACHE_SIZE = 512 << 20
LIFETIME = 3600


def timed(task: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = task()
    return time.perf_counter() - start, result


def at_once(tasks: Sequence[Callable[[], object]]) -> None:
    """Runs each task in a process of its own."""
    processes = [multiprocessing.get_context("fork").Process(target=task) for task in tasks]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        assert process.exitcode == 0, "a reader failed"


def read_through(path: Path, piece: int = 1 << 20, start: int = 0) -> None:
    buffer = bytearray(piece)
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while file.readinto(buffer):
            pass


def flat(name: str, dtype: str = "<f4", count: int = -1, offset: int = 0) -> Ours:
    return lambda path: np.fromfile(path / name, dtype, count=count, offset=offset)


def whole_variable(peer: Peer, path: Path) -> np.ndarray:
    return peer.values(path)


def every_file(peer: Peer, path: Path) -> np.ndarray:
    return np.concatenate([peer.values(file) for file in sorted(path.rglob("*.cdf"))])


def race_table(title: str, note: str, rows: Sequence[Row]) -> Table:
    columns = ["Work", *(f"{reader}, ms" for reader in READERS), "cdffs / pycdfpp", "Goal"]
    return Table(title, note, columns, rows)


class Bench(ExitStack):
    def __init__(self, files: Files, rounds: int) -> None:
        super().__init__()
        self.files, self.rounds = files, rounds
        self.archive = Path(self.enter_context(tempfile.TemporaryDirectory(dir=files.directory)))
        self.results: dict[str, dict[str, float]] = {}
        self.missed: list[str] = []
        self._serial = itertools.count()

    @contextmanager
    def mount(
        self, *options: str, source: Path | None = None, wrapper: Sequence[str] = ()
    ) -> Iterator[Daemon]:
        with ExitStack() as stack:
            daemon = Daemon(source or self.archive, *options, wrapper=wrapper, lifetime=LIFETIME)
            stack.enter_context(daemon)
            try:
                yield daemon
            finally:
                with redirect_stdout(sys.stderr):  # It prints its log as it ends.
                    stack.close()

    @cached_property
    def point(self) -> Path:
        """A mount that has been in use for a while: its cache is full."""
        size = self.files.scaled(CACHE_SIZE)
        point = self.enter_context(self.mount("--cache-size", f"{size >> 20}M")).point
        for _ in range(3):
            with self.fresh("fpi.cdf") as copy:
                read_through(point / copy.name / "data.bin")
        return point

    @contextmanager
    def fresh(self, name: str) -> Iterator[Path]:
        """A copy in the archive, which is in the page cache but which no daemon has seen."""
        source, copy = self.files[name], self.archive / f"{next(self._serial)}-{name}"
        if source.is_dir():
            shutil.copytree(source, copy)
        else:
            shutil.copyfile(source, copy)
        os.sync()
        try:
            yield copy
        finally:
            if source.is_dir():
                shutil.rmtree(copy)
            else:
                copy.unlink()

    def measure(self, task: Callable[[], T]) -> tuple[float, T]:
        # A virtual machine is slow to hand out pages that have lain idle.
        np.ones(self.files.scaled(300 << 20), "u1")
        return timed(task)

    def typical(self, task: Callable[[], object]) -> float:
        return median(self.measure(task)[0] for _ in range(self.rounds))

    def judge(self, label: str, value: float, goal: float) -> str:
        """The goal as a table's cell, marked if `value` is above it."""
        if value <= goal:
            return figure(goal)
        self.missed.append(f"{label}, {figure(value)} > {figure(goal)}")
        return f"**{figure(goal)}, missed**"

    def race(
        self,
        work: str,
        name: str,
        ours: Ours,
        theirs: Theirs = whole_variable,
        goal: float | None = None,
        *,
        warm: bool = False,
        new_mount: bool = False,
        slower: Sequence[Peer] = SLOWER,
    ) -> Row:
        """Times cdffs and pycdfpp in turns, and each slower peer once. All must agree."""
        label = f"{work}, {name}"
        print(label, file=sys.stderr)

        def run(task: Ours, copy: Path, path: Path) -> tuple[float, np.ndarray]:
            seconds, result = self.measure(partial(task, path))
            return seconds, (FASTEST.values(copy) if result is None else result).ravel()

        def run_peer(peer: Peer, ours: np.ndarray) -> float:
            with self.fresh(name) as copy:
                seconds, values = run(partial(theirs, peer), copy, copy)
            assert np.array_equal(values, ours), f"{label}: cdffs and {peer.name} differ"
            return seconds

        pairs = []
        for _ in range(self.rounds):
            with ExitStack() as stack:
                point = stack.enter_context(self.mount()).point if new_mount else self.point
                copy = stack.enter_context(self.fresh(name))
                if warm:
                    ours(point / copy.name)
                seconds, values = run(ours, copy, point / copy.name)
            pairs.append((seconds, run_peer(FASTEST, values)))
        times = {"cdffs": median(a for a, _ in pairs), FASTEST.name: median(b for _, b in pairs)}
        for peer in slower:
            with suppress(NotImplementedError):
                times[peer.name] = run_peer(peer, values)
        self.results[label] = times
        ratio = median(a / b for a, b in pairs)
        cells = [ms(times[reader]) if reader in times else "" for reader in READERS]
        return [label, *cells, figure(ratio), self.judge(label, ratio, goal) if goal else ""]
