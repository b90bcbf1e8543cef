"""The same archive from Apache, nginx over TLS, Python's http.server and an S3 server."""

import errno
import hashlib
import os
import re
import shutil
import socket
import socketserver
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from support import DEMO, FIXTURES, ROOT, build, nasa, pages, servers
from support.checks import assert_equal, sh
from support.mounts import CDFFS, cdffs, detach, mounted, status
from support.remote import MIB, age, big, descriptor, years

pytestmark = pytest.mark.usefixtures("home")

ODD_NAMES = ["a b+c%20#?&;=é'<\".cdf", "b:c.cdf", f"{'long' * 40}.cdf", "d e/f+g/h.cdf"]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def endpoint(s3, home, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)
    return s3


@pytest.fixture
def root():
    """Unlike pytest's own directories, Apache's user can enter it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


def use_keys(monkeypatch, s3):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.secret)


@pytest.fixture(params=["apache", "nginx", "python_server", "public", "private"])
def publish(request, root, home, tmp_path, monkeypatch):
    """Returns a function that makes what is now in `root` available, and returns its URL."""
    if request.param in ("public", "private"):
        s3, place = request.getfixturevalue("endpoint"), f"{request.param}/{root.name}"
        if request.param == "private":
            use_keys(monkeypatch, s3)
        yield lambda: s3.upload(root, f"/{place}") or f"s3://{place}/"
        return
    with getattr(servers, request.param)(root, tmp_path) as url:
        if request.param == "nginx":
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        yield lambda: url


def tree(point):
    paths = (path for path in point.rglob("*") if path.is_file())
    return {path.relative_to(point): path.read_bytes() for path in paths}


def test_the_tree_is_the_local_one_and_stays_so_offline(publish, root):
    merged, values = years(root, 2), big(root / "big.cdf", 3)
    for name in ODD_NAMES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(FIXTURES / "plain.cdf", root / name)
    for path in [FIXTURES / "gzipped.cdf.gz", *FIXTURES.glob("multi-file.*")]:
        shutil.copyfile(path, root / path.name)
    (root / "empty.cdf").touch()
    age(root)
    url = publish()
    with mounted(root, "--read-only") as point:
        expected = tree(point)
    for options in ([], ["--refresh", "0s"], ["--offline"]):
        with mounted(url, *options) as point:
            assert_equal(np.load(point / "big.cdf/B.npy"), values)
            assert_equal(np.load(point / "@merged/sc/B.npy"), merged)
            if "--refresh" not in options:
                assert tree(point) == expected
            network = status(point)["network"]
            assert (network["retries"], network["failures"]) == (0, [])
            assert not options or network["bytes"] < MIB


def test_a_replaced_file_is_never_a_mix(publish, root):
    old = big(root / "a.cdf", 6)
    age(root)
    url = publish()
    with mounted(url, "--refresh", "0s") as point:
        with descriptor(point / "a.cdf/B.bin") as reader:
            assert os.read(reader, 4096) == old[0].tobytes()
            new = big(root / "a.cdf", 6, start=7)
            publish()
            try:
                outcome = os.pread(reader, 4096, 1000 * 4096)
            except OSError as error:
                outcome = error.errno
            assert outcome in (errno.ESTALE, old[1000].tobytes())
        assert_equal(np.load(point / "a.cdf/B.npy"), new)
    result = cdffs("mount", f"{url}absent/", root / "point")
    assert result.returncode == 1
    assert f"{url}absent" in result.stderr


@pytest.mark.no_fuse
@pytest.mark.parametrize(
    ("subject", "is_trusted", "cause"),
    [("IP:127.0.0.1", False, "unknown authority"), ("IP:127.0.0.2", True, "not valid for")],
)
def test_a_wrong_certificate_is_named(root, tmp_path, monkeypatch, subject, is_trusted, cause):
    with servers.nginx(root, tmp_path, subject) as url:
        if is_trusted:
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        result = cdffs("mount", url, tmp_path / "point", timeout=10)
    assert result.returncode == 1
    assert "certificate" in result.stderr
    assert cause in result.stderr


def test_apache_takes_a_digest_login(root, home, tmp_path):
    merged, values = years(root), big(root / "a b.cdf")
    (root / "users").write_text(f"ann:data:{hashlib.md5(b'ann:data:sesame').hexdigest()}\n")
    (home / ".netrc").write_text(f"machine {servers.HOST} login ann password sesame\n")
    with servers.apache(root, tmp_path, root / "users") as url, mounted(f"{url}?a=b") as point:
        assert_equal(np.load(point / "@merged/sc/B.npy"), merged)
        assert_equal(np.load(point / "a b.cdf/B.npy"), values)


@pytest.mark.no_fuse
def test_https_proxy_is_asked_for_a_tunnel(root, tmp_path, monkeypatch):
    years(root, 1)
    asked = []

    def relay(source, target):
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().decode().split()[:2])
            while self.rfile.readline().strip():
                pass
            with socket.create_connection((servers.HOST, port)) as server:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=relay, args=[self.request, server], daemon=True).start()
                relay(server, self.request)

    with ExitStack() as stack:
        proxy = stack.enter_context(socketserver.ThreadingTCPServer((servers.HOST, 0), Tunnel))
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(proxy.shutdown)
        url = stack.enter_context(servers.nginx(root, tmp_path))
        port = int(url.strip("/").rpartition(":")[2])
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("HTTPS_PROXY", f"{servers.HOST}:{proxy.server_address[1]}")
        assert cdffs("check", url).stdout == "2 checked, 0 damaged\n"
    assert asked[0] == ["CONNECT", f"{servers.HOST}:{port}"]


def test_a_bucket_is_listed_past_a_thousand_keys(endpoint):
    names = [f"{number:04}.cdf" for number in range(1010)]
    with ThreadPoolExecutor(8) as pool:
        keys = [f"/public/many/{name}" for name in [*names, "marked/", "z/a.cdf"]]
        assert set(pool.map(endpoint.put, keys)) == {200}
    with mounted("s3://public/many") as point:
        assert sorted(os.listdir(point)) == [*names, "marked", "z"]
        assert status(point)["network"]["requests"] == 2


@pytest.mark.no_fuse
def test_a_wrong_bucket_or_key_is_named(endpoint, tmp_path, monkeypatch):
    def refusal(url):
        result = cdffs("mount", url, tmp_path / "point", timeout=10)
        assert result.returncode == 1
        return result.stderr

    assert "(AccessDenied) to an anonymous request" in refusal("s3://private")
    use_keys(monkeypatch, endpoint)
    assert "NoSuchBucket" in refusal("s3://absent/a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    said = refusal("s3://private")
    assert "SignatureDoesNotMatch" in said
    assert endpoint.key not in said
    assert "anonymous" not in said


@pytest.mark.no_fuse
def test_a_profile_gives_keys_and_a_server(s3, root, home, monkeypatch):
    years(root, 1)
    s3.upload(root, "/private/a +b")
    (home / ".aws").mkdir()
    (home / ".aws/config").write_text(f"[profile lab]\nendpoint_url = {s3.url}\n")
    keys = f"aws_access_key_id = {s3.key}\naws_secret_access_key = {s3.secret}\n"
    (home / ".aws/credentials").write_text(f"[lab]\n{keys}")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    # If the profile were ignored, this keeps the request from going to Amazon.
    monkeypatch.setenv("https_proxy", s3.url)
    for flags in ([], ["--requester-pays"]):
        assert cdffs("check", "s3://private/a +b", *flags).stdout == "2 checked, 0 damaged\n"


@pytest.mark.no_fuse
def test_a_bad_token_does_not_close_a_public_bucket(endpoint, root, monkeypatch):
    years(root, 1)
    endpoint.upload(root, "/public/open")
    use_keys(monkeypatch, endpoint)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "over")
    assert cdffs("check", "s3://public/open").stdout == "2 checked, 0 damaged\n"


def test_the_manual_s_recipes_run(endpoint, root, tmp_path):
    """They run on synthetic files, laid out as the archives that they name are."""
    days = [nasa.read(path).variables["B"].values for path in sorted(DEMO.rglob("*.cdf"))]
    folder = root / "pub/data/ace/mag/level_2_cdaweb/mfi_h0/2019"
    folder.mkdir(parents=True)
    for number, day in enumerate(days, 1):
        times = build.tt2000(f"2019-03-0{number}", len(day), 60)
        build.series(folder / f"ac_h0_mfi_2019030{number}_v07.cdf", times, BGSEc=day)
    endpoint.upload(root / "pub/data", "/public/spdf/cdaweb/data")
    readme = pages.sections("README.md")["An archive that you have not downloaded"]
    text = (ROOT / "docs/remote.md").read_text() + readme
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)
    printed = ""
    with servers.apache(root, tmp_path) as url, ExitStack() as stack:
        for name in ("spdf", "helio"):
            stack.callback(detach, tmp_path / name)
        for language, code in blocks:
            code = code.replace("https://spdf.gsfc.nasa.gov/", url).replace("/tmp/", f"{tmp_path}/")
            code = code.replace("gov-nasa-hdrl-data1", "public")
            assert set(re.findall(r"https?://[^/]+/", code)) <= {url}
            (tmp_path / "recipe").write_text(code)
            runner = "bash -eu" if language == "sh" else sys.executable
            printed += sh(f"PATH={CDFFS.parent}:$PATH {runner} {tmp_path}/recipe", tmp_path).stdout
    assert printed.count("(4320, 3)") == 1
    assert printed.count("(3, 3)") == 1
    assert np.load(tmp_path / "march/BGSEc.npy").shape == (4320, 3)
    assert (tmp_path / "BGSEc.png").read_bytes().startswith(b"\x89PNG")
