"""What a mount shows of each fixture, against NASA's library."""

import hashlib
import mmap
import os
import re

import numpy as np
import pytest

from support import FIXTURES, catalog, mounts, nasa
from support.checks import assert_equal, facts, load, stems, words

every_fixture = pytest.mark.parametrize("name", catalog.names())


@pytest.fixture(scope="module")
def point(io_mode):
    with mounts.mounted(FIXTURES, "--read-only", *io_mode) as point:
        yield point


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@every_fixture
def test_values_are_the_bytes_that_nasas_library_returns(point, name):
    expected = facts(FIXTURES.parent / "expected" / f"{name.partition('.cdf')[0]}.json")
    directory, listing = point / name, {"@file.json"}
    assert list(stems(directory)) == list(expected["variables"])
    for variable, stem in stems(directory).items():
        wanted, shown = expected["variables"][variable], facts(directory / f"{stem}.json")
        for key in ("cdf_type", "dtype", "shape"):
            assert shown[key] == wanted[key], variable
        assert sha256(directory / f"{stem}.bin") == wanted["sha256"], variable
        assert (directory / f"{stem}.bin").stat().st_size == load(directory, stem).nbytes
        listing |= {f"{stem}.bin", f"{stem}.npy", f"{stem}.json"}
        if "datetime64_sha256" in wanted:
            assert sha256(directory / f"{stem}.datetime64") == wanted["datetime64_sha256"], variable
            listing.add(f"{stem}.datetime64")
    assert sorted(os.listdir(directory)) == sorted(listing)


@every_fixture
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_npy_files_hold_numbers_times_and_text(point, name, mmap_mode):
    contents = catalog.reference(FIXTURES / name)
    for variable, stem in stems(point / name).items():
        wanted, got = contents[variable], np.load(point / name / f"{stem}.npy", mmap_mode)
        if wanted.values.dtype.kind == "S":
            assert (got.dtype.kind, got.shape) == ("U", wanted.values.shape)
            assert words(got) == words(wanted.values)
        else:
            assert_equal(got, wanted.times if wanted.cdf_type in nasa.TIME_TYPES else wanted.values)


@every_fixture
def test_json_files_tell_how_the_file_and_its_variables_are_stored(point, name):
    contents, shown = catalog.reference(FIXTURES / name), facts(point / name / "@file.json")
    for key in ("version", "encoding", "majority", "compression", "checksum"):
        assert shown[key] == getattr(contents.storage, key)
    assert list(shown["attributes"]) == list(contents.attributes)
    for variable, stem in stems(point / name).items():
        wanted, shown = contents[variable], facts(point / name / f"{stem}.json")
        for key in ("record_varying", "compression", "sparse"):
            assert shown[key] == getattr(wanted, key), variable
        assert list(shown["attributes"]) == list(wanted.attributes)
        if wanted.values.dtype.kind != "S" and wanted.cdf_type not in nasa.TIME_TYPES:
            assert wanted.values.dtype.type(shown["pad"]).tobytes() == wanted.pad, variable


@pytest.mark.parametrize(
    "path",
    [
        "plain.cdf/B.bin",
        "plain.cdf/B.json",
        "plain.cdf/Epoch.npy",
        "gzip-variable.cdf/B.npy",
        "leap-seconds.cdf/edges.datetime64",
        "nested-vxrs.cdf/counts.bin",
        "sparse-previous.cdf/B.bin",
        "special-times.cdf/epoch16.datetime64",
        "types-vax-column.cdf/real8.bin",
        "types-network-column.cdf/char.npy",
    ],
)
def test_any_offset_and_length_reads_a_piece_of_the_whole(point, path):
    rng = np.random.default_rng(0)
    with (point / path).open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        spans = [(size, 1), (size + 99, 1), (size - 1, 9), *rng.integers(0, size, (60, 2))]
        pieces = [os.pread(file.fileno(), length, offset) for offset, length in spans]
        whole = file.read()
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            assert mapped[:] == whole
    assert len(whole) == size
    assert pieces == [whole[offset : offset + length] for offset, length in spans]


def test_a_variables_json_says_how_to_read_it(point):
    assert facts(point / "gzip-variable.cdf/B.json") == {
        "name": "B",
        "dtype": "<f4",
        "shape": [100, 3],
        "cdf_type": "CDF_REAL4",
        "record_varying": True,
        "compression": "gzip:6",
        "sparse": "none",
        "pad": -1e30,
        "time": "Epoch",
        "attributes": {"DEPEND_0": "Epoch", "UNITS": "nT", "FILLVAL": -1e31},
        "attribute_types": {"FILLVAL": "CDF_REAL4"},
    }
    assert facts(point / "shapes.cdf/constant.json")["time"] is None


