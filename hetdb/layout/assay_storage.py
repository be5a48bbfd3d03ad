"""Writes the tables that describe the assays, and builds the notes on them."""

import re
from collections.abc import Iterator, Sequence

from hetdb.errors import format_count, format_list, format_suggestions
from hetdb.layout.assay_columns import is_time_column
from hetdb.layout.assay_keys import AssayKey, parse_time
from hetdb.layout.assays import NAMED_WELLS, AssayDefinition
from hetdb.layout.notes import LayoutNote
from hetdb.layout.well_annotations import DesignWell
from hetdb.settings import Settings
from hetdb.store.statements import Connection, fetch_column, insert_records

_TIMEPOINT = "timepoint"
_ASSAYS_WITHOUT_CONTROLS_SQL = """
    select assay from assay_wells inner join assays using (assay)
    inner join (
        select plate, well, role from layout union all select plate, well, role from readout_roles
    ) using (plate, well)
    group by assay, assay_order having not bool_or(role in ('negative', 'positive'))
    order by assay_order
"""
# If the samples of one context have no negative controls, all of the assay's are their controls.
_SHARE_CONTROLS_SQL = """
    with contexts as (
        select assay, plate_suffix, control_context,
            bool_or(role = 'negative') as has_controls, bool_or(role = 'sample') as has_samples
        from replicate_groups inner join (
            select replicate_group, role from layout
            union all select replicate_group, readout_roles.role
            from readout_roles inner join layout using (plate, well)
        ) using (replicate_group)
        group by all
    ),
    shared as (
        select assay, plate_suffix, min(control_context) filter (has_controls) as control_context
        from contexts group by all
        having bool_or(has_controls) and bool_or(has_samples and not has_controls)
    )
    update replicate_groups set control_context = shared.control_context from shared
    where replicate_groups.assay is not distinct from shared.assay
        and replicate_groups.plate_suffix = shared.plate_suffix
"""
_UNASSIGNED_WELLS_SQL = "select plate || ' ' || well from unassigned_wells order by all"


def write_assays(con: Connection, wells: Sequence[DesignWell], definition: AssayDefinition) -> None:
    """Fill `assays` and `assay_parts` with the assays of `wells` that are in `assay_wells`.

    Within an assay, contexts without controls of their own are given those of the others.
    """
    if definition.replicate_columns:
        con.execute(_SHARE_CONTROLS_SQL)
    stored_names = set(fetch_column(con, "select distinct assay from assay_wells"))
    keys = {key for key in {well.assay for well in wells} if key and key.name in stored_names}
    columns = [*definition.columns, _TIMEPOINT]
    time_index = max(
        (
            index
            for key in keys
            for index, column in enumerate(columns[: len(key.parts)])
            if is_time_column(column)
        ),
        default=None,
    )
    ordered_keys = sorted(keys, key=_build_sort_key)
    rows = []
    for order, key in enumerate(ordered_keys, 1):
        row: dict[str, object] = {"assay": key.name, "assay_order": order}
        if time_index is not None:
            other_parts = list(key.parts)
            row["assay_time"] = parse_time(other_parts.pop(time_index))
            row["time_series"] = ", ".join(other_parts)
        rows.append(row)
    insert_records(con, "assays", rows)
    parts = (
        {"assay": key.name, "defined_by": column, "part": part}
        for key in ordered_keys
        for column, part in zip(columns, key.parts, strict=False)
    )
    insert_records(con, "assay_parts", parts)


def _build_sort_key(key: AssayKey) -> list[tuple[float, list[str | int], str]]:
    """Order timepoints by time, and other names with their numbers compared as numbers."""
    return [
        (
            float("inf") if (time := parse_time(part)) is None else time,
            [int(text) if text.isdecimal() else text for text in re.split(r"(\d+)", part.lower())],
            part,
        )
        for part in key.parts
    ]


def build_assay_notes(
    con: Connection, definition: AssayDefinition, settings: Settings
) -> Iterator[LayoutNote]:
    """Yield the choice of assays, and warnings about wells and settings that they leave out."""
    names = fetch_column(con, "select assay from assays order by assay_order")
    if names:
        origins = fetch_column(
            con, "select defined_by from assay_parts group by all order by min(rowid)"
        )
        labels = {NAMED_WELLS: "--assay", _TIMEPOINT: _TIMEPOINT}
        origin_text = " and ".join(labels.get(origin, f'"{origin}"') for origin in origins)
        hint = "" if definition.is_explicit else ' To pool them, give --assay-column "".'
        yield LayoutNote(
            f"{format_count(len(names), 'assay')}, by {origin_text}, each with its own controls "
            f"and reference: {format_list(f'[{name}]' for name in names)}.{hint}"
        )
    for column in definition.shared_columns:
        yield LayoutNote(
            f'wells that differ in "{column}" share their controls, but are not replicates. '
            f'To judge its values separately, give --assay-column "{column}".'
        )
    if assays := fetch_column(con, _ASSAYS_WITHOUT_CONTROLS_SQL):
        text = f"no controls in the assay {format_list(assays)}, which therefore stays unchecked"
        yield LayoutNote(text, is_warning=True)
    if wells := fetch_column(con, _UNASSIGNED_WELLS_SQL):
        yield LayoutNote(
            f"{format_count(len(wells), 'well')} in no assay, and so neither checked nor "
            f"analysed: {format_list(wells)}",
            is_warning=True,
        )
    known_names = {*names, *fetch_column(con, "select part from assay_parts")}
    for name in sorted(settings.assays.keys() - known_names):
        text = f'the settings of the assay "{name}" are unused, as there is no such assay.'
        hint = f" {format_suggestions(name, known_names)}" if known_names else ""
        yield LayoutNote(text + hint, is_warning=True)
