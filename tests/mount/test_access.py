"""Nobody can read or write through a root daemon's mount what they could not in the source."""

import json
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support import build, nasa
from support.mounts import CDFFS, status, wait_until

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root"),
    pytest.mark.needs("setfacl", "getfacl"),
]

# Alice owns the files, Bob is in their group, and Eve is neither.
ALICE, BOB, EVE, TEAM = 61001, 61002, 61003, 61100
USERS = (ALICE, BOB, EVE)
VALUES = build.field(100)
FILES = [
    "B.bin", "B.npy", "B.json", "Epoch.datetime64", "@file.json", "@nan/B.bin",
    "@2019-03..2019-04/B.bin", "@csv/B.csv", "@data.zarr/.zmetadata", "@data.zarr/B/0.0",
]  # fmt: skip


def run(user, *command):
    groups = [TEAM] if user == BOB else []
    identity = {"user": user, "group": user, "extra_groups": groups}
    return subprocess.run(command, capture_output=True, cwd="/", timeout=20, **identity)


def can(user, *command):
    return run(user, *command).returncode == 0


def who_can(*command):
    return {user for user in USERS if can(user, *command)}


def zero_first_record(path):
    return ["dd", "if=/dev/zero", f"of={path}", "bs=12", "count=1", "conv=notrunc,nocreat"]


def give(path, mode, acl=None):
    os.chown(path, ALICE, TEAM)
    path.chmod(mode)
    if acl:
        subprocess.run(["setfacl", "-m", acl, path], check=True)
    return path


def make(path, mode=0o644, acl=None, *, day=1, values=VALUES):
    return give(build.series(path, build.tt2000(f"2019-03-0{day}", 100), B=values), mode, acl)


@pytest.fixture
def archive():
    """An archive that every user can reach, which pytest's tmp_path is not."""
    with tempfile.TemporaryDirectory(prefix="cdffs-test-") as home:
        os.chmod(home, 0o755)
        Path(home, "archive").mkdir()
        yield give(Path(home, "archive"), 0o755)


@pytest.fixture
def shared(mount):
    return lambda *options, **settings: mount("-o", "allow_other", *options, **settings)


def test_without_allow_other_the_mount_is_closed_to_others(archive, mount):
    make(archive / "a.cdf")
    assert who_can("cat", mount() / "a.cdf/B.bin") == set()


def test_allow_root_admits_nobody_else(archive, mount):
    make(archive / "a.cdf")
    assert who_can("cat", mount("-o", "allow_root") / "a.cdf/B.bin") == set()


def test_modes_and_owners_follow_the_source(archive, shared):
    make(archive / "sub/a.cdf", 0o640)
    give(archive / "sub", 0o710)
    point = shared()
    for path, mode in {"sub": 0o710, "sub/a.cdf": 0o750, "sub/a.cdf/B.bin": 0o640}.items():
        shown = (point / path).stat()
        assert (shown.st_uid, shown.st_gid, stat.S_IMODE(shown.st_mode)) == (ALICE, TEAM, mode)


def test_uid_gid_and_umask_change_only_what_is_shown(archive, shared):
    make(archive / "a.cdf", 0o640)
    path = shared("-o", f"uid={EVE},gid={EVE},umask=077") / "a.cdf/B.bin"
    shown = path.stat()
    assert (shown.st_uid, shown.st_gid, stat.S_IMODE(shown.st_mode)) == (EVE, EVE, 0o600)
    assert not can(EVE, "cat", path)


