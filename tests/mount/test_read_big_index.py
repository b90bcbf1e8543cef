"""A gzip variable of many blocks, whose heads are read only as they are needed."""

import errno

import numpy as np
import pytest

from support import build
from support.checks import assert_equal, fails_with
from support.records import Image

# A record takes 64 KiB, so NASA's library gives each a block. Noise stays a plain block.
VALUES = np.zeros((80, 16384), "i4") + np.arange(80, dtype="i4")[:, None]
VALUES[[45, 46, 60]] = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 16384))


@pytest.fixture
def source(archive):
    return build.series(archive / "a.cdf", build.tt2000("2019-03-01", 80), "gzip:6", B=VALUES)


def vxr_holding(image, record):
    """The VXR that links to a record's block, and the slot."""
    return next(
        (vxr, slot)
        for vxr in image.records("VXR")
        for slot in range(vxr["used"])
        if vxr["first", slot] == vxr["last", slot] == record
        and vxr.follow(("offset", slot)).kind != "VXR"
    )


def test_plain_blocks_among_compressed_ones_read(source, mount):
    assert len(Image(source).records("VVR")) > 1
    assert_equal(np.load(mount() / "a.cdf/B.npy"), VALUES)


def test_a_wrong_link_late_in_the_index_is_an_error_and_never_a_value(source, mount):
    with Image(source) as image:
        vxr, slot = vxr_holding(image, 72)
        vxr["offset", slot] += 40
    with fails_with(errno.EIO):
        np.fromfile(mount() / "a.cdf/B.bin", "i4")


def test_a_record_that_is_lost_from_the_index_is_an_error_and_not_a_pad_value(source, mount):
    with Image(source) as image:
        vxr, _ = vxr_holding(image, 1)
        vxr["used"] -= 1
    cdf = mount() / "a.cdf"
    with fails_with(errno.EIO):
        open(cdf / "B.bin", "rb").close()
    assert "missing from its index" in (cdf / "@error.txt").read_text()
