"""Reads TIFF images and masks, and averages an image over each cell's pixels."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hetdb.errors import InputError, UnavailableError

type Image = NDArray[Any]
type Labels = NDArray[np.int32]


def import_image_library(name: str) -> ModuleType:
    """Import the module `name` of the `images` extra, or raise with install instructions."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UnavailableError(
            f"reading images needs {name.partition('.')[0]}, which is not installed.\n"
            "In the hetdb directory, add its images extra: pip install '.[images]'"
        ) from error


def read_image(path: Path | str) -> Image:
    """Read a TIFF of one plane and one channel, keeping its data type."""
    tifffile = import_image_library("tifffile")
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist. Check its name and directory.")
    try:
        pixels = np.squeeze(tifffile.imread(path))
    except MemoryError:
        raise
    except Exception as error:  # Each codec raises its own exception type on a damaged file.
        raise InputError(
            f"{path} cannot be read as a TIFF image ({error}). Save it again as a TIFF."
        ) from error
    # Image editors save greyscale images as three equal colour channels.
    is_colour = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
    if is_colour and (pixels[..., 1:3] == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    if pixels.ndim != 2 or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{path} contains {_format_shape(pixels)} values of type {pixels.dtype}, "
            "not one grey plane.\n"
            "Save each channel as its own TIFF, project a z-stack first, and save a mask "
            "as numbers, not as colours."
        )
    return np.ascontiguousarray(pixels)


def read_mask(path: Path | str, seeds: Labels | None = None) -> Labels:
    """Read a mask as labels: 0 is background, and each object has its own positive number.

    A label mask keeps its numbers. A binary mask is numbered by `label_binary_mask`, using `seeds`.
    An empty mask is valid, since a field may have no cells.
    """
    pixels = read_image(path)
    max_value = pixels.max()
    is_binary = np.count_nonzero(pixels) == np.count_nonzero(pixels == max_value)
    is_integer = pixels.dtype.kind != "f" or bool((pixels == np.rint(pixels)).all())
    if not is_integer or pixels.min() < 0 or max_value > np.iinfo(np.int32).max:
        raise InputError(
            f"{path} is not a mask: its values run from {pixels.min():g} to {max_value:g}.\n"
            "A mask contains whole numbers: 0 for background, and 1, 2, 3, ... (or one value) "
            "for cells."
        )
    if not is_binary:
        _reject_intensity_image(path, pixels)
        return pixels.astype(np.int32, copy=False)
    if seeds is not None:
        check_same_size({"the nucleus mask": seeds, path: pixels})
    return label_binary_mask(pixels != 0, seeds)


def _reject_intensity_image(path: Path | str, pixels: Image) -> None:
    """Raise if `pixels` is an intensity image: each value is scattered in many short runs."""
    is_run_start = (pixels[:, 1:] != pixels[:, :-1]) & (pixels[:, 1:] != 0)
    run_count = np.count_nonzero(is_run_start)
    if (
        8 * run_count > np.count_nonzero(pixels)
        and run_count > 500 * np.unique(pixels[:, 1:][is_run_start]).size
    ):
        raise InputError(
            f"{path} looks like a picture, not a mask: pixels of one value do not lie together.\n"
            "Give the mask that the segmentation wrote."
        )


def label_binary_mask(foreground: NDArray[np.bool_], seeds: Labels | None = None) -> Labels:
    """Label the 8-connected components of `foreground`.

    A binary mask has no boundary between touching cells. If `seeds` has the nucleus labels, a
    watershed gives each pixel the label of the nearest nucleus within the mask.
    """
    from scipy import ndimage

    connectivity = np.ones((3, 3))
    if seeds is None or not seeds.any():
        return ndimage.label(foreground, connectivity, output=np.int32)[0]
    watershed = import_image_library("skimage.segmentation").watershed
    distance = ndimage.distance_transform_edt(seeds == 0)
    labels = watershed(distance, np.where(foreground, seeds, 0), connectivity, mask=foreground)
    without_nucleus = ndimage.label(foreground & (labels == 0), connectivity)[0]
    return np.where(without_nucleus > 0, without_nucleus + seeds.max(), labels).astype(np.int32)


def check_same_size(planes: dict[Path | str, Image]) -> None:
    """Raise if the arrays in `planes`, keyed by name, differ in their first two dimensions."""
    (first_name, first_plane), *other_planes = planes.items()
    for name, plane in other_planes:
        if plane.shape[:2] != first_plane.shape[:2]:
            raise InputError(
                f"{name} is {_format_shape(plane)} pixels, but {first_name} is "
                f"{_format_shape(first_plane)}.\n"
                "A field's images and masks must have one size; export them without resizing."
            )


def renumber_labels(labels: Labels) -> tuple[NDArray[np.int64], Labels]:
    """Return the labels in use, ascending, and the mask with them renumbered 1, 2, 3, ..."""
    # Every label occurs at the start of a run of equal pixels, and there are far fewer runs.
    flat = labels.ravel()
    run_starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    unique_labels = np.union1d(flat[run_starts], [0]).astype(np.int64)
    if unique_labels[-1] == len(unique_labels) - 1:
        return unique_labels[1:], labels
    dense_labels = np.searchsorted(unique_labels, flat[run_starts]).astype(np.int32)
    run_lengths = np.diff(run_starts, append=flat.size)
    return unique_labels[1:], np.repeat(dense_labels, run_lengths).reshape(labels.shape)


def compute_label_means(labels: Labels, image: Image, label_count: int) -> NDArray[np.float64]:
    """Return the mean finite pixel of labels 1 to `label_count`; NaN for a label with none."""
    is_valid = (labels > 0) & np.isfinite(image)
    totals = np.bincount(labels[is_valid], image[is_valid], minlength=label_count + 1)[1:]
    pixel_counts = np.bincount(labels[is_valid], minlength=label_count + 1)[1:]
    return np.divide(totals, pixel_counts, out=np.full(len(totals), np.nan), where=pixel_counts > 0)


def _format_shape(plane: Image) -> str:
    return " × ".join(map(str, plane.shape))
