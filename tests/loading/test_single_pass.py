"""A load parses each text file once, and stores the same cells wherever they are kept meanwhile."""

import errno
import gzip
import hashlib
import io
import shutil
from unittest import mock

import pytest

from hetdb.loading import cell_writer
from hetdb.loading.loader import load_sources
from hetdb.readers import block_spool, delimited, source_scanner
from hetdb.readers.delimited import DelimitedFile
from hetdb.settings import Settings
from hetdb.store.connection import open_store
from tests.exports import scan_path, write_cells, write_file

TRACE_QUERY = """
    select cells.plate, well, parse_filename(path), source_row, signal
    from cells join sources using (source_id) order by all
"""


@pytest.fixture
def con(empty_file, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(source_scanner, "MAX_CACHE_BYTES", 0)
    with open_store(shutil.copy(empty_file, tmp_path_factory.mktemp("screen") / "s.duckdb")) as con:
        yield con


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode())],
)
def test_the_hash_is_computed_while_parsing(tmp_path, monkeypatch, encode):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5_000)
    monkeypatch.setattr(DelimitedFile, "compute_content_hash", None)
    content = encode("plate,well,signal\n" + "".join(f"P1,A01,{n}.5\n" for n in range(20_000)))
    (source,) = scan_path(write_file(tmp_path, content)).sources
    assert source.content_hash == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("spool_state", ["ample", "small", "disk full"])
def test_a_file_is_parsed_again_only_if_the_spool_is_full(con, tmp_path, monkeypatch, spool_state):
    class FullFile(io.BytesIO):
        def write(self, content):
            if self.tell() > 20_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content)

    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2_000)
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 700)  # Arrow parses each block in parts.
    path = write_cells(tmp_path / "a.csv", ["P1", "P2"], n=500)
    if spool_state == "small":
        monkeypatch.setattr(block_spool, "MAX_SPOOL_BYTES", path.stat().st_size)
    elif spool_state == "disk full":
        monkeypatch.setattr(block_spool.tempfile, "TemporaryFile", lambda **_: FullFile())
    with mock.patch.object(
        DelimitedFile, "_read_chunks", autospec=True, side_effect=DelimitedFile._read_chunks
    ) as read_chunks:
        load_sources(con, [path], Settings())
    assert (read_chunks.call_count == 1) == (spool_state == "ample")
    assert con.execute(TRACE_QUERY).fetchall() == [
        (f"P{row // 1000 + 1}", ("A01", "B02")[row // 500 % 2], "a.csv", row + 1, row + 0.5)
        for row in range(2_000)
    ]


def test_rows_that_wait_for_a_whole_row_group_are_written_once(con, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    monkeypatch.setattr(cell_writer, "ROW_GROUP_SIZE", 70)
    monkeypatch.setattr(cell_writer, "_BYTES_PER_STATEMENT", 10_000)
    load_sources(con, [write_cells(tmp_path / "a.csv", ["P1", "P2"], n=250)], Settings())
    rows = con.execute("select plate, source_row, signal from cells order by source_row").fetchall()
    assert rows == [(f"P{row // 500 + 1}", row + 1, row + 0.5) for row in range(1_000)]


def test_an_error_that_stops_the_parser_excludes_the_later_plates_too(con, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 50_000)
    rows = "P1,A01,1.5\n" * 5_000 + "P1,A01,oops\n" * 1_100 + "P1,A01,1.5\n" * 9_000
    write_file(tmp_path, f"plate,well,signal\n{rows}P2,A01,1.5\n")
    write_cells(tmp_path / "others.csv", ["P2", "P3"], ["C03"])
    report = load_sources(con, [tmp_path], Settings())
    assert report.plates == ["P3"]
    assert 'line 5,002: "oops" is not a number' in report.errors[0]


def test_small_files_that_are_written_together_keep_their_own_rows(con, tmp_path):
    expected_rows = []
    for number in range(1, 25):
        # Runs of files have the same plate, and every fifth file has a second one.
        plates = [f"P{number // 4 % 2}"] * (2 + number % 3) + ["P9"] * (number % 5 == 0)
        rows = [
            (plate, f"A{number:02}", f"{number:02}.csv", row, number + row / 8)
            for row, plate in enumerate(plates, start=1)
        ]
        lines = (f"{plate},{well},1,{row},{signal}\n" for plate, well, _, row, signal in rows)
        write_file(tmp_path, "plate,well,field,Object No,signal\n" + "".join(lines), rows[0][2])
        expected_rows += rows
    assert load_sources(con, [tmp_path], Settings()).cell_count == len(expected_rows)
    assert con.execute(TRACE_QUERY).fetchall() == sorted(expected_rows)
    counts_query = "select source_id, count(*) from cells group by all order by all"
    assert (
        con.execute("select source_id, n_cells from sources order by all").fetchall()
        == con.execute(counts_query).fetchall()
    )
