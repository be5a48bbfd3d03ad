"""Resolves plate maps, annotation columns of the cells and control labels into `layout`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from hetdb.errors import format_list
from hetdb.layout.assay_keys import read_plate_timepoints
from hetdb.layout.assay_roles import AssayRoleResolver
from hetdb.layout.assay_storage import build_assay_notes, write_assays
from hetdb.layout.assays import AssayAssigner
from hetdb.layout.batches import write_batches
from hetdb.layout.cell_annotations import read_assay_annotations, read_cell_annotations
from hetdb.layout.combinations import assign_agents
from hetdb.layout.failed_transfers import write_failed_transfers
from hetdb.layout.map_storage import MapCoverage, PlateDesign, read_map_coverage
from hetdb.layout.notes import (
    LayoutNote,
    build_control_notes,
    build_treatment_notes,
    build_unmatched_well_notes,
    store_and_log_notes,
)
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.dates import parse_dates
from hetdb.layout.plate_maps.joins import WellRecords
from hetdb.layout.readout_controls import merge_readout_roles, name_control_wells
from hetdb.layout.roles import RoleResolver
from hetdb.layout.well_annotations import (
    AnnotationColumns,
    DesignWell,
    annotate_wells,
    check_layout_columns,
)
from hetdb.layout.writer import clear_layout, write_layout
from hetdb.settings import Settings
from hetdb.settings.assays import NO_ASSAYS
from hetdb.store.cell_views.views import read_exported_columns
from hetdb.store.statements import Connection

_CELL_TABLE_LOCATION = "the cell table"


@dataclass
class _AnnotatedScreen:
    """All designs and their wells, and each map's wells with the columns that annotate them."""

    designs: list[PlateDesign] = field(default_factory=list)
    wells: list[DesignWell] = field(default_factory=list)
    maps: list[tuple[MapCoverage, list[DesignWell], AnnotationColumns]] = field(
        default_factory=list
    )
    agent_notes: list[LayoutNote] = field(default_factory=list)


def resolve_layout(con: Connection, settings: Settings) -> None:
    """Rewrite `layout` and the tables derived with it, in the caller's transaction.

    Each distinct design is resolved once, however many plates share it.
    """
    loaded_wells = dict(
        con.execute("select plate, list(well) from wells group by plate").fetchall()
    )
    if not loaded_wells:
        clear_layout(con)
        store_and_log_notes(con, write_failed_transfers(con, [], []))
        return
    coverages = read_map_coverage(con, settings)
    map_columns = _list_map_columns(coverages)
    check_layout_columns(settings.layout, [*map_columns, *read_exported_columns(con)])
    timepoints = {} if settings.layout.assay_columns == NO_ASSAYS else read_plate_timepoints(con)
    screen = _build_annotated_wells(con, coverages, loaded_wells, timepoints, settings)
    designs, wells = screen.designs, screen.wells

    location = format_list((coverage.name for coverage in coverages), 3) or _CELL_TABLE_LOCATION
    role_resolver = RoleResolver(wells, [design.plates for design in designs], location)
    annotation_columns = {
        name
        for _, _, columns in screen.maps
        for name in (*columns.roles, columns.treatment, columns.dose, *columns.fallback_treatments)
        if name
    }
    assays = AssayAssigner(role_resolver, settings, timepoints).assign_assays(annotation_columns)
    resolver = AssayRoleResolver(role_resolver, settings)
    # Ambiguous labels are an error only for controls that a readout uses, so cells can still load.
    readout_settings = {name: settings.resolve_readout(name) for name in settings.readouts}
    roles_by_readout = {
        name: resolver.resolve_roles(name, strict=True) for name in settings.readouts
    }
    uses_default_controls = resolver.list_selectors(None) in map(
        resolver.list_selectors, settings.readouts
    )
    roles = resolver.resolve_roles(None, strict=uses_default_controls)
    layout_roles = merge_readout_roles(roles, roles_by_readout.values())
    name_control_wells(wells, layout_roles)
    write_layout(con, designs, wells, layout_roles, roles_by_readout, assays.replicate_columns)
    write_assays(con, wells, assays)

    notes = list(_build_map_notes(screen, [*assays.columns, *assays.replicate_columns]))
    notes += screen.agent_notes
    notes += write_failed_transfers(con, designs, wells)
    notes += build_assay_notes(con, assays, settings)
    if uses_default_controls or not readout_settings:
        notes += build_control_notes(designs, wells, roles, settings)
    for name, readout_roles in roles_by_readout.items():
        if readout_roles is not roles:
            notes += build_control_notes(
                designs, wells, readout_roles, readout_settings[name], f"{name}: "
            )
    notes += build_unmatched_well_notes(con, has_maps=bool(coverages))
    notes += _update_acquisition_dates(con, designs, map_columns)
    notes += write_batches(con, settings.layout.batch_column)
    store_and_log_notes(con, notes)


