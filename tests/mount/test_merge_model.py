"""Random synthetic archives, against a short model of the laws in docs/merges.md."""

import errno
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from support import build, mounts, nasa
from support.checks import facts, fails_with

SEEDS = range(40)
MARCH = np.datetime64("2019-03-01T00:00", "ns")
HOUR = np.timedelta64(1, "h")
# In hours since MARCH. Both lie years from any file's name.
STRAYS = (-9_000.0, 100_000.0)
# One file's fill is a real value in another.
FORMS = [
    ("f4", -1e31),
    ("f4", 7),
    ("f8", 7),
    ("f8", None),
    ("i2", -1),
    ("i2", 0),
    ("i2", None),
    ("u1", 255),
    ("u1", None),
]
# Some archives have only these, so that their merges are integers too.
INTEGER_FORMS = FORMS[4:]


@dataclass(eq=False)
class File:
    path: str
    slot: tuple  # What its name says, but for the version.
    version: int
    readable: bool
    hours: np.ndarray  # NaN for NaT.
    ids: np.ndarray  # Each record's number in the archive.
    flux: np.ndarray  # Four channels, NaN wherever the file has fill or nothing.
    valid_flux: np.ndarray  # The same, and NaN outside the file's own limits.
    energy: np.ndarray

    @property
    def timed(self):
        return ~np.isnan(self.hours) & ~np.isin(self.hours, STRAYS)

    @property
    def span(self):
        return self.hours[self.timed].min(), self.hours[self.timed].max()

    @property
    def whole(self):
        """With the strays, if they are half of its first and last 16 times."""
        times = self.hours[~np.isnan(self.hours)]
        ends = np.concatenate([times[:16], times[16:][-16:]])
        is_long_run = 2 * np.isin(ends, STRAYS).sum() >= len(ends)
        return (min(*ends, *self.span), max(*ends, *self.span)) if is_long_run else self.span


def counting(files):
    """The files that neither a higher version nor a reissue replaces."""
    files = [f for f in files if f.readable]
    files = [f for f in files if f.version == max(g.version for g in files if g.slot == f.slot)]

    def rank(f):
        name = f.path.split("/")[-1]
        return -f.version, f.span[0] - f.span[1], f.path.count("/"), len(name), f.path

    def is_inside(own, other):
        return min(own[1], other[1]) - max(own[0], other[0]) > (own[1] - own[0]) / 2

    kept = []
    for f in sorted(files, key=rank):
        if not any(is_inside(f.span, g.span) and is_inside(f.whole, g.whole) for g in kept):
            kept.append(f)
    return sorted(kept, key=lambda f: f.span)


def lacking(files):
    """The files that cannot be read, and for which no other version stands in."""
    return [f for f in files if not any(g.readable and g.slot == f.slot for g in files)]


def model(files):
    """The ids of the merge's records that have a time and are no strays, in their order."""
    records, last = [], {}
    for f in counting(files):
        keep = f.timed & (f.hours > last.get(f.version, -np.inf))
        for g in counting(files):
            if g.version > f.version:
                keep &= (f.hours < g.span[0]) | (f.hours > g.span[1])
        records += zip(f.hours[keep], f.ids[keep], strict=True)
        last[f.version] = max([last.get(f.version, -np.inf), *f.hours[keep]])
    return np.array([number for _, number in sorted(records)], int)


def random_hours(rng, day):
    first = 24 * day + rng.choice([0, 0, rng.integers(-11, 20)])
    choices = np.arange(first, rng.integers(first + 8, 24 * day + 36))
    hours = np.sort(rng.choice(choices, rng.integers(6, min(len(choices), 28) + 1), replace=False))
    hours = hours.astype(float)
    for odd in (np.nan, *STRAYS):
        if rng.random() < 0.15:
            at = rng.choice([0, len(hours), rng.integers(len(hours))])
            hours = np.insert(hours, at, [odd] * rng.choice([1, 1, 20]))
    return hours


