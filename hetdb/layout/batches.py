"""Assigns plates to batches, such as reagent lots or instruments, by the user's column."""

from collections import defaultdict
from collections.abc import Iterator

from hetdb.errors import InputError, format_count, format_list, format_suggestions
from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.notes import LayoutNote
from hetdb.layout.plate_maps import headers
from hetdb.layout.writer import FIXED_LAYOUT_COLUMNS
from hetdb.store.cell_views.cell_values import read_exported_columns
from hetdb.store.statements import Connection, insert_records, quote_identifier, read_column_types

UNNAMED_BATCH = "unnamed"

# Shorter names come first, so that P9 precedes P10.
_PLATES_IN_ORDER_SQL = "select plate from plates order by acquired_at, length(plate), plate"


def write_batches(con: Connection, column_name: str | None) -> list[LayoutNote]:
    """Fill `plate_batches` from the column of `layout` or of the cells; return notes on it.

    Batches are numbered in the order of their earliest plates.
    """
    if not column_name:
        return []
    batch_by_plate = _read_plate_values(con, column_name)
    plates_by_batch: dict[str, list[str]] = defaultdict(list)
    for (plate,) in con.execute(_PLATES_IN_ORDER_SQL).fetchall():
        plates_by_batch[batch_by_plate.get(plate, UNNAMED_BATCH)].append(plate)
    rows = (
        {"plate": plate, "batch": batch, "batch_order": order}
        for order, (batch, plates) in enumerate(plates_by_batch.items(), 1)
        for plate in plates
    )
    insert_records(con, "plate_batches", rows)
    return list(_build_notes(column_name, plates_by_batch))


def _read_plate_values(con: Connection, name: str) -> dict[str, str]:
    """Return the value of each plate that has one; raise if a plate has two."""
    columns_by_relation = {
        "layout": read_column_types(con, "layout").keys() - set(FIXED_LAYOUT_COLUMNS),
        "cells": read_exported_columns(con).keys(),
    }
    for relation, columns in columns_by_relation.items():
        if column := headers.resolve_column_name(name, sorted(columns)):
            query = (
                f"select distinct plate, {quote_identifier(column)} from {relation} order by all"
            )
            break
    else:
        raise InputError(
            f'neither the plate map nor the cells have a column "{name}" (--batch-column). '
            + format_suggestions(name, set().union(*columns_by_relation.values()))
        )
    values: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for plate, value in con.execute(query).fetchall():
        text = repr(value).removesuffix(".0") if isinstance(value, float) else (value or "").strip()
        if is_missing_value(text):
            continue
        text = spellings.setdefault(text.casefold(), text)
        if values.setdefault(plate, text) != text:
            raise InputError(
                f'plate {plate} has both {values[plate]} and {text} in "{column}" (--batch-column),'
                " but a plate is in one batch. To judge parts of a plate separately, give "
                "--assay-column."
            )
    return values


def _build_notes(column_name: str, plates_by_batch: dict[str, list[str]]) -> Iterator[LayoutNote]:
    batches = (
        f"{batch} ({format_count(len(plates), 'plate')})"
        for batch, plates in plates_by_batch.items()
    )
    yield LayoutNote(
        f'batches by "{column_name}", each with its own reference: {format_list(batches)}'
    )
    if plates := plates_by_batch.get(UNNAMED_BATCH):
        yield LayoutNote(
            f'no value in "{column_name}" for {format_list(plates)}, which form the batch '
            f'"{UNNAMED_BATCH}"',
            is_warning=True,
        )
