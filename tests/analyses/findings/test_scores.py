import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hetdb.errors import InputError
from tests.screens import load_plates, simulate_plate


def test_scores_reproduce_the_lamin_authors_table(lamin, data):
    table = data / "screens" / "lamin-sirna" / "published" / "normalized_results.txt"
    published = pd.read_csv(table, sep="\t").rename(columns={"PlateName": "plate"})
    published["well"] = published.WellName.str[0] + published.WellName.str[1:].str.zfill(2)
    assert set(lamin.scores().plate) == {"HTIF00183"}
    scores = lamin.scores(include_failed=True)
    for readout, published_prefix in (("lamin_a", "nuc_red"), ("cell_count", "n_cells")):
        merged = published.merge(scores[scores.readout == readout], on=["plate", "well"])
        assert len(merged) == 762
        # Columbus rounds each cell to six digits, and its well means to twelve.
        np.testing.assert_allclose(merged.z_score, merged[f"{published_prefix}_z_score"], atol=1e-4)
        np.testing.assert_allclose(
            merged.pct_of_control, merged[f"{published_prefix}_norm_change"], rtol=1e-6
        )


@pytest.mark.parametrize(("baseline", "role"), [("negative", "negative"), ("samples", "sample")])
def test_each_score_matches_its_definition(tmp_path, baseline, role):
    cells = simulate_plate("P1")
    scores = load_plates(tmp_path, cells).scores(baseline).set_index(["readout", "well"])
    means = cells.groupby(["role", "well"]).signal.mean()
    base, mean = means[role], means["sample", "C03"]
    well_cells, pooled = cells.signal[cells.well == "C03"], cells.signal[cells.role == role]
    ks_result = stats.ks_2samp(well_cells, pooled)
    expected = {
        "pct_of_control": 100 * mean / base.mean(),
        "pct_effect": 100 * (mean - base.mean()) / (means["positive"].mean() - base.mean()),
        "z_score": (mean - base.mean()) / base.std(),
        "robust_z": (mean - base.median()) / 1.4826 / stats.median_abs_deviation(base),
        "ssmd": (mean - pooled.mean()) / np.hypot(well_cells.std(), pooled.std()),
        "signed_ks": -ks_result.statistic_sign * ks_result.statistic,
        "emd": stats.wasserstein_distance(well_cells, pooled),
    }
    assert scores.loc["signal", "C03"][list(expected)].to_dict() == pytest.approx(expected)
    assert set(scores.baseline) == {baseline}


def test_a_knockdown_responds_though_its_pct_active_falls(findings_con):
    by_role = findings_con.sql(
        "select role, avg(pct_responding) as responding, avg(pct_active) as active"
        " from well_scores join well_metrics using (plate, well, readout, role) group by role"
    )
    by_role = by_role.df().set_index("role")
    assert by_role.responding["positive"] > 99 > 12 > by_role.responding["negative"]
    assert by_role.active["positive"] < 3


def test_failed_plates_are_excluded_and_every_null_has_a_reason(findings_con):
    scores = findings_con.sql("from well_scores").df()
    assert set(scores.plate) == {"P0001", "P0002", "P0003", "P0004", "P0006"}
    assert len(scores) == 5 * 384 * 2
    has_null = scores.loc[:, "well_value":"pct_responding"].isna().any(axis=1)
    assert (has_null == scores.reason.notna()).all()


def test_a_sparse_well_is_scored_only_on_its_cell_count(tmp_path):
    cells = simulate_plate("P1")
    cells = cells[(cells.well != "A01") | (cells.index < 8)]
    scores = load_plates(tmp_path, cells).scores().set_index(["readout", "well"])
    assert scores.reason["signal", "A01"] == "too few cells have a value"
    assert scores.pct_of_control["cell_count", "A01"] == 10


def test_an_excluded_well_has_no_scores_and_is_not_in_the_baseline(tmp_path):
    cells = simulate_plate("P1")
    screen = load_plates(tmp_path, cells)
    screen.sql("insert into excluded_wells values ('P1', 'A01')", write=True)
    scores = screen.scores().query("readout == 'signal'")
    assert "A01" not in set(scores.well)
    assert scores.pct_of_control[scores.role == "negative"].mean() == pytest.approx(100)


def test_with_no_negative_controls_the_samples_are_the_baseline(tmp_path):
    scores = load_plates(tmp_path, simulate_plate("P1", negative=None, positive=None)).scores()
    assert set(scores.baseline) == {"samples"}
    assert scores.z_score[scores.readout == "signal"].std() == pytest.approx(1)


def test_include_failed_is_suggested_and_works_when_every_plate_failed(small, cli):
    small.validate(min_z_prime=0.99)
    with pytest.raises(InputError, match=r"every plate failed QC.*--include-failed"):
        small.hits()
    result = cli("scores", small.path, "--include-failed")
    assert result.status == 0
    assert "including 6 failed plates" in result.err
    assert "4,608 rows" in result.out
