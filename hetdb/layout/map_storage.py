"""Stores plate maps in the database, and finds the map that covers each plate.

Files that are passed together form a batch, which is assembled into one map.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hetdb.errors import InputError, format_count, format_list
from hetdb.layout.plate_maps.assembly import (
    MapFile,
    PlateMap,
    assemble_plate_map,
    has_well_records,
    read_map_file,
    read_map_files,
)
from hetdb.layout.plate_maps.fragments import LoadedCellInfo
from hetdb.layout.plate_maps.joins import WellRecords
from hetdb.layout.plate_maps.plate_names import PlateNameIndex
from hetdb.layout.plate_maps.tables import MapRecord
from hetdb.progress import log
from hetdb.readers.sheets import Sheet
from hetdb.readers.wells import parse_well
from hetdb.settings import Settings
from hetdb.store.input_files import (
    find_directories_by_map,
    find_edited_maps,
    read_input_hashes,
    record_input_files,
)
from hetdb.store.statements import Connection, fetch_column, fetch_records, insert_records

type MapBatch = list[MapFile]


@dataclass
class PlateDesign:
    """The records of each well, and the loaded plates that share them; `plates` may be empty."""

    wells: WellRecords
    details: MapRecord = field(default_factory=dict)  # Values that apply to every well.
    plates: list[str] = field(default_factory=list)


@dataclass
class MapCoverage:
    """The designs from one batch of files."""

    name: str
    designs: list[PlateDesign]
    notes: list[str] = field(default_factory=list)  # Warnings.
    remarks: list[str] = field(default_factory=list)  # What was inferred.


def store_plate_maps(con: Connection, paths: Sequence[Path], settings: Settings) -> None:
    """Store the plate maps at `paths`, in the caller's transaction.

    They replace earlier maps for the plates that they cover; other plates keep theirs. Call
    `reload_edited_maps` afterwards, which records their hashes.
    """
    input_files = read_map_files([Path(path) for path in paths])
    if not input_files:
        return
    cell_info, stored_batches = _read_cell_info(con, settings), _read_map_batches(con)
    batches = _merge_map_batch(stored_batches, input_files, cell_info)
    # A map keyed by sample names cannot be checked until the cells are loaded.
    if cell_info.plate_index.plates or not cell_info.well_columns:
        newest_map = next(_assemble_batches(batches, cell_info))
        designs = _group_plates_by_design(newest_map, cell_info.plate_index, set())
        _check_map_matches_cells(con, newest_map, designs, cell_info)
        if batches[-1] not in stored_batches[-1:]:
            log.info(_format_map_summary(newest_map, replaces_maps=bool(stored_batches)))
    directories = {str(path.resolve()): "" for path in map(Path, paths) if path.is_dir()}
    recorded = read_input_hashes(con, "plate map directory")
    record_input_files(con, "plate map directory", recorded | directories)
    _write_map_batches(con, batches)


def reload_edited_maps(con: Connection, settings: Settings) -> None:
    """Store the present content of each edited map file, in the caller's transaction.

    The maps keep their precedence. A plate that an edited file omits keeps its earlier map. A
    file that was added to a directory of maps joins the newest batch from that directory.
    """
    if not (hashes := find_edited_maps(con)):
        return
    batches, files = _read_map_batches(con), {}
    for path in map(Path, hashes):
        try:
            files[path] = MapFile(path, read_map_file(path).sheets)
        except InputError as error:
            raise InputError(f"the plate map {path} was edited, and now {error}") from None
    stored_paths = set().union(*map(_get_batch_paths, batches))
    directories = find_directories_by_map(con)
    updated_batches: list[MapBatch] = []
    for batch in reversed(batches):
        # Only the newest copy of a file is updated: older ones cover plates that it omits.
        updated = [files.pop(file.path, file) for file in batch]
        updated += [
            files.pop(path)
            for path in sorted(files.keys() - stored_paths)
            if any(file.path.is_relative_to(directories[path]) for file in batch)
        ]
        updated_batches.insert(0, updated)
        if updated != batch:
            names = format_list(file.path.name for file in updated if file not in batch)
            log.info(f"{names} was added or edited, and is read")
            if not _can_replace_batch(updated_batches, batch, _read_cell_info(con, settings)):
                updated_batches.insert(0, batch)
    if updated_batches != batches:
        _write_map_batches(con, updated_batches)
    recorded = read_input_hashes(con, "plate map")
    record_input_files(con, "plate map", recorded | hashes)


def _write_map_batches(con: Connection, batches: list[MapBatch]) -> None:
    paths = {str(file.path) for batch in batches for file in batch}
    recorded = read_input_hashes(con, "plate map")
    record_input_files(con, "plate map", {path: recorded[path] for path in paths & recorded.keys()})
    con.execute("delete from map_files; delete from stage_runs where stage = 'layout'")
    rows = (
        {
            "batch": batch_index,
            "position": position,
            "path": str(file.path),
            "content": json.dumps([[sheet.name, sheet.rows] for sheet in file.sheets]),
        }
        for batch_index, batch in enumerate(batches)
        for position, file in enumerate(batch)
    )
    insert_records(con, "map_files", rows)


def read_map_coverage(
    con: Connection,
    settings: Settings,
    new_maps: Sequence[Path] = (),
    *,
    must_match_cells: bool = True,
) -> list[MapCoverage]:
    """Return the maps' designs, with each plate under the newest map that covers it.

    `new_maps` are read as if they had been stored.
    """
    cell_info, batches = _read_cell_info(con, settings), _read_map_batches(con)
    if new_maps:
        batches = _merge_map_batch(batches, read_map_files(new_maps), cell_info)
    coverages: list[MapCoverage] = []
    covered_plates: set[str] = set()
    for plate_map in _assemble_batches(batches, cell_info):
        designs = _group_plates_by_design(plate_map, cell_info.plate_index, covered_plates)
        coverages.append(MapCoverage(plate_map.name, designs, plate_map.notes, plate_map.remarks))
        if len(coverages) == 1:
            newest_map = plate_map
        covered_plates.update(plate for design in designs for plate in design.plates)
        if len(covered_plates) == len(cell_info.plate_index.plates):
            break
    if coverages and must_match_cells:
        _check_map_matches_cells(
            con,
            newest_map,
            [design for coverage in coverages for design in coverage.designs],
            cell_info,
        )
    return coverages


def _read_cell_info(con: Connection, settings: Settings) -> LoadedCellInfo:
    plates = fetch_records(con, "select plate, barcode from plates order by plate")
    wells = fetch_column(con, "select distinct well from wells")
    return LoadedCellInfo(
        PlateNameIndex({row["plate"]: row["barcode"] or row["plate"] for row in plates}),
        frozenset(well for well in wells if parse_well(well) != well),
        settings.loading.plate_column,
        tuple(settings.loading.well_columns),
        settings.loading.plate_format,
    )


def _read_map_batches(con: Connection) -> list[MapBatch]:
    batches: dict[int, MapBatch] = defaultdict(list)
    for row in fetch_records(con, "select * from map_files order by batch, position"):
        sheets = [Sheet(name, rows) for name, rows in json.loads(row["content"])]
        batches[row["batch"]].append(MapFile(Path(row["path"]), sheets))
    return list(batches.values())


def _get_batch_paths(batch: MapBatch) -> set[Path]:
    return {file.path for file in batch}


def _merge_map_batch(
    batches: list[MapBatch], input_files: MapBatch, cell_info: LoadedCellInfo
) -> list[MapBatch]:
    """Return `batches` with `input_files` as the last batch, omitting those that it supersedes."""
    input_by_path = {file.path: file for file in input_files}
    stored_batches = batches
    batches = [[input_by_path.get(file.path, file) for file in batch] for batch in stored_batches]
    containing_batch = next(
        (
            batch
            for batch in reversed(batches)
            if _get_batch_paths(input_files) <= _get_batch_paths(batch)
        ),
        [],
    )
    if any(has_well_records(file, cell_info) for file in input_files):
        retained_files = [
            file for file in containing_batch if not has_well_records(file, cell_info)
        ]
    else:  # A table of barcodes or compounds supplements the stored maps.
        retained_files = containing_batch or (batches[-1] if batches else [])
    newest_batch = [file for file in retained_files if file.path not in input_by_path] + input_files
    merged_batches = [newest_batch]
    for stored_batch, updated_batch in zip(
        reversed(stored_batches), reversed(batches), strict=True
    ):
        # If an updated file omits some plates, its stored version remains their map.
        batch = (
            updated_batch
            if stored_batch == updated_batch
            or _can_replace_batch([updated_batch, *merged_batches], stored_batch, cell_info)
            else stored_batch
        )
        is_resubmitted = _get_batch_paths(batch) <= _get_batch_paths(newest_batch)
        if not (
            is_resubmitted
            and (batch == newest_batch or _can_replace_batch(merged_batches, batch, cell_info))
        ):
            merged_batches.insert(0, batch)
    return merged_batches


def _can_replace_batch(
    batches: list[MapBatch], replaced_batch: MapBatch, cell_info: LoadedCellInfo
) -> bool:
    """Return whether `batches` are valid and cover every plate that `replaced_batch` covers."""

    def find_covered_plates(batch: MapBatch) -> set[str]:
        designs = _group_plates_by_design(
            assemble_plate_map(batch, cell_info, has_other_maps=True), cell_info.plate_index, set()
        )
        return {plate for design in designs for plate in design.plates}

    required_plates: set[str] = set()
    with suppress(InputError):  # An invalid stored map must not block its replacement.
        required_plates = find_covered_plates(replaced_batch)
    try:
        return required_plates <= set().union(*map(find_covered_plates, batches))
    except InputError:
        return False


def _assemble_batches(batches: list[MapBatch], cell_info: LoadedCellInfo) -> Iterator[PlateMap]:
    for batch in reversed(batches):
        yield assemble_plate_map(batch, cell_info, has_other_maps=len(batches) > 1)


def _group_plates_by_design(
    plate_map: PlateMap, plate_index: PlateNameIndex, covered_plates: set[str]
) -> list[PlateDesign]:
    """Group the plates that are not in `covered_plates` by their wells and details in `plate_map`.

    Designs that no loaded plate uses are included, with an empty list of plates.
    """
    map_keys, detail_keys = (
        _resolve_plate_names(plate_map.plates, plate_index),
        _resolve_plate_names(plate_map.plate_details, plate_index),
    )
    designs: dict[tuple[object, ...], PlateDesign] = {}
    for plate in plate_index.plates:
        wells = plate_map.plates[map_keys[plate]] if plate in map_keys else plate_map.default_wells
        plate_details = plate_map.plate_details[detail_keys[plate]] if plate in detail_keys else {}
        if wells and plate not in covered_plates:
            designs.setdefault(
                (id(wells), *plate_details.items()), PlateDesign(wells, plate_details)
            ).plates.append(plate)
    used_ids = {id(design.wells) for design in designs.values()}
    wells_by_id = {
        id(wells): wells for wells in (plate_map.default_wells, *plate_map.plates.values())
    }
    return [*designs.values()] + [
        PlateDesign(wells) for key, wells in wells_by_id.items() if wells and key not in used_ids
    ]


def _resolve_plate_names(
    names: dict[str, WellRecords] | dict[str, MapRecord], plate_index: PlateNameIndex
) -> dict[str, str]:
    """Return the key of `names` that refers to each loaded plate.

    The plate's exact name takes precedence over its barcode, and both over an approximate match.
    """
    candidates_by_plate: dict[str, list[str]] = defaultdict(list)
    for name in names:
        for plate in plate_index.match_plates(name):
            candidates_by_plate[plate].append(name)
    name_by_plate = {}
    for plate, candidates in candidates_by_plate.items():
        exact_matches = (
            [plate] if plate in candidates else list(filter(plate_index.has_exact_name, candidates))
        )
        if len(exact_matches or candidates) > 1:
            raise InputError(
                f"the plate map's {format_list(candidates)} could each be the plate {plate}. "
                "Spell its name in one way."
            )
        name_by_plate[plate] = (exact_matches or candidates)[0]
    return name_by_plate


def _check_map_matches_cells(
    con: Connection, newest_map: PlateMap, designs: list[PlateDesign], cell_info: LoadedCellInfo
) -> None:
    if not cell_info.plate_index.plates:
        return
    used_designs = [design for design in designs if design.plates]
    if not used_designs:
        raise InputError(
            f"{newest_map.name} is for the plates {format_list(newest_map.plates)}, but the cells "
            f"are of {format_list(cell_info.plate_index.plates)}. Correct the names in the map, or "
            "remove them if it is for every plate."
        )
    wells = fetch_column(con, "select distinct well from wells order by well")
    if all(design.wells.keys().isdisjoint(wells) for design in used_designs):
        raise InputError(
            f"{newest_map.name} describes the wells {format_list(used_designs[0].wells, 5)}, but "
            f"the cells are in {format_list(wells, 5)}. Check that it is the map of these plates."
        )


def _format_map_summary(plate_map: PlateMap, replaces_maps: bool) -> str:
    if not plate_map.plates:
        scope_text = "every plate" + (", in place of earlier maps" if replaces_maps else "")
        well_count_text = format_count(len(plate_map.default_wells), "well")
        return f"{plate_map.name}: {well_count_text}, for {scope_text}"
    well_count_text = format_count(sum(map(len, plate_map.plates.values())), "well")
    plate_count_text = format_count(len(plate_map.plates), "plate")
    plate_names = format_list(plate_map.plates, 3)
    return f"{plate_map.name}: {well_count_text} on {plate_count_text} ({plate_names})"
