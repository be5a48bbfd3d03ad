"""Imports slow libraries in a background thread, while the caller is in code that frees the GIL.

Two threads that import submodules of one package can see each other's partly initialized modules.
So call `wait_for_shared_modules` before running a stage, and `wait_for_preloading` before importing
any other library that is being preloaded.
"""

import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

# The stages import parts of these, and so do the other modules. They are imported first.
SHARED_MODULES = ("scipy.stats",)
VALIDATION_MODULES = (*SHARED_MODULES, "hetdb.validation.verdicts")
KERNEL_MODULES = ("hetdb.stats.warm_up",)
REPORT_MODULES = ("hetdb.display.report.page",)

# A thread that returns from Arrow or DuckDB waits this long for the GIL. The default is 5 ms.
_SWITCH_INTERVAL_SECONDS = 0.0002

_lock = threading.Lock()
_threads: list[threading.Thread] = []
_has_shared_modules = threading.Event()
_has_shared_modules.set()


def start_preloading(modules: Iterable[str], *, imports_pandas: bool = True) -> None:
    """Start importing `modules`, unless they are imported or a background import is running."""
    with _lock:
        missing_modules = [name for name in modules if name not in sys.modules]
        if not missing_modules or any(thread.is_alive() for thread in _threads):
            return
        if imports_pandas:
            import_module("pandas")  # Arrow and DuckDB import it at any time, from any thread.
        _has_shared_modules.clear()
        _threads[:] = [threading.Thread(target=_import_modules, args=(missing_modules,))]
        _threads[0].start()


def wait_for_shared_modules() -> None:
    """Return when none of `SHARED_MODULES` is being imported in the background."""
    _has_shared_modules.wait()


def wait_for_preloading() -> None:
    """Return when no background import is running."""
    with _lock:
        for thread in _threads:
            thread.join()


def _import_modules(modules: list[str]) -> None:
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        for name in sorted(modules, key=lambda name: name not in SHARED_MODULES):
            if name not in SHARED_MODULES:
                _has_shared_modules.set()
            with suppress(Exception):  # It is raised again where the module is needed.
                import_module(name)
    finally:
        _has_shared_modules.set()
        sys.setswitchinterval(previous_interval)
