"""Maps each file's columns to columns of `cell_data`, adding those that it lacks."""

import itertools

import pyarrow as pa

from hetdb.errors import InputError
from hetdb.loading.source_records import append_rows
from hetdb.readers.column_names import is_label_column
from hetdb.readers.export import MAX_COLUMNS
from hetdb.store.cell_views.cell_values import KEY_COLUMNS, read_exported_columns
from hetdb.store.cell_views.views import MAX_COMMENTED_COLUMNS
from hetdb.store.statements import Connection, fetch_scalar, quote_identifier, quote_literal

NUMBER_TYPE, TEXT_TYPE = "DOUBLE", "VARCHAR"
# Each column's name and SQL type, which is None if all of its values are null.
type BlockSchema = tuple[tuple[str, str | None], ...]

# Each `add column` copies the table's metadata, so thousands of them take minutes and gigabytes.
_MAX_INDIVIDUAL_COLUMN_ADDS = 100
_MAX_COPIED_VALUES = 50_000_000

_COMMENTS_SQL = """
    select column_name, comment from duckdb_columns()
    where table_name = 'cell_data' and database_name = current_database() and comment is not null
    union all
    select null, comment from duckdb_tables()
    where table_name = 'cell_data' and database_name = current_database()
"""


def infer_block_schema(table: pa.Table) -> BlockSchema:
    """Return the names and SQL types of a block's columns."""
    sql_types = (
        None
        if column.null_count == table.num_rows
        else TEXT_TYPE
        if column.type == pa.string()
        else NUMBER_TYPE
        for column in table.columns
    )
    return tuple(zip(table.column_names, sql_types, strict=True))


class CellColumns:
    """The exported columns of `cell_data`, pending ones included. Valid for one transaction."""

    def __init__(self, con: Connection) -> None:
        self._con = con
        self.types = read_exported_columns(con)
        self._names_by_exported_name: dict[str, list[str]] = {}
        self._exported_names = dict(
            con.execute("select name, exported_name from cell_columns").fetchall()
        )
        for name, exported_name in self._exported_names.items():
            self._names_by_exported_name.setdefault(exported_name.casefold(), []).append(name)
        self._used_names = {
            name.casefold() for name in (*KEY_COLUMNS, "plate_id", "rowid", *self.types)
        }
        self._names_by_schema: dict[BlockSchema, list[str]] = {}
        self._pending_columns: list[str] = []
        self._nonempty_columns: set[str] = set()
        self.has_changed = False
        self.notes: list[str] = []

    def resolve_stored_names(self, schema: BlockSchema) -> list[str]:
        """Return the stored name of each column. Call `create_pending_columns` before inserting."""
        if schema not in self._names_by_schema:
            block_names = {exported_name for exported_name, _ in schema}
            names: dict[str, None] = {}
            for exported_name, sql_type in schema:
                # Columns of one file that differ only in case map to different stored columns.
                candidates = [
                    name
                    for name in self._names_by_exported_name.get(exported_name.casefold(), [])
                    if name not in names
                    and (
                        self._exported_names[name] == exported_name
                        or self._exported_names[name] not in block_names
                    )
                ]
                candidates.sort(key=lambda name: self._exported_names[name] != exported_name)
                name = self._resolve_column(exported_name, sql_type, candidates)
                names[name] = None
                self._nonempty_columns |= {name} if sql_type else set()
            self._names_by_schema[schema] = list(names)
        return self._names_by_schema[schema]

    def create_pending_columns(self) -> None:
        """Add to `cell_data` the new columns that `resolve_stored_names` has named."""
        if not self._pending_columns:
            return
        if len(self.types) > MAX_COLUMNS:
            raise InputError(
                f"the files have {len(self.types):,} different columns; the limit is "
                f"{MAX_COLUMNS:,}. Choose some with --features."
            )
        value_count = fetch_scalar(self._con, "select count(*) from cell_data") * len(self.types)
        if (
            len(self._pending_columns) > _MAX_INDIVIDUAL_COLUMN_ADDS
            and value_count < _MAX_COPIED_VALUES
        ):
            self._rebuild_table()
        else:
            for name in self._pending_columns:
                self._con.execute(
                    f"alter table cell_data add {quote_identifier(name)} {self.types[name]}"
                )
        for name in self._pending_columns if len(self.types) <= MAX_COMMENTED_COLUMNS else ():
            self._con.execute(
                f"comment on column cell_data.{quote_identifier(name)} is 'As exported.'"
            )
        rows = [
            {"name": name, "exported_name": self._exported_names[name]}
            for name in self._pending_columns
        ]
        append_rows(self._con, "cell_columns", [dict(row) for row in rows])
        self._pending_columns, self.has_changed = [], True

    def _resolve_column(
        self, exported_name: str, sql_type: str | None, candidates: list[str]
    ) -> str:
        for name in candidates:
            if sql_type in (None, self.types[name]):
                return name
        if candidates and sql_type == NUMBER_TYPE and is_label_column(exported_name):
            return candidates[0]
        if (
            candidates
            and sql_type == TEXT_TYPE
            and (is_label_column(exported_name) or self._is_column_empty(candidates[0]))
        ):
            self._convert_to_text(candidates[0])
            return candidates[0]
        name = self._register_column(exported_name, sql_type or NUMBER_TYPE)
        if candidates:
            content_type = "text" if sql_type == TEXT_TYPE else "numbers"
            self.notes.append(
                f'"{exported_name}" has numbers in some rows and text in others; '
                f'"{name}" has the {content_type}'
            )
        elif name != exported_name:
            self.notes.append(
                f'the column "{exported_name}" is stored as "{name}", as its name is taken'
            )
        return name

    def _register_column(self, exported_name: str, sql_type: str) -> str:
        candidates = itertools.chain(
            [exported_name], (f"{exported_name}_{suffix}" for suffix in itertools.count(1))
        )
        name = next(name for name in candidates if name.casefold() not in self._used_names)
        self._used_names.add(name.casefold())
        self.types[name], self._exported_names[name] = sql_type, exported_name
        self._names_by_exported_name.setdefault(exported_name.casefold(), []).append(name)
        self._pending_columns.append(name)
        return name

    def _is_column_empty(self, name: str) -> bool:
        if name in self._nonempty_columns or name in self._pending_columns:
            return name not in self._nonempty_columns
        is_linked = fetch_scalar(self._con, "select count(*) from linked_files")
        return not (
            is_linked
            or fetch_scalar(self._con, f"select count({quote_identifier(name)}) from cell_data")
        )

    def _convert_to_text(self, name: str) -> None:
        if not self._is_column_empty(name):
            self.notes.append(f'"{name}" now has words as well as numbers, so it is stored as text')
        if name not in self._pending_columns:
            column = quote_identifier(name)
            cast_sql = rf"regexp_replace({column}::varchar, '\.0$', '')"
            self._con.execute(f"alter table cell_data alter {column} type varchar using {cast_sql}")
        self.types[name], self.has_changed = TEXT_TYPE, True

    def _rebuild_table(self) -> None:
        con = self._con
        comments = con.execute(_COMMENTS_SQL).fetchall()
        new_columns_sql = ", ".join(
            f"null::{self.types[name]} as {quote_identifier(name)}"
            for name in self._pending_columns
        )
        con.execute(f"create table wider_cell_data as select *, {new_columns_sql} from cell_data")
        con.execute("drop table cell_data; alter table wider_cell_data rename to cell_data")
        for column, comment in comments:
            target = f"column cell_data.{quote_identifier(column)}" if column else "table cell_data"
            con.execute(f"comment on {target} is {quote_literal(comment or '')}")
