import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hetdb
from benchmarks.strata import compute_strata_with_pandas
from hetdb.analyses.simulated_assay import TRUE_HITS, simulate_assay
from hetdb.errors import InputError
from hetdb.stats.strata import assign_strata, compute_stratum_edges

INCLUDED_CELLS_SQL = """
    select plate, well, value, raw.caveolin, cell_measures.spreading, cell_measures.area,
        cell_strata.spreading as stratum, cell_strata.area as area_stratum
    from normalized_cells
    join (select source_id, source_row, caveolin from cells) as raw using (source_id, source_row)
    join cell_measures using (plate, well, source_id, source_row)
    join cell_strata using (plate, well, source_id, source_row)
"""


@pytest.fixture(scope="module")
def included_cells(stratified_screen):
    return stratified_screen.sql(INCLUDED_CELLS_SQL)


@given(st.lists(st.sampled_from([0, 1, 1, 2.5, 7, np.nan]), min_size=1), st.integers(2, 5))
def test_strata_are_numpys_quantiles_and_keep_ties_together(values, count):
    values = np.array([*values, 3.0])
    edges = compute_stratum_edges(values, count)
    assert edges == pytest.approx(np.nanquantile(values, np.linspace(0, 1, count + 1)))
    expected = np.where(np.isnan(values), 0, np.digitize(values, edges[1:-1], right=True) + 1)
    assert assign_strata(values, edges).tolist() == expected.tolist()


def test_the_stratum_table_matches_pandas_and_scipy(
    stratified_screen, included_cells, simulated_assay
):
    cells = included_cells[included_cells.plate == "SIM002"]
    roles = simulated_assay[1].query("plate == 'SIM002'").set_index("well").role
    wells, expected = compute_strata_with_pandas(cells, roles, ["area", "spreading"], "caveolin")
    condition = (
        "where plate = 'SIM002' and metric in ('area', 'spreading') order by metric, stratum"
    )
    actual = stratified_screen.sql(f"from stratum_qc {condition}")[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-9)
    actual = stratified_screen.sql(
        f"select n_cells, raw_mean, sd * raw_mean / mean from well_strata {condition}, well"
    )
    np.testing.assert_allclose(actual, wells, rtol=1e-9)
    assert (cells.stratum == pd.qcut(cells.spreading, 4, labels=False) + 1).all()


def test_qdd_and_its_p_value_match_their_definitions_and_rank_the_true_metric_first(
    stratified_screen, included_cells
):
    means = included_cells.groupby("stratum").value.mean()
    wells = included_cells.groupby(["plate", "well", "stratum"]).value.mean().unstack()
    test = stats.wilcoxon(wells[means.idxmax()], wells[means.idxmin()], method="asymptotic")
    actual = stratified_screen.sql("from metric_ranking").set_index("metric")
    assert actual.qdd["spreading"] == pytest.approx(
        (means - included_cells.value.mean()).abs().mean() / included_cells.value.std()
    )
    assert actual.rank_sum_p["spreading"] == pytest.approx(6 * test.pvalue)
    assert actual["rank"]["spreading"] == 1 and actual["rank"]["neighbors"] > 7
    assert actual.rank_sum_p["spreading"] < 0.01 < actual.rank_sum_p["neighbors"]
    assert not actual.is_moved.any()


def test_the_selected_stratum_is_evaluated_on_held_out_wells(stratified_screen, included_cells):
    (choice,) = stratified_screen.sql("from stratum_choice").itertuples()
    assert (choice.metric, choice.stratum, choice.is_gain) == ("area", 4, True)
    assert choice.held_out_z_prime > choice.baseline_z_prime + 0.3
    held_out = included_cells[
        (included_cells.area_stratum == 4) & included_cells.well.str[0].isin([*"BDFH"])
    ]
    scores = []
    for _, cells in held_out.groupby("plate"):
        means = cells.groupby("well").value.mean()
        a, b = (
            means[means.index.str[1:].isin(columns)] for columns in (["01", "11"], ["02", "12"])
        )
        scores.append(1 - 3 * (a.std() + b.std()) / abs(a.mean() - b.mean()))
    assert choice.held_out_z_prime == pytest.approx(np.median(scores))


def test_an_adopted_stratum_is_a_readout_and_hit_lists_differ_between_strata(assay, cli):
    result = cli("strata", assay.path, "--adopt", "spreading:4", "--hits", "spreading")
    assert result.status == 0 and all(gene in result.out for gene in TRUE_HITS)
    assert "hits in the strata of spreading" in result.out
    adopted = assay.sql("select z_prime from plate_qc where readout like '%4of4' order by plate")
    condition = "metric = 'spreading' and stratum = 4"
    np.testing.assert_allclose(
        adopted, assay.sql(f"select z_prime from stratum_qc where {condition} order by plate")
    )
    hits = assay.sql("from stratum_hits where is_hit and metric = 'spreading'")
    assert set(hits[hits.stratum == 4].treatment) == set(TRUE_HITS)
    assert 1 not in set(hits.stratum)
    with pytest.raises(InputError, match="is not a stratum"):
        assay.strata(adopt="spreading:5")


def test_no_gain_is_reported_for_an_assay_without_structure(tmp_path):
    cells, layout = simulate_assay(structure=False, cells_per_well=200)
    layout = layout[layout.role != "sample"]
    screen = hetdb.Screen(tmp_path / "flat.duckdb")
    screen.load(cells.merge(layout[["plate", "well", "role"]]), readout="caveolin")
    scores = screen.classify(config={"strata": {"enabled": True, "compare_filters": True}})
    assert not scores.is_gain.any()
    notes = screen.sql("select note from cell_metric_notes").note
    assert len(notes) == 4 and notes.str.endswith("no gain beyond chance.").all()


def test_a_constant_metric_gets_a_reason_and_terciles_work(load_control_wells):
    screen = load_control_wells(lambda cells: cells.assign(neighbors=0.0, density=np.nan))
    table = screen.strata(n_strata=3)
    assert table.groupby("metric").size()[["area", "confluency", "neighbors"]].tolist() == [3, 3, 1]
    ranking = screen.sql("from metric_ranking").set_index("metric")
    assert pd.isna(ranking.qdd["neighbors"]) and "one value" in ranking.reason["neighbors"]
    assert screen.sql("select count(neighbors) from cell_metrics").iloc[0, 0] == 0


def test_the_lamin_knockdown_shifts_nuclear_size_and_no_gain_is_reported(lamin, cli):
    result = cli("strata", lamin.path)
    assert "The treatment itself moves area" in result.err
    assert "chose area:1" in result.out and "no gain beyond chance" in result.out
    assert lamin.status().status.tolist() == ["failed", "passed"]
