"""Compiled kernels are reused by later processes, but never once their source has changed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hetdb

CALLER = """
from hetdb.stats.callee import get_number
from hetdb.stats.jit import compile_kernel

@compile_kernel
def get_doubled_number():
    return 2 * get_number()
"""
CALLEE = """
from hetdb.stats.jit import compile_kernel

@compile_kernel
def get_number():
    return {}
"""
PROGRAM = """
import sys
from hetdb.stats.caller import get_doubled_number
print(get_doubled_number(), "numba.np.arraymath" in sys.modules)
"""


@pytest.fixture
def stats_directory(tmp_path):
    directory = tmp_path / "hetdb" / "stats"
    directory.mkdir(parents=True)
    (directory.parent / "__init__.py").touch()
    source_directory = Path(hetdb.__file__).parent
    shutil.copy(source_directory / "stats" / "jit.py", directory)
    shutil.copy(source_directory / "source_code.py", directory.parent)
    (directory / "caller.py").write_text(CALLER)
    (directory / "callee.py").write_text(CALLEE.format(1))
    return directory


def run_kernel_process(stats_directory):
    """Run the kernel in a new process; return its result and whether it was compiled."""
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.check_output(command, cwd=stats_directory.parents[1], text=True).split()


def test_a_later_process_runs_a_kernel_without_loading_the_compiler(stats_directory):
    assert run_kernel_process(stats_directory) == ["2", "True"]
    assert run_kernel_process(stats_directory) == ["2", "False"]


def test_editing_a_called_kernel_recompiles_its_callers_in_other_files(stats_directory):
    run_kernel_process(stats_directory)
    (stats_directory / "callee.py").write_text(CALLEE.format(21))
    assert run_kernel_process(stats_directory) == ["42", "True"]


def test_a_kernel_compiles_without_a_writable_cache_directory(stats_directory, monkeypatch):
    # A regular file blocks a directory even for root, which ignores permissions.
    blocker = stats_directory / "__pycache__"
    blocker.touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(blocker))
    assert run_kernel_process(stats_directory) == ["2", "True"]
    assert run_kernel_process(stats_directory) == ["2", "True"]
