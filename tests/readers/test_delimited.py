import csv
import gzip
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetdb.errors import InputError
from hetdb.readers import delimited
from hetdb.readers.header import find_header
from hetdb.readers.sheets import read_sheets
from tests.exports import list_problems, read_cells, scan_path, write_file

PLAIN_CSV = (
    "Plate,Well,Area [µm²],Compound\n007,A1,1234.5,DMSO\n007,A1,-2.25,DMSO\n007,b02,3,Müller\n"
)
CSV_VARIANTS = {
    "semicolons": PLAIN_CSV.replace(",", ";").replace(".", ",").encode(),
    "thousands": PLAIN_CSV.replace(",", ";").replace(".", ",").replace("1234", "1.234").encode(),
    "quoted thousands": PLAIN_CSV.replace("1234.5", '"1,234.5"').encode(),
    "utf-16": PLAIN_CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": PLAIN_CSV.encode("cp1252"),
    "bom": PLAIN_CSV.encode("utf-8-sig"),
    "old mac": PLAIN_CSV.replace("\n", "\r").encode(),
    "title": f"Screen 12, day 3\n\n{PLAIN_CSV}".encode(),
    "padded title": f"Screen 12,,,\n,,,\n{PLAIN_CSV}".encode(),
    "excel's hint": f"sep=,\n{PLAIN_CSV}".encode(),
    "empty rows": PLAIN_CSV.replace("\n", "\n\n,,,\n  \n").encode(),
    "spaces": PLAIN_CSV.replace(",", " , ").encode(),
    "trailing delimiters": PLAIN_CSV.replace("\n", ",,\n").encode(),
    "typeset minus": PLAIN_CSV.replace("-", "−").encode(),
    "no last line break": PLAIN_CSV.strip().encode(),
    "gzipped": gzip.compress(PLAIN_CSV.encode()),
}


def assert_expected_cells(cells):
    assert list(cells["plate"]) == ["007"] * 3
    assert list(cells["well"]) == ["A01", "A01", "B02"]
    assert list(cells["Area [µm²]"]) == [1234.5, -2.25, 3]
    assert list(cells["Compound"].str.strip()) == ["DMSO", "DMSO", "Müller"]


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_every_encoding_and_dialect_gives_the_same_cells(tmp_path, variant):
    assert_expected_cells(read_cells(write_file(tmp_path, CSV_VARIANTS[variant])))


def test_a_workbook_gives_the_same_cells_and_other_sheets_are_skipped(tmp_path):
    with pd.ExcelWriter(tmp_path / "cells.xlsx") as workbook:
        pd.DataFrame({"note": ["x"]}).to_excel(workbook, sheet_name="About", index=False)
        frame = pd.read_csv(io.StringIO(PLAIN_CSV), dtype={"Plate": str})
        frame.to_excel(workbook, startrow=2, startcol=1, index=False)
    assert_expected_cells(read_cells(tmp_path))


def test_merged_cells_can_be_filled(tmp_path):
    with pd.ExcelWriter(tmp_path / "map.xlsx", engine="xlsxwriter") as workbook:
        workbook.book.add_worksheet().merge_range(0, 0, 1, 1, "DMSO")
    assert read_sheets(tmp_path / "map.xlsx", fill_merged=True)[0].rows == [["DMSO"] * 2] * 2


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("P1,A01", "2 fields where the header has 3"),
        ("P1,A01,1,2", "4 fields where the header has 3"),
        ("P1,A01,1.2.3", '"1.2.3" is not a number'),
        ("P1,Total,5", '"Total" is not a well'),
        (",A01,5", "the row has no plate"),
    ],
)
def test_an_invalid_row_is_reported_with_its_line_number_in_any_block(
    tmp_path, monkeypatch, row, cause
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    valid_row = "P1,A01,1.5\n"
    path = write_file(tmp_path, f"Title\nplate,well,x\n{valid_row * 40}\n{row}\n{valid_row}")
    (problem,) = list_problems(path)
    assert f"cells.csv, line 44: {cause}" in problem


def test_a_file_truncated_in_its_last_number_is_rejected(tmp_path):
    path = write_file(tmp_path, "well,x\n" + "A01,1234.567\n" * 30 + "A01,12")
    assert "line 32: the file seems truncated" in list_problems(path)[0]


def test_a_truncated_gzip_file_is_rejected(tmp_path):
    path = write_file(tmp_path, gzip.compress(PLAIN_CSV.encode())[:-12], "cells.csv.gz")
    assert "truncated" in list_problems(path)[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("well," + "x" * 4_000_001, "over 4,000,000 bytes"),
        ("well" + "".join(f",x{n}" for n in range(20_000)) + "\n", "the limit is 20,000"),
    ],
    ids=["line", "columns"],
)
def test_input_over_a_size_limit_is_rejected(tmp_path, content, cause):
    assert cause in list_problems(write_file(tmp_path, content))[0]


