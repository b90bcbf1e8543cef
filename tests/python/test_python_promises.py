"""Snapshots, exceptions, and being a guest in someone else's process."""

import fcntl
import multiprocessing
import os
import pickle
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cdffs
import distributed
import numpy as np
import psutil
import pytest
import xarray as xr

from support import FIXTURES, build, servers
from support.checks import assert_equal
from support.days import data, day, hours, write

MIB = 1 << 20


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, timeout=100, check=False, **options)
    return (done.stdout + done.stderr).decode().strip()


def unpickled_elsewhere(pickled):
    return python(
        "import pickle, sys; print(pickle.load(sys.stdin.buffer)[:].tolist())", input=pickled
    )


ARRIVALS = {
    "an earlier day": lambda archive: day(archive, 1, [1]),
    "a higher version": lambda archive: day(archive, 3, [9], "v02"),
    "a master": lambda archive: write(
        archive / "sc_00000000_v01.cdf", hours("2019", 1), B=data([0], FILLVAL=3)
    ),
    "a bad download": lambda archive: (archive / "sc_20190304_v01.cdf").write_text("<html>"),
}


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_files_that_arrive_disturb_neither_a_dataset_nor_its_pickle(archive, arrival):
    day(archive, 2, [2])
    day(archive, 3, [3])
    variable = cdffs.open(archive / "@merged/sc/@nan")["B"]
    ARRIVALS[arrival](archive)
    assert variable[:].tolist() == [2, 3]
    assert unpickled_elsewhere(pickle.dumps(variable)) == "[2.0, 3.0]"


@pytest.mark.parametrize("view", ["sc_20190303_v01.cdf", "@merged/sc"])
@pytest.mark.parametrize("change", ["replaced", "removed", "cut short"])
def test_a_changed_file_is_a_changed_error(archive, view, change):
    day(archive, 2, [2])
    last = day(archive, 3, [3])
    variable = cdffs.open(archive / view)["B"]
    pickled = pickle.dumps(variable)
    time.sleep(0.02)
    {
        "replaced": lambda: day(archive, 3, [9], "new").replace(last),
        "removed": last.unlink,
        "cut short": lambda: os.truncate(last, 500),
    }[change]()
    with pytest.raises(cdffs.ChangedError):
        variable[:]
    assert "cdffs.ChangedError" in unpickled_elsewhere(pickled)


def test_a_small_file_that_is_read_by_many_variables_stays_as_it_was_opened(archive):
    def make(path, first):
        with build.create(path) as cdf:
            for number in range(5):
                cdf.add(f"v{number}", np.arange(4.0) + first + number)
        return path

    path = make(archive / "a.cdf", 0)
    dataset = cdffs.open(path)
    variables = [dataset[f"v{number}"] for number in range(5)]
    path.write_bytes(make(archive / "b.cdf", 100).read_bytes())
    assert [variable[1] for variable in variables] == [1, 2, 3, 4, 5]
    assert cdffs.open(path)["v4"][1] == 105


def test_errors_name_the_file_and_the_cause(archive):
    (archive / "page.cdf").write_text("<html>503</html>")
    path = day(archive, 1, [1])
    for kind, words, action in [
        (cdffs.DamageError, r"page\.cdf.*web page", lambda: cdffs.open(archive / "page.cdf")),
        (FileNotFoundError, r"b\.cdf", lambda: cdffs.open(archive / "b.cdf")),
        (FileNotFoundError, "the views are", lambda: cdffs.open(path / "@nun")),
        (ValueError, "must end at", lambda: cdffs.open(path / "B.bin")),
        (ValueError, "a directory", lambda: cdffs.open(archive)),
        (ValueError, "no directory", lambda: cdffs.datasets(path)),
        (ValueError, "connections", lambda: cdffs.open(path, connections=0)),
        (TypeError, "cache_dir", lambda: cdffs.open(path, cachedir="x")),
        (KeyError, "C", lambda: cdffs.open(path)["C"]),
    ]:
        with pytest.raises(kind, match=words):
            action()


