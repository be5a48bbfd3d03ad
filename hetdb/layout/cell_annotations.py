"""Reads roles, treatments and doses from columns of the cells instead of a plate map."""

from collections import defaultdict
from collections.abc import Collection

from hetdb.errors import InputError
from hetdb.layout.assay_columns import has_only_durations, is_time_column, match_candidate_headers
from hetdb.layout.doses import is_dose
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.joins import WellRecords
from hetdb.layout.plate_maps.role_columns import CONTROL_WORD_PATTERN, parse_spelled_out_control
from hetdb.layout.roles import parse_column_conditions
from hetdb.settings import Settings
from hetdb.store.cell_views.views import read_exported_columns
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    quote_identifier,
)


def read_cell_annotations(
    con: Connection, settings: Settings, map_columns: Collection[str]
) -> dict[str, WellRecords]:
    """Return, by plate and well, the cell columns that `settings` names and `map_columns` lacks.

    If there are no `map_columns`, columns whose names denote a role, treatment, dose or unit, or
    that hold control labels, are included too, provided that they are constant within each well.
    """
    exported_types = read_exported_columns(con)
    requested_names = [
        name
        for name in _list_configured_columns(settings)
        if not headers.resolve_column_name(name, map_columns)
    ]
    requested_columns = {
        column
        for name in requested_names
        if (column := headers.resolve_column_name(name, exported_types))
    }
    detected_columns = {
        column
        for column, sql_type in ({} if map_columns else exported_types).items()
        if _is_dose_header(column)
        or (sql_type == "VARCHAR" and _is_second_agent_header(column))
        or (sql_type == "VARCHAR" and headers.is_annotation_header(column))
        or (sql_type == "VARCHAR" and headers.match_headers(headers.UNIT, [column]))
    }
    has_roles = settings.layout.role_column is not None or (settings.negative and settings.positive)
    if not (map_columns or has_roles or headers.match_headers(headers.ROLE, detected_columns)):
        detected_columns |= {
            column
            for column, sql_type in exported_types.items()
            if sql_type == "VARCHAR" and _has_control_labels(con, column)
        }
    return _read_well_records(con, requested_columns, detected_columns)


def _is_dose_header(column: str) -> bool:
    return any(
        headers.match_headers(pattern, [column]) for pattern in (headers.DOSE, headers.AGENT_DOSE)
    )


def _is_second_agent_header(column: str) -> bool:
    is_name = bool(headers.match_headers(headers.AGENT_NAME, [column]))
    return is_name and headers.get_agent_key(column) != headers.FIRST_AGENT


def read_assay_annotations(
    con: Connection, settings: Settings, map_columns: Collection[str]
) -> dict[str, WellRecords]:
    """Return, by plate and well, the cell columns that may define assays and `map_columns` lacks.

    A column that `settings` does not name must be constant within wells, and differ between them.
    """
    exported = [
        column
        for column in read_exported_columns(con)
        if not headers.resolve_column_name(column, map_columns)
    ]
    requested_columns = {
        column
        for name in settings.layout.assay_columns
        if (column := headers.resolve_column_name(name, exported))
    }
    detected_columns = {
        column for column in match_candidate_headers(exported) if _differs_by_design(con, column)
    }
    return _read_well_records(con, requested_columns, detected_columns)


def _differs_by_design(con: Connection, column: str) -> bool:
    """Return whether `column` has several values and, if they are times, wells share them.

    A time that differs from well to well is when the well was imaged.
    """
    name = quote_identifier(column)
    query = f"select distinct min({name}) from cells group by plate, well having count({name}) > 0"
    texts = set(map(_format_cell_value, fetch_column(con, query)))
    if is_time_column(column):
        well_count = fetch_scalar(con, "select count(*) from wells")
        return 1 < len(texts) <= well_count / 4 and has_only_durations(texts)
    return len(texts) > 1


def _read_well_records(
    con: Connection, requested_columns: set[str], detected_columns: set[str]
) -> dict[str, WellRecords]:
    """Read the columns by plate and well. A detected one is skipped if it varies within a well."""
    annotations_by_plate: dict[str, WellRecords] = defaultdict(lambda: defaultdict(dict))
    for column in sorted(requested_columns | detected_columns):
        rows = con.execute(
            f"select plate, well, min({quote_identifier(column)}), max({quote_identifier(column)}) "
            "from cells group by all order by all"
        ).fetchall()
        inconsistent_row = next(
            (row for row in rows if _format_cell_value(row[2]) != _format_cell_value(row[3])), None
        )
        if inconsistent_row and column in requested_columns:
            plate, well, min_text, max_text = map(_format_cell_value, inconsistent_row)
            raise InputError(
                f'the cells of plate {plate}, well {well} differ in "{column}" '
                f"({min_text} and {max_text}), so it cannot describe the well. To tell such cells "
                "apart, load them with it as a --well-column."
            )
        texts = {_format_cell_value(row[2]) for row in rows} - {""}
        is_usable = not _is_dose_header(column) or all(map(is_dose, texts))
        if column in requested_columns or (texts and not inconsistent_row and is_usable):
            for plate, well, value, _ in rows:
                annotations_by_plate[plate][well][column] = _format_cell_value(value)
    return dict(annotations_by_plate)


def _has_control_labels(con: Connection, column: str) -> bool:
    name = quote_identifier(column)
    query = f"select distinct {name} from cells where regexp_matches({name}, ?)"
    return any(map(parse_spelled_out_control, fetch_column(con, query, CONTROL_WORD_PATTERN)))


def _list_configured_columns(settings: Settings) -> list[str]:
    layout = settings.layout
    selectors = [selector for text in settings.list_selectors() for selector in text.split(",")]
    return [
        *filter(None, (layout.role_column, layout.treatment_column, layout.dose_column)),
        *layout.replicate_columns,
        *(column for selector in selectors for column, _ in parse_column_conditions(selector)),
    ]


def _format_cell_value(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace("nan", "")
    return "" if value is None else str(value).strip()
