import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hetdb.analyses import replicates


def test_replicates_cells_are_pooled_across_plates(findings_con):
    wells = "from analysis_wells where treatment = 'C00002' and dose = 50"
    cells = (
        findings_con.sql(f"from normalized_cells semi join ({wells}) using (plate, well)")
        .df()
        .value
    )
    well_metrics = findings_con.sql(wells).df()
    row = findings_con.sql("from treatments where treatment = 'C00002' and dose = 50").df().iloc[0]
    low, high = np.percentile(cells, [25, 75], method="hazen")
    outlying = (cells < low - 1.5 * (high - low)) | (cells > high + 1.5 * (high - low))
    ((qe,),) = findings_con.sql(
        "select quadratic_entropy(?, qe_low, qe_high) from reference_constants",
        params=[cells.tolist()],
    ).fetchall()
    expected = {
        "n_plates": 2,
        "n_wells": 6,
        "n_cells": len(cells),
        "mean": cells.mean(),
        "pct_active": np.average(well_metrics.pct_active, weights=well_metrics.n_cells),
        "qe": qe,
        "nnrm": stats.ks_1samp(cells, stats.norm(cells.mean(), cells.std()).cdf).statistic,
        "pct_outliers": 100 * outlying.mean(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_a_failed_plate_adds_no_cells(findings_con):
    sizes = findings_con.sql(
        "select distinct n_plates, n_wells from treatments where treatment = 'C00061'"
    )
    assert sizes.fetchall() == [(1, 3)]


def test_pooling_in_small_batches_matches_the_live_view(findings_con, monkeypatch):
    monkeypatch.setattr(replicates, "MAX_VALUES_PER_BATCH", 10_000)
    batched = findings_con.from_arrow(replicates.pool_replicates(findings_con, "treatments"))
    pd.testing.assert_frame_equal(
        batched.order("replicate_group").df(),
        findings_con.sql("from live.treatments order by replicate_group").df(),
        rtol=1e-9,
    )
