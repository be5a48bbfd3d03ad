"""Reads delimited text, plain or gzipped, with or without a preamble.

Arrow parses each block. A block that Arrow rejects (blank or ragged rows, text in a numeric column)
is parsed row by row, which is slower but gives the number of the invalid line.
"""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from hetdb.errors import InputError, format_count
from hetdb.readers.column_names import is_label_column
from hetdb.readers.export import (
    BLOCK_BYTES,
    Block,
    Export,
    Fault,
    NotCellsError,
    build_text_table,
    collect_faults,
)
from hetdb.readers.hashing_file import HashingFile
from hetdb.readers.header import Header, find_header, is_data_row, strip_trailing_blanks
from hetdb.readers.text import count_byte, detect_encoding, find_delimiter, split_rows
from hetdb.readers.type_inference import (
    TypeInference,
    can_be_number,
    detect_decimal_separator,
    is_numeric,
)
from hetdb.readers.wells import extract_well

MAX_LINE_BYTES = 4_000_000
_GZIP_MAGIC = b"\x1f\x8b"
_UTF_16_BOMS = (b"\xff\xfe", b"\xfe\xff")
# Most files have their header within the first count of lines; a long preamble needs the second.
_HEAD_LINE_COUNTS = (8, 300)
_MAX_HEAD_BYTES = 200_000
_COMMON_NULL_VALUES = ["", "nan", "NaN", "NA"]
_MIN_TRUNCATION_CHECK_ROWS = 20
# R's write.table starts each row with its number in quotes, and gives that column no heading.
_R_ROW_NAMES_PATTERN = re.compile(r'".*"\r?\n"\d+".*\n')


