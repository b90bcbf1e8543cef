"""An open dataset that can follow its user into another process, by a pickle or a fork."""

from __future__ import annotations

import os
import warnings
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

from . import _native
from ._errors import DataWarning

PathLike = str | os.PathLike[str]
Identity = tuple[int, bytes]

os.register_at_fork(before=_native.await_calls)


class Keywords(TypedDict, total=False):
    """The flags of the command, by the same names. `refresh` is in seconds."""

    masters: PathLike | None
    verify: bool
    cache_dir: PathLike | None
    disk_cache_size: int | None
    refresh: float | None
    offline: bool
    connections: int | None
    requester_pays: bool


class Options(NamedTuple):
    masters: str | None = None
    verify: bool = False
    cache_dir: str | None = None
    disk_cache_size: int | None = None
    refresh: float | None = None
    offline: bool = False
    connections: int | None = None
    requester_pays: bool = False


class Location(NamedTuple):
    path: str
    options: Options
    as_view: bool


DEFAULTS = Options()


def absolute(path: PathLike) -> str:
    """So that it means the same after `chdir`, and in a worker. Links and `..` are left alone."""
    text = os.fspath(path)
    if text.startswith("/") or "://" in text:
        return text
    return os.path.join(os.getcwd(), os.path.expanduser(text))


def locate(path: PathLike, keywords: Keywords, *, as_view: bool = False) -> Location:
    if not keywords:
        return Location(absolute(path), DEFAULTS, as_view)
    if unknown := keywords.keys() - Options._fields:
        raise TypeError(f"unknown keyword {min(unknown)!r}; there are {', '.join(Options._fields)}")
    given: dict[str, Any] = dict(keywords)
    for name in ("masters", "cache_dir"):
        if given.get(name) is not None:
            given[name] = absolute(given[name])
    return Location(absolute(path), Options(**given), as_view)


@lru_cache(maxsize=8)
def reopen(location: Location, identity: Identity, _pid: int) -> _native.NativeDataset:
    """A dask worker gets the same dataset anew with each task."""
    return _native.reopen(location, identity)


class Source:
    __slots__ = ("_identity", "_native", "is_closed", "location")

    def __init__(self, location: Location, identity: Identity | None = None) -> None:
        """With an identity, it is opened at first use, and only if it is still the same."""
        self.location = location
        self.is_closed = False
        self._identity = identity
        self._native = None if identity else _native.open(location)

    @property
    def identity(self) -> Identity:
        if self._identity is None:
            assert self._native is not None
            self._identity = self._native.identity()
        return self._identity

    @property
    def native(self) -> _native.NativeDataset:
        if self.is_closed:
            raise ValueError("the dataset is closed")
        if self._native is None or not self._native.is_ours:
            self._native = reopen(self.location, self.identity, os.getpid())
        return self._native

    def warn(self, stacklevel: int) -> None:
        if sentences := self.native.first_warnings:
            text = "\n".join([f"{self.native.name}:", *sentences])
            warnings.warn(text, DataWarning, stacklevel=stacklevel + 1)

    def __reduce__(self) -> tuple[type[Source], tuple[Location, Identity]]:
        return Source, (self.location, self.identity)
