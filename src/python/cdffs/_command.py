"""The `cdffs` command that the wheel installs."""

import signal
import sys

from ._native import run_command


def main() -> int:
    # Python's handler would only set a flag, which nothing looks at while the command runs.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command([sys.executable, sys.argv[0]], sys.argv)