def test_feature_patterns_select_columns_and_match_brackets_literally(tmp_path):
    path = write_file(tmp_path, "well,Compound,Area [m],Area m,Mean DNA\nA1,x,1,2,3\nA1,x,1,2,3\n")
    assert list(read_cells(path, features=("[m]", "*dna")))[3:] == [
        "Compound",
        "Area [m]",
        "Mean DNA",
    ]
    assert "Mean DNA" in list_problems(path, features=("Meen",))[0]


text_strategy = st.text(
    st.characters(categories=["L"], include_characters=" ,;\"'%[]"), min_size=1, max_size=8
)


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=30),
    label=text_strategy,
    delimiter=st.sampled_from(",;\t|"),
    preamble=st.lists(st.lists(text_strategy, max_size=2), max_size=5),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_numbers_round_trip_with_any_preamble_delimiter_and_encoding(
    tmp_path_factory, values, label, delimiter, preamble, encoding
):
    text = io.StringIO()
    rows = [["P1", "A1", repr(value), "x" + label] for value in values]
    csv.writer(text, delimiter=delimiter).writerows(
        [*preamble, ["plate", "well", "x", "name"], *rows]
    )
    cells = read_cells(write_file(tmp_path_factory.mktemp("any"), text.getvalue().encode(encoding)))
    assert list(cells["x"]) == values
    assert set(cells["name"].str.strip()) == {"x" + label.rstrip()}


@given(
    st.lists(
        st.lists(st.sampled_from(["", "a", "1", "[Data]", "#", "ImageNumber", "k=v"]), max_size=4),
        max_size=8,
    )
)
def test_a_detected_header_is_within_the_input_rows(rows):
    if header := find_header(rows):
        assert 0 < header.first_row <= len(rows)
        assert len(header.names) <= len(rows[header.first_row - 1])


@given(
    st.integers(0, len(PLAIN_CSV)),
    st.integers(0, 3),
    st.binary(max_size=4) | st.sampled_from([b'"', b"\r", b",", b"\n"]),
)
def test_a_corrupted_file_is_scanned_or_skipped_without_an_exception(
    tmp_path_factory, offset, deleted_count, inserted_bytes
):
    content = PLAIN_CSV.encode()
    path = write_file(
        tmp_path_factory.mktemp("corrupted"),
        content[:offset] + inserted_bytes + content[offset + deleted_count :],
    )
    scanner = scan_path(path)
    assert len(scanner.sources) + len(scanner.skipped) == 1


def test_a_missing_path_error_suggests_the_nearest_name(tmp_path):
    write_file(tmp_path, PLAIN_CSV)
    with pytest.raises(InputError, match=r'does not exist. Nearest: "cells\.csv"'):
        scan_path(tmp_path / "cels.csv")


def test_non_cell_tables_are_skipped_when_options_name_columns(tmp_path):
    other_files = {
        "wells.csv": "well,mean\nA1,1\nA2,2\n",
        "compounds.csv": "name,weight\na,1\n",
        "MyExpt_Experiment.csv": 'Key,Value\nPipeline,"a\nb"\n',
        "README.txt": "Day three",
    }
    for name, content in {"cells.csv": "dish,area\n1,5\n1,6\n", **other_files}.items():
        write_file(tmp_path, content, name)
    scanner = scan_path(tmp_path, well_columns=("dish",), features=("area",))
    assert [source.problems for source in scanner.sources] == [[]]
    assert set(scanner.skipped) == {str(tmp_path / name) for name in other_files}


@pytest.mark.parametrize("last_value", ["b", 'b"'])
@pytest.mark.parametrize("preceding_row_count", [0, 20])
def test_an_unclosed_quote_is_rejected_with_its_line_number(
    tmp_path, preceding_row_count, last_value
):
    path = write_file(
        tmp_path,
        "well,x,note\n" + "A1,1,a\n" * (preceding_row_count + 1) + f'A1,2,"a\nA1,3,{last_value}\n',
    )
    cause = f"line {preceding_row_count + 3}: a quote is left open"
    assert cause in list_problems(path)[0]
    with pytest.raises(InputError, match=cause):
        read_sheets(path)


def test_a_quoted_line_break_is_part_of_its_value(tmp_path):
    cells = read_cells(write_file(tmp_path, 'well,x,note\nA1,1,"a,\nb"\nA1,2,c'))
    assert list(cells["note"]) == ["a,\nb", "c"]


@pytest.mark.parametrize("delimiter", ["\t", ",", " "])
def test_r_row_names_do_not_shift_columns(tmp_path, delimiter):
    text = '"Well" "Area" "x"\n"1" "A01" 5 6.5\n"2" "A01" 7 8.5\n"4" "A02" 9 1.5\n'
    cells = read_cells(write_file(tmp_path, text.replace(" ", delimiter)))
    assert cells[["well", "Area", "x"]].values.tolist() == [
        ["A01", 5, 6.5],
        ["A01", 7, 8.5],
        ["A02", 9, 1.5],
    ]