class DelimitedFile(Export):
    """A text file with one row per cell."""

    format_name = "delimited text"
    suffixes = (".csv", ".tsv", ".txt", ".tab")
    has_unique_magic = False
    run_scope = "directory"
    is_slow_to_scan = True

    _should_hash = False
    _streamed_hash = ""

    def __init__(self, path: Path) -> None:
        self.path, self.table_name = path, ""
        self.head_rows, header = self._read_head()
        super().__init__(path, header.names)
        self.header, self.metadata = header, header.metadata
        self._sample_rows = header.select_sample_rows(self.head_rows)

    @classmethod
    def open_tables(cls, path: Path) -> Sequence[Export]:
        with path.open("rb") as file:
            first_bytes = file.read(512)
        if b"\0" in first_bytes and not first_bytes.startswith((_GZIP_MAGIC, *_UTF_16_BOMS)):
            raise InputError(f"{path} is damaged, or is not text. Save it again as CSV UTF-8.")
        return [cls(path)]

    def read_sample(self, column: str) -> list[str]:
        position = self.columns.index(column)
        return [row[position] if position < len(row) else "" for row in self._sample_rows]

    def get_opener(self) -> Callable[[], Export]:
        return partial(DelimitedFile, self.path)

    def estimate_size(self) -> int:
        return super().estimate_size() * (10 if self._is_gzipped else 1)

    def start_content_hash(self) -> Callable[[], str]:
        self._should_hash = True
        return lambda: self._streamed_hash or self.compute_content_hash()

    def read_blocks(
        self, columns: Sequence[str], text_columns: Collection[str] = ()
    ) -> Iterator[Block]:
        inference = self._create_type_inference(text_columns)
        line_number = self.header.first_row + 1
        for content in self._read_chunks():
            yield self._parse_block(content, line_number, columns, inference)
            line_number += count_byte(content, b"\n")

    def parse_rows(
        self, content: bytes, columns: Sequence[str], text_columns: Collection[str]
    ) -> Block:
        """Parse `content`, the data rows of other files that have the same header.

        The line numbers in the block's faults are not those of the files.
        """
        return self._parse_block(content, 1, columns, self._create_type_inference(text_columns))

    def _create_type_inference(self, text_columns: Collection[str]) -> TypeInference:
        separator = self._detect_decimal_separator()
        return TypeInference(text_columns, self.notes, separator, self.delimiter)

    @contextmanager
    def _open_stream(self, file: io.RawIOBase) -> Iterator[BinaryIO]:
        """Decompress and transcode `file`, so that each line ends with a newline byte."""
        try:
            with io.BufferedReader(file) as raw:
                self._is_gzipped = raw.peek(2).startswith(_GZIP_MAGIC)
                stream = gzip.GzipFile(fileobj=raw) if self._is_gzipped else raw
                first_bytes = stream.peek(4096)
                if first_bytes.startswith(_UTF_16_BOMS):
                    transcoded = pa.transcoding_input_stream(
                        pa.PythonFile(stream, "r"), "utf-16", "utf-8"
                    )
                    yield io.BufferedReader(transcoded)
                elif b"\r" in first_bytes[:-1] and b"\n" not in first_bytes:
                    # Excel's "CSV (Macintosh)" ends each line with a carriage return only.
                    yield io.BytesIO(stream.read().replace(b"\r", b"\n"))
                else:
                    yield cast(BinaryIO, stream)
        except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeError) as error:
            raise InputError(
                f"{self.name} is truncated or damaged ({error}). Copy or export it again."
            ) from error

    def _read_line(self, stream: BinaryIO) -> bytes:
        line = stream.readline(MAX_LINE_BYTES + 1)
        if len(line) > MAX_LINE_BYTES:
            raise InputError(
                f"{self.name} has a line of over {MAX_LINE_BYTES:,} bytes, which is the limit. "
                "Export fewer measurements."
            )
        return line

    def _read_head(self) -> tuple[list[list[str]], Header]:
        lines: list[bytes] = []
        with self._open_stream(io.FileIO(self.path)) as stream:
            for line_count in _HEAD_LINE_COUNTS:
                while len(lines) < line_count and (line := self._read_line(stream)):
                    lines.append(line)
                    if (
                        len(lines) >= _HEAD_LINE_COUNTS[0]
                        and len(lines) * len(line) > _MAX_HEAD_BYTES
                    ):
                        break
                text = str(detect_encoding(b"".join(lines), self.name))
                self.delimiter = find_delimiter(text)
                rows = split_rows(text, self.delimiter, self.name, is_complete=False)
                if (
                    _R_ROW_NAMES_PATTERN.match(text)
                    and len(rows[1]) == len(rows[0]) + 1
                    and rows[1][-1]
                ):
                    rows[0].insert(0, "")
                header = find_header(rows)
                if header and header.first_row == 1 and len(header.names) > 3:
                    break
        if not text.strip():
            raise InputError(f"{self.name} is empty. Export it again, or delete it.")
        if header is None or not (header.names[1:] or extract_well(self.path.name)):
            raise NotCellsError("no header of column names")
        if header.first_row >= len(rows) and not text.endswith("\n"):
            raise InputError(f"{self.name} is truncated in its header. Copy or export it again.")
        return rows, header

    def _detect_decimal_separator(self) -> str | None:
        rows = self.head_rows[self.header.first_row :]
        has_commas = any("," in value for row in rows for value in row if value[-1:].isdigit())
        if not has_commas and self.delimiter != ";":
            return "." if self.delimiter == "," else None
        return detect_decimal_separator((value for row in rows for value in row), self.delimiter)

    def _read_chunks(self) -> Iterator[bytes]:
        """Yield the data rows as UTF-8, in chunks that end at a row boundary."""
        file = HashingFile(self.path) if self._should_hash else io.FileIO(self.path)
        with self._open_stream(file) as stream:
            for _ in range(self.header.first_row):
                self._read_line(stream)
            while content := stream.read(min(BLOCK_BYTES, 4 * self.estimate_size())):
                content += self._read_line(stream)
                if b'"' in content and count_byte(content, b'"') % 2:
                    content += self._read_until_closing_quote(stream)
                if b"\0" in content:  # An interrupted copy leaves NUL bytes.
                    raise InputError(f"{self.name} is damaged: it has NUL bytes. Copy it again.")
                yield content if content.isascii() else detect_encoding(content, self.name).output()
        if isinstance(file, HashingFile):
            self._streamed_hash = file.get_final_hash()

    def _read_until_closing_quote(self, stream: BinaryIO) -> bytes:
        remainder = b""
        for _ in range(_HEAD_LINE_COUNTS[-1]):
            remainder += self._read_line(stream)
            if remainder.count(b'"') % 2:
                break
        return remainder

    def _parse_block(
        self, content: bytes, first_line: int, columns: Sequence[str], inference: TypeInference
    ) -> Block:
        @cache
        def split_numbered_rows() -> list[tuple[int, list[str]]]:
            rows = split_rows(content.decode(), self.delimiter, self.name, first_line=first_line)
            return [
                (line_number, row)
                for line_number, row in enumerate(rows, start=first_line)
                if is_data_row(row)
            ]

        table = self._parse_with_arrow(content, columns, inference)
        if table is not None:
            block = inference.convert_block(
                table, lambda row: self._format_location(split_numbered_rows()[row][0])
            )
        else:
            valid_rows = [
                (line_number, row)
                for line_number, row in split_numbered_rows()
                if self._is_complete_row(row)
            ]
            table = build_text_table([row for _, row in valid_rows], self.columns, columns)
            block = inference.convert_block(
                table, lambda row: self._format_location(valid_rows[row][0])
            )
            block.faults[:0] = collect_faults(
                self._build_field_count_fault(line_number, row)
                for line_number, row in split_numbered_rows()
                if not self._is_complete_row(row)
            )
        if not content.endswith(b"\n") and not block.faults:
            block.faults += self._check_last_row(content, split_numbered_rows)
        return block

    def _parse_with_arrow(
        self, content: bytes, columns: Sequence[str], inference: TypeInference
    ) -> pa.Table | None:
        """Parse `content` with Arrow. Return None unless every line is exactly one valid row."""
        first_row = self._sample_rows[0] if self._sample_rows else []
        extra_columns = [f"\0{position}" for position in range(len(self.columns), len(first_row))]
        if any(first_row[len(self.columns) :]):
            return None
        numeric_columns = {
            name
            for name, value in zip(self.columns, first_row, strict=False)
            if name not in inference.text_columns
            and not inference.can_group_with_points
            and all(
                map(can_be_number, self.read_sample(name) if is_label_column(name) else [value])
            )
        }
        has_quotes = b'"' in content
        if has_quotes and (
            count_byte(content, b'"') % 2
            or (b" " in content and f'{self.delimiter} "'.encode() in content)
        ):
            return None
        # Each of Arrow's threads parses a block, which must be able to hold a line.
        use_threads = not has_quotes and len(content) > MAX_LINE_BYTES
        for float_columns in (numeric_columns, set()):
            types = {
                name: pa.float64() if name in float_columns else pa.string() for name in columns
            }
            try:
                table = csv.read_csv(
                    pa.py_buffer(content),
                    csv.ReadOptions(
                        column_names=self.columns + extra_columns,
                        use_threads=use_threads,
                        block_size=MAX_LINE_BYTES + 2 if use_threads else len(content) + 1,
                    ),
                    csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=has_quotes),
                    csv.ConvertOptions(
                        column_types=types | dict.fromkeys(extra_columns, pa.null()),
                        include_columns=[*columns, *extra_columns],
                        null_values=_COMMON_NULL_VALUES,
                        decimal_point=inference.decimal_separator or ".",
                        check_utf8=False,
                    ),
                )
            except pa.ArrowInvalid:
                continue
            line_count = count_byte(content, b"\n") + (content[-1:] != b"\n") if has_quotes else 0
            is_irregular = table.num_rows < line_count or _has_blank_row(table)
            return None if is_irregular else table.drop_columns(extra_columns)
        return None

    def _format_location(self, line_number: int) -> str:
        return f"{self.name}, line {line_number:,}"

    def _is_complete_row(self, row: list[str]) -> bool:
        return len(row) >= len(self.columns) and not any(row[len(self.columns) :])

    def _build_field_count_fault(self, line_number: int, row: list[str]) -> Fault:
        field_count = len(row) if len(row) < len(self.columns) else len(strip_trailing_blanks(row))
        return Fault(
            f"{self._format_location(line_number)}: {format_count(field_count, 'field')} where "
            f"the header has {len(self.columns):,}. The row is malformed, or the file is truncated "
            "there: correct the row, or export the file again.",
            dict(zip(self.columns, row[:-1], strict=False)),
        )

    def _check_last_row(
        self, content: bytes, get_numbered_rows: Callable[[], list[tuple[int, list[str]]]]
    ) -> list[Fault]:
        """Return a fault if the last row, which has no line break, appears to be truncated.

        It does if its last value is shorter than every preceding number in that column.
        """
        tail = content[-200_000:].decode(errors="ignore").splitlines()[1:]
        *previous_values, last_value = [
            line.rpartition(self.delimiter)[2].strip() for line in tail
        ] or [""]
        lengths = [len(value) for value in previous_values if is_numeric(value)]
        is_numeric_column = len(lengths) == len(previous_values) >= _MIN_TRUNCATION_CHECK_ROWS
        if is_numeric_column and len(last_value) < min(lengths):
            line, row = get_numbered_rows()[-1]
            message = (
                f"{self._format_location(line)}: the file seems truncated in its last value, "
                f'"{last_value}". Copy or export it again; if it is complete, end it with a '
                "line break."
            )
            return [Fault(message, dict(zip(self.columns, row[:-1], strict=False)))]
        self.notes.append("no line break after the last row: if it was truncated, load it again")
        return []


def _has_blank_row(table: pa.Table) -> bool:
    """Return whether a row may consist only of delimiters, as spreadsheets save an empty row."""
    if any(
        data_type == pa.float64() and not table.column(i).null_count
        for i, data_type in enumerate(table.schema.types)
    ):
        return False
    is_row_blank = None
    for column in table.columns:
        is_text = column.type == pa.string()
        is_value_blank = (
            pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else pc.is_null(column)
        )
        is_row_blank = (
            is_value_blank if is_row_blank is None else pc.and_(is_row_blank, is_value_blank)
        )
        if not pc.any(is_row_blank).as_py():
            return False
    return True
