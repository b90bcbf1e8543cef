"""How an archive's directories appear, and reading at a larger scale than the fixtures'."""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import numpy as np
import pytest
from spacepy import pycdf

from support import FIXTURES, build, mounts, nasa
from support.checks import assert_equal, facts, load, sh
from support.records import Image

B = build.field(100)
PLAIN = ["@file.json", "B.bin", "B.json", "B.npy"]
PLAIN += ["Epoch.bin", "Epoch.datetime64", "Epoch.json", "Epoch.npy"]


def counter(point, name):
    return mounts.status(point)["counters"][name]


def test_cdfs_in_any_letter_case_are_directories_and_other_files_are_hidden(archive, copy, mount):
    cdfs = ["a.cdf", "B.CDF", "deep/er/c.Cdf"]
    for name in cdfs:
        copy("plain.cdf", name)
    copy("gzipped.cdf.gz", "d.CDF.Gz")
    for name in ("notes.txt", "a.cdf.bak", "e.gz", "cdf"):
        copy("plain.cdf", name)
    (archive / "empty").mkdir()
    point = mount()
    assert sorted(os.listdir(point)) == ["B.CDF", "a.cdf", "d.CDF.Gz", "deep", "empty"]
    assert not (point / "notes.txt").exists()
    for name in [*cdfs, "d.CDF.Gz"]:
        assert sorted(os.listdir(point / name)) == PLAIN


def test_a_real_directory_named_like_a_cdf_is_a_directory(copy, mount):
    copy("plain.cdf", "folder.cdf/a.cdf")
    assert_equal(load(mount() / "folder.cdf/a.cdf", "B"), B)


def test_a_source_name_that_begins_with_an_at_sign_is_escaped(copy, mount):
    copy("plain.cdf", "@eaDir/@a.cdf")
    point = mount()
    assert os.listdir(point) == ["%40eaDir"]
    assert_equal(load(point / "%40eaDir/%40a.cdf", "B"), B)
    assert not (point / "@eaDir").exists()


def test_mounting_one_cdf_shows_its_variables(mount):
    point = mount("--read-only", source=FIXTURES / "plain.cdf")
    assert sorted(os.listdir(point)) == PLAIN
    assert_equal(load(point, "B"), B)


def test_listing_a_directory_opens_no_cdf(archive, mount):
    names = [f"file_{number:04}.cdf" for number in range(2000)]
    for name in names:
        (archive / name).write_bytes(b"never looked at")
    point = mount()
    assert sorted(os.listdir(point)) == names
    sh("ls -l", point)
    assert counter(point, "cdfs_opened") == 0


def test_a_name_that_an_earlier_variable_took_gets_its_place(archive, mount):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("twin", B)
        cdf.add("twin_", -B)
    with Image(archive / "a.cdf") as image:
        image.data = image.data.replace(b"twin_", b"twin ")
    directory = mount() / "a.cdf"
    variables = facts(directory / "@file.json")["variables"]
    assert [entry["stem"] for entry in variables.values()] == ["twin", "twin@1"]
    assert_equal(load(directory, "twin@1"), -B)


@pytest.mark.parametrize("script", ["cp -r plain.cdf {}", "tar -cS plain.cdf | tar -xC {}"])
def test_copying_tools_get_every_byte(copy, mount, io_mode, tmp_path, script):
    copy("plain.cdf")
    sh(script.format(tmp_path), mount(*io_mode))
    assert sorted(os.listdir(tmp_path / "plain.cdf")) == PLAIN
    assert_equal(load(tmp_path / "plain.cdf", "B"), B)


def test_a_named_leap_second_table_replaces_the_built_in_one(copy, mount, tmp_path):
    nasas = (resources.files("cdflib") / "CDFLeapSeconds.txt").read_text().rstrip()
    (tmp_path / "table.txt").write_text(f"{nasas}\n  2018   1    1   38.0     0.0   0.0\n")
    times = nasa.read(copy("plain.cdf"))["Epoch"].times
    point = mount(env={"CDF_LEAPSECONDSTABLE": str(tmp_path / "table.txt")})
    assert_equal(np.load(point / "plain.cdf/Epoch.npy"), times - np.timedelta64(1, "s"))


