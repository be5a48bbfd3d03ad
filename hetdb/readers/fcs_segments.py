"""Splits an FCS 2.0 to 3.2 file into data sets, parses their keywords and locates their events."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from hetdb.errors import InputError

MAGIC_PATTERN = rb"FCS\d\.\d"
_HEADER_BYTES = 58
_VERSIONS = ("1.0", "2.0", "3.0", "3.1", "3.2")
# Between segments, instruments write spaces, NUL bytes, or a checksum in decimal digits.
_PADDING_BYTES = b" \0\r\n0123456789"
_MAX_INSPECTED_BYTES = 1_000_000

type Keywords = dict[str, str]  # Names are in upper case, with their `$`. No value is blank.


@dataclass
class DataSet:
    """One acquisition. It occupies the bytes from `start` up to `stop` of the file at `path`.

    `header_offsets` are the first and last byte of its TEXT, DATA and ANALYSIS segments, relative
    to `start`; 0 if blank.
    """

    path: Path
    version: str
    start: int
    stop: int
    header_offsets: list[int]
    keywords: Keywords

    def get_integer(self, keyword: str) -> int:
        """Return the value of `keyword`, or 0 if it is missing or not a non-negative integer."""
        return _parse_offset(self.keywords.get(keyword, ""))


def build_damage_error(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is truncated or damaged: {cause}. Copy or export it again.")


def read_data_sets(path: Path) -> list[DataSet]:
    """Return the data sets of the file at `path`, following `$NEXTDATA`."""
    file_size, data_sets = path.stat().st_size, list[DataSet]()
    with path.open("rb") as file:
        while not data_sets or data_sets[-1].stop < file_size:
            data_set = _read_data_set(file, path, data_sets[-1].stop if data_sets else 0, file_size)
            if next_offset := data_set.get_integer("$NEXTDATA"):
                data_set.stop = _find_next_data_set(file, data_set, next_offset)
            data_sets.append(data_set)
    return data_sets


def _read_data_set(file: BinaryIO, path: Path, start: int, file_size: int) -> DataSet:
    header = _read_bytes(file, start, start + _HEADER_BYTES).decode("latin-1")
    if header[3:6] not in _VERSIONS:
        raise InputError(f"{path} is FCS {header[3:6]}. Export it as FCS 2.0 to 3.2.")
    offsets = [_parse_offset(header[index : index + 8]) for index in range(10, _HEADER_BYTES, 8)]
    if not 0 < offsets[0] < offsets[1] <= file_size - start:
        raise build_damage_error(path, "its keywords are not where its header says")
    keywords = parse_keywords(_read_bytes(file, start + offsets[0], start + offsets[1] + 1))
    data_set = DataSet(path, header[3:6], start, file_size, offsets, keywords)
    first, last = map(data_set.get_integer, ("$BEGINSTEXT", "$ENDSTEXT"))
    if 0 < first < last <= file_size - start:
        supplement = _read_bytes(file, start + first, start + last + 1)
        # Some instruments store a settings file here, which does not start with the delimiter.
        if supplement[:1] == _read_bytes(file, start + offsets[0], start + offsets[0] + 1):
            data_set.keywords = parse_keywords(supplement) | keywords
    return data_set


def parse_keywords(segment: bytes) -> Keywords:
    """Parse a TEXT segment, whose first byte is its delimiter.

    A doubled delimiter is literal within a value. Directly after a name, it is an empty value,
    which the standard forbids and instruments write.

    >>> parse_keywords(b"/$P1F/530//30/$SRC//$Tot/ 40/")
    {'$P1F': '530/30', '$TOT': '40'}
    """
    delimiter, escaped = segment[:1], re.escape(segment[:1])
    pair_regex = rb"([^%b]++)(?:%b|\Z)((?:[^%b]|%b%b)*+)" % ((escaped,) * 5)
    pairs = (
        (_decode_text(name).upper(), _decode_text(value.replace(delimiter * 2, delimiter)))
        for name, value in re.findall(pair_regex, segment)
    )
    return {name: value for name, value in pairs if value}


def _decode_text(content: bytes) -> str:
    try:
        return content.decode().strip(" \0\t\r\n")
    except UnicodeDecodeError:  # UTF-8 is required only since FCS 3.1.
        return content.decode("latin-1").strip(" \0\t\r\n")


def _find_next_data_set(file: BinaryIO, data_set: DataSet, next_offset: int) -> int:
    """Return the position that `$NEXTDATA` points to, which may be the end of the file."""
    # The standard counts from the start of the data set, and some programs from that of the file.
    for position in (next_offset, data_set.start + next_offset):
        if position == data_set.stop or (
            data_set.start < position < data_set.stop
            and re.match(MAGIC_PATTERN, _read_bytes(file, position, position + 6))
        ):
            return position
    raise build_damage_error(data_set.path, "$NEXTDATA announces a data set that is not there")


def locate_events(data_set: DataSet, event_bytes: int, notes: list[str]) -> tuple[int, int]:
    """Return the file position of the first event, and the number of events.

    The header and the keywords both give the DATA segment's offsets, and either may be wrong. The
    offsets must fit `$TOT` events of `event_bytes` each. A disagreement is appended to `notes`.
    """
    declared = {
        "header": (data_set.header_offsets[2], data_set.header_offsets[3]),
        "keywords": (data_set.get_integer("$BEGINDATA"), data_set.get_integer("$ENDDATA")),
    }
    segments = {origin: offsets for origin, offsets in declared.items() if offsets[0]}
    event_count = data_set.get_integer("$TOT")
    if not data_set.keywords.get("$TOT", "").isdecimal():  # It is optional in FCS 2.0.
        counts = {(last + 1 - first) // event_bytes for first, last in segments.values()}
        if len(counts) != 1 or (event_count := counts.pop()) < 0:
            raise build_damage_error(data_set.path, "it has no number of events ($TOT)")
    size = event_count * event_bytes
    if not size and all(last - first < event_bytes for first, last in segments.values()):
        return data_set.start, 0
    with data_set.path.open("rb") as file:
        starts = _find_data_starts(file, data_set, list(segments.values()), size)
    if not starts:
        raise build_damage_error(
            data_set.path, f"it declares {event_count:,} events, but its data has another length"
        )
    if len(starts) > 1:
        raise InputError(
            f"{data_set.path}: its header puts the events at byte {declared['header'][0]:,} and "
            f"$BEGINDATA at byte {declared['keywords'][0]:,}, and either may be right. "
            "Export it again."
        )
    if len({first for first, _ in segments.values()}) > 1:
        origin = next(origin for origin in segments if segments[origin][0] == starts[0])
        notes.append(f"the FCS data offsets disagree; those in the {origin} fit, and are used")
    return data_set.start + starts[0], event_count


def _find_data_starts(
    file: BinaryIO, data_set: DataSet, segments: list[tuple[int, int]], size: int
) -> list[int]:
    """Return those starts of `segments` at which `size` bytes of events can be."""

    def is_padding(first: int, stop: int) -> bool:
        stop = min(stop, first + _MAX_INSPECTED_BYTES, length)
        content = _read_bytes(file, data_set.start + first, data_set.start + stop)
        return not content.strip(_PADDING_BYTES)

    length, (text_first, text_last) = data_set.stop - data_set.start, data_set.header_offsets[:2]
    segments = [
        (first, last)
        for first, last in segments
        if first + size <= length and (first >= text_last or first + size <= text_first)
    ]
    # Many instruments write a last offset that is wrong by one byte.
    starts = {first for first, last in segments if abs(last + 1 - first - size) <= 1}
    if len(starts) > 1:  # The true segment leaves only padding in the rest of the other.
        low, high = sorted(starts)
        is_possible = {low: is_padding(low + size, high + size), high: is_padding(low, high)}
        return [start for start in (low, high) if is_possible[start]] or [low, high]
    # With no usable last offset, only padding may follow the events, and they may not end in it.
    return sorted(
        starts
        or {
            first
            for first, last in segments
            if is_padding(first + size, last + 1 if last >= first + size else length)
            and not (first < last < first + size - 1 and is_padding(last + 1, first + size))
        }
    )


def _parse_offset(text: str) -> int:
    return int(text) if re.fullmatch(r" *[0-9]{1,30} *", text) else 0


def _read_bytes(file: BinaryIO, start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(max(stop - start, 0))
