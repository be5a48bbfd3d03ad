"""The plots of plate QC, checked by inspecting their Matplotlib artists."""

import xml.etree.ElementTree as ET

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hetdb
from hetdb.display.formatting import format_significant
from hetdb.display.plots import histo_box
from hetdb.display.plots.qc.axes_layout import LabelCollection
from hetdb.display.plots.qc.readout_data import ReadoutData, get_natural_sort_key
from hetdb.errors import InputError


@pytest.fixture(scope="module")
def screen(small_file):
    return hetdb.Screen(small_file)


def list_labels(axes):
    return [
        label[2]
        for artist in axes.artists
        if isinstance(artist, LabelCollection)
        for label in artist.labels
    ]


def test_control_chart_draws_each_plates_measures_and_their_limits(screen):
    qc = screen.sql("from plate_qc join qc_limits using (readout) order by plate")
    limits = {"qc_ks": "max_qc_ks", "z_prime": "min_z_prime"}
    limits["signal_to_background"] = "min_signal_to_background"
    panels = screen.plot("control_chart").axes
    for axes, (measure, limit) in zip(panels, limits.items(), strict=True):
        points = {line.get_marker(): line.get_xydata() for line in axes.lines}
        np.testing.assert_allclose(points["X"], [[4, qc[measure][4]]])
        np.testing.assert_allclose(points["o"][:, 1], qc[measure].drop(4))
        [dashed] = (line for line in axes.lines if line.get_linestyle() == "--")
        assert dashed.get_ydata()[0] == qc[limit][0]
    assert panels[0].lines[1].get_ydata()[0] == qc["median_qc_ks"][0]
    assert list_labels(panels[-1])[-3:] == ["P0004", "✕ P0005", "P0006"]


def test_histo_box_medians_match_the_cells(screen):
    medians = screen.sql(
        "select median(signal) as raw, median(normalize(signal, plate, 'signal')) as normalized"
        " from cells join layout using (plate, well) where role = 'negative'"
        " group by plate order by plate"
    )
    for axes, scale in zip(screen.plot("histo_boxes").axes, medians, strict=True):
        np.testing.assert_allclose(axes.lines[-1].get_ydata()[::3], medians[scale], rtol=0.01)
    assert medians["raw"].max() > 1.1 * medians["raw"].min()


@pytest.mark.parametrize("measure", ["qc_ks", "n_cells", "qe", "nnrm", "pct_outliers"])
def test_heat_map_colours_are_monotonic_in_the_measure(screen, measure):
    wells = screen.sql(f"select {measure} from well_metrics where plate = 'P0005' order by well")
    expected = wells[measure].to_numpy(float).reshape(16, 24)
    figure = screen.plot("heat_map", measure=measure, plates=["P0002", "P0005"])
    tile = figure.hover_data["tile"]
    pixels = figure.axes[0].images[0].get_array()[tile["header_rows"] :, tile["width"] :][:, :24]
    # The green channel of viridis increases monotonically.
    green = np.asarray(pixels[..., 1], int)[np.isfinite(expected)]
    sorted_green = green[np.argsort(expected[np.isfinite(expected)])]
    assert (np.diff(sorted_green) >= 0).all() and sorted_green[-1] > sorted_green[0]
    np.testing.assert_array_equal(figure.hover_data["values"][1], expected)


@pytest.mark.parametrize(
    ("measure", "relation"),
    [("raw_mean", "well_metrics"), ("b_score", "well_scores"), ("l_skewness", "well_moments")],
)
def test_heat_map_takes_any_measure_or_score(found_file, measure, relation):
    screen = hetdb.Screen(found_file)
    wells = screen.sql(
        f"select well, {measure} from {relation} where plate = 'P0002' and readout = 'signal'"
    ).set_index("well")[measure]
    hover_data = screen.plot("heat_map", measure=measure, plates="P0002").hover_data
    assert wells.notna().sum() > 300
    np.testing.assert_array_equal(hover_data["values"].ravel(), wells.reindex(hover_data["wells"]))


def test_heat_map_of_a_missing_score_names_its_command(small):
    with pytest.raises(InputError, match="hetdb scores"):
        small.plot("heat_map", measure="z_score")