@pytest.mark.parametrize(("name", "warns"), [("in-the-future", True), ("minus-one", False)])
def test_only_a_newer_leap_second_than_ours_gives_a_warning(subject, name, warns):
    cdf = subject(f"leap-second-{name}.cdf")
    np.load(cdf / "Epoch.npy")
    causes = [warning["cause"] for warning in mounts.status(cdf.point)["warnings"]]
    assert any("leap second" in cause for cause in causes) == warns


def test_a_read_only_mount_is_one_to_the_kernel_too(subject):
    assert os.statvfs(subject("plain.cdf", "--read-only").point).f_flag & os.ST_RDONLY


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """An archive with 24 MiB of values, byte swapped and transposed, as gzip and as plain."""
    directory = tmp_path_factory.mktemp("large")
    values = (np.arange(6 << 20, dtype="<i4") // 3).reshape(-1, 8, 16)
    with build.create(directory / "a.cdf", encoding="network", column=True) as cdf:
        cdf.add("gzip", values, compress="gzip:1", blocking=512)
        cdf.add("plain", values)
    return directory, values


@pytest.mark.parametrize("stem", ["gzip", "plain"])
def test_eight_readers_stream_a_variable_larger_than_the_cache(large, mount, io_mode, stem):
    directory, values = large
    point = mount("--cache-size", "4M", *io_mode, source=directory)

    def read_from(record):
        got = np.fromfile(point / f"a.cdf/{stem}.bin", "<i4", offset=record * values[0].nbytes)
        return got.tobytes() == values[record:].tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(read_from, range(0, 8 * 3001, 3001)))


def test_ten_records_cost_one_block(large, mount):
    directory, values = large
    point = mount(source=directory)
    with (point / "a.cdf/gzip.bin").open("rb", buffering=0) as file:
        piece = os.pread(file.fileno(), values[:10].nbytes, values[:20_000].nbytes)
    assert piece == values[20_000:20_010].tobytes()
    assert counter(point, "blocks_inflated") == 1


def test_a_block_is_inflated_once_however_many_readers_wait(large, mount):
    directory, values = large
    point = mount(source=directory)
    with ThreadPoolExecutor(8) as pool:
        sizes = pool.map(lambda _: len((point / "a.cdf/gzip.bin").read_bytes()), range(8))
        assert set(sizes) == {values.nbytes}
    assert counter(point, "blocks_inflated") == len(values) // 512


def test_a_file_past_4_gib_reads_and_saves(copy, mount, io_mode):
    source, count = copy("plain.cdf"), 400_000_000
    epoch = nasa.read(source)["Epoch"].values
    with Image(source) as image:  # B's block comes last. Stretch it, and move Epoch's behind it.
        index, epoch_index = (image.named(name).follow("vxr") for name in ("B", "Epoch"))
        block, epoch_block = index.follow(("offset", 0)), epoch_index.follow(("offset", 0))
        image.named("B")["max_rec"] = index["last", 0] = count - 1
        block["size"] = 12 + 12 * count
        epoch_index["offset", 0] = end = block.end
        image.gdr["eof"] = end + epoch_block["size"]
        tail = B.tobytes() + image.data[epoch_block.at : epoch_block.end]
    with source.open("r+b") as file:
        file.seek(end - B.nbytes)
        file.write(tail)

    directory = mount(*io_mode) / "plain.cdf"
    assert_equal(load(directory, "Epoch"), epoch)
    assert_equal(np.fromfile(directory / "B.bin", "<f4", offset=12 * (count - 100)), B.ravel())
    assert_equal(np.load(directory / "B.npy", mmap_mode="r")[-100:], B)
    with (directory / "B.bin").open("r+b") as file:
        file.seek(-12, os.SEEK_END)
        file.write(B[0].tobytes())
    with pycdf.CDF(str(source)) as cdf:
        assert_equal(cdf["B"][count - 2 :], B[[98, 0]])
