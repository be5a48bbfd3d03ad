"""Recognises the column headers of a plate map. Lists of patterns are in order of priority."""

import re
from collections.abc import Iterable

from hetdb.readers.label_encoding import normalize_label

_METADATA_PREFIX = re.compile(r"^(?:image[\W_]*)?metadata[\W_]*")
_BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")

WELL = re.compile(
    r"(?:dest|destination|assay|target|dispensed)?"
    r"well(?:s|position|name|id|address|label|location|pos)?"
    r"|well(?:96|384|1536)|position|well(?:index|number|no)"
)
ROW = re.compile(r"(?:well|plate|dest|destination|dispensed)?row(?:name|letter|number|index|id)?")
COLUMN = re.compile(
    r"(?:well|plate|dest|destination|dispensed)?col(?:umn)?(?:name|number|index|id)?"
)
PLATE = re.compile(
    r"(?:dest|destination|assay|target|cell)?"
    r"(?:plate(?:s|id|name|barcode|number|no|label)?|barcodes?)"
)
MAP_NAME = re.compile(r"(?:plate)?(?:map|layout)(?:name|id|file)?")
DATE = re.compile(r"acquiredat|(?:acquisition|imaging|measurement|read)?date(?:time)?")
UNIT = re.compile(r"\w*(?<!sub)(?:units?|uom)(?:\d*|[abc]|(?:of)?(?:dose|conc|concentration)\d*)")
SOLVENT = re.compile(r"solvent|vehicle")
STIMULUS = re.compile(
    r"(?:is)?(?:stim(?:ulus|uli|ulation|ulated|ulant)?|ligand|cytokine|agonist|induc(?:er|ed|tion))"
)
# An agent in addition to the treatment, as in a combination screen.
AGENT = re.compile(
    r"(?:co|pre|second)?(?:treatment|compound|cpd|drug|agent|inhibitor|s[ih]rna|sgrna)[1-3ab]?"
)
CONDITION = re.compile(
    rf"{STIMULUS.pattern}|cell(?:line|type)|genotype|time(?:point)?"
    r"|growthcondition|seedingdensity"
)
FIRST_AGENT = "1"
_AGENT_NOUN = (
    r"(?:treatment|compound|cpd|drug|agent|inhibitor|s[ih]rna|sgrna|guide|gene|perturbation"
    r"|perturbagen|pertiname|pert|fluid)"
)
_AGENT_PREFIX = r"(?:co|pre|second|2nd|third|3rd|combo|combination|anchor|partner)"
_AGENT_INDEX = r"(?:[1-9]|[abc])"
_DOSE_NOUN = r"(?:doses?|dosage|conc|concentrations?)"
# The name, dose or unit of any agent of a combination, such as "drug2", "conc_B" or "Drug 2 unit".
AGENT_NAME = re.compile(
    rf"{_AGENT_PREFIX}?{_AGENT_NOUN}(?:name|id)?{_AGENT_INDEX}?(?:name|id)?|anchor(?:name|id)?"
)
AGENT_DOSE = re.compile(
    rf"{_AGENT_PREFIX}?(?:{_AGENT_NOUN}{_AGENT_INDEX}?)?(?:final)?{_DOSE_NOUN}"
    rf"(?:of)?{_AGENT_NOUN}?{_AGENT_INDEX}?"
)
_AGENT_KEY = re.compile(
    rf"^(?P<prefix>{_AGENT_PREFIX})(?:{_AGENT_NOUN}|{_DOSE_NOUN}|units?|name|id|$)"
    rf"|(?:{_AGENT_NOUN}|{_DOSE_NOUN}|units?|name|id)(?P<index>{_AGENT_INDEX})"
    rf"(?:name|id|(?:final)?{_DOSE_NOUN})?(?:units?)?$"
)
_AGENT_KEY_ALIASES = {
    "a": "1",
    "b": "2",
    "c": "3",
    "second": "2",
    "2nd": "2",
    "third": "3",
    "3rd": "3",
}
ROLE = re.compile(
    r"(?:well)?roles?|(?:control|ctrl|well|pert|sample|treatment)(?:type|class|status)"
    r"|(?:pos\w*neg|neg\w*pos)\w*|(?:is)?(?:control|ctrl)s?|type"
)
DOSE = re.compile(
    r"(?:final|assay|dest|destination|dispensed|(?:compound|cpd|drug|agent|treatment|pert)[1a]?)?"
    rf"{_DOSE_NOUN}(?:final|value)?[1a]?|[mun]?molesperliter"
    r"|[munpμ]m"
)
# A map may describe the library's plate and stock as well as the plate that was measured.
_ASSAY_QUALIFIER = re.compile(r"(?i)dest|dispensed|assay|target|final")
_LIBRARY_QUALIFIER = re.compile(r"(?i)stock|source|library|96$")
_TREATMENT_PATTERNS = [
    re.compile(rf"(?:{names})1?(?:s|name|id)?")
    for names in (
        "treatment",
        "pertiname|perturbation|perturbagen|compound|cpd|drug|agent|inhibitor|fluidname",
        "fluid",
        "condition|reagent|sirna|sgrna|guide|stimulus|ligand",
        "gene|genesymbol|broadsample|pert|content",
        "sample|group|label",
    )
]
_UNIT_SUFFIX = re.compile(r"(?:in)?(?:[munpμ]?m|[munμ]gml|[munμ]gperml)$")
_MAP_SUFFIX = re.compile(r"(?:plate)?(?:map|layout|grid)$")


