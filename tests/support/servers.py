"""Apache, nginx and MinIO on loopback, each with its state in a directory of the test's."""

import hashlib
import hmac
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from . import ROOT, skips
from .mounts import wait_until

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def _program(name: str) -> str:
    places = [os.environ["PATH"], "/usr/sbin", str(ROOT / "target" / "minio" / "bin")]
    return shutil.which(name, path=os.pathsep.join(places)) or skips.unavailable(
        f"{name} is not installed"
    )


@contextmanager
def _running(
    command: Sequence[object], port: int, state: Path, env: Mapping[str, str] | None = None
) -> Iterator[None]:
    def answers() -> bool:
        assert process.poll() is None, (state / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with (state / "log").open("a") as log:
        words = list(map(str, command))
        process = subprocess.Popen(words, stdout=log, stderr=log, env=env, start_new_session=True)
    try:
        wait_until(answers, 60)
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def python_server(root: Path, state: Path) -> Iterator[str]:
    """It speaks HTTP/1.0, and knows neither Range nor ETag."""
    port = free_port()
    with _running([sys.executable, "-m", "http.server", "-b", HOST, "-d", root, port], port, state):
        yield f"http://{HOST}:{port}/"


@contextmanager
def apache(root: Path, state: Path, digest_users: Path | None = None) -> Iterator[str]:
    """Its index cuts names and rounds sizes. Every user must be able to read `root`, and
    `digest_users`, which holds the logins of the realm `data`."""
    port, program = free_port(), _program("apache2")
    modules = ["mpm_event", "authz_core", "autoindex", "dir", "mime", "filter", "deflate"]
    modules += ["auth_digest", "authn_core", "authn_file", "authz_user"]
    lines = [f"LoadModule {it}_module /usr/lib/apache2/modules/mod_{it}.so" for it in modules]
    lines += [
        f"ServerName {HOST}",
        f"Listen {HOST}:{port}",
        "User #65534",
        "Group #65534",
        f"PidFile {state}/pid",
        f"DefaultRuntimeDir {state}",
        f"ErrorLog {state}/log",
        f"DocumentRoot {root}",
        "TypesConfig /dev/null",
        "Options Indexes",
        "IndexOptions FancyIndexing HTMLTable NameWidth=12",
        "AddEncoding gzip .gz",
        "AddOutputFilterByType DEFLATE text/html",
    ]
    if digest_users:
        lines += ["<Location />", "AuthType Digest", "AuthName data", "Require valid-user"]
        lines += [f"AuthUserFile {digest_users}", "</Location>"]
    (state / "apache.conf").write_text("\n".join(lines) + "\n")
    with _running([program, "-d", state, "-f", "apache.conf", "-DFOREGROUND"], port, state):
        yield f"http://{HOST}:{port}/"


def certify(state: Path, subject: str) -> None:
    """Makes an authority, ca.pem, and its certificate for `subject`, such as `IP:127.0.0.1`."""
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -config /dev/null"
    for rest in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext basicConstraints=CA:TRUE",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        f" -addext subjectAltName={subject}",
    ):
        command = [_program("openssl"), *new.split(), *rest.split()]
        subprocess.run(command, cwd=state, check=True, capture_output=True)


@contextmanager
def nginx(root: Path, state: Path, subject: str = f"IP:{HOST}") -> Iterator[str]:
    """It speaks TLS, with a certificate from the authority in `state / "ca.pem"`."""
    port, program = free_port(), _program("nginx")
    certify(state, subject)
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (state / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {state}/pid; events {{}}
        http {{
            access_log off; gzip on; {" ".join(f"{kind}_temp_path {state};" for kind in kinds)}
            server {{
                listen {HOST}:{port} ssl; root {root}; autoindex on;
                ssl_certificate {state}/server.pem; ssl_certificate_key {state}/server.key;
            }}
        }}""")
    with _running([program, "-e", "stderr", "-c", state / "nginx.conf"], port, state):
        yield f"https://{HOST}:{port}/"


@dataclass
class S3:
    port: int
    key: str = "test-key"
    secret: str = "test-secret"
    region: str = "eu-west-2"

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def put(self, path: str, body: bytes = b"", query: str = "") -> int:
        """Makes a bucket or an object, with a version 4 signature, and returns the status."""
        now, digest = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ"), hashlib.sha256(body).hexdigest()
        headers = {"host": f"{HOST}:{self.port}", "x-amz-content-sha256": digest, "x-amz-date": now}
        names, scope = ";".join(headers), [now[:8], self.region, "s3", "aws4_request"]
        lines = [f"{name}:{value}" for name, value in headers.items()]
        request = "\n".join(["PUT", quote(path), query, *lines, "", names, digest])
        text = [
            "AWS4-HMAC-SHA256",
            now,
            "/".join(scope),
            hashlib.sha256(request.encode()).hexdigest(),
        ]
        signature = f"AWS4{self.secret}".encode()
        for part in [*scope, "\n".join(text)]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key}/{'/'.join(scope)},"
            f"SignedHeaders={names},Signature={signature.hex()}"
        )
        connection = HTTPConnection(HOST, self.port, timeout=30)
        try:
            connection.request("PUT", f"{quote(path)}?{query}", body, headers)
            return connection.getresponse().status
        finally:
            connection.close()

    def publish(self, bucket: str) -> None:
        statement = {
            "Effect": "Allow",
            "Principal": {"AWS": ["*"]},
            "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"],
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        assert self.put(f"/{bucket}", policy.encode(), "policy=") == 204

    def upload(self, root: Path, to: str) -> None:
        for path in root.rglob("*"):
            if path.is_file():
                assert self.put(f"{to}/{path.relative_to(root)}", path.read_bytes()) == 200


@contextmanager
def minio(state: Path) -> Iterator[S3]:
    """It has two buckets, `public` and `private`."""
    s3 = S3(free_port())
    env = {
        "HOME": str(state),
        "MINIO_ROOT_USER": s3.key,
        "MINIO_ROOT_PASSWORD": s3.secret,
        "MINIO_SITE_REGION": s3.region,
        "MINIO_BROWSER": "off",
        # Or it would look for a newer release.
        "MINIO_UPDATE": "off",
    }
    address = f"{HOST}:{s3.port}"
    command = [_program("minio"), "server", "--quiet", "--address", address, state / "data"]
    with _running(command, s3.port, state, env):
        wait_until(lambda: s3.put("/public") == 200, 60)
        assert s3.put("/private") == 200
        s3.publish("public")
        yield s3
