"""Runs suites against the database with Great Expectations."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import Any

import great_expectations as gx
import sqlalchemy as sa
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from hetdb.errors import InputError, UnavailableError
from hetdb.progress import log
from hetdb.store.dialect import Cursor, DriverConnection
from hetdb.store.internal_schema import open_cursor
from hetdb.store.statements import Connection, fetch_scalar, quote_relation
from hetdb.validation.custom_tables import (
    ROW_ID_COLUMN,
    VERDICT_READOUTS_KEY,
    ReadoutResolver,
    copy_suite_table,
    read_suite_columns,
)
from hetdb.validation.result_cache import build_result_key, get_cached_result, store_result
from hetdb.validation.suites import get_suite_file_name, is_row_wise, table_of_suite

_KEY_COLUMNS = ("plate", "readout", "well")

# It warns at every type expectation that it has no module for hetdb's dialect, which needs none.
logging.getLogger("great_expectations.expectations.type_comparison").setLevel(logging.ERROR)


@dataclass(frozen=True)
class ExpectationOutcome:
    """One expectation's result, the rows that it applied to, and the columns that key a row."""

    suite: gx.ExpectationSuite
    result: ExpectationValidationResult
    rows: list[dict[str, Any]]
    key_columns: tuple[str, ...]
    is_row_wise: bool


@dataclass(frozen=True, eq=False)
class _Check:
    """One expectation of `suite`, and whether its row condition is known to select every row."""

    suite: gx.ExpectationSuite
    expectation: Any
    selects_all_rows: bool = False
    # None for a custom expectation, whose result is never reused.
    result_key: str | None = None

    def copy_expectation(self) -> Any:
        """Return a minimal copy: Great Expectations serializes it again for each of its metrics."""
        fields: dict[str, Any] = {"id": None, "meta": None, "notes": None}
        if self.selects_all_rows:
            fields["row_condition"] = None
        return self.expectation.copy(update=fields)


@dataclass(frozen=True)
class _Source:
    """A table as Great Expectations reads it. The indexed asset and `query` have `key_columns`."""

    query: str
    key_columns: tuple[str, ...]
    # These add the asset on their first call, which serializes the context's whole configuration.
    get_asset: Callable[[], Any]
    get_indexed_asset: Callable[[], Any]
    # The columns that identify a failing row to a reader of Data Docs.
    label_columns: tuple[str, ...]
    row_count: int

    def build_complete_format(self, index_columns: Sequence[str]) -> dict[str, Any]:
        return {
            "result_format": "COMPLETE",
            "unexpected_index_column_names": list(index_columns),
            "return_unexpected_index_query": False,
            # The default lists only 20 failing rows.
            "partial_unexpected_count": self.row_count + 1,
        }


type _SourcesBySuite = Mapping[str, _Source]


def run_checkpoint(
    con: Connection,
    suites: Sequence[gx.ExpectationSuite],
    data_docs: Path | None = None,
    *,
    is_trial: bool = False,
) -> list[ExpectationOutcome]:
    """Validate all plates in one run, and return the outcomes in the order of `suites`.

    A built-in expectation whose row condition selects no row has no outcome.
    If `data_docs` is given, Great Expectations' Data Docs are written to that directory.
    With `is_trial`, only raise for an expectation that cannot run, and return no outcomes.
    """
    with ExitStack() as stack, _open_datasource(con) as (context, datasource):
        sources = _add_sources(con, datasource, suites, stack)
        reader = _RowReader(datasource.get_execution_engine(), sources)
        reader.prefetch_rows([suite for suite in suites if not get_suite_file_name(suite)])
        checks = [check for suite in suites for check in _iterate_checks(suite, sources, reader)]
        cached_results = {
            check: result
            for check in checks
            if check.result_key and (result := get_cached_result(check.result_key)) is not None
        }
        new_checks = [check for check in checks if check not in cached_results]
        # Listing the failing rows doubles an expectation's cost, and most expectations pass.
        results = _run_checks(new_checks, sources, list_rows=False)
        if is_trial:
            return []
        failed_checks = [
            check
            for check in new_checks
            if not results[check].success and is_row_wise(check.expectation)
        ]
        results |= _run_checks(failed_checks, sources, list_rows=True)
        for check, result in results.items():
            if check.result_key:
                store_result(check.result_key, result)
        results |= cached_results
        if data_docs:
            from hetdb.validation.data_docs import write_data_docs

            validations = (
                (suite, source.get_asset(), source.build_complete_format(source.label_columns))
                for suite in suites
                for source in [sources[suite.name]]
            )
            write_data_docs(context, validations, data_docs)
        outcomes = [
            ExpectationOutcome(
                check.suite,
                results[check],
                reader.read_rows(check.suite, getattr(check.expectation, "row_condition", None)),
                sources[check.suite.name].key_columns,
                is_row_wise(check.expectation),
            )
            for check in checks
        ]
    if not any(map(get_suite_file_name, suites)):
        return outcomes
    resolver = ReadoutResolver(con)
    return [_assign_readouts(outcome, resolver) for outcome in outcomes]


