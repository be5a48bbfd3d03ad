"""Measures the cells of a field from its NAD(P)H and FAD lifetime images and its masks."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hetdb.errors import InputError
from hetdb.images.fields import Field, measure_cells
from hetdb.images.masks import Labels, check_same_size, compute_label_means, renumber_labels
from hetdb.images.sdt import DecayOptions, fit_sdt, read_decays
from hetdb.images.spcimage import LifetimeImage, find_spcimage_files, read_spcimage
from hetdb.stats.groups import Floats

FLUOROPHORES = ("nadh", "fad")


@dataclass(frozen=True)
class Recording:
    """One fluorophore's data: an SPCImage export, or an .sdt file.

    For an .sdt file, `response` is the instrument response and `channel` the detector channel.
    """

    path: Path
    response: Path | None = None
    channel: int | None = None

    @property
    def is_raw(self) -> bool:
        return self.path.suffix.lower() == ".sdt"

    @property
    def files(self) -> list[Path]:
        if not self.is_raw:
            return list(find_spcimage_files(self.path).values())
        return [self.path, *([self.response] if self.response else [])]

    def read_lifetime_image(
        self, options: DecayOptions, cell_mask: NDArray[np.bool_] | None = None
    ) -> LifetimeImage:
        if self.is_raw:
            return fit_sdt(self.path, options, self.response, self.channel, cell_mask)
        return read_spcimage(self.path)

    def read_intensity(self) -> Floats:
        """Return each pixel's photon count, without fitting."""
        if self.is_raw:
            return read_decays(self.path, self.channel)[0].sum(axis=-1, dtype=np.float64)
        return read_spcimage(self.path).planes["intensity"]


def parse_recordings(options: Mapping[str, Any], location: str) -> dict[str, Recording]:
    """Return a `Recording` for each fluorophore in `options`. `location` is for error messages.

    The keys of `options` are `nadh`, `nadh_response` and `nadh_channel`, and the same for `fad`.
    """
    recordings = {
        name: Recording(
            Path(options[name]).resolve(),
            Path(response).resolve() if (response := options.get(f"{name}_response")) else None,
            options.get(f"{name}_channel"),
        )
        for name in FLUOROPHORES
        if options.get(name)
    }
    if not recordings:
        raise InputError(
            f"{location} names no nadh or fad: give an .sdt file or an SPCImage export."
        )
    sources = {
        (*recording.files[:1], recording.is_raw and recording.channel)
        for recording in recordings.values()
    }
    if len(sources) < len(recordings):
        raise InputError(
            f"{location} gives the same recording for nadh and fad. If one file contains both, "
            "choose with --nadh-channel and --fad-channel."
        )
    return recordings


def read_lifetimes(
    sources: Mapping[str, Recording], options: DecayOptions, mask: tuple[Path, Labels] | None = None
) -> dict[str, LifetimeImage]:
    """Read or fit each of `sources`, and check that the images have the same size.

    `mask` is the path and labels of the cell mask. With it, only pixels in cells are fitted.
    """
    images = {
        name: recording.read_lifetime_image(options, mask and mask[1] > 0)
        for name, recording in sources.items()
    }
    planes = [(sources[name].path, image.planes["intensity"]) for name, image in images.items()]
    check_same_size(dict([*planes, *([mask] if mask else [])]))
    return images


def collect_planes(images: Mapping[str, LifetimeImage]) -> dict[str, Floats]:
    """Return every plane by name, such as `nadh_tm`; with both fluorophores, `redox_ratio` too."""
    planes = {
        f"{name}_{quantity}": plane
        for name, image in images.items()
        for quantity, plane in image.planes.items()
    }
    if len(images) == len(FLUOROPHORES):
        fad = planes["fad_intensity"]
        planes["redox_ratio"] = planes["nadh_intensity"] / np.where(fad > 0, fad, np.nan)
    return planes


@dataclass(frozen=True, kw_only=True)
class MetabolicField(Field):
    """A field whose images are lifetime recordings."""

    sources: dict[str, Recording]
    options: DecayOptions

    @property
    def files(self) -> list[Path]:
        return [
            *super().files,
            *(file for recording in self.sources.values() for file in recording.files),
        ]

    @property
    def source_name(self) -> str:
        return f"metabolic/{self.plate}/{self.well}/{self.field}"

    @property
    def hash_inputs(self) -> object:
        return self.cell_mask.resolve(), self.sources, self.options

    def build_cell_table(self) -> pa.Table:
        """Return the cell table, with the paths that plots of the field need as extra columns."""
        cells, nuclei = self.read_masks()
        images = read_lifetimes(self.sources, self.options, (self.cell_mask, cells))
        table = measure_endpoints(cells, images, nuclei)
        first_recording = next(iter(self.sources.values()))
        constants = {
            "plate": self.plate,
            "well": self.well,
            "field": self.field,
            "cell_mask": str(self.cell_mask.resolve()),
            "nucleus_mask": self.nucleus_mask and str(self.nucleus_mask.resolve()),
            "photons_file": str(first_recording.path),
            "photons_channel": first_recording.channel,
        }
        for name, value in constants.items():
            if value is not None:
                table = table.append_column(name, pa.repeat(value, len(table)))
        return table


def measure_endpoints(
    cells: Labels, images: dict[str, LifetimeImage], nuclei: Labels | None = None
) -> pa.Table:
    """Return each cell's shape, and its mean of each plane over the pixels outside `nuclei`.

    τₘ and the redox ratio (NAD(P)H photons / FAD photons) are computed per pixel and then averaged.
    Lifetimes exclude unfitted pixels, and the ratio excludes pixels with no FAD photons.
    """
    table = measure_cells(cells, {}, nuclei)
    dense_labels = renumber_labels(cells)[1]
    if nuclei is not None:
        dense_labels = np.where(nuclei > 0, 0, dense_labels)
    planes = collect_planes(images)
    planes |= {f"{name}_pct_fitted": 100.0 * np.isfinite(planes[f"{name}_tm"]) for name in images}
    for name, plane in planes.items():
        means = compute_label_means(dense_labels, plane, len(table))
        table = table.append_column(name, pa.array(means, mask=np.isnan(means)))
    for name, image in images.items():
        table = table.append_column(f"{name}_fitted_by", pa.repeat(image.fitted_by, len(table)))
    return table
