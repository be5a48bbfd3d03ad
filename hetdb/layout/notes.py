"""Builds the notes that tell the user how plate maps and control labels were interpreted."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hetdb.errors import format_count, format_list
from hetdb.layout.control_labels import (
    RoleLabel,
    is_inert_treatment,
    parse_role_label,
    parse_vehicle,
)
from hetdb.layout.map_storage import PlateDesign
from hetdb.layout.plate_maps import headers
from hetdb.layout.treatment_columns import list_naming_columns
from hetdb.layout.well_annotations import AnnotationColumns, DesignWell
from hetdb.progress import log
from hetdb.settings.qc import Qc
from hetdb.store.statements import Connection, fetch_column, insert_records

_UNMATCHED_WELLS_SQL = """
select plate, list(well order by well)
from layout
left join wells using (plate, well)
where {condition}
group by plate
order by plate
"""


class LayoutNote(NamedTuple):
    """A row of `layout_notes`."""

    text: str
    is_warning: bool = False


def store_and_log_notes(con: Connection, notes: Sequence[LayoutNote]) -> None:
    """Replace `layout_notes` with `notes`, and log those that were not already stored."""
    logged_notes = set(fetch_column(con, "select note from layout_notes"))
    for note in notes:
        if note.text not in logged_notes:
            (log.warning if note.is_warning else log.info)(note.text)
    con.execute("delete from layout_notes")
    rows = ({"is_warning": note.is_warning, "note": note.text} for note in notes)
    insert_records(con, "layout_notes", rows)


def build_control_notes(
    designs: Sequence[PlateDesign],
    wells: Sequence[DesignWell],
    roles: Sequence[str],
    qc_settings: Qc,
    prefix: str = "",
) -> Iterator[LayoutNote]:
    """Yield the labels used for each control, and warnings about mixed or missing controls.

    `roles` has one role for each of `wells`. Each note starts with `prefix`.
    """
    label_counts_by_role: dict[str, Counter[str]] = defaultdict(Counter)
    # By role, then by design index and assay.
    treatments_by_role: dict[str, dict[object, set[object]]] = defaultdict(lambda: defaultdict(set))
    for well, role in zip(wells, roles, strict=True):
        plates = designs[well.design_index].plates
        if plates and role in ("negative", "positive", "control"):
            label = well.label_text or well.treatment or well.name
            label_counts_by_role[role][label] += len(plates)
            treatments_by_role[role][well.design_index, well.assay].add(
                (_normalize_treatment(well.treatment), well.dose, well.agents)
            )
    selectors = {"negative": qc_settings.negative, "positive": qc_settings.positive}
    for role, display_name in (("negative",) * 2, ("positive",) * 2, ("control", "other")):
        if label_counts := label_counts_by_role[role]:
            labels = selectors.get(role) or format_list(sorted(label_counts), 5)
            well_count_text = format_count(label_counts.total(), "well")
            yield LayoutNote(f"{prefix}{display_name} controls: {labels} ({well_count_text})")
    for role in ("negative", "positive"):
        treatment_count = max(map(len, treatments_by_role[role].values()), default=0)
        if treatment_count > 1:
            yield LayoutNote(
                f"{prefix}the {role} controls pool {treatment_count} different treatments or "
                f'doses, which lowers Z′. To use only one, give --{role} "COLUMN=VALUE".',
                is_warning=True,
            )
        if label_counts_by_role["control"] and not label_counts_by_role[role]:
            candidates = format_list(sorted(label_counts_by_role["control"]), 5)
            yield LayoutNote(
                f"{prefix}there is no {role} control, so Z′ and S/B are not checked. If it is "
                f"one of {candidates}, name it with --{role}.",
                is_warning=True,
            )


def _normalize_treatment(treatment: str | None) -> object:
    """Return a key that is equal for "neg_1" and "neg_2", or for "DMSO" and "dmso_2"."""
    label = parse_role_label(treatment or "")
    if treatment and label is RoleLabel.VEHICLE:
        return parse_vehicle(treatment)
    # A remark, as in "Positive control (staurosporine)", distinguishes two controls.
    return label if label and not re.search(r"[(:]| - ", treatment or "") else treatment


def build_treatment_notes(
    wells: Sequence[DesignWell],
    selected_columns: AnnotationColumns,
    replicate_columns: Sequence[str],
    location: str,
) -> Iterator[LayoutNote]:
    """Yield warnings about doses without a treatment, and replicates that differ in a condition."""
    unnamed_wells = [
        well.name
        for well in wells
        if well.dose and well.dose.amount and not (well.treatment or well.label_text)
    ]
    if selected_columns.treatment and unnamed_wells:
        yield LayoutNote(
            f'{location} has a dose but no "{selected_columns.treatment}" for '
            f"{format_list(sorted(set(unnamed_wells)))}. If cells were merged or left blank to "
            "repeat a name, fill them in.",
            is_warning=True,
        )
    yield from _build_unnamed_sample_notes(wells, selected_columns.treatment, location)
    columns = dict.fromkeys(
        name
        for column_set in dict.fromkeys(tuple(well.values) for well in wells)
        for name in column_set
    )
    used_columns = {
        selected_columns.treatment,
        selected_columns.dose,
        *selected_columns.fallback_treatments,
        *(wells[0].agent_columns if wells else ()),
        *(headers.resolve_column_name(name, columns) for name in replicate_columns),
    }
    agent_columns = headers.match_headers(headers.AGENT, columns)
    for column in agent_columns + headers.match_headers(headers.CONDITION, columns):
        if column not in used_columns and _has_replicate_variation(wells, column):
            yield LayoutNote(
                f'{location}: wells that differ in "{column}" count as replicates. '
                "To keep them apart, add it to replicate_columns in [layout].",
                is_warning=True,
            )


def _build_unnamed_sample_notes(
    wells: Sequence[DesignWell], treatment_column: str | None, location: str
) -> Iterator[LayoutNote]:
    """Yield a warning if `treatment_column` names few of the samples, and another column could."""
    samples = [well for well in wells if well.is_mapped and well.label in (None, RoleLabel.SAMPLE)]
    records = [well.values for well in samples if not (well.treatment or well.is_blank)]
    is_unnamed = treatment_column and 2 * len(records) > len(samples)
    if is_unnamed and (columns := list_naming_columns(records)[:3]):
        options = " or ".join(f'--treatment-column "{column}"' for column in columns)
        yield LayoutNote(
            f'{location}: "{treatment_column}" does not name the samples, so only wells at '
            f"the same position are replicates. To name them, give {options}.",
            is_warning=True,
        )


def _has_replicate_variation(wells: Sequence[DesignWell], column: str) -> bool:
    """Return whether any wells with the same treatment and dose differ in `column`."""
    value_by_group: dict[object, str] = {}
    for well in wells:
        text = well.values.get(column, "")
        text = "" if is_inert_treatment(text) else text.casefold()
        group = well.treatment, well.dose, well.agents, well.assay
        if well.treatment and value_by_group.setdefault(group, text) != text:
            return True
    return False


def build_unmatched_well_notes(con: Connection, has_maps: bool) -> Iterator[LayoutNote]:
    """Yield warnings about mapped wells without cells and, if `has_maps`, unmapped wells."""
    descriptions = {"n_cells is null and role != 'empty'": "in the plate map but without cells"}
    if has_maps:
        descriptions["not is_mapped and n_cells is not null"] = (
            "with cells but not in the plate map"
        )
    for condition, description in descriptions.items():
        if plates := con.execute(_UNMATCHED_WELLS_SQL.format(condition=condition)).fetchall():
            well_count_text = format_count(sum(len(wells) for _, wells in plates), "well")
            examples = "; ".join(f"{plate} {format_list(wells, 4)}" for plate, wells in plates[:3])
            overflow_text = (
                f"; and {format_count(len(plates) - 3, 'more plate')}" if len(plates) > 3 else ""
            )
            yield LayoutNote(
                f"{well_count_text} {description}, kept in `layout`: {examples}{overflow_text}",
                is_warning=True,
            )
