"""Converts every column to doubles or text, parsing numbers in any regional notation."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hetdb.errors import InputError
from hetdb.readers.column_names import is_label_column
from hetdb.readers.export import Block, Fault, collect_faults
from hetdb.readers.sheets import to_text

# In lower case.
MISSING_VALUE_TOKENS = (
    *("", "-", "--", "–", "—", "?", "."),
    *("nan", "-nan", "-nan(ind)", "na", "n/a", "n.a.", "nd", "n.d.", "null", "none", "<na>", "\\n"),
    # Spreadsheet error values, in English, German and French.
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
    *("#nv", "#wert!", "#zahl!", "#valeur!"),
)
_UNSIGNED_NUMBER_REGEX = r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_NUMBER_REGEX = rf"(?i)^[+-]?({_UNSIGNED_NUMBER_REGEX}|inf|infinity)$"
_PLAIN_INTEGER_REGEX = r"^(0|[1-9]\d{0,14})$"
# A double would lose a code's leading zeros, or its digits past the fifteenth.
_CODE_PATTERN = re.compile(r"0\d+|\d{16,}")
_LENIENT_NUMBER_PATTERN = re.compile(r"[+\-−]?([\d.,][\d.,'’\s]*(e[+-]?\d+)?|inf|infinity|∞)", re.I)
_LEADING_GROUP_REGEX = r"[+\-−]?[1-9]\d{0,2}"
_DECIMAL_PATTERNS = {
    separator: re.compile(rf"[+\-−]?[\d{grouping_separator}'’\s]*\{separator}\d+(e[+-]?\d+)?", re.I)
    for separator, grouping_separator in (".,", ",.")
}
_AMBIGUOUS_PATTERN = re.compile(rf"{_LEADING_GROUP_REGEX}[.,]\d{{3}}")
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"[<>~$€£+-]?\d[\d.,]*\s*\D{0,6}")
_MAX_EXACT_INTEGER = 2**53
_TYPE_SAMPLE_SIZE = 8
_SEPARATOR_SAMPLE_ROWS = 1_000


def is_numeric(text: str) -> bool:
    """Return whether `text` looks like a number, with either decimal separator."""
    return bool(_LENIENT_NUMBER_PATTERN.fullmatch(text))


def can_be_number(text: str) -> bool:
    """Return whether `text` may occur in a numeric column: a missing value, or a number.

    Identifiers with leading zeros or more than 15 digits are not numbers.
    """
    return text.lower() in MISSING_VALUE_TOKENS or (
        is_numeric(text) and not _CODE_PATTERN.fullmatch(text)
    )


def detect_decimal_separator(values: Iterable[str], delimiter: str) -> str | None:
    """Return the decimal separator that `values` use, or None if they are all ambiguous."""
    candidates = [value for value in values if "," in value or "." in value]
    votes = {
        separator: sum(
            bool(pattern.fullmatch(candidate)) and not _AMBIGUOUS_PATTERN.fullmatch(candidate)
            for candidate in candidates
        )
        for separator, pattern in _DECIMAL_PATTERNS.items()
    }
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if any("," in value and _AMBIGUOUS_PATTERN.fullmatch(value) for value in candidates):
        return "," if delimiter == ";" else None
    return None


class TypeInference:
    """Parses the string columns of one file as numbers, keeping decisions between blocks.

    `text_columns` stay text. Messages for the user are appended to `notes`. A `decimal_separator`
    of None is detected from the values and the file's `delimiter`.
    """

    def __init__(
        self,
        text_columns: Collection[str],
        notes: list[str],
        decimal_separator: str | None = ".",
        delimiter: str = "",
    ) -> None:
        self._notes = notes
        self.text_columns = set(text_columns)
        self.numeric_columns: set[str] = set()
        self.decimal_separator = decimal_separator
        self._delimiter = delimiter

    @property
    def can_group_with_points(self) -> bool:
        """Whether "1.020" may mean 1020: semicolon delimiters suggest a decimal comma."""
        return self.decimal_separator is None and self._delimiter == ";"

    def convert_block(self, table: pa.Table, locate_row: Callable[[int], str]) -> Block:
        """Return `table` with its numeric columns parsed. Text in a numeric column is a fault."""
        faults: list[Fault] = []
        for position, field in enumerate(table.schema):
            if field.type != pa.string():
                if table.column(position).null_count < table.num_rows:
                    self.numeric_columns.add(field.name)
                continue
            column = pc.utf8_trim_whitespace(table.column(position))
            if field.name not in self.text_columns:
                column, invalid_rows = self._convert_column(field.name, column, locate_row)
                faults += collect_faults(
                    _generate_non_numeric_faults(table, field.name, invalid_rows, locate_row)
                )
            table = table.set_column(position, field.name, column)
        return Block(table, locate_row, faults)

    def _convert_column(
        self, name: str, column: pa.ChunkedArray, locate_row: Callable[[int], str]
    ) -> tuple[pa.ChunkedArray, Iterable[int]]:
        sample_indexes = np.linspace(
            0, len(column) - 1, min(len(column), _TYPE_SAMPLE_SIZE)
        ).astype(np.int64)
        sample = [value or "" for value in column.take(sample_indexes).to_pylist()]
        if (
            name not in self.numeric_columns
            and len(sample) > 1
            and not any(map(can_be_number, sample))
        ):
            return self._register_text_column(
                name, column, any(map(_NUMBER_WITH_UNIT_PATTERN.fullmatch, sample))
            )
        is_missing = pc.is_in(pc.utf8_lower(column), pa.array([*MISSING_VALUE_TOKENS, None]))
        present = pc.if_else(is_missing, None, column)
        normalized = self._normalize_numbers(present, name, locate_row)
        is_number = pc.match_substring_regex(normalized, _NUMBER_REGEX)
        invalid_rows = np.flatnonzero(pc.fill_null(pc.invert(is_number), False).to_numpy())
        number_count = len(column) - present.null_count - len(invalid_rows)
        is_new = name not in self.numeric_columns
        is_text = len(invalid_rows) and (
            is_label_column(name) or (is_new and len(invalid_rows) > number_count)
        )
        if is_text or (is_new and _has_code_values(present, name)):
            return self._register_text_column(name, column, number_count > 0)
        if number_count:
            self.numeric_columns.add(name)
        return pc.if_else(is_number, normalized, None).cast(pa.float64()), invalid_rows

    def _register_text_column(
        self, name: str, column: pa.ChunkedArray, has_numbers: bool
    ) -> tuple[pa.ChunkedArray, Iterable[int]]:
        self.text_columns.add(name)
        if has_numbers and not is_label_column(name):
            self._notes.append(f'"{name}" is stored as text, as its values are not plain numbers')
        return column, []

    def _normalize_numbers(
        self, column: pa.ChunkedArray, name: str, locate_row: Callable[[int], str]
    ) -> pa.ChunkedArray:
        """Rewrite the numbers in `column` with a decimal point and without thousands separators."""
        point_regex = r"\." if self.can_group_with_points else r"\..*\."
        needs_normalizing = pc.any(
            pc.match_substring_regex(column, rf"[,'’−∞\pZ]|{point_regex}")
        ).as_py()
        if not needs_normalizing and self.decimal_separator != ",":
            return column
        # A column's own separator takes precedence: a spreadsheet may convert only some columns.
        column_separator = detect_decimal_separator(
            column.drop_null()[:_SEPARATOR_SAMPLE_ROWS].to_pylist(), ""
        )
        if not (column_separator or self.decimal_separator):
            self._resolve_decimal_separator(column, name, locate_row)
        separator = column_separator or self.decimal_separator or "."
        self.decimal_separator = self.decimal_separator or column_separator
        grouping = r"\." if separator == "," else ","
        column = pc.replace_substring(pc.replace_substring(column, "−", "-"), "∞", "inf")
        grouped_regex = rf"^{_LEADING_GROUP_REGEX}([{grouping}'’\pZ]\d{{3}})+(\{separator}\d*)?$"
        ungrouped = pc.replace_substring_regex(column, rf"[{grouping}'’\pZ]", "")
        column = pc.if_else(pc.match_substring_regex(column, grouped_regex), ungrouped, column)
        if separator == ".":
            return column
        # With decimal commas, a remaining point is invalid; "x" makes the value fail to parse.
        return pc.replace_substring(pc.replace_substring(column, ".", "x"), ",", ".")

    def _resolve_decimal_separator(
        self, column: pa.ChunkedArray, name: str, locate_row: Callable[[int], str]
    ) -> None:
        values = [value or "" for value in column.to_pylist()]
        self.decimal_separator = detect_decimal_separator(values, self._delimiter)
        # In a column that also has integers such as 950, "1.020" may well mean 1020.
        is_point_ambiguous = self.can_group_with_points and any(map(str.isdigit, values))
        for row, value in enumerate(values if self.decimal_separator is None else []):
            if ("," in value or is_point_ambiguous) and _AMBIGUOUS_PATTERN.fullmatch(value):
                as_integer, as_decimal = re.sub("[.,]", "", value), value.replace(",", ".")
                raise InputError(
                    f'{locate_row(row)}: "{value}" in column "{name}" may be {as_integer} or '
                    f"{as_decimal}. Save the file with commas between fields, decimal points and "
                    "no thousands separators."
                )


def convert_label_column(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the key `column` as doubles if its values are numbers, and otherwise as text."""
    if get_storage_type(column.type) == pa.float64():
        return column.cast(pa.float64(), safe=False)
    column = column.cast(pa.string())
    if pc.all(pc.match_substring_regex(column.unique(), _PLAIN_INTEGER_REGEX)).as_py():
        return column.cast(pa.float64())
    if len(column) and can_be_number(to_text(column[0].as_py())):
        block = TypeInference(text_columns=(), notes=[]).convert_block(
            pa.table({"label": column}), lambda row: name
        )
        return block.table[0]
    return column


