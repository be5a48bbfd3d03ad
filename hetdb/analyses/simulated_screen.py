"""Simulates a screen shaped like the STAT3 screen of the QC-KS paper. No value in it is real.

Stimulated cells are bimodal: most respond, some do not. Plates have 384 wells, with 32 wells of
each control in the outer columns, and ten compounds at ten doses in triplicate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hetdb.readers.wells import format_well
from hetdb.stats.groups import Floats, Integers

Kind = Literal[
    "all_negative",
    "all_positive",
    "weak",  # Fewer cells respond.
    "swapped",  # The plate was rotated by 180°.
    "clipped",  # Values above CEILING become CEILING.
    "clipped_roughly",  # They become CEILING, with an SD of 1%.
    "truncated",  # Cells above CEILING are dropped.
    "clipped_hits",  # Only BRIGHT_WELLS reach a ceiling, which is twice as high.
    "edge",  # The outermost wells are 20% darker.
    "row",  # Row E is 20% darker.
    "column",  # Column 2 is 20% darker.
    "noisy",  # The wells vary by a further 30%.
    "leaky",  # At least 30% of every well's cells respond.
    "thin",  # Wells have a third of the cells.
    "washed_off",  # Rows M to P are nearly empty, except for the controls.
    "missing",  # A tenth of the values are missing.
    "skipped",  # The dispenser put no compound in every second column of rows A to I.
    "dark_wells",  # DARK_WELLS are out of focus, and a fifth as bright.
]

RESTING_SIGNAL, RESPONDING_SIGNAL, CEILING = 1_500.0, 19_000.0, 25_000.0
RESPONDING_FRACTION, WEAK_RESPONDING_FRACTION = 0.9, 0.55
# How a compound acts: partly on every cell, fully on a fraction of the cells, as "switch" but with
# a resistant fraction, or not at all.
MECHANISMS = ("graded", "switch", "resistant", "inactive")
RESISTANT_FRACTION = 0.25
BRIGHT_WELLS = ("P03", "P05", "P07", "P09", "P11", "P13")
DARK_WELLS = ("B12", "E12", "H12", "K12")
START_DATE = date(2025, 1, 6)

_ROW, _COLUMN = np.divmod(np.arange(384), 24)
_WELLS = [format_well(row + 1, column + 1) for row, column in zip(_ROW, _COLUMN, strict=True)]
_IS_CONTROL = (_COLUMN < 2) | (_COLUMN > 21)
_IS_SERIES = ~_IS_CONTROL & (_ROW < 15)
_COMPOUND = np.where(_IS_SERIES, _ROW // 3 * 2 + (_COLUMN - 2) // 10, 8 + _COLUMN)
_DOSE = np.where(_IS_SERIES, 50 / 3.0 ** ((_COLUMN - 2) % 10), 10.0)
_COMPOUNDS_PER_PLATE = 30
_IS_BRIGHT = np.isin(_WELLS, BRIGHT_WELLS)

# Each kind of plate's factors for its wells' brightness, and for their cell counts.
_GAINS: dict[Kind | None, Floats] = {
    "edge": np.where(np.isin(_ROW, (0, 15)) | np.isin(_COLUMN, (0, 23)), 0.8, 1),
    "row": np.where(_ROW == 4, 0.8, 1),
    "column": np.where(_COLUMN == 1, 0.8, 1),
    "dark_wells": np.where(np.isin(_WELLS, DARK_WELLS), 0.2, 1),
    "clipped_hits": np.where(_IS_BRIGHT, 2.5, 1),
}
_DENSITIES: dict[Kind | None, Floats] = {
    "thin": np.full(384, 1 / 3),
    "washed_off": np.where((_ROW > 11) & ~_IS_CONTROL, 0.02, 1),
}
_CEILING_KINDS = ("clipped", "clipped_roughly", "truncated", "clipped_hits")


@dataclass(frozen=True)
class SimulatedScreen:
    """A screen of any size. A plate's cells depend only on `seed` and the plate's number.

    `kinds` maps plate numbers, from 1, to a fault or a single kind of control. With
    `plates_per_day`, the plate map has dates, and each day's plates are `daily_gain` times as
    bright as the previous day's.
    """

    plates: int = 12
    cells_per_well: int = 200
    seed: int = 0
    assay: Literal["inhibition", "activation"] = "inhibition"
    well_noise: float = 0.04
    kinds: Mapping[int, Kind] = field(default_factory=dict)
    plates_per_day: int | None = None
    daily_gain: float = 1.0

    @cached_property
    def plate_names(self) -> list[str]:
        return [f"P{plate_number:04}" for plate_number in range(1, self.plates + 1)]

    def build_layout(self) -> pa.Table:
        """Return the plate map: plate, well, role, treatment and dose in µM."""
        return pa.concat_tables(
            self._build_plate_map(plate_number) for plate_number in range(1, self.plates + 1)
        )

    def simulate_cells(self, plate_number: int) -> pa.Table:
        """Return one plate's cells: plate, well, field, signal and area."""
        rng = np.random.default_rng([self.seed, 0, plate_number])
        kind = self.kinds.get(plate_number)
        fraction, level = self._compute_responses(plate_number)
        if kind == "swapped":
            fraction, level = fraction[::-1], level[::-1]
        gain = 1.0 if kind in _CEILING_KINDS else rng.lognormal(0, 0.15)
        gain *= self.daily_gain ** self._get_day_index(plate_number)
        well_gain = gain * rng.lognormal(0, self.well_noise, 384) * _GAINS.get(kind, 1)
        if kind == "noisy":
            well_gain *= rng.lognormal(0, 0.3, 384)
        counts = rng.poisson(self.cells_per_well * _DENSITIES.get(kind, 1), 384)
        well_index = np.repeat(np.arange(384), counts)
        cell_count = len(well_index)
        is_responding = rng.random(cell_count) < fraction[well_index]
        response = (
            (RESPONDING_SIGNAL - RESTING_SIGNAL)
            * level[well_index]
            * rng.gamma(16, 1 / 16, cell_count)
        )
        signal = (
            RESTING_SIGNAL * rng.lognormal(0, 0.3, cell_count) + is_responding * response
        ) * well_gain[well_index]
        signal = _apply_instrument_fault(signal, kind, rng)
        cells = pa.table(
            {
                "plate": pa.repeat(self.plate_names[plate_number - 1], cell_count),
                "well": pa.array(_WELLS).take(well_index),
                "field": rng.integers(1, 3, cell_count),
                "signal": signal.round(2),
                "area": rng.lognormal(5.2, 0.25, cell_count).round(1),
            }
        )
        return cells.filter(signal <= CEILING) if kind == "truncated" else cells

    def write_files(
        self, output_directory: Path, suffix: Literal["csv", "parquet"] = "csv"
    ) -> tuple[Path, Path]:
        """Write each plate's export and the plate map; return the export directory and the map."""
        export_directory = output_directory / "exports"
        plate_map = output_directory / "platemap.csv"
        export_directory.mkdir(parents=True, exist_ok=True)
        write_table = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
        for plate_number, name in enumerate(self.plate_names, 1):
            write_table(self.simulate_cells(plate_number), export_directory / f"{name}.{suffix}")
        pyarrow.csv.write_csv(self.build_layout(), plate_map)
        return export_directory, plate_map

    def simulate_compounds(self, plate_number: int) -> tuple[list[str], Integers, Floats]:
        """Return the name, mechanism's index and EC50 of each compound; two plates share a set."""
        batch = (plate_number - 1) // 2
        rng = np.random.default_rng([self.seed, 1, batch])
        count = _COMPOUNDS_PER_PLATE
        names = [f"C{batch * count + index + 1:05}" for index in range(count)]
        series = rng.choice(4, 10, p=[0.3, 0.3, 0.2, 0.2])
        singles = rng.choice(4, count - 10, p=[0.04, 0.04, 0.02, 0.9])
        return names, np.concatenate([series, singles]), 10 ** rng.uniform(-1.3, 0.5, count)

    def _get_day_index(self, plate_number: int) -> int:
        return (plate_number - 1) // self.plates_per_day if self.plates_per_day else 0

    def _assign_roles(self, plate_number: int) -> np.ndarray:
        kind = self.kinds.get(plate_number, "")
        if kind.startswith("all_"):
            return np.full(384, kind.removeprefix("all_"))
        return np.where(_IS_CONTROL, np.where(_ROW < 8, "negative", "positive"), "sample")

    def _build_plate_map(self, plate_number: int) -> pa.Table:
        roles = self._assign_roles(plate_number)
        is_sample = roles == "sample"
        compound_names, _, _ = self.simulate_compounds(plate_number)
        compounds = np.array(compound_names)[_COMPOUND % _COMPOUNDS_PER_PLATE]
        controls = np.where(roles == "negative", "DMSO", "reference compound")
        day = START_DATE + timedelta(self._get_day_index(plate_number))
        return pa.table(
            {
                "plate": [self.plate_names[plate_number - 1]] * 384,
                "well": _WELLS,
                "role": roles,
                "treatment": np.where(is_sample, compounds, controls),
                "dose": pa.array(
                    [float(f"{dose:.4g}") for dose in _DOSE], pa.float64(), ~is_sample
                ),
            }
            | ({"date": [day.isoformat()] * 384} if self.plates_per_day else {})
        )

    def _compute_responses(self, plate_number: int) -> tuple[Floats, Floats]:
        """Return the fraction of each well's cells that respond, and how strongly they do."""
        roles = self._assign_roles(plate_number)
        _, mechanisms, ec50 = self.simulate_compounds(plate_number)
        compound = _COMPOUND % _COMPOUNDS_PER_PLATE
        mechanism = np.where(
            roles == "sample", np.array(MECHANISMS)[mechanisms[compound]], "switch"
        )
        effect = np.where(roles == "sample", _DOSE / (_DOSE + ec50[compound]), roles == "positive")
        effect *= np.select(
            [mechanism == "inactive", mechanism == "resistant"], [0, 1 - RESISTANT_FRACTION], 1
        )
        kind = self.kinds.get(plate_number)
        if kind == "skipped":
            effect[_IS_SERIES & (_ROW < 9) & (_COLUMN % 2 == 1)] = 0
        activity = 1 - effect if self.assay == "inhibition" else effect
        max_fraction = WEAK_RESPONDING_FRACTION if kind == "weak" else RESPONDING_FRACTION
        is_graded = mechanism == "graded"
        fraction = max_fraction * np.where(is_graded, 1, activity)
        level = np.where(is_graded, activity, 1)
        if kind == "leaky":
            fraction = np.maximum(fraction, 0.3)
        if kind == "clipped_hits":
            fraction[_IS_BRIGHT], level[_IS_BRIGHT] = max_fraction, 1
        return fraction, level


def _apply_instrument_fault(signal: Floats, kind: Kind | None, rng: np.random.Generator) -> Floats:
    """Return `signal` as it would be recorded by an instrument with the fault `kind`."""
    if kind == "clipped":
        return np.minimum(signal, CEILING)
    if kind == "clipped_hits":
        return np.minimum(signal, 2 * CEILING)
    if kind == "clipped_roughly":
        return np.minimum(signal, CEILING * rng.normal(1, 0.01, len(signal)))
    if kind == "missing":
        return np.where(rng.random(len(signal)) < 0.1, np.nan, signal)
    return signal
