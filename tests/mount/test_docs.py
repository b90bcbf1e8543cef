"""The examples of the README and the reference pages run, on a copy of the demo archive."""

import re
import shutil

import numpy as np
import pytest

from support import DEMO, ROOT, nasa, pages
from support.checks import assert_equal

DAY = "mag/demo_l2_mag_20190301_v01.cdf"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def point(archive, mount):
    shutil.copytree(DEMO, archive, dirs_exist_ok=True)
    return mount()


def examples(page):
    found = pages.examples((ROOT / page).read_text())
    assert found
    return found


def first_vector():
    return nasa.read(DEMO / DAY)["B"].values[0]


def test_the_readme_shows_a_dataset_draws_it_and_loads_it(point, tmp_path):
    _, info, numpy, _ = examples("README.md")
    info.code = info.code.replace("target/release/", "")
    pages.run(info, tmp_path, point)
    assert (tmp_path / "B.png").read_bytes().startswith(b"\x89PNG")
    numpy.code += "print(b.shape, t.shape, march.shape)"
    numpy.output = "(1440, 3) (1440,) (4320, 3)\n"
    pages.run(numpy, ROOT, point)


def test_the_tree_s_example_prints_the_first_vector(point, tmp_path):
    (example,) = examples("docs/tree.md")
    pages.run(example, tmp_path, point)
    assert_equal(np.array(example.output.split()[-3:], "f4"), first_vector())


def test_the_view_examples_read_the_archive_as_text(point, tmp_path):
    head, pandas = examples("docs/views.md")
    pages.run(head, tmp_path, point)
    pages.run(pandas, tmp_path, point)
    assert ",".join(f"{value:16.8e}" for value in first_vector()) in head.output


def test_the_merge_example_lists_the_sources(point, tmp_path):
    (listing,) = examples("docs/merges.md")
    pages.run(listing, tmp_path, point)
    files = [line.split()[0] for line in listing.output.splitlines()[:-1]]
    assert files == sorted(str(path.relative_to(DEMO)) for path in DEMO.rglob("*.cdf"))


def test_the_writing_examples_declare_append_and_drop(point, archive):
    for example in examples("docs/writing.md"):
        pages.run(example, point / DAY, point)
    old, saved = nasa.read(DEMO / DAY)["B"].values, nasa.read(archive / DAY)
    assert_equal(saved["B"].values, np.concatenate([old, old[:2]]))
    assert saved["axes"].values.tolist() == [b"Bx", b"By", b"Bz"]
    assert saved["Epoch_ms"].cdf_type == "CDF_EPOCH"
    assert_equal(saved["Epoch_ms"].times, saved["Epoch"].times)


@pytest.mark.no_fuse
def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.no_fuse
def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.M)
    assert sorted(listed) == [page.name for page in PAGES[1:]]
