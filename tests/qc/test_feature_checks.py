import numpy as np
import pytest
from scipy import stats

from benchmarks.feature_rates import build_judge, to_features
from benchmarks.simulated_profiles import FactorModel, ImageModel
from hetdb.qc.feature_names import group_features, is_feature
from tests.screens import get_statuses, read_failed_rules


@pytest.mark.parametrize(
    "name",
    [
        *("ImageNumber", "Cells_ObjectNumber", "Nuclei_Number_Object_Number", "Metadata_Site"),
        *("Cytoplasm_Parent_Cells", "Cells_Location_MaxIntensity_X_DNA", "Image_Count_Cells"),
        *("Cells_AreaShape_Center_Y", "Cells_AreaShape_BoundingBoxMinimum_X", "Row", "X", "Time"),
        *("Cells_Neighbors_FirstClosestObjectNumber_5", "Nuclei Selected - Object No in Nuclei"),
        *("Centroid X µm", "MeasurementID", "cell_id", "Position X [µm]", "bbox-0", "OBJECT ID"),
    ],
)
def test_identifiers_and_positions_are_not_features(name):
    assert not is_feature(name)


@pytest.mark.parametrize(
    "name",
    [
        *("Cells_AreaShape_BoundingBoxArea", "Cells_Children_PH3_Count", "FSC-A", "lipid"),
        *("Cells_Neighbors_NumberOfNeighbors_5", "Nuclei_Intensity_MassDisplacement_DNA"),
        *("Cells_AreaShape_EulerNumber", "Nucleus Area [µm²]", "Cell Normalized Intensity"),
    ],
)
def test_measurements_are_features(name):
    assert is_feature(name)


def test_a_channel_may_have_a_number_and_a_single_feature():
    names = ["Intensity Alexa 488 Mean", "Intensity Alexa 568 Mean", "Area", "Roundness"]
    groups = group_features(names)
    assert (groups["Alexa 488"], groups["Alexa 568"]) == ([0], [1])
    assert "Area" not in groups


@pytest.mark.parametrize("model", [FactorModel(54), ImageModel(54)], ids=["factors", "images"])
@pytest.mark.parametrize("clean_count", [1, 3])
def test_a_failed_stain_fails_even_if_it_is_among_the_reference_plates(model, clean_count):
    rng = np.random.default_rng(0)
    stains = [{"ER": 0.1}, *[None] * clean_count]
    plates = [to_features(model.simulate_plate(rng, 12, 60, stain)) for stain in stains]
    verdicts = list(map(build_judge(model.features, plates), plates))
    assert verdicts[0] == (True, "ER")
    assert not any(has_failed for has_failed, _ in verdicts[1:])


def test_a_screen_without_a_readout_is_judged_by_all_features(painted):
    verdicts = painted.status().set_index("plate", drop=False)
    assert get_statuses(verdicts) == {"P1": "passed", "P2": "failed", "P3": "passed"}
    assert read_failed_rules(painted) == {"P2": {"features", "feature_group"}}
    assert verdicts["reasons"]["P2"].startswith("Mito has changed in its negative controls")


def test_qc_ks_matches_scipy_and_follows_exclusions(painted):
    painted.config(reference="P1")
    painted.review("P3", exclude="A01", reason="debris")
    feature = "Cells_Intensity_MeasureAA_ER"
    cells = painted.sql(
        f"select plate, well, {feature} as value from cells inner join layout using (plate, well)"
        " anti join excluded_wells using (plate, well) where role = 'negative'"
    )
    reference, plate = (cells[cells["plate"] == name] for name in ("P1", "P3"))
    scale = reference["value"].median() / plate["value"].median()
    expected = [
        stats.ks_2samp(values * scale, reference["value"]).statistic
        for _, values in plate.groupby("well")["value"]
    ]
    row = painted.sql("from feature_qc where plate = 'P3' and feature = ?", feature).iloc[0]
    assert row["n_wells"] == 11
    assert row["qc_ks"] == pytest.approx(np.mean(expected), abs=0.004)


def test_a_plate_whose_features_cannot_be_checked_fails(painted):
    verdicts = painted.validate(min_cells=41)
    assert verdicts["reasons"].str.contains("no negative-control well has 41 cells").all()
    assert set(verdicts["status"]) == {"failed"}


def test_the_real_screen_passes_on_its_seven_features(lamin):
    lamin.refresh(check_features=True)
    assert lamin.sql("select n_features, n_changed from feature_checks").values.tolist() == [
        [7, 0],
        [7, 0],
    ]
