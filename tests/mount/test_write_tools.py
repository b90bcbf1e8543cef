"""Ordinary programs, each with its own habits, edit a CDF through a mount."""

import os

import numpy as np
import pytest

from support import build, mounts
from support.checks import assert_equal, assert_same, facts, sh
from support.nasa import Entry

B, OTHER = build.field(100), build.field(100, seed=1)
BOTH = np.concatenate([B, OTHER])


def case(script, *expected):
    """A test's parameters, marked with the first word of the script if that needs installing."""
    tool = script.split()[0]
    marks = [pytest.mark.needs(tool)] if tool in ("rsync", "jq", "vim") else []
    return pytest.param(script, *expected, marks=marks, id=script)


def assert_nothing_left_over(cdf):
    assert len(os.listdir(cdf.directory)) == 8
    assert mounts.cdffs("unmount", cdf.point).returncode == 0


@pytest.mark.parametrize(
    ("script", "values"),
    [
        case("cp $T/other.bin B.bin", OTHER),
        case("cp -p $T/other.bin B.bin", OTHER),
        case("cp $T/both.npy B.npy", BOTH),
        case("cat $T/other.bin > B.bin", OTHER),
        case("cat $T/other.bin >> B.bin", BOTH),
        case("(head -c 500 $T/other.bin; tail -c 700 $T/other.bin) 2>&- > B.bin || true", OTHER),
        case("dd if=$T/other.bin of=B.bin bs=7", OTHER),
        case("dd if=$T/other.bin of=B.bin bs=12 seek=50 conv=notrunc", np.vstack([B[:50], OTHER])),
        case(
            "dd if=$T/other.bin of=B.bin bs=12 count=1 conv=notrunc", np.vstack([OTHER[0], B[1:]])
        ),
        case("truncate -s 120 B.bin", B[:10]),
        case("truncate -s -12 B.bin", B[:99]),
        case("cp $T/other.bin new.tmp; mv new.tmp B.bin", OTHER),
        case("rsync -I $T/other.bin B.bin", OTHER),
        case("rsync -a --no-whole-file $T/both.npy B.npy", BOTH),
        case("rsync -I --inplace $T/other.bin B.bin", OTHER),
    ],
)
def test_a_program_writes_values(subject, io_mode, tmp_path, script, values):
    cdf = subject("gzip-variable.cdf", *io_mode)
    OTHER.tofile(tmp_path / "other.bin")
    np.save(tmp_path / "both.npy", BOTH)
    wanted = cdf.saved()
    wanted["B"].values = values
    sh(f"T={tmp_path}; {script}", cdf.directory)
    assert_same(cdf.saved(), wanted)
    assert (cdf / "B.bin").read_bytes() == values.tobytes()
    assert_nothing_left_over(cdf)


@pytest.mark.parametrize(
    "script",
    [
        case("sed -i s/nT/pT/ B.json"),
        case("""jq '.attributes.UNITS = "pT"' B.json > tmp; mv tmp B.json"""),
        case("vim -u NONE -i NONE -N -es -c %s/nT/pT/ -c wq B.json"),
        case("vim -u NONE -i NONE -N -es -c 'set wb bkc=auto bsk= uc=1|%s/nT/pT/|w|w|q' B.json"),
        case("""text=$(sed s/nT/pT/ B.json); echo "$text" > B.json"""),
    ],
)
def test_a_program_edits_an_attribute(subject, io_mode, script):
    cdf = subject("gzip-variable.cdf", *io_mode)
    wanted = cdf.saved()
    wanted["B"].attributes["UNITS"] = Entry("CDF_CHAR", b"pT")
    sh(script, cdf.directory)
    assert_same(cdf.saved(), wanted)
    assert facts(cdf / "B.json")["attributes"]["UNITS"] == "pT"
    assert_nothing_left_over(cdf)


FORTRAN = """
program scale
  real :: b(3, 100)
  open (10, file='B.bin', access='stream', status='old')
  read (10) b
  close (10)
  if (command_argument_count() == 0) stop
  open (10, file='B.bin', access='stream', status='old')
  write (10) 2 * b
  close (10)
  open (10, file='B.bin', access='stream', status='old', position='append')
  write (10) b
  close (10)
end program
"""


@pytest.mark.needs("gfortran")
def test_fortran_reads_without_a_save_and_rewrites_and_appends(plain, tmp_path):
    (tmp_path / "scale.f90").write_text(FORTRAN)
    sh("gfortran scale.f90 -o scale", tmp_path)
    with plain.untouched():
        sh(f"{tmp_path}/scale", plain.directory)
    sh(f"{tmp_path}/scale write", plain.directory)
    assert_equal(plain.saved()["B"].values, np.concatenate([2 * B, B]))
    assert_nothing_left_over(plain)