@pytest.mark.parametrize("options", [[], ["--kernel-cache"]], ids=["direct", "kernel cache"])
@pytest.mark.parametrize(
    ("mode", "acl", "readers"),
    [
        (0o644, None, {ALICE, BOB, EVE}),
        (0o640, None, {ALICE, BOB}),
        (0o600, None, {ALICE}),
        (0o604, None, {ALICE, EVE}),
        (0o600, f"u:{EVE}:r", {ALICE, EVE}),
        (0o644, f"u:{EVE}:-", {ALICE, BOB}),
    ],
)
def test_only_readers_of_the_source_read_even_what_is_cached(
    archive, shared, options, mode, acl, readers
):
    assert who_can("cat", make(archive / "a.cdf", mode, acl)) == readers
    cdf = shared(*options) / "a.cdf"
    for name in FILES:
        (cdf / name).read_bytes()
        assert who_can("cat", cdf / name) == readers, name
    assert {user for user in USERS if b"B.bin" in run(user, "ls", cdf).stdout} == readers
    assert who_can("test", "-r", cdf / "B.bin") == readers
    assert run(ALICE, "cat", cdf / "B.bin").stdout == VALUES.tobytes()


def test_one_user_s_refusal_is_not_held_against_the_next(archive, shared):
    make(archive / "a.cdf", 0o600)
    cdf = shared() / "a.cdf"
    assert b"Permission denied" in run(EVE, "cat", cdf / "B.bin").stderr
    assert run(ALICE, "cat", cdf / "B.bin").stdout == VALUES.tobytes()
    assert b"@error.txt" not in run(ALICE, "ls", cdf).stdout


@pytest.mark.parametrize("path", ["sub", "sub/a.cdf"])
@pytest.mark.parametrize("revoke", [["chmod", "o="], ["setfacl", "-m", f"u:{EVE}:-"]])
def test_a_right_that_is_taken_away_is_gone_at_the_next_open(archive, shared, path, revoke):
    make(archive / "sub/a.cdf")
    give(archive / "sub", 0o755)
    values = shared() / "sub/a.cdf/B.bin"
    assert can(EVE, "cat", values)
    subprocess.run([*revoke, archive / path], check=True)
    assert who_can("cat", values) == {ALICE, BOB}


@pytest.mark.parametrize(
    ("mode", "acl", "listers", "readers"),
    [
        (0o750, None, {ALICE, BOB}, {ALICE, BOB}),
        (0o711, None, {ALICE}, {ALICE, BOB, EVE}),
        (0o700, f"u:{EVE}:rx", {ALICE, EVE}, {ALICE, EVE}),
        (0o755, f"u:{EVE}:-", {ALICE, BOB}, {ALICE, BOB}),
    ],
)
def test_a_directory_guards_its_names_and_its_files(archive, shared, mode, acl, listers, readers):
    make(archive / "sub/secret_20190301_v01.cdf")
    give(archive / "sub", mode, acl)
    point = shared()
    values = point / "sub/secret_20190301_v01.cdf/B.bin"
    listings = [point / "sub", point / "sub/@merged", point / "@merged"]
    values.read_bytes()
    for listing in listings:
        assert "secret" in "".join(os.listdir(listing))
        assert {user for user in USERS if b"secret" in run(user, "ls", listing).stdout} == listers
    assert who_can("cat", values) == readers


@pytest.mark.parametrize("options", [[], ["--kernel-cache"]], ids=["direct", "kernel cache"])
@pytest.mark.parametrize("closed", ["file", "acl", "directory"])
def test_a_merge_holds_nothing_that_its_reader_could_not_read(archive, shared, options, closed):
    secret = np.full((100, 3), 12345.5, "<f4")
    make(archive / "sc_20190301_v01.cdf")
    mode, acl = {"file": (0o600, None), "acl": (0o644, f"u:{EVE}:-")}.get(closed, (0o644, None))
    make(archive / "sub/sc_20190302_v01.cdf", mode, acl, day=2, values=secret)
    give(archive / "sub", 0o700 if closed == "directory" else 0o755)
    merged = shared(*options) / "@merged/sc/@lenient"
    assert b"denied" in run(EVE, "cat", merged.parent / "B.bin").stderr
    run(ALICE, "ls", merged / "@data.zarr")
    for _ in range(2):  # Whoever comes first.
        for name in ("B.bin", "B.npy", "@nan/B.bin", "@2019-03-02../B.bin", "@data.zarr/B/0.0"):
            assert secret[0].tobytes() not in run(EVE, "cat", merged / name).stdout, name
            assert secret[0].tobytes() in run(ALICE, "cat", merged / name).stdout, name
        assert b"2019-03-02T" not in run(EVE, "cat", merged / "@file.json").stdout
        assert b"1.23455" not in run(EVE, "cat", merged / "@csv/B.csv").stdout
        assert run(ALICE, "cat", merged / "B.bin").stdout == VALUES.tobytes() + secret.tobytes()


