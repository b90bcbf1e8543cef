"""The files in fixtures/cdf, and what NASA's library makes of each."""

from pathlib import Path

from . import FIXTURES, nasa

# Only other readers open these. They were made of plain.cdf, and hold its values.
NASA_REFUSES = ("entry-without-elements.cdf", "gzipped.cdf.gz", "leap-second-in-the-future.cdf")
# The library opens these only with its validation off.
NOT_VALID = ("unprintable-names.cdf",)


def names() -> list[str]:
    return sorted(path.name for path in FIXTURES.glob("*.cdf*"))


def saveable() -> list[str]:
    """The single files whose saved form the library can judge."""
    return [name for name in names() if name not in (*NASA_REFUSES, *NOT_VALID, "multi-file.cdf")]


def reference(path: Path) -> nasa.Contents:
    """The contents of a fixture, or of a copy with the same name."""
    if path.name in NASA_REFUSES:
        return nasa.read(FIXTURES / "plain.cdf")
    return nasa.read(path, validate=path.name not in NOT_VALID)