def _list_map_columns(coverages: Sequence[MapCoverage]) -> list[str]:
    column_sets = dict.fromkeys(
        tuple(record)
        for coverage in coverages
        for design in coverage.designs
        for record in (design.details, *design.wells.values())
    )
    return list(dict.fromkeys(column for columns in column_sets for column in columns))


def _build_annotated_wells(
    con: Connection,
    coverages: Sequence[MapCoverage],
    loaded_wells: dict[str, list[str]],
    timepoints: Mapping[str, str],
    settings: Settings,
) -> _AnnotatedScreen:
    """Return all designs and their annotated wells. The plates of a design share a timepoint.

    Plates that no map covers share one empty design.
    """
    map_columns = _list_map_columns(coverages)
    cell_annotations = read_cell_annotations(con, settings, map_columns)
    assay_annotations = read_assay_annotations(con, settings, map_columns)
    covered_plates = {
        plate for coverage in coverages for design in coverage.designs for plate in design.plates
    }
    unmapped = MapCoverage(
        _CELL_TABLE_LOCATION, [PlateDesign({}, plates=sorted(loaded_wells.keys() - covered_plates))]
    )
    # Cell annotations, and selectors such as "plate=P1", differ by plate, so each needs a design.
    has_plate_selector = re.search(r"(?i)\bplate *=", " ".join(settings.list_selectors()))
    split_by_plate = bool(cell_annotations or assay_annotations or has_plate_selector)
    screen = _AnnotatedScreen()
    designs, wells = screen.designs, screen.wells
    for coverage in (*coverages, unmapped):
        start = len(wells)
        for design in _split_designs(
            coverage.designs, lambda plate: plate if split_by_plate else timepoints.get(plate, "")
        ):
            plate_annotations = cell_annotations.get(design.plates[0], {}) if design.plates else {}
            well_names = set(design.wells).union(
                *(loaded_wells.get(plate, ()) for plate in design.plates)
            )
            wells += (
                _build_design_well(len(designs), design, name, plate_annotations)
                for name in sorted(well_names)
            )
            designs.append(design)
        selected_columns = annotate_wells(wells[start:], settings.layout, coverage.name)
        screen.agent_notes += assign_agents(
            wells[start:], selected_columns, settings.layout, coverage.name
        )
        screen.maps.append((coverage, wells[start:], selected_columns))
    # These are added last, so that they do not change which columns give roles and treatments.
    for well in wells if assay_annotations else ():
        for plate in designs[well.design_index].plates:
            well.values = well.values | assay_annotations.get(plate, {}).get(well.name, {})
    return screen


def _build_map_notes(
    screen: _AnnotatedScreen, replicate_columns: Sequence[str]
) -> Iterator[LayoutNote]:
    """Yield notes on how each map was interpreted."""
    for coverage, wells, selected_columns in screen.maps:
        if str(selected_columns):
            yield LayoutNote(f"{coverage.name}: {selected_columns}")
        yield from (LayoutNote(f"{coverage.name}: {text}") for text in coverage.remarks)
        yield from build_treatment_notes(wells, selected_columns, replicate_columns, coverage.name)
        yield from (LayoutNote(text, is_warning=True) for text in coverage.notes)


def _split_designs(
    designs: Sequence[PlateDesign], get_key: Callable[[str], str]
) -> Iterator[PlateDesign]:
    """Yield a copy of each design for each group of its plates that have the same key."""
    for design in designs:
        yield from [
            PlateDesign(design.wells, design.details, list(plates))
            for _, plates in groupby(sorted(design.plates, key=get_key), get_key)
        ] or [design]


def _build_design_well(
    design_index: int, design: PlateDesign, name: str, cell_annotations: WellRecords
) -> DesignWell:
    values = design.wells.get(name, {})
    if design.details or cell_annotations:
        values = values | cell_annotations.get(name, {})
        values |= {key: text for key, text in design.details.items() if not values.get(key)}
    return DesignWell(design_index, name, values, is_mapped=name in design.wells)


def _update_acquisition_dates(
    con: Connection, designs: Sequence[PlateDesign], columns: list[str]
) -> list[LayoutNote]:
    """Set `plates.acquired_at` from the maps' first date column; return a warning if it is invalid.

    A plate whose export already has the same date keeps the export's time of day.
    """
    for column in headers.match_headers(headers.DATE, columns)[:1]:
        texts_by_design = [
            {record.get(column, "") for record in (design.details, *design.wells.values())} - {""}
            for design in designs
        ]
        dates = parse_dates(all_texts := set().union(*texts_by_design))
        if dates is None:
            text = f'"{column}" is not used as the date: write "{min(all_texts)}" as YYYY-MM-DD'
            return [LayoutNote(text, is_warning=True)]
        for design, design_texts in zip(designs, texts_by_design, strict=True):
            if design_texts and design.plates:
                con.execute(
                    "update plates set acquired_at = $1 where list_contains($2, plate) "
                    "and acquired_at::date is distinct from $1::date",
                    [min(dates[text] for text in design_texts), design.plates],
                )
    return []
