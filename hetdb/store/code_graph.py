"""The dependency graph of hetdb's Python, SQL and suites, for hashing the code behind a result.

A node is a module ("hetdb.stats.ks"), a SQL definition ("live.plate_qc", "stored.z_prime") or
`SUITES_NODE`. Dependencies are found by name, so a hash can cover code that never runs. The
reverse happens only if a module, live view or function name is assembled at run time.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from hetdb import __version__
from hetdb.resources import get_resource_directory
from hetdb.source_code import compute_digest, find_reachable, hash_modules, read_module
from hetdb.store.definitions import (
    LIVE_NAME_PATTERN,
    Definition,
    read_definitions,
)
from hetdb.store.statements import Connection, fetch_column, insert_records
from hetdb.udfs.registry import find_udfs_by_module

SUITES_NODE = "expectations"
CELL_VIEWS_NODE = "hetdb.store.cell_views.views"

# These modules do not affect a stage's rows, given the stored cells and the settings' values.
# Following their imports would make every stage depend on nearly all code.
_IGNORED_MODULE_PREFIXES = (
    "hetdb.display.",
    "hetdb.errors",
    "hetdb.jobs.",
    "hetdb.pipeline.",
    "hetdb.progress",
    "hetdb.readers.",
    "hetdb.settings.",
    "hetdb.source_code",
    "hetdb.store.connection",
    "hetdb.udfs.registry",
)
# A word, with the parenthesis that follows it if it is a function call.
_WORD_PATTERN = re.compile(r"\w++\(?", re.ASCII)


@dataclass(frozen=True)
class _Node:
    digest: str
    dependencies: frozenset[str] = frozenset()
    # The words of its SQL or string literals, which include the tables that it reads.
    words: frozenset[str] = frozenset()


class CodeGraph:
    """A snapshot of the SQL files and suites. Nodes are parsed when they are first reached."""

    def __init__(self, definitions: Sequence[Definition], suites: Sequence[bytes]) -> None:
        self._live = {item.name: item for item in definitions if item.kind == "live"}
        self._stored = {item.name: item for item in definitions if item.kind != "live"}
        self._suites = suites
        self._nodes: dict[str, _Node] = {}

    def hash_code(self, roots: Iterable[str]) -> str:
        """Return a hash of the release and of the code, without comments, that `roots` reach."""
        digests = ((name, self._get_node(name).digest) for name in sorted(self.find_nodes(roots)))
        return compute_digest(
            __version__, "".join(name + digest for name, digest in digests if digest)
        )

    def hash_definitions(self) -> str:
        """Return a hash of what determines the stored views, macros and default settings.

        It includes SQL comments, because those become the catalog's comments.
        """
        return compute_digest(
            [definition.sql for definition in self._stored.values()],
            self.hash_code([CELL_VIEWS_NODE, "hetdb.store.result_views"]),
            hash_modules(["hetdb.settings"]),
        )

    def find_nodes(self, roots: Iterable[str]) -> set[str]:
        """Return `roots` and the nodes that they depend on, transitively."""
        return find_reachable(roots, lambda name: self._get_node(name).dependencies)

    def find_words(self, roots: Iterable[str], sql: str = "") -> set[str]:
        """Return the words in `sql`, and in all SQL and string literals that `roots` reach."""
        node_words = (self._get_node(name).words for name in self.find_nodes(roots))
        return set(self._parse_sql("", sql).words).union(*node_words)

    def find_sql_dependencies(self, sql: str) -> set[str]:
        """Return the nodes of the views, macros and UDFs that `sql` names."""
        return set(self._parse_sql("", sql).dependencies)

    @cached_property
    def _modules_by_udf(self) -> dict[str, str]:
        return {udf.name: name for name, udfs in find_udfs_by_module().items() for udf in udfs}

    def _get_node(self, name: str) -> _Node:
        if name not in self._nodes:
            self._nodes[name] = self._parse_node(name)
        return self._nodes[name]

    def _parse_node(self, name: str) -> _Node:
        prefix, _, definition_name = name.partition(".")
        if name == SUITES_NODE:
            return self._parse_suites()
        if prefix == "hetdb" and not name.startswith(_IGNORED_MODULE_PREFIXES):
            return self._parse_module(name)
        definitions = {"live": self._live, "stored": self._stored}.get(prefix, {})
        if definition := definitions.get(definition_name):
            return self._parse_definition(definition)
        return _Node("")

    def _parse_definition(self, definition: Definition) -> _Node:
        lines = list(filter(None, map(str.strip, definition.code.splitlines())))
        return self._parse_sql(compute_digest(lines), definition.code)

    def _parse_module(self, name: str) -> _Node:
        module = read_module(name)
        node = self._parse_sql(module.digest, "\n".join(module.strings))
        # Python passes a live view by its bare name, as in `create_live_views(con, ["verdicts"])`.
        live_names = self._live.keys() & {text[1:-1] for text in module.strings}
        dependencies = module.imports | {f"live.{live_name}" for live_name in live_names}
        return _Node(node.digest, node.dependencies | dependencies, node.words)

    def _parse_suites(self) -> _Node:
        suites = list(map(json.loads, self._suites))
        tables = " ".join(suite["meta"]["table"] for suite in suites)
        return self._parse_sql(compute_digest(suites), tables)

    def _parse_sql(self, digest: str, sql: str) -> _Node:
        tokens = set(_WORD_PATTERN.findall(sql))
        called = {token[:-1] for token in tokens if token[-1] == "("}
        words = frozenset(tokens | called)
        stored_names = (
            name
            for name in self._stored.keys() & words
            if name in called or self._stored[name].kind == "views"
        )
        dependencies = {
            *(f"live.{name}" for name in LIVE_NAME_PATTERN.findall(sql)),
            *(f"stored.{name}" for name in stored_names),
            *(self._modules_by_udf[name] for name in self._modules_by_udf.keys() & called),
        }
        return _Node(digest, frozenset(dependencies), words)


def load_code_graph() -> CodeGraph:
    """Return the graph of the current SQL files and suites. It is reused until they change."""
    definitions = (
        definition
        for kind in ("live", "macros", "views")
        for definition in read_definitions(kind).values()
    )
    suite_paths = sorted(get_resource_directory("expectations").glob("*.json"))
    return _build_code_graph(tuple(definitions), tuple(path.read_bytes() for path in suite_paths))


_build_code_graph = lru_cache(maxsize=1)(CodeGraph)


def record_verdict_code(con: Connection, graph: CodeGraph, roots: Iterable[str]) -> None:
    """Store the hash of each of `roots` in `stage_runs`, where `verdict_inputs` reads it.

    Call it in a transaction. Verdicts that were recorded under other hashes become unchecked.
    """
    hashes = {root: graph.hash_code([root]) for root in roots}
    query = "select plate, fingerprint from stage_runs where stage = 'verdict_code'"
    if hashes != dict(con.execute(query).fetchall()):
        con.execute("delete from stage_runs where stage = 'verdict_code'")
        rows = (
            {"stage": "verdict_code", "plate": root, "fingerprint": digest}
            for root, digest in hashes.items()
        )
        insert_records(con, "stage_runs", rows)


def update_verdict_code(con: Connection, graph: CodeGraph) -> None:
    """Hash the roots that the last validation recorded again, so that code edits are detected."""
    roots = fetch_column(con, "select plate from stage_runs where stage = 'verdict_code'")
    record_verdict_code(con, graph, roots)