def normalize_header(header: str) -> str:
    """Return `header` without case, punctuation or CellProfiler's ``Metadata_`` prefix."""
    return re.sub(r"[\W_]+", "", _METADATA_PREFIX.sub("", fold_label(header)))


def fold_label(text: str) -> str:
    """Return `text` without case, in Unicode's composed form, for comparison."""
    return normalize_label(text.casefold())


def strip_header_unit(header: str) -> str:
    """Return `header` normalized, and without a remark in brackets or a trailing unit."""
    return _get_header_variants(header)[1]


def get_agent_key(header: str) -> str:
    """Return which agent of a combination `header` describes; `FIRST_AGENT` if it does not say.

    >>> [get_agent_key(header) for header in ("conc", "Drug B", "drug2.units", "pretreatment")]
    ['1', '2', '2', 'pre']
    """
    for variant in _get_header_variants(header)[:2]:
        if match := _AGENT_KEY.search(variant):
            key = match["prefix"] or match["index"]
            return _AGENT_KEY_ALIASES.get(key, key)
    return FIRST_AGENT


def match_headers(pattern: re.Pattern[str], headers: Iterable[str]) -> list[str]:
    """Return the `headers` that match `pattern`, ignoring a trailing remark or unit."""
    return [
        header for header in headers if any(map(pattern.fullmatch, _get_header_variants(header)))
    ]


def _get_header_variants(header: str) -> tuple[str, ...]:
    normalized = normalize_header(_BRACKETS.sub("", header[:200])) or normalize_header(
        header.rpartition("]")[2]
    )
    return normalized, _UNIT_SUFFIX.sub("", normalized), _MAP_SUFFIX.sub("", normalized)


def sort_assay_headers_first(headers: Iterable[str]) -> list[str]:
    """Sort "Assay Well" before "Well", and "Final Conc" before "Conc" before "Conc (stock)"."""
    return sorted(
        headers,
        key=lambda text: (not _ASSAY_QUALIFIER.search(text), bool(_LIBRARY_QUALIFIER.search(text))),
    )


def find_treatment_columns(headers: Iterable[str]) -> list[str]:
    """Return the `headers` that may be the treatment column, the most likely first."""
    header_list = list(headers)
    return [
        header for pattern in _TREATMENT_PATTERNS for header in match_headers(pattern, header_list)
    ]


def is_annotation_header(header: str) -> bool:
    """Return whether `header` denotes a role, a treatment or a dose."""
    return bool(
        match_headers(ROLE, [header])
        or match_headers(DOSE, [header])
        or find_treatment_columns([header])
    )


def resolve_column_name(name: str, headers: Iterable[str]) -> str | None:
    """Return the header equal to `name`: exactly, or else ignoring case, or else normalized."""
    header_list = list(headers)
    for normalize in (str, fold_label, normalize_header):
        for header in header_list:
            if normalize(header) == normalize(name.strip()) != "":
                return header
    return None
