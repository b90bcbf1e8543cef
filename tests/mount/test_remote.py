"""A web archive is the same tree as a local one, and costs only what is read."""

import errno
import json
import os
import pty
import shutil
import subprocess
import threading
import time

import numpy as np
import pytest

from support import DEMO, FIXTURES, build, nasa
from support.checks import assert_equal
from support.mounts import CDFFS, cdffs, mounted, status
from support.remote import MIB, age, big, descriptor, years

DAY = "mag/demo_l2_mag_20190301_v01.cdf"


def test_the_tree_is_read_only_and_listing_it_fetches_no_file(site, archive, mount):
    years(archive)
    point = mount(source=site.url)
    subprocess.run(["ls", "-l", point, point / "2020"], check=True, capture_output=True)
    assert sorted(os.listdir(point / "2020")) == ["sc_20200301_v01.cdf", "sc_20200302_v01.cdf"]
    assert not (point / "2018").exists()
    assert site.paths == ["/", "/2020/"]
    assert os.statvfs(point).f_flag & os.ST_RDONLY
    with pytest.raises(OSError, match="Read-only"):
        (point / "2020/sc_20200301_v01.cdf/B.bin").open("r+b")


def test_a_merge_costs_one_request_for_each_file_and_status_counts_them(site, archive, mount):
    values = years(archive)
    point = mount(source=site.url)
    assert_equal(np.load(point / "@merged/sc/B.npy"), values)
    assert len(site.paths) == len(set(site.paths)) == 1 + 3 + 6
    expected = {"requests": 10, "bytes": site.sent, "retries": 0, "failures": []}
    assert status(point)["network"] == expected
    assert "10 requests" in cdffs("status", point).stdout


def test_ten_records_cost_a_few_blocks(site, archive, mount):
    values = big(archive / "a.cdf", 16)
    flat = mount(source=site.url) / "a.cdf/B.bin"
    assert_equal(np.fromfile(flat, "<i4", 10 * 1024, offset=2000 * 4096), values[2000:2010].ravel())
    assert site.sent < 3.1 * MIB


def test_a_compressed_variable_s_nested_index_is_fetched_side_by_side(site, archive, mount):
    values = np.random.default_rng(0).integers(0, 256, (6000, 1024), dtype="<i4")
    build.series(archive / "a.cdf", build.tt2000("2019-03-01", 6000), "gzip:1", B=values)
    point, arrivals = mount(source=site.url), []
    assert (point / "a.cdf/B.bin").stat().st_size == values.nbytes
    together = threading.Barrier(4, timeout=5)

    def gather(request, reply):
        arrivals.append(request)
        if 1 <= arrivals.index(request) <= 4:
            together.wait()

    site.meddle = gather
    assert_equal(np.load(point / "a.cdf/B.npy"), values)
    assert (len(arrivals) > 5, together.broken) == (True, False)


@pytest.mark.parametrize("connections", [1, 3])
def test_requests_go_side_by_side_on_so_many_connections(site, archive, mount, connections):
    values, in_flight, counts = big(archive / "a.cdf", 12), [], []

    def linger(request, reply):
        in_flight.append(request)
        counts.append(len(in_flight))
        time.sleep(0.03)
        in_flight.remove(request)

    site.meddle = linger
    point = mount("-o", f"connections={connections}", source=site.url)
    assert_equal(np.load(point / "a.cdf/B.npy"), values)
    assert max(counts) == len({request.port for request in site.requests}) == connections
    assert site.sent < 1.01 * (archive / "a.cdf").stat().st_size
    for request in site.requests:
        assert request.headers["User-Agent"].startswith("cdffs/")
        assert request.headers["Accept-Encoding"] == "identity"


@pytest.mark.parametrize("lack", [{"has_ranges": False}, {"validators": ()}], ids=str)
def test_a_server_that_cannot_send_parts_costs_one_download(site, archive, mount, lack):
    values = big(archive / "a.cdf", 8)
    vars(site).update(lack)
    point = mount("--disk-cache-size", "0", "--cache-size", "2M", source=site.url)
    for _ in range(2):
        assert_equal(np.load(point / "a.cdf/B.npy"), values)
    assert site.sent < 9.1 * MIB


@pytest.mark.parametrize(
    ("server", "is_old"),
    [
        ({}, True),
        ({"obeys_conditions": False}, True),
        ({"validators": ("last-modified",)}, True),
        ({"validators": ("last-modified",)}, False),
    ],
    ids=["etag", "no-conditions", "date", "date-of-this-second"],
)
def test_a_changed_file_is_stale_and_then_new(site, archive, mount, tmp_path, server, is_old):
    new, old = big(tmp_path / "next.cdf", 8, start=7), big(archive / "a.cdf", 8)
    vars(site).update(server)
    point = mount(source=site.url)
    if is_old:
        age(archive)
    else:
        time.sleep(1.01 - time.time() % 1)
        (archive / "a.cdf").touch()
    with descriptor(point / "a.cdf/B.bin") as reader:
        assert os.read(reader, 4096) == old[0].tobytes()
        shutil.copyfile(tmp_path / "next.cdf", archive / "a.cdf")
        with pytest.raises(OSError, match=os.strerror(errno.ESTALE)):
            os.pread(reader, 4096, 5 * MIB)
    assert_equal(np.load(point / "a.cdf/B.npy"), new)


