"""`engine="cdffs"`: what xarray makes of `@data.zarr`, from the same metadata and values."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import xarray as xr
from xarray.backends import (
    AbstractDataStore,
    BackendArray,
    BackendEntrypoint,
    StoreBackendEntrypoint,
)
from xarray.core import indexing

from ._array import Array
from ._source import Keywords, Options, Source, locate

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A CDF of version 3, of 2.6 or 2.7, and an older one.
MAGIC_NUMBERS = (b"\xcd\xf3\x00\x01", b"\xcd\xf2\x60\x02", b"\x00\x00\xff\xff")


class LazyArray(BackendArray):
    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        """Each part is for its own axis, where numpy would move an array's axis past an integer."""
        kept = tuple(
            slice(part, part + 1 or None) if isinstance(part, int) else part for part in key
        )
        dropped = tuple(0 if isinstance(part, int) else slice(None) for part in key)
        return self.array[(*kept, ...)][(*dropped, ...)]


class Store(AbstractDataStore):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.metadata = json.loads(source.native.zarr_metadata())["metadata"]

    def get_attrs(self) -> Any:
        return self.metadata[".zattrs"]

    def get_variables(self) -> dict[str, xr.Variable]:
        names = (
            path.removesuffix("/.zarray") for path in self.metadata if path.endswith("/.zarray")
        )
        return {name: self._variable(name) for name in names}

    def _variable(self, name: str) -> xr.Variable:
        layout, attributes = self.metadata[f"{name}/.zarray"], self.metadata[f"{name}/.zattrs"]
        array, dimensions = Array(self.source, name, "zarr"), attributes.pop("_ARRAY_DIMENSIONS")
        if (fill := layout["fill_value"]) is not None:
            attributes["_FillValue"] = array.dtype.type(fill)
        encoding = {"preferred_chunks": dict(zip(dimensions, layout["chunks"], strict=True))}
        return xr.Variable(
            dimensions, indexing.LazilyIndexedArray(LazyArray(array)), attributes, encoding
        )


class Engine(BackendEntrypoint):
    description = "Open NASA CDF files, and merges and views of whole archives, with cdffs"
    open_dataset_parameters = (
        *("filename_or_obj", "drop_variables", "mask_and_scale", "decode_times", "decode_coords"),
        *("decode_timedelta", "concat_characters", "use_cftime", *Options._fields),
    )

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        if not isinstance(filename_or_obj, str | os.PathLike):
            return False
        path = os.fsdecode(filename_or_obj)
        if "/@merged/" in f"/{path}" or ".cdf/@" in path.lower():
            return not path.rstrip("/").endswith(".zarr")
        try:
            with open(path, "rb") as file:
                return file.read(4) in MAGIC_NUMBERS
        except OSError:
            return False

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: bool = True,
        decode_times: bool = True,
        decode_coords: Any = True,
        decode_timedelta: Any = None,
        concat_characters: bool = True,
        use_cftime: Any = None,
        **keywords: Unpack[Keywords],
    ) -> xr.Dataset:
        source = Source(locate(filename_or_obj, keywords, as_view=True))
        source.warn(stacklevel=3)
        return StoreBackendEntrypoint().open_dataset(
            Store(source),
            drop_variables=drop_variables,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            decode_coords=decode_coords,
            decode_timedelta=decode_timedelta,
            concat_characters=concat_characters,
            use_cftime=use_cftime,
        )
