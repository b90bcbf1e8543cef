"""A server that fails or talks nonsense gives an error with its cause, and never a wrong value."""

import errno
import itertools
import os
import re
import signal
import socket
import subprocess
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from support.checks import assert_equal
from support.mounts import cdffs, status, wait_until
from support.remote import MIB, age, big, descriptor, years
from support.web import Reply, page

LOGIN = page("<html><title>Sign in</title><a href='help/'>?</a><input type=password></html>")


def only(path, make):
    return lambda request, reply: make(reply) if request.path == path else None


def with_headers(**headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda reply: replace(reply, headers=reply.headers | named)


def halved(reply):
    return replace(reply, body=reply.body[: len(reply.body) // 2])


def assert_fails(point, path, address, cause):
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        (point / path).read_bytes()
    failures = {it["path"]: it["cause"] for it in status(point)["network"]["failures"]}
    assert cause in failures[address]
    assert f"{address}: {failures[address]}" in cdffs("status", point).stdout


def test_passing_faults_are_tried_again(site, archive, mount):
    values, merged = big(archive / "a.cdf"), years(archive, 2)
    faults = itertools.cycle([lambda _: Reply.of(503), halved, lambda _: Reply.of(429)])
    seen = set()

    def fail_once(request, reply):
        is_new = (key := (request.path, request.headers["Range"])) not in seen
        seen.add(key)
        return next(faults)(reply) if is_new else None

    site.meddle = fail_once
    point = mount(source=site.url)
    assert_equal(np.load(point / "a.cdf/B.npy"), values)
    assert_equal(np.load(point / "@merged/sc/B.npy"), merged)
    assert status(point)["network"]["retries"] == len(seen) == len(site.requests) / 2


def test_a_listing_that_ends_with_its_connection_must_be_whole(site, archive, mount):
    values, cuts = years(archive, 2), iter([halved])
    site.meddle = only("/2020/", lambda it: replace(next(cuts, replace)(it), headers={}))
    assert_equal(np.load(mount(source=site.url) / "@merged/sc/B.npy"), values)
    assert site.paths.count("/2020/") == 2


def test_retry_after_is_honoured(site, mount):
    times = []

    def throttle(request, reply):
        times.append(time.monotonic())
        return Reply.of(429, retry_after="1") if len(times) == 1 else None

    site.meddle = throttle
    mount(source=site.url)
    assert times[1] - times[0] >= 1


LISTING_FAULTS = {
    "418": lambda _: Reply.of(418),
    "is listed, but the server answered 404": lambda _: Reply.of(404),
    "login page": lambda _: LOGIN,
    "no directory index": lambda _: page("<html>Back soon</html>"),
    "a page that is no": lambda _: page("<html><title>Directory unavailable</title></html>"),
    "redirects more than 10 times": lambda _: Reply.of(302, location="/2020/"),
    "no HTTP URL": lambda _: Reply.of(302, location="file:///"),
    "limit of 64 MiB": lambda _: Reply(200, itertools.repeat(b" " * MIB)),
    "came as gzip": with_headers(content_encoding="gzip"),
}
FILE_FAULTS = {
    "418": LISTING_FAULTS["418"],
    "is listed, but the server answered 404": lambda _: Reply.of(404),
    "a web page": lambda _: LOGIN,
    "a message": lambda _: Reply.of(200, b'{"error": "token expired"}'),
    "instead of the file": lambda _: Reply(200),
    "bytes 0-5/99": lambda it: Reply.of(200, it.body[:6], content_range="bytes 0-5/99"),
    "Content-Range": with_headers(content_range="bytes 1-5/6"),
    "length is not that": with_headers(content_range="bytes 0-5/6"),
    "came as br": with_headers(content_encoding="br"),
    "limit of 16 GiB": lambda _: Reply(200, b"", {"content-length": str(1 << 40)}),
}


@pytest.mark.parametrize(
    ("path", "cause", "fault"),
    [pytest.param("/2020/", *it, id=f"listing {it[0]}") for it in LISTING_FAULTS.items()]
    + [pytest.param("/2020/sc_20200301_v01.cdf", *it, id=it[0]) for it in FILE_FAULTS.items()],
)
def test_a_fault_fails_a_merge_until_it_is_over(site, archive, mount, path, cause, fault):
    values = years(archive)
    site.meddle = only(path, fault)
    point = mount(source=site.url)
    assert_fails(point, "@merged/sc/B.npy", site.url + path[1:], cause)
    site.meddle = lambda request, reply: None
    assert_equal(np.load(point / "@merged/sc/B.npy"), values)


@pytest.mark.parametrize(
    ("cause", "fault"),
    [("Content-Range", with_headers(content_range="bytes 0-9/10")), ("web page", lambda _: LOGIN)],
)
def test_a_wrong_part_of_a_file_is_not_served(site, archive, mount, cause, fault):
    values = big(archive / "a.cdf")
    third = f"bytes={2 * MIB}-{3 * MIB - 1}"
    site.meddle = lambda request, reply: fault(reply) if request.headers["Range"] == third else None
    point = mount(source=site.url)
    assert_fails(point, "a.cdf/B.bin", f"{site.url}a.cdf", cause)
    site.meddle = lambda request, reply: None
    assert_equal(np.load(point / "a.cdf/B.npy"), values)


def test_a_file_that_a_newer_version_replaced_is_not_left_out(site, archive, mount):
    values = years(archive, 1)
    point = mount(source=site.url)
    assert len(os.listdir(point / "2019")) == 2
    (archive / "2019/sc_20190302_v01.cdf").rename(archive / "2019/sc_20190302_v02.cdf")
    try:
        merged = np.load(point / "@merged/sc/B.npy")
    except OSError:
        merged = np.load(point / "@merged/sc/B.npy")
    assert_equal(merged, values)


def test_a_changed_member_of_a_merge_is_new_at_the_next_open(site, archive, mount):
    big(archive / "sc_20190301_v01.cdf")
    merged = mount(source=site.url) / "@merged/sc/B.bin"
    with descriptor(merged) as reader:
        new = big(archive / "sc_20190301_v01.cdf", start=3)
        with pytest.raises(OSError, match=os.strerror(errno.ESTALE)):
            os.pread(reader, 4096, 3 * MIB)
    assert merged.read_bytes() == new.tobytes()


def test_a_directory_that_holds_itself_ends_the_search(site, archive):
    (archive / "again").symlink_to(".")
    result = cdffs("check", site.url)
    assert (result.returncode, len(site.requests)) == (1, 5)
    assert "contains itself" in result.stdout


def test_mount_says_what_is_wrong_with_a_url(site, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url, cause in [
            (f"http://127.0.0.1:{closed.getsockname()[1]}/", "connection refused"),
            (f"{site.url}absent/", f"{site.url}absent: the server answered 404"),
            (f"{site.url}absent.cdf", "404"),
            (f"{site.url}a%2Fb/", "no file can be named"),
            (site.url.replace("http", "ftp"), "is not http://, https:// or s3://"),
            # A label this long fails before any name server is asked.
            (f"http://{'a' * 70}.invalid/", "the host is not known\n"),
            ("http://", "the URL is not sound"),
        ]:
            result = cdffs("mount", url, tmp_path / "point", timeout=10)
            assert result.returncode == 1
            assert cause in result.stderr
    assert not (tmp_path / "point").exists()


@pytest.mark.parametrize("stalls", ["/2019/", "/a.cdf", "a later block"])
def test_ctrl_c_ends_a_waiting_reader(site, archive, mount, stalls):
    big(archive / "a.cdf"), years(archive, 1)
    point, is_waiting, may_go_on = mount(source=site.url), threading.Event(), threading.Event()

    def stall(request, reply):
        if request.path == stalls or str(2 * MIB) in request.headers.get("Range", ""):
            is_waiting.set()
            may_go_on.wait(30)

    site.meddle = stall
    path = "@merged/sc/B.npy" if stalls == "/2019/" else "a.cdf/B.npy"
    command = ["env", "--default-signal=INT", "cat", point / path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as reader:
        try:
            assert is_waiting.wait(10)
            time.sleep(0.3)
            reader.send_signal(signal.SIGINT)
            wait_until(lambda: reader.poll() is not None, 5)
        finally:
            may_go_on.set()
    assert reader.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    "server", [{}, {"obeys_conditions": False}, {"validators": ("etag",)}], ids=str
)
def test_a_weak_etag_does_not_name_a_version(site, archive, mount, server):
    old = big(archive / "a.cdf")
    age(archive)
    vars(site).update(server)
    site.meddle = only("/a.cdf", with_headers(etag='W/"1"'))
    flat = mount("--refresh", "0s", source=site.url) / "a.cdf/B.bin"
    with descriptor(flat) as reader:
        assert os.read(reader, 4096) == old[0].tobytes()
    new = big(archive / "a.cdf", start=7)
    assert_equal(np.fromfile(flat, "<i4"), new.ravel())


@pytest.mark.parametrize("header", [None, b"<html><body>Welcome</body></html>"])
def test_half_an_index_is_fetched_again_though_it_seems_whole(site, archive, mount, header):
    def cut(reply):
        half = reply.body[: reply.body.index(b'<a href="sc_20200302')]
        return Reply(200, header + half) if header else Reply.of(200, half)

    values, cuts = years(archive, 2), iter([cut])
    site.meddle = only("/2020/", lambda it: next(cuts, replace)(it))
    assert_equal(np.load(mount(source=site.url) / "@merged/sc/B.npy"), values)


def test_a_redirect_to_an_empty_index_is_not_an_empty_directory(site, archive, mount):
    years(archive, 2), (archive / "offline").mkdir()
    site.meddle = only("/2020/", lambda _: Reply.of(302, location="/offline/"))
    assert_fails(mount(source=site.url), "@merged/sc/B.npy", f"{site.url}2020/", "lists nothing")


def test_a_file_that_ends_with_its_connection_must_be_whole(site, archive, mount):
    values, cuts = years(archive, 2), iter([halved])
    path = "/2020/sc_20200302_v01.cdf"
    site.meddle = only(path, lambda it: Reply(200, next(cuts, replace)(it).body))
    assert_equal(np.load(mount(source=site.url) / "@merged/sc/B.npy"), values)


@pytest.mark.parametrize("is_old", [True, False])
def test_each_node_may_have_its_own_etag_for_an_old_file(site, archive, mount, is_old):
    values = big(archive / "a.cdf")
    modified = time.time() + (-3 if is_old else 60)
    os.utime(archive / "a.cdf", (modified, modified))
    tags = (f'"{number}"' for number in itertools.count())
    site.meddle = only("/a.cdf", lambda reply: with_headers(etag=next(tags))(reply))
    flat = mount("--refresh", "0s", source=site.url) / "a.cdf/B.bin"
    if not is_old:
        with pytest.raises(OSError, match=os.strerror(errno.ESTALE)):
            flat.read_bytes()
        return
    assert flat.read_bytes() == values.tobytes()
    new = big(archive / "a.cdf", start=7)
    os.utime(archive / "a.cdf", (modified - 1, modified - 1))
    assert flat.read_bytes() == new.tobytes()


def shortened(most):
    def shorten(request, reply):
        if reply.status != 206:
            return None
        first, _, size = map(int, re.findall(r"\d+", reply.headers["content-range"]))
        body = reply.body[:most]
        part = f"bytes {first}-{first + len(body) - 1}/{size}"
        headers = {"content-range": part, "content-length": str(len(body))}
        return Reply(206, body, reply.headers | headers)

    return shorten


@pytest.mark.parametrize("validators", [("etag",), ("last-modified",), ()], ids=str)
def test_a_part_may_be_shorter_than_was_asked(site, archive, mount, validators):
    values, merged = big(archive / "a.cdf", 2), years(archive, 1)
    age(archive)
    site.validators, point = validators, mount(source=site.url)
    site.meddle = shortened(300_001)
    assert_equal(np.load(point / "a.cdf/B.npy"), values)
    site.meddle = shortened(1000)
    assert_equal(np.load(point / "@merged/sc/B.npy"), merged)
    assert site.sent < 2.5 * MIB


def test_short_parts_are_of_one_version_and_not_endless(site, archive, mount):
    big(archive / "a.cdf", 2), big(archive / "b.cdf", 2)
    point, site.meddle = mount(source=site.url), shortened(1)
    assert_fails(point, "a.cdf/B.bin", f"{site.url}a.cdf", "too small")
    assert len(site.requests) < 2000
    tags = itertools.count()
    site.meddle = lambda it, reply: shortened(MIB // 2)(
        it, with_headers(etag=f'"{next(tags)}"', last_modified="")(reply)
    )
    with pytest.raises(OSError, match=os.strerror(errno.ESTALE)):
        (point / "b.cdf/B.bin").read_bytes()


GUIDE = "<html><title>The instrument</title><body>{}</body></html>"
STATIC = with_headers(last_modified="Fri, 01 Mar 2019 00:00:00 GMT")


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("documents", page(GUIDE.format("It measures."))),
        ("about", STATIC(page(GUIDE.format("It measures.")))),
        ("l2_notes", page(GUIDE.format("<a href=guide.pdf>Errors</a>"))),
    ],
)
def test_a_page_of_documents_is_an_empty_directory(site, archive, mount, name, reply):
    values = years(archive)
    (archive / name).mkdir()
    site.meddle = only(f"/{name}/", lambda _: reply)
    point = mount(source=site.url)
    assert_equal(np.load(point / "@merged/sc/B.npy"), values)
    assert os.listdir(point / name) == []
    assert "no directory index" in cdffs("check", f"{site.url}{name}/").stderr


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("2020", STATIC(page(GUIDE.format("")))),
        ("mag", page(GUIDE.format(""))),
        ("docs", STATIC(LOGIN)),
        ("docs", STATIC(page(GUIDE.format("<h1>Down for maintenance</h1>")))),
        ("docs", STATIC(page(""))),
        ("docs", Reply.of(302, location="/welcome.html")),
    ],
)
def test_a_page_that_may_hide_data_is_an_error(site, archive, mount, name, reply):
    (archive / name).mkdir()
    (archive / "welcome.html").write_text(GUIDE.format(""))
    site.meddle = only(f"/{name}/", lambda _: reply)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        os.listdir(mount(source=site.url) / name)


