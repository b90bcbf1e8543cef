"""Damage explains itself, is never served as values, and harms nothing else."""

import errno
import gzip
import mmap
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from support import FIXTURES, build, mounts, nasa
from support.checks import Subject, assert_equal, fails_with, load
from support.records import Image

B = build.field(100)
PLAIN = (FIXTURES / "plain.cdf").read_bytes()
INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.cdf", b"", "empty"),
        ("a.cdf", b"CDF\x01" + bytes(99), "netCDF"),
        ("a.cdf", b"\x89HDF\r\n\x1a\n" + bytes(99), "netCDF"),
        ("a.cdf", b"<!DOCTYPE html>\n<html><title>404 Not Found</title></html>", "web page"),
        ("a.cdf", b"Some notes, under the wrong name.", "not a CDF"),
        ("a.cdf", PLAIN[:350], "cut short at byte 350"),
        ("a.cdf.gz", gzip.compress(PLAIN)[:900], ""),
    ],
    ids=["empty", "netcdf-3", "netcdf-4", "html", "text", "cut", "cut-gz"],
)
def test_an_unreadable_file_holds_only_its_cause(archive, copy, mount, name, data, cause):
    (archive / name).write_bytes(data)
    copy("plain.cdf")
    point = mount()
    assert os.listdir(point / name) == ["@error.txt"]
    explanation = (point / name / "@error.txt").read_text()
    assert explanation.strip()
    assert cause in explanation
    assert_equal(load(point / "plain.cdf", "B"), B)


def test_an_unreadable_file_is_looked_at_again_when_it_changes(archive, mount):
    (archive / "a.cdf").write_bytes(PLAIN[:350])
    directory = mount() / "a.cdf"
    assert not (directory / "B.bin").exists()
    (archive / "a.cdf").write_bytes(PLAIN)
    assert_equal(load(directory, "B"), B)
    mounts.wait_until(lambda: "@error.txt" not in os.listdir(directory), 3)


def test_damage_to_an_index_fails_at_open_and_spares_the_other_variables(copy, mount, io_mode):
    source = copy("plain.cdf")
    epoch = nasa.read(source)["Epoch"].values
    with Image(source) as image:
        index_of_b(image)["offset", 0] = 2**40
    cdf = Subject(source, mount(*io_mode))
    assert {"@error.txt", "B.bin", "Epoch.bin"} <= set(os.listdir(cdf.directory))
    assert "B" in (cdf / "@error.txt").read_text()
    for name in ("B.bin", "B.npy"):
        with fails_with(errno.EIO):
            os.open(cdf / name, os.O_RDONLY)
    assert_equal(load(cdf.directory, "Epoch"), epoch)
    with cdf.refuses(errno.EROFS):
        (cdf / "Epoch.bin").open("r+b")


@pytest.fixture
def flipped(copy, mount, io_mode):
    """One bit is wrong in B's gzip block."""
    with Image(copy("gzip-variable.cdf")) as image:
        image.data[image.records("CVVR")[0].at + 300] ^= 1
    return Subject(image.path, mount(*io_mode))


def test_a_flipped_bit_makes_fromfile_raise_and_spares_the_other_variables(flipped):
    with fails_with(errno.EIO):
        np.fromfile(flipped / "B.bin", "<f4")
    assert_equal(load(flipped.directory, "Epoch"), build.tt2000("2019-03-01", 100))
    assert any("B" in error["path"] for error in mounts.status(flipped.point)["errors"])


def test_after_a_failed_read_every_close_of_that_descriptor_fails(flipped):
    failed, other = (os.open(flipped / "B.bin", os.O_RDONLY) for _ in range(2))
    with fails_with(errno.EIO):
        os.read(failed, 12)
    for descriptor in (os.dup(failed), os.dup(failed), failed):
        with fails_with(errno.EIO):
            os.close(descriptor)
    os.close(other)


def test_through_a_memory_map_an_error_is_sigbus(flipped):
    script = f"""if True:
        import mmap, os, resource, sys
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        print(mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, prot={mmap.PROT_READ})[0])"""
    result = subprocess.run([sys.executable, "-c", script, flipped / "B.bin"], timeout=30)
    assert result.returncode == -signal.SIGBUS


def test_verify_checks_the_md5_before_the_first_value(copy, mount):
    copy("md5.cdf", "sound.cdf")
    with Image(copy("md5.cdf")) as image:
        image.data[image.data.index(B.tobytes()) + 600] ^= 1
    assert_equal(load(mount() / "md5.cdf", "B")[:50], B[:50])
    cdf = Subject(image.path, mount("--verify"))
    assert_equal(load(cdf.point / "sound.cdf", "B"), B)
    with fails_with(errno.EIO, errno.ENOENT):
        (cdf / "B.bin").read_bytes()
    assert "MD5" in (cdf / "@error.txt").read_text()


