"""Simulates library screens with faults in their sample wells. No value in them is real."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv

import hetdb
from hetdb.readers.wells import PLATE_FORMATS, format_well
from hetdb.stats.groups import Floats, Integers

type Assay = Literal["inhibition", "activation", "ratio", "logarithm", "count"]
type Fault = Literal[
    "unstained",  # Every sample has only a faint background.
    "dim",  # The samples are a third as bright.
    "noisy",  # The samples' brightness varies by a further 50%.
    "half_unstained",  # The samples in the left half have only a faint background.
    "half_defocused",  # Their cells are half as bright, and half as far from the plate's median.
    "dead_tip",  # The samples in the third eighth of the rows have only a faint background.
    "stripes",  # The samples in every second row are half as bright.
    "edge",  # The outermost samples are 50% brighter.
    "skipped",  # In the top quarter of the rows, every second column gets no compound.
    "duplicate",  # The previous plate's cells, under this plate's barcode.
    "rotated",  # The plate was turned by 180°.
    "half_empty",  # The samples in the left half have a twentieth of their cells.
    "truncated",  # The export ends before the last row.
    "half_fields",  # Only two of the four fields were exported.
]
DOSE_COUNT = 10


@dataclass(frozen=True)
class SimulatedLibrary:
    """A screen whose controls, in the first and last column, look the same when turned by 180°.

    Each run of `replicate_count` plates has the same compounds. `faults` and `hit_shares` are keyed
    by the plate's index. Gain varies by 20% between plates, and the response by 5%.
    """

    plate_count: int = 8
    plate_format: int = 384
    assay: Assay = "inhibition"
    has_dose_series: bool = False
    replicate_count: int = 1
    cells_per_well: int = 60
    well_noise: float = 0.04
    # Wells of each control; by default the two columns are full. Must be even.
    control_count: int | None = None
    faults: Mapping[int, Fault] = field(default_factory=dict)
    hit_shares: Mapping[int, float] = field(default_factory=dict)
    seed: int = 0

    @cached_property
    def plate_names(self) -> list[str]:
        return [f"P{index + 1:03}" for index in range(self.plate_count)]

    @cached_property
    def _positions(self) -> tuple[Integers, Integers]:
        return np.divmod(np.arange(self.plate_format), PLATE_FORMATS[self.plate_format][1])

    @cached_property
    def _wells(self) -> list[str]:
        return [format_well(row + 1, column + 1) for row, column in np.transpose(self._positions)]

    @cached_property
    def _roles(self) -> np.ndarray:
        row, column = self._positions
        is_used = row < (self.control_count or self.plate_format)
        first_column = np.where(is_used, np.where(row % 2, "positive", "negative"), "empty")
        roles = np.where(column == 0, first_column, "sample")
        roles = np.where(column == column.max(), roles[::-1], roles)
        # Dose series fill a whole number of tens of columns, centred on the plate.
        margin = (column.max() + 1) % DOSE_COUNT // 2 if self.has_dose_series else 0
        is_unused = (roles == "sample") & (np.minimum(column, column.max() - column) < margin)
        return np.where(is_unused, "empty", roles)

    @cached_property
    def _compounds_and_doses(self) -> tuple[Integers, Floats]:
        numbers = np.cumsum(self._roles == "sample") - 1
        if self.has_dose_series:
            return numbers // DOSE_COUNT, 10 / 3.0 ** (numbers % DOSE_COUNT)
        return numbers, np.full(self.plate_format, 10.0)

    def build_layout(self) -> pa.Table:
        """Return the plate map: plate, well, role, treatment and dose."""
        compounds, doses = self._compounds_and_doses
        is_sample = self._roles == "sample"
        return pa.concat_tables(
            pa.table(
                {
                    "plate": [name] * self.plate_format,
                    "well": self._wells,
                    "role": self._roles,
                    "treatment": pa.array(
                        [f"C{index // self.replicate_count}-{number}" for number in compounds],
                        mask=~is_sample,
                    ),
                    "dose": pa.array(doses, mask=~is_sample),
                }
            )
            for index, name in enumerate(self.plate_names)
        )

    def simulate_cells(self, index: int) -> pa.Table:
        """Return the cells of plate `index`: plate, well, field and signal."""
        fault = self.faults.get(index)
        if fault == "duplicate":
            cells = self.simulate_cells(index - 1)
            return cells.set_column(0, "plate", pa.repeat(self.plate_names[index], len(cells)))
        rng = np.random.default_rng([self.seed, 0, index])
        (row, column), is_sample = self._positions, self._roles == "sample"
        is_left = is_sample & (2 * column < column.max())
        effects = self._compute_effects(index)
        if fault == "skipped":
            effects[is_sample & (4 * row < row.max()) & (column % 2 == index % 2)] = 0
        densities = np.where(is_left & (fault == "half_empty"), 0.05, self._roles != "empty")
        wells = np.repeat(
            np.arange(self.plate_format), rng.poisson(self.cells_per_well * densities)
        )
        fields = rng.integers(1, 5, len(wells))
        # Variants of a screen share their cells, and have independent values.
        rng = np.random.default_rng([self.seed, 2, index, *self.assay.encode()])
        well_gains = rng.lognormal(0, self.well_noise, self.plate_format)
        effects *= rng.lognormal(0, 0.05)
        signal = self._draw_values(rng, effects[wells], well_gains[wells], rng.lognormal(0, 0.2))
        is_edge = (row % row.max() == 0) | (column % column.max() == 0)
        background = np.median(signal) * rng.normal(0.04, 0.01, len(signal))
        changes: dict[Fault | None, tuple[np.ndarray, Floats]] = {
            "unstained": (is_sample, background),
            "dim": (is_sample, signal / 3),
            "noisy": (is_sample, signal * rng.lognormal(0, 0.5, self.plate_format)[wells]),
            "half_unstained": (is_left, background),
            "half_defocused": (is_left, (signal + np.median(signal)) / 4),
            "dead_tip": (is_sample & (8 * row // (row.max() + 1) == 2), background),
            "stripes": (is_sample & (row % 2 == 0), signal / 2),
            "edge": (is_sample & is_edge, signal * 1.5),
        }
        if fault in changes:
            is_changed, changed_signal = changes[fault]
            signal = np.where(is_changed[wells], changed_signal, signal)
        is_exported = (fields <= 2) if fault == "half_fields" else np.ones(len(wells), bool)
        if fault == "truncated":
            is_exported = row[wells] < row.max()
        well_names = pa.array(self._wells[:: -1 if fault == "rotated" else 1]).take(wells)
        plate = pa.repeat(self.plate_names[index], len(wells))
        cells = pa.table({"plate": plate, "well": well_names, "field": fields, "signal": signal})
        return cells.filter(is_exported)

    def load_screen(
        self, directory: Path, variants: Mapping[str, Any] | None = None, **options: Any
    ) -> hetdb.Screen:
        """Load the plates into `screen.duckdb` in `directory`, with the readout `signal`.

        `variants` replaces that readout. It maps each readout's name to its `assay` and
        `well_noise`, as a dictionary.
        """
        plate_map = directory / "platemap.csv"
        pyarrow.csv.write_csv(self.build_layout(), plate_map)
        libraries = {
            name: replace(self, **changes) for name, changes in (variants or {"signal": {}}).items()
        }
        plates = []
        for index in range(self.plate_count):
            tables = {name: library.simulate_cells(index) for name, library in libraries.items()}
            keys = next(iter(tables.values())).drop_columns("signal")
            columns = dict(zip(keys.column_names, keys.columns, strict=True))
            plates.append(pa.table(columns | {name: tables[name]["signal"] for name in tables}))
        screen = hetdb.Screen(directory / "screen.duckdb")
        screen.load(plates, layout=plate_map, readout=list(libraries), **options)
        return screen

    def _compute_effects(self, index: int) -> Floats:
        """Return each well's effect, from 0 for the negative control to 1 for the positive."""
        rng = np.random.default_rng([self.seed, 1, index // self.replicate_count])
        compounds, doses = self._compounds_and_doses
        share = self.hit_shares.get(index, 0.8 if self.has_dose_series else 0.05)
        is_active = rng.random(self.plate_format) < share
        if self.has_dose_series:
            ec50 = 10 ** rng.uniform(-2, -0.3, self.plate_format)
            effects = is_active[compounds] * doses / (doses + ec50[compounds])
        else:
            effects = is_active * rng.uniform(0.3, 1, self.plate_format)
        return np.where(self._roles == "sample", effects, self._roles == "positive")

    def _draw_values(
        self, rng: np.random.Generator, effects: Floats, well_gains: Floats, gain: float
    ) -> Floats:
        noise = rng.normal(size=len(effects))
        match self.assay:
            case "inhibition":
                return gain * well_gains * 2000 * (1 - 0.8 * effects) * np.exp(0.3 * noise)
            case "activation":
                is_responding = rng.random(len(effects)) < 0.02 + 0.85 * effects
                return gain * well_gains * np.where(is_responding, 3000, 500) * np.exp(0.25 * noise)
            case "ratio":
                return well_gains**0.25 * (1 + 0.4 * effects) * np.exp(0.1 * noise)
            case "logarithm":
                return np.log10(gain * well_gains) + 2.5 + effects + 0.2 * noise
            case "count":
                return rng.poisson(well_gains * (1 + 7 * effects)).astype(np.float64)
