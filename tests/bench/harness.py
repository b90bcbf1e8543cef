"""Fresh copies, mounts and timing, and the race between a mount and its peers."""

import itertools
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cached_property, partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple, TypeVar

import numpy as np

from support.mounts import Daemon

from .files import Files
from .peers import FASTEST, Peer
from .report import Table, figure, ms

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


def cpu_seconds(pid: int) -> float:
    """What all the threads of a process have used, in the kernel too."""
    return time.clock_gettime((~pid << 3) | 2)  # As `clock_getcpuclockid` makes it.


class Cost(NamedTuple):
    """In seconds. `cpu` is that of the reader and the daemon together."""

    wall: float
    cpu: float

    @staticmethod
    def median(costs: Sequence["Cost"]) -> "Cost":
        return Cost(*map(median, zip(*costs, strict=True)))

    @staticmethod
    def typical(costs: Sequence["Cost"]) -> "Cost":
        return Cost(*map(geometric_mean, zip(*costs, strict=True)))

    @staticmethod
    def total(costs: Sequence["Cost"]) -> "Cost":
        return Cost(*map(sum, zip(*costs, strict=True)))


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
    columns = ["Work", "cdffs, ms", "its CPU, ms", "Rival, ms", "its CPU, ms", "Ratio", "Goal"]
    return Table(title, note, columns, rows)


class Bench(ExitStack):
    def __init__(self, files: Files, rounds: int, peer: Peer) -> None:
        super().__init__()
        self.files, self.rounds, self.peer = files, rounds, peer
        self.archive = Path(self.enter_context(tempfile.TemporaryDirectory(dir=files.directory)))
        self.missed: list[str] = []
        self._serial = itertools.count()
        self._daemons: list[int] = []

    @contextmanager
    def mount(
        self, *options: str, source: Path | None = None, wrapper: Sequence[str] = ()
    ) -> Iterator[Daemon]:
        with ExitStack() as stack:
            daemon = Daemon(source or self.archive, *options, wrapper=wrapper, lifetime=LIFETIME)
            stack.enter_context(daemon)
            self._daemons.append(daemon.process.pid)
            try:
                yield daemon
            finally:
                self._daemons.remove(daemon.process.pid)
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
        # An archive's files are older than a clock tick. Sleeping would halt the processor.
        settled = time.monotonic() + 0.03
        while time.monotonic() < settled:
            pass
        try:
            yield copy
        finally:
            if source.is_dir():
                shutil.rmtree(copy)
            else:
                copy.unlink()

    def cost(self, task: Callable[[], T]) -> tuple[Cost, T]:
        def used() -> float:
            return time.process_time() + sum(map(cpu_seconds, self._daemons))

        before = used()
        seconds, result = timed(task)
        return Cost(seconds, used() - before), result

    def wake_pages(self) -> None:
        """A virtual machine is slow to hand out pages that have lain idle."""
        np.ones(self.files.scaled(300 << 20), "u1")

    def measure(self, task: Callable[[], T]) -> tuple[float, T]:
        self.wake_pages()
        return timed(task)

    def row(self, label: str, pairs: Sequence[Sequence[Cost]], goal: float | None) -> Row:
        """A row of `race_table`, from our cost and the rival's in each round."""
        ours, theirs = (Cost.median(side) for side in zip(*pairs, strict=True))
        ratio = median(a.wall / b.wall for a, b in pairs)
        verdict = self.judge(label, ratio, goal) if goal else ""
        return [label, *map(ms, (*ours, *theirs)), figure(ratio), verdict]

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
    ) -> Row:
        """Times cdffs and the peer in turns. Both must agree."""
        label = f"{work}, {name}"
        print(label, file=sys.stderr)

        def run(task: Ours, copy: Path, path: Path) -> tuple[Cost, np.ndarray]:
            self.wake_pages()
            cost, result = self.cost(partial(task, path))
            return cost, (FASTEST.values(copy) if result is None else result).ravel()

        pairs = []
        for _ in range(self.rounds):
            with ExitStack() as stack:
                point = stack.enter_context(self.mount()).point if new_mount else self.point
                copy = stack.enter_context(self.fresh(name))
                if warm:
                    ours(point / copy.name)
                our_cost, got = run(ours, copy, point / copy.name)
            with self.fresh(name) as copy:
                try:
                    their_cost, wanted = run(partial(theirs, self.peer), copy, copy)
                except NotImplementedError:
                    return [label, *[""] * 6]
            assert np.array_equal(got, wanted), f"{label}: cdffs and {self.peer.name} differ"
            pairs.append((our_cost, their_cost))
        return self.row(label, pairs, goal)
