"""Edits queries in DuckDB's syntax tree."""

import json
from typing import Any

from hetdb.store.statements import Connection, fetch_scalar


def unqualify_names(con: Connection, query: str) -> str:
    """Return `query` without the qualifiers `stored`, `live` and `internal`.

    A CTE can shadow only an unqualified name. The edit is made in DuckDB's syntax tree, so
    literals and column references are unchanged.
    """

    def unqualify_node(node: dict[str, Any]) -> dict[str, Any]:
        match node:
            case {"qualified_name": {"path": ["stored" | "live" | "internal", name]}}:
                schema_key = "schema_name" if node["type"] == "BASE_TABLE" else "schema"
                return node | {"qualified_name": {"path": [name]}, schema_key: ""}
        return node

    serialized = fetch_scalar(con, "select json_serialize_sql(?::varchar)", query)
    tree = json.loads(serialized, object_hook=unqualify_node)
    return fetch_scalar(con, "select json_deserialize_sql(?::json)", json.dumps(tree))