def test_a_pinned_store_serves_nothing_of_a_file_that_has_become_private(archive, shared):
    make(archive / "sc_20190301_v01.cdf")
    second = make(archive / "sc_20190302_v01.cdf", day=2)
    merged = shared() / "@merged/sc"
    pinned = json.loads(run(EVE, "cat", merged / "@data.zarr/.zattrs").stdout)["cdffs_pinned"]
    assert run(EVE, "cat", merged / pinned / "B/0.0").stdout == 2 * VALUES.tobytes()
    second.chmod(0o600)
    refused = run(EVE, "cat", merged / pinned / "B/0.0")
    assert (refused.stdout, b"Stale file handle" in refused.stderr) == (b"", True)


@pytest.mark.parametrize(
    ("directory", "mode", "acl", "writers"),
    [
        (0o777, 0o644, None, {ALICE}),
        (0o777, 0o664, None, {ALICE, BOB}),
        (0o777, 0o444, None, set()),
        (0o777, 0o644, f"u:{EVE}:rw", {ALICE, EVE}),
        (0o777, 0o666, f"u:{EVE}:r", {ALICE, BOB}),
        (0o755, 0o666, None, {ALICE}),
    ],
)
def test_only_writers_of_a_source_and_its_directory_write(
    archive, shared, directory, mode, acl, writers
):
    give(archive, directory)
    sources = {user: make(archive / f"{user}.cdf", mode, acl) for user in USERS}
    point = shared()
    for user, source in sources.items():
        before = source.read_bytes(), subprocess.check_output(["getfacl", "-pn", source])
        cdf = point / source.name
        for command in (
            zero_first_record(cdf / "B.bin"),
            ["truncate", "-s", "120", cdf / "B.bin"],
            ["sed", "-i", 's/"DEPEND_0"/"UNITS": "nT", &/', cdf / "B.json"],
            ["cp", cdf / "B.npy", cdf / "C.npy"],
        ):
            assert can(user, *command) == (user in writers), (user, command)
        assert subprocess.check_output(["getfacl", "-pn", source]) == before[1]
        if user in writers:
            assert np.array_equal(nasa.read(source)["C"].values, [[0, 0, 0], *VALUES[1:10]])
        else:
            assert source.read_bytes() == before[0]


def test_a_new_cdf_needs_a_writable_directory_and_belongs_to_its_maker(archive, shared):
    give(archive, 0o775)
    point = shared()
    assert not can(EVE, "mkdir", point / "eve.cdf")
    assert can(BOB, "mkdir", point / "bob.cdf")
    assert os.listdir(archive) == ["bob.cdf"]
    made = (archive / "bob.cdf").stat()
    assert (made.st_uid, made.st_gid) == (BOB, BOB)


def test_a_reader_cannot_touch_a_writer_s_scratch_file(archive, shared):
    source = make(archive / "a.cdf")
    before = source.read_bytes()
    cdf = shared() / "a.cdf"
    assert can(ALICE, "dd", "if=/dev/zero", f"of={cdf}/draft", "bs=1200", "count=1")
    assert not can(EVE, *zero_first_record(cdf / "draft"))
    assert not can(EVE, "mv", "-f", cdf / "draft", cdf / "B.bin")
    assert not can(EVE, "rm", "-f", cdf / "draft")
    assert source.read_bytes() == before


@pytest.mark.needs("strace")
def test_the_journal_is_as_private_as_its_cdf(archive, shared):
    source = make(archive / "a.cdf", 0o660, f"u:{EVE}:r")
    give(archive, 0o775, "d:u:61004:r")
    keep_journal = "strace -f -o /dev/null -e unlink,unlinkat -e inject=unlink,unlinkat:retval=0"
    point = shared(wrapper=keep_journal.split())
    assert can(BOB, *zero_first_record(point / "a.cdf/B.bin"))
    rights = [
        subprocess.check_output(["getfacl", "-pn", path]).splitlines()[1:]
        for path in (source, archive / ".a.cdf.cdffs-journal")
    ]
    assert rights[0] == rights[1]


