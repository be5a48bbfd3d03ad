"""Simulates screens with several assays, and compares them with separate databases."""

import numpy as np
import pandas as pd

import hetdb

DOSES = (0.01, 0.1, 1, 10, 100)
# The wells of one assay on one plate, as (treatment, dose).
CONDITIONS = [
    *[("DMSO", None)] * 6,
    *[("stattic", None)] * 4,
    *((name, dose) for name in ("active", "inert") for dose in DOSES),
]
WELL_NAMES = [f"{row}{column:02}" for row in "ABCDEFGH" for column in range(1, 13)]
CELL_COLUMNS = ["plate", "well", "signal", "area"]
# The columns that name a readout or a replicate group, and so include the assay.
NAME_COLUMNS = ["readout", "assay", "replicate_group", "context"]


def simulate_assay(rng, plate, wells, level, ec50=1.0, cell_count=40, **labels):
    """Return the cells of `CONDITIONS` in `wells`. `labels` become constant columns."""
    frames = []
    for well, (treatment, dose) in zip(wells, CONDITIONS, strict=False):
        inhibition = dose / (dose + ec50) if treatment == "active" else treatment == "stattic"
        count = cell_count + rng.integers(10)
        mean = level * (1 - 0.9 * inhibition) * rng.normal(1, 0.01)
        columns = {"plate": plate, "well": well, "treatment": treatment, "dose": dose or np.nan}
        values = {
            "signal": rng.normal(mean, 0.1 * mean, count),
            "area": rng.normal(level, 50, count),
        }
        frames.append(pd.DataFrame(columns | values | labels))
    return pd.concat(frames, ignore_index=True)


def simulate_cell_lines(plates=("P1", "P2", "P3"), seed=0):
    """Return plates with HeLa in rows A and B, and a brighter, less sensitive U2OS in C and D."""
    rng = np.random.default_rng(seed)
    lines = [("HeLa", WELL_NAMES, 1000, 0.3), ("U2OS", WELL_NAMES[24:], 1500, 3)]
    return pd.concat(
        simulate_assay(rng, plate, wells, level, ec50, cell_line=line)
        for plate in plates
        for line, wells, level, ec50 in lines
    )


def load_screen(directory, cells, name="screen", cell_columns=CELL_COLUMNS, **options):
    """Load `cell_columns` of `cells` as an export, and its other columns as the plate map."""
    export, plate_map = directory / f"{name}.parquet", directory / f"{name}-map.csv"
    cells[cell_columns].to_parquet(export, index=False)
    map_columns = [column for column in cells if column not in cell_columns[2:]]
    cells[map_columns].drop_duplicates().to_csv(plate_map, index=False)
    screen = hetdb.Screen(directory / f"{name}.duckdb")
    defaults = {"layout": plate_map, "readout": "signal", "positive": "stattic"}
    screen.load(export, **defaults | options)
    return screen


def read_rows(screen, relation, assay=None, ignored_columns=()):
    """Return the rows of `relation` that are in `assay`, sorted, without `NAME_COLUMNS`."""
    rows = screen.sql(
        f"select * from {relation} where readout in "
        "(select readout from readout_names where assay is not distinct from ?)",
        assay,
    )
    rows["measurement"] = rows["readout"].str.removesuffix(f" [{assay}]")
    rows = rows.drop(columns=[*NAME_COLUMNS, *ignored_columns], errors="ignore")
    keys = [name for name in rows if rows[name].dtype.kind != "f" or name == "dose"]
    return rows.sort_values(keys, ignore_index=True)


def assert_same_rows(combined, assay, separate, relations, ignored_columns=()):
    """Assert that `assay` in `combined` has the rows of the screen `separate`, to 1e-9."""
    ignored_columns = ["validated_at", "since", *ignored_columns]
    for relation in relations:
        expected = read_rows(separate, relation, None, ignored_columns)
        may_be_empty = relation == "well_flags" or separate.sql("from analysis_plates").empty
        assert len(expected) or (may_be_empty and relation != "well_metrics"), relation
        pd.testing.assert_frame_equal(
            read_rows(combined, relation, assay, ignored_columns),
            expected,
            rtol=1e-9,
            atol=1e-9,
            obj=f"{relation} of {assay}",
        )
