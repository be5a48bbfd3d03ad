"""The column names that programs use for a cell's plate, well, field and other keys."""

import re
from collections.abc import Sequence
from functools import lru_cache

# Each tuple lists normalized names (see `normalize_column_name`), the most reliable first.
PLATE: tuple[str, ...] = ("plate", "platename", "platebarcode", "assayplatebarcode")
PLATE += ("barcode", "plateid", "platenumber", "platenum", "plateno", "platelabel")
PLATE += ("assayplate", "assayplateid", "assayplatename", "destinationplate")
PLATE += ("destinationplatebarcode", "cellplatebarcode", "cellplate", "plateindex", "upd")
WELL: tuple[str, ...] = ("well", "wellname", "welllabel", "wellid", "wellposition")
WELL += ("wellpos", "welladdress", "wellindex", "wells", "wellnumber", "wellno")
ROW = ("row", "wellrow", "platerow", "rowname", "rowid")
COLUMN = ("column", "col", "wellcolumn", "wellcol", "platecolumn", "platecol", "columnid")
FIELD: tuple[str, ...] = ("field", "site", "fov", "fieldid", "siteid", "fieldindex")
FIELD += ("fieldnumber", "fieldofview", "imagenumber")
OBJECT = ("objectnumber", "objectno", "objectid", "cellid")
OBJECT_NUMBER_SUFFIXES = ("ObjectNumber", "Number_Object_Number")  # CellProfiler's, not normalized
DATE = ("acquiredat", "measurementdate", "acquisitiondate", "abstime", "measurementstart", "date")

# The kinds of repeated measurement of a plate. Each key is the prefix that the value gets in the
# plate's name. A plate with two values of one kind is split into two plates.
REPEATS = {
    "measurement ": ("measurementid", "measurement", "measurementsetid", "plateid"),
    "evaluation ": ("evaluation",),
    "population ": ("population", "objectpopulation"),
    "t": ("timepoint", "timepointid", "timeindex"),
    "z": ("plane", "planeid", "zplane", "zindex", "zslice", "zstep"),
}
_TIME_UNITS: tuple[str, ...] = ("", "s", "sec", "min", "h", "hr", "hrs", "hours", "d")
_TIME_UNITS += ("days", "ms", "seconds", "mins", "minutes", "hour", "day")
_TIME_NAMES = [
    name + unit for name in ("time", "timepoint", "elapsed", "elapsedtime") for unit in _TIME_UNITS
]
# These columns may instead annotate wells, so they split a plate only if a well has two values.
POSSIBLE_REPEATS = {
    "plate ": (),  # The plates in the file, when --plate gives them all one name.
    "barcode ": ("platebarcode", "assayplatebarcode", "barcode"),  # Copies of a library's plate.
    "batch ": ("batch",),
    "run ": ("run", "experiment"),
    "replicate ": ("replicate", "rep"),
    "day ": ("day",),
    "time ": (*_TIME_NAMES, "t", "tp", "hour", "hours"),
    "frame ": ("frame",),
    "slice ": ("slice",),
    "channel ": ("channel",),  # A long table, with a row for each cell and channel.
    "image ": (),  # What a well's label has besides the well and the field, such as a plane.
}
# Plates that differ only in these kinds of repeat are replicates of each other.
REPLICATES = ("plate ", "barcode ", "measurement ", "evaluation ", "batch ", "run ", "replicate ")

_METADATA_PREFIX_PATTERN = re.compile(r"^(image[_ ]?)?metadata[_ ]?")
_LABEL_PATTERN = re.compile(
    r"metadata|file_?name|path_?name|(^|[^a-z])(compound|treatment|drug|role|control|dose|conc"
    r"|concentration|condition|sample|gene|sirna|donor|patient|dish|slide|name|label|id|barcode"
    r"|class|group|type|line|notes?|comments?|passage|batch|replicate|row|tablenumber)$"
    r"|^(dose|conc|concentration)[^a-z]|^(image|parent|classification|tma core)$"
)


@lru_cache(maxsize=65_536)
def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without punctuation or CellProfiler's `Metadata_` prefix."""
    return re.sub(r"[\W_]+", "", _METADATA_PREFIX_PATTERN.sub("", name.strip().casefold()))


@lru_cache(maxsize=65_536)
def is_label_column(name: str) -> bool:
    """Return whether `name` is an annotation column, which may mix numbers and text."""
    return bool(_LABEL_PATTERN.search(name.casefold()))


def find_object_number_column(columns: Sequence[str]) -> str | None:
    """Return the most reliable of `columns` that numbers the objects in a field, or None."""
    by_name = {normalize_column_name(column): column for column in reversed(columns)}
    candidates = [by_name[name] for name in OBJECT if name in by_name]
    candidates += [name for name in columns if name.endswith(OBJECT_NUMBER_SUFFIXES)]
    return next(iter(candidates), None)