def _has_code_values(column: pa.ChunkedArray, name: str) -> bool:
    values = column.drop_null()
    sample = values if is_label_column(name) else values[:1]
    return bool(pc.any(pc.match_substring_regex(sample, f"^({_CODE_PATTERN.pattern})$")).as_py())


def _generate_non_numeric_faults(
    table: pa.Table, name: str, rows: Iterable[int], locate_row: Callable[[int], str]
) -> Iterator[Fault]:
    for row in rows:
        (values,) = table.slice(row, 1).to_pylist()
        yield Fault(
            f'{locate_row(row)}: "{values[name][:60]}" is not a number, as the rest of column '
            f'"{name}" is. Correct or empty it, or leave the column out with --features.',
            values,
        )


def get_storage_type(data_type: pa.DataType) -> pa.DataType | None:
    """Return the type that `data_type` is stored as, or None for nested and binary types."""
    if pa.types.is_dictionary(data_type):
        return get_storage_type(data_type.value_type)
    if pa.types.is_null(data_type):
        return data_type
    numeric_predicates = (
        pa.types.is_floating,
        pa.types.is_integer,
        pa.types.is_decimal,
        pa.types.is_boolean,
    )
    if any(predicate(data_type) for predicate in numeric_predicates):
        return pa.float64()
    return None if pa.types.is_nested(data_type) or "binary" in str(data_type) else pa.string()


def cast_to_storage_types(table: pa.Table, text_columns: Collection[str]) -> pa.Table:
    """Cast the columns to doubles or text, except `text_columns`, which `encode_labels` formats."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        data_type = get_storage_type(column.type)
        if column.type != data_type and name not in text_columns:
            column = column.cast(
                pa.string() if _has_inexact_integers(column) else data_type, safe=False
            )
        columns.append(column)
    return pa.table(columns, names=table.column_names)


def _has_inexact_integers(column: pa.ChunkedArray) -> bool:
    if column.type not in (pa.int64(), pa.uint64()):
        return False
    return any(
        abs(bound or 0) > _MAX_EXACT_INTEGER for bound in pc.min_max(column).as_py().values()
    )
