"""The daemon stays within the memory that docs/running.md states."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from support import build
from support.mounts import Daemon

MIB = 1 << 20
CACHE = 4 * MIB
# Less the 20 MiB that an idle daemon may take.
BOUND = 80 * MIB + CACHE // 4
START = np.datetime64("2000-01-01")


def make_days(archive, days, variables, attributes):
    times, first = build.tt2000(str(START), 10), archive / "first"
    texts = {f"A{number}": "text of an ordinary length" for number in range(attributes)}
    with build.create(first.with_suffix(".cdf")) as cdf:
        cdf.add("Epoch", times, "TIME_TT2000")
        for number in range(variables):
            cdf.add(f"v{number}", build.field(10), attributes={"DEPEND_0": "Epoch", **texts})
    data = first.with_suffix(".cdf").rename(first).read_bytes()
    for day in START + np.arange(days):
        moved = data.replace(times.tobytes(), build.tt2000(str(day), 10).tobytes())
        (archive / f"sc_{day.item():%Y%m%d}.cdf").write_bytes(moved)


def peak(daemon):
    lines = Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024


def growth(archive, work):
    with Daemon(archive, "--cache-size", str(CACHE), "--threads", "2") as daemon:
        os.listdir(daemon.point)
        idle = peak(daemon)
        work(daemon.point)
        return peak(daemon) - idle - CACHE


def test_open_files_do_not_hold_on_to_wide_headers(archive):
    """Parsed, these headers weigh about a megabyte each."""
    make_days(archive, days=100, variables=300, attributes=20)

    def hold_all_open(point):
        with ExitStack() as stack:
            for cdf in point.glob("sc_*.cdf"):
                assert (cdf / "v1.json").read_bytes()
                assert stack.enter_context((cdf / "v1.bin").open("rb")).read(4)

    assert growth(archive, hold_all_open) < BOUND


def test_big_open_files_leave_room_to_hold_a_small_one(archive, mount):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("small", np.arange(100.0))
        cdf.add("big", np.arange(100_000.0))
    point = mount("--cache-size", "64M")
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context((point / "a.cdf/big.npy").open("rb"))
        small = os.open(point / "a.cdf/small.bin", os.O_RDONLY)
        stack.callback(os.close, small)
        os.truncate(archive / "a.cdf", 0)
        assert os.read(small, 4096) == np.arange(100.0).tobytes()


def test_a_long_merge_takes_a_few_kib_for_each_file(archive):
    make_days(archive, days=4000, variables=3, attributes=3)

    def read_merge(point):
        assert (point / "@merged/sc/v1.bin").read_bytes() == build.field(10).tobytes() * 4000

    # Up to 24 MiB of headers and indexes are kept besides.
    assert growth(archive, read_merge) < 24 * MIB + 4000 * 4096


def test_merges_wide_headers_and_open_plots_share_one_bound(archive):
    for number in range(12):
        (archive / f"long{number}").mkdir()
        make_days(archive / f"long{number}", days=1000, variables=3, attributes=3)
    make_days(archive, days=80, variables=300, attributes=20)

    def use_everything(point):
        for number in range(12):
            assert (point / f"long{number}/@merged/sc/v1.bin").stat().st_size == 1000 * 120
        with ExitStack() as stack:
            for cdf in point.glob("sc_*.cdf"):
                for view in ("@plot", "@nan/@plot"):
                    assert stack.enter_context((cdf / view / "v1.png").open("rb")).read(4)

    assert growth(archive, use_everything) < BOUND


def test_open_plots_hold_no_memory_outside_the_cache(archive):
    """Each picture has 484,000 bytes."""
    build.series(archive / "a.cdf", build.tt2000("2019-03-01", 10), B=build.field(10))

    def hold_all_open(point):
        with ExitStack() as stack:
            names = (f"a.cdf/@..{year}/@plot/B.png" for year in range(2020, 2170))
            plots = [stack.enter_context((point / name).open("rb")) for name in names]
            # The first has long been evicted, and is drawn again.
            assert plots[0].read() == plots[-1].read()

    assert growth(archive, hold_all_open) < 40 * MIB


def test_the_widest_plots_are_drawn_one_at_a_time(archive):
    values = {f"B{number}": np.ones((2, 1 << 20), "f4") for number in range(8)}
    build.series(archive / "a.cdf", build.tt2000("2019-03-01", 2), **values)

    def draw_all(point):
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(Path.read_bytes, (point / "a.cdf/@plot").iterdir()))

    assert growth(archive, draw_all) < 160 * MIB