def test_a_merge_that_lacks_a_file_warns_once_and_refuses_its_values(archive):
    day(archive, 1, [1])
    (archive / "sc_20190302_v01.cdf").write_text("<html>")
    with pytest.warns(cdffs.DataWarning, match="20190302") as caught:
        merge = cdffs.open(archive / "@merged/sc")
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(cdffs.DamageError, match="@lenient"):
        merge["B"][:]


def test_verify_finds_a_flipped_bit(archive):
    stored = bytearray((FIXTURES / "md5.cdf").read_bytes())
    stored[stored.index(cdffs.open(FIXTURES / "md5.cdf")["B"][5].tobytes())] ^= 1
    (archive / "a.cdf").write_bytes(stored)
    cdffs.open(archive / "a.cdf").load()
    with pytest.raises(cdffs.DamageError, match="MD5"):
        cdffs.open(archive / "a.cdf", verify=True).load()


def test_an_interrupted_save_is_left_alone(archive):
    shutil.copytree(FIXTURES.parent / "journal-v2", archive, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in archive.iterdir()}
    with pytest.raises(cdffs.DamageError, match="cdffs check"):
        cdffs.open(archive / "interrupted.cdf")
    assert {path: path.read_bytes() for path in archive.iterdir()} == before


def test_a_closed_dataset_refuses_and_a_relative_path_survives_chdir(archive, monkeypatch):
    monkeypatch.chdir(archive)
    with cdffs.open(day(archive, 1, [1]).name) as dataset:
        variable = dataset["B"]
        monkeypatch.chdir("/")
        assert pickle.loads(pickle.dumps(dataset))["B"][0] == 1
    with pytest.raises(ValueError, match="closed"):
        variable[0]


def total_of(variable):
    return float(variable[:].sum(dtype="f8"))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_threads_and_a_pool_of_processes_read_at_once(archive, method):
    for number in range(1, 5):
        values = np.full((400, 1000), number, "f4")
        build.series(
            archive / f"sc_2019030{number}.cdf",
            build.tt2000(f"2019-03-0{number}", 400),
            "gzip",
            B=values,
        )
    variable, done = cdffs.open(archive / "@merged/sc")["B"], threading.Event()

    def read_on():
        totals = {total_of(variable)}
        while not done.is_set():
            totals.add(total_of(cdffs.open(archive / "@merged/sc")["B"]))
        return totals

    with ThreadPoolExecutor(8) as threads:
        readers = [threads.submit(read_on) for _ in range(8)]
        try:
            with multiprocessing.get_context(method).Pool(3) as pool:
                totals = pool.map_async(total_of, [variable] * 12).get(60)
        finally:
            done.set()
    assert set(totals).union(*(reader.result() for reader in readers)) == {4e6}


def test_a_forked_child_reads_what_its_parent_had_open(archive):
    day(archive, 2, [2])
    code = """import cdffs, os, sys
b = cdffs.open(sys.argv[1] + "/@merged/sc")["B"]
os.rename(sys.argv[1] + "/late", sys.argv[1] + "/sc_20190301_v01.cdf")
if os.fork() == 0:
    print(b[:], b.attrs)
else:
    os.wait()"""
    day(archive, 1, [1]).rename(archive / "late")
    assert python(code, archive) == "[2.] {'DEPEND_0': 'Epoch'}"


def test_ten_thousand_datasets_leak_neither_memory_nor_descriptors(archive):
    paths = [day(archive, number, [number]) for number in range(1, 5)] + [archive / "@merged/sc"]
    process = psutil.Process()

    def after(count):
        kept = [cdffs.open(path) for path in paths]
        for number in range(count):
            assert cdffs.open(paths[number % 5])["B"][0] == number % 5 % 4 + 1
        assert all(dataset["B"].attrs for dataset in kept)
        return process.num_fds(), process.memory_info().rss

    descriptors = process.num_fds()
    first, second = after(1000), after(10_000)
    assert (first[0], second[0]) == (descriptors, descriptors)
    assert second[1] - first[1] < 5 * MIB


