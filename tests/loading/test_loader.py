import os
import shutil
import subprocess
import sys
import time

import pandas as pd
import pyarrow as pa
import pytest

import hetdb
from hetdb.errors import InputError
from hetdb.loading import file_stability
from hetdb.loading.loader import load_sources, remove_plate
from hetdb.readers import block_spool, source_scanner
from hetdb.readers.arrow import MemoryTable
from hetdb.settings import Settings
from hetdb.store.connection import open_store
from tests.exports import write_cells


@pytest.fixture
def con(empty_file, tmp_path_factory):
    with open_store(shutil.copy(empty_file, tmp_path_factory.mktemp("screen") / "s.duckdb")) as con:
        yield con


@pytest.fixture(params=["cached", "spooled", "streamed"])
def read_mode(request, monkeypatch):
    """Parsed cells are kept in memory, in a file, or not at all; the results must agree."""
    if request.param != "cached":
        monkeypatch.setattr(source_scanner, "MAX_CACHE_BYTES", 0)
    if request.param == "streamed":
        monkeypatch.setattr(block_spool, "MAX_SPOOL_BYTES", 0)


def run_load(con, *sources, loading=None, **flags):
    return load_sources(con, sources, Settings().merge_changes({"loading": loading or {}}), **flags)


def fetch_rows(con, query):
    return con.execute(query).fetchall()


def count_cells_by_plate(con):
    cell_counts = dict(fetch_rows(con, "select plate, count(*) from cells group by plate"))
    for table in ("wells", "sources"):
        assert (
            dict(fetch_rows(con, f"select plate, sum(n_cells) from {table} group by plate"))
            == cell_counts
        )
    assert {plate for (plate,) in fetch_rows(con, "select plate from plates")} == set(cell_counts)
    return cell_counts


def test_each_cell_can_be_traced_to_its_file_and_row(con, tmp_path, read_mode):
    path = write_cells(tmp_path / "a.csv", ["P1", "P2"])
    run_load(con, tmp_path)
    trace_query = (
        "select path, source_row, signal from cells join sources using (source_id) order by 2"
    )
    assert fetch_rows(con, trace_query) == [(str(path), row + 1, row + 0.5) for row in range(12)]


def test_a_second_load_parses_nothing(con, tmp_path, monkeypatch):
    write_cells(tmp_path / "a.csv")
    run_load(con, tmp_path)
    before = fetch_rows(con, "from plates")
    monkeypatch.setattr(source_scanner, "open_file", None)
    assert run_load(con, tmp_path).plates == []
    assert fetch_rows(con, "from plates") == before


def test_keys_and_fingerprints_do_not_depend_on_the_order_of_loading(con, tmp_path):
    files = [write_cells(tmp_path / f"{well}.csv", wells=[well]) for well in ("A01", "B02")]
    states = []
    for order in (files, files[::-1]):
        for file in order:
            run_load(con, file)
        states.append(
            (
                fetch_rows(con, "from cells order by all"),
                fetch_rows(con, "select fingerprint from plates"),
            )
        )
        remove_plate(con, "P1")
    assert states[0] == states[1]
    assert count_cells_by_plate(con) == {}


def test_a_file_that_changed_replaces_its_own_cells(con, tmp_path):
    write_cells(tmp_path / "a.csv", ["P1", "P2"])
    write_cells(tmp_path / "b.csv", wells=["C03"])
    run_load(con, tmp_path)
    before = fetch_rows(con, "select fingerprint from plates where plate = 'P1'")
    write_cells(tmp_path / "a.csv", n=5)
    assert run_load(con, tmp_path).plates == ["P1"]
    assert count_cells_by_plate(con) == {"P1": 13, "P2": 6}
    assert fetch_rows(con, "select fingerprint from plates where plate = 'P1'") != before


