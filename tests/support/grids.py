"""Random synthetic archives, and what grids and `@where` must make of them, in numpy and pandas."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from . import nasa
from .days import data, write

SECOND = 10**9
DAY = 86_400 * SECOND
START = int(np.datetime64("2016-12-30", "ns").astype("i8"))
"""The second day from here ends with a leap second."""
STEPS = {"45s": 45, "7min": 420, "1h": 3600, "5h": 18_000, "2d": 172_800}
FLAGS = {"0": [0], "1..": [1, 2, 3], "0,2..3": [0, 2, 3]}


@dataclass
class Archive:
    """The records of the dataset `sc` that have a time, with NaN for fill."""

    times: np.ndarray
    values: dict[str, np.ndarray]


@dataclass
class Case:
    view: str
    times: np.ndarray
    values: dict[str, np.ndarray]


def random_archive(folder: Path, rng: np.random.Generator) -> Archive:
    """Three days with gaps, fill and records without a time, each in an order of its own."""
    days = []
    for number, order in enumerate(rng.permutation(["sorted", "swapped", "shuffled"])):
        cadence = int(rng.choice([5, 9, 600])) * SECOND
        offsets = np.arange(rng.integers(cadence), DAY, cadence)
        for start in rng.integers(len(offsets), size=4):
            offsets = np.delete(offsets, slice(start, start + rng.choice([1, 2, 30])))
        if number == 1:
            offsets = np.append(offsets, DAY + np.arange(3) * SECOND // 3)
        count = len(offsets)
        if order == "shuffled":
            rng.shuffle(offsets)
        for a, b in rng.integers(count, size=(3 * (order == "swapped"), 2)):
            offsets[[a, b]] = offsets[[b, a]]
        midnight = np.datetime64(START + number * DAY, "ns")
        has_time = rng.random(count) > rng.choice([0, 0.01])
        b = np.where(rng.random((count, 3)) < 0.2, np.nan, rng.normal(0, 9, (count, 3)))
        n, q = rng.integers(-9, 9, count), rng.choice([0, 0, 0, 1, 2, 3, 255], count)
        write(
            folder / f"sc_{str(midnight)[:10].replace('-', '')}_v01.cdf",
            np.where(has_time, nasa.tt2000(midnight) + offsets, nasa.NAT),
            B={**data(np.nan_to_num(b, nan=-1e31), FILLVAL=-1e31, VALIDMAX=12), "compress": "gzip"},
            n=data(n, "i2", FILLVAL=number),
            q=data(q, "u1", FILLVAL=255),
        )
        times = START + number * DAY + np.minimum(offsets, DAY - 1)
        columns = times, b.astype("f4"), np.where(n == number, np.nan, n), q
        days.append([column[has_time] for column in columns])
    times, b, n, q = map(np.concatenate, zip(*days, strict=True))
    return Archive(times, {"B": b.astype("f8"), "n": n[:, np.newaxis], "q": q})


def cadence(times: np.ndarray) -> int:
    steps = sorted(int(b - a) for a, b in pairwise(times) if b > a)
    return steps[(len(steps) - 1) * 3 // 4] if steps else 0


def interpolated(times: np.ndarray, column: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """`times` are sorted."""
    present, result = np.flatnonzero(~np.isnan(column)), np.full(len(middles), np.nan)
    for at, after in enumerate(np.searchsorted(times[present], middles, "right")):
        if after > 0 and times[present[after - 1]] == middles[at]:
            result[at] = column[present[after - 1]]
        elif 0 < after < len(present):
            a, b = present[after - 1 : after + 1]
            usual = max(cadence(times[max(a - 8, 0) : a + 1]), cadence(times[b : b + 9]))
            if times[b] - times[a] <= 2.5 * usual or not usual:
                part = (middles[at] - times[a]) / (times[b] - times[a])
                result[at] = column[a] + part * (column[b] - column[a])
    return result


def random_case(archive: Archive, method: str | None, rng: np.random.Generator) -> Case:
    """A grid with some other views around it, or without a method just `@where`."""
    times, values = archive.times, {name: archive.values[name] for name in ("B", "n")}
    names, kept = [], np.ones(len(times), bool)
    if method is None or rng.random() < 0.4:
        test = str(rng.choice(list(FLAGS)))
        names.append(f"@where=q={test}")
        kept = np.isin(archive.values["q"], FLAGS[test])
    if method is None or rng.random() < 0.3:
        names.append("@valid")
        values["B"] = np.where(values["B"] > 12, np.nan, values["B"])
    start, end = START + np.sort(rng.integers(-9000, 270_000, 2)) * SECOND
    has_start, has_end = rng.random(2) < 0.7
    ends = [np.datetime64(int(time), "ns") for time in (start, end)]
    names.append(f"@{ends[0] if has_start else ''}..{ends[1] if has_end else ''}")
    inside = kept & ((times >= start) | ~has_start) & ((times < end) | ~has_end)
    if method is None:
        chosen = {name: array[inside] for name, array in values.items()}
        return Case("/".join(rng.permutation(names)), times[inside], chosen)

    spelt = str(rng.choice(list(STEPS)))
    step = STEPS[spelt] * SECOND
    names.append(f"@{method}={spelt}")
    first, last = (
        start if has_start else times[kept].min(),
        end - 1 if has_end else times[kept].max(),
    )
    bins = np.arange(first // step, last // step + 1) if first <= last else np.arange(0)
    middles, order = bins * step + step // 2, np.argsort(times[kept], kind="stable")
    for name, array in values.items():
        if method == "linear":
            columns = array[kept][order].T
            lines = [interpolated(times[kept][order], column, middles) for column in columns]
            values[name] = np.stack(lines, axis=1)
        else:
            table = pd.DataFrame(array[inside]).groupby(times[inside] // step).agg(method)
            values[name] = table.reindex(bins, fill_value=0 if method == "count" else np.nan).values
    return Case("/".join(rng.permutation(names)), middles, values)


def random_cases(folder: Path, seed: int) -> list[Case]:
    rng = np.random.default_rng(seed)
    archive = random_archive(folder, rng)
    methods = None, "mean", "min", "max", "count", "linear", "linear"
    return [random_case(archive, method, rng) for method in methods]


def assert_matches(case: Case, times: np.ndarray, values: dict[str, np.ndarray]) -> None:
    np.testing.assert_array_equal(times.astype("M8[ns]").astype("i8"), case.times, case.view)
    for name, wanted in case.values.items():
        got = np.asarray(values[name], "f8").reshape(wanted.shape)
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-9, err_msg=f"{case.view} {name}")
