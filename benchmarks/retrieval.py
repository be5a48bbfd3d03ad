"""Measures replicate retrieval with and without the distribution statistics, for docs/profiles.md.

Run `python -m benchmarks.retrieval LAMIN_DIRECTORY`. Each plate's profiles are standardized, and
copairs ranks a sample well's replicates on other plates among the other sample wells.
"""

import sys
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pycytominer
from copairs import map as retrieval

import hetdb
from benchmarks.feature_rates import load_lamin
from benchmarks.simulated_profiles import (
    FACTOR_COUNT,
    FactorModel,
    build_cell_table,
    build_wells,
    write_plate_map,
)
from hetdb.keywords import Statistic

ALL_STATISTICS = get_args(Statistic.__value__)
ADDED_STATISTICS = [(), ("iqr",), ("iqr", "nnrm"), ("iqr", "signed_ks", "emd"), ALL_STATISTICS[1:]]


def simulate_screen(directory: Path) -> hetdb.Screen:
    """Return two plates on which each compound adds a constant to every cell of its wells."""
    model, wells, rng = FactorModel(18), build_wells(), np.random.default_rng(0)
    directions = model.loadings @ rng.normal(0, 0.25, (FACTOR_COUNT, len(wells)))
    directions[:, :32] = 0
    plates = []
    for name in ("P1", "P2"):
        values = model.simulate_plate(rng, len(wells), 100)
        values += (np.median(values, axis=(1, 2))[:, None] * directions)[:, :, None]
        plates.append(build_cell_table(name, wells, model.features, values))
    screen = hetdb.Screen(directory / "simulated.duckdb")
    screen.load(*plates, layout=write_plate_map(directory / "map.csv", wells, 32))
    return screen


def print_retrieval(label: str, screen: hetdb.Screen) -> None:
    profiles = screen.aggregate(statistic=ALL_STATISTICS)
    profiles = profiles.query("Metadata_role == 'sample' and Metadata_Count_Cells >= 30")
    medians = list(screen.aggregate(statistic="median").filter(regex="^(?!Metadata_)"))
    for added in ADDED_STATISTICS:
        features = [*medians, *(f"{name}_{statistic}" for statistic in added for name in medians)]
        plates = (plate for _, plate in profiles.groupby("Metadata_Plate"))
        normalized = pd.concat(
            [pycytominer.normalize(plate, features) for plate in plates], ignore_index=True
        )
        precision = retrieval.average_precision(
            normalized[["Metadata_Plate", "Metadata_Well"]],
            normalized[features].to_numpy(),
            pos_sameby=["Metadata_Well"],
            pos_diffby=["Metadata_Plate"],
            neg_sameby=[],
            neg_diffby=["Metadata_Well"],
            progress_bar=False,
        )
        score = precision["average_precision"].mean()
        print(f"{label}, {len(normalized)} wells, median + {added}: mAP {score:.3f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        print_retrieval("lamin", load_lamin(Path(temp_directory), Path(sys.argv[1])))
        print_retrieval("simulated", simulate_screen(Path(temp_directory)))
