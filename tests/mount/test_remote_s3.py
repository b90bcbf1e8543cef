"""What MinIO cannot show of S3: roles, keys that expire, and other makers' listings.

`site` stands in for the bucket, and `other` for the services that hand out keys.
"""

import json
import os
import re
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import numpy as np
import pytest

from support import skips
from support.checks import assert_equal
from support.mounts import Daemon, cdffs, status
from support.remote import MIB, big, years
from support.web import Reply

DAY = "s3://2019/sc_20190301_v01.cdf"
SECRET = "sesame42"
ROLE = "arn:aws:iam::123456789012:role/reader"


@pytest.fixture(autouse=True)
def endpoints(site, other, archive, home, monkeypatch):
    years(archive, 1)
    (home / ".aws").mkdir()
    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", other.url)


def error(status, code):
    return Reply.of(status, f"<Error><Code>{code}</Code></Error>".encode())


def key_of(request):
    found = re.search(r"Credential=(\w+)/", request.headers.get("Authorization", ""))
    return found and found[1]


def admit(site, *keys):
    def guard(request, reply):
        if key_of(request) not in keys:
            return error(400, "ExpiredToken") if key_of(request) else error(403, "AccessDenied")
        return None

    site.meddle = guard


def store_key(home, key):
    keys = f"aws_access_key_id={key}\naws_secret_access_key={SECRET}\naws_session_token={SECRET}"
    (home / ".aws/credentials").write_text(f"[default]\n{keys}\n")


def take_role(sts, home, monkeypatch, seconds, named_in="environment"):
    """The role's keys are named after the token that was shown for them."""

    def grant(request, reply):
        asked = parse_qs(request.body.decode())
        assert (asked["Action"], asked["RoleArn"]) == (["AssumeRoleWithWebIdentity"], [ROLE])
        text = f"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
            <AccessKeyId>{asked["WebIdentityToken"][0]}</AccessKeyId>
            <SecretAccessKey>{SECRET}</SecretAccessKey><SessionToken>{SECRET}</SessionToken>
            <Expiration>{(datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()}</Expiration>
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
        return Reply.of(200, text.encode())

    sts.meddle, token = grant, home / "token"
    token.write_text("first")
    if named_in == "profile":
        profile = f"[default]\nrole_arn = {ROLE}\nweb_identity_token_file = {token}\n"
        (home / ".aws/config").write_text(profile)
    else:
        monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))


@pytest.mark.parametrize("named_in", ["environment", "profile"])
def test_a_web_identity_is_shown_once(site, other, archive, home, monkeypatch, mount, named_in):
    values = big(archive / "2019/a.cdf")
    take_role(other, home, monkeypatch, 3600, named_in)
    admit(site, "first")
    assert_equal(np.load(mount(source="s3://2019/a.cdf") / "B.npy"), values)
    assert len(other.requests) == 1
    assert {request.headers["X-Amz-Security-Token"] for request in site.requests} == {SECRET}


@pytest.mark.parametrize("sts_is_down", [False, True])
def test_keys_are_renewed_before_they_expire(
    site, other, archive, home, monkeypatch, mount, sts_is_down
):
    values = big(archive / "2019/a.cdf")
    take_role(other, home, monkeypatch, 60)
    point = mount(source="s3://2019/a.cdf")
    (home / "token").write_text("second")
    if sts_is_down:
        other.meddle = lambda *_: Reply.of(500)
    time.sleep(5.1)
    assert_equal(np.load(point / "B.npy"), values)
    keys = [key_of(request) for request in site.requests]
    assert (keys[0], set(keys[1:])) == ("first", {"first" if sts_is_down else "second"})
    assert len(other.requests) == 2


def test_refused_keys_are_read_again_and_reach_no_log(site, archive, home):
    values = big(archive / "2019/a.cdf")
    store_key(home, "first"), admit(site, "first")
    with Daemon("s3://2019/a.cdf") as daemon:
        admit(site, "second")
        with pytest.raises(PermissionError):
            np.load(daemon.point / "B.npy")
        store_key(home, "second")
        assert_equal(np.load(daemon.point / "B.npy"), values)
        seen = daemon.log + str(status(daemon.point))
    assert "ExpiredToken" in seen
    assert SECRET not in seen


def test_an_expired_token_costs_a_public_bucket_one_request(site, archive, home, mount):
    values = big(archive / "2019/a.cdf")
    store_key(home, "expired"), admit(site, None)
    assert_equal(np.load(mount(source="s3://2019/a.cdf") / "B.npy"), values)
    assert [key for key in map(key_of, site.requests) if key] == ["expired"]


