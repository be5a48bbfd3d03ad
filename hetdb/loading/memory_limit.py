"""Estimates a memory limit for a load. Without one, DuckDB caches every block that it writes."""

from collections.abc import Sequence

from hetdb.loading.cell_writer import ROW_GROUP_SIZE
from hetdb.readers.source import Source
from hetdb.store.cell_views.cell_values import read_exported_columns
from hetdb.store.statements import Connection

_MIN_MEMORY_BYTES = 500_000_000
_BYTES_PER_COLUMN = 550_000  # Writing a column pins two of DuckDB's blocks.


def estimate_load_memory_mb(con: Connection, sources: Sequence[Source]) -> int:
    """Return the memory, in megabytes, that writing `sources` in one transaction should need."""
    column_count = max(
        len(read_exported_columns(con)), *(source.column_count for source in sources)
    )
    source_bytes = sum(source.size for source in sources)
    # Full row groups are written to disk immediately; fewer rows stay in memory until the commit.
    buffered_bytes = source_bytes if source_bytes < 8 * column_count * ROW_GROUP_SIZE else 0
    return max(_MIN_MEMORY_BYTES, _BYTES_PER_COLUMN * column_count + buffered_bytes) // 1_000_000
