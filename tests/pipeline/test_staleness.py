import json

import pandas as pd
import pytest

import hetdb
from hetdb.analyses.simulated_screen import SimulatedScreen
from hetdb.jobs.stages import ALL_STAGES
from hetdb.pipeline import batches
from hetdb.store.definitions import create_live_views
from tests.screens import get_statuses, load_plates, load_simulated, simulate_plate

RESULT_TABLES = ("well_metrics", "plate_qc", "plate_constants", "reference_constants", "qc_limits")


def read_results(screen, where="true"):
    return {
        table: screen.sql(f"from {table} where {where} order by all")
        for table in RESULT_TABLES[: 3 if where != "true" else None]
    }


def assert_results_equal(first, second):
    for table, frame in first.items():
        pd.testing.assert_frame_equal(frame, second[table], rtol=1e-9, atol=1e-12, obj=table)


def refresh_and_count_plates(screen, **options):
    return dict(screen.refresh(**options).to_numpy().tolist())


def test_a_second_refresh_does_nothing_and_all_recomputes_every_stage(small):
    before = read_results(small)
    assert refresh_and_count_plates(small) == {}
    assert refresh_and_count_plates(small, all=True)["well_metrics"] == 6
    assert_results_equal(before, read_results(small))
    assert set(small.status()["status"]) == {"passed", "failed"}


def test_with_named_references_only_a_new_plate_is_computed(tmp_path):
    screen = load_plates(tmp_path, simulate_plate("A"), simulate_plate("C"), reference="A")
    screen.validate()
    before = read_results(screen, "plate != 'B'")
    load_plates(tmp_path, simulate_plate("B", seed=5))
    assert get_statuses(screen.status()) == {"A": "passed", "B": "unchecked", "C": "passed"}
    plate_counts = refresh_and_count_plates(screen)
    assert (
        plate_counts["plate_constants"],
        plate_counts["well_metrics"],
        plate_counts["plate_qc"],
    ) == (1, 1, 1)
    assert not plate_counts.keys() & {"reference_plates", "reference_constants", "qc_limits"}
    assert_results_equal(before, read_results(screen, "plate != 'B'"))


def test_with_an_automatic_reference_a_new_plate_unchecks_all(tmp_path):
    screen = load_plates(tmp_path, simulate_plate("A"), simulate_plate("B"))
    screen.validate()
    load_plates(tmp_path, simulate_plate("C"))
    assert set(screen.status()["status"]) == {"unchecked"}


@pytest.mark.parametrize(
    ("change", "unchecked_count"),
    [
        ("update layout set role = 'sample' where plate = 'P0003' and well = 'A01'", 1),
        ("update layout set role = 'sample' where plate = 'P0001' and well = 'A01'", 6),
        ("insert into excluded_wells (plate, well) values ('P0004', 'A01')", 1),
    ],
)
def test_a_change_made_in_sql_is_detected(small, change, unchecked_count):
    small.sql(change, write=True)
    assert (small.status()["status"] == "unchecked").sum() == unchecked_count
    assert refresh_and_count_plates(small)["well_metrics"] == unchecked_count
    assert small.sql("select min(n_signal_wells) from plate_qc").squeeze() == 31


def test_a_changed_limit_unchecks_every_plate_until_it_is_validated(small):
    small.refresh(min_z_prime=0.99)
    assert set(small.status()["status"]) == {"unchecked"}
    assert set(small.validate()["status"]) == {"failed"}
    assert small.sql("select count(distinct validation_id) from qc_results").squeeze() == 2


def test_a_removed_plate_leaves_no_results(small):
    small.remove("P0005")
    for table in ("cells", "layout", "well_metrics", "plate_qc", "plate_status"):
        assert small.sql(f"from {table} where plate = 'P0005'").empty
    assert set(small.validate()["status"]) == {"passed"}


def test_analyses_exclude_failed_plates_unless_include_failed_is_set(small):
    def read_analysis_plates():
        return set(small.sql("select plate from analysis_wells")["plate"])

    assert read_analysis_plates() == {"P0001", "P0002", "P0003", "P0004", "P0006"}
    small.refresh(include_failed=True)
    assert "P0005" in read_analysis_plates()
    assert get_statuses(small.status())["P0005"] == "failed"


def test_results_do_not_depend_on_load_order_batch_size_or_threads(tmp_path, monkeypatch):
    simulated = SimulatedScreen(5, 40, kinds={2: "weak"})
    single_load = load_simulated(tmp_path, simulated)
    single_load.refresh()
    separate_loads = hetdb.Screen(tmp_path / "other.duckdb")
    for number in (4, 2, 5, 1, 3):
        separate_loads.load(
            simulated.simulate_cells(number).to_pandas().sample(frac=1, random_state=0)
        )
    monkeypatch.setattr(batches, "MAX_VALUES_PER_BATCH", 1)
    for threads in (1, 5):
        separate_loads.refresh(
            all=True, layout=tmp_path / "platemap.csv", readout="signal", threads=threads
        )
        assert_results_equal(read_results(single_load), read_results(separate_loads))


def test_live_views_give_the_stored_rows(small):
    for table in RESULT_TABLES[:3]:
        stored = small.sql(f"from {table} order by all")
        stored = stored.drop(columns=["assay", "measurement"], errors="ignore")
        live = small.sql(f"select {', '.join(stored.columns)} from live.{table} order by all")
        pd.testing.assert_frame_equal(stored, live, check_dtype=False)


def test_a_per_plate_view_scans_only_the_selected_plates_cells(tmp_path):
    """A long common prefix in plate names defeats DuckDB's min/max pruning."""
    simulated = SimulatedScreen(6, 400)
    frames = [
        simulated.simulate_cells(n).to_pandas().assign(plate=f"2026 kinase screen, plate {n}")
        for n in range(1, 7)
    ]
    screen = hetdb.Screen(tmp_path / "long.duckdb")
    screen.load(frames, readout="signal", negative="A01:H02", positive="I01:P02")
    screen.refresh()
    views = [s.name for s in ALL_STAGES if s.per_plate and not s.compute_rows]
    with screen.session() as con:
        create_live_views(con)
        for view in views:
            condition = batches.build_batch_condition(["2026 kinase screen, plate 3"])
            query = f"explain (analyze, format json) from live.{view} where {condition}"
            plan = json.loads(con.execute(query).fetchall()[0][1])
            scans = list(find_cell_scan_sizes(plan))
            assert scans or view != "well_metrics"
            assert max(scans, default=0) < 3 * len(frames[2]), view


def find_cell_scan_sizes(node):
    if isinstance(node, dict):
        if "cell_data" in str(node.get("extra_info", {}).get("Table", "")):
            yield node["rows_scanned"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from find_cell_scan_sizes(child)