@pytest.mark.parametrize("keep", [None, 600], ids=["missing", "short"])
def test_a_multi_file_cdf_without_one_variables_values_serves_the_others(copy, mount, keep):
    source = copy("multi-file.cdf")
    copy("multi-file.z0")
    if keep:
        os.truncate(copy("multi-file.z1"), keep)
    directory = mount() / source.name
    assert_equal(load(directory, "Epoch"), build.tt2000("2019-03-01", 100))
    with fails_with(errno.EIO):
        (directory / "B.bin").read_bytes()


def assert_refused(point, name, original):
    """There is a cause to read, and whatever is still served is right."""
    directory = point / name
    for stem, variable in original.variables.items():
        try:
            with (directory / f"{stem}.bin").open("rb") as file:
                served = file.read(variable.values.nbytes + 1)
        except OSError as error:
            assert error.errno in (errno.EIO, errno.ENOENT), f"{name}: {error}"  # noqa: PT017
        else:
            assert served == variable.values.tobytes(), f"{name}: {stem} has invented values"
    if (directory / "@error.txt").exists():
        assert (directory / "@error.txt").read_text().strip()
    else:
        assert any(name in error["path"] for error in mounts.status(point)["errors"]), name


@pytest.mark.parametrize(
    "name",
    ["plain.cdf", "gzip-variable.cdf", "gzip-file.cdf", "r-variables-v2.cdf", "sparse-gzip.cdf"],
)
def test_a_file_cut_at_any_record_boundary_is_refused(archive, mount, name):
    image, original = Image(FIXTURES / name), nasa.read(FIXTURES / name)
    cuts = {1, 4, *(record.at + extra for record in image.records() for extra in (-1, 0, 1, 12))}
    cuts.add(image.records()[-1].end - 1)
    for cut in cuts:
        (archive / f"{cut}.cdf").write_bytes(image.data[:cut])
    point = mount()
    for cut in sorted(cuts):
        assert_refused(point, f"{cut}.cdf", original)
        assert (point / f"{cut}.cdf/@error.txt").exists()


def index_of_b(image):
    return image.named("B").follow("vxr")


