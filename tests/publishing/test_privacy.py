"""`publish` copies nothing private, and deletes nothing that it did not write."""

import duckdb
import pytest
import xlsxwriter

from hetdb.errors import InputError
from tests.screens import load_plates, simulate_plate


def read_all_text(path):
    """Return the text values in every table and view of the DuckDB file `path`, by relation."""
    with duckdb.connect(path, read_only=True) as con:
        columns = con.sql(
            "select schema_name, table_name, list(column_name) from duckdb_columns()"
            " where not internal and data_type in ('VARCHAR', 'JSON') group by all"
        ).fetchall()
        return {
            table: str(con.table(f"{schema}.{table}").select(*names).distinct().fetchall())
            for schema, table, names in columns
        }


def test_unused_sheets_paths_and_reference_cells_are_not_published(tmp_path, cli):
    (directory := tmp_path / "private directory").mkdir()
    cells = simulate_plate("P1")
    with xlsxwriter.Workbook(directory / "map.xlsx") as workbook:
        sheet = workbook.add_worksheet("Map")
        rows = [["well", "role"], *cells[["well", "role"]].drop_duplicates().to_numpy()]
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        workbook.add_worksheet("Notes").write(0, 0, "donor Jane Roe")
    screen = load_plates(directory, cells, layout=directory / "map.xlsx", link=True)
    screen.validate(report=directory / "own.html")
    assert "Jane Roe" in read_all_text(screen.path)["map_files"]

    for include_cells in (False, True):
        [path] = screen.publish(directory / "out.duckdb", cells=include_cells)
        texts = read_all_text(path)
        assert [name for name, text in texts.items() if "Jane Roe" in text] == []
        assert [name for name, text in texts.items() if directory.name in text] == []
        assert "'P1.parquet'" in texts["sources"]
        assert ("reference_cells" in texts) == include_cells
        assert cli("sql", path, "from plate_status").status == 0


@pytest.mark.parametrize("parquet", [False, True])
@pytest.mark.parametrize("file_names", [[], ["draft/paper.txt", "hetdb_edition=mine/paper.txt"]])
def test_a_users_files_directory_is_kept(small, tmp_path, parquet, file_names):
    (directory := tmp_path / "out.duckdb.files").mkdir()
    for name in file_names:
        (directory / name).parent.mkdir()
        (directory / name).write_text("mine")
    expected = set(directory.rglob("*"))
    if parquet:
        small.publish(tmp_path / "out.duckdb", parquet=True)
    small.publish(tmp_path / "out.duckdb", parquet=False)
    assert directory.is_dir() and set(directory.rglob("*")) == expected


def test_the_log_of_another_file_is_not_deleted(small, tmp_path):
    (log_path := tmp_path / "out.duckdb.wal").write_text("mine")
    with pytest.raises(InputError, match="for the log of"):
        small.publish(tmp_path / "out.duckdb")
    assert log_path.read_text() == "mine"
