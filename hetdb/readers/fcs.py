"""Reads flow cytometry files. Each data set in a file is the events of one well or tube."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from hetdb.readers import fcs_keys
from hetdb.readers.column_names import normalize_column_name
from hetdb.readers.export import Block, Export, compute_block_rows, deduplicate_column_names
from hetdb.readers.fcs_channels import decode_events, parse_channels
from hetdb.readers.fcs_compensation import Compensation, map_markers
from hetdb.readers.fcs_segments import (
    MAGIC_PATTERN,
    DataSet,
    build_damage_error,
    locate_events,
    read_data_sets,
)

_STORAGE_KEYWORD_PATTERN = re.compile(r"\$(P\d|BEGIN|END|TIMESTEP|COMP)|.*SPILL")


class FcsDataSet(Export):
    """One data set. Its columns are its channels (`$PnN`), their `Comp-` values and its markers.

    `number` counts the data sets of a file from 1, and is None if the file has only one.
    """

    format_name = "FCS"
    suffixes = (".fcs", ".lmd")
    magic_pattern = MAGIC_PATTERN
    has_only_cells = True
    is_single_sample = True

    def __init__(self, data_set: DataSet, number: int | None = None) -> None:
        self._data_set, self._number, keywords = data_set, number, data_set.keywords
        notes: list[str] = []
        channels = parse_channels(data_set, notes)
        names = deduplicate_column_names(channel.name for channel in channels)
        self._channels = dict(zip(names, channels, strict=True))
        self._compensation = Compensation(keywords, names, notes)
        self._markers = map_markers(self._channels, self._compensation, notes)
        columns = [*names, *self._compensation.columns.values(), *self._markers]
        super().__init__(data_set.path, columns, f"data set {number}" if number else "")
        self.notes += notes
        self.metadata = {normalize_column_name(name): value for name, value in keywords.items()}
        if "date" in self.metadata:
            self.metadata["date"] += " " + self.metadata.get("btim", "")[:8]
        elif "begindatetime" in self.metadata:
            self.metadata["date"] = self.metadata["begindatetime"]
        # Plates that get the same name from their directory stay apart if these keywords differ.
        for name in (*reversed(fcs_keys.list_plate_keywords(keywords)), "PLTNO"):
            if name in keywords:
                self.metadata.setdefault("plateid", keywords[name])

    @classmethod
    def open_tables(cls, path: Path) -> Sequence[Export]:
        data_sets = read_data_sets(path)
        if len(data_sets) == 1:
            return [cls(data_sets[0])]
        if not _has_same_events_twice(data_sets):
            return [cls(data_set, number) for number, data_set in enumerate(data_sets, start=1)]
        export = cls(_merge_keywords(*data_sets))
        export.notes.append("the file has its events twice; the second, unrounded copy is loaded")
        return [export]

    def find_columns(self, normalized_names: Iterable[str]) -> list[str]:
        # A marker such as "Barcode" is a measurement, never a key.
        columns = super().find_columns(normalized_names)
        return [name for name in columns if name not in self._markers]

    def find_well(self) -> tuple[str, str]:
        keywords, has_siblings = self._data_set.keywords, self._number is not None
        if well := fcs_keys.find_well(keywords, self.path, has_siblings, self.notes):
            return well
        if has_siblings:
            return self.table_name, "data set's number, as no keyword has a well"
        # CellQuest numbers the samples in the extension, as in Data.001.
        has_suffix = self.path.suffix.lower() in self.suffixes
        return (
            self.path.stem if has_suffix else self.path.name,
            "file name, which has no well in it",
        )

    def find_plate(self, was_discovered: bool) -> tuple[str, str]:
        keywords, has_siblings = self._data_set.keywords, self._number is not None
        return fcs_keys.find_plate(keywords, self.path, has_siblings, was_discovered, self.notes)

    def estimate_size(self) -> int:
        file_bytes = self._data_set.stop - self._data_set.start
        return file_bytes * len(self.columns) // len(self._channels)

    def compute_content_hash(self) -> str:
        if self._number is None:
            return super().compute_content_hash()
        with self.path.open("rb") as file:
            file.seek(self._data_set.start)
            content = file.read(self._data_set.stop - self._data_set.start)
        return hashlib.sha256(content).hexdigest()

    def read_sample(self, column: str) -> list[str]:
        return []

    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        channels = list(self._channels.values())
        event_bytes = sum(len(channel.byte_order) for channel in channels)
        position, event_count = locate_events(self._data_set, event_bytes, self.notes)
        block_rows = compute_block_rows(self.columns)
        with self.path.open("rb") as file:
            file.seek(position)
            for first_row in range(0, event_count, block_rows):
                size = min(block_rows, event_count - first_row) * event_bytes
                if len(content := file.read(size)) < size:
                    raise build_damage_error(self.path, "it ends before its last event")
                values = dict(zip(self._channels, decode_events(content, channels), strict=True))
                if self._compensation.columns:
                    values |= self._compensation.compensate_events(values)
                yield Block(
                    pa.table({name: values[self._markers.get(name, name)] for name in columns}),
                    self.make_row_locator(first_row),
                )


def _has_same_events_twice(data_sets: list[DataSet]) -> bool:
    """Return whether `data_sets` are Beckman Coulter's LMD: FCS 2.0, then the same in FCS 3."""
    first, second, *others = data_sets
    first_well, second_well = (fcs_keys.find_well_keyword(item.keywords) for item in data_sets[:2])
    has_same_count = first.get_integer("$TOT") == second.get_integer("$TOT")
    is_lmd = first.path.suffix.lower() == ".lmd"
    has_newer_copy = first.version < "3" <= second.version
    return (
        not others
        and second_well in (None, first_well)
        and is_lmd + has_newer_copy + has_same_count >= 2
    )


def _merge_keywords(first: DataSet, second: DataSet) -> DataSet:
    """Return `second` with the sample's keywords, and markers, that only `first` has."""
    inherited = {
        name: value
        for name, value in first.keywords.items()
        if not _STORAGE_KEYWORD_PATTERN.match(name)
    }
    markers = {
        _get_detector_signal(first, number): first.keywords.get(f"$P{number}S")
        for number in range(1, min(first.get_integer("$PAR"), len(first.keywords)) + 1)
    }
    for number in range(1, min(second.get_integer("$PAR"), len(second.keywords)) + 1):
        if marker := markers.get(_get_detector_signal(second, number)):
            inherited[f"$P{number}S"] = marker
    return replace(second, keywords=inherited | second.keywords)


def _get_detector_signal(data_set: DataSet, number: int) -> str:
    """Return the name of channel `number`, so that "FL1 INT LOG" equals "FL1-A" and "FL1"."""
    name = data_set.keywords.get(f"$P{number}N", "").upper()
    return re.sub(r" (LOG|LIN|INT)\b|-A$", "", name).replace(" PEAK", "-H")