RECORDS = {
    "first": lambda image: image.cdr,
    "gdr": lambda image: image.gdr,
    "zvdr": lambda image: image.gdr.follow("zvdr"),
    "rvdr": lambda image: image.gdr.follow("rvdr"),
    "adr": lambda image: image.gdr.follow("adr"),
    "g-entry": lambda image: image.gdr.follow("adr").follow("gr_entry"),
    "z-entry": lambda image: image.named("UNITS").follow("z_entry"),
    "r-entry": lambda image: image.named("UNITS").follow("gr_entry"),
    "b": lambda image: image.named("B"),
    "cpr": lambda image: image.records("CPR")[0],
    "vxr": index_of_b,
    "top-vxr": lambda image: image.named("counts").follow("vxr"),
    "child-vxr": lambda image: RECORDS["top-vxr"](image).follow(("offset", 0)),
    "block": lambda image: index_of_b(image).follow(("offset", 0)),
}
# The fixture, the record, and its new fields. Text stands for that record's offset.
DAMAGE = {
    "cycle of zVDRs": ("plain", "zvdr", {"next": "zvdr"}),
    "cycle of rVDRs": ("r-variables", "rvdr", {"next": "rvdr"}),
    "cycle of version 2 rVDRs": ("r-variables-v2", "rvdr", {"next": "rvdr"}),
    "cycle of ADRs": ("plain", "adr", {"next": "adr"}),
    "cycle of global entries": ("unsorted-entries", "g-entry", {"next": "g-entry"}),
    "cycle of zEntries": ("plain", "z-entry", {"next": "z-entry"}),
    "cycle of rEntries": ("r-variables", "r-entry", {"next": "r-entry"}),
    "cycle of VXRs": ("sparse-pad", "vxr", {"next": "vxr"}),
    "VXR that is its own child": ("plain", "vxr", {("offset", 0): "vxr"}),
    "VXR that is its child's child": ("nested-vxrs", "child-vxr", {("offset", 0): "top-vxr"}),
    "entries that overlap": ("sparse-pad", "vxr", {("first", 1): 2, ("last", 1): 2}),
    "entries that share a block": ("sparse-pad", "vxr", {("offset", 1): "block"}),
    "entry that ends before it begins": ("sparse-pad", "vxr", {("last", 2): 5}),
    "entry with a negative record": ("plain", "vxr", {("first", 0): -7}),
    "entry longer than its block": ("sparse-pad", "vxr", {("last", 2): 30}),
    "entry that points at a descriptor": ("plain", "vxr", {("offset", 0): "gdr"}),
    "entry with a negative offset": ("plain", "vxr", {("offset", 0): -12}),
    "entry whose offset overflows": ("plain", "vxr", {("offset", 0): INT64_MAX}),
    "huge number of index entries": ("plain", "vxr", {"entries": INT32_MAX}),
    "more entries used than there are": ("plain", "vxr", {"used": INT32_MAX}),
    "huge number of variables": ("plain", "gdr", {"z_variables": INT32_MAX}),
    "huge number of attributes": ("plain", "gdr", {"attributes": INT32_MAX}),
    "huge rank of rVariables": ("r-variables", "gdr", {"r_rank": INT32_MAX}),
    "huge rank": ("plain", "b", {"rank": INT32_MAX}),
    "negative rank": ("plain", "b", {"rank": -1}),
    "huge dimension": ("plain", "b", {("dims", 0): INT32_MAX}),
    "huge dimension of a gzip variable": ("gzip-variable", "b", {("dims", 0): INT32_MAX}),
    "negative dimension": ("plain", "b", {("dims", 0): -3}),
    "size overflow": ("r-variables", "gdr", {("r_dims", 0): INT32_MAX, ("r_dims", 1): INT32_MAX}),
    "huge strings": ("plain", "b", {"type": 51, "elements": INT32_MAX}),
    "negative record count": ("plain", "b", {"max_rec": -5}),
    "unknown type": ("plain", "b", {"type": 99}),
    "unknown encoding": ("plain", "first", {"encoding": 99}),
    "unknown codec": ("gzip-variable", "cpr", {"codec": 99}),
    "huge attribute entry": ("plain", "z-entry", {"elements": INT32_MAX}),
    "huge entry number": ("plain", "g-entry", {"number": INT32_MAX}),
    "huge descriptor": ("plain", "b", {"size": INT64_MAX}),
    "descriptor of no size": ("plain", "b", {"size": 0}),
    "huge block": ("plain", "block", {"size": INT64_MAX}),
    "huge compressed size": ("gzip-variable", "block", {"deflated": INT64_MAX}),
    "gzip file that claims a petabyte": ("gzip-file", "first", {"inflated": 2**50}),
    "RLE file that claims a petabyte": ("rle-file-v3", "first", {"inflated": 2**50}),
    "Huffman file that claims a petabyte": ("huffman-file-v3", "first", {"inflated": 2**50}),
    "gzip file larger than it claims": ("gzip-file", "first", {"inflated": 2000}),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_structured_damage_is_refused_with_a_cause(copy, mount, damage):
    name, where, fields = DAMAGE[damage]
    source = copy(f"{name}.cdf")
    original = nasa.read(source)
    with Image(source) as image:
        record = RECORDS[where](image)
        for field, value in fields.items():
            record[field] = RECORDS[value](image).at if isinstance(value, str) else value
    assert_refused(mount(), source.name, original)
    assert mounts.cdffs("check", source).returncode == 1


@pytest.fixture(scope="module")
def bomb():
    return gzip.compress(bytes(128 << 20))


def test_a_block_that_inflates_past_its_records_is_refused(copy, mount, bomb):
    source = copy("sparse-gzip.cdf")
    original = nasa.read(source)
    with Image(source) as image:
        block = image.records()[-1]
        image.data[block.place("data").start :] = bomb
        block["deflated"], block["size"] = len(bomb), len(image.data) - block.at
        image.gdr["eof"] = len(image.data)
    assert_refused(mount(), source.name, original)


def test_a_gzipped_file_of_nothing_but_zeros_is_refused(archive, mount, bomb):
    (archive / "a.cdf.gz").write_bytes(bomb * 64)
    assert os.listdir(mount() / "a.cdf.gz") == ["@error.txt"]


def test_a_cycle_of_unused_records_does_not_trap_a_save(copy, mount):
    with Image(copy("plain.cdf")) as image:
        image.gdr["uir"] = at = len(image.data)
        image.data += (28).to_bytes(8) + b"\xff" * 4 + at.to_bytes(8) + bytes(8)
        image.gdr["eof"] = len(image.data)
    cdf = Subject(image.path, mount())
    if (cdf / "@error.txt").exists():
        return
    np.save(cdf / "B.npy", B[:7])
    assert_equal(cdf.saved()["B"].values, B[:7])


@pytest.mark.parametrize(
    "name",
    [
        "r-variables.cdf",
        "sparse-gzip.cdf",
        "odd-attributes.cdf",
        "adaptive-huffman-variable-v2.cdf",
    ],
)
def test_a_wrong_byte_in_any_header_gives_an_answer_or_an_ordinary_error(archive, mount, name):
    image, rng = Image(FIXTURES / name), np.random.default_rng(0)
    places = [at for record in image.records() for at in range(record.at, record.end)[:90]]
    for at in rng.choice(places, 120, replace=False):
        data = image.data.copy()
        data[at] = rng.choice([1, 0x7F, 0x80, 0xFF])
        (archive / f"{at}.cdf").write_bytes(data)
    for directory in mount().iterdir():
        for path in [*directory.iterdir(), directory / "@data.zarr/.zmetadata"]:
            try:
                with path.open("rb", buffering=0) as file:
                    file.read(4096)
            except OSError as error:
                assert error.errno in (errno.EIO, errno.ENOENT), path  # noqa: PT017
