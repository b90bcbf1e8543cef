"""What is refused changes nothing in the CDF, and `cdffs status` says why."""

import errno
import io
import os
import time

import numpy as np
import pytest

from support import build, mounts, nasa
from support.checks import Subject, assert_equal, fails_with, load, sh
from support.records import Image

B, OTHER = build.field(100), build.field(100, seed=1)


def npy(values):
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def write_at(path, offset, data, mode="r+b"):
    with path.open(mode, buffering=0) as file:
        os.pwrite(file.fileno(), data, offset)


INCOMPLETE = {
    "doubles-over-floats": lambda path: OTHER.astype("f8").tofile(path),
    "fewer-records": lambda path: OTHER[:50].tofile(path),
    "part-of-a-record-appended": lambda path: write_at(path, 1200, bytes(13)),
    "gap-after-the-end": lambda path: write_at(path, 1212, bytes(12)),
    "gap-in-a-new-file": lambda path: write_at(path, 12, bytes(1188), "wb"),
    "truncate-to-nothing": lambda path: os.truncate(path, 0),
    "truncate-inside-a-record": lambda path: os.truncate(path, 13),
    "truncate-to-grow": lambda path: os.truncate(path, 1212),
    "memmap-of-doubles": lambda path: np.memmap(path, "f8", "r+", shape=(100, 3)).flush(),
}


@pytest.mark.parametrize("write", INCOMPLETE)
def test_an_incomplete_file_is_einval_and_the_old_values_return(subject, io_mode, write):
    cdf = subject("plain.cdf", *io_mode)
    with cdf.refuses(errno.EINVAL):
        INCOMPLETE[write](cdf / "B.bin")
    mounts.wait_until(lambda: (cdf / "B.bin").read_bytes() == B.tobytes(), 3)
    assert cdf.causes()


@pytest.mark.parametrize("script", ["false > B.bin", ": > B.npy", ": > B.json", "echo 1 > B.bin"])
def test_a_discarded_write_shows_in_status_and_fails_unmount(plain, script):
    with plain.untouched():
        sh(script, plain.directory, check=False)
        mounts.wait_until(lambda: mounts.status(plain.point)["discarded"])
        [discarded] = mounts.status(plain.point)["discarded"]
        assert discarded["path"].endswith(f"plain.cdf/{script.split()[-1]}")
        assert discarded["cause"]
        assert mounts.cdffs("unmount", plain.point).returncode == 1
    assert not mounts.is_mounted(plain.point)


def test_a_killed_copy_changes_nothing(plain):
    with plain.untouched():
        sh("exec > B.bin; head -c 600 /dev/zero; kill -KILL $$", plain.directory, check=False)
        mounts.wait_until(lambda: mounts.status(plain.point)["discarded"])
    assert_equal(load(plain.directory, "B"), B)


@pytest.mark.parametrize(
    ("fixture", "name", "data"),
    [
        pytest.param("plain", "B", npy(np.zeros((100, 4), "f4")), id="record-shape"),
        pytest.param("plain", "B", npy(B.ravel()), id="flattened"),
        pytest.param("plain", "B", npy(np.full((100, 3), 0.1)), id="inexact-doubles"),
        pytest.param("plain", "B", npy(np.full((1, 3), 2**24 + 1)), id="inexact-integers"),
        pytest.param("plain", "B", npy(np.full((1, 3), "a")), id="text-for-numbers"),
        pytest.param("plain", "B", npy(B)[:-12], id="short"),
        pytest.param("plain", "B", npy(B) + bytes(12), id="long"),
        pytest.param("plain", "B", B.tobytes(), id="no-header"),
        pytest.param("plain", "Epoch", npy(np.array(["1690"], "M8[ns]")), id="before-tt2000"),
        pytest.param("plain", "new", npy(np.array(["3000"], "M8[Y]")), id="after-tt2000"),
        pytest.param("plain", "new", npy(B.astype("c8")), id="complex"),
        pytest.param("plain", "new", npy(np.zeros(3, "i4,f4")), id="structured"),
        pytest.param("plain", "new", npy(np.array([None])), id="pickled"),
        pytest.param("plain", "new", npy(np.array([2**63], "u8")), id="past-int8"),
        pytest.param("plain", "new", npy(np.zeros([1] * 12)), id="eleven-dimensions"),
        pytest.param("plain", "new", npy(np.zeros((3, 0))), id="empty-dimension"),
        pytest.param("version-2.7", "new", npy(np.array([2**40])), id="int8-in-version-2"),
        pytest.param("version-2.7", "new", npy(np.zeros(1, "M8[s]")), id="tt2000-in-version-2"),
        pytest.param("version-2.7", "n" * 65, npy(B), id="long-name-in-version-2"),
        pytest.param("types-vax-row", "new", npy([np.nan]), id="nan-on-a-vax"),
        pytest.param("types-vax-row", "new", npy([np.inf]), id="infinity-on-a-vax"),
        pytest.param("types-ibmpc-row", "int1", npy(np.full((1, 2, 3, 5), 200)), id="past-int1"),
        pytest.param("types-ibmpc-row", "uchar", npy(np.full((2, 3), "long")), id="long-text"),
    ],
)
def test_an_npy_that_is_wrong_or_cannot_be_held_is_einval(subject, fixture, name, data):
    cdf = subject(f"{fixture}.cdf")
    listing = sorted(os.listdir(cdf.directory))
    with cdf.refuses(errno.EINVAL):
        (cdf / f"{name}.npy").write_bytes(data)
    mounts.wait_until(lambda: sorted(os.listdir(cdf.directory)) == listing, 3)
    assert cdf.causes()


