from datetime import datetime

import pytest
import xlsxwriter

from hetdb.errors import InputError
from hetdb.layout.map_storage import reload_edited_maps
from hetdb.settings import Settings


def format_grid(corner, first, title=""):
    return f"{title}\n{corner},1,2,3\nA,{first},x,x\nB,x,x,x\n"


def format_dose_grid(corner, title=""):
    return f"{title}\n{corner},1,2,3\nA,0,1,2\nB,3,4,5\n"


def write_workbook(path, **sheets):
    path.parent.mkdir(exist_ok=True)
    with xlsxwriter.Workbook(path) as book:
        for name, text in sheets.items():
            sheet = book.add_worksheet(name)
            for number, line in enumerate(text.splitlines()):
                sheet.write_row(
                    number,
                    0,
                    [int(value) if value.isdigit() else value for value in line.split(",")],
                )
    return path


def fetch_first_wells(database, columns="treatment"):
    return database.fetch_layout(columns, "well = 'A01'")


@pytest.mark.parametrize(
    "text",
    [
        "Barcode,Well,Drug\nP1,A1,a\nP2,A1,b\nP3,A1,c",
        "plate,row,col,drug\np01,1,1,a\np02,1,1,b",
        format_grid("P1", "a") + format_grid("P2", "b"),
        format_grid("", "a", "Plate: P1")
        + format_grid("", "b", "Plate: P2")
        + format_grid("", "c", "Plate: P3"),
        format_grid("Drug", "a", "P1") + format_grid("Drug", "b", "P2") + format_dose_grid("Dose"),
        format_grid("P1 drug", "a") + format_grid("P2 drug", "b"),
        "P1,1,2,3,,P2,1,2,3\nA,a,x,x,,A,b,x,x\nB,x,x,x,,B,x,x,x",
    ],
)
def test_each_plate_gets_its_wells_in_every_multi_plate_format(database, text):
    assert fetch_first_wells(database.add_plates("P1", "P2").apply_maps(text)) == ["a", "b"]


def test_sheets_may_be_plates_with_layers_stacked_in_them(database):
    sheets = {
        name: format_grid("Drug", name.lower()) + format_dose_grid("Dose (nM)")
        for name in ("Alpha", "Beta")
    }
    database.add_plates("Alpha").apply_maps(
        write_workbook(database.directory / "m.xlsx", **sheets, Notes="by,me\non,day")
    )
    database.add_plates("Beta").apply_maps()
    assert fetch_first_wells(database) == ["alpha", "beta"]
    assert database.fetch_layout("dose, dose_unit", "well = 'B03'") == [(0.005, "µM")] * 2


def test_an_unmatched_table_is_skipped_only_in_the_workbook_of_the_map(database, caplog):
    notes = "by,me\non,day"
    database.add_plates("P1")
    # The sheet's name imitates the way that messages name a sheet.
    sheets = {"map": format_grid("", "a"), 'x, sheet "y"': notes}
    database.apply_maps(write_workbook(database.directory / "m.xlsx", **sheets))
    assert fetch_first_wells(database) == ["a"]
    assert 'sheet "y"" was skipped' in caplog.text
    other_workbook = write_workbook(database.directory / "other" / "m.xlsx", Notes=notes)
    with pytest.raises(InputError, match='"Notes" has no wells'):
        database.apply_maps(database.directory / "m.xlsx", other_workbook)


def test_sheets_may_be_layers(database):
    path = write_workbook(
        database.directory / "m.xlsx", Compounds=format_grid("", "a"), Doses=format_dose_grid("")
    )
    assert database.add_plates("P1", "P2").apply_maps(path).fetch_layout(
        "treatment, dose", "well = 'B01'"
    ) == [
        ("x", 3),
        ("x", 3),
    ]


def test_a_merged_range_labels_all_its_wells(database):
    with xlsxwriter.Workbook(database.directory / "m.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:E1", "My screen")
        sheet.write_row("C2", [1, 2, 3])
        sheet.write_column("B3", "AB")
        sheet.merge_range("C3:C4", "DMSO")
    database.add_plates("P1").apply_maps(database.directory / "m.xlsx")
    assert database.fetch_layout("well", "role = 'negative'") == ["A01", "B01"]


