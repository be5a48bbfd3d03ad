import pandas as pd
import pytest

from benchmarks.pandas_qc import compute_plate_qc, read_cells
from hetdb.analyses.simulated_screen import SimulatedScreen
from hetdb.errors import InputError
from tests.screens import get_statuses, load_simulated, read_failed_rules

ASSAYS = [("inhibition", "negative"), ("activation", "positive")]


def find_failed_plates(verdicts):
    assert set(verdicts["status"]) <= {"passed", "failed"}
    return {plate for plate, status in get_statuses(verdicts).items() if status == "failed"}


@pytest.mark.parametrize(("assay", "signal"), ASSAYS)
def test_every_stored_measure_equals_pandas_and_scipy(tmp_path, assay, signal):
    simulated = SimulatedScreen(3, 60, assay=assay, kinds={3: "weak"})
    screen = load_simulated(tmp_path, simulated, reference=["P0001", "P0002"], min_cells=2)
    screen.refresh()
    cells, layout = read_cells(tmp_path / "exports"), simulated.build_layout().to_pandas()
    expected = compute_plate_qc(cells, layout, ["P0001", "P0002"], signal)
    for table, keys, frame in zip(
        ("well_metrics", "plate_qc"), ("plate, well", "plate"), expected, strict=True
    ):
        stored = screen.sql(f"select {', '.join(frame.columns)} from {table} order by {keys}")
        frame = frame.reset_index(drop=True)
        pd.testing.assert_frame_equal(stored, frame, check_dtype=False, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("assay", "signal"), ASSAYS)
def test_among_forty_plates_only_the_weak_and_swapped_fail(tmp_path, assay, signal, seed):
    kinds = {1: "weak", 12: "weak", 13: "weak", 30: "swapped"}
    screen = load_simulated(tmp_path, SimulatedScreen(40, 100, seed, assay, kinds=kinds))
    verdicts = screen.validate().set_index("plate", drop=False)
    assert find_failed_plates(verdicts) == {"P0001", "P0012", "P0013", "P0030"}
    rules = read_failed_rules(screen)
    assert rules["P0001"] == rules["P0012"] == rules["P0013"] == {"qc_ks"}
    assert "direction" in rules["P0030"]
    assert (verdicts["z_prime"] > 0.3).all()
    assert screen.sql("select signal_role from readout_controls").squeeze() == signal
    assert len(screen.sql("from reference_plates")) == 8


@pytest.mark.parametrize("kind", ["weak", "swapped"])
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("assay", ["inhibition", "activation"])
def test_among_three_plates_the_bad_one_fails(tmp_path, assay, seed, kind):
    screen = load_simulated(tmp_path, SimulatedScreen(3, 100, seed, assay, kinds={seed: kind}))
    assert find_failed_plates(screen.validate()) == {f"P000{seed}"}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("assay", "signal"), ASSAYS)
def test_validation_plates_may_have_one_kind_of_control(tmp_path, assay, signal, seed):
    kinds = {1: "all_negative", 2: "all_positive", 4: "weak", 5: "swapped"}
    simulated = SimulatedScreen(6, 100, seed, assay, kinds=kinds)
    screen = load_simulated(tmp_path, simulated, reference=["P0001", "P0002"])
    assert find_failed_plates(screen.validate()) == {"P0004", "P0005"}
    plates = screen.sql("from plate_qc order by plate")
    bright, dark = (0, 1) if signal == "negative" else (1, 0)
    assert plates["scale"][bright] == 1
    assert pd.isna(plates["scale"][dark])
    pooled = plates["signal_mean"][bright] / plates["background_mean"][dark]
    limits = screen.sql("from qc_limits").iloc[0]
    assert limits["reference_signal_to_background"] == pytest.approx(pooled)
    assert limits["min_signal_to_background"] == pytest.approx(min(5, (1 + pooled) / 2))


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("assay", ["inhibition", "activation"])
def test_a_weak_named_plate_fails_and_is_excluded_from_the_reference(tmp_path, assay, seed):
    simulated = SimulatedScreen(5, 100, seed, assay, kinds={2: "weak", 5: "weak"})
    screen = load_simulated(tmp_path, simulated, reference=simulated.plate_names[:3])
    assert find_failed_plates(screen.validate()) == {"P0002", "P0005"}
    assert read_failed_rules(screen)["P0002"] == {"qc_ks", "reference"}
    with_weak_plate = screen.sql("select qc_ks from plate_qc order by plate")
    screen.refresh(reference=["P0001", "P0003"])
    pd.testing.assert_frame_equal(
        with_weak_plate, screen.sql("select qc_ks from plate_qc order by plate")
    )


def test_named_plates_that_disagree_stop_the_run_and_change_nothing(small):
    before = small.status()
    with pytest.raises(InputError, match=r"reference plates disagree.*P000[15]"):
        small.validate(reference=["P0001", "P0005"])
    pd.testing.assert_frame_equal(small.status(), before)
