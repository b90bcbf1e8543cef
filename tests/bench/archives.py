"""The races that real archives set: small files, many variables, many files, distant storage."""

import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pycdfpp

from support.mirror import mirrored

from .files import MISSIONS
from .harness import Bench, Cost, Row, cpu_seconds, race_table
from .report import Table, figure

MERGE = "@merged/sc_l2_mag"
Arrays = list[np.ndarray]


def _ours(directory: Path, names: list[str]) -> Arrays:
    return [np.fromfile(directory / f"{name}.bin", "u1") for name in names]


def _theirs(path: Path, names: list[str]) -> Arrays:
    cdf = pycdfpp.load(str(path))
    return [cdf[name].values for name in names]


def _their_merge(directory: Path, names: list[str]) -> Arrays:
    files = [_theirs(path, names) for path in sorted(directory.rglob("*.cdf"))]
    return [np.concatenate(parts) for parts in zip(*files, strict=True)]


def _pair(bench: Bench, ours: Callable[[], Arrays], theirs: Callable[[], Arrays]) -> list[Cost]:
    (our_cost, got), (their_cost, wanted) = bench.cost(ours), bench.cost(theirs)
    assert [a.tobytes() for a in got] == [a.tobytes() for a in wanted], "the values differ"
    return [our_cost, their_cost]


def _cold(
    bench: Bench, name: str, ours: Callable[[Path], Arrays], theirs: Callable[[Path], Arrays]
) -> list[list[Cost]]:
    print(name, file=sys.stderr)
    point, pairs = bench.point, []
    for _ in range(bench.rounds):
        with bench.fresh(name) as copy:
            pairs.append(_pair(bench, partial(ours, point / copy.name), partial(theirs, copy)))
    return pairs


def missions(bench: Bench) -> Table:
    biggest: list[list[Cost]] = []
    every: list[list[Cost]] = []
    for name in (f"{mission}.cdf" for mission in MISSIONS):
        cdf = pycdfpp.load(str(bench.files[name]))
        names = list(cdf)
        largest = [max(names, key=lambda variable: cdf[variable].values.nbytes)]
        for costs, chosen in ((biggest, largest), (every, names)):
            pairs = _cold(bench, name, partial(_ours, names=chosen), partial(_theirs, names=chosen))
            costs.append([Cost.median(side) for side in zip(*pairs, strict=True)])
    rows = []
    for work, costs, goals in (("biggest", biggest, (1.8, 1.2)), ("every", every, (5.0, 4.0))):
        sides = list(zip(*costs, strict=True))
        label = f"{work} variable of a mission's file"
        rows.append(bench.row(f"{label}, typical", [[Cost.typical(s) for s in sides]], goals[0]))
        rows.append(bench.row(f"{label}, in total", [[Cost.total(s) for s in sides]], goals[1]))
    note = f"{len(MISSIONS)} small files, cold. Typical is the geometric mean."
    return race_table("Missions' files", note, rows)


def archives(bench: Bench) -> Table:
    def each_file(read: Callable[[Path, list[str]], Arrays], year: Path) -> Arrays:
        return [read(year / day, ["data"])[0] for day in days]

    days = sorted(path.relative_to(bench.files["year"]) for path in bench.files["year"].glob("*/*"))
    loop = _cold(bench, "year", partial(each_file, _ours), partial(each_file, _theirs))
    names = [f"v{index:03}" for index in range(1, 300, 30)]
    wide = _cold(
        bench, "wide", lambda top: _ours(top / MERGE, names), partial(_their_merge, names=names)
    )
    rows = [
        bench.row("a loop over a year of files", loop, 1.3),
        bench.row("ten of 300 variables through a year", wide, 0.15),
        *_again(bench),
        *_ten_times_the_files(bench),
        *_distant(bench),
    ]
    note = "Against pycdfpp, unless the row names another rival."
    return race_table("Archives", note, rows)