def test_refresh_shows_changes_and_costs_no_download_without_them(site, archive, mount):
    old = big(archive / "a.cdf", 2)
    trusting, asking = mount(source=site.url), mount("--refresh", "0s", source=site.url)
    assert_equal(np.load(trusting / "a.cdf/B.npy"), old)
    site.sent = 0
    assert_equal(np.load(asking / "a.cdf/B.npy"), old)
    assert site.sent < 2000
    new = big(archive / "a.cdf", 2, start=5)
    shutil.copy(FIXTURES / "plain.cdf", archive / "b.cdf")
    assert_equal(np.load(trusting / "a.cdf/B.npy"), old)
    assert_equal(np.load(asking / "a.cdf/B.npy"), new)
    assert (os.listdir(trusting), sorted(os.listdir(asking))) == (["a.cdf"], ["a.cdf", "b.cdf"])


def test_one_cdf_is_a_source_and_needs_no_index(site, archive, mount):
    for path in FIXTURES.glob("multi-file.*"):
        shutil.copy(path, archive)
    there, here = (
        mount(source=f"{site.url}multi-file.cdf"),
        mount(source=archive / "multi-file.cdf"),
    )
    assert (there / "B.npy").read_bytes() == (here / "B.npy").read_bytes()
    assert "/" not in site.paths


@pytest.mark.no_fuse
@pytest.mark.parametrize(
    "path", ["mag", DAY, f"{DAY}/B.npy", "mag/@merged/demo_l2_mag/@2019-03-02/@nan/B.npy"]
)
def test_export_takes_a_url_and_a_path_into_its_tree(site, archive, tmp_path, path):
    shutil.copytree(DEMO, archive, dirs_exist_ok=True)
    exports = []
    for source, target in (
        (site.url + path, tmp_path / "far"),
        (archive / path, tmp_path / "near"),
    ):
        result = cdffs("export", source, target)
        assert (result.returncode, result.stderr) == (0, "")
        exports.append({it.relative_to(target): it.read_bytes() for it in target.rglob("*.npy")})
    assert exports[0] == exports[1] != {}
    assert "/" not in site.paths


@pytest.mark.no_fuse
def test_info_and_convert_take_urls(site, archive, tmp_path):
    values = years(archive)
    assert "Epoch" in cdffs("info", f"{site.url}2019/sc_20190301_v01.cdf").stdout
    result = cdffs("convert", f"{site.url}@merged/sc", tmp_path / "all.cdf")
    assert result.returncode == 0, result.stderr
    assert_equal(nasa.read(tmp_path / "all.cdf").variables["B"].values, values)


def test_masters_can_lie_on_a_server(site, archive, mount, tmp_path):
    (local := tmp_path / "local").mkdir()
    years(local, 1)
    for dataset in ("sc", "other"):
        with build.create(archive / f"{dataset}_00000000_v01.cdf") as cdf:
            cdf.add("B", np.zeros(0, "i4"), attributes={"UNITS": "furlongs"})
    point = mount("--masters", site.url, source=local)
    assert "furlongs" in (point / "@merged/sc/B.json").read_text()
    assert site.paths == ["/", "/sc_00000000_v01.cdf"]


@pytest.mark.no_fuse
def test_check_takes_urls(site, archive):
    shutil.copytree(DEMO, archive, dirs_exist_ok=True)
    (archive / "cut.cdf").write_bytes((DEMO / DAY).read_bytes()[:5000])
    (archive / "empty.cdf").touch()
    result = cdffs("check", site.url, "--json")
    verdicts = {file["path"]: file["status"] for file in json.loads(result.stdout)["files"]}
    damaged = [path for path, verdict in verdicts.items() if verdict != "ok"]
    assert (result.returncode, len(verdicts)) == (1, 5)
    assert damaged == [f"{site.url}cut.cdf", f"{site.url}empty.cdf"]
    assert cdffs("check", site.url + DAY).returncode == 0
    assert cdffs("check", f"{site.url}absent.cdf").returncode == 2


@pytest.mark.no_fuse
def test_a_terminal_sees_a_slow_transfer_move(site, archive, tmp_path):
    big(archive / "a.cdf", 3)
    has_shown, shown = threading.Event(), b""
    site.meddle = lambda request, reply: len(site.requests) > 1 and has_shown.wait(10) and None
    ours, theirs = pty.openpty()
    command = [CDFFS, "export", f"{site.url}a.cdf/B.npy", tmp_path / "out"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as export:
        os.close(theirs)
        while b"1.00 MiB fetched" not in shown:
            shown += os.read(ours, 4096)
        has_shown.set()
    os.close(ours)
    assert export.returncode == 0


@pytest.mark.no_fuse
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--refresh", "soon"], "expected a time"),
        (["--connections", "0"], "expected 1 to 64"),
        (["-o", "disk_cache_size=much"], "expected a size"),
        (["-o", "cache_dir=/dev/null"], "cannot keep a cache in /dev/null"),
        (["--offline"], "not in the cache"),
    ],
)
def test_a_bad_setting_is_named(site, tmp_path, arguments, message):
    result = cdffs("mount", site.url, tmp_path / "point", *arguments)
    assert result.returncode != 0
    assert message in result.stderr
    assert site.requests == []


def test_a_mount_does_not_hide_its_own_cache(site, tmp_path):
    with pytest.raises(AssertionError, match="would hide its own cache"):
        mounted(
            site.url, "--cache-dir", str(tmp_path / "p/cache"), point=tmp_path / "p"
        ).__enter__()


def test_a_loop_over_files_fetches_none_beyond_its_end(site, archive, mount):
    for day in range(1, 8):
        times = build.tt2000(f"2019-03-0{day}", 10)
        build.series(archive / f"sc_2019030{day}_v01.cdf", times, B=build.field(10))
    point = mount(source=site.url)
    wanted = sorted(os.listdir(archive))[:3]
    for name in wanted:
        assert_equal(np.fromfile(point / name / "B.bin", "<f4"), build.field(10).ravel())
    time.sleep(0.5)  # A guess would be under way by now.
    assert set(site.paths) - {"/"} == {f"/{name}" for name in wanted}