def test_a_link_in_the_journal_s_place_is_not_written_through(archive, shared):
    make(archive / "a.cdf")
    other = archive.parent / "other"
    other.write_text("root's own")
    before = other.stat()
    assert can(ALICE, "ln", "-s", other, archive / ".a.cdf.cdffs-journal")
    run(ALICE, *zero_first_record(shared() / "a.cdf/B.bin"))
    assert other.read_text() == "root's own"
    assert other.stat().st_ctime_ns == before.st_ctime_ns


def test_under_allow_other_links_are_followed_only_inside_the_source(archive, shared, mount):
    outside = make(archive.parent / "archive2/far_20190301_v01.cdf")
    give(outside.parent, 0o755)
    inside = make(archive / "a.cdf")
    (archive / "relative.cdf").symlink_to("a.cdf")
    (archive / "absolute.cdf").symlink_to(inside)
    (archive / "out.cdf").symlink_to(outside)
    (archive / "away").symlink_to("../archive2")
    point, private = shared(), mount()
    for name in ("relative.cdf", "absolute.cdf"):
        assert run(EVE, "cat", point / name / "B.bin").stdout == VALUES.tobytes()
    for name in ("out.cdf", f"away/{outside.name}", "@merged/far"):
        assert not (point / name / "B.bin").exists()
        assert (private / name / "B.bin").read_bytes() == VALUES.tobytes()


def test_a_source_that_becomes_a_link_to_the_outside_is_not_followed(archive, shared):
    make(archive.parent / "outside/a.cdf", values=-VALUES)
    make(archive / "sub/a.cdf")
    values = shared() / "sub/a.cdf/B.bin"
    assert values.read_bytes() == VALUES.tobytes()
    (archive / "sub").rename(archive / "old")
    (archive / "sub").symlink_to("../outside")
    assert not can(0, "cat", values)


def test_a_link_is_no_way_into_a_closed_directory(archive, shared):
    make(archive / "closed/a.cdf")
    give(archive / "closed", 0o700)
    (archive / "link.cdf").symlink_to("closed/a.cdf")
    assert who_can("cat", shared() / "link.cdf/B.bin") == {ALICE}


def test_status_shows_users_only_their_own_events(archive, shared):
    make(archive / "secret.cdf", 0o600)
    program = shutil.copy(CDFFS, archive.parent)
    point = shared()
    run(ALICE, "sh", "-c", 'printf x >"$0"', point / "secret.cdf/B.bin")
    wait_until(lambda: status(point)["discarded"])
    [event] = json.loads(run(ALICE, program, "status", point, "--json").stdout)["discarded"]
    assert "secret.cdf" in event["path"]
    for form in ([], ["--json"]):
        result = run(EVE, program, "status", point, *form)
        assert result.returncode == 0, result.stderr
        assert b"secret" not in result.stdout
    assert not can(EVE, program, "unmount", point)
    assert can(ALICE, "cat", point / "secret.cdf/B.bin")


@pytest.mark.needs("strace")
def test_rights_hold_on_a_kernel_without_faccessat2(archive, shared):
    make(archive / "a.cdf", 0o640)
    old_kernel = ["strace", "-f", "-o", "/dev/null", "--seccomp-bpf", "-e", "trace=faccessat2"]
    point = shared(wrapper=[*old_kernel, "-e", "inject=faccessat2:error=ENOSYS"])
    assert who_can("test", "-r", point / "a.cdf") == {ALICE, BOB}
    assert who_can("test", "-w", point / "a.cdf/B.bin") == {ALICE}
    assert who_can("test", "-w", point) == {ALICE}
    assert who_can("cp", "/dev/null", point / "a.cdf/scratch") == {ALICE}
