"""Runs tasks on a Dask cluster. Dask schedules them, and reruns those of a failed worker."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import duckdb

from hetdb.errors import InputError, UnavailableError
from hetdb.pipeline.stage_code import find_function_modules
from hetdb.pipeline.task_payload import PayloadBuilder, TaskPayload
from hetdb.pipeline.tasks import Task, active_executor, use_executor
from hetdb.store.references import cache_reference_distributions
from hetdb.store.statements import Connection
from hetdb.udfs.reference_cache import REFERENCE_CACHE

CONNECT_TIMEOUT_SECONDS = 10
# Tasks are queued so that no worker thread is idle while the client writes results.
MAX_PENDING_TASKS_PER_THREAD = 2


@contextmanager
def use_cluster(address: str | None, worker_timeout: float) -> Iterator[None]:
    """Send the `with` block's tasks to the Dask scheduler at `address`, unless that is None."""
    if address is None or active_executor.get():
        yield
        return
    with closing(Cluster(address, worker_timeout)) as cluster, use_executor(cluster):
        yield


class Cluster:
    """A Dask client. It raises `UnavailableError` after `worker_timeout` s without a worker."""

    def __init__(self, address: str, worker_timeout: float) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(
                '--scheduler needs Dask. In the hetdb directory, run: pip install ".[cluster]"'
            ) from None
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        self._distributed = distributed
        self._address = address
        self._worker_timeout = max(worker_timeout, 1)
        timeout = min(self._worker_timeout, CONNECT_TIMEOUT_SECONDS)
        try:
            self._client = distributed.Client(address, timeout=timeout, set_as_default=False)
        except OSError as error:
            raise UnavailableError(f"the scheduler at {address} cannot be reached.") from error
        except ValueError as error:
            raise InputError(f"{address} is not an address like tcp://host:8786: {error}") from None

    def close(self) -> None:
        self._client.close()

    def run_tasks[Result](self, con: Connection, tasks: Iterable[Task[Result]]) -> Iterator[Result]:
        """Yield the results of `tasks` in order."""
        # Sent once, as a task, so that the scheduler can supply it again to a new worker.
        references = self._client.submit(
            _return_argument, _OpaqueArgument(cache_reference_distributions(con))
        )

        @cache
        def get_payload_builder(sql: str, modules: tuple[str, ...]) -> PayloadBuilder:
            return PayloadBuilder(con, sql, modules)

        def generate_calls() -> Iterator[tuple[Any, ...]]:
            for task in tasks:
                modules = tuple(find_function_modules(task.function))
                builder = get_payload_builder(task.dependency_sql or "", modules)
                argument = _OpaqueArgument((task.function, builder.build_payload(task.plates)))
                yield _run_task_on_worker, argument, references

        return self._submit_calls(generate_calls())

    def map_items[Result](
        self, function: Callable[[Any], Result], items: Iterable[Any]
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order."""
        return self._submit_calls(
            (_apply_function, _OpaqueArgument((function, item))) for item in items
        )

    def _submit_calls(self, calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        pending: deque[Any] = deque()
        try:
            for call in calls:
                pending.append(self._client.submit(*call, pure=False))
                while len(pending) > MAX_PENDING_TASKS_PER_THREAD * self._count_worker_threads():
                    yield self._wait_for_result(pending.popleft())
            while pending:
                yield self._wait_for_result(pending.popleft())
        except (OSError, self._distributed.client.FutureCancelledError) as error:
            raise UnavailableError(
                f"the connection to {self._address} was lost: {error}"
            ) from error
        except self._distributed.KilledWorker as error:
            raise UnavailableError(f"one task keeps killing its worker: {error}") from error

    def _wait_for_result(self, future: Any) -> Any:
        while not future.done():
            try:
                return future.result(timeout=1)
            except TimeoutError:
                self._count_worker_threads()
        return future.result()

    def _count_worker_threads(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=self._worker_timeout)
        except TimeoutError:
            raise UnavailableError(
                f"the scheduler at {self._address} has had no worker for "
                f"{self._worker_timeout:g} s (--wait)."
            ) from None
        return sum(self._client.nthreads().values())


class _OpaqueArgument:
    """Stops Dask from traversing `value`, and from interpreting its strings as task keys."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _return_argument(argument: _OpaqueArgument) -> _OpaqueArgument:
    return argument


def _apply_function(argument: _OpaqueArgument) -> Any:
    function, item = argument.value
    return function(item)


def _run_task_on_worker(argument: _OpaqueArgument, references: _OpaqueArgument) -> Any:
    function: Callable[[Connection], Any]
    payload: TaskPayload
    function, payload = argument.value
    # The cache refers to the arrays weakly, so this list owns them until the task ends.
    cached_references = [REFERENCE_CACHE.setdefault(*item) for item in references.value.items()]
    try:
        with payload.open_database() as con:
            return function(con)
    except duckdb.IOException as error:
        raise UnavailableError(f"a worker cannot read a linked file: {error}") from None
    finally:
        cached_references.clear()
