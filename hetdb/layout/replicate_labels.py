"""Summarizes the plate maps' own columns for each replicate group, so that `hits` can show them."""

from hetdb.store.definitions import create_view, read_definitions
from hetdb.store.statements import Connection, quote_identifier, read_column_types

_COLUMN_COMMENT = "As in the plate map; if its wells differ, a list of texts or NULL for numbers."
_AGGREGATES = {
    "DOUBLE": "if(min({0}) = max({0}), min({0}), null)",
    "VARCHAR": "nullif(array_to_string(list_sort(list_distinct(list({0}))), ', '), '')",
}


def write_replicate_labels(con: Connection, map_columns: list[str]) -> None:
    """Fill the empty table `replicate_labels`, which gets a column for each of `map_columns`.

    A column that is named like one of hetdb's in `hits` gets the suffix "_in_map".
    """
    layout_types = read_column_types(con, "layout")
    stored_types = read_column_types(con, "replicate_labels")
    del stored_types["replicate_group"]
    reserved_names = read_column_types(con, "hits").keys() - stored_types.keys()
    used_names = {name.casefold() for name in (*reserved_names, *map_columns)}
    expected_types, aggregates = {}, []
    for column in map_columns:
        name = column
        if name.casefold() in reserved_names:
            while name.casefold() in used_names:
                name += "_in_map"
        expected_types[name] = layout_types[column]
        aggregates.append(_AGGREGATES[layout_types[column]].format(quote_identifier(column)))

    if list(stored_types.items()) != list(expected_types.items()):
        for name in stored_types:
            con.execute(f"alter table replicate_labels drop column {quote_identifier(name)}")
        for name, sql_type in expected_types.items():
            con.execute(f"""
                alter table replicate_labels add column {quote_identifier(name)} {sql_type};
                comment on column replicate_labels.{quote_identifier(name)} is '{_COLUMN_COMMENT}'
            """)
        # DuckDB 1.4 cannot read a view whose columns have changed since it was created.
        comments = dict.fromkeys(expected_types, _COLUMN_COMMENT)
        create_view(con, "hits", read_definitions("views")["hits"].sql, comments)
    if aggregates:
        con.execute(f"""
            insert into replicate_labels
            select replicate_group, {", ".join(aggregates)} from layout
            where replicate_group is not null group by replicate_group order by replicate_group
        """)