def test_a_whole_read_needs_little_memory_beyond_its_result(archive):
    values = (np.arange(24 * MIB, dtype="i4") // 1000).reshape(-1, 1024)
    build.series(archive / "a.cdf", build.tt2000("2019", len(values)), "gzip:1", B=values)
    code = """import cdffs, sys
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
b = cdffs.open(sys.argv[1])["B"]
before = peak()
b[:]
print(peak() - before)"""
    assert int(python(code, archive / "a.cdf")) < values.nbytes + 16 * MIB


def test_a_loop_over_compressed_files_works_in_the_same_memory(archive):
    for number in range(20):
        with build.create(archive / f"{number}.cdf", compress="gzip:1") as cdf:
            cdf.add("B", np.full(MIB, number, "i4"))
    code = """import cdffs, psutil, sys
def after(numbers):
    assert all(cdffs.open(f"{sys.argv[1]}/{n}.cdf")["B"][-1] == n for n in numbers)
    return psutil.Process().memory_info().rss
print(-after(range(2)) + after(range(2, 20)))"""
    assert int(python(code, archive)) < 8 * MIB


def test_importing_starts_no_thread_and_maps_no_cache():
    code = """import numpy, psutil, sys
def state(): return psutil.Process().num_threads(), psutil.Process().memory_info().vms
before = state()
from cdffs import open
print(state()[0] - before[0], state()[1] - before[1] < 100 << 20, "xarray" in sys.modules)"""
    assert python(code) == "0 True False"


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be another user")
def test_another_user_reads_a_read_only_archive_and_is_refused_a_private_file(archive):
    day(archive, 1, [1]).chmod(0o444)
    day(archive, 2, [2]).chmod(0o600)
    code = """import cdffs, os, sys
cdffs.open
os.chroot(sys.argv[1])  # It has no /dev/fuse.
os.setuid(65534)
print(cdffs.open("/@merged/sc/@2019-03-01T00")["B"][:])
try:
    cdffs.open("/sc_20190302_v01.cdf")
except PermissionError as error:
    print(type(error).__name__)"""
    assert python(code, archive) == "[1.]\nPermissionError"


def test_a_web_server_s3_and_the_offline_cache_give_the_same(archive, site, tmp_path, monkeypatch):
    values = build.field(300_000)
    build.series(
        archive / "sc_20190301.cdf", build.tt2000("2019-03-01", len(values), 0.1), B=values
    )
    for offline in (False, True):
        assert_equal(
            cdffs.open(f"{site.url}/@merged/sc", cache_dir=tmp_path / "kept", offline=offline)["B"][
                :
            ],
            values,
        )
    with servers.minio(tmp_path) as s3:
        s3.upload(archive, "/public/data")
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
        lazy = xr.open_dataset("s3://public/data/@merged/sc", engine="cdffs", chunks={})
        assert_equal(lazy["B"].values, values)


def interrupted_within(seconds, path, is_waiting):
    code = "import cdffs, sys; cdffs.open; print(flush=True); cdffs.open(sys.argv[1])"
    command = ["env", "--default-signal", sys.executable, "-c", code, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            is_waiting()
            child.send_signal(signal.SIGINT)
            return b"KeyboardInterrupt" in child.communicate(timeout=seconds)[1]
        finally:
            child.kill()


def test_ctrl_c_ends_a_wait_for_a_server(archive, site):
    asked, over = threading.Event(), threading.Event()
    site.meddle = lambda *_: (asked.set(), over.wait(30), None)[-1]
    try:
        assert interrupted_within(5, f"{site.url}/a.cdf", lambda: asked.wait(30))
    finally:
        over.set()


def test_ctrl_c_ends_a_wait_for_a_save(archive):
    with day(archive, 1, [1]).open("r+b", buffering=0) as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        file.write(b"CFJ12345")
        assert interrupted_within(5, file.name, lambda: time.sleep(0.3))


def test_workers_compute_what_was_opened_or_raise(archive):
    for number in (2, 3, 4):
        day(archive, number, np.full((24, 100_000), number))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster):
        lazy = xr.open_dataset(archive / "@merged/sc", engine="cdffs", chunks={})
        means = lazy["B"].mean("B_dim1").resample(Epoch="1D").mean()
        day(archive, 1, np.full((24, 100_000), 1))
        assert means.values.tolist() == [2, 3, 4]
        day(archive, 3, np.full((24, 100_000), 9), "new").replace(archive / "sc_20190303_v01.cdf")
        with pytest.raises(cdffs.ChangedError):
            means.compute()
