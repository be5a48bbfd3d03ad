"""Records how to read cells from a Parquet file, instead of copying them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from hetdb.loading.cell_columns import NUMBER_TYPE, TEXT_TYPE, CellColumns, infer_block_schema
from hetdb.loading.source_records import append_rows, compute_source_id, delete_matching_rows
from hetdb.readers.arrow import ParquetFile
from hetdb.readers.key_resolver import CellBlock, KeyResolver, PlatePart
from hetdb.readers.source import Source
from hetdb.readers.type_inference import MISSING_VALUE_TOKENS, get_storage_type
from hetdb.store import links
from hetdb.store.statements import Connection, fetch_records, quote_literal

_ROW_KEYS_SQL = """
    select
        {key} as row_key,
        min(file.file_row_number) as first_row,
        count(*) as n_cells,
        count(distinct {field}) as n_fields,
        case when count(distinct {field}) = 1 then min({field}) end as field
    from {scan}
    group by row_key
    order by first_row desc
"""


def read_cells_for_linking(source: Source) -> Iterator[CellBlock]:
    """Yield the cells of `source`, with only the keys and the columns of undetermined type."""
    key_resolver, file = _open_parquet_source(source)
    ambiguous_columns = {
        name
        for name, column in file.fields.items()
        if get_storage_type(column.type) == pa.string() or column.type in (pa.int64(), pa.uint64())
    }
    return key_resolver.read_cells(
        [
            column_name
            for column_name in key_resolver.columns
            if column_name in ambiguous_columns or column_name in key_resolver.key_columns
        ]
    )


@dataclass
class LinkRows:
    """Buffered rows of the link tables, for several files."""

    shapes: dict[int, str] = field(default_factory=dict)
    files: list[dict[str, object]] = field(default_factory=list)
    wells: list[dict[str, object]] = field(default_factory=list)

    def insert_rows(self, con: Connection) -> None:
        delete_matching_rows(con, "link_shapes", "shape_id", self.shapes)
        append_rows(
            con,
            "link_shapes",
            [{"shape_id": key, "definition": value} for key, value in self.shapes.items()],
        )
        append_rows(con, "linked_files", self.files)
        append_rows(con, "linked_wells", self.wells)


class LinkWriter:
    """Links one file. Call `add_block` with each block of its cells, then `append_link_rows`."""

    def __init__(self, con: Connection, source: Source) -> None:
        self._con, self._location = con, source.location
        self._key_resolver, self._file = _open_parquet_source(source)
        part_columns = self._key_resolver.part_columns if len(source.parts) > 1 else []
        key_expressions = [
            f"coalesce({self._build_column_reference(name)}::varchar, '')"
            for name in dict.fromkeys([*part_columns, *self._key_resolver.well.columns])
        ]
        self._key_sql = " || chr(31) || ".join(key_expressions) or "''"
        self._field_sql = "known.field"
        field_key = self._key_resolver.field
        if field_key.columns:
            text_sql = f"trim({self._build_column_reference(field_key.columns[0])}::varchar)"
            self._field_sql = (
                f"nullif(case when {text_sql} like '%.0' then {text_sql}[:-3] "
                f"else {text_sql} end, '')"
            )
        constant_field = None if field_key.columns else field_key.parse_label()
        field_sql = (
            self._field_sql
            if field_key.columns
            else quote_literal(constant_field)
            if constant_field
            else "null::varchar"
        )
        links.register_remote_filesystems(con, [self._location])
        (self._file_metadata,) = fetch_records(con, links.build_file_stats_sql([self._location]))
        scan_clause = links.build_parquet_scan_sql([self._location], self._file.column_count)
        self._pending_keys = fetch_records(
            con, _ROW_KEYS_SQL.format(key=self._key_sql, field=field_sql, scan=scan_clause)
        )
        self._well_rows: list[dict[str, object]] = []
        self._column_types: dict[str, str | None] = {}

    def add_block(
        self, cells: CellBlock, ids_by_part: Mapping[PlatePart, tuple[str, int]], first_row: int
    ) -> None:
        """Record the plate and well of each row key that first occurs in `cells`.

        Only parts in `ids_by_part` are recorded. `first_row` is the block's offset in the file.
        """
        for name, sql_type in infer_block_schema(cells.measurements):
            self._column_types[name] = (
                TEXT_TYPE
                if self._column_types.get(name) == TEXT_TYPE
                else sql_type or self._column_types.get(name)
            )
        end_row = first_row + len(cells.part_codes)
        while self._pending_keys and self._pending_keys[-1]["first_row"] < end_row:
            key = self._pending_keys.pop()
            row_index = key.pop("first_row") - first_row
            if (part := cells.parts[cells.part_codes[row_index]]) and part in ids_by_part:
                plate, new_source_id = ids_by_part[part]
                well_identity = {
                    "plate": plate,
                    "source_id": new_source_id,
                    "well": cells.wells[row_index].as_py(),
                }
                self._well_rows.append(key | well_identity)

    def append_link_rows(self, columns: CellColumns, rows: LinkRows) -> None:
        column_names = [
            name
            for name in self._key_resolver.columns
            if name not in self._key_resolver.redundant_columns
        ]
        schema = tuple(
            (name, self._column_types.get(name, self._get_declared_type(name)))
            for name in column_names
        )
        value_expressions = {
            stored_name: self._build_value_sql(name, sql_type)
            for stored_name, (name, sql_type) in zip(
                columns.resolve_stored_names(schema), schema, strict=True
            )
            if sql_type
        }
        definition_fields = {
            "width": self._file.column_count,
            "key": self._key_sql,
            "field": self._field_sql,
        }
        definition = json.dumps(definition_fields | {"columns": value_expressions})
        shape_id = compute_source_id(definition, str(list(self._file.fields.values())))
        source_ids = dict.fromkeys(well["source_id"] for well in self._well_rows)
        rows.shapes[shape_id] = definition
        rows.files += [
            self._file_metadata | {"source_id": new_source_id, "shape_id": shape_id}
            for new_source_id in source_ids
        ]
        rows.wells += [well | {"shape_id": shape_id} for well in self._well_rows]

    def _build_column_reference(self, name: str) -> str:
        return f"file.c{self._file.positions[name]}"

    def _get_declared_type(self, name: str) -> str | None:
        return (
            NUMBER_TYPE if get_storage_type(self._file.fields[name].type) == pa.float64() else None
        )

    def _build_value_sql(self, name: str, sql_type: str) -> str:
        column = self._build_column_reference(name)
        if sql_type == TEXT_TYPE:
            return f"nullif(trim({column}::varchar), '')"
        if self._get_declared_type(name):
            return column
        missing_literals = ", ".join(map(quote_literal, MISSING_VALUE_TOKENS))
        normalized_sql = (
            rf"regexp_replace(replace({column}::varchar, '−', '-'), '[,''’\pZ]', '', 'g')"
        )
        return (
            f"case when lower({normalized_sql}) not in ({missing_literals}) "
            f"then try_cast({normalized_sql} as double) end"
        )


def _open_parquet_source(source: Source) -> tuple[KeyResolver, ParquetFile]:
    key_resolver = source.create_resolver() if source.create_resolver else None
    assert key_resolver
    assert isinstance(key_resolver.export, ParquetFile)
    return key_resolver, key_resolver.export
