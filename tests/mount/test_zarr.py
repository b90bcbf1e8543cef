"""@data.zarr, as xarray and dask see it."""

import os

import numpy as np
import pytest
import xarray as xr

from support import DEMO, FIXTURES, build, catalog, mounts, nasa
from support.build import FILL
from support.checks import assert_equal, facts, stems, words
from support.cluster import as_each_sees, workers_at
from support.records import Image

B = build.field(100)
MARCH = build.tt2000("2019-03-01", 100)
TIMES = np.datetime64("2019-03-01", "ns") + np.arange(100) * np.timedelta64(1, "s")

without_warnings = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def point():
    with mounts.mounted(FIXTURES, "--read-only") as point:
        yield point


@pytest.fixture
def store(mount):
    """Loads the archive's a.cdf."""
    return lambda: xr.load_dataset(mount() / "a.cdf/@data.zarr")


def masked(variable):
    values = variable.values
    if values.dtype.kind == "f":
        values = np.where(values == values.dtype.type(-1e31), np.nan, values)
    if values.dtype.kind == "f" and "FILLVAL" in variable.attributes:
        fill = values.dtype.type(variable.attributes["FILLVAL"].value)
        return np.where(values == fill, np.nan, values)
    return values


@without_warnings
@pytest.mark.parametrize("name", catalog.names())
def test_every_fixture_loads_in_xarray_with_nasas_values(point, name):
    contents = catalog.reference(FIXTURES / name)
    dataset = xr.load_dataset(point / name / "@data.zarr")
    assert set(dataset.variables) == set(stems(point / name).values())
    for variable, stem in stems(point / name).items():
        wanted, got = contents[variable], dataset[stem].values
        if wanted.cdf_type in nasa.TIME_TYPES:
            assert_equal(got, wanted.times)
        elif wanted.values.dtype.kind == "S":
            assert (got.shape, words(got)) == (wanted.values.shape, words(wanted.values))
        else:
            np.testing.assert_array_equal(got, masked(wanted), strict=True)


@without_warnings
def test_the_demo_has_named_dimensions_time_coordinates_and_attributes(mount):
    path = mount("--read-only", source=DEMO) / "@merged/demo_l2_mag/@data.zarr"
    days = [nasa.read(source) for source in sorted((DEMO / "mag").iterdir())]
    dataset = xr.load_dataset(path)
    assert dataset.B.dims == ("Epoch", "B_labels")
    assert (dataset.B.UNITS, dataset.Project) == ("nT", "cdffs demo")
    picked = dataset.B.sel(Epoch="2019-03-02", B_labels="Bz")
    np.testing.assert_array_equal(picked, masked(days[1]["B"])[:, 2])
    assert xr.load_dataset(path, consolidated=False).identical(dataset)


@without_warnings
def test_unix_seconds_are_a_time_coordinate_where_the_epoch_is_virtual(archive, store):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("epoch", [0.0], "EPOCH")
        cdf.add("time", 1_551_398_400.25 + np.arange(100))
        cdf.add("B", B, attributes={"DEPEND_0": "epoch", "DEPEND_TIME": "time"})
    dataset = store()
    assert dataset.B.dims[0] == "time"
    assert_equal(dataset.time.values, TIMES + np.timedelta64(250, "ms"))


@without_warnings
def test_a_dimension_is_shared_only_where_its_length_agrees(archive, store):
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", MARCH, "TIME_TT2000")
        cdf.add("energy", [1.0, 2.0, 4.0], constant=True)
        cdf.add("sweep", B, attributes={"DEPEND_0": "Epoch"})
        depends = {"DEPEND_0": "Epoch", "DEPEND_1": "energy"}
        cdf.add("fits", B, attributes=depends)
        cdf.add("too_short", B[:7, :2], attributes=depends)
        cdf.add("square", np.zeros((100, 3, 3)), attributes={**depends, "DEPEND_2": "energy"})
        cdf.add("swept", B, attributes={**depends, "DEPEND_1": "sweep"})
    dataset = store()
    assert dataset.fits.dims == ("Epoch", "energy")
    assert not {"Epoch", "energy"} & set(dataset.too_short.dims)
    assert len(set(dataset.square.dims)) == 3
    assert dataset.swept.dims == dataset.sweep.dims
    assert "sweep" in dataset.swept.coords


@without_warnings
def test_attributes_that_xarray_would_act_on_are_renamed(archive, store):
    traps = {"units": "days since 2000-01-01", "coordinates": "GSE", "dtype": "bool"}
    traps |= {"scale_factor": 2.0, "add_offset": 1.0, "missing_value": 1, "_FillValue": 0}
    traps |= {"_Unsigned": "true"}
    values = np.arange(-2, 3, dtype="<i2")
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("counts", values, attributes={**traps, "FILLVAL": np.int16(-2)})
    counts = store().counts
    assert_equal(counts.values, np.float32([np.nan, *values[1:]]))
    assert {name: counts.attrs[f"cdf_{name}"] for name in traps} == traps