def test_a_constant_takes_no_second_record(subject):
    cdf = subject("shapes.cdf")
    with cdf.refuses(errno.EINVAL):
        write_at(cdf / "constant_scalar.bin", 4, bytes(4))


def test_a_second_value_file_of_a_staged_variable_is_ebusy(plain):
    with (plain / "Epoch.bin").open("r+b", buffering=0) as file:
        file.write(bytes(8))
        with plain.refuses(errno.EBUSY):
            (plain / "Epoch.npy").open("wb")
        with plain.refuses(errno.EBUSY):
            write_at(plain / "Epoch.datetime64", 0, bytes(8))
    write_at(plain / "Epoch.datetime64", 8, bytes(8))
    assert plain.saved()["Epoch"].values[:2].tolist() == [0, nasa.tt2000("1970-01-01")]


def test_a_save_is_estale_if_another_program_changed_the_cdf(plain):
    file = (plain / "B.bin").open("r+b", buffering=0)
    file.write(bytes(12))
    time.sleep(0.02)
    nasa.append(plain.source, "B", 5)
    with plain.refuses(errno.ESTALE):
        file.close()
    assert_equal(load(plain.directory, "B"), np.concatenate([B, np.full((1, 3), 5, "f4")]))


@pytest.mark.parametrize("replace", [True, False], ids=["replaced", "removed"])
def test_a_save_is_estale_if_the_cdf_is_gone(archive, copy, plain, replace):
    os.link(plain.source, archive / "old")
    before = plain.source.read_bytes()
    file = (plain / "B.bin").open("r+b", buffering=0)
    file.write(bytes(12))
    plain.source.unlink()
    if replace:
        copy("plain.cdf")
    with fails_with(errno.ESTALE):
        file.close()
    assert [path.read_bytes() for path in archive.iterdir()] == [before] * (1 + replace)


def test_a_wrong_checksum_is_never_replaced_by_a_right_one(copy, mount):
    with Image(copy("md5.cdf")) as image:
        image.data[image.data.index(B.tobytes()) + 600] ^= 1
    cdf = Subject(image.path, mount())
    with cdf.refuses(errno.EIO, errno.EROFS):
        write_at(cdf / "B.bin", 0, bytes(12))
    assert "MD5" in cdf.causes()


@pytest.mark.parametrize("name", ["new.bin", "new.datetime64"])
def test_a_new_file_without_a_type_is_refused(plain, name):
    with plain.refuses(errno.EINVAL, errno.EPERM):
        (plain / name).write_bytes(bytes(8))
    assert not (plain / name).exists()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda cdf: (cdf / "B.bin").unlink(), id="remove-values"),
        pytest.param(lambda cdf: (cdf / "@file.json").unlink(), id="remove-facts"),
        pytest.param(lambda cdf: (cdf / "B.npy").rename(cdf / "C.npy"), id="rename-variable"),
        pytest.param(lambda cdf: (cdf / "B.json").rename(cdf / "B.json~"), id="rename-to-scratch"),
        pytest.param(lambda cdf: cdf.directory.rmdir(), id="remove-cdf"),
        pytest.param(lambda cdf: cdf.directory.rename(cdf.point / "b.cdf"), id="rename-cdf"),
        pytest.param(lambda cdf: (cdf.point / "empty").rmdir(), id="remove-directory"),
        pytest.param(
            lambda cdf: (cdf.point / "empty").rename(cdf.point / "b"), id="rename-directory"
        ),
        pytest.param(lambda cdf: (cdf.point / "notes.txt").touch(), id="file-outside-a-cdf"),
    ],
)
def test_removing_and_renaming_are_eperm(archive, plain, change):
    (archive / "empty").mkdir()
    with plain.refuses(errno.EPERM):
        change(plain)
    assert sorted(os.listdir(archive)) == ["empty", "plain.cdf"]