def test_overwriting_a_file_with_another_plate_keeps_the_earlier_plate(con, tmp_path):
    for plate in ("P1", "P2"):
        run_load(con, write_cells(tmp_path / "export.csv", [plate]))
    run_load(con, write_cells(tmp_path / "export.csv", ["P2"], n=2))
    assert count_cells_by_plate(con) == {"P1": 6, "P2": 4}


def test_a_copied_or_moved_file_adds_nothing(con, tmp_path):
    run_load(con, write_cells(tmp_path / "a.csv"))
    shutil.copy(tmp_path / "a.csv", tmp_path / "b.csv")
    assert run_load(con, tmp_path).plates == []
    write_cells(tmp_path / "a.csv", wells=["C03"])
    run_load(con, tmp_path)
    assert count_cells_by_plate(con) == {"P1": 9}
    assert fetch_rows(con, "select path from sources where n_cells = 6") == [
        (str(tmp_path / "b.csv"),)
    ]


def test_another_file_with_the_same_wells_needs_replace(con, tmp_path):
    old = write_cells(tmp_path / "a.csv")
    new = write_cells(tmp_path / "b.csv", wells=["B02"], start=100, n=2)
    run_load(con, old)
    with pytest.raises(InputError, match=r"b\.csv has cells in 1 well .*B02.*a\.csv.*--replace"):
        run_load(con, new)
    assert count_cells_by_plate(con) == {"P1": 6}
    run_load(con, new, replace=True)
    assert run_load(con, tmp_path, replace=True).plates == []
    assert fetch_rows(con, "select well, min(signal) from cells group by 1 order by 1") == [
        ("A01", 0.5),
        ("B02", 100.5),
    ]
    run_load(con, old, replace=True)
    assert fetch_rows(con, "select count(*), max(signal) from cells") == [(6, 5.5)]
    assert count_cells_by_plate(con) == {"P1": 6}


def test_files_of_other_fields_or_with_append_add_to_a_well(con, tmp_path):
    run_load(con, *(write_cells(tmp_path / f"{field}.csv", field=field) for field in (1, 2)))
    run_load(con, write_cells(tmp_path / "more.csv", start=50), append=True)
    assert count_cells_by_plate(con) == {"P1": 18}


def test_two_new_files_with_the_same_wells_exclude_the_plate(con, tmp_path):
    for start, plate in enumerate(["P1", "P1", "P2"]):
        write_cells(tmp_path / f"{start}.csv", [plate], start=start)
    assert "Load only one" in run_load(con, tmp_path, replace=True).errors[0]
    assert count_cells_by_plate(con) == {"P2": 6}


@pytest.mark.parametrize("bad_row", ["P2,A01,1,2", "P2,A01,oops", "P2,Z999,1"])
def test_a_bad_row_excludes_its_whole_plate_and_no_other(con, tmp_path, read_mode, bad_row):
    path = write_cells(tmp_path / "a.csv", ["P1", "P2", "P3"])
    write_cells(tmp_path / "b.csv", ["P2"], ["C03"])
    valid_text = path.read_text()
    path.write_text(f"{valid_text}{bad_row}\n")
    for _ in range(2):
        (error,) = run_load(con, tmp_path).errors
        assert "a.csv, line 20" in error
        assert count_cells_by_plate(con) == {"P1": 6, "P3": 6}
    path.write_text(valid_text)
    assert run_load(con, tmp_path).errors == []
    assert count_cells_by_plate(con) == {"P1": 6, "P2": 9, "P3": 6}


@pytest.mark.parametrize("content", ["", "plate,we", "plate,well,signal\nP1,A01,1\nP1,A"])
def test_a_corrupted_file_keeps_its_stored_cells(con, tmp_path, read_mode, content):
    run_load(con, write_cells(tmp_path / "a.csv"))
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=r"a\.csv"):
        run_load(con, tmp_path)
    assert count_cells_by_plate(con) == {"P1": 6}


