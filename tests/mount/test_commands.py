"""check, --verify, export, rm and status; the usual Unix tools on a mount; help and manuals."""

import errno
import json
import os
import pty
import resource
import shutil
import subprocess
import tarfile
import termios
from contextlib import suppress

import numpy as np
import pytest

from support import DEMO, build, nasa
from support.checks import fails_with
from support.mounts import CDFFS, Daemon, cdffs, status, wait_until

no_fuse = pytest.mark.no_fuse
COMMANDS = ["mount", "unmount", "status", "check", "info", "convert", "export", "rm", "mv"]
DAY = "mag/demo_l2_mag_20190301_v01.cdf"
VALUES = build.field(5000)


def make(path, compress="none", md5=False):
    with build.create(path, md5=md5) as cdf:
        cdf.add("Epoch", build.tt2000("2019-03-01", len(VALUES)), "TIME_TT2000")
        cdf.add("B", VALUES, compress=compress, attributes={"DEPEND_0": "Epoch"})
        cdf.add("C", VALUES + 100, attributes={"UNITS": "nT"})
    return path


def flip(path, after):
    """Changes a byte a little way past the first occurrence of `after`."""
    data = bytearray(path.read_bytes())
    data[data.index(after) + 100] ^= 0x10
    path.write_bytes(data)
    return path


def with_bad_block(path):
    return flip(make(path, "gzip"), b"\x1f\x8b\x08")


def with_bad_checksum(path):
    return flip(make(path, md5=True), VALUES[:4].tobytes())


def cut_short(path):
    os.truncate(make(path), path.stat().st_size // 2)


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def output(*command, **settings):
    result = subprocess.run(command, capture_output=True, text=True, timeout=30, **settings)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@no_fuse
def test_check_passes_sound_files_and_changes_nothing(archive):
    make(archive / "a.cdf", "gzip", md5=True)
    make(archive / "deep/er/B.CDF")
    (archive / "notes.txt").write_text("not a CDF")
    before = contents(archive)
    result = cdffs("check", "--json", archive)
    report = json.loads(result.stdout)
    assert (result.returncode, report["checked"], report["damaged"]) == (0, 2, 0)
    assert contents(archive) == before


@no_fuse
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (with_bad_block, "B"),
        (with_bad_checksum, "MD5"),
        (cut_short, "cut short"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("<!DOCTYPE html><html>Not found</html>"), "web page"),
    ],
)
def test_check_exits_1_and_names_the_damaged_file_and_the_cause(archive, spoil, cause):
    good, bad = make(archive / "good.cdf"), archive / "bad.cdf"
    spoil(bad)
    result = cdffs("check", "--json", good, bad)
    report = json.loads(result.stdout)
    assert (result.returncode, report["checked"], report["damaged"]) == (1, 2, 1)
    files = {file["path"]: file for file in report["files"]}
    assert (files[str(good)]["status"], files[str(good)]["problems"]) == ("ok", [])
    assert files[str(bad)]["status"] == "damaged"
    assert cause in " ".join(files[str(bad)]["problems"])
    plain = cdffs("check", archive)
    assert plain.returncode == 1
    assert "bad.cdf" in plain.stdout


@no_fuse
def test_check_exits_2_for_a_missing_path_or_none(archive):
    assert cdffs("check").returncode == 2
    result = cdffs("check", archive / "nowhere.cdf")
    assert result.returncode == 2
    assert "nowhere.cdf" in result.stderr


@no_fuse
@pytest.mark.needs("strace")
def test_check_recovers_an_interrupted_save(archive):
    path = make(archive / "a.cdf", md5=True)
    magic = path.read_bytes()[:8]
    for sync in range(1, 10):
        kill = f"inject=fsync,fdatasync:signal=KILL:when={sync}"
        subprocess.run(["strace", "-fo", "/dev/null", "-e", kill, CDFFS, "rm", path, "B"])
        if path.read_bytes()[:8] != magic:
            break
    result = cdffs("check", "--json", path)
    assert (result.returncode, json.loads(result.stdout)["files"][0]["status"]) == (0, "recovered")
    assert np.array_equal(nasa.read(path)["C"].values, VALUES + 100)
    assert os.listdir(archive) == ["a.cdf"]


