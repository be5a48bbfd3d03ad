import pytest

from hetdb.errors import InputError

PLATE_CONFIGURATION = "Wells: 96\nPlates: 2\nPlate\tWell\tContent\n*\t*\tsample\n"


def format_item(item_type, name, attributes=""):
    reference = f'<referenceItem description="{name} (lot 4)" displayName="{name}"/>'
    return f'<wellItem type="{item_type}" {attributes}>{reference}</wellItem>'


def format_compound(name, dose, unit):
    return format_item("Compound", name, f'concentration="{dose}" concentrationUnits="{unit}"')


def test_an_incucyte_map_has_compounds_and_cell_types(database):
    cells = format_item("CellType", "HeLa", 'passage="3" seedingDensity="2"')
    contents = [
        format_compound("DMSO", 0.1, "%") + cells,
        format_compound("DMSO", 0.1, "%") + format_compound("drugB", 50, "nM") + cells,
        format_compound("drugA", 2, "µM") + format_compound("drugB", 1, "µM") + cells,
        format_compound("drugB", 3, "µM") + format_compound("drugA", 2, "µM") + cells,
        "",
    ]
    wells = "".join(
        f'<well row="1" col="{column}"><items>{items}</items></well>'
        for column, items in enumerate(contents)
    )
    text = f"<plateMap><wellStore><wells>{wells}</wells></wellStore></plateMap>"
    path = database.write_file("maps/screen.PlateMap", text)
    database.add_plates("P1", wells="B1:B4").apply_maps(path.parent)
    assert database.fetch_layout('well, role, replicate_group, "cell type"') == [
        ("B01", "negative", "DMSO at 0.1 %", "HeLa"),
        ("B02", "sample", "drugB at 0.05 µM", "HeLa"),
        ("B03", "sample", "drugB at 1 µM + drugA at 2 µM", "HeLa"),
        ("B04", "sample", "drugB at 3 µM + drugA at 2 µM", "HeLa"),
        ("B05", "empty", None, None),
    ]


def test_only_the_detailed_sheet_of_a_d300_report_is_read(database):
    def format_sheet(name, *rows):
        body = "".join(
            "<Row>"
            + "".join(
                f'<Cell ss:Index="{index}"><Data>{text}</Data></Cell>'
                for index, text in enumerate(row.split(","), start=1)
                if text
            )
            + "</Row>"
            for row in rows
        )
        return f'<Worksheet ss:Name="{name}"><Table>{body}</Table></Worksheet>'

    header = "Dispensed&#10;well,Cassette,Fluid name,Dispensed conc.,Conc. units"
    namespace = "urn:schemas-microsoft-com:office:spreadsheet"
    report = (
        f'<?xml version="1.0"?><Workbook xmlns="{namespace}" xmlns:ss="{namespace}">'
        + format_sheet("Summary", "Fluids,1")
        + format_sheet("Tabular", header, "A01,,drugA,5,nM")
        + format_sheet("Tabular detail", header, "A01,,drugA,5,nM")
        + "</Workbook>"
    )
    database.add_plates("P1", wells="A1").apply_maps(database.write_file("report.xml", report))
    assert database.fetch_layout("treatment, dose") == [("drugA", 0.005)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<?xml version="1.0"?><transfer><w n="A1"/></transfer>', r"is XML \(<transfer>\)"),
        ("<plateMap>\n<wellStore>", "is XML, but is damaged"),
        (
            PLATE_CONFIGURATION + "*\tZ0[12]\tneg",
            r'line 5: "Z0\[12\]" matches none of the 96 wells',
        ),
        (PLATE_CONFIGURATION + "3\tA01\tneg", '"3" matches none of the 2 plates'),
        (PLATE_CONFIGURATION + "*\t[A\tneg", "is not a regular expression"),
    ],
)
def test_an_unreadable_file_is_named_for_what_it_is(database, text, message):
    with pytest.raises(InputError, match=message):
        database.add_plates("P1").apply_maps(text)


def test_cellhts_rules_for_every_plate_apply_to_plates_of_any_name(database):
    rules = "*\t[A,B]01\tneg\n*\t^[A-B]0[2]$\tPOS\n*\tB02\tPLK1\n*\t12$\tempty"
    database.add_plates("BR001", wells="A1:H11").apply_maps(PLATE_CONFIGURATION + rules)
    expected_counts = {"negative": 2, "positive": 1, "control": 1, "empty": 8, "sample": 84}
    assert database.count_wells() == expected_counts


def test_cellhts_rules_select_plates_by_number(database):
    rules = "[1-2]\tA01\tneg\n2\tA01\tpos\n2\tB01\tneg"
    database.add_plates("P1", "P2").apply_maps(PLATE_CONFIGURATION + rules)
    assert database.fetch_layout("plate, well, role", "role != 'sample'") == [
        ("P1", "A01", "negative"),
        ("P2", "A01", "positive"),
        ("P2", "B01", "negative"),
    ]
