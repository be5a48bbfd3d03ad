"""Owns what this process keeps in memory for a database file.

All connections to a file share one DuckDB instance, and so share this state. It is freed when no
connection refers to it, unless the file is among the most recently used.
"""

import threading
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakValueDictionary

from hetdb.stats.groups import Floats
from hetdb.store.statements import Connection, fetch_scalar
from hetdb.udfs.plugins import MeasureFunction

# Each `Screen` method opens a new connection, and a cursor can outlive its connection object.
MAX_RECENT_DATABASES = 8


@dataclass(eq=False)
class DatabaseState:
    path: str
    is_header_checked: bool = False
    # The sorted reference distributions, by content hash. This keeps them in `REFERENCE_CACHE`.
    references: dict[str, Floats] = field(default_factory=dict)
    # The plugins' measures, by SQL function name.
    measures: dict[str, MeasureFunction] = field(default_factory=dict)


_lock = threading.Lock()
_states_by_path: WeakValueDictionary[str, DatabaseState] = WeakValueDictionary()
_states_by_connection: WeakKeyDictionary[Connection, DatabaseState] = WeakKeyDictionary()
_recent_states: deque[DatabaseState] = deque(maxlen=MAX_RECENT_DATABASES)


def get_file_state(path: str) -> DatabaseState:
    """Return the state of the database file at the resolved `path`, creating it if needed."""
    with _lock:
        state = _states_by_path.setdefault(path, DatabaseState(path))
        if state in _recent_states:
            _recent_states.remove(state)
        _recent_states.append(state)
        return state


def get_database_state(con: Connection) -> DatabaseState:
    """Return the state of the database of `con`, and keep it for as long as `con` exists."""
    if con not in _states_by_connection:
        query = "select path from duckdb_databases() where database_name = current_database()"
        _states_by_connection[con] = get_file_state(fetch_scalar(con, query))
    return _states_by_connection[con]
