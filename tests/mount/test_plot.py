"""`@plot/B.png` is a whole PNG that shows every spike and every gap."""

import os
import subprocess

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

from support import build, nasa
from support.mounts import cdffs, status

no_fuse = pytest.mark.no_fuse
DATA = np.s_[56:344, 104:1040]
ROWS, COLUMNS = 288, 936


@pytest.fixture
def plot(archive, tmp_path):
    """The pixels inside the axes, from the bottom up. Times are in seconds."""

    def draw(seconds, values, table=None, table_attributes=None, view=".", **attributes):
        times = nasa.tt2000("2019-03-01") + (np.asarray(seconds) * 1e9).astype("i8")
        with build.create(archive / "a.cdf") as cdf:
            cdf.add("Epoch", times, "TIME_TT2000")
            cdf.add("x", values, attributes={"DEPEND_0": "Epoch", "DEPEND_1": "e", **attributes})
            if table is not None:
                cdf.add("e", table, constant=len(table) != len(times), attributes=table_attributes)
        result = cdffs("export", archive / "a.cdf" / view / "@plot/x.png", tmp_path)
        assert result.returncode == 0, result.stderr
        with Image.open(tmp_path / "x.png") as image:
            assert image.size == (1200, 400)
            return np.asarray(image.convert("RGB"), int)[DATA][::-1]

    return draw


def coloured(pixels):
    """The grid, the text and the background are grey."""
    return np.ptp(pixels, axis=-1) > 30


def level(pixels):
    """From 0 to 1 along the colour bar."""
    bar = colormaps["viridis"](np.linspace(0, 1, 101))[:, :3] * 255
    return np.abs(pixels[..., np.newaxis, :] - bar).sum(axis=-1).argmin(axis=-1) / 100


def test_listing_draws_nothing_and_cp_gets_a_whole_png(archive, mount, tmp_path):
    times, b = build.tt2000("2019-03-01", 9000), build.field(9000)
    others = {
        "matrix": np.ones((9000, 2, 2)),
        "note": np.full(9000, b"x"),
        "n": np.ones(9000, "i2"),
    }
    build.series(archive / "a.cdf", times, "gzip", B=b, **others)
    plots = (point := mount()) / "a.cdf/@plot"
    subprocess.run(["ls", "-l", plots], check=True, capture_output=True, timeout=20)
    assert sorted(os.listdir(plots)) == ["B.png", "n.png"]
    size = (plots / "B.png").stat().st_size
    assert status(point)["counters"]["blocks_inflated"] == 0
    subprocess.run(["cp", plots / "B.png", tmp_path], check=True, timeout=20)
    assert (tmp_path / "B.png").stat().st_size == size
    assert (tmp_path / "B.png").read_bytes().endswith(b"IEND\xaeB`\x82")
    with Image.open(tmp_path / "B.png") as image:
        image.verify()


@no_fuse
def test_one_record_among_many_shows_as_a_spike(plot):
    values = np.zeros(200_000, "f4")
    values[[50_100, 150_100]] = 1, -1
    drawn = coloured(plot(np.arange(len(values)), values))
    assert np.flatnonzero(drawn[ROWS - 20]).tolist() == [int(0.2505 * COLUMNS)]
    assert np.flatnonzero(drawn[20]).tolist() == [int(0.7505 * COLUMNS)]


@no_fuse
@pytest.mark.parametrize("components", [1, 20], ids=["lines", "spectrogram"])
def test_fill_invalid_values_and_a_jump_in_time_leave_gaps(plot, components):
    seconds = np.concatenate([np.arange(600), np.arange(700, 800, 0.1), np.arange(800, 1001, 5)])
    values = np.outer(2 + np.sin(seconds / 50), np.ones(components))
    values[100:200], values[300:400] = -1e31, 99
    assert coloured(plot(seconds, values, VALIDMAX=10.0))[:, int(0.35 * COLUMNS)].any()
    drawn = coloured(plot(seconds, values, view="@valid", VALIDMAX=10.0)).any(axis=0)
    second = np.arange(COLUMNS) * 1000 / COLUMNS
    distance = np.min([abs(second - middle) for middle in (150, 350, 650)], axis=0)
    assert not drawn[distance < 47].any()
    assert drawn[distance > 53].all()


