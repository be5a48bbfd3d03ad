"""Prepares the table of a custom suite, and finds the verdicts that each of its rows affects."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from hetdb.errors import InputError
from hetdb.store.definitions import read_definitions
from hetdb.store.file_access import get_catalog_audit, reject_denied_names
from hetdb.store.query_rewriting import unqualify_names
from hetdb.store.statements import Connection, quote_identifier, quote_relation, read_column_types

ROW_ID_COLUMN = "hetdb_row_id"
# The key under which a row lists the readouts whose verdicts it affects.
VERDICT_READOUTS_KEY = "hetdb_verdict_readouts"

_VERDICT_TABLES = {"verdicts", "qc_results"}
# This view omits failed plates. A suite must see them, or they would pass the next validation.
_SCORES_VIEW = "well_scores"
_ALL_PLATES_CTE = "with analysis_plates as (select plate, readout from plate_readouts)"


def reject_verdict_dependency(
    con: Connection, table: str, downstream_tables: Collection[str], file_name: str
) -> None:
    """Raise `InputError` if `table` reads the verdicts, or any of `downstream_tables`."""
    name = table.rpartition(".")[2].lower()
    dependencies = get_catalog_audit(con).find_dependencies(con, name)
    if name == _SCORES_VIEW:
        dependencies.discard("analysis_plates")
    if dependencies & {*downstream_tables, *_VERDICT_TABLES}:
        raise InputError(
            f'{file_name} judges "{table}", which itself depends on the verdicts. '
            "Judge plate_qc, well_metrics, well_scores, or a plugin's view of the cells."
        )


def read_suite_columns(con: Connection, table: str, file_name: str | None) -> dict[str, str]:
    """Return the column types of `table`; raise `InputError` if a suite cannot check it."""
    reject_denied_names(con, table.split("."), str(file_name))
    try:
        column_types = read_column_types(con, table)
    except duckdb.CatalogException:
        raise InputError(f'{file_name} judges "{table}", but there is no such table.') from None
    if "plate" not in column_types:
        raise InputError(f'{file_name} judges "{table}", which has no column "plate".')
    return column_types


@contextmanager
def copy_suite_table(
    con: Connection, table: str, column_types: dict[str, str], name: str
) -> Iterator[None]:
    """Copy `table` to `live.NAME_indexed` with row ids, and show it without them as `live.NAME`.

    NaN becomes NULL, because DuckDB sorts it above every number, so that it passes any minimum.
    """
    columns = ", ".join(
        f"if(isnan({column}), null, {column}) as {column}"
        if sql_type in ("DOUBLE", "FLOAT")
        else column
        for column_name, sql_type in column_types.items()
        for column in [quote_identifier(column_name)]
    )
    source = quote_relation(table)
    if table.rpartition(".")[2].lower() == _SCORES_VIEW:
        query = unqualify_names(con, read_definitions("views")[_SCORES_VIEW].code)
        source = f"({_ALL_PLATES_CTE} from ({query}))"
    con.execute(f"""
        create or replace table live.{name}_indexed as
        select {columns}, row_number() over () as {ROW_ID_COLUMN} from {source};
        create or replace view live.{name} as
        select * exclude ({ROW_ID_COLUMN}) from live.{name}_indexed
    """)
    try:
        yield
    finally:
        con.execute(f"drop view live.{name}; drop table live.{name}_indexed")


class ReadoutResolver:
    """Assigns rows to verdicts, which exist only for the readouts that each plate holds."""

    def __init__(self, con: Connection) -> None:
        self._assays_by_readout = dict(
            con.execute("select readout, assay from readout_names").fetchall()
        )
        self.readouts_by_plate = defaultdict[str, list[str]](list)
        query = "select plate, readout from plate_readouts order by all"
        for plate, readout in con.execute(query).fetchall():
            self.readouts_by_plate[plate].append(readout)
        self._assays_by_well = defaultdict[tuple[str, Any], set[str]](set)
        query = "select plate, well, assay from assay_wells"
        for plate, well, assay in con.execute(query).fetchall():
            self._assays_by_well[plate, well].add(assay)

    def resolve_row(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return `row` with the readouts that it affects: none if its plate is not loaded.

        That is its own readout if the plate has a verdict for it. Otherwise it is every readout
        of the row's assay, or of the plate.
        """
        plate, readout = str(row["plate"]), row.get("readout")
        readouts = self.readouts_by_plate.get(plate, [])
        if readout in readouts:
            readouts = [readout]
        else:
            assays = self._assays_by_well.get((plate, row.get("well")), set())
            if readout in self._assays_by_readout:
                assays = {self._assays_by_readout[readout]}
            assay_readouts = [name for name in readouts if self._assays_by_readout[name] in assays]
            readouts = assay_readouts or readouts
        return row | {VERDICT_READOUTS_KEY: readouts}
