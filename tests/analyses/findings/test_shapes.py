import duckdb
import numpy as np
import pytest
from scipy import stats

from tests.screens import load_plates, simulate_plate


def test_every_well_has_one_of_eight_classes_and_controls_lie_at_the_ends(findings_con):
    wells = findings_con.sql(
        "from well_shapes join analysis_wells using (plate, well, readout)"
    ).df()
    assert len(wells) == 5 * 384
    assert set(wells.shape_class) == set(range(1, 9))
    by_role = wells.groupby("role").shape_class
    assert by_role.max()["negative"] <= 3 < 7 <= by_role.min()["positive"]
    totals = findings_con.sql(
        "select count(*), sum(fraction) from shape_classes group by shape_class"
    )
    assert np.array(totals.fetchall()) == pytest.approx(np.tile([30, 1], (8, 1)))


def test_accuracy_is_measured_on_held_out_plates(findings_con):
    wells = findings_con.sql("from well_shapes").df()
    assert (wells.groupby("plate").split.nunique() == 1).all()
    held_out = wells[wells.split == "held_out"]
    for model in findings_con.sql("from shape_models").df().itertuples():
        accuracy = 100 * (held_out[f"{model.model}_class"] == held_out.shape_class).mean()
        assert model.held_out_accuracy == pytest.approx(accuracy)
        assert model.held_out_accuracy > model.majority_accuracy + 15
        (from_matrix,) = findings_con.execute(
            "select 100 * sum(n_wells) filter (shape_class = predicted_class) / sum(n_wells)"
            " from shape_confusion where model = ? and split = 'held_out'",
            [model.model],
        ).fetchall()[0]
        assert from_matrix == pytest.approx(accuracy)


def test_the_stored_case_expression_gives_the_stored_tree_classes(findings_con):
    ((case,),) = findings_con.sql(
        "select case_sql from shape_models where model = 'tree'"
    ).fetchall()
    wells = "well_shapes join well_metrics using (plate, well, readout)"
    assert findings_con.sql(f"select distinct {case} = tree_class from {wells}").fetchall() == [
        (True,)
    ]


def test_a_few_wells_get_classes_but_no_classifier(tmp_path, cli):
    screen = load_plates(tmp_path, simulate_plate("P1"))
    result = cli("shapes", screen.path, "--classes", 3)
    assert "too few wells" in result.out
    classes = screen.shapes().groupby("role").shape_class.unique().map(list).to_dict()
    assert classes == {"negative": [1], "sample": [2], "positive": [3]}


@pytest.fixture(scope="module")
def plain_con(found_file):
    """A DuckDB connection without hetdb's Python UDFs."""
    with duckdb.connect(found_file, read_only=True) as con:
        yield con


@pytest.mark.parametrize("bounds", [None, (0.02, 0.1, 0.1, 0.3)])
def test_the_matrix_bins_wells_and_pools_their_cells(plain_con, bounds):
    wells = plain_con.sql("from analysis_wells").df()
    span = np.reshape(bounds, (2, 2)) if bounds else None
    expected, cells = (
        np.histogram2d(wells.qe, wells.nnrm, (4, 3), span, weights=weights)[0]
        for weights in (None, wells.n_cells)
    )
    matrix = plain_con.execute(
        "select x_bin - 1, y_bin - 1, any_value(n_wells), sum(n_cells), sum(fraction) from"
        " distribution_matrix('signal', 'qe', 'nnrm', 4, 3,"
        " x_low := ?, x_high := ?, y_low := ?, y_high := ?) group by all",
        bounds or [None] * 4,
    ).fetchall()
    assert len(matrix) == np.count_nonzero(expected)
    for x, y, n_wells, n_cells, total_fraction in matrix:
        assert (n_wells, n_cells, total_fraction) == (expected[x, y], cells[x, y], pytest.approx(1))


def test_similar_wells_are_ranked_by_ks_distance(plain_con):
    nearest = plain_con.sql("from similar_wells('signal', 'P0001', 'A01', most := 2000)").df()
    assert len(nearest) == 5 * 384 - 1
    assert nearest.distance.is_monotonic_increasing

    def read_cells(plate, well):
        query = "select value from normalized_cells where plate = ? and well = ?"
        return plain_con.execute(query, [plate, well]).df().value

    for other in nearest.iloc[[0, 900, 1300, -1]].itertuples():
        exact = stats.ks_2samp(
            read_cells("P0001", "A01"), read_cells(other.plate, other.well)
        ).statistic
        assert exact - 0.06 < other.distance <= exact + 1e-12


def test_a_compound_at_full_effect_is_most_like_the_positive_control(plain_con):
    nearest = plain_con.sql(
        "from similar_treatments('signal', 'reference compound', null, most := 99)"
    )
    nearest = nearest.df()
    assert nearest.treatment.is_unique
    assert nearest.dose[0] >= 10
    assert nearest.distance[0] < 0.1 < 0.8 < nearest.set_index("treatment").distance["DMSO"]
    assert len(plain_con.sql("from similar_treatments('signal', 'C00002', 16.667)").df()) == 10


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("distribution_matrix('nope', 'qe', 'nnrm', 3, 3)", 'the readout "nope"'),
        ("distribution_matrix('signal', 'entropy', 'nnrm', 3, 3)", 'no index is named "entropy"'),
        ("matrix_wells('signal', 'qe', 'nnrm', 0, 3)", "at least one bin"),
        ("similar_wells('signal', 'P0001', 'Z99')", 'well "Z99"'),
        ("similar_treatments('signal', 'C00002', 7)", '"C00002" at dose 7'),
    ],
)
def test_an_invalid_argument_is_named_in_the_error(plain_con, call, cause):
    with pytest.raises(duckdb.Error, match=cause):
        plain_con.sql(f"from {call}").fetchall()
