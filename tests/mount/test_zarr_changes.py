"""A Zarr store whose files arrive, leave or are replaced gives the right values or an error."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from support import build, mounts
from support.checks import assert_equal, facts, fails_with
from support.cluster import as_each_sees, workers_at

STORE = "@merged/sc/@data.zarr"
# A chunk holds two records of this many floats, and a day has three.
WIDTH = 600_000
ERRORS = (errno.ESTALE, errno.EIO)


def path_of(archive, day):
    return archive / f"sc_201903{day:02}_v01.cdf"


def put(archive, day, value=None, name="B"):
    """Makes a day appear at once, in place of any that was there."""
    values = np.full((3, WIDTH), value or day, "f4")
    times = build.tt2000(f"2019-03-{day:02}", 3)
    made = build.series(archive.parent / "new.cdf", times, "gzip:1", **{name: values})
    os.utime(made, (0, value or day))
    made.rename(path_of(archive, day))


@pytest.fixture
def days(archive):
    """Days 2 to 4, and the value that each record holds."""
    for day in (2, 3, 4):
        put(archive, day)
    return np.repeat([2, 3, 4], 3).astype("f4")


def first_column(data):
    return data.B[:, 0].values


def outcome(compute):
    try:
        return compute().tolist()
    except OSError as error:
        return errno.errorcode[error.errno]


def first_value_in_another_process(chunk):
    code = "import struct, sys; print(*struct.unpack('<f', open(sys.argv[1], 'rb').read(4)))"
    done = subprocess.run([sys.executable, "-c", code, chunk], capture_output=True, timeout=30)
    return (done.stdout or done.stderr).decode().strip()


def metadata_in_another_process(store):
    return json.loads(subprocess.check_output(["cat", store / ".zmetadata"], timeout=30))[
        "metadata"
    ]


@pytest.mark.parametrize("change", ["earlier file", "first file goes", "another fill"])
def test_once_records_have_moved_only_a_new_process_gets_the_new_layout(
    archive, mount, days, change
):
    point = mount()
    data = xr.open_dataset(store := point / STORE, cache=False)
    if change == "earlier file":
        put(archive, 1)
    elif change == "first file goes":
        path_of(archive, 2).unlink()
    else:
        build.series(path_of(archive, 5), build.tt2000("2019-03-05", 1), B=np.ones((1, WIDTH)))
    assert "Stale" in first_value_in_another_process(store / "B/0.0")
    with fails_with(errno.ESTALE):
        xr.open_dataset(store)
    pinned = facts(store.parent / "@file.json")["pinned"]
    assert pinned in mounts.cdffs("status", point).stdout
    wanted = {"earlier file": 1, "first file goes": 3, "another fill": 2}[change]
    assert xr.open_dataset(store.parent / pinned).B[0, 0] == wanted
    assert metadata_in_another_process(store)["B/.zarray"]["shape"][0] != 9
    with ThreadPoolExecutor() as threads:
        older = threads.submit(outcome, lambda: first_column(data)).result()
    assert older in (days.tolist(), "ESTALE" if change == "first file goes" else None)


def test_edits_new_versions_and_files_at_the_end_move_nothing(archive, mount, days):
    xr.open_dataset(store := mount() / STORE)
    put(archive, 2, 20)
    path_of(archive, 3).rename(archive / "sc_20190303_v02.cdf")
    put(archive, 5)
    assert first_value_in_another_process(store / "B/0.0") == "20.0"
    assert first_column(xr.open_dataset(store)).tolist() == [20] * 3 + [*days[3:]] + [5] * 3


def test_a_mount_that_has_not_described_a_merge_serves_none_of_its_chunks(mount, days):
    store = mount() / STORE
    assert "Stale" in first_value_in_another_process(store / "B/0.0")
    os.listdir(store)
    assert first_value_in_another_process(store / "B/0.0") == "2.0"


def test_a_pin_is_the_same_in_every_build_and_follows_a_change_within_a_second(archive, copy):
    def pin(mtime):
        os.utime(copy("plain.cdf", "sc_20190301_v01.cdf"), ns=(0, mtime))
        said = mounts.cdffs("info", "--json", archive / "@merged/sc").stdout
        return json.loads(said)["pinned"]

    assert pin(10**18) == "@data.a16882607c1becd7.zarr"
    assert pin(10**18 + 1) != pin(10**18)


def test_without_consolidated_metadata_each_array_keeps_its_layout(archive, mount, days):
    store = mount() / STORE
    data = xr.open_dataset(store, consolidated=False)
    put(archive, 5)
    assert facts(store / "Epoch/.zarray")["shape"] == [12]
    assert_equal(first_column(data), days)


@pytest.mark.parametrize("gone", [[4], [2, 3, 4]], ids=["one file", "all files"])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_chunk_whose_files_have_gone_is_never_fill(archive, mount, days, gone, pinned):
    store = mount() / STORE
    if pinned:
        store = store.with_name(facts(store / ".zattrs")["cdffs_pinned"])
    data = xr.open_dataset(store)
    for day in gone:
        path_of(archive, day).unlink()
    # The mount may still hold a file open, and then has the old values.
    assert outcome(lambda: first_column(data)) in (days.tolist(), "ESTALE")


def test_a_file_that_has_gone_and_is_no_longer_open_is_an_error(archive, mount):
    count = 1200
    for number in range(count):
        start = np.datetime64("2019-01-01") + number
        name = f"sc_{str(start).replace('-', '')}_v01.cdf"
        build.series(archive / name, build.tt2000(str(start), 1), B=[1.0])
    data = xr.open_dataset(mount() / STORE)
    for path in archive.iterdir():
        path.unlink()
    assert outcome(lambda: data.B.values) == "ESTALE"


@pytest.mark.parametrize("depth", ["sub/a.cdf", "sub"])
def test_a_store_whose_cdf_or_directory_has_gone_is_an_error(archive, copy, mount, depth):
    copy("plain.cdf", "sub/a.cdf")
    point = mount()
    data = xr.open_dataset(point / "sub/a.cdf/@nan/@data.zarr")
    (archive / depth).rename(archive.parent / "away")
    with fails_with(*ERRORS):
        data.B.load()
    # This time the kernel has to look the whole path up.
    with fails_with(*ERRORS):
        os.listdir(point / depth)
    others = subprocess.run(["ls", point / depth], capture_output=True, text=True, check=False)
    assert "No such file" in others.stderr


def test_the_reader_of_a_store_that_has_gone_can_make_its_cdf_anew(archive, copy, mount):
    source, point = copy("plain.cdf", "a.cdf"), mount()
    data = xr.open_dataset(point / "a.cdf/@data.zarr")
    source.unlink()
    with fails_with(*ERRORS):
        data.B.load()
    (point / "a.cdf").mkdir()
    assert source.exists()


def test_a_pinned_store_in_use_is_never_enoent_for_a_new_process(archive, copy, mount):
    source = copy("plain.cdf")
    directory = mount() / "plain.cdf"
    store = directory / facts(directory / "@data.zarr/.zattrs")["cdffs_pinned"]
    xr.open_dataset(store)
    source.unlink()
    time.sleep(1.1)  # Until then, the kernel remembers the directories on the way.
    worker = subprocess.run(["cat", store / "B/0.0"], capture_output=True, text=True, check=False)
    assert "Stale file handle" in worker.stderr


def test_a_chunk_or_array_that_has_gone_from_the_new_layout_is_an_error(archive, mount, days):
    store = mount() / STORE
    assert metadata_in_another_process(store)["B/.zarray"]["shape"][0] == 9
    path_of(archive, 4).unlink()
    assert facts(store / ".zmetadata")["metadata"]["B/.zarray"]["shape"][0] == 6
    with fails_with(*ERRORS):
        (store / "B/4.0").stat()
    for never_there in ("B/5.0", "B/zarr.json", "zarr.json", "C"):
        with fails_with(errno.ENOENT):
            (store / never_there).stat()
    for day in (2, 3):
        put(archive, day, name="C")
    assert "B/.zarray" not in facts(store / ".zmetadata")["metadata"]
    with fails_with(*ERRORS):
        (store / "B/0.0").stat()


def test_the_pin_is_alike_for_a_copy_and_fails_for_other_files(archive, mount, days, tmp_path):
    def pin(point):
        return facts(point / STORE / ".zattrs")["cdffs_pinned"]

    point = mount()
    name = pin(point)
    elsewhere = mount(source=shutil.copytree(archive, tmp_path / "copy"))
    assert pin(elsewhere) == name
    assert_equal(first_column(xr.open_dataset((elsewhere / STORE).with_name(name))), days)
    put(archive, 3, value=7)
    assert pin(point) != name
    with fails_with(*ERRORS):
        ((point / STORE).with_name(name) / "B/0.0").read_bytes()


def test_dask_workers_on_a_pinned_store_get_the_right_answer_or_an_error(
    archive, mount, monkeypatch, days
):
    ours, *theirs = (mount() for _ in range(3))
    monkeypatch.chdir(ours.parent)
    view = f"{as_each_sees(ours)}/@merged/sc"
    with workers_at(theirs) as (client, workers):

        def pinned():
            name = facts(ours / "@merged/sc/@file.json")["pinned"]
            return xr.open_dataset(f"{view}/{name}", chunks={}).B[:, 0].data

        def answer(column, *chosen):
            future = client.compute(column, workers=list(chosen))
            result = outcome(future.result)
            # Or the next run would be given this one's results.
            future.release()
            mounts.wait_until(lambda: not client.cluster.scheduler.tasks)
            return result

        column = pinned()
        assert answer(column, workers[0]) == days.tolist()
        put(archive, 1)
        # The first has the layout already. The second has never seen it.
        assert [answer(column, worker) for worker in workers] == [days.tolist(), "ESTALE"]

        held = {day: day for day in (1, 2, 3, 4)}
        for changes in ({2: 20, 6: 6}, {5: 5, 1: 10}):
            column, wanted = pinned(), np.repeat([held[day] for day in sorted(held)], 3).tolist()
            assert [answer(column, worker) for worker in workers] == [wanted, wanted]
            with ThreadPoolExecutor(1) as writer:
                for change in changes.items():
                    write = writer.submit(put, archive, *change)
                    assert answer(column, *workers) in (wanted, "ESTALE", "EIO")
                    write.result()
            assert answer(column, *workers) in (wanted, "ESTALE", "EIO")
            held |= changes
