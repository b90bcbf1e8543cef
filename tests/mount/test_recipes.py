"""Each recipe prints what docs/recipes.md shows, and NASA's library agrees with its result."""

import csv
import re

import numpy as np
import pytest
import xarray as xr
from spacepy import pycdf
from spacepy.pycdf import istp

from support import DEMO, ROOT, nasa, pages
from support.checks import assert_equal, assert_same

RECIPES = pages.sections("docs/recipes.md")
DAY = "mag/demo_l2_mag_20190301_v01.cdf"
FILL = np.float32(-1e31)


@pytest.fixture
def follow(mount, tmp_path):
    """`follow(title)` prepares as the page says, runs a recipe, and returns its outputs."""
    (start,) = pages.examples(RECIPES["Before you start"])
    copy, command = start.code.splitlines()
    assert command == f"cdffs mount archive {pages.MOUNT_POINT} --backup kept"
    (tmp_path / "fixtures").symlink_to(DEMO.parent)
    (tmp_path / "archive").rmdir()
    pages.run(pages.Example("sh", copy), tmp_path, tmp_path)
    point = mount("--backup", str(tmp_path / "kept"))

    def follow_recipe(title):
        examples = pages.examples(RECIPES[title])
        for example in examples:
            pages.run(example, tmp_path, point)
        return [example.output for example in examples]

    return follow_recipe


@pytest.fixture(scope="module")
def days():
    return [nasa.read(path) for path in sorted((DEMO / "mag").iterdir())]


@pytest.fixture(scope="module")
def times(days):
    return np.concatenate([day["Epoch"].times for day in days])


@pytest.fixture(scope="module")
def field(days):
    """B through all three days, with NaN for fill."""
    stored = np.concatenate([day["B"].values for day in days])
    return np.where(stored == FILL, np.nan, stored)


def assert_shows(output, wanted):
    """The output's numbers are the wanted ones, to two decimals."""
    numbers = [float(word) for word in re.findall(r"-?\d+\.?\d*", output)]
    np.testing.assert_allclose(numbers, wanted, rtol=0, atol=0.0051)


def test_every_recipe_has_a_test_but_for_idl_and_matlab():
    source = (ROOT / "tests/mount/test_recipes.py").read_text()
    followed = set(re.findall(r'follow\("(.*?)"\)', source))
    assert set(RECIPES) - followed == {"Before you start", "Read from IDL or MATLAB"}


def test_info_shows_the_archive_s_records_and_times(follow, times):
    _, merge, _ = follow("Explore an archive")
    first, last = times[[0, -1]].astype("M8[s]")
    assert re.search(rf"^Epoch +{len(times)} +{first} +{last}$", merge, re.M)


def test_a_month_is_plotted_by_cdffs_and_by_matplotlib(follow, tmp_path, times, field):
    assert follow("Plot a month")[1] == f"{field.shape} {times[0]} {times[-1]}\n"
    for name in "march.png", "mine.png":
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_the_clean_mean_leaves_out_fill(follow, field):
    (output,) = follow("Get clean data")
    bz = field[:1440, 2]
    assert_shows(output.splitlines()[1], [np.isnan(bz).sum(), np.nanmean(bz)])


def test_xarray_gives_the_archive_s_means(follow, tmp_path, field):
    (daily,) = follow("Use xarray and dask")
    assert_shows(daily, np.nanmean(field[:, 2].reshape(3, -1), axis=1))
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "march.nc")["B"], field)


@pytest.mark.needs("gfortran", "cc", "gnuplot")
def test_other_languages_read_the_archive_s_values(follow, tmp_path, times, field):
    fortran, c, gnuplot, od = follow("Read from Fortran, C or gnuplot")
    assert_shows(fortran, [len(times), times[0].astype("M8[s]").astype(int), *field[0]])
    assert_shows(c, field[0])
    assert_shows(gnuplot, [np.nanmax(field[:, 2])])
    assert_shows(od, field[0])
    assert "03/02" in (tmp_path / "march.svg").read_text()


def test_a_fix_changes_one_value_and_one_attribute(follow, archive):
    follow("Fix a value")
    wanted = nasa.read(DEMO / DAY)
    wanted["B"].values = wanted["B"].values.copy()
    wanted["B"].values[10, 2] = 0.5
    wanted["B"].attributes["FIELDNAM"] = nasa.Entry("CDF_CHAR", b"B in GSE")
    assert_same(nasa.read(archive / DAY), wanted)


