"""Inserts blocks of cells into `cell_data`, buffering small blocks into large statements."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from hetdb.loading.cell_columns import TEXT_TYPE, CellColumns, infer_block_schema
from hetdb.readers.key_resolver import CellBlock, PlatePart
from hetdb.store.statements import Connection, quote_identifier

_BYTES_PER_STATEMENT = 45_000_000
# A table this narrow gets larger statements, with several row groups for each thread.
MAX_NARROW_COLUMNS = 64
_NARROW_STATEMENT_FACTOR = 3
_SMALL_BLOCK_ROWS = 1_000
_SHORT_RUN_ROWS = 20_000
ROW_GROUP_SIZE = 122_880  # DuckDB gives each thread one row group at a time.
_KEY_COLUMNS = ["plate_id", "well", "field", "source_id", "source_row"]
_LABEL_TYPE = pa.dictionary(pa.int32(), pa.string())


class CellWriter:
    """Writes cells in the caller's transaction. Call `flush_buffer` after the last block."""

    def __init__(self, con: Connection, columns: CellColumns, plate_ids: Mapping[str, int]) -> None:
        self._con, self._columns, self._plate_ids = con, columns, plate_ids
        self._buffered_tables: list[pa.Table] = []
        self._buffered_bytes = 0

    def add_block(
        self, cells: CellBlock, ids_by_part: Mapping[PlatePart, tuple[str, int]], first_row: int
    ) -> None:
        """Buffer the `cells` whose part is in `ids_by_part`, which gives its plate and source ID.

        `first_row` is the number of rows that precede this block in its source.
        """
        id_pairs_by_part: dict[PlatePart | None, tuple[int, int]] = {
            part: (self._plate_ids[plate], source_id)
            for part, (plate, source_id) in ids_by_part.items()
        }
        id_pairs = np.array([id_pairs_by_part.get(part, (-1, -1)) for part in cells.parts])
        if not len(cells.part_codes) or id_pairs.max() < 0:
            return
        plate_ids = id_pairs[:, 0].astype(np.int32)[cells.part_codes]
        source_rows = np.arange(first_row + 1, first_row + 1 + len(plate_ids))
        self.add_rows(cells, plate_ids, id_pairs[:, 1][cells.part_codes], source_rows)

    def add_rows(
        self,
        cells: CellBlock,
        plate_ids: np.ndarray,
        source_ids: np.ndarray,
        source_rows: np.ndarray,
    ) -> None:
        """Buffer `cells` with each row's keys. Rows with a negative plate ID are omitted."""
        labels = (column.cast(_LABEL_TYPE) for column in (cells.wells, cells.fields))
        key_arrays = [plate_ids, *labels, source_ids, source_rows]
        schema = infer_block_schema(cells.measurements)
        names = self._columns.resolve_stored_names(schema)
        nonempty_positions = [position for position, (_, sql_type) in enumerate(schema) if sql_type]
        table = pa.table(
            key_arrays + cells.measurements.select(nonempty_positions).columns,
            names=_KEY_COLUMNS + [names[position] for position in nonempty_positions],
        )
        self._buffered_tables.append(table.filter(plate_ids >= 0) if plate_ids.min() < 0 else table)
        # Each column has a fixed overhead, however few its rows.
        self._buffered_bytes += table.num_columns * (8 * table.num_rows + 500)
        factor = _NARROW_STATEMENT_FACTOR if len(self._columns.types) <= MAX_NARROW_COLUMNS else 1
        if self._buffered_bytes >= factor * _BYTES_PER_STATEMENT:
            self.flush_buffer(keep_remainder=True)

    def flush_buffer(self, *, keep_remainder: bool = False) -> None:
        """Insert the buffered rows; with `keep_remainder`, whole row groups only, if there are any.

        DuckDB compresses a whole row group at once. It copies partial ones to merge them.
        """
        self._columns.create_pending_columns()
        if not self._buffered_tables:
            return
        text_columns = {
            name for name, sql_type in self._columns.types.items() if sql_type == TEXT_TYPE
        }
        table = pa.concat_tables(
            [_cast_text_columns(table, text_columns) for table in self._buffered_tables],
            promote_options="default",
        )
        if table.num_rows < _SMALL_BLOCK_ROWS * len(self._buffered_tables):
            table = table.combine_chunks()
        table = _sort_by_plate(table)
        remainder_rows = table.num_rows % ROW_GROUP_SIZE
        self._buffered_tables, self._buffered_bytes = [], 0
        if keep_remainder and 0 < remainder_rows < table.num_rows:
            self._buffered_tables = [table[-remainder_rows:]]
            self._buffered_bytes = table.num_columns * 8 * remainder_rows
            table = table[:-remainder_rows]
        select_expressions = (
            f"nullif(trim({quote_identifier(name)}), '')"
            if name in text_columns
            else quote_identifier(name)
            for name in table.column_names
        )
        self._con.register("incoming_cells", _create_consuming_reader(table))
        self._con.execute(
            f"insert into cell_data ({', '.join(map(quote_identifier, table.column_names))}) "
            f"select {', '.join(select_expressions)} from incoming_cells"
        )
        self._con.unregister("incoming_cells")


def _create_consuming_reader(table: pa.Table) -> pa.RecordBatchReader:
    """Return a reader that frees each batch once read. DuckDB would keep a table until commit."""
    starts = range(0, table.num_rows, ROW_GROUP_SIZE)
    row_groups = [table.slice(start, ROW_GROUP_SIZE) for start in reversed(starts)]
    batch_iterator = (
        batch for _ in starts for batch in row_groups.pop().combine_chunks().to_batches()
    )
    return pa.RecordBatchReader.from_batches(table.schema, batch_iterator)


def _cast_text_columns(table: pa.Table, text_columns: set[str]) -> pa.Table:
    """Cast `text_columns` to strings: a column such as Compound may be numeric in one block."""
    for name in text_columns.intersection(table.column_names):
        if table[name].type != pa.string():
            position = table.schema.get_field_index(name)
            table = table.set_column(position, name, table[name].cast(pa.string()))
    return table


def _sort_by_plate(table: pa.Table) -> pa.Table:
    """Make each plate's rows contiguous, so that a query of one plate can skip row groups."""
    plate_ids = table["plate_id"].to_numpy()
    run_count = np.count_nonzero(np.diff(plate_ids)) + 1
    if run_count * _SHORT_RUN_ROWS < len(plate_ids) or run_count == 1:
        return table
    return table.take(np.argsort(plate_ids, kind="stable"))
