import io

import openpyxl
import pytest

from hetdb.publishing import sheets


def write_and_read(columns, rows):
    stream = io.BytesIO()
    with sheets.open_workbook(stream) as writer:
        writer.write_table("Data", columns, rows)
    return openpyxl.load_workbook(stream)


@pytest.mark.parametrize(
    "text",
    ["=1+1", "{=A1}", "007", "1E5", "SEPT2", "http://example.org", "<r><t>a</t></r>", " µ\n😀 "],
)
def test_text_stays_text(text):
    sheet = write_and_read([text], [[text]])["Data"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s")] * 2


def test_an_integer_that_a_spreadsheet_would_round_keeps_its_digits():
    assert write_and_read(["id"], [[2**60 + 1]])["Data"]["A2"].value == str(2**60 + 1)


@pytest.mark.parametrize("text", ["ACGT" * 9000, "😀" * 17_000], ids=["ascii", "astral"])
def test_text_beyond_a_cells_limit_is_marked_and_kept_whole(text):
    workbook = write_and_read(["sequence"], [[text]])
    assert "Long text" in workbook["Data"]["A2"].value
    parts = list(workbook["Long text"].values)[1:]
    assert {part[:2] for part in parts} == {("Data", "A2")}
    assert "".join(part[3] for part in parts) == text


@pytest.mark.parametrize(("row_count", "sheet_count"), [(0, 1), (3, 1), (7, 3)])
def test_rows_beyond_a_sheets_limit_continue_on_the_next(monkeypatch, row_count, sheet_count):
    monkeypatch.setattr(sheets, "MAX_SHEET_ROWS", 3)
    rows = [(index,) for index in range(row_count)]
    workbook = write_and_read(["index"], rows)
    assert len(workbook.sheetnames) == sheet_count
    assert [row for sheet in workbook for row in list(sheet.values)[1:]] == rows


def test_numbers_are_stored_whole_and_displayed_rounded():
    cells = write_and_read(["x"], [[1234.5678], [0.0123456], [3e-9]])["Data"]["A"][1:]
    assert [(cell.value, cell.number_format) for cell in cells] == [
        (1234.5678, "#,##0"),
        (0.0123456, "0.0000"),
        (3e-9, "0.00E+00"),
    ]
