"""Passwords, keys and proxies reach whom they are meant for, and nobody else."""

import hashlib
import itertools
import os
from base64 import b64encode
from pathlib import Path
from urllib.request import parse_http_list, parse_keqv_list

import numpy as np
import pytest

from support import skips
from support.checks import assert_equal
from support.mounts import Daemon, cdffs, status
from support.remote import years
from support.web import Reply

PASSWORD = "sesame42"
BASIC = "Basic " + b64encode(f"ann:{PASSWORD}".encode()).decode()
DAY = "2019/sc_20190301_v01.cdf"


@pytest.mark.parametrize("kept_in", ["url", "netrc"])
def test_a_password_goes_only_to_its_server(site, other, archive, home, kept_in):
    values, url = years(archive, 2), site.url
    if kept_in == "url":
        url = url.replace("//", f"//ann:{PASSWORD}@")
    else:
        (home / ".netrc").write_text(f"machine 127.0.0.1 login ann password {PASSWORD}\n")

    def guard(request, reply):
        if request.headers["Authorization"] != BASIC or "20200302" in request.path:
            return Reply.of(401)
        return (
            Reply.of(302, location=other.url + request.path[1:]) if "v01" in request.path else None
        )

    site.meddle = guard
    with Daemon(url) as daemon:
        assert_equal(np.load(daemon.point / "2019/@merged/sc/B.npy"), values[:48])
        with pytest.raises(PermissionError):
            np.load(daemon.point / "2020/sc_20200302_v01.cdf/B.npy")
        with pytest.raises(PermissionError):
            np.load(daemon.point / "@merged/sc/B.npy")
        seen = daemon.log + str(status(daemon.point)) + Path("/proc/self/mountinfo").read_text()
        seen += (daemon.point / DAY / "@file.json").read_text()
    for command in (["check", url], ["export", url + "absent/@nan", home / "out"]):
        result = cdffs(*command)
        seen += result.stdout + result.stderr
    kept = [path.read_bytes() for path in (home / ".cache/cdffs").rglob("*") if path.is_file()]
    seen += b"".join(kept).decode("latin-1")
    assert site.url in seen
    assert PASSWORD not in seen
    assert BASIC not in seen
    assert {request.headers["Authorization"] for request in other.requests} == {None}


@pytest.mark.no_fuse
def test_a_signature_goes_to_no_other_host(site, other, archive, monkeypatch):
    years(archive, 1)
    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, PASSWORD)
    site.meddle = lambda request, _: Reply.of(307, location=other.url + request.target[1:])
    assert cdffs("check", f"s3://{DAY}").returncode == 0
    assert PASSWORD in site.requests[0].headers["Authorization"]
    assert PASSWORD not in str(other.requests[0].headers)
    assert [request.target for request in other.requests] == [f"/{DAY}"]


@pytest.mark.no_fuse
def test_http_proxy_is_given_whole_urls_unless_no_proxy_says(site, other, archive, monkeypatch):
    years(archive, 1)
    monkeypatch.setenv("http_proxy", other.url.replace("//", f"//ann:{PASSWORD}@"))
    assert cdffs("check", site.url + DAY).returncode == 0
    (request,) = other.requests
    assert (request.target, request.headers["Proxy-Authorization"]) == (site.url + DAY, BASIC)
    assert (f"http://{request.headers['Host']}/", site.requests) == (site.url, [])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert cdffs("check", site.url + DAY).returncode == 0
    assert (len(other.requests), site.paths) == (1, [f"/{DAY}"])


@pytest.mark.parametrize("login", ["", f"ann:{PASSWORD}@"])
def test_allow_other_warns_that_credentials_serve_every_user(site, login):
    if os.geteuid() != 0:
        skips.unavailable("allow_other needs root")
    with Daemon(site.url.replace("//", f"//{login}"), "-o", "allow_other") as daemon:
        assert ("every user" in daemon.log) == bool(login)


@pytest.mark.no_fuse
def test_a_token_goes_to_no_other_host(site, other, archive):
    years(archive, 1)
    site.meddle = lambda request, _: Reply.of(302, location=f"{other.url}{request.target[1:]}&a=b")
    assert cdffs("check", f"{site.url}{DAY}?token={PASSWORD}").returncode == 0
    assert [request.target for request in other.requests] == [f"/{DAY}?a=b"]


def sha256(*parts):
    return hashlib.sha256(":".join(parts).encode()).hexdigest()


@pytest.mark.no_fuse
def test_a_digest_login_outlives_its_nonce_and_stays_with_its_server(site, other, archive):
    years(archive)
    nonces, uses = map(str, itertools.count()), {}

    def guard(request, reply):
        scheme, _, rest = request.headers.get("Authorization", "").partition(" ")
        given = parse_keqv_list(parse_http_list(rest)) if scheme == "Digest" else {}
        if given.get("nonce") in uses:
            middle = [given[name] for name in ("nonce", "nc", "cnonce", "qop")]
            secret, asked = sha256("ann", "data", PASSWORD), sha256(request.method, request.target)
            assert given["response"] == sha256(secret, *middle, asked)
            uses[given["nonce"]] += 1
            if uses[given["nonce"]] <= 2:
                moved = Reply.of(302, location=other.url + DAY)
                return moved if request.path == f"/{DAY}" else None
        uses[nonce := next(nonces)] = 0
        digest = f'Digest realm="data", qop="auth", algorithm=SHA-256, nonce="{nonce}"'
        return Reply.of(401, www_authenticate=digest + ", stale=true" * bool(given))

    site.meddle = guard
    url = site.url.replace("//", f"//ann:{PASSWORD}@")
    assert cdffs("check", "--connections", "1", url).stdout == "6 checked, 0 damaged\n"
    assert len(site.requests) == 10 + 5, "each nonce serves two requests"
    assert [request.headers["Authorization"] for request in other.requests] == [None]


@pytest.mark.no_fuse
@pytest.mark.parametrize(("login", "requests"), [("", 1), ("ann:wrong@", 2)])
def test_a_refusal_says_whether_there_was_a_login(site, login, requests):
    site.meddle = lambda *_: Reply.of(401, www_authenticate='Digest realm="data", nonce="1"')
    said = cdffs("check", site.url.replace("//", f"//{login}")).stderr
    assert "401" in said
    assert ("anonymous" in said, len(site.requests)) == (not login, requests)
