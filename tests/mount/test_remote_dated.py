"""A range of a dated tree on a server lists few directories, and still has all its records."""

import errno

import numpy as np
import pytest

from support.checks import fails_with
from support.days import day, holds, hours, write


def empty_days(root, spell=lambda date: f"{date:%Y/%m/%d}"):
    for date in np.arange("2018-01-01", "2021-01-01", dtype="M8[D]"):
        (root / spell(date.item())).mkdir(parents=True, exist_ok=True)


@pytest.mark.parametrize("form", ["%Y/%m/%d", "%Y/%j", "%Y%m%d", "fgm/%Y/%Y-%m/%d"])
def test_one_day_lists_few_directories(site, archive, mount, form):
    empty_days(archive, lambda date: format(date, form))
    for number in (4, 5, 6, 20):
        day(archive / format(np.datetime64(f"2019-03-{number:02}").item(), form), number, [number])
    point = mount(source=site.url)
    holds(point / "@merged/sc/@2019-03-05", [5])
    with fails_with(errno.ENOENT):
        (point / "@merged/typo/@2019-03-05").stat()
    assert len(site.requests) <= 30


def test_a_long_file_in_the_directory_of_its_start_is_found(site, archive, mount):
    for month in range(1, 13):
        path = archive / f"2019/{month:02}/01/sc_2019{month:02}01_v01.cdf"
        write(path, hours(f"2019-{month:02}-01", 28, step=24), B=100 * month + np.arange(1, 29))
    holds(mount(source=site.url) / "@merged/sc/@2019-03-20", [320])
    assert "/2019/09/" not in site.paths


def test_each_instrument_has_its_own_nearest_directory(site, archive, mount):
    empty_days(archive / "busy")
    write(archive / "rare/2017/sc_20170101_v01.cdf", hours("2017-01-01", 3, 24 * 365), B=[7, 8, 9])
    write(archive / "rare/2021/sc_20210101_v01.cdf", hours("2021-01-01", 1), B=[11])
    holds(mount(source=site.url) / "@merged/sc/@2019-01-01", [9])


def test_directories_that_only_look_like_years_are_all_listed(site, archive, mount):
    for number in range(1, 11):
        day(archive / str(2014 + number), number, [number])
    holds(mount(source=site.url) / "@merged/sc/@2019-03-10", [10])
