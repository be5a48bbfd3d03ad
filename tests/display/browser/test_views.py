"""Compares the server's drawings with SQL on the database."""

import csv
import io
import json
import math
import re
import shutil
from urllib.parse import parse_qs

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hetdb
from benchmarks.browser import publish_enlarged_screen
from hetdb.display.browser.drawing import SELECTED_COLOUR
from hetdb.display.browser.plates import COLOUR_SCALE
from hetdb.display.browser.snapshot import sum_histograms_by_label
from tests.screens import load_plates, simulate_plate


def get_layer(response, figure, name):
    columns = response["drawings"][figure]["layers"][name]
    return pd.DataFrame(columns)


def get_text(response, fragment):
    return " ".join(re.sub("<[^>]*>", " ", response["fragments"][fragment]).split())


def to_axis_values(response, figure, axis_name, fractions):
    axis = response["drawings"][figure][axis_name]
    return axis["start"] + np.asarray(fractions) * (axis["end"] - axis["start"])


@pytest.mark.parametrize("index", ["qe", "pct_outliers"])
def test_matrix_pools_wells_like_the_sql_macro(client, index):
    response = client.fetch_views()
    axes = response["drawings"][f"matrix_{index}"]
    x_high, y_high = (
        max(float(text) for _, text in axes[axis_name]["ticks"]) for axis_name in "xy"
    )
    bounds = f"x_low := 0, x_high := {x_high}, y_low := 0, y_high := {y_high}"
    expected = client.run_sql(
        "select any_value(n_wells), list(n_cells order by bin)"
        f" from distribution_matrix('signal', '{index}', 'nnrm', 5, 5, {bounds})"
        " group by y_bin, x_bin order by y_bin, x_bin"
    )
    texts, polygons = (
        get_layer(response, f"matrix_{index}", name) for name in ("texts", "polygons")
    )
    assert [int(text.replace(",", "")) for text in texts.text] == [n for n, _ in expected]
    for (_, counts), polygon in zip(expected, polygons.itertuples(), strict=True):
        roots = np.sqrt(np.reshape(counts, (-1, 2)).sum(axis=1))
        area = np.trapezoid(np.subtract(polygon.y, min(polygon.y)), polygon.x) / np.ptp(polygon.y)
        assert area / (0.9 / 5) == pytest.approx(roots.mean() / roots.max(), abs=0.005)


def test_every_bin_selects_the_wells_that_it_counts(client):
    tiles = get_layer(client.fetch_views(), "matrix_pct_outliers", "boxes")
    for tile in tiles.itertuples():
        response = client.fetch_views(change=tile.link)
        count = re.search(r"\n([\d,]+) well", tile.tooltip)[1]
        assert get_text(response, "summary").startswith(f"{count} of 1,920 wells")


@settings(max_examples=12)
@given(
    bounds=st.tuples(st.floats(0, 100), st.floats(0, 100)),
    nnrm=st.floats(0, 0.4),
    failed=st.booleans(),
)
def test_download_copied_sql_and_plain_sql_agree(client, bounds, nnrm, failed):
    query = f"pct_active={bounds[0]},{bounds[1]}&nnrm={nnrm},&failed={failed:d}"
    expected = client.run_sql(
        "select plate, well from well_metrics where pct_active between ? and ? and nnrm >= ?"
        " and (? or plate != 'P0005') order by all",
        *sorted(bounds),
        nnrm,
        failed,
    )
    assert [row[:2] for row in client.run_sql(client.fetch_views(query)["sql"])] == expected
    rows = csv.DictReader(
        io.StringIO(client.get(f"/selection.csv?{query}").body.decode("utf-8-sig"))
    )
    assert [(row["plate"], row["well"]) for row in rows] == expected


def test_histogram_counts_all_wells_and_selected_wells(client):
    tooltips = get_layer(client.fetch_views("nnrm=0.2,"), "pct_active", "boxes").tooltip
    drawn = [re.search(r"\n([\d,]+) wells?, ([\d,]+)", tooltip).groups() for tooltip in tooltips]
    expected = client.run_sql(
        "select count(well), count(well) filter (nnrm >= 0.2) from range(40) as bars (bar)"
        " left join analysis_wells on least(floor(pct_active / 2.5), 39) = bar"
        " group by bar order by bar"
    )
    assert [tuple(int(n.replace(",", "")) for n in pair) for pair in drawn] == expected