def test_the_files_json_lists_its_variables(point):
    assert facts(point / "plain.cdf/@file.json")["variables"] == {
        "Epoch": {"stem": "Epoch", "dtype": "<i8", "shape": [100]},
        "B": {"stem": "B", "dtype": "<f4", "shape": [100, 3]},
    }


@pytest.mark.parametrize(
    ("attribute", "value", "cdf_type"),
    [
        ("NULS", "text", None),
        ("STRINGS", ["one", "two"], None),
        ("LATIN_1", "µT", None),
        ("UTF_8", "µT", None),
        ("QUOTES", 'a "b" \\ \t', None),
        ("UNSIGNED", "text", "CDF_UCHAR"),
        ("NOT_FINITE", ["NaN", "Infinity", "-Infinity"], "CDF_REAL8"),
        ("BIG", [2**53 - 1, str(2**53 + 1), str(-(2**63))], "CDF_INT8"),
        ("TENTH", 0.1, "CDF_REAL4"),
        ("FILLVAL", 1e300, "CDF_REAL8"),
        ("EPOCH", ["2019-03-01T00:00:00.001", "9999-12-31T23:59:59.999"], "CDF_EPOCH"),
        ("EPOCH16", "2019-03-01T00:00:00.000000000001", "CDF_EPOCH16"),
        (
            "TT2000",
            ["2019-03-01T00:00:00.000000001", "9999-12-31T23:59:59.999999999"],
            "CDF_TIME_TT2000",
        ),
    ],
)
def test_attributes_are_json_that_any_tool_can_carry(point, attribute, value, cdf_type):
    shown = facts(point / "odd-attributes.cdf/counts.json")
    assert shown["attributes"][attribute] == value
    assert shown["attribute_types"].get(attribute) == cdf_type


def test_a_global_attribute_is_a_list_of_entries_with_null_for_a_gap(point):
    shown = facts(point / "odd-attributes.cdf/@file.json")
    assert shown["attributes"] == {
        "Gaps": ["first", None, "third"],
        "Mixed": ["text", [412, 413], 0.1],
        "Nothing": [],
        "Blanks": ["its name ends in blanks"],
    }
    assert list(shown["attribute_types"]) == ["Mixed"]
    assert shown["attribute_types"]["Mixed"][1:] == ["CDF_INT2", "CDF_REAL8"]


def test_unsorted_empty_and_misnumbered_entries_find_their_place(point):
    text = facts(point / "unsorted-entries.cdf/@file.json")["attributes"]["TEXT"]
    assert text == ["first", "second", "third"]
    for name, units in (("without-elements", ""), ("with-wrong-attribute-number", "nT")):
        assert facts(point / f"entry-{name}.cdf/B.json")["attributes"]["UNITS"] == units


def test_entries_of_r_and_z_variables_with_the_same_number_stay_apart(point):
    for stem, attributes in (("Epoch", {}), ("grid", {"UNITS": "r"}), ("z", {"UNITS": "z"})):
        assert facts(point / f"r-variables.cdf/{stem}.json")["attributes"] == attributes


def test_names_are_escaped_only_where_a_file_name_needs_it(point):
    assert stems(point / "odd-names.cdf") == {
        "Epoch": "Epoch",
        "epoch": "epoch",
        "a/b": "a%2Fb",
        "a%2Fb": "a%252Fb",
        "back\\slash": "back%5Cslash",
        "with space": "with space",
        ".hidden": "%2Ehidden",
        "..": "%2E.",
        "@nan": "%40nan",
        "B": "B",
        "B.bin": "B.bin",
        "=1+1": "=1+1",
        "x" * 255: "x" * 200 + "@12",
        "blanks": "blanks",
    }
    unprintable = stems(point / "unprintable-names.cdf")
    assert re.fullmatch("é{98,102}@3", unprintable.pop("é" * 125))
    assert unprintable == {"tab\there": "tab%09here", "café": "caf%E9", "Δv": "Δv", "": "@4"}


@pytest.mark.parametrize("name", ["b.bin", "B", "B.BIN", "B.datetime64", "B.bin.bin", "@error.txt"])
def test_a_name_that_is_not_listed_does_not_exist(point, name):
    assert not (point / "plain.cdf" / name).exists()


def test_an_instant_inside_a_leap_second_keeps_times_sorted(point):
    times = np.load(point / "leap-seconds.cdf/edges.npy")
    since_1972 = times[times >= np.datetime64("1972-01-02")]  # UTC stepped on New Year's Day.
    assert (np.diff(since_1972) >= np.timedelta64(0)).all()
    assert (times == np.datetime64("2016-12-31T23:59:59.999999999")).sum() == 4


def test_fill_pad_illegal_and_distant_times_are_nat(point):
    for stem, count in (("tt2000", 4), ("epoch", 4), ("epoch16", 2)):
        assert np.isnat(np.load(point / f"special-times.cdf/{stem}.npy")[:count]).all()
