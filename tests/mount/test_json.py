"""Editing attributes, compression and the checksum through the JSON files."""

import errno
import json
import re
from contextlib import contextmanager

import numpy as np
import pytest

from support import catalog, nasa
from support.checks import assert_same, facts, peers_that_read, sh, stems
from support.library import DTYPES
from support.nasa import Entry


@contextmanager
def editing(path):
    document = facts(path)
    yield document
    path.write_text(json.dumps(document))


def entry(kind, value):
    data = value.encode() if isinstance(value, str) else np.array(value, DTYPES[kind]).tobytes()
    return Entry(f"CDF_{kind}", data)


@pytest.mark.parametrize("name", catalog.saveable())
def test_adding_attributes_keeps_the_bytes_of_all_others(subject, name):
    cdf = subject(name)
    wanted = cdf.saved()
    with editing(cdf / "@file.json") as document:
        document["attributes"]["History"] = ["edited"]
    wanted.attributes["History"] = {0: entry("CHAR", "edited")}
    for variable, stem in list(stems(cdf.directory).items())[:2]:
        with editing(cdf / f"{stem}.json") as document:
            document["attributes"]["GAIN"] = 1.5
        wanted[variable].attributes["GAIN"] = entry("DOUBLE", 1.5)
    assert_same(cdf.saved(), wanted)


STYLES = {
    "byte-order-mark": lambda document: "\ufeff" + json.dumps(document),
    "crlf-and-tabs": lambda document: json.dumps(document, indent="\t").replace("\n", "\r\n"),
    "sorted-keys": lambda document: json.dumps(document, sort_keys=True, ensure_ascii=False),
}


@pytest.mark.parametrize("style", STYLES)
def test_json_as_people_save_it_means_the_same(subject, style):
    cdf = subject("odd-attributes.cdf")
    wanted = cdf.saved()
    for name in ("counts.json", "@file.json"):
        (cdf / name).write_bytes(STYLES[style](facts(cdf / name)).encode())
    assert_same(cdf.saved(), wanted)


@pytest.mark.needs("jq")
@pytest.mark.parametrize("name", ["odd-attributes.cdf", "pad-not-stored.cdf"])
def test_a_pass_through_jq_changes_nothing(subject, name):
    cdf = subject(name)
    wanted = cdf.saved()
    sh('for file in *.json; do jq . "./$file" > tmp; mv tmp "$file"; done', cdf.directory)
    assert_same(cdf.saved(), wanted)


def test_a_missing_attribute_is_deleted_and_a_missing_key_is_unchanged(subject):
    cdf = subject("gzip-variable.cdf")
    wanted = cdf.saved()
    for name in ("B.json", "@file.json"):
        (cdf / name).write_text("{}")
    assert_same(cdf.saved(), wanted)
    (cdf / "B.json").write_text('{"attributes": {"FILLVAL": -1e31}}')
    (cdf / "@file.json").write_text('{"attributes": {}}')
    del wanted["B"].attributes["UNITS"], wanted["B"].attributes["DEPEND_0"]
    del wanted.attributes["Project"]
    assert_same(cdf.saved(), wanted)
    assert facts(cdf / "B.json")["shape"] == [100, 3]


@pytest.mark.parametrize(
    ("attribute", "value", "cdf_type", "wanted"),
    [
        ("FILLVAL", -1, None, entry("REAL4", -1)),
        ("VALIDMIN", [-5, 0.5], None, entry("REAL4", [-5, 0.5])),
        ("VALIDMAX", 5, None, entry("REAL4", 5)),
        ("NEW", 5, None, entry("INT4", 5)),
        ("NEW", [1, -(2**31)], None, entry("INT4", [1, -(2**31)])),
        ("NEW", 2**31, None, entry("DOUBLE", 2**31)),
        ("NEW", [1, 0.5], None, entry("DOUBLE", [1, 0.5])),
        ("NEW", "µT", None, entry("CHAR", "µT")),
        ("NEW", "NaN", None, entry("CHAR", "NaN")),
        ("NEW", ["one", "two"], None, entry("CHAR", "one\\N two")),
        ("NEW", 200, "CDF_UINT1", entry("UINT1", 200)),
        ("NEW", str(2**53 + 1), "CDF_INT8", entry("INT8", 2**53 + 1)),
        ("NEW", "-Infinity", "CDF_REAL4", entry("REAL4", -np.inf)),
        ("NEW", "1970-01-01T00:00:00.001", "CDF_EPOCH", entry("EPOCH", 62_167_219_200_001)),
        (
            "NEW",
            "2016-12-31T23:59:60.500000000",
            "CDF_TIME_TT2000",
            entry("TIME_TT2000", nasa.tt2000("2017-01-01") - 500_000_000),
        ),
        ("FILLVAL", -1e31, "CDF_DOUBLE", entry("DOUBLE", -1e31)),
    ],
)
def test_a_value_takes_the_given_type_or_the_fitting_one(
    subject, attribute, value, cdf_type, wanted
):
    cdf = subject("gzip-variable.cdf")
    with editing(cdf / "B.json") as document:
        document["attributes"][attribute] = value
        if cdf_type:
            document["attribute_types"][attribute] = cdf_type
    assert cdf.saved()["B"].attributes[attribute] == wanted
    assert facts(cdf / "B.json")["attributes"][attribute] == value


def test_an_empty_string_is_stored_so_that_nasas_library_accepts_it(plain):
    with editing(plain / "B.json") as document:
        document["attributes"]["UNITS"] = ""
    assert plain.saved()["B"].attributes["UNITS"].value.strip(" \0") == ""


