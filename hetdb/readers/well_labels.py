"""Interprets a column's labels as wells: with a field, inside an image's name, or by their form."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from hetdb.readers.wells import parse_well

_WELL_REGEX = r"r\d\d?c\d\d?|(?:well[ _-]?)?[a-z]{1,2}[ _/-]{0,3}\d{1,3}|\d\d[a-p]"
_FIELD_NAME_REGEX = r"field|fld|fov|site|position|pos|point|tile|[fs#]"
# Harmony's r02c02f01p01, IN Cell's A - 1(fld 2), MetaXpress's A01_s2, CellVoyager's A01_T0001F002
_NAMED_FIELD_PATTERN = re.compile(
    rf"(?P<well>{_WELL_REGEX})[\W_]*(?P<before>t\d+)?[\W_]*(?:{_FIELD_NAME_REGEX})[\W_]*"
    r"(?P<field>\d{1,5})(?P<after>\)?|[ _-]?(?:[pztwdl]\d|wv|ch\d).*)",
    re.I,
)
# CellProfiler's A01-1, Incucyte's A1_1, OME-Zarr's A/1/0
_NUMBERED_FIELD_PATTERN = re.compile(rf"(?P<well>{_WELL_REGEX})[ _/.:-]+(?P<field>\d{{1,5}})", re.I)
_IMAGE_SUFFIX_REGEX = r"(\.ome)?\.(tiff?|png|jpe?g|nd2|czi|lif|lsm|oi[rbf]|vsi|ims|dv|flex|c01|stk)"
# ImageJ labels a row with the image's title, then its ROI and slice after colons.
_IMAGE_LABEL_PATTERN = re.compile(
    rf"(?P<title>(?P<stem>.+?)(?:{_IMAGE_SUFFIX_REGEX}[^:]*|(?=:\d{{4}}-\d{{4}})))(?::.*)?", re.I
)
_EMBEDDED_WELL_PATTERN = re.compile(
    r"(?<![A-Za-z0-9])(?P<well>(?i:well[ _-]?[a-p]\d\d?|r\d\dc\d\d)|[A-P](?:\d\d| - \d\d?))(?!\d)"
    rf"(?:[\W_]*(?i:{_FIELD_NAME_REGEX}|[_-](?=\d+$))[ _-]?(?P<field>\d{{1,5}})\)?"
    r"|(?![A-Za-z]))"
)
GUID_PATTERN = re.compile(r"\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?", re.I)
_WELL_COLUMN_PATTERN = re.compile(r"well|row.*col|col.*row")
_UNAMBIGUOUS_FIELD_PATTERN = re.compile(
    r"(A?[A-Z]\d\d|[A-Z] - )|(?i:r\d+c\d|well|.*(field|fld|fov|site))"
)
_UNIT_LETTERS = frozenset("DHKMSWXY")  # As in 3D, 24H, 10K and 40X.


class WellLabel(NamedTuple):
    """A label's well, its field, and the rest of it, which may tell images of one field apart."""

    well: str
    field: str | None = None
    remainder: str = ""


@lru_cache(maxsize=65_536)
def parse_well_label(text: str) -> WellLabel | None:
    """Parse a well that may be followed by its field.

    >>> [parse_well_label(text)[:2] for text in ("r02c03f01", "A - 1 (fld 2)", "B2_s3", "C04-1")]
    [('B03', '1'), ('A01', '2'), ('B02', '3'), ('C04', '1')]
    """
    if well := parse_well(text):
        return WellLabel(well)
    match = _NAMED_FIELD_PATTERN.fullmatch(text) or _NUMBERED_FIELD_PATTERN.fullmatch(text)
    if not match or not (well := parse_well(match["well"])):
        return None
    parts = match.groupdict("")
    remainder = _join_words(parts.get("before", ""), parts.get("after", ""))
    return WellLabel(well, str(int(match["field"])), remainder)


def get_image_title(text: str) -> str | None:
    """Return the image's name in a label such as ImageJ's "a.tif:0001-0012", or None."""
    match = _IMAGE_LABEL_PATTERN.fullmatch(text)
    return match["title"] if match else None


def parse_image_label(text: str) -> WellLabel | None:
    """Parse the name of an image that has exactly one well in it.

    >>> parse_image_label("plate1_B02_s1.tif:0000-0012")
    WellLabel(well='B02', field='1', remainder='plate1')
    """
    match = _IMAGE_LABEL_PATTERN.fullmatch(text)
    return _parse_image_stem(re.split(r"[/\\]", match["stem"])[-1]) if match else None


@lru_cache(maxsize=65_536)
def _parse_image_stem(stem: str) -> WellLabel | None:
    stem = GUID_PATTERN.sub("", stem)  # MetaXpress appends one to the name of every image.
    matches = list(_EMBEDDED_WELL_PATTERN.finditer(stem))
    if len(matches) == 2 and matches[0]["well"].startswith("P"):  # P01_B03 is a plate and a well.
        del matches[0]
    if len(matches) != 1 or not (well := parse_well((match := matches[0])["well"])):
        return None
    field = match["field"] and str(int(match["field"]))
    return WellLabel(well, field, _join_words(stem[: match.start()], stem[match.end() :]))


def _join_words(*parts: str) -> str:
    return "_".join(filter(None, (part.strip(" _-.()") for part in parts)))


def can_be_wells(labels: Collection[str], column_name: str) -> bool:
    """Return whether `labels`, from the column that the user chose, are wells and not names.

    `column_name` is normalized.

    >>> can_be_wells(["01A", "12H"], "id"), can_be_wells(["6H", "3D"], "id")
    (True, False)
    """
    if _WELL_COLUMN_PATTERN.search(column_name):
        return all(parse_well_label(label.upper()) for label in labels)
    if not all(map(parse_well_label, labels)):
        return False
    if labels and all(
        label[0].isdigit() and label[-1].upper() in _UNIT_LETTERS for label in labels
    ):
        return False
    # "T1_2" may be a replicate and "E2F1" is a gene, but "B02_2" is a well and its field.
    return bool(re.search("field|site|fov|position", column_name)) or all(
        parse_well(label) or _UNAMBIGUOUS_FIELD_PATTERN.match(label) for label in labels
    )


def are_evidently_wells(labels: Collection[str]) -> bool:
    """Return whether the distinct `labels` of a column can hardly be anything but wells.

    >>> are_evidently_wells(["01A", "01B"]), are_evidently_wells(["D01", "D02"])
    (True, False)
    """
    if not labels or not can_be_wells(labels, ""):
        return False
    wells = {parsed.well for label in labels if (parsed := parse_well_label(label))}
    rows, columns = {well[:-2] for well in wells}, {well[-2:] for well in wells}
    if all(re.match(r"(?i)r\d+c\d|well", label) for label in labels):
        return True
    # Names such as G1, G2 and M1 also have two letters and two numbers, but not adjacent letters.
    has_adjacent_rows = any(chr(ord(row[-1]) + 1) in rows for row in rows)
    if all(re.search(r"\d\d", label) for label in labels):
        return has_adjacent_rows or rows == {"A"}
    return has_adjacent_rows and len(columns) > 1
