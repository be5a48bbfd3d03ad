"""FCS files: decoding, offsets, data sets, wells, plates, markers and compensation."""

import struct

import flowio
import numpy as np
import pytest

from hetdb import Screen
from hetdb.errors import PartialLoadError
from tests.exports import list_problems, read_cells, scan_path, write_file
from tests.fcs_files import DATA_START, build_fcs, write_fcs

SIGNAL = {"FSC-A": np.arange(40) + 0.3125}
LAST_BYTE = DATA_START + 159


def list_notes(path):
    return "\n".join(note for source in scan_path(path).sources for note in source.notes)


def test_scaled_values_equal_those_of_flowio(tmp_path):
    values = np.random.default_rng(0).integers(0, 65536, (50, 3))
    keywords = {"$DATATYPE": "I", "$BYTEORD": "1,2", "$TIMESTEP": 0.01, "$P1G": 2.5, "$P3G": 9}
    keywords |= {"$P1B": 16, "$P2B": 16, "$P3B": 16, "$P2E": "4,0"}
    keywords |= {"$P1R": 1000, "$P2R": 1024, "$P3R": 65536}
    channels = dict(zip(["FSC-A", "FL1-H", "Time"], values.T, strict=True))
    path = write_fcs(tmp_path / "A01.fcs", channels, keywords, data=values.astype("<u2").tobytes())
    assert np.array_equal(read_cells(path)[list(channels)], flowio.FlowData(path).as_array())


@pytest.mark.parametrize(("order", "byte_order"), [("4,3,2,1", "big"), ("1,2,3,4", "little")])
def test_integers_of_mixed_widths_are_decoded(tmp_path, order, byte_order):
    data = (70_000).to_bytes(3, byte_order) + (7).to_bytes(1) + (2**40).to_bytes(8, byte_order)
    keywords = {"$DATATYPE": "I", "$BYTEORD": order, "$P1B": 24, "$P2B": 8, "$P3B": 64}
    keywords["$P3R"] = 2**64
    path = write_fcs(tmp_path / "A01.fcs", {"a": [0], "b": [0], "c": [0]}, keywords, data=data)
    assert read_cells(path).loc[0, ["a", "b", "c"]].tolist() == [70_000, 7, 2**40]


def test_version_3_2_has_a_type_for_each_channel_a_carrier_and_a_location(tmp_path):
    keywords = {"$P1DATATYPE": "I", "$P3DATATYPE": "D", "$P3B": 64, "$MODE": None}
    keywords |= {"$CARRIERID": "BC7", "$LOCATIONID": "C4"}
    channels, data = {"a": [0], "b": [0], "c": [0]}, struct.pack(">Ifd", 1000, 2.5, 0.1)
    path = write_fcs(tmp_path / "x.fcs", channels, keywords, data=data, version="3.2")
    assert read_cells(path).iloc[0].tolist() == ["BC7", "C04", None, 1000, 2.5, 0.1]


@pytest.mark.parametrize(
    ("header_offsets", "keywords"),
    [
        (("", ""), {}),
        ((0, 0), {}),
        (None, {"$BEGINDATA": None, "$ENDDATA": None}),
        (None, {"$BEGINDATA": "", "$ENDDATA": " ", "$TOT": None}),
        (None, {"$BEGINDATA": DATA_START - 40, "$ENDDATA": LAST_BYTE - 40}),
        ((DATA_START - 40, LAST_BYTE - 40), {}),
        ((DATA_START + 4, LAST_BYTE + 4), {}),
        ((DATA_START - 8, LAST_BYTE), {}),
        ((DATA_START, LAST_BYTE + 1), {"$ENDDATA": LAST_BYTE + 1}),
        ((DATA_START, 0), {"$ENDDATA": 0}),
        (None, {"$TIMESTEP": "n/a", "$SRC": "", "$FIL": "/a/b"}),
    ],
)
def test_events_are_read_from_the_offsets_that_fit(tmp_path, header_offsets, keywords):
    content = build_fcs(SIGNAL, keywords, header_offsets=header_offsets) + b"00000000"
    assert np.array_equal(read_cells(write_file(tmp_path, content, "a"))["FSC-A"], SIGNAL["FSC-A"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"$TOT": 39}, "39 events"),
        ({"$TOT": 41}, "41 events"),
        ({"$TOT": 0}, "0 events"),
        ({"$MODE": "U"}, "histograms"),
        ({"$DATATYPE": "A"}, "$DATATYPE A"),
        ({"$DATATYPE": "I", "$P1B": 10}, "$P1B 10"),
        ({"$BYTEORD": None}, "$BYTEORD"),
        ({"$NEXTDATA": 9999}, "$NEXTDATA"),
        ({"$SMNO": "D7", "$SRC": "A1"}, "--well-column '$SMNO'"),
    ],
)
def test_an_unreadable_or_ambiguous_file_is_refused_with_the_cause(tmp_path, keywords, message):
    assert message in list_problems(write_fcs(tmp_path / "x.fcs", SIGNAL, keywords))[0]


def test_a_truncated_file_is_rejected(tmp_path):
    assert "truncated" in list_problems(write_file(tmp_path, build_fcs(SIGNAL)[:-80], "A01.fcs"))[0]