def _add_sources(
    con: Connection, datasource: Any, suites: Sequence[gx.ExpectationSuite], stack: ExitStack
) -> _SourcesBySuite:
    """Return a source for each of `suites`. `stack` drops the copies that custom suites read."""
    sources: dict[tuple[str, bool], _Source] = {}
    sources_by_suite = {}
    for suite in suites:
        table, file_name = table_of_suite(suite), get_suite_file_name(suite)
        if (key := (table, file_name is not None)) not in sources:
            column_types = read_suite_columns(con, table, file_name)
            key_columns = labels = tuple(name for name in _KEY_COLUMNS if name in column_types)
            if file_name:
                name = f"suite_rows_{len(sources)}"
                stack.enter_context(copy_suite_table(con, table, column_types, name))
                query, key_columns = f"select * from live.{name}_indexed", (ROW_ID_COLUMN,)
                # Only a table asset has column types.
                assets = [
                    cache(partial(datasource.add_table_asset, asset, asset, schema_name="live"))
                    for asset in (name, f"{name}_indexed")
                ]
            else:
                query = f"select * from {quote_relation(table)}"
                assets = [cache(partial(datasource.add_query_asset, table, query))]
            row_count = fetch_scalar(con, f"select count(*) from ({query})")
            sources[key] = _Source(query, key_columns, assets[0], assets[-1], labels, row_count)
        sources_by_suite[suite.name] = sources[key]
    return sources_by_suite


def _assign_readouts(outcome: ExpectationOutcome, resolver: ReadoutResolver) -> ExpectationOutcome:
    """Return a custom suite's `outcome` with the readouts whose verdicts each row affects."""
    if not (file_name := get_suite_file_name(outcome.suite)):
        return outcome
    rows = list(map(resolver.resolve_row, outcome.rows))
    if not any(row[VERDICT_READOUTS_KEY] for row in rows):
        if outcome.result.success or outcome.is_row_wise:
            table = table_of_suite(outcome.suite)
            log.warning(f'a rule in {file_name} checks nothing: no row of "{table}" applies')
        else:  # Such as a minimum row count, which an empty table fails.
            plates = list(resolver.readouts_by_plate)
            rows = [resolver.resolve_row({"plate": plate}) for plate in plates]
    return replace(outcome, rows=rows)


def _iterate_checks(
    suite: gx.ExpectationSuite, sources: _SourcesBySuite, reader: _RowReader
) -> Iterator[_Check]:
    """Yield the expectations to run. All custom ones run, so that their errors are reported."""
    for expectation in suite.expectations:
        condition = getattr(expectation, "row_condition", None)
        if get_suite_file_name(suite):
            yield _Check(suite, expectation)
        elif (rows := reader.read_rows(suite, condition)) or condition is None:
            key = build_result_key(expectation.configuration, rows, sources[suite.name].key_columns)
            yield _Check(suite, expectation, len(rows) == len(reader.read_rows(suite, None)), key)


