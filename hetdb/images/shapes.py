"""Measures the shape and neighbourhood of every cell in a label mask.

The definitions are table 1 of "Cell-Based Fuzzy Metrics Enhance High-Content Screening (HCS)
Assay Robustness". Each kernel makes one pass over the mask, for any number of cells.
"""

import numpy as np

from hetdb.images.masks import Labels
from hetdb.stats.groups import Floats, Integers
from hetdb.stats.jit import compile_kernel

RING_WIDTH = 5  # The width of the border ring, in pixels.
_OUTSIDE_LABEL = -1  # The label of the padding outside the image.
_DISC_ROWS = np.arange(-RING_WIDTH, RING_WIDTH + 1)
# The half-width of each row of a disc of radius RING_WIDTH.
_DISC_HALF_WIDTHS = np.sqrt(RING_WIDTH**2 - _DISC_ROWS**2).astype(np.int64)


def measure_shapes(labels: Labels, cell_count: int) -> dict[str, Floats]:
    """Return the shape measures of cells 1 to `cell_count`, in pixels; NaN where undefined.

    With V the covariance of a cell's pixel coordinates and λ₁ ≥ λ₂ its eigenvalues,
    asymmetry = (λ₁ − λ₂) / (λ₁ + λ₂) and density = √area / (1 + √(λ₁ + λ₂)). A cell's ellipse
    has its centre, area, proportions and direction; elliptic fit = 2 · the fraction of the cell
    inside it − 1, and sphericity = the scale at which it encloses the cell − the scale at which
    the cell encloses it, so 0 for an ellipse.
    """
    padded = np.pad(labels, RING_WIDTH, constant_values=_OUTSIDE_LABEL)
    runs = _encode_runs(padded)
    area, x, y, xx, yy, xy = _compute_moments(runs, cell_count)
    ellipses = _compute_ellipses(area, x, y, xx, yy, xy)
    inside_count, max_scale, min_scale, inner_area = _measure_fit_and_inner_area(
        padded, runs, ellipses, _DISC_HALF_WIDTHS
    ).T
    (background_border, shared_border, edge_border), neighbors = _measure_borders(
        padded, runs, cell_count
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "x": x - RING_WIDTH,
            "y": y - RING_WIDTH,
            "touches_edge": (edge_border > 0).astype(np.float64),
            "area": area,
            "asymmetry": np.hypot(xx - yy, 2 * xy) / (xx + yy),
            "density": np.sqrt(area) / (1 + np.sqrt(xx + yy)),
            "border_to_background": background_border / (background_border + shared_border),
            "neighbors": neighbors,
            "elliptic_fit": 2 * inside_count / area - 1,
            "inner_area": inner_area,
            "inner_to_border": inner_area / (area - inner_area),
            "sphericity": np.maximum(np.sqrt(max_scale) - np.sqrt(min_scale), 0),
        }


def _encode_runs(padded: Labels) -> Integers:
    """Return the mask's horizontal runs of one label, as (0-based cell, row, start, stop)."""
    flat = padded.ravel()
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    is_cell = flat[changes[:-1]] > 0
    starts, stops = changes[:-1][is_cell], changes[1:][is_cell]
    rows, columns = np.divmod(starts, padded.shape[1])
    return np.column_stack([flat[starts] - 1, rows, columns, columns + stops - starts])


def _compute_moments(runs: Integers, cell_count: int) -> tuple[Floats, ...]:
    """Return each cell's area, centre and coordinate covariances (divided by the area)."""
    cell, row, start, stop = runs.T
    length = stop - start
    area = np.bincount(cell, length, cell_count).astype(np.float64)

    def compute_cell_means(values: Floats) -> Floats:
        return np.bincount(cell, length * values, cell_count) / area

    midpoint = (start + stop - 1) / 2
    x, y = compute_cell_means(midpoint), compute_cell_means(row)
    dx, dy = midpoint - x[cell], row - y[cell]
    return (
        area,
        x,
        y,
        compute_cell_means(dx**2 + (length**2 - 1) / 12),
        compute_cell_means(dy**2),
        compute_cell_means(dx * dy),
    )


def _compute_ellipses(
    area: Floats, x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats
) -> Floats:
    """Return rows (x, y, a, b, c): the ellipse is a·dx² + b·dx·dy + c·dy² ≤ 1."""
    # Add the variance of a unit square, so that a line of pixels also has an ellipse.
    xx, yy = xx + 1 / 12, yy + 1 / 12
    scale = np.pi / (area * np.sqrt(xx * yy - xy**2))
    return np.column_stack([x, y, scale * yy, -2 * scale * xy, scale * xx])


