"""Builds the screens that tests run on."""

import numpy as np
import pandas as pd

import hetdb
from benchmarks.simulated_profiles import FACTOR_COUNT, FactorModel, build_cell_table, build_wells


def load_simulated(directory, simulated, **options):
    """Load a `SimulatedScreen` from ordinary files, with `signal` as its readout."""
    exports, plate_map = simulated.write_files(directory, "parquet")
    screen = hetdb.Screen(directory / "screen.duckdb")
    screen.load(exports, **{"layout": plate_map, "readout": "signal"} | options)
    return screen


def simulate_plate(name, seed=0, wells=8, cells=80, **roles):
    """Return a plate's cells. Each role is a function of a generator and a count, or None.

    Negative controls are in column 1, positive ones in column 2 and samples in column 3.
    """
    samplers = {
        "negative": lambda rng, n: rng.normal(1000, 150, n),
        "positive": lambda rng, n: rng.normal(100, 20, n),
        "sample": lambda rng, n: rng.normal(600, 200, n),
    } | roles
    rng = np.random.default_rng([seed, *name.encode()])
    return pd.concat(
        [
            pd.DataFrame(
                {
                    "plate": name,
                    "well": f"{row}{column:02}",
                    "role": role,
                    "signal": sample(rng, cells),
                }
            )
            for column, (role, sample) in enumerate(samplers.items(), 1)
            if sample
            for row in "ABCDEFGHIJKLMNOP"[:wells]
        ],
        ignore_index=True,
    )


def load_plates(directory, *plates, **options):
    """Load frames like `plate`'s, whose roles become the plate map."""
    screen = hetdb.Screen(directory / "screen.duckdb")
    paths = []
    for cells in plates:
        name = cells["plate"].iloc[0]
        paths.append((directory / f"{name}.parquet", directory / f"{name}-map.csv"))
        cells.drop(columns="role").to_parquet(paths[-1][0])
        cells[["plate", "well", "role"]].drop_duplicates().to_csv(paths[-1][1], index=False)
    exports, maps = zip(*paths, strict=True)
    screen.load(*exports, **{"layout": maps, "readout": "signal"} | options)
    return screen


def write_painted_exports(directory):
    """Write three simulated Cell Painting plates as CellProfiler does; return their cells.

    They have 12 DMSO wells, and 18 compounds in duplicate. The Mito stain of P2 has failed.
    """
    model, wells, rng = FactorModel(36), build_wells(4, 12), np.random.default_rng(0)
    treatments = ["DMSO"] * 12 + [f"compound {index // 2}" for index in range(36)]
    layout = pd.DataFrame({"well": wells, "treatment": treatments})
    layout.to_csv(directory / "platemap.csv", index=False)
    effects = np.zeros((FACTOR_COUNT, 48, 1))
    effects[:, 12:] = rng.normal(0, 1, (FACTOR_COUNT, 18, 1)).repeat(2, axis=1)
    plates = []
    for name, stains in {"P1": None, "P2": {"Mito": 0.1}, "P3": None}.items():
        values = model.simulate_plate(rng, 48, 40, stains, effects)
        plates.append(cells := build_cell_table(name, wells, model.features, values).to_pandas())
        keys = pd.DataFrame(
            {"ImageNumber": cells.index // 40 + 1, "ObjectNumber": cells.index % 40 + 1}
        )
        output_directory = directory / "exports" / name
        output_directory.mkdir(parents=True)
        images = keys[["ImageNumber"]].join(cells.filter(like="Metadata_")).drop_duplicates()
        images.to_csv(output_directory / "Image.csv", index=False)
        for compartment in ("Cells", "Cytoplasm", "Nuclei"):
            objects = keys.join(cells.filter(regex=f"^{compartment}_"))
            objects.columns = objects.columns.str.removeprefix(f"{compartment}_")
            objects["Location_Center_X"] = rng.random(len(cells))
            if compartment != "Nuclei":
                objects["Parent_Nuclei"] = objects["ObjectNumber"]
            objects.to_csv(output_directory / f"{compartment}.csv", index=False)
    return pd.concat(plates)


def get_statuses(verdicts):
    """Return each plate's status from a frame of verdicts of one readout."""
    return dict(zip(verdicts["plate"], verdicts["status"], strict=True))


def read_failed_rules(screen, severity="critical"):
    """Return the rules that each plate failed in the latest validation."""
    rows = screen.sql(
        "select plate, list(rule) as rules from qc_results where not passed and severity = ?"
        " and validation_id = (select max(validation_id) from validations) group by plate",
        severity,
    )
    return {row.plate: set(row.rules) for row in rows.itertuples()}
