"""Values, indexing and attributes, against NASA's library, numpy and `cdffs export`."""

import json
import pickle
import shutil

import cdffs
import numpy as np
import pytest
import xarray as xr

from support import DEMO, FIXTURES, ROOT, build, mounts, nasa, pages
from support.checks import assert_equal
from support.days import NAN, constant, data, day, hours, write

pytestmark = pytest.mark.filterwarnings("ignore::cdffs.DataWarning")
CDFS = sorted(path.name for path in FIXTURES.glob("*.cdf*"))
CUBE = np.arange(600, dtype="f4").reshape(50, 4, 3)


def export(source, to):
    assert mounts.cdffs("export", source, to).returncode == 0
    return to


@pytest.mark.parametrize("name", CDFS)
def test_every_fixture_reads_as_its_files_do(name, tmp_path):
    files, dataset = export(FIXTURES / name, tmp_path), cdffs.open(FIXTURES / name)
    listed = json.loads((files / "@file.json").read_text())["variables"]
    # By name first, while no attribute has been parsed.
    for name, about in listed.items():
        assert_equal(dataset[name][...], np.load(files / f"{about['stem']}.npy"))
        raw = dataset[name].raw[...]
        assert (raw.dtype, list(raw.shape)) == (about["dtype"], about["shape"])
        assert raw.tobytes() == (files / f"{about['stem']}.bin").read_bytes()
    assert list(dataset) == list(dataset.load()) == list(listed)


@pytest.mark.parametrize(
    "name", ["types-network-column.cdf", "odd-names.cdf", "shapes.cdf", "odd-attributes.cdf"]
)
@pytest.mark.parametrize("mask", [True, False])
def test_the_engine_gives_what_xarray_makes_of_the_store(name, mask, tmp_path):
    store = export(FIXTURES / name / "@data.zarr", tmp_path / "a.zarr")
    ours = xr.open_dataset(FIXTURES / name, engine="cdffs", mask_and_scale=mask)
    xr.testing.assert_identical(ours, xr.open_dataset(store, mask_and_scale=mask))


@pytest.mark.parametrize("compress", ["none", "gzip"])
def test_big_reads_on_several_threads_are_nasas_values(archive, compress):
    path = build.series(
        archive / "a.cdf", build.tt2000("2019", 700_000), compress, B=build.field(700_000)
    )
    wanted, dataset = nasa.read(path), cdffs.open(path)
    arrays = dataset.load()
    assert_equal(arrays["B"], wanted["B"].values)
    assert_equal(arrays["Epoch"], wanted["Epoch"].times)
    assert_equal(dataset["B"][12_345:600_001], wanted["B"].values[12_345:600_001])
    assert_equal(dataset["B"][::-99_991, 1], wanted["B"].values[::-99_991, 1])


def random_part(rng, length):
    def end():
        return rng.choice([None, *rng.integers(-length - 3, length + 3, 2)])

    return [
        lambda: int(rng.integers(-length - 1, length + 1)),
        lambda: slice(end(), end(), rng.choice([None, 1, 2, -1, -3])),
        lambda: rng.integers(-length, length, [(2,), (2, 1), (0,)][rng.integers(3)]),
        lambda: rng.random(length) < 0.5,
        lambda: None,
        lambda: ...,
        lambda: bool(rng.integers(2)),
    ][rng.integers(7)]()


def outcome(values, key):
    try:
        result = values[key]
    except IndexError:
        return IndexError
    return type(result), result.shape, result.tobytes()


def test_any_index_gives_what_numpy_gives(archive):
    rng, variable = np.random.default_rng(1), cdffs.open(day(archive, 1, CUBE))["B"]
    for _ in range(3000):
        key = tuple(random_part(rng, length) for length in (*CUBE.shape, 2)[: rng.integers(5)])
        assert outcome(variable, key) == outcome(CUBE, key), key
    for key in (CUBE[..., 0] > 99, [], [3, 3], np.uint8(7), 1.5, "x", np.array([2**63], "u8")[:0]):
        assert outcome(variable, key) == outcome(CUBE, key), key


def test_xarray_indexes_each_axis_by_itself(archive):
    b = xr.open_dataset(day(archive, 1, CUBE), engine="cdffs", cache=False)["B"]
    assert_equal(b[-1, :, [2, 0]].values, CUBE[-1][:, [2, 0]])
    assert_equal(b[[7, 3], [1, 0], ::-1].values, CUBE[[7, 3]][:, [1, 0], ::-1])


def test_results_are_new_writable_arrays(archive):
    variable = cdffs.open(day(archive, 1, CUBE))["B"]
    variable[:][:] = 0
    assert_equal(np.asarray(variable), CUBE)
    assert_equal(np.array(list(variable)), CUBE)
    assert variable[:, 0].base is None, "it would keep all records in memory"


def test_attributes_have_their_stored_types(archive):
    limits = np.array([-5, 5], "i2")
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", hours("2019", 1), "TIME_TT2000")
        cdf.add("B", **data([1], UNITS="nT", FILLVAL=-1e31, LIMITS=limits))
        cdf.attribute("TEXT", {0: "first", 2: np.float64(2.5)})
    dataset = cdffs.open(archive / "a.cdf")
    b = dataset["B"]
    assert (b.cdf_type, b.time, b.attrs["UNITS"], b.ndim) == ("CDF_REAL4", "Epoch", "nT", 1)
    assert repr(b.attrs["FILLVAL"]) == repr(np.float32(-1e31))
    assert_equal(b.attrs["LIMITS"], limits)
    assert dataset.attrs == {"TEXT": ["first", None, 2.5]}


def test_a_view_tells_its_sources_and_what_it_left_out(archive):
    day(archive, 1, data([1, -1e31]), wide=data([[1, 2], [3, 4]]), table=constant([7]))
    day(archive, 2, data([3]), wide=data([[[1], [2]]]), table=constant([7]))
    view = cdffs.open(archive / "@merged/sc/@nan")
    assert_equal(view["B"][:], np.array([1, NAN, 3], "f4"))
    assert [source["records"] for source in view.sources] == [2, 1]
    assert [entry["variable"] for entry in view.left_out] == ["wide"]
    assert "wide" not in view
    with pytest.raises(KeyError, match="shape"):
        view["wide"]
    assert f"{view!r}\n" == mounts.cdffs("info", archive / "@merged/sc/@nan").stdout
    assert (
        cdffs.datasets(archive)
        == json.loads(mounts.cdffs("info", "--json", archive).stdout)["datasets"]
    )


def test_the_engine_applies_a_master_as_the_store_does(archive):
    write(archive / "sc_00000000_v01.cdf", hours("2019", 1), B=data([0], UNITS="nT"))
    path = day(archive, 1, [1])
    opened = pickle.loads(pickle.dumps(xr.open_dataset(path, drop_variables="Epoch")))
    assert (opened["B"].attrs["units"], list(opened.variables)) == ("nT", ["B"])
    assert opened["B"].values.tolist() == [1]
    assert "UNITS" not in cdffs.open(path)["B"].attrs


def test_the_examples_of_the_manual_run(tmp_path):
    shutil.copytree(DEMO, tmp_path / "fixtures/demo")
    found = pages.examples((ROOT / "docs/python.md").read_text())
    assert len(found) >= 3
    for example in found:
        pages.run(example, tmp_path, tmp_path)
