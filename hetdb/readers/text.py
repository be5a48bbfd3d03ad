"""Decodes delimited text and splits it into rows, for cell tables and plate maps alike."""

import csv
import io
import re
from collections import Counter
from itertools import chain

import charset_normalizer
import numpy as np

from hetdb.errors import InputError

# The first valid encoding is chosen: other text is very unlikely to be valid UTF-8.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# On a tie the earlier delimiter is chosen, since commas may be decimal separators.
DELIMITERS = "\t;,|"
_DELIMITER_SAMPLE_LINES = 200


def detect_encoding(content: bytes, name: str) -> charset_normalizer.CharsetMatch:
    """Decode `content`: `str()` of the result is the text. `name` is the file, for errors."""
    # The default threshold rejects text that is mostly digits and punctuation, as tables are.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it again as CSV UTF-8."
        )
    return min(matches, key=lambda match: ENCODINGS.index(match.encoding))


def count_byte(content: bytes, byte: bytes) -> int:
    """Return `content.count(byte)`, several times faster and without holding the GIL."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(byte)))


def find_delimiter(text: str) -> str:
    """Return the delimiter that gives the same field count on the most lines at the start."""
    lines = [line for line in text.splitlines() if line.strip()][:_DELIMITER_SAMPLE_LINES]
    if lines and lines[0].lower().startswith("sep=") and lines[0][4:5]:  # Excel's own hint
        return lines[0][4]
    if lines and re.fullmatch(r'"[^"]*"( "[^"]*")+', lines[0]):  # R's write.table
        return " "

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        if not any(delimiter in line for line in lines):
            return 0, 0
        try:
            widths = Counter(map(len, csv.reader(lines, delimiter=delimiter)))
        except csv.Error:
            return 0, 0
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    return max(DELIMITERS, key=score_delimiter)


def split_rows(
    text: str, delimiter: str, name: str, first_line: int = 1, is_complete: bool = True
) -> list[list[str]]:
    """Return the stripped fields of each line. A multi-line row is followed by empty rows.

    `name` and `first_line` locate `text` in error messages. If `is_complete` is false, `text` may
    end inside a quoted field.
    """
    # An unclosed quote consumes this extra empty line, which is how it is detected.
    lines = chain(io.StringIO(text, newline=""), ["\n"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[list[str]] = []
    line_number, row = first_line, [""]
    try:
        for row in reader:
            line_number = first_line + len(rows)
            if reader.line_num > len(rows) + 1 and _has_embedded_rows(row, delimiter):
                raise csv.Error
            rows.append([field.strip() for field in row])
            rows.extend([] for _ in range(reader.line_num - len(rows)))
        if row and is_complete:
            raise csv.Error
    except csv.Error as error:
        line_number = first_line + len(rows) if error.args else line_number
        raise InputError(
            f"{name}, line {line_number:,}: a quote is left open, or the file is truncated "
            "within one. Close or delete the quote, or export the file again."
        ) from error
    return rows[:-1]


def _has_embedded_rows(row: list[str], delimiter: str) -> bool:
    """Return whether a multi-line field of `row` contains rows, as between two stray quotes."""
    continuation_lines = (line for field in row for line in field.splitlines()[1:])
    return any(line.count(delimiter) >= max(2, len(row) - 1) for line in continuation_lines)