def test_verify_serves_no_value_of_a_file_whose_checksum_is_wrong(archive, mount):
    make(archive / "good.cdf", md5=True)
    make(archive / "unsummed.cdf")
    with_bad_checksum(archive / "bad.cdf")
    assert (mount() / "bad.cdf/C.bin").read_bytes() == (VALUES + 100).tobytes()
    point = mount("--verify")
    for name in ("good.cdf", "unsummed.cdf"):
        assert (point / name / "B.bin").read_bytes() == VALUES.tobytes()
    for name in ("B.bin", "C.npy", "@nan/C.bin", "@csv/B.csv"):
        with pytest.raises(OSError, match=r"Input/output error|No such file"):
            (point / "bad.cdf" / name).read_bytes()
    assert "MD5" in (point / "bad.cdf/@error.txt").read_text()


@pytest.mark.parametrize(
    "path",
    [
        ".",
        DAY,
        f"{DAY}/@nan",
        f"{DAY}/@csv",
        f"{DAY}/@data.zarr",
        "mag/@merged",
        "mag/@merged/demo_l2_mag/@2019-03-01T12:00..2019-03-02T06:00/@nan",
    ],
)
def test_export_writes_what_the_mount_shows(mount, tmp_path, path):
    assert output(CDFFS, "export", DEMO / path, tmp_path / "new/out") == ""
    exported = contents(tmp_path / "new/out")
    assert exported
    assert exported == contents(mount("--read-only", source=DEMO) / path)


@no_fuse
def test_export_of_one_file_of_a_view_equals_nasa_s_values(tmp_path):
    output(CDFFS, "export", DEMO / "mag/@merged/demo_l2_mag/B.bin", tmp_path)
    days = [nasa.read(path)["B"].values for path in sorted(DEMO.glob("mag/*.cdf"))]
    assert contents(tmp_path) == {"B.bin": np.concatenate(days).tobytes()}


@no_fuse
def test_export_keeps_what_is_sound_and_exits_1_for_the_rest(archive, tmp_path):
    with_bad_block(archive / "a.cdf")
    result = cdffs("export", archive / "a.cdf", tmp_path / "out")
    assert result.returncode == 1
    assert "B.bin" in result.stderr
    exported = contents(tmp_path / "out")
    assert exported["C.bin"] == (VALUES + 100).tobytes()
    assert not [name for name in exported if name.startswith((".", "B.bin", "B.npy"))]


@no_fuse
def test_export_exits_1_for_a_file_that_is_no_cdf(archive, tmp_path):
    (archive / "a.cdf").touch()
    assert cdffs("export", archive, tmp_path / "out").returncode == 1


@no_fuse
def test_an_export_of_a_repaired_file_removes_the_old_error(archive, tmp_path):
    (archive / "a.cdf").touch()
    cdffs("export", archive / "a.cdf", tmp_path / "out")
    assert list(contents(tmp_path / "out")) == ["@error.txt"]
    (archive / "a.cdf").unlink()
    output(CDFFS, "export", make(archive / "a.cdf"), tmp_path / "out")
    assert "@error.txt" not in contents(tmp_path / "out")


@no_fuse
def test_export_never_skips_a_source_in_its_own_directory_in_silence(archive):
    for day, place in enumerate(("early", "late"), 1):
        times = build.tt2000(f"2019-03-0{day}", 2)
        build.series(archive / place / f"sat_2019030{day}.cdf", times, B=VALUES[2 * day - 2 :][:2])
    output(CDFFS, "export", archive / "@merged/sat", archive / "late")
    assert (archive / "late/B.bin").read_bytes() == VALUES[:4].tobytes()
    result = cdffs("export", archive, archive / "late")
    assert result.returncode == 1
    assert "late: its CDFs are left out" in result.stderr


