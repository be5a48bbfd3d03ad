"""The job of `hetdb measure`: measure image fields and load their cells, one plate at a time."""

import hashlib
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import pyarrow as pa

from hetdb import __version__
from hetdb.errors import InputError, PartialLoadError, format_count, format_list
from hetdb.images.fields import Field
from hetdb.jobs.cell_metrics import refresh_memberships
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.options import Options, apply_request, open_with_options
from hetdb.jobs.stale_results import withdraw_stale_results
from hetdb.loading.loader import LoadHooks, load_sources
from hetdb.pipeline.tasks import map_in_parallel
from hetdb.progress import log, track_progress
from hetdb.readers.arrow import MemoryTable
from hetdb.readers.image_list import read_image_list
from hetdb.settings import Settings
from hetdb.settings.loading import Loading
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_column, fetch_scalar

MAX_ERRORS_PER_PLATE = 3
_MEASURED_TABLE_LOADING = Loading(plate_column="plate", well_columns=["well"])
_FIELD_COUNTS_QUERY = """
    select plate, count(distinct (well, field)) as n_fields, count(*) as n_cells from cells
    where plate in (select unnest(?::varchar[])) group by plate order by plate
"""

# A field, and the content hash of its stored cells, or None if it has none.
type FieldRequest = tuple[Field, str | None]
# A field's cell table, the error that prevented measuring it, or None if it is unchanged.
type FieldResult = MemoryTable | InputError | None


def load_images(database: Database, image_list: Path, options: Options) -> DataFrame:
    """Measure, load and score the listed fields; return each plate's field and cell counts."""
    fields = [Field(**row) for row in read_image_list(image_list)]
    options = {**options, "strata.score_cells": True}
    with open_with_options(database, options, create=True) as (con, request):
        load_errors = measure_images(con, read_settings(con), fields)
        if load_errors and not fetch_scalar(con, "select count(*) from plates"):
            raise InputError("\n".join(load_errors))
        with apply_request(con, request) as settings:
            if not settings.readouts:  # With readouts, the next refresh scores the cells.
                refresh_memberships(con, settings)
            plates = sorted({field.plate for field in fields})
            counts = database.fetch_table(con, _FIELD_COUNTS_QUERY, plates)
    if load_errors:
        raise PartialLoadError(load_errors, counts)
    return counts


def measure_images(con: Connection, settings: Settings, fields: Sequence[Field]) -> list[str]:
    """Load the new or changed fields, each plate atomically; return the plates' error messages."""
    fields_by_plate: dict[str, list[Field]] = {}
    for field in fields:
        fields_by_plate.setdefault(field.plate, []).append(field)
    stored_hashes = dict(con.execute("select path, content_hash from sources").fetchall())
    requests = [
        (field, stored_hashes.get(field.source_name))
        for plate_fields in fields_by_plate.values()
        for field in plate_fields
    ]
    settings = settings.model_copy(update={"loading": _MEASURED_TABLE_LOADING})
    error_messages = []
    with (
        track_progress("measuring", len(requests)) as advance,
        closing(_measure_fields(con, requests, advance)) as result_iterator,
    ):
        for plate, plate_fields in fields_by_plate.items():
            results = list(islice(result_iterator, len(plate_fields)))
            field_errors = [str(result) for result in results if isinstance(result, InputError)]
            if field_errors:
                error_messages.append(
                    f"{plate} was not loaded, for {format_count(len(field_errors), 'field')}:"
                )
                error_messages += field_errors[:MAX_ERRORS_PER_PLATE]
            else:
                error_messages += _load_plate(con, settings, plate_fields, results)
    return error_messages


def _measure_fields(
    con: Connection, requests: list[FieldRequest], advance: Callable[[int], None]
) -> Generator[FieldResult]:
    for result in map_in_parallel(con, _measure_field, requests):
        advance(1)
        yield result


def _measure_field(request: FieldRequest) -> FieldResult:
    field, stored_hash = request
    try:
        if (content_hash := _hash_field(field)) == stored_hash:
            return None
        return MemoryTable(field.build_cell_table(), field.source_name, content_hash)
    except InputError as error:
        return error


def _hash_field(field: Field) -> str:
    digest = hashlib.sha256(repr((__version__, field.source_name, field.hash_inputs)).encode())
    for path in field.files:
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(
                f"cannot read {path}: {error.strerror}. Paths are relative to the list."
            ) from None
    return digest.hexdigest()


def _load_plate(
    con: Connection, settings: Settings, fields: list[Field], results: list[FieldResult]
) -> list[str]:
    plate = fields[0].plate
    measured = [
        (image_field, result)
        for image_field, result in zip(fields, results, strict=True)
        if isinstance(result, MemoryTable)
    ]
    if empty := [(field, result) for field, result in measured if not len(result.table)]:
        names = format_list(f"{field.well} field {field.field}" for field, _ in empty)
        stored_paths = set(fetch_column(con, "select path from sources where plate = ?", plate))
        if any(result.location in stored_paths for _, result in empty):
            return [
                f"{plate} was left as it is: a mask that had cells is now empty ({names}).\n"
                "If that is right, take the plate out with `hetdb remove`, and measure it again."
            ]
        log.warning(f"{plate}: the cell mask is empty in {names}")
    tables = [result for _, result in measured if len(result.table)]
    if not tables:
        if len(empty) == len(fields):
            return [f"{plate} was not loaded: its cell masks are all empty."]
        log.info(f"{plate} is already measured")
        return []
    has_nucleus_masks = any(field.nucleus_mask for field in fields)
    if not has_nucleus_masks and not _has_touching_cells([source.table for source in tables]):
        log.warning(
            f"{plate}: no two cells touch. If the masks are binary, cells that do were measured "
            "as one; give label masks, or a nucleus_mask to split them by"
        )
    try:
        hooks = LoadHooks(on_change=withdraw_stale_results)
        return list(load_sources(con, tables, settings, hooks=hooks).errors)
    except InputError as error:
        return [str(error)]


def _has_touching_cells(tables: list[pa.Table]) -> bool:
    neighbor_counts = [table["neighbors"] for table in tables if "neighbors" in table.column_names]
    return not neighbor_counts or any(column.to_numpy().any() for column in neighbor_counts)
