"""`--backup` keeps each CDF as it was before the mount first saved it."""

import errno
import os

import pytest

from support import build, nasa
from support.checks import assert_equal, fails_with
from support.mounts import cdffs, is_mounted

NEW = build.field(100, seed=1)


@pytest.fixture
def source(copy):
    return copy("plain.cdf", "2019/a.cdf")


def overwrite(point, values):
    with (point / "2019/a.cdf/B.bin").open("r+b") as file:
        file.write(values.tobytes())


@pytest.mark.parametrize("options", [["--backup", "kept/here"], ["-o", "backup=kept/here"]])
def test_the_copy_has_the_first_bytes_and_time(source, mount, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    source.chmod(0o644)
    source.parent.chmod(0o700)
    os.utime(source, (10**9, 10**9))
    before, point = source.read_bytes(), mount(*options)
    overwrite(point, NEW[:0])
    assert os.listdir("kept/here") == [], "nothing has changed yet"
    overwrite(point, NEW + 1)
    overwrite(point, NEW)
    assert_equal(nasa.read(source)["B"].values, NEW)
    (kept,) = (tmp_path / "kept/here/2019").iterdir()
    assert (kept.name, kept.read_bytes()) == ("a.cdf", before)
    assert kept.stat().st_mtime == 10**9
    assert kept.stat().st_mode & 0o777 == 0o600, "nobody else could reach the CDF"


def test_without_a_copy_there_is_no_save(source, mount, tmp_path):
    before, point = source.read_bytes(), mount("--backup", tmp_path / "kept")
    (tmp_path / "kept/2019").write_text("in the way")
    with fails_with(errno.EIO):
        overwrite(point, NEW)
    assert source.read_bytes() == before
    assert os.listdir(source.parent) == ["a.cdf"]
    assert "backup" in cdffs("status", point).stdout


@pytest.mark.parametrize("place", ["archive", "archive/kept", "link/kept", "point/kept", "file"])
def test_a_directory_that_cannot_keep_copies_is_refused(archive, tmp_path, place):
    (tmp_path / "link").symlink_to(archive)
    (tmp_path / "file").touch()
    result = cdffs("mount", "-f", archive, tmp_path / "point", "--backup", tmp_path / place)
    assert result.returncode == 1
    assert f"--backup {tmp_path / place}" in result.stderr
    assert not is_mounted(tmp_path / "point")
    assert os.listdir(archive) == []


@pytest.mark.no_fuse
def test_rm_and_mv_keep_a_copy_each_or_change_nothing(source, tmp_path):
    first, kept = source.read_bytes(), tmp_path / "kept/here"
    assert cdffs("mv", "--backup", kept, source, "B", "C").returncode == 0
    second = source.read_bytes()
    refused = cdffs("rm", "--backup", kept / "a.cdf", source, "C")
    assert (refused.returncode, source.read_bytes()) == (1, second)
    assert f"--backup {kept / 'a.cdf'}" in refused.stderr
    assert cdffs("rm", "--backup", kept, source, "C").returncode == 0
    assert list(nasa.read(source).variables) == ["Epoch"]
    copies = {path.name: path.read_bytes() for path in kept.iterdir()}
    assert copies == {"a.cdf": first, "a.cdf.~1~": second}
