import numpy as np
import pytest
from matplotlib.figure import Figure

from hetdb.display.plots.histo_box import draw_histo_boxes


def draw_outline(counts):
    """Return the x and y of the outline of 62 `counts`, whose inner bins span 0 to 60."""
    axes = Figure().add_subplot()
    draw_histo_boxes(axes, counts, 0, 60)
    return axes.collections[0].get_paths()[0].vertices.T


def compute_area(x, y):
    return abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1))) / 2


@pytest.mark.parametrize("outer_count", [30, 120, 6000])
def test_cells_beyond_the_range_form_a_point_with_their_share_of_the_area(outer_count):
    x, y = draw_outline([outer_count, *[60] * 60, outer_count])
    assert y.min() < 0 and y.max() > 60
    assert not x[(y == y.max()) | (y == y.min())].any()
    inner_fraction = compute_area(x, y.clip(0, 60)) / compute_area(x, y)
    assert inner_fraction == pytest.approx(3600 / (3600 + 2 * outer_count), rel=0.05)


def test_a_pile_inside_the_range_keeps_its_flat_end():
    x, y = draw_outline([0, *[10] * 39, 500, *[0] * 21])
    assert y.max() == 40
    assert np.ptp(x[y == 40]) == pytest.approx(0.86)
