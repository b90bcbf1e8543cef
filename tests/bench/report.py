"""Results as Markdown tables and as a chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

READERS = {"cdffs": "#d55e00", "pycdfpp": "#0072b2", "cdflib": "#999999", "NASA": "#cccccc"}


@dataclass
class Table:
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def markdown(self) -> str:
        rule = ["---", *["--:"] * (len(self.columns) - 1)]
        lines = [f"| {' | '.join(map(str, row))} |" for row in (self.columns, rule, *self.rows)]
        return "\n".join([f"### {self.title}", "", self.note, "", *lines, ""])


def figure(number: float) -> str:
    """Three significant digits, or a whole number."""
    if number >= 100:
        return f"{number:,.0f}"
    return np.format_float_positional(number, 3, fractional=False, trim="-")


def ms(seconds: float) -> str:
    return figure(seconds * 1000)


def mib(size: float) -> str:
    return figure(size / 2**20)


def chart(results: Mapping[str, Mapping[str, float]], title: str, path: Path) -> None:
    """Draws each race's seconds, by reader."""
    from matplotlib.figure import Figure  # Slow to import, and only needed here.

    drawing = Figure(figsize=(8, 1.2 + 0.45 * len(results)), layout="constrained")
    axes = drawing.subplots()
    for place, (reader, colour) in enumerate(READERS.items()):
        times = [1000 * result.get(reader, np.nan) for result in results.values()]
        rows = np.arange(len(results)) + 0.21 * (place - 1.5)
        bars = axes.barh(rows, times, 0.21, color=colour, label=reader, log=True)
        axes.bar_label(bars, fmt=lambda time: figure(time), fontsize=6, padding=2)
    axes.set_yticks(range(len(results)), list(results))
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_xlabel("milliseconds, on a logarithmic scale; shorter is better")
    axes.set_title(title, fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    drawing.legend(loc="outside upper center", ncols=len(READERS), frameon=False)
    drawing.savefig(path, dpi=150)
