"""Lists the tables, functions and files that a query reads, from its syntax tree."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hetdb.store.statements import Connection, fetch_scalar, quote_literal

type SyntaxNode = dict[str, Any]

# Separates the paths in the argument of a linked file's scan.
PATH_SEPARATOR = "\x1f"
MAX_CACHED_QUERIES = 500

_FILE_METADATA_COLUMNS = {"filename", "size", "last_modified"}
_PARSE_SQL = """
    select system.main.json_serialize_sql(
        {query}, skip_null := true, skip_empty := true, skip_default := true
    )
"""


@dataclass(frozen=True)
class Scan:
    """A call of a table function. `paths` is empty unless its first argument is constant text."""

    function: str
    paths: list[str]
    called_functions: set[str]
    # Whether it is `read_blob`, and its query uses only the files' names, sizes, times and hashes.
    reads_only_metadata: bool


@dataclass
class QuerySources:
    """What a query reads, in lower case. `table_paths` are qualified names, and exclude CTEs."""

    table_paths: set[tuple[str, ...]] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    scans: list[Scan] = field(default_factory=list)


_lock = threading.Lock()
_sources_by_query: dict[str, QuerySources] = {}


def parse_query_sources(con: Connection, query: str) -> QuerySources | None:
    """Return the sources of `query` without binding it, or None unless it is one select."""
    with _lock:
        if query not in _sources_by_query:
            tree = json.loads(fetch_scalar(con, _PARSE_SQL.format(query=quote_literal(query))))
            if tree["error"] or len(tree["statements"]) != 1:
                return None
            if len(_sources_by_query) >= MAX_CACHED_QUERIES:
                _sources_by_query.clear()
            sources = QuerySources()
            _collect_sources(tree["statements"], {}, frozenset(), sources)
            _sources_by_query[query] = sources
        return _sources_by_query[query]


def iterate_syntax_nodes(tree: object) -> Iterator[SyntaxNode]:
    """Yield the expression nodes in a syntax tree from `json_serialize_sql`."""
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from iterate_syntax_nodes(child)


def _collect_sources(
    node: Any, parent: Any, cte_names: frozenset[str], sources: QuerySources
) -> None:
    """Add what `node` reads to `sources`. `cte_names` are the CTEs in its scope."""
    children = node
    if type(node) is dict:
        if "function_name" in node:
            sources.functions.add(node["function_name"].lower())
        elif "table_name" in node:
            parts = node.get("qualified_name", {}).get("path") or [node["table_name"]]
            path = tuple(part.lower() for part in parts)
            if len(path) > 1 or path[0] not in cte_names:
                sources.table_paths.add(path)
        elif node.get("type") == "TABLE_FUNCTION":
            sources.scans.append(_build_scan(node, parent))
        elif "cte_map" in node:
            for cte in node.pop("cte_map").get("map", ()):
                _collect_sources(cte["value"], node, cte_names, sources)
                cte_names |= {cte["key"].lower()}
        children = node.values()
    for child in children:
        if type(child) is dict or type(child) is list:
            _collect_sources(child, node, cte_names, sources)


def _build_scan(table: SyntaxNode, parent: Any) -> Scan:
    call = table["function"]
    name = call["function_name"].lower()
    is_only_source = isinstance(parent, dict) and parent.get("from_table") is table
    is_blob_query = name == "read_blob" and is_only_source
    # A macro in the select list of `read_blob` could refer to the files' content.
    nodes = list(iterate_syntax_nodes(parent if is_blob_query else call))
    return Scan(
        name,
        _get_constant_paths(call),
        {node["function_name"].lower() for node in nodes if "function_name" in node},
        is_blob_query
        and not {"alias", "column_name_alias"} & table.keys()
        and _uses_only_file_metadata(nodes),
    )


def _uses_only_file_metadata(nodes: list[SyntaxNode]) -> bool:
    hashed_node_ids = {
        id(argument)
        for node in nodes
        if node.get("function_name") == "md5"
        for argument in _get_arguments(node)
    }
    return all(
        node["class"] not in ("STAR", "POSITIONAL_REFERENCE")
        and (
            id(node) in hashed_node_ids
            or _FILE_METADATA_COLUMNS.issuperset(node.get("column_names", ()))
        )
        for node in nodes
    )


def _get_constant_paths(call: SyntaxNode) -> list[str]:
    """Return the paths in a first argument `'PATH'` or `string_split('PATHS', chr(31))`."""
    match _get_arguments(call):
        case [{"literal": {"text": path}}, *_]:
            return [path]
        case [{"function_name": "string_split"} as split, *_]:
            match _get_arguments(split):
                case [{"literal": {"text": paths}}, {"function_name": "chr"} as separator]:
                    codes = [
                        node.get("literal", {}).get("text") for node in _get_arguments(separator)
                    ]
                    if codes == [str(ord(PATH_SEPARATOR))]:
                        return list(paths.split(PATH_SEPARATOR))
    return []


def _get_arguments(call: SyntaxNode) -> list[SyntaxNode]:
    return [argument["expression"] for argument in call.get("arguments", ())]
