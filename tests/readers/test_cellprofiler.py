import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from hetdb import Screen
from hetdb.errors import InputError
from hetdb.readers import delimited, sqlite
from tests.exports import list_problems, read_cells, scan_path


def simulate_run(seed=0, wells=("A01", "A02", "B01")):
    """Return tables with shuffled rows, whose cells and nuclei are numbered independently."""
    rng = np.random.default_rng(seed)
    images = pd.DataFrame(
        {"ImageNumber": [1, 2, 3], "Metadata_Plate": "01", "Metadata_Well": wells}
    )

    def build_objects(count, **columns):
        keys = {
            "ImageNumber": np.repeat([1, 2, 3], count),
            "ObjectNumber": np.tile(np.arange(count) + 1, 3),
        }
        frame = pd.DataFrame(keys | columns | {"Area": rng.random(3 * count).round(6)})
        return frame.sample(frac=1, random_state=seed)

    parents = np.concatenate([rng.permutation(21)[:12] for _ in range(3)])  # 0 is no parent
    return {
        "Image": images,
        "Nuclei": build_objects(20),
        "Cells": build_objects(12, Parent_Nuclei=parents),
        "Spots": build_objects(25, Parent_Cells=rng.integers(0, 13, 75)),
    }


def join_with_pandas(tables):
    cells = tables["Cells"].merge(tables["Image"], how="left")
    nuclei = tables["Nuclei"].set_index(["ImageNumber", "ObjectNumber"])["Area"]
    spots = tables["Spots"].groupby(["ImageNumber", "Parent_Cells"])["Area"].mean()
    cells = cells.join(nuclei.rename("Nuclei_Area"), on=["ImageNumber", "Parent_Nuclei"])
    cells = cells.join(spots.rename("Spots_Area"), on=["ImageNumber", "ObjectNumber"])
    return cells.rename(columns={"Area": "Cells_Area", "Metadata_Well": "well"})


def assert_joined(cells, tables):
    columns = ["well", "Cells_Area", "Nuclei_Area", "Spots_Area"]
    pd.testing.assert_frame_equal(cells[columns], join_with_pandas(tables)[columns])


def write_run(directory, tables, prefix=""):
    directory.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(directory / f"{prefix}{name}.csv", index=False)
    return directory


def write_database(path, tables):
    with closing(sqlite3.connect(path)) as con:
        for name, table in tables.items():
            table.to_sql(name, con, index=False)
    return path


def add_column_prefix(name, table):
    table = table.rename(columns={"ObjectNumber": "Number_Object_Number"})
    return table.rename(columns=lambda c: c if c == "ImageNumber" else f"{name}_{c}")


@pytest.mark.parametrize("seed", range(3))
def test_joins_match_pandas_in_any_row_order(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 150)
    tables = simulate_run(seed)
    assert_joined(read_cells(write_run(tmp_path, tables, "MyExpt_")), tables)


@pytest.mark.parametrize("min_compiled_bytes", [0, 10**9])
def test_sqlite_join_is_the_same_with_and_without_the_compiled_loop(
    tmp_path, monkeypatch, min_compiled_bytes
):
    monkeypatch.setattr(sqlite, "MIN_COMPILED_READ_BYTES", min_compiled_bytes)
    monkeypatch.setattr(sqlite, "compute_block_rows", lambda columns: 7)
    tables = simulate_run()
    path = write_database(
        tmp_path / "a.db", {f"X_Per_{n}": add_column_prefix(n, t) for n, t in tables.items()}
    )
    assert_joined(read_cells(path), tables)
    with closing(sqlite3.connect(path)) as con, con:
        con.execute(
            "update X_Per_Cells set Cells_Area = iif(rowid = 1, null, 'nan') where rowid < 3"
        )
    assert read_cells(path)["Cells_Area"].count() == 34
    with closing(sqlite3.connect(path)) as con, con:
        con.execute("update X_Per_Cells set Cells_Area = 'oops' where rowid = 30")
    assert 'row 30: "oops" is not a number' in list_problems(path)[0]


