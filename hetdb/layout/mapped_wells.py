"""Finds the plates that lack wells which their plate map describes."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from hetdb.errors import InputError
from hetdb.layout.control_labels import RoleLabel
from hetdb.layout.map_storage import read_map_coverage
from hetdb.layout.well_annotations import DesignWell, annotate_wells
from hetdb.settings import Settings
from hetdb.store.input_files import find_edited_maps
from hetdb.store.statements import Connection

_LOADED_WELLS_SQL = "select plate, list(well) from wells where list_contains(?, plate) group by all"


def find_incomplete_plates(
    con: Connection, plates: Collection[str], settings: Settings, new_maps: Sequence[Path] = ()
) -> set[str]:
    """Return those of `plates` with no cells in a mapped well that is not marked as empty.

    `new_maps` are files that are about to be stored. An invalid map is reported when it is applied.
    """
    loaded_wells = dict(con.execute(_LOADED_WELLS_SQL, [list(plates)]).fetchall())
    incomplete_plates: set[str] = set()
    new_maps = [*map(Path, find_edited_maps(con)), *new_maps]
    with suppress(InputError):
        for coverage in read_map_coverage(con, settings, new_maps, must_match_cells=False):
            wells_by_design = [
                [DesignWell(index, name, values, True) for name, values in design.wells.items()]
                for index, design in enumerate(coverage.designs)
            ]
            all_wells = [well for wells in wells_by_design for well in wells]
            annotate_wells(all_wells, settings.layout, coverage.name)
            for design, wells in zip(coverage.designs, wells_by_design, strict=True):
                expected = {
                    well.name
                    for well in wells
                    if well.label is not RoleLabel.EMPTY and not well.is_blank
                }
                incomplete_plates.update(
                    plate
                    for plate in loaded_wells.keys() & design.plates
                    if expected.difference(loaded_wells[plate])
                )
    return incomplete_plates
