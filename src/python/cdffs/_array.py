"""numpy's indexing over values that are read when they are asked for.

Only the first axis decides what is read. The rows that an index needs are read into a small array,
and numpy does the rest, with that index moved to where those rows now lie.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._source import Source

Form = Literal["npy", "bin", "zarr"]
EVERYTHING = slice(None)
# Rows that lie within this many bytes are read together, with all those between them.
SPAN_BYTES = 1 << 20


class Array:
    """Values that are read when they are indexed, as a new array."""

    __slots__ = ("_form", "_native", "_source", "dtype", "name", "shape")

    def __init__(self, source: Source, name: str, form: Form) -> None:
        native = source.native.array(name, form)
        self._source, self._form = source, form
        self._native: _native.NativeArray | None = native
        self.name = name
        self.dtype: np.dtype[Any] = np.dtype(native.dtype)
        self.shape = tuple(native.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a variable without axes")
        return self.shape[0]

    def __iter__(self) -> Any:
        step = max(1, SPAN_BYTES // max(1, self._row_bytes()))
        for start in range(0, len(self), step):
            yield from self[start : start + step]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("values are read into a new array, so copy=False cannot be met")
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        if key is ... or (type(key) is slice and key == EVERYTHING and self.shape):
            return self._read(0, self.shape)
        parts = list(key) if isinstance(key, tuple) else [key]
        position = position_of_first_axis(parts, self.ndim)
        if position is None:
            rows = self._read(0, self.shape)
        else:
            rows, parts[position] = self._rows_for(parts[position])
        result = rows[tuple(parts)]
        holds_more = isinstance(result, np.ndarray) and result.size < rows.size
        return result.copy() if holds_more and result.base is not None else result

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in Array.__slots__} | {"_native": None}

    def _opened(self) -> _native.NativeArray:
        if self._native is None or self._source.is_closed or not self._native.is_ours:
            self._native = self._source.native.array(self.name, self._form)
        return self._native

    def _row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])

    def _read(self, at: int, shape: tuple[int, ...]) -> NDArray[Any]:
        out = np.empty(shape, self.dtype)
        _native.read([(self._opened(), at, bytes_of(out))])
        return out

    def _run(self, first: int, count: int) -> NDArray[Any]:
        return self._read(first * self._row_bytes(), (count, *self.shape[1:]))

    def _rows_for(self, index: Any) -> tuple[NDArray[Any], Any]:
        """The rows that an index of the first axis needs, and the same index into those."""
        length = self.shape[0]
        if isinstance(index, slice):
            wanted = range(length)[index]
            if wanted.step == 1:
                return self._run(min(wanted.start, length), len(wanted)), EVERYTHING
            rising, order = (wanted, 1) if wanted.step > 0 else (wanted[::-1], -1)
            rows = self._scattered(np.arange(rising.start, rising.stop, rising.step))
            return rows, slice(None, None, order)
        numbers = row_numbers(index, length)
        if numbers.ndim == 0:
            return self._run(int(numbers), 1), 0
        distinct, moved = np.unique(numbers, return_inverse=True)
        return self._scattered(distinct), moved.reshape(numbers.shape)

    def _scattered(self, rising: NDArray[np.intp]) -> NDArray[Any]:
        out = np.empty((len(rising), *self.shape[1:]), self.dtype)
        span, start = max(1, SPAN_BYTES // max(1, self._row_bytes())), 0
        while start < len(rising):
            first = int(rising[start])
            end = int(rising.searchsorted(first + span))
            run = self._run(first, int(rising[end - 1]) - first + 1)
            out[start:end] = run[rising[start:end] - first]
            start = end
        return out


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def read_whole(arrays: Iterable[Array]) -> dict[str, NDArray[Any]]:
    """Arrays of one dataset, side by side."""
    pairs = [(array, np.empty(array.shape, array.dtype)) for array in arrays]
    _native.read([(array._opened(), 0, bytes_of(out)) for array, out in pairs])
    return {array.name: out for array, out in pairs}


def axes_taken_by(part: Any) -> int:
    if part is None or part is ...:
        return 0
    if isinstance(part, slice):
        return 1
    array = np.asarray(part)
    return array.ndim if array.dtype == bool else 1


def position_of_first_axis(parts: list[Any], ndim: int) -> int | None:
    """Which part of an index is for the first axis alone, if one is."""
    taken = [axes_taken_by(part) for part in parts]
    if sum(taken) > ndim:
        raise IndexError(f"too many indices for {ndim} axes")
    for position, part in enumerate(parts):
        if taken[position] > 1 or (part is ... and sum(taken) < ndim):
            return None
        if taken[position] == 1:
            return position
    return None


def row_numbers(index: Any, length: int) -> NDArray[np.intp]:
    numbers = np.asarray(
        operator.index(index) if hasattr(index, "__index__") and np.ndim(index) == 0 else index
    )
    if numbers.dtype == bool:
        if len(numbers) != length:
            raise IndexError(f"a mask of {len(numbers)} does not fit an axis of {length}")
        return np.flatnonzero(numbers)
    if numbers.size == 0:
        return numbers.astype(np.intp)
    if numbers.dtype.kind not in "iu":
        raise IndexError("an index takes integers, slices, ..., None, and arrays or masks")
    if not -length <= int(numbers.min()) <= int(numbers.max()) < length:
        raise IndexError(f"an index is out of bounds for axis 0 with size {length}")
    return np.asarray(numbers.astype(np.intp) % length)
