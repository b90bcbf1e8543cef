"""Fixtures for tests of the installed Python package. The built command is the judge."""

import pytest

pytest.register_assert_rewrite("support")

from support.remote import home, site  # noqa: E402, F401


@pytest.fixture
def archive(tmp_path):
    path = tmp_path / "archive"
    path.mkdir()
    return path
