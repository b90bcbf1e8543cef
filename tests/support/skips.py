"""What a machine lacks skips a test, with the reason. With CI=true it fails the test."""

import os
import shutil
from typing import NoReturn

import pytest


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and with CI=true no test may be skipped", pytrace=False)
    pytest.skip(reason)


def require(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            unavailable(f"{tool} is not installed")
