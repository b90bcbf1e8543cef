"""Grids and `@where` in Python, on the cases that tests/mount/test_grids.py gives the mount."""

import cdffs
import pytest

from support import grids

pytestmark = pytest.mark.filterwarnings("ignore::cdffs.DataWarning")


@pytest.mark.parametrize("seed", range(8))
def test_every_grid_and_where_equals_the_model(archive, seed):
    for case in grids.random_cases(archive, seed):
        dataset = cdffs.open(archive / "@merged/sc" / case.view)
        grids.assert_matches(case, dataset["Epoch"][:], {name: dataset[name][:] for name in "Bn"})
