"""Finds the raw measures of the cell metrics among exported columns.

It recognizes the column names that `hetdb measure`, CellProfiler, Harmony, Columbus, IN Carta,
QuPath and scikit-image write.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Formatter

from hetdb.errors import InputError, format_suggestions
from hetdb.store.statements import quote_identifier

IMAGING_MEASURES = ("focus_mean", "focus_sd", "signal_to_background", "staining")
SHAPE_MEASURES = (
    "area",
    "asymmetry",
    "density",
    "border_to_background",
    "neighbors",
    "elliptic_fit",
    "inner_area",
    "inner_to_border",
    "sphericity",
    "relative_nuclear_area",
)

# The suffix of each feature's column name, in lower case without spaces, punctuation or units.
# The first pattern that matches is used.
_FEATURE_SUFFIX_PATTERNS = {
    "width_to_length": "ratiowidthtolength",
    "touching": "contactareawithneighbou?rs|neighborspercenttouching.*",
    "neighbors": "(?:neighbors)?numberofneighbou?rs.*",
    "minor": "minoraxis(?:length)?|axisminorlength|width",
    "major": "majoraxis(?:length)?|axismajorlength|length",
    "eccentricity": "eccentricity",
    "roundness": "formfactor|roundness|circularity",
    "perimeter": "perimeter",
    "area": "area",
}
# The area of a convex outline shrunk by 5 pixels, by Steiner's formula.
_INNER_AREA_FORMULA = (
    "if({perimeter} > 10 * pi(), greatest({area} - 5 * {perimeter} + 25 * pi(), 0), 0 * {area})"
)
_EXACT_FORMULAS = (
    ("area", "{area}"),
    ("asymmetry", "pow({eccentricity}, 2) / (2 - pow({eccentricity}, 2))"),
    ("asymmetry", "(1 - pow({width_to_length}, 2)) / (1 + pow({width_to_length}, 2))"),
    ("asymmetry", "(pow({major}, 2) - pow({minor}, 2)) / (pow({major}, 2) + pow({minor}, 2))"),
    ("density", "sqrt({area}) / (1 + sqrt(pow({major}, 2) + pow({minor}, 2)) / 4)"),
    ("border_to_background", "1 - {touching} / 100"),
    ("neighbors", "{neighbors}"),
)
_APPROXIMATE_FORMULAS = (
    ("elliptic_fit", "1 - 2 * abs(1 - 4 * {area} / (pi() * {major} * {minor}))"),
    ("sphericity", "1 - {roundness}"),
    ("inner_area", _INNER_AREA_FORMULA),
    ("inner_to_border", f"{_INNER_AREA_FORMULA} / ({{area}} - {_INNER_AREA_FORMULA})"),
)
_HARMONY_REGION_PATTERN = r".* - Intensity (?:Cell|Nucleus|Cytoplasm)(?: Region)? "
_CHANNEL_MEAN_PATTERNS = (
    r"(?!Image_)(?:.*_)?Intensity_MeanIntensity_(.+)",
    _HARMONY_REGION_PATTERN + r"(.+) Mean",
    r"(?:Cells?|Nuclei|Primary Target) Intensity(?: \(Cell\))? (wv\d+)",
    r"(?:Cell|Nucleus): (.+) mean",
)


@dataclass(frozen=True)
class MeasureSql:
    """SQL over the columns of `cells`, and a description of its source columns."""

    sql: str
    origin: str


def find_measures(
    columns: Sequence[str], readouts: Sequence[str], stain: str | None
) -> dict[str, MeasureSql]:
    """Return the measures that can be computed from the numeric `columns`, by name.

    Imaging measures use the channel `stain` or, where possible, a channel that no readout
    expression in `readouts` uses: a filter on a readout's channel drops the responding cells.
    """
    columns_by_name = {column.casefold(): column for column in columns}
    direct_measures = {
        name: _build_measure("{x}", x=columns_by_name[name])
        for name in (*IMAGING_MEASURES, *SHAPE_MEASURES)
        if name in columns_by_name
    }
    shape_measures = dict(reversed(list(_iterate_shape_measures(columns))))
    channels = [c.removeprefix("focus_mean_") for c in columns if c.startswith("focus_mean_")]
    if channels := [c for c in channels if {f"mean_{c}", f"background_{c}"} <= set(columns)]:
        return (
            shape_measures
            | direct_measures
            | _build_native_imaging_measures(channels, readouts, stain)
        )
    imaging_measures = _find_exported_imaging_measures(columns, readouts, stain)
    if stain:
        return shape_measures | direct_measures | imaging_measures
    return shape_measures | imaging_measures | direct_measures


def _build_measure(template: str, origin_prefix: str = "", **columns: str) -> MeasureSql:
    used_columns = {field: columns[field] for field in _list_template_fields(template)}
    sql = template.format(
        **{field: quote_identifier(column) for field, column in used_columns.items()}
    )
    return MeasureSql(
        sql if sql in map(quote_identifier, used_columns.values()) else f"try({sql})",
        origin_prefix + ", ".join(used_columns.values()),
    )


def _list_template_fields(template: str) -> list[str]:
    return [field for _, field, _, _ in Formatter().parse(template) if field]


def _iterate_shape_measures(columns: Sequence[str]) -> Iterator[tuple[str, MeasureSql]]:
    """Yield each shape measure with every applicable formula, in order of preference."""
    objects = _group_columns_by_object(columns)
    cells = sorted(
        (name for name in objects if _is_cell_object(name)),
        key=lambda object_name: (not object_name, len(object_name)),
    )
    nuclei = sorted((name for name in objects if "nucle" in name), key=len)
    for name in [*cells, *nuclei] or list(objects)[:1]:
        object_prefix = "the nucleus's: " if name in nuclei else ""
        for formulas, origin_prefix in (
            (_EXACT_FORMULAS, object_prefix),
            (_APPROXIMATE_FORMULAS, f"approximately, {object_prefix or 'from '}"),
        ):
            for measure, template in formulas:
                if set(_list_template_fields(template)) <= objects[name].keys():
                    yield measure, _build_measure(template, origin_prefix, **objects[name])
    areas = [
        [objects[object_name]["area"] for object_name in names if "area" in objects[object_name]]
        for names in (nuclei, cells)
    ]
    if all(areas):
        yield "relative_nuclear_area", _build_measure("{a} / {b}", a=areas[0][0], b=areas[1][0])


def _is_cell_object(name: str) -> bool:
    return (
        re.fullmatch(r"((filtered|whole|selected)?cells?(selected|region|body)?)?", name)
        is not None
    )


def _group_columns_by_object(columns: Sequence[str]) -> dict[str, dict[str, str]]:
    """Group the columns of known features by the object that they describe."""
    objects: dict[str, dict[str, str]] = {}
    for column in sorted(columns, key=lambda name: ("Adjacent" not in name, name)):
        normalized_name = re.sub(r"^.* - |\[.*\]|AreaShape|µm\^?2?| wv\d+$", "", column)
        normalized_name = re.sub(r"[^a-z0-9]", "", normalized_name.casefold())
        for feature, suffix_pattern in _FEATURE_SUFFIX_PATTERNS.items():
            if match := re.fullmatch(rf"(.*?)(?:{suffix_pattern})", normalized_name):
                name = match[1].replace("primarytarget", "nuclei")
                if not re.search("box|convex|max|image|metadata|ratio|mean|filled", name):
                    objects.setdefault(name, {}).setdefault(feature, column)
                break
    return objects


def _list_unused_channels(channels: Sequence[str], readouts: Sequence[str]) -> list[str]:
    def is_used_by_readout(channel: str) -> bool:
        pattern = rf"(?<![a-z0-9]){re.escape(channel)}(?![a-z0-9])"
        return any(re.search(pattern, readout, re.IGNORECASE) for readout in readouts)

    return [channel for channel in channels if not is_used_by_readout(channel)]


def _find_stain_channel(stain: str, channels: Sequence[str]) -> str:
    for channel in channels:
        if channel.casefold() == stain.casefold():
            return channel
    raise InputError(
        f'the stain "{stain}" is not a channel of the cells. {format_suggestions(stain, channels)}'
    )


def _build_native_imaging_measures(
    channels: Sequence[str], readouts: Sequence[str], stain: str | None
) -> dict[str, MeasureSql]:
    unused_channels = _list_unused_channels(channels, readouts) or list(channels)
    stain = _find_stain_channel(stain, channels) if stain else unused_channels[0]
    measures = {
        "staining": _build_measure("{x}", x=f"mean_{stain}"),
        "signal_to_background": _build_measure(
            "{x} / greatest({y}, 0)", x=f"mean_{stain}", y=f"background_{stain}"
        ),
    }
    for name in ("focus_mean", "focus_sd"):
        parts = {f"c{index}": f"{name}_{channel}" for index, channel in enumerate(unused_channels)}
        measures[name] = _build_measure(" + ".join(f"{{{part}}}" for part in parts), **parts)
    return measures


def _find_exported_imaging_measures(
    columns: Sequence[str], readouts: Sequence[str], stain: str | None
) -> dict[str, MeasureSql]:
    mean_columns: dict[str, str] = {}
    for column in sorted(columns, key=lambda c: ("cell" not in c.split(" - ")[-1].lower(), c)):
        for pattern in _CHANNEL_MEAN_PATTERNS:
            if match := re.fullmatch(pattern, column):
                mean_columns.setdefault(match[1], column)
    stains = (
        [_find_stain_channel(stain, list(mean_columns))]
        if stain
        else _list_unused_channels(list(mean_columns), readouts)
    )
    if not stains:
        return {}
    measures = {"staining": _build_measure("{x}", x=mean_columns[stains[0]])}
    channel = re.escape(stains[0])
    for column in columns:
        # Harmony's contrast is (inside − surround) / (inside + surround).
        if re.fullmatch(rf"{_HARMONY_REGION_PATTERN}{channel} Contrast", column):
            measures.setdefault(
                "signal_to_background", _build_measure("(1 + {x}) / (1 - {x})", x=column)
            )
        elif re.fullmatch(rf"(Cells?|Nuclei|Primary Target) Intensity/.*Bckg {channel}", column):
            measures.setdefault("signal_to_background", _build_measure("{x}", x=column))
    return measures