@no_fuse
def test_an_export_into_the_source_does_not_export_itself(archive):
    make(archive / "a.cdf")
    for _ in range(2):
        output(CDFFS, "export", archive, archive / "out")
    assert os.listdir(archive / "out") == ["a.cdf"]


@pytest.mark.parametrize("command", [["check"], ["rm", "B"]], ids=lambda c: c[0])
def test_a_path_inside_a_mount_is_refused_with_the_fix(plain, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = cdffs(command[0], plain.directory, *command[1:])
    assert result.returncode != 0
    assert "name the CDF in the source" in result.stderr


@no_fuse
def test_an_export_that_is_cut_off_leaves_no_half_written_file(archive, tmp_path):
    make(archive / "a.cdf")
    out = tmp_path / "out"
    out.mkdir()
    (out / "B.bin").write_text("from the last export")

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (VALUES.nbytes // 2,) * 2)

    command = [CDFFS, "export", archive / "a.cdf", out]
    assert subprocess.run(command, preexec_fn=limit, capture_output=True).returncode != 0
    assert (out / "B.bin").read_text() == "from the last export"
    assert not {"B.npy", "C.bin", "C.npy", "Epoch.bin"} & set(os.listdir(out))
    output(*command)
    assert (out / "B.bin").read_bytes() == VALUES.tobytes()


@no_fuse
def test_export_names_a_path_that_is_not_in_the_tree(tmp_path):
    result = cdffs("export", DEMO / DAY / "nothing.bin", tmp_path)
    assert result.returncode != 0
    assert "nothing.bin" in result.stderr
    assert cdffs("export", DEMO / DAY / "@nonsense", tmp_path).stderr.count("@nonsense") == 1


@no_fuse
@pytest.mark.parametrize("command", ["check", "export", "convert"])
def test_progress_shows_on_a_terminal_and_only_there(tmp_path, command):
    merge = [DEMO / "@merged/demo_l2_mag", tmp_path / "out.cdf", "--force"]
    rest = {"check": [DEMO], "export": [DEMO, tmp_path], "convert": merge}
    arguments = [CDFFS, command, *rest[command]]
    assert "\x1b" not in output(*arguments)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=terminal, env=env):
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as file:
            while piece := file.read(4096):
                shown += piece
    assert b"\x1b[" in shown


@no_fuse
@pytest.mark.parametrize("names", [["B"], ["Epoch", "B"]])
def test_rm_deletes_the_named_variables_and_keeps_the_rest(archive, names):
    path = make(archive / "a.cdf", "gzip", md5=True)
    inode = path.stat().st_ino
    output(CDFFS, "rm", path, *names)
    after = nasa.read(path)
    assert list(after.variables) == [name for name in ("Epoch", "B", "C") if name not in names]
    assert np.array_equal(after["C"].values, VALUES + 100)
    assert {name: entry.value for name, entry in after["C"].attributes.items()} == {"UNITS": "nT"}
    assert (after.storage.checksum, path.stat().st_ino) == ("md5", inode)
    nasa.append(path, "C", 1)


@no_fuse
def test_rm_deletes_nothing_if_one_name_is_unknown(archive):
    before = make(archive / "a.cdf").read_bytes()
    result = cdffs("rm", archive / "a.cdf", "B", "Typo")
    assert result.returncode != 0
    assert "Typo" in result.stderr
    assert contents(archive) == {"a.cdf": before}


@no_fuse
@pytest.mark.parametrize(
    ("attribute", "pointer"),
    [("DEPEND_0", "x"), ("DEPEND_1", "X  "), ("LABL_PTR_1", "x"), ("DELTA_PLUS_VAR", "y\\N x")],
)
def test_rm_keeps_what_others_point_to_unless_it_is_forced(archive, attribute, pointer):
    with build.create(path := archive / "a.cdf") as cdf:
        cdf.add("x", np.arange(2.0), attributes={attribute: "x"})
        cdf.add("y", np.arange(2.0), attributes={"FIELDNAM": "x"})
        for name in ("B", "C"):
            cdf.add(name, np.arange(2.0), attributes={attribute: pointer})
    before = path.read_bytes()
    result = cdffs("rm", path, "x")
    assert result.returncode == 1
    assert f"{path}: x is the {attribute} of B, the {attribute} of C; " in result.stderr
    assert cdffs("rm", path, "x", "B").returncode == 1
    assert path.read_bytes() == before
    output(CDFFS, "rm", shutil.copy(path, archive / "b.cdf"), "x", "B", "C")
    output(CDFFS, "rm", "--force", path, "x")
    assert list(nasa.read(archive / "b.cdf").variables) == ["y"]
    assert list(nasa.read(path).variables) == ["y", "B", "C"]


def test_a_mount_notices_rm(archive, mount):
    path = make(archive / "a.cdf")
    cdf = mount() / "a.cdf"
    assert (cdf / "B.bin").read_bytes() == VALUES.tobytes()
    output(CDFFS, "rm", path, "B")
    with pytest.raises(FileNotFoundError):
        (cdf / "B.bin").read_bytes()
    assert (cdf / "C.bin").read_bytes() == (VALUES + 100).tobytes()


def test_status_counts_reads_and_gives_the_cause_of_an_error(archive, mount):
    make(archive / "a.cdf", "gzip")
    with_bad_block(archive / "bad.cdf")
    point = mount("--cache-size", "8M")
    output("ls", "-l", point)
    assert status(point)["counters"]["cdfs_opened"] == 0
    (point / "a.cdf/B.bin").read_bytes()
    report = status(point)
    assert (report["source"], report["mountpoint"]) == (str(archive), str(point))
    assert report["counters"]["cdfs_opened"] == 1
    assert report["counters"]["bytes_read"] == VALUES.nbytes
    assert 0 < report["cache"]["used"] <= report["cache"]["size"] == 8 << 20
    with pytest.raises(OSError, match="Input/output error"):
        (point / "bad.cdf/B.bin").read_bytes()
    error = status(point)["errors"][-1]
    assert "bad.cdf" in error["path"]
    assert error["cause"] in output(CDFFS, "status", point)


def test_unmount_exits_1_if_writes_were_discarded(archive, mount):
    make(archive / "a.cdf")
    point = mount()
    subprocess.run(["sh", "-c", 'printf x >"$0"', point / "a.cdf/B.bin"], timeout=10)
    wait_until(lambda: status(point)["discarded"])
    result = cdffs("unmount", point)
    assert result.returncode == 1
    assert "B.bin" in result.stderr
    assert os.listdir(point) == []


def test_df_du_and_find_see_the_tree_and_no_views(archive, mount):
    make(archive / "sub/a.cdf", "gzip")
    point = mount()
    kind, size = output("df", "--output=fstype,size", point).split()[2:]
    assert (kind, size) == ("fuse.cdffs", output("df", "--output=size", archive).split()[1])
    files = [f"{name}.{end}" for name in ("B", "C", "Epoch") for end in ("bin", "npy", "json")]
    files = [f"sub/a.cdf/{name}" for name in [*files, "Epoch.datetime64", "@file.json"]]
    assert sorted(output("find", point, "-type", "f", "-printf", "%P\n").split()) == sorted(files)
    values = 4 * VALUES.nbytes + 3 * 8 * len(VALUES)
    assert values <= int(output("du", "-sB1", point).split()[0]) < values + 16 * 4096


@pytest.mark.needs("rsync")
@pytest.mark.parametrize("tool", ["cp -r", "cp -a", "rsync -a", "tar"])
def test_copying_tools_copy_everything(archive, mount, tmp_path, tool):
    make(archive / "sub/a.cdf", "gzip")
    point, out = mount(), tmp_path / "out"
    if tool == "tar":
        output("tar", "-cSf", tmp_path / "all.tar", "-C", point, ".")
        with tarfile.open(tmp_path / "all.tar") as tar:
            tar.extractall(out, filter="data")
    else:
        output(*tool.split(), f"{point}/.", out)
    assert contents(out) == contents(point)
    assert np.array_equal(np.load(out / "sub/a.cdf/B.npy"), VALUES)
    if tool == "rsync -a":
        assert output("rsync", "-ai", f"{mount()}/sub/", out / "sub") == "", "a new mount differs"


def test_a_link_that_leads_nowhere_is_not_listed(archive, mount, tmp_path):
    make(archive / "a.cdf")
    (archive / "long").symlink_to("x" * 300)
    (archive / "through a file").symlink_to("a.cdf/x")
    assert os.listdir(mount()) == ["a.cdf"]
    assert output(CDFFS, "check", archive) == "1 checked, 0 damaged\n"
    output(CDFFS, "export", archive, tmp_path / "out")


def test_a_link_into_storage_that_has_failed_is_listed_and_fails_alone(archive, mount, tmp_path):
    make(archive / "a.cdf")
    with Daemon(archive) as dead:
        (archive / "b.cdf").symlink_to(dead.point / "x.cdf")
        dead.process.kill()
        dead.process.wait(10)
        point = mount()
        assert sorted(os.listdir(point)) == ["a.cdf", "b.cdf"]
        with fails_with(errno.ENOTCONN):
            os.listdir(point / "b.cdf")
        result = cdffs("export", archive, tmp_path / "out")
    assert result.returncode == 1
    assert "b.cdf" in result.stderr
    assert (tmp_path / "out/a.cdf/B.bin").read_bytes() == VALUES.tobytes()


def test_link_loops_and_special_files_trap_nothing(archive, mount, tmp_path):
    make(archive / "one/sc_20190301_v01.cdf")
    (archive / "two").mkdir()
    links = {"one/up": "..", "one/here": ".", "one/over": "../two", "two/back": "../one"}
    for name, target in {**links, "self.cdf": "self.cdf", "gone.cdf": "nowhere"}.items():
        (archive / name).symlink_to(target)
    os.mkfifo(archive / "pipe.cdf")
    point = mount()
    assert 1 <= len(output("find", "-L", point, "-name", "B.bin").split()) <= 2
    assert (point / "@merged/sc/B.bin").read_bytes() == VALUES.tobytes()
    assert cdffs("export", archive, tmp_path / "out").returncode == 0
    assert json.loads(cdffs("check", "--json", archive).stdout)["checked"] <= 5


@no_fuse
@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_of_each_command(command):
    assert f"\n  {command} " in output(CDFFS, "--help")
    _, _, examples = output(CDFFS, command, "--help").partition("Example")
    assert f"cdffs {command} " in examples


@no_fuse
@pytest.mark.parametrize("arguments", [[], ["mont"], ["mount"], ["export", "a"], ["rm", "a.cdf"]])
def test_a_usage_error_exits_2(arguments):
    result = cdffs(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Usage" in result.stderr


@no_fuse
@pytest.mark.needs("man")
def test_the_man_page_renders_cleanly_and_has_every_command_and_option():
    env = {**os.environ, "MANWIDTH": "200", "LC_ALL": "C"}
    page = output("man", "--warnings", "-l", "-", input=output(CDFFS, "generate", "man"), env=env)
    for word in [*COMMANDS, "--cache-size", "--kernel-cache", "--allow-resize", "--json"]:
        assert word in page


@no_fuse
@pytest.mark.parametrize(
    ("typed", "completed"), [("cdffs ex", "export"), ("cdffs mount --cache-s", "--cache-size")]
)
def test_bash_completes_commands_and_options(typed, completed):
    words = typed.split()
    press_tab = f"""
        COMP_WORDS=({typed}) COMP_CWORD={len(words) - 1}
        _cdffs cdffs {words[-1]} {words[-2]}
        echo "${{COMPREPLY[@]}}"
    """
    assert output("bash", "-c", output(CDFFS, "generate", "bash") + press_tab).strip() == completed


@no_fuse
@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_completions(shell):
    script = output(CDFFS, "generate", shell)
    assert all(word in script for word in [*COMMANDS, "cache-size"])
    if shutil.which(shell):
        output(shell, "-n", input=script)
