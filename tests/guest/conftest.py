"""Fixtures for the tests that need the guest, which tests/guest/run starts."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from guest.shares import Share  # noqa: E402
from mount.conftest import archive, copy, mount  # noqa: E402, F401

IS_GUEST = Path("/run/guest/command").exists()


def pytest_runtest_setup():
    if not IS_GUEST:
        pytest.fail("these tests change the machine, so run tests/guest/run", pytrace=False)


@pytest.fixture(params=["3", "4"], ids=["nfs3", "nfs4"])
def version(request):
    return request.param


@pytest.fixture
def share(version):
    """A new directory that hosts a and b have mounted."""
    return Share("open", version)


def pytest_collection_modifyitems(items):
    """On this kernel all reads go through the page cache, so `--kernel-cache` changes nothing."""
    if IS_GUEST:
        items[:] = [item for item in items if "kernel-cache" not in item.name]