def test_pooled_mode_selects_replicate_sets_and_highlights_their_wells(client):
    response = client.fetch_views("by=replicates&pct_active=40,60&on_plate=P0001&failed=1")
    condition = "pct_active between 40 and 60 and treatment <= 'C00030'"
    sets = client.run_sql(f"from treatments where {condition} order by treatment, dose")
    assert [row[: len(sets[0])] for row in client.run_sql(response["sql"])] == sets
    assert get_text(response, "summary").startswith(f"{len(sets)} of ")
    wells = client.run_sql(
        "select plate, well from layout"
        f" where replicate_group in (select replicate_group from treatments where {condition})"
    )
    assert client.parse_well_links(
        get_layer(response, "maps", "boxes").query("alpha == 1").link
    ) == set(wells)
    assert "pooled without the failed plates" in get_text(response, "notices")


def test_doses_are_aligned_on_the_ic50_beside_the_fitted_curve(client):
    fits = client.run_sql(
        "select treatment, ec50, hill, bottom, top from dose_response"
        " where measure = 'mean' and status = 'fitted' order by treatment limit 3"
    )
    response = client.fetch_views("&".join(f"compound={fit[0]}" for fit in fits))
    columns = get_layer(response, "doses", "boxes")
    columns["step"] = to_axis_values(
        response, "doses", "x", (columns.left + columns.right) / 2
    ).round()
    curves = get_layer(response, "curves", "lines").query("dash == 'solid'").itertuples()
    for (name, ec50, hill, bottom, top), curve in zip(fits, curves, strict=True):
        compound_columns = columns[columns.tooltip.str.startswith(name)]
        doses = np.array([float(tooltip.split()[1]) for tooltip in compound_columns.tooltip])
        nearest = np.abs(np.log(doses / ec50)).argmin()
        assert compound_columns.step.tolist() == list(range(-nearest, 10 - nearest))
        x_values = 10 ** to_axis_values(response, "curves", "x", curve.x)
        expected = bottom + (top - bottom) / (1 + (x_values / ec50) ** hill)
        assert to_axis_values(response, "curves", "y", curve.y) == pytest.approx(
            expected, abs=top / 500
        )


@pytest.mark.parametrize(
    ("measure", "table"), [("sd", "well_metrics"), ("b_score", "internal.all_well_scores")]
)
def test_plate_map_colours_each_well_at_its_coordinates(client, measure, table):
    boxes = get_layer(client.fetch_views(f"on_plate=P0002&heat={measure}"), "maps", "boxes")
    rows = client.run_sql(
        f"select well, {measure} from {table}"
        " where plate = 'P0002' and readout = 'signal' order by well"
    )
    wells = [parse_qs(link)["well"][0] for link in boxes.link]
    assert wells == [well for well, _ in rows]
    assert boxes.left.rank(method="dense").tolist() == [int(well[1:]) for well in wells]
    assert (-boxes.top).rank(method="dense").tolist() == [ord(well[0]) - 64 for well in wells]
    ordered = sorted((row[1], fill) for row, fill in zip(rows, boxes.fill, strict=True) if row[1])
    shades = [COLOUR_SCALE.tolist().index(fill) for _, fill in ordered]
    assert shades == sorted(shades)
    assert shades[-1] - shades[0] > 30


def test_a_compound_has_a_row_of_doses_for_each_cell_line(serve_screen, tmp_path):
    cells = simulate_plate("P1")
    screen = load_plates(tmp_path, cells)
    layout = cells[["plate", "well", "role"]].drop_duplicates()
    layout["treatment"] = [None] * 16 + ["drug"] * 8
    layout["dose"] = [None] * 16 + [1, 3, 10, 30] * 2
    layout["line"] = ["HeLa"] * 20 + ["U2OS"] * 4
    layout.to_csv(tmp_path / "P1-map.csv", index=False)
    screen.refresh(layout=tmp_path / "P1-map.csv", replicate_columns=["line"])
    tooltips = get_layer(serve_screen(screen).fetch_views(), "doses", "boxes").tooltip
    assert [("HeLa" in tooltip, tooltip.split("\n")[1]) for tooltip in tooltips] == [
        (is_first, "1 well") for is_first in [True] * 4 + [False] * 4
    ]


