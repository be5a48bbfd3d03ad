"""Discovers and imports plugins, and applies their measures to Arrow columns."""

import hashlib
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa

from hetdb.errors import InputError
from hetdb.stats.groups import Floats
from hetdb.udfs.adapter import to_double_array, to_groups

ENTRY_POINT_GROUP = "hetdb.plugins"

type MeasureFunction = Callable[[Floats], float | None]


@dataclass(frozen=True)
class Plugin:
    """A directory or an installed package of measures, `.sql` views and `.json` suites."""

    name: str
    measures: dict[str, MeasureFunction]
    views: list[Path]
    suites: list[Path]
    fingerprint: str


def measure[Function: MeasureFunction](function: Function) -> Function:
    """Decorate a plugin's function of a well's values, to register it in SQL under its name.

    The function receives the finite values as a sorted NumPy array, and returns a number or None.
    """
    function.is_hetdb_measure = True  # type: ignore[attr-defined]
    return function


def find_plugins(directories: Iterable[str | os.PathLike[str]]) -> list[Plugin]:
    """Import the plugins of installed packages and those in `directories`, sorted by name."""
    plugins = []
    for entry_point in _find_entry_points(tuple(_iterate_search_path_versions())):
        with _wrap_plugin_errors(f'the plugin "{entry_point.name}" cannot be imported'):
            module = importlib.import_module(entry_point.module)
        source = Path(module.__file__ or next(iter(module.__path__)))
        is_package = hasattr(module, "__path__")
        files = _list_plugin_files(Path(next(iter(module.__path__)))) if is_package else [source]
        plugins.append(_build_plugin(entry_point.name, [module], files))
    for directory in dict.fromkeys(Path(path).expanduser().resolve() for path in directories):
        if not (files := _list_plugin_files(directory)):
            raise InputError(
                f"{directory} is not a directory with .py, .sql or .json files (--plugins)."
            )
        modules = [_execute_module(path) for path in files if path.suffix == ".py"]
        plugins.append(_build_plugin(directory.name, modules, files))
    return sorted(plugins, key=lambda plugin: plugin.name)


def _iterate_search_path_versions() -> Iterator[tuple[str, int]]:
    """Yield each entry of `sys.path` with its modification time, which an installation changes."""
    for entry in sys.path:
        with suppress(OSError):
            yield entry, Path(entry).stat().st_mtime_ns


@lru_cache(maxsize=1)
def _find_entry_points(search_path_versions: tuple[tuple[str, int], ...]) -> EntryPoints:
    """Read every installed package's metadata, once for each `search_path_versions`."""
    return entry_points(group=ENTRY_POINT_GROUP)


def _list_plugin_files(directory: Path) -> list[Path]:
    paths = sorted(
        path for suffix in ("py", "sql", "json") for path in directory.glob(f"*.{suffix}")
    )
    return [path for path in paths if not path.name.startswith(".")]


def _execute_module(path: Path) -> ModuleType:
    """Execute `path` as a new module, bypassing the import caches, which could hide an edit."""
    name = f"hetdb_plugin_{path.stem}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    sys.path.append(str(path.parent))  # A plugin may import other files of its directory.
    try:
        with _wrap_plugin_errors(f"{path} cannot be imported"):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module


def _build_plugin(name: str, modules: list[ModuleType], files: list[Path]) -> Plugin:
    digest = hashlib.sha256()
    for path in files:
        digest.update(path.name.encode() + path.read_bytes())
    measures = {
        value.__name__: value
        for module in modules
        for value in vars(module).values()
        if callable(value) and getattr(value, "is_hetdb_measure", None) is True
    }
    views, suites = (
        [path for path in files if path.suffix == suffix] for suffix in (".sql", ".json")
    )
    return Plugin(name, measures, views, suites, digest.hexdigest())


@contextmanager
def _wrap_plugin_errors(message_prefix: str) -> Iterator[None]:
    """Wrap a plugin's errors in `InputError`. Its `sys.exit(1)` would look like a failed plate."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{message_prefix}: {type(error).__name__}: {error}") from error


def apply_measure(function: MeasureFunction, column: pa.ChunkedArray) -> pa.Array:
    """Return a measure of each list; NULL where the list or the result has no finite value."""
    wells = to_groups(column)
    results = np.full(len(wells.offsets) - 1, np.nan)
    with _wrap_plugin_errors(f"the measure {function.__name__} failed"), np.errstate(all="ignore"):
        for row, (start, end) in enumerate(pairwise(wells.offsets)):
            values = wells.values[start:end]
            # Sorting makes the result independent of the order of aggregation in DuckDB.
            values = np.sort(values[np.isfinite(values)])
            if len(values) and (result := function(values)) is not None:
                results[row] = float(result)
    return to_double_array(results)
