import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hetdb.errors import InputError
from hetdb.layout.plate_maps.assembly import MapFile, assemble_plate_map
from hetdb.layout.plate_maps.fragments import LoadedCellInfo
from hetdb.layout.plate_maps.plate_names import PlateNameIndex
from hetdb.readers.sheets import Sheet
from hetdb.readers.wells import parse_well


def split_rows(text):
    return [line.split(",") for line in text.splitlines()]


def parse_default_wells(rows):
    return assemble_plate_map(
        [MapFile(Path("map.csv"), [Sheet("map", rows)])], LoadedCellInfo()
    ).default_wells


@pytest.mark.parametrize(
    "text",
    [
        "well,treatment\nA1,a\nA2,b\nB1,c\nB2,d",
        "My screen\nmade,today\n\nwell,treatment,\nA1,a,\n\nA2,b,\nB1,c\nB2,d\nTotal,4",
        "well,treatment\nA1,a\nA2,b\nwell,treatment\nB1,c\nB2,d\nB2,d",
        ",,\n,row,Column,treatment\n,A,1,a\n,a,2,b\n,2,1,c\n,2,2.0,d",
        "Näpfchen,treatment\nA1,a\nA2,b\nB1,c\nB2,d",
        "A1,a\nA2,b\nB1,c\nB2,d",
        ",1,2\nA,a,b\nB,c,d",
        "1,2\nA,a,b\nB,c,d",
        "96-well,1,2\nA,a,b\nB,c,d",
        "Plate: 96-well\nCells: HeLa\n,1,2\nA,a,b\nB,c,d",
        "Plate,Greiner\nCells,HeLa\n,1,2\nA,a,b\nB,c,d",
        "Plates 1-20\n,1,2\nA,a,b\nB,c,d",
        "Screen of 3 May\n\n,<>,01,02,,legend\n,a,a,b\n\n,b,c,d,,a = aspirin",
    ],
)
def test_variants_of_a_map_parse_to_the_same_wells(text):
    actual = {
        well: record["treatment"] for well, record in parse_default_wells(split_rows(text)).items()
    }
    assert actual == {"A01": "a", "A02": "b", "B01": "c", "B02": "d"}


values = st.sampled_from(["", "1", "2", "3", "A", "B", "DMSO", "0.5", "A1"])
plates = st.tuples(st.integers(4, 8), st.integers(3, 12)).flatmap(
    lambda shape: st.lists(
        st.lists(values, min_size=shape[1], max_size=shape[1]), min_size=shape[0], max_size=shape[0]
    )
)


@given(st.lists(plates, min_size=1, max_size=3), st.integers(0, 2), st.integers(0, 2))
def test_stacked_grids_round_trip_at_any_offset(layers, gap, indent):
    rows, expected = [], {}
    for name, layer in zip(("drug", "dose", "line"), layers, strict=False):
        rows += [[]] * gap + [[name, *map(str, range(1, len(layer[0]) + 1))]]
        for letter, line in zip("ABCDEFGH", layer, strict=False):
            rows.append([letter, *line])
            for number, value in enumerate(line, 1):
                expected.setdefault(f"{letter}{number:02}", {})[name] = value
    assert parse_default_wells([[""] * indent + row for row in rows]) == expected


def test_a_grid_may_be_transposed_or_cover_only_inner_wells():
    transposed = parse_default_wells(split_rows(",A,B,C,D\n1,a,b,c,d\n2,e,f,g,h"))
    assert (transposed["D01"], transposed["A02"]) == ({"treatment": "d"}, {"treatment": "e"})
    assert list(parse_default_wells(split_rows(",2,3\nB,a,b\nC,c,d"))) == [
        "B02",
        "B03",
        "C02",
        "C03",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",1,2,3\nA,a,b,c\nB,d,e,f\nB,g,h,i", 'line 4: row "B" does not follow'),
        (",1,2,3\nA,a,b,c\nB,d,e,f\n,1uM,2uM,3uM\nC,g,h,i", 'line 5: row "C" does not follow'),
        (",1,2,3\nA,a,b,c\nB,d,0,5,f", "line 3: it has more fields"),
        (",1,2,3,?,5\nA,a,b,c,d,e\nB,a,b,c,d,e", 'line 1: "\\?" is not a column'),
    ],
)
def test_a_malformed_grid_is_rejected_instead_of_partly_parsed(text, message):
    with pytest.raises(InputError, match=message):
        parse_default_wells(split_rows(text))


def parse_two_plate_map(text):
    cell_info = LoadedCellInfo(PlateNameIndex({"P1": "P1", "P2": "P2"}))
    return assemble_plate_map(
        [MapFile(Path("map.csv"), [Sheet("map", split_rows(text))])], cell_info
    )


FIRST_GRID, SECOND_GRID = ",1,2\nA,a,b\nB,c,d", ",1,2\nA,e,f\nB,g,h"


@pytest.mark.parametrize(
    "text",
    [
        f"Plate: P1\nDate: 3 May\n{FIRST_GRID}\n\nPlate: P2\nDate: 4 May\n{SECOND_GRID}",
        f"Barcode,P1\nCells,HeLa\n{FIRST_GRID}\nBarcode,P2\nCells,HeLa\n{SECOND_GRID}",
        "well,P1,P2\nA1,a,e\nB2,d,h",
        "well,cell line,P1,P2\nA1,HeLa,a,e\nB2,HeLa,d,h",
        "plate,well,treatment\nP1,A1,a\np1,B2,d\nP2,A1,e\nP2,B2,h",
    ],
)
def test_each_plate_gets_its_own_wells(text):
    actual, plate_index = parse_two_plate_map(text), PlateNameIndex({"P1": "P1", "P2": "P2"})
    treatments = {
        plate_index.match_plates(plate)[0]: wells["A01"]["treatment"] + wells["B02"]["treatment"]
        for plate, wells in actual.plates.items()
    }
    assert treatments == {"P1": "ad", "P2": "eh"}


@pytest.mark.parametrize("body", [FIRST_GRID, "well,treatment\nA1,a"])
@pytest.mark.parametrize("plate", ["P1", "P7"])
def test_a_map_whose_preamble_declares_a_plate_is_not_for_every_plate(body, plate):
    actual = parse_two_plate_map(f"Barcode,{plate}\nCells,HeLa\n\n{body}")
    assert (list(actual.plates), actual.default_wells) == ([f"Barcode: {plate}"], {})


def test_a_list_below_a_grid_adds_to_its_wells():
    wells = parse_default_wells(split_rows(f"{FIRST_GRID}\n\nwell,role\nA2,positive"))
    assert wells["A02"] == {"treatment": "b", "role": "positive"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P1,,,P2\nwell,drug,,well,drug\nA1,a,,A1,b", '"well" twice'),
        (f"P1 and P2\n{FIRST_GRID}\nP3 and P4\n{SECOND_GRID}", "names several plates"),
        (f"Plates 1-2\n{FIRST_GRID}\nPlates 3-4\n{SECOND_GRID}", "names several plates"),
    ],
)
def test_ambiguous_multi_plate_maps_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_two_plate_map(text)


fields = values | st.sampled_from(["well", "plate", "row", "col", "layout", "B2", "C", "D", "4"])


@settings(max_examples=400)
@given(st.lists(st.lists(fields | st.text(max_size=3), max_size=6), max_size=7))
def test_any_sheet_parses_to_wells_or_raises_input_error(rows):
    with contextlib.suppress(InputError):
        assert all(parse_well(well) == well for well in parse_default_wells(rows))
