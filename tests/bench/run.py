#!/usr/bin/env python3
"""Benchmarks cdffs beside pycdfpp, cdflib or NASA's library, and prints Markdown tables.

Build first: cargo build --release --bins --examples && pip install .
"""

import argparse
import os
import platform
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench import archives, floors, footprint, library, patterns, race, scale
from bench.files import Files
from bench.harness import Bench
from bench.peers import PEERS
from support import ROOT
from support.mounts import CDFFS, why_fuse_is_unavailable

SECTIONS = {
    "read": race.read,
    "write": race.write,
    "merged": race.merged,
    "missions": archives.missions,
    "archives": archives.archives,
    "python": library.library,
    "polling": archives.polling,
    "patterns": patterns.patterns,
    "small-reads": floors.small_reads,
    "floors": floors.floors,
    "memory": footprint.memory,
    "saves": footprint.saves,
    "scale": scale.scale,
}
DEFAULT = [name for name in SECTIONS if name != "scale"]  # It makes 220,000 files.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"{', '.join(SECTIONS)} (default: all but scale)",
    )
    add("--files", type=Path, default=ROOT / "target/bench", help="where the CDFs are made or kept")
    add("--peer", choices=PEERS, default="pycdfpp", help="the rival in read, write and patterns")
    add("--rounds", type=int, default=7, help="rounds for each median (default: 7)")
    add("--quick", action="store_true", help="one round on small files, to try the benchmark")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    if not CDFFS.exists():
        parser.error(f"no {CDFFS}: run `cargo build --release`, or set CDFFS")
    if reason := why_fuse_is_unavailable():
        parser.error(reason)
    return arguments


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cores} cores, Linux {platform.release()}"


def main() -> None:
    arguments = parse_arguments()
    files = Files(arguments.files.resolve(), arguments.quick)
    print(hardware(), end="\n\n")
    with Bench(files, 1 if arguments.quick else arguments.rounds, PEERS[arguments.peer]) as bench:
        for name in arguments.sections or DEFAULT:
            with redirect_stdout(sys.stderr):  # Only tables go to standard output.
                table = SECTIONS[name](bench)
            print(table.markdown(), flush=True)
    print(f"Missed: {'; '.join(bench.missed)}." if bench.missed else "Every goal met.")


if __name__ == "__main__":
    main()
