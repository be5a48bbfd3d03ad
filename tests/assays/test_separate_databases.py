"""On random layouts, every assay has the results of a database that holds only that assay."""

import os

import numpy as np
import pandas as pd
import pytest

from tests.assays.simulation import (
    CELL_COLUMNS,
    CONDITIONS,
    WELL_NAMES,
    assert_same_rows,
    load_screen,
    simulate_assay,
)

SEED_COUNT = int(os.environ.get("HETDB_TEST_SEEDS", "2"))
FINDINGS = dict.fromkeys(("scores", "treatments", "hits", "dose_response"), True)
RELATIONS = [
    *("plate_status", "plate_qc", "plate_checks", "sample_checks", "well_flags", "well_metrics"),
    *("reference_plates", "well_scores", "treatments", "hit_tests", "dose_response"),
]


def simulate_random_layout(rng):
    """Return cells of assays that lie in random wells of random plates, some of them faulty."""
    levels = dict(zip("XYZ", rng.uniform(200, 5000, rng.integers(2, 4)), strict=False))
    ec50s = {line: 10 ** rng.uniform(-1, 1) for line in levels}
    frames = []
    for number in range(rng.integers(3, 7)):
        wells = rng.permutation(WELL_NAMES)[: len(levels) * len(CONDITIONS)].reshape(
            len(levels), -1
        )
        for (line, level), line_wells in zip(levels.items(), wells, strict=True):
            if number and rng.random() < 0.25:
                continue
            gain = rng.uniform(0.8, 1.2)
            cells = simulate_assay(rng, f"P{number}", line_wells, level * gain, ec50s[line])
            if number and rng.random() < 0.2:
                cells["signal"] *= rng.lognormal(0, 0.5, len(cells))
            if rng.random() < 0.2:
                cells.loc[cells["well"] == rng.choice(line_wells), "signal"] = np.nan
            frames.append(cells.assign(cell_line=line))
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_an_assay_equals_a_separate_database(tmp_path, seed):
    rng = np.random.default_rng(seed)
    cells = simulate_random_layout(rng)
    line = str(rng.choice(cells["cell_line"].unique()))
    cell_columns = CELL_COLUMNS + ["cell_line"] * (seed % 2)
    own_settings = {"min_z_prime": 0.5, "normalization": str(rng.choice(["auto", "two_point"]))}
    options = {"findings": FINDINGS, "readout": ["signal", "cell_count"][: 1 + seed % 2]}
    combined = load_screen(
        tmp_path, cells, "combined", cell_columns, assays={line: own_settings}, **options
    )
    own_cells = cells[cells["cell_line"] == line]
    separate = load_screen(tmp_path, own_cells, "separate", **own_settings, **options)
    for screen in (combined, separate):
        screen.validate()
    assert_same_rows(combined, line, separate, RELATIONS)
