"""The readout `cell_count`, on a simulated viability screen whose positive control kills all."""

import numpy as np
import pandas as pd
import pytest

import hetdb
from tests.screens import read_failed_rules

KILLED_WELL = "C05"
EC50 = 0.3


def build_wells(name, surviving_fraction=0.0):
    """Return a 96-well map with a count for each well. Row H is a dose series."""
    rng = np.random.default_rng(list(name.encode()))
    wells = pd.DataFrame(
        [(name, f"{row}{column:02}", row, column) for row in "ABCDEFGH" for column in range(1, 13)],
        columns=["plate", "well", "row", "column"],
    )
    role = wells["column"].map({1: "negative", 12: "positive"}).fillna("sample")
    is_series = (wells["row"] == "H") & (role == "sample")
    dose = (3.0 ** (wells["column"] - 7)).where(is_series)
    viability = (1 / (1 + (dose / EC50) ** 1.5)).fillna(1)
    viability[role == "positive"] = surviving_fraction
    viability[wells["well"] == KILLED_WELL] = 0
    return wells[["plate", "well"]].assign(
        role=role,
        treatment=wells["well"].mask(is_series, "series").where(role == "sample", role),
        dose=dose,
        count=rng.poisson(400 * viability),
    )


@pytest.fixture(scope="module")
def wells():
    cut = build_wells("cut")
    cut.loc[cut["well"] >= "F", "count"] = 0
    plates = [build_wells("P1"), build_wells("P2"), build_wells("P3"), build_wells("leaky", 0.35)]
    return pd.concat([*plates, cut], ignore_index=True)


@pytest.fixture(scope="module")
def screen(wells, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cell-count")
    wells.drop(columns="count").to_csv(directory / "map.csv", index=False)
    cells = wells.loc[wells.index.repeat(wells["count"]), ["plate", "well"]]
    screen = hetdb.Screen(directory / "screen.duckdb")
    screen.load(
        cells.assign(area=np.arange(len(cells))).reset_index(drop=True),
        layout=directory / "map.csv",
        readout="cell_count",
    )
    screen.validate()
    screen.findings()
    return screen


def test_counts_get_the_rules_on_means_and_none_on_distributions(screen, wells):
    counts = wells.query("plate == 'leaky'").groupby("role")["count"]
    means, sds = counts.mean(), counts.std()
    row = screen.sql("from plate_qc where plate = 'leaky'").iloc[0]
    window = means["negative"] - means["positive"]
    assert row["z_prime"] == pytest.approx(1 - 3 * (sds["negative"] + sds["positive"]) / window)
    assert row["signal_to_background"] == pytest.approx(means["negative"] / means["positive"])
    failures = read_failed_rules(screen)
    assert failures.keys() == {"leaky", "cut"} and failures["leaky"] == {"signal_to_background"}
    assert not set(screen.sql("from qc_results")["rule"]) & {"qc_ks", "clipping", "missing_tail"}


def test_well_without_cells_is_zero_unless_the_export_is_incomplete(screen):
    counts = screen.sql("from well_metrics where well = ?", KILLED_WELL).set_index("plate")
    assert counts.loc["P1", "raw_mean"] == 0 and pd.isna(counts.loc["cut", "raw_mean"])
    assert "complete_export" in read_failed_rules(screen)["cut"]


def test_counts_get_scores_hits_and_curves(screen):
    scores = screen.sql("from well_scores where well = ? order by plate", KILLED_WELL)
    assert scores["plate"].tolist() == ["P1", "P2", "P3"]
    assert scores["pct_effect"].tolist() == pytest.approx([100] * 3)
    hit = screen.sql("from hits where treatment = ?", KILLED_WELL).iloc[0]
    assert (hit["readout"], hit["change"], hit["n_wells"]) == ("cell_count", "lower mean", 3)
    curve = screen.sql("from dose_response where treatment = 'series' and measure = 'mean'")
    assert curve["ec50"].item() == pytest.approx(EC50, rel=0.15)


def test_name_is_reserved(screen):
    with pytest.raises(hetdb.InputError, match='"cell_count" is reserved'):
        screen.refresh(readout="cell_count=area")
    assert screen.sql("from readouts")["expression"].tolist() == ["cell_count"]
