"""Writes CDFs through NASA's library.

with build.create(path, encoding="network") as cdf:
    cdf.add("Epoch", build.tt2000("2019-03-01", 100), "TIME_TT2000")
    cdf.add("B", values, compress="gzip", attributes={"DEPEND_0": "Epoch"})
"""

import ctypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import nasa
from .library import CODECS, DTYPES, ENCODINGS, SPARSENESS, C, Handle, call, longs, other_majority

FILL = np.float32(-1e31)


class Typed(NamedTuple):
    """An attribute's value whose CDF type does not follow from its dtype."""

    kind: str
    value: ArrayLike


def tt2000(start: str, count: int, step: float = 1) -> np.ndarray:
    """`count` TT2000 values, `step` seconds apart."""
    return nasa.tt2000(start) + np.arange(count) * round(step * 10**9)


def field(count: int, seed: int = 0) -> np.ndarray:
    """`count` records of three REAL4, which every codec can shrink."""
    return np.random.default_rng(seed).integers(-99, 99, (count, 3)).astype("<f4") / 4


def _typed(value: object, kind: str | None = None) -> tuple[str, np.ndarray]:
    if isinstance(value, Typed):
        kind, value = value
    array = np.asarray(value.encode() if isinstance(value, str) else value)
    if array.dtype.kind == "S":
        return kind or "CHAR", array
    kind = kind or next(name for name, dtype in DTYPES.items() if array.dtype == dtype)
    return kind, array.astype(DTYPES[kind], order="C")


def _codec(name: str) -> tuple[int, np.ndarray]:
    codec, _, level = name.partition(":")
    return CODECS[codec], longs(int(level or 6) if codec == "gzip" else 0)


class Writer(Handle):
    def __init__(self) -> None:
        super().__init__()
        self._attributes: dict[bytes, int] = {}

    def add(
        self,
        name: str | bytes,
        values: ArrayLike,
        kind: str | None = None,
        *,
        attributes: Mapping[str, object] | None = None,
        constant: bool = False,
        compress: str = "none",
        blocking: int = 0,
        sparse: str = "none",
        at: Sequence[int] | None = None,
        pad: object = None,
        dims: Sequence[int] | None = None,
        varies: Sequence[bool] | None = None,
        r: bool = False,
    ) -> None:
        """Adds a zVariable, or with `r` an rVariable, and leaves it selected.

        `values` has a record axis unless `constant`, and only the `dims` that `varies` marks.
        `kind` is a CDF type without its prefix, and `at` gives each record's number.
        """
        kind, records = _typed(values, kind)
        records = records[np.newaxis] if constant else records
        dims = records.shape[1:] if dims is None else dims
        varies = varies or [True] * len(dims)
        var = "rVAR" if r else "zVAR"
        number = longs()
        self.call(
            "CREATE_", f"{var}_", name.encode() if isinstance(name, str) else name, f"CDF_{kind}",
            records.itemsize if records.dtype.kind == "S" else 1,
            *([] if r else [len(dims), longs(dims)]),
            0 if constant else -1, -longs(varies), number,
        )  # fmt: skip
        if pad is not None:
            self.call("PUT_", f"{var}_PADVALUE_", np.array(pad, records.dtype))
        if sparse != "none":
            self.call("PUT_", f"{var}_SPARSERECORDS_", SPARSENESS.index(sparse))
        if compress != "none":
            self.call("PUT_", f"{var}_COMPRESSION_", *_codec(compress))
        if blocking:
            self.call("PUT_", f"{var}_BLOCKINGFACTOR_", blocking)
        for attribute, value in (attributes or {}).items():
            self._put_entry(attribute, f"{var[0]}ENTRY", int(number[0]), value)

        if self.get("CDF_MAJORITY_") == 2:
            records = other_majority(records)
        counts = [size if vary else 1 for size, vary in zip(dims, varies, strict=True)]
        runs = [(0, records)] if at is None else zip(at, records[:, np.newaxis], strict=True)
        for first, run in runs:
            if len(run):
                self.select_records("rVARs" if r else "zVAR", first, len(run), counts)
                self.call("PUT_", f"{var}_HYPERDATA_", run)

    def attribute(self, name: str, entries: Mapping[int, object]) -> None:
        """Adds a global attribute with the given entries, by number."""
        self._select_attribute(name, "GLOBAL_SCOPE")
        for number, value in entries.items():
            self._put_entry(name, "gENTRY", number, value)

    def _select_attribute(self, name: str, scope: str) -> None:
        if (key := name.encode()) not in self._attributes:
            self.call("CREATE_", "ATTR_", key, scope, longs())
            self._attributes[key] = len(self._attributes)
        self.call("SELECT_", "ATTR_", self._attributes[key])

    def _put_entry(self, name: str, entry: str, number: int, value: object) -> None:
        self._select_attribute(name, "VARIABLE_SCOPE")
        kind, data = _typed(value)
        count = data.nbytes if data.dtype.kind == "S" else data.size
        self.call("SELECT_", f"{entry}_", number)
        self.call("PUT_", f"{entry}_DATA_", f"CDF_{kind}", count, data)


def create(
    path: Path,
    *,
    encoding: str = "ibmpc",
    column: bool = False,
    compress: str = "none",
    md5: bool = False,
    v2: bool = False,
    multi_file: bool = False,
    r_dims: Sequence[int] = (),
) -> Writer:
    """Starts a new CDF, in place of any that is there. Use it in a `with` statement."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    cdf = Writer()
    C.CDFsetFileBackward(ctypes.c_long(v2))
    try:
        call("CREATE_", "CDF_", bytes(path), len(r_dims), longs(r_dims), ctypes.byref(cdf.id))
    finally:
        C.CDFsetFileBackward(ctypes.c_long(0))
    cdf.call("PUT_", "CDF_ENCODING_", ENCODINGS[encoding])
    cdf.call("PUT_", "CDF_MAJORITY_", "COLUMN_MAJOR" if column else "ROW_MAJOR")
    if multi_file:
        cdf.call("PUT_", "CDF_FORMAT_", "MULTI_FILE")
    if compress != "none":
        cdf.call("PUT_", "CDF_COMPRESSION_", *_codec(compress))
    if md5:
        cdf.call("PUT_", "CDF_CHECKSUM_", 1)
    return cdf


def series(path: Path, times: ArrayLike, compress: str = "none", **variables: ArrayLike) -> Path:
    """Writes a TT2000 `Epoch`, and variables that depend on it. Floats get a FILLVAL."""
    with create(path) as cdf:
        cdf.add("Epoch", times, "TIME_TT2000")
        for name, values in variables.items():
            dtype = np.asarray(values).dtype
            fill = {"FILLVAL": dtype.type(-1e31)} if dtype.kind == "f" else {}
            cdf.add(name, values, compress=compress, attributes={"DEPEND_0": "Epoch", **fill})
    return path
