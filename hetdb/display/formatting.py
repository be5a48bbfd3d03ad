"""Formats names and numbers for labels and tables."""

import re
from collections import Counter
from functools import lru_cache

# A subquery of each replicate set's display name. Wells with no treatment are grouped by their
# position on a plate map, and their `replicate_group` is a hash. Such a set is named after its
# analysed wells, so never after a failed plate that it excludes.
REPLICATE_SET_NAMES_SQL = """(
    select
        readout,
        replicate_group,
        if(
            count(treatment) > 0,
            replicate_group,
            concat(min(plate || ' ' || well), ' and ' || nullif(count(*) - 1, 0) || ' more')
        ) as set_name
    from analysis_wells
    where replicate_group is not null and mean is not null
    group by readout, replicate_group
)"""

# A name's tokens: numbers and words with the separators before them, or else single characters.
_TOKEN_PATTERNS = (re.compile(r"[\W_]*(?:\d+|[^\W\d_]+)|[\W_]+"), re.compile(r"(?s)."))


def truncate_label(name: str, max_length: int = 26, peers: frozenset[str] = frozenset()) -> str:
    """Shorten `name` to `max_length` with ellipses.

    If `peers` contains `name`, its label differs from those of the other names in `peers`.
    """
    if len(name) > max_length and name in peers:
        return _build_distinct_labels(peers, max_length)[name]
    name = " ".join(name.split())
    head_length = (max_length - 1) // 3
    tail_length = max_length - 1 - head_length
    return name if len(name) <= max_length else f"{name[:head_length]}…{name[-tail_length:]}"


@lru_cache(32)
def _build_distinct_labels(names: frozenset[str], max_length: int) -> dict[str, str]:
    """Return a distinct label for each of `names` that is longer than `max_length`.

    It keeps their ends if those differ, else their rarest tokens, and else appends a number.
    """
    long_names = sorted(name for name in names if len(name) > max_length)
    labels = [truncate_label(name, max_length) for name in long_names]
    for pattern in _TOKEN_PATTERNS:
        if len(set(labels)) < len(labels):
            token_lists = [pattern.findall(name) for name in long_names]
            counts = Counter(item for tokens in token_lists for item in enumerate(tokens))
            labels = [_keep_rarest_tokens(tokens, counts, max_length) for tokens in token_lists]
    if len(set(labels)) < len(labels):
        suffixes = (f"#{number}" for number in range(1, len(labels) + 1))
        labels = [
            label[: max(max_length - len(suffix), 0)] + suffix
            for label, suffix in zip(labels, suffixes, strict=True)
        ]
    return dict(zip(long_names, labels, strict=True))


def _keep_rarest_tokens(
    tokens: list[str], counts: Counter[tuple[int, str]], max_length: int
) -> str:
    """Join the `tokens` with the lowest `counts` (by index and token), then their neighbours."""
    frequencies = [counts[item] for item in enumerate(tokens)]
    rarest = frequencies.index(min(frequencies))
    kept: set[int] = set()
    label = "…"
    for index in sorted(range(len(tokens)), key=lambda i: (frequencies[i], abs(i - rarest), i)):
        parts = (token if i == index or i in kept else "…" for i, token in enumerate(tokens))
        candidate = re.sub(r"…[\W_]*", "…", "".join(parts))
        if len(candidate) <= max_length:
            label = candidate
            kept.add(index)
        elif kept and frequencies[index] == max(frequencies):
            break
    return label


def format_significant(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits: 0.0312, 25,400 or −1.5."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    is_integer = 10 ** (min(digits, 4) - 1) <= abs(rounded) < 1e9 and rounded.is_integer()
    return (f"{rounded:,.0f}" if is_integer else f"{rounded:.{digits}g}").replace("-", "−")
