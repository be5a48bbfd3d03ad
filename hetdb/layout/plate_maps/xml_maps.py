"""Converts XML files to sheets: Incucyte's .PlateMap, and the D300's report workbook."""

import re
from pathlib import Path
from xml.etree import ElementTree

from hetdb.errors import InputError
from hetdb.layout.control_labels import is_inert_treatment
from hetdb.layout.plate_maps.agent_order import order_agents
from hetdb.layout.plate_maps.grids import Rows
from hetdb.layout.plate_maps.tables import MAX_MAP_COLUMNS, MapRecord
from hetdb.layout.plate_maps.transfer_tables import D300_SHEET_NAME
from hetdb.readers.sheets import Sheet
from hetdb.readers.wells import format_well

_XML_START = re.compile(rb"\s*<(?:\?xml|!--|!DOCTYPE|[A-Za-z][\w:.-]*(?:>\s*<|\s+[\w:]+=))")
_SPREADSHEET_NAMESPACE = "{urn:schemas-microsoft-com:office:spreadsheet}"


def is_xml_file(path: Path) -> bool:
    """Return whether `path` starts like an XML document, in UTF-8 or UTF-16."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_XML_START.match(file.read(400).translate(None, b"\0\xef\xbb\xbf\xff\xfe")))


def read_xml_sheets(path: Path) -> list[Sheet]:
    """Return the sheets of the XML file `path`. Raise `InputError` if it is not a known map."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"{path.name} is XML, but is damaged ({error}). Export it again."
        ) from None
    root_name = root.tag.rpartition("}")[2]
    if root_name.casefold() == "platemap" and root.find(".//{*}wellStore") is not None:
        return [Sheet(path.stem, _convert_incucyte_wells(root, path.name))]
    if sheets := [
        Sheet(name, _convert_worksheet(worksheet))
        for worksheet in root.iter(f"{_SPREADSHEET_NAMESPACE}Worksheet")
        if D300_SHEET_NAME.fullmatch(name := worksheet.get(f"{_SPREADSHEET_NAMESPACE}Name", ""))
    ]:
        return sheets
    raise InputError(
        f"{path.name} is XML (<{root_name}>), but not an Incucyte .PlateMap or a D300 report. "
        "Export the plate map as CSV or xlsx."
    )


def _convert_worksheet(worksheet: ElementTree.Element) -> Rows:
    """Return the rows of a SpreadsheetML 2003 sheet, in which `Index` skips empty cells."""
    rows: Rows = []
    for row in worksheet.iter(f"{_SPREADSHEET_NAMESPACE}Row"):
        fields: list[str] = []
        for cell in row.iter(f"{_SPREADSHEET_NAMESPACE}Cell"):
            fields += [""] * (_read_cell_count(cell, "Index") - 1 - len(fields))
            data = cell.find(f"{_SPREADSHEET_NAMESPACE}Data")
            fields.append("" if data is None else "".join(data.itertext()).strip())
            fields += [""] * _read_cell_count(cell, "MergeAcross")
        rows.append(fields)
    return rows


def _read_cell_count(cell: ElementTree.Element, attribute: str) -> int:
    text = cell.get(_SPREADSHEET_NAMESPACE + attribute, "")
    return min(int(text), MAX_MAP_COLUMNS + 1) if text.isdecimal() else 0


def _convert_incucyte_wells(root: ElementTree.Element, location: str) -> Rows:
    """Return a well list. Incucyte numbers rows and columns from 0."""
    wells = root.findall(".//{*}wellStore//{*}well")
    compounds_by_well = [_find_items(well, "Compound") for well in wells]
    orders = order_agents(
        [
            {name: item.get("concentration") for name, item in compounds.items()}
            for compounds in compounds_by_well
        ]
    )
    records = []
    for well, compounds, names in zip(wells, compounds_by_well, orders, strict=True):
        row, column = well.get("row", ""), well.get("col", "")
        if not (row.isdecimal() and column.isdecimal()):
            raise InputError(f'{location} has a <well> with row="{row}" and col="{column}".')
        record: MapRecord = {"well": format_well(int(row) + 1, int(column) + 1)}
        for number, name in enumerate(sorted(names, key=is_inert_treatment), start=1):
            suffix = f" {number}" if number > 1 else ""
            record[f"compound{suffix}"] = name
            record[f"concentration{suffix}"] = compounds[name].get("concentration", "")
            record[f"unit{suffix}"] = compounds[name].get("concentrationUnits", "")
        cell_types = _find_items(well, "CellType")
        record["cell type"] = " + ".join(cell_types)
        for header, attribute in (("passage", "passage"), ("seeding density", "seedingDensity")):
            record[header] = " + ".join(item.get(attribute, "") for item in cell_types.values())
        record["growth condition"] = " + ".join(_find_items(well, "GrowthCondition"))
        records.append(record)
    columns = list(dict.fromkeys(name for record in records for name in record if record[name]))
    return [columns, *([record.get(name, "") for name in columns] for record in records)]


def _find_items(well: ElementTree.Element, item_type: str) -> dict[str, ElementTree.Element]:
    """Return the items of `item_type` in `well`, sorted by name."""
    items = {
        (reference.get("displayName") or reference.get("description", "")).strip(): item
        for item in well.iterfind(f".//{{*}}wellItem[@type='{item_type}']")
        for reference in item.iterfind("{*}referenceItem")
    }
    return {name: items[name] for name in sorted(items)}
