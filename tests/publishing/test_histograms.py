import numpy as np
import pytest

import hetdb
from tests.screens import load_plates, simulate_plate


def compute_bin_counts(values, histogram):
    """Return NumPy's counts of `values` on the edges of `histogram`, with both overflow bins."""
    edges = histogram["bin_low"].dropna().to_numpy()
    values = np.asarray(values)
    return [(values < edges[0]).sum(), *np.histogram(values, edges)[0], (values > edges[-1]).sum()]


@pytest.mark.parametrize("name", ["P0001", "P0005"])
def test_pooled_wells_equal_numpys_histogram_of_their_cells(small_file, name):
    screen = hetdb.Screen(small_file)
    pooled = screen.sql(
        "select bin, bin_low, bin_high, sum(n_cells) as n from well_histograms"
        " where plate = ? group by all order by bin",
        name,
    )
    cells = screen.sql("select value from normalized_cells where plate = ?", name)["value"]
    assert pooled["n"].tolist() == compute_bin_counts(cells, pooled)
    assert pooled["n"].iloc[-1] > 0
    assert pooled["bin_high"][:-1].tolist() == pooled["bin_low"][1:].tolist()


def test_the_reference_histogram_counts_exactly_the_reference_cells(tmp_path):
    plates = [simulate_plate(name) for name in ("P1", "P2", "P3")]
    sparse = (plates[0]["well"] == "A01") & (plates[0].index % 8 > 0)
    screen = load_plates(tmp_path, plates[0][~sparse], *plates[1:], reference=["P1", "P2"])
    screen.refresh()
    for role, well_count in (("negative", 15), ("positive", 16)):
        histogram = screen.sql("from reference_histograms where role = ? order by bin", role)
        cells = screen.sql("select value from reference_cells where role = ?", role)["value"]
        assert histogram["n_cells"].tolist() == compute_bin_counts(cells, histogram)
        assert len(cells) == well_count * 80
