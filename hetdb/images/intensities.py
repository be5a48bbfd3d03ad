"""Measures the intensity and focus of every cell in one channel."""

import numpy as np
from numpy.typing import NDArray

from hetdb.images.masks import Image, Labels
from hetdb.stats.groups import Floats
from hetdb.stats.jit import compile_simd_kernel

_BLUR_RADIUS = 5
_GAUSSIAN_WEIGHTS = np.exp(-0.5 * (np.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1) / 2) ** 2)
_GAUSSIAN_WEIGHTS /= _GAUSSIAN_WEIGHTS.sum()


def measure_intensities(
    labels: Labels, cell_count: int, image: Image, nuclei: NDArray[np.bool_] | None = None
) -> dict[str, Floats]:
    """Return the intensity measures of cells 1 to `cell_count`, by name.

    A measure is NaN if it is undefined or depends on a missing pixel. Focus is the mean and SD over
    the cell of |g(I) − I|, where g is an 11 × 11 Gaussian filter of σ = 2 that repeats the image's
    edge pixels. The background is the mean outside all cells.
    """
    in_nucleus = np.zeros(labels.shape, np.bool_) if nuclei is None else nuclei
    sums = _accumulate_cell_sums(
        labels, cell_count, image.astype(np.float64, copy=False), in_nucleus, _GAUSSIAN_WEIGHTS
    )
    area, total, sum_squares, maximum, high_pass, high_pass_squares = sums[1:, :6].T
    nucleus_area, nucleus_total = sums[1:, 6:].T
    with np.errstate(divide="ignore", invalid="ignore"):
        measures = {
            "mean": total / area,
            "sd": _compute_sd(area, total, sum_squares),
            "total": total,
            "max": maximum,
            "background": np.full(cell_count, sums[0, 1] / sums[0, 0]),
            "focus_mean": high_pass / area,
            "focus_sd": _compute_sd(area, high_pass, high_pass_squares),
        }
        if nuclei is not None:
            measures["nucleus_mean"] = nucleus_total / nucleus_area
            measures["cytoplasm_mean"] = (total - nucleus_total) / (area - nucleus_area)
    return measures


def _compute_sd(area: Floats, total: Floats, sum_squares: Floats) -> Floats:
    return np.sqrt(np.maximum(sum_squares - total**2 / area, 0) / (area - 1))


@compile_simd_kernel
def _blur_row(
    image: Floats, row: int, weights: Floats, row_buffer: Floats, blurred: Floats
) -> None:
    """Filter `row` vertically, then horizontally, into `blurred`; no full image is allocated."""
    height, width = image.shape
    for column in range(width):
        row_buffer[column + _BLUR_RADIUS] = 0.0
    for offset in range(2 * _BLUR_RADIUS + 1):
        source = image[min(max(row + offset - _BLUR_RADIUS, 0), height - 1)]
        weight = weights[offset]
        for column in range(width):
            row_buffer[column + _BLUR_RADIUS] += weight * source[column]
    for offset in range(_BLUR_RADIUS):
        row_buffer[offset] = row_buffer[_BLUR_RADIUS]
        row_buffer[width + _BLUR_RADIUS + offset] = row_buffer[width + _BLUR_RADIUS - 1]
    for column in range(width):
        total = 0.0
        for offset in range(2 * _BLUR_RADIUS + 1):
            total += weights[offset] * row_buffer[column + offset]
        blurred[column] = total


@compile_simd_kernel
def _accumulate_cell_sums(
    labels: Labels, cell_count: int, image: Floats, nuclei: NDArray[np.bool_], weights: Floats
) -> Floats:
    """Return the sums that `measure_intensities` unpacks, by label; row 0 is the background."""
    height, width = image.shape
    sums = np.zeros((cell_count + 1, 8))
    for cell in range(cell_count + 1):
        sums[cell, 3] = -np.inf
    row_buffer, blurred = np.empty(width + 2 * _BLUR_RADIUS), np.empty(width)
    background_area, background_total = 0, 0.0
    for row in range(height):
        _blur_row(image, row, weights, row_buffer, blurred)
        for column in range(width):
            cell, value = labels[row, column], image[row, column]
            if cell == 0:
                if np.isfinite(value):
                    background_area += 1
                    background_total += value
                continue
            high_pass = abs(blurred[column] - value)
            sums[cell, 0] += 1
            sums[cell, 1] += value
            sums[cell, 2] += value * value
            sums[cell, 3] = max(sums[cell, 3], value)
            sums[cell, 4] += high_pass
            sums[cell, 5] += high_pass * high_pass
            if nuclei[row, column]:
                sums[cell, 6] += 1
                sums[cell, 7] += value
    sums[0, 0], sums[0, 1] = background_area, background_total
    return sums
