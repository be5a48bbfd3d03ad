"""Single-cell quality control and heterogeneity analysis for plate-based screens."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hetdb.errors import HetdbError, InputError, UnavailableError
    from hetdb.jobs.edited_inputs import connect
    from hetdb.screen import Screen
    from hetdb.store.connection import register
    from hetdb.udfs.plugins import measure

__version__ = "0.2.0"
__all__ = [
    "HetdbError",
    "InputError",
    "Screen",
    "UnavailableError",
    "connect",
    "measure",
    "register",
]

# Imported on first use, so that `hetdb --help` imports no large library.
_EXPORT_MODULES = {
    "HetdbError": "hetdb.errors",
    "InputError": "hetdb.errors",
    "UnavailableError": "hetdb.errors",
    "Screen": "hetdb.screen",
    "connect": "hetdb.jobs.edited_inputs",
    "measure": "hetdb.udfs.plugins",
    "register": "hetdb.store.connection",
}


def __getattr__(name: str) -> object:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'hetdb' has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)