def write_file(rng, folder, path, slot, version, number, forms):
    hours = random_hours(rng, slot[0])
    count, channels = len(hours), rng.choice([2, 2, 3])
    dtype, fill = forms[rng.integers(len(forms))]
    shape = (rng.choice([count, count, count, 0, 3, count + 2]), channels)
    values = rng.choice([0, 7, 50, 150, 255], shape)
    is_fill = ((rng.random(shape) < 0.2) | (values == fill)) & (fill is not None)
    least, greatest = rng.choice([-np.inf, 7]), rng.choice([np.inf, 50, 150], channels)
    table = np.arange(channels, dtype="f4") + rng.choice([10, 10, 20])
    ids = 1000 * number + np.arange(count, dtype="i4")
    with build.create(folder / path) as cdf:
        if rng.random() < 0.8:
            since = np.nan_to_num(hours).astype("i8") * 3600 * 10**9
            times = np.where(np.isnan(hours), nasa.NAT, nasa.tt2000("2019-03-01") + since)
            cdf.add("Epoch", times, "TIME_TT2000")
        else:
            times = np.nan_to_num(63_718_617_600_000 + hours * 3_600_000, nan=-1e31)
            cdf.add("Epoch", times, "EPOCH")
        cdf.add("id", ids, attributes={"DEPEND_0": "Epoch"})
        declared = {} if fill is None else {"FILLVAL": np.array(fill, dtype)}
        declared |= {"VALIDMIN": least} if least > 0 else {}
        declared |= {"VALIDMAX": greatest} if greatest.min() < np.inf else {}
        pointers = {"DEPEND_0": "Epoch", "DEPEND_1": "energy"}
        stored = np.where(is_fill, fill or 0, values).astype(dtype)
        cdf.add("flux", stored, attributes={**pointers, **declared})
        cdf.add("energy", table, constant=True)
    if not (readable := rng.random() > 0.1):
        (folder / path).write_text("<html>503</html>")
    flux, valid_flux, energy = np.full((3, count, 4), np.nan)
    flux[: len(values), :channels] = np.where(is_fill, np.nan, values)[:count]
    own = flux[:, :channels]
    valid_flux[:, :channels] = np.where((least <= own) & (own <= greatest), own, np.nan)
    energy[:, :channels] = table
    return File(path, slot, version, readable, hours, ids, flux, valid_flux, energy)


def write_archive(seed, folder):
    rng, files = np.random.default_rng(seed), {}
    forms = FORMS if seed % 3 else INTEGER_FORMS
    for number in range(rng.integers(4, 14)):
        day, counter, version = (
            rng.integers(7),
            rng.choice(["", "", "_101"]),
            rng.choice([1, 1, 2, 10]),
        )
        path = f"{rng.choice(['', '', 'copy/'])}sc_201903{day + 1:02}{counter}_v{version}.cdf"
        files[path] = write_file(rng, folder, path, (day, counter), version, number, forms)
    return list(files.values())


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    source = tmp_path_factory.mktemp("random")
    files = {seed: write_archive(seed, source / str(seed)) for seed in SEEDS}
    with mounts.mounted(source) as point:
        yield [(files[seed], point / f"{seed}/@merged/sc/@lenient") for seed in SEEDS]


def of_records(files, field, ids):
    by_id = {n: row for f in files for n, row in zip(f.ids, getattr(f, field), strict=True)}
    return np.array([by_id[number] for number in ids])


def channels(view, name, count):
    """Numbers with NaN for FILLVAL, as `count` records of four channels."""
    values, declared = np.load(view / f"{name}.npy"), facts(view / f"{name}.json")["attributes"]
    is_fill = values == values.dtype.type(declared["FILLVAL"]) if "FILLVAL" in declared else False
    padded = np.full((count, 4), np.nan)
    padded[:, : values.shape[-1]] = np.where(is_fill, np.nan, values)
    return padded


def assert_values(files, view, ids):
    hours = (np.load(view / "Epoch.npy") - MARCH) / HOUR
    assert_array_equal(hours, of_records(files, "hours", ids), str(view))
    for mask, name, field in (
        (".", "flux", "flux"),
        ("@nan", "flux", "flux"),
        ("@valid", "flux", "valid_flux"),
        ("@valid", "energy", "energy"),
    ):
        found = channels(view / mask, name, len(ids))
        assert_array_equal(found, of_records(files, field, ids), str(view / mask))


