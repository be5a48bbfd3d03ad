"""Limits the threads and memory that DuckDB and Arrow use."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import duckdb
import pyarrow as pa

from hetdb.settings.resources import Resources
from hetdb.store.statements import Connection, fetch_scalar, quote_literal

# Without a limit, DuckDB caches every block that it reads, up to most of the machine's memory.
MEMORY_LIMIT_MB_PER_THREAD = 300

_THREAD_COUNT_SQL = "select current_setting('threads')"
_MEMORY_LIMIT_MB_SQL = "select parse_formatted_bytes(current_setting('memory_limit')) // 1000000"
_MAY_EXCEED_LIMIT_SQL = """
    select used_blocks * block_size > ? * 1000000::bigint or exists (from linked_files)
    from pragma_database_size() where database_name = current_database()
"""


@contextmanager
def apply_resource_limits(con: Connection, resources: Resources) -> Iterator[None]:
    """Apply `resources` during the `with` block. The options are instance-wide, so restore them."""
    limits = {"threads": resources.threads, "memory_limit": resources.memory}
    with _override_options(con, {name: value for name, value in limits.items() if value}):
        # Unlike DuckDB, Arrow does not detect a container's limit.
        arrow_threads = pa.cpu_count()
        pa.set_cpu_count(fetch_scalar(con, _THREAD_COUNT_SQL))
        try:
            yield
        finally:
            pa.set_cpu_count(arrow_threads)


def run_with_memory_limit[Result](
    con: Connection, resources: Resources, job: Callable[[], Result], limit_mb: int | None = None
) -> Result:
    """Run `job` under a low memory limit; if it runs out of memory, run it again without that.

    `job` must be safe to repeat. If `resources.memory` is set, it runs once under that limit.
    The default `limit_mb` suits a job that reads cells in batches and writes little.
    """
    if resources.memory is None:
        # DuckDB reports running out of memory during a commit as a TransactionException.
        with (
            suppress(duckdb.OutOfMemoryException, duckdb.TransactionException),
            _override_options(con, _build_low_memory_options(con, limit_mb)),
        ):
            return job()
    return job()


def _build_low_memory_options(con: Connection, limit_mb: int | None) -> dict[str, str]:
    options = {}
    if limit_mb is None:
        limit_mb = MEMORY_LIMIT_MB_PER_THREAD * max(fetch_scalar(con, _THREAD_COUNT_SQL), 2)
        # Running out of memory in a checkpoint is fatal, so defer it until the limit is removed.
        options["checkpoint_threshold"] = "1TB"
        # Near a limit DuckDB frees memory constantly. That cost is needless if the file fits.
        if not fetch_scalar(con, _MAY_EXCEED_LIMIT_SQL, limit_mb):
            return options
    return options | {"memory_limit": f"{min(limit_mb, fetch_scalar(con, _MEMORY_LIMIT_MB_SQL))}MB"}


def release_memory(con: Connection) -> None:
    """Free DuckDB's and Arrow's cached memory, before work that allocates much outside them."""
    with suppress(duckdb.OutOfMemoryException), _override_options(con, {"memory_limit": "150MB"}):
        pa.default_memory_pool().release_unused()


@contextmanager
def _override_options(con: Connection, options: Mapping[str, object]) -> Iterator[None]:
    previous_options = {
        name: fetch_scalar(con, f"select current_setting({quote_literal(name)})")
        for name in options
    }
    try:
        _set_options(con, options)
        yield
    finally:
        with suppress(duckdb.Error):  # After a fatal error, that error is the one to report.
            _set_options(con, previous_options)


def _set_options(con: Connection, options: Mapping[str, object]) -> None:
    for name, value in options.items():
        con.execute(f"set {name} = {quote_literal(str(value))}")
