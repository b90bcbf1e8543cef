"""Changes show at the next open, in an archive too long to look at every file at every open."""

import os
import shutil

import numpy as np
import pytest

from support import mounts
from support.days import (
    day,
    holds,
    hours,
)


@pytest.fixture
def long_archive(archive):
    """100 daily files of one record each, whose B is 1."""
    first = day(archive / "all/data", 1, [1])
    template, start = first.read_bytes(), hours("2019-03-01", 1)
    for number, date in enumerate(np.arange("2019-03-01", 100, dtype="M8[D]")):
        copy = template.replace(start.tobytes(), (start + number * 86_400 * 10**9).tobytes())
        first.with_name(f"sc_{date.item():%Y%m%d}_v01.cdf").write_bytes(copy)
    return first.parent


def test_a_new_changed_or_removed_file_shows_at_the_very_next_open(long_archive, tmp_path, view):
    holds(view, [1] * 100)
    (long_archive / "sc_20190301_v01.cdf").write_bytes(day(tmp_path, 1, [2, 2]).read_bytes())
    holds(view, [2, 2] + [1] * 99)
    day(long_archive / "new/deep", 2, [3], "v02")
    holds(view, [2, 2, 3] + [1] * 98)
    (long_archive / "sc_20190301_v01.cdf").unlink()
    holds(view, [3] + [1] * 98)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_change_behind_a_link_shows_at_the_very_next_open(long_archive, tmp_path, view, link):
    target = day(tmp_path / "elsewhere", 1, [2], "v02")
    link(target, long_archive / target.name)
    holds(view, [2] + [1] * 99)
    target.write_bytes(day(tmp_path, 1, [3, 3]).read_bytes())
    holds(view, [3, 3] + [1] * 99)


def test_a_linked_directory_that_is_replaced_or_appears_shows(long_archive, tmp_path, view):
    (long_archive / "more").symlink_to(tmp_path / "above/more")
    holds(view, [1] * 100)
    day(tmp_path / "above/more", 1, [2], "v02")
    holds(view, [2] + [1] * 99)
    (tmp_path / "above").rename(tmp_path / "old")
    day(tmp_path / "above/more", 1, [3], "v02")
    holds(view, [3] + [1] * 99)


def test_a_renamed_ancestor_leads_to_the_files_that_are_there_now(long_archive, archive, mount):
    view = mount() / "all/data/@merged/sc"
    holds(view, [1] * 100)
    shutil.move(archive / "all", archive / "old")
    day(long_archive, 1, [2])
    holds(view, [2])


def test_a_merge_holds_no_descriptor(long_archive, view):
    pid = mounts.status(view.parents[1])["pid"]

    def sources_open():
        links = [os.path.realpath(entry) for entry in os.scandir(f"/proc/{pid}/fd")]
        return [link for link in links if link.startswith(str(long_archive))]

    with (view / "B.bin").open("rb") as file:
        assert len(file.read()) == 400
        mounts.wait_until(lambda: not sources_open())