def test_an_empty_well_file_excludes_the_plate_of_the_most_similar_path(con, tmp_path):
    for plate in ("P1", "P2"):
        write_cells(tmp_path / f"run[{plate[1]}].A01.csv", [plate], ["A01"])
    (tmp_path / "run[2].A02.csv").touch()
    assert "is empty" in run_load(con, tmp_path).errors[0]
    assert count_cells_by_plate(con) == {"P1": 3}


KILLED_LOAD_SCRIPT = """
import os, sys
from pathlib import Path
from hetdb.loading import cell_writer, loader
from hetdb.store.connection import open_store
from hetdb.settings import Settings

loader._BYTES_PER_TRANSACTION = cell_writer._BYTES_PER_STATEMENT = 1
add_block, call_indexes = cell_writer.CellWriter.add_block, iter(range(3))

def add_block_then_exit(*arguments):
    add_block(*arguments)
    if next(call_indexes) == 2:
        os._exit(9)

cell_writer.CellWriter.add_block = add_block_then_exit
loader.load_sources(open_store(Path(sys.argv[1])), [sys.argv[2]], Settings())
"""


def test_a_killed_load_leaves_complete_plates_and_can_be_resumed(empty_file, tmp_path):
    for plate in ("P1", "P2"):
        for well in ("A01", "B02"):
            write_cells(tmp_path / "in" / f"{well}_{plate}.csv", [plate], [well])
    path = shutil.copy(empty_file, tmp_path / "s.duckdb")
    assert (
        subprocess.run([sys.executable, "-c", KILLED_LOAD_SCRIPT, path, tmp_path / "in"]).returncode
        == 9
    )
    with open_store(path) as con:
        assert count_cells_by_plate(con) == {"P1": 6}
        run_load(con, tmp_path / "in")
        assert count_cells_by_plate(con) == {"P1": 6, "P2": 6}


@pytest.mark.parametrize(
    ("column", "prefix"), [("Timepoint", "t"), ("Plane", "z"), ("Day", "day ")]
)
def test_repeats_are_separate_plates_unless_pooled(con, tmp_path, read_mode, column, prefix):
    frames = [pd.read_csv(write_cells(tmp_path / "a.csv", **{column: n})) for n in (1, 2)]
    pd.concat(frames).to_csv(tmp_path / "a.csv", index=False)
    run_load(con, tmp_path)
    run_load(con, write_cells(tmp_path / "b.csv", **{column: 3}))
    assert count_cells_by_plate(con) == {f"P1 {prefix}{n}": 6 for n in (1, 2, 3)}
    assert fetch_rows(con, "select distinct barcode from plates") == [("P1",)]
    run_load(con, tmp_path, loading={"pool": [column]}, append=True)
    assert count_cells_by_plate(con) == {"P1": 18}


def test_a_time_column_that_is_constant_per_well_does_not_split_the_plate(con, tmp_path):
    for hours, well in enumerate(["A01", "B02"]):
        write_cells(tmp_path / f"{well}.csv", wells=[well], time=hours)
    run_load(con, tmp_path)
    assert count_cells_by_plate(con) == {"P1": 6}


def test_one_name_for_a_file_of_several_plates_does_not_pool_them(con, tmp_path):
    run_load(con, write_cells(tmp_path / "a.csv", ["P1", "P2"]), plate="X")
    assert count_cells_by_plate(con) == {"X plate P1": 6, "X plate P2": 6}


def test_later_files_may_add_omit_and_change_the_case_of_columns(con):
    well_column = {"well": ["A01"]}
    run_load(
        con,
        pa.table(well_column | {"area": [1], "Area": [2], "compound": [12], "x": [5]}),
        plate="1",
    )
    run_load(
        con,
        pa.table(well_column | {"Area": [3], "COMPOUND": ["DMSO"], "x": ["high"], "new": [4.5]}),
        plate="2",
    )
    assert fetch_rows(
        con, "select area, Area_1, compound, x, x_1, new from cells order by plate"
    ) == [
        (1, 2, "12", 5, None, None),
        (None, 3, "DMSO", None, "high", 4.5),
    ]
    assert ("Area_1", "Area") in fetch_rows(con, "from cell_columns")


