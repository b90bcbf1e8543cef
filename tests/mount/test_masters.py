"""Which master applies to a view, and what it may change."""

import os

import numpy as np
import pytest

from support import mounts
from support.checks import facts
from support.days import (
    NAN,
    attributes,
    constant,
    data,
    day,
    holds,
    hours,
    reasons,
    warns,
    write,
)


def master(folder, version="v01", units="nT"):
    b = data(np.empty((0, 2)), FILLVAL=-999, UNITS=units, LABL_PTR_1="labels")
    virtual = data([], VIRTUAL="TRUE")
    tables = {"labels": constant([b"Bx", b"By"], "S2"), "table": constant([7, 8])}
    return write(
        folder / f"sc_00000000_{version}.cdf", hours("2019", 0), B=b, total=virtual, **tables
    )


@pytest.mark.parametrize("base", ["@merged/sc", "sc_20190301_v01.cdf"])
def test_a_master_beside_the_data_fills_gaps_in_views_only(archive, mount, base):
    master(archive)
    day(archive, 1, data([[1, -999]], UNITS="gamma"))
    point = mount()
    view = point / base / "@nan"
    holds(view, [[1, NAN]])
    holds(view, ["Bx", "By"], "labels")
    assert attributes(view)["UNITS"] == "gamma"
    assert facts(view / "@file.json")["master"] == "sc_00000000_v01.cdf"
    assert list(reasons(view)) == ["total"]
    assert "FILLVAL" not in attributes(point / "sc_20190301_v01.cdf")


def test_the_highest_master_that_can_be_read_applies_as_soon_as_it_arrives(archive, view):
    day(archive / "2019", 1, [[1, 2]])
    assert "UNITS" not in attributes(view)
    master(archive / "a", "v9", "old")
    master(archive / "b", "v10", "new")
    master(archive, "v11").write_text("<html>503</html>")
    assert attributes(view)["UNITS"] == "new"
    warns(view, "sc_00000000_v11.cdf")


def test_a_cdf_that_is_mounted_alone_has_the_master_beside_it(archive, mount):
    master(archive)
    holds(mount(source=day(archive, 1, [[1, -999]])) / "@nan", [[1, NAN]])


@pytest.mark.parametrize("base", ["@merged/sc", "sc_20190301_v01.cdf/@2019"])
@pytest.mark.parametrize("spelling", ["--masters={}", "-omasters={}"])
def test_named_masters_win_but_a_file_keeps_its_fill_and_numbers(
    archive, tmp_path, mount, base, spelling
):
    master(tmp_path / "masters")
    master(archive, "v02", "beside")
    own = {"labels": constant([b"1", b"2"], "S1"), "table": constant([1, 2])}
    day(archive, 1, data([[1, -999], [-1, 2]], UNITS="gamma", FILLVAL=-1), **own)
    view = mount(spelling.format(tmp_path / "masters")) / base
    holds(view / "@nan", [[1, NAN], [NAN, 2]])
    holds(view, ["Bx", "By"], "labels")
    holds(view, [1, 2], "table")
    assert (attributes(view)["UNITS"], attributes(view)["FILLVAL"]) == ("nT", -999)


def test_of_the_masters_on_a_server_only_the_one_that_applies_is_fetched(
    archive, tmp_path, site, mount
):
    wanted = master(archive)
    for number in range(300):
        os.link(wanted, archive / f"other{number}_00000000_v01.cdf")
    day(tmp_path / "data", 1, [[1, -999]])
    holds(mount("--masters", site.url, source=tmp_path / "data") / "@merged/sc/@nan", [[1, NAN]])
    assert set(site.paths) == {"/", "/sc_00000000_v01.cdf"}


@pytest.mark.parametrize("name", ["absent", "sc_00000000_v01.cdf"])
def test_masters_that_are_no_directory_are_refused(archive, tmp_path, name):
    master(archive)
    result = mounts.cdffs(
        "mount", archive, tmp_path / "point", "--fake", "--masters", archive / name
    )
    assert result.returncode != 0
    assert f"--masters: {archive / name}" in result.stderr
