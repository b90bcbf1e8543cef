"""What a read costs in requests and system calls, which do not depend on timing."""

import mmap
import os
import re
import time
from collections import Counter

import numpy as np
import pytest

from support import build, mounts
from support.checks import assert_equal
from support.mirror import mirrored

SMALL, BIG = build.field(100), build.field(100_000)
REQUESTS = {1: "lookup", 3: "getattr", 14: "open", 15: "read", 25: "flush", 39: "ioctl"}


def series(path, values, compress="none", count=1):
    variables = {f"B{number}": values for number in range(count)}
    build.series(path, build.tt2000("2019-03-01", len(values)), compress, **variables)
    time.sleep(0.03)  # A file that is read within a clock tick of its writing is read again.
    return path


def counter(point, name):
    return mounts.status(point)["counters"][name]


@pytest.fixture
def traced(archive, tmp_path):
    """Runs `work` on a new mount. Returns the FUSE requests, and the calls made on a.cdf."""

    def trace(work, *options):
        log = tmp_path / "trace"
        strace = ["strace", "-ff", "-y", "-x", "-s", "8", "-o", log]
        with mounts.mounted(archive, *options, wrapper=strace) as point:
            work(point)
        text = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
        for path in tmp_path.glob("trace.*"):
            path.unlink()
        heads = re.findall(r'^read\(\d+</dev/fuse>, "(?:\\x..){4}\\x(..)', text, re.MULTILINE)
        requests = Counter(REQUESTS.get(int(code, 16)) for code in heads)
        return requests, Counter(re.findall(r"^(\w+)\(.*/a\.cdf[>\"]", text, re.MULTILINE))

    return trace


@pytest.mark.needs("strace")
@pytest.mark.parametrize("options", [(), ("--read-only",)], ids=["writable", "read-only"])
def test_twenty_small_variables_cost_one_open_few_reads_and_three_requests_each(
    archive, traced, options
):
    series(archive / "a.cdf", SMALL, count=20)

    def read_all(point):
        for number in range(20):
            for _ in range(2):
                assert_equal(np.fromfile(point / f"a.cdf/B{number}.bin", "<f4"), SMALL.ravel())

    idle, _ = traced(lambda _: None, *options)
    requests, calls = traced(read_all, *options)
    del requests[None]
    requests.subtract(idle)
    assert (requests["open"], requests["flush"]) == (40, 0)
    # The rest are the directory's, and the status that `unmount` reads.
    assert [requests[name] // 20 for name in ("read", "lookup", "getattr")] == [0, 1, 0]
    assert calls["openat"] == 1
    assert calls["pread64"] <= 5 + 40 * 3


def through_a_map(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        return mapped[:]


def in_small_reads(path):
    with path.open("rb", buffering=0) as file:
        return b"".join(iter(lambda: file.read(4096), b""))


@pytest.mark.parametrize("read", [through_a_map, in_small_reads])
def test_a_piecemeal_reader_who_comes_back_is_served_by_the_kernel(archive, mount, read):
    source = series(archive / "a.cdf", BIG)
    point = mount()
    path = point / "a.cdf/B0.bin"
    assert read(path) == read(path) == BIG.tobytes()
    before = counter(point, "reads")
    assert read(path) == BIG.tobytes()
    # The kernel may ask whether there is more at the end.
    assert counter(point, "reads") - before <= 1

    (BIG + 1).tofile(path)
    assert read(path) == (BIG + 1).tobytes()
    series(source, BIG + 2)
    assert read(path) == (BIG + 2).tobytes()


@pytest.mark.parametrize("options", [(), ("--read-only",)], ids=["writable", "read-only"])
def test_a_small_file_reads_whole_whatever_happens(archive, mount, options):
    source = series(archive / "a.cdf", SMALL)
    with (mount(*options) / "a.cdf/B0.bin").open("rb", buffering=0) as file:
        os.truncate(source, 100)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 2000, 0) == SMALL.tobytes()


@pytest.mark.parametrize("cache", ["64M", "2M"])
def test_a_small_file_that_grows_is_handed_its_new_bytes(archive, mount, cache):
    """No close reports its failures, so none of its reads may fail while the cache can hold it."""
    source = series(archive / "a.cdf", SMALL)
    path = mount("--cache-size", cache) / "a.cdf/B0.bin"
    with path.open("rb", buffering=0) as reader:
        with path.open("ab") as file:
            file.write(BIG.tobytes())
        if cache == "64M":
            os.truncate(source, 100)
        assert reader.read() == np.concatenate([SMALL, BIG]).tobytes()


def test_a_cached_name_has_its_new_size_after_a_save_by_any_path(archive, mount):
    series(archive / "a.cdf", SMALL)
    (archive / "link.cdf").symlink_to("a.cdf")
    point = mount()
    paths = [point / name for name in ("a.cdf/B0.bin", "a.cdf/B0.npy", "link.cdf/B0.bin")]
    before = [len(path.read_bytes()) for path in paths]
    with paths[0].open("ab") as file:
        file.write(SMALL[0].tobytes())
    assert [path.stat().st_size for path in paths] == [size + 12 for size in before]
    assert_equal(np.load(paths[1]), np.concatenate([SMALL, SMALL[:1]]))


@pytest.mark.parametrize("order", [sorted, list], ids=["sorted", "as-listed"])
def test_a_walk_through_a_directory_has_its_next_files_prepared(archive, mount, order):
    for number in (7, 2, 9, 4, 0, 5, 1, 8, 3, 6):
        series(archive / f"{number}.cdf", SMALL + number, "gzip")
    point = mount("--threads", "2")
    names = order(os.listdir(point))
    for name in names[:2]:
        np.load(point / name / "B0.npy")
    mounts.wait_until(lambda: counter(point, "blocks_inflated") == 2 + 4)
    assert counter(point, "cdfs_opened") == 2 + 4
    for name in names:
        assert_equal(np.load(point / name / "B0.npy"), SMALL + int(name[0]))
    assert counter(point, "blocks_inflated") == 10


def test_distant_storage_is_asked_a_few_times_for_each_file(archive):
    for day in range(1, 21):
        times = build.tt2000(f"2019-03-{day:02}", 8640, 10)
        build.series(archive / f"sc_201903{day:02}_v01.cdf", times, "gzip", B=build.field(8640))
    with mirrored(archive) as mirror, mounts.mounted(mirror.point) as point:
        assert np.load(point / "@merged/sc/B.npy").shape == (20 * 8640, 3)
        requests = mirror.requests()
    assert requests["open"] <= 20
    assert requests["read"] <= 20
    assert requests.total() <= 20 * 5 + 10
