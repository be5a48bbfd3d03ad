"""Simulates Cell Painting plates with correlated features, in two independent ways."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

COMPARTMENTS = ("Cells", "Cytoplasm", "Nuclei")
CHANNELS = ("DNA", "ER", "RNA", "AGP", "Mito")
FACTOR_COUNT = 12


def build_feature_names(count):
    """Return `count` names in CellProfiler's form. A sixth describe shape, and have no channel."""
    names = (
        f"{compartment}_{category}_Measure{letters}_{channel}"
        if channel
        else f"{compartment}_AreaShape_{category}{letters}".replace("Intensity", "Radius")
        for letters in map("".join, product("ABCDEFGHIJ", repeat=2))
        for category in ("Intensity", "Texture", "Granularity")
        for compartment in COMPARTMENTS
        for channel in (*CHANNELS, "")
    )
    return list(islice(names, count))


def build_wells(row_count=16, column_count=24):
    return [
        f"{chr(ord('A') + row)}{column + 1:02}"
        for row in range(row_count)
        for column in range(column_count)
    ]


@dataclass
class FactorModel:
    """Log-normal features that share Gaussian factors of the cell, the well and the plate.

    Each channel's gain varies between plates by `gain_sd`. A failed stain only dims its features.
    """

    feature_count: int
    gain_sd: float = 0.2

    @cached_property
    def features(self):
        return build_feature_names(self.feature_count)

    @cached_property
    def loadings(self):
        return np.random.default_rng(0).normal(0, 0.08, (self.feature_count, FACTOR_COUNT))

    def simulate_plate(self, rng, well_count, cell_count, stains=None, effects=0.0):
        """Return features × wells × cells. `effects` moves each well's factors, for all cells."""
        factors = rng.normal(size=(FACTOR_COUNT, well_count, cell_count))
        factors += rng.normal(0, 0.15, (FACTOR_COUNT, well_count, 1))
        factors += rng.normal(0, 0.3, (FACTOR_COUNT, 1, 1)) + effects
        values = np.einsum("fk,kwc->fwc", self.loadings, factors, optimize=True)
        values += 0.15 * rng.standard_normal(values.shape, np.float32)
        values *= rng.lognormal(0, 0.06)  # The plate's spread.
        np.exp(values, out=values)
        for channel in CHANNELS:
            gain = rng.lognormal(0, self.gain_sd) * (stains or {}).get(channel, 1)
            values[[name.endswith(f"_{channel}") for name in self.features]] *= 100 * gain
        return values


@dataclass
class ImageModel:
    """Features computed from each cell's size, cell-cycle phase and stains, over a background.

    They are bimodal, heavy-tailed, bounded, signed or discrete. A failed stain leaves background.
    """

    feature_count: int
    gain_sd: float = 0.2

    @cached_property
    def features(self):
        return build_feature_names(self.feature_count)

    def simulate_plate(self, rng, well_count, cell_count, stains=None):
        """Return features × wells × cells."""
        shape = well_count, cell_count
        g2_fraction = rng.normal(0.3, 0.04) + rng.normal(0, 0.03, (well_count, 1))
        ploidy = 1 + (rng.random(shape) < g2_fraction)
        density = rng.lognormal(0, 0.07) * rng.lognormal(0, 0.05, (well_count, 1))
        area = ploidy**0.6 * rng.gamma(20, 1 / 20, shape) / density
        signals = {
            channel: 100
            * rng.lognormal(0, self.gain_sd)
            * rng.lognormal(0, 0.04, (well_count, 1))
            * (stains or {}).get(channel, 1)
            * (ploidy / area * rng.normal(1, 0.07, shape) if channel == "DNA" else 1)
            * (1 if channel == "DNA" else np.exp(0.25 * rng.standard_t(6, shape)))
            for channel in CHANNELS
        }
        values = np.empty((self.feature_count, *shape))
        for index, name in enumerate(self.features):
            noise, variant = rng.normal(size=shape), index // 6 % 2
            signal = signals.get(name.rpartition("_")[2])
            if signal is None:
                values[index] = rng.poisson(4 * area) if variant else 400 * area + 10 * noise
            elif "_Intensity_" in name:
                values[index] = (signal + 8 + noise) * (area if variant else 1)
            elif "_Texture_" in name:
                values[index] = (0.1 * signal) ** 2 * np.exp(0.4 * noise) + 2
            else:
                contrast = signal / (signal + 20)
                values[index] = np.tanh(contrast + 0.3 * noise) if variant else contrast * noise
        return values


def build_cell_table(plate, wells, features, values):
    """Return features × wells × cells as a table with CellProfiler's metadata columns."""
    cell_count = values.shape[2]
    keys = {
        "Metadata_Plate": np.repeat(plate, len(wells) * cell_count),
        "Metadata_Well": np.repeat(wells, cell_count),
    }
    return pa.table(keys | dict(zip(features, values.reshape(len(features), -1), strict=True)))


def write_plate_map(path: Path, wells, negative_count):
    """Write a map whose first wells are DMSO, and whose others each have their own compound."""
    treatments = [
        "DMSO" if index < negative_count else f"compound {index}" for index in range(len(wells))
    ]
    pyarrow.csv.write_csv(pa.table({"well": wells, "treatment": treatments}), path)
    return path
