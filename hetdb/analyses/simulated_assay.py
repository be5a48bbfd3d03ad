"""A simulated knockdown assay with a known ground truth, for testing the cell metrics."""

from pathlib import Path

import numpy as np
import pandas as pd

from hetdb.stats.groups import Floats

FIELDS_PER_WELL = 12
ROW_LETTERS = "ABCDEFGH"
TRUE_HITS = ("gene_B05", "gene_E08")


def simulate_assay(
    *, structure: bool = True, plates: int = 3, cells_per_well: int = 360, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cells and plate map of 96-well plates with 16 wells of each control.

    The readout is `caveolin`, and `texture_1` to `texture_4` are further features. With
    `structure`, a few fields are out of focus and read too dim; poorly spread cells respond
    weakly, and carry a haze that differs from well to well; and which textures respond depends on
    spreading. Without it the metrics have the same distributions, but affect no feature.
    """
    rng = np.random.default_rng(seed)
    layout = _build_layout(plates)
    well_index = np.repeat(np.arange(len(layout)), cells_per_well)
    field = rng.integers(FIELDS_PER_WELL, size=len(well_index))
    is_blurred = (rng.random((len(layout), FIELDS_PER_WELL)) < 0.045)[well_index, field]
    spread = rng.normal(size=len(well_index))
    cells = layout.loc[well_index, ["plate", "well"]].reset_index(drop=True).assign(field=field + 1)
    cells = cells.assign(**_simulate_measures(rng, spread, is_blurred))

    is_treated_well = layout.role.eq("positive") | layout.treatment.isin(TRUE_HITS)
    is_treated = is_treated_well.to_numpy()[well_index]
    if not structure:
        spread, is_blurred = np.zeros(len(well_index)), np.zeros(len(well_index), bool)
    adherence = 1 / (1 + np.exp(-3 * spread))
    background = (
        rng.normal(0, 0.05 if structure else 0, len(layout))[well_index] * 2 * (1 - adherence)
    )
    level = 1 - is_treated * (0.1 + 0.55 * adherence) + background
    gain = np.repeat(rng.lognormal(0, 0.1, plates), 96) * rng.lognormal(0, 0.02, len(layout))
    noise = rng.lognormal(0, 0.25, len(well_index)) * np.where(is_blurred, 0.1, 1)
    cells["caveolin"] = 1000 * gain[well_index] * level * noise
    for index in range(4):
        response = is_treated * 1.2 * np.cos(1.2 * spread + index * np.pi / 4)
        drift = rng.normal(0, 0.1, len(layout))[well_index]
        cells[f"texture_{index + 1}"] = response + drift + rng.normal(size=len(well_index))
    return cells, layout


def write_assay(folder: Path | str, *, structure: bool = True, seed: int = 0) -> None:
    """Write the simulated assay as `cells.parquet` and `layout.csv` in the directory `folder`."""
    cells, layout = simulate_assay(structure=structure, seed=seed)
    Path(folder).mkdir(parents=True, exist_ok=True)
    cells.to_parquet(Path(folder, "cells.parquet"), index=False)
    layout.to_csv(Path(folder, "layout.csv"), index=False)


def _build_layout(plate_count: int) -> pd.DataFrame:
    roles = {1: "negative", 2: "positive", 11: "negative", 12: "positive"}
    treatments = {"negative": "scrambled", "positive": "siCAV1"}
    rows = [
        (f"SIM{plate + 1:03}", well, role, treatments.get(role, f"gene_{well}"))
        for plate in range(plate_count)
        for row in ROW_LETTERS
        for column in range(1, 13)
        for well, role in [(f"{row}{column:02}", roles.get(column, "sample"))]
    ]
    return pd.DataFrame(rows, columns=["plate", "well", "role", "treatment"])


def _simulate_measures(
    rng: np.random.Generator, spread: Floats, is_blurred: np.ndarray
) -> dict[str, Floats]:
    """Return raw measures as `hetdb measure` names them; most shapes correlate with `spread`."""

    def draw_correlated(correlation: float) -> Floats:
        return correlation * spread + np.sqrt(1 - correlation**2) * rng.normal(size=len(spread))

    area = 1500 * np.exp(0.4 * draw_correlated(0.93))
    inner_area = np.pi * (np.sqrt(area / np.pi) - 5) ** 2 * np.exp(0.03 * draw_correlated(0))
    neighbors = rng.poisson(2, len(spread)).astype(float)
    staining = 800 * np.exp(0.2 * draw_correlated(0))
    sharpness = np.exp(0.15 * draw_correlated(0)) * np.where(is_blurred, 0.35, 1)
    return {
        "focus_mean": 40 * sharpness,
        "focus_sd": 30 * sharpness * np.exp(0.08 * draw_correlated(0)),
        "staining": staining,
        "signal_to_background": staining / 100 * np.exp(0.1 * draw_correlated(0)),
        "area": area,
        "asymmetry": 1 / (1 + np.exp(0.5 - 0.8 * draw_correlated(0.8))),
        "density": 2 * np.exp(0.08 * draw_correlated(-0.8)),
        "border_to_background": rng.uniform(0.7, 0.9, len(spread)) ** neighbors,
        "neighbors": neighbors,
        "inner_area": inner_area,
        "sphericity": 0.5 * np.exp(0.35 * draw_correlated(0.85)),
        "relative_nuclear_area": 0.2 * np.exp(0.35 * draw_correlated(-0.88)),
    }
