"""Datasets and their variables."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native
from ._array import Array, read_whole
from ._source import Keywords, PathLike, Source, locate

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Self, Unpack


def open(path: PathLike, **keywords: Unpack[Keywords]) -> Dataset:
    """Opens a CDF or a view, by any path or URL that `cdffs info` takes.

    The keywords are the command's flags: masters, verify, cache_dir, disk_cache_size (in bytes),
    refresh (in seconds), offline, connections and requester_pays.
    """
    source = Source(locate(path, keywords))
    source.warn(stacklevel=2)
    return Dataset(source)


def datasets(directory: PathLike, **keywords: Unpack[Keywords]) -> list[dict[str, Any]]:
    """The datasets below a directory, as `cdffs info --json` lists them. It opens no CDF."""
    found: list[dict[str, Any]]
    found = json.loads(_native.datasets(locate(directory, keywords)))["datasets"]
    return found


class Variable(Array):
    """A variable as its `.npy` file has it. Indexing reads only the records that it needs."""

    __slots__ = ("_described",)

    def _description(self) -> _native.NativeVariable:
        if not hasattr(self, "_described"):
            self._described = self._source.native.variable(self.name)
        return self._described

    @property
    def attrs(self) -> dict[str, Any]:
        """Each is a `str`, or a numpy value of its stored type."""
        return self._description().attrs

    @property
    def cdf_type(self) -> str:
        return self._description().cdf_type

    @property
    def time(self) -> str | None:
        """The name of the variable that holds the time of each record."""
        return self._description().time

    @property
    def raw(self) -> Array:
        """The values as the `.bin` file has them: times as stored, and text as bytes."""
        return Array(self._source, self.name, "bin")

    def __repr__(self) -> str:
        return f"<cdffs.Variable {self.name!r}: shape {self.shape}, dtype {self.dtype}>"


class Dataset(Mapping[str, Variable]):
    """Variables by name. It gives the values that it was opened on, or raises ChangedError."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __getitem__(self, name: str) -> Variable:
        if not isinstance(name, str):
            raise KeyError(name)
        return Variable(self._source, name, "npy")

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.native.names())

    def __len__(self) -> int:
        return len(self._source.native.names())

    def load(self, names: str | Iterable[str] | None = None) -> dict[str, NDArray[Any]]:
        """Reads these variables, or all, side by side."""
        wanted = self if names is None else [names] if isinstance(names, str) else names
        return read_whole(self[name] for name in wanted)

    @cached_property
    def attrs(self) -> dict[str, list[Any]]:
        """The global attributes. Each is a list of entries, with None for a gap."""
        return self._source.native.attrs()

    @cached_property
    def _file_json(self) -> dict[str, list[Any]]:
        described: dict[str, list[Any]] = json.loads(self._source.native.file_json())
        return described

    @property
    def warnings(self) -> list[str]:
        """As in `@file.json`. For a merge, this reads every index, to tell of any damage."""
        return self._file_json.get("warnings", [])

    @property
    def left_out(self) -> list[dict[str, str]]:
        """Each `variable` or `file` that a view goes without, and the `reason`."""
        return self._file_json.get("left_out", [])

    @property
    def sources(self) -> list[dict[str, Any]]:
        """The files of a merge, and the records that each gives."""
        return self._file_json.get("sources", [])

    def close(self) -> None:
        """Ends its use. It holds no descriptor, so nothing is lost without this."""
        self._source.is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Dataset], tuple[Source]]:
        return Dataset, (self._source,)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        if self._source.is_closed:
            return "<closed cdffs.Dataset>"
        return self._source.native.info().rstrip("\n")
