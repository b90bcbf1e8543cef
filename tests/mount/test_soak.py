"""The short form of tests/soak.py."""

import subprocess
import sys

from support import ROOT


def test_a_15_second_soak_finds_no_wrong_byte_hang_or_leak():
    subprocess.run([sys.executable, ROOT / "tests/soak.py", "--seconds", "15"], check=True)
