"""Parses doses such as ``10 µM``, ``50nM`` and ``0,5``, and converts them to a canonical unit."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import product
from typing import NamedTuple

from hetdb.errors import InputError
from hetdb.layout.control_labels import is_missing_value, parse_role_label


class Dose(NamedTuple):
    """An amount, and its unit if the plate map has one."""

    amount: float
    unit: str | None

    def __str__(self) -> str:
        return f"{self.amount:.12g} {self.unit or ''}".rstrip()

    def round_amount(self) -> Dose:
        """Return the dose without a spreadsheet's rounding error, so that replicates are equal."""
        return Dose(float(f"{self.amount:.12g}"), self.unit)


class Agent(NamedTuple):
    """What a well received besides its treatment, such as the second drug of a combination."""

    name: str
    dose: Dose | None

    def __str__(self) -> str:
        return f"{self.name} at {self.dose}" if self.dose else self.name


class UnitConversion(NamedTuple):
    """One of the parsed unit equals 10 ** `exponent` of `stored_unit`."""

    stored_unit: str
    exponent: int = 0


def _build_unit_table() -> dict[str, UnitConversion]:
    # The stored unit is fixed, so that a later map never rescales an earlier plate's doses.
    prefix_exponents = {"": 6, "m": 3, "u": 0, "n": -3, "p": -6, "f": -9}
    prefix_names = {"": "", "m": "milli", "u": "micro", "n": "nano", "p": "pico", "f": "femto"}
    units = {
        "%": UnitConversion("%"),
        "u/ml": UnitConversion("U/mL"),
        "iu/ml": UnitConversion("IU/mL"),
        "gy": UnitConversion("Gy"),
    }
    for prefix, exponent in prefix_exponents.items():
        for molar in ("m", "mol/l", "moles/liter", "moles/litre"):
            units[prefix + molar] = UnitConversion("µM", exponent)
        units[f"{prefix_names[prefix]}molar"] = UnitConversion("µM", exponent)
        for volume, exponent_offset in (("l", -3), ("ml", 0), ("ul", 3)):
            units[f"{prefix}g/{volume}"] = UnitConversion("µg/mL", exponent + exponent_offset)
    return units


_UNITS = _build_unit_table()
_NUMBER = r"(?:[0-9]+(?:[.,'’ ][0-9]+)*\.?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_DOSE = re.compile(rf"([-+−]?{_NUMBER}) ?([^0-9]*)")
_DOSE_IN_LABEL = r"(?!00)[0-9]+(?:[.,][0-9]+)? ?(?:[mµμunp]M|[mµμunp]g/m[lL])"
_LABEL_WITH_DOSE_PATTERNS = [
    re.compile(rf"(?P<name>.+?)[ _@,:]+\(?(?P<dose>{_DOSE_IN_LABEL})\)?"),
    re.compile(rf"(?P<dose>{_DOSE_IN_LABEL})[ _]+(?P<name>.+)"),
]
# A µ lost in encoding, or a power of ten. As M or g/mL, the dose would be 10⁶ times too high.
_AMBIGUOUS_UNIT = re.compile(
    r"(?:[?\ufffd]|(?<![^\W_])_)(?:M|mol|g)(?![A-Za-z])|10 ?[\^⁻]|(?:10|1[eE])[-−][0-9]+ ?M"
)
_MAX_TEXT_LENGTH = 200


def parse_unit(text: str) -> UnitConversion | None:
    """Return the conversion for the unit `text`, in any letter case, or None if it is unknown."""
    if text.startswith("_"):  # A µ that was lost in encoding.
        return None
    normalized = text.casefold().replace("μ", "u").replace("mcg", "ug")
    return _UNITS.get(re.sub(r"[\s_]+", "", re.sub(r"[\s_]per[\s_]", "/", normalized)))


def extract_header_unit(header: str) -> str:
    """Return the unit in a header such as "Dose (nM)" or "conc_ug_ml", or an empty string."""
    if _AMBIGUOUS_UNIT.search(header):
        raise InputError(f'the unit in "{header}" is not clear. Write it like uM, nM or ug/mL.')
    tokens = re.findall(
        r"[^\W_]+|%", re.sub(r"(?<=[a-z])(?=[munp]M$)", " ", header[:_MAX_TEXT_LENGTH])
    )
    for end, token_count, separator in product(range(len(tokens), 0, -1), (3, 2, 1), " /"):
        if parse_unit(candidate := separator.join(tokens[:end][-token_count:])):
            return candidate
    return ""