def test_a_barcode_table_loads_its_maps_and_sets_the_acquisition_dates(database):
    for name in "ab":
        database.write_file(f"platemap/{name}-map.txt", f"well_position\tdrug\nA01\t{name}")
    table = (
        "Assay_Plate_Barcode,Plate_Map_Name,Dose,Date\n"
        "1,a-map,5,2024-03-01\n2,b-map,6,2024-03-02\n3,a-map,7,2024-03-03"
    )
    database.add_plates("001", "002", "003").apply_maps(table)
    assert fetch_first_wells(database, "treatment, dose") == [("a", 5), ("b", 6), ("a", 7)]
    latest = database.con.execute("select max(acquired_at) from plates").fetchall()
    assert latest == [(datetime(2024, 3, 3),)]


def test_a_barcode_table_may_name_sheets_or_the_values_of_a_column(database):
    barcodes = "barcode,layout\nP1,one\nP2,two"
    path = write_workbook(
        database.directory / "m.xlsx",
        plates=barcodes,
        one=format_grid("", "a"),
        two=format_grid("", "b"),
    )
    assert fetch_first_wells(database.add_plates("P1", "P2").apply_maps(path)) == ["a", "b"]
    database.apply_maps(
        "layout,well,drug\none,A1,c\ntwo,A1,d", database.write_file("b.csv", barcodes)
    )
    assert fetch_first_wells(database) == ["c", "d"]


def test_compound_details_join_a_stored_grid_and_missing_keys_are_reported(database, caplog):
    database.add_plates("P1").apply_maps("Compound,1,2,3\nA,c1,c2,c1\nB,c2,c3,\n")
    database.apply_maps(database.write_file("details.csv", "id,target\nC1,JAK\nc2,MEK\nc9,ABL"))
    assert database.fetch_layout("target") == ["JAK", "MEK", "JAK", "MEK", None, None]
    assert "details.csv has no row for c3" in caplog.text


def test_a_new_map_replaces_only_the_plates_that_it_covers(database):
    database.add_plates("P1", "P2").apply_maps("plate,well,drug\nP1,A1,a\nP2,A1,b")
    database.apply_maps(database.write_file("fixed.csv", "plate,well,compound\nP2,A1,c"))
    assert fetch_first_wells(database) == ["a", "c"]
    database.apply_maps("well,drug\nA1,d")
    assert fetch_first_wells(database) == ["d", "d"]


def test_files_named_after_plates_apply_to_them_across_separate_loads(database):
    database.add_plates("P1").apply_maps(database.write_file("P1_layout.csv", "well,drug\nA1,a"))
    database.add_plates("P2").apply_maps(database.write_file("P2_layout.csv", "well,drug\nA1,b"))
    assert fetch_first_wells(database) == ["a", "b"]


def test_a_map_needs_no_file_once_stored_and_may_come_before_the_cells(database):
    database.apply_maps("well,drug\nA1,a", positive="a")
    (database.directory / "map.csv").unlink()
    assert fetch_first_wells(database.add_plates("P1").apply_maps(positive="a"), "role") == [
        "positive"
    ]


def test_timepoints_share_their_plates_map_but_are_not_replicates(database):
    for time in ("t0", "t1"):
        database.add_plates(f"P1 {time}", barcode="P1")
    database.apply_maps("plate,well,drug\nP1,A1,a")
    assert fetch_first_wells(database, "replicate_group") == ["a, t0", "a, t1"]


def test_samples_keep_their_names(database):
    database.add_plates("P1", wells=["donor 1", "D2"]).apply_maps("Sample,drug\nDonor 1,DMSO\nD2,a")
    assert database.fetch_layout("well, role") == [("D2", "sample"), ("donor 1", "negative")]


def test_unmatched_wells_are_kept_and_reported_both_ways(database, caplog):
    database.add_plates("P1", wells="A1:A2").apply_maps("well,drug\nA1,a\nA3,b\nA4,")
    assert database.fetch_layout("well, role, is_mapped") == [
        ("A01", "sample", True),
        ("A02", "sample", False),
        ("A03", "sample", True),
        ("A04", "empty", True),
    ]
    assert "1 well with cells but not in the plate map, kept in `layout`: P1 A02" in caplog.text
    assert "1 well in the plate map but without cells, kept in `layout`: P1 A03" in caplog.text


