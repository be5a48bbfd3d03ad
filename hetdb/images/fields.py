"""Measures the cells of one field from its masks and images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from hetdb.images.intensities import measure_intensities
from hetdb.images.masks import (
    Image,
    Labels,
    check_same_size,
    read_image,
    read_mask,
    renumber_labels,
)
from hetdb.images.shapes import measure_shapes


@dataclass(frozen=True)
class Field:
    """The paths of one field's files. `images` maps each channel's name to its TIFF file."""

    plate: str
    well: str
    field: str
    cell_mask: Path
    images: dict[str, Path]
    nucleus_mask: Path | None = None

    @property
    def files(self) -> list[Path]:
        masks = [self.cell_mask, *([self.nucleus_mask] if self.nucleus_mask else [])]
        return [*masks, *self.images.values()]

    @property
    def source_name(self) -> str:
        """The source path stored with the cells; measuring the field again replaces them."""
        return f"measured/{self.plate}/{self.well}/{self.field}"

    @property
    def hash_inputs(self) -> object:
        """The values, other than the files' bytes, that determine the cell table."""
        return list(self.images)

    def build_cell_table(self) -> pa.Table:
        return measure_field(self)

    def read_masks(self) -> tuple[Labels, Labels | None]:
        """Return the cell labels, and the nucleus labels or None if there is no nucleus mask."""
        if self.nucleus_mask is None:
            return read_mask(self.cell_mask), None
        nuclei = read_mask(self.nucleus_mask)
        cells = read_mask(self.cell_mask, seeds=nuclei)
        check_same_size({self.cell_mask: cells, self.nucleus_mask: nuclei})
        return cells, nuclei


def measure_field(field: Field) -> pa.Table:
    """Read the files of `field` and return its cell table. Needs no database connection."""
    cells, nuclei = field.read_masks()
    images = {channel: read_image(path) for channel, path in field.images.items()}
    for channel, image in images.items():
        check_same_size({field.cell_mask: cells, field.images[channel]: image})
    table = measure_cells(cells, images, nuclei)
    for name in ("field", "well", "plate"):
        table = table.add_column(0, name, pa.repeat(getattr(field, name), len(table)))
    return table


def measure_cells(
    cells: Labels, images: dict[str, Image], nuclei: Labels | None = None
) -> pa.Table:
    """Return one row for each label in `cells`, with NULL for undefined values.

    `images` maps each channel's name to its pixels. `focus_mean` and `focus_sd` are summed over the
    channels; `staining` and `signal_to_background` are of the first channel. The measures of each
    channel are in columns named `MEASURE_CHANNEL`.
    """
    labels, dense_labels = renumber_labels(cells)
    cell_count = len(labels)
    columns = {"label": labels.astype(np.float64), **measure_shapes(dense_labels, cell_count)}
    in_nucleus = None if nuclei is None else nuclei > 0
    if in_nucleus is not None:
        area = np.bincount(dense_labels[in_nucleus], minlength=cell_count + 1)[1:]
        columns["nucleus_area"] = np.where(area > 0, area, np.nan)
        columns["relative_nuclear_area"] = columns["nucleus_area"] / columns["area"]
    channels = {
        channel: measure_intensities(dense_labels, cell_count, image, in_nucleus)
        for channel, image in images.items()
    }
    if channels:
        first_channel = next(iter(channels.values()))
        for name in ("focus_mean", "focus_sd"):
            columns[name] = np.sum([measures[name] for measures in channels.values()], axis=0)
        background = np.where(first_channel["background"] > 0, first_channel["background"], np.nan)
        columns["signal_to_background"] = first_channel["mean"] / background
        columns["staining"] = first_channel["mean"]
    for channel, measures in channels.items():
        columns |= {f"{name}_{channel}": values for name, values in measures.items()}
    return pa.table(
        {name: pa.array(values, mask=~np.isfinite(values)) for name, values in columns.items()}
    )