def test_cumulative_curves_match_the_cells_of_the_well_and_the_references(client):
    response = client.fetch_views("plate=P0003&well=B07")
    queries = [
        "select value from reference_cells where role = 'positive'",
        "select value from reference_cells where role = 'negative'",
        "select value from normalized_cells where plate = 'P0003' and well = 'B07'",
    ]
    for query, line in zip(
        queries, get_layer(response, "cumulative", "lines").itertuples(), strict=True
    ):
        cells = np.ravel(client.run_sql(query))
        x_values = to_axis_values(response, "cumulative", "x", line.x)[1:-1]
        expected = [(cells < value).mean() for value in x_values]
        assert to_axis_values(response, "cumulative", "y", line.y)[1:-1] == pytest.approx(
            expected, abs=0.012
        )


def test_subpopulations_and_flags_of_a_well_are_shown(serve_screen, tmp_path):
    def sample_two_populations(rng, n):
        return np.r_[rng.normal(200, 20, n // 4), rng.normal(900, 50, n - n // 4)]

    cells = simulate_plate("P1", sample=sample_two_populations)
    screen = load_plates(tmp_path, cells.drop(cells.index[cells.well == "H03"][10:]))
    screen.subpopulations()
    client = serve_screen(screen)
    response = client.fetch_views("plate=P1&well=A03")
    assert re.search(r"Subpopulations: distinct .* 1 25% .* 2 75%", get_text(response, "details"))
    [(cutoff,)] = client.run_sql("select cutoff from well_subpopulations where well = 'A03'")
    [line] = get_layer(response, "histo_box", "lines").query("dash == 'dashed'").y
    assert to_axis_values(response, "histo_box", "y", line) == pytest.approx([cutoff] * 2, abs=1)
    assert "fewer than 30 cells" in get_text(client.fetch_views("plate=P1&well=H03"), "details")


def test_strata_of_a_well_are_shown(serve_screen, tmp_path):
    cells = simulate_plate("P1", cells=160)
    screen = load_plates(
        tmp_path, cells.assign(area=np.random.default_rng(0).gamma(9, 20, len(cells)))
    )
    screen.strata(["area"], n_strata=3)
    client = serve_screen(screen)
    means = client.run_sql("select mean from well_strata where well = 'A03' order by stratum")
    row = " ".join(f"{mean:.0f}" for (mean,) in means)
    assert f"1 2 3 area {row}" in get_text(client.fetch_views("plate=P1&well=A03"), "details")


def test_changing_the_readout_changes_the_values_and_resets_ranges(serve_screen, tmp_path):
    screen = load_plates(tmp_path, simulate_plate("P1"), readout=["signal", "twice=2 * signal"])
    screen.refresh()
    client = serve_screen(screen)
    for readout, mean in client.run_sql(
        "select readout, mean from well_metrics where well = 'A03'"
    ):
        response = client.fetch_views("qe=0,1&plate=P1&well=A03", f"readout={readout}")
        assert f"Mean {mean:,.0f} " in get_text(response, "details")
        assert "qe" not in response["query"]
    assert "no readout “gone”" in get_text(client.fetch_views("readout=gone"), "notices")


def test_screen_without_controls_treatments_or_doses_reports_what_is_missing(
    serve_screen, tmp_path
):
    screen = load_plates(tmp_path, simulate_plate("P1", negative=None, positive=None))
    screen.refresh()
    response = serve_screen(screen).fetch_views("by=replicates")
    assert "there are no controls" in get_text(response, "notices")
    assert "hetdb treatments" in get_text(response, "notices")
    assert "names no treatments" in get_text(response, "compounds")
    assert "gives no doses" in get_text(response, "doses")
    assert "control wells" in get_layer(response, "pct_active", "texts").text[0]
    assert "control wells" in get_layer(response, "chart", "texts").text[0]
    assert (
        len(get_layer(response, "matrix_qe", "boxes"))
        == len(get_layer(response, "maps", "boxes"))
        == 8
    )
    assert "All wells" in get_layer(response, "cumulative", "texts").text.tolist()


def test_screen_with_only_failed_plates_shows_reasons_and_can_include_them(serve_screen, tmp_path):
    screen = load_plates(tmp_path, simulate_plate("P1"), simulate_plate("P2"), min_z_prime=0.99)
    screen.validate()
    client = serve_screen(screen)
    response = client.fetch_views()
    assert "Every plate failed QC" in get_text(response, "notices")
    assert get_text(response, "reasons").count("failed: Z′") == 2
    assert len(get_layer(response, "maps", "boxes")) == 48
    assert get_text(client.fetch_views(change="failed=1"), "summary").startswith("48 wells")


def test_zooming_into_wells_with_identical_indices_ends_at_single_wells(serve_screen, tmp_path):
    identical_wells = simulate_plate(
        "P1", wells=16, **dict.fromkeys(("sample", "control"), lambda _, n: np.arange(n))
    )
    screen = load_plates(tmp_path, identical_wells)
    screen.refresh()
    client, query = serve_screen(screen), ""
    for _ in range(12):
        tiles = get_layer(response := client.fetch_views(query), "matrix_qe", "boxes")
        if "zoom" not in tiles.link[0]:
            break
        query = tiles.link[tiles.tooltip.str.extract(r"\n(\d+) well")[0].astype(int).idxmax()]
    assert response["drawings"]["matrix_qe"]["x"]["title"] == "20 of 32 wells with the same indices"


def test_named_samples_and_constant_cells_are_drawn(serve_screen, tmp_path):
    cells = pd.DataFrame({"well": np.repeat(["donor 1", "donor & 2"], 40), "signal": 5.0})
    cells.to_csv(tmp_path / "tubes.csv", index=False)
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    screen.load(tmp_path / "tubes.csv", plate="tubes", well_column="well", readout="signal")
    screen.refresh()
    client = serve_screen(screen)
    links = get_layer(client.fetch_views(), "maps", "boxes").link
    assert client.parse_well_links(links) == {("tubes", "donor 1"), ("tubes", "donor & 2")}
    assert "all cells have the same value" in get_text(
        client.fetch_views(change=links[0]), "details"
    )


def test_the_real_lamin_screen_selects_its_knocked_down_wells(serve_screen, lamin):
    client = serve_screen(lamin)
    response = client.fetch_views("pct_active=,20&failed=1")
    expected = set(client.run_sql("select plate, well from well_metrics where pct_active <= 20"))
    assert (
        client.parse_well_links(get_layer(response, "maps", "boxes").query("alpha == 1").link)
        == expected
    )
    assert SELECTED_COLOUR in get_layer(response, "doses", "polygons").fill.tolist()


def test_a_published_file_without_cells_gives_the_same_views(serve_screen, client, tmp_path):
    copy = hetdb.Screen(shutil.copy(client.screen.path, tmp_path))
    copy.publish(tmp_path / "published.duckdb")
    published = serve_screen(hetdb.Screen(tmp_path / "published.duckdb"))
    assert not published.run_sql("from duckdb_tables() where table_name = 'cell_data'")
    for query in ("pct_active=45,55", "by=replicates&qe=0.1,"):
        expected, actual = client.fetch_views(query), published.fetch_views(query)
        assert expected["drawings"] == actual["drawings"]
        assert published.run_sql(actual["sql"]) == client.run_sql(expected["sql"])


def test_response_size_does_not_grow_with_the_screen(serve_screen, client, tmp_path):
    copy = hetdb.Screen(shutil.copy(client.screen.path, tmp_path))
    larger = serve_screen(
        hetdb.Screen(publish_enlarged_screen(copy, tmp_path / "larger.duckdb", 10))
    ).fetch_views()
    assert get_text(larger, "summary").startswith("19,200 wells")
    assert len(json.dumps(larger)) < 1.2 * len(json.dumps(client.fetch_views()))


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 10**6)), min_size=1))
def test_histograms_are_summed_by_label(rows):
    labels, counts = np.array(rows).T
    pooled = sum_histograms_by_label(counts[:, None].astype(np.uint32), labels, 4)
    assert pooled[:, 0].tolist() == [math.fsum(counts[labels == label]) for label in range(4)]
