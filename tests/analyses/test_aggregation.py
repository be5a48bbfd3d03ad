import re
import shlex
from pathlib import Path
from typing import get_args

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hetdb
from hetdb.errors import InputError
from hetdb.keywords import Statistic
from hetdb.publishing import profile_files
from hetdb.qc import feature_cells
from tests.screens import write_painted_exports

STATISTICS = get_args(Statistic.__value__)
PAGE = (Path(__file__).parents[2] / "docs" / "profiles.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def cells():
    """Two plates with two cell lines, shuffled, with missing, infinite and tied values."""
    rng = np.random.default_rng(0)
    wells = [(plate, f"{row}0{n}") for plate in ("P1", "P2") for row in "AB" for n in range(1, 6)]
    frame = pd.DataFrame(np.repeat(wells, rng.integers(8, 40, 20), 0), columns=["plate", "well"])
    n, level = len(frame), np.where(frame["well"] < "B", 1, 5)
    return frame.assign(
        size=np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(level, 0.5)),
        spots=np.where(np.arange(n) == 3, np.inf, rng.poisson(3 * level)),
        size_sd=rng.normal(size=n),
        ObjectNumber=np.arange(n),
        Location_Center_X=rng.random(n),
    ).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def unchecked_file(cells, build_database_once):
    def build(directory):
        layout = cells[["well"]].drop_duplicates()
        layout.assign(
            cell_line=np.where(layout["well"] < "B", "HeLa", "U2OS"),
            treatment=np.where(layout["well"].str[1:] < "03", "DMSO", "=drug"),
            Metadata_moa="unknown",
            verdict="ours",
        ).to_csv(directory / "map.csv", index=False)
        screen = hetdb.Screen(directory / "screen.duckdb")
        screen.load(cells, layout=directory / "map.csv")
        return screen.path

    return build_database_once("aggregation", build)


@pytest.fixture
def unchecked(unchecked_file, copy_screen):
    return copy_screen(unchecked_file)


def compute_expected_statistics(values, controls, low, high):
    q1, q3 = np.quantile(values, [0.25, 0.75], method="hazen")
    clipped = np.clip(values, np.median(values) - (high - low), np.median(values) + (high - low))
    bins = np.floor(64 * (clipped - low) / (high - low))
    return {
        "median": np.median(values),
        "mean": values.mean(),
        "sd": values.std(ddof=1),
        "mad": stats.median_abs_deviation(values),
        "iqr": stats.iqr(values),
        "qe": np.abs(bins[:, None] - bins).mean() / 2 / 63,
        "nnrm": stats.kstest(values, stats.norm(values.mean(), values.std(ddof=1)).cdf).statistic,
        "pct_outliers": 100 * np.mean(np.abs(values - (q1 + q3) / 2) > 2 * (q3 - q1)),
        "signed_ks": stats.ks_2samp(values, controls, method="asymp").statistic,
        "emd": stats.wasserstein_distance(values, controls),
    }


def test_every_statistic_matches_scipy_within_each_assay(unchecked, cells, monkeypatch):
    monkeypatch.setattr(feature_cells, "MAX_FEATURES_PER_BLOCK", 1)
    profiles = unchecked.aggregate(features=["size", "spots"], statistic=STATISTICS)
    profiles = profiles.set_index(["Metadata_Plate", "Metadata_Well"])
    assert len(profiles) == 20
    for feature in ("size", "spots"):
        finite = cells[np.isfinite(cells[feature])]
        high = min(finite[feature].quantile(0.999), 1.5 * finite[feature].quantile(0.99))
        for (plate, well), values in finite.groupby(["plate", "well"])[feature]:
            is_control = finite["well"].isin([f"{well[0]}01", f"{well[0]}02"])
            controls = finite[is_control & (finite["plate"] == plate)][feature]
            expected = compute_expected_statistics(values.to_numpy(), controls, 0, high)
            row = profiles.loc[plate, well].rename({feature: f"{feature}_median"})
            row[f"{feature}_signed_ks"] = abs(row[f"{feature}_signed_ks"])
            actual = {name: row[f"{feature}_{name}"] for name in STATISTICS}
            assert actual == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_the_columns_follow_pycytominers_conventions(unchecked, cells):
    profiles = unchecked.aggregate()
    features = ["size", "spots", "size_sd"]
    assert list(profiles.filter(regex="^(?!Metadata_)")) == [
        *features,
        *(f"{name}_iqr" for name in features),
    ]
    expected = {
        "Metadata_Plate": "P1",
        "Metadata_Well": "A01",
        "Metadata_Count_Cells": len(cells.query("plate == 'P1' and well == 'A01'")),
        "Metadata_Verdict": "unchecked",
        "Metadata_assay": "HeLa",
        "Metadata_role": "negative",
        "Metadata_cell_line": "HeLa",
        "Metadata_moa": "unknown",
        "Metadata_verdict_map": "ours",
    }
    assert profiles.iloc[0][list(expected)].to_dict() == expected
    assert "ObjectNumber" in unchecked.aggregate(features="ObjectNumber")