@compile_kernel
def _compute_squared_scale(ellipses: Floats, cell: int, row: int, column: int) -> float:
    dx, dy = column - ellipses[cell, 0], row - ellipses[cell, 1]
    a, b, c = ellipses[cell, 2], ellipses[cell, 3], ellipses[cell, 4]
    return a * dx * dx + b * dx * dy + c * dy * dy


@compile_kernel
def _measure_fit_and_inner_area(
    padded: Labels, runs: Integers, ellipses: Floats, half_widths: Integers
) -> Floats:
    """Return one row of four values per cell.

    They are the pixel count inside its ellipse, the squared ellipse scale of its farthest pixel and
    of the nearest pixel outside it, and its inner area.
    """
    result = np.zeros((len(ellipses), 4))
    for cell in range(len(ellipses)):
        row, column = int(ellipses[cell, 1] + 0.5), int(ellipses[cell, 0] + 0.5)
        result[cell, 2] = np.inf if padded[row, column] == cell + 1 else 0.0
    # Each pixel's distance to the nearer end of its run, including the pixel itself.
    run_margins = np.zeros(padded.shape, np.uint8)
    for run in range(len(runs)):
        row, start, stop = runs[run, 1], runs[run, 2], runs[run, 3]
        for column in range(start, stop):
            run_margins[row, column] = min(column - start + 1, stop - column, RING_WIDTH + 1)
    for run in range(len(runs)):
        cell, row, start, stop = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        inside_count, inner_area, max_scale, min_scale = 0, 0, result[cell, 1], result[cell, 2]
        for column in (start - 1, stop):
            min_scale = min(min_scale, _compute_squared_scale(ellipses, cell, row, column))
        for column in range(start, stop):
            scale = _compute_squared_scale(ellipses, cell, row, column)
            inside_count += scale <= 1
            max_scale = max(max_scale, scale)
            for other_row in (row - 1, row + 1):
                if padded[other_row, column] != cell + 1:
                    min_scale = min(
                        min_scale, _compute_squared_scale(ellipses, cell, other_row, column)
                    )
            is_inner = True
            for offset in range(2 * RING_WIDTH + 1):
                other_row = row + offset - RING_WIDTH
                is_inner &= (padded[other_row, column] == cell + 1) & (
                    run_margins[other_row, column] > half_widths[offset]
                )
            inner_area += is_inner
        result[cell, 0] += inside_count
        result[cell, 1], result[cell, 2] = max_scale, min_scale
        result[cell, 3] += inner_area
    return result


def _measure_borders(padded: Labels, runs: Integers, cell_count: int) -> tuple[Floats, Floats]:
    """Return border lengths (to background, cells and the image's edge), and neighbour counts."""
    cell, adjacent_label = _list_adjacent_labels(padded, runs)
    border_types = np.where(adjacent_label == _OUTSIDE_LABEL, 2, adjacent_label > 0)
    lengths = np.bincount(border_types * cell_count + cell, minlength=3 * cell_count)
    is_shared = adjacent_label > 0
    pairs = np.unique(cell[is_shared] * (cell_count + 1) + adjacent_label[is_shared])
    neighbors = np.bincount(pairs // (cell_count + 1), minlength=cell_count)
    return lengths.reshape(3, cell_count).astype(np.float64), neighbors.astype(np.float64)


@compile_kernel
def _list_adjacent_labels(padded: Labels, runs: Integers) -> tuple[Integers, Integers]:
    """Return the cell and the adjacent label for each pixel side on a cell's border."""
    max_sides = 0
    for run in range(len(runs)):
        max_sides += 2 + 2 * (runs[run, 3] - runs[run, 2])
    cells, adjacent_labels = np.empty(max_sides, np.int64), np.empty(max_sides, np.int64)
    side_count = 0
    for run in range(len(runs)):
        cell, row, start, stop = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        for column in (start - 1, stop):
            cells[side_count], adjacent_labels[side_count] = cell, padded[row, column]
            side_count += 1
        for other_row in (row - 1, row + 1):
            for column in range(start, stop):
                if padded[other_row, column] != cell + 1:
                    cells[side_count], adjacent_labels[side_count] = cell, padded[other_row, column]
                    side_count += 1
    return cells[:side_count], adjacent_labels[:side_count]