def test_corrupt_bytes_give_values_or_a_problem_and_never_an_exception(tmp_path):
    generator = np.random.default_rng(1)
    original = build_fcs(SIGNAL | {"b": np.ones(40)}, {"SPILL": "2,FSC-A,b,1,0.1,0,1"})
    for _ in range(300):
        content = np.frombuffer(original, np.uint8).copy()
        content[generator.integers(0, 290, 2)] = generator.choice(list(b"09/ ,-e\xff"), 2)
        (source,) = scan_path(write_file(tmp_path, content.tobytes(), "A01.fcs")).sources
        assert source.problems or sum(len(cells.wells) for cells in source.read_cells()) == 40


def test_an_unreadable_file_stops_only_its_own_plate(tmp_path):
    for name in ("P1/A01.fcs", "P2/A01.fcs"):
        write_fcs(tmp_path / "in" / name)
    write_file(tmp_path / "in/P2", "x", "A02.fcs")
    screen = Screen(tmp_path / "s.duckdb")
    with pytest.raises(PartialLoadError, match="no FCS header"):
        screen.load(tmp_path / "in")
    assert list(screen.sql("select plate from plates")["plate"]) == ["P1"]


@pytest.mark.parametrize("is_relative", [True, False])
def test_each_data_set_is_a_well(tmp_path, is_relative):
    size = DATA_START + 4
    offsets = [size * (1 if is_relative else number) for number in (1, 2, 3)] + [0]
    content = b"".join(
        build_fcs({"x": [number]}, {"GTI$WELL": f"A{number}", "$NEXTDATA": offset})
        for number, offset in enumerate(offsets, start=1)
    )
    cells = read_cells(write_file(tmp_path, content, "run B07.fcs"))
    assert cells[["plate", "well", "x"]].values.tolist() == [
        ["run B07", f"A0{number}", number] for number in (1, 2, 3, 4)
    ]


def test_an_lmd_file_loads_its_events_once(tmp_path):
    keywords = {"$NEXTDATA": DATA_START + 8, "$WELLID": "B2", "$P1S": "CD4"}
    content = build_fcs({"FL1 INT LOG": [1, 2]}, keywords, version="2.0")
    content += build_fcs({"FL1-A": [1.25, 2.25]}, version="3.0")
    cells = read_cells(write_file(tmp_path, content, "x.LMD"))
    assert cells[["well", "CD4"]].values.tolist() == [["B02", 1.25], ["B02", 2.25]]


@pytest.mark.parametrize(
    ("name", "keywords", "plate", "well"),
    [
        ("Specimen_001_B3_B03.fcs", {}, "run", "B03"),
        ("x_Well_A01.fcs", {"$SMNO": "D7"}, "run", "A01"),
        ("x_B12.A02", {}, "run", "A02"),
        ("Data.001", {"TUBE NAME": "6H"}, "run", "Data.001"),
        ("x.fcs", {"$SRC": "A4", "@BARCODE": "0000080662"}, "run", "A04"),
        ("A01.fcs", {"$PLATENAME": "Chill 96 rack"}, "run", "A01"),
        ("A01.fcs", {"$PLATENAME": "96 Well - V bottom", "$PLATEID": "X9"}, "X9", "A01"),
        ("A01.fcs", {"$PLATENAME": "96-well plate 2"}, "96-well plate 2", "A01"),
        ("A01.fcs", {"$CARRIERID": "T5", "$CARRIERTYPE": "5 ml tube"}, "run", "A01"),
        ("96 Well - U bottom/A01.fcs", {}, "run 96 Well - U bottom", "A01"),
    ],
)
def test_the_plate_and_the_well_are_found(tmp_path, name, keywords, plate, well):
    cells = read_cells(write_fcs(tmp_path / "run" / name, None, keywords))
    assert (cells["plate"][0], cells["well"][0]) == (plate, well)


def test_the_column_options_may_name_keywords(tmp_path):
    path = write_fcs(tmp_path / "A01.fcs", None, {"TUBE NAME": "D7", "$PROJ": "Study"})
    cells = read_cells(path, well_columns=("TUBE NAME",), plate_column="$PROJ")
    assert (cells["plate"][0], cells["well"][0]) == ("Study", "D07")


@pytest.mark.parametrize("keyword", [{"$SPILLOVER": "2,PE-A,FITC-A"}, {"SPILL": "2,2,1"}])
def test_markers_mean_the_compensated_values(tmp_path, keyword):
    fitc, pe = np.array([100.0, 0]), np.array([40.0, 800])
    channels = {"FITC-A": fitc + pe / 8, "PE-A": pe + fitc / 4, "APC-A": [5, 6], "FITC-H": [7, 8]}
    keywords = {name: f"{labels},1,0.125,0.25,1" for name, labels in keyword.items()}
    keywords |= {"$P1S": "CD4", "$P3S": "Barcode", "$P4S": "CD4"}
    cells = read_cells(path := write_fcs(tmp_path / "P1/A01.fcs", channels, keywords))
    assert np.allclose(cells[["Comp-FITC-A", "CD4", "Comp-PE-A"]].T, [fitc, fitc, pe])
    assert cells.loc[0, ["plate", "FITC-A", "Barcode"]].tolist() == ["P1", 105, 5]
    assert "markers mean the compensated values: CD4 = Comp-FITC-A" in list_notes(path)


@pytest.mark.parametrize("matrix", ["2,a,b,1,1,1,1", "2,a,z,1,0.1,0,1", "2,a,b,1,0.1"])
def test_an_invalid_matrix_gives_no_marker_column(tmp_path, matrix):
    path = write_fcs(tmp_path / "A01.fcs", {"a": [1], "b": [2]}, {"SPILL": matrix, "$P1S": "CD4"})
    assert list(read_cells(path).columns[3:]) == ["a", "b"]
    assert "no Comp- or marker columns" in list_notes(path)
