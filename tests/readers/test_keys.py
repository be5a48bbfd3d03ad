import pytest

from tests.exports import list_problems, read_cells, scan_path, write_file


@pytest.mark.parametrize(
    ("name", "content", "plate", "well", "field"),
    [
        ("run7.csv", "well,x\nC - 3,1\nC - 3,2\n", "run7", "C03", None),
        ("a.csv", "Row,Col,Site,x\nB,2,1,1\n2,2,1,2\nB,2,1,3\n", "a", "B02", "1"),
        ("P01_D04.csv", "x,y\n1,2\n3,4\n", "P01", "D04", None),
        ("a.csv", "Assay Plate,Well,x\nX1,A1,1\nX1,A1,2\n", "X1", "A01", None),
        ("a.tsv", "Image\tCentroid X px\ns.tif\t1\ns.tif\t2\n", "a", "s.tif", None),
        ("Plate2_D04_s3.csv", "x,y\n1,2\n3,4\n", "Plate2", "D04", "3"),
        (
            "a.txt",
            '"Plate Name [Plate Info]=HT 1"\nWell Name\tSite ID\tCell ID\tx\nA01\t2\t1\t5\n',
            "HT 1",
            "A01",
            "2",
        ),
    ],
)
def test_plate_well_and_field_are_detected_in_columns_preamble_and_file_name(
    tmp_path, name, content, plate, well, field
):
    cells = read_cells(write_file(tmp_path, content, name))
    assert set(zip(cells["plate"], cells["well"], cells["field"], strict=True)) == {
        (plate, well, field)
    }


def test_donor_names_that_resemble_wells_are_not_normalized(tmp_path):
    path = write_file(tmp_path, "donor,x\nD1,1\nD1,2\nD2,3\n")
    assert set(read_cells(path, well_columns=("donor",))["well"]) == {"D1", "D2"}


def test_scanr_parent_well_indexes_start_at_zero(tmp_path):
    path = write_file(tmp_path, "Object ID\tArea\tParent Object ID (Well)\n0\t5\t0\n1\t6\t12\n")
    assert list(read_cells(path, plate_format=96)["well"]) == ["A01", "B01"]


@pytest.mark.parametrize(
    "column", ["Time [s]", "Time Point (h)", "Elapsed", "Channel", "Barcode", "Timepoint"]
)
def test_a_repeat_column_with_two_values_in_a_well_gives_two_parts(tmp_path, column):
    text = f"Plate,Well,Cell ID,{column},x\n1,A1,1,10,5\n1,A1,1,20,6\n"
    (source,) = scan_path(write_file(tmp_path, text)).sources
    assert len(source.parts) == 2
    assert not source.notes[1:]


def test_duplicate_object_numbers_are_reported(tmp_path):
    text = "Plate,Well,Cell ID,Visit,x\n1,A1,1,a,5\n1,A2,1,a,5\n1,A1,1,b,6\n"
    (source,) = scan_path(write_file(tmp_path, text)).sources
    assert "object numbers repeat" in source.notes[-1]


def test_a_barcode_in_scientific_notation_is_rejected(tmp_path):
    path = write_file(tmp_path, "Plate,Well,x\n1.10001E+11,A1,1\n1.10001E+11,A1,2\n")
    assert "rounded the barcode" in list_problems(path)[0]


def test_a_field_in_parentheses_after_the_well_is_parsed(tmp_path):
    text = "Well,Area\nA - 1 (fld 1),3\nA - 1 (fld 1),4\nB - 12(fld 02),5\n"
    cells = read_cells(write_file(tmp_path, text))
    assert list(cells["well"] + " " + cells["field"]) == ["A01 1", "A01 1", "B12 2"]


@pytest.mark.parametrize("column", ["Time (minutes)", "TP", "Rep", "Slice", "Cell Plate Barcode"])
def test_a_repeat_column_splits_a_table_without_object_numbers(tmp_path, column):
    path = write_file(tmp_path, f"Well,{column},Area\nA1,1,3\nA1,1,4\nA1,2,5\n")
    assert len(scan_path(path).sources[0].parts) == 2


@pytest.mark.parametrize(
    ("name", "plate"),
    [("assay plate_B02", "run"), ("PlateA_B02", "PlateA"), ("plate_A1_B02", "plate_A1")],
)
def test_the_only_well_in_a_file_name_is_not_used_as_the_plate(tmp_path, name, plate):
    (tmp_path / "run").mkdir()
    cells = read_cells(write_file(tmp_path / "run", "Area,Mean\n1,2\n3,4\n", f"{name}.csv"))
    assert set(zip(cells["plate"], cells["well"], strict=True)) == {(plate, "B02")}
