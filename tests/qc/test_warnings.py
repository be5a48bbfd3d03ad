import numpy as np
import pytest
from scipy import stats

from hetdb.analyses.simulated_screen import DARK_WELLS, SimulatedScreen
from tests.screens import (
    get_statuses,
    load_plates,
    load_simulated,
    read_failed_rules,
    simulate_plate,
)

WARNINGS = {
    "edge": "edge_effect",
    "row": "line_effect",
    "column": "line_effect",
    "thin": "cell_count",
    "washed_off": "sparse_wells",
    "missing": "missing_values",
}
KINDS = dict(enumerate([*WARNINGS, "dark_wells", "noisy", "leaky"], 5))
PLATE_BY_KIND = {kind: f"P{number:04}" for number, kind in KINDS.items()}
SIMULATED = SimulatedScreen(13, 150, kinds=KINDS)


@pytest.fixture(scope="module")
def faulty_screen(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faulty")
    screen = load_simulated(directory, SIMULATED, reference=["P0001", "P0002"])
    screen.validate()
    return screen


def test_each_fault_gets_its_warning_and_clean_plates_get_none(faulty_screen):
    warned, verdicts = (
        read_failed_rules(faulty_screen, "warning"),
        get_statuses(faulty_screen.status()),
    )
    for kind, rule in WARNINGS.items():
        assert rule in warned[PLATE_BY_KIND[kind]], kind
    assert {verdicts[PLATE_BY_KIND[kind]] for kind in ("row", "washed_off", "missing")} == {
        "passed"
    }
    assert {"robust_z_prime", "ssmd", "control_cv"} <= warned[PLATE_BY_KIND["noisy"]]
    assert "background_qc_ks" in warned[PLATE_BY_KIND["leaky"]]
    assert not warned.keys() & {"P0001", "P0002", "P0003", "P0004"}


def test_position_effects_have_their_simulated_location_and_size(faulty_screen):
    plates = faulty_screen.sql("from plate_checks").set_index("plate")
    edge, row, column = (plates.loc[PLATE_BY_KIND[kind]] for kind in ("edge", "row", "column"))
    assert (row["line"], column["line"]) == ("row E", "column 2")
    sizes = [edge["edge_difference"], row["line_difference"], column["line_difference"]]
    assert sizes == pytest.approx([-20] * 3, abs=4)


def test_the_controls_measures_equal_scipy(faulty_screen):
    cells = SIMULATED.simulate_cells(12).to_pandas().merge(SIMULATED.build_layout().to_pandas())
    means = cells.groupby(["role", "well"])["signal"].mean()
    high, low = means["negative"], means["positive"]
    mads = [stats.median_abs_deviation(wells, scale="normal") for wells in (high, low)]
    median_difference = high.median() - low.median()
    expected = {
        "robust_z_prime": 1 - 3 * sum(mads) / median_difference,
        "robust_ssmd": median_difference / np.hypot(*mads),
        "ssmd": (high.mean() - low.mean()) / np.hypot(high.std(), low.std()),
        "control_cv": 100 * stats.variation(high, ddof=1),
        "cells_per_well": cells[cells["role"] == "negative"].groupby("well").size().median(),
    }
    stored = faulty_screen.sql("from plate_measures where plate = 'P0012'").iloc[0]
    assert stored[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)


def find_flagged_wells(screen, flag, condition="true"):
    rows = screen.sql(f"select plate, well from well_flags where flag = ? and {condition}", flag)
    return set(zip(rows["plate"], rows["well"], strict=True))


def test_dark_wells_disagree_with_their_replicates(faulty_screen):
    dark = PLATE_BY_KIND["dark_wells"]
    outliers = find_flagged_wells(
        faulty_screen, "replicate_outlier", f"(plate <= 'P0004' or plate = '{dark}')"
    )
    assert outliers == {(dark, well) for well in DARK_WELLS}


def test_sparse_and_high_qc_ks_wells_are_flagged_unless_empty_or_excluded(tmp_path):
    faulty_plate = simulate_plate("B", empty=lambda rng, n: np.full(n, np.nan))
    faulty_plate.loc[faulty_plate["well"] == "C01", "signal"] *= 0.7
    faulty_plate.loc[faulty_plate["well"] == "D02", "signal"] *= 2
    faulty_plate = faulty_plate[
        ~faulty_plate["well"].isin(["A03", "B03"]) | (faulty_plate.groupby("well").cumcount() < 12)
    ]
    screen = load_plates(tmp_path, simulate_plate("A"), faulty_plate, reference="A")
    screen.sql("insert into excluded_wells (plate, well) values ('B', 'B03')", write=True)
    screen.refresh()
    assert find_flagged_wells(screen, "few_cells") == {("B", "A03")}
    assert find_flagged_wells(screen, "qc_ks", "observed > 0.3") == {("B", "C01"), ("B", "D02")}


def test_the_wells_that_the_lamin_authors_excluded_are_flagged(lamin):
    lamin.refresh(treatment_column="oligo_id")
    excluded = {("HTIF00183", well) for well in ("M07", "N07", "O07", "P07", "O08", "P08")}
    outliers = find_flagged_wells(lamin, "replicate_outlier")
    assert excluded <= outliers
    assert len(outliers - excluded) <= 8


def test_drift_is_the_trend_of_daily_medians_up_to_the_plates_date(tmp_path):
    screen = load_simulated(tmp_path, SimulatedScreen(16, 40, plates_per_day=2, daily_gain=0.8))
    warnings = screen.validate().set_index("plate")["warnings"]
    plates = screen.sql("from plate_checks join plate_qc using (plate, readout) order by plate")
    levels = np.log(np.median(plates["signal_mean"].to_numpy().reshape(8, 2), axis=1))
    change = 100 * np.expm1(stats.linregress(range(7), levels[:7]).slope * 6)
    assert plates["drift_change"][13] == pytest.approx(change)
    assert f"the control signal has drifted by {change:.0f}% since 2025-01-06" in warnings["P0014"]
    assert plates["drift_applies"].tolist() == [False] * 8 + [True] * 8
    screen.sql("update plates set acquired_at = null", write=True)
    assert set(screen.sql("from plate_status")["status"]) == {"unchecked"}
    screen.refresh()
    assert not screen.sql("from plate_checks")["drift_applies"].any()


def test_limits_follow_their_settings(small):
    limits = {"min_ssmd": 99, "max_control_cv": 0.1, "min_robust_z_prime": 0.99}
    assert get_statuses(small.validate(config={"checks": limits}))["P0001"] == "passed"
    assert read_failed_rules(small, "warning")["P0001"] == {"ssmd", "control_cv", "robust_z_prime"}