def test_objects_in_a_combined_table_are_joined_by_parent_columns(tmp_path):
    tables = simulate_run()
    keys = ["ImageNumber", "ObjectNumber"]
    object_tables = [
        add_column_prefix(n, t).assign(ObjectNumber=t["ObjectNumber"]).set_index(keys)
        for n, t in tables.items()
        if n != "Image"
    ]
    combined_table = pd.concat(object_tables, axis=1).sort_index().reset_index()
    path = write_database(
        tmp_path / "a.db",
        {"Per_Image": add_column_prefix("Image", tables["Image"]), "Per_Object": combined_table},
    )
    assert_joined(read_cells(path), tables | {"Cells": tables["Cells"].sort_values(keys)})


def test_runs_with_the_same_image_numbers_are_joined_separately(tmp_path):
    first, second = simulate_run(1), simulate_run(2, ("C01", "C02", "C03"))
    write_run(tmp_path, first, "A_")
    cells = read_cells(write_run(tmp_path, second, "B_"))
    assert_joined(cells[:36], first)
    assert_joined(cells[36:].reset_index(drop=True), second)


def test_loading_one_table_also_reads_the_other_tables_of_its_run(tmp_path):
    tables = simulate_run()
    assert_joined(read_cells(write_run(tmp_path, tables) / "Cells.csv"), tables)


def test_objects_without_a_cell_are_counted_in_a_note(tmp_path):
    tables = simulate_run()
    (source,) = scan_path(write_run(tmp_path, tables)).sources
    unmatched_count = 60 - (tables["Cells"]["Parent_Nuclei"] > 0).sum()
    assert any(note.startswith(f"{unmatched_count} Nuclei belong to none") for note in source.notes)


def test_duplicate_object_keys_are_rejected(tmp_path):
    tables = simulate_run()
    tables["Nuclei"] = pd.concat([tables["Nuclei"]] * 2)
    assert "repeats an image and object number" in list_problems(write_run(tmp_path, tables))[0]


def test_objects_option_is_required_for_nonstandard_object_types(tmp_path):
    tables = simulate_run()
    write_run(
        tmp_path, {"Image": tables["Image"], "Worms": tables["Nuclei"], "Eggs": tables["Spots"]}
    )
    assert "--objects" in list_problems(tmp_path)[0]
    assert len(read_cells(tmp_path, objects="worms")) == 60


def test_a_site_without_a_cell_table_does_not_load_nuclei_as_cells(tmp_path):
    write_run(tmp_path / "one", simulate_run())
    (write_run(tmp_path / "two", simulate_run(1, ("C01", "C02", "C03"))) / "Cells.csv").unlink()
    (problem,) = list_problems(tmp_path)
    assert "two is one of the Nuclei, but" in problem
    assert not list_problems(tmp_path, objects="Nuclei")


def test_cells_counted_in_the_image_table_but_missing_are_reported(tmp_path):
    tables = simulate_run()
    tables["Image"]["Count_Cells"] = [12, 12, 17]
    (source,) = scan_path(write_run(tmp_path, tables)).sources
    assert any(note.startswith("5 Cells that the table of images") for note in source.notes)


def test_an_empty_image_table_excludes_its_plate(tmp_path):
    exports = tmp_path / "exports"
    exports.mkdir()
    write_run(exports / "A01-1", simulate_run())
    (write_run(exports / "A01-2", simulate_run(1)) / "Image.csv").write_text("")
    with pytest.raises(InputError, match='Nothing of "01" was loaded'):
        Screen(tmp_path / "screen.duckdb").load(exports)


def test_a_database_with_one_object_table_and_no_image_table_is_read(tmp_path):
    table = simulate_run()["Nuclei"].assign(Metadata_Well="A01")
    cells = read_cells(write_database(tmp_path / "a.db", {"Per_Object": table}))
    assert list(cells["Area"]) == list(table["Area"])