def test_hundreds_of_new_columns_keep_earlier_cells_and_comments(con, tmp_path):
    uncommented_count_query = (
        "select count(*) - count(comment) from duckdb_columns() where table_name = 'cell_data'"
    )
    run_load(con, write_cells(tmp_path / "a.csv"))
    run_load(con, pa.table({"well": ["A01"]} | {f"x{n}": [n] for n in range(150)}), plate="P2")
    assert fetch_rows(con, "select sum(signal), sum(x149) from cells") == [(18, 149)]
    assert fetch_rows(con, uncommented_count_query) == [(0,)]


def test_names_with_quotes_and_sql_stay_names(con, tmp_path):
    name, plate = 'a"b [%]; drop table plates --', "O'Neil'); --"
    run_load(con, write_cells(tmp_path / "it's [1]*.csv", [plate], source_row=7, **{name: 2}))
    frame = con.table("cells").df()
    assert (frame["plate"][0], frame[name].sum(), frame["source_row_1"].sum()) == (plate, 12, 42)


def test_tables_from_python_load_once_and_named_ones_replace_themselves(con):
    frame = pd.DataFrame({"plate": 7, "well": pd.Categorical(["a1", "a1"]), "x": [1, "2.5"]})
    for _ in range(2):
        run_load(con, frame.set_index("plate"))
    for value in (1.0, 2.0):
        run_load(con, MemoryTable(pa.table({"plate": ["P"], "well": ["A1"], "x": [value]}), "mine"))
    assert fetch_rows(con, "select plate, sum(x) from cells group by 1 order by 1") == [
        ("7", 3.5),
        ("P", 2),
    ]


def test_a_removed_plate_is_restored_by_naming_its_file(con, tmp_path):
    run_load(con, write_cells(tmp_path / "a.csv", ["P1", "P2"]))
    remove_plate(con, "P1")
    assert count_cells_by_plate(con) == {"P2": 6}
    assert run_load(con, tmp_path).plates == []
    assert run_load(con, tmp_path / "a.csv").plates == ["P1"]


def test_an_unknown_plate_aborts_the_whole_removal(empty_file, tmp_path):
    screen = hetdb.Screen(shutil.copy(empty_file, tmp_path / "s.duckdb"))
    screen.load(write_cells(tmp_path / "a.csv"))
    with pytest.raises(InputError, match='no plate "P7"'):
        screen.remove("P1", "P7")
    assert list(screen.load()["plate"]) == ["P1"]


def test_a_plate_is_deferred_while_any_of_its_files_is_recently_modified(con, tmp_path):
    for name, plate, mtime_offset in (
        ("A01", "P1", -900),
        ("B02", "P1", 0),
        ("C03", "P2", -900),
        ("D04", "P3", 9_000),
    ):
        path = write_cells(tmp_path / f"{name}.csv", [plate], [name])
        os.utime(path, (time.time() + mtime_offset,) * 2)
    report = run_load(con, tmp_path, loading={"settle_seconds": 600}, wait_for_stable_files=True)
    assert (report.plates, report.deferred_plates, report.errors) == (["P2", "P3"], ["P1"], [])


def test_a_short_settle_time_is_awaited_and_plates_changed_meanwhile_are_deferred(
    con, tmp_path, monkeypatch
):
    def sleep(seconds):
        write_cells(tmp_path / "c.csv", ["P2"], ["C03"])
        later = time.time() + seconds
        monkeypatch.setattr(file_stability.time, "time", lambda: later)

    monkeypatch.setattr(file_stability.time, "sleep", sleep)
    for plate in ("P1", "P2"):
        write_cells(tmp_path / f"{plate}.csv", [plate])
    report = run_load(con, tmp_path, wait_for_stable_files=True)
    assert (report.plates, report.deferred_plates) == (["P1"], ["P2"])