def test_passed_plates_are_drawn_above_and_failed_ones_below_at_their_means(screen):
    means = screen.sql(
        "select avg(columns(['qc_ks', 'n_cells', 'pct_active', 'qe', 'nnrm', 'pct_outliers']))"
        " as '\\0' from well_metrics where plate = 'P0005' and role = 'negative'"
    )
    titles = {"QC-KS": "qc_ks", "Cell count": "n_cells", "%Active": "pct_active", "QE": "qe"}
    titles |= {"nNRM": "nnrm", "%OL": "pct_outliers"}
    for axes in screen.plot("passed_failed").axes:
        passed, failed = (patch.get_data() for patch in axes.patches)
        [bar] = np.flatnonzero(failed.values < 0)
        mean = means[titles.pop(axes.get_title("left"))][0]
        assert failed.edges[bar] - 1e-9 <= mean <= failed.edges[bar + 1] + 1e-9
        assert passed.values.min() == 0 and list_labels(axes) == ["5 passed", "1 failed"]
    assert not titles


@given(st.integers(0, 1000), st.floats(0.1, 3))
def test_interpolated_quartiles_are_within_one_bin_of_the_exact_ones(seed, spread):
    cells = np.random.default_rng(seed).normal(5, spread, 300)
    inner = np.histogram(cells, 60, (0, 10))[0]
    counts = np.array([[(cells < 0).sum(), *inner, (cells > 10).sum()]])
    actual = histo_box.interpolate_quantiles(
        counts, histo_box.compute_bin_edges(counts, 0, 10), (0.25, 0.5, 0.75)
    )
    exact = np.quantile(cells, (0.25, 0.5, 0.75), method="inverted_cdf")
    np.testing.assert_allclose(actual[0], exact, atol=10 / 60)


def test_plate_subset_prefers_the_newest_failed_and_warned_plates():
    plates = [
        {"plate": f"P{n}", "status": "failed" if n in (3, 40) else "passed", "warnings": n == 7}
        | {"review": None}
        for n in range(100)
    ]
    selected = ReadoutData(None, "x", {}, plates).select_plates(None, 6)
    assert [plate["plate"] for plate in selected] == ["P3", "P7", "P40", "P97", "P98", "P99"]
    assert sorted(["P10", "P2", "P1b"], key=get_natural_sort_key) == ["P1b", "P2", "P10"]


def test_numbers_are_formatted_to_significant_digits():
    values = (0.031249, 25_432.1, -1.5, -0.0, 999.9, 1.2e-7, 3e12, 5)
    expected = ["0.0312", "25,400", "−1.5", "0", "1,000", "1.2e−07", "3e+12", "5"]
    assert list(map(format_significant, values)) == expected


def test_plot_command_saves_svg_and_png_and_restores_rcparams(screen, cli, tmp_path):
    before = dict(mpl.rcParams)
    for name in ("a.svg", "a.png"):
        options = ("--set", "plates=P0001", "--set", "plates=P0005", "--set", "measure=qe")
        assert cli("plot", screen.path, "heat_map", tmp_path / name, *options).status == 0
    texts = set(ET.parse(tmp_path / "a.svg").getroot().itertext())
    assert {"QE", "P0001", "✕ P0005"} <= texts and "P0002" not in texts
    assert mpl.image.imread(tmp_path / "a.png").shape[1] == 2000
    assert dict(mpl.rcParams) == before
    assert "control_chart" in cli("plot", screen.path).out


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("heatmap", {}, 'Nearest: "heat_map"'),
        ("heat_map", {"measure": "QE "}, 'Nearest: "qe"'),
        ("heat_map", {"plates": "P5"}, 'no plate "P5"'),
        ("heat_map", {"colour": "red"}, "are measure, plates"),
        ("heat_map", {"measure": ["qe", "nnrm"]}, "one value, not 2"),
        ("heat_map", {"readout": "area"}, 'Nearest: "signal"'),
        ("heat_map", {"path": "map.jpg"}, "must end in one of"),
        ("histo_boxes", {"role": "sample"}, 'no "sample" controls'),
        ("subpopulations", {"dose": "high"}, "valid number"),
    ],
)
def test_invalid_plot_name_or_option_raises_input_error(screen, name, options, message):
    with pytest.raises(InputError, match=message):
        screen.plot(name, **options)