def test_a_role_that_is_refused_is_named(site, other, home, monkeypatch):
    take_role(other, home, monkeypatch, 3600)
    fault = f"<Error><Code>InvalidIdentityToken</Code><Message>{SECRET}</Message></Error>"
    other.meddle = lambda *_: Reply.of(400, f"<ErrorResponse>{fault}</ErrorResponse>".encode())
    assert cdffs("check", DAY).returncode == 0
    admit(site)
    said = cdffs("check", DAY).stderr
    assert re.search("anonymous.*InvalidIdentityToken", said)
    assert SECRET not in said


@pytest.mark.parametrize(
    ("program", "outcome"),
    [("cat {}", "1 checked, 0 damaged"), ("false", "process failed"), ("yes", "over the limit")],
)
def test_a_profile_s_program_is_asked_for_keys(site, home, program, outcome):
    keys = {"Version": 1, "AccessKeyId": "made", "SecretAccessKey": SECRET}
    (home / "keys").write_text(json.dumps(keys))
    profile = f"[default]\ncredential_process = {program.format(home / 'keys')}\n"
    (home / ".aws/config").write_text(profile)
    admit(site, "made")
    result = cdffs("check", DAY)
    assert outcome in result.stdout + result.stderr


def test_no_metadata_service_is_asked(site, other, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", other.url)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", other.url)
    monkeypatch.setenv("http_proxy", other.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    admit(site)
    assert "anonymous" in cdffs("check", DAY).stderr
    assert other.requests == []


@pytest.mark.parametrize("options", [[], ["--requester-pays"], ["-o", "requester_pays"]], ids=str)
def test_only_a_requester_who_agrees_pays(site, archive, home, mount, options):
    big(archive / "2019/a.cdf")
    store_key(home, "first")
    assert len((mount(*options, source="s3://2019/a.cdf") / "B.bin").read_bytes()) == 5 * MIB
    for request in site.requests:
        assert request.headers["X-Amz-Request-Payer"] == ("requester" if options else None)
        assert ("x-amz-request-payer" in request.headers["Authorization"]) == bool(options)


def test_allow_other_warns_of_a_profile_s_keys(home):
    if os.geteuid() != 0:
        skips.unavailable("allow_other needs root")
    for has_keys in (False, True):
        with Daemon(DAY, "-o", "allow_other") as daemon:
            assert ("every user" in daemon.log) == has_keys
        store_key(home, "first")


@pytest.mark.parametrize("namespace", ["", " xmlns='http://doc.s3.amazonaws.com/2006-03-01'"])
def test_a_listing_may_have_any_namespace_and_order(site, mount, namespace):
    text = f"""<?xml version='1.0' encoding='UTF-8'?><ListBucketResult{namespace}>
        <Contents><Key> a&amp;+.cdf</Key><Generation>1</Generation></Contents>
        <CommonPrefixes><Prefix>b/</Prefix></CommonPrefixes>
        <Contents><Key>c.cdf</Key></Contents></ListBucketResult>"""
    site.meddle = lambda *_: Reply.of(200, text.encode())
    assert sorted(os.listdir(mount(source="s3://bucket"))) == [" a&+.cdf", "b", "c.cdf"]


@pytest.mark.parametrize("code", ["InternalError", "SlowDown"])
def test_a_passing_error_with_status_200_is_tried_again(site, code):
    replies = [error(200, code), Reply.of(200, b"<ListBucketResult></ListBucketResult>")]
    site.meddle = lambda *_: replies.pop(0)
    assert cdffs("check", "s3://bucket").stdout == "0 checked, 0 damaged\n"
    assert replies == []


def test_a_lasting_error_with_status_200_is_named(site):
    site.meddle = lambda *_: error(200, "NoSuchBucket")
    assert "(NoSuchBucket)" in cdffs("check", "s3://bucket").stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<Error><Code>AccessDenied</Code></Error>", "AccessDenied"),
        ("<IsTruncated>true</IsTruncated>", "no sound listing"),
        ("<NextContinuationToken>same</NextContinuationToken>", "in a circle"),
        ("<Contents><Key>elsewhere/a.cdf</Key></Contents>", "from another directory"),
        ("<CommonPrefixes><Prefix>top/../</Prefix></CommonPrefixes>", '".." is left out'),
    ],
)
def test_a_bucket_s_broken_listing_is_named(site, content, cause):
    top = '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
    site.meddle = lambda *_: Reply.of(200, f"{top}{content}</ListBucketResult>".encode())
    assert cause in cdffs("check", "s3://bucket/top/").stderr
