"""Finds the well and the plate of an FCS data set in its keywords and its path."""

import re
from pathlib import Path, PureWindowsPath

from hetdb.errors import InputError
from hetdb.readers.fcs_segments import Keywords
from hetdb.readers.programs import infer_plate_from_path
from hetdb.readers.well_labels import GUID_PATTERN
from hetdb.readers.wells import extract_well, parse_well

_WELL_KEYWORDS = ("$WELLID", "$LOCATIONID", "WELL ID", "WELL_ID", "WELLID", "GTI$WELL", "BDPM$WELL")
_OTHER_WELL_KEYWORDS = ("WELL", "WELL NAME", "WELLNAME", "WELL POSITION", "WELLPOSITION")
# These name the sample. Some instruments write the well there, but "D7" may also be day 7.
_SAMPLE_KEYWORDS = ("$SMNO", "TUBE NAME", "TUBENAME", "$SRC")
_PLATE_KEYWORD_PATTERNS = ("CARRIERID", "PLATE.?NAME", "PLATE.?BARCODE", "PLATE", "PLATE.?ID")
_CONTAINER_PATTERN = re.compile(
    r"\d[ _-]*(deep[ _-]*)?wells?|(?<![a-z])(rack|tubes?|bottom|carousel|mtp)(?![a-z])"
    r"|^((default|standard|new|custom|micro|well|deep|[uvf]|flat|96|384)[ _-]*)*plate$"
    r"|^(default|none|untitled|unknown|n/?a|96|384)$",
    re.I,
)
# The numbers in a container's description: its positions, its volume or its catalog number.
_CONTAINER_NUMBER_PATTERN = re.compile(
    r"[\d.x]+[ _-]*(deep|well|tube|rack|[mµu]l|mm)|chill \d+|(?<!\d)(96|384|1536)(?!\d)"
    r"|(corning|costar|greiner|nunc|falcon)[ #]*\d+",
    re.I,
)
_EXTENSION_WELL_PATTERN = re.compile(r"\.([A-P][0-9]{2})$", re.I)
_EXPLICIT_WELL_PATTERN = r"(?i:well[ _-]?{row} ?-? ?0?{column}|r\d\dc\d\d)|{row}{column:02d}"


def find_well_keyword(keywords: Keywords) -> tuple[str, str] | None:
    """Return the well and its keyword, from the keywords that can only mean a well."""
    for keyword in (*_WELL_KEYWORDS, *_OTHER_WELL_KEYWORDS):
        if well := parse_well(keywords.get(keyword, "")):
            return well, keyword
    return None


def find_well(
    keywords: Keywords, path: Path, has_siblings: bool, notes: list[str]
) -> tuple[str, str] | None:
    """Return the well and its origin, which is empty if it is obvious, or None if there is none.

    `has_siblings` is true if the file has other samples, so that its name describes none of them.
    Overruled wells are appended to `notes`. Raise if two equally reliable sources disagree.
    """
    name_well, is_explicit = (None, False) if has_siblings else _parse_file_name(path.name)
    if found := find_well_keyword(keywords):
        if is_explicit and name_well != found[0]:
            notes.append(f"the file name has another well than {found[1]}, which is used")
        return found[0], ""
    wells = {
        f"keyword {keyword}": well
        for keyword in _SAMPLE_KEYWORDS
        if keywords.get(keyword, "0")[0].isalpha() and (well := parse_well(keywords[keyword]))
    }
    if name_well and (is_explicit or not wells or name_well in wells.values()):
        notes += [
            f"the {origin} resembles another well, and is taken to name the sample"
            for origin, well in wells.items()
            if well != name_well
        ]
        return name_well, "file name"
    wells |= {"file name": name_well} if name_well else {}
    if len(set(wells.values())) > 1:
        choices = " or ".join(f"{well} ({origin})" for origin, well in wells.items())
        keyword = next(iter(wells)).removeprefix("keyword ")
        raise InputError(
            f"{path}: the well may be {choices}. Name the right keyword, as --well-column "
            f"'{keyword}', or put the well in the file name, as Well_A01."
        )
    original_well, is_explicit = _parse_file_name(PureWindowsPath(keywords.get("$FIL", "")).name)
    if original_well and is_explicit and not has_siblings:
        wells["keyword $FIL"] = original_well
    return next(((well, origin) for origin, well in wells.items()), None)


def _parse_file_name(name: str) -> tuple[str | None, bool]:
    """Return the well in `name`, and whether it is spelled as only a well is, unlike "D7"."""
    if match := _EXTENSION_WELL_PATTERN.search(name):
        return parse_well(match[1]), True
    if not (well := extract_well(Path(name).stem)):
        return None, False
    pattern = _EXPLICIT_WELL_PATTERN.format(row=well[:-2], column=int(well[-2:]))
    return well, bool(re.search(pattern, name))


def is_container_type(name: str) -> bool:
    """Return whether `name` describes a kind of plate or rack, and not one plate.

    >>> [is_container_type(name) for name in ("Chill 96 rack", "96-well plate 2", "Plate 96")]
    [True, False, False]
    """
    has_serial_number = re.search(r"\d", _CONTAINER_NUMBER_PATTERN.sub("", name))
    return bool(_CONTAINER_PATTERN.search(name)) and not has_serial_number


def list_plate_keywords(keywords: Keywords) -> list[str]:
    """Return those of `keywords` that may name the plate, the most reliable first."""
    is_tube = re.fullmatch(r"(?i)(?!.*(rack|carousel)).*tube", keywords.get("$CARRIERTYPE", ""))
    candidates = [name for name in keywords if "PLATE" in name or "CARRIER" in name]
    return [
        name
        for pattern in _PLATE_KEYWORD_PATTERNS
        for name in candidates
        if re.fullmatch(rf"\W?{pattern}", name) and not (is_tube and "CARRIER" in name)
    ]


def find_plate(
    keywords: Keywords, path: Path, has_siblings: bool, was_discovered: bool, notes: list[str]
) -> tuple[str, str]:
    """Return the plate's name and its origin. An overruled keyword is appended to `notes`."""
    values = [keywords[name] for name in list_plate_keywords(keywords)]
    for value in values:
        if not is_container_type(value) and not GUID_PATTERN.fullmatch(value):
            return value, "keywords"
    plate, origin = infer_plate_from_path(path, not has_siblings, was_discovered)
    if is_container_type(plate) and plate.casefold() != "plate":
        # FACSDiva exports a plate to a directory that is named after the plate's type.
        parent = path.parent if origin == "file name" else path.parent.parent
        plate = f"{parent.name} {plate}".strip()
    if container := next(filter(is_container_type, values), None):
        notes.append(f'"{container}" is a type of plate, so it is not taken as the name')
    return plate, origin