def _again(bench: Bench) -> list[Row]:
    def mapped(path: Path) -> Arrays:
        return [np.memmap(path, "<u8", "r")[::64].sum()]

    def in_pieces(path: Path) -> Arrays:
        with path.open("rb", buffering=0) as file:
            return [np.array(sum(map(len, iter(partial(file.read, 4096), b""))))]

    rows = []
    with bench.fresh("fgm.cdf") as copy:
        ours = bench.point / copy.name / "data.bin"
        flat = Path(shutil.copyfile(ours, bench.archive / "flat"))
        for work, read in (("a memory map", mapped), ("4 KiB reads", in_pieces)):
            read(ours)
            race = partial(_pair, bench, partial(read, ours), partial(read, flat))
            pairs = [race() for _ in range(bench.rounds)]
            rows.append(bench.row(f"{work} again, against a flat file", pairs, 2))
    return rows


def _ten_times_the_files(bench: Bench) -> list[Row]:
    sources = [bench.files[f"hours-{bench.files.scaled(count)}"] for count in (36_500, 3650)]
    with bench.mount("--read-only", source=bench.files.directory) as daemon:
        merges = [daemon.point / source.name / MERGE for source in sources]

        def both(name: str, count: int) -> list[Cost]:
            return [bench.cost(partial(np.fromfile, m / name, "u1", count))[0] for m in merges]

        label = "ten times the files, against the smaller archive"
        rows = [bench.row(f"{label}: the first read", [both("data.bin", -1)], 12)]
        again = {"a Zarr chunk": "@data.zarr/Epoch/0", "one day": "@2019-01-02/data.bin"}
        for work, name in again.items():
            pairs = [both(name, 512) for _ in range(bench.rounds + 2)]
            rows.append(bench.row(f"{label}: {work} again", pairs, 3))
    return rows


def _distant(bench: Bench) -> list[Row]:
    races = {
        "fpi.cdf": ("fpi.cdf", "", _theirs),
        "esa.cdf": ("esa.cdf", "", _theirs),
        "a month, merged": ("year/01", MERGE, _their_merge),
    }
    rows = []
    for work, (name, view, theirs) in races.items():
        bench.files[name.split("/")[0]]
        pairs = []
        for _ in range(min(bench.rounds, 3)):
            with (
                mirrored(bench.files.directory, 10) as ours,
                mirrored(bench.files.directory, 10) as other,
                bench.mount("--read-only", source=ours.point) as daemon,
            ):
                read = partial(_ours, daemon.point / name / view, ["data"])
                pairs.append(_pair(bench, read, partial(theirs, other.point / name, ["data"])))
                counts = [mirror.requests().total() for mirror in (ours, other)]
        label = f"storage 10 ms away, {work} ({counts[0]} requests to {counts[1]})"
        rows.append(bench.row(label, pairs, 1.0))
    return rows


def polling(bench: Bench) -> Table:
    """What it costs the daemon to have a reader who keeps coming back."""
    rows = []
    with bench.fresh("day.cdf") as copy, bench.mount() as daemon:
        path = daemon.point / copy.name / "data.bin"
        with path.open("rb", buffering=0) as held:
            polls: dict[str, Callable[[], object]] = {
                "`pread` of one record": lambda: os.pread(held.fileno(), 12, 0),
                "`np.fromfile` of one record": lambda: np.fromfile(path, "<f4", 3),
            }
            for work, poll in polls.items():
                time.sleep(0.5)  # The daemon gets its memory ready.
                start, used = time.monotonic(), cpu_seconds(daemon.process.pid)
                for number in range(1, 600):
                    poll()
                    time.sleep(max(0, start + number / 200 - time.monotonic()))
                share = 100 * (cpu_seconds(daemon.process.pid) - used) / (time.monotonic() - start)
                rows.append([work, figure(share), bench.judge(f"polling, {work}", share, 3)])
    return Table("Polling", "200 times a second.", ["Work", "Daemon, % of a core", "Goal"], rows)
