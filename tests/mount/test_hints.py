"""What the commands do to lead a newcomer on: the views, an example, and a guess at a name."""

import re

import pytest

from support import DEMO, ROOT
from support.days import data, day
from support.mounts import cdffs

pytestmark = pytest.mark.no_fuse
MERGE = DEMO / "@merged/demo_l2_mag"


def test_the_manual_help_and_info_name_the_same_views():
    table = (ROOT / "docs/views.md").read_text().split("\n## ")[1]
    words = set(re.findall(r"`@([a-z]+)", table)) - {"merged"}
    assert {"mean", "where", "linear", "nan", "data"} < words
    for arguments in ["--help"], ["info", "--help"], ["info", MERGE]:
        text = cdffs(*arguments).stdout.partition("\nViews")[2].split("\n\n")[0]
        assert set(re.findall(r" @([a-z]+)", text)) == words


def test_info_offers_a_science_variable_before_times_and_flags(archive):
    first = {"Year": data([2019], "i2"), "Q_FLAG": data([0]), "n": data([1], "i4")}
    path = day(archive, 1, data([b"a"], "S1"), **first, Time_PB5=data([1]), density=data([5]))
    assert "@plot/density.png" in cdffs("info", path).stdout


def test_a_misspelt_variable_gets_the_nearest_name_if_any_is_near():
    assert "the nearest is B_labels" in cdffs("convert", MERGE, "-", "--vars=B,b_lables").stderr
    refusal = cdffs("convert", MERGE, "-", "--vars=xyz").stderr
    assert "no variable" in refusal
    assert "nearest" not in refusal


def test_one_file_is_exported_under_a_name_that_has_its_suffix(tmp_path):
    (tmp_path / "old.png").mkdir()
    for to in "my.png", "new/my.png", "old.png", "slash.png/", "plain":
        assert cdffs("export", MERGE / "@plot/B.png", f"{tmp_path}/{to}").returncode == 0
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"my.png", "new/my.png", "old.png/B.png", "slash.png/B.png", "plain/B.png"}
    assert (tmp_path / "my.png").read_bytes().startswith(b"\x89PNG")