def test_the_derived_variable_passes_the_istp_checks(follow, archive, field):
    follow("Add a derived variable")
    total = np.linalg.norm(field[:1440], axis=1)
    saved = nasa.read(archive / DAY)["B_total"]
    assert_equal(saved.values, np.where(np.isnan(total), FILL, total))
    with pycdf.CDF(str(archive / DAY)) as cdf:
        assert istp.VariableChecks.all(cdf["B_total"]) == []


@pytest.mark.needs("gfortran")
def test_numpy_and_fortran_each_build_a_cdf(follow, archive, times):
    follow("Build a CDF from nothing")
    density, wind = nasa.read(archive / "density.cdf"), nasa.read(archive / "wind.cdf")
    assert_equal(density["Epoch"].times, times[[0, 60, 120]])
    assert_equal(density["n"].values, np.array([4.5, 5.25, 6], "f4"))
    assert density.attributes["TEXT"][0].value == "Synthetic densities"
    assert_equal(wind["Epoch"].times, times[:2])
    assert_equal(wind["V"].values, np.array([[-400.5, 10.5, 2.5], [-410.5, 12.5, 1.5]], "f4"))
    assert wind["V"].attributes["UNITS"].value == "km/s"


def test_a_copied_and_renamed_variable_keeps_its_values_and_attributes(follow, archive, days):
    follow("Copy and rename a variable")
    copy, source = nasa.read(archive / "copy.cdf"), days[0]
    for new, old in {"Time": "Epoch", "B_gse": "B", "B_raw": "B", "B_labels": "B_labels"}.items():
        assert_equal(copy[new].values, source[old].values)
    pointer = {"DEPEND_0": nasa.Entry("CDF_CHAR", b"Time")}
    assert copy["B_gse"].attributes == source["B"].attributes | pointer


def test_an_event_holds_the_records_on_both_sides_of_midnight(follow, tmp_path, times, field):
    follow("Cut an event")
    event = nasa.read(tmp_path / "event.cdf")
    assert_equal(event["Epoch"].times, times[1410:1500])
    assert_equal(event["B"].values, field[1410:1500])


def test_the_table_holds_the_month_with_empty_fields_for_fill(follow, tmp_path, times, field):
    follow("Get one table")
    _, *rows = csv.reader((tmp_path / "march.csv").read_text().splitlines())
    assert_equal(np.array([row[0] for row in rows], "M8[ns]"), times)
    values = [[float(text) if text else np.nan for text in row[1:]] for row in rows]
    np.testing.assert_array_equal(np.array(values, "f4"), field)


@pytest.fixture(scope="module")
def plasma():
    return nasa.read(DEMO.parent / "plasma/demo_l2_plasma_20190301_v01.cdf")


def numbers_in(table):
    rows = [line.split(",") for line in table.splitlines() if not line.startswith("time")]
    return np.array([row[1:] for row in rows], float)


def test_the_good_mean_takes_only_records_without_a_flag(follow, plasma):
    (output,) = follow("Keep good-quality data")
    density, quality = plasma["density"].values, plasma["quality"].values
    wanted = [[density.mean()], [density[quality == 0].mean()]]
    np.testing.assert_allclose(numbers_in(output), wanted, rtol=1e-6)


def test_two_instruments_share_the_rows_of_one_table(follow, field, plasma):
    (output,) = follow("Put two instruments on one clock")
    hour = (plasma["Epoch"].times - np.datetime64("2019-03-01")) // np.timedelta64(1, "h")
    wanted = [
        [*np.nanmean(field[60 * h :][:60], 0, "f8"), plasma["density"].values[hour == h].mean()]
        for h in (10, 11)
    ]
    np.testing.assert_allclose(numbers_in(output), wanted, rtol=1e-6)


def test_both_versions_of_the_daily_file_pass_the_istp_checks(follow, archive):
    follow("Make and reissue a daily file")
    for version, wanted in ("01", [4, FILL, 6]), ("02", [6, FILL, 9]):
        path = archive / f"demo_l2_plasma_20190302_v{version}.cdf"
        saved = nasa.read(path)
        assert_equal(saved["density"].values, np.array(wanted, "f4"))
        assert saved.attributes["Data_version"][0].value == version
        assert not saved["grades"].record_varying
        with pycdf.CDF(str(path)) as cdf:
            assert istp.FileChecks.all(cdf) == []


def test_the_backup_brings_back_every_byte(follow, archive):
    follow("Undo an edit")
    assert (archive / DAY).read_bytes() == (DEMO / DAY).read_bytes()


def test_the_refused_write_leaves_the_cdf_as_it_was(follow, archive):
    follow("Find out why a write was refused")
    assert (archive / DAY).read_bytes() == (DEMO / DAY).read_bytes()