@no_fuse
def test_scaletyp_log_spaces_decades_evenly(plot):
    drawn = coloured(plot(np.arange(300), np.repeat([1.0, 10, 100], 100), SCALETYP="log"))
    low, middle, high = (drawn[:, column].argmax() for column in (150, 450, 750))
    assert abs(middle - (low + high) / 2) <= 1 < high - low


@no_fuse
def test_a_spectrogram_follows_a_table_that_changes(plot):
    table = np.outer(np.repeat([1.0, 10], 50), [100, 10, 1])
    values = np.tile([1.0, 100, 10], (100, 1))
    facts = {"DISPLAY_TYPE": "spectrogram", "SCALETYP": "log"}
    pixels = plot(np.arange(100), values, table, {"SCALETYP": "log"}, **facts)
    rows_of_1_10_100_1000 = [5, ROWS // 3, 2 * ROWS // 3, ROWS - 5]
    early, late = (pixels[rows_of_1_10_100_1000, column] for column in (200, 700))
    np.testing.assert_allclose(level(early[:3]), [0.5, 1, 0], atol=0.05)
    np.testing.assert_allclose(level(late[1:]), [0.5, 1, 0], atol=0.05)
    assert not coloured(np.array([early[3], late[0]])).any()


@no_fuse
def test_a_change_of_cadence_changes_no_colour(plot):
    seconds = np.concatenate([np.arange(0, 500, 0.01), np.arange(500, 1000, 0.1)])
    values = np.outer(np.arange(len(seconds)) % 2 == 0, np.ones(20)) * 10.0
    values[50_000:], values[:, 0], values[:, 1] = 5, 0, 10
    levels = level(plot(seconds, values))[ROWS // 2]
    assert abs(levels - 0.5).max() < 0.05


@no_fuse
@pytest.mark.parametrize("transposed", [False, True])
def test_lower_and_upper_edges_place_the_rows(plot, transposed):
    edges = np.array([[0, 1, 8], [1, 4, 10]], "f4")
    table = edges.T if transposed else edges
    pixels = plot(range(9), np.tile([0.0, 1, 2], (9, 1)), table, DISPLAY_TYPE="spectrogram")[:, 99]
    at = (np.array([0.5, 1.5, 3.5, 9, 6]) * ROWS / 10).astype(int)
    assert level(pixels[at[:4]]).round(1).tolist() == [0, 0.5, 0.5, 1]
    assert not coloured(pixels[at[4]])


@no_fuse
def test_a_spectrogram_keeps_a_spike_and_noise_fits_its_file(plot):
    values = np.zeros((2000, 600), "f4")
    values[1001, 301] = 1
    bright = np.argwhere(plot(np.arange(2000), values)[..., 0] > 200)
    assert bright.tolist() == [[ROWS // 2, COLUMNS // 2]]
    noise = np.random.default_rng(0).random((COLUMNS, ROWS), "f4")
    assert coloured(plot(np.arange(COLUMNS), noise)).mean() > 0.99


@no_fuse
@pytest.mark.parametrize("components", [1, 20], ids=["lines", "spectrogram"])
@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize(
    ("seconds", "values", "shows"),
    [
        ([], [], False),
        ([0, 1], [-1e31, np.nan], False),
        ([0], [5], True),
        ([0, 0], [0, 0], True),
        ([9, 0, 5], [-1, -2, np.inf], True),
        ([0, 1e-9], [5e-324, 1e-323], True),
        ([-9e8, 7e9, 7e9], [-1.7e308, 1.7e308, 5e-324], True),
        ([0, 1], [1e15, 1e15 + 1], True),
    ],
)
def test_odd_values_and_times_give_a_picture(plot, seconds, values, shows, components, scale):
    values = np.outer(np.array(values, float), np.ones(components))
    text = {"CATDESC": "{x}\n\x1b 漢 " * 999, "UNITS": "\u0301" * 999, "SCALETYP": scale}
    assert coloured(plot(seconds, values, **text)).any() == shows
