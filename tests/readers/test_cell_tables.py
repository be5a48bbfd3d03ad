"""Labels with fields, other programs' tables, SQLite's row order, AnnData and Unicode."""

import sqlite3
import unicodedata
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from hetdb import Screen
from hetdb.readers import key_resolver, sqlite
from tests.exports import list_problems, read_cells, scan_path, write_file


def write_labels(directory, column, labels):
    rows = "".join(f"{label},{value}.5\n" for value, label in enumerate(labels * 2))
    return write_file(directory, f"{column},signal\n{rows}")


def write_database(path, script):
    with closing(sqlite3.connect(path)) as con:
        con.executescript(script)
    return path


@pytest.mark.parametrize(
    "label",
    [
        *("r02c03f04", "r02c03f04p01-ch1sk1fk1fl1", "B03_s4", "B03f04", "B03-4", "B/3/4"),
        *("B - 3(fld 4 wv DAPI)", "B3-Site_4", "B03_T0001F004L01", "Well B3 Field 4"),
    ],
)
@pytest.mark.parametrize(("column", "well_columns"), [("Well", ()), ("Position", ("Position",))])
def test_a_well_may_carry_its_field(tmp_path, label, column, well_columns):
    cells = read_cells(write_labels(tmp_path, column, [label]), well_columns=well_columns)
    assert (cells["well"][0], cells["field"][0]) == ("B03", "4")


def test_planes_in_a_label_are_not_pooled(tmp_path):
    screen = Screen(tmp_path / "s.duckdb")
    screen.load(write_labels(tmp_path, "Well", ["r01c01f01p01", "r01c01f01p02"]))
    plates = screen.sql("select plate from plates order by plate")["plate"].to_list()
    assert plates == ["cells image p01", "cells image p02"]


@pytest.mark.parametrize(
    "labels", [["6h", "24h", "3d"], ["6H", "2D"], ["T1_1", "T1_2"], ["E2F1", "E2F2"]]
)
def test_sample_names_that_resemble_wells_stay_names(tmp_path, labels):
    cells = read_cells(write_labels(tmp_path, "group", labels), well_columns=("group",))
    assert set(cells["well"]) == set(labels)


def test_a_chosen_column_of_wells_may_put_the_number_first(tmp_path):
    path = write_labels(tmp_path, "id", ["12H"] * 25 + ["01A"])
    assert set(read_cells(path, well_columns=("id",))["well"]) == {"H12", "A01"}


def test_a_column_is_taken_for_the_wells_only_if_its_values_are_evidently_wells(tmp_path):
    (source,) = scan_path(path := write_labels(tmp_path, "id", ["01A", "01B", "12H"])).sources
    assert set(read_cells(path)["well"]) == {"A01", "B01", "H12"}
    assert 'column "id", whose values are wells' in source.notes[-1]
    for labels in (["G1", "G2", "M1"], ["D01", "D02"], ["24H", "48H"]):
        assert not scan_path(write_labels(tmp_path, "id", labels)).sources


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        (["plate1_B02_s1.tif", "plate2_B03_s2.tif"], [["plate1", "B02"], ["plate2", "B03"]]),
        ([f"B02_s{n}_w1{n:08}-0000-0000-0000-{n:012}.tif" for n in (1, 2)], [["Results", "B02"]]),
        (["blank.tif", "B03.tif"], [["Results", "blank.tif"], ["Results", "B03"]]),
        (["dish1.czi", "dish2.czi"], [["Results", "dish1.czi"], ["Results", "dish2.czi"]]),
    ],
)
def test_an_imagej_label_gives_the_well_or_the_image(tmp_path, titles, expected):
    rows = [f"{roi},{title}:000{roi}-0012,5.5\n" for title in titles for roi in (1, 2)]
    path = write_file(tmp_path, " ,Label,Area\n" + "".join(rows), "Results.csv")
    cells = read_cells(path, well_columns=("Label",))
    assert len(scan_path(path, well_columns=("Label",)).sources[0].parts) == len(dict(expected))
    assert cells[["plate", "well"]].drop_duplicates().values.tolist() == expected


