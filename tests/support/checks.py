"""Assertions about what a mount shows and what it has saved."""

import errno
import io
import json
import multiprocessing
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import cdflib
import numpy as np
import pycdfpp
import pytest

from . import mounts, nasa


def facts(path: Path) -> Any:
    """Parses strict JSON."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{path.name}: bare {word} is not JSON")

    return json.loads(path.read_bytes(), parse_constant=refuse)


def stems(directory: Path) -> dict[str, str]:
    variables = facts(directory / "@file.json")["variables"]
    return {name.rstrip(" "): entry["stem"] for name, entry in variables.items()}


def load(directory: Path, stem: str) -> np.ndarray:
    """Reads a `.bin` as its `.json` says to."""
    how = facts(directory / f"{stem}.json")
    return np.fromfile(directory / f"{stem}.bin", how["dtype"]).reshape(how["shape"])


def words(values: np.ndarray) -> list[str]:
    """Strings as text, less their padding."""
    texts = (nasa.text(value) if isinstance(value, bytes) else value for value in values.flat)
    return [text.rstrip(" \0") for text in texts]


def assert_equal(got: np.ndarray, wanted: np.ndarray) -> None:
    """Bit for bit, and in type and shape."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if got.tobytes() != wanted.tobytes():
        np.testing.assert_array_equal(got, wanted)
        raise AssertionError("equal values with different bits")


def assert_same(got: nasa.Contents, wanted: nasa.Contents) -> None:
    """In everything that NASA's library tells, order included."""
    assert got.storage == wanted.storage
    assert list(got.attributes.items()) == list(wanted.attributes.items())
    assert list(got.variables) == list(wanted.variables)
    nothing: Any = None
    for name, variable in wanted.variables.items():
        assert replace(got[name], values=nothing) == replace(variable, values=nothing)
        assert list(got[name].attributes) == list(variable.attributes)
        assert_equal(got[name].values, variable.values)


@contextmanager
def fails_with(*codes: int) -> Iterator[None]:
    with pytest.raises(OSError) as caught:  # noqa: PT011
        yield
    traceback.clear_frames(caught.tb)  # They may hold a file open.
    names = [errno.errorcode[code] for code in codes]
    assert errno.errorcode.get(caught.value.errno or 0) in names, caught.value


def sh(script: str, cwd: Path, *, check: bool = True) -> subprocess.CompletedProcess[str]:
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    result = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0 or not check, result.stderr
    return result


def _read_with(peer: str, path: Path) -> None:
    sys.stderr = io.StringIO()  # A refusal is an answer, and needs no traceback.
    if peer == "pycdfpp":
        for _, variable in pycdfpp.load(str(path)).items():
            np.asarray(variable.values)
    else:
        cdf = cdflib.CDF(path)
        for name in (*cdf.cdf_info().rVariables, *cdf.cdf_info().zVariables):
            if cdf.varinq(name).Last_Rec >= 0:
                cdf.varget(name)


def peers_that_read(path: Path) -> set[str]:
    """Which of pycdfpp and cdflib read every variable. Each runs in a process, as it may crash."""
    able = set()
    for peer in ("pycdfpp", "cdflib"):
        process = multiprocessing.get_context("fork").Process(target=_read_with, args=(peer, path))
        process.start()
        process.join(20)
        if process.exitcode == 0:
            able.add(peer)
        process.kill()
    return able


@dataclass
class Subject:
    """A CDF at the top of a mounted archive. `subject / "B.bin"` is a file that it shows."""

    source: Path
    point: Path

    @property
    def directory(self) -> Path:
        return self.point / self.source.name

    def __truediv__(self, name: str) -> Path:
        return self.directory / name

    def saved(self) -> nasa.Contents:
        """What NASA's library finds on disk now, with validation on."""
        return nasa.read(self.source)

    def causes(self) -> str:
        """All that `cdffs status` has to say about errors and discarded writes."""
        report = mounts.status(self.point)
        return "\n".join(event["cause"] for event in report["errors"] + report["discarded"])

    @contextmanager
    def untouched(self) -> Iterator[None]:
        before = self.source.read_bytes(), self.source.stat().st_mtime_ns
        yield
        assert (self.source.read_bytes(), self.source.stat().st_mtime_ns) == before

    @contextmanager
    def refuses(self, *codes: int) -> Iterator[None]:
        with self.untouched(), fails_with(*codes):
            yield
