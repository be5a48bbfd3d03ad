"""Helpers that write small export files and read them back through the scanner."""

import pandas as pd

from hetdb.readers.discovery import find_files
from hetdb.readers.options import ReadOptions
from hetdb.readers.source_scanner import SourceScanner


def write_cells(path, plates=("P1",), wells=("A01", "B02"), start=0, n=3, **constants):
    """Write `n` cells per well, with signals that count up from `start`."""
    keys = [(plate, well) for plate in plates for well in wells for _ in range(n)]
    frame = pd.DataFrame(keys, columns=["plate", "well"]).assign(**constants)
    frame["signal"] = [start + row + 0.5 for row in range(len(frame))]
    path.parent.mkdir(parents=True, exist_ok=True)
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path, index=False)
    return path


def write_file(directory, content, name="cells.csv"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def scan_path(path, **options):
    scanner = SourceScanner(ReadOptions(**options), {path})
    scanner.add_files(find_files(path), int, 1)
    return scanner


def list_problems(path, **options):
    return [p.message for source in scan_path(path, **options).sources for p in source.problems]


def read_cells(path, **options):
    """Return the cells under `path` as a frame, asserting that no source has a problem."""
    scanner, frames = scan_path(path, **options), []
    assert scanner.sources, scanner.skipped
    for source in scanner.sources:
        assert not source.problems
        for cells in source.read_cells():
            plates = [cells.parts[code].barcode for code in cells.part_codes]
            keys = {
                "plate": plates,
                "well": cells.wells.to_pylist(),
                "field": cells.fields.to_pylist(),
            }
            frames.append(pd.concat([pd.DataFrame(keys), cells.measurements.to_pandas()], axis=1))
    return pd.concat(frames, ignore_index=True)