def test_a_view_of_a_merge_is_its_files_views_end_to_end(archives):
    for files, view in archives:
        ids = np.load(view / "id.npy")
        for mask in ("@nan", "@valid"):
            by_id = {}
            for f in counting(files):
                own = view.parents[2] / f.path / "@.." / mask
                own_ids = np.load(own / "id.npy")
                by_id |= zip(own_ids, channels(own, "flux", len(own_ids)), strict=True)
            timed = np.isin(ids, list(by_id))
            merged = channels(view / mask, "flux", len(ids))[timed]
            assert_array_equal(merged, [by_id[number] for number in ids[timed]], str(view / mask))


def test_a_merge_or_a_range_fails_just_if_it_needs_a_file_that_cannot_be_read(archives):
    assert 5 < sum(bool(lacking(files)) for files, _ in archives) < len(archives) - 5
    for files, lenient in archives:
        days = sorted({f.slot[0] for f in files})
        step = sorted(np.diff(days))[(len(days) - 2) // 2] if len(days) > 1 else 1
        spoilt = {f.slot[0] + later for f in lacking(files) for later in range(step)}
        parts = {f"@2019-03-{day + 1:02}": day in spoilt for day in range(7)}
        for part, fails in (parts | {".": bool(spoilt)}).items():
            path = lenient.parent / part / "id.npy"
            if fails:
                with fails_with(errno.EIO):
                    path.open()
            else:
                assert_array_equal(np.load(path), np.load(lenient / part / "id.npy"), str(path))


def test_a_merge_has_the_model_s_records_with_their_own_values(archives):
    for files, view in archives:
        ids = np.load(view / "id.npy")
        assert_array_equal(ids[of_records(files, "timed", ids)], model(files), str(view))
        strays = [n for f in counting(files) for n in f.ids[np.isin(f.hours, STRAYS)]]
        assert set(strays) <= set(ids), view
        assert_values(files, view, ids)


def test_every_record_is_in_the_merge_or_accounted_for(archives):
    for files, view in archives:
        ids, said = np.load(view / "id.npy"), facts(view / "@file.json")
        sources = {source["file"]: source for source in said["sources"]}
        left_out = [entry["file"] for entry in said["left_out"] if entry["reason"]]
        assert sorted([*sources, *left_out]) == sorted(f.path for f in files), view
        assert len(set(ids)) == len(ids), view
        for f in files:
            given = np.isin(f.ids, ids).sum()
            source = sources.get(f.path, {"records": 0, "dropped": len(f.ids)})
            assert (source["records"], source["dropped"]) == (given, len(f.ids) - given), view


def test_a_range_equals_the_filtered_merge(archives):
    rng = np.random.default_rng(0)
    for files, view in archives:
        ids = np.load(view / "id.npy")
        hours = of_records(files, "hours", ids)
        for first, length in zip(
            rng.integers(-14, 180, 8), rng.choice([1, 3, 24, 70], 8), strict=True
        ):
            start, end = (MARCH + HOUR * np.array([first, first + length])).astype("M8[h]")
            part, wanted = (
                view / f"@{start}..{end}",
                ids[(first <= hours) & (hours < first + length)],
            )
            if wanted.size:
                assert_array_equal(np.load(part / "id.npy"), wanted, str(part))
                assert_values(files, part, wanted)
            else:
                assert np.load(part / "id.npy").size == 0, part


def test_npy_zarr_and_csv_agree(archives):
    for _, view in archives[:20]:
        store = xr.open_dataset(view / "@valid/@data.zarr")
        table = pd.read_csv(view / "@valid/@csv/flux.csv", skipinitialspace=True)
        for name in ("Epoch", "flux", "energy"):
            assert_array_equal(store[name].values, np.load(view / f"@valid/{name}.npy"), str(view))
        assert_array_equal(table.iloc[:, 1:], store["flux"].values, str(view))
        times = table["time"].fillna("NaT").str.strip().to_numpy("M8[ns]")
        assert_array_equal(times, store["Epoch"].values, str(view))
