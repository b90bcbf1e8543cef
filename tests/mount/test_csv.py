"""@csv, against printf and in the programs that read it."""

import csv
import os

import numpy as np
import pandas as pd
import pytest

from support import FIXTURES, build, catalog, mounts, nasa
from support.build import FILL
from support.checks import assert_equal, sh, stems, words

B = build.field(100)
MARCH = build.tt2000("2019-03-01", 100)
TIMES = np.datetime64("2019-03-01", "ns") + np.arange(100) * np.timedelta64(1, "s")


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, skipinitialspace=True))


def test_a_line_is_the_time_and_printfs_text_for_one_record(archive, mount, io_mode):
    doubles = B[:, 0].astype("f8") / 3
    doubles[:7] = [0.0, -0.0, 5e-324, -1.7e308, np.inf, -np.inf, np.nan]
    build.series(archive / "a.cdf", MARCH, B=B / 7, n=doubles)
    view = mount(*io_mode) / "a.cdf/@csv"
    assert sorted(name for name in os.listdir(view) if name[0] != "@") == [
        "B.csv",
        "Epoch.csv",
        "n.csv",
    ]
    lines = [
        f"{t},{x:16.8e},{y:16.8e},{z:16.8e}\n" for t, (x, y, z) in zip(TIMES, B / 7, strict=True)
    ]
    assert (view / "B.csv").read_text() == "time,B[0],B[1],B[2]\n" + "".join(lines)
    lines = [f"{time},{value:24.16e}\n" for time, value in zip(TIMES, doubles, strict=True)]
    assert (view / "n.csv").read_text() == "time,n\n" + "".join(lines)


@pytest.mark.parametrize(
    "name",
    [
        "types-network-column.cdf",
        "shapes.cdf",
        "pad-not-stored.cdf",
        "special-times.cdf",
        "odd-names.cdf",
    ],
)
def test_lines_have_one_width_and_read_back_exactly(mount, name):
    contents = catalog.reference(FIXTURES / name)
    directory = mount("--read-only", source=FIXTURES) / name
    for variable_name, stem in stems(directory).items():
        variable, path = contents[variable_name], directory / f"@csv/{stem}.csv"
        data = path.read_bytes()
        assert len(data) == path.stat().st_size
        assert len({len(line) for line in data.splitlines()[1:]}) <= 1
        header, *records = rows(path)
        assert all(len(record) == len(header) for record in records)
        if not variable.values.size:
            assert records == []
            continue
        width = variable.values.size // len(records)
        cells = np.array([[cell.strip() for cell in record[-width:]] for record in records])
        if variable.cdf_type in nasa.TIME_TYPES:
            assert_equal(cells.astype("M8[ns]").ravel(), variable.times.ravel())
        elif variable.values.dtype.kind == "S":
            assert words(cells) == words(variable.values)
        else:
            assert_equal(cells.astype(variable.values.dtype).ravel(), variable.values.ravel())


def test_the_size_is_known_without_decoding_and_any_piece_reads_alone(archive, mount):
    values = build.field(60_000)
    build.series(archive / "a.cdf", build.tt2000("2019-03-01", len(values)), "gzip", B=values)
    point = mount()
    path = point / "a.cdf/@csv/B.csv"
    assert path.stat().st_size == len("time,B[0],B[1],B[2]\n") + len(values) * (29 + 3 * 17 + 1)
    assert mounts.status(point)["counters"]["blocks_inflated"] == 0
    whole = path.read_bytes()
    with path.open("rb", buffering=0) as file:
        for offset in [3, *np.random.default_rng(0).integers(0, len(whole), 30)]:
            assert os.pread(file.fileno(), 999, offset) == whole[offset : offset + 999]
    assert_equal(np.loadtxt(path, "f4", delimiter=",", skiprows=1, usecols=(1, 2, 3)), values)


def test_the_time_column_follows_the_axis(archive, mount):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("unix", 1_551_398_400.5 + np.arange(3))
        cdf.add("timed", [7, 8, 9], "INT1", attributes={"DEPEND_TIME": "unix"})
        cdf.add("untimed", [-128, 5], "INT1")
    view = mount() / "a.cdf/@csv"
    assert rows(view / "timed.csv")[:2] == [
        ["time", "timed"],
        ["2019-03-01T00:00:00.500000000", "7"],
    ]
    assert rows(view / "untimed.csv") == [["untimed"], ["-128"], ["5"]]


def test_text_stays_text_in_a_spreadsheet(archive, mount):
    formulas, harmless = ["=1+1", "+1", "-1", "@SUM(A1)"], ["a,b", '""""""""', "1e5", "µT", ""]
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("=name", [text.encode() for text in formulas + harmless])
    path = mount() / "a.cdf/@csv/=name.csv"
    cells = [cell.rstrip(" ") for [cell] in rows(path)]
    assert cells == [f"'{text}" for text in ["=name", *formulas]] + harmless
    lines = path.read_bytes().splitlines()[1:]
    assert {(line[:1], line[-1:], len(line)) for line in lines} == {(b'"', b'"', len(lines[0]))}


@pytest.fixture
def with_gap(archive, mount):
    """A view in which one of B's records is NaN, and the values that it shows."""
    values = B.copy()
    values[3] = FILL
    build.series(archive / "a.cdf", MARCH, B=values)
    values[3] = np.nan
    return mount() / "a.cdf/@nan/@csv", values


def test_pandas_reads_it(with_gap):
    view, values = with_gap
    table = pd.read_csv(view / "B.csv", skipinitialspace=True, parse_dates=["time"], index_col=0)
    np.testing.assert_array_equal(table.index, TIMES)
    np.testing.assert_array_equal(table[["B[0]", "B[1]", "B[2]"]], values)


@pytest.mark.needs("awk")
def test_awk_reads_it(with_gap):
    view, values = with_gap
    result = sh("awk -F, 'NR > 1 && !/nan/ { sum += $3 } END { print sum }' B.csv", view)
    assert float(result.stdout) == np.nansum(values[:, 1])


@pytest.mark.needs("gnuplot")
def test_gnuplot_reads_it(with_gap):
    view, values = with_gap
    script = """set datafile separator ","; set print "-"
        stats "B.csv" skip 1 using (timecolumn(1, "%Y-%m-%dT%H:%M:%S")):3 nooutput
        print STATS_max_x - STATS_min_x, STATS_sum_y"""
    result = sh(f"gnuplot <<'END'\n{script}\nEND", view)
    assert [*map(float, result.stdout.split())] == [99, np.nansum(values[:, 1])]
