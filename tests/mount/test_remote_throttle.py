"""A server that has had enough is left alone, by every reader."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.checks import assert_equal
from support.mounts import cdffs, status
from support.remote import big, years
from support.web import Reply


def count_in_flight(site):
    """Returns a list that gets, for each request, how many were in flight with it."""
    in_flight, counts = [], []

    def linger(request, reply):
        in_flight.append(request)
        counts.append(len(in_flight))
        time.sleep(0.15)
        in_flight.remove(request)

    site.meddle = linger
    return counts


@pytest.mark.parametrize(("scheme", "expected"), [("http", 4), ("s3", 8)])
def test_the_default_number_of_connections(site, archive, mount, monkeypatch, scheme, expected):
    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    (archive / "b").mkdir()
    values, counts = big(archive / "b/a.cdf", 24), count_in_flight(site)
    point = mount(source="s3://b/a.cdf" if scheme == "s3" else f"{site.url}b/a.cdf")
    assert_equal(np.load(point / "B.npy"), values)
    assert max(counts) == expected


@pytest.mark.parametrize(
    ("code", "wait"),
    [(429, "120"), (503, "Fri, 01 Jan 2100 00:00:00 GMT"), (403, "120"), (429, "9" * 19)],
)
def test_a_long_wait_holds_for_every_file(site, archive, mount, code, wait):
    years(archive)
    point = mount(source=site.url)
    paths = [path / "B.bin" for year in point.iterdir() for path in year.iterdir()]
    site.requests.clear()
    site.meddle = lambda *_: Reply.of(code, retry_after=wait)
    for path in paths:
        with pytest.raises(OSError, match=os.strerror(errno.EIO)):
            path.read_bytes()
    assert len(site.requests) == 1
    causes = [failure["cause"] for failure in status(point)["network"]["failures"]]
    assert len(causes) == 6
    assert all(str(code) in cause and "asks for a wait of" in cause for cause in causes)


@pytest.mark.no_fuse
def test_a_wait_holds_for_every_source_on_the_server_and_no_other(site, other, archive):
    years(archive, 2)
    site.meddle = lambda it, _: Reply.of(429, retry_after="120") if "v01" in it.path else None
    sources = [f"{site.url}2019/", f"{site.url}2020/", other.url]
    cdffs("check", "--connections", "1", *sources)
    assert [sum("v01" in path for path in it.paths) for it in (site, other)] == [1, 4]


@pytest.mark.parametrize("code", [429, 503])
def test_a_bare_refusal_slows_all_readers_down(site, archive, mount, code):
    values, times = years(archive, 8), []
    point = mount(source=site.url)

    def refuse_for_a_second(request, reply):
        times.append(time.monotonic())
        return Reply.of(code) if times[-1] < times[0] + 1 else None

    site.meddle = refuse_for_a_second
    assert_equal(np.load(point / "@merged/sc/B.npy"), values)
    assert sum(it < times[0] + 1 for it in times) <= 4 + 2


@pytest.mark.parametrize("code", [429, 503])
def test_a_refusal_halves_the_connections_for_a_while(site, archive, mount, code):
    values, refusals = years(archive, 8), [Reply.of(code)]
    site.meddle = lambda *_: refusals.pop() if refusals else None
    point = mount("--connections", "4", "--refresh", "0s", source=site.url)
    directories = list(point.iterdir())

    def most_in_flight():
        counts = count_in_flight(site)
        with ThreadPoolExecutor(8) as pool:
            assert sum(map(len, pool.map(os.listdir, directories))) == len(values) / 24
        return max(counts)

    assert most_in_flight() == 2
    time.sleep(10)
    assert most_in_flight() == 3
