"""What a save keeps, what it costs, and saves beside other readers and writers."""

import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support import build, catalog, mounts, nasa
from support.checks import Subject, assert_equal, assert_same, facts, load, peers_that_read, stems
from support.library import ENCODINGS, CDFError
from support.records import Image

B = build.field(100)
every_single_file_fixture = pytest.mark.parametrize("name", catalog.saveable())


def takes_append(source, copy, name):
    """Whether NASA's library adds a record to a copy, and reads it back with all else."""
    wanted = nasa.read(shutil.copyfile(source, copy))
    values = wanted[name].values
    wanted[name].values = np.concatenate([values, np.full((1, *values.shape[1:]), 5, values.dtype)])
    try:
        nasa.append(copy, name, 5)
        got = nasa.read(copy)
    except CDFError:
        return False
    return all(got[n].values.tobytes() == wanted[n].values.tobytes() for n in wanted.variables)


@every_single_file_fixture
def test_changing_and_appending_to_every_variable_keeps_all_else(archive, copy, mount, name):
    source, scratch = copy(name), archive.parent / "scratch.cdf"
    wanted, peers = nasa.read(source), peers_that_read(source)
    varying = [variable.name for variable in wanted.variables.values() if variable.record_varying]
    appendable = [variable for variable in varying[-2:] if takes_append(source, scratch, variable)]

    cdf = Subject(source, mount())
    for variable_name, stem in stems(cdf.directory).items():
        variable = wanted[variable_name]
        values = variable.values if variable.record_varying else variable.values[np.newaxis]
        record = np.arange(np.prod(values.shape[1:], dtype=int)) % 97 + 1
        record = record.astype(values.dtype).reshape(1, *values.shape[1:])
        with (cdf / f"{stem}.bin").open("r+b") as file:
            if values.size:
                values[len(values) // 2] = record[0]
                file.seek(len(values) // 2 * record.nbytes)
                file.write(record.tobytes())
            if variable.record_varying:
                variable.values = np.concatenate([values, record])
                file.seek(0, os.SEEK_END)
                file.write(record.tobytes())
        assert (cdf / f"{stem}.bin").read_bytes() == variable.values.tobytes()

    assert_same(cdf.saved(), wanted)
    assert os.listdir(archive) == [name]
    assert peers_that_read(source) >= peers
    for variable in appendable:
        assert takes_append(source, scratch, variable), variable


@every_single_file_fixture
def test_adding_a_variable_and_dropping_records_keeps_all_else(subject, name):
    cdf = subject(name)
    wanted = cdf.saved()
    for variable_name, stem in list(stems(cdf.directory).items())[-2:]:
        variable = wanted[variable_name]
        if variable.record_varying and len(variable.values) > 1:
            variable.values = variable.values[: len(variable.values) // 2]
            os.truncate(cdf / f"{stem}.bin", variable.values.nbytes)
    assert_same(cdf.saved(), wanted)
    if name != "version-2.0.cdf":  # It has no zVariables.
        np.save(cdf / "new.npy", B)
        saved = cdf.saved()
        assert_equal(saved.variables.pop("new").values, B)
        assert_same(saved, wanted)


@pytest.mark.parametrize(
    ("name", "records"),
    [("sparse-previous.cdf", [0, 9, 20]), ("sparse-fillval.cdf", [20]), ("sparse-gzip.cdf", [50])],
)
def test_records_around_an_edit_in_a_sparse_variable_read_as_before(subject, name, records):
    cdf = subject(name)
    wanted = cdf.saved()
    for record in records:
        wanted["B"].values[record] = record
        with (cdf / "B.bin").open("r+b") as file:
            file.seek(12 * record)
            file.write(wanted["B"].values[record].tobytes())
        assert_same(cdf.saved(), wanted)


def test_a_save_keeps_the_mode_owner_inode_and_hard_links(copy, mount, tmp_path):
    source = copy("plain.cdf")
    source.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(source, 1234, 5678)
    os.link(source, tmp_path / "link.cdf")
    before = source.stat()
    np.save(mount() / "plain.cdf/B.npy", build.field(5000))
    for fact in ("st_mode", "st_uid", "st_gid", "st_ino"):
        assert getattr(source.stat(), fact) == getattr(before, fact)
    assert_equal(nasa.read(tmp_path / "link.cdf")["B"].values, build.field(5000))


def test_untouched_blocks_are_not_recompressed(archive, mount):
    values = build.field(20_000)
    with build.create(archive / "a.cdf") as writer:
        writer.add("B", values, compress="gzip", blocking=6000)
    image = Image(archive / "a.cdf")
    blocks = [bytes(image.data[block.at : block.end]) for block in image.records("CVVR")]
    with (mount() / "a.cdf/B.bin").open("r+b") as file:
        file.write(bytes(12))
    kept = [block in image.path.read_bytes() for block in blocks]
    assert kept == [False, True, True, True]


def test_changing_one_record_of_a_large_file_writes_under_1_mib(archive):
    build.series(archive / "a.cdf", build.tt2000("2019-03-01", 10**6), B=build.field(10**6))
    with mounts.Daemon(archive) as daemon:
        with (daemon.point / "a.cdf/B.bin").open("r+b", buffering=0) as file:
            os.pwrite(file.fileno(), bytes(12), 12 * 500_000)
        lines = Path(f"/proc/{daemon.process.pid}/io").read_text().splitlines()
    assert int(dict(line.split(": ") for line in lines)["wchar"]) < 1 << 20
    assert not nasa.read(archive / "a.cdf")["B"].values[500_000].any()


@pytest.mark.parametrize("compress", ["none", "gzip"])
def test_a_thousand_small_appends_waste_little_space(archive, tmp_path, mount, compress):
    values = build.field(10_010)
    for path, count in ((archive / "a.cdf", 10), (tmp_path / "at-once.cdf", len(values))):
        with build.create(path) as writer:
            writer.add("B", values[:count], compress=compress)
    cdf = Subject(archive / "a.cdf", mount())
    for piece in np.split(values[10:], 1000):
        with (cdf / "B.bin").open("ab") as file:
            file.write(piece.tobytes())
    assert_equal(cdf.saved()["B"].values, values)
    assert cdf.source.stat().st_size < 1.5 * (tmp_path / "at-once.cdf").stat().st_size


def test_saves_to_two_variables_of_one_file_do_not_conflict(plain):
    with (plain / "B.bin").open("r+b", buffering=0) as file:
        file.write(bytes(1200))
        np.save(plain / "new.npy", B)
        os.truncate(plain / "Epoch.bin", 80)
    saved = plain.saved()
    assert_equal(saved["B"].values, np.zeros_like(B))
    assert_equal(saved["new"].values, B)
    assert len(saved["Epoch"].values) == 10


@pytest.mark.parametrize("compress", ["none", "gzip:1"])
def test_readers_of_other_variables_stay_correct_throughout_saves(
    archive, mount, io_mode, compress
):
    other = build.field(400_000)
    build.series(archive / "a.cdf", build.tt2000("2019-03-01", 100), compress, B=B, other=other)
    directory, done = mount("--cache-size", "4M", *io_mode) / "a.cdf", threading.Event()

    def read():
        with (directory / "other.bin").open("rb", buffering=0) as file:
            while not done.is_set():
                file.seek(0)
                assert file.read() == other.tobytes()

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            for count in (600_000, 3, 900_000, 50, 7000, 1):
                np.save(directory / "B.npy", np.ones((count, 3), "<f4"))
        finally:
            done.set()
        reader.result()


def test_two_mounts_writing_at_once_lose_no_acknowledged_write(copy, mount):
    source = copy("gzip-variable.cdf")
    directories = [mount() / source.name for _ in range(2)]

    def append_records(writer):
        for number in range(40):
            while True:
                try:
                    with (directories[writer] / "B.bin").open("ab", buffering=0) as file:
                        file.write(np.array([writer, number, 0], "<f4").tobytes())
                    break
                except OSError as error:
                    if error.errno != errno.ESTALE:
                        raise

    with ThreadPoolExecutor() as pool:
        list(pool.map(append_records, range(2)))
    saved = nasa.read(source)["B"].values
    assert_equal(saved[:100], B)
    for writer, directory in enumerate(directories):
        assert saved[100:][saved[100:, 0] == writer, 1].tolist() == list(range(40))
        assert_equal(load(directory, "B"), saved)


@pytest.mark.no_fuse
@every_single_file_fixture
def test_rm_of_the_first_variable_keeps_the_others_and_their_attributes(copy, name):
    source = copy(name)
    wanted = nasa.read(source)
    for first in list(wanted.variables)[:1]:
        assert mounts.cdffs("rm", "--force", source, first).returncode == 0
        del wanted.variables[first]
        wanted.storage.r_variables = max(wanted.storage.r_variables - 1, 0)
    assert_same(nasa.read(source), wanted)


@pytest.mark.parametrize("sparse", ["none", "pad", "previous"])
@pytest.mark.parametrize("compress", ["none", "gzip:1", "rle"])
def test_edits_across_the_blocks_of_a_swapped_and_transposed_variable(
    archive, mount, compress, sparse
):
    rng = np.random.default_rng(0)
    at = None if sparse == "none" else [*range(5, 300), *range(420, 500), 777]
    with build.create(archive / "a.cdf", encoding="network", column=True, md5=True) as writer:
        values = rng.integers(0, 3, (len(at or range(778)), 7, 61), "<i2")
        writer.add("v", values, compress=compress, sparse=sparse, at=at)
    cdf = Subject(archive / "a.cdf", mount())
    model, size = bytearray(cdf.saved()["v"].values.tobytes()), values[0].nbytes
    for _ in range(12):
        with (cdf / "v.bin").open("r+b", buffering=0) as file:
            del model[len(model) - size * rng.integers(0, 60) :]
            file.truncate(len(model))
            for start in rng.integers(0, len(model), 3):
                data = rng.integers(0, 2, rng.integers(1, 30_000), "u1").tobytes()
                model[start : start + len(data)] = data
                os.pwrite(file.fileno(), data, start)
            rest = bytes(-len(model) % size)
            os.pwrite(file.fileno(), rest, len(model))
            model += rest
        assert cdf.saved()["v"].values.tobytes() == (cdf / "v.bin").read_bytes() == model


def test_a_save_goes_through_a_symbolic_link_and_a_mount_of_one_cdf(archive, copy, mount):
    source = copy("plain.cdf", "real/a.cdf")
    (archive / "link.cdf").symlink_to(source)
    point = mount()
    assert_equal(load(point / "real/a.cdf", "B"), B)
    np.save(point / "link.cdf/B.npy", B[:5])
    assert (archive / "link.cdf").is_symlink()
    assert_equal(load(point / "real/a.cdf", "B"), B[:5])
    np.save(mount(source=source) / "B.npy", B[:9])
    assert_equal(nasa.read(source)["B"].values, B[:9])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_reads_and_saves_as_in_nasa_s_library(archive, mount, encoding):
    arrays = {dtype: np.array([1, 2, 300], dtype) for dtype in ("i2", "u4", "i8", "f4", "f8")}
    with build.create(archive / "a.cdf", encoding=encoding) as writer:
        for name, values in arrays.items():
            writer.add(name, values, attributes={"GAIN": values[2]})
    cdf = Subject(archive / "a.cdf", mount())
    for name, values in arrays.items():
        assert_equal(load(cdf.directory, name), values)
        assert facts(cdf / f"{name}.json")["attributes"] == {"GAIN": 300}
        np.save(cdf / f"{name}.npy", values + 1)
        assert_equal(cdf.saved()[name].values, values + 1)


@pytest.mark.parametrize("compress", ["none", "gzip"])
@pytest.mark.parametrize("count", [3, 500_000], ids=["small block", "big block"])
def test_what_follows_a_nul_in_a_string_is_hidden_but_kept(archive, mount, compress, count):
    stored = np.resize(np.array([b"a\0bcd", b"\0xyz", b"ab \0 "]), count)
    with build.create(archive / "a.cdf", column=True) as writer:
        notes = {"NOTE": b"a\0b"}
        writer.add("text", stored, compress=compress, blocking=count, attributes=notes)
    cdf = Subject(archive / "a.cdf", mount())
    shown = np.resize(np.array([b"a", b"", b"ab "], "S5"), count)
    assert_equal(cdf.saved()["text"].values, shown)
    assert_equal(load(cdf.directory, "text"), shown)
    assert facts(cdf / "text.json")["attributes"] == {"NOTE": "a"}

    with cdf.refuses(errno.EINVAL):
        np.save(cdf / "text.npy", np.array([b"a\0b"]))
    shown[1] = stored[1] = b"new"
    shown.tofile(cdf / "text.bin")
    (cdf / "text.json").write_text('{"compression": "none"}')
    assert_equal(cdf.saved()["text"].values, shown)
    assert stored.tobytes() in cdf.source.read_bytes()
