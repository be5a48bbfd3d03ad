"""Decides, before anything is written, what each scanned source adds and replaces."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from hetdb.loading.removals import Removals
from hetdb.loading.source_records import (
    StoredSource,
    compute_source_id,
    has_same_repeats,
    is_path_missing,
    read_stored_sources,
)
from hetdb.readers import column_names
from hetdb.readers.key_resolver import LoadProblem, PlatePart, build_repeat_limit_error
from hetdb.readers.source import Source
from hetdb.readers.wells import extract_well
from hetdb.store.statements import Connection, fetch_records

_MAX_POSSIBLE_REPEATS = 200


@dataclass
class SourceChange:
    """What loading `source` does: the new source ID of each plate, and the stored rows affected."""

    source: Source
    new_source_ids: dict[str, int] = field(default_factory=dict)
    outdated_sources: list[StoredSource] = field(default_factory=list)
    moved_sources: list[StoredSource] = field(default_factory=list)
    is_duplicate: bool = False
    is_complete: bool = True  # False if any of its plates is excluded.


class LoadPlan:
    """Names the plates of `sources`, and computes their changes, omitting `excluded_barcodes`."""

    def __init__(
        self, con: Connection, sources: Sequence[Source], options_json: str, removals: Removals
    ) -> None:
        self.sources, self._options_json, self.removals = sources, options_json, removals
        self._stored_by_id = {source.source_id: source for source in read_stored_sources(con)}
        self._stored_by_path: dict[str, list[StoredSource]] = defaultdict(list)
        for stored in self._stored_by_id.values():
            self._stored_by_path[stored.path].append(stored)
        plates = fetch_records(con, "select plate, barcode, repeats from plates")
        self.barcodes: dict[str, str] = {row["plate"]: row["barcode"] for row in plates}
        self.repeats: dict[str, dict[str, str]] = {
            plate_row["plate"]: json.loads(plate_row["repeats"]) for plate_row in plates
        }
        self.variants: dict[str, str] = {}
        self.linked_paths: set[str] = set()  # Files that are linked instead of copied.
        self.excluded_barcodes: set[str] = set()
        self.plate_by_part: dict[PlatePart, str] = {}
        self.reload_paths: set[str] = set()  # Files that are read again even if unchanged.
        self._sources_by_path: dict[str, list[Source]] = defaultdict(list)
        self._sources_by_barcode: dict[str, list[Source]] = defaultdict(list)
        for source in sources:
            self._sources_by_path[source.location].append(source)
            for barcode in source.barcodes:
                self._sources_by_barcode[barcode].append(source)
        self._superseded_ids = {
            stored.source_id
            for stored in self._stored_by_id.values()
            if self._is_superseded(stored)
        }
        # A stored plate keeps its name unless all of its sources are superseded.
        retained_plates: dict[str, set[str]] = defaultdict(set)
        for stored in self._stored_by_id.values():
            if stored.source_id not in self._superseded_ids:
                retained_plates[self.barcodes[stored.plate]].add(stored.plate)
        for barcode in self._sources_by_barcode:
            self._assign_plate_names(barcode, sorted(retained_plates[barcode]))

    def find_affected_barcodes(self, source: Source, problem: LoadProblem) -> set[str]:
        """Return the barcodes of the plates that cannot be loaded because of `problem`."""
        if problem.barcode in source.barcodes:
            return {problem.barcode or ""}
        return self.infer_barcodes(source)

    def infer_barcodes(self, source: Source) -> set[str]:
        """Return the barcodes of `source` or, if it cannot be read, the most likely ones."""
        barcodes = source.barcodes or {
            self.barcodes[previous.plate] for previous in self._stored_by_path[source.location]
        }
        path = Path(source.location)
        if barcodes or not (extract_well(path.name) or extract_well(path.parent.name)):
            return barcodes
        # With one file per well, assume the plate of the file with the most similar path.
        search_directory = str(path.parent if extract_well(path.name) else path.parent.parent)
        candidates = [
            (candidate.location, candidate.barcodes)
            for candidate in self.sources
            if candidate.parts
        ]
        candidates += [
            (stored.path, {self.barcodes[stored.plate]}) for stored in self._stored_by_id.values()
        ]
        candidates = [
            candidate
            for candidate in candidates
            if candidate[0].startswith(search_directory + os.sep)
        ]
        return max(
            candidates,
            key=lambda candidate: _compute_path_similarity(source.location, candidate[0]),
            default=("", barcodes),
        )[1]

    def group_sources(self) -> Iterator[list[Source]]:
        """Yield the sources that share plates or files, and must be loaded together."""
        seen: set[int] = set()
        for seed_source in self.sources:
            group = [] if id(seed_source) in seen else [seed_source]
            seen.add(id(seed_source))
            barcodes: set[str] = set()
            for source in group:
                related_sources = [
                    related
                    for barcode in source.barcodes - barcodes
                    for related in self._sources_by_barcode[barcode]
                ]
                barcodes |= source.barcodes
                for other in related_sources + self._sources_by_path[source.location]:
                    group += [] if id(other) in seen else [other]
                    seen.add(id(other))
            if group:
                yield sorted(
                    group, key=lambda source: (min(source.barcodes, default=""), source.name)
                )

    def compute_changes(self, sources: Sequence[Source]) -> list[SourceChange]:
        """Return the change for each of `sources`. Plates in `excluded_barcodes` are unaffected."""
        source_by_id: dict[int, Source] = {}
        sources_with_ids = [(source, self._compute_source_ids(source)) for source in sources]
        for source, source_ids in sources_with_ids:
            for source_id in source_ids.values():
                stored = self._stored_by_id.get(source_id)
                if source_id not in source_by_id or (stored and stored.path == source.location):
                    source_by_id[source_id] = source
        return [self._compute_change(source, ids, source_by_id) for source, ids in sources_with_ids]

    def _compute_change(
        self, source: Source, source_ids: dict[str, int], source_by_id: dict[int, Source]
    ) -> SourceChange:
        change = SourceChange(
            source, is_complete=not (source.problems or source.barcodes & self.excluded_barcodes)
        )
        for plate, source_id in source_ids.items():
            stored = self._stored_by_id.get(source_id)
            exists_at_other_path = (
                stored
                and stored.path not in self._sources_by_path
                and not is_path_missing(stored.path)
            )
            if source_by_id[source_id] is not source or exists_at_other_path:
                change.is_duplicate = True
            elif stored is None or self._is_reload_required(stored, source):
                change.new_source_ids[plate] = source_id
                change.outdated_sources += [stored] if stored else []
            elif stored.path != source.location:
                change.moved_sources.append(stored)
        if source is self._sources_by_path[source.location][0]:
            change.outdated_sources += [
                previous
                for previous in self._find_superseded_sources(source)
                if previous.source_id not in source_by_id
            ]
        return change

    def _is_reload_required(self, stored: StoredSource, source: Source) -> bool:
        """Return whether `source` must be read again, although its content equals `stored`."""
        is_linked = stored.is_linked or source.location in self.linked_paths
        return (
            stored.read_options != self._options_json
            or source.location in self.reload_paths
            or is_linked
        )

    def _compute_source_ids(self, source: Source) -> dict[str, int]:
        plates = sorted(
            {
                self.plate_by_part[part]
                for part in source.parts
                if part.barcode not in self.excluded_barcodes
                and not self.removals.is_removed(source, part)
            }
        )
        return {
            plate: compute_source_id(source.content_hash, source.position, plate)
            for plate in plates
        }

    def _is_superseded(self, stored: StoredSource) -> bool:
        """Return whether the file of `stored` is read again, and has its plate or its content.

        An instrument may write each day's plates to the same export.csv, so other plates stay.
        """
        return any(
            source.content_hash == stored.content_hash
            or any(
                part.barcode == self.barcodes[stored.plate]
                and has_same_repeats(part, self.repeats[stored.plate])
                for part in source.parts
            )
            for source in self._sources_by_path.get(stored.path, ())
        )

    def _find_superseded_sources(self, source: Source) -> list[StoredSource]:
        """Return the stored sources from the file of `source` that this load replaces."""
        current_sources = self._sources_by_path[source.location]
        barcodes = {barcode for other in current_sources for barcode in other.barcodes}
        is_complete = not (
            barcodes & self.excluded_barcodes or any(other.problems for other in current_sources)
        )
        previous_sources = self._stored_by_path[source.location]
        note = "its file held other plates before; those stay loaded"
        if note not in source.notes and any(
            stored.source_id not in self._superseded_ids for stored in previous_sources
        ):
            source.notes.append(note)
        return [
            stored
            for stored in previous_sources
            if stored.source_id in self._superseded_ids
            and self.barcodes[stored.plate] not in self.excluded_barcodes
            and (is_complete or self.barcodes[stored.plate] in barcodes)
        ]

    def _assign_plate_names(self, barcode: str, stored_plates: list[str]) -> None:
        """Name the parts of `barcode`: the barcode, plus each dimension (as t2) that varies."""
        wells_by_part: dict[PlatePart, set[str]] = defaultdict(set)
        for source in self._sources_by_barcode[barcode]:
            for part in (part for part in source.parts if part.barcode == barcode):
                wells_by_part[part] |= source.parts[part]
        active_dimensions = {
            dimension for plate in stored_plates for dimension in self.repeats[plate]
        }
        active_dimensions |= column_names.REPEATS.keys() | _find_dimensions_varying_within_wells(
            wells_by_part
        )
        repeats_by_part = {
            part: {key: value for key, value in part.repeats if value and key in active_dimensions}
            for part in wells_by_part
        }
        all_repeats = [*repeats_by_part.values(), *(self.repeats[plate] for plate in stored_plates)]
        varying_dimensions = [
            dimension
            for dimension in (*column_names.REPEATS, *column_names.POSSIBLE_REPEATS)
            if len({repeats[dimension] for repeats in all_repeats if dimension in repeats}) > 1
        ]
        plate_by_repeats = {
            tuple(map(self.repeats[plate].get, varying_dimensions)): plate
            for plate in stored_plates
        }
        for part, repeats in repeats_by_part.items():
            name = " ".join(
                [barcode, *(key + repeats[key] for key in varying_dimensions if key in repeats)]
            )
            name = self.plate_by_part[part] = plate_by_repeats.get(
                tuple(map(repeats.get, varying_dimensions)), name
            )
            variant_labels = (
                key + repeats[key]
                for key in varying_dimensions
                if key in repeats and key not in column_names.REPLICATES
            )
            self.variants[name] = " ".join(variant_labels)
            self.barcodes.setdefault(name, barcode)
            self.repeats[name] = repeats | (self.repeats[name] if name in stored_plates else {})
        self._report_plate_split(
            barcode, varying_dimensions, len({self.plate_by_part[part] for part in repeats_by_part})
        )

    def _report_plate_split(
        self, barcode: str, varying_dimensions: list[str], plate_count: int
    ) -> None:
        for source in self._sources_by_barcode[barcode] if varying_dimensions else []:
            column = source.repeat_columns.get(
                varying_dimensions[-1], varying_dimensions[-1].strip()
            )
            if (
                plate_count > _MAX_POSSIBLE_REPEATS
                and varying_dimensions[-1] in column_names.POSSIBLE_REPEATS
            ):
                source.problems.append(
                    LoadProblem(barcode, str(build_repeat_limit_error(source.name, column)))
                )
            source.notes.append(
                f'each value of "{column}" is a plate of its own; --pool "{column}" would pool them'
            )


def _find_dimensions_varying_within_wells(wells_by_part: dict[PlatePart, set[str]]) -> set[str]:
    """Return the dimensions in `POSSIBLE_REPEATS` that have two values in some well."""
    first_values: dict[tuple[str, str], str] = {}
    return {
        dimension
        for part, part_wells in wells_by_part.items()
        for dimension, value in part.repeats
        if dimension in column_names.POSSIBLE_REPEATS
        for well in part_wells
        if value and first_values.setdefault((dimension, well), value) != value
    }


def _compute_path_similarity(path: str, other_path: str) -> tuple[int, int]:
    """Return the total length of the paths' common prefix and suffix, and that of the prefix."""
    prefix_length = _measure_common_prefix(path, other_path)
    suffix_length = _measure_common_prefix(
        path[prefix_length:][::-1], other_path[prefix_length:][::-1]
    )
    return prefix_length + suffix_length, prefix_length


def _measure_common_prefix(text: str, other_text: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, text, other_text, strict=False)))
