"""Real exports of each format, and registering a new format."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hetdb import Screen
from hetdb.readers import formats
from hetdb.readers.discovery import find_files
from hetdb.readers.export import Block, Export
from hetdb.readers.options import ReadOptions
from hetdb.readers.source_scanner import SourceScanner
from tests.exports import list_problems, read_cells, scan_path, write_file


@pytest.mark.parametrize(
    ("directory", "options", "cell_count", "well_count", "plate"),
    [
        (
            "cellprofiler-one-image",
            {"well_columns": ("ImageNumber",)},
            289,
            1,
            "cellprofiler-one-image",
        ),
        ("cellprofiler-two-headers", {}, 40, 4, "110000106828"),
        ("cellprofiler-per-site/A01-2", {}, 10, 1, "SQ00015116"),
        ("cellprofiler-sqlite", {}, 242, 8, "001"),
        ("cellprofiler-sqlite", {"objects": "nuclei"}, 433, 8, "001"),
        ("cytominer-sqlite", {}, 12, 2, "SQ00014613"),
        ("cytotable-parquet", {}, 25, 1, "slide1"),
        ("incarta", {}, 576, 12, "2023-01-06 DAY0 iSMR IMR90 Phall Mito Dapi"),
        ("fcs", {}, 24_000, 24, "YQS-I04 Calibration"),
        ("harmony", {}, 30, 3, "Uptake 007"),
        ("other/ParameterData_Main.txt", {"plate_format": 384}, 12, 3, "other"),
        ("other/qupath-measurements.tsv", {}, 8, 2, "qupath-measurements"),
    ],
)
def test_each_real_export_has_the_published_cell_count(
    data, directory, options, cell_count, well_count, plate
):
    cells = read_cells(data / "formats" / directory, **options)
    assert (len(cells), cells["well"].nunique(), cells["plate"].min()) == (
        cell_count,
        well_count,
        plate,
    )


def test_damaged_sites_are_rejected_with_the_cause(data):
    problems = "\n".join(list_problems(data / "formats" / "cellprofiler-per-site"))
    assert "E17-4/Cells.csv is empty" in problems
    assert "J21-2/Cells.csv, line 2: 564 fields where the header has 586" in problems
    assert "N23-5/Image.csv has no row for the image of 10 Cells" in problems


def test_the_combined_file_has_the_same_cells_as_the_separate_files(data, tmp_path):
    directory = data / "formats" / "cellprofiler-two-headers" / "1"
    for name in ("object.csv", "image.csv"):
        (tmp_path / name).write_bytes((directory / name).read_bytes())
    areas = [f"{object_type}_AreaShape_Area" for object_type in ("Cells", "Cytoplasm", "Nuclei")]
    columns = ["plate", "well", "field", *areas]
    pd.testing.assert_frame_equal(read_cells(tmp_path)[columns], read_cells(directory)[columns])


def test_a_column_with_the_string_nan_stays_numeric(data):
    cells = read_cells(data / "formats" / "cytominer-sqlite")
    measures = cells.filter(regex="^(Cells|Nuclei|Cytoplasm)_")
    assert measures.isna().any().any()
    assert set(measures.dtypes) == {np.dtype(float)}


def test_well_indexes_require_the_plate_format(data):
    path = data / "formats" / "other" / "ParameterData_Main.txt"
    assert "--plate-format" in list_problems(path)[0]
    assert set(read_cells(path, plate_format=384)["well"]) == {"B02", "B03", "C02"}
    assert set(read_cells(path, plate_format=96)["well"]) == {"C02", "C03", "E02"}


def test_sample_columns_name_the_wells_of_data_without_wells(data):
    path = data / "metabolic" / "lymphocytes.csv"
    cells = read_cells(path, well_columns=("Donor", "cell type"))
    expected = pd.read_csv(path)
    assert list(cells["well"]) == list(expected["Donor"] + "_" + expected["Cell_Type"])


def test_plate_maps_are_skipped(data):
    files = find_files(data / "layouts")
    scanner = SourceScanner(ReadOptions())
    scanner.add_files(files, int, 1)
    assert set(scanner.skipped) == set(map(str, files))


class JsonEvents(Export):
    """A format that hetdb does not have: one sample's columns as a JSON object."""

    format_name = "JSON events"
    suffixes = (".json",)
    magic_pattern = rb'\{"events"'
    has_only_cells = True
    is_single_sample = True

    def __init__(self, path):
        self.table = pa.table(json.loads(path.read_bytes())["events"])
        super().__init__(path, self.table.column_names)

    def read_blocks(self, columns, text_columns=()):
        yield Block(self.table.select(columns), self.make_row_locator(0))


def test_a_new_format_needs_only_a_class_and_a_registration(tmp_path, monkeypatch):
    (directory := tmp_path / "P7").mkdir()
    events = {"events": {"Time": [1.0, 2.0], "signal": [5.5, 6.5]}}
    path = write_file(directory, json.dumps(events), "donor.json")
    settings_path = write_file(directory, '{"well": "A1", "x": 1}\n' * 3, "settings.json")
    assert set(scan_path(directory).skipped) == {str(path), str(settings_path)}

    monkeypatch.setattr(formats, "READERS", [JsonEvents, *formats.READERS])
    assert scan_path(directory).skipped == {str(settings_path): "not a table"}
    screen = Screen(tmp_path / "screen.duckdb")
    screen.load(directory)
    # Because of `is_single_sample`, the file name is the well and Time does not split the plate.
    cells = screen.sql("select plate, well, signal from cells order by signal")
    assert cells.values.tolist() == [["P7", "donor", 5.5], ["P7", "donor", 6.5]]