@pytest.mark.parametrize("sign", ["the parent shows it too", "there were CDFs"])
def test_a_page_that_has_replaced_an_index_is_an_error(site, archive, mount, sign):
    (archive / "mag").mkdir()
    years(archive / "mag", 1)
    point, notice = mount("--refresh", "0s", source=site.url), STATIC(page(GUIDE.format("")))
    if sign == "there were CDFs":
        assert os.listdir(point / "mag") == ["2019"]
    site.meddle = only("/mag/", lambda _: notice) if "CDFs" in sign else lambda *_: notice
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        os.listdir(point / "mag")


@pytest.mark.no_fuse
def test_a_message_spells_a_view_as_it_was_typed(site, archive, tmp_path):
    years(archive, 1)
    url = f"{site.url}@merged/absent/@2019-03-01T10:00..2019-03-02"
    said = cdffs("convert", url, tmp_path / "out.cdf").stderr
    assert f"{site.url}@merged/" in said
    assert "%" not in said


def slowly(piece, count, pause):
    for _ in range(count):
        time.sleep(pause)
        yield piece


SLOW_FAULTS = {
    "redirects": lambda _: Reply(302, slowly(b"", 1, 20), {"location": ".", "content-length": "9"}),
    "late cut": lambda _: Reply(200, slowly(b" " * 20_000, 40, 1), {"content-length": str(MIB)}),
    "silence": lambda _: time.sleep(20),
}


@pytest.mark.parametrize("fault", SLOW_FAULTS)
def test_every_reader_of_a_slow_directory_fails_within_a_minute(site, archive, mount, fault):
    years(archive, 2)
    point = mount("--refresh", "0s", source=site.url)
    site.meddle = only("/2020/", SLOW_FAULTS[fault])
    readers = [subprocess.Popen(["timeout", "60", "ls", point / "2020"]) for _ in range(6)]
    while any(reader.poll() is None for reader in readers):
        subprocess.run(["ls", point / "2019"], capture_output=True, check=False)
        time.sleep(1)
    assert [reader.returncode for reader in readers] == [2] * 6
