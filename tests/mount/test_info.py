"""`cdffs info`, and the sources that it shares with `convert` and `export`."""

import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

from support import DEMO, build, nasa
from support.checks import assert_equal
from support.mounts import CDFFS, cdffs

no_fuse = pytest.mark.no_fuse
DAY = "mag/demo_l2_mag_20190301_v01.cdf"


def output(*arguments):
    result = cdffs(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def facts(*arguments):
    return json.loads(output("info", "--json", *arguments))


def cells(text):
    return [re.split(" {2,}", line) for line in text.splitlines()]


@no_fuse
def test_a_cdf_is_a_table_of_variables_and_one_of_axes():
    shown = cells(output("info", DEMO / DAY))
    about_b = "Magnetic field in GSE coordinates, once a minute"
    assert ["B", "REAL4", "[1440, 3]", "nT", "Epoch", about_b] in shown
    assert ["Epoch", "1440", "2019-03-01T00:00:00", "2019-03-01T23:59:00"] in shown


@no_fuse
def test_json_has_units_axes_and_what_was_left_out(archive):
    times = np.concatenate([[nasa.NAT] * 5000, build.tt2000("2019-03-01", 3), [nasa.NAT] * 5000])
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", times, "TIME_TT2000")
        cdf.add("v", np.ones((len(times), 2), "f4"), attributes={"UNIT_PTR": "units"})
        cdf.add("units", [b"km ", b"deg"], constant=True)
        cdf.add("timeless", np.ones(7))
    own = facts(archive / "a.cdf")
    epoch, v = own["variables"]["Epoch"], own["variables"]["v"]
    assert (epoch["first"], epoch["last"]) == tuple(
        f"2019-03-01T00:00:0{s}.000000000" for s in "02"
    )
    assert (v["dtype"], v["shape"], v["units"], v["time"]) == (
        "<f4",
        [10003, 2],
        "km, deg",
        "Epoch",
    )
    assert (own["warnings"], own["left_out"]) == ([], [])
    assert [entry["variable"] for entry in facts(archive / "a.cdf/@..")["left_out"]] == ["timeless"]
    assert "Left out:\n  timeless: " in output("info", archive / "a.cdf/@..")


@no_fuse
def test_an_archive_is_listed_from_names_alone(archive):
    for name in "2019/sc_20190301_v01.cdf", "2020/sc_20200105_v01.cdf", "other_20210101_v01.cdf":
        (archive / name).parent.mkdir(exist_ok=True)
        (archive / name).write_text("not a CDF")
    listed = [
        (d["name"], d["files"], d["first"][:10], d["last"][:10]) for d in facts(archive)["datasets"]
    ]
    assert listed == [
        ("other", 1, "2021-01-01", "2021-01-01"),
        ("sc", 2, "2019-03-01", "2020-01-05"),
    ]
    row = ["sc", "2", "2019-03-01", "2020-01-05", f"{archive}/@merged/sc"]
    assert row in cells(output("info", archive))
    assert row in cells(output("info", archive / "@merged"))


@no_fuse
def test_damage_is_a_warning_or_the_error(archive, copy):
    whole = copy("plain.cdf").read_bytes()
    (archive / "cut.cdf").write_bytes(whole[:-100])
    assert any("cut short" in warning for warning in facts(archive / "cut.cdf")["warnings"])
    (archive / "page.cdf").write_text("<html>")
    result = cdffs("info", archive / "page.cdf")
    assert result.returncode == 1
    assert "page.cdf: this is a web page" in result.stderr


@no_fuse
def test_each_suggestion_runs_and_text_drives_no_terminal(archive, tmp_path):
    with build.create(archive / "plain/sc_20190301_v01.cdf") as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-01", 2), "TIME_TT2000")
        cdf.add("-a/b; c", np.ones(2), attributes={"CATDESC": "\x1b[2Jx", "UNITS": "n\nT"})
    odd = (archive / "plain").rename(archive / "it's $here")
    commands, ran = [f"cdffs info {shlex.quote(str(odd))}"], 0
    while commands:
        (empty := tmp_path / str(ran := ran + 1)).mkdir()
        script = shlex.quote(str(CDFFS)) + commands.pop().removeprefix("cdffs")
        text = subprocess.check_output(["bash", "-c", script], cwd=empty, text=True, timeout=30)
        assert text or os.listdir(empty)
        assert "\x1b" not in text
        assert "n\nT" not in text
        commands += re.findall("^  (cdffs .*)", text, re.M)
    assert ran == 1 + 2 + 2 * 5


def master(directory, units):
    with build.create(directory / "demo_l2_mag_00000000_v01.cdf") as cdf:
        attributes = {"UNITS": units, "VALIDMIN": np.float32(0), "SCALETYP": "log"}
        cdf.add("B", np.empty((0, 3), "f4"), attributes=attributes)
    return directory


@no_fuse
def test_masters_apply_to_views_and_not_to_a_cdf_itself(archive, tmp_path):
    shutil.copytree(DEMO, archive, dirs_exist_ok=True)
    flag = "--masters", master(tmp_path / "masters", "pT")
    assert facts(archive / DAY, *flag)["variables"]["B"]["units"] == "nT"
    assert facts(archive / DAY / "@nan", *flag)["variables"]["B"]["units"] == "pT"
    master(archive / "mag", "pT")
    assert facts(archive / DAY / "@nan")["master"] == "demo_l2_mag_00000000_v01.cdf"


def test_a_path_in_a_mount_gives_what_that_mount_shows(mount, tmp_path, monkeypatch):
    point = mount("--read-only", "--masters", str(master(tmp_path / "masters", "pT")), source=DEMO)
    view = point / "mag/@merged/demo_l2_mag/@2019-03-02/@valid"
    shown = np.load(view / "B.npy")
    assert np.nanmin(shown) >= 0
    output("convert", view, tmp_path / "out.cdf")
    assert_equal(nasa.read(tmp_path / "out.cdf")["B"].values, np.nan_to_num(shown, nan=-1e31))
    with monkeypatch.context() as patch:
        patch.chdir(view)
        assert facts(".")["variables"]["B"]["units"] == "pT"
        output("export", "B.npy", tmp_path)
    assert_equal(np.load(tmp_path / "B.npy"), shown)


@no_fuse
def test_a_url_gives_what_its_files_do(site, archive, tmp_path):
    shutil.copytree(DEMO, archive, dirs_exist_ok=True)
    url, view = site.url.rstrip("/"), "mag/@merged/demo_l2_mag/@2019-03-02"
    assert facts(f"{url}/mag/")["datasets"][0]["path"] == f"{url}/mag/@merged/demo_l2_mag"
    # A server tells no mtime to the nanosecond.
    assert facts(f"{url}/{view}") | {"pinned": ""} == facts(archive / view) | {"pinned": ""}
    assert output("convert", f"{url}/{view}", "-") == output("convert", archive / view, "-")


def test_a_path_in_the_mount_of_a_url_is_followed_there(site, archive, mount):
    shutil.copytree(DEMO, archive, dirs_exist_ok=True)
    assert facts(mount(source=site.url) / DAY) == facts(archive / DAY)


def test_a_variable_that_is_longer_than_its_times_is_a_warning(archive):
    path = build.series(archive / "a.cdf", build.tt2000("2019-03-01", 2), B=[1.0, 2], n=[0.0] * 4)
    wanted = "its record count is 4, and that of its DEPEND_0, Epoch, is 2"
    assert wanted in cdffs("info", path).stdout
    assert wanted in cdffs("convert", path, "-").stderr


def test_converting_a_range_without_records_is_a_warning(archive):
    path = build.series(archive / "a.cdf", build.tt2000("2019-03-01", 2), B=[1.0, 2])
    assert "there are no records here" in cdffs("convert", path / "@2021", "-").stderr
    assert cdffs("convert", path / "@2019", "-").stderr == ""
