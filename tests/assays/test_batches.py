"""Batches have their own references and limits, on one scale."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from hetdb import InputError
from tests.assays.simulation import WELL_NAMES, load_screen, simulate_assay

OLD_PLATES, NEW_PLATES = ["P1", "P2", "P3", "P4"], ["P5", "P6", "P7", "P8", "P9"]
FAULTY_PLATE = "P7"


def simulate_lots():
    """The new lot is brighter and spreads the cells more; one of its plates has two populations."""
    rng, plates = np.random.default_rng(0), []
    for plate in OLD_PLATES + NEW_PLATES:
        is_new = plate in NEW_PLATES
        level, lot = (1600, "B") if is_new else (1000, "A")
        cells = simulate_assay(rng, plate, WELL_NAMES, level, cell_count=250, lot=lot)
        if is_new:
            cells["signal"] *= rng.lognormal(0, 0.3, len(cells))
        if plate == FAULTY_PLATE:
            cells["signal"] *= np.resize([0.25, 1.75], len(cells))
        plates.append(cells)
    return pd.concat(plates, ignore_index=True)


@pytest.fixture(scope="module")
def lots_file(build_database_once):
    def build(directory):
        screen = load_screen(directory, simulate_lots(), batch_column="lot")
        screen.validate()
        return screen.path

    return build_database_once("lots", build)


@pytest.fixture
def lots(lots_file, copy_screen):
    return copy_screen(lots_file)


def list_failed(verdicts):
    return verdicts.query("status == 'failed'")["plate"].tolist()


def test_a_new_lot_is_judged_as_in_a_separate_database(lots, tmp_path):
    verdicts = lots.status()
    assert list_failed(verdicts) == [FAULTY_PLATE]
    assert verdicts["batch"].tolist() == ["A"] * 4 + ["B"] * 5
    separate = load_screen(tmp_path, simulate_lots().query("lot == 'B'"), "separate")
    separate.validate()
    query = """
        select plate, status, reasons, z_prime, signal_to_background, qc_ks, max_qc_ks,
            min_signal_to_background, plate in (select plate from pinned_references) as is_pinned
        from plate_status join plate_qc using (plate, readout) where plate >= 'P5' order by plate
    """
    pd.testing.assert_frame_equal(lots.sql(query), separate.sql(query), rtol=1e-9)


def test_batches_share_the_first_scale_and_their_difference_is_reported(lots):
    query = "select value from reference_cells where role = 'negative' and batch = ?"
    old, new = (lots.sql(query, batch)["value"] for batch in "AB")
    assert old.median() == pytest.approx(1000, rel=0.02)
    assert new.median() == pytest.approx(old.median(), rel=1e-3)
    (row,) = lots.sql("from batch_comparison").itertuples()
    assert (row.batch, row.earlier_batch, row.are_indices_comparable) == ("B", "A", False)
    assert row.signal_ks == pytest.approx(ks_2samp(old, new).statistic)
    assert row.signal_ratio == pytest.approx(1.6 * np.exp(0.3**2 / 2), rel=0.03)
    report = lots.report().read_text(encoding="utf-8")
    assert "the indices of the two batches are not comparable" in report


def test_curves_span_the_batches(lots):
    curve = lots.dose_response().query("treatment == 'active' and measure == 'mean'").iloc[0]
    assert curve["n_wells"] == 8 * 11
    assert curve["ec50"] == pytest.approx(1, rel=0.1)


def test_plates_of_both_lots_can_be_named_and_a_run_of_failures_suggests_a_batch(lots, caplog):
    assert list_failed(lots.validate(reference=["P1", "P2", "P5", "P6"])) == [FAULTY_PLATE]
    assert "--batch-column" not in caplog.text
    assert list_failed(lots.validate(reference=["P1", "P2"], batch_column="")) == NEW_PLATES
    assert "5 consecutive plates, P5 to P9, fail the same rule" in caplog.text
    assert "--batch-column" in caplog.text


def test_of_two_groups_that_both_fail_only_one_is_suggested_as_a_batch(tmp_path, caplog):
    cells = simulate_lots().query("plate not in ('P4', 'P7', 'P9')")
    assert len(list_failed(load_screen(tmp_path, cells).validate())) == 6
    assert re.search(r"3 consecutive plates, (P1 to P3|P5 to P8), fail", caplog.text)


@pytest.mark.parametrize(
    ("column", "message"), [("dose", "have a column"), ("area", "P1 has both"), ("lots", '"lot"')]
)
def test_a_column_that_cannot_name_batches_is_refused(lots, column, message):
    with pytest.raises(InputError, match=message):
        lots.config(batch_column=column)
    assert 'batch_column = "lot"' in lots.config()
