import gc
import weakref
from unittest import mock

import pytest

from hetdb import Screen
from hetdb.readers import block_spool, csv_batch, source_scanner
from tests.exports import scan_path, write_file


@pytest.mark.parametrize("last_row", ["", "\n", "P1,B02,1,9,oops\n"])
@pytest.mark.parametrize("cache_bytes", [0, 10**6])
def test_batched_files_give_the_same_sources_as_separate_scans(
    tmp_path, monkeypatch, last_row, cache_bytes
):
    monkeypatch.setattr("hetdb.readers.source_scanner.MAX_CACHE_BYTES", cache_bytes)
    for number in range(1, 13):
        rows = "".join(f"P{number % 2},A{number},1,{n},{number * n}.5\n" for n in range(number))
        ending = last_row if number == 5 else ""
        write_file(tmp_path, f"plate,well,field,Object No,x\n{rows}{ending}", f"{number:02}.csv")

    def summarize_source(source):
        cells = [(c.wells.to_pylist(), c.measurements.to_pydict()) for c in source.read_cells()]
        return source.name, source.content_hash, list(source.parts), source.problems, cells

    expected = [summarize_source(scan_path(path).sources[0]) for path in sorted(tmp_path.iterdir())]
    assert list(map(summarize_source, scan_path(tmp_path).sources)) == expected


@pytest.fixture
def uncached_exports(tmp_path, monkeypatch):
    """A directory of 12 files in three batches, whose cells the scan does not keep."""
    monkeypatch.setattr(source_scanner, "MAX_CACHE_BYTES", 0)
    monkeypatch.setattr(block_spool, "MAX_SPOOL_BYTES", 0)
    monkeypatch.setattr(source_scanner, "_MAX_FILES_PER_TASK", 4)
    (directory := tmp_path / "exports").mkdir()
    for number in range(1, 13):
        text = f"plate,well,field,Object No,x\nP1,A{number},1,1,{number}.5\n"
        write_file(directory, text, f"{number:02}.csv")
    return directory


def test_each_batch_is_parsed_once_and_the_oldest_is_evicted(uncached_exports):
    sources = scan_path(uncached_exports).sources
    with mock.patch.object(csv_batch, "read_csv_batch", wraps=csv_batch.read_csv_batch) as parse:
        blocks = [weakref.ref(block) for source in sources for block in source.read_cells()]
    assert parse.call_count == 3
    # The first file of each batch is read separately, and is never cached.
    cached_indexes = [index for index, block in enumerate(blocks) if block() is not None]
    assert cached_indexes == [5, 6, 7, 9, 10, 11]
    for source in sources:
        source.release_cells()
    gc.collect()
    assert all(block() is None for block in blocks)


def test_parsed_batches_are_freed_when_the_load_ends(uncached_exports, tmp_path, monkeypatch):
    blocks, read_csv_batch = [], csv_batch.read_csv_batch

    def record_blocks(resolver, paths):
        files = read_csv_batch(resolver, paths)
        blocks.extend(weakref.ref(file.cells) for file in files)
        return files

    monkeypatch.setattr(csv_batch, "read_csv_batch", record_blocks)
    Screen(tmp_path / "screen.duckdb").load(uncached_exports)
    gc.collect()
    assert blocks
    assert all(block() is None for block in blocks)
