"""The Python package in process. Both sides give times as datetime64."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pycdfpp

import cdffs

from .files import MISSIONS
from .harness import Bench, Cost, race_table
from .report import Table

Arrays = list[np.ndarray]
Task = Callable[[Path], Arrays]
TIMES = {pycdfpp.DataType.CDF_EPOCH, pycdfpp.DataType.CDF_TIME_TT2000}
MERGE = "@merged/sc_l2_mag"


def _ours(names: list[str], path: Path, view: str = "") -> Arrays:
    dataset = cdffs.open(path / view if view else path)
    return [dataset[name][...] for name in names]


def _theirs(names: list[str], path: Path) -> Arrays:
    cdf = pycdfpp.load(str(path))
    variables = [cdf[name] for name in names]
    return [pycdfpp.to_datetime64(one) if one.type in TIMES else one.values for one in variables]


def _each_file(task: Task, directory: Path) -> Arrays:
    return [task(path)[0] for path in sorted(directory.rglob("*.cdf"))]


def _their_merge(names: list[str], directory: Path) -> Arrays:
    files = [_theirs(names, path) for path in sorted(directory.rglob("*.cdf"))]
    return [np.concatenate(parts) for parts in zip(*files, strict=True)]


def _pairs(bench: Bench, name: str, ours: Task, theirs: Task) -> list[list[Cost]]:
    print(name, file=sys.stderr)
    pairs = []
    for _ in range(bench.rounds):
        costs, results = [], []
        for task in (ours, theirs):
            with bench.fresh(name) as copy:
                bench.wake_pages()
                cost, arrays = bench.cost(partial(task, copy))
            costs.append(cost)
            results.append([array.tobytes() for array in arrays])
        assert results[0] == results[1], f"{name}: the values differ"
        pairs.append(costs)
    return pairs


def library(bench: Bench) -> Table:
    def race(name: str, variables: list[str]) -> list[list[Cost]]:
        return _pairs(bench, name, partial(_ours, variables), partial(_theirs, variables))

    warnings.simplefilter("ignore", cdffs.DataWarning)
    goals = {"fpi.cdf": 0.8, "fgm.cdf": 0.95, "mfi.cdf": 0.45, "plain.cdf": 0.6, "esa.cdf": 0.3}
    rows = [bench.row(f"cold, {name}", race(name, ["data"]), goal) for name, goal in goals.items()]
    rows.append(bench.row("cold times, mfi.cdf", race("mfi.cdf", ["Epoch"]), 0.5))
    for work, part, goal in (("biggest", slice(-1, None), 0.6), ("every", slice(None), 0.7)):
        medians = []
        for name in (f"{mission}.cdf" for mission in MISSIONS):
            cdf = pycdfpp.load(str(bench.files[name]))
            by_size = sorted(cdf, key=lambda variable: cdf[variable].values.nbytes)
            medians.append(
                [Cost.median(side) for side in zip(*race(name, by_size[part]), strict=True)]
            )
        typical = [Cost.typical(side) for side in zip(*medians, strict=True)]
        rows.append(bench.row(f"{work} variable of a mission's file, typical", [typical], goal))
    ours, theirs = (partial(_each_file, partial(read, ["data"])) for read in (_ours, _theirs))
    rows.append(bench.row("a loop over a year of files", _pairs(bench, "year", ours, theirs), 0.85))
    ten = [f"v{index:03}" for index in range(1, 300, 30)]
    for work, name, names, goal in (
        ("cold merged, year", "year", ["Epoch", "data"], 0.4),
        ("ten of 300 variables through a year", "wide", ten, 0.1),
    ):
        pairs = _pairs(bench, name, partial(_ours, names, view=MERGE), partial(_their_merge, names))
        rows.append(bench.row(work, pairs, goal))
    return race_table("In process", "The installed package, which must be a release build.", rows)