def test_equal_doses_in_different_units_are_replicates(database):
    text = "well,drug,dose,line\nA1,a,100nM,x\nA2,a,0.1 µM,y\nA3,a,0,x\nB1,b,5 ng/ml,x"
    assert database.add_plates("P1", wells="A1").apply_maps(text).fetch_layout(
        "replicate_group"
    ) == [
        "a at 0.1 µM",
        "a at 0.1 µM",
        "a at 0 µM",
        "b at 0.005 µg/mL",
    ]
    database.apply_maps(layout={"replicate_columns": ["line"]})
    assert database.fetch_layout("replicate_group")[:2] == ["a at 0.1 µM, x", "a at 0.1 µM, y"]


@pytest.mark.parametrize(
    "text", ["well,drug\nA1,stattic 50 nM", "well,drug,conc,unit\nA1,stattic,50,nM"]
)
def test_a_unit_is_parsed_from_the_label_or_from_a_column(database, text):
    assert fetch_first_wells(database.add_plates("P1").apply_maps(text), "treatment, dose") == [
        ("stattic", 0.05)
    ]


def test_map_columns_keep_their_names_and_values_and_are_dropped_with_the_map(database):
    special_name = 'a"; drop table layout; --{0}%'
    database.add_plates("P1", wells="A1").apply_maps(
        f"well,lot,design,{special_name},Role\nA1,007,2.5,x,negcon"
    )
    layout = database.con.sql("from layout").to_arrow_table().to_pylist()[0]
    assert [layout[name] for name in ("lot", "design", special_name)] == ["007", 2.5, "x"]
    assert (layout["role"], layout["Role_in_map"]) == ("negative", "negcon")
    assert "lot" not in database.apply_maps("well,drug\nA1,a").con.table("layout").columns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plate,well,drug\nP9,A1,a", "for the plates P9, but the cells are of P1"),
        (format_grid("HTIF00177", "a"), "for the plates HTIF00177"),
        ("well,drug\nH12,a", "describes the wells H12, but the cells are in A01"),
        ("well,drug\nA1,a\nA01,b", "line 3 describes well A01 a second time"),
        ("well,drug\nA1,a\nA0,b\nA3,c", 'line 3: "A0" is not a well'),
        ("well,drug\nA1,a\nA2,b\nA", 'line 4: "A" is not a well'),
        ("well,drug\nA1,a\n,b\nA3,c", "line 3: the well is missing"),
        ("well,drug\nA1,a\nA2,1,2-diol", "line 3 has 3 fields"),
        ("well,drug\n1,a", "bare index"),
        ("plate,well,drug\nP1,A1,a\n,A2,b", 'line 3 has no "plate"'),
        ("plate,well,drug\np1,A1,a\nP01,A2,b", "could each be the plate P1"),
        ("well,drug,dose\nA1,a,1 µM\nA2,a,5", "cannot be brought to one unit"),
        ("well,drug,dose\nA1,a,1 µM\nA2,a,5 ng/mL", "cannot be brought to one unit"),
        ("well,drug,dose\nA1,a,1\nA2,a,lots", 'well A02, "dose": "lots" is not a dose'),
        (format_grid("", "a") + format_grid("", "b"), "Name each grid"),
        ("name,target\nx,y", r"has no wells, and none of its columns \(name, target\)"),
        ("", "is empty"),
    ],
)
def test_an_invalid_map_raises_its_cause_and_keeps_the_stored_map(database, text, message):
    database.add_plates("P1").apply_maps(database.write_file("good.csv", "well,drug\nA1,good"))
    with pytest.raises(InputError, match=message):
        database.apply_maps(text)
    assert fetch_first_wells(database.apply_maps()) == ["good"]


def test_details_with_duplicate_keys_are_rejected(database):
    details = database.write_file("details.csv", "drug,target\na,JAK\nb,MEK\na,ABL")
    with pytest.raises(InputError, match='line 4 gives drug "a" a second time'):
        database.add_plates("P1").apply_maps("well,drug\nA1,a", details)


@pytest.mark.parametrize(
    "text",
    [
        "well,drug,dose\n,,[nM]\nA1,ＤＭＳＯ,0\nA2,Stattic,５0\nA3,stattic\0,50",
        "Well;Drug;Dose\r\n a01 ;DMSO;0 µM\r\n;;\r\nA2;Stattic;0,05 µM\r\nA3;Stattic\u200b;50nM",
    ],
)
def test_unicode_and_case_variants_are_normalized(database, text):
    assert database.add_plates("P1", wells="A1:A3").apply_maps(text).fetch_layout(
        "role, replicate_group"
    ) == [
        ("negative", "DMSO at 0 µM"),
        *[("sample", "Stattic at 0.05 µM")] * 2,
    ]


