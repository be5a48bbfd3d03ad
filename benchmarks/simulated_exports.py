"""Writes a simulated screen with 13 columns in several export formats, cached in build/."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal

import flowio
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from pyarrow import csv

from benchmarks.screens import CACHE_DIRECTORY
from hetdb.analyses.simulated_screen import SimulatedScreen

type ExportFormat = Literal["csv", "parquet", "harmony", "sqlite", "fcs", "fields"]

_KEY_COLUMNS = ["plate", "well", "field", "object_number"]
_FEATURES = ("x", "y", "perimeter", "dna_mean", "dna_sd", "actin_mean", "actin_sd")
# `hetdb run` defers files that an instrument may still be writing.
_FILE_AGE_SECONDS = 3_600


def ensure_exports(
    export_format: ExportFormat, plate_count: int, cells_per_well: int = 750
) -> tuple[list[Path], Path]:
    """Return a directory for each plate, and the plate map; write them if they are not cached."""
    directory = CACHE_DIRECTORY / f"{export_format}-{plate_count}x{cells_per_well}"
    plate_map = directory / "platemap.csv"
    screen = SimulatedScreen(plate_count, cells_per_well)
    plate_directories = [directory / name for name in screen.plate_names]
    if not plate_map.exists():
        shutil.rmtree(directory, ignore_errors=True)
        for plate_number, plate_directory in enumerate(plate_directories, start=1):
            plate_directory.mkdir(parents=True)
            _WRITERS[export_format](_simulate_cells(screen, plate_number), plate_directory)
        for path in directory.rglob("*"):
            os.utime(path, (time.time() - _FILE_AGE_SECONDS,) * 2)
        csv.write_csv(screen.build_layout(), plate_map)
    return plate_directories, plate_map


def _simulate_cells(screen: SimulatedScreen, plate_number: int) -> pa.Table:
    cells = screen.simulate_cells(plate_number)
    cells = cells.sort_by([("well", "ascending"), ("field", "ascending")])
    object_numbers = [np.arange(1, len(rows) + 1) for rows in _split_rows(cells, "well", "field")]
    cells = cells.add_column(3, "object_number", [np.concatenate(object_numbers)])
    rng = np.random.default_rng(plate_number)
    for name in _FEATURES:
        cells = cells.append_column(name, [rng.lognormal(5, 0.6, len(cells)).round(3)])
    return cells


def _split_rows(cells: pa.Table, *keys: str) -> Iterator[pa.Table]:
    """Yield each run of consecutive rows that have the same `keys`."""
    start = 0
    groups = cells.group_by(keys, use_threads=False).aggregate([([], "count_all")])
    for row_count in groups.sort_by([(key, "ascending") for key in keys])["count_all"].to_pylist():
        yield cells.slice(start, row_count)
        start += row_count


def _write_text(cells: pa.Table, path: Path, delimiter: str = ",", preamble: str = "") -> None:
    options = csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
    with path.open("wb") as file:
        file.write(f"{preamble}{delimiter.join(cells.column_names)}\n".encode())
        csv.write_csv(cells, file, options)


def _write_csv(cells: pa.Table, directory: Path) -> None:
    _write_text(cells, directory / f"{directory.name}.csv")


def _write_field_files(cells: pa.Table, directory: Path) -> None:
    for rows in _split_rows(cells, "well", "field"):
        _write_text(rows, directory / f"{rows['well'][0]}_s{rows['field'][0]}.csv")


def _write_parquet(cells: pa.Table, directory: Path) -> None:
    pyarrow.parquet.write_table(cells, directory / f"{directory.name}.parquet")


def _write_harmony(cells: pa.Table, directory: Path) -> None:
    wells = cells["well"].combine_chunks().dictionary_encode()
    positions = np.array([(ord(well[0]) - 64, int(well[1:])) for well in wells.dictionary.tolist()])
    rows, columns = positions[wells.indices.to_numpy()].T
    keys = {"Row": rows, "Column": columns, "Timepoint": np.zeros_like(rows)}
    keys |= {"Field": cells["field"], "Object No": cells["object_number"]}
    measurements = {name: cells[name] for name in cells.drop_columns(_KEY_COLUMNS).column_names}
    preamble = (
        f"Database Name\tSimulated\nPlate Name\t{directory.name}\nMeasurement\tMeasurement 1\n"
        "Evaluation\tEvaluation1\nPopulation\tNuclei\n\n[Data]\n"
    )
    path = directory / "Objects_Population - Nuclei.txt"
    _write_text(pa.table(keys | measurements), path, "\t", preamble)


def _write_sqlite(cells: pa.Table, directory: Path) -> None:
    frame = cells.to_pandas()
    frame["ImageNumber"] = frame.groupby(["well", "field"]).ngroup() + 1
    image_names = {"plate": "Plate", "well": "Well", "field": "Site"}
    images = frame[["ImageNumber", *image_names]].drop_duplicates()
    images.columns = ["ImageNumber", *(f"Image_Metadata_{name}" for name in image_names.values())]
    objects = frame.drop(columns=list(image_names)).set_index("ImageNumber")
    objects = objects.rename(columns={"object_number": "Number_Object_Number"})
    with closing(sqlite3.connect(directory / f"{directory.name}.db")) as con, con:
        images.to_sql("Per_Image", con, index=False)
        objects.add_prefix("Cells_").reset_index().to_sql("Per_Cells", con, index=False)


def _write_fcs(cells: pa.Table, directory: Path) -> None:
    for rows in _split_rows(cells, "well"):
        channels = rows.drop_columns(_KEY_COLUMNS)
        with (directory / f"{rows['well'][0]}.fcs").open("wb") as file:
            events = np.column_stack(channels.columns).ravel().tolist()
            flowio.create_fcs(file, events, channels.column_names)


_WRITERS: dict[ExportFormat, Callable[[pa.Table, Path], None]] = {
    "csv": _write_csv,
    "parquet": _write_parquet,
    "harmony": _write_harmony,
    "sqlite": _write_sqlite,
    "fcs": _write_fcs,
    "fields": _write_field_files,
}
