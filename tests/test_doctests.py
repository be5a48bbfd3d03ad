"""Runs the package's doctests, importing only the modules that have one."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULE_NAMES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("hetdb/**/*.py"))
    if b">>> " in path.read_bytes()
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_doctests_pass(module_name):
    results = doctest.testmod(import_module(module_name), verbose=False)
    assert results.attempted > 0
    assert results.failed == 0
