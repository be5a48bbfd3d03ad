"""Classifies the labels in a plate map by the role that they denote."""

import re
from enum import Enum
from functools import lru_cache


class RoleLabel(Enum):
    """A recognised kind of label."""

    NEGATIVE = "negative"
    POSITIVE = "positive"
    SAMPLE = "sample"
    EMPTY = "empty"
    CONTROL = "control"  # The label does not specify which control.
    EXTREME = "extreme"  # Such as "high" or "min", which may be either control.
    VEHICLE = "vehicle"  # A treatment that is usually the negative control.


_CONTROL = r"(?:controls?|ctrls?|ctl|ctr|cntrl|con)"


def _build_control_pattern(names: str) -> str:
    return rf"{_CONTROL}?(?:{names}){_CONTROL}?(?:wells?|only|alone)?"


_LABEL_REGEXES = {
    RoleLabel.NEGATIVE: _build_control_pattern("neg|negative|zpe|neutral")
    + rf"|negcon\w*|n{_CONTROL}",
    RoleLabel.POSITIVE: rf"{_build_control_pattern('pos|positive|hpe')}|poscon\w*|p{_CONTROL}",
    RoleLabel.SAMPLE: r"(?:test)?(?:samples?|compounds?)|test|trt|treatment|treated|library"
    r"|experiment(?:al)?|unknown",
    RoleLabel.EMPTY: r"(?:empty|blank|unused|nocells?)(?:wells?)?",
    RoleLabel.CONTROL: rf"(?:other|si|sh)?{_CONTROL}(?:wells?)?",
    RoleLabel.EXTREME: _build_control_pattern(
        "(?:high|low|hi|lo|max|min|maximum|minimum)(?:signal|effect)?"
    ),
    RoleLabel.VEHICLE: _build_control_pattern(
        "dmso|dmsovehicle|vehicledmso|vehicle|veh|solvent|untreated|nontreated|notreatment"
        "|mock|unstimulated|unstim|(?:si|sh|sg)?(?:scrambled?|nontargeting|ntc)(?:s[ihg]rna)?"
        "|(?:si|sh|sg)(?:nt|neg|scr)|allstarsneg(?:ative)?"
    ),
}
_LABEL_PATTERNS = {label: re.compile(regex) for label, regex in _LABEL_REGEXES.items()}
# These could be compound names, so they are recognised only in a role column.
_ROLE_ABBREVIATIONS = {
    **dict.fromkeys(["nc", "n"], RoleLabel.NEGATIVE),
    **dict.fromkeys(["pc", "p", "+"], RoleLabel.POSITIVE),
}
_SIGNED_CONTROL = re.compile(
    rf"\(?([+−-])(?:ve)?\)?\s*{_CONTROL}|{_CONTROL}\s*\(?([+−-])\)?|([+−-])ve"
)
_PERCENT = re.compile(r"([0-9]+(?:[.,][0-9]+)?)\s*%")
# "neg_1" and "neg_2" are wells of one control, but "Compound 1" is a treatment's name.
_LABELS_ALLOWING_NUMBER_SUFFIX = {
    RoleLabel.NEGATIVE,
    RoleLabel.POSITIVE,
    RoleLabel.VEHICLE,
    RoleLabel.EMPTY,
    RoleLabel.CONTROL,
}
_MISSING_VALUES = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", "."}


def is_missing_value(text: str) -> bool:
    """Return whether `text` is empty or a placeholder such as "n/a"."""
    return text.casefold() in _MISSING_VALUES


@lru_cache(maxsize=65_536)
def parse_role_label(text: str, in_role_column: bool = False) -> RoleLabel | None:
    """Return the kind of label that `text` is, or None for an ordinary treatment.

    All of `text` must match a known spelling: "DMSO + IL-6" is not the vehicle. Abbreviations such
    as "nc" are recognised only if `in_role_column`.
    """
    casefolded = text.casefold()
    if len(casefolded) > 100 or casefolded == "ctr9":  # CTR9 is a gene in genome-wide libraries.
        return None
    if in_role_column and casefolded in _ROLE_ABBREVIATIONS:
        return _ROLE_ABBREVIATIONS[casefolded]
    if sign_match := _SIGNED_CONTROL.fullmatch(casefolded):
        return RoleLabel.POSITIVE if "+" in sign_match.groups() else RoleLabel.NEGATIVE
    normalized = re.sub(r"[\W_]+", "", _PERCENT.sub("", casefolded))
    unnumbered = normalized.rstrip("0123456789")
    for label, pattern in _LABEL_PATTERNS.items():
        if pattern.fullmatch(unnumbered if label in _LABELS_ALLOWING_NUMBER_SUFFIX else normalized):
            return label
    # The label may precede a remark, as in "Positive control (staurosporine)".
    prefix, *remarks = re.split(r"[(:]| - ", casefolded, maxsplit=1)
    prefix_label = parse_role_label(prefix.strip()) if remarks else None
    return prefix_label if prefix_label in (RoleLabel.NEGATIVE, RoleLabel.POSITIVE) else None


def is_inert_treatment(text: str) -> bool:
    """Return whether `text` is missing, a vehicle, or a negative or unspecified control."""
    return is_missing_value(text) or parse_role_label(text) in (
        RoleLabel.VEHICLE,
        RoleLabel.NEGATIVE,
        RoleLabel.CONTROL,
    )


def parse_vehicle(text: str) -> tuple[str, float | None]:
    """Return a vehicle label's normalized name and its percentage, if it has one.

    "DMSO_2" and "dmso" give equal results. "DMSO +" and "DMSO -", which mean with and without a
    stimulus, do not.
    """
    casefolded = text.casefold()
    percent_match = _PERCENT.search(casefolded)
    name = re.sub(rf"[\W\d_]+|{_CONTROL}|wells?|only|alone", "", casefolded)
    solvent_match = re.search("dmso|veh|solvent", name)
    name = ("solvent" if solvent_match else name) + "+" * ("+" in casefolded)
    return name, float(percent_match[1].replace(",", ".")) if percent_match else None
