"""Calls into NASA's C library, which the spacepy wheel ships.

spacepy's own classes convert values and hide rVariables, so we use the library's internal
interface, with its names for operations and items: `cdf.call("GET_", "zVAR_NAME_", buffer)`.
"""

import ctypes
import warnings
from pathlib import Path
from typing import Self

import numpy as np
from spacepy import pycdf
from spacepy.pycdf import const

CDFError = pycdf.CDFError
C = pycdf.lib._library

# An EPOCH16 value is a complex number: seconds + picoseconds * 1j.
DTYPES = {
    "INT1": "|i1", "INT2": "<i2", "INT4": "<i4", "INT8": "<i8", "BYTE": "|i1",
    "UINT1": "|u1", "UINT2": "<u2", "UINT4": "<u4",
    "REAL4": "<f4", "REAL8": "<f8", "FLOAT": "<f4", "DOUBLE": "<f8",
    "EPOCH": "<f8", "EPOCH16": "<c16", "TIME_TT2000": "<i8", "CHAR": "|S", "UCHAR": "|S",
}  # fmt: skip
CODECS = {"none": 0, "rle": 1, "huffman": 2, "adaptive-huffman": 3, "gzip": 5}
ENCODINGS = {
    "network": 1, "sun": 2, "vax": 3, "decstation": 4, "sgi": 5, "ibmpc": 6, "ibmrs": 7, "ppc": 9,
    "hp": 11, "next": 12, "alphaosf1": 13, "alphavmsd": 14, "alphavmsg": 15, "alphavmsi": 16,
    "arm_little": 17, "arm_big": 18, "ia64vmsi": 19, "ia64vmsd": 20, "ia64vmsg": 21,
}  # fmt: skip
SPARSENESS = ("none", "pad", "previous")


def constant(name: str) -> int:
    value = getattr(const, name)
    return int(getattr(value, "value", value))


def longs(values: object = ()) -> np.ndarray:
    """An array that holds any list which the library takes or returns."""
    given = np.ravel(np.array(values, np.int64))
    return np.concatenate([given, np.zeros(16 - len(given), np.int64)])


def call(*arguments: object) -> None:
    """Raises CDFError for an error, and ignores warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pycdf.lib.call(*map(_to_c, arguments))


def _to_c(argument: object) -> object:
    if isinstance(argument, str):
        return ctypes.c_long(constant(argument))
    if isinstance(argument, int | np.integer):
        return ctypes.c_long(int(argument))
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return argument


class Handle:
    """An open CDF."""

    def __init__(self) -> None:
        self.id = ctypes.c_void_p()

    @classmethod
    def open(cls, path: Path, *, validate: bool = True) -> Self:
        cdf = cls()
        C.CDFsetValidate(ctypes.c_long(-1 if validate else 0))
        call("OPEN_", "CDF_", bytes(path), ctypes.byref(cdf.id))
        return cdf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.call("CLOSE_", "CDF_")

    def call(self, *arguments: object) -> None:
        call("SELECT_", "CDF_", self.id, *arguments)

    def get(self, item: str) -> int:
        return self.get_list(item, 1)[0]

    def get_list(self, item: str, count: int) -> list[int]:
        out = longs()
        self.call("GET_", item, out)
        return [int(number) for number in out[:count]]

    def get_name(self, item: str) -> bytes:
        name = ctypes.create_string_buffer(257)
        self.call("GET_", item, name)
        return name.value

    def select_records(self, scope: str, first: int, count: int, counts: list[int]) -> None:
        """Chooses whole records for HYPERDATA; `scope` is "zVAR" or "rVARs"."""
        self.call(
            "SELECT_", f"{scope}_RECNUMBER_", first, f"{scope}_RECCOUNT_", count,
            f"{scope}_RECINTERVAL_", 1, f"{scope}_DIMINDICES_", longs(),
            f"{scope}_DIMCOUNTS_", longs(counts), f"{scope}_DIMINTERVALS_", longs([1] * 16),
        )  # fmt: skip


def other_majority(records: np.ndarray) -> np.ndarray:
    """Reverses every axis but the first."""
    return np.ascontiguousarray(records.transpose(0, *range(records.ndim - 1, 0, -1)))