@pytest.mark.parametrize(
    ("column", "cell", "spot"),
    [
        ("Object type", "Cell", "Detection"),
        ("Object type", "cell", "Annotation"),
        ("Class", "", "Subcellular spot: Channel 2 object"),
    ],
)
def test_only_the_cells_of_qupath_are_loaded(tmp_path, column, cell, spot):
    rows = [(cell, 1, 10), (spot, "Tumor", 0.5), (cell, 2, 20), (cell, "Stroma", 30)]
    text = f"Image\tObject ID\t{column}\tName\tParent\tArea\n" + "".join(
        f"a.tif\tid{area}\t{kind}\tx\t{parent}\t{area}\n" for kind, parent, area in rows
    )
    screen = Screen(tmp_path / "s.duckdb")
    screen.load(write_file(tmp_path, text, "m.tsv"))
    cells = screen.sql("select well, source_row, Parent, Area from cells order by source_row")
    assert list(cells.itertuples(index=False)) == [
        ("a.tif", 1, "1", 10),
        ("a.tif", 3, "2", 20),
        ("a.tif", 4, "Stroma", 30),
    ]


@pytest.mark.parametrize("table_option", ["without rowid", ""])
@pytest.mark.parametrize("compiled_read_bytes", [0, 10**9])
def test_an_index_does_not_move_values_between_wells(
    tmp_path, monkeypatch, table_option, compiled_read_bytes
):
    monkeypatch.setattr(sqlite, "MIN_COMPILED_READ_BYTES", compiled_read_bytes)
    signals = {"B01": 200, "A01": 100, "C01": 300}
    rows = ", ".join(f"({id_}, '{w}', {signals[w]})" for id_, w in enumerate([*signals] * 4))
    script = f"""
        create table cells (cell_id int, well text, signal real, primary key (cell_id desc))
        {table_option};
        create index by_well on cells (well);
        create index by_signal on cells (signal desc);
        insert into cells values {rows};
    """
    cells = read_cells(write_database(tmp_path / "a.db", script))
    assert set(zip(cells["well"], cells["signal"], strict=True)) == set(signals.items())


def test_the_host_of_a_windows_share_is_part_of_the_sqlite_path(monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda _: "file://server/share/a.db")
    assert sqlite._build_read_only_uri(Path("a.db")) == "file:////server/share/a.db?mode=ro"


@pytest.mark.parametrize("class_table", ["Per_Class", "MyExpt_Per_Class"])
def test_the_class_table_of_cellprofiler_analyst_is_not_a_run(tmp_path, class_table):
    script = f"""
        create table MyExpt_Per_Image (ImageNumber int, Image_Metadata_Well text);
        create table MyExpt_Per_Object (ImageNumber int, ObjectNumber int, Cells_Area real);
        create table {class_table} (ImageNumber int, ObjectNumber int, class text, class_number);
        insert into MyExpt_Per_Image values (1, 'A01');
        insert into MyExpt_Per_Object values (1, 1, 5), (1, 2, 6);
        insert into {class_table} values (1, 1, 'positive', 1), (1, 2, 'negative', 2);
    """
    cells = read_cells(write_database(tmp_path / "P7.db", script))
    assert (set(cells["plate"]), len(cells)) == ({"P7"}, 2)


def test_the_column_limit_applies_after_features(tmp_path, monkeypatch):
    monkeypatch.setattr(key_resolver, "MAX_COLUMNS", 3)
    path = write_file(tmp_path, "well,area,x,y\nA1,1,2,3\nA1,4,5,6\n")
    assert "--features" in list_problems(path)[0]
    assert list(read_cells(path, features=("area",))["area"]) == [1, 4]


def test_labels_that_differ_only_in_normalization_are_one_label(tmp_path):
    labels = [unicodedata.normalize(form, "Zoé") for form in ("NFC", "NFD")]
    rows = "".join(f"{label},{label},1\n" for label in labels * 2)
    path = write_file(tmp_path, f"donor,drug,x\n{rows}", f"{labels[1]}.csv")
    cells = read_cells(path, well_columns=("donor",))
    assert set(cells[["plate", "well", "drug"]].values.ravel()) == {labels[0]}


@pytest.mark.parametrize("convert_matrix", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_gives_its_annotations_and_its_matrix(tmp_path, convert_matrix):
    import anndata

    values = np.array([[1.5, 0], [0, 2], [3, 4]])
    obs = pd.DataFrame({"plate": "P1", "well": ["A1", "A1", "B2"]}, index=["a", "b", "c"])
    data = anndata.AnnData(convert_matrix(values), obs, pd.DataFrame(index=["CD4", "Plane"]))
    data.write_h5ad(path := tmp_path / "cells.h5ad")
    cells = read_cells(path)
    assert list(cells["plate"] + cells["well"]) == ["P1A01", "P1A01", "P1B02"]
    assert np.array_equal(cells[["CD4", "Plane"]], values)
    assert len(scan_path(path).sources[0].parts) == 1
    path.write_bytes(path.read_bytes()[:2000])
    assert "truncated" in list_problems(path)[0]