@without_warnings
def test_variables_that_belong_together_do_not_broadcast_and_plots_have_labels(archive, store):
    labelled = {"UNITS": "1/s", "LABLAXIS": "Flux", "FIELDNAM": "Ion flux", "LABL_PTR_1": "names"}
    with build.create(archive / "a.cdf") as cdf:
        cdf.add("Epoch", MARCH, "TIME_TT2000", attributes={"UNITS": "ns"})
        cdf.add("flux", B, attributes={"DEPEND_1": "low", "DELTA_PLUS_VAR": "error", **labelled})
        cdf.add("error", B, attributes={"FIELDNAM": "Error", "UNITS": " "})
        cdf.add("low", [1.0, 2.0, 4.0], constant=True, attributes={"DELTA_PLUS_VAR": "width"})
        cdf.add("width", [1.0, 2.0, 4.0], constant=True)
        cdf.add("names", [b"a", b"b", b"c"], constant=True)
        cdf.add("F", B)
        cdf.add("lag", B[:, 0], attributes={"UNITS": "seconds"})
        cdf.add("age", B[:, 0], attributes={"UNITS": "days since 2000-01-01"})
    data = store()
    assert ((data.flux + data.error) * data.width).dims == ("Epoch", "low")
    assert data.F.dims == ("Epoch", "F_dim1")
    assert data.flux.coords["names"].values.tolist() == ["a", "b", "c"]
    assert (data.flux.units, data.flux.long_name, data.error.long_name) == ("1/s", "Flux", "Error")
    assert [name for name in data.variables if "units" in data[name].attrs] == ["flux"]
    assert data.lag.dtype == data.age.dtype == "f4"


def test_any_attributes_go_to_netcdf(archive, store, tmp_path):
    with build.create(archive / "a.cdf") as cdf:
        cdf.attribute("gaps", {0: "first", 2: "third"})
        cdf.attribute("mixed", {0: "text", 1: 2.5})
        cdf.attribute("nested", {0: np.array([1, 2], "i2"), 1: np.array([3], "i2")})
        cdf.attribute("none", {})
        odd = {"a/b": "slash", "#": "sign", "NAME": "reserved", "limits": [1.0, np.nan]}
        cdf.add("B", B, attributes=odd)
    store().to_netcdf(tmp_path / "a.nc", engine="netcdf4")
    data = xr.load_dataset(tmp_path / "a.nc")
    assert (data.gaps, data.mixed) == (["first", "", "third"], ["text", "2.5"])
    assert data.nested == ["[1,2]", "3"]
    wanted = {"a_b": "slash", "cdf_#": "sign", "cdf_NAME": "reserved", "limits": ["1.0", "NaN"]}
    assert data.B.attrs == wanted


# netCDF forbids these variables' names, and xarray cannot encode times that span 292 years.
BEYOND_NETCDF = {"odd-names.cdf", "unprintable-names.cdf", "special-times.cdf"}


@pytest.mark.parametrize("name", sorted(set(catalog.names()) - BEYOND_NETCDF))
def test_every_fixture_goes_to_netcdf(point, name, tmp_path):
    data = xr.load_dataset(point / name / "@data.zarr")
    data.to_netcdf(tmp_path / "a.nc", engine="netcdf4")
    assert set(xr.load_dataset(tmp_path / "a.nc").variables) == set(data.variables)


@pytest.fixture
def long_series(archive):
    values = (np.arange(4_500_003, dtype="<f4") % 1001).reshape(-1, 3)
    values[::1000] = FILL
    build.series(archive / "a.cdf", build.tt2000("2019-03-01", len(values)), "gzip:1", B=values)
    return np.where(values == FILL, np.nan, values)


def test_chunks_are_whole_and_a_damaged_one_never_reads_as_fill(archive, mount, long_series):
    path = mount() / "a.cdf/@data.zarr"
    chunks = facts(path / "B/.zarray")["chunks"]
    sizes = [entry.stat().st_size for entry in os.scandir(path / "B") if entry.name[0] != "."]
    assert sizes == [4 * np.prod(chunks)] * -(-len(long_series) // chunks[0])
    np.testing.assert_array_equal(xr.load_dataset(path).B, long_series)
    with Image(archive / "a.cdf") as image:
        image.data[image.records("CVVR")[-1].end - 6] ^= 1
    with pytest.raises(OSError, match="Input/output error"):
        xr.load_dataset(path)


@pytest.mark.parametrize("layer", ["", "@nan"])
def test_a_store_whose_file_stops_being_a_cdf_never_reads_as_fill(plain, layer):
    with xr.open_dataset(plain / layer / "@data.zarr") as data:
        plain.source.write_text("<html>")
        with pytest.raises(OSError, match="Input/output error"):
            data.B.load()


def test_dask_workers_with_a_mount_each_get_numpys_answer(mount, monkeypatch, long_series):
    ours, *theirs = (mount() for _ in range(3))
    monkeypatch.chdir(ours.parent)
    with workers_at(theirs) as (client, workers):
        path = f"{as_each_sees(ours)}/a.cdf/@data.zarr"
        b = xr.open_dataset(path, chunks={}).B.astype("f8")
        halves = b[:700_000].sum("Epoch").data, b[700_000:].sum("Epoch").data
        sums = [client.compute(half, workers=[w]) for half, w in zip(halves, workers, strict=True)]
        total = sum(client.gather(sums))
    assert_equal(total, np.nansum(long_series, axis=0, dtype="f8"))
    for point in theirs:
        assert mounts.status(point)["counters"]["blocks_inflated"] > 0