def _run_checks(
    checks: Sequence[_Check], sources: _SourcesBySuite, *, list_rows: bool
) -> dict[_Check, ExpectationValidationResult]:
    """Return the result of each check, and raise if an expectation raised.

    The built-in suites of one table run as one suite, which computes their common metrics once.
    A custom suite runs alone, since an error fails every metric that is computed in its query.
    """
    groups = defaultdict[tuple[str, str | None], list[_Check]](list)
    for check in checks:
        groups[table_of_suite(check.suite), get_suite_file_name(check.suite)].append(check)
    results = {}
    for (table, _), group in groups.items():
        suite = gx.ExpectationSuite(table, [check.copy_expectation() for check in group])
        for index, expectation in enumerate(suite.expectations):
            expectation.id = str(index)  # Results are not returned in the suite's order.
        source = sources[group[0].suite.name]
        asset = source.get_indexed_asset() if list_rows else source.get_asset()
        result_format = (
            source.build_complete_format(source.key_columns) if list_rows else "BOOLEAN_ONLY"
        )
        batch = asset.get_batch(asset.build_batch_request())
        for result in batch.validate(suite, result_format=result_format).results:
            check = group[int(result.expectation_config.id)]
            result.expectation_config = check.expectation.configuration
            results[check] = _raise_on_exception(result, check.suite)
    return results


@contextmanager
def _open_datasource(con: Connection) -> Iterator[tuple[Any, Any]]:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    # Connections come from `con`, so the database path never has to be encoded in a URL.
    cursors: list[Connection] = []

    def create_connection() -> DriverConnection:
        cursors.append(open_cursor(con))
        return _AutocommitConnection(cursors[-1])

    sources: Any = context.data_sources  # Its type stub lacks `kwargs`.
    source = sources.add_sql(
        "screen", connection_string="hetdb://", kwargs={"creator": create_connection}
    )
    try:
        yield context, source
    finally:
        source.get_execution_engine().close()
        source.get_engine().dispose()
        for cursor in cursors:
            cursor.close()


class _RowReader:
    """Reads the rows that meet an expectation's row condition, once for each condition."""

    def __init__(self, engine: Any, sources: _SourcesBySuite) -> None:
        self._engine = engine
        self._sources = sources
        self._cached_rows: dict[tuple[str, str], list[dict[str, Any]]] = {}

    def read_rows(self, suite: gx.ExpectationSuite, condition: Any) -> list[dict[str, Any]]:
        """Return the rows of the table of `suite` that meet `condition`, or all if it is None."""
        query = self._sources[suite.name].query
        if (cache_key := (query, repr(condition))) not in self._cached_rows:
            self._fetch_rows(query, {repr(condition): condition})
        return self._cached_rows[cache_key]

    def prefetch_rows(self, suites: Sequence[gx.ExpectationSuite]) -> None:
        """Read the rows of all conditions in `suites`, with one query for each table."""
        conditions_by_query = defaultdict[str, dict[str, Any]](lambda: {repr(None): None})
        for suite in suites:
            for expectation in suite.expectations:
                condition = getattr(expectation, "row_condition", None)
                conditions_by_query[self._sources[suite.name].query][repr(condition)] = condition
        for query, conditions in conditions_by_query.items():
            self._fetch_rows(query, conditions)

    def _fetch_rows(self, query: str, conditions: Mapping[str, Any]) -> None:
        clauses = [
            sa.true() if condition is None else self._engine.condition_to_filter_clause(condition)
            for condition in conditions.values()
        ]
        flags = (clause.label(f"hetdb_condition_{index}") for index, clause in enumerate(clauses))
        result = self._engine.execute_query(
            sa.select(*flags, sa.text("*")).select_from(sa.text(f"({query})"))
        )
        names, records = list(result.keys())[len(clauses) :], result.fetchall()
        rows = [dict(zip(names, record[len(clauses) :], strict=True)) for record in records]
        for index, key in enumerate(conditions):
            selectors = (record[index] for record in records)
            self._cached_rows[query, key] = list(compress(rows, selectors))


class _AutocommitConnection(DriverConnection):
    """Begins no transaction, which saves two statements for each query. Suites only read."""

    def cursor(self) -> Cursor:
        return Cursor(self.con)


def _raise_on_exception(
    result: ExpectationValidationResult, suite: gx.ExpectationSuite
) -> ExpectationValidationResult:
    """Return `result`, or raise if the expectation raised, which would look like a failed plate."""
    info = result.exception_info or {}
    for detail in [info] if "raised_exception" in info else info.values():
        if detail["raised_exception"]:
            cause = f"an expectation could not run: {detail['exception_message']}"
            if file_name := get_suite_file_name(suite):
                raise InputError(f"{file_name}: {cause}")
            raise UnavailableError(f'the suite "{suite.name}": {cause}')
    return result
