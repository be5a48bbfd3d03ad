"""Runs the kernels' tests again, compiled with bounds checks, which Numba omits by default."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hetdb.stats.strata import summarize_strata

ROOT = Path(__file__).parents[1]
# Together these call every kernel. Add the tests of a new kernel here.
KERNEL_TESTS = [
    "tests/analyses/cell_metrics/test_strata.py"
    "::test_strata_are_numpys_quantiles_and_keep_ties_together",
    "tests/analyses/cell_metrics/test_strata.py::test_the_stratum_table_matches_pandas_and_scipy",
    "tests/images/test_fields.py",
    "tests/readers/test_cellprofiler.py"
    "::test_sqlite_join_is_the_same_with_and_without_the_compiled_loop",
    "tests/stats/test_cell_scores.py",
    "tests/stats/test_curve_shapes.py",
    "tests/stats/test_decays.py",
    "tests/stats/test_dose_response.py",
    "tests/stats/test_mixtures.py",
    "tests/udfs/test_distributions.py",
]


def check_out_of_bounds_index_raises():
    """Collected only by the subprocess: without bounds checks, it would corrupt memory."""
    assert os.environ["NUMBA_BOUNDSCHECK"] == "1"
    wells, splits = np.array([1], np.int32), np.ones((1, 1), np.uint8)
    with pytest.raises(IndexError, match=r"^index is out of bounds$"):
        summarize_strata(np.ones(1), wells, splits, 1, [[True], [False]], 1)


@pytest.mark.slow
def test_kernel_tests_pass_with_bounds_checks(cache, tmp_path):
    environment = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        # Numba's cache key omits that setting, so the default cache would give unchecked kernels.
        "NUMBA_CACHE_DIR": str(cache.mkdir("numba-boundscheck")),
        "NUMBA_OPT": "1",
    }
    command = [
        *(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"),
        *("--basetemp", tmp_path / "pytest", "-o", "python_functions=test_* check_out_of_bounds_*"),
        f"{__file__}::{check_out_of_bounds_index_raises.__name__}",
        *KERNEL_TESTS,
    ]
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
