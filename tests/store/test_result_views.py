"""`well_results` and `cell_results` agree with the relations that they join."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hetdb

WELL_VALUES = "plate, well, readout, role, treatment, dose, n_cells, mean, qe, nnrm, heterogeneity"


def count_differences(con, first, second):
    query = f"(({first}) except all ({second})) union all (({second}) except all ({first}))"
    return len(con.sql(query).fetchall())


def test_well_results_agree_with_the_other_relations_after_reviews(found_file, copy_screen):
    screen = copy_screen(found_file)
    screen.review("P0003", decision="reject", reason="dropped")
    scores = "select plate, well, readout, robust_z, b_score, pct_effect"
    with screen.session() as con:
        for first, second in [
            (f"select {WELL_VALUES} from well_results where is_analysed",
             f"select {WELL_VALUES} from analysis_wells"),
            ("select plate, well, readout from well_results",
             "select plate, well, readout from well_metrics"),
            ("select distinct plate, status, review, plate_reasons from well_results",
             "select plate, status, review, reasons from plate_status"),
            (f"{scores} from well_results where is_analysed",
             f"{scores} from well_scores where readout = 'signal'"),
            ("select plate, well, unnest(string_split(flags, ', ')) from well_results",
             "select distinct plate, well, flag from well_flags"),
            ("select distinct plate, well, status, is_analysed from cell_results",
             "select plate, well, status, is_analysed from well_results where n_cells > 0"),
            ("select source_id, source_row, signal_normalized from cell_results",
             "select source_id, source_row, value from normalized_cells"),
        ]:  # fmt: skip
            assert con.sql(first).shape[0] > 0
            assert count_differences(con, first, second) == 0, first
        analysed = con.sql("select distinct plate from well_results where not is_analysed")
        assert sorted(analysed.fetchall()) == [("P0003",), ("P0005",)]


def test_first_queries_of_the_manual_give_numbers(small_file):
    page = (Path(__file__).parents[2] / "docs" / "sql.md").read_text(encoding="utf-8")
    for query in re.findall(r"```sql\n(.*?)```", page, re.DOTALL)[:2]:
        numbers = hetdb.Screen(small_file).sql(query).select_dtypes("float")
        assert numbers.size and numbers.notna().all(axis=None)


def test_columns_follow_the_map_the_readouts_and_the_filters(tmp_path):
    wells = np.repeat(["A01", "A02", "B01", "B02"], 30)
    cells = pd.DataFrame({"plate": "P1", "well": wells, "x": np.arange(120.0) + 1})
    layout = tmp_path / "map.csv"
    header = 'well,role,line,Status,"a ""{b}"""\n'
    layout.write_text(
        header
        + "A1,negative,U2OS,n,1\nA2,negative,HeLa,o,2\nB1,sample,U2OS,p,3\nB2,sample,HeLa,q,4"
    )
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    screen.load(cells, layout=layout, readout=["x", "dose=2 * x"], assay_column="line")
    screen.refresh(**{"filters.conditions": {"dim": "x <= 10"}, "filters.apply": True})

    rows = screen.sql("from cell_results order by source_row")
    assert rows["is_filtered"].tolist() == [True] * 10 + [False] * 110
    np.testing.assert_array_equal(rows["dose_readout"], 2 * cells["x"].where(cells["x"] > 10))
    assert rows["Status_in_map"].tolist() == list(np.repeat(list("nopq"), 30))
    well_rows = screen.sql("from well_results where measurement = 'x' order by well")
    assert well_rows["readout"].tolist() == ["x [U2OS]", "x [HeLa]"] * 2
    assert well_rows['a "{b}"'].tolist() == [1, 2, 3, 4]
    means = rows.groupby("well")["x_normalized"].mean()
    assert well_rows["mean"].tolist() == pytest.approx(means.tolist())
