"""What NASA's library reads from a CDF: the reference for everything that a mount shows."""

import ctypes
import math
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np

from .library import (
    CODECS,
    DTYPES,
    ENCODINGS,
    SPARSENESS,
    C,
    CDFError,
    Handle,
    constant,
    longs,
    other_majority,
)

NAT = -(2**63)
YEAR_0_TO_1970_S = 62_167_219_200
TIME_TYPES = ("CDF_EPOCH", "CDF_EPOCH16", "CDF_TIME_TT2000")
_TYPES = {constant(f"CDF_{name}"): (f"CDF_{name}", dtype) for name, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Entry:
    cdf_type: str
    data: bytes

    @property
    def value(self) -> object:
        """Text, a number, or a list of numbers."""
        dtype = DTYPES[self.cdf_type.removeprefix("CDF_")]
        if dtype == "|S":
            return text(self.data)
        numbers = np.frombuffer(self.data, dtype).tolist()
        return numbers[0] if len(numbers) == 1 else numbers


@dataclass
class Variable:
    name: str
    cdf_type: str
    record_varying: bool
    compression: str
    sparse: str
    pad: bytes
    values: np.ndarray
    """In the shape that a mount shows, except that an EPOCH16 is one complex number."""
    attributes: dict[str, Entry] = field(default_factory=dict)

    @property
    def times(self) -> np.ndarray:
        counts = [nanoseconds(self.cdf_type, value) for value in self.values.flat]
        return np.array(counts, "<i8").view("<M8[ns]").reshape(self.values.shape)


@dataclass
class Storage:
    version: str
    encoding: str
    majority: str
    compression: str
    checksum: str
    r_variables: int


@dataclass
class Contents:
    storage: Storage
    variables: dict[str, Variable]
    """By name less trailing blanks, rVariables first."""
    attributes: dict[str, dict[int, Entry]]
    """The global attributes' entries, by number."""

    def __getitem__(self, name: str) -> Variable:
        return self.variables[name]


def text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


def read(path: Path, *, validate: bool = True) -> Contents:
    """Raises CDFError where the library refuses the file."""
    with Handle.open(path, validate=validate) as cdf:
        storage = _read_storage(cdf)
        cdf.call("SELECT_", "CDF_READONLY_MODE_", "READONLYon", "CDF_zMODE_", "zMODEon2")
        column = storage.majority == "column"
        variables = [_read_variable(cdf, n, column) for n in range(cdf.get("CDF_NUMzVARS_"))]
        attributes = _read_attributes(cdf, variables)
    return Contents(storage, {variable.name: variable for variable in variables}, attributes)


def append(path: Path, name: str, value: object) -> None:
    """Has the library add a record, whose values are all `value`, to a variable."""
    contents = read(path)
    record = np.full((1, *contents[name].values.shape[1:]), value, contents[name].values.dtype)
    with Handle.open(path) as cdf:
        cdf.call("SELECT_", "CDF_zMODE_", "zMODEon2", "zVAR_", list(contents.variables).index(name))
        cdf.select_records("zVAR", len(contents[name].values), 1, list(record.shape[1:]))
        cdf.call("PUT_", "zVAR_HYPERDATA_", record)


def _read_storage(cdf: Handle) -> Storage:
    version = (cdf.get(f"CDF_{part}_") for part in ("VERSION", "RELEASE", "INCREMENT"))
    return Storage(
        version=".".join(map(str, version)),
        encoding={code: name for name, code in ENCODINGS.items()}[cdf.get("CDF_ENCODING_")],
        majority="row" if cdf.get("CDF_MAJORITY_") == constant("ROW_MAJOR") else "column",
        compression=_read_compression(cdf, "CDF_COMPRESSION_"),
        checksum="md5" if cdf.get("CDF_CHECKSUM_") else "none",
        r_variables=cdf.get("CDF_NUMrVARS_"),
    )


def _read_compression(cdf: Handle, item: str) -> str:
    codec, parameters = longs(), longs()
    cdf.call("GET_", item, codec, parameters, longs())
    name = {code: name for name, code in CODECS.items()}[int(codec[0])]
    return f"gzip:{parameters[0]}" if name == "gzip" else name


def _read_variable(cdf: Handle, number: int, column: bool) -> Variable:
    cdf.call("SELECT_", "zVAR_", number)
    cdf_type, dtype = _TYPES[cdf.get("zVAR_DATATYPE_")]
    if dtype == "|S":
        dtype += str(cdf.get("zVAR_NUMELEMS_"))
    rank = cdf.get("zVAR_NUMDIMS_")
    sizes, varies = cdf.get_list("zVAR_DIMSIZES_", rank), cdf.get_list("zVAR_DIMVARYS_", rank)
    counts = [size if vary else 1 for size, vary in zip(sizes, varies, strict=True)]
    dims = [size for size, vary in zip(sizes, varies, strict=True) if vary]
    record_varying = bool(cdf.get("zVAR_RECVARY_"))
    records = cdf.get("zVAR_MAXREC_") + 1
    if not record_varying:
        records = min(records, 1)

    values = np.zeros([records, *(dims[::-1] if column else dims)], dtype)
    if records:
        cdf.select_records("zVAR", 0, records, counts)
        cdf.call("GET_", "zVAR_HYPERDATA_", values)
    if column:
        values = other_majority(values)
    if records and not record_varying:
        values = values.reshape(dims)
    pad = np.zeros(1, dtype)
    cdf.call("GET_", "zVAR_PADVALUE_", pad)
    return Variable(
        name=text(cdf.get_name("zVAR_NAME_")).rstrip(" "),
        cdf_type=cdf_type,
        record_varying=record_varying,
        compression=_read_compression(cdf, "zVAR_COMPRESSION_"),
        sparse=SPARSENESS[cdf.get("zVAR_SPARSERECORDS_")],
        pad=pad.tobytes(),
        values=values,
    )


def _read_attributes(cdf: Handle, variables: list[Variable]) -> dict[str, dict[int, Entry]]:
    """Gives each variable its attributes, and returns the global ones."""
    attributes = {}
    for attribute in range(cdf.get("CDF_NUMATTRS_")):
        cdf.call("SELECT_", "ATTR_", attribute)
        name = text(cdf.get_name("ATTR_NAME_")).rstrip(" ")
        if cdf.get("ATTR_SCOPE_") in (1, 3):
            attributes[name] = _read_entries(cdf, "gENTRY", cdf.get("ATTR_MAXgENTRY_") + 1)
        else:
            for number, entry in _read_entries(cdf, "zENTRY", len(variables)).items():
                variables[number].attributes[name] = entry
    return attributes


def _read_entries(cdf: Handle, kind: str, count: int) -> dict[int, Entry]:
    entries = {}
    for number in range(count):
        cdf.call("SELECT_", f"{kind}_", number)
        try:
            cdf_type, dtype = _TYPES[cdf.get(f"{kind}_DATATYPE_")]
        except CDFError as error:
            if error.status == constant("NO_SUCH_ENTRY"):
                continue
            raise
        data = np.zeros(cdf.get(f"{kind}_NUMELEMS_"), "|S1" if dtype == "|S" else dtype)
        cdf.call("GET_", f"{kind}_DATA_", data)
        entries[number] = Entry(cdf_type, data.tobytes())
    return entries


def nanoseconds(cdf_type: str, value: np.number) -> int:
    """One time value as nanoseconds since 1970, rounded down; NAT where there is none."""
    if cdf_type == "CDF_TIME_TT2000":
        result = _from_tt2000(int(value))
    elif not np.isfinite(value):
        result = NAT
    elif cdf_type == "CDF_EPOCH":
        result = math.floor((Fraction(float(value)) - YEAR_0_TO_1970_S * 1000) * 10**6)
    else:
        result = (int(value.real) - YEAR_0_TO_1970_S) * 10**9 + int(value.imag) // 1000
    return result if NAT < result < 2**63 else NAT


def _from_tt2000(value: int) -> int:
    if value in (NAT, NAT + 1, NAT + 3):  # fill, pad, illegal
        return NAT
    parts = [ctypes.c_double() for _ in range(9)]
    C.breakdownTT2000(value, *map(ctypes.byref, parts))
    year, month, day, hour, minute, second, milli, micro, nano = (int(p.value) for p in parts)
    days = int(np.datetime64(f"{year:04}-{month:02}-{day:02}").astype(np.int64))
    of_day = ((hour * 60 + minute) * 60 + second) * 10**9 + (milli * 1000 + micro) * 1000 + nano
    # An instant inside a leap second is the day's last nanosecond, so sorted stays sorted.
    return days * 86_400 * 10**9 + min(of_day, 86_400 * 10**9 - 1)


def tt2000(time: str | np.datetime64) -> int:
    """The library's TT2000 value for a UTC time."""
    seconds, nanos = divmod(int(np.datetime64(time).astype("M8[ns]").astype(np.int64)), 10**9)
    date = np.datetime64(seconds, "s").item()
    parts = (*date.timetuple()[:6], nanos // 10**6, nanos // 1000 % 1000, nanos % 1000)
    return int(C.computeTT2000(*map(ctypes.c_double, parts)))
