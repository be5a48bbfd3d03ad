"""Imports the dashboard into a real Superset, and checks each chart's data. Run `make test-bi`."""

import duckdb
import pandas as pd
import pytest

import hetdb
from benchmarks.chromium import launch_chromium
from tests.bi.superset_server import SupersetServer


def assert_same_rows(received, expected):
    """Compare two data frames by column position, in any row order."""
    received, expected = (
        frame.set_axis(range(frame.shape[1]), axis=1).sort_values(list(range(frame.shape[1])))
        for frame in (received, expected)
    )
    assert len(received) == len(expected) > 0
    for received_row, expected_row in zip(received.values, expected.values, strict=True):
        assert list(received_row) == pytest.approx(list(expected_row), abs=1e-6)


def check_charts(charts, path):
    """Compare every chart with the working file at `path`; return the plate that is selected."""
    frames = {title: pd.DataFrame(rows) for title, rows in charts.items()}
    with duckdb.connect(path, read_only=True) as con:
        [(plate, validated_at)] = con.sql(
            "select min(plate), epoch_ms(max(validated_at)) from plate_status"
        ).fetchall()
        wells = f"from well_metrics where plate = '{plate}'"
        assert frames.pop("Published (UTC)")["validated_at"].tolist() == [
            pytest.approx(validated_at, abs=1000)
        ]
        assert_same_rows(
            frames.pop("Verdicts")[["plate", "status", "review", "reasons"]].fillna(""),
            con.sql(
                "select plate, status, ifnull(review, ''), ifnull(reasons, '') from plate_status"
            ).df(),
        )
        for label, columns in {"QC-KS": "qc_ks, max_qc_ks", "Z′": "z_prime, min_z_prime"}.items():
            assert_same_rows(
                frames.pop(f"Control chart: {label}")[["plate", label, f"{label} limit"]],
                con.sql(f"select plate, {columns} from plate_qc").df(),
            )
        for label in ("mean", "QE"):
            assert_same_rows(
                frames.pop(f"Plate map: {label}")[["plate_column", "row_letter", label]],
                con.sql(f"select well[2:]::int, ' ' || well[1], {label} {wells}").df(),
            )
        widest_wells = f"select well {wells} order by qe desc limit 6"
        for title, series, condition in [
            ("Distributions by role", "role", "true"),
            (
                "Well distributions: the six with the highest QE",
                "well",
                f"well in ({widest_wells})",
            ),
        ]:
            received = frames.pop(title).melt("bin_middle")
            received["variable"] = received["variable"].str.split().str[0]
            expected = con.sql(f"""
                select
                    round(bin_middle, 6), {series},
                    sum(n_cells) / sum(sum(n_cells)) over (partition by {series})
                from well_histograms where plate = '{plate}' and {condition}
                group by bin_middle, {series}
            """)
            assert_same_rows(received, expected.df())
        assert_same_rows(
            frames.pop("Hits")[["replicate_group", "hit", "mean_z"]],
            con.sql("select replicate_group, hit, mean_z from hits").df(),
        )
    assert not frames
    return plate


@pytest.fixture(scope="module")
def superset(tmp_path_factory):
    server = SupersetServer(tmp_path_factory.mktemp("superset"))
    server.initialize()
    with server.serve():
        yield server


@pytest.fixture(scope="module")
def demo_file(tmp_path_factory):
    return hetdb.Screen.demo(tmp_path_factory.mktemp("demo"), plates=8, cells=60).path


@pytest.mark.parametrize("parquet", [False, True])
def test_each_chart_shows_the_latest_publication(
    superset, demo_file, copy_screen, tmp_path, parquet
):
    screen = copy_screen(demo_file)
    [published_path] = screen.publish(tmp_path / "published.duckdb", parquet=parquet)
    with launch_chromium() as chromium:
        page = superset.log_in(chromium)
        dashboard_id = superset.import_dashboard(page, hetdb.Screen(published_path).dashboard())
        assert check_charts(superset.read_charts(page, dashboard_id), screen.path) == "P0001"

        screen.config(reference=["P0002", "P0003", "P0004"])
        screen.remove("P0001")
        screen.validate()
        screen.review("P0005", decision="reject", reason="dropped")
        screen.publish()
        assert check_charts(superset.read_charts(page, dashboard_id), screen.path) == "P0002"