@pytest.mark.parametrize(
    ("first", "second", "date"),
    [
        ("01/03/2024", "14/03/2024", datetime(2024, 3, 1)),
        ("3/1/2024", "3/14/2024", datetime(2024, 3, 1)),
        ("1 Mar 2024", "2 Mar 2024", datetime(2024, 3, 1)),
        ("45352", "45353", datetime(2024, 3, 1)),
        ("01/03/2024", "02/03/2024", None),
    ],
)
def test_a_date_column_is_used_only_if_unambiguous(database, caplog, first, second, date):
    database.add_plates("P1").apply_maps(f"plate,well,date\nP1,A1,{first}\nP2,A1,{second}")
    assert database.con.execute("select acquired_at from plates").fetchall() == [(date,)]
    assert ("as YYYY-MM-DD" in caplog.text) == (date is None)


def test_plates_keep_their_map_when_its_file_is_saved_again_without_them(database):
    database.add_plates("P1").apply_maps("plate,well,drug\nP1,A1,a")
    database.add_plates("P2").apply_maps("plate,well,drug\nP2,A1,b")
    database.add_plates("P3").apply_maps("plate,well,drug\nP3,A1,c").apply_maps(
        "plate,well,drug\nP3,A1,d"
    )
    assert database.fetch_layout("treatment", "well = 'A01'") == ["a", "b", "d"]
    database.apply_maps("well,drug\nA1,e")
    assert database.fetch_layout("treatment", "well = 'A01'") == ["e"] * 3
    assert database.con.execute("select count(*) from map_files").fetchall() == [(1,)]


def test_plates_keep_their_map_when_the_barcode_table_is_saved_again_without_them(database):
    first = database.write_file("first.csv", "well,drug\nA1,a")
    database.write_file("second.csv", "well,drug\nA1,b")
    database.add_plates("P1").apply_maps("barcode,plate_map_name\nP1,first")
    database.add_plates("P2").apply_maps("barcode,plate_map_name\nP2,second")
    assert database.fetch_layout("treatment", "well = 'A01'") == ["a", "b"]
    first.write_text("well,drug\nA1,corrected")
    assert database.apply_maps(first).fetch_layout("treatment", "well = 'A01'") == [
        "corrected",
        "b",
    ]


def test_an_edited_map_is_read_again_and_plates_that_it_omits_keep_their_map(database):
    path = database.write_file("map.csv", "plate,well,drug\nP1,A1,a\nP2,A1,b")
    database.add_plates("P1", "P2").apply_maps(path)
    path.write_text("plate,well,drug\nP1,A1,corrected")
    reload_edited_maps(database.con, Settings())
    assert database.apply_maps().fetch_layout("treatment", "well = 'A01'") == ["corrected", "b"]


def test_a_negative_dose_is_rejected(database):
    with pytest.raises(InputError, match=r"well A01.*-6 is below zero"):
        database.add_plates("P1").apply_maps("well,drug,conc (M)\nA1,a,-6")


def format_layers(first, second, drug, dose):
    return f"{first},1,2\nA,{drug},y\nB,y,y\n\n{second},1,2\nA,{dose},1\nB,1,1\n\n"


def test_a_plates_title_covers_the_grids_under_it(database):
    text = format_layers("P1\nDrug", "Dose", "a", 3) + format_layers("P2\nDrug", "Dose", "b", 5)
    database.add_plates("P1", "P2").apply_maps(text)
    assert database.fetch_layout("treatment, dose", "well = 'A01'") == [("a", 3), ("b", 5)]


def test_grids_of_unloaded_plates_are_not_applied_to_every_plate(database):
    text = "".join(
        format_layers(f"Plate {number} - Drug\n", f"Plate {number} - Dose\n", f"d{number}", number)
        for number in (1, 2)
    )
    with pytest.raises(InputError, match="is for the plates Plate 1, Plate 2"):
        database.add_plates("BC100", "BC200").apply_maps(text)
    database.add_plates("1", "2").apply_maps(text)
    assert database.fetch_layout("treatment, dose", "well = 'A01' and is_mapped") == [
        ("d1", 1),
        ("d2", 2),
    ]