def test_every_format_has_the_same_profiles(unchecked, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(profile_files, "MIN_BATCH_BYTES", 1)
    expected = unchecked.aggregate()
    for suffix in ("parquet", "csv", "h5ad"):
        assert cli("aggregate", unchecked.path, tmp_path / f"out.{suffix}").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)
    escaped = expected.replace("^=", "'=", regex=True)
    assert "'=drug" in set(escaped["Metadata_treatment"])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), escaped, check_dtype=False)
    annotated = anndata.read_h5ad(tmp_path / "out.h5ad")
    frame = annotated.obs.join(annotated.to_df()).reset_index(drop=True)
    pd.testing.assert_frame_equal(frame.astype(expected.dtypes), expected)
    assert annotated.var.loc["spots_iqr"].tolist() == ["spots", "iqr"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.xlsx", {}, "must end in .parquet, .csv or .h5ad"),
        ("out.csv", {"features": "siz"}, 'Nearest: "size"'),
        ("out.csv", {"features": "Location*"}, "only identifiers and positions match"),
        ("out.csv", {"statistic": ["median", "sd"]}, 'same name as another column, "size_sd"'),
        ("out.csv", {"statistic": "mode"}, "statistic"),
    ],
)
def test_bad_input_raises_and_keeps_the_earlier_file(unchecked, tmp_path, name, options, message):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match=message):
        unchecked.aggregate(tmp_path / name, **options)
    assert (tmp_path / name).read_text() == "earlier"


def test_failed_plates_excluded_wells_and_filtered_cells_are_left_out(painted, tmp_path, cli):
    feature, path = "Cells_Texture_MeasureAA_ER", tmp_path / "out.parquet"
    condition = f"{feature} > 400"
    painted.sql("insert into excluded_wells (plate, well) values ('P1', 'C03')", write=True)
    painted.config(filters={"conditions": {"bright": condition}, "imaging": [], "apply": True})
    result = cli("aggregate", painted.path, path, "--features", feature, "--statistic", "mean")
    assert "left out 48 wells of 1 plate that failed QC (P2)" in result.err
    assert "left out 1 well that a reviewer excluded (P1)" in result.err
    expected = painted.sql(
        f"select count(*) as n, avg({feature}) as mean from cells anti join excluded_wells"
        f" using (plate, well) where plate != 'P2' and not {condition}"
        " group by plate, well order by plate, well"
    )
    assert f"left out {95 * 40 - expected['n'].sum()} filtered cells of 3,800" in result.err
    actual = pd.read_parquet(path)[["Metadata_Count_Cells", f"{feature}_mean"]]
    np.testing.assert_allclose(actual, expected, rtol=1e-9)
    verdicts = painted.aggregate(include_failed=True).groupby("Metadata_Plate")["Metadata_Verdict"]
    assert verdicts.first().tolist() == ["passed", "failed", "passed"]


@pytest.mark.filterwarnings("ignore:The .mode.copy_on_write. option")  # pycytominer sets it.
def test_the_manuals_workflow_runs_with_pycytominer_and_copairs(tmp_path, cli, monkeypatch):
    import pycytominer

    monkeypatch.chdir(tmp_path)
    cells = write_painted_exports(tmp_path)
    commands = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    statuses = [cli(*shlex.split(command, comments=True)[1:]).status for command in commands]
    assert statuses == [0, 1, 0]
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], namespace)
    scores = namespace["scores"]
    assert len(scores) == 18
    assert scores["mean_average_precision"].mean() > 0.8

    expected = pycytominer.aggregate(cells[cells["Metadata_Plate"] != "P2"])
    pd.testing.assert_frame_equal(namespace["profiles"][expected.columns], expected, rtol=1e-9)
    selected = pycytominer.feature_select(pycytominer.normalize("profiles.parquet"))
    assert {"Metadata_Verdict", "Cells_Intensity_MeasureAA_DNA_iqr"} <= set(selected)
