"""Matches plate names in a map to the loaded plates."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from hetdb.layout.plate_maps.headers import fold_label

_PLATE_PREFIX = re.compile(r"(?i)(?:plate|barcode)(?: ?(?:id|name|barcode))?[\W_]*(?=\w)")
_BARCODE = re.compile(r"[A-Za-z]{0,8}[-_]?[0-9]{3,}(?:[-_][A-Za-z0-9]{1,4})?|[Pp][0-9]+")
_PLATE_NUMBER = re.compile(r"(?i)(?:.*[\W_])?p(?:late)?[\W_]*0*([0-9]+)")
_PLATE_DECLARATION = re.compile(
    r"(?i)(?:plate|barcode)(?: ?(?:id|name|barcode))?(?:[ :=]*[:=] *(?=\w)|[ #_-]*(?=\w*\d\w*$))"
    r"(?!(?:96|384|1536)$|.*well)"
)


def _tokenize_plate_name(name: str) -> tuple[str, ...]:
    """Return the tokens of `name`, without case, separators, leading zeros or "Plate"."""
    prefix = _PLATE_PREFIX.match(name)
    unprefixed = name[prefix.end() :] if prefix else name
    tokens = re.findall(r"[^\W\d_]+|\d+", re.sub(r"^(\d+)\.0$", r"\1", fold_label(unprefixed)))
    return tuple(token.lstrip("0") or "0" if token.isdigit() else token for token in tokens)


def is_plate_like_label(label: str) -> bool:
    """Return whether `label` has the form of "Plate 2", "Plate B" or a barcode."""
    if prefix := _PLATE_PREFIX.match(label):
        return bool(re.fullmatch(r"\S*\d\S*|[A-Z]", label[prefix.end() :]))
    return bool(_BARCODE.fullmatch(label))


def extract_plate_phrase(label: str) -> str | None:
    """Return "Plate 2" from a `label` such as "Plate 2 - Compounds", or None."""
    match = re.search(r"(?i:(?<![a-z])plate)[ _#-]*(?:\d+|[A-Z])(?![A-Za-z\d])", label)
    return match[0] if match else None


def find_plate_declaration(row: Sequence[str]) -> str:
    """Return the last text like "Plate: P1" or "Plate 2" in `row`, in one field or two; or ""."""
    for text, value in reversed(list(pairwise([*row, ""]))):
        for candidate in (text, f"{text.rstrip(': ')}: {value}"):
            if _PLATE_DECLARATION.match(candidate):
                return candidate
    return ""


class PlateNameIndex:
    """Looks up plates by name or barcode. The timepoints of a plate share one barcode."""

    def __init__(self, barcodes: Mapping[str, str]) -> None:
        self.plates = list(barcodes)
        self._plates_by_name: dict[str, list[str]] = defaultdict(list)
        for plate, barcode in barcodes.items():
            for name in {plate, barcode}:
                self._plates_by_name[name].append(plate)
        self._names_by_tokens: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in self._plates_by_name:
            self._names_by_tokens[_tokenize_plate_name(name)].append(name)

    def has_exact_name(self, label: str) -> bool:
        return label in self._plates_by_name

    def match_plates(self, label: str) -> list[str]:
        """Return the plates that `label` names. "1" matches "001", unless "01" exists too."""
        if label in self._plates_by_name:
            return self._plates_by_name[label]
        tokens = _tokenize_plate_name(label)
        names = self._names_by_tokens.get(tokens, []) if tokens else []
        return self._plates_by_name[names[0]] if len(names) == 1 else []

    def find_numbered_plate(self, number: str) -> str | None:
        """Return the only name, such as "P2" or "run_plate02", that ends in the plate `number`."""
        names = [
            name
            for name in self._plates_by_name
            if (match := _PLATE_NUMBER.fullmatch(name)) and match[1] == number
        ]
        return names[0] if len(names) == 1 and not self.match_plates(number) else None

    def has_multiple_plate_names(self, label: str) -> bool:
        """Return whether `label` names several plates, as "Plates 1-4" and "P1 and P2" do."""
        parts = re.split(r"[,;&+/–-]| and | to ", label)
        plate_names = {self.extract_plate_name(part.strip()) for part in parts} - {None}
        return len(plate_names) > 1 or bool(re.search(r"(?i)\bplates\W+\w*\d", label))

    def extract_plate_name(self, label: str) -> str | None:
        """Return the only plate name in `label`, such as "P12" in "P12_layout", or None."""
        if self.match_plates(label):
            return label
        parts = re.split(r"([\W_]+)", label[:200])
        phrases = {
            "".join(parts[start:end])
            for start in range(0, len(parts), 2)
            for end in range(start + 1, len(parts) + 1, 2)
        }
        # A short number in a title is far more often a version or a day than a plate.
        candidates = [text for text in phrases if not re.fullmatch(r"\w?|\d{1,3}", text)]
        candidates = sorted(
            (text for text in candidates if self.match_plates(text)),
            key=lambda phrase: (-len(phrase), phrase),
        )
        return (
            candidates[0]
            if candidates and all(text in candidates[0] for text in candidates)
            else None
        )