def split_treatment_and_dose(label: str) -> tuple[str, str]:
    """Split a `label` such as "stattic 10 µM" into treatment and dose; the dose may be empty."""
    if len(label) <= _MAX_TEXT_LENGTH and len(re.findall(_DOSE_IN_LABEL, label)) == 1:
        for pattern in _LABEL_WITH_DOSE_PATTERNS:
            if match := pattern.fullmatch(" ".join(label.split())):
                return match["name"], match["dose"]
    return label, ""


def _split_number_and_unit(text: str) -> tuple[str, str] | None:
    match = _DOSE.fullmatch(" ".join(text.split())) if len(text) <= _MAX_TEXT_LENGTH else None
    return (match[1].replace("−", "-"), match[2]) if match else None


def is_dose(text: str) -> bool:
    """Return whether `text` is a number, with or without a unit."""
    return _split_number_and_unit(text) is not None


def _parse_with_each_separator(number: str) -> dict[str, Decimal]:
    """Return the value of `number` for each decimal separator with which it is valid."""
    values_by_separator = {}
    for decimal_separator, group_separators in ((".", ",'’ "), (",", ".'’ ")):
        integer_pattern = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group_separators}][0-9]{{3}})+)"
        if re.fullmatch(
            rf"[-+]?{integer_pattern}(?:[{decimal_separator}][0-9]*)?(?:[eE][-+]?[0-9]+)?", number
        ):
            values_by_separator[decimal_separator] = Decimal(
                re.sub(f"[{group_separators}]", "", number).replace(decimal_separator, ".")
            )
    return values_by_separator


def detect_decimal_separator(texts: Iterable[str]) -> str | None:
    """Return the decimal separator that `texts` imply, or None if they imply neither or both."""
    numbers = (parts[0] for text in set(texts) if (parts := _split_number_and_unit(text)))
    separators = {
        decimal_separator
        for values_by_separator in map(_parse_with_each_separator, numbers)
        if len(values_by_separator) == 1
        for decimal_separator in values_by_separator
    }
    return separators.pop() if len(separators) == 1 else None


def parse_decimal(text: str, decimal_separator: str | None) -> Decimal | None:
    """Return `text` as a number, or None if it is not a number without a unit.

    "1,000" is ambiguous, and gives None unless `decimal_separator` is set.
    """
    parts = _split_number_and_unit(text)
    values_by_separator = _parse_with_each_separator(parts[0]) if parts and not parts[1] else {}
    if len(set(values_by_separator.values())) == 1:
        return next(iter(values_by_separator.values()))
    return values_by_separator.get(decimal_separator or ("" if "," in text else "."))


def parse_dose(text: str, unit: str = "", decimal_separator: str | None = None) -> Dose | None:
    """Return `text` as a dose in its stored unit, or None if it is missing or a role label.

    `unit` applies if `text` has no unit. `decimal_separator` is that of the whole column.

    >>> parse_dose("50nM"), parse_dose("0,5", "mM")
    (Dose(amount=0.05, unit='µM'), Dose(amount=500.0, unit='µM'))
    """
    parts = _split_number_and_unit(text)
    if parts is None and (is_missing_value(text) or parse_role_label(text)):
        return None
    if parts is None or not _parse_with_each_separator(parts[0]):
        raise InputError(f'"{text[:60]}" is not a dose. Write a number, such as 10 or 10 µM.')
    number, unit_text = parse_decimal(parts[0], decimal_separator), parts[1] or unit
    if number is None:
        raise InputError(
            f'"{text}" may have a decimal comma or a thousands separator. '
            "Write it with a decimal point, or without the separator."
        )
    conversion = parse_unit(unit_text)
    if conversion is None and parts[1] and not re.fullmatch(r"[A-Za-z]+(?:/[A-Za-z]+)?", unit_text):
        raise InputError(f'the unit of "{text}" is not known. Write it like µM, ng/mL or %.')
    # Scaling in decimal makes 100 nM and 0.1 µM the same float, and so replicates.
    amount = float(number.scaleb(conversion.exponent if conversion else 0))
    if not math.isfinite(amount):
        raise InputError(f'"{text}" is too large to be a dose.')
    return Dose(amount, conversion.stored_unit if conversion else unit_text or None)
