"""Classifies columns by name: which are features, and which share a channel or compartment."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from hetdb.errors import InputError, format_suggestions

# A word that fewer features contain names a single measurement, and not a channel or compartment.
MIN_GROUP_FRACTION = 0.05
MIN_GROUP_SIZE = 3

# It is matched against a name's lower-case words, joined by single spaces.
_NON_FEATURE_PATTERN = re.compile(
    r"""(?x)
    ^(metadata|image)\b
    | ^(well\ |plate\ |field\ )?(row|col|column|well|plate|field|fov|site|plane|slice|frame|index)$
    | ^(time|timepoint|time\ point|t|x|y|z|label|event|unnamed\ \d+)$
    | (^|\ )(id|uuid)$
    | \b(object|image|table|cell|event|roi|field|site|well|plate|track)
        \ ?(number|no|id|index|label)\b
    | \bparent\b
    | \b(location|centroid)\b
    | \b(center|centre|position|pos)(\ of\ mass|\ mass)?\ [xyz]\b
    | (^|\ )[xyz]\ (center|centre|position|pos|coordinate|min|max)\b
    | ^[xyz]\ (μm|um|px)$
    | \b(bounding\ box|bbox)\b(?!\ (area|volume|width|height))(?<!area\ bbox)
    | \b(max|min)\ cg\b | \bcg\ [xy]\b
    """
)
_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_CELLPROFILER_INTENSITY_PATTERN = re.compile(r"(?:^|_)Intensity_[A-Za-z]+_(.+)")
# A word, and the number after it, as in "Alexa 488".
_TOKEN_PATTERN = re.compile(r"([^\W\d_][^\W_]*)([ _-]\d+(?![^\W_]))?")


def is_feature(column: str) -> bool:
    """Return whether `column` measures the cell, and is no identifier, position or parent index.

    >>> [is_feature(name) for name in ("Cells_Parent_Nuclei", "PlateID", "Cells_AreaShape_Area")]
    [False, False, True]
    """
    words = " ".join(filter(None, _WORD_BOUNDARY_PATTERN.split(column)))
    return not _NON_FEATURE_PATTERN.search(words.casefold())


def match_numeric_columns(exported: Mapping[str, str], patterns: Sequence[str]) -> list[str]:
    """Return the numeric columns that match a glob in `patterns`; raise if one matches none."""
    numeric = [name for name, sql_type in exported.items() if sql_type == "DOUBLE"]
    matches: list[str] = []
    for pattern in patterns or ["*"]:
        matched = [
            name
            for name in numeric
            if name == pattern or fnmatchcase(name.casefold(), pattern.casefold())
        ]
        if not matched:
            raise InputError(
                f'no numeric column matches "{pattern}". {format_suggestions(pattern, numeric)}'
            )
        matches += matched
    return list(dict.fromkeys(matches))


def list_features(exported: Mapping[str, str]) -> list[str]:
    """Return all features among the `exported` columns, which are given with their SQL types."""
    return [name for name in exported if exported[name] == "DOUBLE" and is_feature(name)]


def select_features(exported: Mapping[str, str], patterns: Sequence[str]) -> list[str]:
    """Return the features that match `patterns`. A column that is named in full is always one."""
    columns = match_numeric_columns(exported, patterns)
    return [name for name in columns if name in patterns or is_feature(name)]


def group_features(features: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices of the `features` of each channel, compartment or kind of measurement.

    The groups are the words that many names share, and each channel's intensities.
    """
    indices_by_token = defaultdict(list)
    channels = defaultdict(list)
    for index, name in enumerate(features):
        tokens = (
            token
            for word, number in _TOKEN_PATTERN.findall(name)
            for token in (word, word + number)
        )
        for token in dict.fromkeys(tokens):
            indices_by_token[token].append(index)
        if match := _CELLPROFILER_INTENSITY_PATTERN.search(name):
            channels[f"{match[1]} intensity"].append(index)
    groups = {
        token: indices
        for token, indices in indices_by_token.items()
        if MIN_GROUP_FRACTION * len(features) <= len(indices) < len(features)
        and (
            len(indices) >= MIN_GROUP_SIZE
            or all("intensity" in features[index].casefold() for index in indices)
        )
    }
    return groups | channels