def test_global_entries_keep_their_numbers_and_types(subject):
    cdf = subject("odd-attributes.cdf")
    wanted = cdf.saved()
    with editing(cdf / "@file.json") as document:
        document["attributes"]["Gaps"] = [None, "second", "third", None, 5]
        document["attributes"]["Mixed"][1] = [1, 2, 3]
    texts = {1: entry("CHAR", "second"), 2: entry("CHAR", "third")}
    wanted.attributes["Gaps"] = {**texts, 4: entry("INT4", 5)}
    wanted.attributes["Mixed"][1] = entry("INT2", [1, 2, 3])
    assert_same(cdf.saved(), wanted)


@pytest.mark.parametrize("name", ["gzip-variable.cdf", "version-2.7.cdf", "sparse-previous.cdf"])
@pytest.mark.parametrize("file", ["B.json", "@file.json"])
def test_compression_changes_to_each_codec_and_back(subject, name, file):
    cdf = subject(name)
    wanted = cdf.saved()
    for codec in ("rle", "huffman", "adaptive-huffman", "gzip:9", "none"):
        (cdf / file).write_text(json.dumps({"compression": codec}))
        (wanted["B"] if file == "B.json" else wanted.storage).compression = codec
        assert_same(cdf.saved(), wanted)
        assert facts(cdf / file)["compression"] == codec


@pytest.mark.parametrize("name", ["plain.cdf", "gzip-file.cdf"])
def test_a_checksum_is_added_and_removed(subject, name):
    cdf = subject(name)
    wanted, peers = cdf.saved(), peers_that_read(cdf.source)
    for checksum in ("md5", "none"):
        with editing(cdf / "@file.json") as document:
            document["checksum"] = wanted.storage.checksum = checksum
        assert_same(cdf.saved(), wanted)
        assert peers_that_read(cdf.source) >= peers


def test_version_2_takes_no_checksum_since_nasa_s_library_would_not_keep_it(subject):
    cdf = subject("version-2.7.cdf")
    with cdf.refuses(errno.EINVAL):
        (cdf / "@file.json").write_text('{"checksum": "md5"}')
    assert "checksum needs CDF 3" in cdf.causes()


def test_a_name_that_no_variable_uses_any_more_can_become_a_global_attribute(plain):
    wanted = plain.saved()
    with editing(plain / "B.json") as document:
        document["attributes"]["Mission"] = "misplaced"
    with editing(plain / "B.json") as document:
        del document["attributes"]["Mission"]
    with editing(plain / "@file.json") as document:
        document["attributes"]["Mission"] = ["demo"]
    wanted.attributes["Mission"] = {0: entry("CHAR", "demo")}
    assert_same(plain.saved(), wanted)


@pytest.mark.parametrize("name", ["stale-eof.cdf", "entry-with-wrong-attribute-number.cdf"])
def test_saving_json_that_says_the_same_leaves_the_file_alone(subject, name):
    cdf = subject(name)
    with cdf.untouched():
        for path in cdf.directory.glob("*.json"):
            with editing(path):
                pass


@pytest.mark.parametrize(
    ("file", "change", "culprit"),
    [
        ("B.json", {"name": "C"}, "name"),
        ("B.json", {"dtype": "<f8"}, "dtype"),
        ("B.json", {"shape": [50, 6]}, "shape"),
        ("B.json", {"pad": 0}, "pad"),
        ("B.json", {"sparse": "pad"}, "sparse"),
        ("B.json", {"UNITS": "pT"}, "UNITS"),
        ("B.json", {"compression": "zstd"}, "compression"),
        ("B.json", {"compression": "gzip:10"}, "gzip"),
        ("B.json", {"attributes": []}, "attributes"),
        ("B.json", {"attributes": {"NEW": {"a": 1}}}, "NEW"),
        ("B.json", {"attributes": {"NEW": [1, "a"]}}, "NEW"),
        ("B.json", {"attributes": {"FILLVAL": 1e300}}, "FILLVAL"),
        ("B.json", {"attributes": {"NEW": 300}, "attribute_types": {"NEW": "CDF_INT1"}}, "NEW"),
        ("B.json", {"attributes": {"NEW": 0.5}, "attribute_types": {"NEW": "CDF_INT4"}}, "NEW"),
        ("B.json", {"attributes": {"NEW": 1}, "attribute_types": {"NEW": "CDF_INT3"}}, "CDF_INT3"),
        ("B.json", {"attributes": {"Project": "a global attribute's name"}}, "Project"),
        ("B.json", {"attributes": {"N" * 257: 1}}, "256 bytes"),
        ("B.json", {"attributes": {"Auflösung": 1}}, "ASCII"),
        ("B.json", {"attributes": {"NEW": "a\0b"}}, "NUL"),
        ("Epoch.json", {"attributes": {"VALIDMIN": "2019-02-30T00:00:00"}}, "2019-02-30"),
        ("@file.json", {"attributes": {"Δt": ["1 s"]}}, "ASCII"),
        ("@file.json", {"attributes": {"UNITS": ["a variable attribute's name"]}}, "UNITS"),
        ("@file.json", {"encoding": "network"}, "encoding"),
        ("@file.json", {"variables": {}}, "variables"),
        ("@file.json", {"checksum": "sha1"}, "checksum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_einval_and_status_names_it(plain, file, change, culprit):
    with plain.refuses(errno.EINVAL), editing(plain / file) as document:
        document.update(change)
    assert culprit in plain.causes()


@pytest.mark.parametrize("mistake", ['"pT",}}', "NaN}}", "pT}}", '"pT"}} trailing', '"p'])
def test_a_syntax_error_is_einval_and_status_gives_its_line(plain, mistake):
    with plain.refuses(errno.EINVAL):
        (plain / "B.json").write_text('{\n"attributes": {\n"UNITS": ' + mistake)
    assert re.search(r"line 3\b", plain.causes())