def test_rm_rf_destroys_nothing_and_mv_from_elsewhere_keeps_its_source(plain, tmp_path):
    OTHER.tofile(tmp_path / "B.bin")
    with plain.untouched():
        assert sh("rm -rf ./*", plain.point, check=False).returncode == 1
        assert sh(f"mv {tmp_path}/B.bin .", plain.directory, check=False).returncode == 1
    assert (tmp_path / "B.bin").exists()


@pytest.mark.parametrize("name", ["gzipped.cdf.gz", "multi-file.cdf"])
def test_gzipped_and_multi_file_cdfs_are_erofs(copy, subject, name):
    copy("multi-file.z0")
    copy("multi-file.z1")
    cdf = subject(name)
    for file, mode in (("B.bin", "r+b"), ("B.json", "wb"), ("new.npy", "wb")):
        with cdf.refuses(errno.EROFS):
            (cdf / file).open(mode)


def test_chmod_chown_and_utimes_succeed_and_do_nothing(plain):
    before = plain.source.stat()
    for path in (plain / "B.bin", plain.directory):
        shown = path.stat()
        path.chmod(0o700)
        os.chown(path, os.getuid(), os.getgid())
        os.utime(path, (1, 1))
        assert (path.stat().st_mode, path.stat().st_mtime) == (shown.st_mode, shown.st_mtime)
    assert plain.source.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("name", ["notes.txt", "4913", ".B.bin.x7Qa", ".hidden.npy", "B.json~"])
def test_a_scratch_file_never_reaches_the_cdf(archive, plain, name):
    with plain.untouched():
        (plain / name).write_bytes(npy(OTHER))
        assert name in os.listdir(plain.directory)
        (plain / name).rename(plain / "renamed.tmp")
        assert (plain / "renamed.tmp").read_bytes() == npy(OTHER)
        assert os.listdir(archive) == ["plain.cdf"]
        (plain / "renamed.tmp").unlink()
    with fails_with(errno.ENOENT):
        (plain / "renamed.tmp").stat()


@pytest.mark.parametrize(
    ("target", "data"),
    [("B.bin", OTHER.tobytes()), ("B.npy", npy(OTHER)), ("new.npy", npy(OTHER))],
    ids=["bin", "npy", "new"],
)
def test_a_rename_saves_a_scratch_file_whole_or_keeps_it(plain, target, data):
    (plain / "scratch").write_bytes(data[:-12])
    with plain.refuses(errno.EINVAL):
        (plain / "scratch").rename(plain / target)
    with (plain / "scratch").open("ab") as file:
        file.write(data[-12:])
    (plain / "scratch").rename(plain / target)
    stem = target.partition(".")[0]
    assert_equal(plain.saved()[stem].values, OTHER)
    assert_equal(load(plain.directory, stem), OTHER)
    assert_equal(np.load(plain / f"{stem}.npy"), OTHER)
    assert "scratch" not in os.listdir(plain.directory)


@pytest.mark.parametrize(
    ("stem", "cause"),
    [("B_µT", "ASCII"), ("a%FF", "ASCII"), ("a%09", "ASCII"), ("N" * 241, "240 bytes")],
)
def test_a_name_that_nasa_s_library_or_a_listing_cannot_take_is_refused(plain, stem, cause):
    with plain.refuses(errno.EINVAL):
        np.save(plain / f"{stem}.npy", np.arange(3.0))
    assert cause in plain.causes()


def test_an_old_file_whose_descriptors_nasa_s_library_has_shortened_is_read_only(copy, mount):
    source = copy("version-2.4.cdf")
    nasa.append(source, "B", [1, 2, 3])
    cdf = Subject(source, mount())
    assert cdf.saved()["B"].values[-1].tolist() == [1, 2, 3]
    assert (cdf / "B.bin").read_bytes() == cdf.saved()["B"].values.tobytes()
    with cdf.refuses(errno.EROFS):
        (cdf / "B.json").write_text("{}")


def test_a_scratch_file_cannot_make_a_sound_cdf_look_damaged(plain):
    with plain.refuses(errno.EINVAL):
        (plain / "@error.txt").touch()
