"""Measuring cells in images

One simulated field of 2,048 × 2,048 pixels with 1,000 cells, their nuclei and two channels, already
in memory. The peer computes the same measures with `skimage.measure.regionprops`, a Gaussian filter
of each whole channel, and NumPy and SciPy on each cell's bounding box. Both use one core, and a
test asserts that their results are equal.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import filters, measure

from benchmarks.harness import BenchmarkResult, measure_min_time
from hetdb.images.fields import measure_cells


def simulate_labelled_field(size: int, cell_count: int, seed: int = 0) -> tuple:
    """Return labels, channels and nuclei of cells that grow from random points until they meet."""
    rng = np.random.default_rng(seed)
    seeds = np.zeros((size, size), np.int32)
    seeds.flat[rng.choice(size * size, cell_count, replace=False)] = np.arange(1, cell_count + 1)
    distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    nearest_label = seeds[tuple(nearest)]
    labels = np.where(
        distance < rng.uniform(16, 36, cell_count + 1)[nearest_label], nearest_label, 0
    )
    images = {
        channel: rng.poisson(100 + rng.uniform(200, 900, cell_count + 1)[labels] * (labels > 0))
        for channel in ("tubulin", "integrin")
    }
    images = {channel: image.astype(np.uint16) for channel, image in images.items()}
    return labels, images, np.where(distance < 9, nearest_label, 0)


def measure_with_scikit_image(labels, images, nuclei) -> list[dict]:
    padded_labels = np.pad(labels, 1, constant_values=-1)
    high_pass_images = {
        channel: np.abs(filters.gaussian(image, 2, truncate=2.5, preserve_range=True) - image)
        for channel, image in images.items()
    }
    backgrounds = {channel: image[labels == 0].mean() for channel, image in images.items()}
    rows = []
    for region in measure.regionprops(labels):
        in_nucleus = nuclei[region.slice][region.image] > 0
        row = _measure_region_shape(region, padded_labels) | {
            "relative_nuclear_area": in_nucleus.mean()
        }
        for channel, image in images.items():
            values = image[region.slice][region.image].astype(float)
            high_pass = high_pass_images[channel][region.slice][region.image]
            cytoplasm = values[~in_nucleus]
            row |= {
                f"mean_{channel}": values.mean(),
                f"sd_{channel}": values.std(ddof=1),
                f"total_{channel}": values.sum(),
                f"max_{channel}": values.max(),
                f"background_{channel}": backgrounds[channel],
                f"focus_mean_{channel}": high_pass.mean(),
                f"focus_sd_{channel}": high_pass.std(ddof=1),
                f"nucleus_mean_{channel}": values[in_nucleus].mean(),
                f"cytoplasm_mean_{channel}": cytoplasm.mean() if cytoplasm.size else np.nan,
            }
        rows.append(row)
    return rows


def _measure_region_shape(region, padded_labels) -> dict:
    top, left, bottom, right = region.bbox
    window = padded_labels[top : bottom + 2, left : right + 2]
    cell_mask = window == region.label
    shifted_windows = (window[:-2, 1:-1], window[2:, 1:-1], window[1:-1, :-2], window[1:-1, 2:])
    adjacent_labels = np.concatenate([shifted[region.image] for shifted in shifted_windows])
    adjacent_labels = adjacent_labels[adjacent_labels != region.label]
    (xx, xy), (_, yy) = region.inertia_tensor * [[1, -1], [-1, 1]]
    y, x = region.centroid
    dy, dx = np.ogrid[top - 1 : bottom + 1, left - 1 : right + 1]
    dy, dx, x_variance, y_variance = dy - y, dx - x, xx + 1 / 12, yy + 1 / 12
    scale = y_variance * dx**2 - 2 * xy * dx * dy + x_variance * dy**2
    scale *= np.pi / (region.area * np.sqrt(x_variance * y_variance - xy**2))
    inner_area = np.count_nonzero(ndimage.distance_transform_edt(cell_mask) > 5)
    major_eigenvalue, minor_eigenvalue = region.inertia_tensor_eigvals
    return {
        "label": region.label,
        "x": x,
        "y": y,
        "touches_edge": (adjacent_labels < 0).any(),
        "area": region.area,
        "asymmetry": (major_eigenvalue - minor_eigenvalue) / (major_eigenvalue + minor_eigenvalue),
        "density": np.sqrt(region.area) / (1 + np.sqrt(xx + yy)),
        "border_to_background": np.mean(adjacent_labels[adjacent_labels >= 0] == 0),
        "neighbors": np.unique(adjacent_labels[adjacent_labels > 0]).size,
        "elliptic_fit": 2 * np.mean(scale[cell_mask] <= 1) - 1,
        "inner_area": inner_area,
        "inner_to_border": inner_area / (region.area - inner_area),
        "sphericity": max(np.sqrt(scale[cell_mask].max()) - np.sqrt(scale[~cell_mask].min()), 0),
    }


def run_benchmark(temp_directory: Path) -> Iterator[BenchmarkResult]:
    field = simulate_labelled_field(2048, 1000)
    yield BenchmarkResult(
        "measure a 2,048² field of 1,000 cells",
        measure_min_time(lambda: measure_cells(*field)),
        "scikit-image regionprops",
        measure_min_time(lambda: measure_with_scikit_image(*field)),
        target="3×",
    )
