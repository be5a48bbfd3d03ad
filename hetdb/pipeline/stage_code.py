"""Finds the code that determines each stage's rows."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from types import FunctionType

from hetdb.pipeline.stage import Stage
from hetdb.settings import Settings
from hetdb.store.code_graph import (
    CELL_VIEWS_NODE,
    SUITES_NODE,
    CodeGraph,
    load_code_graph,
    record_verdict_code,
)
from hetdb.store.statements import Connection, open_transaction


def find_shared_roots(graph: CodeGraph, settings: Settings) -> set[str]:
    """Return the nodes behind all stages: the cell views, and the macros in users' expressions."""
    expressions = " ".join(
        str(value)
        for _, value, _, affects_verdicts in settings.iterate_entries()
        if affects_verdicts
    )
    # Unlike hetdb's SQL, these may be in upper case or have spaces before a parenthesis.
    sql = re.sub(r"\s+\(", "(", expressions.lower())
    return {CELL_VIEWS_NODE, *graph.find_sql_dependencies(sql)}


def find_stage_roots(graph: CodeGraph, stage: Stage) -> set[str]:
    """Return the nodes of `graph` from which the code that `stage` runs is reachable."""
    return {
        f"live.{stage.name}",
        *find_function_modules(stage.compute_rows),
        *graph.find_sql_dependencies(stage.dependency_sql),
    }


class StageCodeHasher:
    """Hashes the code of `stages`, which are in execution order."""

    def __init__(self, settings: Settings, stages: Sequence[Stage]) -> None:
        self._graph = load_code_graph()
        self._shared_roots = find_shared_roots(self._graph, settings)
        self._stages = list(stages)
        self._roots_by_stage: dict[str, set[str]] = {}

    def hash_stage(self, stage: Stage) -> str:
        """Return a hash of the code of `stage` and of the earlier stages whose tables it reads.

        Fingerprints exclude computed values, so an edit reaches downstream stages only this way.
        Disabled stages count too, so that enabling a stage changes no other stage's hash.
        """
        return self._graph.hash_code(self._find_roots_with_upstream(stage))

    def _find_roots_with_upstream(self, stage: Stage) -> set[str]:
        if stage.name not in self._roots_by_stage:
            roots = self._shared_roots | find_stage_roots(self._graph, stage)
            words = self._graph.find_words(roots, stage.dependency_sql)
            for earlier in self._stages[: self._stages.index(stage)]:
                # A built-in stage reads no plugin's table, even if it has a word of that name.
                if earlier.dependency_sql and not stage.dependency_sql:
                    continue
                if any(table.rpartition(".")[2] in words for table in earlier.output_tables):
                    roots |= self._find_roots_with_upstream(earlier)
            self._roots_by_stage[stage.name] = roots
        return self._roots_by_stage[stage.name]


def record_validation_code(
    con: Connection, settings: Settings, stages: Sequence[Stage], validation_module: str
) -> None:
    """Make the verdicts depend on the enabled `stages`, the suites and `validation_module`."""
    graph = load_code_graph()
    roots = {SUITES_NODE, validation_module, *find_shared_roots(graph, settings)}
    for stage in stages:
        if stage.is_enabled(settings):
            roots |= find_stage_roots(graph, stage)
    with open_transaction(con):
        record_verdict_code(con, graph, sorted(roots))


def find_function_modules(function: object) -> Iterator[str]:
    """Yield the modules that define `function` and the functions that it wraps."""
    if isinstance(function, partial):
        wrapped = [function.func, *function.args, *function.keywords.values()]
    elif isinstance(function, FunctionType):
        wrapped = [cell.cell_contents for cell in function.__closure__ or ()]
        yield function.__module__
    else:
        return
    for inner_function in wrapped:
        yield from find_function_modules(inner_function)
