"""Names each fragment's plate, and each grid's column, from the labels around it."""

import re
from collections.abc import Sequence

from hetdb.errors import InputError, format_list
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.fragments import ContextLabels, MapFragment
from hetdb.layout.plate_maps.plate_names import (
    PlateNameIndex,
    extract_plate_phrase,
    is_plate_like_label,
)

_GENERIC_LABEL = re.compile(
    r"|rows?(?:col(?:umn)?s?)?|\d*wells?(?:plate)?|(?:plate)?(?:map|layout)?|sheet\d*"
)


def assign_fragment_names(
    fragments: Sequence[MapFragment], plate_index: PlateNameIndex, use_file_names: bool
) -> None:
    """Set the plate of each of `fragments`, and each grid's column name, from their labels.

    Stacked grids and sheets may be the plates of a screen, or the layers of one map. File names can
    name plates only if `use_file_names`.
    """
    unassigned = [fragment for fragment in fragments if fragment.plate is None]
    for level in ContextLabels._fields:
        if level != "file" or use_file_names:
            _assign_plates_from_labels(
                [fragment for fragment in unassigned if fragment.plate is None], level, plate_index
            )
    for fragment in unassigned:
        if fragment.is_grid:
            name = _infer_layer_name(
                fragment, [other for other in unassigned if other.plate == fragment.plate]
            )
            if plate_index.has_multiple_plate_names(name):
                raise InputError(
                    f'{fragment.location}: "{name}" names several plates. Give the grid a '
                    'different name, and list its plates in a table of "barcode" and '
                    '"plate_map_name".'
                )
            fragment.columns = [name]
            fragment.wells = {well: {name: record[""]} for well, record in fragment.wells.items()}


def _assign_plates_from_labels(
    fragments: Sequence[MapFragment], level: str, plate_index: PlateNameIndex
) -> None:
    """Use the labels at `level` as plate names, if any matches a loaded plate or looks like one."""
    labels = {getattr(fragment.labels, level) for fragment in fragments}
    plate_by_label = {label: plate_index.extract_plate_name(label) for label in labels if label}
    phrases = {label: extract_plate_phrase(label) for label in plate_by_label}
    if len(set(phrases.values()) - {None}) > 1:  # Several plates, even if none of them is loaded.
        plate_by_label = {
            label: plate_by_label[label] or phrases[label] for label in plate_by_label
        }
    plate_like_labels = {label for label in plate_by_label if is_plate_like_label(label)}
    if len(labels) == 1 and level != "corner" and not any(plate_by_label.values()):
        # A single title or sheet may have any name; trust only one like "Plate 7" above the grid.
        is_above = level in ("title", "preamble")
        plate_like_labels = {
            label for label in plate_like_labels if level == "file" or (is_above and " " in label)
        }
    if not (plate_like_labels or any(plate_by_label.values())):
        return
    for fragment in fragments:
        label = getattr(fragment.labels, level)
        is_layer = headers.is_annotation_header(label) or _GENERIC_LABEL.fullmatch(
            headers.normalize_header(label)
        )
        is_sibling = not is_layer and (level != "file" or any(map(str.isdigit, label)))
        if plate_by_label.get(label) or label in plate_like_labels or is_sibling:
            fragment.plate = plate_by_label.get(label) or label
            remaining_label = label.replace(fragment.plate, "").strip(" _-:,")
            fragment.labels = fragment.labels._replace(**{level: remaining_label})


def _infer_layer_name(fragment: MapFragment, sibling_fragments: Sequence[MapFragment]) -> str:
    """Return a grid's column name: its nearest label that is a known header or is distinctive."""
    labels = {
        level: label.rstrip(": ")
        for level, label in fragment.labels._asdict().items()
        if not _GENERIC_LABEL.fullmatch(headers.normalize_header(label))
    }
    for level, label in labels.items():
        is_distinguishing = len({getattr(other.labels, level) for other in sibling_fragments}) > 1
        if level == "corner" or is_distinguishing or headers.is_annotation_header(label):
            return label
    return "treatment"


def assign_numbered_plates(
    fragments: Sequence[MapFragment], plate_index: PlateNameIndex
) -> list[str]:
    """Rename a format's plate 2 to a loaded plate such as "P2"; return a remark on any renamed."""
    numbered = [
        fragment
        for fragment in fragments
        if fragment.is_numbered and (fragment.plate or "").isdecimal()
    ]
    names = {
        fragment.plate: name
        for fragment in numbered
        if (name := plate_index.find_numbered_plate(fragment.plate or ""))
    }
    for fragment in numbered:
        fragment.plate = names.get(fragment.plate, fragment.plate)
    pairs = [f"{number} is {name}" for number, name in names.items()]
    return [f"plate {format_list(pairs, 3)}"] if pairs else []
