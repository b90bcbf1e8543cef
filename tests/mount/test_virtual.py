"""Virtual variables, in synthetic files that are laid out as CDAWeb's are."""

import numpy as np
import pytest
import xarray as xr

from support import build, nasa
from support.checks import assert_equal, facts
from support.days import NAN, constant, data, day, holds, hours, reasons, write
from support.mounts import cdffs

CUBE = np.arange(48).reshape(2, 2, 3, 4)


def virtual(function, *components, values=(), **more):
    named = {f"COMPONENT_{number}": name for number, name in enumerate(components)}
    return data(values, VIRTUAL="TRUE", FUNCT=function, **named, **more)


@pytest.fixture(params=["@merged/sc", "sc_20190301_v01.cdf"])
def view(mount, request):
    return mount() / request.param / "@nan"


def test_slices_count_from_zero_in_the_order_of_the_record(archive, view):
    def stack(subscripts):
        return virtual("make_stack_array", "B", DISPLAY_TYPE=f"spectrogram>z=any({subscripts})")

    day(
        archive,
        1,
        CUBE,
        middle=virtual("arr_slice", "B", ARR_DIM=np.int32(1), ARR_INDEX="2"),
        of_middle=virtual("arr_slice", "middle", ARR_DIM=0, ARR_INDEX=1),
        row=stack("1, *, 3"),
        one=stack("0,1,2,*"),
    )
    holds(view, CUBE[:, :, 2], "middle")
    holds(view, CUBE[:, 1, 2], "of_middle")
    holds(view, CUBE[:, 1, :, 3], "row")
    holds(view, CUBE[:, 0, 1, 2], "one")


def test_flags_give_fill_and_a_components_fill_stays_fill(archive, view):
    tests = {"eq": [2], "ne": [1, 3], "lt": [1], "le": [1, 2], "gt": [3], "GE": [2, 3]}
    filters = {
        word: virtual("apply_filter_flag", "B", "q", COMPARE_OPERATOR=word, COMPARE_VAL=1)
        for word in tests
    }
    day(
        archive,
        1,
        data([1, 2, 3, -5], FILLVAL=-5),
        q=data([0, 1, 9, 0], "u1", FILLVAL=9),
        n=data([255, 1, 2, 3], "u1"),
        good=virtual("apply_gmom_qflag", "B", "q", FILLVAL=-1e30),
        zero=virtual("apply_filter_flag", "B", "q"),
        good_n=virtual("apply_fgm_qflag", "n", "q"),
        **filters,
    )
    holds(view, [1, NAN, 3, NAN], "good")
    holds(view, [1, NAN, NAN, NAN], "zero")
    holds(view / "@valid", [255, NAN, 2, 3], "good_n")
    for word, kept in tests.items():
        holds(view, [value if value in kept else NAN for value in range(1, 5)], word)


def test_what_cannot_be_computed_is_left_out_with_its_function(archive, view):
    bad = {
        "unknown": (virtual("conv_pos", "B", values=[0]), "conv_pos"),
        "missing": (virtual("alternate_view", "absent"), "absent"),
        "circle": (virtual("alternate_view", "circle"), "circle"),
        "second": (virtual("alternate_view", "unknown"), "left out"),
        "outside": (virtual("arr_slice", "B", ARR_DIM=0, ARR_INDEX=2), "do not fit"),
        "negative": (virtual("arr_slice", "B", ARR_DIM=-1, ARR_INDEX=0), "no index"),
        "vector": (virtual("apply_esa_qflag", "B", "B"), "one number"),
        "short": (virtual("apply_esa_qflag", "B", "q"), "counts of records"),
        "word": (virtual("apply_filter_flag", "B", "q", COMPARE_OPERATOR="is"), "OPERATOR"),
        "two": (virtual("make_stack_array", "B", DISPLAY_TYPE="y=a(0),y=a(1)"), "subscripts"),
    }
    specs = {name: spec for name, (spec, _) in bad.items()}
    real = virtual("conv_pos", "B", values=[7, 8, 9])
    day(archive, 1, np.ones((3, 2)), q=data([0, 0], "u1"), real=real, **specs)
    assert set(reasons(view)) == set(bad)
    for name, reason in reasons(view).items():
        assert "virtual" in reason
        assert bad[name][1] in reason
    holds(view, [7, 8, 9], "real")
    assert np.load(
        view.parents[2 if "@merged" in view.parts else 1] / "sc_20190301_v01.cdf/unknown.npy"
    ) == [0]


