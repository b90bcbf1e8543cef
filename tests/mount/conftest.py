"""Fixtures for tests of the built cdffs, as a user meets it."""

import shutil
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

from support import FIXTURES, checks, mounts, skips  # noqa: E402
from support.remote import home, other, site  # noqa: E402, F401


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if not mounts.CDFFS.exists():
        pytest.fail(f"no {mounts.CDFFS}: run `cargo build --release`, or set CDFFS", pytrace=False)
    if not item.get_closest_marker("no_fuse") and (reason := mounts.why_fuse_is_unavailable()):
        skips.unavailable(reason)
    for marker in item.iter_markers("needs"):
        skips.require(*marker.args)


@pytest.fixture
def archive(tmp_path):
    """An empty directory to put sources in."""
    path = tmp_path / "archive"
    path.mkdir()
    return path


@pytest.fixture
def copy(archive):
    """`copy("plain.cdf")` puts a fixture into the archive, and returns the copy's path."""

    def copy_fixture(name, to=None):
        target = archive / (to or name)
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(FIXTURES / name, target)

    return copy_fixture


@pytest.fixture
def mount(archive):
    """`mount(*options)` mounts the archive until the test ends, and returns the mount point."""
    with ExitStack() as stack:

        def mount_archive(*options, source=archive, **settings):
            return stack.enter_context(mounts.mounted(source, *options, **settings))

        yield mount_archive


@pytest.fixture
def subject(copy, mount):
    """`subject("md5.cdf", *options)` mounts a copy of a fixture."""
    return lambda name, *options: checks.Subject(copy(name), mount(*options))


@pytest.fixture
def plain(subject):
    """A mounted copy of plain.cdf: `Epoch`, and `B`, which holds `build.field(100)`."""
    return subject("plain.cdf")


@pytest.fixture(scope="module", params=[(), ("--kernel-cache",)], ids=["direct", "kernel-cache"])
def io_mode(request):
    """The options for each of the two ways in which bytes reach a reader."""
    return request.param


@pytest.fixture
def view(mount):
    """The merge of the files that `support.days` writes."""
    return mount() / "@merged/sc"
