"""Daily files of the synthetic dataset `sc`, and questions to a view of them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal
from numpy.typing import ArrayLike

from . import build
from .checks import facts

NAN = np.nan
Spec = dict[str, Any]
"""The arguments of `build.Writer.add`."""


def hours(start: str, count: int, step: float = 1) -> np.ndarray:
    return build.tt2000(start, count, step=3600 * step)


def data(values: ArrayLike, dtype: str = "f4", **attributes: Any) -> Spec:
    """A variable on Epoch. An attribute that is a number takes its type, and None is absent."""
    given = {"DEPEND_0": "Epoch", **attributes}
    typed = {k: np.array(v, dtype) if type(v) in (int, float) else v for k, v in given.items()}
    present = {name: value for name, value in typed.items() if value is not None}
    return {"values": np.array(values, dtype), "attributes": present}


def constant(values: ArrayLike, dtype: str = "f4", **attributes: Any) -> Spec:
    return {**data(values, dtype, **{"DEPEND_0": None, **attributes}), "constant": True}


def write(path: Path, times: Any, **variables: Any) -> Path:
    with build.create(path) as cdf:
        epoch = times if isinstance(times, dict) else {"values": times}
        cdf.add("Epoch", **{"kind": "TIME_TT2000", **epoch})
        for name, given in variables.items():
            cdf.add(name, **(given if isinstance(given, dict) else data(given)))
    return path


def day(folder: Path, number: int, b: Any, tail: str = "v01", **more: Any) -> Path:
    """A day of March 2019, whose B has one record an hour."""
    count = len(b["values"] if isinstance(b, dict) else b)
    path = folder / f"sc_201903{number:02}_{tail}.cdf"
    return write(path, hours(f"2019-03-{number:02}", count), B=b, **more)


def holds(view: Path, wanted: ArrayLike, name: str = "B") -> None:
    found = np.load(view / f"{name}.npy")
    assert found.shape == np.shape(wanted)
    assert_array_equal(found, np.array(wanted), strict=False)


def warnings(view: Path) -> list[str]:
    return list(facts(view / "@file.json").get("warnings", []))


def warns(view: Path, *parts: str) -> None:
    assert any(all(part in line for part in parts) for line in warnings(view)), warnings(view)


def attributes(view: Path, name: str = "B") -> Any:
    return facts(view / f"{name}.json")["attributes"]


def reasons(view: Path) -> dict[str, str]:
    entries = facts(view / "@file.json")["left_out"]
    return {entry.get("file") or entry["variable"]: entry["reason"] for entry in entries}