def test_subscripts_of_a_column_major_matrix_are_not_guessed(archive, view):
    with build.create(archive / "sc_20190301_v01.cdf", column=True) as cdf:
        cdf.add("Epoch", hours("2019-03-01", 2), "TIME_TT2000")
        for name, values in ("matrix", CUBE[:, 0]), ("vector", CUBE[:, 0, 0]):
            cdf.add(name, **data(values))
            cdf.add(f"of_{name}", **virtual("arr_slice", name, ARR_DIM=0, ARR_INDEX=1))
    holds(view, CUBE[:, 0, 0, 1], "of_vector")
    assert "column-major" in reasons(view)["of_matrix"]


def test_a_variable_on_a_time_that_is_left_out_gets_no_other(archive, view):
    later = {**virtual("add_1800", "Epoch", DEPEND_0=None), "kind": "TIME_TT2000"}
    day(archive, 1, [1, 2], later=later, shifted=virtual("alternate_view", "B", DEPEND_0="later"))
    assert "no time axis" in reasons(view / "@..")["shifted"]


def test_a_masters_variable_is_computed_in_each_file_by_its_own_fill(archive, mount):
    good = virtual("apply_esa_qflag", "B", "q", FILLVAL=-1e31, DEPEND_1="shown")
    shown = constant([0, 0], FUNCTION="alternate_view", COMPONENT_0="E")
    write(archive / "sc_00000000_v01.cdf", hours("2019", 0), good=good, shown=shown)
    for number, fill in (1, 3), (2, 4):
        b = data([[3, 4], [5, 6]], FILLVAL=fill, UNITS="eV")
        day(archive, number, b, q=data([0, number - 1], "u1"), E=constant([10, 20]))
    view = mount() / "@merged/sc"
    holds(view / "@nan", [[NAN, 4], [5, 6], [3, NAN], [NAN, NAN]], "good")
    holds(view / "@mean=1d", [[5, 5], [3, NAN]], "good")
    assert xr.load_dataset(view / "@data.zarr")["good"]["shown"].values.tolist() == [10, 20]
    day(archive, 3, data([[1, 2]], UNITS="keV"), q=data([0], "u1"), E=constant([10, 20]))
    assert "keV" in reasons(view)["good"]


@pytest.mark.parametrize("stored", [[], [0], [1, 2, 3]], ids=["empty", "placeholder", "real"])
def test_a_themis_epoch_lies_on_its_seconds_and_is_converted(archive, view, tmp_path, stored):
    base, seconds = 62_167_219_200_000, 1_551_398_400 + np.array([0.5, NAN, 2])
    with build.create(archive / "sc_20190301_v01.cdf") as cdf:
        cdf.add("base", base, "EPOCH", constant=True)
        for prefix in "a", "b":
            recipe = virtual("comp_themis_epoch", "base", f"{prefix}_time", DEPEND_0=None)
            cdf.add(f"{prefix}_epoch", stored, "EPOCH", attributes=recipe["attributes"])
            cdf.add(f"{prefix}_time", seconds)
            pointers = {"DEPEND_0": f"{prefix}_epoch", "DEPEND_TIME": f"{prefix}_time"}
            cdf.add(prefix, [1.0, 2, 3], attributes=pointers)
    assert [facts(view / f"{name}.json")["time"] for name in ("b", "b_epoch")] == ["b_time"] * 2
    wanted = np.array(stored if len(stored) == 3 else base + 1000 * seconds, "f8")
    assert_equal(np.fromfile(view / "b_epoch.bin"), np.nan_to_num(wanted, nan=-1e31))
    assert cdffs("convert", view / "@..", tmp_path / "cut.cdf", "--vars=b").returncode == 0
    cut = nasa.read(tmp_path / "cut.cdf")
    assert list(cut.variables) == ["b_epoch", "b_time", "b"]
    assert_equal(cut["b_epoch"].values, wanted[[0, 2]])
    assert cut["b"].attributes["DEPEND_0"].value == "b_epoch"
    assert not {"VIRTUAL", "FUNCT", "COMPONENT_0"} & set(cut["b_epoch"].attributes)
