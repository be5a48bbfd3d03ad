import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hetdb
from hetdb.errors import InputError
from hetdb.qc import feature_cells
from tests.screens import load_plates, simulate_plate

REFERENCE = ["A", "B"]


def build_feature_plate(name, spread):
    cells = simulate_plate(name)
    rng = np.random.default_rng(ord(name))
    is_positive, n = cells["role"] == "positive", len(cells)
    return cells.assign(
        noise=rng.normal(0, 1, n),
        rising=np.where(rng.random(n) < 0.1, np.nan, rng.normal(100 + 30 * is_positive, 15)),
        drifting=rng.normal(500 - 400 * is_positive, np.where(is_positive, 5, spread)),
        count=rng.poisson(2 + is_positive).astype(float),
        dispenser=cells["well"].str[1:].astype(float),
        empty=np.where(np.arange(n) == 0, 1, np.nan),
    ).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def plates():
    return [build_feature_plate(*case) for case in [("A", 20), ("B", 20), ("C", 2), ("D", 90)]]


@pytest.fixture(scope="module")
def loaded_file(plates, tmp_path_factory):
    directory = tmp_path_factory.mktemp("profile")
    return load_plates(directory, *plates, readout=None, reference=REFERENCE).path


@pytest.fixture
def screen(loaded_file, copy_screen):
    return copy_screen(loaded_file)


def test_features_are_ranked_by_separation_and_reproducibility(screen):
    ranking = screen.profile().set_index("feature")
    assert ranking.index[:3].tolist() == ["signal", "rising", "drifting"]
    assert ranking["n_plates_passing"][:3].tolist() == [4, 4, 2]
    assert ranking["separation_rank"]["drifting"] == 1
    assert ranking["signal_role"][:2].tolist() == ["negative", "positive"]
    assert ranking.loc[["dispenser", "empty"], "rank"].isna().all()
    assert ranking["reason"]["dispenser"] == "it does not vary within any well"


def test_a_feature_has_the_same_results_as_a_readout(screen, plates, monkeypatch):
    monkeypatch.setattr(feature_cells, "MAX_FEATURES_PER_BLOCK", 3)
    screen.sql("insert into excluded_wells (plate, well) values ('C', 'A01')", write=True)
    screen.refresh(readout=["signal", "noise", "rising", "drifting", "count"])
    screen.profile()
    measures = "scale, z_prime, qc_ks, max_qc_ks, qe, nnrm, pct_outliers"
    as_readouts = screen.sql(
        f"select plate, readout as feature, {measures}"
        # The reference's limit, without the allowance that a plate gets if it cannot be normalized.
        " from (select * exclude (max_qc_ks) from plate_qc)"
        " join (select plate, readout, max_qc_ks from plate_limits) using (plate, readout)"
        " join (select plate, readout,"
        " median(qe) as qe, median(nnrm) as nnrm, median(pct_outliers) as pct_outliers"
        " from well_metrics group by all) using (plate, readout) order by all"
    )
    profiled = screen.sql(
        f"select plate, feature, {measures} from feature_plates join feature_constants"
        " using (feature) where feature in (select readout from readouts) order by all"
    )
    pd.testing.assert_frame_equal(profiled, as_readouts, rtol=1e-9, atol=1e-9)
    controls = [plates[0].query("role == @role")["noise"] for role in ("negative", "positive")]
    stored = screen.sql(
        "select control_ks from feature_plates where plate = 'A' and feature = 'noise'"
    )
    assert stored.squeeze() == pytest.approx(stats.ks_2samp(*controls).statistic)


def test_a_stale_profile_is_not_shown(screen):
    assert screen.profile("SIG*", "noise")["feature"].tolist() == ["signal", "noise"]
    screen.remove("D")
    assert screen.sql("from feature_ranking").empty


def test_a_pattern_without_matches_raises(screen):
    with pytest.raises(InputError, match='Nearest: "noise"'):
        screen.profile("nois")


def test_a_screen_without_controls_still_gets_indices(plates, tmp_path, cli):
    screen = hetdb.Screen(tmp_path / "bare.duckdb")
    screen.load(plates[0].drop(columns="role"))
    assert cli("profile", screen.path).status == 0
    ranking = screen.sql("from feature_ranking where feature = 'signal'").iloc[0]
    assert ranking["reason"] == "no control could be compared"
    assert ranking["qe"] > 0


def test_each_positive_control_is_judged_on_its_own(tmp_path):
    rng = np.random.default_rng(0)
    treatments = ["DMSO"] * 8 + ["raises a"] * 4 + ["lowers a"] * 4 + ["lowers b", "inert", "inert"]
    layout = pd.DataFrame({"well": [f"A{n + 1:02}" for n in range(19)], "treatment": treatments})
    layout["role"] = np.where(layout["treatment"] == "DMSO", "negative", "positive")
    layout.to_csv(tmp_path / "map.csv", index=False)
    cells = pd.DataFrame({"plate": np.repeat(["P1", "P2"], 40)}).merge(layout, how="cross")
    effects = {"noise": {}, "a": {"raises a": 40, "lowers a": -20}, "b": {"lowers b": -15}}
    for feature, effect in effects.items():
        cells[feature] = rng.normal(100 + cells["treatment"].map(effect).fillna(0), 5)
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    screen.load(cells.drop(columns=["treatment", "role"]), layout=tmp_path / "map.csv")

    ranking = screen.profile()
    assert ranking["feature"].tolist() == ["a", "b", "noise"]
    assert ranking["positive_control"][:2].tolist() == ["raises a", "lowers b"]
    assert ranking["n_plates_passing"].tolist() == [2, 2, 0]
    means = cells.groupby(["treatment", "plate", "well"])["a"].mean()
    high, low = (means[name].groupby("plate") for name in ("raises a", "DMSO"))
    z_primes = 1 - 3 * (high.std() + low.std()) / (high.mean() - low.mean())
    assert ranking["z_prime"][0] == pytest.approx(z_primes.median())
    best = screen.sql(
        "select positive_control, feature, direction from control_ranking"
        " where rank = 1 and n_plates_passing = 2"
    )
    assert best.values.tolist() == [
        ["lowers a", "a", "down"],
        ["lowers b", "b", "down"],
        ["raises a", "a", "up"],
    ]
