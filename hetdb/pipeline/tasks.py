"""Runs independent tasks, on local threads or on the active remote executor."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Protocol

import pyarrow as pa

from hetdb.store.internal_schema import open_cursor
from hetdb.store.statements import Connection, fetch_scalar


@dataclass(frozen=True)
class Task[Result]:
    """A read-only function that needs only the rows of `plates` and the screen-wide tables."""

    plates: Sequence[str]
    function: Callable[[Connection], Result]
    # SQL that names every relation that `function` reads. If it is set, the task can run on a
    # remote worker, so `function` must be picklable.
    dependency_sql: str | None = None


class RemoteExecutor(Protocol):
    """Runs `run_tasks` and `map_in_parallel` on other machines."""

    def run_tasks[Result](
        self, con: Connection, tasks: Iterable[Task[Result]]
    ) -> Iterator[Result]: ...

    def map_items[Result](
        self, function: Callable[[Any], Result], items: Iterable[Any]
    ) -> Iterator[Result]: ...


active_executor: ContextVar[RemoteExecutor | None] = ContextVar("executor", default=None)


def build_query_task(
    plates: Sequence[str], query: str, dependency_sql: str | None = None
) -> Task[pa.Table]:
    """Return a task that fetches `query`, which must read only the rows of `plates`."""
    return Task(plates, partial(fetch_arrow_table, query=query), dependency_sql or query)


def fetch_arrow_table(con: Connection, query: str) -> pa.Table:
    """Run `query` and return its rows as an Arrow table."""
    return con.sql(query).to_arrow_table()


@contextmanager
def use_executor(executor: RemoteExecutor) -> Iterator[None]:
    """Send the tasks that the `with` block runs to `executor`."""
    token = active_executor.set(executor)
    try:
        yield
    finally:
        active_executor.reset(token)


def run_tasks[Result](con: Connection, tasks: Iterable[Task[Result]]) -> Iterator[Result]:
    """Yield the results of `tasks` in order. The first task determines where all of them run."""
    remaining_tasks = iter(tasks)
    if (first_task := next(remaining_tasks, None)) is None:
        return iter(())
    if first_task.dependency_sql and (executor := active_executor.get()):
        return executor.run_tasks(con, chain([first_task], remaining_tasks))

    def run_on_cursor(task: Task[Result]) -> Result:
        with open_cursor(con) as cursor:
            return task.function(cursor)

    return _map_on_threads(con, run_on_cursor, chain([first_task], remaining_tasks))


def map_in_parallel[Item, Result](
    con: Connection, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order. Both must be picklable."""
    if executor := active_executor.get():
        return executor.map_items(function, items)
    return _map_on_threads(con, function, items)


def _map_on_threads[Item, Result](
    con: Connection, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    thread_count = fetch_scalar(con, "select current_setting('threads')")
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
